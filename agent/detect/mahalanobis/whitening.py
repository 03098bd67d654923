"""A covariance made ready to measure distances with, however singular it is."""

import numpy as np

from agent.model.arrays import Floats

_TINY = 1e-60
"""A smaller value counts as 0, since its square or its inverse might not fit in a float."""
_FLAT = 1e-8
"""A direction with less than this share of a field's variance is taken to have none."""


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
