"""The page that `replay --report` writes: a whole recording in one small file.

Memory: MAX_POINTS points of 16 bytes, shared among the devices by coarsening every chart; a few
counts for each of MAX_DEVICES devices and for each day; MAX_INCIDENTS incidents in full.
"""

import math
from collections import Counter
from collections.abc import Callable, Sequence

from agent.model.events import Alert, Digest, Event, Incident, utc
from agent.model.readings import MAX_FIELDS
from agent.model.views import Band, Row
from agent.render.axes import DAY_S
from agent.render.charts import Panel, panel
from agent.render.days import day_bars
from agent.render.html import render
from agent.render.marks import Marks
from agent.render.timeline import Timeline

MAX_POINTS = 3_000_000
MAX_DEVICES = 5000
MAX_INCIDENTS = 500
MAX_CHARTS = 200
MAX_LISTED_DEVICES = 1000
_FINEST, _COARSEST = 1024, 32
_MIN_FIELDS_CHARTED = 8


class _Device:
    def __init__(self, name: str, buckets: int) -> None:
        self.name = name
        self.timeline = Timeline(buckets)
        self.readings = self.alerts = self.incidents = 0
        self.peak = 0.0
        """The greatest distance, as a multiple of the threshold."""
        self.blamed: Counter[str] = Counter()
        self.marks = Marks()

    def panel(self, max_fields: int, buckets: int, end_s: float) -> Panel | None:
        names = list(self.timeline.fields)
        if len(names) > max_fields:
            names.sort(key=lambda name: -self.blamed[name])
        names.sort(key=lambda name: name not in self.marks.blamed)
        return panel(self.timeline, self.marks, names[:max_fields], buckets, end_s)


class Report:
    """An engine's listener. Give it the engine's events too, then ask for the page."""

    def __init__(self, title: str) -> None:
        self._title = title
        self._bands: Callable[[str], dict[str, Band]] | None = None
        self._devices: dict[str, _Device] = {}
        self._buckets = _FINEST
        self._series = 0
        self._readings = self._uncharted = 0
        self._first_s, self._last_s = math.inf, -math.inf
        self._incidents: dict[str, tuple[Incident, Incident | None]] = {}
        self._alerts_by_day: Counter[int] = Counter()
        self._incidents_by_day: Counter[int] = Counter()

    def watch(self, bands: Callable[[str], dict[str, Band]]) -> None:
        """Take each device's usual ranges from `bands`, which `judged` calls now and then."""
        self._bands = bands

    def judged(self, row: Row) -> None:
        self._readings += 1
        self._first_s, self._last_s = min(self._first_s, row.time_s), max(self._last_s, row.time_s)
        device = self._devices.get(row.device) or self._admit(row.device)
        if device is None or (self._full() and row.values.keys() - device.timeline.fields):
            self._uncharted += 1
            return
        device.readings += 1
        before = device.timeline.series_count
        device.timeline.add(row)
        if device.timeline.series_count > before:
            self._share_memory(device.timeline.series_count - before)
        if row.distance is not None and row.threshold:
            device.peak = max(device.peak, row.distance / row.threshold)
            if self._bands and device.readings % (1 + device.readings // (2 * self._buckets)) == 0:
                device.timeline.add_bands(row.time_s, self._bands(row.device))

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

    def html(self, notes: Sequence[str] = ()) -> str:
        """`notes` say how the file was read, such as the columns used and the rows skipped."""
        devices = sorted(self._devices.values(), key=lambda each: (not each.incidents, -each.peak))
        days = [*self._alerts_by_day, *self._incidents_by_day]
        if self._readings:
            days += [int(self._first_s // DAY_S), int(self._last_s // DAY_S)]
        return render(
            "report.html",
            title=self._title,
            notes=notes,
            readings=self._readings,
            uncharted=self._uncharted,
            period=(utc(self._first_s), utc(self._last_s)) if self._readings else None,
            span_days=(self._last_s - self._first_s) / DAY_S,
            judged=any(device.peak for device in devices),
            alert_count=self._alerts_by_day.total(),
            incident_count=self._incidents_by_day.total(),
            incidents=list(self._incidents.values()),
            alert_bars=day_bars(self._alerts_by_day, days),
            incident_bars=day_bars(self._incidents_by_day, days),
            device_count=len(devices),
            devices=devices[:MAX_LISTED_DEVICES],
            panels=_panels(devices, self._last_s),
        )

    def _full(self) -> bool:
        return self._series * 3 * _COARSEST >= MAX_POINTS

    def _admit(self, name: str) -> _Device | None:
        if len(self._devices) == MAX_DEVICES or self._full():
            return None
        device = self._devices[name] = _Device(name, self._buckets)
        self._share_memory(device.timeline.series_count)
        return device

    def _share_memory(self, new_series: int) -> None:
        self._series += new_series
        while self._series * 3 * self._buckets > MAX_POINTS and self._buckets > _COARSEST:
            self._buckets //= 2
            for device in self._devices.values():
                device.timeline.thin(self._buckets)

    def _add_alerts(self, alert: Alert, count: int) -> None:
        self._alerts_by_day[int(alert.time.timestamp() // DAY_S)] += count
        if device := self._devices.get(alert.device):
            device.alerts += count
            if alert.fields and alert.fields[0].name in device.timeline.fields:
                device.blamed[alert.fields[0].name] += count

    def _add_incident(self, incident: Incident) -> None:
        if device := self._devices.get(incident.device):
            device.marks.note(incident)
            device.incidents += incident.state == "open"
        if incident.state == "open":
            self._incidents_by_day[int(incident.time.timestamp() // DAY_S)] += 1
            if len(self._incidents) < MAX_INCIDENTS:
                self._incidents[incident.incident] = (incident, None)
        elif incident.incident in self._incidents:
            self._incidents[incident.incident] = (self._incidents[incident.incident][0], incident)


def _panels(devices: list[_Device], end_s: float) -> dict[str, Panel]:
    """The charts of as many of the first devices as fit. The more charts, the coarser each is."""
    wanted = sum(len(device.timeline.fields) + 1 for device in devices)
    max_fields = MAX_FIELDS
    if wanted > MAX_CHARTS:
        max_fields = max(_MIN_FIELDS_CHARTED, MAX_CHARTS // len(devices) - 1)
    buckets = _FINEST if wanted <= 25 else _FINEST // 2 if wanted <= 75 else _FINEST // 4
    panels, room = {}, MAX_CHARTS
    for device in devices:
        if drawn := device.panel(max_fields, buckets, end_s):
            room -= len(drawn.charts)
            if room < 0:
                break
            panels[device.name] = drawn
    return panels
