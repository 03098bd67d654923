"""One device, with charts of its recent readings, a day, a week, a month or one incident."""

from datetime import date, timedelta
from typing import NamedTuple

from agent.history.types import PastIncident, Selection, past_incident
from agent.model.events import utc
from agent.model.views import DeviceDetail
from agent.status import freshness, wording
from agent.status.fields import detail_facts
from agent.web.charts.axes import DAY_S
from agent.web.charts.geometry import TimeAxis
from agent.web.device_charts import DeviceCharts
from agent.web.http_server import Response
from agent.web.pages import Pager, PageRequest

FIELDS_A_PAGE = 12
EARLIER_SHOWN = 5
DAYS = {"day": 1, "week": 7, "month": 30}

_ENOUGH_READINGS = 30
"""With fewer since a restart, the page opens on the last day instead."""
_READINGS_BEFORE_INCIDENT = 5
_MARGIN_OF_READINGS_S = 3600
_MARGIN_OF_HISTORY_S = 6 * 3600


class _Range(NamedTuple):
    name: str
    start_s: float
    end_s: float
    single_readings: bool = False
    earlier: date | None = None
    later: date | None = None
    """The last days of the neighbouring ranges."""


def device_page(request: PageRequest) -> Response:
    """The query has `name`, and either `incident` or a `range` with its last day, `until`."""
    queries, query = request.queries, request.query
    focus = queries.incident(query["incident"]) if "incident" in query else None
    name = focus.device if focus else query.get("name", "")
    detail = queries.detail(name)
    # Readings are kept under the times that they state, so the charts follow a slow clock.
    now_s = request.now_s - (freshness.clock_lag_s(detail.view) if detail else 0)
    shown = _around(focus, detail, now_s) if focus else _asked(request, detail, now_s)
    stored = queries.fields(name, shown.start_s, shown.end_s)
    still_open = [each for each in request.status.incidents if each.device == name]
    past = queries.incidents(Selection(device=name, limit=len(still_open) + EARLIER_SHOWN))
    if detail is None and not (stored or past.total or still_open):
        return request.reply("unknown.html", found=False)

    recorded = {each.incident: each for each in past.entries}
    incidents = [
        recorded.get(e.incident) or past_incident(e) for e in wording.by_urgency(still_open)
    ]
    blamed = {field.name for each in ([focus] if focus else incidents) for field in each.fields}
    fields = detail_facts(detail, stored, blamed)
    pager, axis = Pager(query, FIELDS_A_PAGE), TimeAxis(shown.start_s, shown.end_s, request.zone)
    source = DeviceCharts(queries, name, axis, now_s, detail.ordinary_silence_s if detail else None)
    charted = pager.part(fields)
    if detail and shown.single_readings:
        charts = source.from_readings(charted, detail)
    else:
        charts = source.from_history(charted)
    return request.reply(
        "device.html",
        name=name,
        device=detail and detail.view,
        incidents=incidents,
        past_focus=focus if focus and focus.resolved else None,
        earlier=[each for each in past.entries if each.resolved and each != focus],
        fields=fields,
        alarming={field.name for each in incidents for field in each.fields},
        ranges=[*(["recent"] if detail and detail.rows else []), *DAYS],
        shown=shown,
        axis=axis,
        charts=charts,
        pager=pager,
    )


def _asked(request: PageRequest, detail: DeviceDetail | None, now_s: float) -> _Range:
    name, until = request.query.get("range"), request.day("until")
    if detail and detail.rows and name not in DAYS:
        enough = len(detail.rows) >= min(detail.view.readings, _ENOUGH_READINGS)
        if enough or name == "recent":
            return _recent(detail, request.now_s)
    name = name if name in DAYS else "day"
    length = timedelta(days=DAYS[name])
    if until is None or until >= request.today:
        today = utc(now_s).astimezone(request.zone).date()
        return _Range(name, now_s - DAYS[name] * DAY_S, now_s, earlier=today - length)
    end = until + timedelta(days=1)
    start_s, end_s = request.midnight_s(end - length), request.midnight_s(end)
    return _Range(name, start_s, end_s, earlier=until - length, later=until + length)


def _recent(detail: DeviceDetail, now_s: float) -> _Range:
    times_s = [row.time_s for row in detail.rows]
    start_s, last_s = min(times_s), max(times_s)
    # Show a silence, but not so much of it that the readings before it are squeezed away.
    silent_s = now_s - detail.view.heard.timestamp() if detail.view.heard else 0
    return _Range("recent", start_s, last_s + min(max(silent_s, 0), last_s - start_s), True)


def _around(incident: PastIncident, detail: DeviceDetail | None, now_s: float) -> _Range:
    """From single readings while they still reach back to before the incident."""
    since_s = incident.since.timestamp()
    until_s = incident.resolved.timestamp() if incident.resolved else now_s
    length_s = max(until_s - since_s, 0)
    margin_s = max(length_s, _MARGIN_OF_READINGS_S)
    rows = detail.rows if detail else []
    before_s = [row.time_s for row in rows if since_s - margin_s <= row.time_s < since_s]
    single_readings = len(before_s) >= _READINGS_BEFORE_INCIDENT
    margin_s = since_s - min(before_s) if single_readings else max(length_s, _MARGIN_OF_HISTORY_S)
    end_s = max(min(until_s + margin_s, now_s), until_s, since_s)
    return _Range("incident", since_s - margin_s, end_s, single_readings)
