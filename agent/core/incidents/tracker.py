"""The life of incidents: each opens once and resolves once. Every transition is in this file."""

from msgspec import UNSET, Struct, UnsetType

from agent.core.event_buffer import EventBuffer, tally
from agent.core.incidents import sentences
from agent.model.events import Culprit, Incident, Kind, Resolution, Severity, utc

RECENT = 10
"""Resolved incidents remembered for the device's page."""


class OpenIncident(Struct):
    """A condition that holds now."""

    kind: Kind
    severity: Severity
    what: str
    since_s: float
    fields: list[Culprit]
    subjects: list[str]
    """What must clear before it resolves: field names, or "" for the whole device."""
    opened: Incident | None = None
    """None while a mute holds it back."""


class IncidentTracker:
    """One device's incidents. Memory: a case for each kind and field at most, and RECENT more."""

    def __init__(
        self, device: str, record_key: str, outlet: EventBuffer, cases: list[OpenIncident]
    ) -> None:
        self.cases = cases
        self.muted = False
        self.kinds: tuple[Kind, ...] = self._open_kinds()
        self.recent: list[Incident] = []
        self._device = device
        self._record_key = record_key
        self._outlet = outlet

    def holds(self, kind: Kind, subject: str = "") -> bool:
        return any(case.kind == kind and subject in case.subjects for case in self.cases)

    def open_incidents(self) -> list[Incident]:
        return [case.opened for case in self.cases if case.opened]

    def open(self, case: OpenIncident, time_s: float) -> None:
        self._outlet.urgent.add(self._record_key)
        if same_fault := self._same_fault(case):
            same_fault.subjects += case.subjects
            same_fault.fields = same_fault.fields + case.fields
            return
        self.cases.append(case)
        if not self.muted:
            self._announce(case, time_s)

    def clear(
        self,
        kind: Kind,
        subject: str,
        how: Resolution,
        time_s: float,
        values: dict[str, float] | None = None,
    ) -> None:
        """Take one subject off its case, if it has one, and resolve the case with its last."""
        for case in self.cases:
            if case.kind == kind and subject in case.subjects:
                self._outlet.urgent.add(self._record_key)
                case.subjects.remove(subject)
                if not case.subjects:
                    self._resolve(case, how, time_s, values or {})
                return

    def clear_all(self, kinds: tuple[Kind, ...], how: Resolution, time_s: float) -> None:
        for case in [case for case in self.cases if case.kind in kinds]:
            self._outlet.urgent.add(self._record_key)
            self._resolve(case, how, time_s, {})

    def unmute(self, time_s: float) -> None:
        """What began during the mute and still holds opens now."""
        self.muted = False
        for case in self.cases:
            if case.opened is None:
                self._announce(case, time_s)

    def _same_fault(self, new: OpenIncident) -> OpenIncident | None:
        """A dead probe takes several fields with it, though each is noticed in its own time."""
        if new.kind in ("stuck", "sensor_fault"):
            for case in self.cases:
                if case.kind == new.kind and (
                    case.opened is None or utc(new.since_s) <= case.opened.time
                ):
                    return case
        return None

    def _announce(self, case: OpenIncident, time_s: float) -> None:
        case.since_s = min(case.since_s, time_s)  # the wall clock may have gone back
        summary = sentences.opening(self._device, case.what, case.since_s, time_s)
        case.opened = self._publish(case, time_s, summary, case.fields, UNSET)
        self.kinds = self._open_kinds()
        tally(self._outlet.counts.incidents, case.kind)

    def _resolve(
        self, case: OpenIncident, how: Resolution, time_s: float, values: dict[str, float]
    ) -> None:
        self.cases.remove(case)
        self.kinds = self._open_kinds()
        if case.opened is None:
            return
        fields = [
            Culprit(field.name, values.get(field.name), field.expected, field.low, field.high)
            for field in case.fields
        ]
        summary = sentences.closing(self._device, case.kind, how, fields, time_s - case.since_s)
        self.recent.append(self._publish(case, time_s, summary, fields, how))
        del self.recent[:-RECENT]

    def _publish(
        self,
        case: OpenIncident,
        time_s: float,
        summary: str,
        fields: list[Culprit],
        how: Resolution | UnsetType,
    ) -> Incident:
        message_id = self._outlet.new_id()
        incident = Incident(
            id=message_id,
            site=self._outlet.site,
            device=self._device,
            time=utc(time_s),
            incident=case.opened.incident if case.opened else message_id,
            kind=case.kind,
            state="open" if how is UNSET else "resolved",
            severity=case.severity,
            since=utc(case.since_s),
            summary=summary,
            fields=fields,
            resolution=how,
        )
        self._outlet.events.append(incident)
        return incident

    def _open_kinds(self) -> tuple[Kind, ...]:
        return tuple(sorted({case.kind for case in self.cases if case.opened}))
