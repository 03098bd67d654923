"""A real engine on generated readings, which answers the queries of the pages."""

import json
import math
import random
import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

from agent import VERSION
from agent.core.engine import Engine
from agent.daemon.recorder import Recorder
from agent.model.events import Incident, utc
from agent.model.history import Action, PastMute
from agent.model.readings import Message, Stamp
from agent.model.status import InboxStatus, LinkStatus, OutboxStatus, Status
from agent.model.summaries import QUARTER_S
from agent.site_file import parse_site
from agent.storage.store import Store

START_S = 1_780_000_000
"""28 May 2026, 22:26:40 in Berlin."""
SITE_FILE = """
site: cold-store
timezone: Europe/Berlin
sources:
  - topic: sensors
    device: "{name}"
detect:
  calibration: {readings: 100}
devices:
  "*":
    limits: {temperature: {max: -12}}
"""
SCRIPT = "<script>alert(1)</script>"
GERMAN = "Kühlzelle Nord/2"
AWKWARD = [SCRIPT, GERMAN, '"><img src=x onerror=alert(1)>', "a&b=c#d %41+", "[red]{{ 7*7 }}", ".."]


class Plant:
    """Its clock moves only when told to. The links and the queues are whatever a test sets."""

    def __init__(self, site_file=SITE_FILE, listener=None, **options):
        self.site = parse_site(site_file.encode(), "site.yaml")
        self.now = Stamp(0, START_S)
        self.engine = Engine(self.site, run_id="test", now=self.now, listener=listener, **options)
        self.local = LinkStatus(address="127.0.0.1:1883", connected=True, problem=None, connects=1)
        self.upstream = LinkStatus(
            address="mqtt.example.com:8883", connected=True, problem=None, connects=1
        )
        self.problems, self.notify = [], []
        self.events = []
        self.lock = threading.RLock()
        self._random = random.Random(6)

    def wait(self, seconds):
        with self.lock:
            self.now = Stamp(self.now.mono_s + seconds, self.now.utc_s + seconds)
            self.engine.advance(self.now)
            self.events += self.engine.take_events()

    def publish(self, payload):
        with self.lock:
            self.engine.handle(Message("sensors", payload, False, self.now))

    def report(self, device, **values):
        self.publish(json.dumps({"name": device} | values).encode())

    def run(self, devices, minutes, warm=()):
        """A reading a minute from each freezer. Those in `warm` are above their limit."""
        for _ in range(minutes):
            for device in devices:
                cycle = math.sin(self.now.mono_s / 300)
                self.report(
                    device,
                    temperature=round(
                        self._random.gauss(-9 if device in warm else -19 + cycle / 2, 0.1), 2
                    ),
                    current=round(self._random.gauss(3 - cycle / 3, 0.08), 2),
                )
            self.wait(60)

    def status(self):
        with self.lock:
            view = self.engine.view()
        return Status(
            site=self.site.site,
            agent=self.site.agent,
            version=VERSION,
            time=utc(self.now.utc_s),
            uptime_s=self.now.mono_s,
            local=self.local,
            upstream=self.upstream,
            inbox=InboxStatus(queued=0, dropped=0),
            outbox=OutboxStatus(
                queued=0, queued_bytes=0, delivered=len(self.events), dropped=0, refused=0
            ),
            problems=self.problems,
            notify=self.notify,
            counts=view.counts,
            incidents=view.incidents,
            devices=view.devices,
            timezone=self.site.timezone,
        )

    def detail(self, device):
        with self.lock:
            return self.engine.detail(device)

    def mute(self, device, duration_s, reason=None):
        with self.lock:
            self.engine.mute(device, duration_s, self.now, reason)

    def relearn(self, device):
        with self.lock:
            self.engine.relearn(device, self.now)


class RecordedPlant(Plant):
    """With the daemon's own history, in a real state file that one thread uses."""

    def __init__(self, folder, site_file=SITE_FILE):
        super().__init__(site_file, keeps_summaries=True)
        self._thread = ThreadPoolExecutor(1)
        store = self._ask(Store, folder)
        self._context = SimpleNamespace(
            site=self.site, now=self.now, engine=self.engine, store=store
        )
        self._recorder = self._ask(Recorder, self._context)

    def close(self):
        self._ask(self._context.store.close)
        self._thread.shutdown()

    def wait(self, seconds):
        before = len(self.events)
        super().wait(seconds)
        self._context.now = self.now
        for event in self.events[before:]:
            if isinstance(event, Incident):
                self._ask(self._recorder.take_incident, event)
        if self.now.utc_s % 3600 < seconds:
            self._ask(self._recorder.turn, self.now)

    def incidents(self, selection):
        return self._ask(self._recorder.incidents, selection)

    def incident(self, incident):
        return self._ask(self._recorder.incident, incident)

    def mutes(self, selection):
        return self._ask(self._recorder.page, PastMute, selection)

    def actions(self, selection):
        return self._ask(self._recorder.page, Action, selection)

    def fields(self, device, start_s, end_s):
        return self._ask(self._recorder.fields, device, start_s, end_s)

    def series(self, device, field, start_s, end_s, step_s=QUARTER_S):
        return self._ask(self._recorder.series, device, field, start_s, end_s, step_s)

    def _ask(self, call, *arguments):
        with self.lock:
            return self._thread.submit(call, *arguments).result()
