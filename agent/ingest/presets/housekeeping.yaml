# Words that mark a field as describing the device or its link, not what it measures.
# A field is left out if its name ends in a subject, or in a subject and then qualifiers.
# `Housekeeping` in ../selection.py applies them.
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
# A number whose name ends in one of these is a code, and is left out. A state is still read.
codes: [status, flag, flags, error, errors]
# Words that may follow a subject without changing what the field is, as in `battery_level`.
qualifiers: [
  level, percent, percentage, pct, voltage, volt, volts, mv, db, dbm, strength, quality, channel,
  ok, low, life, capacity, remaining, charge, charging, state, status, connected, sensor, value,
  raw, code, count, counter, counts, num, number, nr, type, size, free, used, max, min, block,
  fragmentation, bytes, kb, ms, sec, secs, seconds, minutes, hours, days, time, reason, factor,
  total, today, yesterday, daily, day, week, month, year, wh, kwh, import, export, imported,
  exported, consumed, consumption, usage, produced, production, delivered, returned, tariff, phase,
  main, node, setup,
]
# Globs of fields that are left out although their last word is no subject: `setpoint_temperature`.
exclude: ["setpoint_*", "set_point_*", "threshold_*", "calibration_*", "wifi_signal_*"]
