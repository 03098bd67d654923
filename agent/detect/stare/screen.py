"""Checks a slow sensor's readings against a grid in plain Python, one at a time.

It answers as `Grid.could_enter` does after `fill` and `Frame.locate`. Those make some forty NumPy
calls, which for one reading take ten times as long.
"""

from collections.abc import Sequence
from functools import lru_cache
from itertools import starmap
from math import floor, hypot
from struct import Struct
from typing import Any

from agent.detect.stare.cells import EDGE, Table
from agent.detect.stare.density import BENDS, CENTRE
from agent.detect.stare.frame import MAX_AXES, Frame

_EDGE = int(EDGE[4])
_FIELD = Struct("2i4d")
"""Packed, a field's numbers take a quarter of the memory that a tuple of them would."""


class Screen:
    """Valid until the compact grid that has these `cells` moves."""

    def __init__(self, frame: Frame, cells: Table, max_weight: int, held: list[float]) -> None:
        """`held` is the last value of each of the frame's fields."""
        self._frame = frame
        self._cells: Any = cells
        self._max_weight = max_weight
        self._held = held
        rows = frame.fields.columns, frame.least, frame.most, frame.origin, frame.axes.diagonal()
        numbers = zip(range(len(held)), *(row.ravel().tolist() for row in rows), strict=True)
        self._fields = b"".join(starmap(_FIELD.pack, numbers))
        self._turned = len(held) > MAX_AXES
        self._row_bytes, self._end = cells.itemsize, cells.nbytes
        self._row = _row_format(min(len(held), MAX_AXES), cells.dtype["weight"].char)

    def could_enter(self, values: Sequence[float]) -> bool:
        """`values` has every column, with NaN for what is not fresh."""
        held, turned, point = self._held, self._turned, []
        for field, column, least, most, origin, scale in _FIELD.iter_unpack(self._fields):
            value = values[column]
            if not least <= value <= most:
                value = self._stand_in(field, value, least, most)
            held[field] = value
            point.append(value - origin if turned else (value - origin) * scale)
        if turned:
            point = self._frame.axes.dot(point).tolist()
            point[MAX_AXES - 1 :] = [hypot(*point[MAX_AXES - 1 :])]

        code, axes = 0, len(point)
        for x in point:
            code = code << 32 | floor(x) + _EDGE
        key = code.to_bytes(4 * axes)
        start = int(self._cells["key"].searchsorted(key)) * self._row_bytes
        if start == self._end:
            return True
        row = self._row.unpack_from(self._cells, start)
        weight = row[-1]
        if row[0] != key or not weight:
            return True
        if weight > self._max_weight:
            return False
        bound = row[1 + CENTRE]
        for bend, x in enumerate(point, 1 + BENDS):
            offset = x % 1 - 0.5
            bound += (row[bend] * offset + row[bend + axes]) * offset
        return bool(bound <= row[-2])

    def _stand_in(self, field: int, value: float, least: float, most: float) -> float:
        if value != value:
            fields = self._frame.fields
            value = min(max(self._held[field], fields.low.item(field)), fields.high.item(field))
        return min(max(value, least), most)


@lru_cache(maxsize=16)
def _row_format(axes: int, weight: str) -> Struct:
    """A cell's key, surface, bar and weight, as `cell_type` lays them out."""
    return Struct(f"{4 * axes}s0d8x{BENDS + 2 * axes}ff4x{weight}")
