"""A field's last five weeks, as a table of hours on the local clock.

An hour or a day is numbered from the start of 1970 in local time. So the hour that is repeated when
summer time ends is stored once, and a timetable stays in its place.
"""

from math import nan
from typing import Protocol

import numpy as np
from msgspec import Struct, field
from msgspec.structs import replace
from numpy.typing import NDArray

from agent.detect.baseline.parameters import HIGHEST, LOWEST
from agent.model.aggregates import QUARTER_S, Aggregate
from agent.model.arrays import Floats

PAST_DAYS = 35
_ROWS = PAST_DAYS + 1
LARGEST = 1e30
"""Values are cut to this size, which single precision holds."""
_RECENT_QUARTERS = 8
GONE_S = 2 * 3600
"""A field that is this far behind has stopped, and nothing waits for it."""

LEARNED, MUTED = 255, 2
"""An hour's *mask* is one of these, or else the whole hours in the shortest span that has found
the hour abnormal. Only a LEARNED hour is part of a reference, and a feature leaves out each hour
whose mask is below its own span. So one brief fault does not spoil the day's mean as well."""


class Series(Protocol):
    """What is read of a predictor. `Hours` explains each."""

    def learned(self, today: int) -> Floats: ...
    def two_days(self, today: int, column: int) -> list[float]: ...
    def quarter(self, start_s: int) -> float: ...
    def is_awaited(self, end_s: float) -> bool: ...
    def is_masked(self, hour: int) -> bool: ...


class Hours(Struct, eq=False):
    """Memory: 15 kB. Each day has a row, which is used again after _ROWS days."""

    table: NDArray[np.float32] = field(
        default_factory=lambda: np.full((4, _ROWS, 24), nan, np.float32)
    )
    masks: NDArray[np.uint8] = field(default_factory=lambda: np.full((_ROWS, 24), LEARNED, "u1"))
    days: list[int] = field(default_factory=lambda: [0] * _ROWS)
    """The day that each row holds."""
    quarters: dict[int, float] = {}
    """The means of the latest quarters of an hour, by their starts."""
    closed_s: float = 0.0
    """The end of the latest of those."""

    @property
    def last_mean(self) -> float:
        return next(reversed(self.quarters.values()), 0.0)

    def add_quarter(self, quarter: Aggregate) -> None:
        self.quarters[quarter.start_s] = quarter.mean
        if len(self.quarters) > _RECENT_QUARTERS:
            del self.quarters[next(iter(self.quarters))]
        self.closed_s = quarter.start_s + QUARTER_S

    def put(self, hour: int, whole: Aggregate, is_state: bool) -> None:
        """Store an hour, or what there is of it. A state's movement is how often it changed."""
        day, row = hour // 24, hour // 24 % _ROWS
        if self.days[row] != day:
            self.days[row], self.table[:, row], self.masks[row] = day, nan, LEARNED
        movement = whole.movement * whole.count if is_state else whole.movement
        # The extremes are NaN in an hour with no reading, and then `min` and `max` give the mean.
        values = whole.mean, min(whole.mean, whole.min), max(whole.mean, whole.max)
        self.table[:, row, hour % 24] = *values, movement if is_state or whole.count else nan

    def mask(self, first: int, last: int, mask: int) -> None:
        """Lower the masks of these hours, both included, to this one."""
        for hour in range(max(first, last - 24 * _ROWS), last + 1):
            row, place = hour // 24 % _ROWS, hour % 24
            if self.days[row] == hour // 24 and self.masks[row, place] > mask:
                self.masks[row, place] = mask

    def unmask(self, first: int) -> None:
        """Let the hours from this one on be learned."""
        self.masks[self._numbers() >= first] = LEARNED

    def extreme(self, first: int, last: int, side: int) -> float:
        """The highest reading of these hours, both included. With a negative `side`, the lowest."""
        numbers = self._numbers()
        values = self.table[HIGHEST if side > 0 else LOWEST][(numbers >= first) & (numbers <= last)]
        # The shortest text of a single-precision number is the reading as it was sent.
        return side * float(str(np.fmax.reduce(side * values, initial=-np.inf)))

    def learned(self, today: int) -> Floats:
        """By column, the hours of the PAST_DAYS and of today. Those not LEARNED are NaN."""
        days = np.arange(today - PAST_DAYS, today + 1)
        rows = days % _ROWS
        known = (np.array(self.days)[rows] == days)[:, None] & (self.masks[rows] == LEARNED)
        return np.where(known, self.table[:, rows], nan).astype(float).reshape(4, -1)

    def two_days(self, today: int, column: int) -> list[float]:
        """The 48 hours of yesterday and today, whatever their masks."""
        return self._row(self.table[column], today - 1, nan) + self._row(
            self.table[column], today, nan
        )

    def two_days_of_masks(self, today: int) -> list[float]:
        return self._row(self.masks, today - 1, LEARNED) + self._row(self.masks, today, LEARNED)

    def quarter(self, start_s: int) -> float:
        return self.quarters.get(start_s, nan)

    def is_awaited(self, end_s: float) -> bool:
        """Whether the quarter of an hour that ends at this time is still to come."""
        return end_s - GONE_S < self.closed_s < end_s

    def is_masked(self, hour: int) -> bool:
        row = hour // 24 % _ROWS
        return self.days[row] == hour // 24 and bool(self.masks[row, hour % 24] != LEARNED)

    def _row(self, table: NDArray[np.generic], day: int, absent: float) -> list[float]:
        row = day % _ROWS
        return table[row].tolist() if self.days[row] == day else [absent] * 24

    def _numbers(self) -> NDArray[np.int64]:
        return np.add.outer(np.array(self.days, np.int64) * 24, np.arange(24))


def cut(value: float) -> float:
    """The value within LARGEST. NaN stays as it is."""
    return min(max(value, -LARGEST), LARGEST)


def combined(earlier: Aggregate | None, later: Aggregate) -> Aggregate:
    """The figures of two periods together, as far as the baseline uses them, within LARGEST."""
    if abs(later.mean) > LARGEST or later.movement > LARGEST or later.max - later.min > LARGEST:
        later = replace(later, min=cut(later.min), mean=cut(later.mean), max=cut(later.max))
        later.movement = cut(later.movement)
    if earlier is None:
        return later
    seconds, count = earlier.seconds + later.seconds, earlier.count + later.count
    both = Aggregate("", "", earlier.start_s, earlier.min, earlier.mean, earlier.max, count)
    both.seconds, both.movement = seconds, earlier.movement
    if later.count:
        # NaN fails every comparison, so the extremes of a period with no reading give way.
        both.min = earlier.min if earlier.min <= later.min else later.min
        both.max = earlier.max if earlier.max >= later.max else later.max
        both.movement += (later.movement - earlier.movement) * (later.count / count)
    weight = later.seconds / seconds if seconds else later.count / max(count, 1)
    both.mean += (later.mean - earlier.mean) * weight
    return both
