"""An incident that is called normal after it has ended."""

import numpy as np

from agent.detect.baseline.experience import MAX_INCIDENTS
from support.signals import noise, room
from support.watch import Watch, hours, watch, working

DAY_S = 86400


def faults(run, *sizes, learn=True):
    """A fault of each size for a quarter of an hour. Returns how many incidents they open."""
    before = len(run.ids)
    for size in sizes:
        run.feed(noise(15, seed=run.count) + size, learn=learn).feed(noise(60, seed=run.count))
    return len(run.ids) - before


def calibrated():
    return Watch().feed(noise(500))


def test_its_like_stays_quiet_but_no_fault_that_came_before_or_since():
    run = calibrated()
    assert faults(run, 60, 16, -16, 40) == 4
    assert run.call_past_normal(run.ids[1], "unknown-1") == {run.ids[1]}
    run.restart()
    assert [faults(run, size) for size in (16, -16, 40)] == [0, 1, 1]


def test_a_fault_that_is_open_now_stays_so_and_is_found_again():
    run = calibrated()
    faults(run, 16)
    run.feed(noise(15) + 40).call_past_normal(run.ids[0])
    assert run.feed(noise(30) + 40).story[2:] == ["anomaly open"]
    run.feed(noise(60))
    assert [faults(run, size) for size in (16, 40)] == [0, 1]


def test_a_far_worse_step_is_no_part_of_the_incident_before_it():
    run = calibrated().feed(noise(30) + 16)
    assert faults(run, 100) == 1
    run.call_past_normal(run.ids[0])
    assert [faults(run, size) for size in (16, 100)] == [0, 1]


def test_the_five_weeks_count_from_the_call():
    run = calibrated()
    faults(run, 16)
    run.time_s += 50 * DAY_S
    assert run.call_past_normal(*run.ids)
    run.time_s += 34 * DAY_S
    assert faults(run.feed(noise(10)), 16) == 0


def test_only_recent_incidents_are_remembered():
    run = calibrated()
    assert faults(run, *(16 * 1.5**n for n in range(3))) == 3
    experience = run.anomalies.fields["a"].state.experience
    for number in range(MAX_INCIDENTS - 2):
        experience.remember(f"other-{number}", {}, run.time_s, run.anomalies.parameters)
    assert run.call_past_normal(*run.ids) == set(run.ids[1:])
    run.time_s += 61 * DAY_S
    assert run.call_past_normal(*run.ids) == set()


def test_a_change_of_shifts_is_quiet_after_one_call_and_worse_is_found():
    hour = hours(19, 1800)
    is_on = np.where(hour < 14 * 24, working(hour, 6, 14), working(hour, 6, 22))
    is_worse = np.outer([0, 1], (hour > 16 * 24 + 16) & (hour < 16 * 24 + 20))
    power = 30 + 900 * is_on * (1 + is_worse) * (1 + 0.05 * noise(2, len(hour)))
    power += noise(2, len(hour), seed=1)
    morning = 15 * 48 + 10
    run = watch(power.T[:morning], 1800, ["m0.power", "m1.power"], readings=100)
    assert run.story == ["anomaly open"] * 2
    run.call_normal("m0").call_normal("m1")
    run.feed(power.T[morning:], 1800, ["m0.power", "m1.power"])
    assert run.openings[2:] == [("m1", 16)]


def test_a_value_may_stand_as_long_again_but_not_for_days():
    rows = room(13, 600)[:, :1]
    for day, length in ((6, 60), (7, 60), (8, 60), (10.1, 300)):
        start = round(day * 144) + 60
        rows[start : start + length] = rows[start]
    run = watch(rows[: 7 * 144], 600)
    assert run.story == ["stuck open", "stuck recovered"]
    run.call_past_normal(*run.ids)
    run.restart().feed(rows[7 * 144 :], 600)
    assert (run.story[2], run.openings[1]) == ("stuck open", ("unit", 11))
