"""Turns curves into SVG paths, which templates/charts.html puts on the page.

Paths are drawn on a square of SIZE units that the browser stretches to fit, and labels are placed
in per cent, so that one drawing is sharp and readable on a phone and on a wall.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from datetime import datetime, time, timedelta, tzinfo
from typing import NamedTuple

import numpy as np
from msgspec import Struct

from agent.model.arrays import Floats
from agent.model.clocks import DAY_S
from agent.model.events import utc
from agent.status.fields import FieldFacts
from agent.web.charts.curves import (
    Curve,
    Points,
    Ribbon,
    Span,
    between,
    bucket_width_s,
    extremes,
    union,
)
from agent.web.charts.incident_spans import IncidentSpan

SIZE = 1000
_MAX_DOTS = 30
"""A line with at most this many points also gets a dot at each."""
_MAX_RATIO = 1e6
"""A distance is drawn up to this multiple of the threshold."""
_MAX_VALUE = 1e307
"""Values are clipped to this size, so that the width of their range does not overflow."""
_NARROWEST_INCIDENT = 4
"""The least width of an incident's shading, out of SIZE, so that a short one can be seen."""
_MAX_LANES = 5
"""The most rows of incidents' bars above a chart."""
_LABEL_HEIGHT = 12
"""The height of a limit's label, in per cent of the lowest chart that has such labels."""

_Scale = Callable[[Floats], Floats]
"""Turns a field's values into y coordinates."""

_STEPS_S = (
    *(1, 2, 5, 10, 15, 30),
    *(60 * minutes for minutes in (1, 2, 5, 10, 15, 30, 60, 120, 180, 360, 720)),
    *(DAY_S * days for days in (1, 2, 4, 7, 14)),
)
"""The round distances between two time labels. Longer ranges use _STEPS_MONTHS."""
_STEPS_MONTHS = (1, 2, 3, 6, 12, 24, 60, 120, 240, 600, 1200, 6000, 24_000)
_MAX_TIME_TICKS = 9
"""The most labels on a time axis. A phone shows every other one."""

Tick = tuple[float, str]
"""A place on an axis, and its label."""


class LimitPeriod(NamedTuple):
    """A time in which a field's limits stayed the same."""

    start_s: float
    end_s: float
    field: FieldFacts


class LimitLine(NamedTuple):
    """One bound of a limit. Places are in per cent of the chart, from its left and its top."""

    y: float
    spans: list[tuple[float, float]]
    label: str
    label_y: float | None
    """The label's baseline, or None if there is no room for it."""


class IncidentBar(NamedTuple):
    """A bar above a chart. Incidents that overlap are in different lanes. Sizes are in per cent."""

    lane: int
    left: float
    width: float
    incident: IncidentSpan


class Chart(Struct, kw_only=True):
    field: FieldFacts | None
    """The field that is charted, or None in the chart of how unusual the readings are."""
    low: float | None = None
    """The lowest reading shown, or None if there is none."""
    high: float | None = None
    """The highest reading shown, or None if there is none."""
    paths: dict[str, str]
    """The SVG paths by CSS class, from the back to the front. Empty ones are left out."""
    value_ticks: list[Tick] = []
    """The labels of the value axis, placed in per cent from the top."""
    limits: list[LimitLine] = []
    bars: list[IncidentBar] = []


class TimeAxis:
    """The range of time that several charts share.

    The range is cut into at most `buckets` stretches, and a line has at most two points in each.
    """

    def __init__(self, start_s: float, end_s: float, zone: tzinfo, buckets: int = 512) -> None:
        self.start_s, self.end_s = start_s, max(end_s, start_s + 1)
        self.start, self.end = utc(start_s), utc(end_s)
        self._span_s = self.end_s - start_s
        self.width_s = bucket_width_s(self._span_s, buckets)
        ticks = time_ticks(start_s, end_s, zone)
        self.ticks = [(100 * (time_s - start_s) / self._span_s, text) for time_s, text in ticks]

    def x(self, times_s: Floats) -> Floats:
        return np.clip((times_s - self.start_s) / self._span_s, 0, 1) * SIZE

    def per_cent(self, span: Span) -> tuple[float, float]:
        left, right = (self.x(np.array(span)) * 100 / SIZE).tolist()
        return left, right

    def shading(self, spans: Iterable[Span], narrowest: float = 0) -> str:
        """A path with a rectangle of the chart's full height for each span that is in view."""
        shapes = []
        for span in spans:
            if span[0] <= self.end_s and span[1] >= self.start_s:
                left, right = self.x(np.array(span))
                width = round(max(right - left, narrowest), 1)
                shapes.append(f"M{min(left, SIZE - width):.1f} 0h{width:g}v{SIZE}h-{width:g}z")
        return "".join(dict.fromkeys(shapes))


def field_chart(
    field: FieldFacts,
    curve: Curve,
    incidents: list[IncidentSpan],
    axis: TimeAxis,
    limits: Iterable[LimitPeriod] | None = None,
) -> Chart:
    """Draw a field's curve, gaps and incidents. Without `limits`, its own hold throughout."""
    line = _held(curve.line, axis.start_s, axis.end_s) if curve.stepped else curve.line
    shown = _edges(curve.spread, axis) or [line.values]
    readings = np.clip(np.concatenate(shown), -_MAX_VALUE, _MAX_VALUE)
    paths, bars = _shading(curve, incidents, axis), _bars(incidents, axis)
    if not len(readings):
        return Chart(field=field, paths=_non_empty(paths), bars=bars)
    usual = None if field.is_state else curve.usual
    bounds: dict[tuple[float, str], list[Span]] = {}
    for start_s, end_s, then in [(axis.start_s, axis.end_s, field)] if limits is None else limits:
        if start_s <= axis.end_s and end_s > axis.start_s:
            for bound in then.bounds().items():
                bounds.setdefault(bound, []).append((start_s, end_s))
    low, high = (-0.2, 1.2)
    if not field.is_state:
        limited = np.array([value for value, _ in bounds])
        low, high = _value_range([readings, *_edges(usual, axis), limited])

    def y(values: Floats) -> Floats:
        return (high - np.clip(values, low, high)) / (high - low) * SIZE

    def placed(ticks: Iterable[Tick]) -> list[Tick]:
        return [(float(y(np.array(value))) * 100 / SIZE, text) for value, text in ticks]

    paths["band"] = _ribbon(usual, axis, y)
    paths["spread"] = _ribbon(curve.spread, axis, y)
    paths["line"], paths["dots"] = (
        (_steps(curve, axis, y), "") if curve.stepped else _line(curve, axis, y)
    )
    ticks: list[Tick] = (
        [(0, field.text(0)), (1, field.text(1))] if field.is_state else value_ticks(low, high)
    )
    return Chart(
        field=field,
        low=float(readings.min()),
        high=float(readings.max()),
        paths=_non_empty(paths),
        value_ticks=placed(ticks),
        limits=_limit_lines(dict(zip(placed(bounds), bounds.values(), strict=True)), axis),
        bars=bars,
    )


def distance_chart(
    curve: Curve, outliers: Points, incidents: list[IncidentSpan], axis: TimeAxis
) -> Chart:
    """Draw how unusual the readings were, with a dot above each of STARE's outliers.

    `curve` has at least one point, and is the distance in multiples of the threshold.
    """
    highest = min(float(curve.line.values.max()), _MAX_RATIO)
    # The scale is nearly linear up to the threshold and logarithmic above it. It leaves room at
    # the top for the outliers.
    top = 1.18 * math.asinh(2 * max(highest, 3))

    def y(ratios: Floats) -> Floats:
        return SIZE * (1 - np.arcsinh(2 * np.clip(ratios, 0, _MAX_RATIO)) / top)

    steps = (1, 3, 10) if highest < 30 else (1, 10, 100) if highest < 1000 else (1, 1e3, 1e6)
    places = (y(np.array(steps)) * 100 / SIZE).tolist()
    left, right = axis.x(curve.line.times_s[[0, -1]])
    outlier_xs = axis.x(outliers.times_s)
    paths = _shading(curve, incidents, axis) | {
        "band": f"M{left:.0f} {places[0] * SIZE / 100:.0f}H{right:.0f}V{SIZE}H{left:.0f}z",
        "line": _line(curve, axis, y)[0],
        "outliers": _dots(outlier_xs, np.full_like(outlier_xs, 60)),
    }
    ticks = [(at, f"{step:,.0f}×") for at, step in zip(places, steps, strict=True) if at > 0]
    return Chart(
        field=None,
        high=highest,
        paths=_non_empty(paths),
        value_ticks=ticks,
        bars=_bars(incidents, axis),
    )


def _shading(curve: Curve, incidents: list[IncidentSpan], axis: TimeAxis) -> dict[str, str]:
    sent = (each[:2] for each in incidents if each.tone != "withheld")
    withheld = (each[:2] for each in incidents if each.tone == "withheld")
    return {
        "gaps": axis.shading(curve.gaps),
        "shade": axis.shading(sent, _NARROWEST_INCIDENT),
        "withheld": axis.shading(withheld, _NARROWEST_INCIDENT),
    }


def _bars(incidents: list[IncidentSpan], axis: TimeAxis) -> list[IncidentBar]:
    """A bar for each incident in view, in the first lane that is free at its start."""
    bars, free_s = [], [-math.inf] * _MAX_LANES
    for each in sorted(incidents, key=lambda each: each.start_s):
        if each.start_s <= axis.end_s and each.end_s >= axis.start_s:
            lane = min(range(_MAX_LANES), key=lambda n: max(free_s[n], each.start_s))
            free_s[lane] = max(free_s[lane], each.end_s)
            left, right = axis.per_cent(each[:2])
            width = max(right - left, 100 * _NARROWEST_INCIDENT / SIZE)
            bars.append(IncidentBar(lane, min(left, 100 - width), width, each))
    return bars


def _limit_lines(bounds: dict[Tick, list[Span]], axis: TimeAxis) -> list[LimitLine]:
    """Each label is above a maximum or below a minimum, or as near as the others leave room."""
    lines, label_y = [], math.inf
    labelled = len(bounds) * _LABEL_HEIGHT <= 100
    for others_above, (y, label) in reversed([*enumerate(sorted(bounds))]):
        below = label.startswith("min") and y < 100 - _LABEL_HEIGHT
        wanted = y + _LABEL_HEIGHT - 1 if below else y - 3
        label_y = max(min(wanted, label_y - _LABEL_HEIGHT), others_above * _LABEL_HEIGHT)
        spans = [axis.per_cent(span) for span in union(bounds[y, label])]
        if spans:
            lines.append(LimitLine(y, spans, label, label_y if labelled else None))
    return lines


def _non_empty(paths: dict[str, str]) -> dict[str, str]:
    return {name: path for name, path in paths.items() if path}


def _value_range(parts: Sequence[Floats]) -> tuple[float, float]:
    """The ends of a value axis that holds all these values, with a margin."""
    values = np.clip(np.concatenate(parts), -_MAX_VALUE, _MAX_VALUE)
    low, high = float(values.min()), float(values.max())
    margin = 0.1 * (high - low)
    if margin < max(1e-11 * abs(high), 1e-300):
        margin = max(abs(high) / 20, 1e-300) if high else 1
    return low - margin, high + margin


def _held(edge: Points, start_s: float, end_s: float) -> Points:
    """The points that hold between these times: those inside, and the last one before."""
    first = max(int(np.searchsorted(edge.times_s, start_s, "right")) - 1, 0)
    last = max(int(np.searchsorted(edge.times_s, end_s)), first + 1)
    return Points(np.maximum(edge.times_s[first:last], start_s), edge.values[first:last])


def _edges(ribbon: Ribbon | None, axis: TimeAxis) -> list[Floats]:
    """The values of a ribbon's lower and upper edge within the axis's range."""
    return [_held(each, axis.start_s, axis.end_s).values for each in ribbon[:2]] if ribbon else []


def _path(xs: Floats, ys: Floats) -> str:
    """A line through the points, in whole relative steps, which keep the page small."""
    points = np.rint([xs, ys]).astype(int)
    steps = np.diff(points).T
    moves = " ".join(map(str, steps[steps.any(axis=1)].ravel().tolist())) or "0 0"
    return f"M{points[0, 0]} {points[1, 0]}l{moves}".replace(" -", "-")


def _dots(xs: Floats, ys: Floats) -> str:
    return "".join(dict.fromkeys(f"M{x:.0f} {y:.0f}h0" for x, y in zip(xs, ys, strict=True)))


def _line(curve: Curve, axis: TimeAxis, y: _Scale) -> tuple[str, str]:
    """The line, broken at each gap, and dots for the points that make too short a line to see."""
    cuts = np.searchsorted(curve.line.times_s, [(a + b) / 2 for a, b in curve.gaps])
    lines, dots = [], []
    for run in map(Points, *(np.split(part, cuts) for part in curve.line)):
        if len(run.times_s):
            times_s, values = extremes(run, axis.width_s)
            # Equal values give a bucket's first and last point, so a flat line keeps its ends.
            xs, ys = axis.x(times_s), y(values)
            if len(xs) == 1 or len(curve.line.times_s) <= _MAX_DOTS:
                dots.append(_dots(xs, ys))
            lines.append(_path(xs, ys))
    return "".join(lines), "".join(dots)


def _steps(curve: Curve, axis: TimeAxis, y: _Scale) -> str:
    """A line on which each value stands until the next, or until a gap or the axis's end."""
    lines, first_s = [], max(float(curve.line.times_s[0]), axis.start_s)
    for start_s, end_s in between(curve.gaps, first_s, axis.end_s) or [(first_s, first_s)]:
        times_s, values = extremes(_held(curve.line, start_s, end_s + 1), axis.width_s)
        lines.append(_path(axis.x(np.append(times_s, end_s)).repeat(2)[1:-1], y(values).repeat(2)))
    return "".join(lines)


def _ribbon(ribbon: Ribbon | None, axis: TimeAxis, y: _Scale) -> str:
    """A closed shape for each span: out along the upper edge and back along the lower one."""
    if ribbon is None:
        return ""
    shapes = []
    for start_s, end_s in ribbon.spans:
        sides = []
        for edge, outermost in ((ribbon.upper, np.maximum), (ribbon.lower, np.minimum)):
            times_s, values = _held(edge, start_s, end_s)
            firsts = np.flatnonzero(np.diff(times_s // axis.width_s, prepend=-np.inf))
            xs = axis.x(np.append(times_s[firsts], end_s)).repeat(2)[1:-1]
            sides.append(np.array([xs, y(outermost.reduceat(values, firsts)).repeat(2)]))
        shapes.append(_path(*np.hstack([sides[0], sides[1][:, ::-1]])) + "z")
    return "".join(shapes)


def value_ticks(low: float, high: float) -> list[Tick]:
    """Two to five round values from `low` to `high`, with the digits that tell them apart."""
    rough = high / 4.5 - low / 4.5
    power = math.floor(math.log10(rough))
    factor = next(factor for factor in (1, 2, 4, 5, 10) if factor * 10.0**power >= rough)
    step = factor * 10.0**power
    values = [n * step for n in range(math.ceil(low / step), math.floor(high / step) + 1)]
    if -6 < power < 6:
        decimals = max(0, -power - (factor == 10))
        return [(value, f"{value:,.{decimals}f}") for value in values]
    return [(value, f"{value:.12g}" if power < 0 else _large(value)) for value in values]


def _large(value: float) -> str:
    """A label such as `2.5M`."""
    for size, suffix in ((1e6, "M"), (1e9, "G"), (1e12, "T")):
        if 0 < abs(value) < 1000 * size:
            return f"{value / size:.10g}{suffix}"
    return f"{value:.10g}"


def time_ticks(start_s: float, end_s: float, zone: tzinfo) -> list[Tick]:
    """A few round local times. Midnight is labelled with its date."""
    start, end = (utc(time_s).astimezone(zone) for time_s in (start_s, end_s))
    step_s = next((s for s in _STEPS_S if (end_s - start_s) / s < _MAX_TIME_TICKS), None)
    if step_s is None:
        return _month_ticks(start, end)
    step, midnight = timedelta(seconds=step_s), datetime.combine(start, time(), zone)
    clock = "%H:%M:%S" if step_s < 60 else "%H:%M"
    day = "%a %-d" if step_s == DAY_S else "%-d %b"
    # Sums of local times follow the wall clock, so ticks stay round across a change of the clocks.
    first = midnight + (start - midnight) // step * step
    times_s = {(first + n * step).timestamp() for n in range(_MAX_TIME_TICKS + 3)}
    shown = [utc(t).astimezone(zone) for t in sorted(times_s) if start_s <= t <= end_s]
    return [(t.timestamp(), t.strftime(day if t.time() == time() else clock)) for t in shown]


def _month_ticks(start: datetime, end: datetime) -> list[Tick]:
    """Labels on the first of a month. January is labelled with its year."""
    months = range(start.year * 12 + start.month, end.year * 12 + end.month)
    step = next(step for step in _STEPS_MONTHS if len(months) / step < _MAX_TIME_TICKS)
    zone = start.tzinfo
    firsts = [datetime(n // 12, n % 12 + 1, 1, tzinfo=zone) for n in months if n % step == 0]
    return [(day.timestamp(), day.strftime("%Y" if day.month == 1 else "%b")) for day in firsts]
