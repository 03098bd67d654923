"""STARE for one live device: it scales the fields, sizes the grid and reports new outliers.

Memory: the window's, and a grid of at most four axes.
"""

import itertools
import math
import struct
from array import array
from collections.abc import Sequence
from functools import lru_cache
from operator import le, mul, sub
from typing import Any

import numpy as np
from msgspec import Struct

from agent.detect.stare.cells import MAX_COORDINATE, Table
from agent.detect.stare.density import BENDS, Score, one_at_least
from agent.detect.stare.frame import FINEST_CELL, MAX_AXES, Frame, fit
from agent.detect.stare.grid import Grid, GridState
from agent.detect.stare.outlier import Outlier
from agent.detect.stare.survey import FieldScales, fill, survey
from agent.detect.stare.window import Window, WindowState
from agent.model.arrays import Floats

NEIGHBOURS = 12
"""A lone outlier scores about √(neighbours - 1), and with fewer, ordinary readings reach that."""

_MIN_VALUES = 30
"""A field joins the grid once the window holds this many of its values."""
_FEW_READINGS = 8
"""Up to this many readings are checked faster in plain Python than with NumPy."""

_KEY_OFFSET = int(MAX_COORDINATE[4])


class LiveStareState(Struct):
    window: WindowState | None
    behind: int
    """How many of the window's latest readings the grid has yet to take."""
    expiry_seq: int
    """The reading that pushes the first of the top n out of the window."""
    next_seq: int
    first_judged_seq: int
    surveyed_seq: int
    entered: list[int]
    held: Floats
    """The last value of each field that the grid took."""
    frame: Frame | None
    grid: GridState | None


class LiveStare:
    """Readings are numbered from `first_seq`. Those of the calibration are never reported."""

    def __init__(
        self,
        *,
        calibration_readings: int,
        window: int,
        slide: int,
        top_n: int,
        skip_threshold: float,
        neighbours: int | None,
        cell_size: float | None,
        score: Score,
        first_seq: int = 0,
        state: LiveStareState | None = None,
    ) -> None:
        self._slide = slide
        self._top_n = top_n
        self._skip_threshold = skip_threshold
        self._max_behind = min(2 * skip_threshold, 0.5) * window
        """The most readings that wait. With a threshold of 0, every full slide moves the grid."""
        self._neighbours = neighbours or NEIGHBOURS
        self._cell_size = cell_size
        self._score = score
        self._min_values = max(2, min(_MIN_VALUES, calibration_readings // 2, window // 2))
        if state is None:
            empty = np.empty((1, 0))
            calibrated_seq = first_seq + calibration_readings
            state = LiveStareState(
                None, 0, 0, first_seq, calibrated_seq, -window, [], empty, None, None
            )
        self._window = Window(window, state.window)
        self._behind = state.behind
        self._expiry_seq = state.expiry_seq
        self._next_seq = state.next_seq
        self._first_judged_seq = state.first_judged_seq
        self._surveyed_seq = state.surveyed_seq
        self._entered = array("q", state.entered)
        self._held = state.held
        self._screen: _Screen | None = None
        self._screen_is_current = False
        """The screen has seen the grid as it is, and every reading since."""
        self._frame = state.frame
        self._grid = self._new_grid(state.frame, state.grid) if state.frame else None

    @property
    def pending(self) -> int:
        """How many readings wait for `close_slide`."""
        return self._window.open if self._next_seq > self._first_judged_seq else 0

    def state(self) -> LiveStareState:
        return LiveStareState(
            self._window.state(),
            self._behind,
            self._expiry_seq,
            self._next_seq,
            self._first_judged_seq,
            self._surveyed_seq,
            self._entered.tolist(),
            self._held,
            self._frame,
            self._grid.state() if self._grid else None,
        )

    def add(self, values: list[float], time_s: float) -> Sequence[Outlier]:
        """Take a reading, with NaN for what is not fresh. Returns what entered the top n."""
        self._next_seq += 1
        size = self._window.add(values, time_s)
        if size >= self._slide or self._next_seq == self._first_judged_seq:
            return self._close()
        return ()

    def close_slide(self) -> Sequence[Outlier]:
        """Close the open slide although it is not full."""
        calibrated = self._next_seq > self._first_judged_seq
        return self._close() if calibrated and self._window.open else ()

    def drop(self, column: int) -> None:
        """Forget a column. Those after it move down by one."""
        self._window.drop(column)
        if self._frame:
            self._rebuild(survey(self._window.values(), self._min_values))

    def _close(self) -> Sequence[Outlier]:
        count = self._window.open
        arrivals = self._window.slide()
        if self._next_seq < self._first_judged_seq or not self._top_n:
            return ()
        self._behind += count
        if not self._rebuild_if_unsuited():
            frame, grid = self._frame, self._grid
            if frame is None or grid is None or self._may_wait(frame, grid, arrivals, count):
                return ()
            values = self._values_behind(frame)
            self._held, self._screen_is_current, self._behind = values[:, -1:].copy(), False, 0
            grid.slide(frame.locate(values))
        return self._new_outliers(arrivals)

    def _may_wait(self, frame: Frame, grid: Grid, arrivals: Sequence[float], count: int) -> bool:
        """Whether the grid may stay behind, since the last `count` readings leave its top n."""
        if self._behind >= self._slide and (
            self._behind >= self._max_behind or self._next_seq >= self._expiry_seq
        ):
            return False
        if count > _FEW_READINGS:
            self._screen_is_current = False
            points = frame.locate(self._values_behind(frame)[:, -count:])
            return not grid.could_enter(points, self._max_weight(grid))
        screen = self._screen
        if screen is None or not self._screen_is_current:
            screen = self._update_screen(frame, grid, count)
        if count == 1:
            return not screen.could_enter(arrivals)
        step = len(arrivals) // count
        readings = (arrivals[start : start + step] for start in range(0, len(arrivals), step))
        return not any(map(screen.could_enter, readings))

    def _update_screen(self, frame: Frame, grid: Grid, count: int) -> "_Screen":
        before = self._held if self._behind == count else self._values_behind(frame)[:, :-count]
        self._screen, self._screen_is_current = self._screen or _Screen(frame), True
        self._screen.load_cells(grid.cells, self._max_weight(grid), before[:, -1].tolist())
        return self._screen

    def _max_weight(self, grid: Grid) -> int:
        """Readings in a heavier cell always wait. Identical ones would tie with the top n."""
        return max(self._top_n, len(grid) // 50)

    def _values_behind(self, frame: Frame) -> Floats:
        latest = self._window.values(frame.fields.columns, self._behind)
        return fill(latest, self._held, frame.fields)

    def _rebuild_if_unsuited(self) -> bool:
        """Rebuild the grid if it no longer suits the window, and say so."""
        frame, grid, window, suits = self._frame, self._grid, self._window, False
        age, size = self._next_seq - self._surveyed_seq, window.size
        if age < size // (20 if frame is None else 5):
            return False
        if frame is not None and grid is not None:
            fullness = 1.0 if self._cell_size else grid.occupied / _max_cells(size)
            old = age >= window.length or 2 * age >= size < window.length
            if not (old or fullness > 1.5 or len(frame.fields.columns) < window.width):
                return False
            suits = fullness <= 1.5 and (fullness > 0.5 or frame.cell_size <= FINEST_CELL)
        fields = survey(self._window.values(), self._min_values)
        self._surveyed_seq = self._next_seq
        if frame and suits and np.array_equal(frame.fields.columns, fields.columns):
            growth = np.log(fields.spread) - np.log(frame.fields.spread)
            if np.abs(growth).max() < math.log(2):
                return False
        self._rebuild(fields)
        return True

    def _rebuild(self, fields: FieldScales) -> None:
        self._frame = self._grid = None
        self._behind, self._screen = 0, None
        if len(fields.columns):
            values = fill(self._window.values(fields.columns), fields.middle, fields)
            self._held = values[:, -1:].copy()
            self._frame = fit(fields, values, self._cell_size, _max_cells(self._window.size))
            self._grid = self._new_grid(self._frame, None)
            self._grid.slide(self._frame.locate(values))

    def _new_grid(self, frame: Frame, state: GridState | None) -> Grid:
        return Grid(
            min(len(frame.axes), MAX_AXES),
            window=self._window.length,
            neighbours=self._neighbours,
            skip_threshold=self._skip_threshold,
            score=self._score,
            compact=True,
            state=state,
        )

    def _new_outliers(self, arrivals: Sequence[float]) -> Sequence[Outlier]:
        if not (self._frame and self._grid):
            return ()
        fields, oldest = self._frame.fields, self._next_seq - len(self._grid)
        top = self._grid.top(self._top_n)
        self._grid.release_ranking()
        self._expiry_seq = oldest + min(top)[0] + self._window.length + 1
        outliers, window = [], None
        for rank, (place, score) in enumerate(top, 1):
            seq = oldest + place
            if score <= 0 or seq < self._first_judged_seq or seq in self._entered:
                continue
            self._entered.append(seq)
            while self._entered[0] < oldest:
                del self._entered[0]
            window = self._window.values() if window is None else window
            start = len(arrivals) - (self._next_seq - seq) * (len(window) + 1)
            exact: list[float] | None
            if start >= 0:
                *exact, time_s = arrivals[start : start + len(window) + 1]
            else:
                exact, time_s = None, self._window.time_s(place)
            outlier = Outlier(seq, time_s, score, rank, fields, window, place, exact)
            if not outlier.is_ordinary():
                outliers.append(outlier)
        return outliers


@lru_cache(maxsize=4)
def _max_cells(readings: int) -> int:
    return int(2 * math.sqrt(readings))


class _Screen:
    """For one frame. `follow` its compact grid each time that has moved."""

    def __init__(self, frame: Frame) -> None:
        self._frame = frame
        columns = frame.fields.columns.tolist()
        self._columns = None if columns == list(range(len(columns))) else columns
        rows = frame.least, frame.most, frame.origin, frame.axes.diagonal()
        self._least, self._most, self._origin, self._scales = (array("d", r.flat) for r in rows)
        self._key_bytes = 4 * min(len(columns), MAX_AXES)

    def load_cells(self, cells: Table, max_weight: int, held: Sequence[float]) -> None:
        """`held` is the last value of each of the frame's fields."""
        self._cells: Any = cells
        self._keys = cells["key"].tobytes()
        self._row = _row_format(self._key_bytes // 4, cells.dtype)
        self._max_weight = max_weight
        self._held = held

    def could_enter(self, values: Sequence[float]) -> bool:
        """`values` starts with every column, and has NaN for what is not fresh."""
        if self._columns:
            values = [values[column] for column in self._columns]
        if not (all(map(le, self._least, values)) and all(map(le, values, self._most))):
            values = list(
                map(
                    self._fill_and_clamp,
                    values,
                    self._held,
                    self._least,
                    self._most,
                    itertools.count(),
                )
            )
        self._held = values
        gaps = map(sub, values, self._origin)
        if len(self._origin) > MAX_AXES:
            point = self._frame.axes.dot(list(gaps)).tolist()
            point[MAX_AXES - 1 :] = [math.hypot(*point[MAX_AXES - 1 :])]
        else:
            point = list(map(mul, gaps, self._scales))

        code, offsets, width = 0, [], self._key_bytes
        for x in point:
            corner = math.floor(x)
            code = code << 32 | corner + _KEY_OFFSET
            offsets.append(x - corner - 0.5)
        key = code.to_bytes(width)
        start = self._keys.find(key)
        while start > 0 and start % width:  # the end of one key and the start of the next
            start = self._keys.find(key, start + 1)
        if start < 0:
            return True
        row = self._row.unpack_from(self._cells, start // width * self._cells.itemsize)
        weight = row[-1]
        if not 0 < weight <= self._max_weight:
            return not weight
        return bool(one_at_least(row, offsets) <= row[-2])

    def _fill_and_clamp(
        self, value: float, held: float, least: float, most: float, field: int
    ) -> float:
        """For a value that may be missing, or too far out."""
        if value != value:
            fields = self._frame.fields
            value = min(max(held, fields.low.item(field)), fields.high.item(field))
        return least if value < least else most if value > most else value


@lru_cache(maxsize=16)
def _row_format(axes: int, cell: np.dtype[np.void]) -> struct.Struct:
    """A cell's surface, bar and weight, as `cell_type` lays them out."""
    return struct.Struct(f"{4 * axes}x0d8x{BENDS + 2 * axes}ff4x{cell['weight'].char}")
