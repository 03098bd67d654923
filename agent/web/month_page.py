"""The page `/month`, to print: a device's calendar month, day by day against its limits."""

import calendar
import math
from collections.abc import Mapping
from datetime import date, timedelta, tzinfo
from itertools import pairwise

import numpy as np
from msgspec import Struct

from agent.history.types import MAX_PAGE, Selection, Series
from agent.model.aggregates import QUARTER_S
from agent.model.arrays import Floats
from agent.model.events import utc
from agent.model.text import count, duration
from agent.model.views import LimitView
from agent.status import wording
from agent.status.fields import FieldFacts, detail_facts
from agent.web.charts.curves import Span, aggregate_curve
from agent.web.charts.geometry import TimeAxis, field_chart
from agent.web.http_server import Response
from agent.web.lists import Pager
from agent.web.pages import PageRequest
from agent.web.shading import MissingReadings, incident_spans

FIELDS_A_PAGE = 12

_GAPS_NAMED = 3
"""A day's remarks give the times of up to this many gaps, and otherwise only their total."""
_MAX_PLACES = 12
"""The most decimal places of a figure."""


def month_page(request: PageRequest) -> Response:
    """The query has `name`, and `month` such as 2026-03.

    If some fields have limits only those are shown, unless the query has `fields=all`.
    """
    queries, name = request.queries, request.query.get("name", "")
    first = min(request.day("month", "-01") or request.today, request.today).replace(day=1)
    following = first + timedelta(days=calendar.monthrange(first.year, first.month)[1])
    last = min(following - timedelta(days=1), request.today)
    days = [first.replace(day=number) for number in range(1, last.day + 1)]
    start_s, end_s = request.midnight_s(first), min(request.midnight_s(following), request.now_s)
    by_day = dict(zip(days, pairwise([*map(request.midnight_s, days), end_s]), strict=True))

    selection = Selection(device=name, start_s=start_s, end_s=end_s, limit=MAX_PAGE)
    detail, incidents = queries.detail(name), queries.incidents(selection)
    fields = detail_facts(detail, queries.fields(name, start_s, end_s))
    if detail is None and not (fields or incidents.total):
        return request.reply("unknown.html", found=False)
    limited = [field for field in fields if field.limits]
    wanted = limited if limited and request.query.get("fields") != "all" else fields
    axis = TimeAxis(start_s, end_s, request.zone)
    spans = incident_spans(queries, name, axis, kinds=["limit"])
    silence_s = detail.ordinary_silence_s if detail else None
    missing = None if silence_s is None else MissingReadings(queries, name, axis, silence_s)

    def sheet(field: FieldFacts) -> tuple[object, ...]:
        """A field's chart, the tone and the text of its finding, and its table's rows."""
        series = queries.series(name, field.name, start_s, end_s)
        curve = aggregate_curve(series, start_s, end_s)
        curve.usual = None  # it could be mistaken for the permitted range
        gaps = curve.missing = missing.among(curve.gaps, field.name) if missing else curve.gaps
        chart = field_chart(field, curve, spans.on(field.name), axis)
        rows = _table_rows(field, series, gaps, spans.on(field.name), by_day)
        return chart, *_finding(field, rows, missing.ordinary_silence_s if missing else None), rows

    pager = Pager(request.query, FIELDS_A_PAGE)
    return request.reply(
        "month.html",
        name=name,
        device=detail and detail.view,
        month=first,
        earlier=first - timedelta(days=1),
        later=following if following <= request.today else None,
        axis=axis,
        sheets=[sheet(field) for field in pager.part(wanted)],
        left_out=len(fields) - len(wanted),
        incidents=incidents,
        mutes=queries.mutes(selection),
        pager=pager,
    )


class _TableRow(Struct):
    """A row of a field's table: one day, or the whole month if `day` is None."""

    day: date | None
    figures: list[str]
    """The lowest, the mean and the highest reading."""
    readings: int
    outside: int
    """In how many quarter-hours a reading was outside a limit."""
    tolerated: bool
    """Whether every limit allows a short time outside, and none opened an incident."""
    gaps: list[Span]

    @property
    def tone(self) -> wording.Tone:
        if self.outside and not self.tolerated:
            return "bad"
        return "warning" if self.outside or self.gaps else "good"

    @property
    def missing(self) -> str:
        return duration(sum(end_s - start_s for start_s, end_s in self.gaps))

    @property
    def excursions(self) -> str:
        text = f"outside the limit in {count(self.outside, 'quarter-hour')}"
        return f"{text}, with no incident" if self.tolerated else text

    def remarks(self, zone: tzinfo) -> str:
        if not self.readings:
            return "no readings" if self.gaps else "nothing new was reported"
        found = [self.excursions] if self.outside else []
        if len(self.gaps) > (_GAPS_NAMED if self.day else 0):
            found.append(f"{count(len(self.gaps), 'gap')}, {self.missing} in all")
        elif self.gaps:
            times = (
                f"{_time_of_day(a, zone)}–{_time_of_day(b, zone, '24:00')}" for a, b in self.gaps
            )
            found.append(f"no readings {', '.join(times)}")
        return "; ".join(found)


def _table_rows(
    field: FieldFacts,
    series: Series,
    gaps: list[Span],
    incidents: list[Span],
    days: Mapping[date, Span],
) -> list[_TableRow]:
    """A row for each day, and last one for the whole month.

    `incidents` are the times in which the field had an incident of the kind `limit`.
    """
    outside = np.zeros(len(series.start_s), dtype=bool)
    for limit in filter(_applies_to_each_reading, field.limits):
        low, high = (limit.min, limit.max) if limit.must_be is None else (limit.must_be,) * 2
        if low is not None:
            outside |= series.min < low
        if high is not None:
            outside |= series.max > high
    tolerant = all(limit.hold_s for limit in filter(_applies_to_each_reading, field.limits))
    places = _decimal_places(np.append(series.min, series.max))

    def row(day: date | None, start_s: float, end_s: float) -> _TableRow:
        part = slice(*np.searchsorted(series.start_s, [start_s, end_s]))
        counts, figures = series.count[part], ["–"] * 3
        if readings := int(counts.sum()):
            low, high = float(series.min[part].min()), float(series.max[part].max())
            mean = float(series.mean[part] @ (counts / readings))
            figures = [f"{value:z.{places}f}" for value in (low, mean, high)]
            if field.is_state:
                figures = [field.text(low), f"{mean:.1%}", field.text(high)]
        tolerated = tolerant and not _within(incidents, start_s, end_s)
        own_gaps = _within(gaps, start_s, end_s)
        return _TableRow(day, figures, readings, int(outside[part].sum()), tolerated, own_gaps)

    whole = days[min(days)][0], days[max(days)][1]
    return [*(row(day, *span) for day, span in days.items()), row(None, *whole)]


def _finding(
    field: FieldFacts, rows: list[_TableRow], ordinary_silence_s: float | None = None
) -> tuple[wording.Tone, str]:
    """A field's month in a few sentences. The tone is `good` only if nothing is left in doubt."""
    *days, month = rows
    if not month.readings:
        return "warning", "No readings were recorded."
    checked = all(map(_applies_to_each_reading, field.limits))
    sentences = []
    if month.outside:
        on_days = count(sum(day.outside > 0 for day in days), "day")
        sentences.append(f"On {on_days}: {month.excursions}.")
    elif field.limits and checked:
        sentences.append("Every recorded reading was within the limit.")
    if not checked:
        sentences.append(
            "A limit on an average or on certain hours is not counted here: see the incidents."
        )
    gaps = f"is missing {month.missing}" if month.gaps else "has no gaps"
    tone = "warning" if month.tone == "good" and not checked else month.tone
    sentences.append(f"The record {gaps}.")
    if ordinary_silence_s is not None and ordinary_silence_s > QUARTER_S:
        sentences.append(
            "The device may report only changes, so a quiet time of under "
            f"{duration(ordinary_silence_s)} counts as a gap only during an incident."
        )
    return tone, " ".join(sentences)


def _applies_to_each_reading(limit: LimitView) -> bool:
    """Whether a limit can be checked against an aggregate's lowest and highest reading.

    A limit on an average, on certain hours or on a share of the time cannot.
    """
    return not (limit.average_s or limit.during or limit.above is not None)


def _decimal_places(values: Floats) -> int:
    """The decimal places that the readings have, up to five digits in all, and at least one."""
    largest = float(np.abs(values).max(initial=0)) or 1
    most = min(max(4 - math.floor(math.log10(largest)), 1), _MAX_PLACES)
    exact = (n for n in range(1, most) if np.allclose(values, values.round(n), 1e-6, 0))
    return next(exact, most)


def _within(spans: list[Span], start_s: float, end_s: float) -> list[Span]:
    """The parts of the spans that lie between these times."""
    return [(max(a, start_s), min(b, end_s)) for a, b in spans if a < end_s and b > start_s]


def _time_of_day(time_s: float, zone: tzinfo, midnight: str = "00:00") -> str:
    return f"{utc(time_s).astimezone(zone):%H:%M}".replace("00:00", midnight)
