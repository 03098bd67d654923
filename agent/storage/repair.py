"""What happens to a damaged state file: it is set aside, and what can be read goes to a new one."""

import os
import sqlite3
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

from agent.storage import state_file
from agent.storage.state_file import Format

_MAX_ROWID = (1 << 63) - 1
_READ_ERRORS = (sqlite3.DatabaseError, UnicodeDecodeError, MemoryError)


def repair(path: Path, format_: Format) -> Path:
    """Replace the damaged file by a copy of what can be read, and return its new name.

    If the disk has no room for the copy, there is no file at `path` afterwards.
    """
    stamp = time.strftime("%Y%m%dT%H%M%SZ", time.gmtime())
    aside = path.with_name(f"corrupt-{stamp}-{os.urandom(2).hex()}.db")
    try:
        with (
            state_file.replacement(path, format_, lambda: state_file.keep(path, aside)) as new,
            _sound_first_page(path, format_),
        ):
            _copy_readable(path, new)
    except (sqlite3.OperationalError, OSError):
        state_file.keep(path, aside)
        path.unlink()
    finally:
        path.with_name(f"{path.name}-shm").unlink(missing_ok=True)
    return aside


@contextmanager
def _sound_first_page(path: Path, format_: Format) -> Iterator[None]:
    """While this lasts, the file has the first page of an empty database of its format.

    That page holds only the header and the schema, so damage to it costs no row.
    """
    with closing(state_file.in_memory(format_)) as empty:
        page = bytearray(empty.serialize()[: state_file.PAGE_BYTES])
    # These header bytes say that the file has a write-ahead log, and leave its length unstated.
    page[18:20], page[28:32] = b"\2\2", bytes(4)
    with path.open("r+b", buffering=0) as file:
        damaged, size = file.read(len(page)), path.stat().st_size
        os.pwrite(file.fileno(), page, 0)
        try:
            yield
        finally:
            os.pwrite(file.fileno(), damaged, 0)
            file.truncate(size)


def _copy_readable(path: Path, new: sqlite3.Connection) -> None:
    tables = new.execute("SELECT name FROM sqlite_schema WHERE type = 'table'").fetchall()
    try:
        old = state_file.connect(path, read_only=True)
    except _READ_ERRORS:
        return
    with closing(old):
        for (table,) in tables:
            for row in _readable_rows(old, table):
                marks = ", ".join("?" * len(row))
                with suppress(sqlite3.IntegrityError):
                    new.execute(f"INSERT INTO {table} VALUES ({marks})", row)


def _readable_rows(old: sqlite3.Connection, table: str) -> Iterator[list[Any]]:
    """A table's rows: first in the file's own order, and after any damage by searching for them."""
    seen: set[int] = set()
    with suppress(*_READ_ERRORS):
        for rowid, *row in old.execute(f"SELECT rowid, * FROM {table}"):
            seen.add(rowid)
            yield row
        return
    # The search runs from both ends, to reach the rows that a jump in one direction passes over.
    for backwards in (False, True):
        for rowid, *row in _search(old, table, backwards=backwards):
            if rowid not in seen:
                seen.add(rowid)
                yield row


def _search(old: sqlite3.Connection, table: str, *, backwards: bool) -> Iterator[Any]:
    """Yield a table's rows by their ids, and jump over damage in ever longer steps."""
    beyond, order, sign = ("<", "DESC", -1) if backwards else (">", "ASC", 1)
    following = f"SELECT rowid FROM {table} WHERE rowid {beyond} ? ORDER BY rowid {order} LIMIT 1"
    at, jump = _MAX_ROWID if backwards else -1, 1
    while -1 <= at <= _MAX_ROWID:
        try:
            found = old.execute(following, (at,)).fetchone()
        except _READ_ERRORS:
            at, jump = at + sign * jump, jump + jump // 8 + 1
            continue
        if found is None or sign * (found[0] - at) <= 0:
            return
        at, jump = found[0], 1
        with suppress(*_READ_ERRORS):
            yield from old.execute(
                f"SELECT rowid, * FROM {table} WHERE rowid = ?", found
            ).fetchall()
