"""`anomaly` and `stuck` incidents: the baseline detector's findings, reported to the tracker.

The subjects of such an incident are the names of its fields.
"""

from collections.abc import Callable, Iterable
from math import inf, isclose

from msgspec import UNSET

from agent.config.detection import Detect
from agent.detect.baseline import progress
from agent.detect.baseline.detector import Change, Detector
from agent.detect.baseline.state import Baseline, Cusum
from agent.engine import anomaly_wording, change_points
from agent.engine.excursion import Side
from agent.engine.incidents import IncidentTracker, OpenIncident
from agent.model.aggregates import Aggregate
from agent.model.arrays import pack, unpack
from agent.model.clocks import DeviceTime, UtcSeconds
from agent.model.events import LEARNED, Culprit
from agent.model.views import Band

PastReadings = Callable[[], Iterable[tuple[float, dict[str, float]]]]
"""Gives the UTC time and the values of each of a device's latest readings, oldest first."""


class Anomalies:
    """One device's baseline detector, and the incidents that follow from what it finds."""

    def __init__(self, detect: Detect, incidents: IncidentTracker, past: PastReadings) -> None:
        self._incidents = incidents
        self._detect = detect
        self._past = past
        self._detector = self._new_detector(None)
        self._lacks_baseline = False
        self._unchecked_s = -inf
        """The time of the last reading that a mute kept from the detector."""
        self._is_reconciled = False

    def restore(self, stored: bytes | None) -> None:
        """State of format 1 has no stored baseline. One is then learned from the past readings.

        That happens only when the baseline is first needed, so that the start stays quick.
        """
        self._lacks_baseline = not stored
        if stored:
            self._detector = self._new_detector(unpack(stored, Baseline))

    def keep_others(self, earlier: "Anomalies") -> None:
        """Keep what an earlier baseline has learned of the fields that this one lacks."""
        self._detector.fields |= earlier._detector.fields | self._detector.fields

    def progress(self, name: str) -> float:
        """How far the calibration of a number has come, from 0 to 1."""
        if self._lacks_baseline:
            return 1.0
        monitor = self._detector.fields.get(name)
        return min(monitor.state.count / self._detect.calibration.readings, 1.0) if monitor else 0.0

    def stored(self) -> bytes | None:
        return None if self._lacks_baseline else pack(self._detector.state())

    def observe(
        self, numbers: dict[str, float], states: dict[str, float], now: DeviceTime, *, learn: bool
    ) -> UtcSeconds | None:
        """Check a joined reading. Without `learn`, it teaches nothing and opens nothing.

        If this makes an anomaly be adopted as the new normal, returns when that anomaly began.
        """
        if not self._is_reconciled:
            self._reconcile(now.utc_s)
        adopted_since_s = None
        if not learn:
            self._unchecked_s = now.utc_s
        for change in self._detector.observe(numbers, states, now.utc_s) if learn else ():
            ended = self._apply(change, numbers | states, now)
            if ended and (ended.kind, ended.ending) == ("anomaly", "adopted"):
                adopted_since_s = ended.since.utc_s
        for incident in self._incidents.current:
            if incident.kind in LEARNED and incident.abnormal:
                incident.measure(numbers.get(incident.fields[0].name))
        return adopted_since_s

    def add_usual_range(self, aggregate: Aggregate) -> None:
        """Give the aggregate the range that was usual for its field in its quarter of an hour."""
        monitor = self._detector.fields.get(aggregate.field)
        if monitor and (band := monitor.band(aggregate.start_s)):
            aggregate.low, aggregate.high = band

    def accept(self, incident: OpenIncident) -> None:
        """An operator has called this incident normal, so its like must open no other."""
        if not self._is_reconciled:
            self._reconcile(incident.since.utc_s)
        for name in incident.subjects:
            self._detector.accept(name)

    def drop(self, name: str) -> None:
        self._detector.drop(name)

    def bands(self) -> dict[str, Band]:
        """Each field's usual range now."""
        self._learn_past()
        fields = self._detector.fields
        return {name: band for name, f in fields.items() if (band := f.band(f.state.time_s))}

    def learning(self) -> str:
        """What has been learned, and what is still to come, in words for the status."""
        return progress.describe(self._detector, self._detect.calibration.readings)

    def _learn_past(self) -> None:
        """If no baseline was stored, learn one from the readings before any open incident."""
        lacks_baseline, self._lacks_baseline = self._lacks_baseline, False
        until_s = min((i.since.utc_s for i in self._incidents.of_kind(*LEARNED)), default=inf)
        for time_s, values in self._past() if lacks_baseline else ():
            if time_s < until_s:
                self._detector.observe(values, {}, time_s)

    def _reconcile(self, time_s: float) -> None:
        """Make the detector agree with the tracker on what is open.

        After a kill, the detector's stored state may be older or newer than the tracker's.
        """
        self._learn_past()
        self._is_reconciled, detector, incidents = True, self._detector, self._incidents
        for name, monitor in detector.fields.items():
            if monitor.state.alarm and not incidents.find("anomaly", name):
                monitor.end_alarm()
            if not incidents.find("stuck", name):
                monitor.state.repeats.stuck = False
        for incident in incidents.current:
            for field in (each for each in incident.fields if each.name in incident.abnormal):
                if incident.kind == "stuck":
                    detector.resume_stuck(field.name, field.value or 0.0, time_s)
                elif incident.kind == "anomaly":
                    detector.resume_anomaly(field.name, _chart_of(field, incident, time_s), time_s)

    def _apply(
        self, change: Change, values: dict[str, float], now: DeviceTime
    ) -> OpenIncident | None:
        """Tell the tracker of a change. Returns the incident that this resolves, if any."""
        name, wording, incidents = change.names[0], self._incidents.wording, self._incidents
        if change.state != "abnormal":
            until = self._until(change, now)
            return incidents.clear(change.kind, name, change.state, now, values, until)
        side: Side = 0
        if change.kind == "stuck":
            fields, since_s = [Culprit(name, values[name], None)], change.time_s
            what = f"{name} is stuck at {wording.exact(name, values[name])}"
            peak: float | None = values[name]
        else:
            fields = anomaly_wording.culprits(change.findings, values)
            what = anomaly_wording.describe(change.findings, fields[0], wording)
            readings = [
                *self._past_of(name),
                *([(now.utc_s, values[name])] if name in values else []),
            ]
            side = change_points.abnormal_side(fields[0])
            since_s, peak = change_points.onset(readings, fields[0], change.time_s)
        since = _at(since_s, now)
        incidents.report(
            OpenIncident(change.kind, "warning", what, since, fields, [*change.names], side, peak),
            now,
        )
        return None

    def _until(self, change: Change, now: DeviceTime) -> DeviceTime:
        """When the field came back that the detector no longer finds abnormal."""
        name = change.names[0]
        incident = self._incidents.find(change.kind, name)
        culprits = [each for each in incident.fields if each.name == name] if incident else []
        if not (incident and culprits):
            return now
        since = incident.since
        readings = [each for each in self._past_of(name) if each[0] >= since.utc_s]
        if change.kind == "stuck":
            moved = (t for t, value in readings if not isclose(value, culprits[0].value or 0.0))
            until_s = next(moved, now.utc_s)
        else:
            abnormal_s = max(change.time_s or now.utc_s, self._unchecked_s)
            until_s = change_points.end(readings, culprits[0], abnormal_s)
        until = _at(until_s, now)
        # If that is no later than the beginning, the clock has been set since the fault ended.
        return (
            until
            if until.device_s > since.device_s
            else since.moved_to(since.device_s + (until_s - since.utc_s))
        )

    def _past_of(self, name: str) -> list[tuple[float, float]]:
        return [(time_s, values[name]) for time_s, values in self._past() if name in values]

    def _new_detector(self, saved: Baseline | None) -> Detector:
        detect, zone = self._detect, self._incidents.wording.zone
        return Detector(detect.calibration.readings, detect.sensitivity, zone, saved)


def _at(utc_s: float, now: DeviceTime) -> DeviceTime:
    """A moment that the detector knows only by its UTC, and that is no later than now."""
    utc_s = min(utc_s, now.utc_s)
    return DeviceTime(now.device_s - (float(now.utc_s) - utc_s), UtcSeconds(utc_s))


def _chart_of(field: Culprit, incident: OpenIncident, time_s: float) -> Cusum:
    """A control chart that is signalling, against the usual range that the incident quotes."""
    low = -inf if field.low is UNSET else field.low
    high = inf if field.high is UNSET else field.high
    value = field.value or 0.0
    since_s = incident.since.utc_s
    chart = Cusum(1 if value > high else -1, since_s, value, low, high, since_s)
    chart.alarm, chart.abnormal_s, chart.grown_s = True, time_s, time_s
    return chart
