"""Stores each field's aggregates, and reads them back.

An aggregate passes through three places, and a query reads all three:

1. It waits in memory, so that the aggregates of many devices share a commit. Any
   commit that is made meanwhile takes it along.
2. It is appended to the journal, a table in order of arrival.
3. Once a day the journal is compacted, into a row for each device, field and UTC day.

Memory: at most MAX_WAITING aggregates, one device's journal while it is read, and 8 bytes for each
journal row that is not compacted, which stand in for an index on the disk.
"""

import logging
from array import array
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from math import inf
from typing import TypeVar

import numpy as np
from msgspec import msgpack

from agent.history.columns import (
    COUNT,
    SECONDS,
    START,
    WIDTH,
    AggregateRow,
    add_up,
    as_array,
    as_row,
    as_series,
    decode_day,
    encode_day,
)
from agent.history.rows import LAZY_COMMIT_S, add_checksum, checked_content, size_on_disk
from agent.history.types import Series
from agent.model.aggregates import QUARTER_S, Aggregate
from agent.model.arrays import Floats
from agent.model.clocks import DAY_S, GatewayTime
from agent.storage.store import Store
from agent.system.log import sparingly

GATHER_S = 2.0
"""Aggregates wait this long for those of other devices, to share a commit."""
WRITE_EVERY_S = 450.0
"""On average the journal is written at most this often, even if devices are out of step."""
WRITE_BURST = 3
"""How many writes of the journal may follow each other sooner than WRITE_EVERY_S."""
MAX_WAITING = 2000
"""Once this many aggregates wait in memory, they are written at once."""
MAX_DEVICE_JOURNAL_BYTES = 1 << 20
"""The journal is compacted early if one device has more than this in it."""
COMPACT_AT_S = 600
"""The journal is compacted this long after UTC midnight, when the last aggregates of the day before
have been written."""


_ByField = dict[str, list[AggregateRow]]

_INSERT = "INSERT OR REPLACE INTO history_journal VALUES (?, ?, ?)"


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


class AggregateHistory:
    def __init__(self, store: Store, now: GatewayTime) -> None:
        self.lost = 0
        """How many aggregates were lost, because the disk was full and too much waited for it."""
        self._store = store
        self._journal = _Journal(store)
        self._days = DayRows(store)
        self._waiting: list[Aggregate] = []
        self._write_s = inf
        self._writes_spent_until_s = -inf
        """Each write moves this on by WRITE_EVERY_S, which bounds their rate."""
        # Compact at the start too: a gateway that is off each night never sees the day change.
        self._to_compact = list(self._journal.sizes)
        self._compacted_day = _compaction_day(now)
        self._journal_is_large = False
        self.max_journal_bytes = inf

    @property
    def due_s(self) -> float:
        return -inf if self._to_compact and self._store.failure is None else self._write_s

    @property
    def journal_bytes(self) -> int:
        return self._journal.sizes.total()

    def add(self, aggregates: list[Aggregate], now_s: float) -> None:
        if aggregates and not self._waiting:
            allowed_s = self._writes_spent_until_s - (WRITE_BURST - 1) * WRITE_EVERY_S
            self._write_s = max(now_s + GATHER_S, allowed_s)
        self._waiting += aggregates
        if len(self._waiting) >= MAX_WAITING:
            self.write()

    def turn(self, now: GatewayTime) -> bool:
        """Write what is due, and compact one device. Returns True when a compaction has ended."""
        if now.mono_s >= self._write_s:
            self._writes_spent_until_s = max(self._writes_spent_until_s, now.mono_s) + WRITE_EVERY_S
            self.write()
        if not self._to_compact:
            if self._journal_is_large or self._compacted_day != _compaction_day(now):
                self._to_compact = list(self._journal.sizes)
                self._compacted_day, self._journal_is_large = _compaction_day(now), False
        elif self._store.failure is None:
            self._compact(self._to_compact.pop())
            if not self._to_compact:
                self._journal.delete_compacted()
                self._journal_is_large = False
                return True
        return False

    def write(self) -> None:
        waiting, self._waiting, self._write_s = self._waiting, [], inf
        if not waiting:
            return
        if not self._journal.append(_by_device(waiting)):
            self.lost += len(waiting)
            text = f"the disk is full, so the history has lost {self.lost:,} summaries"
            sparingly(logging.ERROR, "history lost", text)
        largest = max(self._journal.sizes.values(), default=0)
        self._journal_is_large = (
            largest > MAX_DEVICE_JOURNAL_BYTES or self.journal_bytes > self.max_journal_bytes
        )

    def last_readings_s(self) -> dict[str, float]:
        """For each device that has readings in the journal, about when it took the last of them."""
        found = {}
        for device in self._journal.sizes:
            for by_field in self._journal.rows(device, newest_first=True):
                rows = as_array([row for rows in by_field.values() for row in rows])
                if len(own := rows[rows[:, COUNT] > 0]):
                    found[device] = float((own[:, START] + np.nan_to_num(own[:, SECONDS])).max())
                    break
        return found

    def rename(self, old: str, new: str) -> None:
        self.write()
        self._compact(old)
        self._days.rename(old, new)

    def devices(self) -> set[str]:
        waiting = {aggregate.device for aggregate in self._waiting}
        return self._days.devices() | self._journal.sizes.keys() | waiting

    def of(self, device: str, unfinished: Sequence[Aggregate]) -> "DeviceAggregates":
        """A reader of the device's aggregates, which includes the engine's `unfinished` ones."""
        own = (each for each in (*self._waiting, *unfinished) if each.device == device)
        recent = _as_arrays(chain(self._journal.rows(device), _by_device(own).values()))
        return DeviceAggregates(device, self._days, recent)

    def _compact(self, device: str) -> None:
        for field, rows in _as_arrays(self._journal.rows(device)).items():
            days = rows[:, START] // DAY_S
            for day in sorted(set(days.tolist())):
                self._days.add(device, field, int(day), rows[days == day])
        self._journal.mark_compacted(device)


class DeviceAggregates:
    """Reads one device's aggregates, until the history next changes. Ranges must be finite."""

    def __init__(self, device: str, days: "DayRows", recent: dict[str, Floats]) -> None:
        self._device = device
        self._days = days
        self._recent = recent

    def days(self, start_s: float, end_s: float) -> list[int]:
        """The UTC days of the range that have aggregates."""
        recent = {day for _, day in self._recent_days(start_s, end_s)}
        return sorted(recent.union(self._days.days(self._device, start_s, end_s)))

    def fields(self, start_s: float, end_s: float) -> list[str]:
        recent = {field for field, _ in self._recent_days(start_s, end_s)}
        return sorted(recent.union(self._days.fields(self._device, start_s, end_s)))

    def series(self, field: str, start_s: float, end_s: float) -> Series:
        days = self._days.days(self._device, start_s, end_s)
        stored = [part for day in days for part in self._days.read(self._device, field, day)]
        rows = add_up([*stored, self._recent.get(field, as_array([]))])
        return as_series(
            field, rows[(rows[:, START] > start_s - QUARTER_S) & (rows[:, START] < end_s)]
        )

    def _recent_days(self, start_s: float, end_s: float) -> Iterator[tuple[str, int]]:
        for field, rows in self._recent.items():
            for day in set(map(int, np.nan_to_num(rows[:, START]) // DAY_S)):
                if start_s // DAY_S <= day <= (end_s - 1) // DAY_S:
                    yield field, day


def _by_device(aggregates: Iterable[Aggregate]) -> dict[str, _ByField]:
    found: dict[str, _ByField] = {}
    for aggregate in aggregates:
        found.setdefault(aggregate.device, {}).setdefault(aggregate.field, []).append(
            as_row(aggregate)
        )
    return found


def _as_arrays(parts: Iterable[_ByField]) -> dict[str, Floats]:
    """Each field's rows. They are converted part by part, since lists take far more memory."""
    found: defaultdict[str, bytearray] = defaultdict(bytearray)
    for by_field in parts:
        for field, rows in by_field.items():
            found[field] += as_array(rows).tobytes()
    return {field: np.frombuffer(data).reshape(-1, WIDTH) for field, data in found.items()}


def _compaction_day(now: GatewayTime) -> float:
    """A day number that changes when the daily compaction is due."""
    return (now.utc_s - COMPACT_AT_S) // DAY_S


class _Journal:
    """The newest aggregates, appended in order of arrival.

    Adding each aggregate to its field's own row would rewrite a page of the file for every field,
    96 times a day. Appending them all to one table writes a few pages. A row holds one device's
    aggregates. An empty row says that the device's earlier rows have been compacted. Those are
    deleted later, together with their neighbours, so that no page is rewritten for each device.
    """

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

    def append(self, by_device: dict[str, _ByField]) -> bool:
        """Returns False, and adds nothing, if the disk is full and too much waits for it."""
        rows = [
            (key, device, add_checksum(msgpack.encode(fields)))
            for key, (device, fields) in enumerate(by_device.items(), self._last_key + 1)
        ]
        if not self._store.write_many(_INSERT, rows):
            return False
        for self._last_key, device, value in rows:
            self._remember(device, size_on_disk(value, device))
        return True

    def rows(self, device: str, *, newest_first: bool = False) -> Iterator[_ByField]:
        query = "SELECT value FROM history_journal WHERE key = ? AND device = ?"
        for key in sorted(self._keys.get(device, ()), reverse=newest_first):
            for (value,) in self._store.query(query, key, device):
                if packed := checked_content(self._store, "history_journal", key, value):
                    yield msgpack.decode(packed, type=_ByField)

    def mark_compacted(self, device: str) -> None:
        self._last_key += 1
        self._store.write(_INSERT, self._last_key, device, b"", within_s=LAZY_COMMIT_S)
        self._forget(device)

    def delete_compacted(self) -> None:
        first = min((keys[0] for keys in self._keys.values()), default=self._last_key + 1)
        self._store.write("DELETE FROM history_journal WHERE key < ?", first)

    def _remember(self, device: str, size: int) -> None:
        self._keys[device].append(self._last_key)
        self.sizes[device] += size

    def _forget(self, device: str) -> None:
        self._keys.pop(device, None)
        self.sizes.pop(device, None)


class DayRows:
    """Compacted aggregates: a row for each device, field and UTC day.

    A day may have several rows, as it does after a rename. Readers add them up.
    """

    def __init__(self, store: Store) -> None:
        self._store = store

    def add(self, device: str, field: str, day: int, rows: Floats) -> None:
        value = add_checksum(
            encode_day(add_up([*self.read(device, field, day), rows])), f"{day} {field}"
        )
        size = size_on_disk(value, device, field)
        # A row that grew in place would split its page. A new one goes to the table's end.
        self._store.write(f"DELETE {_ONE}", day, device, field, within_s=LAZY_COMMIT_S)
        insert = "INSERT INTO history_days VALUES (NULL, ?, ?, ?, ?, ?)"
        self._store.write(insert, day, device, field, size, value, within_s=LAZY_COMMIT_S)

    def read(self, device: str, field: str, day: int) -> Iterator[Floats]:
        for key, value in self._store.query(f"SELECT key, value {_ONE}", day, device, field):
            if encoded := checked_content(
                self._store, "history_days", key, value, f"{day} {field}"
            ):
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
