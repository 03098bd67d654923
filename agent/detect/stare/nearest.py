"""Exact distances between cells, in blocks, so that no cells × cells matrix ever exists.

Centres are the columns of a (dimensions, cells) array of whole numbers, in sorted order.
Distances are squared.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from agent.model.arrays import Floats, Ints

BLOCK = 1 << 16
"""How many numbers a temporary array holds. Arrays of this size stay in the processor's cache."""

_FEW_CENTRES = 20
"""Up to this many centres, setting up `RankedDistances` costs more time than it saves."""
_WHOLE = (slice(None),)


def blocks(count: int, numbers_each: int) -> tuple[slice, ...]:
    """Slices that cut `count` items of `numbers_each` numbers into runs of about BLOCK."""
    if count * numbers_each <= BLOCK:
        return _WHOLE
    step = max(8, BLOCK // numbers_each)
    return tuple(slice(start, start + step) for start in range(0, count, step))


class PlainDistances:
    """Distances by subtracting centres, which needs no set-up and works at any distance."""

    def __init__(self, centres: Floats) -> None:
        self.centres = centres

    def sum_within(self, reach: Floats, sources: Ints, amounts: Ints) -> NDArray[Any]:
        """For each centre, the sum of the `amounts` of the `sources` within its `reach`."""
        total: Any = 0
        for block in blocks(len(sources), self.centres.size):
            total += amounts[block].dot(self._measure(sources[block], self.centres) <= reach)
        return np.asarray(total)

    def nearest(self, rows: Ints, among: Ints, count: int) -> tuple[Ints, Floats]:
        """The `count` nearest of `among`, a column for each of `rows`, and the furthest's distance.

        Of equally distant centres, the one with the lower index is the nearer.
        """
        targets = self.centres.take(among, 1)
        found, reach = np.empty((count, len(rows)), np.intp), np.empty(len(rows))
        for block in blocks(len(rows), targets.size):
            measured = self._measure(rows[block], targets)
            found[:, block] = measured.argsort(kind="stable")[:, :count].T
            measured.sort()
            reach[block] = measured[:, count - 1]
        return among.take(found), reach

    def _measure(self, rows: Ints, targets: Floats) -> Floats:
        """The squared distance from each centre in `rows` to each of `targets`."""
        gaps = self.centres.take(rows, 1)[:, :, None] - targets[:, None]
        gaps *= gaps
        squares: Floats = np.add.reduce(gaps)
        return squares


class RankedDistances:
    """Has the methods of `PlainDistances`, but needs only one matrix product for each.

    The product gives ranks, `distance × stride + index`. Every term is a whole number that the
    float type holds exactly, so the ranks order the centres by distance, then by index, on any
    machine.
    """

    def __init__(self, local: Floats, norms: Floats, stride: int, kind: type) -> None:
        self.centres = local
        self._stride = stride
        factors: NDArray[Any] = np.empty((2, len(local) + 2, len(norms)), kind)
        factors.fill(1)
        self._from, self._to = factors[0], factors[1]
        self._from[:-2] = local * (-2.0 * stride)
        self._from[-2] = norms
        self._to[:-2] = local
        self._to[-1] = norms + np.arange(len(norms), dtype=np.float64)

    def sum_within(self, reach: Floats, sources: Ints, amounts: Ints) -> NDArray[Any]:
        max_rank = (reach * self._stride + (self._stride - 1)).astype(self._to.dtype)
        loads = amounts.astype(np.float32)
        total: Any = 0
        for block in blocks(len(sources), len(reach)):
            total += loads[block].dot(
                self._from.take(sources[block], 1).T.dot(self._to) <= max_rank
            )
        return np.asarray(total)

    def nearest(self, rows: Ints, among: Ints, count: int) -> tuple[Ints, Floats]:
        targets = self._to.take(among, 1)
        found = np.empty((count, len(rows)), np.int64)
        for block in blocks(len(rows), len(among)):
            ranks = self._from.take(rows[block], 1).T.dot(targets)
            # Positive floats are in the order of their bits, and whole numbers partition faster.
            ranks.view(f"i{ranks.itemsize}").partition(count - 1)
            found[:, block] = ranks[:, :count].T
        reach = (found[-1] // self._stride).astype(np.float64)
        found &= self._stride - 1
        return found, reach


class LineDistances:
    """Has the methods of `PlainDistances`, for one axis, where neighbours are consecutive."""

    def __init__(self, centres: Floats) -> None:
        self.centres = centres
        self._line: Floats = centres[0]

    def sum_within(self, reach: Floats, sources: Ints, amounts: Ints) -> NDArray[Any]:
        places, radius = self._line.take(sources), np.sqrt(reach)
        running = np.zeros(len(sources) + 1, np.float32)
        np.add.accumulate(amounts.astype(np.float32), out=running[1:])
        total = running.take(places.searchsorted(self._line + radius, "right"))
        total -= running.take(places.searchsorted(self._line - radius))
        return total

    def nearest(self, rows: Ints, among: Ints, count: int) -> tuple[Ints, Floats]:
        line, own = self._line.take(among), self._line.take(rows)
        # A run moves up by one for as long as the centre past its end is nearer than its first.
        first = (line[:-count] + line[count:]).searchsorted(own + own)
        radius = np.maximum(own - line.take(first), line[count - 1 :].take(first) - own)
        return among.take(np.arange(count)[:, None] + first), radius * radius


Distances = PlainDistances | RankedDistances | LineDistances


def distances(centres: Floats) -> Distances:
    """The quickest way to measure between these centres that is still exact."""
    dimensions, count = centres.shape
    if dimensions == 1:
        return LineDistances(centres)
    if count <= _FEW_CENTRES:
        return PlainDistances(centres)
    stride = 1 << count.bit_length()
    local = centres - centres[:, count // 2, None]
    norms = np.add.reduce(local * local) * stride
    largest = 4 * norms.item(norms.argmax()) + stride
    if largest >= 2.0**53:
        return PlainDistances(centres)
    return RankedDistances(local, norms, stride, np.float32 if largest < 2.0**24 else np.float64)
