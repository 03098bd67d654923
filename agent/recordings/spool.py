"""Puts rows in time order, in a temporary database. Memory is one batch and SQLite's cache."""

import sqlite3
from collections.abc import Iterable, Iterator

import msgspec
from msgspec import Struct


class ReadRow(Struct, array_like=True, gc=False):
    time_s: float
    device: str
    values: dict[str, float]
    states: dict[str, bool]
    faults: list[str]
    line: int


class Spool:
    def __init__(self, rows: Iterable[ReadRow]) -> None:
        # With no name, SQLite makes a private file and deletes it even if the process is killed.
        self._database = sqlite3.connect("")
        self._database.execute("CREATE TABLE spool (time_s, device, packed)")
        pack = msgspec.msgpack.Encoder().encode
        self.count = self._database.executemany(
            "INSERT INTO spool VALUES (?, ?, ?)",
            ((row.time_s, row.device, pack(row)) for row in rows),
        ).rowcount

    def in_order(self, *, newest_first: bool) -> Iterator[ReadRow]:
        """Once only. A device's rows of one time stay as in the file, read from its oldest end."""
        unpack = msgspec.msgpack.Decoder(ReadRow).decode
        ties = "rowid DESC" if newest_first else "rowid"
        query = f"SELECT packed FROM spool ORDER BY time_s, device, {ties}"
        try:
            for (packed,) in self._database.execute(query):
                yield unpack(packed)
        finally:
            self._database.close()
