"""What real sensors do to numbers: rounding, glitches and absurd values."""

import math

import numpy as np

from agent.model.arrays import Bools, Floats

LARGEST = 1e60
"""Values are cut to this size, so that no square or product of them overflows."""

_FINE_SHARE = 0.02
_UNITS = {1, 0.1, 0.01, 1e-3, 1e-4, 1e-5, 1e-6, 0.5, 0.25, 0.125, 0.0625, 0.03125, 0.2, 0.05}


def bounded(values: list[float]) -> list[float]:
    """Infinities become gaps, and huge values `LARGEST`."""
    return [
        v if -LARGEST < v < LARGEST else math.copysign(LARGEST, v) if math.isfinite(v) else math.nan
        for v in values
    ]


def finest_steps(rows: Floats) -> Floats:
    """Each column's smallest difference between two values; infinite if it has only one value."""
    ordered = np.sort(rows, 0)
    steps = ordered[1:] - ordered[:-1]
    finest: Floats = np.minimum.reduce(steps, 0, initial=np.inf, where=steps > 0)
    return finest


def resolution(finest: Floats, level: Floats) -> Floats:
    """The finest steps that can be put down to rounding, and 0 for the others.

    A constant 20 that once reads 20.1 has shown its resolution. One that reads 85 has not.
    """
    pairs = zip(finest.tolist(), level.tolist(), strict=True)
    return np.array([step if _is_rounding(step, size) else 0.0 for step, size in pairs])


def _is_rounding(step: float, level: float) -> bool:
    return step <= _FINE_SHARE * abs(level) or float(f"{step:.4g}") in _UNITS


def far_out(rows: Floats, share: float, widths: float) -> Bools:
    """The values more than `widths` of their column's bulk outside that bulk.

    The bulk leaves out `share` of the values at each end.
    """
    ordered = np.sort(rows, 0)
    last = np.maximum(np.count_nonzero(~np.isnan(rows), 0) - 1, 0)
    cut = np.ceil(share * last).astype(int).clip(0, last // 3)
    columns = np.arange(rows.shape[1])
    low, high = ordered[cut, columns], ordered[last - cut, columns]
    margin = widths * np.maximum(high - low, resolution(finest_steps(rows), high))
    far: Bools = (rows < low - margin) | (rows > high + margin)
    return far
