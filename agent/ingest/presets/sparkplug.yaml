# Sparkplug B. A plant's tags are named by its engineers, so only the usual folders are left out.
base: spBv1.0
codec: sparkplug
device: "{group}/{node}/{device}"
housekeeping: []
exclude: ["Properties/*", "Node Info/*", "Device Info/*"]
ignore:
  command: ["{base}/+/NCMD/+", "{base}/+/DCMD/+/+"]
  availability: ["{base}/STATE/#"]
rules:
  - {topic: "{base}/{group}/{type}/{node}", when: {type: NBIRTH|NDATA|NDEATH}}
  - {topic: "{base}/{group}/{type}/{node}/{device}", when: {type: DBIRTH|DDATA|DDEATH}}
signs:
  - {topic: "spBv1.0/#"}
