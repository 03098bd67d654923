# What LoRaWAN payload codecs give beside measurements. Each maker has its own words.
[
  # the frame and the radio
  port, fport, f_port, bytes, raw, "raw_*", payload, "*_ver", ver, payver, "*_band", data_rate,
  "tx_*", "adr*", dutycycle, "*retr*", "*_packages", "*signal*", "lorawan_*", "*_class",
  # identity, and the battery
  sn, "*_sn", "*_pn", uuid, major, minor, macaddr, "*_model", boxbat, probebat, "supply*",
  # settings and replies to commands
  mode, "*_mode", mod, "*_mod", "*_mod?", workmod, smode, type, "*_type", "*_types", "*config*",
  "*setting*", "*enable*", "*_unit", "*_conv", "*_limit", "target_*", "tdc*", "*_tdc", "*_timer",
  "*_zone", "*_rule", "*_result", "*_rating", "*_tolerance", "*schedule*", "d2d_*", "reset*",
  # states and events, coded as numbers
  "*alarm*", "*event", "*_state", "*_change", "*_mutation*", "*_trigger", "*_pin_level",
  "interrupt*", "exti*", ext, pir, motion, occupancy, "magnet*", "switch_?", "gpio*", "button*",
  # times, earlier readings and totals of energy
  "*_time", systimestamp, history, datalog, "*kwh", power_consumption,
]
