"""A device's limits and its alarms: a `LimitCheck` for each, kept through edits and restarts."""

from collections.abc import Container, Mapping
from itertools import count
from math import inf

from msgspec import Struct
from msgspec.structs import astuple, replace

from agent.config.calendar import Calendar
from agent.config.detection import Bounds, DeviceSettings, Limit
from agent.engine import battery
from agent.engine.cadence import Cadence
from agent.engine.field import Fields
from agent.engine.incidents import IncidentTracker
from agent.engine.limit_check import LimitCheck, LimitState
from agent.engine.sample import Sample
from agent.model.clocks import NEVER, DeviceSeconds, DeviceTime
from agent.model.events import Resolution, Severity
from agent.model.readings import RATE_SUFFIX
from agent.model.views import LimitView
from agent.model.words import as_text

_ALARM = Limit(must_be=False)
"""The limit that an alarm, such as a leak, has unless the site file gives it another."""


class StoredLimit(Struct):
    """A limit as it was set, by which its state is matched with the limits of an edited file."""

    field: str
    subject: str
    limit: LimitView
    state: LimitState | None


class Limits:
    """All of one device's limits. Memory: a LimitCheck for each limit and each alarm."""

    def __init__(
        self,
        incidents: IncidentTracker,
        fields: Fields,
        stored: list[StoredLimit],
        stopped_s: float,
    ) -> None:
        """`stopped_s` is how long the agent was stopped after it stored these."""
        self.checks: list[LimitCheck] = []
        self.of_readings: dict[str, list[LimitCheck]] = {}
        """By field, the checks that compare single readings, and no average."""
        self.of_texts: dict[str, list[LimitCheck]] = {}
        """By field, the checks that compare its text."""
        self.fields: set[str] = set()
        """The fields that the limits need, by the names under which the device sends them."""
        self.rates: set[str] = set()
        """The fields whose rate has a limit."""
        self.due_s: DeviceSeconds = NEVER
        """When `advance` must next be called, if no reading comes first."""
        self._incidents = incidents
        self._fields = fields
        self._restored, self._stopped_s = stored, stopped_s
        """The first `configure` gives these to the checks."""

    def configure(self, settings: DeviceSettings, calendar: Calendar, now: DeviceTime) -> None:
        """Make the checks afresh, after the settings or the device's set of fields has changed."""
        before, fields = self._restored or self.stored(), self._fields.by_name
        limits = {name: [_ALARM] for name in fields if name in self._fields.alarms}
        limits |= {name: settings.limits_of(name) for name in settings.limits}
        self.checks = []
        self.of_readings.clear()
        self.of_texts.clear()
        for name, of_field in limits.items():
            field = fields.get(self._sent_as(name))
            cadence = field.cadence if field else Cadence()
            checks = [
                LimitCheck(name, each, calendar, cadence, self._incidents) for each in of_field
            ]
            for check in checks:
                check.is_state = name in self._fields.states or check.limit.must_be is not None
                check.condition = field.condition if field else None
            if of_field[0].is_on_text:
                self._compare_text(name, checks)
            self._carry_on(checks, [each for each in before if each.field == name], now)
            self.checks += checks
            self.of_readings[name] = [check for check in checks if not check.limit.average]
        self.fields = {self._sent_as(name) for name in limits}
        self.rates = {self._sent_as(name) for name in limits if self._sent_as(name) != name}
        self._restored, self._stopped_s = [], 0.0
        self._end_unsupported(now)
        self._update_due()

    def start_from(self, values: Mapping[str, float], now: DeviceTime) -> None:
        """Let each new limit check the value that stands, since the next may be days away."""
        for check in self.checks:
            if check.state is None and check.field in values:
                value = check.counted_as(values[check.field])
                check.start_from(LimitState(value, now.device_s), now)
        self._update_due()

    def with_texts(self, sample: Sample) -> Sample:
        """The sample with a state for each field whose text has a limit, whatever type it came as.

        The state's value has one bit for each of the field's limits that the text breaks.
        """
        reading, values = sample.reading, dict(sample.values)
        numbers, states, texts = dict(reading.values), dict(reading.states), {}
        for name in self.of_texts:
            sent = reading.texts.get(name, states.get(name, numbers.pop(name, None)))
            if sent is not None:
                text = texts[name] = sent if isinstance(sent, str) else as_text(sent)
                values[name] = self._broken_by(name, text)
                states[name] = bool(values[name])
        reading = replace(reading, values=numbers, states=states, texts=texts)
        return replace(sample, reading=reading, values=values)

    def catch_up(self, now: DeviceTime) -> None:
        """Before a buffered reading, pass the deadlines that would have come before it live."""
        for check in self.checks:
            if check.field in self._fields.known:
                check.catch_up(now)

    def check(self, sample: Sample) -> None:
        if sample.reading.texts:
            self._fields.hold_texts(sample)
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
                check.check_rate(rates[name], total.time, total.gap_s)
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

    def stored(self) -> list[StoredLimit]:
        return [StoredLimit(c.field, c.subject, c.view, c.latest) for c in self.checks]

    def views(self, only_known: bool = False) -> dict[str, list[LimitView]]:
        """The limits by field. With `only_known`, of the fields that the device has sent."""
        views: dict[str, list[LimitView]] = {}
        for check in self.checks:
            if not only_known or self._sent_as(check.field) in self._fields.known:
                views.setdefault(check.field, []).append(check.view)
        return views

    def severity(self, names: Container[str]) -> Severity:
        """How severe it is that these fields go unchecked: as severe as their severest limit."""
        checks = (check for check in self.checks if self._sent_as(check.field) in names)
        return "critical" if any(c.limit.severity == "critical" for c in checks) else "warning"

    def outside(self) -> list[str]:
        """The fields that are outside a limit now, with or without an incident."""
        return sorted({check.field for check in self.checks if check.is_outside})

    def counting_to_s(self) -> float:
        """The shortest `for` that is being counted towards an incident, or inf if there is none."""
        return min([state.fault.threshold for c in self.checks if (state := c.latest)], default=inf)

    def peaks(self) -> list[tuple[float, float]]:
        """The peak of each excursion that is no incident yet, with the bound that it broke."""
        found = []
        for check in self.checks:
            if (state := check.latest) and (excursion := state.excursion):
                low, high = check.bounds.min, check.bounds.max
                if low is not None and excursion.lowest < low:
                    found.append((excursion.lowest, low))
                if high is not None and excursion.highest > high:
                    found.append((excursion.highest, high))
        return found

    def _compare_text(self, name: str, checks: list[LimitCheck]) -> None:
        """Give each of a field's checks its bit, and compare the text that stands afresh."""
        self.of_texts[name], field = checks, self._fields.by_name.get(name)
        for place, check in enumerate(checks):
            check.is_state, check.bit = True, 1 << place
            check.text = (field and field.text) or ""
        if field and field.text is not None and field.value is not None:
            field.value = self._broken_by(name, field.text)

    def _broken_by(self, name: str, text: str) -> float:
        return float(sum(check.bit for check in self.of_texts[name] if check.limit.forbids(text)))

    def _sent_as(self, name: str) -> str:
        """A limit on `NAME per hour` needs the field NAME, unless a field has the whole name."""
        return name if name in self._fields.known else name.removesuffix(RATE_SUFFIX)

    def _update_due(self) -> None:
        self.due_s = min([check.due_s for check in self.checks], default=NEVER)

    def _carry_on(
        self, checks: list[LimitCheck], before: list[StoredLimit], now: DeviceTime
    ) -> None:
        """Let each of a field's limits go on from the earlier limit that is most like it.

        So an incident and a count outlast an edit that adds, reorders or rewords limits.
        """
        pairs = [
            (likeness, check, old)
            for check in checks
            for old in before
            if (likeness := self._likeness(check, old, now))
        ]
        new, taken = list(checks), set()
        for _, check, old in sorted(pairs, key=lambda pair: pair[0], reverse=True):
            if check in new and old.subject not in taken:
                new.remove(check)
                taken.add(old.subject)
                self._go_on(check, old, now)
        taken |= {old.subject for old in before}
        unused = (name for n in count(1) if (name := f"{checks[0].field}\n{n}") not in taken)
        for check, subject in zip(new, unused, strict=False):
            check.subject = subject

    def _go_on(self, check: LimitCheck, old: StoredLimit, now: DeviceTime) -> None:
        """What rests on a value that a wider limit takes in is dropped: an incident, or a count."""
        check.subject, state = old.subject, old.state
        if check.bit and state and bool(state.value) != check.limit.forbids(check.text):
            # The edit has changed the verdict on the text that stands.
            self._incidents.clear("limit", check.subject, "reconfigured", now)
            return
        if incident := check.incident:
            value = state.compared if state and state.compared is not None else incident.latest
            if _was_widened(old.limit, check, value):
                self._incidents.end([incident], "reconfigured", now)
        check.follow_severity(state.compared if state else None, now)
        if state and (excursion := state.excursion):
            extremes = excursion.lowest, excursion.highest
            if any(_was_widened(old.limit, check, value) for value in extremes):
                state.restart_counts()
        if state:
            check.start_from(state, now, self._stopped_s)

    def _likeness(
        self, check: LimitCheck, old: StoredLimit, now: DeviceTime
    ) -> tuple[bool, bool, bool, int] | None:
        """A sort key for how like an earlier limit this one is. None if it cannot be the same.

        An equal bound counts most, then an equal severity, then that the earlier one has an
        incident, and then the number of equal settings.
        """
        new, incident = check.view, self._incidents.find("limit", old.subject)
        if (bool(new.average_s), new.above) != (bool(old.limit.average_s), old.limit.above):
            return None
        same_texts = (new.allowed, new.forbidden) == (old.limit.allowed, old.limit.forbidden)
        if new.is_on_text != old.limit.is_on_text:
            return None
        if incident and not (same_texts or check.limit.forbids(check.text)):
            return None
        if incident and not (check.applies_at(incident.opened_s) or check.applies_at(now.utc_s)):
            return None
        sides = (incident.side,) if incident and incident.side else (-1, 1)
        bounds = [(new.bound(side), old.limit.bound(side)) for side in sides]
        if not (shared := [pair for pair in bounds if None not in pair]):
            return None
        same_settings = sum(a == b for a, b in zip(astuple(new), astuple(old.limit), strict=True))
        same_bound = same_texts and any(a == b for a, b in shared)
        return same_bound, new.severity == old.limit.severity, incident is not None, same_settings

    def _end_unsupported(self, now: DeviceTime) -> None:
        """End as `reconfigured` each incident that no limit has carried on."""
        subjects = {battery.SUBJECT, *(check.subject for check in self.checks)}
        gone = [
            each for each in self._incidents.of_kind("limit") if each.subjects[0] not in subjects
        ]
        self._incidents.end(gone, "reconfigured", now)


def _was_widened(old: LimitView, check: LimitCheck, value: float | None) -> bool:
    """Whether this value broke the limit as it was, and is inside it as it is."""
    if value is None or not check.bounds.holds(value):
        return False
    return not Bounds(old.bound(-1), old.bound(1)).holds(value)
