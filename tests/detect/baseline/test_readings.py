"""Steps, shifts and noise are found from the end of calibration; what is normal wakes nobody."""

import numpy as np
import pytest

from support.signals import DAY_S, correlated_in_time, freezer, noise, room
from support.watch import ONE_INCIDENT, Watch, hours, watch


@pytest.mark.parametrize("every_s", [0.05, 1, 60, 600])
def test_a_step_opens_on_its_third_reading_and_recovers(every_s):
    rows = 20 + noise(700, 3) * 0.2
    rows[401:500, 1] += 5
    run = watch(rows, every_s, units={"b": "°C"})
    assert run.story == ONE_INCIDENT and run.blamed == [["b"]]
    assert run.at[0] == 403 and 500 < run.at[1] < 560
    assert run.day(run.events[0].since) * DAY_S == pytest.approx(401 * every_s, abs=every_s)
    (field,) = run.events[0].fields
    assert (field.low, field.value, field.high) == pytest.approx((19.7, 25, 20.3), abs=0.4)
    assert f"b is {field.value:.2f} °C, usually {field.low:.2f} to {field.high:.2f}" in run.summary


@pytest.mark.parametrize("readings", [30, 50, 100])
def test_after_a_short_calibration_noise_is_quiet_and_a_shift_is_not(readings):
    for seed in range(4):
        rows = noise(readings + 300, 1 + seed % 3, seed=seed)
        assert watch(rows, readings=readings).story == []
        rows[readings:, 0] += 15
        assert watch(rows[: readings + 20], readings=readings).story == ["anomaly open"]


def test_nothing_opens_during_a_long_calibration():
    rows = noise(2000, 1)
    rows[1000:1100] += 30
    assert watch(rows, readings=2000).story == []


@pytest.mark.parametrize("seed", range(3))
def test_a_small_shift_that_lasts_is_one_incident(seed):
    rows = noise(1600, 2, seed=seed)
    rows[900:1300, 0] += 3.5
    run = watch(rows, 10)
    assert run.story == ONE_INCIDENT and run.blamed == [["a"]]
    assert 900 < run.at[0] < 980 and run.at[1] > 1300


def test_a_jump_within_the_daily_range_is_found():
    rows = room(6, 300)[:, :1]
    coldest = 1000 + int(rows[1000:1288, 0].argmin())
    rows[coldest : coldest + 15] += 3
    run = watch(rows, 300)
    assert run.story == ONE_INCIDENT and "jumped from" in run.summary


def test_the_way_back_from_a_jump_is_no_second_incident():
    for start in range(1450, 1700, 80):
        rows = room(7, 300)[:, :1]
        rows[start : start + 100] += 3
        opened = watch(rows, 300).opened
        assert opened[0] <= start + 3 and opened[-1] < start + 100


def test_a_field_that_gets_noisy_is_found():
    rows = room(5, 300)
    rows[1000:1200, 0] += 2 * noise(200, seed=3)
    run = watch(rows, 300)
    assert run.story == ONE_INCIDENT and run.blamed == [["a"]] and run.at[1] > 1200


def test_one_bad_field_among_thirty_is_named():
    rows = noise(560, 30) + noise(560, 1, seed=1)
    rows[500:, 17] += 5
    run = watch(rows)
    assert run.blamed == [["r"]] and run.at[0] < 560


def test_a_second_fault_on_another_field_opens_its_own_incident():
    rows = noise(1200, 3)
    rows[600:, 0] += 30
    rows[900:, 1] += 30
    assert watch(rows).blamed == [["a"], ["b"]]


def test_sensitivity_orders_what_is_found():
    def smallest_found(sensitivity):
        for shift in np.arange(0.5, 6, 0.25):
            rows = noise(500, 1)
            rows[400:] += shift
            if watch(rows, 1, sensitivity=sensitivity).story:
                return shift
        return np.inf

    assert smallest_found("high") < smallest_found("normal") < smallest_found("low") < 5


def test_the_sampling_rate_does_not_change_the_verdict():
    hour = hours(2, 10)
    signal = 4 + 0.5 * np.sin(hour * 8 * np.pi / 3) + 8 * ((hour >= 38) & (hour < 44))
    signal += 0.1 * noise(len(hour))
    for every_s in (10, 60, 300):
        assert watch(signal[:: every_s // 10], every_s).story == ONE_INCIDENT


def test_constant_and_rounded_values_may_flicker_but_not_move_far():
    level = np.r_[np.full(700, 20.0), 20 + 0.12 * np.sin(np.arange(2000) / 300)]
    assert watch(np.c_[(level + noise(2700) * 0.008).round(1), np.zeros(2700)]).story == []
    assert watch([20.0] * 500 + [26.0] * 100).story == ["anomaly open"]


@pytest.mark.parametrize(("glitch", "every_s"), [(85, 1), (-127, 60), (6550, 600)])
def test_a_probes_glitches_are_neither_learned_nor_incidents(glitch, every_s):
    rows = 20 + noise(1600, 2) * 0.3
    rows[[*range(30, 1500, 47), *range(31, 1500, 470)], 0] = glitch
    rows[1550:, 0] += 4
    assert watch(rows, every_s).opened == [1552]


def test_hours_of_an_error_code_in_calibration_do_not_hide_a_later_fault():
    rows = 3 + noise(600) * 0.3
    rows[96:114] = 6553.5
    rows[550:] += 10
    assert watch(rows, 600).opened == [552]


@pytest.mark.parametrize(("fields", "memory"), [(1, 0), (4, 0.9), (2, 0.995)])
def test_noise_is_quiet(fields, memory):
    rows = np.transpose([correlated_in_time(6000, memory, seed) for seed in range(fields)])
    assert watch(rows, 5).story == []


@pytest.mark.parametrize(("every_s", "days"), [(10, 1.5), (60, 4), (600, 30)])
def test_a_daily_cycle_is_quiet(every_s, days):
    assert watch(room(days, every_s), every_s).story == []


@pytest.mark.parametrize(("every_s", "span_h"), [(20, 60), (600, 300)])
def test_a_defrost_is_quiet_once_seen_twice_and_a_stop_is_still_found(every_s, span_h):
    run = watch(freezer(span_h + 7, every_s, 12, stops_at_h=span_h)[:, 0], every_s)
    opened_h = [seq * every_s / 3600 for seq in run.opened]
    assert [hour > span_h for hour in opened_h if hour > 25] == [True]


def test_coming_back_from_an_outage_elsewhere_in_the_day_is_no_jump():
    rows = room(6.4, 600)[:, :1]
    run = Watch().feed(rows[:864], 600)
    run.time_s += 6 * 3600
    assert rows[900] - rows[863] > 1.5 and run.feed(rows[900:], 600).story == []


def test_a_value_that_leaves_a_constant_is_rounded_sensibly():
    assert "a is 6.39, usually 0," in watch([0.0] * 450 + [6.39333] * 3).summary
