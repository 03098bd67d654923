"""A thermostat's faults: each value is normal, and only the timing is not."""

import re

import numpy as np
import pytest

from support.signals import noise
from support.watch import Watch, hours, watch


def cycling(*spells, every_s=120):
    """Each spell is hours, minutes on, and minutes off. Returns 1 while it runs."""
    random, minutes = np.random.default_rng(0), []
    for span_h, on, off in spells:
        end = len(minutes) + span_h * 60
        while len(minutes) < end:
            runs, rests = (round(m * random.uniform(0.85, 1.15)) for m in (on, off))
            minutes += [1.0] * runs + [0.0] * rests
        del minutes[end:]
    return np.array(minutes[:: every_s // 60])


def power(runs):
    return (2 + 90 * runs) * (1 + 0.02 * noise(len(runs)))


@pytest.mark.parametrize(
    ("on", "off", "within_h", "says"),
    [
        (0, 60, 4, r"has been off for \d h.*, usually up to 4\d min"),
        (60, 0, 4, r"has been on for \d h.* without a stop, usually up to 2\d min"),
        (5, 10, 4, r"started \d+ times in 2 hours, usually up to 3"),
    ],
    ids=["dead", "never rests", "short cycles"],
)
def test_a_cycle_that_changes_is_one_incident(on, off, within_h, says):
    run = watch(power(cycling((100, 20, 40), (10, on, off), (12, 20, 40))), 120)
    assert run.story == ["anomaly open", "anomaly recovered"]
    assert 100 < run.at[0] / 30 <= 100 + within_h and run.at[1] / 30 > 110
    assert re.search(says, run.summary), run.summary


@pytest.mark.parametrize("is_state", [False, True])
def test_a_higher_duty_is_worded_as_a_share_of_the_time(is_state):
    runs = cycling((9 * 24, 20, 40), (24, 24, 14))
    run = watch(runs if is_state else power(runs), 120, states="a" * is_state)
    assert run.story == ["anomaly open"]
    value, low, high = map(int, re.findall(r"(\d+)%", run.summary))
    assert "a is on" in run.summary and 20 < low <= 33 <= high < 50 < value < 80


def test_a_defrost_that_no_longer_comes_is_found():
    hour = hours(12, 300)
    defrosts = (hour % 6 < 0.4) & (hour < 11 * 24)
    coil = -22 + 2 * np.sin(hour * 9) + 12 * defrosts * np.minimum(hour % 6 / 0.2, 1)
    run = watch(coil + 0.1 * noise(len(hour)), 300)
    assert run.story == ["anomaly open"] and 11 < run.day(run.events[0].time) < 11.6


def test_a_current_that_stays_between_its_two_levels_is_found():
    current = np.r_[0.2 + 4.5 * cycling((100, 30, 30)), np.full(200, 2.7)]
    assert watch(current + 0.04 * noise(len(current)), 120).story == ["anomaly open"]


def test_a_state_that_is_sent_only_when_it_changes_gives_the_same_duty():
    run, random = Watch(readings=100), np.random.default_rng(0)
    for cycles, on_min, off_min in ((9 * 24, 20, 40), (40, 24, 14)):
        for _ in range(cycles):
            run.feed([1], on_min * random.uniform(55, 65), states="a")
            run.feed([0], off_min * random.uniform(55, 65), states="a")
    assert run.story == ["anomaly open"] and re.search(r"is on [5-8]\d% of the time", run.summary)
