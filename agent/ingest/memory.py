"""What a decoder must still know after a restart, such as Sparkplug's aliases."""

from collections.abc import Mapping

MAX_ENTRIES = 10_000
MAX_ITEMS = 100_000
"""Pairs in all entries together."""


class Memory:
    """Small tables of text under a key. Past a limit, the one written longest ago is dropped."""

    def __init__(self, stored: Mapping[str, Mapping[str, str]]) -> None:
        self._entries = {key: dict(entry) for key, entry in stored.items()}
        self._items = sum(map(len, self._entries.values()))
        self._changed: dict[str, None] = {}

    def get(self, key: str) -> dict[str, str] | None:
        return self._entries.get(key)

    def put(self, key: str, entry: dict[str, str]) -> None:
        if self._entries.get(key) == entry:
            return
        self.drop(key)
        self._entries[key] = entry
        self._items += len(entry)
        self._changed[key] = None
        while len(self._entries) > MAX_ENTRIES or self._items > MAX_ITEMS:
            self.drop(next(iter(self._entries)))

    def drop(self, key: str) -> None:
        if key in self._entries:
            self._items -= len(self._entries.pop(key))
            self._changed[key] = None

    def take_changes(self) -> list[tuple[str, dict[str, str] | None]]:
        changed, self._changed = self._changed, {}
        return [(key, self._entries.get(key)) for key in changed]
