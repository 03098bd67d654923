"""Turns a mean and a covariance into what scores a reading: one matrix, and its thresholds.

The quantiles come from `scipy.special`, since importing `scipy.stats` takes more memory.
"""

import math

import numpy as np
from msgspec import Struct
from scipy.special import betaincinv, chdtri

from agent.detect.mahalanobis.moments import Moments
from agent.model.arrays import Floats

_ONE_FIELD_SHARE = 0.2
"""The share of the alerts on healthy readings that is allowed for testing each field by itself."""
_MIN_SCALE = 0.1
"""The scale that divides d² never adapts to less than this, however quiet the readings are."""

_TINY = 1e-60
"""A smaller value counts as 0, since its square or its inverse might not fit in a float."""
_FLAT = 1e-8
"""A direction with less than this share of a field's variance is taken to have none."""


class Blame(Struct):
    """A column's value, what was expected of it, and its usual range."""

    column: int
    value: float
    expected: float
    low: float
    high: float


class Scorer(Struct):
    """A Mahalanobis model of the fields in `columns`, arranged for one NumPy call a reading."""

    columns: list[int]
    matrix: Floats
    """Turns the values, with a 1 appended, into whitened values and then into each field's
    distance in σ from what the other fields suggest."""
    field_stats: Floats
    """Three rows: each field's mean, its σ, and its σ given the other fields."""
    threshold: float
    """The chi-square quantile that d² is compared with."""
    alone_threshold: float
    """The threshold for one field's squared distance in σ from what the others suggest. It is
    infinite if fields are not tested by themselves."""
    correction: float
    """The divisor of d² that allows for a model estimated from few readings."""
    least_scale: float
    """The lowest scale of d² to use, so that one step of rounding stays below the threshold."""

    @classmethod
    def of(
        cls,
        moments: Moments,
        resolution: Floats,
        columns: list[int],
        tail: float,
        test_each_field: bool,
    ) -> "Scorer":
        """The scorer whose threshold a share `tail` of healthy readings exceed.

        With `test_each_field`, one field far from what the others suggest is enough to exceed it.
        """
        mean, covariance, count = moments.mean, moments.covariance(), moments.count
        if len(columns) < len(mean):
            mean, resolution, count = mean[columns], resolution[columns], count[columns]
            covariance = covariance[np.ix_(columns, columns)]
        whiten, rank = whitener(covariance, mean, resolution)
        precision = whiten.T.dot(whiten)
        alone = precision.diagonal() ** -0.5
        both = np.concatenate((whiten, precision * alone[:, None]))
        threshold, alone_threshold = chi_square(rank, tail), math.inf
        if test_each_field and rank > 2:
            alone_threshold = chi_square(1, _ONE_FIELD_SHARE * tail / rank)
        one_step = 1.5 * max((resolution / alone).tolist()) ** 2 / min(threshold, alone_threshold)
        return cls(
            columns,
            np.concatenate((both, -both.dot(mean)[:, None]), 1),
            np.array((mean, np.sqrt(covariance.diagonal()), alone)),
            threshold,
            alone_threshold,
            _hotelling(rank, round(min(count.tolist())), tail),
            min(1.0, max(_MIN_SCALE, one_step)),
        )

    def blame(self, values: list[float], sigmas: list[float]) -> list[Blame]:
        """Up to three fields, worst first. `sigmas` is the second half of what `matrix` gives."""
        least = 0.7 * max(max(sigmas), -min(sigmas))
        means, spreads, alone = self.field_stats.tolist()
        ranked = []
        for i, sigma in enumerate(sigmas):
            if abs(sigma) >= least:
                value, mean, reach = values[i], means[i], 2 * spreads[i]
                # Two fields that duplicate each other disagree by the same amount. A small bonus
                # puts first the one that is further from its own mean.
                off = abs(value - mean)
                size = abs(sigma) * (1 + 0.1 * off / (off + reach + 1e-300))
                expected = value - sigma * alone[i]
                blame = Blame(self.columns[i], value, expected, mean - reach, mean + reach)
                ranked.append((-size, i, blame))
        ranked.sort()
        return [blame for _, _, blame in ranked[:3]]


def whitener(covariance: Floats, mean: Floats, resolution: Floats) -> tuple[Floats, int]:
    """The matrix W for which d² is |W (x - mean)|², and the degrees of freedom.

    The covariance may be singular. A constant field, or one that duplicates another (°F beside °C),
    adds no degree of freedom, but keeps a tiny variance so that any move there is noticed. A
    field's variance is at least half its resolution squared, so one step of rounding is never far.
    """
    spread = np.sqrt(np.maximum(covariance.diagonal(), 0.5 * resolution * resolution))
    size = np.abs(mean)
    moves = spread > 1e-12 * size + _TINY
    if np.count_nonzero(moves) < len(moves):
        spread = np.where(moves, spread, size + (size < _TINY))
    correlation = covariance / (spread * spread[:, None])
    correlation.flat[:: len(mean) + 1] = moves
    lengths, axes = np.linalg.eigh(correlation)
    matrix = (axes / np.sqrt(np.maximum(lengths, _FLAT))).T / spread
    return matrix, max(1, int(np.count_nonzero(lengths > _FLAT)))


def chi_square(rank: int, tail: float) -> float:
    """The value that a share `tail` of chi-square with `rank` degrees of freedom lies above."""
    return float(chdtri(rank, tail))


def _hotelling(rank: int, readings: int, tail: float) -> float:
    """The factor by which the quantile of d² exceeds chi-square's, for a model of few readings.

    With an estimated mean and covariance, d² follows Hotelling's T², which is a scaled F law.
    """
    spare = max(readings - rank, 1)
    # The quantile of F(rank, spare) is spare / rank × (1 - beta) / beta. SciPy's `fdtri` is not
    # used, because in older versions it is wrong by a factor of 100 for some very small tails.
    beta = float(betaincinv(spare / 2, rank / 2, tail))
    return (readings + 1) * (1 - beta) / beta / chi_square(rank, tail)
