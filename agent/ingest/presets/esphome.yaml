base: ""
topic: "{base}/{device}/sensor/{field}/state"
format: number  # text sensors publish under `sensor` too
ignore:
  availability: ["{base}/+/status"]
  housekeeping: ["{base}/+/debug", "esphome/discover/#", "esphome/ping/#"]
  command: ["{base}/+/+/+/command"]
  filtered: [
    "{base}/+/number/+/state",
    "{base}/+/select/+/state", "{base}/+/light/+/state", "{base}/+/fan/+/+/state",
    "{base}/+/cover/+/+/state", "{base}/+/climate/+/+/state", "{base}/+/valve/+/+/state",
  ]
rules:
  - {}
  - {topic: "{base}/{device}/switch/{field}/state"}
  - topic: "{base}/{device}/binary_sensor/{field}/state"
    # Owners choose the names, so only the last words count: `smoke_house_door` is no alarm.
    alarms: [
      leak, "*_leak", "*leakage", "*leak_sensor", "*leak_detector", "*leak_detected", "*leak_alarm",
      flood, "*_flood", "*flood_sensor", "*flood_alarm", smoke, "*_smoke", "*smoke_sensor",
      "*smoke_detector", "*smoke_detected", "*smoke_alarm", gas, "*gas_sensor", "*gas_detector",
      "*gas_detected", "*gas_alarm", "*carbon_monoxide", "*carbon_monoxide_alarm", co_alarm,
      "*_co_alarm",
    ]
    exclude: [status]  # whether the node is connected
exclude: ["*reset_counter*", "*reset_reason"]
signs: [{topic: "{base}/+/sensor/+/state"}, {topic: "{base}/+/binary_sensor/+/state"}]
