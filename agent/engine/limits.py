"""`limit` incidents: a device's configured limits, and its alarms. They need no calibration.

A value stands until the next. Each limit has a debounce that counts the seconds in which the value
is on the side that would change the incident's state: outside while there is no incident, and
inside while there is one. The incident opens when that count reaches the limit's `for`.
"""

from collections.abc import Container, Mapping
from datetime import tzinfo
from math import inf

from msgspec import UNSET, Struct
from msgspec.structs import replace

from agent.config.detection import Bounds, DeviceSettings, Limit
from agent.config.schedule import schedule
from agent.engine.cadence import Cadence
from agent.engine.debounce import ROUNDING_S, Debounce
from agent.engine.field import Fields
from agent.engine.incidents import IncidentTracker, OpenIncident
from agent.engine.moving_average import PARTS, Parts, mean_of, with_part
from agent.engine.sample import Sample
from agent.engine.wording import Wording
from agent.model.clocks import HOUR_S, LONG_AGO, NEVER, WEEK_S, DeviceSeconds, DeviceTime
from agent.model.events import Culprit, Resolution
from agent.model.readings import RATE_SUFFIX
from agent.model.text import duration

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

_ALARM = Limit(must_be=False)
"""The limit that an alarm, such as a leak, has unless the site file gives it another."""


class LimitState(Struct):
    """Where a field stands against one limit, inside or outside. It is stored as it is."""

    value: float
    """The field's value. For a limit with `above`, 1 if the value is above that and else 0."""
    debounce: Debounce
    compared: float | None = None
    """What is compared with the bounds: `value`, or its average. None while that is not known."""
    applies: bool = True
    """The time is within the limit's schedule, which its setting `during` gives."""
    parts: Parts = []
    newest: float | None = None
    """During a backlog of older values, the value from before it, which stands again afterwards."""
    stands: bool = True
    """The value holds until the next. Otherwise only the next reading tells what came after it."""


class Limits:
    """All of one device's limits. Memory: a LimitCheck for each limit and each alarm."""

    def __init__(
        self, incidents: IncidentTracker, fields: Fields, stored: dict[str, LimitState]
    ) -> None:
        self.checks: list[LimitCheck] = []
        self.fields: set[str] = set()
        """The fields that the limits need, by the names under which the device sends them."""
        self.rates: set[str] = set()
        """The fields whose rate has a limit."""
        self.due_s: DeviceSeconds = NEVER
        """When `advance` must next be called, if no reading comes first."""
        self._incidents = incidents
        self._fields = fields
        self._restored = stored
        """The stored states by subject, until the first `configure` gives them to their checks."""

    def configure(self, settings: DeviceSettings, zone: tzinfo, now: DeviceTime) -> None:
        """Make the checks afresh, after the settings or the device's set of fields has changed."""
        states, fields = self._restored | self.stored(), self._fields.by_name
        self._restored, self.checks = {}, []
        limits = {name: [_ALARM] for name, field in fields.items() if field.kind == "alarm"}
        limits |= {name: settings.limits_of(name) for name in settings.limits}
        for name, of_field in limits.items():
            field = fields.get(self._sent_as(name))
            for subject, limit in zip(_subjects(name, of_field), of_field, strict=True):
                cadence = field.cadence if field else Cadence()
                check = LimitCheck(name, subject, limit, zone, cadence, self._incidents)
                check.is_state = name in self._fields.states or limit.must_be is not None
                if state := states.get(subject):
                    check.start_from(state, now)
                self.checks.append(check)
        self.fields = {self._sent_as(name) for name in limits}
        self.rates = {self._sent_as(name) for name in limits if self._sent_as(name) != name}
        self._end_unsupported(now)
        self._update_due()

    def start_from(self, values: Mapping[str, float], now: DeviceTime) -> None:
        """Let each new limit check the value that stands, since the next may be days away."""
        for check in self.checks:
            if check.state is None and check.field in values:
                value = check.counted_as(values[check.field])
                check.start_from(LimitState(value, Debounce(now.device_s)), now)
        self._update_due()

    def catch_up(self, now: DeviceTime) -> None:
        """Before a buffered reading, pass the deadlines that would have come before it live."""
        for check in self.checks:
            if check.field in self._fields.known:
                check.catch_up(now)

    def check(self, sample: Sample) -> None:
        for check in self.checks:
            if (value := sample.values.get(check.field)) is not None:
                check.check_value(value, sample)
        self._update_due()

    def check_rates(self, rates: Mapping[str, float]) -> None:
        """`rates` has the new rates by field. Each was measured up to its field's latest total."""
        for check in self.checks:
            name = self._sent_as(check.field)
            if (
                name != check.field
                and name in rates
                and (total := self._fields.by_name[name].total)
            ):
                check.check_rate(rates[name], total.time)
        self._update_due()

    def advance(self, now: DeviceTime) -> None:
        """No reading has come, so the last values have stood until now."""
        for check in self.checks:
            if check.due_s <= now.device_s:
                check.advance(now)
        self._update_due()

    def expire(self, names: Container[str], now: DeviceTime) -> None:
        """The sensors of these fields have failed, so their last values no longer stand."""
        for check in self.checks:
            if check.field in names:
                check.expire(now)

    def await_reading(self, now: DeviceTime) -> None:
        """The device is silent. No open incident may resolve before a new reading.

        Others may still open: a compressor that reports on change is silent when it never rests.
        """
        for check in self.checks:
            if check.incident:
                check.expire(now)

    def forget(self, name: str, how: Resolution, now: DeviceTime) -> None:
        """The field is no longer read, so the incidents of its limits end."""
        for check in self.checks:
            if self._sent_as(check.field) == name:
                check.reset()
                self._incidents.clear("limit", check.subject, how, now)

    def stored(self) -> dict[str, LimitState]:
        return {check.subject: state for check in self.checks if (state := check.latest)}

    def counting(self) -> set[str]:
        """The subjects whose incident a deadline will open or resolve, unless a reading comes."""
        return {check.subject for check in self.checks if check.is_counting}

    def _sent_as(self, name: str) -> str:
        """A limit on `NAME per hour` needs the field NAME, unless a field has the whole name."""
        return name if name in self._fields.known else name.removesuffix(RATE_SUFFIX)

    def _update_due(self) -> None:
        self.due_s = min([check.due_s for check in self.checks], default=NEVER)

    def _end_unsupported(self, now: DeviceTime) -> None:
        """End as `reconfigured` each incident whose limit is gone, or now takes in its value."""
        checks = {check.subject: check for check in self.checks}
        for incident in self._incidents.of_kind("limit"):
            check = checks.get(incident.subjects[0])
            if check and not _was_widened(check, incident):
                continue
            if check:
                check.reset()
            self._incidents.end([incident], "reconfigured", now)


class LimitCheck:
    """One limit on one field. Memory: two LimitStates, of at most 2 × PARTS parts each."""

    def __init__(
        self,
        field: str,
        subject: str,
        limit: Limit,
        zone: tzinfo,
        cadence: Cadence,
        incidents: IncidentTracker,
    ) -> None:
        self.field = field
        self.subject = subject
        self.limit = limit
        self.bounds = limit.bounds
        self.is_state = False
        self.state: LimitState | None = None
        """The state as of the last reading."""
        self.due_s: DeviceSeconds = NEVER
        self._change_s: DeviceSeconds = LONG_AGO
        """When the incident may open or resolve if the value holds. If the value stands, this is
        `due_s`. If it does not, the next reading catches up with it."""
        self._projected: LimitState | None = None
        """A copy of `state` that deadlines have carried on. It is discarded if a buffered reading
        then shows what really happened in that time."""
        self._awaited_s: DeviceSeconds = LONG_AGO
        """The value came before the limit's schedule began, and is not checked until this time."""
        self._cadence = cadence
        self._schedule = schedule(limit.during, zone)
        self._incidents = incidents

    @property
    def incident(self) -> OpenIncident | None:
        return self._incidents.find("limit", self.subject) if self._incidents.current else None

    @property
    def latest(self) -> LimitState | None:
        return self._projected or self.state

    @property
    def is_counting(self) -> bool:
        if self.due_s == NEVER or self.state is None or self.state.compared is None:
            return False
        return self.bounds.holds(self.state.compared) == (self.incident is not None)

    def counted_as(self, value: float) -> float:
        """If the limit has the setting `above`, a value counts only as on (1) or off (0)."""
        return value if self.limit.above is None else float(value > self.limit.above)

    def start_from(self, state: LimitState, now: DeviceTime) -> None:
        """The state is checked at the next `advance`, which is due at once."""
        self.state, self.due_s = state, now.device_s

    def check_value(self, value: float, sample: Sample) -> None:
        value, now = self.counted_as(value), sample.time
        if sample.is_late and self.bounds.holds(value) and self.incident:
            # An older reading cannot show that the fault is over.
            return
        state, projected, newest = self.state, self._projected, None
        if state is None:
            state = LimitState(value, Debounce(now.device_s))
        elif sample.is_backlog:
            newest = state.value if state.newest is None else state.newest
        if projected and projected.debounce.at_s <= now.device_s:
            state = projected
        self.state, self._projected, self._awaited_s = state, None, LONG_AGO
        self._pass_time(state, now)
        state.value, state.newest, state.stands = value, newest, sample.stands
        state.applies = self._schedule is None or self._schedule.holds(now.utc_s)
        if not state.applies and self._cadence.is_steady():
            self._awaited_s = now.device_s + min(AWAITED_GAPS * self._cadence.last_s, MAX_AWAITED_S)
        self._decide(state, now)

    def check_rate(self, rate: float, now: DeviceTime) -> None:
        """A rate describes the time before its reading, all of which must be in the schedule."""
        rate, during = self.counted_as(rate), self._schedule
        state = self.state = self.state or LimitState(rate, Debounce(now.device_s))
        began_s = now.moved_to(min(state.debounce.at_s, now.device_s)).utc_s
        state.applies = not during or (during.holds(began_s) and during.holds(now.utc_s - 1))
        state.value, state.stands = rate, False
        if not self.limit.average:
            state.compared, state.debounce.since_s = rate, state.debounce.since_s or began_s
        self._pass_time(state, now)
        self._decide(state, now)

    def advance(self, now: DeviceTime) -> None:
        self.due_s = NEVER
        if self.state and self.state.stands:
            self._project(self.state, now)

    def catch_up(self, now: DeviceTime) -> None:
        state = self.state
        if state and state.newest is None and (state.applies or state.compared is not None):
            for _ in range(MAX_CATCH_UP_STEPS):
                at_s = max(self._change_s, state.debounce.at_s)
                if not ROUNDING_S < now.device_s - at_s < MAX_CATCH_UP_S:
                    return
                self._project(state, now.moved_to(at_s))

    def expire(self, now: DeviceTime) -> None:
        """From now on, the last value feeds no average and shows no recovery."""
        last = self.latest
        if last and last.stands and (self.limit.average or self.bounds.holds(last.value)):
            self._pass_time(last, now)
            self.reset()
            debounce = Debounce(last.debounce.at_s)
            self.state = LimitState(last.value, debounce, None, False, last.parts, stands=False)

    def reset(self) -> None:
        self.state, self._projected, self.due_s = None, None, NEVER

    def _project(self, last: LimitState, now: DeviceTime) -> None:
        """Carry a copy of the state on to `now`, supposing that its value has held."""
        state = self._projected = self._projected or replace(last, debounce=replace(last.debounce))
        self._pass_time(state, now)
        if state.newest is not None:
            state.value, state.newest = state.newest, None
        scheduled = self._schedule is None or self._schedule.holds(now.utc_s)
        state.applies = scheduled and now.device_s >= self._awaited_s
        self._decide(state, now)

    def _pass_time(self, state: LimitState, now: DeviceTime) -> None:
        """Move the debounce and the average on to `now`, at the value that the state holds."""
        weight = 0
        if state.compared is not None:
            inside, is_open = self.bounds.holds(state.compared), self.incident is not None
            # Outside the limit's schedule, time counts only towards a recovery, and only if the
            # limit has no average.
            if state.applies or (is_open and inside and not self.limit.average):
                weight = 1 if inside == is_open else -1
        passed_s = state.debounce.count_time(now.device_s, weight)
        if self.limit.average and state.applies and passed_s:
            state.parts = with_part(state.parts, passed_s, state.value, self.limit.average)

    def _decide(self, state: LimitState, now: DeviceTime) -> None:
        """Open or resolve the incident if the debounce has been reached, and set the deadline."""
        average, debounce = self.limit.average, state.debounce
        compared = state.compared = mean_of(state.parts, average) if average else state.value
        inside, debounce.threshold = True, inf
        if compared is not None:
            inside = self.bounds.holds(compared)
            if incident := self.incident:
                self._update_incident(incident, compared, state, now)
                debounce.threshold = self._recovery_s(incident, compared, state)
            elif not state.applies:
                debounce.reset()
            elif not inside:
                debounce.threshold = float(self.limit.hold)
                debounce.since_s = debounce.since_s or now.utc_s
            if debounce.is_reached:
                self._open_or_resolve(compared, state, now)
        self._change_s = debounce.due_s
        if average or not inside or state.newest is not None:
            self._change_s = min(self._change_s, self._next_look_s(state, inside, now))
        self.due_s = self._change_s if state.stands else NEVER

    def _update_incident(
        self, incident: OpenIncident, compared: float, state: LimitState, now: DeviceTime
    ) -> None:
        """Give the incident its latest value and, while it is withheld, its latest wording."""
        if state.applies and not self._is_share:
            incident.measure(compared)
        if incident.opened is None and state.applies and not self.bounds.holds(compared):
            self._report(compared, state, now)

    def _recovery_s(self, incident: OpenIncident, compared: float, state: LimitState) -> float:
        """How long the value must stay as it is now for the incident to resolve."""
        limit, inside = self.limit, self.bounds.holds(compared)
        if incident.opened is None and (inside or not state.applies):
            # A withheld incident goes at once, or it would open if the mute ended first.
            return 0.0
        if not inside or (limit.average and not state.applies):
            return inf
        recovery_s = limit.hold / 2
        if not (self.is_state and not limit.average) and not _is_well_inside(self.bounds, compared):
            recovery_s = max(recovery_s, HOVER_S, HOVER_READINGS * self._cadence.last_s)
        return min(recovery_s, MAX_RECOVERY_S)

    def _next_look_s(self, state: LimitState, inside: bool, now: DeviceTime) -> DeviceSeconds:
        """When a backlog's end, the schedule or the average may change things with no reading."""
        due_s: DeviceSeconds = NEVER if state.newest is None else now.device_s + BACKLOG_PAUSE_S
        if self._schedule:
            change_s = self._schedule.next_check_s(now.utc_s) - now.utc_s
            due_s = min(due_s, now.device_s + max(change_s, ROUNDING_S))
        if self._awaited_s > now.device_s:
            due_s = min(due_s, self._awaited_s)
        may_cross = state.compared is None or self.bounds.holds(state.value) != inside
        if self.limit.average and state.applies and may_cross:
            due_s = min(due_s, state.debounce.at_s + max(self.limit.average / PARTS, 1))
        return due_s

    def _open_or_resolve(self, compared: float, state: LimitState, now: DeviceTime) -> None:
        if self.incident:
            self._incidents.clear("limit", self.subject, "recovered", now, {self.field: compared})
        else:
            self._report(compared, state, now)
        # `state` may be the projected copy. The count starts afresh in the original too.
        for each in (state, self.state or state):
            each.debounce.reset()

    def _report(self, compared: float, state: LimitState, now: DeviceTime) -> None:
        field = bounded_culprit(self.field, compared, self.bounds)
        what = _describe(field, self.limit, self.is_state, self._incidents.wording)
        since_s = state.debounce.since_s or now.utc_s
        fault = OpenIncident("limit", "critical", what, since_s, [field], [self.subject])
        self._incidents.report(fault, now, has_peak=not self._is_share)

    @property
    def _is_share(self) -> bool:
        """Whether a state or a share of time is compared. Neither has a peak in a unit."""
        return self.is_state or self.limit.above is not None


def bounded_culprit(name: str, value: float | None, bounds: Bounds | None) -> Culprit:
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


def _subjects(name: str, limits: list[Limit]) -> list[str]:
    """The subject of each limit's incident. It outlasts a change of the limit's bounds or place."""
    subjects: list[str] = []
    for limit in limits:
        shape = (limit.must_be, limit.average, limit.above, limit.during)
        subject = name if shape == (None,) * 4 else f"{name}\n{shape}"
        if len(limits) > 1 and limit.max is None and limit.min is not None:
            subject += "\nmin"
        while subject in subjects:
            subject += "\n"
        subjects.append(subject)
    return subjects


def _was_widened(check: LimitCheck, incident: OpenIncident) -> bool:
    """Whether the value is inside the limit now, but outside the bounds in the incident."""
    compared = check.state.compared if check.state else None
    value, quoted = incident.latest if compared is None else compared, incident.fields[0]
    if value is None or not check.bounds.holds(value):
        return False
    too_high = quoted.high is not UNSET and value > quoted.high
    return too_high or (quoted.low is not UNSET and value < quoted.low)


def _is_well_inside(bounds: Bounds, value: float) -> bool:
    """Whether the value is CLEAR_SHARE from each bound, or a quarter of a narrow range."""
    edges = [edge for edge in (bounds.min, bounds.max) if edge is not None]
    widest = (edges[-1] - edges[0]) / 4 if len(edges) > 1 else inf
    return all(abs(value - edge) >= min(CLEAR_SHARE * max(abs(edge), 1), widest) for edge in edges)


def _describe(field: Culprit, limit: Limit, is_state: bool, wording: Wording) -> str:
    """The middle of the incident's summary, such as "temperature is 9, above its limit of 8"."""
    name, value, bound = field.name, field.value or 0.0, field.expected or 0.0
    during = f" for {', '.join(limit.times)}" if limit.times else ""
    if is_state and not limit.average:
        now, wanted = ("true", "false") if value else ("false", "true")
        return f"{name} is {now}, but must be {wanted}{during}"
    edge = wording.exact(name, bound)
    if not limit.average:
        found = f"is {wording.exact(name, value)}"
    elif is_state or limit.above is not None:
        on = "on" if limit.above is None else f"above {wording.exact(name, limit.above)}"
        share, edge = _shortened(100 * value, 100 * bound, 2), f"{100 * bound:g}%"
        found = f"was {on} {share:g}% of the last {duration(limit.average)}"
    else:
        mean = wording.exact(name, _shortened(value, bound, 3))
        found = f"averaged {mean} over {duration(limit.average)}"
    return f"{name} {found}, {'above' if value > bound else 'below'} its limit of {edge}{during}"


def _shortened(value: float, bound: float, digits: int) -> float:
    """The value with the fewest digits, from `digits` up, that keep it on its side of the bound."""
    shorter = (float(f"{value:.{places}g}") for places in range(digits, 8))
    return next((each for each in shorter if (each - bound) * (value - bound) > 0), value)
