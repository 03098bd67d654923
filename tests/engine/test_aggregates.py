"""Quarter-hours that are weighted by time. tests/daemon/test_truth.py compares many more."""

import random

import pytest

from agent.engine.aggregates import Aggregates
from agent.history.columns import add_up, as_array, as_row, as_series
from support.rig import Rig

DOOR = {"door": {"limits": {"open": {"must_be": False, "for": "5m"}}}}


def from_midnight(**keys):
    rig = Rig(timezone="UTC", **keys)
    rig.wait(86400 - rig.utc_s % 86400)
    return rig


def series(rig, device, field):
    parts = [*rig.aggregates, *rig.engine.open_aggregates(device)]
    rows = [as_row(each) for each in parts if (each.device, each.field) == (device, field)]
    return as_series(field, add_up([as_array(rows)]))


def test_a_door_is_open_for_its_share_of_the_time_and_stays_so_with_no_message():
    rig = from_midnight(devices=DOOR)
    for is_open, seconds in [(False, 100), (True, 9), (False, 791), (True, 86400)]:
        rig.send("door", open=is_open)
        rig.wait(seconds)
    door = series(rig, "door", "open")
    assert door.mean.tolist() == [0.01] + [1] * 96 and set(door.seconds) == {900}
    assert (door.count[:3].tolist(), door.starts[:3].tolist()) == ([3, 1, 0], [1, 1, 0])
    assert door.on_s.tolist() == door.outside_s.tolist() == [9] + [900] * 96
    assert rig.devices()["door"].changed["open"].timestamp() == rig.utc_s - 86400


def test_the_extremes_and_the_movement_are_of_a_quarters_own_readings():
    rig = from_midnight(devices={"a": {"silent_after": "1h"}})
    for value, seconds in [(0, 1500), (6, 150), (3, 150)]:
        rig.send("a", t=value)
        rig.wait(seconds)
    found = series(rig, "a", "t")
    assert (found.min[1], found.mean[1], found.max[1], found.movement[1]) == (3, 1.5, 6, 4.5)


@pytest.mark.parametrize("cause", ["bad value", "link", "stop", "silence"])
def test_no_value_stands_while_it_cannot_be_known(cause):
    rig = from_midnight(devices={"door": {"silent_after": "10m" if cause == "silence" else "2h"}})
    rig.send("door", open=True)
    rig.wait(600)
    if cause == "bad value":
        rig.send("door", open=None)
    elif cause == "link":
        rig.engine.set_link(False, rig.now)
    if cause == "stop":
        rig.restart(down_s=3000)
    else:
        rig.wait(3000)
    rig.engine.set_link(True, rig.now)
    rig.send("door", open=True)
    rig.wait(300)
    assert series(rig, "door", "open").seconds.tolist() == [600, 300]


def test_a_backlog_corrects_the_time_that_a_deadline_has_counted():
    rig = from_midnight(devices={"a": {"silent_after": "2h"}})
    start_s = rig.utc_s
    for _ in range(3):
        rig.send("a", t=0, time=rig.utc_s)
        rig.wait(300)
    rig.wait(2700)
    for time_s in range(int(start_s) + 900, int(rig.utc_s) + 1, 300):
        rig.send("a", t=6, time=time_s)
    found = series(rig, "a", "t")
    assert (found.mean[:4].tolist(), set(found.seconds[:4])) == ([0, 6, 6, 6], {900})


def test_only_the_time_within_a_limits_schedule_is_outside():
    limit = {"must_be": False, "during": "00:20-00:40"}
    rig = from_midnight(devices={"door": {"limits": {"open": limit}}})
    rig.send("door", open=True)
    rig.wait(3600)
    assert series(rig, "door", "open").outside_s.tolist() == [0, 600, 600, 0]


def test_a_rate_is_of_the_time_before_its_reading():
    rig = from_midnight(devices={"a": {"limits": {"litres per hour": {"max": 100}}}})
    for total in (10, 20, 30, 90):
        rig.send("a", litres=total)
        rig.wait(1800)
    assert series(rig, "a", "litres per hour").mean[:6].tolist() == [20, 20, 20, 20, 120, 120]


def test_a_passer_by_leaves_no_hours_of_history():
    rig = from_midnight()
    rig.send("phone", rssi=-70)
    rig.wait(86400)
    assert len(series(rig, "phone", "rssi").start_s) == 1


def test_a_door_that_is_not_yet_established_stays_as_it_is():
    rig = from_midnight()
    rig.send("door", open=True)
    rig.wait(7200)
    assert series(rig, "door", "open").on_s.tolist() == [900] * 8


@pytest.mark.parametrize("seed", range(4))
def test_a_whole_reading_is_added_as_each_of_its_values_would_be(seed, monkeypatch):
    def aggregates():
        rig, draw = from_midnight(devices={"a": {"limits": {"x": {"max": 1}}}}), random.Random(seed)
        for _ in range(400):
            rig.wait(draw.choice([0, 1, 20, 20, 20, 300, 2000]))
            rig.utc_s += draw.choice([0] * 40 + [-3600, 1000])
            if draw.random() < 0.05:
                rig.engine.set_link(draw.random() < 0.7, rig.now)
            values = {"x": draw.randint(0, 2), "y": draw.choice([0, 2.5, None]), "z": draw.random()}
            rig.send("a", on=draw.random() < 0.5, **dict(draw.sample(list(values.items()), 2)))
        return [(each.field, *as_row(each)) for each in rig.aggregates]

    def one_by_one(self, row, measured):
        for name, value in row.values.items():
            self.add(name, value, self._device.fields.by_name[name].joined.time, row.is_live)

    quick = aggregates()
    monkeypatch.setattr(Aggregates, "add_reading", one_by_one)
    assert len(quick) > 300 and quick == aggregates()
