"""Compacted summaries: a row for each device, field and UTC day.

Summaries add up, so a day may have several rows, as it does after a rename.
"""

from collections.abc import Iterator
from typing import TypeVar

from agent.history.quarters import DAY_S, add_up, decode_day, encode_day
from agent.history.rows import LAZY_COMMIT_S, seal, size_on_disk, unseal
from agent.model.arrays import Floats
from agent.storage.store import Store

# The index begins with the day, so a device's rows are found by one look-up for each stored day.
_STORED_DAYS = """
WITH RECURSIVE stored(day) AS (
    SELECT min(day) FROM history_days WHERE day >= ?1
    UNION ALL
    SELECT (SELECT min(day) FROM history_days WHERE day > stored.day) FROM stored WHERE day < ?2
)
"""
_IN_RANGE = (
    "FROM history_days WHERE day IN (SELECT day FROM stored WHERE day <= ?2) AND device = ?3"
)
_ONE = "FROM history_days WHERE day = ? AND device = ? AND field = ?"


_T = TypeVar("_T")


class DayRows:
    def __init__(self, store: Store) -> None:
        self._store = store

    def add(self, device: str, field: str, day: int, rows: Floats) -> None:
        value = seal(encode_day(add_up([*self.read(device, field, day), rows])), f"{day} {field}")
        size = size_on_disk(value, device, field)
        # A row that grew in place would split its page. A new one goes to the table's end.
        self._store.write(f"DELETE {_ONE}", day, device, field, within_s=LAZY_COMMIT_S)
        insert = "INSERT INTO history_days VALUES (NULL, ?, ?, ?, ?, ?)"
        self._store.write(insert, day, device, field, size, value, within_s=LAZY_COMMIT_S)

    def read(self, device: str, field: str, day: int) -> Iterator[Floats]:
        for key, value in self._store.query(f"SELECT key, value {_ONE}", day, device, field):
            if encoded := unseal(self._store, "history_days", key, value, f"{day} {field}"):
                yield decode_day(encoded)

    def days(self, device: str, start_s: float, end_s: float) -> list[int]:
        return self._distinct("day", int, device, start_s, end_s)

    def fields(self, device: str, start_s: float, end_s: float) -> list[str]:
        return self._distinct("field", str, device, start_s, end_s)

    def devices(self) -> set[str]:
        query = "SELECT DISTINCT device FROM history_days WHERE typeof(device) = 'text'"
        return {device for (device,) in self._store.query(query)}

    def rename(self, old: str, new: str) -> None:
        self._store.write("UPDATE history_days SET device = ? WHERE device = ?", new, old)

    def _distinct(
        self, column: str, kind: type[_T], device: str, start_s: float, end_s: float
    ) -> list[_T]:
        query = f"{_STORED_DAYS} SELECT DISTINCT {column} {_IN_RANGE}"
        rows = self._store.query(query, start_s // DAY_S, (end_s - 1) // DAY_S, device)
        return [value for (value,) in rows if isinstance(value, kind)]
