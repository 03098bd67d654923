"""The trace of a replay: a CSV file with one row a reading.

A reading may enter STARE's top n up to a window after it was scored, so rows wait in a temporary
database until the replay ends. Memory is bounded by one batch and SQLite's page cache.
"""

import csv
import re
import sqlite3
from functools import lru_cache
from typing import TextIO

from agent.model.events import utc
from agent.model.text import printable
from agent.model.views import Row

_BATCH_ROWS = 2000
_HEADER = ("device", "seq", "time", "distance", "threshold", "exceeds", "top_n", "incident")
# Finds where a spreadsheet would see a formula begin: at the start of a name, or after a semicolon.
# A spreadsheet set to semicolons starts a new cell at each one, quoted or not.
_FORMULA_START = re.compile(r"""(?:^|(?<=;))(?=[\s"']*[-=+@＝＋－＠])""")


class Trace:
    """A listener to the engine, which collects the rows for `write`."""

    def __init__(self) -> None:
        self._database = sqlite3.connect("")
        self._database.executescript(
            f"CREATE TABLE trace ({', '.join(_HEADER)});"
            " CREATE INDEX reading ON trace (device, seq)"
        )
        self._batch: list[tuple[str, int, float, float | None, float | None, bool, str]] = []

    def scored(self, row: Row) -> None:
        kinds = "+".join(row.incidents)
        self._batch.append(
            (row.device, row.seq, row.time_s, row.distance, row.threshold, row.exceeds, kinds)
        )
        if len(self._batch) >= _BATCH_ROWS:
            self._store()

    def entered_top_n(self, device: str, seq: int) -> None:
        self._store()
        # A device that was evicted and came back counts from 0 again: take the latest.
        self._database.execute(
            "UPDATE trace SET top_n = 1"
            " WHERE rowid = (SELECT max(rowid) FROM trace WHERE device = ? AND seq = ?)",
            (device, seq),
        )

    def write(self, file: TextIO) -> None:
        self._store()
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(_HEADER)
        rows = self._database.execute("SELECT * FROM trace ORDER BY rowid")
        writer.writerows(
            (_as_text(device), seq, utc(time_s).isoformat().replace("+00:00", "Z"), *rest)
            for device, seq, time_s, *rest in rows
        )

    def close(self) -> None:
        self._database.close()

    def _store(self) -> None:
        self._database.executemany("INSERT INTO trace VALUES (?, ?, ?, ?, ?, ?, 0, ?)", self._batch)
        self._batch.clear()


@lru_cache(maxsize=4096)
def _as_text(name: str) -> str:
    """A device's name with an apostrophe before each formula, so that no spreadsheet runs it."""
    return _FORMULA_START.sub("'", printable(name))
