"""Phase 3 of a slide: the strangest points of the window, found without scoring them all.

A bound for each cell drops whole cells, and a closer one for each point drops most of the rest.
Both are true bounds, so the result is that of scoring every point.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from agent.detect.stare import density
from agent.detect.stare.cells import Places, Table
from agent.detect.stare.density import Score
from agent.detect.stare.nearest import blocks
from agent.model.arrays import Floats, Ints

_MARGIN = {4: 1e-4, 8: 1e-8}
"""Added to a bound, so that rounding never prunes a point of the top n; by a density's bytes."""


_SPARE_KERNELS = 800
"""Evaluating this many kernels takes as long as the NumPy calls of one more round of pruning."""


class Ranking:
    """The scores under one state of a grid's cells, while its window may move on.

    `homes` is each point's cell, and `offsets` its place there, in `steps` to a cell's side.
    """

    def __init__(self, cells: Table, centres: Floats, steps: float, score: Score) -> None:
        self._cells = cells
        self._steps = steps
        self._score = score
        self._margin = _MARGIN[cells.dtype["bar"].itemsize]
        self._centres = centres
        self._surface = cells["surface"].T.astype(np.float64, order="C")
        # Only a cell that was never occupied has no neighbours.
        sizes = np.maximum(cells["size"].astype(np.float64), 1.0)
        self._size = int(sizes.item(sizes.argmax()))
        own = self._surface[density.CENTRE]
        self._norms = np.empty((2, len(cells)))
        for block in blocks(len(cells), self._size):
            around = own.take(cells["neighbours"][block, : self._size])
            self._norms[0, block], self._norms[1, block] = density.norms(
                around, own[block], sizes[block], score
            )
        self._ceilings = density.to_score(self._surface[density.LOWEST], self._norms, score)
        self._ceilings += self._margin
        self._last = np.empty(0, np.int64), np.empty(0)
        self._arrived = self._expired = 0
        """How many points have come and gone since the last `top`."""

    def move(self, arrived: int, expired: int) -> None:
        self._arrived += arrived
        self._expired += expired

    def top(
        self, homes: Places, offsets: NDArray[Any], count: int, guess: float
    ) -> tuple[Ints, Floats]:
        """Places in the window and their scores, best first, and of equal scores the older.

        `guess` is a score that the last of them probably beats. It only affects the time taken.
        """
        self._homes, self._offsets = homes, offsets
        self._last = self._follow(count) or self._search(count, guess)
        self._arrived = self._expired = 0
        return self._last

    def bar(self, score: float) -> Floats:
        """For each cell, the density that has this score."""
        return density.from_score(score, self._norms, self._score)

    def _follow(self, count: int) -> tuple[Ints, Floats] | None:
        """From the last answer and the points since, unless too much of it has expired."""
        places, scores = self._last
        if len(places) < count:
            return None
        places = places - self._expired
        if places.item(places.argmin()) < 0:
            places, scores = places[places >= 0], scores[places >= 0]
            if len(places) < count:
                return None
        first, cut = len(self._homes) - self._arrived, scores.item(count - 1)
        ceilings = self._ceilings.take(self._homes[first:])
        if not self._arrived or ceilings.item(ceilings.argmax()) < cut:
            return places[:count], scores[:count]
        rivals = (ceilings >= cut).nonzero()[0] + first
        rivals = rivals[self._close_ceilings(rivals) >= cut]
        if not len(rivals):
            return places[:count], scores[:count]
        new_places, new_scores = self._best(rivals, count)
        places, scores = np.concatenate((places, new_places)), np.concatenate((scores, new_scores))
        best = (-scores).argsort(kind="stable")[:count]
        return places.take(best), scores.take(best)

    def _search(self, count: int, guess: float) -> tuple[Ints, Floats]:
        ceilings = self._ceilings.take(self._homes)
        places = (ceilings >= guess).nonzero()[0]
        if len(places) < count:
            guess = np.partition(ceilings, -count).item(-count)
            places = (ceilings >= guess).nonzero()[0]
        found, scores = self._top_of(places, count)
        if scores[-1] < guess:
            wider = (ceilings >= scores[-1]).nonzero()[0]
            if len(wider) > len(places):
                return self._top_of(wider, count)
        return found, scores

    def _top_of(self, places: Ints, count: int) -> tuple[Ints, Floats]:
        likely = count + count // 8 + _SPARE_KERNELS // (self._size * len(self._offsets)) + 2
        if len(places) > 2 * likely - count:
            ceilings = self._close_ceilings(places)
            order = ceilings.argpartition(-likely)[-likely:]
            found, scores = self._best(places.take(order), count)
            cut = scores.item(-1)
            if ceilings.item(order[0]) < cut:
                return found, scores
            places = places[ceilings >= cut]
        return self._best(places, count)

    def _close_ceilings(self, places: Ints) -> Floats:
        homes, offsets = self._locate(places)
        lowest = density.at_least(self._surface.take(homes, 1), offsets)
        return density.to_score(lowest, self._norms.take(homes, 1), self._score) + self._margin

    def _best(self, places: Ints, count: int) -> tuple[Ints, Floats]:
        homes, offsets = self._locate(places)
        found, size = np.empty(len(places)), self._size
        for block in blocks(len(places), size * len(offsets)):
            cells = self._cells.take(homes[block])
            gaps = self._centres.take(cells["neighbours"][:, :size].T, 1)
            gaps -= self._centres.take(homes[block], 1)[:, None]
            weights = cells["weights"][:, :size].T.astype(np.float64, order="C")
            surface = self._surface.take(homes[block], 1)
            found[block] = density.at(surface, offsets[:, block], gaps, weights)
        # Mirror images sum the same terms in another order, and must still tie.
        scores = np.rint(density.to_score(found, self._norms.take(homes, 1), self._score) * 1e9)
        best = np.lexsort((places, -scores))[:count]
        return places.take(best), scores.take(best) / 1e9

    def _locate(self, places: Ints) -> tuple[Ints, Floats]:
        homes, offsets = self._homes.take(places), self._offsets.take(places, 1)
        return homes.astype(np.intp, copy=False), offsets * (1 / self._steps)
