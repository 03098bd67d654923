"""The state file on disk: its lock, its header, and how it is made, checked and replaced."""

import fcntl
import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from agent.model.errors import AgentError
from agent.storage.schema import FORMAT, SCHEMAS

NAME = "state.db"
PAGE_BYTES = 4096
LOG_PAGES = 3000
"""A page is copied from the write-ahead log once, however often it changed: a long log spares
the card."""

_APPLICATION_ID = int.from_bytes(b"STA\0")
"""The format is added to it, as a second copy of `user_version`. Format 1 has no such id."""
_FIXED_HEADER = (slice(0, 18), slice(20, 24), slice(44, 72))
"""The parts of SQLite's header that are the same in every state file of one format."""
_SETTINGS = (
    "journal_mode = WAL",
    "synchronous = FULL",
    f"wal_autocheckpoint = {LOG_PAGES}",
    f"journal_size_limit = {16 << 20}",
)


class DamageError(sqlite3.DatabaseError):
    sqlite_errorcode = sqlite3.SQLITE_CORRUPT


def is_damage(error: Exception) -> bool:
    """SQLite's message may quote a damaged name, which Python then fails to decode."""
    code = getattr(error, "sqlite_errorcode", 0) & 0xFF
    return (
        code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB) or type(error) is UnicodeDecodeError
    )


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


def format_of(path: Path) -> int:
    """Read by hand, since SQLite would write to a file merely by opening and closing it."""
    header = _header(path)
    if not header.startswith(b"SQLite"):
        return 1 if header[60:72] == _template_header(1)[60:72] else FORMAT
    stated, application = int.from_bytes(header[60:64]), int.from_bytes(header[68:72])
    copy = application - _APPLICATION_ID if application else 1
    if copy in SCHEMAS and (stated ^ copy).bit_count() == 1:
        return copy
    if stated > FORMAT:
        raise AgentError(
            f"{path}: this state has format {stated}, from a newer stare-agent, and this one reads "
            f"format {FORMAT}; upgrade, or move the file away to start afresh"
        )
    return stated or FORMAT


def open_checked(path: Path, format_: int) -> sqlite3.Connection:
    """Raises an error for which `is_damage` holds, unless the file is sound."""
    header, wanted = _header(path), _template_header(format_)
    differs = any(header[part] != wanted[part] for part in _FIXED_HEADER)
    if differs or header[18:20] not in (b"\1\1", b"\2\2"):
        raise DamageError("its header is wrong")
    db = connect(path)
    try:
        if db.execute("PRAGMA quick_check(1)").fetchone() != ("ok",):
            raise DamageError("it fails SQLite's check")
        found, tables = _definitions(db), _definitions(in_memory(format_))
        if any(found[name] != tables[name] for name in found.keys() & tables.keys()):
            raise DamageError("a table's definition is wrong")
        for setting in _SETTINGS:
            db.execute(f"PRAGMA {setting}")
        for name, (*_, statement) in tables.items():
            if name not in found and statement:
                db.execute(statement)
    except BaseException:
        db.close()
        raise
    return db


def connect(path: Path | str, *, read_only: bool = False) -> sqlite3.Connection:
    uri = f"{Path(path).absolute().as_uri()}?mode=ro"
    db = sqlite3.connect(uri if read_only else path, isolation_level=None, uri=read_only)
    db.text_factory = lambda text: text.decode(errors="replace")
    # The first lets SQLite read a file that has been cut short. With the second it needs no
    # shared-memory file, which a full disk would refuse.
    access = "writable_schema = ON" if read_only else "locking_mode = EXCLUSIVE"
    try:
        # By default, Debian's SQLite writes zeros over every page that it frees.
        for setting in (access, "cache_size = -512", "temp_store = MEMORY", "secure_delete = FAST"):
            db.execute(f"PRAGMA {setting}")
    except BaseException:
        db.close()
        raise
    return db


def in_memory(format_: int) -> sqlite3.Connection:
    """An empty database."""
    db = connect(":memory:")
    _make_tables(db, format_)
    return db


@contextmanager
def replacement(path: Path, format_: int, keep_as: Path | None) -> Iterator[sqlite3.Connection]:
    """An empty database to fill, which then takes the file's place in one step.

    Until then the old file is untouched. Afterwards it lives on as `keep_as`.
    """
    draft = path.with_name(f"{path.name}.new")
    draft.unlink(missing_ok=True)
    try:
        draft.touch(0o600)
        with closing(connect(draft)) as db:
            db.execute("PRAGMA journal_mode = OFF")
            db.execute("BEGIN")
            _make_tables(db, format_)
            yield db
            db.execute("COMMIT")
            db.execute("PRAGMA journal_mode = WAL")
        sync(draft)
        if keep_as is None:
            _log_of(path).unlink(missing_ok=True)
        else:
            keep(path, keep_as)
        draft.replace(path)
        sync(path.parent)
    finally:
        draft.unlink(missing_ok=True)


def keep(path: Path, other: Path) -> None:
    """Give the file a second name, and move its write-ahead log there."""
    for stale in (other, _log_of(other)):
        stale.unlink(missing_ok=True)
    other.hardlink_to(path)
    with suppress(FileNotFoundError):
        _log_of(path).rename(_log_of(other))


def _log_of(path: Path) -> Path:
    return path.with_name(f"{path.name}-wal")


def _header(path: Path) -> bytes:
    with path.open("r+b") as file:
        return file.read(100)


def _template_header(format_: int) -> bytes:
    with closing(in_memory(format_)) as db:
        return db.serialize()[:100]


def _definitions(db: sqlite3.Connection) -> dict[str, tuple[str, ...]]:
    rows = db.execute("SELECT name, type, tbl_name, sql FROM sqlite_schema")
    return {row[0]: row for row in rows}


def _make_tables(db: sqlite3.Connection, format_: int) -> None:
    db.execute(f"PRAGMA page_size = {PAGE_BYTES}")
    # Indexes come last, as after a VACUUM, so that each table starts on the same page in any file.
    for statement in sorted(SCHEMAS[format_], key=lambda each: "INDEX" in each):
        db.execute(statement)
    db.execute(f"PRAGMA user_version = {format_}")
    if format_ > 1:
        db.execute(f"PRAGMA application_id = {_APPLICATION_ID + format_}")


def sync(path: Path) -> None:
    """Of a file or a folder."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
