# Ruuvi Gateway. The device is the tag's address, whichever gateway hears it.
base: ruuvi
topic: "{base}/#/{device}"
codec: ruuvi
repeat: 3s  # a tag advertises each measurement twice, and several gateways may hear it
ignore:
  availability: ["{base}/#/gw_status"]
exclude: [movements]  # a count that starts again at 255
alarms: [{of: low battery, fields: [battery_low]}]
signs:
  - {topic: "ruuvi/#/gw_status"}
  - {topic: "ruuvi/#", when: {gw_mac: "*"}}
  - {topic: "{base}/{gateway}/+", when: {gw_mac: "*", gateway: "??:??:*"}}
  - {topic: "{base}/+", when: {gw_mac: "*", data: "*"}}
  - {topic: "{base}/+", when: {gw_mac: "*", dataFormat: "*"}}
