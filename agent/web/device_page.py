"""The page `/device`, with charts of recent readings, a day, a week, a month or one incident."""

import dataclasses
from collections.abc import Sequence
from datetime import date, timedelta
from typing import NamedTuple

import numpy as np

from agent.history.types import PastIncident, Selection, Series, past_incident
from agent.model.aggregates import QUARTER_S
from agent.model.clocks import DAY_S
from agent.model.events import utc
from agent.model.views import DeviceDetail
from agent.status import freshness, wording
from agent.status.fields import FieldFacts, blamed_fields, detail_facts
from agent.web.charts.curves import Curve, Span, aggregate_curve, aggregate_usual_range, between
from agent.web.charts.gaps import history_gaps
from agent.web.charts.geometry import Chart, LimitPeriod, TimeAxis, distance_chart, field_chart
from agent.web.charts.incident_spans import IncidentSpans
from agent.web.charts.timeline import DeviceTimeline, FieldTimeline
from agent.web.fault_times import fault_span
from agent.web.http_server import Response
from agent.web.lists import Pager
from agent.web.pages import PageRequest
from agent.web.past import limit_periods, read_all, withheld_now
from agent.web.queries import DaemonQueries

FIELDS_A_PAGE = 12
EARLIER_SHOWN = 5
"""How many past incidents are listed below the charts."""
DAYS = {"day": 1, "week": 7, "month": 30}
"""The length of each range that the query can name."""

_ENOUGH_READINGS = 30
"""After a restart, the page opens on the last day until this many readings are in memory."""
_READINGS_BEFORE_INCIDENT = 5
"""An incident is charted from single readings if this many from before it are still in memory."""
_MARGIN_OF_READINGS_S = 3600
"""How far before a short incident single readings are looked for, and how much of the quiet time
after a few readings is shown."""
_MARGIN_OF_HISTORY_S = 6 * 3600
"""The time shown before and after a short incident that is charted from the history."""

_BUCKETS = 1024
"""More buckets than a device has recent readings, so that no reading is thinned away."""


def device_page(request: PageRequest) -> Response:
    """The query has `name`, and either `incident` or a `range` with its last day, `until`."""
    queries, query = request.queries, request.query
    focus = queries.incident(query["incident"]) if "incident" in query else None
    name = focus.device if focus else query.get("name", "")
    detail = queries.detail(name)
    # Readings are kept under the times that they state. So for a device whose clock is slow, the
    # charts end at the device's own idea of now.
    lag_s = freshness.clock_lag_s(detail.view) if detail else 0
    now_s = request.now_s - lag_s
    shown = _incident_range(focus, detail, now_s) if focus else _asked_range(request, detail, now_s)
    stored = queries.fields(name, shown.start_s, shown.end_s)
    # An anomaly of an asset belongs to one of its devices, and is shown on each that it names.
    shared = (
        [e for e in detail.incidents if e.device != name and e.state == "open"] if detail else []
    )
    still_open = [each for each in request.status.incidents if each.device == name] + shared
    withheld = withheld_now(queries, detail.view) if detail else []
    listed = len(still_open) + len(withheld) + EARLIER_SHOWN
    past = queries.incidents(Selection(device=name, limit=listed))
    if detail is None and not (stored or past.total or still_open):
        return request.reply("unknown.html", found=False)

    recorded = {each.incident: each for each in past.entries}
    incidents = [
        recorded.get(e.incident) or past_incident(e) for e in wording.by_urgency(still_open)
    ]
    blamed = blamed_fields([focus] if focus else incidents, name)
    fields = detail_facts(detail, stored, blamed)
    pager, axis = Pager(query, FIELDS_A_PAGE), TimeAxis(shown.start_s, shown.end_s, request.zone)
    source = _DeviceCharts(queries, name, axis, now_s, lag_s)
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
        withheld=withheld,
        past_focus=focus if focus and focus.resolved else None,
        earlier=[each for each in past.entries if each.resolved and each != focus],
        fields=fields,
        at_fault=blamed_fields(incidents, name),
        anomalous=blamed_fields([each for each in incidents if each.kind == "anomaly"], name),
        ranges=[*(["recent"] if detail and detail.rows else []), *DAYS],
        shown=shown,
        axis=axis,
        charts=charts,
        pager=pager,
    )


class _Range(NamedTuple):
    """The range of time that the charts show."""

    name: str
    start_s: float
    end_s: float
    single_readings: bool = False
    """Whether to chart the recent readings in memory, and not the history's aggregates."""
    earlier: date | None = None
    """The last day of the range before this one, for the link to it."""
    later: date | None = None
    """The last day of the range after this one, for the link to it."""


def _asked_range(request: PageRequest, detail: DeviceDetail | None, now_s: float) -> _Range:
    """The range that the query names. The default is the recent readings, or else the last day."""
    name, until = request.query.get("range"), request.day("until")
    if detail and detail.rows and name not in DAYS:
        enough = len(detail.rows) >= min(detail.view.readings, _ENOUGH_READINGS)
        if enough or name == "recent":
            return _recent_range(detail, request.now_s)
    name = name if name in DAYS else "day"
    length = timedelta(days=DAYS[name])
    if until is None or until >= request.today:
        today = utc(now_s).astimezone(request.zone).date()
        return _Range(name, now_s - DAYS[name] * DAY_S, now_s, earlier=today - length)
    end = until + timedelta(days=1)
    start_s, end_s = request.midnight_s(end - length), request.midnight_s(end)
    return _Range(name, start_s, end_s, earlier=until - length, later=until + length)


def _recent_range(detail: DeviceDetail, now_s: float) -> _Range:
    times_s = [row.time_s for row in detail.rows]
    start_s, last_s = min(times_s), max(times_s)
    # Show a silence, but not so much of it that the readings before it are squeezed away.
    silent_s = now_s - detail.view.heard.timestamp() if detail.view.heard else 0
    most_s = max(last_s - start_s, _MARGIN_OF_READINGS_S)
    return _Range("recent", start_s, last_s + min(max(silent_s, 0), most_s), True)


def _incident_range(incident: PastIncident, detail: DeviceDetail | None, now_s: float) -> _Range:
    """An incident with a margin on each side, from single readings if they reach back that far."""
    since_s, until_s = fault_span(incident, now_s)
    length_s = until_s - since_s
    margin_s = max(length_s, _MARGIN_OF_READINGS_S)
    rows = detail.rows if detail else []
    before_s = [row.time_s for row in rows if since_s - margin_s <= row.time_s < since_s]
    single_readings = len(before_s) >= _READINGS_BEFORE_INCIDENT
    margin_s = since_s - min(before_s) if single_readings else max(length_s, _MARGIN_OF_HISTORY_S)
    end_s = max(min(until_s + margin_s, now_s), until_s)
    return _Range("incident", since_s - margin_s, end_s, single_readings)


class _DeviceCharts:
    """A device's charts for a range of time, from its recent readings or from the history."""

    def __init__(
        self, queries: DaemonQueries, device: str, axis: TimeAxis, now_s: float, lag_s: float
    ) -> None:
        """`now_s` is by the device's clock, which is `lag_s` behind the gateway's."""
        self._queries, self._device, self._axis = queries, device, axis
        self._now_s, self._lag_s = now_s, lag_s
        self._shown: Span = axis.start_s, axis.end_s
        selection = Selection(device=device, start_s=axis.start_s, end_s=axis.end_s)
        self._spans = IncidentSpans(read_all(queries.incidents, selection).entries)
        self._limits = read_all(
            queries.limits, Selection(device=device, start_s=axis.start_s)
        ).entries

    def from_history(self, fields: Sequence[FieldFacts]) -> list[Chart]:
        charts = []
        for field in fields:
            series = self._series(field)
            gaps = history_gaps(series, field.sent_on_change, self._shown)
            charts.append(
                self._chart(field, aggregate_curve(series, field.is_state, gaps, self._shown))
            )
        return charts

    def from_readings(self, fields: Sequence[FieldFacts], detail: DeviceDetail) -> list[Chart]:
        """A chart of each field's recent readings, and one of how unusual they were.

        The usual range still comes from the history, which has it as it was at each time.
        """
        axis, charts = self._axis, []
        start_s, end_s = axis.start_s, axis.end_s
        names = {field.name for field in fields}
        timeline = DeviceTimeline(_BUCKETS, detail.rows, only=names)
        for field in fields:
            readings, series = (
                timeline.fields.get(field.name, FieldTimeline(1)),
                self._series(field),
            )
            if field.is_state or field.sent_on_change:
                gaps = history_gaps(series, field.sent_on_change, self._shown)
                curve = readings.steps(start_s, end_s, gaps)
            else:
                curve = readings.curve(start_s, end_s)
            curve.usual = aggregate_usual_range(series, between(curve.gaps, start_s, end_s))
            charts.append(self._chart(field, curve))
        distance = timeline.distance.curve(start_s, end_s)
        if all(field.sent_on_change for field in fields):
            distance.gaps = []
        if len(distance.line.times_s):
            for seq in detail.outliers:
                timeline.add_outlier(seq)
            outliers = timeline.outliers(start_s, end_s)
            charts.append(
                distance_chart(distance, outliers, self._spans.on(None, self._now_s), axis)
            )
        return charts

    def _chart(self, field: FieldFacts, curve: Curve) -> Chart:
        limits = [
            LimitPeriod(start_s - self._lag_s, end_s - self._lag_s, then)
            for start_s, end_s, then in limit_periods(self._limits, field.name)
        ]
        return field_chart(
            field, curve, self._spans.on(field.name, self._now_s), self._axis, limits
        )

    def _series(self, field: FieldFacts) -> Series:
        """The field's aggregates within the axis's range.

        The unfinished quarter-hour has no usual range stored yet, so it gets the present one.
        """
        series = self._queries.series(
            self._device, field.name, self._axis.start_s, self._axis.end_s
        )
        if field.usual is None:
            return series
        unfinished = series.start_s > self._now_s - QUARTER_S
        low = np.where(unfinished, field.usual[0], series.low)
        high = np.where(unfinished, field.usual[1], series.high)
        return dataclasses.replace(series, low=low, high=high)
