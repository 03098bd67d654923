"""The newest summaries, appended in order of arrival.

Adding a quarter of an hour to each field's own row would rewrite a page of the file for every
field, 96 times a day. Appending them all to one table writes a few pages. A row holds one device's
summaries. An empty row says that the device's earlier rows have been compacted into days; they are
deleted later, together with their neighbours, so that no page is rewritten for each device.

Memory: 8 bytes for each row that is not compacted, which stand in for an index on the disk.
"""

from array import array
from collections import Counter, defaultdict

from msgspec import msgpack

from agent.history.quarters import Quarter
from agent.history.rows import LAZY_COMMIT_S, seal, size_on_disk, unseal
from agent.storage.store import Store

ByField = dict[str, list[Quarter]]

_INSERT = "INSERT OR REPLACE INTO history_journal VALUES (?, ?, ?)"


class Journal:
    def __init__(self, store: Store) -> None:
        self.sizes: Counter[str] = Counter()
        """The bytes of each device that has rows still to be compacted."""
        self._store = store
        self._keys: defaultdict[str, array[int]] = defaultdict(lambda: array("q"))
        self._last_key = 0
        query = "SELECT key, device, length(value) FROM history_journal WHERE key > ? LIMIT 1000"
        while rows := store.query(query, self._last_key):
            for self._last_key, device, length in rows:
                if length == 0:
                    self._forget(device)
                elif isinstance(device, str):
                    self._remember(device, size_on_disk(bytes(length or 0), device))

    def append(self, by_device: dict[str, ByField]) -> bool:
        """False if the disk is full, and too much already waits for it."""
        rows = self._rows(by_device)
        if not self._store.write_many(_INSERT, rows):
            return False
        for self._last_key, device, value in rows:
            self._remember(device, size_on_disk(value, device))
        return True

    def append_for_now(self, by_device: dict[str, ByField]) -> None:
        """Rows that only a copy of the file is to have. Call `take_back` before anything else."""
        self._store.write_many(_INSERT, self._rows(by_device))

    def take_back(self) -> None:
        self._store.write("DELETE FROM history_journal WHERE key > ?", self._last_key)

    def read(self, device: str) -> ByField:
        found: ByField = {}
        query = "SELECT value FROM history_journal WHERE key = ? AND device = ?"
        for key in self._keys.get(device, ()):
            for (value,) in self._store.query(query, key, device):
                if packed := unseal(self._store, "history_journal", key, value):
                    for field, quarters in msgpack.decode(packed, type=ByField).items():
                        found.setdefault(field, []).extend(quarters)
        return found

    def mark_compacted(self, device: str) -> None:
        self._last_key += 1
        self._store.write(_INSERT, self._last_key, device, b"", within_s=LAZY_COMMIT_S)
        self._forget(device)

    def delete_compacted(self) -> None:
        first = min((keys[0] for keys in self._keys.values()), default=self._last_key + 1)
        self._store.write("DELETE FROM history_journal WHERE key < ?", first)

    def _rows(self, by_device: dict[str, ByField]) -> list[tuple[int, str, bytes]]:
        numbered = enumerate(by_device.items(), self._last_key + 1)
        return [(key, device, seal(msgpack.encode(fields))) for key, (device, fields) in numbered]

    def _remember(self, device: str, size: int) -> None:
        self._keys[device].append(self._last_key)
        self.sizes[device] += size

    def _forget(self, device: str) -> None:
        self._keys.pop(device, None)
        self.sizes.pop(device, None)
