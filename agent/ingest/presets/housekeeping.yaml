# Words that mark a field as describing the device or its link, not what it measures.
# A field is left out if its name ends in a group's subject, or in that and then qualifiers: words
# that do not change what the field is, as in `battery_level`. It is read after all if the word
# before the subject is under `not_after`. ../housekeeping.py applies them.
groups:
  # the link
  - subjects: [linkquality, lqi, rssi, snr, signal, wifi, txpower]
    qualifiers: [
      level, percent, percentage, pct, db, dbm, strength, quality, channel, connected, count, time,
      s, ok, low,
    ]
    not_after: [analog, analogue, input, output, control, pressure, level, flow, current, probe]
  # the device's own battery, and not one that it measures
  - subjects: [
      battery, batt, bat, batv, battv, battvolt, battvoltage, batvoltage, batp, battp,
      battpercentage, battlevel, lowbatt, vbat, vbatt, vcc, vdd,
    ]
    qualifiers: [
      level, percent, percentage, pct, voltage, volt, volts, v, mv, ok, low, life, capacity,
      remaining, charge, charging, connected, days, hours, time, used, p,
    ]
    not_after: [ups, solar, pv, bms, inverter, starter, generator, genset, leisure, forklift]
  # identity
  - subjects: [
      id, mac, address, addr, deviceid, sensorid, serial, serialnumber, version, firmware, fw,
      revision, model, ssid, bssid, ip,
    ]
  # the firmware's own state
  - subjects: [
      uptime, heap, freeheap, psram, freemem, memory, looptime, boot, bootcount, restart, seq,
      sequence, fcnt, interval, timestamp, cpufrequency,
    ]
    qualifiers: [
      count, counter, counts, size, free, used, usage, block, fragmentation, bytes, kb, percent,
      percentage, pct, s, ms, sec, secs, seconds, minutes, hours, days, day, time, reason, total,
      month, year,
    ]
  # settings, which devices echo among their values
  - subjects: [setpoint, calibration, threshold, sensitivity, timeout, enable, enabled]
    qualifiers: [
      level, low, high, factor, percent, voltage, count, time, s, ms, sec, secs, seconds, minutes,
      day, c, f, x, y, z, a, b,
    ]
  # totals of energy, which add nothing to the power beside them
  - subjects: [energy, kwh]
    qualifiers: [
      total, today, yesterday, daily, day, week, month, year, wh, kwh, import, export, imported,
      exported, consumed, consumption, usage, used, produced, production, delivered, returned,
      tariff, phase, count, counter, a, b, c, l, t, p, q,
    ]
  # A number under one of these is a code. A state is still read.
  - only_numbers: true
    subjects: [status, flag, flags, error, errors]
    qualifiers: [count, counter, counts, total, reason, time]
# These qualify the subjects of every group.
qualifiers: [
  state, status, sensor, value, raw, code, num, number, nr, type, max, min, main, node, setup,
]
# Globs of fields that are left out although their last word is no subject: `setpoint_temperature`.
exclude: [
  "setpoint_*", "set_point_*", "threshold_*", "wifi_signal_*", "calibration_temp*",
  "calibration_hum*", "calibration_offset*",
]
