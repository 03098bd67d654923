"""The outbox's table. Like the tables of named values, it has a checksum a row and no index."""

STATEMENTS = ("CREATE TABLE outbox (key INTEGER PRIMARY KEY, device, incident, payload, checksum)",)
