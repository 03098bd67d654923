"""What happens on a full disk.

1. The reserve file is deleted, which makes room for a few hundred more commits.
2. When that is used up, changes wait in memory: in `Uncommitted`, and in the outbox. Detection and
   delivery go on, the status says so, and the commit is tried again every RETRY_S.
3. If the agent ends first, the next run resolves the incidents that were not stored: see
   daemon/broker_copies.py.
"""

import logging
import shutil
import sqlite3
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from agent.storage.tables import Table, key_of, with_checksum
from agent.system.log import sparingly

RETRY_S = 2.0
RESERVE_NAME = "reserve"
RESERVE_BYTES = 4 << 20
RESERVE_RETRY_S = 30.0
MAX_WAITING_BYTES = 8 << 20
"""While the disk is full, waiting statements may take this much memory. So may the outbox."""

Statement = tuple[str, list[Sequence[object]]]
"""SQL, and the arguments for each time that it runs."""


class Reserve:
    """A file that only takes up room, so that there is something to delete."""

    def __init__(self, folder: Path) -> None:
        self._path = folder / RESERVE_NAME
        self._is_held = self._path.exists()
        self._retry_s = 0.0

    def release(self) -> None:
        with suppress(OSError):
            self._path.unlink()
        self._is_held, self._retry_s = False, 0.0

    def problem(self) -> str | None:
        """Try to make the file if it is missing. If it still is, returns the problem."""
        text = f"the disk that holds {self._path.parent} is nearly full; free some space"
        if not self._is_held and time.monotonic() >= self._retry_s:
            try:
                if shutil.disk_usage(self._path.parent).free > 2 * RESERVE_BYTES:
                    with self._path.open("wb") as file:
                        file.writelines(bytes(1 << 16) for _ in range(RESERVE_BYTES >> 16))
                    self._is_held = True
            except OSError:
                self.release()
            if not self._is_held:
                self._retry_s = time.monotonic() + RESERVE_RETRY_S
                sparingly(logging.WARNING, "nearly full", text)
        return None if self._is_held else text


class Uncommitted:
    """The changes since the last good commit, kept so that a failed one can be made again."""

    def __init__(self) -> None:
        self.values: dict[tuple[Table, str], bytes | None] = {}
        """The latest value that was put under each table and name. None deletes it."""
        self.statements: list[Statement] = []
        self.statement_bytes = 0

    def add(self, statement: Statement) -> None:
        self.statements.append(statement)
        for row in statement[1]:
            sizes = (len(each) for each in row if isinstance(each, str | bytes))
            self.statement_bytes += 200 + 50 * len(row) + sum(sizes)

    def run_statements(self, db: sqlite3.Connection) -> None:
        for sql, rows in self.statements:
            db.executemany(sql, rows)

    def write_values(self, db: sqlite3.Connection) -> None:
        for (table, name), value in self.values.items():
            if value is None:
                db.execute(f"DELETE FROM {table} WHERE key = ?", (key_of(name),))
            else:
                # An update, unlike a replacement, leaves alone the pages that it does not change.
                db.execute(
                    f"INSERT INTO {table} VALUES (?1, ?2, ?3, ?4) "
                    "ON CONFLICT DO UPDATE SET name = ?2, value = ?3, checksum = ?4",
                    with_checksum(key_of(name), name, value),
                )
