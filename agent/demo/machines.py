"""Simulated machines and what goes wrong with them. The same step always gives the same values."""

import math
import random
from collections.abc import Iterator
from itertools import count
from typing import NamedTuple

READINGS_PER_S = 50
"""Steps a second. Each machine reports at every step, so that calibration takes seconds."""
PUMP_INTERVAL_S, COLD_ROOM_INTERVAL_S = 600, 180
"""The time between the timestamps of two machines' readings. Their loggers upload the last days
during the tour, one reading at each step, so that the demo can show faults that take hours."""


class Fault(NamedTuple):
    """A scripted fault from step `start` to step `end`. `cause` and `cure` are printed then."""

    device: str
    start: int
    end: int
    cause: str
    cure: str

    def strength(self, step: int) -> float:
        """How strong the fault is, from 0 to 1. It rises for a second, and fades for one after."""
        steps = min(step - self.start, self.end + READINGS_PER_S - step)
        return min(max(steps / READINGS_PER_S, 0), 1)


DOOR = Fault(
    "freezer-3", 520, 820, "Someone leaves the door of freezer-3 open.", "The door is shut again."
)
FILTER = Fault(
    "pump-1",
    1100,
    1400,
    "The logger of pump-1 is uploading its last month, and has reached a day when the filter "
    "clogged. Every value stayed in its usual range, so no limit would have seen it.",
    "The filter was cleaned.",
)
PROBE = Fault(
    "boiler-room",
    1950,
    2950,
    "A wire comes off the probe in the boiler room, which now reports null.",
    "The wire is back on.",
)
LEAK = Fault(
    "cold-room",
    3150,
    3550,
    "The cold room's logger is uploading its last week, and has reached a day when refrigerant "
    "leaked. The temperature held and the power was normal: the compressor only ran for longer.",
    "The leak was mended.",
)
FAULTS = (DOOR, FILTER, PROBE, LEAK)
LAST_STEP = 4000
"""The step at which the tour ends. The machines stay healthy from here on."""


def simulate(start_s: float) -> Iterator[dict[str, dict[str, float | None]]]:
    """For each step, each machine's values. `start_s` is the UTC time of the first step."""
    noise = random.Random(1).gauss
    air, cooling = 4.0, False
    for step in count():
        cooling = air > 5 or (cooling and air > 3)
        air += 0.15 + noise(0, 0.02) - cooling * (0.45 - 0.24 * LEAK.strength(step))
        now_s, steps_behind = start_s + step / READINGS_PER_S, max(LAST_STEP - step, 0)
        warmth = DOOR.strength(step)
        clog = FILTER.strength(step)
        load = math.sin(step / 13)
        # A clogged pump works hard for little flow. It never idles, so the flow stays in range.
        load = load * (1 - 0.6 * clog) + 0.4 * clog
        loose = PROBE.start <= step < PROBE.end
        yield {
            "freezer-3": {
                "temperature": round(-19.2 + 10 * warmth + noise(0, 0.25), 2),
                "humidity": round(62 + noise(0, 1.2), 1),
            },
            "pump-1": {
                "time": round(now_s - steps_behind * PUMP_INTERVAL_S, 3),
                "current": round(8 + 1.5 * load + noise(0, 0.06), 2),
                "pressure": round(3.2 + 0.6 * load + noise(0, 0.03), 2),
                "flow": round(120 + 30 * load - 22 * clog + noise(0, 1.2), 1),
            },
            "boiler-room": {
                "temperature": None if loose else round(27 + noise(0, 0.2), 2),
                "co2": round(520 + noise(0, 12)),
            },
            "cold-room": {
                "time": round(now_s - steps_behind * COLD_ROOM_INTERVAL_S, 3),
                "temperature": round(air, 1),
                "power": round((1200 if cooling else 6) * noise(1, 0.01)),
            },
        }
