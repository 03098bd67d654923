"""When a device had incidents, and on which fields: the shading of its charts."""

from math import inf

from agent.history.types import PastIncident
from agent.web.charts.curves import Span

MAX_SPANS = 250
"""The most spans kept of resolved incidents. Past this, the two closest are shaded as one."""

_WHOLE_DEVICE = frozenset[str]()
"""The fields of an incident that names none, and so is shaded on every chart."""


class IncidentSpans:
    """The start, the end and the fields of each incident. An open incident ends at infinity."""

    def __init__(self) -> None:
        self._open: dict[str, tuple[float, float, frozenset[str]]] = {}
        self._resolved: list[tuple[float, float, frozenset[str]]] = []

    def add(self, incident: PastIncident) -> None:
        """An incident may be given once when it opens and again when it resolves."""
        since_s, fields = incident.since.timestamp(), frozenset(f.name for f in incident.fields)
        if incident.resolved is None:
            self._open[incident.incident] = (since_s, inf, fields)
            return
        self._open.pop(incident.incident, None)
        spans = self._resolved
        spans.append((since_s, incident.resolved.timestamp(), fields))
        if len(spans) > MAX_SPANS:
            spans.sort(key=lambda span: span[0])
            n = min(range(MAX_SPANS), key=lambda n: spans[n + 1][0] - spans[n][1])
            (start_s, end_s, these), (_, other_end_s, those) = spans[n : n + 2]
            merged = these | those if these and those else _WHOLE_DEVICE
            spans[n : n + 2] = [(start_s, max(end_s, other_end_s), merged)]

    @property
    def blamed(self) -> set[str]:
        """The fields that any of the incidents names."""
        return {name for *_, fields in (*self._resolved, *self._open.values()) for name in fields}

    def on(self, field: str | None) -> list[Span]:
        """The spans of the incidents that name this field or no field. None gives every span."""
        return [
            (start_s, end_s)
            for start_s, end_s, fields in (*self._resolved, *self._open.values())
            if field is None or field in fields or not fields
        ]
