"""A field that used to move, and now repeats one value.

Memory: a dozen numbers.
"""

import math

from msgspec import Struct

_LEAST_REPEATS = 40
_LEAST_MOVES = 20
_MOVES_NOTED = 2000
_LEAST_STEPS_OF_RANGE = 3.5
"""A value that only flickers between neighbours may well rest on one of them."""
_TIMES_LONGEST, _TIMES_LONGEST_AFTER_A_DAY = 4.0, 1.5
_DAY_S = 30 * 3600


class Repeats(Struct, array_like=True):
    value: float = math.nan
    count: int = 0
    since_s: float = 0.0
    longest: int = 0
    last_stuck: int = 0
    moves: int = 0
    low: float = math.inf
    high: float = -math.inf
    finest: float = math.inf
    stuck: bool = False

    @property
    def unusual(self) -> bool:
        """Whether it may be on its way to being stuck."""
        return self.count > self.longest + 3 and self._used_to_move and not self._at_rest

    def is_stuck(self, time_s: float, caution: float) -> bool:
        times = _TIMES_LONGEST_AFTER_A_DAY if time_s - self.since_s > _DAY_S else _TIMES_LONGEST
        # The longest of a few rests says little about the next one.
        times *= 1 + _LEAST_MOVES * 2 / self.moves
        return self.count >= max(_LEAST_REPEATS, times * self.longest) * max(caution, 0.75)

    def follow(self, values: list[float], times: list[float]) -> None:
        """Only the runs at a block's ends are counted. They are a fair sample of the rest."""
        last, count = values[-1], len(values)
        start = count - 1
        while start and values[start - 1] == last:
            start -= 1
        if not start and last == self.value:
            self.count += count
            return
        if self.count or values[0] == self.value:
            self._end_run(next(i for i, value in enumerate(values) if value != self.value))
        if self.moves < _MOVES_NOTED or not self.low <= last <= self.high:
            before = values[start - 1] if start else self.value
            self.finest = min(self.finest, abs(last - before))
            self.low, self.high = min(self.low, last), max(self.high, last)
            self.moves += len(set(values))
        self.value, self.count, self.since_s = last, count - 1 - start, times[start]

    def _end_run(self, more: int) -> None:
        """A stuck spell becomes usual when it has happened twice."""
        usual = count = 0 if self._at_rest else self.count + more
        if self.stuck:
            usual, self.last_stuck = min(count, self.last_stuck), count
        self.longest, self.stuck = max(self.longest, usual), False

    @property
    def _used_to_move(self) -> bool:
        wide = self.high - self.low > _LEAST_STEPS_OF_RANGE * self.finest
        return wide and self.moves >= _LEAST_MOVES

    @property
    def _at_rest(self) -> bool:
        """A light or a flow that is off is not stuck."""
        return self.value == 0 <= self.low
