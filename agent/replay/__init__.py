"""Runs a recording through an engine, and shows what the daemon would have made of it.

A recording is a table of measurements (`tables`) or a capture of MQTT messages (`capture`).
`recording` opens either kind, and `replay` gives it to the engine. The results are `printout` for
the terminal, `trace` as CSV and `report` as a page with charts.
"""
