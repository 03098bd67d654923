"""What a field's chart shows, in seconds and in the field's own unit, and how the history's
aggregates become that."""

from collections.abc import Iterable
from math import isnan
from typing import NamedTuple

import numpy as np
from msgspec import Struct

from agent.history.types import Series
from agent.model.aggregates import QUARTER_S
from agent.model.arrays import Floats

Span = tuple[float, float]
"""A start and an end, in UTC seconds."""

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
    """Single readings, the mean of each quarter-hour, or a state's changes."""
    gaps: list[Span]
    """The times without readings, in order. The line is broken at each."""
    stepped: bool = False
    """Whether each point's value is drawn as standing until the next."""
    spread: Ribbon | None = None
    """The lowest and the highest value of each quarter-hour."""
    usual: Ribbon | None = None
    """The field's usual range, as it was at each time."""


def between(gaps: list[Span], start_s: float, end_s: float) -> list[Span]:
    """What is left of a range once the gaps are taken out."""
    edges = [start_s, *(min(max(t, start_s), end_s) for gap in gaps for t in gap), end_s]
    return [(a, b) for a, b in zip(edges[::2], edges[1::2], strict=True) if a < b]


def union(spans: Iterable[Span]) -> list[Span]:
    """The times that are in any of the spans, in order."""
    merged: list[Span] = []
    for start_s, end_s in sorted(spans):
        if merged and start_s <= merged[-1][1]:
            merged[-1] = merged[-1][0], max(end_s, merged[-1][1])
        elif start_s < end_s:
            merged.append((start_s, end_s))
    return merged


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
    """The lowest and the highest point in each bucket of `width_s`, in time order.

    The last point before an empty bucket is kept too, since its value stands through that.
    """
    times_s, values = points
    if not len(times_s):
        return points
    buckets = times_s // width_s
    order = np.lexsort((values, buckets))
    edge = np.diff(buckets[order]) != 0
    firsts, lasts = np.append(True, edge), np.append(edge, True)
    before_empty = lasts & (np.diff(buckets[order], append=np.inf) > 1)
    is_kept = np.zeros(len(order), bool)
    is_kept[order[firsts | lasts]] = True
    is_kept[np.argsort(times_s, kind="stable")[before_empty]] = True
    kept = np.flatnonzero(is_kept)
    kept = kept[np.argsort(times_s[kept], kind="stable")]
    return Points(times_s[kept], values[kept])


def bucket_width_s(span_s: float, buckets: int) -> float:
    """The width that cuts `span_s` into at most `buckets` equal stretches of time.

    It is a power of two, so that a wider bucket is made of whole narrower ones.
    """
    return float(2 ** np.ceil(np.log2(max(span_s / buckets, _FINEST_S))))


def aggregate_curve(series: Series, is_state: bool, gaps: list[Span], shown: Span) -> Curve:
    """A state's steps, or else the mean, the spread and the usual range of a field's aggregates."""
    if is_state:
        return Curve(line=_state_steps(series), gaps=gaps, stepped=True)
    starts_s, spans = series.start_s.astype(float), between(gaps, *shown)
    middles_s = np.clip(starts_s + QUARTER_S / 2, *shown)
    in_gap = np.searchsorted(np.ravel(gaps), middles_s, "right") % 2 == 1
    drawn = (series.count > 0) | ~in_gap
    lows, highs = lowest_and_highest(series)
    return Curve(
        line=Points(middles_s[drawn], series.mean[drawn]),
        gaps=gaps,
        spread=Ribbon(Points(starts_s, lows), Points(starts_s, highs), spans),
        usual=aggregate_usual_range(series, spans),
    )


def lowest_and_highest(series: Series) -> tuple[Floats, Floats]:
    """Each quarter's extremes, with a value that stood in it but was read before.

    A mean beyond the quarter's own readings shows such a value. The quarter before has it exactly
    if it had only one, and otherwise the mean is the best that is known.
    """
    only = np.where(series.min == series.max, series.min, np.nan)
    only = np.where(series.count == 0, series.mean, only)
    before = np.where(np.diff(series.start_s, prepend=0) == QUARTER_S, np.roll(only, 1), np.nan)
    lows = np.where(series.mean < series.min, np.fmin(before, series.mean), series.mean)
    highs = np.where(series.mean > series.max, np.fmax(before, series.mean), series.mean)
    return np.fmin(series.min, lows), np.fmax(series.max, highs)


def _state_steps(series: Series) -> Points:
    """A state's changes. Several in one quarter become one pulse, as long as they were in all."""
    steps: list[tuple[float, float]] = []
    rises_less_falls = 2 * series.starts - np.rint(series.movement * series.count)
    columns = series.start_s, series.seconds, series.mean, rises_less_falls
    level = None
    for start_s, seconds, share, net, low, high in np.transpose(
        [*columns, *lowest_and_highest(series)]
    ).tolist():
        if low == high and low in (0, 1):
            if low != level:
                steps.append((start_s, level := low))
            continue
        if isnan(seconds):
            # Release 0.2.0 kept the share of the readings, which tells only how the quarter ended.
            seconds, net = QUARTER_S, share - 0.5
        first = float(net < 0) if net else round(share) if level is None else level
        first_s = seconds * (share if first else 1 - share)
        if net:
            steps += [(start_s, first), (start_s + first_s, level := 1 - first)]
        else:
            pulse_s = start_s + first_s / 2
            steps += [(start_s, first), (pulse_s, 1 - first)]
            steps.append((pulse_s + seconds - first_s, level := first))
    return Points(*np.reshape(steps, (-1, 2)).T)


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
