# ChirpStack, with JSON events. A device's values are those that its codec gives.
extends: lorawan
base: application
topic: "{base}/+/device/{device}/event/up"
device: "{deviceInfo.deviceName|deviceName|device}"
identity: device  # this level is the EUI, which is unique, while a name need not be
values: object
time: time|publishedAt
ignore:
  command: ["{base}/+/device/+/command/#"]
  housekeeping: [
    "{base}/+/device/+/event/status", "{base}/+/device/+/event/join", "{base}/+/device/+/event/ack",
    "{base}/+/device/+/event/txack", "{base}/+/device/+/event/log",
    "{base}/+/device/+/event/error", "{base}/+/device/+/event/location",
    "{base}/+/device/+/event/integration",
  ]
rules:
  - when: {object: "*"}
  # An uplink that no codec decoded fits this rule, and is rejected for having no values.
  # One on port 0 holds only network commands, so it fits no rule and is ignored.
  - when: {fPort: "[1-9]*"}
signs: [{topic: "{base}/+/device/+/event/+"}]
