"""`limit` incidents: a device's configured limits, and its alarms. They need no calibration."""

from collections.abc import Container
from datetime import tzinfo
from math import inf

from agent.config.detection import DeviceSettings, Limit
from agent.engine.incidents.limit_check import Breach, LimitCheck
from agent.engine.incidents.tracker import IncidentTracker
from agent.engine.readings.clock import ReadingClock
from agent.engine.readings.counters import RATE_SUFFIX, Counter
from agent.engine.readings.fields import Fields
from agent.engine.stored import copy_as
from agent.engine.stored.device import StoredBreach
from agent.model.events import Resolution
from agent.model.readings import GatewayTime
from agent.model.views import LimitView

_ALARM = Limit(must_be=False)


class Limits:
    """Memory: a LimitCheck for each configured limit and each alarm. Times are device time."""

    def __init__(
        self, incidents: IncidentTracker, fields: Fields, stored: dict[str, StoredBreach]
    ) -> None:
        self.checks: list[LimitCheck] = []
        self.fields: set[str] = set()
        """Those that a limit needs, as they are sent."""
        self.due_s = inf
        self._incidents = incidents
        self._fields = fields
        self._rates: dict[str, Counter] = {}
        self._restored = {subject: copy_as(each, Breach) for subject, each in stored.items()}
        self._stored_counting: set[str] = set()

    def configure(self, settings: DeviceSettings, zone: tzinfo, now: GatewayTime) -> None:
        """Also when the device's fields have changed. What no limit supports any more ends."""
        breaches = self._restored | {check.subject: check.latest() for check in self.checks}
        self._restored, self.checks = {}, []
        limits = {name: [_ALARM] for name, f in self._fields.known.items() if f.kind == "alarm"}
        limits |= {name: settings.limits_of(name) for name in settings.limits}
        for name, of_field in limits.items():
            for subject, limit in zip(_subjects(name, of_field), of_field, strict=True):
                check = LimitCheck(name, subject, limit, zone, self._incidents)
                check.is_state = name in self._fields.states or limit.must_be is not None
                if breach := breaches.get(subject):
                    check.breach, check.due_s = breach, now.mono_s
                self.checks.append(check)
        self.fields = {self.sent_as(name) for name in limits}
        self._end_unsupported(now)
        self.due_s = min((check.due_s for check in self.checks), default=inf)

    def start_from(self, held: dict[str, float], now: GatewayTime) -> None:
        """A new limit judges the value that stands, since the next may be days away."""
        for check in self.checks:
            if check.breach is None and check.field in held:
                check.start_from(held[check.field], now)
                self.due_s = min(self.due_s, check.due_s)

    def sent_as(self, name: str) -> str:
        """A limit on `NAME per hour` judges the rate of NAME, unless a field has that name."""
        return name if name in self._fields.known else name.removesuffix(RATE_SUFFIX)

    def check(self, values: dict[str, float], now: GatewayTime, clock: ReadingClock) -> None:
        rates: dict[str, float | None] = {}
        for check in self.checks:
            name = check.field
            if not clock.live and name in self._fields.known:
                check.catch_up(now)
            if name in values:
                check.take(values[name], now, clock)
            elif (counted := self.sent_as(name)) in values:
                if name not in rates:
                    rates[name] = self._rate(counted, values[counted], now, clock)
                if (rate := rates[name]) is not None:
                    check.take_rate(rate, now)
        self.due_s = min(check.due_s for check in self.checks)

    def advance(self, now: GatewayTime) -> None:
        for check in self.checks:
            if check.due_s <= now.mono_s:
                check.advance(now)
        self.due_s = min((check.due_s for check in self.checks), default=inf)

    def expire(self, names: Container[str], now: GatewayTime) -> None:
        """The last values of these fields no longer stand."""
        for check in self.checks:
            if check.field in names:
                check.expire(now)

    def await_reading(self, now: GatewayTime) -> None:
        """No open incident resolves before a new reading. Others may still open.

        A compressor that reports on change falls silent just when it never rests.
        """
        for check in self.checks:
            if check.incident:
                check.expire(now)

    def forget(self, name: str, how: Resolution, now: GatewayTime) -> None:
        """The field is no longer read."""
        self._rates.pop(name, None)
        for check in self.checks:
            if self.sent_as(check.field) == name:
                check.reset()
                self._incidents.clear("limit", check.subject, how, now)

    def stored(self) -> dict[str, StoredBreach]:
        self._stored_counting = self._counting()
        breaches = ((check.subject, check.latest()) for check in self.checks)
        return {subject: copy_as(breach, StoredBreach) for subject, breach in breaches if breach}

    def unsaved(self) -> tuple[bool, bool]:
        """Whether a count that is stored has stopped, and whether one has begun that is not."""
        counting = self._counting()
        return not self._stored_counting <= counting, not counting <= self._stored_counting

    def views(self) -> dict[str, list[LimitView]]:
        views: dict[str, list[LimitView]] = {}
        for check in self.checks:
            limit = check.limit
            times = float(limit.hold), float(limit.average or 0), ", ".join(limit.times)
            view = LimitView(limit.min, limit.max, limit.must_be, limit.above, *times)
            views.setdefault(check.field, []).append(view)
        return views

    def note_stored(self) -> None:
        """The breaches were read from a record, so that record has them."""
        self._stored_counting = self._counting()

    def _counting(self) -> set[str]:
        return {check.subject for check in self.checks if check.is_counting}

    def _rate(self, name: str, total: float, now: GatewayTime, clock: ReadingClock) -> float | None:
        if name not in self._rates or clock.jumped:
            self._rates[name] = Counter(total, now.mono_s)
            return None
        counter = self._rates[name]
        fell, rate = total < counter.value, counter.rate(total, now.mono_s)
        # A meter that starts up may say 0 once, and its return to the total is no flow.
        counter.skips = fell
        return rate

    def _end_unsupported(self, now: GatewayTime) -> None:
        """A limit that was removed, or widened so that the value is inside, is `reconfigured`."""
        checks = {check.subject: check for check in self.checks}
        for incident in [each for each in self._incidents.current if each.kind == "limit"]:
            check, was = checks.get(incident.subjects[0]), incident.fields[0]
            judged = check.breach.judged if check and check.breach else None
            judged = incident.latest if judged is None else judged
            if check and judged is not None and check.bounds.holds(judged):
                too_high = isinstance(was.high, float) and judged > was.high
                if too_high or (isinstance(was.low, float) and judged < was.low):
                    check.reset()
                    check = None
            if check is None:
                self._incidents.end([incident], "reconfigured", now, None)


def _subjects(name: str, limits: list[Limit]) -> list[str]:
    """What each limit's incident is known by. It outlasts a change of its numbers or its place."""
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
