"""STARE's local density and score, for many neighbourhoods at once.

Lengths are in cell sides. Densities are logarithms, less a constant that every score cancels.
`gaps` is (dimensions, neighbours, places): each neighbour's centre less the centre of the place's
own cell. `weights` is (neighbours, places). `offsets` is (dimensions, places), from that centre.

A *surface* is a column of numbers that describes the density over one cell. Its rows are CENTRE,
LOWEST and _DIVISOR, then -1/2h² for each axis, then the slope at the centre along each axis.
"""

from collections.abc import Sequence
from typing import Literal

import numpy as np

from agent.model.arrays import Floats

Score = Literal["log", "paper"]

CENTRE = 0
"""The row of a surface that holds the density at the cell's centre."""
LOWEST = 1
"""The row that holds a lower bound of the density anywhere in the cell."""
_DIVISOR = 2
"""The row that holds the logarithm of the density's divisor: total weight × all bandwidths."""
BENDS = 3
"""The first of the rows that hold -1/2h², where h is the bandwidth along an axis."""

_MIN_BANDWIDTH = 1.5
"""The least bandwidth h, in cell sides. With narrower kernels, a point's place in its cell would
count for more than the cells around it."""

_MIN_LOG_DEVIATION = 0.4
"""The least σ of the log score. A lone outlier scores about √(neighbours - 1), and this keeps the
score of a small ripple in a flat region below that."""

_MIN_DEVIATION = 0.1
"""The least σ of the paper's score, as a share of the mean density."""


def surfaces(gaps: Floats, weights: Floats, total: Floats) -> Floats:
    """The surface of each cell. `total` is the sum of its `weights`.

    At an offset u, the logarithm of the density is -|u/h|²/2 plus a convex function of u, which
    lies above its tangent at the centre. The worst corner of that tangent gives LOWEST.
    """
    dimensions = len(gaps)
    result = np.empty((BENDS + 2 * dimensions, len(total)))
    spans = np.abs(gaps)
    bandwidth = np.maximum(np.einsum("dkp,kp->dp", spans, weights) / total, _MIN_BANDWIDTH)
    bends = np.divide(-0.5, bandwidth * bandwidth, result[BENDS:-dimensions])
    spans *= spans
    kernels = np.einsum("dkp,dp->kp", spans, bends)
    np.exp(kernels, kernels)
    kernels *= weights
    # The cell's own kernel adds at least 1, so this cannot underflow.
    mass = np.add.reduce(kernels)
    divisor = np.add(np.add.reduce(np.log(bandwidth)), np.log(total), result[_DIVISOR])
    centre = np.subtract(np.log(mass), divisor, result[CENTRE])
    pull = np.einsum("dkp,kp->dp", gaps, kernels) / mass
    np.multiply(pull, -2.0 * bends, result[-dimensions:])
    np.add(centre, np.add.reduce((np.abs(pull) + 0.25) * bends), result[LOWEST])
    return result


def at_least(surface: Floats, offsets: Floats) -> Floats:
    """A close lower bound of the density at `offsets`, from the surface's tangent alone."""
    dimensions = len(offsets)
    rise = surface[BENDS:-dimensions] * offsets
    rise += surface[-dimensions:]
    rise *= offsets
    bound: Floats = surface[CENTRE] + np.add.reduce(rise)
    return bound


def one_at_least(surface: Sequence[float], offsets: Sequence[float]) -> float:
    """`at_least` for one point, in plain Python."""
    bound, dimensions = surface[CENTRE], len(offsets)
    for bend, offset in enumerate(offsets, BENDS):
        bound += (surface[bend] * offset + surface[bend + dimensions]) * offset
    return bound


def at(surface: Floats, offsets: Floats, gaps: Floats, weights: Floats) -> Floats:
    """The logarithm of the density at `offsets`. Overwrites `gaps`.

    An offset is at most ½ and a bandwidth at least 1.5, so the cell's own kernel is at least
    exp(-axes / 18), and the sum does not underflow.
    """
    gaps -= offsets[:, None]
    gaps *= gaps
    kernels = np.einsum("dkp,dp->kp", gaps, surface[BENDS : -len(offsets)])
    np.exp(kernels, kernels)
    density: Floats = np.log(np.einsum("kp,kp->p", kernels, weights)) - surface[_DIVISOR]
    return density


def norms(around: Floats, own: Floats, sizes: Floats, score: Score) -> tuple[Floats, Floats]:
    """μ and σ of each neighbourhood. With `score="paper"` those overflow, so it is μ/σ and ln σ.

    `around` is (cells, neighbours): the densities at the neighbours' centres, of which the first
    `sizes` count and the rest equal `own`, the cell's own. `around` is overwritten.
    """
    if score == "log":
        around -= own[:, None]
        mean, variance = _moments(around, sizes)
        return mean + own, np.sqrt(np.maximum(variance, _MIN_LOG_DEVIATION**2))
    peak = around.max(1)
    own = np.exp(own - peak)
    mean, variance = _moments(np.exp(around - peak[:, None]) - own[:, None], sizes)
    mean += own
    deviation = np.sqrt(np.maximum(variance, (_MIN_DEVIATION * mean) ** 2))
    return mean / deviation, np.log(deviation) + peak


def _moments(around: Floats, sizes: Floats) -> tuple[Floats, Floats]:
    """The mean and variance of each row's first `sizes` values. The other values must be 0."""
    mean = around.dot(np.ones(around.shape[1])) / sizes
    return mean, np.einsum("ck,ck->c", around, around) / sizes - mean * mean


def to_score(density: Floats, norms: Floats, score: Score) -> Floats:
    """How many deviations each density lies below the mean. `norms` is what `norms()` gave."""
    if score == "log":
        scores: Floats = (norms[0] - density) / norms[1]
    else:
        scores = norms[0] - np.exp(np.minimum(density - norms[1], 600.0))
    return scores


def from_score(value: float, norms: Floats, score: Score) -> Floats:
    """The density that has this score in each neighbourhood."""
    if score == "log":
        density: Floats = norms[0] - value * norms[1]
    else:
        density = np.log(np.maximum(norms[0] - value, 1e-300)) + norms[1]
    return density
