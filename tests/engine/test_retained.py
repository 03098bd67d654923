"""A retained message is no sign of life, but it is the last word on its values."""

import pytest

from support.rig import Rig

LEAK = {"sources": [{"preset": "zigbee2mqtt"}]}
FREEZER = {"devices": {"a*": {"limits": {"t": {"max": 8}}}}}


def leak(rig, is_wet, retained=False):
    rig.publish("zigbee2mqtt/cellar", {"water_leak": is_wet}, retained)
    rig.wait(5)


@pytest.mark.parametrize("known", [True, False])
def test_a_leak_that_began_while_the_agent_was_away_opens_once_and_can_end_the_same_way(known):
    rig = Rig(**LEAK)
    if known:
        leak(rig, False)
    for _ in range(2):
        rig.restart(down_s=60)
        leak(rig, True, retained=True)
    assert rig.story() == [("cellar", "open")]
    rig.restart(down_s=60)
    leak(rig, False, retained=True)
    assert rig.story() == [("cellar", "open"), ("cellar", "recovered")]
    assert rig.engine.counts.readings == 0


def test_it_gives_no_place_to_an_unknown_device_that_is_dry_or_sends_numbers():
    dry, freezer = Rig(**LEAK), Rig(**FREEZER)
    leak(dry, False, retained=True)
    freezer.publish("s/a", {"t": 30}, retained=True)
    assert dry.devices() == freezer.devices() == {}


def test_it_ends_no_silence():
    rig = Rig(devices={"a": {"silent_after": "5m"}})
    rig.send("a", t=1)
    rig.wait(600)
    rig.publish("s/a", {"t": 2}, retained=True)
    assert rig.story() == [("a", "open")] and rig.devices()["a"].values == {"t": 2}


def test_an_old_one_gives_a_steady_sensor_no_all_clear_but_a_warm_one_counts():
    rig = Rig(**FREEZER)
    for _ in range(20):
        rig.send("a", t=4)
        rig.wait(60)
    rig.publish("s/a", {"t": 12}, retained=True)
    rig.publish("s/a", {"t": 3}, retained=True)
    rig.wait(1)
    assert rig.story() == [("a", "open")]


def test_one_that_states_an_earlier_time_is_no_news():
    rig = Rig(**FREEZER)
    rig.send("a", t=12, time=rig.utc_s)
    rig.publish("s/a", {"t": 3, "time": rig.utc_s - 86400}, retained=True)
    rig.wait(1)
    assert rig.story() == [("a", "open")]


def test_a_number_that_was_the_retained_one_last_time_too_is_no_news():
    rig = Rig(devices={"a": FREEZER["devices"]["a*"]})
    rig.publish("s/a", {"t": 3}, retained=True)
    rig.send("a", t=12)
    rig.restart()
    rig.publish("s/a", {"t": 3}, retained=True)
    rig.wait(1)
    assert rig.story() == [("a", "open")]


def test_one_that_states_a_later_time_dates_the_fault():
    rig = Rig(**FREEZER)
    rig.send("a", t=3, time=rig.utc_s)
    rig.restart(down_s=3600)
    rig.publish("s/a", {"t": 12, "time": rig.utc_s - 3000}, retained=True)
    assert [each.since.timestamp() for each in rig.incidents("limit")] == [rig.utc_s - 3000]
