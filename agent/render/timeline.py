"""A device's history in bounded memory, at the resolution that a chart can show."""

from array import array

import numpy as np

from agent.model.arrays import Floats
from agent.model.readings import MAX_FIELDS
from agent.model.views import Band, Row

_FINEST_S = 2.0**-10


def extremes(times_s: Floats, values: Floats, width_s: float) -> tuple[Floats, Floats]:
    """The lowest and the highest point in each bucket of `width_s`, in time order."""
    if not len(times_s):
        return times_s, values
    buckets = times_s // width_s
    order = np.lexsort((values, buckets))
    edge = np.diff(buckets[order]) != 0
    kept = np.sort(order[np.append(True, edge) | np.append(edge, True)])
    kept = kept[np.argsort(times_s[kept], kind="stable")]
    return times_s[kept], values[kept]


def bucket_width_s(span_s: float, buckets: int) -> float:
    """A power of two, so that a wider bucket is made of whole narrower ones."""
    return float(2 ** np.ceil(np.log2(max(span_s / buckets, _FINEST_S))))


class Series:
    """Points in any order of time, thinned to their extremes so that no spike is averaged away.

    It holds at most 3 × `buckets` points of 16 bytes.
    """

    __slots__ = ("_buckets", "_times_s", "_values")

    def __init__(self, buckets: int) -> None:
        self._buckets = buckets
        self._times_s = array("d")
        self._values = array("d")

    def add(self, time_s: float, value: float) -> None:
        self._times_s.append(time_s)
        self._values.append(value)
        if len(self._values) >= 3 * self._buckets:
            self.thin(self._buckets)

    def thin(self, buckets: int) -> None:
        self._buckets = buckets
        if len(self._values) > 2 * buckets:
            times_s, values = self.points()
            kept = extremes(times_s, values, bucket_width_s(float(np.ptp(times_s)), buckets))
            self._times_s, self._values = (array("d", part.tobytes()) for part in kept)

    def points(self) -> tuple[Floats, Floats]:
        return np.array(self._times_s), np.array(self._values)


class Timeline:
    """What the charts of one device are drawn from: at most 2 × MAX_FIELDS + 3 series."""

    def __init__(self, buckets: int) -> None:
        self._buckets = buckets
        self.fields: dict[str, Series] = {}
        self.bands: dict[str, Series] = {}
        """Both edges of a field's usual range, so that thinning leaves their envelope."""
        self.distance = Series(buckets)
        """As a multiple of the threshold."""
        self.outliers = Series(buckets)
        self.seqs = Series(buckets)

    @property
    def series_count(self) -> int:
        return 2 * len(self.fields) + 3

    def add(self, row: Row) -> None:
        time_s = row.time_s
        self.seqs.add(time_s, row.seq)
        if row.distance is not None and row.threshold:
            self.distance.add(time_s, row.distance / row.threshold)
        for name, value in row.values.items():
            if name not in self.fields:
                if len(self.fields) == MAX_FIELDS:
                    continue
                self.fields[name] = Series(self._buckets)
                self.bands[name] = Series(self._buckets)
            self.fields[name].add(time_s, value)

    def add_bands(self, time_s: float, bands: dict[str, Band]) -> None:
        for name in bands.keys() & self.bands.keys():
            for edge in bands[name]:
                self.bands[name].add(time_s, edge)

    def add_outlier(self, seq: int) -> None:
        # Thinning keeps each bucket's first and last reading, so the nearest is in the right one.
        times_s, seqs = self.seqs.points()
        if len(seqs):
            self.outliers.add(times_s[np.abs(seqs - seq).argmin()], 0)

    def thin(self, buckets: int) -> None:
        self._buckets = buckets
        own = (self.distance, self.outliers, self.seqs)
        for series in (*self.fields.values(), *self.bands.values(), *own):
            series.thin(buckets)
