# What LoRaWAN payload codecs give beside measurements. It adds to housekeeping.yaml.
subjects: [
  # the frame and the radio
  port, fport, bytes, payload, ver, payver, band, datarate, sf, adr, dutycycle, retry, retransmit,
  retransmission, packages, class, crc, protocol, heartbeat, frame, reboot, reset,
  # identity, and the power supply
  sn, pn, uuid, major, minor, macaddr, wifissid, supply, vsupply,
  # settings and replies to commands
  mode, mod, md, cmod, workmod, smode, pnackmd, type, types, config, setting, settings, unit, conv,
  limit, tdc, atdc, timer, timezone, rule, result, rating, tolerance, schedule, throttle, deadzone,
  deadband, buzzer,
  interrupt, ext, button, mutation, systimestamp, reply, disalarm,
]
codes: [alarm, event, state, change, trigger, pinlevel, time, pir, motion, occupancy, magnet]
qualifiers: [times, message, report, reporting, sensitive]
exclude: [
  raw, "raw_*", "target_*", "*_target_*", "d2d_*", "exti*", "tx_*", "rx2_*", "*config", "*settings",
  history, "datalog*", power_consumption, "clear_*", "query_*", "screen_*", "param_*", "switch_?",
  "gpio_in*", "gpio_out*", "gpio_?", "keep_*", time_zone, "timezone_*", "shtemp*", "shhum*",
  "shthum*", "tempc?_m??", co2min, co2max,
]
# The keys that the presets with `extends: lorawan` share.
preset:
  housekeeping: [housekeeping, lorawan]
  no_probe: {"*temp*": [327.67, 327.6, 3276.7]}  # Dragino sends 0x7FFF
  keep: ["dwell_time*", "use_time*"]
  states: [
    water_leak, waterleak, water_leak_status, leak_status, leakage_status, leak_detected,
    leak_alarm, smoke_alarm, smoke_detected, smoke_status, gas_alarm, co_alarm, "door*_status",
    door_open, magnet_status,
  ]
  alarms: [
    leak, leakage, water_leak, waterleak, water_leak_status, leak_status, leakage_status,
    leak_detected, leak_alarm, flood, smoke, smoke_alarm, smoke_detected, smoke_status, gas,
    gas_alarm, carbon_monoxide, co_alarm,
  ]
  words: {leak: true, alarm: true, no leak: false, normal: false}
