base: zigbee2mqtt
topic: "{base}/{device#}"  # a friendly name may hold slashes
# Bare payloads are passed over: they are second copies of `action` and, with the bridge's
# `output: attribute_and_json`, of every value.
format: object
time: last_seen
repeat: 1s
settle: 1s  # each attribute of a report sends the whole state again
bridge_state: "{base}/bridge/state"
ignore:
  housekeeping: ["{base}/bridge/#"]
  command: ["{base}/+/#/set/#", "{base}/+/#/get/#"]
  availability: ["{base}/+/#/availability"]
rules:
  # Only one rule reads a message, so a cover on a battery needs two of the rules below in one.
  - {when: {battery: "*", position: "*"}, exclude: [voltage, state, "state_*"]}
  # A battery device's `voltage` is its cell's, usually in millivolts.
  - {when: {battery: "*"}, exclude: [voltage]}
  - {when: {voltage: "[0-9][0-9][0-9][0-9]"}, exclude: [voltage]}
  # A lamp is often switched off at the wall, and a cover has more states than two.
  - {when: {brightness: "*"}, exclude: [state, "state_*"]}
  - {when: {position: "*"}, exclude: [state, "state_*"]}
  - {}
alarms:
  - of: water leak
    fields: [
      water_leak, "water_leak_alarm_?", "water_leak_zone_?", "water_leak_wire_?",
      water_leak_both_zones, active_water_leak, "*_leak_detect_?", water_leakage_state,
      water_condition_alarm,
    ]
  # Water valves list all that is wrong with them in one text.
  - of: water leak
    fields: [current_device_status, valve_abnormal_state]
    raised: ["*water_leakage*"]
    calm: ["*"]
  # Other devices use this name for vibration or a stove. These can be set to report drought too.
  - {of: water leak, fields: [alarm_status], when: {mode: leakage}}
  - {of: water leak, fields: [alarm_status], when: {alarm_ringtone: "*"}, unless: {mode: "*"}}
  - {of: water leak, fields: [alarm_status], when: {alarm_switch: mute|alarm}}
  - {of: smoke, fields: [smoke, "smoke_alarm_?", smoke_sensor_state]}
  - {of: smoke, fields: [smoke_state], unless: {smoke: "*"}}  # some send one alarm under both names
  - {of: gas, fields: [gas, "gas_alarm_?", gas_sensor_state]}
  - {of: carbon monoxide, fields: [carbon_monoxide, "carbon_monoxide_alarm_?", co_state]}
  # These send what a door or a siren does. The model comes with `include_device_information`.
  - {of: water leak, fields: [alarm_1], when: {device.model: ZB-WS01}}
  - {of: smoke, fields: [alarm_1, alarm], when: {device.model: MIR-SM100-E|FFZB1-SM-ECO}}
  - {of: low battery, fields: [battery, battery2, battpercentage, smoke_battery], numbers: percent}
  - {of: low battery, fields: [battery_low]}
  - of: low battery
    fields: [battery_state, battery_level, "battery_low_?", "channel_?_battery_low_?"]
    raised: [low]
    calm: [normal, middle, medium, high, full, usb]
include_states: [
  contact, "*_contact", occupancy, "occupancy_?", presence, motion, vibration, tilt, moving, rain,
  state, "state_*", running, valve_state, heating, pump, boiler, "input_?", "input_l?", water,
  water_sensor, power_outage, mains_power_connected, ac_connected, sos, fault,
]
# With Home Assistant on, whatever a device has not reported yet is null.
null_faults: [temperature, humidity, pressure, local_temperature, co2, soil_moisture]
# A device's state holds its settings too, under thousands of names, so the measurements are listed,
# and all else is left out.
include: [
  "*temperature*", "*_temp", "*humid*", "*pressure*", "*moisture*", "dew_point*", "vpd*",
  heat_index, wind_chill, "illuminance*", "*lux", ambient_light, uv, uv_index,
  "co", "co_*", "*co2*", "carbon_*", "*voc", "*voc_index", "nox*", "pm?", "pm??", "pm_*", "aqi*",
  "formaldehyd*", hcho, ozone, "*_concentration", "*_density*", gas, gas_value, smoke_level,
  smoke_value, noise, noise_level, "radiation_*", "radioactive_*",
  power, "power_*", "*_power", "*_power_*", current, "current_?", "current_l?", "current_ch?",
  "current_phase*", current_average, current_neutral, "rms_*", leakage_current, "voltage*",
  mains_voltage, "*frequency", "ac_frequency_*",
  "*flow", "*flow_rate", water_consumed, water_total, "*_depth", "liquid_level*", water_level,
  tank_level, fill_percent, distance, weight, ph, ec, tds, orp, salinity, free_chlorine,
  "*fertility", "wind_*", gust_speed, precipitation, "rain_*", "*_rpm", "pi_*_demand*",
  bar, "bar_?", "air_enthalpy*", "total_volatile*", uv_level, luminance_level, sound_value, leakage,
  solar_panel_voltage, instantaneous_demand, "?_axis", "angle_?", water_current, psi, "psi_?",
  "volume_?", valve_volume, valve_opening, filling, tof_distance, ext_voltage, current_value,
  connected_load, load_estimate, extractor_demand, fan_speed, dirty_level, heat_stress, thi, sg,
  cumulative_heat, "summation_delivered*", reverse_water_consumed, injected_active_load_n,
  injected_v_a, breathing_rate, "daily_*consumption", daily_irrigation_volume, water_once,
  vibration,
]
exclude: [
  "*.*", "action*", "*error*", "*calibration*", "*interval*", "*threshold*", "*sensitivity*",
  "*setpoint*", "energy_flow*", "*color*", "min_*", "*_min", "*_min_*", "*max*", "*minimum*",
  "*limit*",
  "*offset*", "*correction*", "*compensation*", "*precision*", "*hysteresis*", "*delta*", "*_set",
  "*_set_*", "set_*", "*setting*", "*target*", "*alarm*", "*alert*", "*warning*", "*protect*",
  "*high*", "low_*", "*_low", "*_low_*", "*upper*", "*lower*", "*over_*", "*under_*", "comfort*",
  "eco_*", "*holiday*", "home_*", "sleep_*", "week*", "*auto_*", "override*", "anti_*", "tgt_*",
  "*accuracy", "*deviation*", "*variation", "*_range", "*rating", "*sensibility", "*_trig", "*_v?",
  "led_*", "*pwm*", "flicker*", external_air_temperature, "thermostat_outdoor*",
  "away*", "boost*", "*frost*", "*freeze*", "*preset*", "*schedule*", "*program*", "manual*",
  "*window*", "*deadzone*", "*deadband*", "*display*", "*report*", "*sampling*", "update*",
  "*time*", "*period*", "*delay*", "*duration*", "*count", "*_on", "*_off", "*_on_*", "*_off_*",
  "*mode*", "*_unit*", "*_scale", "*_type", "*_input", "external_measured*",
  "remote*", "*default*", "*_raw", "raw_*", "*_f", "transmi*", "*_last", "*_in_hour", "*_today",
  "*_trend", "*_cycle*", "*_source", "*_step*", "*trigger*", "*_change*", "*_diff*", "*coeff*",
]
keep: [
  pulse_count, human_count, vibration_count, target_distance, closest_target_distance,
  target_distance_closest, real_time_irrigation_volume, hour_irrigation_volume, heat_percentage_hour,
  month_consumption, monthly_water_consumption,
]
signs:
  - {topic: "zigbee2mqtt/#"}
  - {topic: "{base}/bridge/devices"}
  - {topic: "{base}/bridge/groups"}
  - {topic: "{base}/+", when: {linkquality: "*"}}
