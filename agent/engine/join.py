"""Makes one reading of values that arrive apart, since the models need all fields together.

A joined reading closes when every field that is due in it has come, when one of its fields comes
again, or when most of that field's period has passed. No value is ever used twice.

Zigbee2MQTT instead sends a device's whole state again as each attribute of a report comes in. Such
messages are first merged into one report. A report changes each field once at most, so a backlog
of real readings is never merged.
"""

from collections.abc import Iterable, Iterator, Mapping
from math import inf

from msgspec import Struct

from agent.engine.field import Field, Joined, JoinState
from agent.engine.sample import Sample
from agent.model.clocks import LONG_AGO, NEVER, MonotonicSeconds, UtcSeconds
from agent.model.readings import Extent

MIN_WAIT_S = 0.5
MAX_WAIT_S = 60.0
WAIT_SHARE = 0.6
"""The share of a field's period for which its reading waits for the other fields. Waiting for the
whole period would let one lost message pair each value with the next reading's for good."""
WAITED_READINGS = 2
"""A field that was due in a reading and did not come is waited for in this many further ones."""


class PendingReport(Struct):
    """Whole messages that came in quick succession, merged so far."""

    row: Joined
    changed: set[str]
    """The fields that these messages have changed."""
    due_s: MonotonicSeconds


class Joiner(Struct, gc=False):
    """Collects one device's samples into joined readings.

    It is stored as it is. Memory: an unfinished reading, an unfinished report and a message.
    """

    rows: int = 0
    """How many joined readings have closed."""
    waiting: Joined | None = None
    """The unfinished reading."""
    heard: set[str] = set()
    """The fields of `waiting`, and those that came for it without a usable value."""
    close_by_s: UtcSeconds = NEVER
    """A value that is dated later than this belongs to the next reading."""
    wait_until_s: MonotonicSeconds = NEVER
    """When `waiting` closes if no value comes."""
    closed_s: UtcSeconds = LONG_AGO
    """The time of the reading that closed last."""
    report: PendingReport | None = None
    last_message: dict[str, float] = {}
    """The values of the last message that was part of a report."""

    @property
    def due_s(self) -> MonotonicSeconds:
        """When `close_due` next has something to close."""
        return min(self.wait_until_s, self.report.due_s) if self.report else self.wait_until_s

    def shift(self, by_s: float) -> None:
        """Move the restored monotonic times on to the monotonic clock of this run."""
        self.wait_until_s += by_s
        if self.report:
            self.report.due_s += by_s

    def add(
        self, sample: Sample, settle_s: float, fields: Mapping[str, Field], now_s: MonotonicSeconds
    ) -> Iterable[Joined]:
        """The readings that this sample completes: none, one or two.

        With `settle_s`, the sample is a whole message that another may complete within that time.
        A reading has no values if all of its fields were faulty.
        """
        part = Joined(
            sample.values, sample.time, sample.is_backlog, sample.has_own_time, sample.is_live
        )
        if settle_s:
            report = self._merge(part, settle_s, now_s)
            return self._join(report, (), Extent.MESSAGE, fields, now_s) if report else ()
        extent = sample.reading.extent
        if self.waiting or extent is Extent.FIELD or not 0 < len(part.values) == len(fields):
            return self._join(part, sample.faults, extent, fields, now_s)
        # A message with a value for every field is a whole reading by itself.
        _mark_joined(fields.values(), self.rows, part)
        return [self._close(part)]

    def close_due(
        self, fields: Mapping[str, Field], now_s: MonotonicSeconds, until_s: MonotonicSeconds
    ) -> Iterator[Joined]:
        """Yield the unfinished readings whose wait is over by `until_s`."""
        if (report := self.report) and report.due_s <= until_s:
            self.report = None
            yield from self._join(report.row, (), Extent.MESSAGE, fields, now_s)
        if self.waiting and self.wait_until_s <= until_s:
            yield self._close(self.waiting)

    def forget(self, name: str) -> None:
        """Take a field that is no longer read out of what is unfinished."""
        for row in (self.waiting, self.report and self.report.row):
            if row:
                row.values = {each: x for each, x in row.values.items() if each != name}

    def _merge(self, part: Joined, settle_s: float, now_s: MonotonicSeconds) -> Joined | None:
        """Add a message to the unfinished report. If it begins another, return the finished one."""
        changed = {name for name, x in part.values.items() if self.last_message.get(name) != x}
        report, self.last_message = self.report, part.values
        if (
            report
            and abs(part.time.utc_s - report.row.time.utc_s) < settle_s
            and changed.isdisjoint(report.changed)
        ):
            report.row.values = report.row.values | part.values
            report.changed |= changed
            return None
        self.report = PendingReport(part, changed, now_s + settle_s)
        return report.row if report else None

    def _join(
        self,
        part: Joined,
        faults: tuple[str, ...],
        extent: Extent,
        fields: Mapping[str, Field],
        now_s: MonotonicSeconds,
    ) -> Iterator[Joined]:
        """Add a part to the unfinished reading, and yield each reading as it closes.

        The caller takes a reading before the next part is added, while its fields still have the
        times of their values in that reading.
        """
        names, time_s = (*part.values, *faults), part.time.utc_s
        if not names:
            return
        own = [fields[name] for name in names]
        has_just_closed = self.waiting is None and 0 <= time_s - self.closed_s < MIN_WAIT_S
        if has_just_closed and all(f.joined and f.joined.row < self.rows - 1 for f in own):
            # These fields belong to the reading that has just closed without waiting for them.
            _mark_joined(own, self.rows - 1, part)
            yield part
            return
        if self.waiting and (time_s > self.close_by_s or not self.heard.isdisjoint(names)):
            yield self._close(self.waiting)

        # After a field's first message, other topics of the same device may be about to follow.
        more_may_follow = extent is Extent.FIELD and any(field.joined is None for field in own)
        _mark_joined(own, self.rows, part)
        if earlier := self.waiting:
            part.values = earlier.values | part.values
            part.time = earlier.time if earlier.time.utc_s > time_s else part.time
        if extent is Extent.WHOLE or not (more_may_follow or self._expects_more(fields)):
            yield self._close(part)
            return

        # One long pause must not stretch the wait, so the lesser of the last two gaps counts.
        period_s = min(min(field.cadence.gaps_s[-2:], default=inf) for field in own)
        wait_s = min(max(WAIT_SHARE * period_s, MIN_WAIT_S), MAX_WAIT_S)
        self.waiting = part
        self.heard.update(names)
        self.close_by_s = min(self.close_by_s, time_s + wait_s)
        self.wait_until_s = min(self.wait_until_s, now_s + wait_s)

    def _close(self, row: Joined) -> Joined:
        self.rows += 1
        self.waiting, self.closed_s = None, row.time.utc_s
        self.heard.clear()
        self.close_by_s = self.wait_until_s = NEVER
        return row

    def _expects_more(self, fields: Mapping[str, Field]) -> bool:
        """Whether the unfinished reading lacks a field that is due in it."""
        return any(
            0 <= self.rows - joined.row - joined.gap <= WAITED_READINGS
            for field in fields.values()
            if (joined := field.joined)
        )


def _mark_joined(fields: Iterable[Field], row: int, part: Joined) -> None:
    """Note that these fields are in joined reading number `row`."""
    for field in fields:
        if joined := field.joined:
            gap = row - joined.row
            joined.row, joined.time = row, part.time
            joined.gap, joined.last_gap = gap if gap < joined.last_gap else joined.last_gap, gap
        else:
            field.joined = JoinState(row, part.time)
