from itertools import count

import pytest

from support.rig import Rig


def street(rig, *regulars, minutes, ids):
    """Each minute the regulars report, and ten ids pass that are never seen again."""
    for _ in range(minutes):
        rig.feed(*regulars, times=1, every_s=50)
        for _ in range(10):
            rig.feed(f"car{next(ids)}", times=1, every_s=1)


def test_passers_by_displace_nobody_and_raise_nothing():
    rig, ids = Rig(max_devices=5), count()
    rig.feed("a", "b", times=40)
    street(rig, "a", "b", minutes=100, ids=ids)
    devices = rig.devices()
    assert len(devices) == 5
    assert devices["a"].readings == devices["b"].readings == 140
    assert rig.incidents() == []
    rig.restart()
    assert len({key.partition(":")[2] for key in rig.stored}) <= 5


def test_passers_by_do_not_keep_out_a_new_regular():
    rig, ids = Rig(max_devices=5), count()
    street(rig, minutes=10, ids=ids)
    street(rig, "new", minutes=80, ids=ids)
    assert rig.devices()["new"].readings >= 78


def test_a_phone_that_changes_its_id_raises_nothing():
    rig = Rig(readings=400, max_devices=5)
    for number in range(12):
        rig.feed("a", f"phone{number}", times=30, every_s=30)
    assert rig.devices()["a"].readings == 360
    assert rig.incidents() == []


def test_a_full_house_of_established_devices_refuses_and_counts():
    rig = Rig(max_devices=2)
    rig.feed("a", "b", times=40)
    rig.feed("a", "b", "c", times=50)
    assert list(rig.devices()) == ["a", "b"]
    assert rig.engine.counts.rejected == {"too_many_devices": 50}


def test_the_old_id_of_a_sensor_makes_room_for_its_new_one():
    rig = Rig(max_devices=2)
    rig.feed("a", "old", times=40)
    rig.feed("a", "new", times=50)
    assert list(rig.devices()) == ["a", "new"]
    assert rig.story() == [("old", "open"), ("old", "retired")]


def test_a_device_named_in_the_site_file_gets_in_at_once():
    rig = Rig(max_devices=2, devices={"freezer": {"limits": {"temperature": {"max": -12}}}})
    rig.feed("x", "y", times=5)
    rig.feed("freezer", times=1)
    assert rig.story() == [("freezer", "open")]


def test_lowering_the_limit_keeps_the_established():
    rig = Rig()
    rig.feed("z", times=40)
    rig.feed("a", "b", "z", times=2)
    rig.reconfigure(max_devices=1)
    assert list(rig.devices()) == ["z"]


def test_ids_that_are_drawn_at_random_come_again_but_are_not_established():
    rig = Rig(readings=400, max_devices=20)
    for step in range(1200):
        rig.feed(f"id{rig.random.randrange(60)}", times=1, every_s=100)
        if step > 900:
            rig.send("new", temperature=rig.noisy())
    rig.feed("new", times=100, every_s=900)
    assert rig.devices()["new"].readings > 380
    assert [device for device, _ in rig.story("silent") if device != "new"] == []


def test_ids_that_last_long_enough_to_calibrate_raise_nothing_and_make_room():
    rig = Rig(readings=30, max_devices=3)
    for number in range(8):
        rig.feed("a", f"phone{number}", times=60, every_s=10)
    assert rig.devices()["phone7"].readings == 60
    assert rig.incidents("silent") == []


def test_of_a_series_of_long_lived_ids_only_the_first_is_missed():
    rig = Rig(readings=400, max_devices=4)
    for number in range(8):
        rig.feed("a", f"id{number}", times=60)
    assert rig.story("silent") == [("id0", "open")]


def test_a_radio_id_that_is_drawn_again_and_again_is_not_established():
    rig = Rig(readings=400)
    for _ in range(150):
        rig.feed(f"id{rig.random.randrange(60)}", times=rig.random.randint(5, 15))
    assert len(rig.incidents()) <= 1


def test_a_device_with_a_limit_has_room_in_a_full_house():
    rig = Rig(max_devices=2, devices={"freezer*": {"limits": {"temperature": {"max": -12}}}})
    rig.feed("a", "b", times=40)
    rig.feed("freezer-1", times=1)
    assert (list(rig.devices()), rig.story()) == (["a", "b", "freezer-1"], [("freezer-1", "open")])


def test_past_the_memory_limit_devices_and_fields_are_refused_and_that_is_said():
    limited = {"freezer*": {"limits": {"f0": {"max": -12}}}}
    rig = Rig(max_memory_megabytes=100, devices=limited)
    wide = {f"f{number}": 1 for number in range(128)}
    rig.send("small", f0=1)
    for number in range(20):
        rig.send(f"rack{number}", **wide)
    rig.send("small", **wide)
    counts = rig.engine.counts
    assert counts.rejected["out_of_memory"] == 21 - len(rig.devices()) > 0
    assert counts.refused_fields > 0
    assert "raise max_memory_megabytes" in rig.engine.view().problems[0]
    rig.send("freezer-1", **wide)
    assert rig.story() == [("freezer-1", "open")]


def test_new_devices_with_limits_push_out_neither_each_other_nor_later_the_others():
    rig = Rig(max_devices=20, devices={"f*": {"limits": {"temperature": {"max": 8, "for": "5m"}}}})
    tags, freezers = ([f"{name}{n}" for n in range(20)] for name in "tf")
    rig.feed(*tags, times=40)
    for _ in range(3):
        rig.feed(*tags, *freezers, times=1, every_s=200)
    rig.restart()
    assert {name for name, _ in rig.story("limit")} == set(freezers)
    assert len(rig.devices()) == 40 and rig.engine.view().problems == []


def test_a_device_that_is_refused_is_a_problem_until_a_reload():
    rig = Rig(max_devices=1)
    rig.feed("a", times=40)
    rig.feed("b", times=1)
    [problem] = rig.engine.view().problems
    assert "'b'" in problem and "raise max_devices" in problem
    rig.reconfigure(max_devices=2)
    assert rig.engine.view().problems == []


@pytest.mark.parametrize("as_tags", [True, False])
def test_fields_that_find_no_room_are_a_problem(as_tags):
    rig, values = Rig(), {f"t{n}": n for n in range(200)}
    tags = {"values": [{"id": name, "v": value} for name, value in values.items()]}
    rig.publish("s/plc", tags if as_tags else values)
    [problem] = rig.engine.view().problems
    assert "plc" in problem and "include" in problem
    rig.restart(killed=True)
    assert [each.state for each in rig.devices().values()] == ["incomplete"] * as_tags
