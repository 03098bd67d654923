# What LoRaWAN payload codecs give beside measurements. It adds to housekeeping.yaml.
groups:
  # the frame and the radio
  - subjects: [
      port, fport, bytes, payload, ver, payver, band, datarate, sf, adr, dutycycle, retry,
      retransmit, retransmission, packages, class, crc, protocol, heartbeat, frame, reboot, reset,
      interrupt, button,
    ]
    qualifiers: [count, counter, counts, times, size, time, reason, channel, level]
  - subjects: [sn, pn, uuid, major, minor, macaddr, wifissid, systimestamp]
  - subjects: [supply, vsupply]
    qualifiers: [voltage, volt, volts, mv, v, ok, low]
    not_after: [mains, grid, ac, water, gas, air]
  # settings and replies to commands
  - subjects: [mode, mod, md, cmod, workmod, smode, pnackmd, type, types, unit, ext, reply, disalarm]
  - subjects: [
      config, setting, settings, conv, limit, tdc, atdc, timer, timezone, rule, result, rating,
      tolerance, schedule, throttle, deadzone, deadband, buzzer, mutation,
    ]
    qualifiers: [low, high, level, time, count, counter, times, seconds, minutes, a, b, c]
  - only_numbers: true
    subjects: [alarm, event, state, change, trigger, pinlevel, time]
    qualifiers: [
      count, counter, times, low, high, level, voltage, phase, a, b, c, time, seconds, minutes, hours,
    ]
  - only_numbers: true
    subjects: [pir, motion, occupancy, magnet]
qualifiers: [message, report, reporting, sensitive]
exclude: [
  raw, "raw_*", "target_*", "*_target_*", "d2d_*", "exti*", "tx_*", "rx2_*", "*config", "*settings",
  history, "datalog*", power_consumption, "clear_*", "query_*", "screen_*", "param_*", "switch_?",
  "gpio_in*", "gpio_out*", "gpio_?", "keep_*", time_zone, "timezone_*", "shtemp*", "shhum*",
  "shthum*", "tempc?_m??", co2min, co2max, volt,
]
# The keys that the presets with `extends: lorawan` share.
preset:
  housekeeping: [housekeeping, lorawan]
  no_probe: {"*temp*": [327.67, 327.6, 3276.7]}  # Dragino sends 0x7FFF
  keep: [
    "dwell_time*", "*DwellTime", "use_time*", "sf6*", "target_distance*", "target_count*",
    "motion_event_count",
  ]
  states: ["door*_status", door_open, magnet_status]
  alarms:
    - of: water leak
      numbers: state
      fields: [
        leak, water_leak, water_leak_status, leak_status, leakage_status, leak_detected, leak_alarm,
        # Netvox's name for the setting that turns the probe on is the same without `State`.
        "ExternalWaterLeak?Sen*orState",
      ]
    - of: water leak
      fields: [
        leakage, "leak_?", "water_leak_?", water_leakage, water_leak_alarm, water_leak_detected,
        leakage_alarm, leak_state, tank_leak_alarm, flood, flood_alarm, flood_detected, flood_status,
        Water.Event,
      ]
    - {of: smoke, fields: [smoke_alarm, smoke_detected, smoke_status], numbers: state}
    - {of: smoke, fields: [smoke, smoke_state, fire_alarm, incense_smoke_alarm]}
    - {of: fire, fields: [fire, alarm_fire]}
    - {of: gas, fields: [gas_alarm], numbers: state}
    - {of: gas, fields: [gas, gas_status, gas_leak, gas_detected, lpg_alarm, ch4_alarm, methane_alarm]}
    - {of: carbon monoxide, fields: [co_alarm], numbers: state}
    - {of: carbon monoxide, fields: [carbon_monoxide, carbon_monoxide_alarm]}
    # These names mean other things on other devices. In order: Milesight EM300, ELV, Netvox,
    # Dingtek, Browan, Arwin and Milesight GS101.
    - {of: water leak, fields: [water], raised: [leak], calm: [normal]}
    - {of: water leak, fields: [water], when: {Dryness: "*"}}
    - {of: water leak, fields: [status], when: {Device: R718WAA|R718WBA, Temp: "*"}}
    - {of: water leak, fields: ["alarm_channel_?"], when: {monitorStatus: "*"}}
    - of: water leak
      fields: [status]
      numbers: state
      when: {humidityChanged: "*", temperatureChanged: "*"}
      unless: {iaq: "*"}
    - of: water leak
      fields: [event]
      raised: ["*water_leak_alert*"]
      calm: ["heartbeat"]
      when: {waterLeakLevel: "*"}
    - {of: gas, fields: [state], raised: [abnormal], calm: [normal], when: {valve: open|close}}
    - of: low battery
      fields: [battery, battery_level, bat_level]
      numbers: percent or volts
      raised: [low, critical]
      calm: [ok, medium, high]
    - {of: low battery, fields: ["batt*perc*"], numbers: percent}
    - of: low battery
      fields: [battery_low, low_battery, low_battery_alarm, alarm_battery]
      numbers: state
    - {of: low battery, fields: [volt], raised: ["*low battery*"], numbers: sound}
