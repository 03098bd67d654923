base: rtl_433
topic: "{base}/+/events"
# Some meters and sensors have no `id`, or had none before rtl_433 25.02.
device: "{model}/{subtype}/{channel}/{id|ERTSerialNumber|EndpointID|node|uv_sensor_id|sn}"
when: {model: "*"}  # log lines and statistics have no model
unless: {type: TPMS}  # the tyre sensors of passing cars
repeat: 3s
ignore:
  duplicate: ["{base}/#/devices/#"]
  availability: ["{base}/#/availability"]
  housekeeping: ["{base}/#/states"]
rules:
  # In versions of rtl_433 without `detect_wet`, a Govee sensor reports a leak only as an event.
  # It never says that it is dry, so a press of its button ends the alarm.
  - &govee
    when: {model: Govee-Water}
    rename: {event: detect_wet}
    alarms: [{of: water leak, fields: [event], raised: [water leak], calm: [button press]}]
  - {<<: *govee, topic: "{base}/events"}
  - {}
  - topic: "{base}/events"
alarms:
  - {of: water leak, fields: [leak_detected, detect_wet], numbers: state}
  # In other models, these names are a setting, a siren or a boiler's hot water.
  - {of: water leak, fields: [alarm], numbers: state, when: {model: Bresser-Leakage|Fineoffset-WH55}}
  - of: water leak
    fields: [water]
    numbers: state
    when: {model: Kerui-Security|Acurite-00275rm|Acurite-00276rm}
  - {of: low battery, fields: [battery_ok], numbers: ok}
  - {of: low battery, fields: [battery_low], numbers: state}
states: [contact_open, reed_open, closed, opened]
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
  storm_dist, storm_dist_km, powerfactor, LastConsumption, LastConsumptionNet,
]
exclude: [
  "*_last", "*_history", "*_raw", "raw_*", "*_alert", "*_alarm", "*_LO_*", "*_HI_*", wind_approach,
  wind_coef, wind_ratio,
]
signs:
  - {topic: "rtl_433/#"}
  - {topic: "{base}/events", when: {model: "*"}}
