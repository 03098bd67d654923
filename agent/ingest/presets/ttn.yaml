# The Things Stack. A device's values are those that its payload formatter gives.
extends: lorawan
base: v3
topic: "{base}/{application}/devices/{device}/up"
identity: application  # an id is unique only within its application
values: uplink_message.decoded_payload
time: received_at|uplink_message.received_at
ignore:
  command: ["{base}/+/devices/+/down/#"]
  housekeeping: [
    "{base}/+/devices/+/join", "{base}/+/devices/+/service/#", "{base}/+/devices/+/location/#",
  ]
  duplicate: ["{base}/+/devices/+/up/normalized"]
rules:
  - when: {uplink_message.decoded_payload: "*"}
  # An uplink that no formatter decoded fits this rule, and is rejected for having no values.
  # One with no port holds only network commands, so it fits no rule and is ignored.
  - when: {uplink_message.f_port: "*"}
signs: [{topic: "{base}/+/devices/+/+", when: {end_device_ids: "*"}}]
