# Fields that describe the device or its link, not what it measures. selection.py has the rule.
subjects: [
  # the link
  linkquality, lqi, rssi, snr, signal, wifi, txpower, ssid, bssid, ip,
  # the battery
  battery, batt, bat, batv, battv, battvolt, battvoltage, batvoltage, batp, battp, battpercentage,
  battlevel, lowbatt, vbat, vbatt, vcc, vdd,
  # identity
  id, mac, address, addr, deviceid, sensorid, serial, serialnumber, version, firmware, fw,
  revision, model,
  # the firmware's own state
  uptime, heap, freeheap, psram, freemem, memory, looptime, boot, bootcount, restart, seq,
  sequence, fcnt, interval, timestamp, cpufrequency,
  # settings, which devices echo among their values
  setpoint, calibration, threshold, sensitivity, timeout, enable, enabled,
  # totals of energy, which add nothing to the power beside them
  energy, kwh,
]
# As numbers these are codes. As states they are read.
codes: [status, flag, flags, error, errors]
qualifiers: [
  level, percent, percentage, pct, voltage, volt, volts, mv, db, dbm, strength, quality, channel,
  ok, low, life, capacity, remaining, charge, charging, state, status, connected, sensor, value,
  raw, code, count, counter, counts, num, number, nr, type, size, free, used, max, min, block,
  fragmentation, bytes, kb, ms, sec, secs, seconds, minutes, hours, days, time, reason, factor,
  total, today, yesterday, daily, day, week, month, year, wh, kwh, import, export, imported,
  exported, consumed, consumption, usage, produced, production, delivered, returned, tariff, phase,
  main, node, setup,
]
# Settings that end in the name of what they are for.
exclude: ["setpoint_*", "set_point_*", "threshold_*", "calibration_*", "wifi_signal_*"]
