"""One limit on one field: when its `limit` incident opens and resolves. It needs no calibration.

A value stands until the next. Two debounces count its time. One counts the seconds of a new fault,
less all others, and opens an incident when it reaches the limit's `for`. While an incident is open,
the other counts the seconds inside the limit, less those outside, and resolves it.

A value outside the limit is a *new fault* unless an open incident covers it. An incident covers one
side of the limit, in one period of its schedule. The incident of a new fault takes its place.
"""

from math import inf

from msgspec import Struct, field
from msgspec.structs import replace

from agent.config.calendar import Calendar
from agent.config.detection import Bounds, Limit
from agent.config.schedule import schedule
from agent.engine import limit_wording
from agent.engine.cadence import Cadence
from agent.engine.debounce import ROUNDING_S, Debounce
from agent.engine.excursion import Excursion, Side, side_of
from agent.engine.incidents import IncidentTracker, OpenIncident
from agent.engine.moving_average import PARTS, Parts, mean_of, since_change_s, with_part
from agent.engine.sample import Sample
from agent.model.clocks import (
    HOUR_S,
    LONG_AGO,
    NEVER,
    WEEK_S,
    DeviceSeconds,
    DeviceTime,
    UtcSeconds,
)
from agent.model.events import Condition
from agent.model.views import LimitView

CLEAR_SHARE = 0.05
"""A value that is back inside by less than this share of its bound may only be hovering."""
HOVER_S = 600.0
"""A hovering value must stay inside for this long, and for HOVER_READINGS, to have recovered."""
HOVER_READINGS = 5
MAX_RECOVERY_S = 7200.0
"""A value that has stayed inside for this long has recovered, however long the limit's `for`."""
BACKLOG_PAUSE_S = 2.0
"""A backlog has ended when none of it has come for this long."""
AWAITED_GAPS = 1.5
"""When a limit's schedule begins, a field with a steady cadence is checked by its next value,
not by one from before. That value is awaited for this many gaps, and for MAX_AWAITED_S at most."""
MAX_AWAITED_S = HOUR_S
MAX_CATCH_UP_STEPS = 200
"""Between two readings that a device stored and sent late, a limit is checked at each moment at
which a deadline would have fired, but at most this often."""
MAX_CATCH_UP_S = WEEK_S
"""A longer gap between two such readings is more likely a wrong date, so its deadlines are
skipped."""


class LimitState(Struct, gc=False):
    """Where a field stands against one limit, inside or outside. It is stored as it is."""

    value: float
    """The field's value. For a limit with `above`, 1 if the value is above that and else 0."""
    at_s: DeviceSeconds
    """The time up to which the debounces and the average have counted."""
    compared: float | None = None
    """What is compared with the bounds: `value`, or its average. None while that is not known."""
    applies: bool = True
    """The time is within the limit's schedule, which its setting `during` gives."""
    parts: Parts = []
    newest: float | None = None
    """During a backlog of older values, the value from before it, which stands again afterwards."""
    stands: bool = True
    """The value holds until the next. Otherwise only the next reading tells what came after it."""
    fault: Debounce = field(default_factory=Debounce)
    excursion: Excursion | None = None
    """The new fault that `fault` is counting."""
    recovery: Debounce = field(default_factory=Debounce)

    @property
    def is_new_fault(self) -> bool:
        return self.fault.threshold < inf

    def copy(self) -> "LimitState":
        return replace(self, fault=replace(self.fault), recovery=replace(self.recovery))

    def restart_counts(self) -> None:
        self.fault, self.excursion, self.recovery = Debounce(), None, Debounce()


class LimitCheck:
    """Memory: two LimitStates, of at most 2 × PARTS parts each."""

    def __init__(
        self,
        field: str,
        limit: Limit,
        calendar: Calendar,
        cadence: Cadence,
        incidents: IncidentTracker,
    ) -> None:
        self.field = field
        self.subject = field
        """What the limit's incident goes by. `Limits` keeps it the same when a limit is edited."""
        self.limit = limit
        self.bounds = limit.bounds
        self.is_state = False
        self.bit = 0
        """For a limit on text, the bit of the field's value that says that the text breaks it."""
        self.text = ""
        """For a limit on text, the text that was last checked."""
        self.condition: Condition | None = None
        """The danger that the field reports, if it is an alarm."""
        self.state: LimitState | None = None
        """The state as of the last reading."""
        self.due_s: DeviceSeconds = NEVER
        self.crossings = 0
        """How often the value has crossed a bound, which must be stored at once. A steady field's
        crossing is left out if it only feeds an average, or is outside the schedule."""
        self._change_s: DeviceSeconds = LONG_AGO
        """When the incident may open or resolve if the value holds. If the value stands, this is
        `due_s`. If it does not, the next reading catches up with it."""
        self._projected: LimitState | None = None
        """A copy of `state` that deadlines have carried on. It is discarded if a buffered reading
        then shows what really happened in that time."""
        self._awaited_s: DeviceSeconds = LONG_AGO
        """The value came before the limit's schedule began, and is not checked until this time."""
        self._period_end_s: UtcSeconds = NEVER
        """The end of the schedule's period in which the incident opened."""
        self._cadence = cadence
        self._schedule = schedule(limit.during, calendar)
        self._incidents = incidents

    # What others ask

    @property
    def incident(self) -> OpenIncident | None:
        return self._incidents.find("limit", self.subject) if self._incidents.current else None

    @property
    def latest(self) -> LimitState | None:
        return self._projected or self.state

    @property
    def view(self) -> LimitView:
        limit = self.limit
        times = float(limit.hold), float(limit.average or 0), ", ".join(limit.times)
        bounds = limit.min, limit.max, limit.state, limit.above
        return LimitView(*bounds, *times, limit.severity, limit.allowed, limit.forbidden)

    @property
    def is_outside(self) -> bool:
        """Whether the limit is broken now, with or without an incident."""
        state = self.latest
        if state is None or state.compared is None:
            return False
        return state.applies and not self.bounds.holds(state.compared)

    def applies_at(self, time_s: UtcSeconds) -> bool:
        return self._schedule is None or self._schedule.holds(time_s)

    def schedule_change_s(self, time_s: UtcSeconds) -> float:
        """A time before which the answer of `applies_at` does not change."""
        return self._schedule.next_check_s(time_s) if self._schedule else inf

    def allows(self, value: float) -> bool:
        """Whether a field's value is inside a limit that has no average."""
        return not int(value) & self.bit if self.bit else self.bounds.holds(value)

    def breaks(self, value: float, measured_s: UtcSeconds, time_s: UtcSeconds) -> bool:
        """Whether a value that was measured at one time, and stands at another, is outside then."""
        if self.allows(value) or not self.applies_at(time_s):
            return False
        return self.applies_at(measured_s) or not self._cadence.is_steady()

    def counted_as(self, value: float) -> float:
        """A value counts only as 1 or 0 if the limit has the setting `above`, or is on text."""
        if self.bit:
            return float(not self.allows(value))
        return value if self.limit.above is None else float(value > self.limit.above)

    # Values and time

    def start_from(self, state: LimitState, now: DeviceTime, stopped_s: float = 0.0) -> None:
        """The state is checked at the next `advance`, which is due at once.

        `stopped_s` is how long the agent was stopped, which counts only if a backlog tells of it.
        """
        self.state, self.due_s = state, now.device_s
        if stopped_s and state.stands:
            self._projected = state.copy()
            self._pass_time(self._projected, now.moved_to(now.device_s - stopped_s))
            self._projected.at_s = now.device_s
        if incident := self.incident:
            opened_s = incident.opened_s
            self._note_period(opened_s if self.applies_at(opened_s) else now.utc_s)

    def follow_severity(self, compared: float | None, now: DeviceTime) -> None:
        """If an edit has changed the limit's severity, its incident gives way to one that has it.

        The new one has the same `since` and peak. None opens if the value has come back.
        """
        incidents, severity = self._incidents, self.limit.severity
        earlier = incidents.find_unresolved("limit", self.subject)
        if earlier is None or earlier.severity == severity:
            return
        if not earlier.abnormal:
            incidents.end([earlier], "recovered", now)
            return
        incidents.end([earlier], "reconfigured", now, f"the limit's severity is now {severity}")
        compared = earlier.fields[0].value if compared is None else compared
        if compared is not None and side_of(compared, self.bounds) == earlier.side:
            peak = compared if earlier.peak is None else earlier.peak
            incidents.add(self._fault(compared, Excursion(earlier.since).including(peak)), now)

    def check_value(self, value: float, sample: Sample) -> None:
        value, now = self.counted_as(value), sample.time
        if self.bit:
            self.text = sample.reading.texts[self.field]
        if sample.is_late and (incident := self.incident):
            # An older reading cannot show that the fault is over, but it may show when it ended.
            if now.utc_s < incident.since.utc_s:
                return
            if side_of(value, self.bounds) != incident.side:
                incident.until = incident.until or now
                return
        state, projected, newest = self.state, self._projected, None
        side_before = side_of(state.value, self.bounds) if state else 0
        if state is None:
            state = LimitState(value, now.device_s)
        elif sample.is_backlog:
            newest = state.value if state.newest is None else state.newest
        elif state.newest is not None:
            self._end_backlog(now)
        if projected and projected.at_s <= now.device_s:
            state = projected
        self.state, self._projected, self._awaited_s = state, None, LONG_AGO
        self._pass_time(state, now)
        state.value, state.newest, state.stands = value, newest, sample.stands
        state.applies = self.applies_at(now.utc_s)
        if not state.applies and self._cadence.is_steady():
            self._awaited_s = now.device_s + min(AWAITED_GAPS * self._cadence.last_s, MAX_AWAITED_S)
        if side_of(value, self.bounds) != side_before:
            is_compared = state.applies and not self.limit.average
            self.crossings += is_compared or not self._cadence.is_steady()
        self._decide(state, now)

    def check_rate(self, rate: float, now: DeviceTime, gap_s: float) -> None:
        """A rate describes the `gap_s` before its reading, all of which must be in the schedule."""
        rate = self.counted_as(rate)
        began = now.moved_to(now.device_s - gap_s)
        state = self.state = self.state or LimitState(rate, began.device_s)
        state.at_s = max(state.at_s, began.device_s)
        state.applies = self.applies_at(began.utc_s) and self.applies_at(now.utc_s - 1)
        state.value, state.stands = rate, False
        self._compare(state, began)
        self._pass_time(state, now)
        self._decide(state, now)

    def advance(self, now: DeviceTime) -> None:
        self.due_s = NEVER
        if self.state and self.state.stands:
            self._project(self.state, now)

    def catch_up(self, now: DeviceTime) -> None:
        state = self.state
        if state and state.newest is None and (state.applies or state.compared is not None):
            if self._projected and self._projected.at_s > now.device_s:
                self._projected, self._change_s = None, LONG_AGO
            for _ in range(MAX_CATCH_UP_STEPS):
                at_s = max(self._change_s, state.at_s)
                if not ROUNDING_S < now.device_s - at_s < MAX_CATCH_UP_S:
                    return
                self._project(state, now.moved_to(at_s))

    def expire(self, now: DeviceTime) -> None:
        """From now on, the last value feeds no average and shows no recovery."""
        last = self.latest
        if last and last.stands and (self.limit.average or self.bounds.holds(last.value)):
            self._pass_time(last, now)
            self.reset()
            self.state = LimitState(last.value, last.at_s, None, False, last.parts, stands=False)

    def reset(self) -> None:
        self.state, self._projected, self.due_s = None, None, NEVER

    def _project(self, last: LimitState, now: DeviceTime) -> None:
        """Carry a copy of the state on to `now`, supposing that its value has held."""
        state = self._projected = self._projected or last.copy()
        self._pass_time(state, now)
        if state.newest is not None:
            state.value, state.newest = state.newest, None
            self._end_backlog(now)
        state.applies = self.applies_at(now.utc_s) and now.device_s >= self._awaited_s
        self._decide(state, now)

    def _end_backlog(self, now: DeviceTime) -> None:
        """A fault that older readings have left open began as long ago as they say."""
        if (incident := self.incident) and incident.until is None:
            since = incident.since
            device_s = min(since.device_s, now.device_s - (now.utc_s - since.utc_s))
            incident.since = DeviceTime(device_s, since.utc_s)

    def _pass_time(self, state: LimitState, now: DeviceTime) -> None:
        """Move the debounces and the average on to `now`, at the value that the state holds."""
        passed_s = max(now.device_s - state.at_s, 0.0)
        state.at_s = max(now.device_s, state.at_s)
        if state.is_new_fault:
            state.fault.count(passed_s)
        elif state.excursion and state.applies:
            state.fault.count(-passed_s)
            state.excursion = state.excursion if state.fault.level else None
        if state.compared is not None and self.incident:
            inside = self.bounds.holds(state.compared)
            # Outside the limit's schedule, time counts only towards a recovery, and only if the
            # limit has no average.
            if state.applies or (inside and not self.limit.average):
                state.recovery.count(passed_s if inside else -passed_s)
        if self.limit.average and state.applies and passed_s:
            state.parts = with_part(state.parts, passed_s, state.value, self.limit.average)

    # Incidents

    def _decide(self, state: LimitState, now: DeviceTime) -> None:
        """Open or resolve the incident if a debounce has been reached, and set the deadline."""
        side = self._compare(state, now)
        if state.compared is not None and (state.fault.is_reached or state.recovery.is_reached):
            if state.fault.is_reached:
                self._open(state.compared, state, now)
            else:
                self._resolve(state.compared, now)
            # `state` may be the projected copy. The counts start afresh in the original too.
            for each in (state, self.state or state):
                each.restart_counts()
        self._change_s = min(state.fault.due_s(state.at_s), state.recovery.due_s(state.at_s))
        if self.limit.average or side or state.newest is not None:
            self._change_s = min(self._change_s, self._next_look_s(state, not side, now))
        self.due_s = self._change_s if state.stands else NEVER

    def _compare(self, state: LimitState, now: DeviceTime) -> Side:
        """Compare the value that holds from `now` on, and set what each debounce must reach."""
        average, incident = self.limit.average, self.incident
        compared = state.compared = mean_of(state.parts, average) if average else state.value
        state.fault.threshold = state.recovery.threshold = inf
        if compared is None:
            return 0
        side = side_of(compared, self.bounds)
        if not (state.applies or (average and incident)):
            state.fault.level, state.excursion = 0.0, None
        elif side and state.applies and not (incident and self._covers(incident, side, now)):
            state.fault.threshold = float(self.limit.hold)
            state.excursion = (
                state.excursion or Excursion(self._onset(state, side, now))
            ).including(compared)
            if average and incident and side == incident.side:
                # The average must first lose the values of the earlier period.
                state.fault.threshold += average
        if incident:
            self._follow(incident, compared, side, state, now)
        return side

    def _onset(self, state: LimitState, way: int, now: DeviceTime, side: int = 0) -> DeviceTime:
        """When the values began to lie above a bound, or with a negative `way` below it.

        An average crosses its bound only some time after that. `side` chooses the bound, which is
        otherwise the one that lies that way.
        """
        bound = self.bounds.max if (side or way) > 0 else self.bounds.min
        if not self.limit.average or bound is None:
            return now
        onset = now.moved_to(now.device_s - since_change_s(state.parts, bound, way))
        # The parts leave out the time outside the schedule, so they date only the present period.
        is_in_this_period = not self._schedule or self._schedule.end_s(onset.utc_s) >= now.utc_s
        return onset if is_in_this_period else now

    def _covers(self, incident: OpenIncident, side: Side, now: DeviceTime) -> bool:
        """Whether a value that is outside on this side is still this incident's fault."""
        return self._is_same_period(now) and (side == incident.side or incident.is_flapping)

    def _follow(
        self,
        incident: OpenIncident,
        compared: float,
        side: Side,
        state: LimitState,
        now: DeviceTime,
    ) -> None:
        """Keep an open incident's value, peak and end true, and say what would resolve it."""
        is_the_fault = bool(side) and state.applies and not state.is_new_fault
        incident.measure(compared, may_be_peak=is_the_fault)
        incident.measure(state.value, may_be_peak=False)
        if not side and incident.until is None:
            incident.until = self._onset(state, -incident.side, now, incident.side)
        elif is_the_fault and incident.until and incident.until.device_s <= now.device_s:
            incident.until = None
        if incident.opened is None and is_the_fault:
            # A withheld incident opens with what is true when its mute ends.
            self._incidents.report(self._fault(compared, Excursion(incident.since)), now)
        if incident.opened is None and side and not state.applies:
            # A mute that ends outside the limit's schedule must wake nobody.
            state.recovery.threshold = 0.0
        elif not side and (state.applies or not self.limit.average):
            state.recovery.threshold = self._recovery_s(compared)

    def _recovery_s(self, compared: float) -> float:
        """How long a value that is inside must stay so for the incident to resolve."""
        recovery_s, is_on_or_off = self.limit.hold / 2, self.is_state and not self.limit.average
        if not (is_on_or_off or _is_well_inside(self.bounds, compared)):
            recovery_s = max(recovery_s, HOVER_S, HOVER_READINGS * self._cadence.last_s)
        return min(recovery_s, MAX_RECOVERY_S)

    def _next_look_s(self, state: LimitState, inside: bool, now: DeviceTime) -> DeviceSeconds:
        """When a backlog's end, the schedule or the average may change things with no reading."""
        due_s: DeviceSeconds = NEVER if state.newest is None else now.device_s + BACKLOG_PAUSE_S
        change_s = self.schedule_change_s(now.utc_s) - now.utc_s
        due_s = min(due_s, now.device_s + max(change_s, ROUNDING_S))
        if self._awaited_s > now.device_s:
            due_s = min(due_s, self._awaited_s)
        may_cross = state.compared is None or self.bounds.holds(state.value) != inside
        if self.limit.average and state.applies and may_cross:
            due_s = min(due_s, state.at_s + max(self.limit.average / PARTS, 1))
        return due_s

    def _open(self, compared: float, state: LimitState, now: DeviceTime) -> None:
        """Report a new fault. An earlier incident of this limit ends, unless it covers it."""
        fault = self._fault(compared, state.excursion or Excursion(now))
        earlier = self._incidents.find_unresolved("limit", self.subject)
        if earlier and not self._covers(earlier, fault.side, now):
            if self._is_same_period(now):
                ended, cause = fault.since, f"{self.field} went past the other end of its limit"
            else:
                ended, cause = self._period_end(now), "the limit is broken again in a new period"
            self._incidents.supersede(earlier, fault, now, ended, cause)
        else:
            self._incidents.report(fault, now)
        self._note_period(now.utc_s)

    def _resolve(self, compared: float, now: DeviceTime) -> None:
        if incident := self.incident:
            if self.bounds.holds(compared):
                values = {self.field: compared}
                self._incidents.clear("limit", self.subject, "recovered", now, values)
            else:
                incident.until = incident.until or self._period_end(now)
                self._incidents.end([incident], "retired", now, "the limit's schedule ended")

    def _fault(self, compared: float, excursion: Excursion) -> OpenIncident:
        culprit = limit_wording.culprit(self.field, compared, self.bounds)
        limit, condition = self.limit, None
        if limit.is_on_text:
            what = limit_wording.describe_text(self.field, self.text, limit)
        elif self.condition and limit.state is False:
            condition = self.condition
            what = limit_wording.describe_alarm(self.field, condition)
        else:
            what = limit_wording.describe(culprit, limit, self.is_state, self._incidents.wording)
        side = side_of(compared, self.bounds)
        # Neither a state nor a share of the time has a peak in a unit.
        is_share = self.is_state or self.limit.above is not None
        peak = None if is_share else excursion.including(compared).peak(side)
        found = what, excursion.since, [culprit], [self.subject], side, peak
        return OpenIncident("limit", limit.severity, *found, condition=condition)

    def _note_period(self, time_s: UtcSeconds) -> None:
        if self._schedule:
            self._period_end_s = UtcSeconds(self._schedule.end_s(time_s))

    def _is_same_period(self, now: DeviceTime) -> bool:
        """A rate that was measured up to the very end of the incident's period belongs to it."""
        return now.utc_s - 1 < self._period_end_s

    def _period_end(self, now: DeviceTime) -> DeviceTime:
        return now.moved_to(now.device_s - max(now.utc_s - self._period_end_s, 0.0))


def _is_well_inside(bounds: Bounds, value: float) -> bool:
    """Whether the value is CLEAR_SHARE from each bound, or a quarter of a narrow range."""
    edges = [edge for edge in (bounds.min, bounds.max) if edge is not None]
    widest = (edges[-1] - edges[0]) / 4 if len(edges) > 1 else inf
    return all(abs(value - edge) >= min(CLEAR_SHARE * max(abs(edge), 1), widest) for edge in edges)
