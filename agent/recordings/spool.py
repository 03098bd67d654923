"""Puts rows in time order, in a temporary database. Memory is one batch and SQLite's cache."""

import sqlite3
from collections.abc import Iterable, Iterator

import msgspec
from msgspec import Struct


class Entry(Struct, array_like=True, gc=False):
    """One row, read."""

    time_s: float
    device: str
    values: dict[str, float]
    faults: list[str]
    line: int


class Spool:
    def __init__(self, entries: Iterable[Entry]) -> None:
        # With no name, SQLite makes a private file and deletes it even if the process is killed.
        self._database = sqlite3.connect("")
        self._database.execute("CREATE TABLE entry (time_s, device, packed)")
        pack = msgspec.msgpack.Encoder().encode
        self.count = self._database.executemany(
            "INSERT INTO entry VALUES (?, ?, ?)",
            ((entry.time_s, entry.device, pack(entry)) for entry in entries),
        ).rowcount

    def in_order(self, *, newest_first: bool) -> Iterator[Entry]:
        """Once only. A device's rows of one time stay as in the file, read from its oldest end."""
        unpack = msgspec.msgpack.Decoder(Entry).decode
        ties = "rowid DESC" if newest_first else "rowid"
        query = f"SELECT packed FROM entry ORDER BY time_s, device, {ties}"
        try:
            for (packed,) in self._database.execute(query):
                yield unpack(packed)
        finally:
            self._database.close()
