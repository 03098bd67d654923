# ChirpStack, with JSON events. A device's values are those that its codec gives.
extends: lorawan
base: application
topic: "{base}/+/device/{device}/event/up"
device: "{deviceInfo.deviceName|deviceName|device}"
identity: device  # the EUI; names need not be unique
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
  # Data that nothing decoded is rejected. An uplink on port 0 holds only network commands.
  - when: {fPort: "[1-9]*"}
signs: [{topic: "{base}/+/device/+/event/+"}]
