# Sparkplug B. A plant's tags are named by its engineers, so none is taken for housekeeping.
base: spBv1.0
codec: sparkplug
device: "{group}/{node}/{device}"
housekeeping: []
ignore:
  command: ["{base}/+/NCMD/+", "{base}/+/DCMD/+/+"]
  availability: ["{base}/STATE/#"]
rules:
  - {topic: "{base}/{group}/{type}/{node}", when: {type: NBIRTH|NDATA|NDEATH}}
  - {topic: "{base}/{group}/{type}/{node}/{device}", when: {type: DBIRTH|DDATA|DDEATH}}
signs:
  - {topic: "spBv1.0/#"}
