"""A Mahalanobis model of the fields that a reading has, arranged for one NumPy call a reading."""

import math

import numpy as np
from msgspec import Struct
from scipy.special import betaincinv, chdtri

from agent.detect.mahalanobis.moments import Moments
from agent.model.arrays import Floats

_ONE_FIELD_SHARE = 0.2
"""The share of the alerts on healthy readings that goes to judging each field alone."""
_MIN_SCALE = 0.1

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
    columns: list[int]
    matrix: Floats
    """Turns the values, with a 1 appended, into whitened values and then into each field's
    distance in σ from what the other fields suggest."""
    field_stats: Floats
    """Rows: each field's mean, its σ, and its σ given the others."""
    threshold: float
    alone_threshold: float
    correction: float
    least_scale: float
    """Below this scale, one step of rounding would exceed the threshold."""

    @classmethod
    def of(
        cls,
        moments: Moments,
        resolution: Floats,
        columns: list[int],
        tail: float,
        test_each_field: bool,
    ) -> "Scorer":
        """With `each`, one field far from what the others suggest is enough to exceed."""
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
        """Up to three fields, worst first."""
        least = 0.7 * max(max(sigmas), -min(sigmas))
        means, spreads, alone = self.field_stats.tolist()
        ranked = []
        for i, sigma in enumerate(sigmas):
            if abs(sigma) >= least:
                value, mean, reach = values[i], means[i], 2 * spreads[i]
                # Twins disagree by the same amount. The one that left its own range is to blame.
                off = abs(value - mean)
                size = abs(sigma) * (1 + 0.1 * off / (off + reach + 1e-300))
                expected = value - sigma * alone[i]
                blame = Blame(self.columns[i], value, expected, mean - reach, mean + reach)
                ranked.append((-size, i, blame))
        ranked.sort()
        return [blame for _, _, blame in ranked[:3]]


def whitener(covariance: Floats, mean: Floats, resolution: Floats) -> tuple[Floats, int]:
    """The matrix W for which d² is |W (x - mean)|², and the degrees of freedom.

    A constant field and the difference of two twins add no degree of freedom, but keep a tiny
    variance, so that any move there is noticed. One step of rounding is never far.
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
