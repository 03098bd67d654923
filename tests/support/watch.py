"""Puts readings through the baselines and the incident tracker alone, which is quick."""

from collections import deque
from datetime import UTC, datetime

import numpy as np

from agent.config.site import Site, build
from agent.engine.anomalies import Anomalies
from agent.engine.incidents import ActiveMute, IncidentTracker
from agent.engine.neighbours import Neighbours
from agent.engine.output import Output
from agent.engine.wording import Wording
from agent.model.aggregates import QUARTER_S, Aggregate
from agent.model.clocks import DeviceTime

MONDAY_S = datetime(2026, 3, 2, tzinfo=UTC).timestamp()
ONE_INCIDENT = ["anomaly open", "anomaly recovered"]
NAMES = "abcdefghijklmnopqrstuvwxyzABCD"
STANDS_S = 3 * 3600


class Unit:
    """One device, with a plain stand-in for its aggregates and its other models."""

    def __init__(self, name, site, output, neighbours):
        settings = site.settings_for(name)
        wording = Wording(name, settings.label, settings.asset, settings.units, site.zone)
        self.tracker = IncidentTracker(wording, name, output)
        self.anomalies = Anomalies(self.tracker, neighbours, self, lambda now: now)
        self.anomalies.configure(site, settings)
        self._past, self._open, self._last = deque(maxlen=1000), {}, {}

    def window_readings(self, only=None):
        return self._past

    def adopt(self, since_s):
        pass

    def take(self, values, states, time_s):
        now = DeviceTime(time_s, time_s)
        if self.tracker.due_s <= time_s:
            self.tracker.advance(now)
        for name, value in values.items():
            self._aggregate(name, value, time_s)
        numbers = {name: x for name, x in values.items() if name not in states}
        self.anomalies.observe(numbers, states, time_s, learn=not self.tracker.muted)
        self.anomalies.check(numbers, now, now)
        self._past.append((time_s, numbers))

    def _aggregate(self, name, value, time_s):
        before, from_s = self._last.get(name, (value, time_s))
        until_s = time_s if time_s - from_s < STANDS_S else from_s
        while from_s < until_s:
            each = self._quarter(name, from_s)
            seconds = min(until_s, each.start_s + QUARTER_S) - from_s
            each.seconds += seconds
            each.mean += (before - each.mean) * (seconds / each.seconds)
            from_s += seconds
        each = self._quarter(name, time_s)
        each.count += 1
        each.min, each.max = min(value, each.min), max(value, each.max)
        each.mean = each.mean if each.seconds else value
        each.movement += (abs(value - before) - each.movement) / each.count
        self._last[name] = value, time_s

    def _quarter(self, name, time_s):
        start_s, each = int(time_s // QUARTER_S) * QUARTER_S, self._open.get(name)
        if each is None or each.start_s != start_s:
            if each:
                self.anomalies.add_aggregate(each, True, False)
            each = self._open[name] = Aggregate("", name, start_s)
        return each


class Watch:
    """A site. The keys are those of a site file, or else those of its device `unit`."""

    def __init__(self, readings=400, sensitivity="normal", **keys):
        own = {key: keys.pop(key) for key in ("label", "units") if key in keys}
        detect = {"sensitivity": sensitivity, "calibration": {"readings": readings}}
        keys = {"timezone": "UTC", "holidays": "none", "devices": {"unit": own}} | keys
        self.site = build({"site": "site", "sources": [], "detect": detect} | keys, Site)
        self._output, self._neighbours, self.units = Output("site", "run"), Neighbours(), {}
        self.events = self._output.events
        self.at = []
        """The number of the reading that brought each event."""
        self.count = 0
        self.time_s = MONDAY_S

    def unit(self, name="unit"):
        if name not in self.units:
            self.units[name] = Unit(name, self.site, self._output, self._neighbours)
        return self.units[name]

    @property
    def anomalies(self):
        return self.unit().anomalies

    @property
    def tracker(self):
        return self.unit().tracker

    def feed(self, rows, every_s=60.0, names=NAMES, states=(), learn=True):
        """A row is a number or a list of them. NaN is a field that the reading lacks.

        `rows` may also be a dict of them by device, and a name may be `device.field`.
        """
        if isinstance(rows, dict):
            names, rows = list(rows), np.transpose(list(rows.values()))
        places = [name.split(".") if "." in name else ("unit", name) for name in names]
        self.tracker.set_mutes(
            [] if learn else [ActiveMute()], DeviceTime(self.time_s, self.time_s)
        )
        for row in np.asarray(rows, float).reshape(len(rows), -1).tolist():
            by_device = {}
            for (device, name), x in zip(places, row, strict=False):
                if x == x:
                    by_device.setdefault(device, {})[name] = x
            for device, values in by_device.items():
                self.unit(device).take(values, states, self.time_s)
            self.at += [self.count] * (len(self.events) - len(self.at))
            self.count += 1
            self.time_s += every_s
        return self

    def restart(self, stored=None):
        self.anomalies.restore(stored or self.anomalies.stored())
        return self

    def call_normal(self, device="unit"):
        """Call the device's open incidents normal."""
        unit = self.unit(device)
        ids = [each.message.incident for each in unit.tracker.current]
        for incident in unit.tracker.current:
            unit.anomalies.accept(incident)
        unit.tracker.end(unit.tracker.current, "adopted", DeviceTime(self.time_s, self.time_s))
        self.call_past_normal(*ids)
        return self

    def call_past_normal(self, *ids):
        """Returns the ids that a baseline remembered."""
        found = (unit.anomalies.call_normal(ids, self.time_s) for unit in self.units.values())
        return set().union(*found)

    def bands(self):
        return self.anomalies.bands(self.time_s - 1)

    @property
    def story(self):
        return [
            f"{e.kind} {e.resolution if e.state == 'resolved' else 'open'}" for e in self.events
        ]

    @property
    def opened(self):
        return [seq for seq, e in zip(self.at, self.events, strict=False) if e.state == "open"]

    @property
    def ids(self):
        return [e.incident for e in self.events if e.state == "open"]

    @property
    def blamed(self):
        return [[field.name for field in e.fields] for e in self.events if e.state == "open"]

    @property
    def openings(self):
        """The device and the day of each incident."""
        return [(e.device, int(self.day(e.time))) for e in self.events if e.state == "open"]

    @property
    def summary(self):
        return self.events[0].summary

    def local_hour(self, time_s):
        offset = datetime.fromtimestamp(time_s, self.site.zone).utcoffset()
        return (time_s + offset.total_seconds() - MONDAY_S) / 3600

    def day(self, time):
        return (time.timestamp() - MONDAY_S) / 86400


def watch(rows, every_s=60.0, names=NAMES, states=(), **keys):
    return Watch(**keys).feed(rows, every_s, names, states)


def hours(days, every_s):
    """The time of each reading, in hours from a Monday at midnight."""
    return np.arange(0, days * 86400, every_s) / 3600


def working(hour, first=7, last=17):
    return (hour // 24 % 7 < 5) & (hour % 24 >= first) & (hour % 24 < last)
