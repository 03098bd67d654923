import numpy as np
import pytest

from support.signals import noise, room, watch

ONE_INCIDENT = ["stuck open", "stuck recovered"]


@pytest.mark.parametrize("every_s", [1, 60, 600])
@pytest.mark.parametrize("value", [20.1, 22.4])
def test_a_frozen_value_is_stuck_and_nothing_else(every_s, value):
    rows = 20 + noise(1200, 1) + noise(1200, 2, seed=1) * 0.5
    rows[700:1000, 1] = value
    run = watch(rows, every_s)
    assert run.story == ONE_INCIDENT
    assert 740 <= run.at[0] < 780 and 1000 <= run.at[1] < 1035
    opened = run.changes[0]
    assert opened.since_s == 700 * every_s
    assert [(blame.column, blame.value) for blame in opened.blame] == [(1, value)]


def test_a_value_frozen_far_out_is_one_anomaly():
    rows = 20 + noise(1000, 1)
    rows[600:900] = -127
    assert watch(rows).story == ["anomaly open", "anomaly recovered"]


def test_a_coarse_slow_sensor_rests_for_hours_but_not_for_days():
    rows = room(16, 600)[:, :1].round()
    rows[1600:1888] = rows[1600]
    run = watch(rows, 600)
    assert run.story == ONE_INCIDENT and 1600 < run.at[0] < 1888


def test_a_field_that_never_moved_or_seldom_switches_is_not_stuck():
    switch = np.r_[np.arange(500) // 20 % 2, np.ones(1500)]
    assert "stuck open" not in watch(np.c_[np.full(2000, 7.0), switch, noise(2000)]).story


def test_a_light_that_is_off_is_not_stuck():
    light = (300 + 200 * noise(2000)).clip(0)
    light[600:1500] = 0
    assert "stuck open" not in watch(light).story


def test_other_fields_are_still_watched_while_one_is_stuck():
    rows = noise(900, 2)
    rows[500:, 0] = 0.3
    rows[800:, 1] += 12
    run = watch(rows)
    assert run.story == ["stuck open", "anomaly open"] and run.changes[1].blame[0].column == 1


def test_the_same_sensor_sticking_again_is_reported_again():
    rows = noise(1600, 1)
    rows[500:700] = rows[1100:1300] = 0.3
    assert watch(rows).story == ONE_INCIDENT * 2
