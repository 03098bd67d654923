"""Numbered migrations, which run at the start.

Each reads the state file and writes a new one, which takes its place in one step. So a kill or a
full disk leaves the old state whole. The old file stays, for a return to the earlier release.
"""

import sqlite3
from collections.abc import Callable
from contextlib import closing
from pathlib import Path

from agent.model.errors import AgentError
from agent.storage import state_file
from agent.system.log import log
from agent.upgrade import tables_1

MIGRATIONS: dict[int, Callable[[sqlite3.Connection, sqlite3.Connection], list[str]]] = {
    1: tables_1.migrate
}
"""By the format that it reads. It writes the next, and returns the names of unreadable records."""


def migrate(path: Path, format_: int, old: sqlite3.Connection) -> list[str]:
    """Take the file, which is open as `old`, to the next format. This closes `old`."""
    kept = path.with_name(f"state-format-{format_}.db")
    try:
        with state_file.replacement(path, format_ + 1, keep_as=kept) as new, closing(old):
            old.execute("PRAGMA wal_checkpoint(TRUNCATE)")
            unreadable = MIGRATIONS[format_](old, new)
    except (sqlite3.OperationalError, OSError) as error:
        old.close()
        megabytes = path.stat().st_size // 10**6 + 2
        raise AgentError(
            f"{path}: cannot upgrade the state to format {format_ + 1} ({error}), so it is "
            f"unchanged; check the disk, and that about {megabytes} MB are free"
        ) from None
    log.info("upgraded the state to format %d; the old one is kept as %s", format_ + 1, kept)
    return unreadable
