"""`anomaly` and `stuck` incidents: what the learned detector finds, put into words."""

from collections.abc import Iterable
from math import nan

from msgspec import UNSET, Struct

from agent.config.detection import Detect
from agent.core.incidents.open_incident import OpenIncident
from agent.core.incidents.sentences import listed, rounded, usual_range
from agent.core.incidents.tracker import Condition, IncidentTracker
from agent.detect.monitor import Change, Monitor, MonitorState
from agent.model.arrays import pack, unpack
from agent.model.events import Culprit
from agent.model.readings import Stamp
from agent.model.summaries import Summary
from agent.model.views import Band

_PATTERNS = {
    "level": "{name} is {value}, usually {band}",
    "jump": "{name} jumped to {value}, usually {band}",
    "drift": "{name} has drifted to {value}, usually {band}",
    "relation": "{name} is {value}, but the other fields suggest {expected}",
    "noise": "{name} swings more than it used to (now {value}, usually {band})",
    "rhythm": "{name} has left its usual cycle (now {value}, usually {band})",
}
_BACK_READINGS = 20


class _State(Struct):
    names: list[str]
    monitor: MonitorState
    own: list[str]


class Anomalies:
    """Stamps are in device time and UTC. The zone and the units are in `incidents.wording`."""

    def __init__(self, detect: Detect, incidents: IncidentTracker, stored: bytes | None) -> None:
        """After a kill, `stored` may be older or newer than the tracker's open incidents."""
        state = unpack(stored, _State) if stored else None
        self._incidents = incidents
        self._names = state.names if state else []
        self._own = state.own if state else []
        self._back: dict[str, int] = {}
        self._monitor = Monitor(
            calibration_readings=detect.calibration.readings,
            confidence=detect.mahalanobis.confidence,
            adapt=detect.mahalanobis.adapt,
            sensitivity=detect.sensitivity,
            state=state.monitor if state else None,
        )

    def stored(self) -> bytes:
        return pack(_State(self._names, self._monitor.state(), self._own))

    def teach(self, readings: Iterable[tuple[float, dict[str, float]]]) -> None:
        """Start from these healthy readings, as after an upgrade. It reports nothing."""
        for time_s, values in readings:
            self._monitor.observe(self._columns(values), time_s)

    def observe(
        self, values: dict[str, float], states: dict[str, float], now: Stamp, *, learn: bool
    ) -> None:
        """`states` are 0 or 1. Either may be empty."""
        if not values:
            return
        for change in self._monitor.observe(self._columns(values), now.utc_s, learn=learn).changes:
            self._apply(change, values, now)
        for incident in list(self._incidents.current):
            if incident.kind in ("anomaly", "stuck") and incident.abnormal:
                incident.measure(values.get(incident.fields[0].name))
                if incident.abnormal[0] not in self._own:
                    self._follow_inherited(incident, values, now)

    def summarised(self, summaries: list[Summary], *, learn: bool) -> None:
        """A quarter of an hour has ended. Gives each summary its field's usual range then."""
        bands = self.bands()
        for summary in summaries:
            summary.low, summary.high = bands.get(summary.field, (None, None))

    def accept(self, incident: OpenIncident) -> None:
        """An operator has called this normal, so its like must stay quiet. It is about to end."""

    def drop(self, name: str) -> None:
        if name in self._names:
            self._monitor.drop(self._names.index(name))
            self._names.remove(name)

    def bands(self) -> dict[str, Band]:
        """Each field's usual range now."""
        bands = zip(self._names, self._monitor.bands(), strict=False)
        return {name: band for name, band in bands if band}

    def learning(self) -> str:
        """What has been learned, and what is still to come."""
        return ""

    def _columns(self, values: dict[str, float]) -> list[float]:
        self._names += [name for name in values if name not in self._names]
        return [values.get(name, nan) for name in self._names]

    def _apply(self, change: Change, values: dict[str, float], now: Stamp) -> None:
        fields = [
            Culprit(self._names[b.column], b.value, b.expected, b.low, b.high) for b in change.blame
        ]
        subject = fields[0].name if change.kind == "stuck" else ""
        if change.state != "open":
            self._own = [each for each in self._own if each != subject]
            self._incidents.clear(change.kind, subject, change.state, now, values)
            return
        self._own.append(subject)
        what = self._describe(change, fields)
        condition = Condition(change.kind, "warning", what, change.since_s, fields, [subject])
        self._incidents.report(condition, now)

    def _follow_inherited(
        self, incident: OpenIncident, values: dict[str, float], now: Stamp
    ) -> None:
        field, subject = incident.fields[0], incident.abnormal[0]
        if (value := values.get(field.name)) is None or field.low is UNSET or field.high is UNSET:
            return
        back = value != field.value and field.low <= value <= field.high
        self._back[subject] = max(self._back.get(subject, 0) + (1 if back else -1), 0)
        if self._back[subject] >= _BACK_READINGS:
            self._incidents.clear(incident.kind, subject, "recovered", now, values)

    def _describe(self, change: Change, fields: list[Culprit]) -> str:
        first, *others = fields
        wording = self._incidents.wording
        if change.kind == "stuck":
            return f"{first.name} is stuck at {wording.exact(first.name, first.value or 0.0)}"
        what = _PATTERNS[change.pattern].format(
            name=first.name,
            value=wording.value(first),
            expected=rounded(first.expected, first),
            band=usual_range(first),
        )
        if others:
            verb = "are" if len(others) > 1 else "is"
            what += f" ({listed([field.name for field in others])} {verb} off too)"
        return what
