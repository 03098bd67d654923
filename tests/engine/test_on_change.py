"""Devices that send only what has changed: doors, radio alarms, and tags."""

import pytest

from support.rig import Rig

HOUR_S, DAY_S = 3600, 86_400
DOOR = {"door": {"limits": {"open": {"must_be": False, "for": "30m"}}}}


def use_door(rig, then_s):
    for is_open, wait_s in ((True, rig.random.uniform(20, 90)), (False, then_s)):
        rig.send("door", open=is_open)
        rig.wait(wait_s)


def test_a_door_may_rest_for_its_first_weekend_and_is_missed_in_the_end():
    rig = Rig(devices=DOOR)
    for day in range(12):
        end_s = rig.mono_s + DAY_S
        for _ in range(10 * (day % 7 < 5)):
            use_door(rig, rig.random.uniform(600, 6000))
        rig.wait(end_s - rig.mono_s)
    assert rig.story() == []
    rig.wait(14 * DAY_S)
    assert rig.story() == [("door", "open")]


def test_a_door_that_is_seldom_used_is_not_silent_after_each_use():
    rig = Rig(devices=DOOR)
    for days in (2, 3.5, 1, 6, 2, 9, 3, 5, 8, 2):
        use_door(rig, days * DAY_S)
    assert rig.story() == []


@pytest.mark.parametrize("beats", [5, 50])
def test_a_door_with_a_heartbeat_is_missed_within_a_day(beats):
    rig = Rig(devices=DOOR)
    for _ in range(beats):
        rig.send("door", open=False)
        rig.wait(HOUR_S)
    rig.wait(DAY_S if beats < 10 else 4 * HOUR_S)
    assert rig.story() == [("door", "open")]


def test_testing_a_radio_leak_sensor_does_not_make_it_silent_afterwards():
    rig = Rig(sources=[{"preset": "rtl_433"}])
    for event in ["Water Leak"] * 15 + ["Button Press"]:
        rig.publish("rtl_433/pi/events", {"model": "Govee-Water", "id": 7, "event": event})
        rig.wait(5)
    rig.wait(30 * DAY_S)
    assert [how for _, how in rig.story()] == ["open", "recovered"]
    assert rig.devices()["Govee-Water/7"].state == "unheard"


def send_tags(rig, times, bad=(), **tags):
    for _ in range(times):
        rig.wait(60)
        items = [{"id": name, "v": rig.noisy(v), "q": name not in bad} for name, v in tags.items()]
        rig.publish("s/plc", {"values": items})


def test_a_tag_that_turns_bad_once_and_stays_so_is_a_sensor_fault():
    rig = Rig(readings=400)
    send_tags(rig, 20, level=5, speed=9)
    send_tags(rig, 1, bad=["level"], level=0)
    send_tags(rig, 30, speed=9)
    assert [each.summary.partition(",")[0] for each in rig.incidents()] == [
        "plc: level has no valid value"
    ]
    send_tags(rig, 1, level=5)
    assert rig.story() == [("plc", "open"), ("plc", "recovered")]


@pytest.mark.parametrize(("polled", "story"), [(True, [("plc", "open")]), (False, [])])
def test_a_limited_tag_is_missed_only_if_it_was_in_every_message(polled, story):
    rig = Rig(readings=400, devices={"plc": {"limits": {"level": {"max": 8}}}})
    for _ in range(20):
        send_tags(rig, 1, level=5, speed=9)
        send_tags(rig, not polled, speed=9)
    send_tags(rig, 60, speed=9)
    assert rig.story() == story


def test_a_limited_door_that_says_unavailable_once_is_a_sensor_fault():
    rig = Rig(readings=400, devices=DOOR)
    for state in (False, "unavailable", False):
        rig.publish("f/door/open", state)
        for _ in range(10):
            rig.wait(60)
            rig.publish("f/door/temperature", rig.noisy())
    assert rig.story("sensor_fault") == [("door", "open"), ("door", "recovered")]
