"""Measures the scale of each field in a window: its median, spread, resolution and usual range.

A window's values have a row for each field, with NaN where a reading lacked that field.
"""

import math

import numpy as np
from msgspec import Struct

from agent.model.arrays import Floats, Ints

_MAX_VALUE = 1e300
"""Values are cut to this size, so that the difference of two does not overflow."""
_MIN_STEP = 1e-300
"""The least resolution and spread of a field, so that the inverse of either does not overflow."""
_SHARES = np.linspace(0.02, 0.98, 49)
_GAP_SHARE = 0.15
"""Two neighbouring quantiles belong to different modes if they are further apart than this share of
the field's usual range."""


class FieldScales(Struct):
    """The scale of each field that has enough values. It is stored on disk.

    The arrays of floats have the shape (fields, 1).
    """

    columns: Ints
    """The window's column for each of these fields."""
    middle: Floats
    """The median."""
    spread: Floats
    """The standard deviation within modes, and at least the resolution."""
    resolution: Floats
    """The step that the sensor rounds to."""
    low: Floats
    """The 2nd percentile, where the usual range begins."""
    high: Floats
    """The 98th percentile, where the usual range ends."""


def survey(values: Floats, least: int) -> FieldScales:
    """Describe the rows that hold at least `least` values other than NaN."""
    counts = np.add.reduce(values == values, 1)
    columns = (counts >= least).nonzero()[0]
    ordered = values.take(columns, 0).clip(-_MAX_VALUE, _MAX_VALUE)
    ordered.sort()
    levels = quantiles(ordered, counts[columns])
    middle = levels[:, levels.shape[1] // 2]
    step = np.maximum(_resolutions(ordered, middle), _MIN_STEP)
    rows = middle, np.maximum(spreads(levels), step), step, levels[:, 0], levels[:, -1]
    return FieldScales(columns, *(row[:, None].copy() for row in rows))


def fill(values: Floats, held: Floats, fields: FieldScales) -> Floats:
    """Replace each NaN by the last value before it, starting from `held`.

    A value that stands in is clamped to its field's usual range, so that a spike counts once.
    """
    missing = np.isnan(values)
    if not np.count_nonzero(missing):
        return values
    last = np.maximum.accumulate(np.arange(1, values.shape[1] + 1) * ~missing, 1)
    held = np.take_along_axis(np.concatenate((held, values), 1), last, 1)
    return np.where(missing, held.clip(fields.low, fields.high), values)


def quantiles(ordered: Floats, counts: Ints) -> Floats:
    """Every other percentile from the 2nd to the 98th, which leaves out glitches.

    Each row of `ordered` is sorted, and has `counts` values before its NaNs.
    """
    places = (counts[:, None] * _SHARES).astype(np.intp)
    return ordered.take(places + np.arange(0, ordered.size, ordered.shape[1])[:, None])


def _resolutions(ordered: Floats, middles: Floats) -> list[float]:
    """The step of each sensor: tiny, unless it rounds its values."""
    steps = ordered[:, 1:] - ordered[:, :-1]
    # A smaller step is the noise of arithmetic, as in 0.1 + 0.2, or of the window's last digit.
    steps[~(steps > 1e-10 * np.abs(ordered[:, 1:]))] = np.inf
    least = steps.min(1, initial=np.inf)
    occurrences = np.count_nonzero(steps < 1.5 * least[:, None], axis=1)
    found = zip(least.tolist(), occurrences.tolist(), np.abs(middles).tolist(), strict=True)
    return [_resolution(*field) for field in found]


def _resolution(step: float, occurrences: int, middle: float) -> float:
    """One field's resolution, from its smallest step and how many steps are about that small."""
    if not occurrences:
        return _last_place(middle)
    # A large step that was seen only once is a glitch or a second mode, not rounding.
    return step if occurrences > 1 else min(step, max(1.0, 0.02 * middle))


def _last_place(value: float) -> float:
    """The unit of a value's last digit: 0.1 for 21.3, and 1 for whole numbers below 1e9."""
    if not value:
        return 1.0
    digits, exponent = f"{value:.8e}".split("e")
    place = math.pow(10, int(exponent) + 2 - len(digits.rstrip("0")))
    return max(min(place, 1.0), 1e-9 * value)


def spreads(quantiles: Floats) -> Floats:
    """Each row's standard deviation within its modes, from its quantiles.

    The distance between modes is left out, so that a gap between them stays many spreads wide.
    """
    span = quantiles[:, -1] - quantiles[:, 0]
    shares = (quantiles - quantiles[:, :1]) / np.maximum(span, 1e-300)[:, None]
    starts = np.ones(shares.shape, np.bool_)
    starts[:, 1:] = shares[:, 1:] - shares[:, :-1] > _GAP_SHARE
    modes = starts.cumsum() - 1
    means = np.bincount(modes, shares.ravel()) / np.bincount(modes)
    shares -= means.take(modes).reshape(shares.shape)
    within = np.sqrt(np.einsum("dq,dq->d", shares, shares) / shares.shape[1])
    spread: Floats = span * np.maximum(within, 0.01)
    return spread
