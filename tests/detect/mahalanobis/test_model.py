import doctest

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agent.detect import Mahalanobis
from agent.detect.mahalanobis import model as module
from agent.detect.mahalanobis.moments import Moments
from support.signals import correlated_in_time, noise, room


def calibrated(rows, adapt=False, **keys):
    model = Mahalanobis(calibration_readings=len(rows), adapt=adapt, **keys)
    assert np.isnan(model.push(rows)).all()
    return model


def exceeding(model, rows):
    return np.mean(model.push(rows) > model.threshold)


def test_the_example_in_the_docstring_runs():
    result = doctest.testmod(module)
    assert result.attempted and not result.failed


@pytest.mark.parametrize("adapt", [False, True])
@pytest.mark.parametrize("fields", [1, 2, 10, 30])
def test_five_per_cent_of_gaussian_readings_exceed(fields, adapt):
    shares = []
    for seed in range(12):
        rows = noise(1200, fields, seed=seed) @ noise(fields, fields, seed=seed + 100)
        shares.append(exceeding(calibrated(rows[:400], adapt), rows[400:]))
    assert 0.04 <= np.mean(shares) <= 0.06


def test_a_short_calibration_is_corrected_for():
    runs = [noise(300, 10, seed=seed) for seed in range(40)]
    assert 0.03 <= np.mean([exceeding(calibrated(r[:40]), r[40:]) for r in runs]) <= 0.08


@pytest.mark.parametrize(("fields", "threshold"), [(1, 3.841), (2, 5.991), (10, 18.307)])
def test_frozen_it_is_the_textbook_model(fields, threshold):
    rows = noise(3000, fields) @ noise(fields, fields, seed=1) + 100
    rows[2000:] += np.linspace(0, 5, 1000)[:, None]
    model = calibrated(rows[:2000])
    off = rows[2000:] - rows[:2000].mean(0)
    precision = np.linalg.inv(np.atleast_2d(np.cov(rows[:2000].T, bias=True)))
    assert model.push(rows[2000:]) == pytest.approx((off @ precision * off).sum(1), rel=0.01)
    assert model.threshold == pytest.approx(threshold, abs=0.001)


def test_the_confidence_sets_the_share():
    rows = noise(8000, 3)
    assert 0.005 < exceeding(calibrated(rows[:400], True, confidence=0.99), rows[400:]) < 0.015


@pytest.mark.parametrize(
    "rows",
    [
        room(20, 600),
        np.c_[correlated_in_time(4000, 0.99), noise(4000)],
        noise(4000, 2, seed=3).cumsum(0),
        np.random.default_rng(0).standard_t(4, (4000, 3)),
    ],
    ids=["daily cycle", "autocorrelation", "random walk", "heavy tails"],
)
def test_adapting_keeps_the_share_where_readings_are_not_gaussian(rows):
    assert 0.03 <= exceeding(calibrated(rows[:400], True), rows[400:]) <= 0.07


@pytest.mark.parametrize("constant", [0.0, 20.1, 1e9])
def test_a_constant_field_adds_no_freedom_but_is_noticed_when_it_moves(constant):
    rows = np.c_[noise(2400), np.full(2400, constant)]
    model = calibrated(rows[:400])
    assert 0.02 < exceeding(model, rows[400:]) < 0.08
    assert model.threshold == pytest.approx(3.841, abs=0.001)
    assert model.observe([0.0, constant * 1.01 + 0.01]) > model.threshold
    assert [blame.column for blame in model.blame()] == [1]


def test_twins_count_once_and_the_one_that_leaves_is_blamed():
    celsius = 20 + noise(2400)
    rows = np.c_[celsius, celsius * 1.8 + 32]
    model = calibrated(rows[:400])
    assert 0.02 < exceeding(model, rows[400:]) < 0.08
    assert model.threshold == pytest.approx(3.841, abs=0.001)
    assert model.observe([20.0, 69.0]) > model.threshold
    assert model.blame()[0].column == 1
    assert model.blame()[0].expected == pytest.approx(68, abs=0.01)


@pytest.mark.parametrize("adapt", [False, True])
def test_one_step_of_rounding_is_not_extreme(adapt):
    rows = (20 + noise(3000, 1) * 0.022).round(1)
    assert 0 < np.mean(rows != 20) < 0.04
    assert exceeding(calibrated(rows[:400], adapt), rows[400:]) == 0


@pytest.mark.parametrize("glitch", [85, -127, 6550, 1e300])
@pytest.mark.parametrize("where", [slice(7, 400, 50), slice(100, 108)], ids=["apart", "in a row"])
def test_glitches_in_calibration_do_not_widen_the_model(glitch, where):
    clean = 20 + noise(400, 2)
    spoiled = clean.copy()
    spoiled[where, 0] = glitch
    probe = [24.0, 20.0]
    assert calibrated(spoiled).observe(probe) == pytest.approx(
        calibrated(clean).observe(probe), 0.1
    )


def test_a_glitch_that_is_only_wild_for_the_fields_together_is_left_out_too():
    rows = noise(400, 1) + noise(400, 2, seed=1) * 0.05
    rows[[50, 150, 250]] = [2, -2]
    model = calibrated(rows)
    assert model.observe([0.2, -0.2]) > 3 * model.threshold


def test_one_bad_field_among_many_is_scored_given_the_others():
    rows = noise(1500, 30)
    adaptive, frozen = calibrated(rows[:1000], True), calibrated(rows[:1000])
    rows[:, 7] += 4
    caught = [
        np.mean([model.observe(row, False) > model.threshold for row in rows[1000:].tolist()])
        for model in (adaptive, frozen)
    ]
    assert caught[0] > caught[1] + 0.1
    adaptive.observe([0.0] * 7 + [6.0] + [0.0] * 22)
    assert [blame.column for blame in adaptive.blame()] == [7]


def test_a_reading_with_gaps_is_scored_on_the_fields_that_it_has():
    rows = noise(400, 3) @ noise(3, 3, seed=1)
    model, narrow = calibrated(rows), calibrated(rows[:, ::2])
    assert model.observe([1.0, np.nan, 2.0]) == pytest.approx(narrow.observe([1.0, 2.0]))
    assert model.threshold == narrow.threshold
    assert model.observe([np.nan] * 3) is None


def test_a_frozen_model_takes_in_a_new_field_and_leaves_the_others_alone():
    model = calibrated(noise(400, 1))
    before = model.observe([1.0])
    model.push(noise(600, 2, seed=1) + np.array([3, 50]))
    assert model.observe([1.0, np.nan]) == pytest.approx(before)
    assert model.observe([0.0, 50.0]) < model.threshold < model.observe([0.0, 60.0])


def test_points_of_the_wrong_shape_are_refused():
    with pytest.raises(ValueError, match=r"shape \(m, 2\)"):
        calibrated(noise(400, 2)).push([1.0, 2.0])


@settings(derandomize=True, max_examples=25, deadline=None)
@given(st.integers(0, 60), st.integers(0, 1000))
def test_moments_in_parts_equal_moments_at_once(cut, seed):
    rows = noise(60, 3, seed=seed) + 1e6
    both = Moments.of(rows[:cut]).plus(Moments.of(rows[cut:]), np.inf)
    assert both.mean == pytest.approx(rows.mean(0))
    assert both.covariance() == pytest.approx(np.cov(rows.T, bias=True), abs=1e-6)


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("spread", [0, 1])
@pytest.mark.parametrize("size", [1e-320, 1e-200, 1e-158, 1e-59])
def test_a_field_of_tiny_values_does_not_blind_the_model_to_the_others(size, spread):
    rows = noise(1000, 3) * [1, 1, spread * size] + [0, 0, size]
    rows[900, 0] = 20
    model = calibrated(rows[:400], adapt=True)
    exceeds = model.push(rows[400:]) > model.threshold
    assert exceeds[500]
    assert exceeds.mean() < 0.1
