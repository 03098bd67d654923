"""A device's latest readings, while its columns come and go.

The windows are most of the daemon's memory. So a value keeps only the first 6 of its 8 bytes,
which is 10 digits at any size, and a time is 4 bytes: the gap since the one before.
Memory: length × (6 × columns + 4) bytes, and the readings that have yet to be packed so.
"""

from array import array
from operator import sub
from typing import Any

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from agent.model.arrays import Floats, Ints

_VALUE_BYTES = 6
_PAD = 8 - _VALUE_BYTES
"""The bytes that each value loses. The buffer starts with as many spare ones, so that its first
value can be read as 8 bytes too."""
_VALUE_BITS = np.uint64(2**64 - 2 ** (8 * _PAD))
_MAX_UNPACKED = 24
"""Closed slides are packed once they hold this many readings, since packing one by one is slow."""


def as_written(value: float) -> float:
    """A value from the window, rounded to the 10 digits that its 6 bytes hold."""
    return float(f"{value:.10g}") if abs(value) < 1e308 else value


class WindowState(Struct):
    """A window as it is stored on disk.

    `high` and `low` have a row for each column. They hold the first 4 and the next 2 bytes of each
    value.
    """

    high: NDArray[Any]
    low: NDArray[Any]
    gaps_s: NDArray[Any]
    """The time from the reading before to each reading."""
    last_s: float
    """The time of the latest reading of the closed slides."""
    size: int
    waiting: Floats
    """The open slide: a row for each column, then one of times."""


class Window:
    """The last `length` readings of the closed slides, and the slide that is still open.

    `size` is how many readings the closed slides have put in it, and `width` its count of columns.
    """

    def __init__(self, length: int, state: WindowState | None) -> None:
        self.length = length
        self.size = state.size if state else 0
        self.open: int = state.waiting.shape[1] if state else 0
        """How many readings the open slide holds."""
        self._last_s = state.last_s if state else 0.0
        self._gaps_s = bytearray(4 * length)
        self._unpacked = 0
        if state:
            bits = state.high.astype(np.uint64) << 32 | state.low.astype(np.uint64) << 16
            self._replace_values(bits.view(np.float64), state.waiting)
            _shift_in(self._gaps_s, state.gaps_s.tobytes())
        else:
            self._replace_values(np.empty((0, 0)), np.empty((1, 0)))

    def _replace_values(self, values: Floats, waiting: Floats) -> None:
        """Start over with these values and this open slide. The window's times stay."""
        self.width = len(values)
        self._values = bytearray(_PAD + _VALUE_BYTES * self.width * self.length)
        """The packed values, reading after reading, with the latest at the end.

        The buffer has its full size from the start: growing it would leave holes all over the heap.
        """
        _shift_in(self._values, _shortened(values.T.tobytes()))
        self._waiting = array("d", waiting.T.tobytes())
        """Values and times of closed slides that are not packed yet, then of the open slide."""

    def state(self) -> WindowState:
        bits = self.values().view(np.uint64)
        high, low = (bits >> 32).astype(np.uint32), (bits >> 16).astype(np.uint16)
        gaps_s = self._last_gaps_s(self.size)[None].copy()
        return WindowState(high, low, gaps_s, self._last_s, self.size, self._waiting_rows())

    def add(self, values: list[float], time_s: float) -> int:
        """Add a reading to the open slide, and return that slide's size."""
        if len(values) > self.width:
            self._keep_columns([*range(self.width), *[None] * (len(values) - self.width)])
        self._waiting.fromlist(values)
        self._waiting.append(time_s)
        self.open += 1
        return self.open

    def slide(self) -> "array[float]":
        """Close the open slide, and return it unrounded: each reading's values, then its time."""
        count, self.open = self.open, 0
        arrivals = self._waiting[self._unpacked * (self.width + 1) :]
        self._unpacked += count
        if self.size < self.length:
            self.size = min(self.size + count, self.length)
        if self._unpacked >= _MAX_UNPACKED:
            self._pack()
        return arrivals

    def values(self, columns: Ints | None = None, last: int | None = None) -> Floats:
        """A row for each of these ascending columns, oldest first: all readings, or the `last`."""
        self._pack()
        count, step = min(last or self.size, self.size), _VALUE_BYTES * self.width
        # Each value is read with the bytes before it as its lowest, and those are then cleared.
        start, strides = step * (self.length - count), (_VALUE_BYTES, step)
        bits = np.ndarray((self.width, count), np.uint64, self._values, start, strides).copy()
        bits &= _VALUE_BITS
        values: Floats = bits.view(np.float64)
        return values if columns is None or len(columns) == self.width else values.take(columns, 0)

    def time_s(self, place: int) -> float:
        """The time of the reading at this place, where 0 is the oldest, to the millisecond."""
        self._pack()
        since_s = np.add.reduce(self._last_gaps_s(self.size - place - 1), dtype=np.float64)
        return round(self._last_s - float(since_s), 3)

    def times_s(self) -> list[float]:
        """What `time_s` gives for each place."""
        self._pack()
        later_gaps_s = np.concatenate((self._last_gaps_s(self.size), [0]))[:0:-1]
        since_s = later_gaps_s.cumsum(dtype=np.float64)[::-1].tolist()
        return [round(self._last_s - each, 3) for each in since_s]

    def drop(self, column: int) -> None:
        self._keep_columns([kept for kept in range(self.width) if kept != column])

    def _last_gaps_s(self, count: int) -> NDArray[np.float32]:
        return np.frombuffer(self._gaps_s, np.float32)[self.length - count :]

    def _waiting_rows(self) -> Floats:
        """The readings that are not packed: a row for each column, then one of times."""
        return np.frombuffer(self._waiting.tobytes()).reshape(-1, self.width + 1).T

    def _pack(self) -> None:
        """Move the closed slides from `_waiting` into the packed buffers of values and times."""
        if not self._unpacked:
            return
        end, self._unpacked = self._unpacked * (self.width + 1), 0
        closed, self._waiting = self._waiting[:end], self._waiting[end:]
        times = slice(self.width, None, self.width + 1)
        times_s = closed[times].tolist()
        del closed[times]
        _shift_in(self._values, _shortened(closed.tobytes()))
        _shift_in(self._gaps_s, array("f", map(sub, times_s, [self._last_s, *times_s])).tobytes())
        self._last_s = times_s[-1]

    def _keep_columns(self, columns: list[int | None]) -> None:
        """Keep only these columns, in this order. None is a new column, which has no values yet."""
        values, waiting = self.values(), self._waiting_rows()
        kept = np.full((len(columns), self.size + self.open), np.nan)
        for place, column in enumerate(columns):
            if column is not None:
                kept[place] = np.concatenate((values[column], waiting[column]))
        self._replace_values(kept[:, : self.size], np.vstack((kept[:, self.size :], waiting[-1])))


def _shortened(doubles: bytes) -> bytearray:
    """The 8-byte floats without the lowest two bytes of each, which come first on ARM and x86."""
    packed = bytearray(doubles)
    del packed[::8]
    del packed[::7]
    return packed


def _shift_in(buffer: bytearray, new: bytes | bytearray) -> None:
    """Add `new` to the end of the buffer, and drop as many bytes from its start."""
    view, count = memoryview(buffer), min(len(new), len(buffer))
    if count:
        view[:-count] = view[count:]
        view[-count:] = new[-count:]
