"""`anomaly` and `stuck` incidents: the baseline detector's findings, reported to the tracker."""

from collections.abc import Iterable
from math import inf

from msgspec import UNSET

from agent.config.detection import Detect
from agent.detect.baseline import progress
from agent.detect.baseline.detector import Change, Detector
from agent.detect.baseline.state import Baseline, Cusum
from agent.engine.incidents import anomaly_sentences
from agent.engine.incidents.open_incident import OpenIncident
from agent.engine.incidents.tracker import Condition, IncidentTracker
from agent.model.aggregates import Aggregate
from agent.model.arrays import pack, unpack
from agent.model.events import LEARNED, Culprit
from agent.model.readings import GatewayTime
from agent.model.views import Band


class Anomalies:
    """An incident's subjects are the names of its fields."""

    def __init__(self, detect: Detect, incidents: IncidentTracker, stored: bytes | None) -> None:
        """After a kill, `stored` may be older or newer than the tracker's open incidents."""
        self._incidents = incidents
        self._calibration = detect.calibration.readings
        saved = unpack(stored, Baseline) if stored else None
        zone = incidents.wording.zone
        self._detector = Detector(self._calibration, detect.sensitivity, zone, saved)
        self._agrees = False
        """Whether the detector knows which incidents are open."""

    def stored(self) -> bytes:
        return pack(self._detector.state())

    def teach(self, readings: Iterable[tuple[float, dict[str, float]]]) -> None:
        """Start from these healthy readings, as after an upgrade. It reports nothing."""
        for time_s, values in readings:
            self._detector.observe(values, {}, time_s)
        self._agrees = False

    def observe(
        self, values: dict[str, float], states: dict[str, float], now: GatewayTime, *, learn: bool
    ) -> None:
        """`states` are 0 or 1. Without `learn`, a reading teaches nothing and opens nothing."""
        if not self._agrees:
            self._agree(now.utc_s)
        if learn:
            for change in self._detector.observe(values, states, now.utc_s):
                self._apply(change, values | states, now)
        for incident in self._incidents.current:
            if incident.kind in LEARNED and incident.abnormal:
                incident.measure(values.get(incident.fields[0].name))

    def summarised(self, aggregates: list[Aggregate], *, learn: bool) -> None:
        """A quarter of an hour has ended. Gives each summary its field's usual range then."""
        fields = self._detector.fields
        for summary in aggregates:
            if (monitor := fields.get(summary.field)) and (band := monitor.band(summary.start_s)):
                summary.low, summary.high = band

    def accept(self, incident: OpenIncident) -> None:
        """An operator has called this normal, so its like must stay quiet. It is about to end."""
        if not self._agrees:
            self._agree(incident.since_s)
        for name in incident.subjects:
            self._detector.accept(name)

    def drop(self, name: str) -> None:
        self._detector.drop(name)

    def bands(self) -> dict[str, Band]:
        """Each field's usual range now."""
        bands = (
            (name, each.band(each.state.time_s)) for name, each in self._detector.fields.items()
        )
        return {name: band for name, band in bands if band}

    def learning(self) -> str:
        """What has been learned, and what is still to come."""
        return progress.describe(self._detector, self._calibration)

    def _agree(self, time_s: float) -> None:
        """The tracker is right about what is open."""
        self._agrees, detector, incidents = True, self._detector, self._incidents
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
                    detector.resume_anomaly(field.name, _quoted(field, incident, time_s), time_s)

    def _apply(self, change: Change, values: dict[str, float], now: GatewayTime) -> None:
        name, wording = change.names[0], self._incidents.wording
        if change.state != "abnormal":
            self._incidents.clear(change.kind, name, change.state, now, values)
            return
        if change.kind == "stuck":
            fields = [Culprit(name, values[name], None)]
            what = f"{name} is stuck at {wording.exact(name, values[name])}"
        else:
            fields = anomaly_sentences.culprits(change.findings, values)
            what = anomaly_sentences.describe(change.findings, fields[0], wording)
        condition = Condition(change.kind, "warning", what, change.since_s, fields, [*change.names])
        self._incidents.report(condition, now)


def _quoted(field: Culprit, incident: OpenIncident, time_s: float) -> Cusum:
    """A chart in alarm, against the usual range that the incident quotes."""
    low = -inf if field.low is UNSET else field.low
    high = inf if field.high is UNSET else field.high
    value = field.value or 0.0
    chart = Cusum(1 if value > high else -1, incident.since_s, value, low, high, incident.since_s)
    chart.alarm, chart.abnormal_s, chart.grown_s = True, time_s, time_s
    return chart
