"""One device's single readings, collected for its charts in bounded memory."""

import copy
from collections.abc import Container, Iterable, Mapping

import numpy as np

from agent.model.readings import MAX_FIELDS
from agent.model.views import Band, Row
from agent.web.charts.curves import Curve, Points, Ribbon, between
from agent.web.charts.thinning import GapFinder, ThinnedPoints

MAX_CURVES = 2 * MAX_FIELDS
"""A counter has two: as it was sent, and its rate."""


class FieldTimeline:
    """A field's values and the two edges of its usual range."""

    __slots__ = ("highs", "lows", "pauses", "values")

    def __init__(self, buckets: int) -> None:
        self.values, self.lows, self.highs = (ThinnedPoints(buckets) for _ in range(3))
        self.pauses = GapFinder()

    def add(self, time_s: float, value: float) -> None:
        self.values.add(time_s, value)
        self.pauses.add(time_s)

    def add_band(self, time_s: float, band: Band) -> None:
        self.lows.add(time_s, band[0])
        self.highs.add(time_s, band[1])

    def excerpt(self, start_s: float, buckets: int) -> "FieldTimeline":
        """A copy from `start_s` on, which is then thinned by its own, shorter length."""
        part = FieldTimeline(buckets)
        part.values, part.lows, part.highs = (
            ThinnedPoints(buckets, each.points(start_s))
            for each in (self.values, self.lows, self.highs)
        )
        part.pauses = copy.copy(self.pauses)
        return part

    def thin(self, buckets: int) -> None:
        for each in (self.values, self.lows, self.highs):
            each.thin(buckets)

    def curve(self, start_s: float, end_s: float) -> Curve:
        line = self.values.points(start_s, end_s)
        times_s = line.times_s
        if not len(times_s):
            return Curve(line=line, gaps=[(start_s, end_s)])
        # Readings that were uploaded late may have filled a gap.
        gaps = [
            (a, b)
            for a, b in self.pauses.gaps(end_s)
            if b > start_s and a < end_s and not ((a < times_s) & (times_s < b)).any()
        ]
        lows, highs = self.lows.points(end_s=end_s), self.highs.points(end_s=end_s)
        usual = None
        if len(lows.times_s):
            spans = between(gaps, max(times_s[0], lows.times_s[0]), times_s[-1])
            usual = Ribbon(lows, highs, spans)
        return Curve(line=line, gaps=gaps, usual=usual)


class DeviceTimeline:
    def __init__(
        self, buckets: int, rows: Iterable[Row] = (), only: Container[str] | None = None
    ) -> None:
        """`only` names the fields to collect, if not all."""
        self._buckets, self._only = buckets, only
        self.fields: dict[str, FieldTimeline] = {}
        self.distance = FieldTimeline(buckets)
        """As a multiple of the threshold."""
        self._outliers = ThinnedPoints(buckets)
        self._seqs = ThinnedPoints(buckets)
        self.first_s, self.last_s = np.inf, -np.inf
        for row in rows:
            self.add(row)

    @property
    def series_count(self) -> int:
        """How many ThinnedPoints it fills."""
        return 3 * len(self.fields) + 3

    def add(self, row: Row) -> None:
        time_s = row.time_s
        self.first_s, self.last_s = min(self.first_s, time_s), max(self.last_s, time_s)
        self._seqs.add(time_s, row.seq)
        if row.distance is not None and row.threshold:
            self.distance.add(time_s, row.distance / row.threshold)
        for name, value in (row.values | row.totals if row.totals else row.values).items():
            if name not in self.fields:
                wanted = self._only is None or name in self._only
                if not wanted or len(self.fields) == MAX_CURVES:
                    continue
                self.fields[name] = FieldTimeline(self._buckets)
            self.fields[name].add(time_s, value)

    def add_bands(self, time_s: float, bands: Mapping[str, Band]) -> None:
        for name in bands.keys() & self.fields.keys():
            self.fields[name].add_band(time_s, bands[name])

    def add_outlier(self, seq: int) -> None:
        # Thinning keeps each bucket's first and last reading, so the nearest is in the right one.
        times_s, seqs = self._seqs.points()
        if len(seqs) and seq >= seqs.min():
            self._outliers.add(times_s[np.abs(seqs - seq).argmin()], 0)

    def outliers(self, start_s: float, end_s: float) -> Points:
        return self._outliers.points(start_s, end_s)

    def thin(self, buckets: int) -> None:
        self._buckets = buckets
        for each in (*self.fields.values(), self.distance):
            each.thin(buckets)
        self._outliers.thin(buckets)
        self._seqs.thin(buckets)
