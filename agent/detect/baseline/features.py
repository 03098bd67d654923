"""Measures the features that span hours: in all like days at once, and in the hour just ended.

An hour that is missing or masked is taken to have had its usual value, unless more than a quarter
of the span is. So a gap in the night does not raise the day's mean.
"""

from functools import cache
from math import isnan, nan

import numpy as np

from agent.detect.baseline.hours import PAST_DAYS
from agent.detect.baseline.parameters import MEAN, Feature
from agent.detect.baseline.reference import median
from agent.model.arrays import Bools, Floats, Ints

POOLED = np.array([-1, 0, 1])
"""An hour is compared with itself and both its neighbours, so that a shift may start early."""
MAX_ABSENT_SHARE = 0.25
_REDUCERS: dict[str, np.ufunc] = {"mean": np.add, "min": np.minimum, "max": np.maximum}
_PAIRS = 24 * np.arange(PAST_DAYS - 1)[:, None] + np.arange(49)
"""For each past day but the first, its yesterday, itself, and the hour after it."""


class Slots:
    """Each feature at each hour of the day at which it is measured is a *slot* with a reference."""

    def __init__(self, features: tuple[Feature, ...]) -> None:
        self.features = features
        slots = [(row, hour) for row, each in enumerate(features) for hour in _hours_of(each)]
        self.rows, self.hours = np.array(slots).T
        """For each slot, the place of its feature in `features`, and its hour."""
        self.by_hour: list[list[tuple[Feature, int]]] = [[] for _ in range(24)]
        for slot, (row, hour) in enumerate(slots):
            self.by_hour[hour].append((features[row], slot))
        self.of_quarters = [[s for each, s in found if each.span_h < 1] for found in self.by_hour]
        """By hour, the slots of the features that span less than an hour."""
        self.spans_h = np.array([each.span_h for each in features])[self.rows]
        self.columns = np.array([each.column for each in features])[self.rows]
        self._lags = np.array([each.lag_days for each in features])[self.rows]

    def named(self, name: str) -> Bools:
        found: Bools = np.array([each.name == name for each in self.features])[self.rows]
        return found

    def usable(self, like_today: Bools, like_yesterday: Bools) -> Bools:
        """By day that is like today, and by slot, whether the day may give a sample.

        A span that reaches into yesterday needs a like yesterday too.
        """
        is_within_day = self.spans_h <= self.hours + 2
        ages = np.arange(PAST_DAYS - 1, 0, -1)[:, None]
        lags = np.minimum(self._lags, ages[like_today.argmax()] // 3)
        found: Bools = (like_yesterday[:, None] | is_within_day) & (ages >= lags)
        return found[like_today]

    def sum_by_feature(self, values: Floats) -> Floats:
        """For each slot, the sum of its feature's values over all hours, without the NaNs."""
        sums = np.bincount(self.rows, np.where(values == values, values, 0))
        found: Floats = sums.astype(float)[self.rows]
        return found

    def median_by_feature(self, values: Floats) -> Floats:
        grid = np.full((len(self.features), 24), nan)
        grid[self.rows, self.hours] = values
        return median(grid)[self.rows]


slots_of = cache(Slots)


class LikeDays:
    """One series on the past days that are like today."""

    def __init__(self, learned: Floats, like_today: Bools, like_yesterday: Bools) -> None:
        self._values = learned[:, _PAIRS[like_today]]
        self._like_today, self._like_yesterday = like_today, like_yesterday
        comparable = self._values.copy()
        comparable[:, ~like_yesterday[like_today], :24] = nan
        usual = median(comparable.transpose(0, 2, 1))
        # An hour that is always missing, as under a nightly mute, counts the same on every day.
        self.usual = np.where(np.isnan(usual), median(usual)[:, None], usual)
        """By column, the usual value of each hour of yesterday and today."""
        self.missing = np.isnan(self._values[MEAN])

    def samples(self, slots: Slots, missing: Bools) -> Floats:
        """A row for each slot, with each day's POOLED samples, oldest day first.

        A predictor is given the `missing` hours of the field that it predicts, so that both are
        measured over the same hours.
        """
        absent = missing | np.isnan(self._values)
        filled = np.where(absent, self.usual[:, None], self._values)
        # The absent hours of a span are the difference of two of these running counts.
        absences = np.zeros((*absent.shape[:2], absent.shape[2] + 1), int)
        np.cumsum(absent, axis=2, out=absences[:, :, 1:])
        found = np.concatenate([_measure(each, filled) for each in slots.features])
        columns, ends = slots.columns[:, None], 24 + slots.hours[:, None] + POOLED
        spans = np.maximum(slots.spans_h, 1).astype(int)[:, None]
        lacking = absences[columns, :, ends + 1] - absences[columns, :, ends + 1 - spans]
        usable = slots.usable(self._like_today, self._like_yesterday).T[:, None]
        found[(lacking > MAX_ABSENT_SHARE * spans[:, :, None]) | ~usable] = nan
        return found.transpose(0, 2, 1).reshape(len(slots.rows), -1)


def _measure(feature: Feature, filled: Floats) -> Floats:
    """The feature by hour at which it is measured, by POOLED offset, and by day."""
    spans = filled[feature.column].T[_places(feature)]
    found: Floats = _REDUCERS[feature.reduce].reduce(spans)
    return found / len(spans) if feature.reduce == "mean" else found


@cache
def _places(feature: Feature) -> Ints:
    """Where in a pair of days each hour of each of a feature's POOLED spans lies."""
    ends = 24 + np.array(_hours_of(feature))[:, None] + POOLED
    found: Ints = ends - np.arange(max(int(feature.span_h), 1))[:, None, None]
    return found


def measure(
    feature: Feature, hour: int, values: list[float], masks: list[float] | None, usual: Floats
) -> float:
    """The feature at the end of this hour of today. The last three cover yesterday and today."""
    span = slice(25 + hour - int(feature.span_h), 25 + hour)
    values = values[span]
    if isnan(sum(values)) or (masks and min(masks[span]) < feature.span_h):
        masked = [mask < feature.span_h for mask in masks[span]] if masks else [False] * len(values)
        absent = [is_masked or isnan(x) for x, is_masked in zip(values, masked, strict=True)]
        values = np.where(absent, usual[span], values).tolist()
        if sum(absent) > MAX_ABSENT_SHARE * len(values) or isnan(sum(values)):
            return nan
    if feature.reduce == "mean":
        return sum(values) / len(values)
    return min(values) if feature.reduce == "min" else max(values)


def _hours_of(feature: Feature) -> range:
    return range(feature.every_h - 1, 24, feature.every_h)
