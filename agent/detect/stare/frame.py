"""Turns a device's readings, in any units, into points that are measured in cell sides."""

import math

import numpy as np
from msgspec import Struct

from agent.detect.stare.spread import quantiles, resolution, spread
from agent.model.arrays import Floats, Ints

MAX_AXES = 4
"""A grid of more axes has a cell for each reading, and one bad field hardly moves its density."""

FINEST_CELL = 0.25
_FAR = 1e5
"""In spreads or in cells. Values further out are all alike, and are clamped."""


class Fields(Struct):
    """What the window says of each field that has enough values to be scaled."""

    columns: Ints
    table: Floats
    """A column for each field; the rows are the properties below."""

    @property
    def middle(self) -> Floats:
        return self.table[0]

    @property
    def spread(self) -> Floats:
        return self.table[1]

    @property
    def resolution(self) -> Floats:
        return self.table[2]

    @property
    def low(self) -> Floats:
        return self.table[3]

    @property
    def high(self) -> Floats:
        return self.table[4]

    def standardise(self, values: Floats) -> Floats:
        """The values of these fields, in spreads from their middles."""
        with np.errstate(over="ignore"):
            standard: Floats = (values - self.middle) / self.spread
        return np.minimum(np.maximum(standard, -_FAR), _FAR)


def survey(values: Floats, least: int) -> Fields:
    """Describe the columns that hold at least `least` values other than NaN."""
    ordered = np.sort(values.T.clip(-1e305, 1e305))
    counts = np.count_nonzero(ordered == ordered, axis=1)
    columns = (counts >= least).nonzero()[0]
    table = np.empty((5, len(columns)))
    for place, column in enumerate(columns):
        fresh = ordered[column, : counts[column]]
        levels, step = quantiles(fresh), resolution(fresh)
        middle = levels[len(levels) // 2]
        table[:, place] = middle, max(spread(levels), step), step, levels[0], levels[-1]
    return Fields(columns, table)


class Frame(Struct):
    fields: Fields
    axes: Floats | None
    """With more than MAX_AXES fields: their mean, then their main directions, one a row."""
    sides: Floats
    cell_size: float

    def locate(self, values: Floats) -> Floats:
        """Where readings lie in the grid. `values` has one column for each of `fields`."""
        points = _reduce(self.fields.standardise(values), self.axes) / self.sides
        return points + 0.5


def fit(fields: Fields, values: Floats, cell_size: float | None, max_cells: int) -> Frame:
    """Lay a grid over `values`: unless told a size, the finest with at most `max_cells` in use."""
    points = fields.standardise(values)
    steps = fields.resolution / fields.spread
    axes, spreads = None, np.ones(len(steps))
    if len(steps) > MAX_AXES:
        axes = _main_axes(fields.standardise(values.clip(fields.low, fields.high)))
        points = _reduce(points, axes)
        spreads = np.array([max(spread(quantiles(axis)), 0.5) for axis in np.sort(points.T)])
        steps = np.append(np.abs(axes[1:] * steps).max(1), steps.max())
    if cell_size is None:
        fine, coarse = FINEST_CELL / 1.1, 16.0
        for _ in range(6):
            size = math.sqrt(fine * coarse)
            if _count_cells(points / np.maximum(size * spreads, steps)) > max_cells:
                fine = size
            else:
                coarse = size
        cell_size = coarse
    return Frame(fields, axes, np.maximum(cell_size * spreads, steps), cell_size)


def _main_axes(points: Floats) -> Floats:
    mean = points.mean(0)
    centred = points - mean
    directions = np.linalg.eigh(centred.T @ centred)[1]
    return np.vstack((mean, directions[:, 1 - MAX_AXES :].T))


def _reduce(points: Floats, axes: Floats | None) -> Floats:
    """Each point's place along the main axes, and then its distance from them."""
    if axes is None:
        return points
    points = points - axes[0]
    reduced = np.empty((len(points), MAX_AXES))
    along = reduced[:, :-1] = points @ axes[1:].T
    points -= along @ axes[1:]
    reduced[:, -1] = np.sqrt(np.einsum("pd,pd->p", points, points))
    return reduced


def _count_cells(points: Floats) -> int:
    # Irrational factors give each cell a number of its own.
    codes = np.einsum("pd,d->p", np.floor(points + 0.5), np.sqrt([1, 2, 3, 5][: points.shape[1]]))
    codes.sort()
    return 1 + int(np.count_nonzero(codes[1:] != codes[:-1]))
