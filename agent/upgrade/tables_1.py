"""From format 1 to 2: every row gains a checksum, and the engine's records are converted."""

import sqlite3

from agent.storage.schema.state import Table, key_of, with_checksum
from agent.upgrade.records_1 import convert


def migrate(old: sqlite3.Connection, new: sqlite3.Connection) -> list[str]:
    unreadable = []
    for row in old.execute("SELECT key, device, incident, payload FROM outbox"):
        if isinstance(row[1], str) and isinstance(row[3], bytes):
            new.execute("INSERT INTO outbox VALUES (?, ?, ?, ?, ?)", with_checksum(*row))
        else:
            unreadable.append("a waiting message")
    for name, value in old.execute("SELECT CAST(key AS TEXT), CAST(value AS BLOB) FROM notes"):
        if name and value:
            _put(new, "notes", name, value)
    for name, packed in old.execute("SELECT CAST(key AS TEXT), CAST(value AS BLOB) FROM records"):
        try:
            converted = convert(name or "", packed or b"")
        except ValueError:
            unreadable.append(f"the record {name!r}")
            continue
        for key, value in converted:
            _put(new, "records", key, value)
    return unreadable


def _put(new: sqlite3.Connection, table: Table, name: str, value: bytes) -> None:
    row = with_checksum(key_of(name), name, value)
    new.execute(f"INSERT OR REPLACE INTO {table} VALUES (?, ?, ?, ?)", row)
