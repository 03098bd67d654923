base: rtl_433
topic: "{base}/+/events"
device: "{model}/{subtype}/{channel}/{id}"
when: {model: "*"}  # log lines and statistics have no model
unless: {type: TPMS}  # the tyre sensors of passing cars
repeat: 3s
ignore:
  duplicate: ["{base}/#/devices/#"]
  availability: ["{base}/#/availability"]
  housekeeping: ["{base}/#/states"]
rules:
  # These leak sensors call their state `alarm`, which in other models is a setting or a siren.
  - &leak
    when: {model: Bresser-Leakage|Fineoffset-WH55}
    states: [alarm]
    alarms: [alarm]
  - {<<: *leak, topic: "{base}/events"}
  - &water
    when: {model: Kerui-Security|Acurite-00275rm|Acurite-00276rm}
    states: [water]
    alarms: [water]
  - {<<: *water, topic: "{base}/events"}
  # In versions of rtl_433 without `detect_wet`, a Govee sensor reports a leak only as an event.
  # It never says that it is dry, so a press of its button ends the alarm.
  - &govee
    when: {model: Govee-Water}
    rename: {event: detect_wet}
    alarms: [event]
    words: {water leak: true, button press: false}
  - {<<: *govee, topic: "{base}/events"}
  - {}
  - topic: "{base}/events"
states: [leak_detected, detect_wet, contact_open, reed_open, closed, opened]
alarms: [leak_detected, detect_wet]
include_states: []
# Remotes, alarms and the protocols themselves have hundreds of codes, so the measurements are
# listed, and all else is left out.
include: [
  "temperature*", "temp?_C", ambient_C, "humidity*", "moisture*", "pressure_*", "wind_*",
  "rain_rate*", uv, uvi, uv_index, lux, "light_*", "*_ppm", "*_ppb", "*_ug_m3", voc_level,
  conductivity, "depth_*", "*_W", "*_VA", "*_A", voltage_V, "*_Hz", flow_rate, "volume_*",
  volume, consumption, consumption_data, power, "power?", current, heating_temp,
  LastConsumptionCount, LastGenerationCount, reading, daily_reading, ct1, ct2, ct3, ct4,
  water_usage_l,
  light, boiler_modulation_level, heat_demand, strike_distance, strike_count,
  storm_dist, storm_dist_km,
]
exclude: [
  "*_last", "*_history", "*_raw", "raw_*", "*_alert", "*_alarm", "*_LO_*", "*_HI_*", wind_approach,
  wind_coef, wind_ratio,
]
signs:
  - {topic: "rtl_433/#"}
  - {topic: "{base}/events", when: {model: "*"}}
