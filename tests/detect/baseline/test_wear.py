"""Slow change never becomes its own normal, and is not called recovered while it goes on."""

import numpy as np
import pytest

from support.signals import noise
from support.watch import hours, watch, working


def days_past(day, hour):
    return np.maximum(hour / 24 - day, 0)


@pytest.mark.parametrize(
    ("level", "swing", "sigma", "per_day", "start", "days", "found_by"),
    [(40, 2.5, 1, 4, 7, 12, 10), (2, 0.25, 0.05, 0.15, 7, 15, 14), (20, 2, 0.15, 1, 10, 40, 20)],
)
def test_a_drift_opens_once_and_stays_open(level, swing, sigma, per_day, start, days, found_by):
    hour = hours(days, 600)
    values = level + swing * np.sin(hour * np.pi / 12) + per_day * days_past(start, hour)
    run = watch(values + sigma * noise(len(hour)), 600)
    assert run.story == ["anomaly open"]
    assert start <= run.day(run.events[0].since) <= run.day(run.events[0].time) < found_by


def test_since_is_when_the_fault_began_and_not_when_a_harmless_creep_did():
    hour = hours(22, 600)
    values = 50 + 0.03 * hour / 24 + np.minimum(4 * days_past(20, hour), 8)
    run = watch(values + 0.3 * noise(len(hour)), 600)
    assert run.story == ["anomaly open"] and 20 <= run.day(run.events[0].since) < 20.5


@pytest.mark.parametrize("seed", [0, 1, 7])
def test_a_bearing_that_wears_is_named_and_stays_open_while_it_gets_worse(seed):
    hour = hours(47, 1200)
    speed = working(hour) * np.random.default_rng(seed).choice([900, 1200, 1450], 47 * 8).repeat(9)
    vibration = speed / 560 * 1.02 ** days_past(28, hour)
    rows = np.c_[speed, vibration] * (1 + [0.005, 0.03] * noise(len(hour), 2))
    run = watch(rows, 1200, ["rpm", "mm"])
    (told,) = [each for each in run.events if run.day(each.time) > 28]
    assert told.state == "open" and told.fields[0].name == "mm" and run.day(told.time) < 38


def test_a_night_flow_that_creeps_up_is_found_while_the_days_use_hides_it():
    hour = hours(44, 1200)
    use = 1000 * working(hour) * np.random.default_rng(0).uniform(0.4, 1, 44).repeat(72)
    run = watch((use + 10 + 25 * days_past(28, hour)) * (1 + 0.02 * noise(len(hour))), 1200)
    late = [e for e in run.events if run.day(e.time) > 27]
    assert [e.state for e in late] == ["open"] and 28 <= run.day(late[0].since) < 32


def test_a_bearing_that_wore_for_weeks_recovers_when_it_is_replaced():
    hour = hours(47, 1200)
    speed = working(hour) * np.random.default_rng(0).choice([900, 1200, 1450], 47 * 8).repeat(9)
    vibration = speed / 560 * np.where(hour < 44 * 24, 1 + (days_past(21, hour) / 12) ** 2, 1)
    rows = np.c_[speed, vibration] * (1 + [0.005, 0.03] * noise(len(hour), 2))
    run = watch(rows, 1200, ["rpm", "mm"])
    assert run.story == ["anomaly open", "anomaly recovered"] and run.day(run.events[1].time) > 44
