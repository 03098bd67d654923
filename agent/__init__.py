"""Finds faults in MQTT sensor streams on a small gateway, and reports them upstream."""

VERSION = "0.3.0"
