"""The state file on disk: its lock, its header, and how it is made, checked and replaced."""

import fcntl
import os
import sqlite3
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from msgspec import Struct

from agent.model.errors import AgentError

NAME = "state.db"
PAGE_BYTES = 4096
LOG_PAGES = 3000
"""The write-ahead log is copied into the file when it has this many pages. Each page is copied
once, however often it has changed, so a long log spares the card."""

_FIXED_HEADER = (slice(0, 18), slice(20, 24), slice(44, 72))
"""The parts of SQLite's header that are the same in every state file of one format."""
_SETTINGS = (
    "journal_mode = WAL",
    "synchronous = FULL",
    f"wal_autocheckpoint = {LOG_PAGES}",
    f"journal_size_limit = {16 << 20}",
)


class Format(Struct, frozen=True):
    """One version of the file's layout. agent/upgrade/formats.py lists them."""

    number: int
    """The header has this as SQLite's `user_version`."""
    application_id: int
    """A second mark of the format in the header. Two formats' ids differ in several bits, so that
    one flipped bit cannot turn one format into another."""
    statements: tuple[str, ...]
    """The SQL that makes its tables and indexes."""


class DamageError(sqlite3.DatabaseError):
    sqlite_errorcode = sqlite3.SQLITE_CORRUPT


def is_damage(error: Exception) -> bool:
    """Whether this error from SQLite means that the file is damaged."""
    # SQLite's message may quote a damaged name, which Python then fails to decode.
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


def format_of(path: Path, formats: Sequence[Format]) -> Format:
    """Which of these formats, of which the last is the current one, the file has.

    The header is read by hand, since SQLite writes to a file merely by opening and closing it.
    """
    header, current = _header(path), formats[-1]
    stated, application = int.from_bytes(header[60:64]), int.from_bytes(header[68:72])
    for each in formats:
        if (stated ^ each.number).bit_count() + (application ^ each.application_id).bit_count() < 2:
            return each
    if not header.startswith(b"SQLite"):
        return current
    if stated > current.number:
        raise AgentError(
            f"{path}: this state has format {stated}, from a newer stare-agent, and this one reads "
            f"format {current.number}; upgrade, or move the file away to start afresh"
        )
    return next((each for each in formats if each.number == stated), current)


def has_format(path: Path, formats: Sequence[Format]) -> bool:
    """Whether a file of unknown origin has one of these formats. It is not changed or locked."""
    with path.open("rb") as file:
        header = file.read(100)
    marks = int.from_bytes(header[60:64]), int.from_bytes(header[68:72])
    format_ = next((each for each in formats if (each.number, each.application_id) == marks), None)
    if format_ is None or not header.startswith(b"SQLite format 3"):
        return False
    if format_.application_id:
        return True
    # Most programs leave the application id at 0, so only the tables can tell.
    try:
        with closing(open_immutable(path)) as db, closing(in_memory(format_)) as template:
            return _definitions(db) == _definitions(template)
    except (sqlite3.Error, UnicodeDecodeError):
        return False


def open_immutable(path: Path) -> sqlite3.Connection:
    """Open a file for reading, with no lock and no write-ahead log."""
    return sqlite3.connect(f"{path.absolute().as_uri()}?immutable=1", uri=True)


def open_checked(path: Path, format_: Format) -> sqlite3.Connection:
    """Open the file. If it is damaged, this raises an error for which `is_damage` holds."""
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
    # `writable_schema` lets SQLite read a file that has been cut short. With an exclusive lock it
    # needs no shared-memory file, which a full disk would refuse.
    access = "writable_schema = ON" if read_only else "locking_mode = EXCLUSIVE"
    try:
        # By default, Debian's SQLite writes zeros over every page that it frees.
        for setting in (access, "cache_size = -512", "temp_store = MEMORY", "secure_delete = FAST"):
            db.execute(f"PRAGMA {setting}")
    except BaseException:
        db.close()
        raise
    return db


def in_memory(format_: Format) -> sqlite3.Connection:
    """An empty database of this format."""
    db = connect(":memory:")
    _make_tables(db, format_)
    return db


@contextmanager
def replacement(
    path: Path, format_: Format, keep_old: Callable[[], None] | None = None
) -> Iterator[sqlite3.Connection]:
    """An empty database to fill, which then takes the file's place in one step.

    Until then the old file is untouched. Just before, `keep_old` may give it another name.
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
        if keep_old:
            keep_old()
        # SQLite would apply a write-ahead log that another file has left to the new one.
        log_of(path).unlink(missing_ok=True)
        draft.replace(path)
        sync(path.parent)
    finally:
        draft.unlink(missing_ok=True)


def keep(path: Path, other: Path) -> None:
    """Give the file a second name, and move its write-ahead log there."""
    add_name(path, other)
    with suppress(FileNotFoundError):
        log_of(path).rename(log_of(other))


def add_name(path: Path, other: Path) -> None:
    """Give the file a second name. Any file of that name is deleted, with its write-ahead log."""
    for stale in (other, log_of(other)):
        stale.unlink(missing_ok=True)
    other.hardlink_to(path)


def log_of(path: Path) -> Path:
    return path.with_name(f"{path.name}-wal")


def _header(path: Path) -> bytes:
    with path.open("r+b") as file:
        return file.read(100)


def _template_header(format_: Format) -> bytes:
    with closing(in_memory(format_)) as db:
        return db.serialize()[:100]


def _definitions(db: sqlite3.Connection) -> dict[str, tuple[str, ...]]:
    rows = db.execute("SELECT name, type, tbl_name, sql FROM sqlite_schema")
    return {row[0]: row for row in rows}


def _make_tables(db: sqlite3.Connection, format_: Format) -> None:
    db.execute(f"PRAGMA page_size = {PAGE_BYTES}")
    # Indexes come last, as after a VACUUM, so that each table starts on the same page in any file.
    for statement in sorted(format_.statements, key=lambda each: "INDEX" in each):
        db.execute(statement)
    db.execute(f"PRAGMA user_version = {format_.number}")
    db.execute(f"PRAGMA application_id = {format_.application_id}")


def sync(path: Path) -> None:
    """Wait until the content of a file or a folder is on the disk."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
