"""The signs of trouble in a channel: its level at three speeds, and how it moves.

A channel is a field, or what is left of a field once the other fields have explained it.
Signs are an array with a row for each sign and a column for each channel. Those that matter in
both directions come twice, the second time negated, so that "too high" is the only test.

Memory: under 1.2 MB of matrices, shared by all devices.
"""

from functools import cache

import numpy as np

from agent.model.arrays import Bools, Floats

VALUE, MEDIUM, SLOW, TREND, ROUGHNESS, STEP = range(6)
NEGATED = 6
ROWS = 10
BLOCK = 32
"""The most readings that are taken in at once."""
MIRROR = [6, 7, 8, 9, ROUGHNESS, STEP, VALUE, MEDIUM, SLOW, TREND]
LEVEL = np.array([1.0, 1, 1, 0, 0, 0, -1, -1, -1, 0])[:, None]
"""How each sign changes when 1 is added to all of a channel's values."""

_NOISE_PEAKS = np.array([0, 0.6, 0.18, 0.55, 1.35, 3.3, 0, 0.6, 0.18, 0.55])
"""In σ, over a few hundred Gaussian values."""
_MEDIUM_RATE, _SLOW_RATE, _ROUGHNESS_RATE = 0.15, 0.03, 0.05


def advance(last: Floats, channels: Floats, gaps: Bools | None = None) -> Floats:
    """The signs after each of n readings, as an (n, signs, channels) array, without the negated.

    `last` are the signs before them. The channels in `gaps` stay as they were.
    """
    count = len(channels)
    inputs = np.concatenate((last[:STEP], channels, last[:1], channels[:-1]))
    steps = inputs[STEP + count :]
    np.abs(np.subtract(channels, steps, steps), steps)
    signs = _recurrence(count).dot(inputs).reshape(count, NEGATED, -1)
    if gaps is not None:
        np.copyto(signs, last, where=gaps)
        signs[:, STEP, gaps] = 0
    return signs


def highest(signs: Floats) -> Floats:
    """The peaks of what `advance` gives, with the negated signs."""
    if len(signs) == 1:
        return np.concatenate((signs[0], -signs[0, :ROUGHNESS]))
    return np.concatenate((np.maximum.reduce(signs), -np.minimum.reduce(signs)[:ROUGHNESS]))


@cache
def _recurrence(count: int) -> Floats:
    """Every sign is linear in the last signs, the new values and the sizes of their steps."""
    inputs = np.eye(STEP + 2 * count)
    _, medium, slow, trend, roughness = inputs[:STEP]
    rows = []
    for value, step in zip(inputs[STEP : STEP + count], inputs[STEP + count :], strict=True):
        medium = medium + _MEDIUM_RATE * (value - medium)
        slow = slow + _SLOW_RATE * (value - slow)
        trend = trend + _MEDIUM_RATE * (value - slow - trend)
        roughness = roughness + _ROUGHNESS_RATE * (step - roughness)
        rows += [value, medium, slow, trend, roughness, step]
    return np.array(rows)


def survey(values: Floats) -> tuple[Floats, Floats]:
    """The peak of each sign over one channel's values, and the last signs."""
    first = values[:BLOCK]
    level, step = first.mean(), np.abs(np.diff(first, prepend=first[0])).mean()
    last = np.array([first[0], level, level, 0, step])[:, None]
    peaks = np.full((ROWS, 1), -np.inf)
    for start in range(0, len(values), BLOCK):
        signs = advance(last, values[start : start + BLOCK, None])
        peaks, last = np.maximum(peaks, highest(signs)), signs[-1]
    return np.maximum(peaks[:, 0], _least_peaks(values)), last[:, 0]


def _least_peaks(values: Floats) -> Floats:
    """Where noise alone would soon take the signs, so that a few values are enough to go by."""
    noise = float(np.abs(np.diff(values, prepend=values[0])).mean()) / 1.13
    reach = noise * (_NOISE_PEAKS + np.abs(LEVEL[:, 0]) * 1.5 / len(values) ** 0.5)
    # A field that is either on or off never goes beyond its two values.
    reach[[VALUE, NEGATED + VALUE]] = -np.inf
    peaks: Floats = LEVEL[:, 0] * values.mean() + reach
    return peaks
