"""A covariance made ready to measure distances with, however singular it is."""

import numpy as np
from scipy.special import chdtri, fdtri

from agent.model.arrays import Floats

_FLAT = 1e-8
"""A direction with less than this share of a field's variance is taken to have none."""


def invert(covariance: Floats, mean: Floats, resolution: Floats) -> tuple[Floats, int]:
    """The precision matrix, and the degrees of freedom.

    A constant field and the difference of two twins add no degree of freedom, but keep a tiny
    variance, so that any move there is noticed. One step of rounding is never far.
    """
    variance = np.maximum(covariance.diagonal(), 0.5 * resolution * resolution)
    size = np.abs(mean)
    moves = variance > (1e-12 * size) ** 2
    spread = np.where(moves, np.sqrt(variance), 1e-3 * size + 1e-3 * (size == 0))
    spreads = spread * spread[:, None]
    correlation = covariance / spreads
    correlation.flat[:: len(mean) + 1] = moves
    lengths, axes = np.linalg.eigh(correlation)
    precision = (axes / np.maximum(lengths, _FLAT)).dot(axes.T) / spreads
    return precision, max(1, int(np.count_nonzero(lengths > _FLAT)))


def hotelling(rank: int, readings: float, confidence: float) -> float:
    """How far the quantile of d² lies above chi-square's when the model has seen few readings."""
    spare = max(readings - rank, 1)
    quantile = (readings + 1) * rank / spare * fdtri(rank, spare, confidence)
    return float(quantile / chdtri(rank, 1 - confidence))
