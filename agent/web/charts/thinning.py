"""Any number of points in bounded memory, at the resolution that a chart can show."""

import heapq
from array import array
from math import inf

import numpy as np

from agent.web.charts.curves import Points, Span

MAX_GAPS = 100
"""Only the longest are kept."""
GAP_INTERVALS = 5
"""A pause is a gap if it lasts this many of the usual intervals."""
_FINEST_S = 2.0**-10


def extremes(points: Points, width_s: float) -> Points:
    """The lowest and the highest point in each bucket of `width_s`, in time order."""
    times_s, values = points
    if not len(times_s):
        return points
    buckets = times_s // width_s
    order = np.lexsort((values, buckets))
    edge = np.diff(buckets[order]) != 0
    kept = np.sort(order[np.append(True, edge) | np.append(edge, True)])
    kept = kept[np.argsort(times_s[kept], kind="stable")]
    return Points(times_s[kept], values[kept])


def bucket_width_s(span_s: float, buckets: int) -> float:
    """A power of two, so that a wider bucket is made of whole narrower ones."""
    return float(2 ** np.ceil(np.log2(max(span_s / buckets, _FINEST_S))))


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
        self._buckets = buckets
        older = len(self._values) - buckets // 2
        if older > 2 * buckets:
            times_s, values = np.array(self._times_s), np.array(self._values)
            width_s = bucket_width_s(float(np.ptp(times_s)), buckets)
            kept = extremes(Points(times_s[:older], values[:older]), width_s)
            self._times_s[:older] = array("d", kept.times_s.tobytes())
            self._values[:older] = array("d", kept.values.tobytes())

    def points(self, start_s: float = -inf, end_s: float = inf) -> Points:
        """In time order."""
        times_s, values = np.array(self._times_s), np.array(self._values)
        order = np.argsort(times_s, kind="stable")
        order = order[(start_s <= times_s[order]) & (times_s[order] <= end_s)]
        return Points(times_s[order], values[order])


class GapFinder:
    """Notes the long pauses as points arrive. Once they are thinned, it is too late to tell."""

    __slots__ = ("_first", "_longest", "interval_s", "last_s")

    def __init__(self) -> None:
        self.last_s = -inf
        self.interval_s = 0.0
        """A moving average of the time between points."""
        self._first: Span | None = None
        self._longest: tuple[tuple[float, Span], ...] = ()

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
        """In time order. The last may reach to `end_s`."""
        if self._first is None:
            return []
        outer = (self._first, (self.last_s, end_s))
        found = [(a, b) for a, b in outer if b - a > GAP_INTERVALS * self.interval_s]
        return sorted(found + [gap for _, gap in self._longest])
