"""STARE as the daemon runs it: any units, no settings, and readings as they come."""

from math import isfinite, nan

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agent.detect.stare import live as live_module
from agent.detect.stare.frame import Frame
from agent.detect.stare.grid import Grid
from agent.detect.stare.live import LiveStare, LiveStareState, _Screen
from agent.detect.stare.survey import FieldScales
from agent.model.arrays import pack, unpack

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

DEFAULTS = {
    "calibration_readings": 400,
    "window": 1000,
    "slide": 50,
    "top_n": 5,
    "skip_threshold": 0.1,
    "neighbours": None,
    "cell_size": None,
    "score": "log",
}


def live(**changes):
    return LiveStare(**DEFAULTS | changes)


def feed(stare, rows, slow=False):
    """The outliers by seq. A slow sensor's every slide closes on the time limit."""
    found = []
    for row in np.asarray(rows).tolist():
        found += stare.add(row, 0.0)
        if slow:
            found += stare.close_slide()
    assert len({outlier.seq for outlier in found}) == len(found), "a reading was reported twice"
    return {outlier.seq: outlier for outlier in found}


def gaussian(count, columns, seed=0):
    return np.random.default_rng(seed).normal(size=(count, columns))


def blamed(outlier):
    return [column for column, _ in outlier.blame]


@pytest.mark.parametrize("columns", [1, 2, 4, 9, 50])
def test_a_20_sigma_spike_is_reported_and_its_field_is_blamed(columns):
    for seed in range(5):
        rows = gaussian(900, columns, seed) + 100
        rows[870, -1] = 120
        outlier = feed(live(), rows)[870]
        assert outlier.values == rows[870].tolist()
        assert outlier.blame == [(columns - 1, pytest.approx(100, abs=3.5))]


@pytest.mark.parametrize("columns", [1, 2, 4, 9, 30])
def test_a_point_in_the_gap_between_two_modes_is_reported_among_other_fields(columns):
    for seed in range(5):
        rows = gaussian(900, columns, seed)
        rows[:, 0] += np.random.default_rng(seed).choice([-10, 10], 900)
        rows[870, 0] = 0
        assert blamed(feed(live(), rows)[870])[0] == 0


def test_units_do_not_matter():
    rows = gaussian(1500, 3)
    rows[1200, 1] = 9
    plain = feed(live(), rows)
    assert 1200 in plain
    assert feed(live(), rows * [3000, 1e-6, 1] + [101_325, 0, -20]).keys() == plain.keys()


def test_an_outlier_is_reported_with_its_time_and_only_after_calibration():
    rows = gaussian(3000, 2)
    rows[[390, 600], 0] = 30, -30
    stare, found = live(first_seq=7000), []
    for number, row in enumerate(rows.tolist()):
        found += stare.add(row, 1.78e9 + number)
    assert [o.time_s for o in found if abs(o.values[0]) == 30] == [1.78e9 + 600]
    assert all(o.seq - 7000 == o.time_s - 1.78e9 >= 400 for o in found)
    assert all(o.score > 0 and 1 <= o.rank <= 5 for o in found)
    assert len(found) < 0.02 * len(rows)


@pytest.mark.parametrize("slow", [False, True])
@pytest.mark.parametrize("row", [[0.0], [21.3, 1e9], [-1e300, 5e-324, 0, 1, 2, 3]])
def test_a_constant_device_is_quiet(row, slow):
    assert feed(live(), [row] * 1300, slow) == {}


@pytest.mark.parametrize("columns", [1, 2, 6])
def test_a_constant_field_that_jumps_is_reported(columns):
    rows = np.full((900, columns), 21.3)
    rows[850, 0] = 85
    found = feed(live(), rows)
    assert list(found) == [850]
    assert found[850].blame == [(0, 21.3)]


@pytest.mark.parametrize("columns", [1, 2, 3])
@pytest.mark.parametrize("step", [0.1, 0.5, 1])
def test_rounded_values_that_flicker_by_one_step_are_quiet(step, columns):
    rows = (np.round(gaussian(2000, columns) * 0.2) + 40) * step
    assert len(np.unique(rows)) == 3
    rows[1800, 0] += 12 * step
    assert list(feed(live(), rows)) == [1800]


@pytest.mark.parametrize("columns", [1, 3, 9])
@pytest.mark.parametrize("wild", [1e300, -1.7e308])
def test_a_huge_value_is_reported_and_blinds_nothing(wild, columns):
    rows = gaussian(1000, columns)
    rows[[100, 600], 0] = wild
    rows[900, 0] = 20
    found = feed(live(), rows)
    assert found[600].values[0] == wild
    assert blamed(found[600]) == blamed(found[900]) == [0]


def test_fields_that_take_turns_are_scored_and_a_spike_counts_once():
    rows = gaussian(1500, 3)
    rows[np.arange(1500)[:, None] % 3 != np.arange(3)] = nan
    rows[1200, 0] = 25
    found = feed(live(), rows)
    assert found[1200].blame == [(0, pytest.approx(0, abs=3.5))]
    assert all(blamed(outlier) == [seq % 3] for seq, outlier in found.items())


def test_a_field_that_is_never_fresh_changes_nothing():
    rows = gaussian(700, 2)
    rows[650, 1] = 20
    padded = feed(live(), np.insert(rows, 1, nan, axis=1))
    assert padded.keys() == feed(live(), rows).keys()
    assert blamed(padded[650]) == [2]
    assert feed(live(), np.full((700, 2), nan)) == {}


def test_a_field_that_appears_later_is_learned_and_the_others_go_on():
    stare, rows = live(), gaussian(900, 3, seed=1) + np.array([0, 0, 500])
    feed(stare, gaussian(1210, 2))
    rows[[5, 400], [0, 2]] += 20
    found = feed(stare, rows)
    assert blamed(found[1215]) == [0]
    assert blamed(found[1610]) == [2]
    assert len(found) < 0.03 * len(rows)


@pytest.mark.parametrize("slow", [False, True])
@pytest.mark.parametrize("when", [0, 100, 420, 1230])
def test_a_field_can_be_dropped_at_any_time(when, slow):
    stare, rows = live(), gaussian(max(when, 400) + 100, 3) * [1, 1, 1e3]
    rows[-98, 2] = 20e3
    feed(stare, rows[:when])
    stare.drop(1)
    assert blamed(feed(stare, rows[when:, [0, 2]], slow)[len(rows) - 98]) == [1]


def test_the_grid_follows_a_device_whose_noise_shrinks():
    rows = gaussian(3600, 2)
    rows[1000:] /= 1000
    rows[3500, 0] = 0.02
    assert 3500 in feed(live(), rows)


def test_the_grid_stays_small_when_noise_grows():
    stare = live()
    feed(stare, gaussian(1000, 4))
    full = len(pack(stare.state()))
    feed(stare, gaussian(1600, 4) * 1000)
    assert len(pack(stare.state())) < 1.1 * full < 66_000


def test_a_slow_sensors_outlier_is_reported_when_its_slide_closes():
    stare = live()
    feed(stare, gaussian(1013, 2), slow=True)
    assert stare.pending == 0
    assert not stare.add([0.0, 20.0], 5.0)
    assert stare.pending == 1
    assert (1013, 5.0, 1) in [(o.seq, o.time_s, o.rank) for o in stare.close_slide()]
    assert stare.pending == 0
    assert not stare.close_slide()


def test_a_slow_sensor_is_scored_at_once_but_seldom_moves_the_grid(monkeypatch):
    rows = gaussian(2000, 2)
    odd = {1410: [6, 0], 1555: [0, -6], 1556: [-5, 5], 1903: [0, 6]}
    rows[list(odd)] = list(odd.values())
    stare, slides, slide, prompt = live(), [], Grid.slide, set()
    monkeypatch.setattr(Grid, "slide", lambda *call: slides.append(slide(*call)))
    for seq in range(2000):
        prompt |= {seq} & feed(stare, rows[seq : seq + 1], slow=True).keys()
    assert prompt >= odd.keys()
    assert len(slides) < 160


@pytest.mark.parametrize("score", ["log", "paper"])
def test_the_check_that_lets_readings_wait_passes_none_of_the_top_n_and_most_others(score):
    points = gaussian(600, 3).T * 1.5
    grid = Grid(3, window=600, neighbours=12, skip_threshold=0.1, score=score)
    grid.slide(points)
    best = [place for place, _ in grid.top(20)]
    grid.release_ranking()
    suspects = {
        place for place in range(600) if grid.could_enter(points[:, [place]], max_weight=600)
    }
    assert suspects >= set(best[:-1])
    assert len(suspects) < 60
    assert grid.could_enter(points[:, :1] + 99, max_weight=0)


@pytest.mark.parametrize(("columns", "every"), [(1, 1), (3, 1), (4, 5), (7, 2)])
def test_the_check_in_plain_python_equals_the_one_in_numpy(columns, every, monkeypatch):
    rng = np.random.default_rng(columns)
    rows = rng.normal(size=(700, columns)).cumsum(0) / 20 + rng.normal(size=(700, columns))
    rows[rng.random(rows.shape) < 0.1] = nan
    rows[rng.random(rows.shape) < 0.005] = 1e300
    rows = np.insert(rows, 1, nan, axis=1)

    def outliers_and_waits():
        stare, found = live(calibration_readings=200, window=300), []
        for part in np.split(rows, 700 // every):
            outliers = [*feed(stare, part).values(), *stare.close_slide()]
            found.append((repr(outliers), stare.state().behind))
        return found

    found = outliers_and_waits()
    monkeypatch.setattr(live_module, "_FEW_READINGS", 0)
    assert outliers_and_waits() == found
    assert sum(behind > 0 for _, behind in found) > len(found) / 4
    assert sum(outliers != "[]" for outliers, _ in found) > 5


def test_the_check_in_plain_python_takes_no_halves_of_two_cells_for_a_third():
    zeros, ones = np.zeros((2, 1)), np.ones((2, 1))
    scales = FieldScales(np.arange(2), zeros, ones, ones, zeros, ones)
    screen = _Screen(Frame(scales, -99 * ones, 99 * ones, zeros, np.eye(2), 1.0))
    grid = Grid(2, window=9, neighbours=2, skip_threshold=0.1, score="log", compact=True)
    points = [[0.5, 3.5], [1.5, 7.5], [3.5, 1.5]]
    grid.slide(np.array(points).T)
    screen.load_cells(grid.cells, 0, [0.0, 0.0])
    assert not any(map(screen.could_enter, points))
    assert screen.could_enter([7.5, 3.5])


@pytest.mark.parametrize(("threshold", "fewest", "most"), [(0, 60, 60), (0.1, 15, 50)])
def test_whole_slides_wait_only_when_skipping_is_on(threshold, fewest, most, monkeypatch):
    rows, stare, slides, slide = gaussian(4000, 2), live(skip_threshold=threshold), [], Grid.slide
    feed(stare, rows[:1000])
    monkeypatch.setattr(Grid, "slide", lambda *call: slides.append(slide(*call)))
    feed(stare, rows[1000:])
    assert fewest <= len(slides) <= most


def test_top_n_of_0_turns_it_off():
    rows = gaussian(600, 2)
    rows[500] = 50
    assert feed(live(top_n=0), rows, slow=True) == {}


@pytest.mark.parametrize(
    "changes",
    [
        {"cell_size": 0.5},
        {"cell_size": 0.15},
        {"neighbours": 40},
        {"skip_threshold": 0},
        {"window": 100, "slide": 1, "calibration_readings": 50},
        {"window": 130, "slide": 130},
        {"window": 5000, "calibration_readings": 10},
    ],
)
def test_other_settings_find_a_spike_too(changes):
    rows = gaussian(800, 2)
    rows[600, 0] = 20
    assert 600 in feed(live(**changes), rows)


@pytest.mark.parametrize("columns", [2, 7])
def test_a_restored_model_goes_on_exactly_as_an_unsaved_one(columns):
    rng = np.random.default_rng(columns)
    rows = rng.normal(size=(1800, columns)).cumsum(0) / 9 + rng.normal(size=(1800, columns))
    rows[rng.random(rows.shape) < 0.1] = nan
    unsaved, restored, reported = live(), live(), 0
    for number, part in enumerate(np.array_split(rows, 23)):
        restored = live(state=unpack(pack(restored.state()), LiveStareState))
        found = feed(unsaved, part, slow=number % 4 == 0)
        assert repr(feed(restored, part, slow=number % 4 == 0)) == repr(found)
        assert restored.pending == unsaved.pending
        reported += len(found)
    assert reported > 10


VALUES = st.one_of(
    st.floats(allow_infinity=False), st.sampled_from([nan, 0.0, 1.0, 1.7e308, -1.7e308, 5e-324])
)
STEPS = st.one_of(
    st.tuples(st.lists(VALUES, min_size=1, max_size=6), st.integers(1, 12)),
    st.sampled_from(["drop", "widen", "close", "restore"]),
)


@settings(max_examples=60)
@given(
    st.lists(STEPS, min_size=8, max_size=30),
    st.integers(1, 7),
    st.sampled_from([1, 4, 10]),
    st.sampled_from([None, 1e-300, 100.0]),
    st.sampled_from(["log", "paper"]),
)
def test_no_values_in_any_order_make_it_fail(steps, width, slide, cell_size, score):
    changes = {"calibration_readings": 10, "window": 16, "slide": slide, "top_n": 3}
    changes |= {"cell_size": cell_size, "score": score}
    stare, found = live(**changes), []
    for step in steps:
        match step:
            case "drop" if width:
                stare.drop(0)
                width -= 1
            case "widen":
                width += 1
            case "close":
                found += stare.close_slide()
            case "restore":
                stare = live(**changes, state=unpack(pack(stare.state()), LiveStareState))
            case (values, count):
                for row in np.resize(values, (count, width)).tolist():
                    found += stare.add(row, 0.0)
    for outlier in found:
        assert 0 < outlier.score < np.inf
        assert 1 <= len(outlier.blame) <= 3
        assert all(isfinite(outlier.values[c]) and isfinite(e) for c, e in outlier.blame)
