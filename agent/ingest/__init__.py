"""Turns MQTT messages into readings, as the site file's `sources` describe.

Start at `decoder`. It finds the `rule` for a topic, one of `formats` parses the payload, and the
rule makes readings of the result. `guess` and `inspection` serve the `inspect` command.
"""
