# The words in which detectors report, for the `alarms` of every preset. ../alarms.py applies them.
# Each is a glob of the whole text, in which case, spaces, `_` and `-` do not count. The first list
# that matches decides. Any other text, such as `fault`, is a fault of the sensor.

# These say nothing of the danger, so they neither open an incident nor resolve one.
undecided: [
  "*test*", "*check*", detecting, "*silence*", "*mute*", "*hush*", "pre alarm", "pre heat*",
  "warm*", "calibrat*", "initiali*", "",
]
calm: [
  "false", "off", close, closed, "no", "n", none, normal, ok, safe, idle, dry, clear, cleared,
  inactive, "no alarm", "no leak*", "no smoke", "no gas", "no flood", "no water", "*leakage no",
  "*not present", "*not detected", "*non activated",
]
raised: [
  "true", "on", open, "yes", "y", alarm, alarmed, alarming, active, triggered, detected, wet, leak,
  leaking, leakage, "water leak", "water leakage", "*leakage yes", "water present", flood, flooded,
  smoke, gas, fire, mild, heavy, "leak detected", "smoke detected", "gas detected",
  "water detected", "*alarm activated",
]
