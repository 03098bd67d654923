"""A field that swings in a regular cycle, as a compressor's does, and then stops swinging.

A swing is a move of `height` back from the last extreme, so noise and drift do not count.

Memory: ten numbers.
"""

import math

from msgspec import Struct

_REGULAR = 0.7
_LEAST_PERIODS, _MEMORY_PERIODS = 6, 100
_TIMES_LONGEST = 2.2
_LEAST_READINGS, _LEAST_BLOCKS = 12, 14
_LONGEST_PERIOD_S = 6 * 3600
_FADE = 0.997


class Cycle(Struct, array_like=True):
    """Periods are counted in the device's readings."""

    height: float = 0.0
    extreme: float = -math.inf
    direction: float = 1.0
    began: int = 0
    began_s: float = 0.0
    period: int = 0
    periods: int = 0
    regularity: float = 0.0
    longest: float = 0.0
    last_halt: int = 0
    due: float = math.inf
    """The reading by which the next period must have begun."""

    def follow(
        self, value: float, reading: int, stride: int, time_s: float, caution: float
    ) -> None:
        """`value` is the last of `stride` readings. A block is far shorter than a cycle."""
        onwards = (value - self.extreme) * self.direction
        if onwards > 0:
            self.extreme = value
        elif onwards < -self.height:
            self.extreme, self.direction = value, -self.direction
            if self.direction > 0:
                self._begin_period(reading, stride, time_s, caution)

    def _begin_period(self, reading: int, stride: int, time_s: float, caution: float) -> None:
        period = usual = reading - self.began
        if self.halted(reading, stride):
            usual, self.last_halt = min(period, self.last_halt), period
        alike = abs(period - self.period) <= max(stride, 0.25 * period)
        alike = alike and time_s - self.began_s < _LONGEST_PERIOD_S
        self.periods += 1
        if self.periods > 2:
            self.regularity += (alike - self.regularity) / min(self.periods - 2, _MEMORY_PERIODS)
        if self.periods > 1:
            self.longest = max(self.longest * _FADE, usual)
        self.began, self.began_s, self.period = reading, time_s, period
        self.due = math.inf
        if self.periods >= _LEAST_PERIODS and self.regularity >= _REGULAR:
            wait = max(_LEAST_READINGS, _TIMES_LONGEST * self.longest)
            self.due = reading + wait * max(caution, 0.75)

    def halted(self, reading: int, stride: int) -> bool:
        return reading > self.due + _LEAST_BLOCKS * stride

    def fits(self, height: float) -> bool:
        """A cycle that is known keeps its height, or a fault could talk it out of it."""
        return self.due < math.inf or self.height / 1.5 <= height <= self.height * 1.5
