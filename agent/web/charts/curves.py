"""What a field's chart shows, in seconds and in the field's own unit, and how the history's
aggregates become that."""

from typing import NamedTuple

import numpy as np
from msgspec import Struct

from agent.history.types import Series
from agent.model.aggregates import QUARTER_S
from agent.model.arrays import Floats, Ints

Span = tuple[float, float]
"""A start and an end, in UTC seconds."""

_GAP_SLOW_INTERVALS = 2.5
"""A slow device has a gap where its readings are this many of its usual intervals apart, so that
one missed reading is no gap and two are."""
_LONGEST_INTERVAL_S = 4 * 3600
"""The most that is taken for a slow device's usual interval."""
_FINEST_S = 2.0**-10
"""The narrowest bucket, about a millisecond."""


class Points(NamedTuple):
    times_s: Floats
    values: Floats


class Ribbon(NamedTuple):
    """The area between two edges. Each value holds until the next, and only within `spans`."""

    lower: Points
    upper: Points
    spans: list[Span]


class Curve(Struct, kw_only=True):
    line: Points
    """Single readings, or the mean of each step."""
    gaps: list[Span]
    """The times without readings, in order. The line is broken at each."""
    missing: list[Span] | None = None
    """The parts of the gaps to shade, for a device that may send only changes. None shades the
    whole of every gap."""
    spread: Ribbon | None = None
    """The lowest and the highest reading of each step."""
    usual: Ribbon | None = None
    """The field's usual range, as it was at each time."""


def between(gaps: list[Span], start_s: float, end_s: float) -> list[Span]:
    """What is left of a range once the gaps are taken out."""
    edges = [start_s, *(min(max(t, start_s), end_s) for gap in gaps for t in gap), end_s]
    return [(a, b) for a, b in zip(edges[::2], edges[1::2], strict=True) if a < b]


def overlap(these: list[Span], those: list[Span]) -> list[Span]:
    """The times that are in both lists. In each, the spans must be in order and not overlap."""
    both, i, j = [], 0, 0
    while i < len(these) and j < len(those):
        (a, b), (c, d) = these[i], those[j]
        if max(a, c) < min(b, d):
            both.append((max(a, c), min(b, d)))
        i, j = (i + 1, j) if b < d else (i, j + 1)
    return both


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
    """The width that cuts `span_s` into at most `buckets` equal stretches of time.

    It is a power of two, so that a wider bucket is made of whole narrower ones.
    """
    return float(2 ** np.ceil(np.log2(max(span_s / buckets, _FINEST_S))))


def aggregate_curve(series: Series, start_s: float, end_s: float) -> Curve:
    """The mean, the spread and the usual range of a field's aggregates."""
    gaps = aggregate_gaps(series, start_s, end_s)
    starts_s = series.start_s.astype(float)
    spans = between(gaps, start_s, end_s)
    return Curve(
        line=Points(np.clip(starts_s + QUARTER_S / 2, start_s, end_s), series.mean),
        gaps=gaps,
        spread=Ribbon(Points(starts_s, series.min), Points(starts_s, series.max), spans),
        usual=aggregate_usual_range(series, spans),
    )


def aggregate_usual_range(series: Series, spans: list[Span]) -> Ribbon | None:
    """The usual range at each time within `spans`, or None if none had been learned."""
    known = np.isfinite(series.low) & np.isfinite(series.high)
    if not known.any():
        return None
    starts_s = series.start_s.astype(float)
    changes_s = np.append(starts_s, np.inf)[np.diff(known, prepend=False, append=False)]
    learned = [(a, b) for a, b in changes_s.reshape(-1, 2).tolist()]
    low, high = (Points(starts_s[known], edge[known]) for edge in (series.low, series.high))
    return Ribbon(low, high, overlap(spans, learned))


def aggregate_gaps(series: Series, start_s: float, end_s: float) -> list[Span]:
    """The times without readings, apart from a slow device's ordinary wait for its next one."""
    step_s, starts_s = QUARTER_S, series.start_s.astype(float)
    if not len(starts_s):
        return [(start_s, end_s)]
    # For a device that reports several times in a step, any empty step is a gap.
    shortest_s = float(step_s)
    if _median(series.count) < 2 and len(starts_s) > 1:
        interval_s = min(_median(np.diff(starts_s)), _LONGEST_INTERVAL_S)
        shortest_s = _GAP_SLOW_INTERVALS * interval_s - step_s
    froms_s, tos_s = np.append(start_s, starts_s + step_s), np.append(starts_s, end_s)
    long = tos_s - froms_s >= shortest_s
    return list(zip(froms_s[long].tolist(), tos_s[long].tolist(), strict=True))


def _median(values: Floats | Ints) -> float:
    """The lower median. numpy.median would import numpy.ma, which takes half a megabyte."""
    return float(np.sort(values)[(len(values) - 1) // 2])
