"""Fields that follow others."""

import numpy as np

from support.signals import noise
from support.watch import hours, watch


def machine(days):
    hour = hours(days, 600)
    load = np.sin(hour * np.pi / 12) + 0.3 * np.sin(hour * 60 / 97)
    rows = [20, 55, 100] + load[:, None] * [4, 6, 15] + noise(len(hour), 3) * [0.15, 0.25, 0.6]
    return hour, load, rows


def test_a_lasting_fault_never_names_the_healthy_fields():
    hour, _, rows = machine(16)
    rows[:, 1] -= np.clip((hour - 7 * 24) / 4, 0, 3)
    run = watch(rows, 600)
    assert run.story == ["anomaly open", "anomaly adopted"] and run.blamed == [["b"]]
    first = run.events[0].fields[0]
    assert first.value < first.low < first.high and "for this" in run.summary


def test_of_two_fields_that_disagree_both_are_named_and_the_fault_is_one_incident():
    hour, load, rows = machine(9)
    rows[:, 1] -= 3 * load * (hour > 7 * 24)
    run = watch(rows[:, :2], 600)
    assert run.story == ["anomaly open"] and run.blamed[0] == ["b", "a"]
    assert "for this a (either may be at fault)" in run.summary


def test_a_fault_has_not_recovered_while_nothing_can_show_it():
    hour = hours(26, 1200)
    speed = np.random.default_rng(0).uniform(0.5, 1, 26 * 18).repeat(4) * (hour < 17 * 24)
    rows = np.c_[1450 * speed, 2 * speed * (1 + 0.6 * (hour > 16 * 24))]
    run = watch(rows * (1 + [0.003, 0.02] * noise(len(hour), 2)), 1200, ["rpm", "mm"])
    first = [e for e in run.events if e.incident == run.events[0].incident]
    assert run.blamed[0][0] == "mm" and "recovered" not in [e.resolution for e in first]


def test_an_outage_at_noon_is_over_once_the_evenings_power_follows_the_sun():
    hour = hours(20, 900)
    cloud = np.random.default_rng(0).uniform(0.4, 1, len(hour))
    sun = np.sin((hour % 24 - 6) * np.pi / 13).clip(0) * cloud
    power = 1000 * sun * (1 + 0.01 * noise(len(hour))) * (abs(hour - 18 * 24 - 13) > 1)
    power[18 * 96 + 57 : 19 * 96] *= 0.4
    sun[18 * 96 + 57 : 19 * 96] *= 0.4
    run = watch({"sky.sun": sun, "unit.power": power}, 900, devices={"sky": {"context": ["sun"]}})
    assert run.story == ["anomaly open", "anomaly recovered"] and run.day(run.events[1].time) < 19
