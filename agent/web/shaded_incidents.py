"""Reads from the history the incidents that a device's charts shade."""

from collections.abc import Sequence

from msgspec.structs import replace

from agent.history.types import MAX_PAGE, Selection
from agent.model.events import KINDS, Kind
from agent.web.charts.geometry import TimeAxis
from agent.web.charts.incident_spans import IncidentSpans
from agent.web.queries import DaemonQueries

MAX_SHADED = 5 * MAX_PAGE


def incident_spans(
    queries: DaemonQueries, device: str, axis: TimeAxis, kinds: Sequence[Kind] = KINDS
) -> IncidentSpans:
    spans = IncidentSpans()
    first = Selection(device=device, start_s=axis.start_s, end_s=axis.end_s, limit=MAX_PAGE)
    for offset in range(0, MAX_SHADED, MAX_PAGE):
        page = queries.incidents(replace(first, offset=offset))
        for incident in page.entries:
            if incident.kind in kinds:
                spans.add(incident)
        if offset + MAX_PAGE >= page.total:
            break
    return spans
