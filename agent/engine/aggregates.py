"""Sums up a device's values by quarter of an hour, weighted by time.

A value stands until the next. Its time is counted when the next one comes, and by a deadline while
the device is quiet. No time counts in which the device was silent, the field had no valid value,
or the agent was not listening.
"""

from collections.abc import Callable, Iterable
from copy import copy
from math import inf
from typing import Protocol

from msgspec import Struct
from msgspec.structs import replace

from agent.engine.counter import Total
from agent.engine.field import Fields, Joined, Measured
from agent.engine.limits import Limits
from agent.engine.liveness import MAX_ALLOWANCE_S
from agent.engine.timing import DeviceClock, has_stepped
from agent.model.aggregates import QUARTER_S, Aggregate
from agent.model.clocks import LONG_AGO, NEVER, DeviceSeconds, DeviceTime, GatewayTime, UtcSeconds
from agent.model.readings import RATE_SUFFIX


class StandingValue(Struct, gc=False):
    """A field's latest value, and how far its time has been counted. It is stored as it is."""

    value: float
    measured_s: UtcSeconds
    counted: DeviceTime


class Aggregated(Protocol):
    """What the aggregates need of their device. `Device` explains each."""

    name: str
    clock: DeviceClock
    fields: Fields
    limits: Limits
    is_established: bool

    @property
    def has_limit(self) -> bool: ...
    @property
    def may_send_only_changes(self) -> bool: ...
    @property
    def heard_s(self) -> DeviceSeconds: ...
    def allowance_s(self) -> float: ...
    def may_be_silent(self, time_s: DeviceSeconds) -> bool: ...


class Aggregates:
    """One device's unfinished aggregates. Memory: one, and two StandingValues, for each field."""

    def __init__(
        self,
        device: Aggregated,
        standing: dict[str, StandingValue],
        finish: Callable[[Aggregate, bool], None],
    ) -> None:
        """`finish` gets each aggregate when it is closed, and whether its quarter is over."""
        self.standing = standing
        self._device = device
        self._limits = device.limits.of_readings
        self._finish = finish
        self._listening_s = device.clock.resumed_s
        """Since when the agent has been listening. It is NEVER while the local broker is down."""
        self._open: dict[str, Aggregate] = {}
        self._backlog: dict[str, StandingValue] = {}
        """The latest values of a backlog that is older than the values in `standing`."""

    def add_reading(self, row: Joined, measured: Measured) -> None:
        """Most values follow the last within its quarter, and need less than `add` does."""
        fields = self._device.fields.by_name
        counted, time, start_s = None, row.time, None
        for name, value in row.values.items():
            earlier, time = time, joined.time if (joined := fields[name].joined) else row.time
            if row.is_backlog:
                self._add_older(name, value, time)
                continue
            before, each = self.standing.get(name), self._open.get(name)
            # The fields of one message share both times, so their step is looked at once.
            if before and (before.counted is not counted or time is not earlier):
                counted = before.counted
                start_s = self._quarter_of_step(counted, time)
            if before and each and each.start_s == start_s and name not in self._limits:
                if seconds := time.utc_s - before.counted.utc_s:
                    _add_time(each, before.value, seconds)
                _add_value(each, value, before.value)
                before.value, before.measured_s, before.counted = value, time.utc_s, time
            else:
                self.add(name, value, time, row.is_live)
        for name, rate in measured.rates.items():
            is_counter = name in measured.totals or name in self._device.limits.rates
            if is_counter and (total := fields[name].total):
                self._add_rate(name + RATE_SUFFIX, rate, total)

    def add(self, name: str, value: float, time: DeviceTime, is_live: bool = True) -> None:
        """Take a field's next value.

        A value that is not live was buffered, so it also tells of a time when nobody listened.
        """
        before = self.standing.get(name)
        if before:
            self._count_time(name, before, time, self._listening_s if is_live else LONG_AGO)
        self._count_reading(name, value, time.utc_s, before)
        self.standing[name] = StandingValue(value, time.utc_s, time)

    def skip_silence(self, time: DeviceTime) -> None:
        """A message has come. If the device had been silent, its values did not stand meanwhile."""
        if (
            self.standing
            and self._device.may_be_silent(time.device_s)
            and time.device_s > self._silent_s()
        ):
            self._count_until(time, self._silent_s())

    def expire(self, names: Iterable[str], time: DeviceTime) -> None:
        """These fields have no valid value from now on."""
        for name in names:
            self._backlog.pop(name, None)
            if standing := self.standing.pop(name, None):
                self._count_time(name, standing, time, self._listening_s, self._silent_s())

    def set_listening(self, is_listening: bool, now: GatewayTime) -> None:
        """The link to the local broker has come or gone."""
        self.count_standing(now)
        self._listening_s = self._device.clock.at(now).device_s if is_listening else NEVER

    def count_standing(self, now: GatewayTime) -> None:
        """Count the time for which the values have stood, although no reading has ended it."""
        if self._may_stand() and self._listening_s < NEVER:
            self._count_until(self._device.clock.dated_at(now), self._silent_s())

    def still_stand(self, now: GatewayTime) -> bool:
        """Whether there will be more time to count, even if no reading comes."""
        return self._may_stand() and self._device.clock.at(now).device_s < self._silent_s()

    def close(self, now: GatewayTime) -> None:
        """Finish every aggregate as it is. The rest of its quarter will be another part.

        The time since the last reading is a held part of its own, since a backlog may yet show
        that the value changed in it.
        """
        self._finish_open()
        self.count_standing(now)
        self._finish_open()

    def unfinished(self, now: GatewayTime) -> list[Aggregate]:
        """What `close` would finish now. This changes nothing."""
        found: list[Aggregate] = []
        other = copy(self)
        other.standing = {name: replace(each) for name, each in self.standing.items()}
        other._open = {name: replace(each) for name, each in self._open.items()}
        other._finish = lambda aggregate, _: found.append(aggregate)
        other.close(now)
        return found

    def _quarter_of_step(self, earlier: DeviceTime, later: DeviceTime) -> float | None:
        """The start of the quarter in which both times lie, if all the time between them counts."""
        start_s = later.utc_s // QUARTER_S * QUARTER_S
        is_plain = start_s <= earlier.utc_s <= later.utc_s and self._listening_s <= earlier.device_s
        return start_s if is_plain and not has_stepped(earlier, later) else None

    def _may_stand(self) -> bool:
        """A passer-by's last values say nothing of the hours after it has gone."""
        device = self._device
        belongs = device.is_established or device.has_limit or device.may_send_only_changes
        return bool(self.standing) and belongs and device.clock.values_stand

    def _silent_s(self) -> DeviceSeconds:
        return self._device.heard_s + self._device.allowance_s()

    def _add_older(self, name: str, value: float, time: DeviceTime) -> None:
        """Take a value that is older than the one that stands. It lasts until the next such."""
        before = self._backlog.get(name)
        if before and time.utc_s - before.measured_s <= self._device.allowance_s():
            self._count_time(name, before, time, LONG_AGO)
        self._count_reading(name, value, time.utc_s, before)
        self._backlog[name] = StandingValue(value, time.utc_s, time)

    def _add_rate(self, name: str, rate: float, total: Total) -> None:
        """Take a counter's rate, which describes the time before its total and none after."""
        began = total.time.moved_to(total.time.device_s - total.gap_s)
        self._count_time(name, StandingValue(rate, began.utc_s, began), total.time, LONG_AGO)
        self._count_reading(name, rate, total.time.utc_s, None)

    def _count_until(self, time: DeviceTime, silent_s: DeviceSeconds) -> None:
        for name, standing in self.standing.items():
            self._count_time(name, standing, time, self._listening_s, silent_s)

    def _finish_open(self) -> None:
        for aggregate in self._open.values():
            self._finish(aggregate, False)
        self._open = {}

    def _count_reading(
        self, name: str, value: float, time_s: UtcSeconds, before: StandingValue | None
    ) -> None:
        each = self._aggregate_at(name, time_s)
        if checks := self._limits.get(name):
            each.outside += any(check.breaks(value, time_s, time_s) for check in checks)
        last = before.value if before else None
        if name in self._device.fields.texts:
            # The history keeps only whether a text breaks any limit, and not which.
            value, last = min(value, 1.0), last and min(last, 1.0)
        _add_value(each, value, last)

    def _count_time(
        self,
        name: str,
        standing: StandingValue,
        until: DeviceTime,
        listening_s: DeviceSeconds,
        silent_s: DeviceSeconds = NEVER,
    ) -> None:
        """Count the value's time up to `until`, as far as it lies between the last two arguments.

        If a deadline has already counted past `until`, counting goes on from `until`, and the
        history lets the held part that this overlaps give way.
        """
        counted, standing.counted = standing.counted, until
        span_s = until.utc_s - counted.utc_s
        if has_stepped(counted, until):
            span_s = min(span_s, until.device_s - counted.device_s)
        time_s = counted.utc_s
        end_s = time_s + min(span_s, silent_s - counted.device_s, MAX_ALLOWANCE_S)
        if listening_s > counted.device_s:
            time_s += listening_s - counted.device_s
        value, measured_s = standing.value, standing.measured_s
        checks = [each for each in self._limits.get(name, ()) if not each.allows(value)]
        level = min(value, 1.0) if name in self._device.fields.texts else value
        while time_s < end_s:
            each = self._aggregate_at(name, time_s)
            change_s = min(check.schedule_change_s(time_s) for check in checks) if checks else inf
            next_s = UtcSeconds(min(end_s, each.start_s + QUARTER_S, change_s))
            seconds = next_s - time_s
            _add_time(each, level, seconds)
            if checks and any(check.breaks(value, measured_s, time_s) for check in checks):
                each.outside_s += seconds
            time_s = next_s

    def _aggregate_at(self, name: str, time_s: float) -> Aggregate:
        """The field's aggregate for this time. One of another quarter is finished first."""
        each = self._open.get(name)
        if each is None or not 0 <= time_s - each.start_s < QUARTER_S:
            if each:
                self._finish(each, True)
            start_s = int(time_s // QUARTER_S) * QUARTER_S
            each = self._open[name] = Aggregate(self._device.name, name, start_s)
        return each


def _add_value(each: Aggregate, value: float, last: float | None) -> None:
    """Count a reading. `last` is the value before it."""
    count = each.count = each.count + 1
    # Before the first reading, `min` and `max` are NaN, which fails every comparison.
    if not value >= each.min:
        each.min = value
    if not value <= each.max:
        each.max = value
    if not each.seconds:
        each.mean += (value - each.mean) / count
    each.movement += (abs(0.0 if last is None else value - last) - each.movement) / count
    if last == 0.0 and value:
        each.starts += 1


def _add_time(each: Aggregate, value: float, seconds: float) -> None:
    """Count a time for which a value stood."""
    each.seconds += seconds
    each.mean += (value - each.mean) * (seconds / each.seconds)
    if value:
        each.on_s += seconds
