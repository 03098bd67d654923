"""Turns a device's readings, in any units, into points that are measured in cell sides.

Readings are columns, with a row for each field.
"""

import math

import numpy as np
from msgspec import Struct

from agent.detect.stare.survey import FieldScales, quantiles, spreads
from agent.model.arrays import Floats

MAX_AXES = 4
"""The most axes that a live grid has. With more, each reading would have a cell of its own, and one
bad field would hardly move its density."""

FINEST_CELL = 0.25
"""The search for a cell size goes down to about this, in spreads of a field."""
_COARSEST_CELL = 8.0
"""The search for a cell size goes up to this, in spreads of a field."""
_IRRATIONAL = np.sqrt([1.0, 2.0, 3.0, 5.0])
"""Multiplying a cell's coordinates by these, and summing, gives each cell a number of its own."""
_MAX_SPREADS = 1e4
"""A value further than this many spreads from the middle is clamped: all such are equally odd."""
_MIN_SIDE = 1e-3
"""The least side of a cell, in spreads. It keeps a clamped value within `cells.MAX_COORDINATE`."""


class Frame(Struct):
    """The map from a device's readings to the points of its grid. It is stored on disk.

    Each value is clamped between `least` and `most`, measured from `origin`, and multiplied by
    `axes`.
    """

    fields: FieldScales
    least: Floats
    most: Floats
    origin: Floats
    axes: Floats
    """A row for each axis. With more than MAX_AXES fields these are principal components, and the
    grid's last axis is the distance along all but the first MAX_AXES - 1 of them."""
    cell_size: float
    """A cell's side in spreads along each axis, unless the sensor's step there is larger."""

    def locate(self, values: Floats) -> Floats:
        """Where readings lie in the grid."""
        points: Floats = self.axes.dot(
            np.minimum(np.maximum(values, self.least), self.most) - self.origin
        )
        if len(points) > MAX_AXES:
            rest = points[MAX_AXES - 1 :]
            np.sqrt(np.add.reduce(rest * rest), rest[0])
        return points[:MAX_AXES]


def fit(fields: FieldScales, values: Floats, cell_size: float | None, max_cells: int) -> Frame:
    """Lay a grid over `values`.

    Without a `cell_size`, it bisects for the finest cells of which at most `max_cells` are
    occupied.
    """
    count, reach = len(fields.columns), _MAX_SPREADS * fields.spread
    origin, rotation = fields.middle, np.eye(count)
    if count > MAX_AXES:
        usual = (values.clip(fields.low, fields.high) - origin) / fields.spread
        mean = usual.mean(1, keepdims=True)
        usual -= mean
        origin = origin + mean * fields.spread
        rotation = np.linalg.eigh(usual.dot(usual.T))[1].T[::-1]
    axes = rotation / fields.spread.T
    points = Frame(fields, origin - reach, origin + reach, origin, axes, 1.0).locate(values)
    steps = np.abs(axes * fields.resolution.T).max(1, keepdims=True)
    widths = np.ones((len(points), 1))
    if count > MAX_AXES:
        levels = quantiles(np.sort(points), np.full(MAX_AXES, points.shape[1]))
        widths = np.maximum(spreads(levels), 0.5)[:, None]
        steps[MAX_AXES - 1] = (fields.resolution / fields.spread).max()
    steps = np.maximum(steps[:MAX_AXES], _MIN_SIDE)
    # The middle is the centre of a cell, so that rounded values do not lie on the edges.
    centred = (np.arange(len(points)) < (MAX_AXES - 1 if count > MAX_AXES else count))[:, None] / 2
    if cell_size is None:
        fine, cell_size = FINEST_CELL / 1.2, _COARSEST_CELL
        for _ in range(5):
            size = math.sqrt(fine * cell_size)
            if _count_cells(points / np.maximum(size * widths, steps) + centred) > max_cells:
                fine = size
            else:
                cell_size = size
    sides = np.maximum(cell_size * widths, steps)
    corner = origin - rotation[:MAX_AXES].T.dot(centred * sides) * fields.spread
    axes /= sides.take(np.arange(count), 0, mode="clip")
    return Frame(fields, origin - reach, origin + reach, corner, axes, cell_size)


def _count_cells(points: Floats) -> int:
    """How many cells the points occupy."""
    codes = np.einsum("dp,d->p", np.floor(points), _IRRATIONAL[: len(points)])
    codes.sort()
    return 1 + int(np.count_nonzero(codes[1:] != codes[:-1]))
