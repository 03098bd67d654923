"""Short texts that only the HTML pages and the report use."""

from collections.abc import Iterable
from datetime import datetime, tzinfo
from typing import TYPE_CHECKING

from agent.history.types import PastIncident
from agent.model.text import duration, moment
from agent.status import wording

if TYPE_CHECKING:
    from agent.web.charts.geometry import Chart

_BOX, _STROKE = "M0 0h16v12H0z", "M0 6h16"
_LEGEND = (
    ("line", "reading", _STROKE),
    ("spread", "lowest to highest", _BOX),
    ("band", "usual range at the time", _BOX),
    ("limit", "limit", _STROKE),
    ("shade", "incident", _BOX),
    ("gaps", "no readings", _BOX),
    ("outliers", "outlier", "M8 6h0"),
)


def when(time: datetime, zone: tzinfo, now: datetime | None) -> str:
    """In full, unless it is on the same day as `now`."""
    local = time.astimezone(zone)
    if now is not None and local.date() == now.astimezone(zone).date():
        return f"today {local:%H:%M}"
    return moment(time, zone)


def period(start: datetime, end: datetime, zone: tzinfo) -> str:
    first, last = start.astimezone(zone), end.astimezone(zone)
    if (first.year, first.tzname()) != (last.year, last.tzname()):
        return f"{moment(start, zone)} to {moment(end, zone)}"
    if first.date() == last.date():
        return f"{first:%-d %b %Y, %H:%M} to {last:%H:%M %Z}"
    return f"{first:%-d %b, %H:%M} to {moment(end, zone)}"


def outcome(incident: PastIncident, now: datetime | None) -> str:
    """`now` is None in a recording."""
    if incident.resolved and incident.resolution:
        lasted_s = (incident.resolved - incident.since).total_seconds()
        return wording.ended(incident.resolution, lasted_s)
    if now is None:
        return "still open at the end"
    return f"open for {duration((now - incident.since).total_seconds())}"


def figures(incident: PastIncident, current: object) -> list[tuple[str, str]]:
    """The first field's latest value and its peak. Unless `current`, the latest is not `now`."""
    found = (("now" if current else "last", incident.latest), ("peak", incident.peak))
    return [
        (word, wording.quantity(value, incident.unit))
        for word, value in found
        if value is not None and incident.fields
    ]


def legend(charts: "Iterable[Chart]") -> list[tuple[str, str, str]]:
    """The CSS class, the meaning and the shape of each thing that the charts show."""
    drawn = {name for chart in charts for name in (*chart.paths, "limit" if chart.limits else "")}
    meanings = {"line": "mean of each quarter-hour"} if "spread" in drawn else {}
    return [(name, meanings.get(name, text), path) for name, text, path in _LEGEND if name in drawn]
