"""One device's single readings, collected for its charts in bounded memory.

Time is cut into `buckets` equal stretches. Of older readings only the lowest and the highest in
each are kept, which is all that a chart of that resolution can show.
"""

import copy
import heapq
from array import array
from collections.abc import Container, Iterable, Mapping
from math import inf

import numpy as np

from agent.model.readings import MAX_FIELDS
from agent.model.views import Band, Row
from agent.web.charts.curves import Curve, Points, Ribbon, Span, between, bucket_width_s, extremes

MAX_CURVES = 2 * MAX_FIELDS
"""The most curves of a device. A counter has two: its value as it was sent, and its rate."""

MAX_GAPS = 100
"""The most gaps kept for a field. Past this, the shortest is forgotten."""
GAP_INTERVALS = 5
"""A pause is a gap if it lasts this many of the usual intervals."""


class DeviceTimeline:
    """A device's fields, its distance from normal and STARE's outliers, over time."""

    def __init__(
        self, buckets: int, rows: Iterable[Row] = (), only: Container[str] | None = None
    ) -> None:
        """`only` names the fields to collect, if not all."""
        self._buckets, self._only = buckets, only
        self.fields: dict[str, FieldTimeline] = {}
        self.distance = FieldTimeline(buckets)
        """Each reading's distance from normal, as a multiple of the threshold."""
        self._outliers = ThinnedPoints(buckets)
        self._seqs = ThinnedPoints(buckets)
        """The readings' sequence numbers over time, to find when an outlier was read."""
        self.first_s, self.last_s = np.inf, -np.inf
        for row in rows:
            self.add(row)

    @property
    def point_sets(self) -> int:
        """How many ThinnedPoints it fills: three for each field, and three for the device."""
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
        """Add each field's usual range, as it is at this time."""
        for name in bands.keys() & self.fields.keys():
            self.fields[name].add_band(time_s, bands[name])

    def add_outlier(self, seq: int) -> None:
        """Mark the reading with this sequence number as one of STARE's outliers."""
        # Thinning keeps each bucket's lowest and highest sequence number, so the nearest one that
        # is left lies in the outlier's own bucket.
        times_s, seqs = self._seqs.points()
        if len(seqs) and seq >= seqs.min():
            self._outliers.add(times_s[np.abs(seqs - seq).argmin()], 0)

    def outliers(self, start_s: float, end_s: float) -> Points:
        return self._outliers.points(start_s, end_s)

    def thin(self, buckets: int) -> None:
        """Go on with this number of buckets. Fewer take less memory."""
        self._buckets = buckets
        for each in (*self.fields.values(), self.distance):
            each.thin(buckets)
        self._outliers.thin(buckets)
        self._seqs.thin(buckets)


class FieldTimeline:
    """A field's values and the two edges of its usual range."""

    __slots__ = ("highs", "lows", "pauses", "values")

    def __init__(self, buckets: int) -> None:
        self.values, self.lows, self.highs = (ThinnedPoints(buckets) for _ in range(3))
        self.pauses = _GapFinder()

    def add(self, time_s: float, value: float) -> None:
        self.values.add(time_s, value)
        self.pauses.add(time_s)

    def add_band(self, time_s: float, band: Band) -> None:
        self.lows.add(time_s, band[0])
        self.highs.add(time_s, band[1])

    def excerpt(self, start_s: float, buckets: int) -> "FieldTimeline":
        """A copy from the value that stood at `start_s` on. It has less time for its buckets."""
        start_s = self.values.points(end_s=start_s).times_s.max(initial=-inf)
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

    def steps(self, start_s: float, end_s: float, gaps: list[Span]) -> Curve:
        """Like `curve`, where each value stands until the next. Only `gaps` break the line."""
        line, curve = self.values.points(end_s=end_s), self.curve(start_s, end_s)
        gaps = [
            (a, b) for a, b in gaps if not ((a + 1 < line.times_s) & (line.times_s < b - 1)).any()
        ]
        usual = curve.usual
        if usual:
            usual = usual._replace(spans=between(gaps, max(start_s, usual.lower.times_s[0]), end_s))
        return Curve(line=line, gaps=gaps, stepped=True, usual=usual)


class ThinnedPoints:
    """Points in any order of time. The latest `buckets` / 2 are all kept, and older ones are
    thinned to their extremes, so that no spike is averaged away.

    It holds at most 3 × `buckets` points of 16 bytes.
    """

    __slots__ = ("_buckets", "_times_s", "_values")

    def __init__(self, buckets: int, points: Points | None = None) -> None:
        self._times_s, self._values = array("d"), array("d")
        if points is not None:
            self._times_s, self._values = (array("d", part.tobytes()) for part in points)
        self.thin(buckets)

    def add(self, time_s: float, value: float) -> None:
        self._times_s.append(time_s)
        self._values.append(value)
        if len(self._values) >= 3 * self._buckets:
            self.thin(self._buckets)

    def thin(self, buckets: int) -> None:
        """Go on with this number of buckets, and thin the older points if they are too many."""
        self._buckets = buckets
        older = len(self._values) - buckets // 2
        if older > 2 * buckets:
            times_s, values = np.array(self._times_s), np.array(self._values)
            width_s = bucket_width_s(float(np.ptp(times_s)), buckets)
            kept = extremes(Points(times_s[:older], values[:older]), width_s)
            self._times_s[:older] = array("d", kept.times_s.tobytes())
            self._values[:older] = array("d", kept.values.tobytes())

    def points(self, start_s: float = -inf, end_s: float = inf) -> Points:
        """The points between these times, in time order."""
        times_s, values = np.array(self._times_s), np.array(self._values)
        order = np.argsort(times_s, kind="stable")
        order = order[(start_s <= times_s[order]) & (times_s[order] <= end_s)]
        return Points(times_s[order], values[order])


class _GapFinder:
    """Finds the long pauses as points arrive.

    Afterwards, a pause could not be told from a stretch whose points were thinned away.
    """

    __slots__ = ("_first", "_longest", "interval_s", "last_s")

    def __init__(self) -> None:
        self.last_s = -inf
        self.interval_s = 0.0
        """A moving average of the time between points."""
        self._first: Span | None = None
        """The first pause. No usual interval is known when it comes, so `gaps` checks it."""
        self._longest: tuple[tuple[float, Span], ...] = ()
        """The longest gaps, each after its length in seconds."""

    def add(self, time_s: float) -> None:
        last_s, pause_s = self.last_s, time_s - self.last_s
        if pause_s <= 0:
            return
        self.last_s = time_s
        if self._first is not None:
            if pause_s > GAP_INTERVALS * self.interval_s:
                gap = (pause_s, (last_s, time_s))
                self._longest = tuple(heapq.nlargest(MAX_GAPS, (*self._longest, gap)))
                # One long outage must not hide the shorter ones that follow it.
                pause_s = min(pause_s, 4 * GAP_INTERVALS * self.interval_s)
            self.interval_s += (pause_s - self.interval_s) / 16
        elif last_s > -inf:
            self._first, self.interval_s = (last_s, time_s), pause_s

    def gaps(self, end_s: float) -> list[Span]:
        """The gaps in time order, with the time from the last point to `end_s` if that is one."""
        if self._first is None:
            return []
        outer = (self._first, (self.last_s, end_s))
        found = [(a, b) for a, b in outer if b - a > GAP_INTERVALS * self.interval_s]
        return sorted(found + [gap for _, gap in self._longest])
