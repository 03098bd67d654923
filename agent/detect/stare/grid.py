"""The three phases of a STARE slide, on points that are columns, measured in cell sides.

Memory: window × dimensions for the points, and cells × (dimensions + neighbours) for the cells.
"""

import copy
from typing import Any

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from agent.detect.stare import density
from agent.detect.stare.cells import STALE, Places, Table, admit, cell_type, centres, keys_of
from agent.detect.stare.density import Score
from agent.detect.stare.nearest import Distances, blocks, distances
from agent.detect.stare.ranking import Ranking
from agent.model.arrays import Floats, Ints


class GridState(Struct):
    cells: NDArray[Any]
    homes: NDArray[Any]
    offsets: NDArray[Any]
    cut: float


class Grid:
    """`compact` keeps a point to 1/254 of a cell and densities as 32-bit floats, to save memory.

    Callers keep their points within `cells.EDGE`.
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
        self.computed = 0
        kind = cell_type(dimensions, self._neighbours, window, 4 if compact else 8)
        if state is None:
            cells, homes = np.empty(0, np.uint8), np.empty(0, kind["weight"])
            offsets = np.empty((dimensions, 0), np.int8 if compact else np.float64)
            state = GridState(cells, homes, offsets, 0.0)
        self._cells: Table = state.cells.view(kind).copy()
        self._homes: Places = state.homes
        """The cell of each point in the window, oldest first."""
        self._offsets = state.offsets
        self._cut = state.cut
        """The last score of the last `top`."""

    def __len__(self) -> int:
        return len(self._homes)

    @property
    def occupied(self) -> int:
        return int(np.count_nonzero(self._cells["weight"]))

    def state(self) -> GridState:
        return GridState(self._cells.view(np.uint8).copy(), self._homes, self._offsets, self._cut)

    def copy(self) -> "Grid":
        twin = copy.copy(self)
        twin._cells = self._cells.copy()
        return twin

    def slide(self, points: Floats) -> None:
        """Phase 1: change the weights by the arrivals less the expiries."""
        corners = np.floor(points)
        cells, homes, arrivals = admit(self._cells, self._homes, keys_of(self._cells, corners))
        expired = max(0, len(homes) + len(arrivals) - self._window)
        change = np.bincount(arrivals, None, len(cells))
        change -= np.bincount(homes[:expired], None, len(cells))
        self._cells = cells
        self._homes = np.concatenate((homes[expired:], arrivals.astype(homes.dtype)))
        offsets = points - corners - 0.5
        if self._steps > 1:
            offsets = (offsets * self._steps).astype(self._offsets.dtype)
        self._offsets = np.concatenate((self._offsets[:, expired:], offsets), 1)
        changed = change.nonzero()[0]
        if len(changed) or self._skip_threshold is None:
            self._update(changed, change)

    def _update(self, changed: Ints, change: Ints) -> None:
        """Phase 2: compute the cells that are new, or around which too much has changed."""
        cells = self._cells
        before, slack = cells["weight"].astype(np.intp), cells["slack"]
        slack[before == 0] = STALE
        cells["weight"] = after = before + change
        stale = occupied = after.nonzero()[0]
        places = centres(cells)
        between = distances(places)
        if self._skip_threshold is not None:
            slack -= between.sum_within(cells["reach"], changed, np.abs(change.take(changed)))
            stale = occupied[slack.take(occupied) < 0.0]
        self.computed += len(stale)
        if len(stale):
            for block in blocks(len(stale), min(self._neighbours, len(occupied)) * len(places)):
                self._compute(stale[block], occupied, places, between)

    def _compute(self, rows: Ints, occupied: Ints, places: Floats, between: Distances) -> None:
        cells, size = self._cells, min(self._neighbours, len(occupied))
        neighbours, reach = between.nearest(rows, occupied, size)
        weights = cells["weight"].astype(np.float64).take(neighbours)
        total = np.add.reduce(weights)
        gaps = places.take(neighbours, 1)
        gaps -= places.take(rows, 1)[:, None]
        cells["surface"][rows] = density.surfaces(gaps, weights, total).T
        cells["slack"][rows] = (self._skip_threshold or 0.0) * total
        cells["size"][rows] = size
        if size < self._neighbours:
            # Any new cell, however far, joins a neighbourhood that is short.
            reach.fill(np.inf)
            cells["neighbours"][rows] = rows[:, None]
            cells["weights"][rows] = 0
        cells["reach"][rows] = reach
        cells["neighbours"][rows, :size] = neighbours.T
        cells["weights"][rows, :size] = weights.T

    def top(self, count: int) -> tuple[Ints, Floats]:
        """Phase 3: the places in the window and the scores of the strangest points, in order."""
        count = min(count, len(self._homes))
        if not count:
            return np.empty(0, np.int64), np.empty(0)
        ranking = Ranking(self._cells, self._homes, self._offsets, self._steps, self._score)
        places, scores = ranking.top(count, self._cut - 0.2)
        self._cut = scores.item(-1)
        self._cells["bar"] = ranking.bar(self._cut)
        return places, scores

    def could_enter(self, points: Floats, crowd: int) -> bool:
        """Whether a point might beat the last `top`, in a cell of no more than `crowd` points."""
        corners = np.floor(points)
        keys = keys_of(self._cells, corners)
        cells = self._cells.take(self._cells["key"].searchsorted(keys), mode="clip")
        if cells["key"].tobytes() != keys.tobytes():
            return True
        lightest = min(cells["weight"].tolist())
        if not 0 < lightest <= crowd:
            return not lightest
        surface = cells["surface"].T.astype(np.float64, order="C")
        reaches = density.at_least(surface, points - corners - 0.5) <= cells["bar"]
        return bool(np.count_nonzero(cells["weight"][reaches] <= crowd))
