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
      apower, aprtpower, "*act_power", "*aprt_power", "*voltage", "*current", pf, "?_pf", "*freq",
      tC, rh, lux, "input:*.percent", "input:*.xpercent", "bthomesensor:*.value",
    ]
    include_states: ["switch:*.output", "input:*.state", "bthomesensor:*.value"]
    alarms:
      - {of: smoke, fields: ["smoke:*.alarm"]}
      - {of: water leak, fields: ["flood:*.alarm"]}
      # On USB power, the battery's place may be empty.
      - of: low battery
        fields: ["devicepower:*.battery.percent"]
        numbers: percent
        unless: {external.present: "true", "devicepower:0.external.present": "true"}
    exclude: ["*data:*", "thermostat:*"]
  - {<<: *status, topic: "{base}/{device}/status/{field}"}
  - &event
    <<: *status
    topic: "{device}/events/rpc"
    when: {method: NotifyStatus|NotifyFullStatus}
    values: params
    time: ts
  - {<<: *event, topic: "{base}/{device}/events/rpc"}
  # Generation 1 sends each number on a topic of its own.
  - &number
    topic: "{base}/{device}/sensor/{field}"
    format: number
    no_probe: {"ext_*": [999], concentration: [-1]}
    include_states: [relay, state, motion]
    states: [input, vibration]
    exclude: [valve]
    alarms:
      - {of: water leak, fields: [flood]}
      - {of: smoke, fields: [smoke]}
      - {of: gas, fields: [gas]}
      - {of: low battery, fields: [battery], numbers: percent}
    include: [
      temperature, humidity, lux, concentration, power, reactive_power, voltage, current, pf, adc,
      ext_temperature, ext_humidity,
    ]
  - {<<: *number, topic: "{base}/{device}/{field#}"}
  # Generation 1's radiator valves and motion sensors send an object. The time in it is that of
  # the last motion, so the arrival is used instead.
  - topic: "{base}/{device}/status"
    format: object
    time: arrival
    include: [tmp.value, lux]
    include_states: [motion, vibration]
    alarms: [{of: low battery, fields: [bat], numbers: percent}]
signs:
  - {topic: "shellies/#"}
  - {topic: "shelly{id}/online"}
  - {topic: "+/events/rpc", when: {method: "Notify*"}}
  - {topic: "+/status/{component}", when: {component: "*:[0-9]*"}}
  - {topic: "{base}/+/events/rpc", when: {method: "Notify*"}}
  - {topic: "{base}/+/status/{component}", when: {component: "*:[0-9]*"}}
