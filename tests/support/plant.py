"""A real engine on generated readings, which answers the queries of the pages."""

import json
import math
import random
import threading

from agent import VERSION
from agent.engine.engine import Engine
from agent.model.clocks import GatewayTime
from agent.model.events import utc
from agent.model.readings import Message
from agent.model.status import InboxStatus, LinkStatus, OutboxStatus, Status
from agent.site_file import parse_site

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

    def __init__(self, site_file=SITE_FILE, listener=None):
        self.site = parse_site(site_file.encode(), "site.yaml")
        self.now = GatewayTime(0, START_S)
        self.engine = Engine(self.site, run_id="test", now=self.now, listener=listener)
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
            self.now = GatewayTime(self.now.mono_s + seconds, self.now.utc_s + seconds)
            self.engine.advance(self.now)
            self._pop_events()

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

    def _pop_events(self):
        self.events += self.engine.pop_events()
