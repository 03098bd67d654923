"""One device's baselines: it feeds them, stores them, and has the tracker follow their evidence."""

import zlib
from collections.abc import Callable, Container, Iterable, Mapping
from fnmatch import fnmatchcase
from math import inf
from typing import Protocol

from msgspec import UNSET
from msgspec.structs import replace

from agent.config.calendar import Calendar
from agent.config.detection import DeviceSettings
from agent.config.site import Site
from agent.detect.baseline.field import Baseline, FieldBaseline
from agent.detect.baseline.hours import PAST_DAYS
from agent.detect.baseline.parameters import Parameters
from agent.detect.baseline.seasonal import Day
from agent.engine import anomaly_incidents
from agent.engine.calendar import kinds_of_days, local_hour
from agent.engine.incidents import IncidentTracker, OpenIncident
from agent.engine.neighbours import Neighbours
from agent.model.aggregates import Aggregate
from agent.model.arrays import pack, unpack
from agent.model.clocks import DAY_S, DeviceTime, GatewayTime, UtcSeconds
from agent.model.events import LEARNED, Incident
from agent.model.readings import RATE_SUFFIX
from agent.model.text import count
from agent.model.views import Band

MARGINS = {"low": 1.6, "normal": 1.0, "high": 0.65}
"""What each `sensitivity` multiplies the widths by."""
STAGES = {"daily pattern": 7, "slow wear": 9, "weekly pattern": 14}
"""The days of readings after which a baseline knows each of these."""


class Models(Protocol):
    """What the baselines need of the device's other models. `AlertModels` explains each."""

    def window_readings(
        self, only: str | None = None
    ) -> Iterable[tuple[float, dict[str, float]]]: ...
    def adopt(self, since_s: UtcSeconds) -> None: ...


class Anomalies:
    """Memory: a FieldBaseline for each number and state."""

    def __init__(
        self,
        incidents: IncidentTracker,
        neighbours: Neighbours,
        models: Models,
        time_at: Callable[[GatewayTime], DeviceTime],
    ) -> None:
        """`configure` must be called next."""
        self.name, self.incidents = incidents.wording.device, incidents
        self.settings = DeviceSettings()
        self.fields: dict[str, FieldBaseline] = {}
        self.parameters = Parameters()
        self.is_abnormal = False
        """A field has a fault, whether or not an incident of this device covers it."""
        self.lacks_history = False
        """The device comes from a release whose baseline cannot be used, and awaits `recall`."""
        self._neighbours, self._models, self._time_at = neighbours, models, time_at
        self._calendar = Calendar()
        self._lacks_readings = False
        self._is_resumed = False
        self._has_pending = False

    # Settings and state

    def configure(self, site: Site, settings: DeviceSettings) -> None:
        self._neighbours.remove(self)
        self.settings, detect = settings, settings.detect
        self.parameters = Parameters(detect.calibration.readings, MARGINS[detect.sensitivity])
        self._calendar = site.calendar(settings)
        self._set_fields({name: each.state for name, each in self.fields.items()})

    def restore(self, stored: bytes | None) -> None:
        """Take stored baselines in place of all. None is that of an earlier release.

        A baseline is then learned from the latest readings, but only when it is first needed, so
        that the start stays quick.
        """
        self._lacks_readings = self.lacks_history = stored is None
        self._is_resumed = False
        self._set_fields(unpack(zlib.decompress(stored), dict[str, Baseline]) if stored else {})

    def start_afresh(self) -> None:
        self.restore(b"")

    def stored(self) -> bytes | None:
        if self._lacks_readings:
            return None
        return zlib.compress(pack({name: each.state for name, each in self.fields.items()}), 1)

    def keep_others(self, earlier: dict[str, FieldBaseline]) -> None:
        """Take back the earlier baselines of the fields that the present ones lack."""
        self._set_fields({name: each.state for name, each in (earlier | self.fields).items()})

    def drop(self, name: str) -> None:
        if name in self.fields:
            self._neighbours.remove(self)
            del self.fields[name]
            self._neighbours.add(self)

    def abandon_faults(self) -> None:
        """The device is no longer watched, so its evidence must open nothing more."""
        for each in self.fields.values():
            each.abandon_fault()

    def leave(self, now: GatewayTime) -> None:
        """The device is removed, so it is nobody's neighbour, and no part of another's incident."""
        others = {n: each for n, each in self._neighbours.machine(self).items() if each is not self}
        self._set_fields({})
        self._neighbours.remove(self)
        anomaly_incidents.follow(others, self, self.time_at(now), now, {})

    def recall(self, quarters: Mapping[str, Iterable[Aggregate]]) -> None:
        """Learn each field's hours from its stored history."""
        self._learn_past_readings()
        self.lacks_history = False
        for name, each in quarters.items():
            if baseline := self.fields.get(name):
                baseline.recall(each, self._abnormal_since_s())

    # Readings and time

    def observe(
        self, numbers: dict[str, float], states: Iterable[str], time_s: float, *, learn: bool
    ) -> None:
        """Take a joined reading. Without `learn` it is checked, but teaches nothing."""
        if not self._is_resumed:
            self._resume()
        fields = self.fields
        for name, value in numbers.items():
            baseline = fields.get(name) or self._add(name, value, time_s)
            baseline.add_reading(value, time_s, learn)
            if baseline.state.fault or baseline.state.rest:
                self.is_abnormal = True
        for name in states:
            if name not in fields:
                self._add(name, None, time_s)

    def add_aggregate(self, part: Aggregate, is_last: bool, is_backlog: bool) -> None:
        """Take a part of a quarter of an hour. That of a backlog is learned, but not checked."""
        if baseline := self.fields.get(part.field):
            check = not (is_backlog or baseline.is_context)
            baseline.add_part(part, is_last, not self.incidents.muted, check)
            self._has_pending |= bool(baseline.state.pending)

    def check(self, values: dict[str, float], when: DeviceTime, now: GatewayTime) -> None:
        """Check the quarters that are ready, and bring the incidents in line with the evidence."""
        if was_pending := self._has_pending:
            if not self._is_resumed:
                self._resume()
            for each in self.fields.values():
                each.check_quarters()
            self._has_pending = any(each.state.pending for each in self.fields.values())
        has_incident = self.incidents.current and self.incidents.of_kind(*LEARNED)
        if self.is_abnormal or was_pending or has_incident:
            anomaly_incidents.follow(self._neighbours.machine(self), self, when, now, values)
            self.is_abnormal = any(each.state.fault for each in self.fields.values())

    def accept(self, incident: OpenIncident) -> None:
        """An operator has called this incident normal, so its present fault is adopted."""
        if not self._is_resumed:
            self._resume()
        anomaly_incidents.accept(self._neighbours.machine(self), self, incident)

    def call_normal(self, incidents: Container[str], time_s: UtcSeconds) -> set[str]:
        """Keep quiet the like of these incidents, ended or not. Returns those that it remembers."""
        found: set[str] = set()
        for each in self.fields.values():
            found |= each.call_normal(incidents, time_s, anomaly_incidents.CALLED_NORMAL_S)
        if found:
            self.incidents.note_models_changed()
        return found

    # What the baselines and the neighbours ask

    def hour(self, time_s: float) -> int:
        return local_hour(self._calendar, time_s)

    def day(self, number: int, name: str) -> Day:
        predictors = self._neighbours.predictors(self, self.fields[name], number)
        return Day(number, kinds_of_days(self._calendar, number), *predictors)

    def fault_days(self, today: int) -> int:
        days = {day for each in self.fields.values() for day in each.state.fault_days}
        return sum(0 <= today - day <= PAST_DAYS for day in days)

    def time_at(self, now: GatewayTime) -> DeviceTime:
        return self._time_at(now)

    def past_of(self, name: str) -> list[tuple[float, float]]:
        """The UTC time and the value of each of a field's latest readings, oldest first."""
        past = self._models.window_readings(name)
        return [(time_s, values[name]) for time_s, values in past if name in values]

    def on_adoption(self, since_s: UtcSeconds) -> None:
        """A change that began at this time is the new normal, for the other models too."""
        self._models.adopt(since_s)

    # What the status shows

    def progress(self, name: str) -> float:
        """How far the calibration of a number has come, from 0 to 1."""
        if self._lacks_readings:
            return 1.0
        return self.fields[name].progress if name in self.fields else 0.0

    def band(self, name: str, time_s: float) -> Band | None:
        return self.fields[name].band(time_s) if name in self.fields else None

    def bands(self, time_s: float) -> dict[str, Band]:
        """Each field's usual range at this time, which must be about now."""
        self._learn_past_readings()
        return {name: band for name in self.fields if (band := self.band(name, time_s))}

    def learning(self) -> str:
        """Such as `knows ranges, daily pattern; slow wear in 2 days; weekly pattern in 7 days`."""
        ready = [
            each for each in self.fields.values() if each.progress >= 1 and each.state.readings
        ]
        if not ready:
            return ""
        days = max(each.state.hours.closed_s - each.state.first_s for each in ready) / DAY_S
        waits = {stage: -int((max(days, 0) - needed) // 1) for stage, needed in STAGES.items()}
        known = ["ranges", *(stage for stage, wait in waits.items() if wait <= 0)]
        if "weekly pattern" in known:
            known.remove("daily pattern")
        to_come = [f"{stage} in {count(wait, 'day')}" for stage, wait in waits.items() if wait > 0]
        return "; ".join([f"knows {', '.join(known)}", *to_come])

    def compared_with(self) -> str:
        return self._neighbours.describe(self)

    def incidents_elsewhere(self, now: GatewayTime) -> list[Incident]:
        """The open incidents of its asset's other devices that a field of this one is part of."""
        if not self.is_abnormal:
            return []
        others = (each for each in self._neighbours.machine(self).values() if each is not self)
        return [
            replace(incident, fields=fields)
            for each in others
            for incident in each.incidents.open_incidents(each.time_at(now))
            if (fields := each.incidents.fields_of(incident.incident))
            and any(self.name == field.device for field in fields)
        ]

    def _add(self, name: str, value: float | None, time_s: float) -> FieldBaseline:
        self._neighbours.remove(self)
        self.fields[name] = self._baseline(name, Baseline.new(value, time_s, self.parameters))
        self._neighbours.add(self)
        return self.fields[name]

    def _set_fields(self, states: dict[str, Baseline]) -> None:
        self._neighbours.remove(self)
        self.fields = {name: self._baseline(name, state) for name, state in states.items()}
        self._neighbours.add(self)
        self._has_pending = any(state.pending for state in states.values())
        self.is_abnormal = any(state.fault for state in states.values())

    def _baseline(self, name: str, state: Baseline) -> FieldBaseline:
        names = name, name.removesuffix(RATE_SUFFIX)
        is_context = any(
            fnmatchcase(each, glob) for glob in self.settings.context for each in names
        )
        can_stick = not name.endswith(RATE_SUFFIX)
        return FieldBaseline(name, state, self, self.parameters, is_context, can_stick)

    def _abnormal_since_s(self) -> float:
        return min((each.since.utc_s for each in self.incidents.of_kind(*LEARNED)), default=inf)

    def _learn_past_readings(self) -> None:
        """If no baseline was stored, learn one from the readings before any open incident."""
        if self._lacks_readings:
            self._lacks_readings, until_s = False, self._abnormal_since_s()
            past = [each for each in self._models.window_readings() if each[0] < until_s]
            for name in {name: None for _, values in past for name in values}:
                readings = [(time_s, values[name]) for time_s, values in past if name in values]
                self._add(name, readings[0][1], readings[0][0]).recall_readings(readings)

    def _resume(self) -> None:
        """Go on with each incident that the baselines do not know, as after an upgrade."""
        self._learn_past_readings()
        self._is_resumed = True
        for incident in self.incidents.of_kind(*LEARNED):
            since_s = incident.since.utc_s
            for each in incident.fields:
                if each.name not in incident.abnormal or each.device not in (UNSET, self.name):
                    continue
                value = each.value or 0.0
                baseline = self.fields.get(each.name) or self._add(each.name, value, since_s)
                if incident.kind == "stuck":
                    baseline.resume_stuck(value)
                elif not (baseline.state.fault or each.low is UNSET or each.high is UNSET):
                    baseline.resume(each.low, each.high, value, since_s)
