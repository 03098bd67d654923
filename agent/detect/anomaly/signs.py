"""The signs of trouble in a channel: its level at three speeds, and how it moves.

A channel is a field, or what is left of a field once the other fields have explained it.
Signs are an array with a row for each sign and a column for each channel. Those that matter in
both directions come twice, the second time negated, so that "too high" is the only test.
"""

import numpy as np

from agent.model.arrays import Bools, Floats

VALUE, MEDIUM, SLOW, TREND, ROUGHNESS, STEP = range(6)
NEGATED = 6
ROWS = 10
BLOCK = 48
"""The most readings that are taken in at once."""
MIRROR = [6, 7, 8, 9, ROUGHNESS, STEP, VALUE, MEDIUM, SLOW, TREND]
LEVEL = np.array([1.0, 1, 1, 0, 0, 0, -1, -1, -1, 0])[:, None]
"""How each sign changes when 1 is added to all of a channel's values."""

_NOISE_PEAKS = np.array([0, 0.6, 0.18, 0.55, 1.35, 3.3, 0, 0.6, 0.18, 0.55])
"""In σ, over a few hundred Gaussian values."""
_MEDIUM_RATE, SLOW_RATE, _ROUGHNESS_RATE = 0.15, 0.03, 0.05


def advance(last: Floats, channels: Floats, gaps: Bools | None = None) -> Floats:
    """The signs after each of n readings, as an (n, signs, channels) array, without the negated.

    `last` are the signs before them. The channels in `gaps` stay as they were.
    """
    count = len(channels)
    inputs = np.empty((STEP + 2 * count, channels.shape[1]))
    inputs[:STEP], inputs[STEP::2] = last[:STEP], channels
    steps = inputs[STEP + 1 :: 2]
    np.subtract(channels[0], last[VALUE], steps[0])
    if count > 1:
        np.subtract(channels[1:], channels[:-1], steps[1:])
    np.abs(steps, steps)
    signs: Floats = _RECURRENCE[: count * NEGATED, : len(inputs)] @ inputs
    signs = signs.reshape(count, NEGATED, -1)
    if gaps is not None:
        np.copyto(signs, last, where=gaps)
        signs[:, STEP, gaps] = 0
    return signs


def highest(signs: Floats) -> Floats:
    """The peaks of what `advance` gives, with the negated signs."""
    if len(signs) == 1:
        return np.concatenate((signs[0], -signs[0, :ROUGHNESS]))
    return np.concatenate((np.maximum.reduce(signs), -np.minimum.reduce(signs)[:ROUGHNESS]))


def held_near(last: Floats, most: Floats) -> Floats:
    """The smoothed signs cut to `most`, so that a large fault ends as soon as a small one."""
    held = last.copy()
    # A slow level that is left behind would make the way back look like a trend.
    np.maximum(held[SLOW], held[MEDIUM] - most[TREND] / 2, out=held[SLOW])
    np.minimum(held[SLOW], held[MEDIUM] + most[NEGATED + TREND] / 2, out=held[SLOW])
    np.minimum(held[MEDIUM:STEP], most[MEDIUM:STEP], out=held[MEDIUM:STEP])
    np.maximum(held[MEDIUM:ROUGHNESS], -most[NEGATED + MEDIUM :], out=held[MEDIUM:ROUGHNESS])
    return held


def _recurrence() -> Floats:
    """Every sign is linear in the last signs, the new values and the sizes of their steps."""
    inputs = np.eye(STEP + 2 * BLOCK)
    _, medium, slow, trend, roughness = inputs[:STEP]
    rows = []
    for value, step in zip(inputs[STEP::2], inputs[STEP + 1 :: 2], strict=True):
        medium = medium + _MEDIUM_RATE * (value - medium)
        slow = slow + SLOW_RATE * (value - slow)
        trend = trend + _MEDIUM_RATE * (value - slow - trend)
        roughness = roughness + _ROUGHNESS_RATE * (step - roughness)
        rows += [value, medium, slow, trend, roughness, step]
    return np.array(rows)


_RECURRENCE = _recurrence()


def survey(values: Floats) -> tuple[Floats, Floats]:
    """The peak of each sign over one channel's values, and the last signs."""
    first = values[:30]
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
