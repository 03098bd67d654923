# ChirpStack, with JSON events. A device's values are those that its codec gives.
base: application
topic: "{base}/+/device/{device}/event/up"
device: "{deviceInfo.deviceName|deviceName|device}"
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
exclude_lists: [housekeeping, lorawan]
signs: [{topic: "{base}/+/device/+/event/+"}]
