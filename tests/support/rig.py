"""An engine with a clock that the test turns."""

import json
import random

from agent.config.site import Site, build
from agent.engine.engine import Engine
from agent.model.clocks import GatewayTime
from agent.model.events import Alert, Digest, Incident
from agent.model.readings import Message

EPOCH_S = 1_780_000_000.0
SOURCES = [{"topic": "s/{device}"}, {"topic": "f/{device}/{field}"}]


def make_site(readings=60, **keys):
    detect = {"calibration": {"readings": readings}} | keys.pop("detect", {})
    return build({"site": "test", "sources": SOURCES, "detect": detect} | keys, Site)


class Rig:
    """Stores records as the daemon does, and keeps every event and judged row."""

    def __init__(self, **keys):
        self.site = make_site(**keys)
        self.mono_s, self.utc_s = 1000.0, EPOCH_S
        self.events, self.rows, self.errors, self.outliers = [], [], [], []
        self.stored, self.aggregates = {}, []
        self.random = random.Random(1)
        self._runs = 0
        self._start()

    @property
    def now(self):
        return GatewayTime(self.mono_s, self.utc_s)

    def scored(self, row):
        self.rows.append(row)

    def entered_top_n(self, device, seq):
        self.outliers.append((device, seq))

    def publish(self, topic, payload, retained=False):
        message = Message(topic, json.dumps(payload).encode(), retained, self.now)
        outcome = self.engine.handle(message)
        self.collect()
        return outcome

    def send(self, device, **values):
        return self.publish(f"s/{device}", values)

    def noisy(self, level=20.0):
        return level + self.random.gauss(0, 0.1)

    def feed(self, *devices, times, every_s=60, level=20.0):
        for _ in range(times):
            self.wait(every_s)
            for device in devices:
                self.send(device, temperature=self.noisy(level))

    def wait(self, seconds):
        self.mono_s += seconds
        self.utc_s += seconds
        self.engine.advance(self.now)
        self.collect()

    def collect(self):
        self.events += self.engine.pop_events()
        self.errors += self.engine.pop_errors()
        self._store(self.engine.pop_records())

    def restart(self, down_s=0.0, killed=False, mono_s=5.0):
        if not killed:
            self._store(self.engine.pop_records(everything=True))
        self.mono_s, self.utc_s = mono_s, self.utc_s + down_s
        self._start()

    def reconfigure(self, **keys):
        self.site = make_site(**keys)
        self.engine.reconfigure(self.site, self.now)
        self.collect()

    def acknowledge(self, device, normal=False):
        ids = {each.incident for each in self.engine.open_incidents() if each.device == device}
        (self.engine.call_normal if normal else self.engine.acknowledge)(ids, self.now)
        self.collect()

    def incidents(self, kind=None):
        return [e for e in self.events if isinstance(e, Incident) and kind in (None, e.kind)]

    def story(self, kind=None):
        """Each incident message as (device, "open" or how it ended)."""
        return [(e.device, e.resolution or e.state) for e in self.incidents(kind)]

    def alerts(self):
        return [event for event in self.events if isinstance(event, Alert)]

    def digests(self):
        return [event for event in self.events if isinstance(event, Digest)]

    def devices(self):
        return {view.device: view for view in self.engine.view().devices}

    def _start(self):
        self._runs += 1
        saved = list(self.stored.items())
        self.engine = Engine(
            self.site,
            run_id=f"run{self._runs}",
            now=self.now,
            saved=saved,
            listener=self,
            keeps_history=True,
        )
        self.collect()

    def _store(self, records):
        for key, packed in records:
            if packed is None:
                self.stored.pop(key, None)
            else:
                self.stored[key] = packed
        self.aggregates += self.engine.pop_aggregates()
