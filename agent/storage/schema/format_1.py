"""The tables that release 0.1.0 wrote."""

STATEMENTS = (
    "CREATE TABLE outbox (key INTEGER PRIMARY KEY, device TEXT, incident TEXT, payload BLOB)",
    "CREATE TABLE notes (key TEXT PRIMARY KEY, value BLOB)",
    "CREATE TABLE records (key TEXT PRIMARY KEY, value BLOB)",
    "CREATE INDEX incidents ON outbox (incident) WHERE incident NOTNULL",
)
