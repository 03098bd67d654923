"""One limit on one field: its schedule, its average, and the debounce that `for` sets.

A value stands until the next. The debounce's level rises while the value is on the side that would
change the incident's state, and falls while it is not. Times are device time and UTC.
"""

from copy import copy
from datetime import tzinfo
from math import inf

from msgspec import Struct

from agent.config.detection import Bounds, Limit
from agent.config.schedule import schedule
from agent.engine.incidents.limit_sentences import bounded, describe
from agent.engine.incidents.moving_average import PARTS, mean_of, with_part
from agent.engine.incidents.open_incident import OpenIncident
from agent.engine.incidents.tracker import Condition, IncidentTracker
from agent.engine.readings.clock import ReadingClock
from agent.engine.readings.pace import alike
from agent.model.readings import GatewayTime

CLEAR_SHARE = 0.05
"""Of the bound. A value that is back inside by less may only be hovering, and has to settle."""
SETTLE_S = 600.0
SETTLE_READINGS = 5
MAX_SETTLE_S = 7200.0
BACKLOG_PAUSE_S = 2.0
"""A backlog has ended when none of it has come for this long."""
AWAITED_GAPS = 1.5
MAX_AWAITED_S = 3600.0
"""When `during` begins, a steady field is judged by its next value, if that comes within these."""
MAX_CATCH_UP_STEPS = 200
MAX_CATCH_UP_S = 7 * 86_400.0
"""A longer gap between buffered readings is more likely a wrong date."""
_ROUNDING_S = 1e-3


class Breach(Struct):
    """Where a field stands against one limit, inside or outside."""

    value: float
    """The field's, or 0 or 1 for a share of time."""
    at_s: float
    judged: float | None
    """`value`, or its average once that covers its whole time. None while it is not known."""
    applies: bool = True
    """It is within `during`."""
    level_s: float = 0.0
    since_s: float | None = None
    parts: list[tuple[float, float]] = []
    """Of the average, oldest first: seconds, and the mean over them."""
    newest: float | None = None
    """The value from before a backlog of older ones. It stands again when that has ended."""
    stands: bool = True
    """False where only the next reading can tell what came after `at_s`."""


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
        self._change_s = -inf
        """When the verdict may change if the value holds. It is `due_s` if the value stands."""
        self._projected: Breach | None = None
        """`breach` as deadlines have carried it on. A buffered reading from before discards it."""
        self._gap_s = 0.0
        """The time between the field's last two values."""
        self._awaited_s = -inf
        """The value is from outside `during`, and is not judged before this time."""
        self._schedule = schedule(limit.during, zone)
        self._incidents = incidents

    @property
    def incident(self) -> OpenIncident | None:
        return self._incidents.find("limit", self.subject) if self._incidents.current else None

    @property
    def is_counting(self) -> bool:
        """Whether a deadline will change its incident unless a reading comes first."""
        if self.due_s == inf or self.breach is None or self.breach.judged is None:
            return False
        return self.bounds.holds(self.breach.judged) == (self.incident is not None)

    def take(self, value: float, now: GatewayTime, clock: ReadingClock) -> None:
        value = self._measured(value)
        if clock.late and self.bounds.holds(value) and self.incident:
            return  # an older reading is no all-clear
        breach, projected, newest = self.breach, self._projected, None
        if breach is None:
            breach = Breach(value, now.mono_s, None)
        elif clock.in_backlog:
            newest = breach.value if breach.newest is None else breach.newest
        gap_before_s, self._gap_s = self._gap_s, now.mono_s - breach.at_s
        if projected and projected.at_s <= now.mono_s:
            breach = projected
        self.breach, self._projected, self._awaited_s = breach, None, -inf
        self._pass_time(breach, now)
        breach.value, breach.newest = value, newest
        # A logger's next batch will say what came after its last value.
        breach.stands = clock.live or clock.batches <= 1
        breach.applies = self._schedule is None or self._schedule.holds(now.utc_s)
        if not breach.applies and alike(self._gap_s, gap_before_s):
            self._awaited_s = now.mono_s + min(AWAITED_GAPS * self._gap_s, MAX_AWAITED_S)
        self._judge(breach, now)

    def take_rate(self, rate: float, now: GatewayTime) -> None:
        """A rate held up to its reading, and not after. All of that time must be in `during`."""
        rate = self._measured(rate)
        breach = self.breach = self.breach or Breach(rate, now.mono_s, None)
        self._gap_s = max(now.mono_s - breach.at_s, 0.0)
        began_s, during = now.utc_s - self._gap_s, self._schedule
        breach.applies = not during or (during.holds(began_s) and during.holds(now.utc_s - 1))
        breach.value, breach.stands = rate, False
        if not self.limit.average:
            breach.judged, breach.since_s = rate, breach.since_s or began_s
        self._pass_time(breach, now)
        self._judge(breach, now)

    def start_from(self, value: float, now: GatewayTime) -> None:
        """The value is judged at the next `advance`, which is due at once."""
        self.breach, self.due_s = Breach(self._measured(value), now.mono_s, None), now.mono_s

    def advance(self, now: GatewayTime) -> None:
        """No reading has come, so the last value has stood until now."""
        self.due_s = inf
        if self.breach and self.breach.stands:
            self._project(self.breach, now)

    def catch_up(self, now: GatewayTime) -> None:
        """Before a buffered reading, pass the deadlines that would have come before it live."""
        breach = self.breach
        if breach and breach.newest is None and (breach.applies or breach.judged is not None):
            for _ in range(MAX_CATCH_UP_STEPS):
                at_s = max(self._change_s, breach.at_s)
                if not _ROUNDING_S < now.mono_s - at_s < MAX_CATCH_UP_S:
                    return
                self._project(breach, GatewayTime(at_s, now.utc_s - (now.mono_s - at_s)))

    def expire(self, now: GatewayTime) -> None:
        """The sensor has failed, so its last value feeds no average and gives no all-clear."""
        last = self.latest()
        if last and last.stands and (self.limit.average or self.bounds.holds(last.value)):
            self._pass_time(last, now)
            self.reset()
            self.breach = Breach(last.value, last.at_s, None, False, parts=last.parts, stands=False)

    def reset(self) -> None:
        self.breach, self._projected, self.due_s = None, None, inf

    def latest(self) -> Breach | None:
        return self._projected or self.breach

    def _measured(self, value: float) -> float:
        """With `above`, a value is only on or off."""
        return value if self.limit.above is None else float(value > self.limit.above)

    def _project(self, last: Breach, now: GatewayTime) -> None:
        breach = self._projected = self._projected or copy(last)
        self._pass_time(breach, now)
        if breach.newest is not None:
            breach.value, breach.newest = breach.newest, None
        scheduled = self._schedule is None or self._schedule.holds(now.utc_s)
        breach.applies = scheduled and now.mono_s >= self._awaited_s
        self._judge(breach, now)

    def _pass_time(self, breach: Breach, now: GatewayTime) -> None:
        """Move the debounce and the average on to `now`, at the value that `breach` holds."""
        passed_s, breach.at_s = max(now.mono_s - breach.at_s, 0.0), max(now.mono_s, breach.at_s)
        if breach.judged is not None:
            inside = self.bounds.holds(breach.judged)
            if self.incident:
                if breach.applies or (inside and not self.limit.average):
                    breach.level_s = max(breach.level_s + (passed_s if inside else -passed_s), 0)
            elif breach.applies:
                breach.level_s = max(breach.level_s + (-passed_s if inside else passed_s), 0)
                if inside and not breach.level_s:
                    breach.since_s = None
        if self.limit.average and breach.applies and passed_s:
            breach.parts = with_part(breach.parts, passed_s, breach.value, self.limit.average)

    def _judge(self, breach: Breach, now: GatewayTime) -> None:
        """Open or resolve the incident if the level has been reached, and set the next deadline."""
        average = self.limit.average
        judged = breach.judged = mean_of(breach.parts, average) if average else breach.value
        inside, needed_s = True, inf
        if judged is not None:
            inside = self.bounds.holds(judged)
            if incident := self.incident:
                needed_s = self._level_to_resolve_s(incident, judged, breach, now)
            elif not breach.applies:
                breach.level_s, breach.since_s = 0.0, None
            elif not inside:
                needed_s, breach.since_s = self.limit.hold, breach.since_s or now.utc_s
            if breach.level_s >= needed_s - _ROUNDING_S:
                self._conclude(judged, breach, now)
                needed_s = inf
        self._change_s = breach.at_s + needed_s - breach.level_s
        if average or not inside or breach.newest is not None:
            self._change_s = min(self._change_s, self._next_look_s(breach, inside, now))
        self.due_s = self._change_s if breach.stands else inf

    def _level_to_resolve_s(
        self, incident: OpenIncident, judged: float, breach: Breach, now: GatewayTime
    ) -> float:
        """How long it must be back inside. The incident also takes note of the value."""
        limit, withheld = self.limit, incident.opened is None
        if breach.applies and not self._is_share:
            incident.measure(judged)
        if withheld and (self.bounds.holds(judged) or not breach.applies):
            return 0.0  # it must not open when the mute ends
        if withheld:
            self._report(judged, breach, now)
        if not self.bounds.holds(judged) or (limit.average and not breach.applies):
            return inf
        settle_s = limit.hold / 2
        if not (self.is_state and not limit.average) and not _well_inside(self.bounds, judged):
            settle_s = max(settle_s, SETTLE_S, SETTLE_READINGS * self._gap_s)
        return min(settle_s, MAX_SETTLE_S)

    def _next_look_s(self, breach: Breach, inside: bool, now: GatewayTime) -> float:
        """When a backlog, the schedule or the average may change the verdict with no reading."""
        due_s = inf if breach.newest is None else now.mono_s + BACKLOG_PAUSE_S
        if self._schedule:
            change_s = self._schedule.next_check_s(now.utc_s) - now.utc_s
            due_s = min(due_s, now.mono_s + max(change_s, _ROUNDING_S))
        if self._awaited_s > now.mono_s:
            due_s = min(due_s, self._awaited_s)
        may_cross = breach.judged is None or self.bounds.holds(breach.value) != inside
        if self.limit.average and breach.applies and may_cross:
            due_s = min(due_s, breach.at_s + max(self.limit.average / PARTS, 1))
        return due_s

    def _conclude(self, judged: float, breach: Breach, now: GatewayTime) -> None:
        if self.incident:
            self._incidents.clear("limit", self.subject, "recovered", now, {self.field: judged})
        else:
            self._report(judged, breach, now)
        for each in (breach, self.breach or breach):
            each.level_s, each.since_s = 0.0, None

    def _report(self, judged: float, breach: Breach, now: GatewayTime) -> None:
        field = bounded(self.field, judged, self.bounds)
        what = describe(field, self.limit, self.is_state, self._incidents.wording)
        since_s = breach.since_s or now.utc_s
        condition = Condition("limit", "critical", what, since_s, [field], [self.subject])
        self._incidents.report(condition, now, has_peak=not self._is_share)

    @property
    def _is_share(self) -> bool:
        """What is judged is not in the field's unit, so it has no peak."""
        return self.is_state or self.limit.above is not None


def _well_inside(bounds: Bounds, value: float) -> bool:
    edges = [edge for edge in (bounds.min, bounds.max) if edge is not None]
    widest = (edges[-1] - edges[0]) / 4 if len(edges) > 1 else inf
    return all(abs(value - edge) >= min(CLEAR_SHARE * max(abs(edge), 1), widest) for edge in edges)
