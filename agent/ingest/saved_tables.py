"""What a decoder must still know after a restart, such as Sparkplug's aliases."""

from collections.abc import Mapping

MAX_TABLES = 10_000
MAX_PAIRS = 100_000
"""The most key-value pairs in all tables together."""


class SavedTables:
    """Small tables of text, each under a key. The engine puts them in the state file.

    Past MAX_TABLES or MAX_PAIRS, the table that was written longest ago is dropped.
    """

    def __init__(self, stored: Mapping[str, Mapping[str, str]]) -> None:
        self._tables = {key: dict(table) for key, table in stored.items()}
        self._pairs = sum(map(len, self._tables.values()))
        self._changed: dict[str, None] = {}

    def get(self, key: str) -> dict[str, str] | None:
        return self._tables.get(key)

    def keys(self, prefix: str) -> list[str]:
        return [key for key in self._tables if key.startswith(prefix)]

    def put(self, key: str, table: dict[str, str]) -> None:
        if self._tables.get(key) == table:
            return
        self.drop(key)
        self._tables[key] = table
        self._pairs += len(table)
        self._changed[key] = None
        while len(self._tables) > MAX_TABLES or self._pairs > MAX_PAIRS:
            self.drop(next(iter(self._tables)))

    def drop(self, key: str) -> None:
        if key in self._tables:
            self._pairs -= len(self._tables.pop(key))
            self._changed[key] = None

    def pop_changes(self) -> list[tuple[str, dict[str, str] | None]]:
        """The tables that changed since the last call, by key. None means dropped."""
        changed, self._changed = self._changed, {}
        return [(key, self._tables.get(key)) for key in changed]
