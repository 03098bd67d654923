"""A device's latest readings, while its columns come and go.

The windows are most of the daemon's memory. So a value keeps only the first 6 of its 8 bytes,
which is 10 digits at any size, and a time is 4 bytes: the gap since the one before.
Memory: length × (6 × columns + 4) bytes, and the readings that have yet to be packed so.
"""

from array import array
from typing import Any

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from agent.model.arrays import Floats, Ints

_NAN_HIGH = 0x7FF80000
_MAX_UNPACKED = 24


def as_written(value: float) -> float:
    """A value from the window, without the noise of its missing bytes."""
    return float(f"{value:.10g}") if abs(value) < 1e308 else value


class WindowState(Struct):
    """`high` and `low` have a row for each column. Their last `size` places are in use."""

    high: NDArray[Any]
    low: NDArray[Any]
    gaps_s: NDArray[Any]
    last_s: float
    size: int
    waiting: Floats


class Window:
    def __init__(self, length: int, state: WindowState | None) -> None:
        if state is None:
            high, low, gaps_s = (np.empty((0, 0), kind) for kind in ("u4", "u2", "f4"))
            state = WindowState(high, low, gaps_s, 0.0, 0, np.empty((1, 0)))
        self.length = length
        self.width = len(state.high)
        self.size = state.size
        self.open: int = state.waiting.shape[1]
        """How many readings the open slide holds."""
        self._high, self._low, self._gaps_s = state.high, state.low, state.gaps_s
        self._last_s = state.last_s
        self._waiting = array("d", state.waiting.T.tobytes())
        """Values and times of closed slides that are not packed yet, then of the open slide.

        Appending to a plain array costs a fraction of writing into a NumPy one."""
        self._unpacked = 0

    def state(self) -> WindowState:
        self._pack()
        first = self._high.shape[1] - self.size
        high, low, gaps_s = (a[:, first:].copy() for a in (self._high, self._low, self._gaps_s))
        return WindowState(high, low, gaps_s, self._last_s, self.size, self._waiting_rows())

    def add(self, values: list[float], time_s: float) -> int:
        """Add a reading to the open slide, and return that slide's size."""
        if len(values) > self.width:
            self._keep([*range(self.width), *[None] * (len(values) - self.width)])
        self._waiting.fromlist(values)
        self._waiting.append(time_s)
        self.open += 1
        return self.open

    def slide(self) -> "array[float]":
        """Close the open slide. Gives it back exactly: each reading's values, then its time."""
        count, self.open = self.open, 0
        arrivals = self._waiting[self._unpacked * (self.width + 1) :]
        self._unpacked += count
        if self.size < self.length:
            self.size = min(self.size + count, self.length)
        if self._unpacked >= _MAX_UNPACKED:
            self._pack()
        return arrivals

    def values(self, columns: Ints | slice = slice(None), last: int | None = None) -> Floats:
        """A row for each of these columns, oldest first: all the window, or its `last` readings."""
        self._pack()
        first = self._high.shape[1] - min(last or self.size, self.size)
        bits = self._high[:, first:][columns].astype(np.uint64)
        bits <<= 16
        bits |= self._low[:, first:][columns]
        bits <<= 16
        values: Floats = bits.view(np.float64)
        return values

    def time_s(self, place: int) -> float:
        """To the millisecond."""
        self._pack()
        since_s: float = self._gaps_s[0, place - self.size :][1:].sum(dtype=np.float64).item()
        return round(self._last_s - since_s, 3)

    def drop(self, column: int) -> None:
        self._keep([kept for kept in range(self.width) if kept != column])

    def _waiting_rows(self) -> Floats:
        """A row for each column, then one of times."""
        return np.frombuffer(self._waiting.tobytes()).reshape(-1, self.width + 1).T

    def _pack(self) -> None:
        count, self._unpacked = self._unpacked, 0
        if not count:
            return
        closed = self._waiting_rows()[:, max(0, count - self.length) : count]
        self._waiting = self._waiting[count * (self.width + 1) :]
        bits, times_s = closed[:-1].view(np.uint64), closed[-1]
        gaps_s = times_s.copy()
        gaps_s[1:] -= times_s[:-1]
        gaps_s[0] -= self._last_s
        self._high = self._append(self._high, bits >> 32)
        self._low = self._append(self._low, bits >> 16)
        self._gaps_s = self._append(self._gaps_s, gaps_s[None])
        self._last_s = times_s.item(-1)

    def _append(self, table: NDArray[Any], new: NDArray[Any]) -> NDArray[Any]:
        if table.shape[1] < self.length:
            # It takes its full size at once: growing would leave holes all over the heap.
            old, table = table, np.zeros((len(new), self.length), table.dtype)
            if old.size:
                table[:, -old.shape[1] :] = old
        count = new.shape[1]
        flat = table.reshape(-1)
        flat[:-count] = flat[count:]
        table[:, -count:] = new
        return table

    def _keep(self, columns: list[int | None]) -> None:
        """None is a new column, which has no values yet."""

        def rearrange(rows: NDArray[Any], blank: float) -> NDArray[Any]:
            result = np.full((len(columns), rows.shape[1]), blank, rows.dtype)
            for place, column in enumerate(columns):
                if column is not None:
                    result[place] = rows[column]
            return result

        self._pack()
        waiting = self._waiting_rows()
        self._waiting = array("d", np.vstack((rearrange(waiting, np.nan), waiting[-1])).T.tobytes())
        self._high, self._low = rearrange(self._high, _NAN_HIGH), rearrange(self._low, 0)
        self.width = len(columns)
