"""What is normal wakes nobody."""

import numpy as np
import pytest

from support.signals import DAY_S, correlated_in_time, freezer, new_monitor, noise, room, watch


@pytest.mark.parametrize(
    "rows", [[[0.0]] * 1500, [[21.3, 1e9, -4.0]] * 1500], ids=["zero", "three"]
)
def test_constant_values_raise_nothing(rows):
    run = watch(rows)
    assert run.story == [] and run.exceeding() == 0
    assert all(verdict.distance < 1e-3 for verdict in run.verdicts[400:])


def test_a_rounded_value_may_flicker_and_rest_on_its_neighbours():
    level = np.r_[np.full(700, 20.0), 20 + 0.12 * np.sin(np.arange(3000) / 300)]
    rows = np.c_[(level + noise(3700) * 0.008).round(1), noise(3700, seed=1)]
    run = watch(rows)
    assert run.story == [] and run.exceeding() < 0.07


def test_a_constant_that_moves_far_is_an_incident():
    assert watch([[20.0]] * 500 + [[26.0]] * 100).story == ["anomaly open"]


@pytest.mark.parametrize("every_s", [1, 60])
@pytest.mark.parametrize("glitch", [85, -127, 999, 6550])
def test_a_probes_glitches_are_flagged_but_neither_learned_nor_incidents(glitch, every_s):
    rows = 20 + noise(1600, 2) * 0.3
    glitches = [*range(30, 1500, 47), *range(31, 1500, 470)]
    rows[glitches, 0] = glitch
    rows[1550:, 0] += 4
    run = watch(rows, every_s)
    assert all(run.verdicts[seq].exceeds for seq in glitches if seq >= 400)
    assert run.opened == [1552] and run.exceeding(1550) == 1


def test_85_is_an_ordinary_oven_temperature():
    rows = (85 + noise(1000, 1) * 2).round()
    run = watch(rows)
    assert run.story == []
    assert not any(run.verdicts[seq].exceeds for seq in range(400, 1000) if rows[seq] == 85)


@pytest.mark.parametrize(("fields", "memory"), [(1, 0), (4, 0.9), (30, 0), (2, 0.995)])
def test_noise_is_quiet(fields, memory):
    rows = np.transpose([correlated_in_time(8000, memory, seed) for seed in range(fields)])
    assert watch(rows, 5).story == []


@pytest.mark.parametrize(("every_s", "days"), [(5, 2), (60, 4), (600, 30)])
def test_a_daily_cycle_is_quiet(every_s, days):
    run = watch(room(days, every_s), every_s)
    assert run.story == [] and 0.03 < run.exceeding() < 0.07


@pytest.mark.parametrize(("every_s", "hours"), [(1, 8), (10, 24), (60, 60), (600, 400)])
def test_a_compressors_cycle_is_quiet_once_seen(every_s, hours):
    run = watch(freezer(hours, every_s), every_s)
    assert [seq for seq in run.opened if seq * every_s > 2 * 3600] == []
    assert len(run.changes) % 2 == 0


@pytest.mark.parametrize(("every_s", "hours"), [(10, 60), (60, 100), (600, 300)])
def test_a_defrost_is_quiet_once_seen_twice_and_a_stop_is_still_found(every_s, hours):
    run = watch(freezer(hours + 7, every_s, 12, stops_at_h=hours)[:, 0], every_s)
    hours_opened = [seq * every_s / 3600 for seq in run.opened]
    assert [hour for hour in hours_opened if 25 < hour < hours] == []
    assert len([hour for hour in hours_opened if hour > hours]) == 1


@pytest.mark.parametrize(("every_s", "days"), [(10, 5), (60, 6), (600, 20)])
def test_shifts_are_quiet_once_seen(every_s, days):
    hour = np.arange(0, days * DAY_S, every_s) / 3600 % 24
    working = (hour > 7) & (hour < 16)
    rows = np.c_[0.5 + 12 * working, 0.02 + 0.3 * working] * (1 + noise(len(hour), 2) * 0.04)
    run = watch(rows, every_s)
    assert [seq for seq in run.opened if seq * every_s > 2 * DAY_S] == []
    assert len(run.changes) % 2 == 0


@pytest.mark.parametrize("every_s", [60, 600])
def test_showers_are_quiet_once_seen(every_s):
    random = np.random.default_rng(0)
    minutes = np.arange(0, 8 * DAY_S, every_s) / 60
    humidity = 48 + noise(len(minutes)) * 0.5
    for start in (np.arange(16) * 12 + random.uniform(7, 11, 16)) * 60:
        since = (minutes - start).clip(0)
        humidity += random.uniform(28, 42) * (since / 10).clip(0, 1) * np.exp(-since / 50)
    assert [seq for seq in watch(humidity, every_s).opened if seq * every_s > DAY_S] == []


@pytest.mark.parametrize(
    ("starts", "readings", "every_s", "reported"),
    [
        ([500, 750, 1000, 1250, 1500, 1750], 20, 60, 4),
        ([500, 900, 1500, 1800, 2400], 120, 60, 3),
        ([450, 620, 810, 970, 1150, 1350, 1520], 20, 600, 6),
        ([450, 594, 738, 882], 20, 600, 2),
    ],
    ids=["on a timer", "long", "on most days", "daily"],
)
def test_an_abrupt_excursion_becomes_routine(starts, readings, every_s, reported):
    rows = noise(starts[-1] + 200, 1)
    for start in starts:
        rows[start : start + readings] += 20
    assert watch(rows, every_s).opened == [start + 2 for start in starts[:reported]]


@pytest.mark.parametrize(("every_s", "stops_at"), [(5, 17_293), (600, 864)])
def test_coming_back_from_an_outage_elsewhere_in_the_day_is_no_jump(every_s, stops_at):
    rows, monitor = room(stops_at * every_s / DAY_S + 0.4, every_s)[:, :1], new_monitor()
    back_at = stops_at + 6 * 3600 // every_s
    changes = []
    for seq in [*range(stops_at), *range(back_at, back_at + 20)]:
        changes += monitor.observe(rows[seq].tolist(), float(seq * every_s)).changes
    assert rows[back_at] - rows[stops_at - 1] > 1.5 and changes == []
