"""STARE's local density and score, for many neighbourhoods at once.

Lengths are in cell sides and densities are logarithms, less a constant that every score cancels.
`gaps` is (dimensions, neighbours, places): each neighbour's centre less the centre of the place's
own cell. `weights` is (neighbours, places), with 0 where a neighbourhood is short.
"""

from typing import Literal

import numpy as np

from agent.model.arrays import Floats

Score = Literal["log", "paper"]

MIN_BANDWIDTH = 0.5
"""A cell's readings lie up to half a side from its centre, so no kernel is narrower."""

MIN_DEVIATION = 0.1
"""Densities that differ by less than this share are alike, however little they vary."""


def centre_density(gaps: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """The density at each cell's centre, and a bound below the density anywhere in the cell.

    At an offset u from the centre, the logarithm of the density is -|u/h|²/2 plus a convex
    function of u, which lies above its tangent. The worst corner of that tangent gives the bound.
    """
    total, bandwidth = _bandwidth(gaps, weights)
    precision = 1 / (bandwidth * bandwidth)
    kernels = np.einsum("dkp,dp->kp", gaps * gaps, -0.5 * precision)
    np.exp(kernels, out=kernels)
    kernels *= weights
    # The cell's own kernel adds at least 1, so this cannot underflow.
    mass = kernels.sum(0)
    density = np.log(mass / total) - np.log(bandwidth).sum(0)
    slope = np.abs(np.einsum("dkp,kp->dp", gaps, kernels)) / mass
    return density, density - np.einsum("dp,dp->p", slope / 2 + 1 / 8, precision)


def point_density(gaps: Floats, weights: Floats, offsets: Floats) -> Floats:
    """The density at `offsets` (dimensions, places) from the centres. Overwrites `gaps`."""
    total, bandwidth = _bandwidth(gaps, weights)
    gaps -= offsets[:, None]
    gaps *= gaps
    kernels = np.einsum("dkp,dp->kp", gaps, -0.5 / (bandwidth * bandwidth))
    peak = kernels.max(0)
    kernels -= peak
    np.exp(kernels, out=kernels)
    mass = np.einsum("kp,kp->p", kernels, weights)
    density: Floats = peak + np.log(mass / total) - np.log(bandwidth).sum(0)
    return density


def _bandwidth(gaps: Floats, weights: Floats) -> tuple[Floats, Floats]:
    total = weights.sum(0)
    bandwidth = np.einsum("dkp,kp->dp", np.abs(gaps), weights) / total
    return total, np.maximum(bandwidth, MIN_BANDWIDTH, out=bandwidth)


def norms(around: Floats, own: Floats, sizes: Floats, score: Score) -> Floats:
    """What the score compares with: rows of a reference density, a mean and a deviation.

    `around` is (cells, neighbours): the densities in each neighbourhood, of which the first
    `sizes` count and the rest repeat `own`. It is overwritten. The mean and the deviation are
    relative to the reference, which keeps the paper's plain densities from overflowing.
    """
    result = np.empty((3, len(own)))
    reference = result[0] = own if score == "log" else around.max(1)
    around -= reference[:, None]
    filler: Floats | float = 0.0
    if score == "paper":
        filler = np.exp(own - reference)
        around = np.exp(around) - filler[:, None]
    mean = np.einsum("ck->c", around) / sizes
    variance = np.einsum("ck,ck->c", around, around) / sizes - mean * mean
    result[1] = mean + filler
    floor = MIN_DEVIATION if score == "log" else MIN_DEVIATION * result[1]
    result[2] = np.sqrt(np.maximum(variance, floor * floor))
    return result


def scores(density: Floats, norms: Floats, score: Score) -> Floats:
    """How many deviations each density lies below the mean of its neighbourhood."""
    relative = density - norms[0]
    result: Floats = (norms[1] - (relative if score == "log" else np.exp(relative))) / norms[2]
    return result
