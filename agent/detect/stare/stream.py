"""STARE for any stream of points, in the caller's own units."""

import math
from numbers import Real

import numpy as np
from numpy.typing import ArrayLike

from agent.detect.stare.cells import MAX_COORDINATE
from agent.detect.stare.density import Score
from agent.detect.stare.grid import Grid
from agent.model.arrays import Floats


class Stare:
    """The strangest of the last `window` points of a stream, by local density.

    Yoon, Lee and Lee, "Ultrafast Local Outlier Detection from a Data Stream with Stationary
    Region Skipping", KDD 2020. docs/stare.md says where this departs from the paper.

    >>> stare = Stare(window=200, slide=20, cell_diagonal=0.5)
    >>> stare.push(np.random.default_rng(0).normal(size=(199, 2)))
    >>> stare.push([[9.0, -9.0]])
    >>> [seq for seq, score in stare.top(1)]
    [199]

    Args:
        window: How many of the latest points are kept. Memory is proportional to it.
        slide: How many points the window moves at a time.
        cell_diagonal: The diagonal of a grid cell. Columns are not scaled, so give them like units.
        neighbours: How many cells make a neighbourhood, the cell itself included.
        skip_threshold: The share of a neighbourhood's weight that may change before its density is
            computed again. With 0 the result is exact. None computes every cell at every slide.
        origin: A corner of the grid: one number, or one for each column. Zero if left out.
        score: "log" compares the logarithms of densities. "paper" compares the densities, and so
            cannot tell a gross outlier from a mild one.
    """

    def __init__(
        self,
        *,
        window: int = 1000,
        slide: int = 50,
        cell_diagonal: float,
        neighbours: int = 20,
        skip_threshold: float | None = 0.1,
        origin: ArrayLike | None = None,
        score: Score = "log",
    ) -> None:
        self._window = _whole("window", window, least=1)
        self._slide = _whole("slide", slide, least=1)
        if slide > window:
            raise ValueError(f"slide must be at most the window of {window}, not {slide}")
        if not 0 < _number(cell_diagonal) < math.inf:
            raise ValueError(f"cell_diagonal must be a number above 0, not {cell_diagonal!r}")
        if skip_threshold is not None and not 0 <= _number(skip_threshold) < math.inf:
            raise ValueError(f"skip_threshold must be a number from 0 up, not {skip_threshold!r}")
        if score not in ("log", "paper"):
            raise ValueError(f'score must be "log" or "paper", not {score!r}')
        self._cell_diagonal = float(cell_diagonal)
        self._neighbours = _whole("neighbours", neighbours, least=2)
        self._skip_threshold = None if skip_threshold is None else float(skip_threshold)
        self._score = score
        self._origin = _numbers("origin", 0 if origin is None else origin).copy()
        if self._origin.ndim > 1 or not np.isfinite(self._origin).all():
            raise ValueError("origin must be one finite number, or one for each column")
        self._farthest_origin = float(np.abs(self._origin).max(initial=0))
        self._grid: Grid | None = None
        self._waiting = np.empty((0, 0))
        """The points of the unfinished slide, measured in cell sides."""
        self._pushed = 0

    @property
    def computed(self) -> int:
        """How many times a cell's density has been computed. Skipping keeps this down."""
        return self._grid.computed if self._grid else 0

    def push(self, points: ArrayLike) -> None:
        """Add an (m, d) array of points. Results do not depend on how a stream is split.

        Raises ValueError, and adds nothing, if the shape is wrong or a value is not finite.
        """
        array = _numbers("points", points)
        if array.ndim and not len(array):
            return
        self._check_shape(array)
        columns = array.shape[1]
        side, sizes = self._cell_diagonal / math.sqrt(columns), np.abs(array)
        if (sizes.item(sizes.argmax()) + self._farthest_origin) / side < MAX_COORDINATE[8]:
            scaled = (array - self._origin) / side
        else:
            _check_finite(array)
            with np.errstate(over="ignore"):
                scaled = ((array - self._origin) / side).clip(-MAX_COORDINATE[8], MAX_COORDINATE[8])
        if self._grid is None:
            self._grid = Grid(
                columns,
                window=self._window,
                neighbours=self._neighbours,
                skip_threshold=self._skip_threshold,
                score=self._score,
            )
        self._pushed += len(scaled)
        if len(self._waiting):
            scaled = np.concatenate((self._waiting, scaled))
        whole = len(scaled) - len(scaled) % self._slide
        for start in range(0, whole, self._slide):
            self._grid.slide(scaled[start : start + self._slide].T.copy())
        self._waiting = scaled[whole:].copy()

    def top(self, n: int) -> list[tuple[int, float]]:
        """The `n` strangest points of the window as (seq, score), strangest first.

        `seq` counts the pushed points from 0. Of equal scores, the older point comes first. The
        points of an unfinished slide are included, and asking changes no later result.
        """
        n = _whole("n", n, least=0)
        grid = self._grid
        if grid is None or not n:
            return []
        if len(self._waiting):
            grid = grid.copy()
            grid.slide(self._waiting.T)
        first = self._pushed - len(grid)
        return [(first + place, score) for place, score in grid.top(n)]

    def _check_shape(self, points: Floats) -> None:
        if points.ndim != 2 or not points.shape[1]:
            raise ValueError(
                f"points must have the shape (points, columns), not {points.shape}; "
                "write one point as [[x, y]], and one column as [[x], [x]]"
            )
        columns = points.shape[1]
        if self._pushed and columns != self._waiting.shape[1]:
            raise ValueError(
                f"these points have {columns} columns, but earlier ones {self._waiting.shape[1]}"
            )
        if self._origin.ndim and columns != len(self._origin):
            raise ValueError(f"points have {columns} columns, but origin has {len(self._origin)}")


def _check_finite(points: Floats) -> None:
    if not np.isfinite(points).all():
        row, column = np.argwhere(~np.isfinite(points))[0]
        raise ValueError(
            f"points must be finite, but row {row}, column {column} is {points[row, column]}"
        )


def _whole(name: str, value: object, *, least: int) -> int:
    """The argument called `name` as an int. Raises ValueError unless it is one from `least` up."""
    if isinstance(value, bool) or not isinstance(value, (int, np.integer)) or value < least:
        raise ValueError(f"{name} must be a whole number from {least} up, not {value!r}")
    return int(value)


def _number(value: object) -> float:
    """The value as a float, or NaN if it is no number, so that every check of its range fails."""
    return float(value) if isinstance(value, Real) else math.nan


def _numbers(name: str, values: ArrayLike) -> Floats:
    """The argument called `name` as an array of floats. Raises ValueError if it is not numbers."""
    try:
        array = np.asarray(values)
        if array.dtype.kind not in "biufO":
            raise TypeError(f"it holds {array.dtype.name}")
        return array.astype(np.float64, copy=False)
    except (TypeError, ValueError, OverflowError) as error:
        raise ValueError(f"{name} must be an array of numbers: {error}") from None
