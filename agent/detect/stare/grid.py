"""The three phases of a STARE slide: move the window, update the densities, and find the top n.

Points are the columns of a (dimensions, points) array, and are measured in cell sides.

Memory: window × dimensions for the points, and cells × (dimensions + neighbours) for the cells.
"""

import copy
from functools import lru_cache
from typing import Any

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from agent.detect.stare import density
from agent.detect.stare.cells import (
    UNCOMPUTED,
    Places,
    Table,
    add_cells,
    cell_type,
    centres,
    keys_of,
)
from agent.detect.stare.density import Score
from agent.detect.stare.nearest import Distances, blocks, distances
from agent.detect.stare.ranking import Ranking, Top
from agent.model.arrays import Floats, Ints


class GridState(Struct):
    """A grid as it is stored on disk."""

    cells: NDArray[Any]
    """The bytes of the table of cells, laid out by `cells.cell_type`."""
    homes: NDArray[Any]
    """The row in that table of each point's cell, oldest point first."""
    offsets: NDArray[Any]
    """Where each point lies, measured from the centre of its cell."""
    cut: float
    """The lowest score in the latest top n."""


@lru_cache(maxsize=8)
def _compact_distances(keys: bytes, dimensions: int) -> Distances:
    """The distances between the cells with these keys, from a cache that all compact grids share.

    Most slides add no cell, so the distances can be used again. Keeping them for every device would
    take too much memory.
    """
    return distances(centres(keys, dimensions, 4))


class Grid:
    """A window of points, and the cells that they occupy.

    A `compact` grid saves memory: it keeps a point to 1/254 of a cell, and densities as 32-bit
    floats. Callers keep their points within `cells.MAX_COORDINATE`.
    """

    def __init__(
        self,
        dimensions: int,
        *,
        window: int,
        neighbours: int,
        skip_threshold: float | None,
        score: Score,
        compact: bool = False,
        state: GridState | None = None,
    ) -> None:
        self._window = window
        self._neighbours = min(neighbours, window)
        self._skip_threshold = skip_threshold
        self._score = score
        self._steps = 254.0 if compact else 1.0
        """The offsets are kept in units of which this many make a cell's side."""
        self.computed = 0
        """How many times a cell's density has been computed."""
        kind = cell_type(dimensions, self._neighbours, window, 4 if compact else 8)
        if state is None:
            cells, homes = np.empty(0, np.uint8), np.empty(0, kind["weight"])
            offsets = np.empty((dimensions, 0), np.int8 if compact else np.float64)
            state = GridState(cells, homes, offsets, 0.0)
        self.cells: Table = state.cells.view(kind).copy()
        self._homes: Places = state.homes
        """The cell of each point in the window, oldest first."""
        self._offsets = state.offsets
        self._cut = state.cut
        """The lowest score in the latest top n."""
        self.occupied = int(np.count_nonzero(self.cells["weight"]))
        self._distances: Distances | None = None
        self._ranking: Ranking | None = None
        """Serves `top` until a cell is added or computed again."""

    def __len__(self) -> int:
        return len(self._homes)

    def state(self) -> GridState:
        return GridState(self.cells.view(np.uint8).copy(), self._homes, self._offsets, self._cut)

    def copy(self) -> "Grid":
        """A grid that can slide on without changing this one."""
        twin = copy.copy(self)
        twin.cells, twin._ranking = self.cells.copy(), copy.copy(self._ranking)
        return twin

    def slide(self, points: Floats) -> None:
        """Phases 1 and 2: move the window by these points, and bring the cells up to date."""
        corners = np.floor(points)
        keys = keys_of(self.cells, corners)
        cells, homes, arrivals = add_cells(self.cells, self._homes, keys)
        if cells is not self.cells:
            self.cells, self._distances, self._ranking = cells, None, None
        expired = max(0, len(homes) + len(keys) - self._window)
        self._homes = np.concatenate((homes[expired:], arrivals.astype(homes.dtype, copy=False)))
        offsets = points - corners
        offsets -= 0.5
        if self._steps > 1:
            offsets = (offsets * self._steps).astype(self._offsets.dtype)
        self._offsets = np.concatenate((self._offsets[:, expired:], offsets), 1)
        self._update_cells()
        if self._ranking:
            self._ranking.move(len(keys), expired)

    def _update_cells(self) -> None:
        """Phase 2: add to each cell's error, and compute those that are new or past γ."""
        cells = self.cells
        weights = np.bincount(self._homes, None, len(cells))
        self.occupied = int(np.count_nonzero(weights))
        due = weights
        if self._skip_threshold is not None:
            change, slack = weights - cells["weight"], cells["slack"]
            changed = change.nonzero()[0]
            amounts = np.abs(change.take(changed))
            slack -= self._cell_distances().sum_within(cells["reach"], changed, amounts)
            due = (cells["weight"] == 0) | (slack < 0.0)
            slack[weights == 0] = UNCOMPUTED
        cells["weight"] = weights
        self._compute(weights, due)

    def _compute(self, weights: Ints, due: NDArray[Any]) -> None:
        """Compute the neighbourhood and density of each occupied cell that `due` marks."""
        occupied = weights.nonzero()[0]
        rows = occupied[due.take(occupied).nonzero()[0]]
        if len(rows):
            self.computed += len(rows)
            self._ranking = None
            size = min(self._neighbours, len(occupied))
            for block in blocks(len(rows), size * len(self._cell_distances().centres)):
                self._compute_block(rows[block], occupied, weights.astype(np.float64), size)

    def _cell_distances(self) -> Distances:
        if self._distances is None:
            keys, dimensions = self.cells["key"].tobytes(), len(self._offsets)
            if self._steps > 1:
                self._distances = _compact_distances(keys, dimensions)
            else:
                self._distances = distances(centres(keys, dimensions, 8))
        return self._distances

    def _compute_block(self, rows: Ints, occupied: Ints, weights: Floats, size: int) -> None:
        """Compute the cells in `rows` from their `size` nearest cells, and reset their errors."""
        cells, measure = self.cells, self._cell_distances()
        neighbours, reach = measure.nearest(rows, occupied, size)
        weights = weights.take(neighbours)
        total = np.add.reduce(weights)
        gaps = measure.centres.take(neighbours, 1)
        gaps -= measure.centres.take(rows, 1)[:, None]
        cells["surface"][rows] = density.surfaces(gaps, weights, total).T
        cells["slack"][rows] = (self._skip_threshold or 0.0) * total
        cells["size"][rows] = size
        if size < self._neighbours:
            # The neighbourhood is not full, so any new cell would join it, however far away.
            reach.fill(np.inf)
            cells["neighbours"][rows] = rows[:, None]
            cells["weights"][rows] = 0
        cells["reach"][rows] = reach
        cells["neighbours"][rows, :size] = neighbours.T
        cells["weights"][rows, :size] = weights.T

    def top(self, count: int) -> Top:
        """Phase 3: the strangest points of the window."""
        count = min(count, len(self._homes))
        if not count:
            return []
        if self._ranking is None:
            self._ranking = Ranking(
                self.cells, self._cell_distances().centres, self._steps, self._score
            )
        found = self._ranking.top(self._homes, self._offsets, count, self._cut - 0.2)
        self._cut = found[-1][1]
        return found

    def release_ranking(self) -> None:
        """Free the ranking's memory after `top`, keeping only what `could_enter` needs."""
        if self._ranking:
            self.cells["entry_density"] = self._ranking.entry_densities(self._cut)
        self._distances = self._ranking = None

    def could_enter(self, points: Floats, max_weight: int) -> bool:
        """Whether any of the points might enter the latest top n. Call `release_ranking` first.

        A point in an empty or unknown cell always might. One in a cell of more than `max_weight`
        points is taken not to.
        """
        corners = np.floor(points)
        keys = keys_of(self.cells, corners)
        cells = self.cells.take(self.cells["key"].searchsorted(keys), mode="clip")
        if cells["key"].tobytes() != keys.tobytes():
            return True
        lightest = min(cells["weight"].tolist())
        if not 0 < lightest <= max_weight:
            return not lightest
        surface = cells["surface"].T.astype(np.float64, order="C")
        reaches = density.at_least(surface, points - corners - 0.5) <= cells["entry_density"]
        return bool(np.count_nonzero(cells["weight"][reaches] <= max_weight))
