"""A device's recent readings, kept compactly for its charts.

Someone who is woken opens the page a while later. So a fast device's older readings are thinned
instead of dropped, until they reach back SPAN_S.
"""

from array import array
from collections import deque
from math import isfinite, nan

import numpy as np

from agent.model.arrays import Floats, Ints
from agent.model.events import KINDS
from agent.model.views import Row

KEPT_ROWS = 240
MAX_ROWS = 340
UNTHINNED_ROWS = 60
SPAN_S = 2 * 3600.0
MAX_STRIDE = 16
FAR = 4.0
"""Thresholds. Thinning keeps a reading that was this far out, or a STARE outlier, before others."""
_LEAD = 3
"""The distance, the threshold and the flags come before a row's values."""
_EXCEEDS = 1 << len(KINDS)
_FLOAT32_MAX = 3.4e38


class History:
    """Memory: MAX_ROWS readings, at 28 bytes and 4 more a field. It is not stored."""

    def __init__(self, device: str) -> None:
        self.outliers: deque[int] = deque(maxlen=UNTHINNED_ROWS)
        self._device = device
        self._names: list[str] = []
        self._places = array("d")
        """Each row's seq and time."""
        self._numbers = array("f")
        self._stride = 1

    def add(self, row: Row, names: list[str], columns: list[float]) -> None:
        """`names` is a new list whenever the columns have changed."""
        if names is not self._names:
            self._rearrange(names)
        flags = _EXCEEDS if row.exceeds else 0
        for kind in row.incidents:
            flags |= 1 << KINDS.index(kind)
        distance = nan if row.distance is None else row.distance
        self._numbers.fromlist([distance, row.threshold or nan, flags, *columns])
        self._places.fromlist([row.seq, row.time_s])
        if len(self._places) == 2 * MAX_ROWS:
            self._make_room()

    def rows(self) -> list[Row]:
        places, numbers = self._tables()
        return list(map(self._row, places.tolist(), numbers.tolist()))

    def _tables(self) -> tuple[Floats, Floats]:
        places = np.array(self._places).reshape(-1, 2)
        return places, np.array(self._numbers).reshape(-1, _LEAD + len(self._names))

    def _rearrange(self, names: list[str]) -> None:
        _, old = self._tables()
        new = np.full((len(old), _LEAD + len(names)), nan, np.float32)
        new[:, :_LEAD] = old[:, :_LEAD]
        for column, name in enumerate(names):
            if name in self._names:
                new[:, _LEAD + column] = old[:, _LEAD + self._names.index(name)]
        self._names, self._numbers = names, array("f", new.tobytes())

    def _make_room(self) -> None:
        places, numbers = self._tables()
        span_s = abs(places[-1, 1] - places[-KEPT_ROWS, 1])
        if span_s > 2 * SPAN_S:
            self._stride = max(self._stride // 2, 1)
        kept = self._thinned(places[:, 0], numbers)
        if len(kept) > KEPT_ROWS and span_s < SPAN_S and self._stride < MAX_STRIDE:
            self._stride *= 2
            kept = self._thinned(places[:, 0], numbers)
        self._places = array("d", places[kept[-KEPT_ROWS:]].tobytes())
        self._numbers = array("f", numbers[kept[-KEPT_ROWS:]].tobytes())

    def _thinned(self, seqs: Floats, numbers: Floats) -> Ints:
        """One row of each stride, and all of the latest."""
        older = MAX_ROWS - UNTHINNED_ROWS
        weight = np.where(numbers[:, 0] > FAR * numbers[:, 1], numbers[:, 0], 0)
        found = seqs.searchsorted(self.outliers)
        weight[found[seqs[found] == np.array(self.outliers)]] += 1
        strides = seqs[:older] // self._stride
        firsts = np.flatnonzero(np.append(True, strides[1:] != strides[:-1]))
        return np.append(np.lexsort((-weight[:older], strides))[firsts], np.arange(older, MAX_ROWS))

    def _row(self, place: list[float], numbers: list[float]) -> Row:
        distance, threshold, flags, *columns = map(_as_written, numbers)
        bits = int(flags or 0)
        return Row(
            self._device,
            int(place[0]),
            place[1],
            {name: x for name, x in zip(self._names, columns, strict=True) if x is not None},
            distance,
            threshold,
            bool(bits & _EXCEEDS),
            tuple(kind for bit, kind in enumerate(KINDS) if bits >> bit & 1),
        )


def _as_written(number: float) -> float | None:
    """Single precision made 21.7 into 21.7000008, and 1e300 into infinity."""
    if isfinite(number):
        return float(f"{number:.7g}")
    return _FLOAT32_MAX if number > 0 else -_FLOAT32_MAX if number < 0 else None
