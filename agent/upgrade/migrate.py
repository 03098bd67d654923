"""Takes a state file of an older format to the current one, at the start.

No row of the old file changes. A new file is written beside it, and takes its place in one step,
so a kill or a full disk leaves the old state whole. That is kept, for a return to its release.
"""

import sqlite3
from contextlib import closing
from pathlib import Path

from agent.model.errors import AgentError
from agent.storage import state_file
from agent.storage.state_file import Format
from agent.storage.tables import is_intact, with_checksum
from agent.system.log import log
from agent.upgrade import from_1, from_2


def migrate(path: Path, old: sqlite3.Connection, old_format: Format, current: Format) -> list[str]:
    """Migrate the file that is open as `old`, and close it. Returns what could not be read."""
    unreadable: list[str] = []
    try:
        with state_file.replacement(path, current, lambda: _keep(path, old_format.number)) as new:
            with closing(old):
                old.execute("PRAGMA wal_checkpoint(TRUNCATE)")
                if old_format.number == 1:
                    unreadable = from_1.copy_tables(old, new)
                else:
                    _copy_tables(old, new)
            _convert_records(new)
    except (sqlite3.OperationalError, OSError) as error:
        old.close()
        megabytes = path.stat().st_size // 10**6 + 2
        raise AgentError(
            f"{path}: cannot upgrade the state to format {current.number} ({error}), so it is "
            f"unchanged; check the disk, and that about {megabytes} MB are free"
        ) from None
    kept = _kept_name(path, old_format.number)
    log.info(
        "upgraded the state to format %d; the old one is kept as %s, a link to %s",
        *(current.number, kept, kept.readlink()),
    )
    return unreadable


def _copy_tables(old: sqlite3.Connection, new: sqlite3.Connection) -> None:
    for (table,) in new.execute("SELECT name FROM sqlite_schema WHERE type = 'table'").fetchall():
        rows = old.execute(f"SELECT * FROM {table}")
        marks = ", ".join("?" * len(rows.description))
        new.executemany(f"INSERT OR IGNORE INTO {table} VALUES ({marks})", rows)


def _convert_records(db: sqlite3.Connection) -> None:
    """Convert the engine's records from format 2. A damaged one is left for the start to report."""
    for (key,) in db.execute("SELECT key FROM records").fetchall():
        row = db.execute("SELECT * FROM records WHERE key = ?", (key,)).fetchone()
        if is_intact(row):
            converted = with_checksum(key, row[1], from_2.convert(row[1], row[2]))
            db.execute("INSERT OR REPLACE INTO records VALUES (?, ?, ?, ?)", converted)


def _keep(path: Path, number: int) -> None:
    """Keep the old file, so that renaming `state-format-N.db` to `state.db` goes back to it.

    After a crash, the new format's write-ahead log is still there as `state.db-wal`. SQLite would
    apply it to any file named `state.db`, and so destroy the old state. But SQLite looks for the
    log beside the file that a symbolic link leads to. So the name to rename is such a link.
    """
    # Release 0.2.0 kept format 1 as a plain file, which needs the same protection.
    if (earlier := _kept_name(path, 1)).is_file() and not earlier.is_symlink():
        _link_to_kept(earlier, 1)
    _link_to_kept(path, number)


def _link_to_kept(source: Path, number: int) -> None:
    """Give `source` a lasting name, and make `state-format-N.db` a symbolic link to that."""
    if source.is_symlink():
        # An operator has gone back to a kept file before, and it already has its lasting name.
        target = source.readlink()
    else:
        target = Path(f"format-{number}.sqlite")
        state_file.add_name(source, source.parent / target)
    link = _kept_name(source, number)
    draft = link.with_suffix(".new")
    draft.unlink(missing_ok=True)
    draft.symlink_to(target)
    draft.replace(link)
    state_file.sync(link.parent)


def _kept_name(beside: Path, number: int) -> Path:
    return beside.with_name(f"state-format-{number}.db")
