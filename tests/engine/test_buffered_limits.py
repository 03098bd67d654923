"""Readings that come in batches open and end the limits that they would have live."""

import random

import pytest

from support.rig import Rig

LIMITS = [
    {"max": 8},
    {"max": 8, "for": "25m"},
    {"max": 8, "for": "10m", "during": "22:00-03:00"},
    {"max": 8, "average": "1h"},
    {"above": 8, "average": "2h", "max": 0.6},
]


def story(limit, readings, per_batch):
    settings = {"limits": {"t": limit}, "silent_after": 0}
    rig = Rig(readings=500, timezone="UTC", devices={"a": settings})
    start_s = rig.utc_s
    for first in range(0, len(readings), per_batch):
        batch = [{"time": start_s + at_s, "t": t} for at_s, t in readings[first:][:per_batch]]
        rig.wait(batch[-1]["time"] - rig.utc_s)
        rig.publish("s/a", batch)
    return [(each.state, round(each.time.timestamp() - start_s)) for each in rig.incidents("limit")]


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("limit", LIMITS, ids=str)
def test_a_batch_gives_the_same_incidents_at_the_same_times(limit, seed):
    chance, readings, at_s, level = random.Random(seed), [], 0, 4
    for _ in range(120):
        at_s += chance.randrange(61, 1500)
        level = 16 - level if chance.random() < 0.12 else level
        readings.append((at_s, level + chance.random()))
    live = story(limit, readings, 1)
    assert live
    assert story(limit, readings, 12) == live
