"""How far beyond what has been seen each sign may go. These are the tuned numbers."""

import numpy as np

from agent.detect.anomaly.signs import LEVEL, MEDIUM, MIRROR, NEGATED, ROUGHNESS, SLOW, STEP, VALUE
from agent.model.arrays import Floats


def _by_sign(*shares: float) -> Floats:
    """Given for the value, medium, slow, trend, roughness and step."""
    return np.array([*shares, *shares[:ROUGHNESS]])[:, None]


_OF_REACH = _by_sign(1.3, 1.15, 2.3, 2.4, 0.85, 1.5)
"""Of the sign's own distance from the centre to its peak."""
_OF_RANGE = _by_sign(0, 0.12, 0.045, 0, 0, 0)
"""Of the range of the channel's values: smoothing must not make a trifle look large."""
_WANDER_AT_FIRST, _WANDER_FOR_GOOD = 15.0, 0.22
"""Of a level's range, for a channel that wanders, before and after it has shown its days."""
_MOVES_AT_FIRST, _MOVES_IN_BURSTS = 7.0, 4.5
"""Of a movement's peak, for a channel that wanders."""
_PROVEN = 0.55
_SETTLING_S = 2.6 * 86400
_FEW_READINGS = 30
_ROUNDING_STEPS, _DITHERED_STEPS = 2.5, 0.6

_IS_LEVEL = LEVEL != 0


def wander(peaks: Floats, spread: Floats, step: Floats, gap_s: Floats) -> Floats:
    """0 for noise about a level, or for quick cycles; 1 for a channel that drifts like weather."""
    value, medium, slow = peaks[: SLOW + 1] + peaks[NEGATED : NEGATED + SLOW + 1]
    # The share of the range that survives smoothing. At 10 minutes, slow would flatten a day.
    lasting = (slow + (medium - slow) * np.minimum(gap_s / 600, 1)) / _above_zero(value)
    # For Gaussian data this is the correlation of one value with the next.
    smoothness = 1 - 0.5 * np.minimum(step / _above_zero(spread), 2**0.5) ** 2
    result: Floats = np.minimum(lasting, 1) ** 2 * smoothness**4
    return result


def novelty(age_s: Floats, growth: Floats) -> Floats:
    """1 for a new channel. It falls with age, and faster once the range has stopped growing."""
    result: Floats = np.minimum(1, 0.2 + 4 * growth) / (1 + (age_s / _SETTLING_S) ** 2)
    return result


def growth(peaks: Floats, later: Floats) -> Floats:
    """By what share of its range a channel's medium level went beyond its peaks."""
    rows = [MEDIUM, NEGATED + MEDIUM]
    result: Floats = (later[rows] - peaks[rows]).max(0) / _above_zero(peaks[rows].sum(0))
    return result


def margins(
    peaks: Floats,
    centre: Floats,
    step: Floats,
    resolution: Floats,
    wandering: Floats,
    new: Floats,
    readings: Floats,
) -> Floats:
    reach = peaks - LEVEL * centre
    other_way = reach[MIRROR]
    width = reach + other_way
    # A channel that spikes upwards has not shown that it may fall as far.
    reach = np.where(_IS_LEVEL, 0.75 * reach + 0.25 * other_way, np.maximum(reach, other_way))
    # Gaussian steps peak at about 4 times their mean.
    bursts = ((peaks[STEP] / _above_zero(step + 0.3 * resolution) - 4) / 9).clip(0, 1)
    allowance = np.where(
        _IS_LEVEL,
        (_WANDER_AT_FIRST * new + _WANDER_FOR_GOOD) * (0.85 * width + 0.15 * width[VALUE]),
        (_MOVES_AT_FIRST * new + _MOVES_IN_BURSTS * bursts) * reach,
    )
    unsure = 1 + _FEW_READINGS / np.maximum(readings, 1)
    # Peaks that took weeks to reach are already far out, so they need less on top.
    proven = 1 - _PROVEN * _IS_LEVEL * wandering * (1 - new)
    margin = _OF_REACH * unsure * proven * reach + _OF_RANGE * width[VALUE] + wandering * allowance
    # The average of a value that flickers between two steps shows changes of less than a step.
    rounding = _ROUNDING_STEPS * resolution
    dithered = np.maximum(_DITHERED_STEPS * resolution, rounding - 10 * step)
    least = np.where(_OF_RANGE > 0, dithered, rounding)
    least[ROUGHNESS] = resolution
    result: Floats = np.maximum(margin, least + 1e-9 * np.abs(centre) + 1e-30)
    return result


def _above_zero(values: Floats) -> Floats:
    return np.maximum(values, 1e-100)
