"""The history's tables: entries.py explains the first, and aggregates.py the other two.

Each index begins with a time, so that new rows change only its last pages. `size` is what a row
takes of the file, and is in the index so that it can be added up without reading the rows.
"""

STATEMENTS = (
    "CREATE TABLE history_entries (key INTEGER PRIMARY KEY, kind TEXT, id TEXT, device TEXT,"
    " start_s REAL, end_s REAL, size INTEGER, value BLOB)",
    "CREATE INDEX history_entries_by_end ON history_entries (end_s, kind, start_s, device, size)",
    "CREATE UNIQUE INDEX history_entries_by_id ON history_entries (id) WHERE id NOTNULL",
    "CREATE TABLE history_journal (key INTEGER PRIMARY KEY, device TEXT, value BLOB)",
    "CREATE TABLE history_days (key INTEGER PRIMARY KEY, day INTEGER, device TEXT, field TEXT,"
    " size INTEGER, value BLOB)",
    "CREATE INDEX history_days_by_day ON history_days (day, device, field, size)",
)
