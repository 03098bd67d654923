"""The state file on disk: its lock, its format, and what happens to one that is corrupt."""

import fcntl
import os
import re
import sqlite3
import time
from collections.abc import Iterator
from contextlib import closing, suppress
from itertools import product
from pathlib import Path
from typing import Any

from agent.model.errors import AgentError
from agent.storage import schema

FORMAT = 1
NAME = "state.db"

_TABLES = ("outbox", "notes", "records")
_SETTINGS = (
    "journal_mode = WAL",
    "synchronous = FULL",
    "cache_size = -512",
    "cache_spill = OFF",
    f"journal_size_limit = {8 << 20}",
)
_MAX_ROWID = 1 << 50
_MAGIC = b"SQLite format 3\0"
_CORRUPT = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)


class CorruptError(sqlite3.DatabaseError):
    sqlite_errorcode = sqlite3.SQLITE_CORRUPT


def is_corrupt(error: sqlite3.Error) -> bool:
    return getattr(error, "sqlite_errorcode", 0) & 0xFF in _CORRUPT


def lock(folder: Path) -> int:
    """Make the folder and claim it. The claim ends with the descriptor, or with the process."""
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        os.close(descriptor)
        raise AgentError(
            f"{folder}: another agent is running on this state folder; "
            "stop it, or give this one its own state_dir"
        ) from None
    return descriptor


def attach(db: sqlite3.Connection, path: Path) -> bool:
    """Open the file as the schema `disk`, check it, and make its tables if it is new.

    False if it is new and the disk has no room for it: empty tables in memory then stand in.
    """
    _detach(db)
    with os.fdopen(os.open(path, os.O_RDWR | os.O_CREAT, 0o600), "rb") as file:
        header = file.read(64)
    # Read by hand, since SQLite would write to a file merely by opening and closing it.
    if header.startswith(_MAGIC):
        _refuse_newer(path, int.from_bytes(header[60:64]))
    elif header:
        raise CorruptError("it is not a database")
    # With one user, SQLite needs no shared-memory file, which a full disk would refuse.
    db.execute("PRAGMA locking_mode = EXCLUSIVE")
    db.execute("ATTACH ? AS disk", (os.fsencode(path),))
    (found,) = db.execute("PRAGMA disk.user_version").fetchone()
    _refuse_newer(path, found)
    if db.execute("PRAGMA disk.quick_check(1)").fetchone() != ("ok",):
        raise CorruptError("it fails SQLite's check")
    names = {name for (name,) in db.execute("SELECT name FROM disk.sqlite_schema")}
    if names and not names >= set(_TABLES):
        raise CorruptError("it lacks our tables")
    try:
        for setting in _SETTINGS:
            db.execute(f"PRAGMA disk.{setting}")
        if not names:
            _make_tables(db)
            db.execute("PRAGMA disk.wal_checkpoint")
    except sqlite3.OperationalError:
        if names:
            raise
        _detach(db)
        db.execute("ATTACH ':memory:' AS disk")
        _make_tables(db)
        return False
    return True


def set_aside(db: sqlite3.Connection, path: Path) -> Path:
    """Give a corrupt file, and its log, a name that nothing will overwrite."""
    _detach(db)
    stamp = time.strftime("%Y%m%dT%H%M%SZ", time.gmtime())
    aside = path.with_name(f"corrupt-{stamp}-{os.urandom(2).hex()}.db")
    for suffix in ("-wal", ""):
        with suppress(FileNotFoundError):
            Path(f"{path}{suffix}").rename(f"{aside}{suffix}")
    return aside


def salvage(aside: Path, db: sqlite3.Connection) -> None:
    """Copy over the rows that can still be read."""
    with (
        suppress(sqlite3.Error),
        closing(sqlite3.connect(f"{aside.absolute().as_uri()}?mode=ro", uri=True)) as old,
    ):
        # This lets SQLite read a file that has been cut short.
        old.execute("PRAGMA writable_schema = ON")
        with db:
            db.execute("BEGIN")
            # From both ends, to reach the rows that a jump in one direction passes over.
            for table, backwards in product(_TABLES, (False, True)):
                for row in _readable_rows(old, table, backwards=backwards):
                    if isinstance(row[-1], bytes):
                        marks = ", ".join("?" * len(row))
                        db.execute(f"INSERT OR IGNORE INTO disk.{table} VALUES ({marks})", row)


def _detach(db: sqlite3.Connection) -> None:
    with suppress(sqlite3.OperationalError):
        db.execute("DETACH disk")


def _make_tables(db: sqlite3.Connection) -> None:
    with db:
        db.execute("BEGIN")
        for statement in schema.STATEMENTS:
            db.execute(re.sub("TABLE |INDEX ", r"\g<0>disk.", statement, count=1))
        db.execute(f"PRAGMA disk.user_version = {FORMAT}")


def _readable_rows(old: sqlite3.Connection, table: str, *, backwards: bool) -> Iterator[list[Any]]:
    """At damage, go on row by row, and then in ever longer jumps until it is passed."""
    beyond, order, sign = ("<", "DESC", -1) if backwards else (">", "ASC", 1)
    query = f"SELECT rowid, * FROM {table} WHERE rowid {beyond} ? ORDER BY rowid {order} LIMIT ?"
    at, count, jump = _MAX_ROWID if backwards else 0, 1, 1
    while 0 <= at <= _MAX_ROWID:
        try:
            rows = old.execute(query, (at, count)).fetchall()
        except sqlite3.DatabaseError:
            if count == 1:
                at, jump = at + sign * jump, 2 * jump
            count = 1
            continue
        if not rows or sign * (rows[-1][0] - at) <= 0:
            return
        yield from (row for _, *row in rows)
        at, count, jump = rows[-1][0], min(2 * count, 16), 1


def _refuse_newer(path: Path, found: int) -> None:
    if found > FORMAT:
        raise AgentError(
            f"{path}: this state has format {found}, from a newer stare-agent, and this one reads "
            f"format {FORMAT}; upgrade, or move the file away to start afresh"
        )
