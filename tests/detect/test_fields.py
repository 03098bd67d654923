"""Fields come and go, and state is saved and restored."""

import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agent.detect.anomaly.signs import advance
from agent.detect.monitor import MonitorState
from agent.model.arrays import pack, unpack
from support.signals import Run, correlated_in_time, new_monitor, noise, watch


def related(count, fields=3):
    return 20 + 3 * correlated_in_time(count, 0.8)[:, None] + noise(count, fields, seed=1) * 0.3


def restored(monitor, readings=400, **keys):
    return new_monitor(readings, state=unpack(pack(monitor.state()), MonitorState), **keys)


@pytest.mark.parametrize("every_s", [1, 60])
def test_a_field_that_goes_and_returns_neither_blinds_nor_alarms(every_s):
    rows = related(2400)
    rows[600:1800, 2] = np.nan
    rows[1000:1040, 0] += 25
    rows[2300:, 2] += 5
    run = watch(rows, every_s)
    assert run.story == ["anomaly open", "anomaly recovered", "anomaly open"]
    assert 1000 < run.at[0] < 1035 and 2300 < run.at[2] < 2335
    assert run.changes[2].blame[0].column == 2
    assert run.exceeding(1800, 2300) < 0.1


def test_a_new_field_is_calibrated_while_the_others_are_watched():
    rows = related(1500)
    rows[650:690, 0] += 8
    rows[1400:, 2] += 40
    run = Run(new_monitor()).feed(rows[:600, :2]).feed(rows[600:610])
    assert run.monitor.progress == 1 and run.monitor.bands()[2] is None
    assert run.feed(rows[610:]).opened == [652, 1402]
    assert run.changes[2].blame[0].column == 2 and run.monitor.bands()[2]


@pytest.mark.parametrize("at", [100, 800])
def test_dropping_a_field_keeps_what_the_others_have_learned(at):
    rows = related(1500)
    rows[1400:, 2] += 40
    run = Run(new_monitor()).feed(rows[:at])
    run.monitor.drop(0)
    run.feed(rows[at:, 1:])
    assert run.opened == [1402] and run.changes[0].blame[0].column == 1
    assert all(verdict.distance is not None for verdict in run.verdicts[400:])


def test_an_incident_ends_when_its_field_is_dropped():
    rows = noise(800, 2)
    rows[600:, 1] += 20
    run = Run(new_monitor()).feed(rows[:650])
    run.monitor.drop(1)
    assert run.feed(rows[650:, :1]).story == ["anomaly open", "anomaly recovered"]


@pytest.mark.filterwarnings("error")
def test_a_field_may_appear_between_an_adoption_and_the_repair():
    rows = noise(1800, 2)
    rows[500:1300, 0] += 15
    run = Run(new_monitor()).feed(rows[:1200, :1]).feed(rows[1200:])
    assert run.story == ["anomaly open", "anomaly adopted"]
    assert run.monitor.bands()[0] == pytest.approx((-2, 2), abs=0.5)


def test_fields_that_take_turns_are_each_judged():
    rows = noise(3000, 3)
    rows[2900:, 1] += 15
    rows[np.arange(3000)[:, None] % 3 != np.arange(3)] = np.nan
    run = watch(rows)
    assert run.story == ["anomaly open"] and 2900 < run.at[0] < 2912
    assert 0.03 < run.exceeding(400, 2900) < 0.07


@pytest.mark.parametrize("every_s", [1, 60])
def test_a_restored_monitor_goes_on_exactly_as_an_unsaved_one(every_s):
    rows = related(3400)
    rows[200:2450, 0] += 12
    rows[:150, 2] = rows[3000:3100, 0] = np.nan
    rows[2700:2800, 1] = 20
    whole, run = watch(rows, every_s, readings=100), Run(new_monitor(100))
    for start in range(0, len(rows), 67):
        run.feed(rows[start : start + 67], every_s)
        run.monitor = restored(run.monitor, 100)
    assert {"anomaly adopted", "stuck open"} <= set(whole.story)
    assert run.verdicts == whole.verdicts


def test_state_can_be_used_with_another_confidence_and_sensitivity():
    monitor = restored(watch(noise(500, 1)).monitor, confidence=0.99, sensitivity="low")
    assert monitor.observe([0.0], 1e5).threshold == pytest.approx(6.635, abs=0.001)


def test_a_block_gives_the_signs_that_its_readings_give_one_by_one():
    last, rows = noise(6, 3), noise(32, 3, seed=1)
    _, medium, slow, trend, roughness, _ = last
    for before, row, signs in zip([last[0], *rows], rows, advance(last, rows), strict=False):
        medium, slow = 0.85 * medium + 0.15 * row, 0.97 * slow + 0.03 * row
        trend = 0.85 * trend + 0.15 * (row - slow)
        roughness = 0.95 * roughness + 0.05 * abs(row - before)
        assert signs == pytest.approx(
            np.array([row, medium, slow, trend, roughness, abs(row - before)])
        )


ODD_VALUES = st.sampled_from([math.nan, math.inf, 0.0, 1.0, -1e300, 1e300, 5e-324, 1e-200, 20.0])
SPELLS = st.tuples(
    st.lists(st.one_of(ODD_VALUES, st.floats()), min_size=3, max_size=3),
    st.sampled_from([0, 1e-9, 1]),
    st.sampled_from([1, 4, 30, 120]),
    st.sampled_from([0, 1, 600, -1e5, 1e6]),
    st.sampled_from(["", "", "", "drop", "grow", "mute", "restore"]),
)


@pytest.mark.filterwarnings("error")
@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.lists(SPELLS, min_size=4, max_size=10))
def test_no_input_breaks_it(spells):
    monitor, width, time_s, is_open = new_monitor(20), 2, 0.0, False
    for levels, spread, count, gap_s, action in spells:
        if action == "drop":
            monitor.drop(0)
        elif action == "restore":
            monitor = restored(monitor, 20)
        width = max(1, min(3, width + (action == "grow") - (action == "drop")))
        for row in (levels[:width] + noise(count, width) * spread).tolist():
            time_s += gap_s
            verdict = monitor.observe(row, time_s, learn=action != "mute")
            assert verdict.distance is None or 0 <= verdict.distance < math.inf
            blamed = monitor.blame() if verdict.exceeds else []
            for change in verdict.changes:
                assert change.blame and math.isfinite(change.since_s)
                blamed += change.blame
                if change.kind == "anomaly":
                    assert is_open != (change.state == "open")
                    is_open = not is_open
            for b in blamed:
                assert b.column < width and np.isfinite([b.value, b.expected, b.low, b.high]).all()
