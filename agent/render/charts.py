"""The geometry of a device's charts. templates/charts.html turns it into SVG.

Paths are drawn on a square of SIZE units that the browser stretches to fit, and labels are placed
in per cent, so that one drawing is sharp and readable on a phone and on a wall.
"""

import math
from collections.abc import Iterable, Sequence
from datetime import datetime

import numpy as np
from msgspec import Struct

from agent.model.arrays import Floats
from agent.model.events import utc
from agent.render.axes import Tick, time_ticks, value_ticks
from agent.render.marks import Marks, Span
from agent.render.timeline import Series, Timeline, bucket_width_s, extremes

SIZE = 1000
_MAX_DOTS = 30
_MAX_RATIO = 1e6
_MAX_VALUE = 1e307


class Chart(Struct, kw_only=True):
    field: str | None
    """None for the distance."""
    low: float | None = None
    high: float | None = None
    line: str
    band: str
    dots: str = ""
    """Each reading, while there are too few to make a line that can be seen."""
    outliers: str = ""
    learning_percent: float = 0
    """How much of the axis comes before the first distance."""
    value_ticks: list[Tick]
    """Each with its place in per cent from the top."""
    bounds: list[Tick]
    """The threshold, or the limits that were broken, placed in the same way."""


class Panel(Struct):
    """Charts that share a time axis."""

    start: datetime
    end: datetime
    time_ticks: list[Tick]
    """Each with its place in per cent from the left."""
    incidents: str
    charts: list[Chart]


def panel(
    timeline: Timeline, marks: Marks, fields: Sequence[str], buckets: int, now_s: float
) -> Panel | None:
    """The distance and the given fields, or None where there is no reading to draw."""
    times_s = timeline.seqs.points()[0]
    if not len(times_s):
        return None
    start_s, end_s = float(times_s.min()), float(times_s.max())
    if any(until_s == math.inf for _, until_s in marks.spans()):
        # Show a silence, but not so much of it that the readings before it are squeezed away.
        end_s += min(max(now_s - end_s, 0), end_s - start_s)
    axis = _TimeAxis(start_s, max(end_s, start_s + 1), buckets)
    charts = [_field_chart(name, timeline, marks.limits.get(name, set()), axis) for name in fields]
    if distance := _distance_chart(timeline, axis):
        charts.insert(0, distance)
    ticks = [(100 * (t - start_s) / axis.span_s, text) for t, text in time_ticks(start_s, end_s)]
    shown = (span for span in marks.spans() if span[0] <= end_s and span[1] >= start_s)
    shading = "".join(dict.fromkeys(axis.shade(span) for span in shown))
    return Panel(utc(start_s), utc(end_s), ticks, shading, charts)


class _TimeAxis:
    def __init__(self, start_s: float, end_s: float, buckets: int) -> None:
        self._start_s = start_s
        self.span_s = end_s - start_s
        self._width_s = bucket_width_s(self.span_s, buckets)

    def x(self, times_s: Floats) -> Floats:
        return np.rint(np.clip((times_s - self._start_s) / self.span_s, 0, 1) * SIZE)

    def points(self, series: Series) -> tuple[Floats, Floats]:
        times_s, values = extremes(*series.points(), self._width_s)
        return self.x(times_s), np.clip(values, -_MAX_VALUE, _MAX_VALUE)

    def shade(self, span: Span) -> str:
        left, right = self.x(np.array(span))
        width = max(right - left, 4)  # a brief incident must still be seen
        return f"M{min(left, SIZE - width):.0f} 0h{width:.0f}v{SIZE}h-{width:.0f}z"


def _field_chart(name: str, timeline: Timeline, limits: set[float], axis: _TimeAxis) -> Chart:
    xs, values = axis.points(timeline.fields[name])
    band_xs, edges = axis.points(timeline.bands[name])
    both = np.concatenate([values, edges, np.clip([*limits], -_MAX_VALUE, _MAX_VALUE)])
    low, high = float(both.min()), float(both.max())
    margin = 0.08 * (high - low)
    if margin < max(1e-11 * abs(high), 1e-300):
        margin = max(abs(high) / 20, 1e-300) if high else 1
    low, high = low - margin, high + margin

    def y(value: Floats) -> Floats:
        return np.rint((high - value) / (high - low) * SIZE)

    def percent(value: float) -> float:
        return (high - value) / (high - low) * 100

    return Chart(
        field=name,
        low=float(values.min()),
        high=float(values.max()),
        line=_line(xs, y(values)),
        dots=_dots(xs, y(values)) if len(xs) <= _MAX_DOTS else "",
        band=_band(band_xs, y(edges)),
        value_ticks=[(percent(value), text) for value, text in value_ticks(low, high)],
        bounds=[(percent(limit), f"limit {limit:.7g}") for limit in sorted(limits)],
    )


def _distance_chart(timeline: Timeline, axis: _TimeAxis) -> Chart | None:
    xs, ratios = axis.points(timeline.distance)
    if not len(xs):
        return None
    ratios = np.clip(ratios, 0, _MAX_RATIO)
    highest = max(float(ratios.max()), 3)
    # Nearly linear up to the threshold and logarithmic above, with room on top for the outliers.
    top = 1.18 * math.asinh(2 * highest)

    def percent(ratio: float) -> float:
        return 100 * (1 - math.asinh(2 * ratio) / top)

    steps = (1, 3, 10) if highest < 30 else (1, 10, 100) if highest < 1000 else (1, 1e3, 1e6)
    threshold_y = percent(1) * SIZE / 100
    outlier_xs = axis.points(timeline.outliers)[0]
    return Chart(
        field=None,
        high=float(ratios.max()),
        line=_line(xs, np.rint(SIZE * (1 - np.arcsinh(2 * ratios) / top))),
        band=f"M{xs[0]:.0f} {threshold_y:.0f}H{xs[-1]:.0f}V{SIZE}H{xs[0]:.0f}z",
        outliers=_dots(outlier_xs, np.full_like(outlier_xs, 60)),
        learning_percent=100 * float(xs[0]) / SIZE,
        bounds=[(percent(1), "")],
        value_ticks=[(percent(step), f"{step:,.0f}×") for step in steps if percent(step) > 0],
    )


def _runs(xs: Floats, ys: Floats) -> Iterable[tuple[Floats, Floats]]:
    """Split at long pauses: a line across one would show readings that never came."""
    steps = np.diff(xs)
    moves = np.sort(steps[steps > 0])
    usual = moves[len(moves) // 2] if len(moves) else 0
    cuts = np.flatnonzero(steps > max(10 * usual, SIZE / 40)) + 1
    return zip(np.split(xs, cuts), np.split(ys, cuts), strict=True)


def _path(xs: Floats, ys: Floats) -> str:
    # The first step is of no length: with round caps it shows a lone reading as a dot.
    steps = np.diff([xs, ys], prepend=[xs[:1], ys[:1]]).T.astype(int).ravel().tolist()
    return f"M{xs[0]:.0f} {ys[0]:.0f}l{' '.join(map(str, steps))}".replace(" -", "-")


def _line(xs: Floats, ys: Floats) -> str:
    return "".join(_path(*run) for run in _runs(xs, ys))


def _dots(xs: Floats, ys: Floats) -> str:
    return "".join(dict.fromkeys(f"M{x:.0f} {y:.0f}h0" for x, y in zip(xs, ys, strict=True)))


def _band(xs: Floats, ys: Floats) -> str:
    """The envelope of the edges, out along the top and back along the bottom."""
    if not len(xs):
        return ""
    shapes = []
    for run_xs, run_ys in _runs(xs, ys):
        cuts = np.flatnonzero(np.diff(run_xs) > 0) + 1
        # Both edges were sampled together, but thinning may have kept them from two samples.
        starts = np.append(0, cuts[cuts % 2 == 0])
        places = run_xs[starts]
        places[-1] = run_xs[-1]
        tops, bottoms = np.minimum.reduceat(run_ys, starts), np.maximum.reduceat(run_ys, starts)
        shapes.append(_path(np.append(places, places[::-1]), np.append(tops, bottoms[::-1])) + "z")
    return "".join(shapes)
