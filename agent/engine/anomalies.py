"""`anomaly` and `stuck` incidents: the baseline detector's findings, reported to the tracker.

The subjects of such an incident are the names of its fields.
"""

from collections.abc import Callable, Iterable
from math import inf

from msgspec import UNSET

from agent.config.detection import Detect
from agent.detect.baseline import progress
from agent.detect.baseline.detector import Change, Detector
from agent.detect.baseline.state import Baseline, Cusum
from agent.engine import anomaly_wording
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

    def __init__(
        self,
        detect: Detect,
        incidents: IncidentTracker,
        stored: bytes | None = None,
        past: PastReadings | None = None,
    ) -> None:
        """State of format 1 has no stored baseline. One is then learned from `past`.

        That happens only when the baseline is first needed, so that the start stays quick.
        """
        self._incidents = incidents
        self._calibration = detect.calibration.readings
        saved = unpack(stored, Baseline) if stored else None
        zone = incidents.wording.zone
        self._detector = Detector(self._calibration, detect.sensitivity, zone, saved)
        self._past = None if stored else past
        self._is_reconciled = False

    def stored(self) -> bytes | None:
        return None if self._past else pack(self._detector.state())

    def observe(
        self, numbers: dict[str, float], states: dict[str, float], now: DeviceTime, *, learn: bool
    ) -> UtcSeconds | None:
        """Check a joined reading. Without `learn`, it teaches nothing and opens nothing.

        If this makes an anomaly be adopted as the new normal, returns when that anomaly began.
        """
        if not self._is_reconciled:
            self._reconcile(now.utc_s)
        adopted_since_s = None
        for change in self._detector.observe(numbers, states, now.utc_s) if learn else ():
            ended = self._apply(change, numbers | states, now)
            if ended and (ended.kind, ended.ending) == ("anomaly", "adopted"):
                adopted_since_s = ended.since_s
        for incident in self._incidents.current:
            if incident.kind in LEARNED and incident.abnormal:
                incident.measure(numbers.get(incident.fields[0].name))
        return adopted_since_s

    def add_usual_ranges(self, aggregates: list[Aggregate]) -> None:
        """Give each aggregate the range that was usual for its field in its quarter of an hour."""
        fields = self._detector.fields
        for each in aggregates:
            if (monitor := fields.get(each.field)) and (band := monitor.band(each.start_s)):
                each.low, each.high = band

    def accept(self, incident: OpenIncident) -> None:
        """An operator has called this incident normal, so its like must open no other."""
        if not self._is_reconciled:
            self._reconcile(incident.since_s)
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
        return progress.describe(self._detector, self._calibration)

    def _learn_past(self) -> None:
        """If no baseline was stored, learn one from the readings before any open incident."""
        past, self._past = self._past, None
        until_s = min((each.since_s for each in self._incidents.of_kind(*LEARNED)), default=inf)
        for time_s, values in past() if past else ():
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
        name, wording = change.names[0], self._incidents.wording
        if change.state != "abnormal":
            return self._incidents.clear(change.kind, name, change.state, now, values)
        if change.kind == "stuck":
            fields = [Culprit(name, values[name], None)]
            what = f"{name} is stuck at {wording.exact(name, values[name])}"
        else:
            fields = anomaly_wording.culprits(change.findings, values)
            what = anomaly_wording.describe(change.findings, fields[0], wording)
        since_s = UtcSeconds(change.since_s)
        fault = OpenIncident(change.kind, "warning", what, since_s, fields, [*change.names])
        self._incidents.report(fault, now)
        return None


def _chart_of(field: Culprit, incident: OpenIncident, time_s: float) -> Cusum:
    """A control chart that is signalling, against the usual range that the incident quotes."""
    low = -inf if field.low is UNSET else field.low
    high = inf if field.high is UNSET else field.high
    value = field.value or 0.0
    chart = Cusum(1 if value > high else -1, incident.since_s, value, low, high, incident.since_s)
    chart.alarm, chart.abnormal_s, chart.grown_s = True, time_s, time_s
    return chart
