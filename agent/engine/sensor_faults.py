"""`sensor_fault` incidents: fields that keep giving no valid value, or have stopped coming."""

from collections.abc import Container
from math import inf

from msgspec.structs import replace

from agent.config.detection import Bounds
from agent.engine import limit_wording
from agent.engine.aggregates import Aggregates
from agent.engine.cadence import MIN_ALLOWANCE_S
from agent.engine.excursion import Excursion, side_of
from agent.engine.field import BadValues, Field, Fields
from agent.engine.incidents import IncidentTracker, OpenIncident
from agent.engine.limits import Limits
from agent.engine.sample import Sample
from agent.engine.wording import listed
from agent.model.clocks import DAY_S, NEVER, DeviceSeconds, DeviceTime, UtcSeconds
from agent.model.events import Culprit
from agent.model.views import Counts

BAD_VALUES = 10.0
"""The debounce's level at which an incident opens. Each bad value adds 1."""
SLOW_AFTER_S = 300.0
"""For a sensor that has been failing for this long, SLOW_BAD_VALUES are enough."""
SLOW_BAD_VALUES = 5.0
GOOD_VALUE = 0.5
"""What a good value takes off the level, so that up to a third of the values may be bad."""
GOOD_RUN = 10
"""This many good values in a row end a stretch of bad ones. If good and bad values alternated, an
open incident needs proportionally more, up to MAX_GOOD_RUN."""
MAX_GOOD_RUN = 100

NEXT_VALUE_GAPS = 1.5
MAX_STANDING_S = 1800.0
"""Where only changes are sent, one value decides once it has stood for SLOW_AFTER_S. A field that
is in every message may be polled, so its next value is awaited for NEXT_VALUE_GAPS, up to this."""

MISSED_MESSAGES = 3
"""A field is not missing before this many of its device's messages have lacked it."""
KNOWN_GAPS = 10
"""A field's cadence is trusted after this many gaps."""
KNOWN_GAPS_WITH_LIMIT = 2
"""A field that has a limit is watched sooner: after this many gaps."""
IRREGULAR_ABSENCE_S = DAY_S
"""How long a field may be absent if its cadence does not say when it is due."""


class SensorFaults:
    """Checks one device's fields. What it learns of each is kept in that Field."""

    def __init__(
        self,
        incidents: IncidentTracker,
        fields: Fields,
        limits: Limits,
        aggregates: Aggregates,
        counts: Counts,
    ) -> None:
        stretches = filter(None, (field.bad_values for field in fields.by_name.values()))
        self.due_s: DeviceSeconds = min((each.stands_s for each in stretches), default=NEVER)
        """When `advance` must next be called."""
        self._valid: dict[str, Bounds] = {}
        self._incidents = incidents
        self._fields = fields
        self._limits = limits
        self._aggregates = aggregates
        self._counts = counts

    def configure(self, valid: dict[str, Bounds], now: DeviceTime) -> None:
        """A value that a wider `valid` now accepts has not recovered: it is `reconfigured`."""
        self._valid = valid
        for incident in self._incidents.of_kind("sensor_fault"):
            for culprit in incident.fields:
                bounds = valid.get(culprit.name)
                if culprit.value is not None and (bounds is None or bounds.holds(culprit.value)):
                    if field := self._fields.by_name.get(culprit.name):
                        field.bad_values = None
                    self._incidents.clear("sensor_fault", culprit.name, "reconfigured", now)

    def is_valid(self, name: str, value: float) -> bool:
        return name not in self._valid or self._valid[name].holds(value)

    def validate(self, sample: Sample) -> Sample:
        """Count each field's good or bad value. Returns the sample with only the good ones."""
        fields, values, now = self._fields.by_name, sample.values, sample.time
        bad: dict[str, float | None] = dict.fromkeys(sample.faults) if sample.faults else {}
        for name, bounds in self._valid.items():
            if name in values and not bounds.holds(values[name]):
                bad[name] = values[name]
        if bad:
            self._counts.faulty_values += len(bad)
            values = {name: value for name, value in values.items() if name not in bad}
            sample = replace(sample, values=values, faults=tuple(bad))
            if not sample.is_late:
                self._aggregates.expire(bad, now)
        for name in values:
            if stretch := fields[name].bad_values:
                self._count_good(name, stretch, sample)
        if bad and (failed := [name for name in bad if self._count_bad(name, bad[name], now)]):
            self._report_bad({name: bad[name] for name in failed}, now)
        return sample

    def advance(self, now: DeviceTime, standing: Container[str]) -> None:
        """No value has come. In the `standing` fields, the last one still holds, good or bad."""
        if now.device_s < self.due_s:
            return
        failed, self.due_s = {}, NEVER
        for name, field in self._fields.by_name.items():
            if not (stretch := field.bad_values) or name not in standing:
                continue
            if stretch.stands_s > now.device_s:
                self.due_s = min(self.due_s, stretch.stands_s)
            elif stretch.good_run:
                field.bad_values = None
                self._incidents.clear("sensor_fault", name, "recovered", now, until=stretch.until)
            elif not self._incidents.find("sensor_fault", name):
                failed[name], field.bad_values = stretch.excursion, None
        if names := sorted(failed, key=lambda name: name not in self._limits.fields):
            what = f"{listed(names)} {'have' if len(names) > 1 else 'has'} no valid value"
            self._report([Culprit(name, None, None) for name in names], what, failed[names[0]], now)

    def check_presence(self, sample: Sample, by_exception: bool) -> None:
        """Clear the fields that are back, and report those that the device has stopped sending.

        `by_exception` says that the device may be sending only what has changed.
        """
        incidents, fields, limited = self._incidents, self._fields, self._limits.fields
        if incidents.is_abnormal("sensor_fault"):
            for name in sample.values:
                if not fields.by_name[name].bad_values:
                    incidents.clear("sensor_fault", name, "recovered", sample.time, sample.values)
        missing = []
        for name in fields.absent:
            field = fields.by_name[name]
            if field.bad_values:
                # The deadline may have passed unused while the device was silent.
                self.due_s = min(self.due_s, field.bad_values.stands_s)
            if field.missed < MISSED_MESSAGES or field.absent_s <= MIN_ALLOWANCE_S:
                continue
            if field.absent_s > self._allowed_absence_s(name, field, sample, by_exception):
                field.is_missing = True
                if not incidents.find("sensor_fault", name):
                    missing.append(name)
        if missing:
            self._report_missing(sorted(missing, key=lambda name: name not in limited), sample.time)

    def _count_bad(self, name: str, value: float | None, now: DeviceTime) -> bool:
        """Count a bad value. Returns whether it is the one that makes an incident."""
        field = self._fields.by_name[name]
        stretch = field.bad_values or BadValues(Excursion(now))
        field.bad_values, debounce = stretch, stretch.debounce
        self._let_stand(field, stretch, now)
        stretch.bad += 1
        stretch.values += stretch.good_run + 1
        stretch.good_run, stretch.until = 0, None
        if value is not None:
            stretch.excursion = stretch.excursion.including(value)
        is_slow = now.device_s - stretch.excursion.since.device_s >= SLOW_AFTER_S
        debounce.threshold = SLOW_BAD_VALUES if is_slow else BAD_VALUES
        debounce.count(1, ceiling=BAD_VALUES)
        incident = self._incidents.find("sensor_fault", name)
        if incident and incident.fields[0].name == name:
            incident.measure(value)
        return debounce.is_reached and not incident

    def _count_good(self, name: str, stretch: BadValues, sample: Sample) -> None:
        stretch.debounce.count(-GOOD_VALUE)
        self._let_stand(self._fields.by_name[name], stretch, sample.time)
        stretch.good_run += 1
        stretch.until = stretch.until or sample.time
        if self._incidents.find("sensor_fault", name):
            # A loose contact gives runs of good values by chance, the longer the rarer it fails.
            needed = min(GOOD_RUN * stretch.values // stretch.bad, MAX_GOOD_RUN)
            is_over = stretch.good_run >= needed
        else:
            is_over = not stretch.debounce.level or stretch.good_run >= GOOD_RUN
        if is_over:
            self._fields.by_name[name].bad_values = None
            now, values = sample.time, sample.values
            self._incidents.clear("sensor_fault", name, "recovered", now, values, stretch.until)

    def _let_stand(self, field: Field, stretch: BadValues, now: DeviceTime) -> None:
        """Set the time at which this value decides, if no other has come by then."""
        next_s = NEXT_VALUE_GAPS * field.cadence.usual_s() if field.always_comes else 0.0
        stretch.stands_s = now.device_s + min(max(next_s, SLOW_AFTER_S), MAX_STANDING_S)
        self.due_s = min(self.due_s, stretch.stands_s)

    def _allowed_absence_s(
        self, name: str, field: Field, sample: Sample, by_exception: bool
    ) -> float:
        """How long the device may go on without this field, which `sample` lacks."""
        cadence, is_state = field.cadence, name in self._fields.states
        has_limit, gaps = name in self._limits.fields, len(cadence.gaps_s)
        if by_exception:
            # A tag that has been in every message is taken to be polled, if a limit depends on it.
            is_polled = has_limit and field.always_comes and gaps >= KNOWN_GAPS
            return cadence.allowance_s() if is_polled else inf
        if is_state and not (has_limit or field.always_comes):
            # The state may be sent only when it changes, however evenly it has so far.
            return inf
        has_fields = len(self._fields.absent) < len(self._fields.by_name)
        is_known = gaps >= (KNOWN_GAPS_WITH_LIMIT if has_limit else KNOWN_GAPS)
        if is_known and ((field.always_comes and has_fields) or cadence.is_even()):
            # A field of a logger's uploads is not expected in its live messages, nor the reverse.
            belongs_here = field.came_live == sample.is_live
            return cadence.allowance_s() if belongs_here else IRREGULAR_ABSENCE_S
        # A number with a limit must come some time. A state may rest for months.
        if has_limit and not is_state:
            return max(cadence.allowance_s(), IRREGULAR_ABSENCE_S)
        return inf

    def _report_missing(self, names: list[str], now: DeviceTime) -> None:
        fields = [self._fields.by_name[name] for name in names]
        have, are = ("have", "are") if len(names) > 1 else ("has", "is")
        heard_s: UtcSeconds = min(field.heard_s or NEVER for field in fields)
        what = f"{are} no longer reported" if heard_s < NEVER else f"{have} never been reported"
        what = f"{listed(names)} {what}, though the device is heard"
        times = [field.joined.time for field in fields if field.joined]
        times.append(now.moved_to(now.device_s - fields[0].absent_s))
        since = min(times, key=lambda time: time.device_s)
        self._aggregates.expire(names, now)
        self._report([Culprit(name, None, None) for name in names], what, Excursion(since), now)

    def _report_bad(self, bad: dict[str, float | None], now: DeviceTime) -> None:
        """Report these fields, with their latest values. The first gives the incident's peak."""
        culprits = [
            limit_wording.culprit(name, x, self._valid.get(name)) for name, x in bad.items()
        ]
        stretches = (self._fields.by_name[name].bad_values for name in bad)
        excursions = [stretch.excursion for stretch in stretches if stretch]
        since = min((each.since for each in excursions), key=lambda time: time.device_s)
        self._report(
            culprits, self._describe_bad(culprits), replace(excursions[0], since=since), now
        )

    def _describe_bad(self, culprits: list[Culprit]) -> str:
        first = culprits[0]
        if len(culprits) == 1 and first.value is not None:
            now = self._incidents.wording.exact(first.name, first.value)
            return f"{first.name} keeps reading outside its valid range (now {now})"
        verb = "keep" if len(culprits) > 1 else "keeps"
        return f"{listed([each.name for each in culprits])} {verb} giving no valid value"

    def _report(
        self, culprits: list[Culprit], what: str, excursion: Excursion, now: DeviceTime
    ) -> None:
        names = [each.name for each in culprits]
        self._limits.expire(names, now)
        severity = self._limits.severity(names)
        if not self._limits.fields.isdisjoint(names):
            what = f"{what}, so a limit is not being checked"
        value, bounds = culprits[0].value, self._valid.get(names[0])
        side = side_of(value, bounds) if bounds and value is not None else 0
        since, peak = excursion.since, excursion.peak(side)
        fault = OpenIncident("sensor_fault", severity, what, since, culprits, names, side, peak)
        self._incidents.report(fault, now)
