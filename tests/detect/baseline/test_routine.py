"""What becomes normal, and what does not."""

import numpy as np
import pytest

from support.signals import noise
from support.watch import Watch, hours, watch

WEEK = 7 * 144


@pytest.mark.parametrize(
    ("starts", "reported"),
    [
        ([WEEK + 60 + 144 * day for day in range(5)], 4),
        ([WEEK + 60 + 7 * 144 * week for week in range(4)], 2),
        ([WEEK + 60 + 190 * day for day in (0, 1, 2, 3, 5)], 4),
        ([450, 600, 800], 2),
    ],
    ids=["daily", "weekly", "at odd times", "in the first week"],
)
def test_an_excursion_that_recurs_becomes_routine(starts, reported):
    rows = noise(starts[-1] + 100, 1)
    for start in starts:
        rows[start : start + 12] += 20
    told = [start + 2 for start in starts[:reported]]
    # An excursion that now comes each day changes the day's mean too, which is told once.
    assert watch(rows, 600).opened[:5] in (told, [*told, 1728])


def test_excursions_that_get_worse_do_not_become_routine():
    hour = hours(13, 600)
    values = 4 + 0.3 * np.sin(hour * np.pi / 12) + 0.15 * noise(len(hour))
    for day, size in enumerate([6, 6, 9, 12, 14, 18]):
        since = hour - ((7 + day) * 24 + 10 + day * 0.6)
        values += size * np.sin(since.clip(0, 4) * np.pi / 4)
    assert len(watch(values, 600).opened) == 6


@pytest.mark.parametrize("every_s", [10, 600])
def test_a_lasting_level_is_adopted_and_a_further_step_is_found(every_s):
    rows = noise(3000, 2)
    rows[600:, 0] += 15
    rows[2900:, 0] += 15
    run = watch(rows, every_s)
    assert run.story == ["anomaly open", "anomaly adopted", "anomaly open"]
    assert run.at[1] > 700 and 2900 < run.at[2] < 2920


def test_a_repair_after_an_adoption_is_quiet():
    rows = noise(2400, 2)
    rows[600:1600, 0] += 15
    assert watch(rows).story == ["anomaly open", "anomaly adopted"]


def test_what_an_operator_calls_normal_stays_quiet_but_worse_does_not():
    def again(acknowledge):
        run = Watch().feed(noise(500)).feed(noise(15, seed=1) + 16)
        if acknowledge:
            run.call_normal()
        return run.feed(noise(100, seed=2)).feed(noise(15, seed=3) + 16).feed(noise(60, seed=4))

    assert len(again(acknowledge=False).opened) == 2
    run = again(acknowledge=True)
    assert run.story == ["anomaly open", "anomaly adopted"]
    assert run.feed(noise(15) + 40).story[2:] == ["anomaly open"]


def test_muted_readings_teach_nothing_and_open_nothing():
    run = Watch().feed(noise(600)).feed(noise(900) + 20, learn=False).feed(noise(100, seed=1))
    assert run.story == []
    assert run.feed(noise(5) + 20).story == ["anomaly open"]


def test_a_fault_that_was_repaired_during_a_long_outage_has_recovered():
    run = Watch().feed(noise(600)).feed(noise(30) + 20)
    run.time_s += 5 * 86400
    assert run.feed(noise(500, seed=1)).story == ["anomaly open", "anomaly recovered"]


@pytest.mark.parametrize(
    ("earlier", "size", "is_told"), [(1, 2, True), (4, 2, False), (4, 4, True)]
)
def test_a_device_that_often_has_faults_needs_a_plainer_one(earlier, size, is_told):
    rows = noise(24 * 144, 5)
    for field in range(1, earlier + 1):
        rows[(10 + 2 * field) * 144 :][:12, field] += 20
    rows[22 * 144 :][:36, 0] += size
    assert (["a"] in watch(rows, 600).blamed) == is_told
