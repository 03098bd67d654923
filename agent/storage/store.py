"""Transactions on the state file, which carry on through a full disk and a corrupt file.

The connection's own database is in memory and the file is attached to it, so that what waits for
a commit can be queried together with what is on disk.
Memory: SQLite's cache of 512 kB, and the records that were put since the last good commit.
"""

import logging
import os
import shutil
import sqlite3
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from math import inf
from pathlib import Path
from typing import Any

import msgspec

from agent.model.errors import AgentError
from agent.storage import state_file
from agent.system.log import log, sparingly

RESERVE_BYTES = 4 << 20
"""A file of this size is deleted when the disk fills, so that alerts can still be committed."""
RESERVE_RETRY_S = 30.0


class Store:
    def __init__(self, folder: Path) -> None:
        self.failure: str | None = None
        """Why the last commit failed."""
        self.set_aside: Path | None = None
        """The corrupt file that was last replaced."""
        self._path = folder / state_file.NAME
        self._reserve = folder / "reserve"
        self._changes: dict[tuple[str, str], bytes | None] = {}
        self._notes: dict[str, bytes] = {}
        self._db = sqlite3.connect(":memory:", isolation_level=None)
        self._db.execute("PRAGMA temp_store = MEMORY")
        self._on_disk = False
        self._writes: list[tuple[str, list[Sequence[object]]]] = []
        self.due_s = inf
        """When what was written must be committed."""
        try:
            self._lock = state_file.lock(folder)
            self._open()
        except OSError as error:
            raise AgentError(
                f"{error.filename or folder}: cannot keep state here ({error.strerror}); "
                "set state_dir to a folder that this user may write"
            ) from None
        except sqlite3.Error as error:
            raise AgentError(f"{self._path}: {error}; check the disk and its free space") from None
        self._notes = dict(self.query("SELECT key, value FROM notes"))
        self._has_reserve = self._reserve.exists()
        self._reserve_due_s = 0.0
        self._keep_reserve()

    @property
    def has_changes(self) -> bool:
        return bool(self._changes)

    def problems(self) -> Iterator[str]:
        if self.failure is not None:
            yield self.failure
        elif not self._keep_reserve():
            yield self._nearly_full()
        if self.set_aside is not None and self.set_aside.exists():
            yield self._corruption()

    def records(self) -> Iterator[tuple[str, bytes]]:
        return self._db.execute("SELECT key, value FROM records")

    def put_record(self, key: str, value: bytes | None) -> None:
        """One of the engine's records, for the next commit. None deletes it."""
        self._changes["records", key] = value

    def note(self, key: str) -> Any:
        """One of the daemon's own small values, or None."""
        with suppress(KeyError, ValueError, TypeError):
            return msgspec.json.decode(self._notes[key])
        return None

    def notes(self, prefix: str) -> dict[str, Any]:
        return {key: self.note(key) for key in self._notes if key.startswith(prefix)}

    def put_note(self, key: str, value: object) -> None:
        """Anything that msgspec can write as JSON. None deletes it."""
        if value is None:
            if self._notes.pop(key, None) is not None:
                self._changes["notes", key] = None
        elif (packed := msgspec.json.encode(value)) != self._notes.get(key):
            self._changes["notes", key] = self._notes[key] = packed

    def write(self, sql: str, *arguments: object, within_s: float = 0.0) -> bool:
        return self.write_many(sql, [arguments], within_s=within_s)

    def write_many(
        self, sql: str, rows: Iterable[Sequence[object]], *, within_s: float = 0.0
    ) -> bool:
        """Queries see it at once. It joins the next commit, which comes within `within_s`."""
        rows = list(rows)
        if not self._db.in_transaction:
            self._db.execute("BEGIN")
        self._db.executemany(sql, rows)
        self._writes.append((sql, rows))
        self.due_s = min(self.due_s, time.monotonic() + within_s)
        return True

    def query(self, sql: str, *arguments: object) -> list[Any]:
        """Read anything, or write to a table in memory."""
        try:
            return self._db.execute(sql, arguments).fetchall()
        except sqlite3.Error as error:
            if not state_file.is_corrupt(error):
                raise
        self._replace()
        return self._db.execute(sql, arguments).fetchall()

    def commit(self, statements: Sequence[str] = ()) -> bool:
        """Run these, and write what was put, in one transaction. If not, all of it still waits."""
        try:
            try:
                self._write(statements)
            except sqlite3.Error as error:
                self._mend(error)
                self._write(statements)
        except (sqlite3.Error, OSError) as error:
            failure = (
                f"cannot write {self._path} ({error}), so alerts wait in memory "
                "and models are not saved; free some space, or check the disk"
            )
            if self.failure is None:
                sparingly(logging.ERROR, "store failed", failure)
            self.failure = failure
            return False
        if self.failure is not None:
            sparingly(logging.INFO, "store recovered", f"{self._path} can be written again")
            self._reserve_due_s = 0.0
        self.failure = None
        self._changes.clear()
        self._writes.clear()
        self.due_s = inf
        return True

    def close(self) -> None:
        self._db.close()
        os.close(self._lock)

    def _open(self) -> None:
        try:
            self._attach()
        except sqlite3.Error:
            self._reserve.unlink(missing_ok=True)
            self._attach()

    def _attach(self) -> None:
        try:
            self._on_disk = state_file.attach(self._db, self._path)
        except sqlite3.Error as error:
            if not state_file.is_corrupt(error):
                raise
            self._replace()

    def _write(self, statements: Sequence[str]) -> None:
        db = self._db
        if not self._on_disk:
            self._attach()
        if not self._on_disk:
            raise sqlite3.OperationalError("there is no room to make it")
        with db:
            if not db.in_transaction:
                db.execute("BEGIN")
                for sql, rows in self._writes:
                    db.executemany(sql, rows)
            for (table, key), value in self._changes.items():
                if value is None:
                    db.execute(f"DELETE FROM {table} WHERE key = ?", (key,))
                else:
                    upsert = "ON CONFLICT DO UPDATE SET value = excluded.value"
                    db.execute(f"INSERT INTO {table} VALUES (?, ?) {upsert}", (key, value))
            for statement in statements:
                db.execute(statement)

    def _mend(self, error: sqlite3.Error) -> None:
        if state_file.is_corrupt(error):
            self._replace()
            return
        self._reserve.unlink(missing_ok=True)
        self._has_reserve = False
        # After a checkpoint the log is written over from its start, which takes no new space.
        with suppress(sqlite3.Error):
            self._db.execute("PRAGMA disk.wal_checkpoint")

    def _replace(self) -> None:
        self.set_aside = state_file.set_aside(self._db, self._path)
        self._on_disk = state_file.attach(self._db, self._path)
        if self._on_disk:
            state_file.salvage(self.set_aside, self._db)
        self._changes.update({("notes", key): value for key, value in self._notes.items()})
        log.error("%s", self._corruption())

    def _corruption(self) -> str:
        return (
            f"the state file was corrupt, and is set aside as {self.set_aside}; "
            "what could be read was kept; check the disk, and then remove that file"
        )

    def _nearly_full(self) -> str:
        return f"the disk that holds {self._path.parent} is nearly full; free some space"

    def _keep_reserve(self) -> bool:
        if not self._has_reserve and time.monotonic() >= self._reserve_due_s:
            self._reserve_due_s = time.monotonic() + RESERVE_RETRY_S
            try:
                if shutil.disk_usage(self._path.parent).free > 2 * RESERVE_BYTES:
                    with self._reserve.open("wb") as file:
                        file.write(bytes(RESERVE_BYTES))
                    self._has_reserve = True
            except OSError:
                with suppress(OSError):
                    self._reserve.unlink()
            if not self._has_reserve:
                sparingly(logging.WARNING, "nearly full", self._nearly_full())
        return self._has_reserve
