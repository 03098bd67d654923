"""A field that is nearly always high or low, as a valve's is, and then stays in between.

Memory: seven numbers.
"""

from msgspec import Struct

_LEAST_CROSSINGS = 8
_LEAST_MODE_SHARE, _MOST_BETWEEN_SHARE = 0.08, 0.04
_TIMES_LONGEST = 4
_LEAST_READINGS, _LEAST_BLOCKS = 16, 4


class Modes(Struct, array_like=True):
    """Between is the middle two fifths of the field's range."""

    low: float
    high: float
    readings: list[int]
    """Low, between and high."""
    side: int = 0
    crossings: int = 0
    run: int = 0
    longest: int = 0

    @classmethod
    def of(cls, lowest: float, highest: float) -> "Modes":
        margin = 0.3 * (highest - lowest)
        return cls(lowest + margin, highest - margin, [0, 0, 0])

    def fits(self, other: "Modes") -> bool:
        return abs(other.low - self.low) + abs(other.high - self.high) < (self.high - self.low) / 2

    def follow(self, value: float, stride: int, caution: float) -> bool:
        """Whether the field has stayed between for too long. `value` is the last of `stride`."""
        if self.low < value < self.high:
            self.run += stride
            usual = _TIMES_LONGEST * self.longest + _LEAST_BLOCKS * stride
            return self.run > (_LEAST_READINGS + usual) * caution and self._has_two_modes()
        side = 0 if value <= self.low else 2
        if self.run:
            self.readings[1] += self.run
            self.longest, self.run = max(self.longest, self.run), 0
        self.readings[side] += stride
        self.crossings += side != self.side
        self.side = side
        return False

    def _has_two_modes(self) -> bool:
        (low, between, high), total = self.readings, sum(self.readings)
        return (
            self.crossings >= _LEAST_CROSSINGS
            and min(low, high) >= _LEAST_MODE_SHARE * total
            and between <= _MOST_BETWEEN_SHARE * total
        )
