"""Checks a slow sensor's readings against a grid in plain Python, one at a time.

It answers as `Grid.could_enter` does after `fill` and `Frame.locate`. Those make some forty NumPy
calls, which for one reading take ten times as long.
"""

from array import array
from collections.abc import Sequence
from functools import lru_cache
from itertools import count
from math import floor, hypot
from operator import le, mul, sub
from struct import Struct
from typing import Any

import numpy as np

from agent.detect.stare.cells import EDGE, Table
from agent.detect.stare.density import BENDS, one_at_least
from agent.detect.stare.frame import MAX_AXES, Frame

_EDGE = int(EDGE[4])


class Screen:
    """For one frame. `follow` its compact grid each time that has moved."""

    def __init__(self, frame: Frame) -> None:
        self._frame = frame
        columns = frame.fields.columns.tolist()
        self._columns = None if columns == list(range(len(columns))) else columns
        rows = frame.least, frame.most, frame.origin, frame.axes.diagonal()
        self._least, self._most, self._origin, self._scales = (array("d", r.flat) for r in rows)
        self._key_bytes = 4 * min(len(columns), MAX_AXES)

    def follow(self, cells: Table, max_weight: int, held: Sequence[float]) -> None:
        """`held` is the last value of each of the frame's fields."""
        self._cells: Any = cells
        self._keys = cells["key"].tobytes()
        self._row = _row_format(self._key_bytes // 4, cells.dtype)
        self._max_weight = max_weight
        self._held = held

    def could_enter(self, values: Sequence[float]) -> bool:
        """`values` starts with every column, and has NaN for what is not fresh."""
        if self._columns:
            values = [values[column] for column in self._columns]
        if not (all(map(le, self._least, values)) and all(map(le, values, self._most))):
            values = list(map(self._stand_in, values, self._held, self._least, self._most, count()))
        self._held = values
        gaps = map(sub, values, self._origin)
        if len(self._origin) > MAX_AXES:
            point = self._frame.axes.dot(list(gaps)).tolist()
            point[MAX_AXES - 1 :] = [hypot(*point[MAX_AXES - 1 :])]
        else:
            point = list(map(mul, gaps, self._scales))

        code, offsets, width = 0, [], self._key_bytes
        for x in point:
            corner = floor(x)
            code = code << 32 | corner + _EDGE
            offsets.append(x - corner - 0.5)
        key = code.to_bytes(width)
        start = self._keys.find(key)
        while start > 0 and start % width:  # the end of one key and the start of the next
            start = self._keys.find(key, start + 1)
        if start < 0:
            return True
        row = self._row.unpack_from(self._cells, start // width * self._cells.itemsize)
        weight = row[-1]
        if not 0 < weight <= self._max_weight:
            return not weight
        return bool(one_at_least(row, offsets) <= row[-2])

    def _stand_in(self, value: float, held: float, least: float, most: float, field: int) -> float:
        """For a value that may be missing, or too far out."""
        if value != value:
            fields = self._frame.fields
            value = min(max(held, fields.low.item(field)), fields.high.item(field))
        return least if value < least else most if value > most else value


@lru_cache(maxsize=16)
def _row_format(axes: int, cell: np.dtype[np.void]) -> Struct:
    """A cell's surface, bar and weight, as `cell_type` lays them out."""
    return Struct(f"{4 * axes}x0d8x{BENDS + 2 * axes}ff4x{cell['weight'].char}")
