"""A seeded day of four kinds of sensor, with kills, reloads, mutes and every other trouble."""

import json
import random
from collections import Counter
from contextlib import ExitStack
from dataclasses import dataclass, field

from agent.control.requests import Acknowledge, SetMute
from support import truth
from support.rig import make_site
from support.simulated_gateway import SimulatedGateway

START_S, HOUR_S = 1_780_000_200, 3600
SILENT_AFTER_S = 2 * HOUR_S
KINDS = ("steady", "timed", "on-change", "logger")
"""`timed` and `logger` state their times. The readings of the others are dated by their arrival."""
WIDE, NARROW = (2, 8), (2, 6)


@dataclass
class Sensor:
    name: str
    hold_s: int
    bounds: list
    sent: list = field(default_factory=list)
    """The message's number, the true time and the value of each reading."""
    mutes: list = field(default_factory=list)

    @property
    def states_time(self):
        return self.name in ("timed", "logger")


def levels(draw, hold_s):
    """Yields (seconds, level). A fault is far longer than `for`, and a blip far shorter."""
    while True:
        yield draw.uniform(1.5, 2.5) * HOUR_S, draw.choice([4.5, 4.5, 7.0])
        yield draw.uniform(1, 1.5) * HOUR_S, 4.5
        wrong = draw.choice([1, 1, -1])
        if hold_s and draw.random() < 0.3:
            yield draw.uniform(60, 400), 5 + wrong * draw.uniform(5, 15)
        else:
            yield draw.uniform(600, 1200), 5 + wrong * draw.uniform(5, 15)
            if hold_s and draw.random() < 0.3:
                yield draw.uniform(20, 100), 4.5
            for side in [wrong, draw.choice([wrong, wrong, -wrong])]:
                yield draw.uniform(1, 1.5) * HOUR_S, 5 + side * draw.uniform(5, 15)
        yield HOUR_S, 4.5


def measure(draw, sensor, end_s):
    """Yields (true time, value). A sensor on a timer sometimes falls silent."""
    time_s = level_end_s = START_S + draw.uniform(1, 200)
    for seconds, level in levels(draw, sensor.hold_s):
        level_end_s += seconds
        while time_s < min(level_end_s, end_s):
            yield round(time_s, 2), round(level + draw.uniform(-0.3, 0.3), 2)
            if sensor.name == "on-change":
                time_s = min(
                    time_s + draw.choice([3, 60, 2000, 6000]) * draw.uniform(0.5, 1), level_end_s
                )
            elif level == 4.5 and sensor.name != "logger" and draw.random() < 0.003:
                time_s, level_end_s = time_s + 3 * HOUR_S, level_end_s + 4 * HOUR_S
            else:
                time_s += 240
        if time_s >= end_s:
            return


class Day(ExitStack):
    """Lives through the day. `gateway` stays open until this is closed."""

    def __init__(self, seed, folder, hours=24):
        super().__init__()
        self.seed, self.draw, self.end_s = seed, random.Random(seed), START_S + hours * HOUR_S
        self.sensors = [Sensor(name, self.draw.choice([0, 1800]), [(0, WIDE)]) for name in KINDS]
        self.stopped, self.kills, self.notes = [], [], []
        self.errors = [(0, 0)]
        """When the gateway's clock was set, and how far ahead it was from then on."""
        self.counts = Counter()
        self.gateway = self.enter_context(SimulatedGateway(folder, self._site(), START_S))
        self._live_through()

    def shown(self, true_s):
        return true_s + truth.at(true_s, self.errors)

    def _site(self):
        """The same limits, in other words each time."""
        devices = {}
        for sensor in self.sensors:
            low, high = sensor.bounds[-1][1]
            limits = [{"min": low, "max": high, "for": sensor.hold_s}]
            if self.draw.random() < 0.5:
                limits[0]["during"] = self.draw.choice(["mon-sun", ["mon-fri", "sat,sun"]])
            limits += self.draw.sample([{"max": 90}, {"min": -90}], self.draw.randrange(3))
            self.draw.shuffle(limits)
            devices[sensor.name] = {"limits": {"t": limits}, "silent_after": SILENT_AFTER_S}
        # The models are not under test, and are kept from calibrating.
        return make_site(readings=5000, devices=devices, timezone="UTC")

    def _live_through(self):
        draw, gateway, plan = self.draw, self.gateway, []
        for sensor in self.sensors:
            readings = list(measure(draw, sensor, self.end_s))
            size = 12 if sensor.name == "logger" else 1
            batches = (readings[n : n + size] for n in range(0, len(readings) - size + 1, size))
            plan += [(batch[-1][0] + 0.02, self._send, sensor, batch) for batch in batches]
        troubles = [self._kill, self._restart, self._reload, self._mute, self._ack, self._fill_disk]
        troubles = draw.choices(troubles, k=24) + [self._step_clock] * draw.choice([0, 0, 1, 2])
        plan += [(draw.uniform(START_S + HOUR_S, self.end_s), each) for each in troubles]
        self._later = plan = sorted(plan, key=lambda step: step[0])
        while plan:
            time_s, action, *arguments = plan.pop(0)
            gateway.wait_until(time_s)
            if gateway.is_running or action in (self._send, self._start):
                action(*arguments)
        gateway.wait_until(gateway.true_s + 1)
        gateway.turn()

    def _after(self, seconds, action):
        self._later.append((self.gateway.true_s + seconds, action))
        self._later.sort(key=lambda step: step[0])

    def _send(self, sensor, batch):
        payload = [{"t": x} | ({"time": t} if sensor.states_time else {}) for t, x in batch]
        # A kill is likeliest just where it hurts: at a message that crosses a bound.
        crosses = (
            sensor.sent
            and len({truth.side_of(x, WIDE) for x in (sensor.sent[-1][2], batch[-1][1])}) > 1
        )
        kill = None
        if (
            self.gateway.is_running
            and self._may_stop
            and self.draw.random() < (0.15 if crosses else 0.002)
        ):
            kill = self.draw.choice(["before", "after", "soon"])
        message = json.dumps(payload if len(batch) > 1 else payload[0]).encode()
        number = self.gateway.publish(f"s/{sensor.name}", message, None if kill == "soon" else kill)
        sensor.sent += [(number, *reading) for reading in batch]
        if kill == "soon":
            self._after(3, self._kill)
        elif kill:
            self._kill()

    @property
    def _may_stop(self):
        """What is acknowledged while the disk is full is not promised to outlast a stop."""
        return not (self.gateway.is_disk_full or self.gateway.store.failure)

    def _kill(self):
        if self._may_stop:
            self.gateway.kill()
            self.kills.append(self.gateway.true_s)
            self._stay_down(self.draw.uniform(2, 20), "kills")

    def _restart(self):
        if self._may_stop:
            self.gateway.stop()
            self._stay_down(self.draw.choice([5, 30, 400]), "restarts")

    def _stay_down(self, seconds, what):
        self.counts[what] += 1
        self.stopped.append((self.gateway.true_s, self.gateway.true_s + seconds))
        self._after(seconds, self._start)

    def _start(self):
        self.gateway.start()

    def _reload(self):
        # A logger's readings are judged when they arrive, so its bounds stay the same.
        sensor = self.draw.choice(self.sensors[:3])
        if self.draw.random() < 0.5:
            sensor.bounds.append((self.gateway.true_s, self.draw.choice([WIDE, NARROW])))
        self.gateway.reload(self._site())
        self.counts["reloads"] += 1

    def _mute(self):
        sensor, seconds = self.draw.choice(self.sensors), self.draw.choice([1, 4]) * HOUR_S
        self.gateway.command(SetMute(sensor.name, seconds, "cleaning"))
        sensor.mutes.append((self.gateway.true_s, self.gateway.true_s + seconds))
        self.counts["mutes"] += 1

    def _ack(self):
        for each in self.gateway.engine.open_incidents():
            self.notes.append((each.incident, text := f"note {len(self.notes)}"))
            self.gateway.command(Acknowledge(each.incident, text, by="night shift"))
            self.counts["notes"] += 1

    def _fill_disk(self):
        self.gateway.is_disk_full = True
        self.counts["full disks"] += 1
        self._after(self.draw.uniform(60, HOUR_S), self._free_disk)

    def _free_disk(self):
        self.gateway.is_disk_full = False

    def _step_clock(self):
        self.gateway.error_s += self.draw.choice([-3000, -300, 600, 3000])
        self.errors.append((self.gateway.true_s, self.gateway.error_s))
        self.gateway.turn()
        self.counts["clock steps"] += 1
        if self.draw.random() < 0.5:
            self._after(3, self._kill)
