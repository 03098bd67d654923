"""Keeps batches of rows on disk, so that a file need not fit in memory."""

import sqlite3
import weakref
from collections.abc import Callable, Iterator
from typing import Generic, TypeVar

from msgspec import msgpack

Row = TypeVar("Row")


class Spool(Generic[Row]):
    """A list of batches in a temporary database."""

    def __init__(self, batch_type: type[list[Row]]) -> None:
        self._decode = msgpack.Decoder(batch_type).decode
        # With no name, SQLite makes a private file and deletes it even if the process is killed.
        self._database = sqlite3.connect("")
        self._database.execute("CREATE TABLE batch (packed)")
        weakref.finalize(self, self._database.close)

    def add(self, batch: list[Row]) -> None:
        self._database.execute("INSERT INTO batch VALUES (?)", (msgpack.encode(batch),))

    def batches(
        self, query: str = "SELECT packed FROM batch ORDER BY rowid"
    ) -> Iterator[list[Row]]:
        for (packed,) in self._database.execute(query):
            yield self._decode(packed)

    def sorted(self, key: Callable[[Row], tuple[float, str, int]]) -> Iterator[list[Row]]:
        """Store the rows again one by one for SQLite to sort, and return them in batches of one."""
        rows = ((*key(row), msgpack.encode([row])) for batch in self.batches() for row in batch)
        self._database.execute("CREATE TABLE single (first, second, third, packed)")
        self._database.executemany("INSERT INTO single VALUES (?, ?, ?, ?)", rows)
        return self.batches("SELECT packed FROM single ORDER BY first, second, third")
