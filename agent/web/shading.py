"""What a device's charts shade, read from the history: its incidents, and its missing readings."""

from collections.abc import Sequence

import numpy as np
from msgspec.structs import replace

from agent.history.types import MAX_PAGE, Selection
from agent.model.aggregates import QUARTER_S
from agent.model.events import KINDS, Kind
from agent.web.charts.curves import Span, between, overlap
from agent.web.charts.geometry import TimeAxis
from agent.web.charts.incident_spans import IncidentSpans
from agent.web.queries import DaemonQueries

LONGEST_ORDINARY_S = 4 * 86_400.0
"""The longest silence that is not shaded as a gap: a long weekend. After a long pause the engine
allows a device more, but that pause must still show."""
MAX_FIELDS_READ = 24
"""The most fields that are read to find when the whole device was quiet. A time in which only
further fields changed may be shown as a gap."""

MAX_SHADED = 5 * MAX_PAGE
"""The most incidents that are read for one page's charts."""


def incident_spans(
    queries: DaemonQueries, device: str, axis: TimeAxis, kinds: Sequence[Kind] = KINDS
) -> IncidentSpans:
    """The device's incidents of these kinds that overlap the axis's range."""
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


class MissingReadings:
    """Finds the real gaps in the readings of a device that sends only changes.

    A door that stays shut, or a PLC tag that keeps its value, sends nothing, and nothing is
    missing. `ordinary_silence_s` is how long the whole device may be quiet.
    """

    def __init__(
        self, queries: DaemonQueries, device: str, axis: TimeAxis, ordinary_silence_s: float
    ) -> None:
        self._axis = axis
        self.ordinary_silence_s = min(ordinary_silence_s, LONGEST_ORDINARY_S)
        self._faults = incident_spans(queries, device, axis, ("silent", "sensor_fault"))
        # A quiet time that began before the chart does is measured from its own start.
        start_s = axis.start_s - self.ordinary_silence_s - QUARTER_S
        self._silences = [(start_s, axis.end_s)]
        for field in queries.fields(device, start_s, axis.end_s)[:MAX_FIELDS_READ]:
            heard_s = queries.series(device, field, start_s, axis.end_s).start_s.astype(float)
            froms_s, tos_s = np.append(start_s, heard_s + QUARTER_S), np.append(heard_s, axis.end_s)
            quiet = list(zip(froms_s.tolist(), tos_s.tolist(), strict=True))
            self._silences = [
                (a, b)
                for a, b in overlap(self._silences, quiet)
                if b - a >= max(self.ordinary_silence_s, QUARTER_S)
            ]
            if not self._silences:
                break

    def among(self, gaps: list[Span], field: str) -> list[Span]:
        """The parts of a field's gaps in which it had a fault, or its device was quiet too long."""
        start_s, end_s = self._axis.start_s, self._axis.end_s
        sound = between(self._silences, start_s, end_s)
        for fault in self._faults.on(field):
            sound = overlap(sound, between([fault], start_s, end_s))
        return overlap(gaps, between(sound, start_s, end_s))
