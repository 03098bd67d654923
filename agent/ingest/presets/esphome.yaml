base: ""
topic: "{base}/{device}/sensor/{field}/state"
format: number  # text sensors publish under `sensor` too
ignore:
  availability: ["{base}/+/status"]
  housekeeping: ["{base}/+/debug", "esphome/discover/#", "esphome/ping/#"]
  command: ["{base}/+/+/+/command"]
  filtered: [
    "{base}/+/binary_sensor/+/state", "{base}/+/switch/+/state", "{base}/+/number/+/state",
    "{base}/+/select/+/state", "{base}/+/light/+/state", "{base}/+/fan/+/+/state",
    "{base}/+/cover/+/+/state", "{base}/+/climate/+/+/state", "{base}/+/valve/+/+/state",
  ]
# A sensor's name is its owner's choice, and often starts with the device's.
exclude: [
  "*_signal", "*signal_*", "*ssid*", "*_channel", "*_vcc", "*loop_time*", "*cpu_frequency*",
  "*_memory*", "*timestamp*", "*last_boot*", "*last_restart*", "*reset_*", "*_ip", ip,
  "*_kwh",
]
signs: [{topic: "{base}/+/sensor/+/state"}]
