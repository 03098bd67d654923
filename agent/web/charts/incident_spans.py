"""When a device had incidents, and on which fields: the shading of its charts."""

from collections.abc import Iterable
from typing import Literal, NamedTuple

from agent.history.types import PastIncident
from agent.model.events import Kind, Severity
from agent.web.charts.curves import Span, union
from agent.web.fault_times import fault_span

MAX_SPANS = 250
"""The most spans kept of resolved incidents. Past this, the two closest are shaded as one."""


class IncidentSpan(NamedTuple):
    start_s: float
    end_s: float
    fields: frozenset[str]
    """With no field, it is shaded on every chart of its device."""
    kind: Kind | None
    """None if the span stands for several incidents."""
    severity: Severity
    withheld: bool = False

    @property
    def tone(self) -> Severity | Literal["withheld"]:
        return "withheld" if self.withheld else self.severity

    @classmethod
    def of(cls, incident: PastIncident, now_s: float) -> "IncidentSpan":
        fields = frozenset(field.name for field in incident.fields)
        span = fault_span(incident, now_s)
        return cls(*span, fields, incident.kind, incident.severity, incident.withheld)


class IncidentSpans:
    """One device's incidents, in bounded memory."""

    def __init__(self, incidents: Iterable[PastIncident] = ()) -> None:
        self._open: dict[str, PastIncident] = {}
        self._resolved: list[IncidentSpan] = []
        for incident in incidents:
            self.add(incident)

    def add(self, incident: PastIncident) -> None:
        """An incident may be given once when it opens and again when it resolves."""
        if incident.resolved is None:
            self._open[incident.incident] = incident
            return
        self._open.pop(incident.incident, None)
        spans = self._resolved
        spans.append(IncidentSpan.of(incident, 0))
        if len(spans) > MAX_SPANS:
            spans.sort(key=lambda span: span.start_s)
            n = min(range(MAX_SPANS), key=lambda n: spans[n + 1].start_s - spans[n].end_s)
            one, other = spans[n : n + 2]
            fields = one.fields | other.fields if one.fields and other.fields else frozenset()
            end_s, worse = max(one.end_s, other.end_s), min(one, other, key=lambda span: span.tone)
            spans[n : n + 2] = [
                worse._replace(start_s=one.start_s, end_s=end_s, fields=fields, kind=None)
            ]

    @property
    def blamed(self) -> set[str]:
        """The fields that any of the incidents names."""
        return {name for span in self.on(None, 0) for name in span.fields}

    def on(self, field: str | None, now_s: float) -> list[IncidentSpan]:
        """The spans of the incidents that name this field or no field. None gives every span."""
        spans = *self._resolved, *(IncidentSpan.of(each, now_s) for each in self._open.values())
        return [each for each in spans if field is None or field in each.fields or not each.fields]

    def unread(self, field: str, now_s: float) -> list[Span]:
        """The times in which the device was silent, or this field's sensor had failed."""
        faults = (each for each in self.on(field, now_s) if each.kind in ("silent", "sensor_fault"))
        # A silence begins at the last reading, which is not a part of it.
        return union((each.start_s + 1, each.end_s) for each in faults)
