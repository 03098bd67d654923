"""The three phases of a STARE slide, on points that are measured in cell sides.

Memory: window × dimensions for the readings, and cells × (dimensions + neighbours) for the cells.
At most `window` cells are occupied, and emptied ones are swept away before they outnumber those.
"""

import copy
from typing import Any

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from agent.detect.stare import density
from agent.detect.stare.density import Score
from agent.detect.stare.nearest import Distances, blocks
from agent.model.arrays import Floats, Ints

_EDGE = 2.0**50
"""Points are clamped this many cells from the origin, where a float still tells cells apart."""

_STALE = -1


class GridState(Struct):
    cells: NDArray[Any]
    homes: NDArray[Any]
    offsets: NDArray[Any]


def _cell_type(dimensions: int, neighbours: int, index: np.dtype[Any]) -> np.dtype[Any]:
    return np.dtype(
        [
            ("key", f"S{8 * dimensions}"),
            ("density", "f8"),
            ("lowest", "f8"),
            ("reach", "f8"),
            ("slack", "f4"),
            ("weight", index),
            ("size", index),
            ("neighbours", index, (neighbours,)),
            ("weights", index, (neighbours,)),
        ],
        align=True,
    )


class Grid:
    def __init__(
        self,
        dimensions: int,
        *,
        window: int,
        neighbours: int,
        skip_threshold: float,
        score: Score,
        precision: str = "f8",
        state: GridState | None = None,
    ) -> None:
        self._window = window
        self._neighbours = min(neighbours, window)
        self._skip_threshold = skip_threshold
        self._score = score
        self.computed = 0
        if state is None:
            index = np.min_scalar_type(max(4 * window, 256))
            state = GridState(
                np.empty(0, _cell_type(dimensions, self._neighbours, index)),
                np.empty(0, index),
                np.empty((0, dimensions), precision),
            )
        self._cells = state.cells.copy()
        self._homes = state.homes
        self._offsets = state.offsets

    def __len__(self) -> int:
        return len(self._homes)

    @property
    def occupied(self) -> int:
        return int(np.count_nonzero(self._cells["weight"]))

    def state(self) -> GridState:
        return GridState(self._cells.copy(), self._homes, self._offsets)

    def copy(self) -> "Grid":
        twin = copy.copy(self)
        twin._cells = self._cells.copy()
        return twin

    def slide(self, points: Floats) -> None:
        points = np.minimum(np.maximum(points, -_EDGE), _EDGE)
        corners = np.floor(points)
        arrivals = self._find(corners)
        cells = self._cells
        expired = max(0, len(self._homes) + len(points) - self._window)
        change = np.bincount(arrivals, minlength=len(cells))
        change -= np.bincount(self._homes[:expired], minlength=len(cells))
        self._homes = _shift(self._homes, expired, arrivals)
        self._offsets = _shift(self._offsets, expired, points - corners - 0.5)
        changed = change.nonzero()[0]
        if len(changed):
            self._update(changed, change)

    def _update(self, changed: Ints, change: Ints) -> None:
        cells = self._cells
        weight = cells["weight"] + change
        cells["weight"] = weight
        centres = self._centres()
        distances = Distances(centres)
        slack = cells["slack"] - distances.sum_within(
            cells["reach"], changed, np.abs(change[changed])
        )
        slack[weight == 0] = _STALE
        cells["slack"] = slack
        occupied = weight.nonzero()[0]
        stale = occupied[slack[occupied] < 0]
        self.computed += len(stale)
        size = min(self._neighbours, len(occupied))
        loads = weight.astype(np.float64)
        for block in blocks(len(stale), size * len(centres)):
            rows = stale[block]
            neighbours, reach = distances.nearest(rows, occupied, size)
            weights = loads.take(neighbours)
            gaps = centres.take(neighbours, 1)
            gaps -= centres.take(rows, 1)[:, None]
            cells["density"][rows], cells["lowest"][rows] = density.centre_density(gaps, weights)
            cells["slack"][rows] = np.floor(self._skip_threshold * weights.sum(0))
            cells["size"][rows] = size
            cells["neighbours"][rows, :size] = neighbours.T
            cells["weights"][rows, :size] = weights.T
            cells["reach"][rows] = reach if size < len(occupied) else np.inf
            if size < self._neighbours:
                cells["neighbours"][rows, size:] = rows[:, None]
                cells["weights"][rows, size:] = 0

    def top(self, count: int) -> tuple[Ints, Floats]:
        cells = self._cells
        count = min(count, len(self._homes))
        if not count:
            return np.empty(0, np.int64), np.empty(0)
        width = int(cells["size"].max())
        own = cells["density"].copy()
        norms = np.empty((3, len(cells)))
        for block in blocks(len(cells), width):
            around = own.take(cells["neighbours"][block, :width])
            norms[:, block] = density.norms(around, own[block], cells["size"][block], self._score)
        highest = density.scores(cells["lowest"], norms, self._score) + 1e-6
        ceiling = highest.take(self._homes)
        first = max(0, len(ceiling) - 4 * count - 16)
        bar = np.partition(ceiling, first)[first]
        rows = (ceiling >= bar).nonzero()[0]
        scores = self._scores(rows, norms, width)
        cut = np.partition(scores, -count)[-count]
        if cut < bar:
            rest = ((ceiling >= cut) & (ceiling < bar)).nonzero()[0]
            if len(rest):
                rows = np.concatenate((rows, rest))
                scores = np.concatenate((scores, self._scores(rest, norms, width)))
        keep = (scores >= cut).nonzero()[0]
        best = keep[np.lexsort((rows[keep], -scores[keep]))[:count]]
        return rows[best], scores[best]

    def _scores(self, rows: Ints, norms: Floats, width: int) -> Floats:
        centres = self._centres()
        homes = self._homes.take(rows)
        found = np.empty(len(rows))
        for block in blocks(len(rows), width * len(centres)):
            cells = self._cells.take(homes[block])
            gaps = centres.take(cells["neighbours"][:, :width].T, 1)
            gaps -= centres.take(homes[block], 1)[:, None]
            weights = cells["weights"][:, :width].T.astype(np.float64, order="C")
            offsets = self._offsets.take(rows[block], 0).T.astype(np.float64, order="C")
            found[block] = density.point_density(gaps, weights, offsets)
        return density.scores(found, norms.take(homes, 1), self._score).round(9)

    def _centres(self) -> Floats:
        keys = self._cells["key"].copy()
        return keys.view(">i8").reshape(len(keys), -1).T.astype(np.float64, order="C")

    def _find(self, corners: Floats) -> Ints:
        known = self._cells["key"].copy()
        keys = (corners + _EDGE).astype(">i8", order="C").view(known.dtype).ravel()
        places = known.searchsorted(keys)
        new = keys[known.take(places, mode="clip") != keys] if len(known) else keys
        if not len(new):
            return places
        return self._insert(np.array(sorted(set(new.tolist())), known.dtype), keys).searchsorted(
            keys
        )

    def _insert(self, new: NDArray[Any], wanted: NDArray[Any]) -> NDArray[Any]:
        old = self._cells
        keep = old["weight"] > 0
        occupied = np.count_nonzero(keep)
        if 8 * occupied < 7 * len(old):
            needed = keep.copy()
            needed[old["neighbours"][keep].astype(np.intp).ravel()] = True
            if np.count_nonzero(needed) <= 2 * occupied:
                keep = needed
            else:
                old["slack"] = _STALE
            keep.put(old["key"].searchsorted(wanted), True, mode="clip")
        else:
            keep[:] = True
        kept = keep.nonzero()[0]
        keys = np.concatenate((old["key"][kept], new))
        order = keys.argsort(kind="stable")
        moved = np.empty(len(keys), self._homes.dtype)
        moved[order] = np.arange(len(keys))
        renumber = np.zeros(len(old), self._homes.dtype)
        renumber[kept] = moved[: len(kept)]
        fresh = moved[len(kept) :]
        cells = np.zeros(len(keys), old.dtype)
        raw = f"V{old.itemsize}"
        survivors = old.take(kept)
        survivors["neighbours"] = renumber.take(survivors["neighbours"])
        cells.view(raw)[moved[: len(kept)]] = survivors.view(raw)
        keys = keys.take(order)
        cells["key"] = keys
        cells["slack"][fresh] = _STALE
        self._cells = cells
        self._homes = renumber.take(self._homes)
        return keys


def _shift(window: NDArray[Any], expired: int, arrivals: NDArray[Any]) -> NDArray[Any]:
    return np.concatenate((window[expired:], arrivals), dtype=window.dtype, casting="unsafe")
