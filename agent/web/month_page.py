"""A device's calendar month against its limits, to print: `/month`."""

import calendar
from datetime import timedelta
from itertools import pairwise

from agent.history.types import MAX_PAGE, Selection
from agent.status.fields import FieldFacts, detail_facts
from agent.web.charts.curves import summary_curve
from agent.web.charts.geometry import TimeAxis, field_chart
from agent.web.http_server import Response
from agent.web.missing_readings import MissingReadings
from agent.web.month import finding, periods
from agent.web.pages import Pager, PageRequest
from agent.web.shaded_incidents import incident_spans

FIELDS_A_PAGE = 12


def month_page(request: PageRequest) -> Response:
    """The query has `name`, `month` such as 2026-03, and `fields=all` for those without limits."""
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
        series = queries.series(name, field.name, start_s, end_s)
        curve = summary_curve(series, start_s, end_s)
        curve.usual = None  # it could be mistaken for the permitted range
        gaps = curve.missing = missing.among(curve.gaps, field.name) if missing else curve.gaps
        chart = field_chart(field, curve, spans.on(field.name), axis)
        rows = periods(field, series, gaps, spans.on(field.name), by_day)
        return chart, *finding(field, rows, missing.ordinary_silence_s if missing else None), rows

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
