"""The page that `replay --report` writes: a whole recording in one small file.

It has a close-up of each incident, bars of the incidents and alerts on each day, and each device's
charts over the whole recording.

Memory: MAX_POINTS points of 16 bytes, shared among the devices by coarsening every chart; a few
counts for each of MAX_DEVICES devices and for each day; MAX_INCIDENTS incidents with a close-up of
at most 75 kB each.
"""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from datetime import date, datetime, tzinfo
from math import inf
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from agent.history.types import PastIncident, past_incident
from agent.model.aggregates import QUARTER_S
from agent.model.clocks import DAY_S, HOUR_S
from agent.model.events import Alert, Digest, Event, Incident, utc
from agent.model.readings import RATE_SUFFIX
from agent.model.text import count
from agent.model.views import Band, DeviceDetail, Row
from agent.status import wording
from agent.status.fields import FieldFacts, detail_facts
from agent.web.charts.curves import Curve
from agent.web.charts.geometry import (
    Chart,
    Tick,
    TimeAxis,
    distance_chart,
    field_chart,
    value_ticks,
)
from agent.web.charts.incident_spans import IncidentSpan, IncidentSpans
from agent.web.charts.timeline import MAX_CURVES, DeviceTimeline, FieldTimeline
from agent.web.fault_times import fault_span
from agent.web.html import render

_TEMPLATE = Path(__file__).with_name("templates") / "report.html"

MAX_POINTS = 3_000_000
MAX_DEVICES = 5000
MAX_INCIDENTS = 500
MAX_CHARTS = 200
"""The most charts in the devices' panels. Close-ups are not counted."""
MAX_LISTED_DEVICES = 1000
_MAX_BUCKETS = 1024
"""The resolution in time at which the devices' timelines start."""
_MIN_BUCKETS = 32
"""The coarsest resolution. When even this fills MAX_POINTS, new devices and fields get no chart."""
_MIN_FIELDS_CHARTED = 8
"""A device's panel may have this many fields, however many devices share MAX_CHARTS."""
_READINGS_A_BAND = 32
"""The usual range is looked up after this many readings, and in each new quarter of an hour."""

_MAX_CLOSE_UP_FIELDS = 2
"""A close-up charts at most this many of the fields that its incident names."""
_CLOSE_UP_BUCKETS = 256
_MARGIN_READINGS = 40
"""A close-up shows this many readings before and after a short incident. For a long incident, the
margin is as long as the incident."""

_MAX_BARS = 120
"""In a recording of more days than this, several days share a bar."""


class Report:
    """Collects a replay's readings and events, and makes the page from them.

    Make it the engine's listener, call `watch`, give each event to `add_event`, and then call
    `html`.
    """

    def __init__(self, title: str, zone: tzinfo) -> None:
        self._title, self._zone = title, zone
        self._devices: dict[str, _ReportedDevice] = {}
        self._buckets = _MAX_BUCKETS
        self._point_sets = 0
        """How many ThinnedPoints all timelines fill. Each holds up to 3 × `_buckets` points."""
        self._readings = self._uncharted = 0
        self._first_s, self._last_s = inf, -inf
        self._close_ups: dict[str, _CloseUp] = {}
        self._alerts_by_day: Counter[int] = Counter()
        self._incidents_by_day: Counter[int] = Counter()

    def watch(
        self,
        bands: Callable[[str], dict[str, Band]],
        detail: Callable[[str], DeviceDetail | None],
    ) -> None:
        """Keep the engine's methods `bands` and `detail`. Call this before the first reading."""
        self._bands, self._detail = bands, detail

    def scored(self, row: Row) -> None:
        """Add a reading to its device's timeline, and to the close-ups that still need it."""
        self._readings += 1
        self._first_s, self._last_s = min(self._first_s, row.time_s), max(self._last_s, row.time_s)
        device = self._devices.get(row.device) or self._admit(row.device)
        if device is None or (self._is_full() and row.values.keys() - device.timeline.fields):
            self._uncharted += 1
            return
        device.readings += 1
        if row.totals or device.counters:
            device.counters = device.counters - row.values.keys() | row.totals.keys()
        before = device.timeline.point_sets
        device.timeline.add(row)
        if device.timeline.point_sets > before:
            self._share_memory(device.timeline.point_sets - before)
        bands = {}
        if row.distance is not None and row.threshold:
            device.judged, device.peak = True, max(device.peak, row.distance / row.threshold)
            quarter = row.time_s // QUARTER_S
            if quarter != device.band_quarter or device.readings % _READINGS_A_BAND == 0:
                device.band_quarter, bands = quarter, self._bands(row.device)
                device.timeline.add_bands(row.time_s, bands)
        if device.close_ups:
            device.close_ups = [each for each in device.close_ups if row.time_s <= each.end_s]
            for close_up in device.close_ups:
                close_up.add(row.time_s, row.values | row.totals, bands)

    def entered_top_n(self, device: str, seq: int) -> None:
        if device in self._devices:
            self._devices[device].timeline.add_outlier(seq)

    def add_event(self, event: Event) -> None:
        if isinstance(event, Incident):
            self._add_incident(event)
        elif isinstance(event, Digest):
            self._add_alerts(event.worst, event.count)
        else:
            self._add_alerts(event, 1)

    def html(
        self,
        notes: Sequence[str] = (),
        doubts: Sequence[str] = (),
        units: Mapping[str, dict[str, str]] | None = None,
    ) -> str:
        """The page. `notes` say how the file was read, and `doubts` what was not checked.

        `units` has, by device and field, the units in which the file's values were read.
        """
        devices = sorted(self._devices.values(), key=lambda each: (not each.incidents, -each.peak))
        for device in devices:
            detail = self._detail(device.name)
            if detail and units and device.name in units:
                view = replace(detail.view, units=units[device.name] | detail.view.units)
                detail = replace(detail, view=view)
            device.describe(detail)
            for message in detail.incidents if detail else ():
                # An incident that is still open has its peak and its length only in the engine.
                if message.state == "open" and (close_up := self._close_ups.get(message.incident)):
                    close_up.incident = past_incident(message, close_up.incident)
        period = (utc(self._first_s), utc(self._last_s)) if self._readings else ()
        days = [*self._alerts_by_day, *self._incidents_by_day, *map(self._day, period)]
        panels = self._panels(devices)
        tone, verdict = self._verdict(doubts)
        return render(
            _TEMPLATE,
            title=self._title,
            zone=self._zone,
            tone=tone,
            verdict=verdict,
            notes=notes,
            doubts=doubts,
            readings=self._readings,
            uncharted=self._uncharted,
            period=period,
            span_days=(self._last_s - self._first_s) / DAY_S,
            alert_count=self._alerts_by_day.total(),
            incident_count=self._incidents_by_day.total(),
            incidents=[self._draw(each) for each in self._close_ups.values()],
            alert_bars=day_bars(self._alerts_by_day, days),
            incident_bars=day_bars(self._incidents_by_day, days),
            device_count=len(devices),
            devices=devices[:MAX_LISTED_DEVICES],
            panels=panels,
            anchors={panel[0].name: f"#device-{n}" for n, panel in enumerate(panels, 1)},
        )

    def _verdict(self, doubts: Sequence[str]) -> tuple[wording.Tone, str]:
        if incidents := self._incidents_by_day.total():
            return "bad", f"{count(incidents, 'incident')} would have opened"
        unjudged = sum(not device.judged for device in self._devices.values())
        if unjudged == len(self._devices):
            return "warning", "No incidents, but no device was judged"
        if unjudged:
            some = f"{unjudged:,} of {len(self._devices):,} devices"
            return "warning", f"No incidents, but {some} could not be judged"
        if doubts:
            return "warning", "No incidents, but not everything was checked"
        return "good", "Nothing would have woken you"

    def _day(self, time: datetime) -> int:
        return time.astimezone(self._zone).toordinal()

    def _is_full(self) -> bool:
        """Whether MAX_POINTS is used up even at the coarsest resolution."""
        return self._point_sets * 3 * _MIN_BUCKETS >= MAX_POINTS

    def _admit(self, name: str) -> "_ReportedDevice | None":
        """Start to chart a device, or return None if there is no room for it."""
        if len(self._devices) == MAX_DEVICES or self._is_full():
            return None
        device = self._devices[name] = _ReportedDevice(name, self._buckets)
        self._share_memory(device.timeline.point_sets)
        return device

    def _share_memory(self, new_point_sets: int) -> None:
        """Count new point sets, and halve every timeline's buckets until all fit in MAX_POINTS."""
        self._point_sets += new_point_sets
        while self._point_sets * 3 * self._buckets > MAX_POINTS and self._buckets > _MIN_BUCKETS:
            self._buckets //= 2
            for device in self._devices.values():
                device.timeline.thin(self._buckets)

    def _add_alerts(self, alert: Alert, count: int) -> None:
        self._alerts_by_day[self._day(alert.time)] += count
        if device := self._devices.get(alert.device):
            device.alerts += count
            if alert.fields and alert.fields[0].name in device.timeline.fields:
                device.blamed[alert.fields[0].name] += count

    def _add_incident(self, message: Incident) -> None:
        device, close_up = self._devices.get(message.device), self._close_ups.get(message.incident)
        incident = past_incident(message, close_up.incident if close_up else None)
        if message.state == "resolved":
            if close_up:
                close_up.resolve(incident)
        else:
            self._incidents_by_day[self._day(message.time)] += 1
            if len(self._close_ups) < MAX_INCIDENTS:
                close_up = _CloseUp(incident, device.timeline if device else None)
                self._close_ups[message.incident] = close_up
                if device:
                    device.close_ups.append(close_up)
        if device:
            device.spans.add(incident)
            device.incidents += message.state == "open"

    def _draw(self, close_up: "_CloseUp") -> dict[str, object]:
        device = self._devices.get(close_up.incident.device)
        axis, charts = close_up.draw(device, self._last_s, self._zone) if device else (None, [])
        return {"incident": close_up.incident, "axis": axis, "charts": charts}

    def _panels(
        self, devices: list["_ReportedDevice"]
    ) -> list[tuple["_ReportedDevice", TimeAxis, list[Chart], int]]:
        """As many of the first devices as fit, each with how many of its fields are left out."""
        wanted = sum(len(device.facts) + 1 for device in devices)
        max_fields = MAX_CURVES
        if wanted > MAX_CHARTS:
            max_fields = max(_MIN_FIELDS_CHARTED, MAX_CHARTS // len(devices) - 1)
        buckets = (
            _MAX_BUCKETS
            if wanted <= 25
            else _MAX_BUCKETS // 2
            if wanted <= 75
            else _MAX_BUCKETS // 4
        )
        panels, room = [], MAX_CHARTS
        for device in devices:
            start_s, end_s = device.timeline.first_s, device.timeline.last_s
            # Show a silence, but not so much of it that the readings before it are squeezed away.
            end_s += min(self._last_s - end_s, end_s - start_s)
            axis = TimeAxis(start_s, end_s, self._zone, buckets)
            charts = device.charts(max_fields, axis)
            room -= len(charts)
            if room < 0:
                break
            panels.append((device, axis, charts, max(len(device.facts) - max_fields, 0)))
        return panels


class _ReportedDevice:
    """What the report collects of one device."""

    def __init__(self, name: str, buckets: int) -> None:
        self.name = self.title = name
        self.timeline = DeviceTimeline(buckets)
        self.readings = self.alerts = self.incidents = 0
        self.judged = False
        """Whether the device got past its calibration."""
        self.band_quarter = -inf
        """The quarter-hour in which the usual ranges were last looked up."""
        self.peak = 0.0
        """The greatest distance, as a multiple of the threshold."""
        self.blamed: Counter[str] = Counter()
        """For each field, how many alerts named it first."""
        self.counters: set[str] = set()
        """The fields that were taken for counters when they last came."""
        self.spans = IncidentSpans()
        self.close_ups: list[_CloseUp] = []
        """The close-ups of this device's incidents that still need readings."""
        self.facts: dict[str, FieldFacts] = {}

    def describe(self, detail: DeviceDetail | None) -> None:
        """Set the title and the fields' facts from what the engine knows at the end.

        `detail` is None if the device was evicted.
        """
        blamed = self.spans.blamed
        # The models also try the rate of any field that has only risen so far.
        tried = {name + RATE_SUFFIX for name in self.timeline.fields.keys() - self.counters}
        facts = detail_facts(detail, self.timeline.fields, blamed)
        facts = [f for f in facts if f.name not in tried - blamed or f.value is not None]
        if len(facts) > _MIN_FIELDS_CHARTED:
            facts.sort(key=lambda f: (f.name not in blamed, not f.limits, -self.blamed[f.name]))
        self.facts = {each.name: each for each in facts if each.name in self.timeline.fields}
        if detail is not None:
            self.title = wording.name(detail.view)
            self.judged |= detail.view.calibration >= 1

    def curve(self, field: FieldFacts, readings: FieldTimeline, axis: TimeAxis) -> Curve:
        if field.is_state or field.sent_on_change:
            return readings.steps(
                axis.start_s, axis.end_s, self.spans.unread(field.name, axis.end_s)
            )
        return readings.curve(axis.start_s, axis.end_s)

    def charts(self, max_fields: int, axis: TimeAxis) -> list[Chart]:
        timeline, span = self.timeline, (axis.start_s, axis.end_s)
        charts = [
            field_chart(
                field,
                self.curve(field, timeline.fields[name], axis),
                self.spans.on(name, axis.end_s),
                axis,
            )
            for name, field in [*self.facts.items()][:max_fields]
        ]
        distance = timeline.distance.curve(*span)
        if all(field.sent_on_change for field in self.facts.values()):
            distance.gaps = []
        if len(distance.line.times_s):
            outliers = timeline.outliers(*span)
            charts.append(distance_chart(distance, outliers, self.spans.on(None, axis.end_s), axis))
        return charts


class _CloseUp:
    """The readings around one incident, at a finer scale than the whole recording's.

    It starts with a copy of the device's latest readings, which are not yet thinned, and is then
    given each new reading until `end_s`.
    """

    def __init__(self, incident: PastIncident, timeline: DeviceTimeline | None) -> None:
        self.incident = incident
        known = timeline.fields if timeline else {}
        names = [field.name for field in incident.fields if field.name in known] or [*known][:1]
        own = {name: known[name] for name in names[:_MAX_CLOSE_UP_FIELDS]}
        self._interval_s = max((each.pauses.interval_s for each in own.values()), default=0) or 60
        since_s = incident.since.timestamp()
        lead_s = max(incident.opened.timestamp() - since_s, _CLOSE_UP_BUCKETS * self._interval_s)
        self._earliest_s = max(since_s - lead_s, timeline.first_s if timeline else -inf)
        self._fields = {
            name: each.excerpt(self._earliest_s, _CLOSE_UP_BUCKETS) for name, each in own.items()
        }
        self.end_s = inf
        """The time after which no reading is needed. It is set when the incident resolves."""

    def resolve(self, incident: PastIncident) -> None:
        self.incident = incident
        since_s, until_s = fault_span(incident, inf)
        self.end_s = until_s + self._margin_s(until_s - since_s)

    def add(self, time_s: float, values: Mapping[str, float], bands: Mapping[str, Band]) -> None:
        for name, timeline in self._fields.items():
            if name in values:
                timeline.add(time_s, values[name])
            if name in bands:
                timeline.add_band(time_s, bands[name])

    def draw(
        self, device: _ReportedDevice, last_s: float, zone: tzinfo
    ) -> tuple[TimeAxis, list[Chart]]:
        """The close-up's axis and charts. `last_s` is the end of the recording."""
        span = IncidentSpan.of(self.incident, last_s)
        since_s, until_s = span[:2]
        fields = [device.facts.get(name, FieldFacts(name)) for name in self._fields]
        margin_s = self._margin_s(until_s - since_s)
        if all(field.sent_on_change for field in fields):
            # Its _MARGIN_READINGS may reach over days.
            margin_s = min(margin_s, max(until_s - since_s, HOUR_S))
        start_s = min(max(since_s - margin_s, self._earliest_s), since_s)
        axis = TimeAxis(
            start_s, max(min(until_s + margin_s, last_s), until_s), zone, _CLOSE_UP_BUCKETS
        )
        return axis, [
            field_chart(field, device.curve(field, self._fields[field.name], axis), [span], axis)
            for field in fields
        ]

    def _margin_s(self, length_s: float) -> float:
        return max(length_s, _MARGIN_READINGS * self._interval_s)


class _Bar(Struct):
    """One bar of a bar chart. Places and sizes are in per cent of the chart."""

    left: float
    width: float
    height: float
    day: str
    count: int


class _DayBars(Struct):
    days_a_bar: int
    bars: list[_Bar]
    value_ticks: list[Tick]
    time_ticks: list[Tick]


def day_bars(counts: Counter[int], days: Sequence[int]) -> _DayBars | None:
    """A bar chart of counts by day, from the first of `days` to the last. A day is an ordinal."""
    if not days:
        return None
    first, last = min(days), max(days)
    days_a_bar = (last - first) // _MAX_BARS + 1
    totals = [0] * ((last - first) // days_a_bar + 1)
    for day, n in counts.items():
        totals[(day - first) // days_a_bar] += n
    top = 1.1 * max(*totals, 3)
    slot = 100 / len(totals)
    width = min(0.8 * slot, 8)
    dates = [date.fromordinal(first + n * days_a_bar) for n in range(len(totals))]
    label = "%-d %b" if last - first < 365 else "%b %Y"
    bars = [
        _Bar(
            (n + 0.5) * slot - width / 2,
            width,
            max(100 * total / top, 2),
            f"{day:%-d %b %Y}",
            total,
        )
        for n, (day, total) in enumerate(zip(dates, totals, strict=True))
        if total
    ]
    time_ticks = [((n + 0.5) * slot, day.strftime(label)) for n, day in enumerate(dates)]
    return _DayBars(
        days_a_bar,
        bars,
        [(100 - 100 * value / top, text) for value, text in value_ticks(0, top)],
        time_ticks[:: (len(totals) - 1) // 4 + 1],
    )
