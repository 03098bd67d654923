"""STARE for one live device: it scales the fields, sizes the grid and reports new outliers.

A closed slide enters the window at once. To save time, the grid stays behind for a while if none of
the new readings could enter the top n: see `LiveStare._may_wait`.

Memory: the window of readings, and a compact grid of at most four axes.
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
"""The default count of cells in a neighbourhood. A lone outlier scores about √(neighbours - 1), and
with fewer neighbours, ordinary readings reach that score too."""

_MIN_VALUES = 30
"""A field joins the grid once the window holds this many of its values. A short calibration or
window lowers the number."""
_FEW_READINGS = 8
"""Up to this many readings are checked faster in plain Python than with NumPy."""

_KEY_OFFSET = int(MAX_COORDINATE[4])
"""Added to each coordinate in a compact cell's key, so that none is negative."""


class LiveStareState(Struct):
    """All that a `LiveStare` knows. It is stored on disk. A seq is the number of a reading."""

    window: WindowState | None
    behind: int
    """How many of the window's latest readings have not entered the grid yet."""
    expiry_seq: int
    """When `next_seq` reaches this, the oldest reading of the top n has left the window."""
    next_seq: int
    first_judged_seq: int
    """The first reading after the calibration."""
    surveyed_seq: int
    """The value of `next_seq` when the fields' scales were last measured."""
    entered: list[int]
    """The readings that have been in the top n, so that none is reported twice."""
    held: Floats
    """Each field's last value to enter the grid. It stands in while the field is missing."""
    frame: Frame | None
    grid: GridState | None


class LiveStare:
    """Finds the readings of one device that enter the top n of its window.

    Readings are numbered from `first_seq`. The first `calibration_readings` are never reported.
    """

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
        """The grid catches up once this many readings wait for it, and at least a full slide. So
        with a skip threshold of 0, every full slide moves the grid."""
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
        """Whether the screen has loaded the grid's present cells, and seen every reading since."""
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
        """Add a reading, with NaN for each missing field. Returns what entered the top n."""
        self._next_seq += 1
        size = self._window.add(values, time_s)
        if size >= self._slide or self._next_seq == self._first_judged_seq:
            return self._close()
        return ()

    def close_slide(self) -> Sequence[Outlier]:
        """Close the open slide although it is not full. Returns what entered the top n."""
        calibrated = self._next_seq > self._first_judged_seq
        return self._close() if calibrated and self._window.open else ()

    def drop(self, column: int) -> None:
        """Forget a column. The columns after it move down by one."""
        self._window.drop(column)
        if self._frame:
            self._rebuild(survey(self._window.values(), self._min_values))

    def _close(self) -> Sequence[Outlier]:
        """Move the window, and the grid unless it may wait. Returns what entered the top n."""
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
        """Whether the grid may stay behind the window after a slide of `count` readings.

        It may if none of them could enter the top n. But once a full slide waits, the grid must
        catch up if `_max_behind` readings do, or if one of the top n has expired.
        """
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
        """Give the screen the grid's cells, and the values before the last `count` readings."""
        before = self._held if self._behind == count else self._values_behind(frame)[:, :-count]
        self._screen, self._screen_is_current = self._screen or _Screen(frame), True
        self._screen.load_cells(grid.cells, self._max_weight(grid), before[:, -1].tolist())
        return self._screen

    def _max_weight(self, grid: Grid) -> int:
        """A new reading counts as a possible outlier only in a cell of at most this weight.

        Otherwise each of many identical readings would tie with the top n, and move the grid.
        """
        return max(self._top_n, len(grid) // 50)

    def _values_behind(self, frame: Frame) -> Floats:
        """The readings that have not entered the grid, with their missing values filled in."""
        latest = self._window.values(frame.fields.columns, self._behind)
        return fill(latest, self._held, frame.fields)

    def _rebuild_if_unsuited(self) -> bool:
        """Rebuild the grid if it no longer suits the window. Returns whether it was rebuilt.

        A grid's fields are surveyed again, at most five times a window, when the last survey is
        old, the grid has too many cells, or a column is not in it. The grid is kept if it has the
        same fields and about the right number of cells, and no spread has doubled or halved.
        """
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
        """Fit a new frame to these fields, and put the whole window into a new grid."""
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
        """Find the top n, and return the readings that are new to it and worth an alert.

        `arrivals` is the slide that has just closed, whose values are still known in full.
        """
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
    """How many cells a window of this many readings should occupy at most."""
    return int(2 * math.sqrt(readings))


class _Screen:
    """Checks a slow sensor's readings against a compact grid in plain Python, one at a time.

    It answers as `Grid.could_enter` does after `fill` and `Frame.locate`. Those make some forty
    NumPy calls, which for one reading take ten times as long. A screen serves one frame, and needs
    `load_cells` each time that the grid has moved.
    """

    def __init__(self, frame: Frame) -> None:
        self._frame = frame
        columns = frame.fields.columns.tolist()
        self._columns = None if columns == list(range(len(columns))) else columns
        rows = frame.least, frame.most, frame.origin, frame.axes.diagonal()
        self._least, self._most, self._origin, self._scales = (array("d", r.flat) for r in rows)
        self._key_bytes = 4 * min(len(columns), MAX_AXES)

    def load_cells(self, cells: Table, max_weight: int, held: Sequence[float]) -> None:
        """Check against these cells from now on. `held` is the last value of each field."""
        self._cells: Any = cells
        self._keys = cells["key"].tobytes()
        self._row = _row_format(self._key_bytes // 4, cells.dtype)
        self._max_weight = max_weight
        self._held = held

    def could_enter(self, values: Sequence[float]) -> bool:
        """Whether a reading might enter the top n.

        `values` has every column of the window, with NaN for a missing one. Anything after those,
        such as the time, is ignored.
        """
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
        # A match that is not aligned spans the end of one key and the start of the next.
        while start > 0 and start % width:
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
        """The value as the grid sees it: `held` if it is missing, and never outside the frame."""
        if value != value:
            fields = self._frame.fields
            value = min(max(held, fields.low.item(field)), fields.high.item(field))
        return least if value < least else most if value > most else value


@lru_cache(maxsize=16)
def _row_format(axes: int, cell: np.dtype[np.void]) -> struct.Struct:
    """Unpacks a cell's surface, entry density and weight from a row that `cell_type` lays out."""
    return struct.Struct(f"{4 * axes}x0d8x{BENDS + 2 * axes}ff4x{cell['weight'].char}")
