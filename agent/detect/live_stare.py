"""STARE for one live device: it scales the fields, sizes the grid and reports new outliers.

Memory: window × (fields + 1) floats for the readings, and a grid of at most four axes.
"""

import math
from array import array
from collections.abc import Sequence

import numpy as np
from msgspec import Struct

from agent.detect.stare.blame import blame
from agent.detect.stare.density import Score
from agent.detect.stare.frame import FINEST_CELL, Fields, Frame, fit, survey
from agent.detect.stare.grid import Grid, GridState
from agent.model.arrays import Floats

NEIGHBOURS = 12
_ENOUGH_VALUES = 30


class Outlier(Struct):
    seq: int
    time_s: float
    values: list[float]
    score: float
    rank: int
    """From 1, at the time when the reading entered the top n."""
    blame: list[tuple[int, float]]
    """One to three of (column, expected value), worst first."""


class LiveStareState(Struct):
    rows: Floats
    waiting: Floats
    next_seq: int
    first_judged_seq: int
    surveyed_seq: int
    entered: list[int]
    held: Floats
    frame: Frame | None
    grid: GridState | None


class LiveStare:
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
        self._window = window
        self._slide = slide
        self._top_n = top_n
        self._skip_threshold = skip_threshold
        self._neighbours = neighbours or NEIGHBOURS
        self._cell_size = cell_size
        self._score = score
        self._enough = min(_ENOUGH_VALUES, calibration_readings // 2, window // 2)
        if state is None:
            empty = np.empty((0, 1))
            judged = first_seq + calibration_readings
            state = LiveStareState(empty, empty, first_seq, judged, 0, [], np.empty(0), None, None)
        self._rows = state.rows
        self._waiting = array("d", state.waiting.tobytes())
        self._width = state.rows.shape[1] - 1
        self._next_seq = state.next_seq
        self._first_judged_seq = state.first_judged_seq
        self._surveyed_seq = state.surveyed_seq
        self._entered = array("q", state.entered)
        self._held = state.held
        self._frame = state.frame
        self._grid = self._new_grid(state.frame, state.grid) if state.frame else None
        self._count = len(state.waiting)

    @property
    def pending(self) -> int:
        return self._count if self._next_seq > self._first_judged_seq else 0

    def state(self) -> LiveStareState:
        return LiveStareState(
            self._rows,
            self._waiting_rows(),
            self._next_seq,
            self._first_judged_seq,
            self._surveyed_seq,
            self._entered.tolist(),
            self._held,
            self._frame,
            self._grid.state() if self._grid else None,
        )

    def add(self, values: list[float], time_s: float) -> Sequence[Outlier]:
        if len(values) > self._width:
            self._keep_columns([*range(self._width), *[None] * (len(values) - self._width)])
        self._waiting.fromlist(values)
        self._waiting.append(time_s)
        self._count += 1
        self._next_seq += 1
        if self._count >= self._slide or self._next_seq == self._first_judged_seq:
            return self._close()
        return ()

    def close_slide(self) -> Sequence[Outlier]:
        return self._close() if self.pending else ()

    def drop(self, column: int) -> None:
        if column >= self._width:
            return
        self._keep_columns([kept for kept in range(self._width) if kept != column])
        if self._frame:
            self._rebuild(survey(self._rows[:, :-1], self._enough))

    def _keep_columns(self, columns: list[int | None]) -> None:
        def rearrange(rows: Floats) -> Floats:
            result = rows.take([-1 if c is None else c for c in columns] + [-1], 1)
            result[:, [place for place, c in enumerate(columns) if c is None]] = np.nan
            return result

        self._waiting = array("d", rearrange(self._waiting_rows()).tobytes())
        self._rows = rearrange(self._rows)
        self._width = len(columns)

    def _waiting_rows(self) -> Floats:
        return np.array(self._waiting).reshape(self._count, self._width + 1)

    def _close(self) -> Sequence[Outlier]:
        arrivals = self._waiting_rows()
        self._waiting = array("d")
        self._count = 0
        expired = max(0, len(self._rows) + len(arrivals) - self._window)
        self._rows = np.concatenate((self._rows[expired:], arrivals))
        if self._next_seq < self._first_judged_seq or not self._top_n:
            return ()
        if not self._review() and self._frame and self._grid:
            values = self._fill(arrivals.take(self._frame.fields.columns, 1), self._frame.fields)
            self._grid.slide(self._frame.locate(values))
        return self._report()

    def _review(self) -> bool:
        age = self._next_seq - self._surveyed_seq
        max_cells = self._max_cells()
        crowded = False
        if self._frame and self._grid:
            crowded = self._cell_size is None and self._grid.occupied > 1.5 * max_cells
            if age < (self._window // 20 if crowded else self._window // 2):
                return False
        fields = survey(self._rows[:, :-1], self._enough)
        self._surveyed_seq = self._next_seq
        if self._frame and self._grid and not crowded:
            old = self._frame.fields
            coarse = self._frame.cell_size > FINEST_CELL and self._grid.occupied < max_cells / 2
            if (
                np.array_equal(old.columns, fields.columns)
                and not (coarse and self._cell_size is None)
                and np.abs(np.log(fields.spread) - np.log(old.spread)).max() < math.log(2)
            ):
                return False
        self._rebuild(fields)
        return True

    def _max_cells(self) -> int:
        return int(3.5 * math.sqrt(len(self._rows)))

    def _rebuild(self, fields: Fields) -> None:
        self._frame = self._grid = None
        if len(fields.columns):
            self._held = fields.middle
            values = self._fill(self._rows.take(fields.columns, 1), fields)
            self._frame = fit(fields, values, self._cell_size, self._max_cells())
            self._grid = self._new_grid(self._frame, None)
            self._grid.slide(self._frame.locate(values))

    def _new_grid(self, frame: Frame, state: GridState | None) -> Grid:
        return Grid(
            len(frame.sides),
            window=self._window,
            neighbours=self._neighbours,
            skip_threshold=self._skip_threshold,
            score=self._score,
            precision="f2",
            state=state,
        )

    def _fill(self, values: Floats, fields: Fields) -> Floats:
        missing = np.isnan(values)
        if missing.any():
            last = np.maximum.accumulate(np.arange(1, len(values) + 1)[:, None] * ~missing)
            held = np.take_along_axis(np.vstack((self._held, values)), last, 0)
            values = np.where(missing, held.clip(fields.low, fields.high), values)
        self._held = values[-1].copy()
        return values

    def _report(self) -> Sequence[Outlier]:
        if not (self._frame and self._grid):
            return ()
        oldest = self._next_seq - len(self._rows)
        rows, scores = self._grid.top(self._top_n)
        outliers = []
        for rank, (row, score) in enumerate(zip(rows.tolist(), scores.tolist(), strict=True), 1):
            seq = oldest + row
            if score <= 0 or seq < self._first_judged_seq or seq in self._entered:
                continue
            self._entered = array("q", [*(old for old in self._entered if old >= oldest), seq])
            if worst := blame(self._frame.fields, self._rows[:, :-1], row):
                *values, time_s = self._rows[row].tolist()
                outliers.append(Outlier(seq, time_s, values, score, rank, worst))
        return outliers
