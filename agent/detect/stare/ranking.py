"""Phase 3 of a slide: the strangest points of the window, found without scoring them all.

A *ceiling* is an upper bound of a score. A ceiling for each cell rules out whole cells, and a
closer one for each point rules out most of the rest. Both are true bounds, so the result is that of
scoring every point. The *cut* is the lowest score in a top n.
"""

from operator import itemgetter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from agent.detect.stare import density
from agent.detect.stare.cells import Places, Table
from agent.detect.stare.density import Score
from agent.detect.stare.nearest import blocks
from agent.model.arrays import Floats, Ints

Top = list[tuple[int, float]]
"""Places in the window with their scores: the best first, and of equal scores the older."""

_MARGIN = {4: 1e-4, 8: 1e-8}
"""Added to a ceiling, so that rounding never rules out a point of the top n. The key is the bytes
in a stored density."""

_SPARE_KERNELS = 800
"""Evaluating this many kernels takes as long as the NumPy calls of one more round of pruning."""


class Ranking:
    """Scores a grid's points as its window moves, until a cell is added or computed again.

    `homes` is each point's cell. `offsets` is its place in that cell, in units of which `steps`
    make a cell's side.
    """

    def __init__(self, cells: Table, centres: Floats, steps: float, score: Score) -> None:
        self._cells = cells
        self._steps = steps
        self._score = score
        self._margin = _MARGIN[cells.dtype["entry_density"].itemsize]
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
        self._last: Top = []
        self._arrived = self._expired = 0
        """How many points have come and gone since the last `top`."""

    def move(self, arrived: int, expired: int) -> None:
        """Count the points that a slide has added to the window and removed from it."""
        self._arrived += arrived
        self._expired += expired

    def top(self, homes: Places, offsets: NDArray[Any], count: int, guess: float) -> Top:
        """The `count` strangest points. `guess` is a score just below the likely cut.

        A bad guess costs time, but does not change the result.
        """
        self._homes, self._offsets = homes, offsets
        self._last = self._update_last(count) or self._search(count, guess)
        self._arrived = self._expired = 0
        return self._last

    def entry_densities(self, score: float) -> Floats:
        """For each cell, the density that has this score."""
        return density.from_score(score, self._norms, self._score)

    def _update_last(self, count: int) -> Top | None:
        """The previous top n, updated with the new points; None if too few of it are left."""
        expired = self._expired
        found = [(place - expired, score) for place, score in self._last if place >= expired]
        if len(found) < count:
            return None
        del found[count:]
        if (candidates := self._new_candidates(found[-1][1])) is None:
            return found
        return sorted(
            found + self._score_and_rank(candidates, count), key=itemgetter(1), reverse=True
        )[:count]

    def _new_candidates(self, cut: float) -> Ints | None:
        """The places of the new points that may reach `cut`, or None if none of them may."""
        first = len(self._homes) - self._arrived
        if self._arrived == 1:
            return np.array([first]) if self._may_reach(first, cut) else None
        candidates = (self._ceilings.take(self._homes[first:]) >= cut).nonzero()[0] + first
        if len(candidates):
            candidates = candidates[self._close_ceilings(candidates) >= cut]
        return candidates if len(candidates) else None

    def _may_reach(self, place: int, cut: float) -> bool:
        """Whether both ceilings of a point reach `cut`. For one point, NumPy is slower."""
        home = self._homes.item(place)
        if self._ceilings.item(home) < cut:
            return False
        offsets = [offset / self._steps for offset in self._offsets[:, place].tolist()]
        lowest: Any = density.one_at_least(self._surface[:, home].tolist(), offsets)
        ceiling = density.to_score(lowest, self._norms[:, home], self._score) + self._margin
        return bool(ceiling >= cut)

    def _search(self, count: int, guess: float) -> Top:
        """The top n of the whole window.

        It ranks the points whose cell's ceiling reaches `guess`, and looks further if the cut that
        they give is lower than that.
        """
        ceilings = self._ceilings.take(self._homes)
        places = (ceilings >= guess).nonzero()[0]
        if len(places) < count:
            guess = np.partition(ceilings, -count).item(-count)
            places = (ceilings >= guess).nonzero()[0]
        found = self._top_of(places, count)
        if (cut := found[-1][1]) < guess:
            wider = (ceilings >= cut).nonzero()[0]
            if len(wider) > len(places):
                return self._top_of(wider, count)
        return found

    def _top_of(self, places: Ints, count: int) -> Top:
        """The top n among these places. Of many, the highest ceilings are scored first."""
        likely = count + count // 8 + _SPARE_KERNELS // (self._size * len(self._offsets)) + 2
        if len(places) > 2 * likely - count:
            ceilings = self._close_ceilings(places)
            order = ceilings.argpartition(-likely)[-likely:]
            found = self._score_and_rank(places.take(order), count)
            if ceilings.item(order.item(0)) < (cut := found[-1][1]):
                return found
            places = places[ceilings >= cut]
        return self._score_and_rank(places, count)

    def _close_ceilings(self, places: Ints) -> Floats:
        """Each point's own ceiling, which is closer to its score than its cell's."""
        homes, offsets = self._locate(places)
        lowest = density.at_least(self._surface.take(homes, 1), offsets)
        return density.to_score(lowest, self._norms.take(homes, 1), self._score) + self._margin

    def _score_and_rank(self, places: Ints, count: int) -> Top:
        """Score every one of these places exactly, to 9 decimals, and return the best `count`."""
        homes, offsets = self._locate(places)
        found, size = np.empty(len(places)), self._size
        for block in blocks(len(places), size * len(offsets)):
            cells = self._cells.take(homes[block])
            gaps = self._centres.take(cells["neighbours"][:, :size].T, 1)
            gaps -= self._centres.take(homes[block], 1)[:, None]
            weights = cells["weights"][:, :size].T.astype(np.float64, order="C")
            surface = self._surface.take(homes[block], 1)
            found[block] = density.at(surface, offsets[:, block], gaps, weights)
        # Points that mirror each other sum the same terms in another order. Rounding lets them tie.
        scores = np.rint(density.to_score(found, self._norms.take(homes, 1), self._score) * 1e9)
        best = np.lexsort((places, -scores))[:count]
        return list(
            zip(places.take(best).tolist(), (scores.take(best) / 1e9).tolist(), strict=True)
        )

    def _locate(self, places: Ints) -> tuple[Ints, Floats]:
        """The cell of each of these points, and its offset from the centre in cell sides."""
        homes, offsets = self._homes.take(places), self._offsets.take(places, 1)
        return homes.astype(np.intp, copy=False), offsets * (1 / self._steps)
