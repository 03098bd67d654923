"""Phase 3 of a slide: the strangest points of the window, found without scoring them all.

A bound for each cell drops whole cells, and a closer one for each point drops most of the rest.
Both are true bounds, so the result is that of scoring every point.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from agent.detect.stare import density
from agent.detect.stare.cells import Places, Table, centres
from agent.detect.stare.density import Score
from agent.detect.stare.nearest import blocks
from agent.model.arrays import Floats, Ints

_MARGIN = 1e-4
"""Added to a bound, so that rounding never prunes a point that belongs in the top n."""


class Ranking:
    """The scores of one state of a grid. `offsets` are in `steps` to a cell's side."""

    def __init__(
        self, cells: Table, homes: Places, offsets: NDArray[Any], steps: float, score: Score
    ) -> None:
        self._cells = cells
        self._homes = homes
        self._offsets = offsets
        self._steps = steps
        self._score = score
        self._centres = centres(cells)
        self._surface = cells["surface"].T.astype(np.float64, order="C")
        self._size: int = cells["size"].item(cells["size"].argmax())
        own = self._surface[density.CENTRE]
        # Only a cell that was never occupied has no neighbours.
        sizes = np.maximum(cells["size"].astype(np.float64), 1.0)
        self._norms = np.empty((2, len(cells)))
        for block in blocks(len(cells), self._size):
            around = own.take(cells["neighbours"][block, : self._size])
            self._norms[0, block], self._norms[1, block] = density.norms(
                around, own[block], sizes[block], score
            )

    def top(self, count: int, guess: float) -> tuple[Ints, Floats]:
        """Places in the window and their scores, best first, and of equal scores the older.

        `guess` is a score that the last of them probably beats. It only affects the time taken.
        """
        ceilings = density.to_score(self._surface[density.LOWEST], self._norms, self._score)
        ceilings = (ceilings + _MARGIN).take(self._homes)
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

    def bar(self, score: float) -> Floats:
        """For each cell, the density that has this score."""
        return density.from_score(score, self._norms, self._score)

    def _top_of(self, places: Ints, count: int) -> tuple[Ints, Floats]:
        likely = count + count // 4 + 16
        if len(places) > 2 * likely:
            homes, offsets = self._locate(places)
            lowest = density.at_least(self._surface.take(homes, 1), offsets)
            ceilings = density.to_score(lowest, self._norms.take(homes, 1), self._score)
            order = ceilings.argpartition(-likely)[-likely:]
            found, scores = self._best(places.take(order), count)
            cut = scores.item(-1) - _MARGIN
            if ceilings.item(order[0]) < cut:
                return found, scores
            places = places[ceilings >= cut]
        return self._best(places, count)

    def _best(self, places: Ints, count: int) -> tuple[Ints, Floats]:
        homes, offsets = self._locate(places)
        found = np.empty(len(places))
        for block in blocks(len(places), self._size * len(offsets)):
            cells = self._cells.take(homes[block])
            gaps = self._centres.take(cells["neighbours"][:, : self._size].T, 1)
            gaps -= self._centres.take(homes[block], 1)[:, None]
            weights = cells["weights"][:, : self._size].T.astype(np.float64, order="C")
            surface = self._surface.take(homes[block], 1)
            found[block] = density.at(surface, offsets[:, block], gaps, weights)
        # Mirror images sum the same terms in another order, and must still tie.
        scores = np.rint(density.to_score(found, self._norms.take(homes, 1), self._score) * 1e9)
        best = np.lexsort((places, -scores))[:count]
        return places.take(best), scores.take(best) / 1e9

    def _locate(self, places: Ints) -> tuple[Ints, Floats]:
        offsets = self._offsets.take(places, 1).astype(np.float64)
        offsets *= 1 / self._steps
        return self._homes.take(places).astype(np.intp), offsets
