"""Puts rows in time order, in a temporary database. Memory is one batch and SQLite's cache."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing
from itertools import islice
from operator import attrgetter

import msgspec
from msgspec import Struct


class ReadRow(Struct, array_like=True, gc=False):
    time_s: float
    device: str
    values: dict[str, float]
    states: dict[str, bool]
    faults: list[str]
    line: int


_BATCH_ROWS = 200
_PACK = msgspec.msgpack.Encoder().encode
_UNPACK = msgspec.msgpack.Decoder(list[ReadRow]).decode
_ORDER = attrgetter("time_s", "device")


class Spool:
    def __init__(self, rows: Iterator[ReadRow]) -> None:
        # With no name, SQLite makes a private file and deletes it even if the process is killed.
        self._database = sqlite3.connect("")
        self._database.execute("CREATE TABLE batch (packed)")
        self.count, self._sorted = 0, True
        keys: list[tuple[float, str]] = []
        while batch := list(islice(rows, _BATCH_ROWS)):
            self._database.execute("INSERT INTO batch VALUES (?)", (_PACK(batch),))
            self.count += len(batch)
            if self._sorted:
                keys = [*keys[-1:], *map(_ORDER, batch)]
                self._sorted = keys == sorted(keys)

    def in_order(self, *, newest_first: bool) -> Iterator[list[ReadRow]]:
        """Once only. A device's rows of one time stay as in the file, read from its oldest end."""
        with closing(self._database) as database:
            query = "SELECT packed FROM batch ORDER BY rowid"
            if not self._sorted:
                database.execute("CREATE TABLE single (time_s, device, packed)")
                rows = (row for (packed,) in database.execute(query) for row in _UNPACK(packed))
                singles = ((row.time_s, row.device, _PACK([row])) for row in rows)
                database.executemany("INSERT INTO single VALUES (?, ?, ?)", singles)
                ties = "rowid DESC" if newest_first else "rowid"
                query = f"SELECT packed FROM single ORDER BY time_s, device, {ties}"
            for (packed,) in database.execute(query):
                yield _UNPACK(packed)
