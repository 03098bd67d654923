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
        (0, 60, 4, r"averages 2 over an hour, usually 2\d to 3\d"),
        (60, 0, 4, r"averages 9\d over an hour, usually 2\d to 3\d"),
        (5, 10, 5, r"has moved by 2\d.* between readings for 3 hours"),
    ],
    ids=["dead", "never rests", "short cycles"],
)
def test_a_cycle_that_changes_is_one_incident(on, off, within_h, says):
    run = watch(power(cycling((100, 20, 40), (10, on, off), (12, 20, 40))), 120)
    assert run.story == ["anomaly open", "anomaly recovered"]
    assert 100 < run.at[0] / 30 <= 100 + within_h and run.at[1] / 30 > 110
    assert re.search(says, run.summary), run.summary


def test_a_states_higher_duty_is_worded_as_a_share_of_the_time():
    runs = cycling((9 * 24, 20, 40), (24, 24, 14))
    run = watch(runs, 120, states="a")
    assert run.story == ["anomaly open"]
    value, low, high = map(int, re.findall(r"(\d+)%", run.summary))
    assert "a is on" in run.summary and 20 < low <= 33 <= high < 50 < value < 80


def test_a_defrost_that_no_longer_comes_is_found():
    hour = hours(9.6, 300)
    defrosts = (hour % 6 < 0.4) & (hour < 8 * 24)
    coil = -22 + 2 * np.sin(hour * 9) + 12 * defrosts * np.minimum(hour % 6 / 0.2, 1)
    run = watch(coil + 0.1 * noise(len(hour)), 300)
    assert run.story == ["anomaly open"] and "has not risen above -19" in run.summary


def test_a_state_that_is_sent_only_when_it_changes_gives_the_same_duty():
    run, random = Watch(readings=100), np.random.default_rng(0)
    for cycles, on_min, off_min in ((9 * 24, 20, 40), (40, 24, 14)):
        for _ in range(cycles):
            run.feed([1], on_min * random.uniform(55, 65), states="a")
            run.feed([0], off_min * random.uniform(55, 65), states="a")
    assert run.story == ["anomaly open"] and re.search(r"is on [5-8]\d% of the time", run.summary)
