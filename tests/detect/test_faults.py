"""Each kind of fault is one incident, with the right field to blame."""

import numpy as np
import pytest

from support.signals import Run, correlated_in_time, freezer, new_monitor, noise, room, watch

ONE_INCIDENT = ["anomaly open", "anomaly recovered"]


@pytest.mark.parametrize("every_s", [0.05, 1, 60, 600])
def test_a_jump_opens_on_its_third_reading_and_recovers(every_s):
    rows = 20 + noise(1000, 3) * 0.2
    rows[700:800, 1] += 5
    run = watch(rows, every_s)
    assert run.story == ONE_INCIDENT
    assert run.at[0] == 702 and 800 < run.at[1] < 870
    opened = run.changes[0]
    assert (opened.pattern, opened.since_s) == ("jump", 700 * every_s)
    (blame,) = opened.blame
    assert (blame.column, blame.value) == (1, rows[702, 1])
    assert (blame.low, blame.high) == pytest.approx((19.6, 20.4), abs=0.1)


@pytest.mark.parametrize("readings", [20, 50, 100])
def test_after_a_short_calibration_noise_is_quiet_and_a_shift_is_not(readings):
    for seed in range(6):
        rows = noise(readings + 300, 1 + seed % 3, seed=seed)
        assert watch(rows, readings=readings).story == []
        rows[readings:, 0] += 10
        assert watch(rows[: readings + 20], readings=readings).story == ["anomaly open"]


@pytest.mark.parametrize("seed", range(3))
def test_a_small_shift_that_lasts_is_one_incident(seed):
    rows = noise(1600, 2, seed=seed)
    rows[900:1300, 0] += 2
    run = watch(rows, 10)
    assert run.story == ONE_INCIDENT
    assert 900 < run.at[0] < 980 and run.at[1] > 1300
    blame = run.changes[0].blame[0]
    assert blame.column == 0 and blame.value > blame.high


@pytest.mark.parametrize("every_s", [10, 600])
def test_a_slow_drift_is_not_learned(every_s):
    rows = noise(3000, 2)
    rows[1000:, 0] += np.arange(2000) * 0.004
    run = watch(rows, every_s)
    assert run.story[0] == "anomaly open" and len(run.opened) == 1
    assert run.changes[0].pattern == "drift" and run.at[0] < 2000


def test_a_drift_on_top_of_a_daily_cycle_is_found():
    rows = room(12, 600)
    rows[1440:1584, 0] += np.linspace(0, 10, 144)
    run = watch(rows, 600)
    assert run.story == ONE_INCIDENT and 1440 < run.at[0] < 1584


def test_the_way_back_from_a_jump_is_no_second_incident():
    for start in range(1450, 1700, 50):
        rows = room(8, 300)[:, :1]
        rows[start : start + 100] += 3
        assert watch(rows, 300).opened == [start + 2]


def test_a_jump_that_stays_on_top_of_a_daily_cycle_is_adopted():
    for start in range(1450, 1700, 50):
        rows = room(10, 300)[:, :1]
        rows[start:] += 3
        assert watch(rows, 300).story == ["anomaly open", "anomaly adopted"]


def test_a_jump_that_fades_has_recovered():
    rows = room(8, 300)[:, :1]
    rows[1500:, 0] += 6 * np.exp(-np.arange(len(rows) - 1500) / 10)
    assert watch(rows, 300).story == ONE_INCIDENT


def test_a_jump_within_the_daily_range_is_found():
    rows = room(6, 300)[:, :1]
    coldest = 1000 + int(rows[1000:1288, 0].argmin())
    rows[coldest : coldest + 15] += 3
    run = watch(rows, 300)
    assert run.story == ONE_INCIDENT and run.changes[0].pattern == "jump"


@pytest.mark.parametrize("memory", [0, 0.95])
def test_a_broken_correlation_is_found_though_each_value_is_usual(memory):
    load = correlated_in_time(1600, memory)
    rows = np.c_[load, load, load] + noise(1600, 3, seed=1) * 0.05
    rows[1200:1400, 2] = np.clip(-load[1200:1400], -1.5, 1.5)
    run = watch(rows)
    assert run.story == ONE_INCIDENT and 1200 < run.at[0] < 1230
    assert run.changes[0].blame[0].column == 2
    assert memory or run.changes[0].pattern == "relation"


def test_one_bad_field_among_thirty_is_named():
    rows = noise(900, 30) + noise(900, 1, seed=1)
    rows[700:, 17] += 4
    run = watch(rows)
    assert run.story == ["anomaly open"] and run.at[0] < 720
    assert run.changes[0].blame[0].column == 17


def test_a_field_that_gets_noisy_is_found():
    rows = noise(1300, 2)
    rows[800:1100, 1] *= 4
    run = watch(rows)
    assert run.story == ONE_INCIDENT and run.changes[0].blame[0].column == 1


def test_a_fault_that_comes_and_goes_is_one_incident():
    rows = noise(1400, 1)
    for start in range(700, 1000, 20):
        rows[start : start + 8] += 12
    assert watch(rows).story == ONE_INCIDENT


def test_a_fault_is_not_learned_and_is_reported_each_time():
    rows = noise(3000, 2)
    starts = [600, 1130, 1500, 2210, 2700]
    for start in starts:
        rows[start : start + 40, 0] += 10
    run = watch(rows)
    assert run.opened == [start + 2 for start in starts]
    assert all(run.exceeding(start, start + 40) == 1 for start in starts)


@pytest.mark.parametrize("every_s", [1, 60, 600])
def test_a_lasting_level_is_adopted_and_the_watch_goes_on_from_there(every_s):
    rows = noise(4000, 2)
    rows[600:, 0] += 15
    rows[3900:, 0] += 8
    run = watch(rows, every_s)
    assert run.story == ["anomaly open", "anomaly adopted", "anomaly open"]
    assert run.at[1] > 1000 and 3900 < run.at[2] < 3920
    assert 0.03 < run.exceeding(run.at[1], 3900) < 0.07
    assert run.monitor.bands()[0] == pytest.approx((13, 17), abs=0.5)


def test_a_repair_after_an_adoption_is_quiet_and_the_fault_is_news_again():
    rows = noise(3000, 2)
    rows[600:1600, 0] += 15
    rows[2900:, 0] += 15
    run = watch(rows)
    assert run.story == ["anomaly open", "anomaly adopted", "anomaly open"]
    assert run.at[2] == 2902


def test_a_frozen_model_keeps_flagging_a_level_that_was_adopted():
    rows = noise(2000, 1)
    rows[600:] += 15
    run = watch(rows, adapt=False)
    assert run.story[-1] == "anomaly adopted" and run.exceeding(600) == 1


@pytest.mark.parametrize(("every_s", "hours"), [(2, 9), (60, 24), (600, 100)])
@pytest.mark.parametrize("column", [0, 1], ids=["temperature", "current"])
def test_a_compressor_that_stops_for_good_is_an_incident(every_s, hours, column):
    run = watch(freezer(hours + 5, every_s, stops_at_h=hours)[:, column], every_s)
    stop = hours * 3600 / every_s
    assert len([seq for seq in run.opened if seq > stop]) == 1


@pytest.mark.parametrize("every_s", [1, 60])
def test_a_machine_that_stays_between_its_two_modes_is_an_incident(every_s):
    spells = np.random.default_rng(0).integers(3, 120, 60)
    level = np.repeat(np.arange(60) % 2 * 10.0, spells)
    level[3000:3300] = 5
    run = watch(level[:, None] + noise(len(level), 2) * 0.3, every_s)
    assert run.story == ONE_INCIDENT and 3000 < run.at[0] < 3200


def test_a_stopped_machine_that_is_adopted_stays_quiet():
    run = watch(freezer(72, 60, stops_at_h=12))
    assert run.story == ["anomaly open", "anomaly adopted"]


def test_sensitivity_orders_what_is_found():
    def smallest_found(sensitivity):
        for shift in np.arange(0.4, 4, 0.2):
            rows = noise(600, 1)
            rows[400:] += shift
            if watch(rows, 1, sensitivity=sensitivity).story:
                return shift
        return np.inf

    assert smallest_found("high") < smallest_found("normal") < smallest_found("low") < 3


def test_muted_readings_are_measured_but_teach_nothing():
    run = Run(new_monitor()).feed(noise(600, 1)).feed(noise(900, 1) + 20, learn=False)
    assert run.story == [] and run.exceeding(600) == 1
    assert run.feed(noise(100, 1, seed=1)).story == []
    assert run.feed(noise(5, 1) + 20).story == ["anomaly open"]
