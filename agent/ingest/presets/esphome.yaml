base: ""
topic: "{base}/{device}/sensor/{field}/state"
format: number  # text sensors publish under `sensor` too
ignore:
  availability: ["{base}/+/status"]
  housekeeping: ["{base}/+/debug", "esphome/discover/#", "esphome/ping/#"]
  command: ["{base}/+/+/+/command"]
# A sensor's name is its owner's choice, and often starts with the device's.
exclude: [
  "*_signal", "*signal_*", "*ssid*", "*_channel", "*_vcc", "*loop_time*", "*cpu_frequency*",
  "*_memory*", "*timestamp*", "*last_boot*", "*last_restart*", "*reset_*", "*_ip", ip,
]
