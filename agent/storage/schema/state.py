"""The tables that the daemon cannot work without."""

STATEMENTS = (
    "CREATE TABLE outbox (key INTEGER PRIMARY KEY, device TEXT, incident TEXT, payload BLOB)",
    "CREATE INDEX incidents ON outbox (incident) WHERE incident NOTNULL",
    "CREATE TABLE notes (key TEXT PRIMARY KEY, value BLOB)",
    "CREATE TABLE records (key TEXT PRIMARY KEY, value BLOB)",
)
