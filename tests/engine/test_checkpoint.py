"""What must be on disk before a power cut, and what need not be."""

import json

import pytest

from agent.engine.checkpoint import NEWS_BURST
from agent.model.readings import Message
from support.rig import Rig

DOOR = {"door": {"limits": {"temperature": {"max": 25, "for": "5m"}}, "silent_after": 0}}


def test_a_slow_device_calibrates_through_frequent_power_cuts():
    rig = Rig()
    for _ in range(16):
        rig.feed("a", times=5, every_s=600)
        rig.wait(60)
        rig.restart(killed=True)
    assert rig.devices()["a"].calibration == 1


def test_a_calibration_is_not_written_for_each_reading():
    rig, writes = Rig(readings=400), set()
    for _ in range(390):
        rig.feed("a", times=1)
        writes.add(rig.stored.get("models:a"))
    assert len(writes) < 30


def test_a_breach_that_began_before_a_kill_opens_after_it():
    rig = Rig(devices=DOOR)
    rig.send("door", temperature=30)
    rig.wait(60)
    rig.restart(killed=True)
    rig.wait(300)
    assert rig.story() == [("door", "open")]


def test_a_breach_that_ended_before_a_kill_does_not():
    rig = Rig(devices=DOOR)
    rig.send("door", temperature=30)
    rig.wait(60)
    rig.send("door", temperature=20)
    rig.restart(killed=True)
    rig.wait(3000)
    assert rig.incidents() == []


def test_a_healthy_device_asks_for_no_write_once_it_is_calibrated():
    rig = Rig(devices=DOOR)
    rig.feed("door", times=70)
    before = dict(rig.stored)
    rig.feed("door", times=100)
    assert rig.stored == before


def test_the_last_quarter_of_a_device_that_has_gone_quiet_is_closed():
    rig = Rig(devices=DOOR)
    rig.send("door", temperature=20)
    rig.send("door", temperature=22)
    rig.wait(1000)
    parts = rig.aggregates
    assert [each.max for each in parts if each.count][-1] == 22
    held = [each for each in parts if not each.count]
    assert {each.mean for each in held} == {22}
    assert sum(each.seconds for each in held) == pytest.approx(1000, abs=100)


def test_models_are_stored_last_and_wait_if_they_are_not_taken():
    rig = Rig()
    rig.feed("a", "b", times=3)
    for name in "ab":
        rig.engine.relearn(name, rig.now)
    records = rig.engine.pop_records()
    assert [next(records)[0] for _ in range(3)] == ["device:a", "device:b", "models:a"]
    assert [key for key, _ in rig.engine.pop_records()] == ["models:b"]


@pytest.mark.parametrize(("peak", "after_s"), [(40, 0), (30.3, 60)])
def test_a_peak_outlasts_a_kill(peak, after_s):
    rig = Rig(devices=DOOR)
    rig.feed("door", times=70)
    for value in (30, 30, peak, 29):
        rig.wait(300)
        rig.send("door", temperature=value)
    rig.wait(after_s)
    rig.restart(killed=True)
    assert [each.peak for each in rig.engine.open_incidents() if each.kind == "limit"] == [peak]


def test_a_device_that_never_calibrates_is_stored_ever_more_seldom():
    rig, writes = Rig(), set()
    for minute in range(1440):
        rig.wait(60)
        rig.send("door", contact=bool(minute % 2))
        writes.add(rig.stored.get("device:door"))
    assert len(writes) < 40


def test_the_rest_of_a_batch_is_stored_after_a_commit_inside_it():
    rig = Rig()
    batch = [{"temperature": rig.noisy(), "time": rig.utc_s - 60 * n} for n in range(100)]
    for _ in rig.engine.steps(Message("s/a", json.dumps(batch).encode(), False, rig.now)):
        rig.collect()
    rig.restart(killed=True)
    assert rig.devices()["a"].calibration == 1


SHUT = {"door*": {"limits": {"open": {"must_be": False, "for": "30m"}}}}


@pytest.mark.parametrize("after_s", [0, 1700])
def test_a_door_that_opened_before_a_kill_opens_its_incident_at_most_5_minutes_late(after_s):
    rig = Rig(devices=SHUT)
    opened_s = rig.utc_s
    rig.send("door", open=True)
    for _ in range(after_s // 100):
        rig.wait(100)
    rig.restart(killed=True)
    rig.wait(3600)
    [incident] = rig.incidents()
    assert incident.since.timestamp() == opened_s
    assert 1800 <= incident.time.timestamp() - opened_s <= 2100


def test_the_time_in_which_the_agent_was_stopped_does_not_count_towards_for():
    """The door may have been shut long ago, by a message that is still in the broker's queue."""
    rig = Rig(devices=SHUT)
    rig.send("door", open=True)
    rig.restart(down_s=7200)
    rig.wait(1)
    rig.send("door", open=False)
    assert not rig.incidents()


def test_a_contact_that_chatters_cannot_wear_out_the_card():
    rig, writes = Rig(devices=SHUT), set()
    for second in range(3600):
        rig.wait(1)
        rig.send("door", open=second % 3 == 0)
        writes.add(rig.stored.get("device:door"))
    assert len(writes) < NEWS_BURST + 3600 / 30
