# Fields that every preset leaves out: they describe the device or its link, not what it measures.
[
  # the link
  linkquality, link_quality, "*lqi", "*rssi*", "*snr", signal, "signal_*", "wi*fi*", txpower,
  # the battery
  "*battery*", "*batt", "batt_*", "*_batt_*", "battv*", "battp*", "battl*", "*_bat", bat, "bat_*",
  "batv*", "batp*", "*vbat*", vcc, vdd,
  # identity
  id, "*_id", "*_id_*", mac, "mac_*", "*address", deviceid, sensorid, serialnumber,
  serial, "serial_*", "*version*", "*firmware*",
  "*revision", model,
  # the firmware's own state
  "*uptime*", "heap*", "*heap", "*heap_f*", "*heap_max*", "*heap_size", "*psram*", "free_mem*",
  loop_time, "*boot_count", seq, "seq_*", "sequence*", fcnt, f_cnt, "*status", "*flag", "*flags",
  "*error*", "*interval*",
  # settings, which devices echo among their values
  "*setpoint*", "*set_point*", "*calibration*", "*threshold*", "*sensitivity*", "*timeout*",
  # totals of energy, which add nothing to the power beside them
  "*energy*",
]
