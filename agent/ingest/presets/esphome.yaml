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
    alarms:
      - of: gas
        fields: [
          gas, "*gas_sensor", "*gas_detector", "*gas_detected", "*gas_alarm", "*gas_leak",
          "*gas_leakage", "*gas_leak_sensor", "*gas_leak_detector", "*gas_leak_detected",
          "*gas_leak_alarm",
        ]
      - of: water leak
        fields: [
          "*_leak", "*_water_leak", "*leakage", "*leak_sensor", "*leak_detector", "*leak_detected",
          "*leak_alarm", "*_flood", "*flood_sensor", "*flood_alarm",
        ]
      - of: smoke
        fields: ["*_smoke", "*smoke_sensor", "*smoke_detector", "*smoke_detected", "*smoke_alarm"]
      - of: carbon monoxide
        fields: ["*carbon_monoxide", "*carbon_monoxide_alarm", "*_co_alarm", "*_co_detector"]
      - {of: low battery, fields: ["*_battery_low", "*_low_battery"]}
    exclude: [status]  # whether the node is connected
alarms:
  - {of: low battery, fields: [battery, battery_level, "battery_percent*"], numbers: percent or volts}
exclude: ["*reset_counter*", "*reset_reason"]
signs: [{topic: "{base}/+/sensor/+/state"}, {topic: "{base}/+/binary_sensor/+/state"}]
