"""What a window says about the scale of its fields, which are rows, with NaN where not fresh."""

import math

import numpy as np
from msgspec import Struct

from agent.model.arrays import Floats, Ints

_MAX_VALUE, _MIN_STEP = 1e300, 1e-300
"""These keep the way from a value to its cell from overflowing."""
_SHARES = np.linspace(0.02, 0.98, 49)
_GAP_SHARE = 0.15
"""Two per cent of the values that span this share of the range lie in a gap between modes."""


class FieldScales(Struct):
    """What the window says of each field that has enough values. The floats are (fields, 1)."""

    columns: Ints
    middle: Floats
    spread: Floats
    resolution: Floats
    low: Floats
    high: Floats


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

    A repeated value is kept to its field's usual range, so that a spike counts once.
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
    # Less than this is the noise of arithmetic, as in 0.1 + 0.2, or of the window's last digit.
    steps[~(steps > 1e-10 * np.abs(ordered[:, 1:]))] = np.inf
    least = steps.min(1, initial=np.inf)
    occurrences = np.count_nonzero(steps < 1.5 * least[:, None], axis=1)
    found = zip(least.tolist(), occurrences.tolist(), np.abs(middles).tolist(), strict=True)
    return [_resolution(*field) for field in found]


def _resolution(step: float, occurrences: int, middle: float) -> float:
    if not occurrences:
        return _last_place(middle)
    # A large step that was seen only once is a glitch or a second mode, not rounding.
    return step if occurrences > 1 else min(step, max(1.0, 0.02 * middle))


def _last_place(value: float) -> float:
    """0.1 for 21.3, and 1 for any whole number that a sensor would print in full."""
    if not value:
        return 1.0
    digits, exponent = f"{value:.8e}".split("e")
    place = math.pow(10, int(exponent) + 2 - len(digits.rstrip("0")))
    return max(min(place, 1.0), 1e-9 * value)


def spreads(quantiles: Floats) -> Floats:
    """The standard deviation within modes, so that the gap between two of them stays wide."""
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
