"""Fields that follow others."""

import numpy as np
import pytest

from support.signals import correlated_in_time, noise
from support.watch import ONE_INCIDENT, hours, watch


def machine(days):
    hour = hours(days, 600)
    load = np.sin(hour * np.pi / 12) + 0.3 * np.sin(hour * 60 / 97)
    rows = [20, 55, 100] + load[:, None] * [4, 6, 15] + noise(len(hour), 3) * [0.15, 0.25, 0.6]
    return hour, load, rows


@pytest.mark.parametrize(("memory", "start"), [(0, 420), (0.95, 1200)])
def test_a_broken_correlation_is_found_though_each_value_is_usual(memory, start):
    load = correlated_in_time(1600, memory)
    rows = np.c_[load, load, load] + noise(1600, 3, seed=1) * 0.05
    broken = slice(start, start + 200)
    rows[broken, 2] = np.clip(-load[broken], -1.5, 1.5)
    run = watch(rows)
    assert run.story == ONE_INCIDENT and start < run.at[0] < start + 30
    assert run.blamed[0][0] == "c"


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
    assert run.story == ["anomaly open"] and sorted(run.blamed[0]) == ["a", "b"]


def test_a_field_that_is_computed_from_the_others_adds_no_incident():
    hour = hours(9, 600)
    temperature = 22 + 3 * np.sin(hour * np.pi / 12) + 0.1 * noise(len(hour))
    humidity = 50 + (15 + 7 * np.clip(hour / 24 - 6, 0, 1)) * np.sin(hour * 60 / 211)
    magnus = np.log(humidity / 100) + 17.62 * temperature / (243.12 + temperature)
    rows = np.c_[temperature, humidity, 243.12 * magnus / (17.62 - magnus)].round(1)
    assert watch(rows, 600).story == []


def test_a_broken_relation_has_not_recovered_when_its_predictor_is_dropped():
    load = correlated_in_time(900, 0)
    rows = np.c_[load, load, load] + noise(900, 3, seed=1) * 0.05
    rows[600:, 2] = np.clip(-load[600:], -0.8, 0.8)
    run = watch(rows[:640])
    assert run.story == ["anomaly open"] and "for this" in run.summary
    assert run.tracker.current[0].subjects == ["c"]
    run.anomalies.drop("a")
    run.anomalies.drop("b")
    assert run.feed(rows[640:, 2], names="c").story == ["anomaly open", "anomaly retired"]
