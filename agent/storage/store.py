"""Transactions on the state file. They carry on through a full disk and a damaged file.

Memory: SQLite's cache of 512 kB, the notes, and the changes since the last good commit.
"""

import errno
import logging
import os
import sqlite3
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, suppress
from math import inf
from pathlib import Path
from typing import Any

import msgspec

from agent.model.errors import AgentError
from agent.storage import full_disk, state_file
from agent.storage.damage import DamageReport
from agent.storage.repair import repair
from agent.storage.state_file import Format
from agent.storage.tables import Table, is_intact
from agent.system.log import sparingly

COMMIT_BYTES = 1 << 20
"""Statements that could wait longer are committed once they come to this size."""

_OPEN_TRIES = 4
"""Opening may take a repair, a migration and another repair before it succeeds."""
_ERRORS = (sqlite3.Error, UnicodeDecodeError)


Migration = Callable[[Path, Format, sqlite3.Connection], list[str]]
"""Replaces an open file of an older format by a current one. Returns what could not be read."""


class Store:
    def __init__(self, folder: Path, formats: Sequence[Format], migrate: Migration) -> None:
        """The last of `formats` is the current one. `agent.upgrade.formats` has both arguments."""
        self._formats, self._format, self._migrate = formats, formats[-1], migrate
        self.failure: str | None = None
        """Why the last commit failed, or None if it succeeded."""
        self.due_s = inf
        """The monotonic time by which the next commit is wanted."""
        self.damage = DamageReport()
        self._path = folder / state_file.NAME
        self._reserve = full_disk.Reserve(folder)
        self._uncommitted = full_disk.Uncommitted()
        self._notes: dict[str, bytes] = {}
        self._on_disk = False
        """False while the disk has no room even for a new file, and memory stands in for it."""
        self._spills = True
        """Whether SQLite may write part of a large transaction to the disk before its commit."""
        self._frozen_file_changed = False
        try:
            with ExitStack() as on_failure:
                self._lock = state_file.lock(folder)
                on_failure.callback(os.close, self._lock)
                self._db = self._open_with_reserve()
                on_failure.pop_all()
        except OSError as error:
            raise AgentError(
                f"{error.filename or folder}: cannot keep state here ({error.strerror}); "
                "set state_dir to a folder that this user may write"
            ) from None
        except sqlite3.Error as error:
            raise AgentError(f"{self._path}: {error}; check the disk and its free space") from None
        self._notes = dict(self.values("notes"))
        self._reserve.problem()

    @property
    def has_changes(self) -> bool:
        """Whether something that was `put` is not yet on disk."""
        return bool(self._uncommitted.values)

    def problems(self) -> Iterator[str]:
        if problem := self.failure or self._reserve.problem():
            yield problem
        yield from self.damage.problems()

    def values(self, table: Table) -> Iterator[tuple[str, bytes]]:
        """A table's committed values, in order of name. A damaged row is reported and deleted."""
        for (key,) in self.query(f"SELECT key FROM {table} ORDER BY substr(name, 1, 1000)"):
            for row in self.query(f"SELECT * FROM {table} WHERE key = ?", key):
                if is_intact(row):
                    yield row[1], row[2]
                else:
                    self.damage.add_lost(f"the row {row[1]!r:.150} of its {table}")
                    self.write(f"DELETE FROM {table} WHERE key = ?", key)

    def put(self, table: Table, name: str, value: bytes | None) -> None:
        """Store a value, or with None delete it, in the next commit, which is now due at once."""
        self._uncommitted.values[table, name] = value
        self.hurry()

    def is_changed(self, table: Table, name: str) -> bool:
        return (table, name) in self._uncommitted.values

    def hurry(self) -> None:
        """Make the next commit due at once."""
        self.due_s = -inf

    def note(self, name: str) -> Any:
        """The value that `put_note` stored under this name, or None."""
        with suppress(KeyError, ValueError):
            return msgspec.json.decode(self._notes[name])
        return None

    def notes(self, prefix: str) -> dict[str, Any]:
        return {name: self.note(name) for name in self._notes if name.startswith(prefix)}

    def put_note(self, name: str, value: object) -> None:
        """Store a small value as JSON in the table `notes`. None deletes it."""
        packed = None if value is None else msgspec.json.encode(value)
        if packed != self._notes.pop(name, None):
            self.put("notes", name, packed)
        if packed is not None:
            self._notes[name] = packed

    def query(self, sql: str, *arguments: object) -> list[Any]:
        """The rows of a query, which sees all that `write` has done, committed or not."""
        return self._run(lambda db: db.execute(sql, arguments).fetchall())

    def write(self, sql: str, *arguments: object, within_s: float = 0.0) -> bool:
        return self.write_many(sql, [arguments], within_s=within_s)

    def write_many(
        self, sql: str, rows: Iterable[Sequence[object]], *, within_s: float = 0.0
    ) -> bool:
        """Run a statement for each row, as part of the next commit, which comes within `within_s`.

        If that commit fails, the statement is run again for the next. If too much already waits
        for a disk that fails, this does nothing and returns False.
        """
        uncommitted, statement = self._uncommitted, (sql, list(rows))
        if self.failure and uncommitted.statement_bytes > full_disk.MAX_WAITING_BYTES:
            return False
        self._run(lambda db: db.executemany(*statement).fetchall(), writes=True)
        uncommitted.add(statement)
        is_large = uncommitted.statement_bytes > COMMIT_BYTES
        self.due_s = min(self.due_s, time.monotonic() + (0 if is_large else within_s))
        return True

    def commit(self, *statements: full_disk.Statement) -> bool:
        """Commit these statements, with all that was put or written. Returns whether that worked.

        After a failure, what was put or written waits for the next commit. The statements do not.
        """
        try:
            try:
                self._commit(statements)
            except sqlite3.Error:
                self._make_room()
                self._commit(statements)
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
        self.failure, self.due_s = None, inf
        self._uncommitted = full_disk.Uncommitted()
        if not self._spills:
            self._set_spills(True)
        return True

    def freeze(self) -> Path:
        """Commit, and leave the file as it is until `thaw`, so that anyone may copy it.

        Later commits go on into the write-ahead log.
        """
        if not self.commit():
            raise AgentError(self.failure)
        try:
            self.query("PRAGMA wal_checkpoint(TRUNCATE)")
        except sqlite3.Error as error:
            raise AgentError(f"cannot write {self._path} ({error}); free some space") from None
        self.query("PRAGMA wal_autocheckpoint = 0")
        self._frozen_file_changed = False
        return self._path

    def thaw(self) -> bool:
        """End a `freeze`. Returns False if a full disk or a repair changed the file meanwhile."""
        self.query(f"PRAGMA wal_autocheckpoint = {state_file.LOG_PAGES}")
        return not self._frozen_file_changed

    def close(self) -> None:
        self._db.close()
        os.close(self._lock)

    def _run(
        self, work: Callable[[sqlite3.Connection], list[Any]], *, writes: bool = False
    ) -> list[Any]:
        """Do some work on the database, and once more after a repair or on a full disk."""
        try:
            return work(self._connection(writes=writes))
        except _ERRORS as error:
            if state_file.is_damage(error):
                self._reopen_repaired()
            elif isinstance(error, sqlite3.OperationalError) and self._spills:
                self._db.rollback()
                self._set_spills(False)
            else:
                raise
        return work(self._connection(writes=writes))

    def _set_spills(self, spills: bool) -> None:
        """SQLite moves a large transaction to the disk early, which a full disk would refuse."""
        self._spills = spills
        self._db.execute(f"PRAGMA cache_spill = {'ON' if spills else 'OFF'}")

    def _reopen_repaired(self) -> None:
        self._db.close()
        self._frozen_file_changed = True
        self._repair(self._format)
        self._db = self._open()
        self._set_spills(False)
        for name, packed in self._notes.items():
            self.put("notes", name, packed)

    def _connection(self, *, writes: bool) -> sqlite3.Connection:
        """The database, in a transaction if one is needed. That redoes what a rollback undid."""
        db = self._db
        if not db.in_transaction and (writes or self._uncommitted.statements):
            db.execute("BEGIN")
            self._uncommitted.run_statements(db)
        return db

    def _commit(self, statements: Sequence[full_disk.Statement]) -> None:
        def work(db: sqlite3.Connection) -> list[Any]:
            with db:
                self._uncommitted.write_values(db)
                for sql, rows in statements:
                    db.executemany(sql, rows)
            return []

        if not self._on_disk:
            self._db, self._spills = self._open(), True
        if not self._on_disk:
            raise sqlite3.OperationalError("there is no room to make it")
        self._run(work, writes=True)

    def _make_room(self) -> None:
        self._reserve.release()
        self._frozen_file_changed = True
        # After a checkpoint the log is written over from its start, which takes no new space.
        with suppress(sqlite3.Error):
            self._db.execute("PRAGMA wal_checkpoint")

    def _open_with_reserve(self) -> sqlite3.Connection:
        try:
            return self._open()
        except sqlite3.OperationalError:
            self._reserve.release()
            return self._open()

    def _open(self) -> sqlite3.Connection:
        """Make, repair and migrate the file as needed. With no room for one, memory stands in."""
        path, self._on_disk = self._path, False
        for _ in range(_OPEN_TRIES):
            if not (path.exists() and path.stat().st_size):
                try:
                    with state_file.replacement(path, self._format):
                        pass
                except (sqlite3.OperationalError, OSError) as error:
                    if isinstance(error, OSError) and error.errno != errno.ENOSPC:
                        raise
                    return state_file.in_memory(self._format)
            format_ = state_file.format_of(path, self._formats)
            try:
                db = state_file.open_checked(path, format_)
            except _ERRORS as error:
                if not state_file.is_damage(error):
                    raise
                self._repair(format_)
                continue
            if format_ == self._format:
                self._on_disk = True
                return db
            self._reserve.release()
            for what in self._migrate(path, format_, db):
                self.damage.add_lost(what)
        raise sqlite3.OperationalError("even a new file is damaged")

    def _repair(self, format_: Format) -> None:
        self._reserve.release()
        set_aside = repair(self._path, format_)
        self.damage.add_repair(set_aside, salvaged=self._path.exists())
