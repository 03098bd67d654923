"""Every format of the state file. A released format never changes: add one, and a migration.

Each format's tables must fit in the file's first page, which lets `repair` put that page right.
"""

import sqlite3
from pathlib import Path

from agent.history import tables as history
from agent.storage import tables as named_values
from agent.storage.state_file import Format
from agent.storage.store import Store
from agent.upstream import tables as upstream

_TABLES = (*upstream.STATEMENTS, *named_values.STATEMENTS, *history.STATEMENTS)

FORMATS = (
    # Release 0.1.0.
    Format(
        1,
        application_id=0,
        statements=(
            "CREATE TABLE outbox (key INTEGER PRIMARY KEY, device TEXT, incident TEXT, payload BLOB)",  # noqa: E501
            "CREATE TABLE notes (key TEXT PRIMARY KEY, value BLOB)",
            "CREATE TABLE records (key TEXT PRIMARY KEY, value BLOB)",
            "CREATE INDEX incidents ON outbox (incident) WHERE incident NOTNULL",
        ),
    ),
    # Release 0.2.0. Its tables are today's, and only the engine's records in them differ.
    Format(2, application_id=int.from_bytes(b"STA\2"), statements=_TABLES),
    Format(3, application_id=int.from_bytes(b"STA3"), statements=_TABLES),
)


def open_store(folder: Path) -> Store:
    """The state in this folder, after any repair or migration that it needs."""
    return Store(folder, FORMATS, _migrate)


def _migrate(path: Path, old_format: Format, old: sqlite3.Connection) -> list[str]:
    # Imported here, since the migrations would otherwise take up memory in every run.
    from agent.upgrade.migrate import migrate

    return migrate(path, old, old_format, FORMATS[-1])
