"""What a device's incidents add to its charts."""

import math

from agent.model.events import Incident
from agent.model.readings import MAX_FIELDS

MAX_SPANS = 250
"""Past this, the two closest are shaded as one. A chart has room for no more."""

Span = tuple[float, float]
"""When an incident began and ended. An open one ends at infinity."""


class Marks:
    """Memory: MAX_SPANS spans, one for each open incident, and MAX_FIELDS names and limits."""

    def __init__(self) -> None:
        self.blamed: set[str] = set()
        self.limits: dict[str, set[float]] = {}
        """Each field's configured bounds that were broken."""
        self._open_since_s: dict[str, float] = {}
        self._closed: list[Span] = []

    def note(self, incident: Incident) -> None:
        for field in incident.fields:
            if field.name in self.blamed or len(self.blamed) < MAX_FIELDS:
                self.blamed.add(field.name)
                if incident.kind == "limit" and field.expected is not None:
                    self.limits.setdefault(field.name, set()).add(field.expected)
        if incident.state == "open":
            self._open_since_s[incident.incident] = incident.since.timestamp()
        else:
            self._open_since_s.pop(incident.incident, None)
            self._close((incident.since.timestamp(), incident.time.timestamp()))

    def spans(self) -> list[Span]:
        return self._closed + [(since_s, math.inf) for since_s in self._open_since_s.values()]

    def _close(self, span: Span) -> None:
        spans = self._closed
        spans.append(span)
        if len(spans) > MAX_SPANS:
            spans.sort()
            n = min(range(MAX_SPANS), key=lambda n: spans[n + 1][0] - spans[n][1])
            spans[n : n + 2] = [(spans[n][0], max(spans[n][1], spans[n + 1][1]))]
