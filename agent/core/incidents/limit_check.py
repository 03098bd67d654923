"""One limit on one field: its schedule, its average, and the debounce that `for` sets.

A value stands until the next. The debounce's level rises while the value is on the side that would
change the incident's state, and falls while it is not. Times are device time and UTC.
"""

from copy import copy
from datetime import tzinfo
from math import inf

from msgspec import UNSET, Struct

from agent.config.detection import Bounds, Limit
from agent.config.schedule import schedule
from agent.core.incidents.moving_average import PARTS, mean_of, with_part
from agent.core.incidents.sentences import Wording
from agent.core.incidents.tracker import Condition, IncidentTracker
from agent.core.readings.clock import ReadingClock
from agent.model.events import Culprit
from agent.model.readings import Stamp
from agent.model.text import duration

CLEAR_SHARE = 0.05
"""Of the bound. A value that is back inside by less may only be hovering, and has to settle."""
SETTLE_S = 600.0
SETTLE_READINGS = 5
MAX_SETTLE_S = 7200.0
BACKLOG_PAUSE_S = 2.0
"""A backlog has ended when none of it has come for this long."""
_ROUNDING_S = 1e-3


class Breach(Struct):
    value: float
    """The field's, or 0 or 1 for a share of time."""
    at_s: float
    judged: float | None
    """`value`, or its average once that covers its whole time."""
    applies: bool = True
    """It is within `during`."""
    level_s: float = 0.0
    since_s: float | None = None
    parts: list[tuple[float, float]] = []
    """Of the average, oldest first: seconds, and the mean over them."""
    newest: float | None = None
    """The value from before a backlog of older ones. It stands again when that has ended."""


class LimitCheck:
    """Memory: two Breaches, of at most 2 × PARTS parts."""

    def __init__(
        self, field: str, subject: str, limit: Limit, zone: tzinfo, incidents: IncidentTracker
    ) -> None:
        self.field = field
        self.subject = subject
        self.limit = limit
        self.bounds = limit.bounds
        self.is_state = False
        self.breach: Breach | None = None
        """As of the last reading."""
        self.due_s = inf
        self.gap_s = 0.0
        """The time between the field's last two values."""
        self._since_reading: Breach | None = None
        """Carried on by deadlines. A buffered reading from before them discards it."""
        self._schedule = schedule(limit.during, zone)
        self._incidents = incidents

    @property
    def is_counting(self) -> bool:
        """Whether a deadline will change its incident unless a reading comes first."""
        if self.breach is None or self.breach.judged is None:
            return False
        is_open = self._incidents.find("limit", self.subject) is not None
        return self.bounds.holds(self.breach.judged) == is_open

    def take(self, value: float, now: Stamp, *, clock: ReadingClock, of_the_past: bool) -> None:
        """`of_the_past` is for a rate, which held before its reading and not after."""
        if self.limit.above is not None:
            value = float(value > self.limit.above)
        breach, ahead = self.breach, self._since_reading
        newest = None
        if breach is None:
            breach = Breach(value, now.mono_s, None)
        elif clock.in_backlog:
            newest = breach.value if breach.newest is None else breach.newest
        if clock.late and self.bounds.holds(value) and self._incidents.find("limit", self.subject):
            return  # an older reading is no all-clear
        self.gap_s = now.mono_s - breach.at_s
        if of_the_past:
            breach.value = value
        elif ahead and ahead.at_s <= now.mono_s:
            breach = ahead
        self.breach, self._since_reading = breach, None
        self._pass_time(breach, now)
        breach.value, breach.newest = value, newest
        self._judge(breach, now)
        # A logger's next batch will say what came after its last value, so that does not stand.
        if of_the_past or (clock.batches > 1 and not clock.live):
            self.due_s = inf
        elif newest is not None:
            self.due_s = min(self.due_s, now.mono_s + BACKLOG_PAUSE_S)

    def advance(self, now: Stamp) -> None:
        """No reading has come, so the last value has stood until now."""
        if self.breach:
            ahead = self._since_reading = self._since_reading or copy(self.breach)
            self._pass_time(ahead, now)
            if ahead.newest is not None:
                ahead.value, ahead.newest = ahead.newest, None
            self._judge(ahead, now)

    def reset(self) -> None:
        self.breach, self._since_reading, self.due_s = None, None, inf

    def latest(self) -> Breach | None:
        return self._since_reading or self.breach

    def _pass_time(self, breach: Breach, now: Stamp) -> None:
        passed_s, breach.at_s = max(now.mono_s - breach.at_s, 0.0), max(now.mono_s, breach.at_s)
        if breach.judged is not None:
            inside = self.bounds.holds(breach.judged)
            if self._incidents.current and self._incidents.find("limit", self.subject):
                if breach.applies or (inside and not self.limit.average):
                    breach.level_s = max(breach.level_s + (passed_s if inside else -passed_s), 0)
            elif breach.applies:
                breach.level_s = max(breach.level_s + (-passed_s if inside else passed_s), 0)
                if inside and not breach.level_s:
                    breach.since_s = None
        if self.limit.average and breach.applies and passed_s:
            breach.parts = with_part(breach.parts, passed_s, breach.value, self.limit.average)

    def _judge(self, breach: Breach, now: Stamp) -> None:
        limit, incidents = self.limit, self._incidents
        judged = breach.judged = (
            mean_of(breach.parts, limit.average) if limit.average else breach.value
        )
        breach.applies = self._schedule is None or self._schedule.holds(now.utc_s)
        incident = incidents.find("limit", self.subject) if incidents.current else None
        inside = judged is None or self.bounds.holds(judged)
        needed_s = inf
        if judged is None:
            pass
        elif incident:
            if inside and (breach.applies or not limit.average):
                needed_s = self._settle_s(judged)
            elif breach.applies and incident.opened is None:
                incidents.report(self._condition(judged, breach, now), now)
            if breach.applies and not self._is_share:
                incident.measure(judged)
        elif not breach.applies:
            breach.level_s, breach.since_s = 0.0, None
        elif not inside:
            needed_s = limit.hold
            breach.since_s = breach.since_s or now.utc_s
        if judged is not None and breach.level_s >= needed_s - _ROUNDING_S:
            self._conclude(judged, breach, now, inside)
            needed_s = inf
        self.due_s = breach.at_s + needed_s - breach.level_s
        if self._schedule and (limit.average or not inside):
            change_s = self._schedule.next_check_s(now.utc_s) - now.utc_s
            self.due_s = min(self.due_s, now.mono_s + max(change_s, _ROUNDING_S))
        if (
            limit.average
            and breach.applies
            and (self.bounds.holds(breach.value) != inside or judged is None)
        ):
            self.due_s = min(self.due_s, breach.at_s + max(limit.average / PARTS, 1))

    def _conclude(self, judged: float, breach: Breach, now: Stamp, inside: bool) -> None:
        if inside:
            self._incidents.clear("limit", self.subject, "recovered", now, {self.field: judged})
        else:
            self._incidents.report(self._condition(judged, breach, now), now)
            if self._is_share and (incident := self._incidents.find("limit", self.subject)):
                incident.peak = incident.latest = None
        for each in (breach, self.breach or breach):
            each.level_s, each.since_s = 0.0, None

    @property
    def _is_share(self) -> bool:
        """What is judged is not in the field's unit, so it has no peak."""
        return self.is_state or self.limit.above is not None

    def _settle_s(self, judged: float) -> float:
        """How long it must be back inside. A return of less than half of `for` is brief."""
        settle_s = self.limit.hold / 2
        if not (self.is_state and not self.limit.average) and not _well_inside(self.bounds, judged):
            settle_s = max(settle_s, SETTLE_S, SETTLE_READINGS * self.gap_s)
        return min(settle_s, MAX_SETTLE_S)

    def _condition(self, judged: float, breach: Breach, now: Stamp) -> Condition:
        field = bounded(self.field, judged, self.bounds)
        what = self._describe(judged, field.expected or 0.0, self._incidents.wording)
        since_s = breach.since_s or now.utc_s
        return Condition("limit", "critical", what, since_s, [field], [self.subject])

    def _describe(self, judged: float, bound: float, wording: Wording) -> str:
        name, limit = self.field, self.limit
        side = "above" if judged > bound else "below"
        during = f" for {', '.join(limit.times)}" if limit.times else ""
        if limit.must_be is not None or (self.is_state and not limit.average):
            now, wanted = ("true", "false") if judged else ("false", "true")
            return f"{name} is {now}, but must be {wanted}{during}"
        if not limit.average:
            state, edge = f"is {wording.exact(name, judged)}", wording.exact(name, bound)
        elif self._is_share:
            on = "on" if limit.above is None else f"above {wording.exact(name, limit.above)}"
            share = _apart(100 * judged, 100 * bound, 2)
            state = f"was {on} {share:g}% of the last {duration(limit.average)}"
            edge = f"{100 * bound:g}%"
        else:
            mean = wording.exact(name, _apart(judged, bound, 3))
            state, edge = (
                f"averaged {mean} over {duration(limit.average)}",
                wording.exact(name, bound),
            )
        return f"{name} {state}, {side} its limit of {edge}{during}"


def bounded(name: str, value: float | None, bounds: Bounds | None) -> Culprit:
    """A field to blame, with its configured bounds. The bound that it broke is `expected`."""
    if bounds is None:
        return Culprit(name, value, None)
    too_high = bounds.max is not None and value is not None and value > bounds.max
    return Culprit(
        name,
        value,
        None if value is None else bounds.max if too_high else bounds.min,
        UNSET if bounds.min is None else bounds.min,
        UNSET if bounds.max is None else bounds.max,
    )


def _apart(value: float, bound: float, digits: int) -> float:
    """The value with the fewest digits, from `digits` up, that keep it on its side of the bound."""
    shorter = (float(f"{value:.{places}g}") for places in range(digits, 8))
    return next((each for each in shorter if (each - bound) * (value - bound) > 0), value)


def _well_inside(bounds: Bounds, value: float) -> bool:
    edges = [edge for edge in (bounds.min, bounds.max) if edge is not None]
    widest = (edges[-1] - edges[0]) / 4 if len(edges) > 1 else inf
    return all(abs(value - edge) >= min(CLEAR_SHARE * max(abs(edge), 1), widest) for edge in edges)
