"""Puts readings through the baseline detector and the incident tracker alone."""

from collections import deque
from datetime import UTC, datetime

import numpy as np

from agent.config.detection import Calibration, Detect
from agent.engine.anomalies import Anomalies
from agent.engine.incidents import IncidentTracker
from agent.engine.output import Output
from agent.engine.wording import Wording
from agent.model.clocks import DeviceTime

MONDAY_S = datetime(2026, 3, 2, tzinfo=UTC).timestamp()
ONE_INCIDENT = ["anomaly open", "anomaly recovered"]


class Watch:
    def __init__(self, readings=400, sensitivity="normal", **wording):
        self.detect = Detect(sensitivity=sensitivity, calibration=Calibration(readings))
        self._output = Output("site", "run")
        self.tracker = IncidentTracker(Wording("unit", **wording), "key", self._output)
        self._past = deque(maxlen=1000)
        self.anomalies = Anomalies(self.detect, self.tracker, lambda: self._past)
        self.events = self._output.events
        self.at = []
        """The number of the reading that brought each event."""
        self.count = 0
        self.time_s = MONDAY_S

    def feed(
        self, rows, every_s=60.0, names="abcdefghijklmnopqrstuvwxyzABCD", states=(), learn=True
    ):
        """A row is a number or a list of them. NaN is a field that the reading lacks."""
        for row in np.asarray(rows, float).reshape(len(rows), -1).tolist():
            values = {name: x for name, x in zip(names, row, strict=False) if x == x}
            on_off = {name: values.pop(name) for name in states}
            now = DeviceTime(self.time_s, self.time_s)
            self.anomalies.observe(values, on_off, now, learn=learn)
            self._past.append((self.time_s, values))
            if self.tracker.due_s <= self.time_s:
                self.tracker.advance(now)
            self.at += [self.count] * (len(self.events) - len(self.at))
            self.count += 1
            self.time_s += every_s
        return self

    def restart(self, stored=None):
        stored = stored or self.anomalies.stored()
        self.anomalies = Anomalies(self.detect, self.tracker, lambda: self._past)
        self.anomalies.restore(stored)
        return self

    def call_normal(self):
        for incident in self.tracker.current:
            self.anomalies.accept(incident)
        self.tracker.end(
            self.tracker.current, "adopted", DeviceTime(self.time_s, self.time_s), None
        )
        return self

    @property
    def story(self):
        return [
            f"{e.kind} {e.resolution if e.state == 'resolved' else 'open'}" for e in self.events
        ]

    @property
    def opened(self):
        return [seq for seq, e in zip(self.at, self.events, strict=True) if e.state == "open"]

    @property
    def blamed(self):
        return [[field.name for field in e.fields] for e in self.events if e.state == "open"]

    @property
    def summary(self):
        return self.events[0].summary

    def local_hour(self, time_s):
        offset = datetime.fromtimestamp(time_s, self.tracker.wording.zone).utcoffset()
        return (time_s + offset.total_seconds() - MONDAY_S) / 3600

    def day(self, time):
        return (time.timestamp() - MONDAY_S) / 86400


def watch(rows, every_s=60.0, names="abcdefghijklmnopqrstuvwxyzABCD", states=(), **keys):
    return Watch(**keys).feed(rows, every_s, names, states)


def hours(days, every_s):
    """The time of each reading, in hours from a Monday at midnight."""
    return np.arange(0, days * 86400, every_s) / 3600


def working(hour, first=7, last=17):
    return (hour // 24 % 7 < 5) & (hour % 24 >= first) & (hour % 24 < last)
