"""What one field's recent values say about its resolution and its spread."""

import math

import numpy as np

from agent.model.arrays import Floats

_QUANTILES = np.linspace(0.02, 0.98, 97)
_GAP_SHARE = 0.12
"""One per cent of the values that span this share of the range lie in a gap between modes."""


def resolution(ordered: Floats) -> float:
    """The step of a sensor that gave these sorted values: tiny, unless it rounds them."""
    steps = ordered[1:] - ordered[:-1]
    steps = steps[steps > 1e-9 * np.abs(ordered[1:])]
    middle = abs(float(ordered[len(ordered) // 2]))
    if not len(steps):
        return _last_place(middle)
    step = float(steps.min())
    if np.count_nonzero(steps < 1.5 * step) > 1:
        return step
    # A large step that was seen only once is a glitch or a second mode, not rounding.
    return min(step, max(1.0, 0.02 * middle))


def _last_place(value: float) -> float:
    """0.1 for 21.3, and 1 for any whole number that a sensor would print in full."""
    if not value:
        return 1.0
    digits, exponent = f"{value:.8e}".split("e")
    place = math.pow(10, int(exponent) + 2 - len(digits.rstrip("0")))
    return max(min(place, 1.0), 1e-9 * value, 1e-300)


def quantiles(ordered: Floats) -> Floats:
    """Every percentile from the 2nd to the 98th, which leaves out glitches."""
    return ordered.take((_QUANTILES * len(ordered)).astype(np.intp))


def spread(quantiles: Floats) -> float:
    """The standard deviation within modes, so that the gap between two of them stays wide."""
    span = float(quantiles[-1] - quantiles[0])
    if not span:
        return 0.0
    shares = (quantiles - quantiles[0]) / span
    modes = np.zeros(len(shares), np.intp)
    np.cumsum(shares[1:] - shares[:-1] > _GAP_SHARE, out=modes[1:])
    shares -= (np.bincount(modes, shares) / np.bincount(modes))[modes]
    return span * max(math.sqrt(shares @ shares / len(shares)), 0.01)
