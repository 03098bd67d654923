"""Each field's summaries, from memory through the journal to a row a day, and read from all three.

Memory: at most MAX_WAITING summaries, and one device's journal while it is read.
"""

import logging
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import groupby
from math import inf

from agent.history.days import DayRows
from agent.history.journal import ByField, Journal
from agent.history.quarters import (
    DAY_S,
    START,
    add_up,
    as_array,
    as_series,
    quarter,
    rounded,
)
from agent.history.types import Series
from agent.model.aggregates import QUARTER_S, Aggregate
from agent.model.arrays import Floats
from agent.model.readings import GatewayTime
from agent.storage.store import Store
from agent.system.log import sparingly

GATHER_S = 2.0
"""Summaries wait this long for those of other devices, to share a commit."""
WRITE_EVERY_S = 450.0
WRITE_BURST = 3
"""However the devices' quarters end, the journal is written no more often, beyond a short burst."""
MAX_WAITING = 2000
MAX_DEVICE_JOURNAL_BYTES = 1 << 20
COMPACT_AT_S = 600
"""Into each UTC day, when the last quarter of the day before has been written."""


class AggregateHistory:
    def __init__(self, store: Store, now: GatewayTime) -> None:
        self.lost = 0
        """Summaries that found no room, on a full disk or in memory."""
        self._store = store
        self._journal = Journal(store)
        self._days = DayRows(store)
        self._waiting: list[Aggregate] = []
        self._write_s = inf
        self._writes_spent_until_s = -inf
        """Each write moves this on by WRITE_EVERY_S, which limits their rate."""
        # A gateway that is switched off each night never sees the day change.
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
        """Write what is due, and compact one device. True when a compaction has ended."""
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

    @contextmanager
    def including(self, unfinished: Iterable[Aggregate]) -> Iterator[None]:
        """For a backup: meanwhile the file has every summary, those still open included."""
        self.write()
        self._journal.append_for_now(_by_device(unfinished))
        try:
            yield
        finally:
            self._journal.take_back()

    def rename(self, old: str, new: str) -> None:
        self.write()
        self._compact(old)
        self._days.rename(old, new)

    def devices(self) -> set[str]:
        waiting = {summary.device for summary in self._waiting}
        return self._days.devices() | self._journal.sizes.keys() | waiting

    def of(self, device: str, unfinished: Sequence[Aggregate]) -> "DeviceAggregates":
        recent = self._journal.read(device)
        for summary in (*self._waiting, *unfinished):
            if summary.device == device:
                recent.setdefault(summary.field, []).append(quarter(summary))
        return DeviceAggregates(device, self._days, recent)

    def _compact(self, device: str) -> None:
        for field, quarters in self._journal.read(device).items():
            quarters.sort(key=lambda each: each[0])
            for day, same_day in groupby(quarters, key=lambda each: each[0] // DAY_S):
                self._days.add(device, field, day, as_array(list(same_day)))
        self._journal.mark_compacted(device)


class DeviceAggregates:
    """Reads one device's summaries. Ranges are finite, and it is good until the next change."""

    def __init__(self, device: str, days: DayRows, recent: ByField) -> None:
        self._device = device
        self._days = days
        self._recent = recent

    def days(self, start_s: float, end_s: float) -> list[int]:
        """The UTC days of the range that have summaries."""
        recent = {day for _, day in self._recent_days(start_s, end_s)}
        return sorted(recent.union(self._days.days(self._device, start_s, end_s)))

    def fields(self, start_s: float, end_s: float) -> list[str]:
        recent = {field for field, _ in self._recent_days(start_s, end_s)}
        return sorted(recent.union(self._days.fields(self._device, start_s, end_s)))

    def series(self, field: str, start_s: float, end_s: float, step_s: int = QUARTER_S) -> Series:
        parts: list[Floats] = [as_array(self._recent.get(field, []))]
        for day in self._days.days(self._device, start_s, end_s):
            parts += self._days.read(self._device, field, day)
        rows = add_up(parts)
        rows = rows[(rows[:, START] > start_s - QUARTER_S) & (rows[:, START] < end_s)]
        return as_series(field, rounded(add_up([rows], step_s)), step_s)

    def _recent_days(self, start_s: float, end_s: float) -> Iterator[tuple[str, int]]:
        for field, quarters in self._recent.items():
            for day in {each[0] // DAY_S for each in quarters}:
                if start_s // DAY_S <= day <= (end_s - 1) // DAY_S:
                    yield field, day


def _by_device(aggregates: Iterable[Aggregate]) -> dict[str, ByField]:
    found: dict[str, ByField] = {}
    for summary in aggregates:
        found.setdefault(summary.device, {}).setdefault(summary.field, []).append(quarter(summary))
    return found


def _compaction_day(now: GatewayTime) -> float:
    return (now.utc_s - COMPACT_AT_S) // DAY_S
