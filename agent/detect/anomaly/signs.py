"""The signs of trouble in a channel: its level at three speeds, and how it moves.

A channel is a field, or what is left of a field once the other fields have explained it.
Signs are an array with a row for each sign and a column for each channel. Those that matter in
both directions come twice, the second time negated, so that "too high" is the only test.

Memory: 7 floats a channel.
"""

import numpy as np

from agent.model.arrays import Floats

VALUE, MEDIUM, SLOW, TREND, ROUGHNESS, STEP = range(6)
NEGATED = 6
ROWS = 10
MIRROR = [6, 7, 8, 9, ROUGHNESS, STEP, VALUE, MEDIUM, SLOW, TREND]
LEVEL = np.array([1.0, 1, 1, 0, 0, 0, -1, -1, -1, 0])[:, None]
"""How each sign changes when 1 is added to all of a channel's values."""

_MEDIUM_RATE, _SLOW_RATE, _ROUGHNESS_RATE = 0.15, 0.03, 0.05
_KEPT = 5
_NEW = 6


def _recurrence() -> Floats:
    value, medium, slow, trend, roughness, step, new = np.eye(7)
    slow = slow + _SLOW_RATE * (new - slow)
    rows = [
        new,
        medium + _MEDIUM_RATE * (new - medium),
        slow,
        trend + _MEDIUM_RATE * (new - slow - trend),
        roughness + _ROUGHNESS_RATE * (step - roughness),
        step,
    ]
    return np.vstack([*rows, -np.array(rows[:4])])


_RECURRENCE = _recurrence()


class Smoother:
    """Write a reading's channels into `new`, `peek` at its signs, and `keep` them or not."""

    __slots__ = ("_step", "_value", "_work", "kept", "new")

    def __init__(self, kept: Floats) -> None:
        self._work = np.zeros((7, kept.shape[1]))
        self.kept: Floats = self._work[:_KEPT]
        self.new: Floats = self._work[_NEW]
        self._value, self._step = self._work[VALUE], self._work[STEP]
        self.keep(kept)

    def peek(self) -> Floats:
        step = self._step
        np.subtract(self.new, self._value, step)
        np.abs(step, step)
        return _RECURRENCE.dot(self._work)

    def peek_with_gaps(self) -> Floats:
        """A channel that is NaN in `new` stays as it was."""
        gaps = np.isnan(self.new)
        signs = np.where(gaps, self.signs(), self.peek())
        return signs

    def keep(self, signs: Floats) -> None:
        self.kept[...] = signs[:_KEPT]

    def signs(self) -> Floats:
        return np.concatenate((self.kept, np.zeros((1, len(self.new))), -self.kept[:4]))


def survey(values: Floats) -> tuple[Floats, Floats]:
    """The peak of each sign over one channel's values, and the last signs."""
    start = float(values[:30].mean())
    steps = np.abs(np.diff(values, prepend=values[0]))
    slow = _smooth(values, _SLOW_RATE, start)
    rows = [
        values,
        _smooth(values, _MEDIUM_RATE, start),
        slow,
        _smooth(values - slow, _MEDIUM_RATE, 0),
        _smooth(steps, _ROUGHNESS_RATE, float(steps[:30].mean())),
        steps,
    ]
    signs = np.vstack([*rows, -np.array(rows[:4])])
    return signs.max(1), signs[:, -1]


def _smooth(values: Floats, rate: float, level: float) -> Floats:
    return np.array([level := level + rate * (value - level) for value in values.tolist()])
