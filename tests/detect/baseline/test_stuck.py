import numpy as np
import pytest

from support.signals import noise, room
from support.watch import hours, watch

ONE_INCIDENT = ["stuck open", "stuck recovered"]


@pytest.mark.parametrize("every_s", [30, 60, 600])
def test_a_frozen_value_is_stuck_and_nothing_else(every_s):
    rows = 20 + noise(1200, 1) + noise(1200, 2, seed=1) * 0.5
    rows[700:1000, 1] = 20.1
    run = watch(rows, every_s)
    assert run.story == ONE_INCIDENT and 735 < run.at[0] < 740 and run.at[1] == 1000
    assert run.day(run.events[0].since) == pytest.approx(700 * every_s / 86400)
    assert "b is stuck at 20.1" in run.summary


def test_a_value_frozen_far_out_is_one_anomaly():
    rows = 20 + noise(1000, 1)
    rows[600:900] = -127
    assert watch(rows).story == ["anomaly open", "anomaly recovered"]


def test_a_coarse_slow_sensor_rests_for_hours_but_not_for_days():
    rows = room(16, 600)[:, :1].round()
    rows[1600:1888] = np.median(rows)
    run = watch(rows, 600)
    assert len(run.story) == 2 and 1600 < run.at[0] < 1888 <= run.at[1]


def test_a_field_that_never_moved_or_seldom_switches_is_not_stuck():
    switch = np.r_[np.arange(500) // 20 % 2, np.ones(1500)]
    assert "stuck open" not in watch(np.c_[np.full(2000, 7.0), switch, noise(2000)]).story


def test_a_light_that_is_off_and_humidity_in_fog_are_not_stuck():
    hour = hours(10, 600)
    wave, fog = np.sin(hour * np.pi / 12), 25 * np.clip(4 - abs(hour - 186) / 6, 0, 1)
    humidity = (85 + 10 * wave + fog + noise(len(hour))).clip(0, 100).round()
    light = (300 + 200 * noise(len(hour))).clip(0) * (hour < 7 * 24)
    assert "stuck open" not in watch(np.c_[humidity, light], 600).story


def test_other_fields_are_still_watched_while_one_is_stuck():
    rows = noise(900, 2)
    rows[500:, 0] = 0.3
    rows[800:, 1] += 12
    run = watch(rows)
    assert run.story == ["stuck open", "anomaly open"] and run.blamed == [["a"], ["b"]]


def test_the_same_sensor_sticking_again_is_reported_again_unless_that_was_called_normal():
    rows = noise(1600, 1)
    rows[500:700] = rows[1100:1300] = 0.3
    assert watch(rows).story == ONE_INCIDENT * 2
    assert watch(rows[:600]).call_normal().feed(rows[600:]).story == ["stuck open", "stuck adopted"]
