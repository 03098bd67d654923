"""Keeps batches of rows on disk, so that a file need not fit in memory."""

import sqlite3
import weakref
from collections.abc import Iterator
from typing import Generic, TypeVar

from msgspec import msgpack

Batch = TypeVar("Batch")


class Spool(Generic[Batch]):
    """A list of batches in a temporary database."""

    def __init__(self, batch_type: type[Batch]) -> None:
        self._decode = msgpack.Decoder(batch_type).decode
        # With no name, SQLite makes a private file and deletes it even if the process is killed.
        self._database = sqlite3.connect("")
        self._database.execute("CREATE TABLE batch (first, second, third, packed)")
        weakref.finalize(self, self._database.close)

    def add(self, batch: Batch, key: tuple[float, str, int] = (0, "", 0)) -> None:
        self._database.execute(
            "INSERT INTO batch VALUES (?, ?, ?, ?)", (*key, msgpack.encode(batch))
        )

    def read(self, *, by_key: bool = False) -> Iterator[Batch]:
        """Yield the batches in the order in which they were added, or in that of their keys."""
        order = "first, second, third" if by_key else "rowid"
        for (packed,) in self._database.execute(f"SELECT packed FROM batch ORDER BY {order}"):
            yield self._decode(packed)
