"""The estimator, the features and the chart, against plain versions of each."""

import statistics
from math import isnan

import numpy as np
import pytest

from agent.detect.baseline import reference
from agent.detect.baseline.cusum import MAX_FALL, Chart, Comparison, Finding
from agent.detect.baseline.features import LikeDays, measure, slots_of
from agent.detect.baseline.parameters import SEASONAL, Feature, Parameters
from support.signals import correlated_in_time


def with_gaps(random, shape, share=0.2):
    return np.where(random.random(shape) < share, np.nan, random.normal(size=shape))


@pytest.mark.parametrize("tail", [0, 0.05, 0.25])
def test_the_quantiles_are_those_of_the_sorted_samples(tail):
    rows = with_gaps(np.random.default_rng(0), (40, 9 + int(100 * tail)), 0.5)
    rows[0] = np.nan
    found = reference.quantiles(rows, tail).T
    assert np.isnan(found[0]).all()
    for row, ends in zip(rows[1:].tolist(), found[1:].tolist(), strict=True):
        if known := sorted(x for x in row if not isnan(x)):
            skipped = int(tail * (len(known) - 1))
            assert ends == [known[skipped], statistics.median(known), known[-1 - skipped]]


def test_the_slope_is_that_of_least_squares_on_the_samples_that_are_kept():
    random = np.random.default_rng(1)
    x = with_gaps(random, (20, 90))
    y = 3 * x + 0.1 * with_gaps(random, x.shape, 0.1)
    y[:, :5] = 6553.5
    for xs, ys, found in zip(x, y, reference.slopes(y, x), strict=True):
        slope, pairs = 0.0, [pair for pair in zip(xs, ys, strict=True) if not isnan(sum(pair))]
        for _ in range(2):
            pairs.sort(key=lambda pair, slope=slope: pair[1] - slope * pair[0])
            skipped = int(0.1 * (len(pairs) - 1))
            kept = zip(*pairs[skipped : len(pairs) - skipped], strict=True)
            slope = statistics.linear_regression(*kept).slope
        assert found == pytest.approx(slope) == pytest.approx(3, abs=0.15)


@pytest.mark.parametrize("memory", [0, 0.5, 0.9])
def test_a_series_that_remembers_has_fewer_independent_samples(memory):
    series, wide = correlated_in_time(20_000, memory)[None], np.array([99.0])
    (share,) = reference.independent_share(*reference.variances(series, -wide, wide))
    assert share == pytest.approx((1 - memory) / (1 + memory), rel=0.1)


def test_a_feature_is_measured_alike_in_past_days_and_in_the_hour_just_ended():
    learned = np.random.default_rng(2).normal(size=(4, 36 * 24))
    learned[:, np.random.default_rng(3).random(36 * 24) < 0.12] = np.nan
    slots, every_day = slots_of(SEASONAL), np.ones(34, bool)
    past = LikeDays(learned, every_day, every_day)
    samples = past.samples(slots, past.missing).reshape(-1, 34, 3)[:, :, 1]
    compared = 0
    for hour, day in np.ndindex(24, 20):
        for feature, slot in slots.by_hour[hour]:
            if feature.span_h >= 1:
                values = learned[feature.column, 24 * day : 24 * day + 48].tolist()
                live = measure(feature, hour, values, None, past.usual[feature.column])
                assert live == pytest.approx(samples[slot, day], nan_ok=True)
                compared += not isnan(live)
    assert compared > 1500


@pytest.mark.parametrize("periods", [1, 2, 6])
def test_the_chart_signals_when_pages_sum_reaches_its_threshold(periods):
    feature, usual = Feature("hour", 1, threshold=2, periods=periods), reference.Range(0, 0, 0, 1)
    most = 2 / (periods - 0.5) if periods > 1 else np.inf
    for excesses in np.random.default_rng(4).normal(0.6, 0.6, (30, 200)).tolist():
        total, chart = 0.0, None
        for time_s, excess in enumerate(excesses):
            finding = Finding("hour", 1, excess, usual, time_s, time_s)
            chart = chart if total else Chart(time_s, finding, finding, time_s)
            chart.add(Comparison(feature, finding), 0.3, Parameters())
            total = max(0.0, total + min(max(excess - 0.3, -MAX_FALL), most))
            assert chart.signals == (total >= 2)
            if chart.signals:
                break
        assert chart.signals and time_s + 1 - chart.since_s >= periods


def test_a_correlation_is_taken_over_the_samples_that_both_rows_have():
    rng = np.random.default_rng(0)
    rows = 1e6 + rng.normal(size=(4, 60)) + 3 * rng.normal(size=60)
    rows[rng.random(rows.shape) < 0.4] = np.nan
    for (i, j), found in np.ndenumerate(reference.correlations(rows)):
        both = np.isfinite(rows[i] + rows[j])
        assert found == pytest.approx(abs(np.corrcoef(rows[i, both], rows[j, both])[0, 1]))
