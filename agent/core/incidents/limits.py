"""`limit` incidents: plain configured bounds with a hold time. They need no calibration."""

from math import inf

from msgspec import UNSET, Struct

from agent.config.detection import Bounds, Limit
from agent.core.incidents import sentences
from agent.core.incidents.tracker import IncidentTracker, OpenIncident
from agent.core.liveness.interval import ReportingInterval
from agent.model.events import Culprit, Resolution
from agent.model.readings import Stamp

CLEAR_SHARE = 0.05
"""Of the bound. A value that is back inside by less may only be hovering, and has to settle."""
SETTLE_S = 600.0
SETTLE_READINGS = 5
MAX_SETTLE_S = 7200.0
FLAPS = 3
"""After this many incidents in close succession, every value has to settle."""
CLOCK_STEP_S = 3600.0
"""A step this long between two readings' times may be the clock's, and is not counted as held."""


class Breach(Struct):
    """A field that is outside its limit, or was a moment ago."""

    value: float
    time_s: float
    since_s: float
    taken_s: float
    """`time_s` on the monotonic clock: when the reading arrived, less its age."""
    heard_s: float
    outside: bool = True
    lasted_s: float = 0.0
    """On the side that it is on now, by the readings' own times."""
    due_s: float = inf
    """When it will have been on that side for long enough."""
    incidents: int = 0
    resolved_s: float = -inf


class Limits:
    """Memory: at most one Breach for each configured limit."""

    def __init__(
        self,
        limits: dict[str, Limit],
        ledger: IncidentTracker,
        breaches: dict[str, Breach],
        shift_s: float,
    ) -> None:
        self.breaches = breaches
        self._limits = limits
        self._ledger = ledger
        for breach in breaches.values():
            breach.due_s += shift_s
            breach.resolved_s += shift_s
            breach.taken_s += shift_s
            breach.heard_s += shift_s

    @property
    def due_s(self) -> float:
        return min((breach.due_s for breach in self.breaches.values()), default=inf)

    def check(self, values: dict[str, float], now: Stamp, rhythm: ReportingInterval) -> None:
        """`now.utc_s` is the reading's time, and `rhythm` has heard its arrival."""
        for name, limit in self._limits.items():
            if name in values:
                self._check(name, limit, values[name], now, rhythm)

    def fire(self, now: Stamp) -> None:
        for name, breach in self.breaches.items():
            if breach.due_s <= now.mono_s:
                self._conclude(name, breach, now)

    def forget(self, name: str, how: Resolution, time_s: float) -> None:
        self.breaches.pop(name, None)
        self._ledger.clear("limit", name, how, time_s)

    def drop_outdated(self, time_s: float) -> None:
        """End the breaches of limits that the site file has since removed or widened."""
        for name, breach in list(self.breaches.items()):
            limit = self._limits.get(name)
            if limit is None or (breach.outside and limit.holds(breach.value)):
                self.forget(name, "reconfigured", time_s)

    def _check(
        self, name: str, limit: Limit, value: float, now: Stamp, rhythm: ReportingInterval
    ) -> None:
        outside = not limit.holds(value)
        breach = self.breaches.get(name)
        if breach is None and not outside:
            return
        taken_s = now.mono_s - (rhythm.last_utc_s - now.utc_s)
        if breach is None:
            breach = Breach(value, now.utc_s, now.utc_s, taken_s, now.mono_s, outside=False)
            self.breaches[name] = breach
        # A step of the gateway's clock shows in only one of these.
        steps_s = (now.utc_s - breach.time_s, taken_s - breach.taken_s)
        if not outside and max(steps_s) < 0 and now.mono_s - breach.heard_s < SETTLE_S:
            return  # an older reading, from a backlog, is no all-clear
        breach.value, breach.time_s = value, now.utc_s
        breach.taken_s, breach.heard_s = taken_s, now.mono_s
        self._follow(name, breach, outside, min(steps_s), now, rhythm)

    def _follow(
        self,
        name: str,
        breach: Breach,
        outside: bool,
        step_s: float,
        now: Stamp,
        rhythm: ReportingInterval,
    ) -> None:
        limit = self._limits[name]
        is_open = self._ledger.holds("limit", name)
        needed_s = _settle_s(rhythm) if is_open else limit.hold
        if outside != breach.outside:
            breach.outside, breach.lasted_s = outside, 0.0
            breach.due_s = inf if outside == is_open else now.mono_s + needed_s
            if outside and not is_open:
                breach.since_s = now.utc_s
        elif 0 < step_s < CLOCK_STEP_S:
            breach.lasted_s += step_s
        if outside == is_open:
            return
        clear = not outside and breach.incidents < FLAPS and _well_inside(limit, breach.value)
        if clear or breach.lasted_s >= needed_s:
            self._conclude(name, breach, now)

    def _conclude(self, name: str, breach: Breach, now: Stamp) -> None:
        breach.due_s = inf
        if not breach.outside:
            breach.resolved_s = now.mono_s
            self._ledger.clear("limit", name, "recovered", now.utc_s, {name: breach.value})
            return
        limit = self._limits[name]
        again = now.mono_s - breach.resolved_s < SETTLE_S + limit.hold
        breach.incidents = breach.incidents + 1 if again else 1
        field = bounded(name, breach.value, limit)
        case = OpenIncident(
            "limit", "critical", sentences.limit(field), breach.since_s, [field], [name]
        )
        self._ledger.open(case, now.utc_s)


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


def _settle_s(rhythm: ReportingInterval) -> float:
    return min(max(SETTLE_S, SETTLE_READINGS * rhythm.usual_gap_s()), MAX_SETTLE_S)


def _well_inside(limit: Limit, value: float) -> bool:
    bounds = [bound for bound in (limit.min, limit.max) if bound is not None]
    widest = (bounds[-1] - bounds[0]) / 4 or inf
    return all(
        abs(value - bound) >= min(CLEAR_SHARE * max(abs(bound), 1), widest) for bound in bounds
    )
