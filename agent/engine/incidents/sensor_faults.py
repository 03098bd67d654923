"""`sensor_fault` incidents: fields that keep giving no valid value, or have stopped coming."""

from math import inf

from msgspec import Struct
from msgspec.structs import astuple

from agent.config.detection import Bounds
from agent.engine.incidents.limit_sentences import bounded
from agent.engine.incidents.limits import Limits
from agent.engine.incidents.sentences import listed
from agent.engine.incidents.tracker import Condition, IncidentTracker
from agent.engine.readings.presence import FieldPresence
from agent.engine.stored.device import StoredField
from agent.model.events import Culprit, Severity
from agent.model.readings import GatewayTime
from agent.model.views import Counts

OPENS_AT = 10.0
"""The level at which an incident opens. Each bad value adds 1."""
SLOW_OPENS_AT = 5.0
SLOW_AFTER_S = 300.0
"""A sensor that has been failing for this long needs only SLOW_OPENS_AT."""
GOOD_VALUE = 0.5
"""What a good value takes off the level, so up to a third may be bad."""
GOOD_RUN = 10
"""Good values in a row that end it. An incident needs more if the fault came and went."""
MAX_GOOD_RUN = 100


class BadValues(Struct):
    since_s: float
    began_s: float
    """`since_s` in device time."""
    level: float = 0.0
    good_run: int = 0
    bad: int = 0
    values: int = 0
    """From the first bad one to the latest."""


class SensorFaults:
    """Memory: at most one BadValues for each of the device's fields. Times are device time."""

    def __init__(
        self,
        incidents: IncidentTracker,
        presence: FieldPresence,
        limits: Limits,
        stored: dict[str, StoredField],
    ) -> None:
        self.valid: dict[str, Bounds] = {}
        self.failing = {
            name: BadValues(*field.bad_values) for name, field in stored.items() if field.bad_values
        }
        self._incidents = incidents
        self._presence = presence
        self._limits = limits

    def configure(self, valid: dict[str, Bounds], now: GatewayTime) -> None:
        """A value that a wider `valid` now accepts has not recovered."""
        self.valid = valid
        for incident in [each for each in self._incidents.current if each.kind == "sensor_fault"]:
            for field in incident.fields:
                bounds = valid.get(field.name)
                if field.value is not None and (bounds is None or bounds.holds(field.value)):
                    self.failing.pop(field.name, None)
                    self._incidents.clear("sensor_fault", field.name, "reconfigured", now)

    def stored(self, name: str) -> tuple[float, float, float, int, int, int] | None:
        return astuple(self.failing[name]) if name in self.failing else None

    def check(
        self, values: dict[str, float], faults: tuple[str, ...], now: GatewayTime, counts: Counts
    ) -> tuple[dict[str, float], tuple[str, ...]]:
        """The values that may be used, and the fields that have none."""
        bad: dict[str, float | None] = dict.fromkeys(faults)
        for name, bounds in self.valid.items():
            if name in values and not bounds.holds(values[name]):
                bad[name] = values[name]
        if bad:
            counts.faulty_values += len(bad)
            values = {name: value for name, value in values.items() if name not in bad}
        for name in [name for name in self.failing if name in values]:
            self._improve(name, values, now)
        if failed := [name for name in bad if self._worsen(name, now)]:
            fields = [bounded(name, bad[name], self.valid.get(name)) for name in failed]
            since_s = min(self.failing[name].since_s for name in failed)
            self._report(fields, self._describe(fields), since_s, now)
        return values, tuple(bad)

    def check_presence(
        self, values: dict[str, float], now: GatewayTime, *, by_exception: bool
    ) -> None:
        """After the device has been heard, with these good values."""
        incidents, presence, limited = self._incidents, self._presence, self._limits.fields
        for name in values if incidents.is_abnormal("sensor_fault") else ():
            if name not in self.failing:
                incidents.clear("sensor_fault", name, "recovered", now, values)
        for name in list(self.failing):
            if by_exception or (name in presence.states and name in limited):
                self._follow_standing_value(name, now)
        overdue = presence.overdue(limited, by_exception) if presence.absent else ()
        if missing := [name for name in overdue if not incidents.find("sensor_fault", name)]:
            missing.sort(key=lambda name: name not in limited)
            have, are = ("have", "are") if len(missing) > 1 else ("has", "is")
            since_s = min(presence.last_utc_s(name) or inf for name in missing)
            what = f"{are} no longer reported" if since_s < inf else f"{have} never been reported"
            what = f"{listed(missing)} {what}, though the device is heard"
            since_s = min(since_s, now.utc_s - presence.absent_s(missing[0]))
            self._report([Culprit(name, None, None) for name in missing], what, since_s, now)

    def _follow_standing_value(self, name: str, now: GatewayTime) -> None:
        """Where only changes are sent, a value that is not sent again still holds, good or bad."""
        if self._presence.is_absent(name, SLOW_AFTER_S):
            run = self.failing.pop(name)
            if run.good_run:
                self._incidents.clear("sensor_fault", name, "recovered", now)
            else:
                what = f"{name} has no valid value"
                self._report([Culprit(name, None, None)], what, run.since_s, now)

    def _report(self, fields: list[Culprit], what: str, since_s: float, now: GatewayTime) -> None:
        names = [field.name for field in fields]
        self._limits.expire(names, now)
        unchecked = not self._limits.fields.isdisjoint(names)
        if unchecked:
            what += ", so a limit is not being checked"
        severity: Severity = "critical" if unchecked else "warning"
        self._incidents.report(
            Condition("sensor_fault", severity, what, since_s, fields, names), now
        )

    def _describe(self, fields: list[Culprit]) -> str:
        first = fields[0]
        if len(fields) == 1 and first.value is not None:
            now = self._incidents.wording.exact(first.name, first.value)
            return f"{first.name} keeps reading outside its valid range (now {now})"
        verb = "keep" if len(fields) > 1 else "keeps"
        return f"{listed([field.name for field in fields])} {verb} giving no valid value"

    def _worsen(self, name: str, now: GatewayTime) -> bool:
        """Whether this bad value is the one that makes it an incident."""
        run = self.failing.setdefault(name, BadValues(now.utc_s, now.mono_s))
        run.bad += 1
        run.values += run.good_run + 1
        run.level, run.good_run = min(run.level + 1, OPENS_AT), 0
        opens_at = SLOW_OPENS_AT if now.mono_s - run.began_s >= SLOW_AFTER_S else OPENS_AT
        return run.level >= opens_at and not self._incidents.find("sensor_fault", name)

    def _improve(self, name: str, good: dict[str, float], now: GatewayTime) -> None:
        run = self.failing[name]
        run.level -= GOOD_VALUE
        run.good_run += 1
        if self._incidents.find("sensor_fault", name):
            # A loose contact gives runs of good values by chance, the longer the rarer it fails.
            over = run.good_run >= min(GOOD_RUN * run.values // run.bad, MAX_GOOD_RUN)
        else:
            over = run.level <= 0 or run.good_run >= GOOD_RUN
        if over:
            del self.failing[name]
            self._incidents.clear("sensor_fault", name, "recovered", now, good)
