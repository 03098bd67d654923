"""The readings around one incident of a recording, at a finer scale than the whole file's."""

from collections.abc import Mapping
from datetime import tzinfo
from math import inf

from agent.history.types import PastIncident
from agent.model.views import Band
from agent.status.fields import FieldFacts
from agent.web.charts.geometry import Chart, TimeAxis, field_chart
from agent.web.charts.timeline import DeviceTimeline

MAX_FIELDS = 2
BUCKETS = 256
_MARGIN_READINGS = 40
"""Shown before and after a short incident. A long one gets its own length."""


class CloseUp:
    """It starts from the device's latest readings, which are not yet thinned, and follows on."""

    def __init__(self, incident: PastIncident, timeline: DeviceTimeline | None) -> None:
        self.incident = incident
        known = timeline.fields if timeline else {}
        names = [field.name for field in incident.fields if field.name in known] or [*known][:1]
        own = {name: known[name] for name in names[:MAX_FIELDS]}
        self._interval_s = max((each.pauses.interval_s for each in own.values()), default=0) or 60
        since_s = incident.since.timestamp()
        lead_s = max(incident.opened.timestamp() - since_s, BUCKETS * self._interval_s)
        self._earliest_s = max(since_s - lead_s, timeline.first_s if timeline else -inf)
        self._fields = {name: each.excerpt(self._earliest_s, BUCKETS) for name, each in own.items()}
        self.end_s = inf
        """Later readings are not needed."""

    def resolve(self, incident: PastIncident, resolved_s: float) -> None:
        self.incident = incident
        self.end_s = resolved_s + self._margin_s(resolved_s)

    def add(self, time_s: float, values: Mapping[str, float], bands: Mapping[str, Band]) -> None:
        for name, timeline in self._fields.items():
            if name in values:
                timeline.add(time_s, values[name])
            if name in bands:
                timeline.add_band(time_s, bands[name])

    def drawn(
        self, facts: Mapping[str, FieldFacts], last_s: float, zone: tzinfo
    ) -> tuple[TimeAxis, list[Chart]]:
        """`last_s` is the end of the recording."""
        since_s, resolved = self.incident.since.timestamp(), self.incident.resolved
        until_s = resolved.timestamp() if resolved else max(last_s, since_s)
        start_s = min(max(since_s - self._margin_s(until_s), self._earliest_s), since_s)
        end_s = max(min(self.end_s, last_s), until_s)
        axis, spans = TimeAxis(start_s, end_s, zone, BUCKETS), [(since_s, until_s)]
        return axis, [
            field_chart(facts.get(name, FieldFacts(name)), each.curve(start_s, end_s), spans, axis)
            for name, each in self._fields.items()
        ]

    def _margin_s(self, until_s: float) -> float:
        length_s = until_s - self.incident.since.timestamp()
        return max(length_s, _MARGIN_READINGS * self._interval_s)
