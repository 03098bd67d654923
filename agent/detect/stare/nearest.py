"""Exact distances between cells, in blocks, so that no cells × cells matrix ever exists.

Centres are the columns of a (dimensions, cells) array of whole numbers. Distances are squared.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from agent.model.arrays import Floats, Ints

BLOCK = 1 << 15
"""The numbers in one temporary array. Blocks of this size stay in the processor's cache."""


def blocks(count: int, numbers_each: int) -> Iterator[slice]:
    """Cut `count` items into runs of about BLOCK numbers."""
    step = max(8, BLOCK // numbers_each)
    return (slice(start, start + step) for start in range(0, count, step))


class Distances:
    """Answers questions about the distances within one set of centres.

    One matrix product gives `distance × stride + index` for many pairs at once. Every term is a
    whole number that the float type holds exactly, so these ranks order the centres by distance,
    then by index, on any machine. Centres too far apart for that are compared axis by axis.
    """

    def __init__(self, centres: Floats) -> None:
        dimensions, count = centres.shape
        self._centres = centres
        self._stride = 1 << count.bit_length()
        local = centres - centres[:, count // 2, None]
        norms = np.einsum("dc,dc->c", local, local) * self._stride
        largest = 4 * norms.max() + self._stride
        self._ranked = largest < 2.0**53
        if self._ranked:
            kind = np.float32 if largest < 2.0**24 else np.float64
            self._from, self._to = np.ones((2, dimensions + 2, count), kind)
            self._from[:-2] = local * (-2 * self._stride)
            self._from[-2] = norms
            self._to[:-2] = local
            self._to[-1] = norms + np.arange(count)

    def sum_within(self, reach: Floats, sources: Ints, amounts: Ints) -> NDArray[Any]:
        """For each centre, the sum of the `amounts` of the `sources` within its `reach`."""
        if self._ranked:
            reach = ((reach + 1) * self._stride - 1).astype(self._to.dtype)
        loads = amounts.astype(np.float32)
        total = np.zeros(len(reach), np.float32)
        for block in blocks(len(sources), len(reach)):
            total += loads[block] @ (self._measure(sources[block], None) <= reach).astype("f4")
        return total

    def nearest(self, rows: Ints, among: Ints, count: int) -> tuple[Ints, Floats]:
        """The `count` nearest of `among`, a column for each of `rows`, and the furthest's distance.

        Of equally distant centres, the one with the lower index is the nearer.
        """
        found = np.empty((count, len(rows)), np.int64)
        reach = np.empty(len(rows))
        for block in blocks(len(rows), len(among)):
            measured = self._measure(rows[block], among)
            if self._ranked:
                if count < len(among):
                    measured.partition(count - 1)
                found[:, block] = measured[:, :count].T
            else:
                order = measured.argsort(kind="stable")[:, :count]
                found[:, block] = among[order.T]
                reach[block] = np.take_along_axis(measured, order[:, -1:], 1)[:, 0]
        if self._ranked:
            reach[:] = found[-1] // self._stride
            found &= self._stride - 1
        return found, reach

    def _measure(self, rows: Ints, among: Ints | None) -> NDArray[Any]:
        if self._ranked:
            targets = self._to if among is None else self._to.take(among, 1)
            return self._from.take(rows, 1).T @ targets
        targets = self._centres if among is None else self._centres.take(among, 1)
        squares = np.zeros((len(rows), targets.shape[1]))
        for sources, axis in zip(self._centres.take(rows, 1), targets, strict=True):
            squares += np.square(sources[:, None] - axis)
        return squares
