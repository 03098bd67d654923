"""A covariance made ready to measure distances with, however singular it is."""

from functools import lru_cache

import numpy as np
from scipy.special import chdtri, fdtri

from agent.model.arrays import Floats

_FLAT = 1e-8
"""A direction with less than this share of a field's variance is taken to have none."""


def whitener(covariance: Floats, mean: Floats, resolution: Floats) -> tuple[Floats, int]:
    """The matrix W for which d² is |W (x - mean)|², and the degrees of freedom.

    A constant field and the difference of two twins add no degree of freedom, but keep a tiny
    variance, so that any move there is noticed. One step of rounding is never far.
    """
    spread = np.sqrt(np.maximum(covariance.diagonal(), 0.5 * resolution * resolution))
    size = np.abs(mean)
    moves = spread > 1e-12 * size
    if np.count_nonzero(moves) < len(moves):
        spread = np.where(moves, spread, size + (size == 0))
    correlation = covariance / (spread * spread[:, None])
    correlation.flat[:: len(mean) + 1] = moves
    lengths, axes = np.linalg.eigh(correlation)
    matrix = (axes / np.sqrt(np.maximum(lengths, _FLAT))).T / spread
    return matrix, max(1, int(np.count_nonzero(lengths > _FLAT)))


@lru_cache(256)
def chi_square(rank: int, tail: float) -> float:
    """The value that a share `tail` of chi-square lies above."""
    return float(chdtri(rank, tail))


@lru_cache(256)
def hotelling(rank: int, readings: int, tail: float) -> float:
    """How far the quantile of d² lies above chi-square's when the model has seen few readings."""
    spare = max(readings - rank, 1)
    quantile = (readings + 1) * rank / spare * fdtri(rank, spare, 1 - tail)
    return float(quantile) / chi_square(rank, tail)
