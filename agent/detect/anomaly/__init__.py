"""Evidence for `anomaly` incidents, gathered over many readings. docs/detection.md explains it."""
