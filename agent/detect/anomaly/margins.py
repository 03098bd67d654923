"""How far beyond what has been seen each sign may go. These are the tuned numbers."""

import numpy as np

from agent.detect.anomaly.signs import LEVEL, MIRROR, NEGATED, ROUGHNESS, SLOW, STEP, VALUE
from agent.model.arrays import Floats


def _by_row(value: float, medium: float, slow: float, trend: float, rest: list[float]) -> Floats:
    return np.array([value, medium, slow, trend, *rest, value, medium, slow, trend])[:, None]


_OF_REACH = _by_row(0.9, 0.8, 1.5, 1.8, [0.9, 1.8])
"""Of the sign's own distance from the centre to its peak."""
_OF_RANGE = _by_row(0, 0.09, 0.065, 0, [0, 0])
"""Of the range of the channel's values: smoothing must not make a trifle look large."""
_WANDER_AT_FIRST, _WANDER_FOR_GOOD = 10.5, 0.3
"""Of a level's range, for a channel that wanders, before and after it has shown its days."""
_RESTLESS = 4.0
"""Of a movement's peak, for a channel that wanders and is new, or that moves in bursts."""
_SETTLING_S = 2.2 * 86400
_FEW_READINGS = 50
_ROUNDING_STEPS, _DITHERED_STEPS = 2.5, 0.55
_SKEW = 0.6
_BURSTS = 11
_WANDER_POWER = 1.8

_IS_LEVEL = LEVEL != 0
_SMOOTHED_LEVEL = _by_row(0, 1, 1, 0, [0, 0]) > 0


def wander(peaks: Floats, spread: Floats, step: Floats) -> Floats:
    """0 for noise about a level, or for quick cycles; 1 for a channel that drifts like weather."""
    slow_share = (peaks[SLOW] + peaks[NEGATED + SLOW]) / _above_zero(peaks[VALUE] + peaks[NEGATED])
    # For Gaussian data this is the correlation of one value with the next.
    smoothness = 1 - 0.5 * np.minimum(step / _above_zero(spread), 2**0.5) ** 2
    result: Floats = slow_share.clip(0, 1) ** _WANDER_POWER * smoothness**2
    return result


def margins(
    peaks: Floats,
    centre: Floats,
    step: Floats,
    resolution: Floats,
    wandering: Floats,
    readings: Floats,
    age_s: Floats,
) -> Floats:
    reach = peaks - LEVEL * centre
    other_way = reach[MIRROR]
    width = reach + other_way
    # A channel that spikes upwards has not shown that it may fall as far.
    reach = np.where(
        _IS_LEVEL, _SKEW * reach + (1 - _SKEW) * width / 2, np.maximum(reach, other_way)
    )
    new = 1 / (1 + (age_s / _SETTLING_S) ** 2)
    # Gaussian steps peak at about 4 times their mean.
    bursts = ((peaks[STEP] / _above_zero(step + 0.3 * resolution) - 4) / _BURSTS).clip(0, 1)
    allowance = np.where(
        _IS_LEVEL,
        (_WANDER_AT_FIRST * new + _WANDER_FOR_GOOD) * width,
        _RESTLESS * (new + bursts) * reach,
    )
    unsure = 1 + _FEW_READINGS / np.maximum(readings, 1)
    margin = _OF_REACH * unsure * reach + _OF_RANGE * width[VALUE] + wandering * allowance
    # The average of a value that flickers between two steps shows changes of less than a step.
    rounding = _ROUNDING_STEPS * resolution
    dithered = np.maximum(_DITHERED_STEPS * resolution, rounding - 10 * step)
    least = np.where(_SMOOTHED_LEVEL, dithered, rounding)
    least[ROUGHNESS] = resolution
    result: Floats = np.maximum(margin, least + 1e-9 * np.abs(centre) + 1e-30)
    return result


def _above_zero(values: Floats) -> Floats:
    return np.maximum(values, 1e-100)
