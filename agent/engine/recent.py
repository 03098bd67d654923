"""A device's recent readings, kept compactly for its charts.

Someone who is woken opens the page a while later. So a fast device's older readings are thinned
instead of dropped, until they reach back SPAN_S.
"""

from array import array
from math import isfinite, nan

import numpy as np
from numpy.typing import NDArray

from agent.model.arrays import Ints
from agent.model.events import KINDS
from agent.model.views import Row

MAX_ROWS = 170
"""When the table has this many rows, it is cut or thinned to KEPT_ROWS."""
KEPT_ROWS = 120
UNTHINNED_ROWS = 40
"""This many of the latest readings are never thinned."""
SPAN_S = 2 * 3600.0
MAX_STRIDE = 64
"""Thinning keeps one reading of every `stride` in a row. The stride doubles up to this."""
FAR = 4.0
"""Of each stride, thinning prefers a STARE outlier, or a reading whose distance was over this many
times the threshold."""
_SEQ, _TIME, _DISTANCE, _THRESHOLD, _FLAGS, _VALUES = range(6)
_BITS = {kind: 1 << place for place, kind in enumerate(KINDS)}
_EXCEEDS = 1 << len(KINDS)
_FLOAT32_MAX = 3.4e38


class RecentReadings:
    """A table of one device's latest scored readings, a row for each.

    Memory: MAX_ROWS readings, at 20 bytes and 4 more a field. It is not stored.
    """

    def __init__(self, device: str) -> None:
        self.outliers = array("q")
        """The `seq` of the latest readings that entered STARE's top n."""
        self.device = device
        self._names: list[str] = []
        self._numbers = array("f")
        """The table, row after row. It has its full size from the start, because growing it
        would leave holes all over the heap."""
        self._seq, self._time_s = 0, 0.0
        """The table's `seq` and time columns count from these, to fit in single precision."""
        self._used = 0
        self._stride = 1

    def add(self, row: Row) -> None:
        values = row.values
        if list(values) != self._names:
            if new := [name for name in values if name not in self._names]:
                self._rearrange(self._names + new, row.seq, row.time_s)
            values = {name: values.get(name, nan) for name in self._names}
        if not row.values:
            return
        flags = _EXCEEDS if row.exceeds else 0
        for kind in row.incidents:
            flags |= _BITS[kind]
        distance = nan if row.distance is None else row.distance
        seq, time_s = row.seq - self._seq, row.time_s - self._time_s
        numbers = array("f", [seq, time_s, distance, row.threshold or nan, flags, *values.values()])
        start = self._used
        self._used = end = start + len(numbers)
        self._numbers[start:end] = numbers
        if end == len(self._numbers):
            self._make_room(row)

    def drop(self, name: str) -> None:
        if name in self._names:
            self._rearrange([each for each in self._names if each != name], self._seq, self._time_s)

    def forget_distances(self) -> None:
        """Erase the readings' scores, because the models that gave them have been dropped."""
        self._table()[:, _DISTANCE:_FLAGS] = nan
        flags = self._table()[:, _FLAGS]
        flags %= _EXCEEDS
        del self.outliers[:]

    def mark_outlier(self, seq: int) -> None:
        self.outliers.append(seq)
        del self.outliers[:-UNTHINNED_ROWS]

    def rows(self) -> list[Row]:
        return list(map(self._row, self._table().tolist()))

    def _table(self) -> NDArray[np.float32]:
        width = _VALUES + len(self._names)
        return np.frombuffer(self._numbers, np.float32)[: self._used].reshape(-1, width)

    def _keep(self, table: NDArray[np.float32], seq: int, time_s: float) -> None:
        """Replace the table by these rows, counted from this `seq` and this time."""
        table[:, :_DISTANCE] -= (seq - self._seq, time_s - self._time_s)
        self._seq, self._time_s = seq, time_s
        self._used = table.size
        self._numbers[: table.size] = array("f", table.tobytes())

    def _rearrange(self, names: list[str], seq: int, time_s: float) -> None:
        """Give the table a column for each of these fields, and no others."""
        old = self._table()
        new = np.full((len(old), _VALUES + len(names)), nan, np.float32)
        new[:, :_VALUES] = old[:, :_VALUES]
        for column, name in enumerate(names):
            if name in self._names:
                new[:, _VALUES + column] = old[:, _VALUES + self._names.index(name)]
        self._names, self._numbers = names, array("f", [0]) * (MAX_ROWS * new.shape[1])
        self._keep(new, seq, time_s)

    def _make_room(self, latest: Row) -> None:
        table = self._table()
        span_s = abs(table.item(-1, _TIME) - table.item(-KEPT_ROWS, _TIME))
        if span_s > 2 * SPAN_S:
            self._stride = max(self._stride // 2, 1)
        if self._stride == 1 and span_s >= SPAN_S * 0.99:
            self._keep(table[-KEPT_ROWS:].copy(), latest.seq, latest.time_s)
            return
        kept = self._thinned(table)
        if len(kept) > KEPT_ROWS and span_s < SPAN_S and self._stride < MAX_STRIDE:
            self._stride *= 2
            kept = self._thinned(table)
        self._keep(table.take(kept[-KEPT_ROWS:], 0), latest.seq, latest.time_s)

    def _thinned(self, table: NDArray[np.float32]) -> Ints:
        """The indexes of the rows to keep: one of each stride, and all of the latest."""
        older = MAX_ROWS - UNTHINNED_ROWS
        seqs = table[:older, _SEQ].astype(np.int64) + self._seq
        distances = table[:older, _DISTANCE]
        weight = np.where(distances > FAR * table[:older, _THRESHOLD], distances, 0)
        outliers = np.array(self.outliers)
        found = seqs.searchsorted(outliers)
        weight[found[seqs.take(found, mode="clip") == outliers]] += 1
        strides = seqs // self._stride
        kept = np.ones(MAX_ROWS, np.bool_)
        kept[np.lexsort((-weight, strides))[1:]] = strides[1:] != strides[:-1]
        return kept.nonzero()[0]

    def _row(self, numbers: list[float]) -> Row:
        distance, threshold, _, *columns = map(_as_written, numbers[_DISTANCE:])
        flags = int(numbers[_FLAGS])
        return Row(
            self.device,
            self._seq + int(numbers[_SEQ]),
            self._time_s + numbers[_TIME],
            {name: x for name, x in zip(self._names, columns, strict=True) if x is not None},
            distance,
            threshold,
            bool(flags & _EXCEEDS),
            tuple(kind for kind, bit in _BITS.items() if flags & bit),
        )


def _as_written(number: float) -> float | None:
    """Undo single precision, which made 21.7 into 21.7000008 and 1e300 into infinity."""
    if isfinite(number):
        return float(f"{number:.7g}")
    return _FLOAT32_MAX if number > 0 else -_FLOAT32_MAX if number < 0 else None
