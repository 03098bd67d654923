"""Fields come and go, and state is saved and restored."""

import math

import numpy as np
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from agent.detect.baseline.parameters import FEATURES
from agent.detect.baseline.seasonal import Seasonal
from support.signals import correlated_in_time, noise
from support.watch import ONE_INCIDENT, Watch, hours, watch, working


def related(count, fields=3):
    return 20 + 3 * correlated_in_time(count, 0.8)[:, None] + noise(count, fields, seed=1) * 0.3


def test_a_field_that_goes_and_returns_neither_blinds_nor_alarms():
    rows = related(2400)
    rows[600:1800, 2] = np.nan
    rows[1000:1040, 0] += 40
    rows[2300:, 2] += 40
    run = watch(rows)
    assert run.story == [*ONE_INCIDENT, "anomaly open"]
    assert 1000 < run.at[0] < 1035 and 2300 < run.at[2] < 2335 and run.blamed[1][0] == "c"


def test_a_new_field_is_calibrated_while_the_others_are_watched():
    rows = related(1500)
    rows[650:690, 0] += 40
    rows[1400:, 2] += 40
    run = Watch().feed(rows[:600, :2]).feed(rows[600:610])
    assert run.bands().keys() == {"a", "b"}
    assert run.feed(rows[610:]).opened == pytest.approx([653, 1403], abs=3) and "c" in run.bands()


@pytest.mark.parametrize("at", [100, 800])
def test_dropping_a_field_keeps_what_the_others_have_learned(at):
    rows = related(1500)
    rows[1400:, 2] += 40
    run = Watch().feed(rows[:at])
    run.anomalies.drop("a")
    assert (
        run.feed(rows[at:, 1:], names="bc").opened == pytest.approx([1403], abs=3)
        and run.blamed[0][0] == "c"
    )


def test_fields_that_take_turns_are_each_judged():
    rows = noise(3000, 3)
    rows[2900:, 1] += 15
    rows[np.arange(3000)[:, None] % 3 != np.arange(3)] = np.nan
    run = watch(rows)
    assert run.blamed == [["b"]] and 2900 < run.at[0] < 2912


def test_a_restored_detector_goes_on_as_an_unsaved_one_and_stays_small():
    hour = hours(33, 1200)
    rows = np.c_[related(len(hour), 2), (1 + 30 * working(hour)) * (1 + 0.02 * noise(len(hour)))]
    rows[600:1300, 0] += 40
    rows[1400:1500, 1] = 20
    rows[1570:1600, 2] = 31 + 0.5 * noise(30)
    whole, run = watch(rows, 1200), Watch()
    for start in range(0, len(rows), 67):
        run.feed(rows[start : start + 67], 1200).restart()
    assert {"anomaly adopted", "anomaly recovered", "stuck recovered"} <= set(whole.story)
    assert run.events == whole.events
    assert len(run.anomalies.stored()) < 3 * 20_000


def test_leaving_out_usual_values_changes_nothing_that_is_told_or_learned(monkeypatch):
    hour = hours(30, 1200)
    rows = 20 + 10 * working(hour)[:, None] + noise(len(hour), 1)
    rows[1300:1340] -= 8
    rows[1800:] += np.linspace(0, 9, len(hour) - 1800)[:, None]
    quick, compare = watch(rows, 1200), Seasonal.compare
    monkeypatch.setattr(Seasonal, "compare", lambda *given: compare(*given[:-1], FEATURES))
    plain = watch(rows, 1200)
    assert quick.story[:2] == ONE_INCIDENT and quick.events == plain.events
    assert quick.anomalies.stored() == plain.anomalies.stored()


@pytest.mark.parametrize("taught", [0, 450])
def test_an_incident_that_the_baseline_does_not_know_ends_only_when_its_field_is_back(taught):
    rows = noise(900, 2)
    rows[500:, 1] = 0.3
    rows[600:800, 0] += 20
    before = (
        Watch().feed(rows[:taught]).anomalies.stored() if taught else Watch().anomalies.stored()
    )
    run = watch(rows[:700]).restart(before).feed(rows[700:800])
    assert run.story == ["stuck open", "anomaly open"]
    assert run.feed(noise(80, 2, seed=1)).story[2:] == ["stuck recovered", "anomaly recovered"]


def test_an_alarm_that_the_tracker_does_not_know_is_raised_again():
    run = Watch().restart(watch(np.r_[noise(500), noise(50) + 20]).anomalies.stored())
    run.time_s += 550 * 60
    assert run.feed(noise(10) + 20).story == ["anomaly open"]


ODD_VALUES = st.sampled_from([math.nan, 0.0, 1.0, -1e300, 1e300, 5e-324, 1e-200, 20.0])
SPELLS = st.tuples(
    st.lists(ODD_VALUES | st.floats(allow_infinity=False), min_size=3, max_size=3),
    st.sampled_from([0, 1e-9, 1]),
    st.sampled_from([1, 4, 30, 120]),
    st.sampled_from([0, 1, 600, 3600, 3600, -1e5, 1e6]),
    st.sampled_from(["", "", "", "drop", "accept", "mute", "restart"]),
)


@pytest.mark.filterwarnings("error")
@settings(derandomize=True, max_examples=40, deadline=None, phases=[Phase.generate])
@given(st.lists(SPELLS, min_size=4, max_size=10))
def test_no_input_breaks_it(spells):
    run = Watch(20)
    for levels, spread, count, gap_s, action in spells:
        if action == "drop":
            run.anomalies.drop("a")
        elif action == "restart":
            run.restart()
        elif action == "accept":
            run.call_normal()
        run.feed(levels + noise(count, 3) * spread, gap_s, learn=action != "mute")
        run.anomalies.learning()
    for event in run.events:
        numbers = [
            x for f in event.fields for x in (f.value, f.low, f.high) if isinstance(x, float)
        ]
        assert np.isfinite(numbers).all() and not {"nan", "inf"} & set(event.summary.split())
