base: shellies
ignore:
  availability: ["{base}/+/online", "+/online"]
  housekeeping: ["{base}/announce", "{base}/+/announce", "{base}/+/info", "+/debug/log"]
  command: ["{base}/#/command/#", "{base}/#/set", "{base}/+/rpc", "+/command/#", "+/rpc"]
rules:
  # Generation 2 and later. The prefix is the device's id, which people often put under the base.
  - &status
    topic: "{device}/status/{field}"
    when: {field: "*:*"}
    format: object
    repeat: 1s  # a change can come both as an event and as a status
    null_faults: [tC, rh, "voltmeter:*"]  # elsewhere, null means that a key has gone
    include: [
      apower, "*act_power", "*aprt_power", "*voltage", "*current", pf, "?_pf", "*freq", tC, rh, lux,
      "input:*.percent", "input:*.xpercent", "bthomesensor:*.value",
    ]
    exclude: ["*data:*", "thermostat:*"]
  - {<<: *status, topic: "{base}/{device}/status/{field}"}
  - &event
    <<: *status
    topic: "{device}/events/rpc"
    when: {method: NotifyStatus|NotifyFullStatus}
    values: params
    time: ts
  - {<<: *event, topic: "{base}/{device}/events/rpc"}
  # Generation 1: a number a topic.
  - &number
    topic: "{base}/{device}/sensor/{field}"
    format: number
    include: [
      temperature, humidity, lux, concentration, power, reactive_power, voltage, current, pf, adc,
      ext_temperature, ext_humidity,
    ]
  - {<<: *number, topic: "{base}/{device}/{field#}"}
