# Theengs Gateway and OpenMQTTGateway. The device is the address, whichever gateway hears it.
base: home
topic: "{base}/+/BTtoMQTT/{device}"
unless: {type: RMAC|TIRE|BODY|SCALE}  # what people wear, drive or step on
repeat: 10s  # a sensor advertises one value for seconds, and several gateways may hear it
ignore:
  duplicate: ["{base}/+/BTtoMQTT/undecoded", "{base}/+/BTtoMQTT/+/+"]
  availability: ["{base}/+/LWT"]
  housekeeping: ["{base}/+/SYStoMQTT/#", "{base}/+/presence/#", "{base}/+/BTtoMQTT"]
  command: ["{base}/+/commands/#"]
rules:
  # Energy meters and battery monitors measure a voltage. In other sensors it is their own cell's.
  - {when: {type: ENRG|BATT}, keep: [volt, "volt_*", "current_*", avg]}
  - {}
# Fahrenheit and inches are worked out from the metric values, and `distance` from the signal.
include: [
  "tempc*", "hum*", pres, pressure, lux, lightlevel, moi, fer, co2, for, "pm*", "*voc", radon,
  lvl_cm, level, gravity, in_ct, out_ct, power, current, "acc?", "?_axis", litres, weight,
]
include_states: [open, motion, moving, presence, contact]
alarms:
  - {of: water leak, fields: [leak, water_leak]}
  - {of: smoke, fields: [smoke]}
  # A battery monitor's `batt` is the charge of the battery that it measures.
  - {of: low battery, fields: [batt], numbers: percent, unless: {type: BATT}}
  - {of: low battery, fields: [lowbatt]}
exclude: ["*_min", "*_max"]
signs: [{topic: "{base}/+/BTtoMQTT/+"}]
