"""Faults whose every value would be normal at another hour."""

import numpy as np
import pytest

from support.signals import noise
from support.watch import MONDAY_S, ONE_INCIDENT, Watch, hours, watch, working


def heating(hour):
    return (3 + 28 * working(hour)) * (1 + 0.03 * noise(len(hour)))


def test_heating_left_on_over_a_weekend_is_one_incident_in_local_words():
    hour = hours(28, 900)
    power = heating(hour)
    left_on = (hour >= 18 * 24 + 17) & (hour < 21 * 24 + 7)
    power[left_on] = 31 + 0.3 * noise(left_on.sum())
    run = watch(power, 900, ["heating"], label="Office", units={"heating": "kW"})
    assert run.story == ONE_INCIDENT
    assert run.summary.startswith("Office: heating averages 31")
    assert run.summary.endswith("on a Friday at 18:00, since 17:00 UTC")
    assert 21.3 < run.day(run.events[1].time) < 22


def test_a_machine_that_does_not_start_on_monday_is_found_within_three_hours():
    hour = hours(21.5, 900)
    power = np.where(hour < 21 * 24, heating(hour), 3 + 0.1 * noise(len(hour)))
    run = watch(power, 900)
    assert run.story == ["anomaly open"] and run.at[0] / 4 <= 21 * 24 + 10


def test_a_leak_that_hides_in_the_days_use_does_not_recover_each_morning():
    hour = hours(20, 600)
    flow = 400 * working(hour) * np.random.default_rng(0).random(len(hour))
    flow += (100 + noise(len(hour))) * ((hour >= 15 * 24 + 20) & (hour < 18 * 24 + 12))
    run = watch(flow, 600)
    assert run.story == ONE_INCIDENT and run.day(run.events[1].time) > 18.5


@pytest.mark.parametrize(("first", "last", "days"), [(7, 17, [19, 20]), (19, 23, [15, 16])])
def test_a_wrong_timetable_has_not_recovered_between_its_hours(first, last, days):
    hour = hours(23, 900)
    is_wrong = np.isin(hour // 24, days) & (hour % 24 >= first) & (hour % 24 < last)
    run = watch((3 + 28 * (working(hour) | is_wrong)) * (1 + 0.03 * noise(len(hour))), 900)
    assert run.story == ONE_INCIDENT
    end = run.events[1]
    assert run.day(end.until) == pytest.approx(days[-1] + last / 24, abs=0.1)
    assert run.day(end.time) < days[-1] + 2.5


def test_a_slightly_low_day_after_a_missed_start_does_not_move_its_end():
    hour = hours(26, 900)
    power = np.where(hour // 24 == 23, 3 + 0.1 * noise(len(hour)), heating(hour))
    power[(hour // 24 == 24) & (power > 20)] *= 0.96
    run = watch(power, 900)
    assert run.story == ONE_INCIDENT
    assert run.day(run.events[1].until) == pytest.approx(23 + 17 / 24, abs=0.1)


def test_a_timetable_follows_the_clocks_when_they_change():
    """Lord Howe's go back by half an hour, on 5 April; Berlin's go forward on 29 March."""
    for name in ("Europe/Berlin", "Australia/Lord_Howe"):
        hour = hours(38, 1800)
        run = Watch(timezone=name)
        local = [run.local_hour(MONDAY_S + 3600 * h) for h in hour]
        assert run.feed(heating(np.array(local)), 1800).story == []


def test_after_the_clocks_change_a_late_start_is_judged_by_local_time():
    run, hour = Watch(timezone="Europe/Berlin"), hours(29.5, 1800)
    local = np.array([run.local_hour(MONDAY_S + 3600 * h) for h in hour])
    power = np.where(local < 29 * 24, heating(local), 3 + 0.1 * noise(len(hour)))
    assert run.feed(power, 1800).summary.endswith("Tuesday at 08:00, since 07:00 CEST")


def test_a_six_day_week_is_quiet():
    hour = hours(30, 900)
    bakes = (hour // 24 % 7 < 6) & (hour % 24 >= 3) & (hour % 24 < 12)
    assert watch(20 + 200 * bakes + noise(len(hour)), 900).story == []


def test_a_fault_that_shows_only_while_the_machine_runs_does_not_recover_at_night():
    hour = hours(11.5, 600)
    speed = 1450.0 * working(hour)
    vibration = speed / 700 * (1 + 2 * ((hour > 8 * 24 + 10) & (hour < 10 * 24 + 12)))
    run = watch(np.c_[speed, vibration] * (1 + 0.02 * noise(len(hour), 2)), 600)
    assert run.story == ONE_INCIDENT and 10.5 < run.day(run.events[1].time) < 11.4


def test_what_is_still_to_be_learned_counts_down():
    run, power = Watch(), heating(hours(15, 900))
    said = [run.feed(power[a * 96 : b * 96], 900).anomalies.learning() for a, b in DAYS]
    assert said == [
        "",
        "knows ranges; daily pattern in 3 days; slow wear in 5 days; weekly pattern in 10 days",
        "knows ranges, daily pattern, slow wear; weekly pattern in 1 day",
        "knows ranges, slow wear, weekly pattern",
    ]


DAYS = [(0, 4), (4, 5), (5, 14), (14, 15)]


def test_the_band_follows_the_hour():
    hour = hours(15.5, 900)
    run = watch(heating(hour)[: 15 * 96 + 12], 900)
    night = run.bands()["a"]
    noon = run.feed(heating(hour)[15 * 96 + 12 :], 900).bands()["a"]
    assert night[0] < 3 < night[1] < 6 and 25 < noon[0] < 31 < noon[1]


def test_a_fault_ends_when_the_shift_begins_and_the_shift_is_not_its_peak():
    hour = hours(31, 900)
    is_left_on = (hour >= 25 * 24 + 17) & (hour < 28 * 24 + 7)
    power = np.where(working(hour), 4000, np.where(is_left_on, 1500, 50))
    run = watch(power * (1 + 0.03 * noise(len(hour))), 900)
    _, end = run.events
    assert run.day(end.until) == pytest.approx(28 + 7 / 24) and 1500 < end.peak < 1700


@pytest.mark.parametrize("seed", range(3))
def test_a_shift_that_only_the_days_mean_shows_is_dated_within_hours(seed):
    hour = hours(24, 900)
    level = np.where((hour >= 18 * 24 + 10) & (hour < 20 * 24 + 10), 215, 170)
    run = watch(level * np.random.default_rng(seed).uniform(0.7, 1.3, len(hour)), 900)
    _, end = run.events
    assert run.day(end.since) == pytest.approx(18.42, abs=0.25)
    assert run.day(end.until) == pytest.approx(20.42, abs=0.25)


def test_the_band_just_after_midnight_is_the_nights():
    hour = hours(16, 900)
    run = watch(50 + 4000 * working(hour) + noise(len(hour)), 900)
    assert run.anomalies.band("a", run.time_s + 60)[1] < 100
