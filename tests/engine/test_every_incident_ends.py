"""Whatever happens to the agent, each `open` gets exactly one `resolved`."""

import random
from collections import Counter

import pytest

from agent.model.errors import AgentError
from support.rig import Rig

DEVICES = ("freezer", "pump", "door")
SOURCES = [
    [{"topic": "s/{device}"}],
    [{"topic": "s/{device#}", "exclude": ["rssi"]}],
    [{"topic": "s/{device}", "exclude": ["humidity"]}],
    [{"topic": "s/{device}", "exclude_topics": ["s/pump"]}],
    [{"topic": "elsewhere/{device}"}],
]
SETTINGS = [
    {},
    {"limits": {"temperature": {"max": 25}}},
    {"limits": {"temperature": {"max": 40, "for": "5m"}, "humidity": {"min": 10}}},
    {"limits": {"temperature": [{"max": 22, "average": "10m"}, {"max": 25, "during": "mon-sun"}]}},
    {"limits": {"open": {"must_be": False}}, "mute_during": "21:00-22:30"},
    {"limits": {"open": {"average": "20m", "max": 0.5, "during": "20:00-23:00"}}},
    {"silent_after": 0},
    {"silent_after": "3m", "valid": {"temperature": {"max": 28}}},
    {"detect": {"mahalanobis": {"adapt": False}}},
]
TROUBLES = {
    "none": lambda values: values,
    "warm": lambda values: values | {"temperature": values["temperature"] + 10, "open": True},
    "null": lambda values: values | {"humidity": None},
    "lost": lambda values: {"temperature": values["temperature"]},
    "frozen": lambda values: values | {"temperature": 20.0},
    "quiet": lambda values: None,
}


def random_site(chance):
    names = chance.sample([*DEVICES, "*", "spare"], 3)
    return {
        "sources": chance.choices(SOURCES, [6, 2, 2, 1, 1])[0],
        "devices": {name: chance.choice(SETTINGS) for name in names},
        "max_devices": chance.choice([2, 10, 10]),
    }


def disturb(rig, chance):
    device, engine = chance.choice(DEVICES), rig.engine

    def step_clock():
        rig.utc_s += chance.choice([-86_400, -1800, 1800, 86_400])

    chance.choice(
        [
            lambda: rig.reconfigure(readings=30, **random_site(chance)),
            lambda: rig.reconfigure(readings=30, **random_site(chance)),
            lambda: rig.restart(down_s=chance.choice([1, 7200]), killed=True),
            lambda: rig.restart(down_s=10),
            lambda: engine.mute(device, chance.choice([0, 300, 3000]), rig.now),
            lambda: engine.relearn(device, rig.now),
            lambda: rig.acknowledge(device, normal=chance.random() < 0.5),
            lambda: engine.rename(device, chance.choice(DEVICES), rig.now),
            lambda: engine.set_link(chance.random() < 0.6, rig.now),
            step_clock,
        ]
    )()


def report(rig, troubles, minutes):
    for _ in range(minutes):
        rig.wait(60)
        for device, trouble in troubles.items():
            values = {"temperature": rig.noisy(), "humidity": rig.noisy(50), "open": False}
            if values := TROUBLES[trouble](values):
                rig.send(device, **values)


def unresolved(rig):
    states = Counter((each.incident, each.state) for each in rig.incidents())
    assert set(states.values()) <= {1}, "an incident opened or resolved twice"
    opened = {incident for incident, state in states if state == "open"}
    resolved = {incident for incident, state in states if state == "resolved"}
    assert resolved <= opened
    return opened - resolved


def run(seed):
    chance = random.Random(seed)
    rig = Rig(readings=30, **random_site(chance))
    troubles = dict.fromkeys(DEVICES, "none")
    report(rig, troubles, 45)
    for _ in range(25):
        troubles[chance.choice(DEVICES)] = chance.choice(list(TROUBLES))
        report(rig, troubles, chance.randrange(15))
        try:
            disturb(rig, chance)
        except AgentError:
            continue
        finally:
            rig.collect()
        assert unresolved(rig) == {each.incident for each in rig.engine.open_incidents()}
    return rig


@pytest.mark.parametrize("seed", range(6))
def test_every_incident_ends_when_all_is_well_again(seed):
    rig = run(seed)
    rig.engine.set_link(True, rig.now)
    rig.reconfigure(readings=30)
    report(rig, dict.fromkeys(DEVICES, "none"), 150)
    learned = {each.device for each in rig.engine.open_incidents() if each.kind == "anomaly"}
    for device in learned:  # it may have calibrated during a fault
        rig.engine.relearn(device, rig.now)
    rig.collect()
    assert [each.summary for each in rig.engine.open_incidents()] == []
    assert unresolved(rig) == set()
    assert rig.incidents()
    assert rig.errors == []


@pytest.mark.parametrize("seed", range(100, 106))
def test_every_incident_ends_when_its_source_is_removed(seed):
    rig = run(seed)
    rig.engine.set_link(True, rig.now)
    rig.reconfigure(readings=30, sources=SOURCES[-1])
    rig.wait(30 * 86_400)
    assert [each.summary for each in rig.engine.open_incidents()] == []
    assert unresolved(rig) == set()
    assert rig.errors == []
