"""The seasonal baseline: what a field does at this local hour on like days."""

from math import isnan, log
from typing import NamedTuple

import numpy as np

from agent.detect.baseline import charts, days
from agent.detect.baseline.charts import HOUR_S, SPAN
from agent.model.stored.baseline import Field, Singles, Statistic

LEAST_DAYS = 4
"""Fewer like days give no range."""
WIDTHS, FEW_DAYS = 0.6, 4.0
"""The margin in widths of the hour's range: the first, plus the second over the number of days."""
WANDER = 2.0
FLOOR = 0.08
"""And this share of a day's range, since less than that matters to nobody."""
_NEIGHBOURS = (np.arange(24) + np.arange(-2, 3)[:, None]) % 24


class Schedule(NamedTuple):
    """The usual ranges of one day."""

    table: Singles
    """By hour and statistic (one hour, SPAN hours): low, high, and the margin. NaN is unknown."""
    offset: float
    """For a field that rests at zero, ratios count: it is judged by log(value + offset)."""


def plan(field: Field, step: float) -> Schedule | None:
    rows, day, typical = field.days.rows, field.days.day, days.typical_range(field.days)
    same = rows[:, days.DAY] % 7 == day % 7
    if len(rows) < 2 or typical is None:
        return None
    hours = rows[:, :24].astype(float)
    before = np.roll(hours[:, 1 - SPAN :], 1, 0)
    before[np.diff(rows[:, days.DAY], prepend=0) != 1] = np.nan
    joined = np.hstack((before, hours))
    means = np.stack((hours, sum(joined[:, i : i + 24] for i in range(SPAN)) / SPAN), 2)
    like = days.like(rows, day)
    # Until there are enough weekend days, the weekend may do what any day has done.
    ordered = np.sort(means[like] if like.sum() >= LEAST_DAYS else means, 0)
    count = (ordered == ordered).sum(0)
    # One like day in ten may have been odd, but whatever this weekday has done is usual for it.
    trim = count // 10 * (like.sum() >= LEAST_DAYS)
    low, high = (np.take_along_axis(ordered, rank[None], 0)[0] for rank in (trim, count - 1 - trim))
    low = np.minimum(low, np.fmin.reduce(means[same], initial=np.nan))
    high = np.maximum(high, np.fmax.reduce(means[same], initial=np.nan))
    # An hour that is not yet known well enough may do what any hour has done.
    unknown = np.isnan(low) | (count < LEAST_DAYS)
    low = np.where(unknown, np.fmin.reduce(means, (0, 1)), low)
    high = np.where(unknown, np.fmax.reduce(means, (0, 1)), high)
    count = np.where(unknown, min(len(rows), LEAST_DAYS) / 2, count)

    floor, offset, width = FLOOR * (typical[1] - typical[0]) + step, 0.0, high - low
    if days.rests_at_zero(typical):
        offset = 2 * FLOOR * typical[1] + step
        floor, hours = log(1 + floor / (typical[1] + offset)), np.log(hours.clip(0) + offset)
        width = np.log(high.clip(0) + offset) - np.log(low.clip(0) + offset)
    # A range of a few days may be narrow by chance, so the neighbouring hours have a say.
    width = np.fmax(width, np.sort(width[_NEIGHBOURS], 0)[2])
    share, days_width = days.wander(hours, days.like(rows, day))
    floor += WANDER * share * days_width * (1 + FEW_DAYS / len(rows))
    margin = width * (WIDTHS + FEW_DAYS / count) + floor
    return Schedule(np.stack((low, high, margin.clip(1e-30, 1e30)), 2).astype(np.float32), offset)


def judge(field: Field, schedule: Schedule, hour: int, end_s: float, scale: float) -> None:
    """Chart the hour that has just ended, and the SPAN hours up to it."""
    one, span = schedule.table[hour].tolist()
    _judge(field, "hour", field.days.last_hours[-1], one, schedule.offset, end_s - HOUR_S, scale)
    # A mean of several hours would only draw out the end of what a quicker chart has found.
    quicker = any(name in field.charts and field.charts[name].alarm for name in ("level", "hour"))
    means = field.days.last_hours
    if len(means) == SPAN and (not quicker or "hours" in field.charts):
        start_s = end_s - SPAN / 2 * HOUR_S
        _judge(field, "hours", sum(means) / SPAN, span, schedule.offset, start_s, scale)


def allows(field: Field, schedule: Schedule, hour: int, value: float, scale: float) -> bool:
    low, high, margin = schedule.table[hour, 0].tolist()
    low, high = charts.widened(field, "hour", low, high)
    return not abs(_excess(value, low, high, scale * margin, schedule.offset)) >= 1


def _excess(value: float, low: float, high: float, margin: float, offset: float) -> float:
    if offset:
        value, low, high = (log(max(x, 0) + offset) for x in (value, low, high))
    return charts.excess_of(value, low, high, margin, margin)


def _judge(
    field: Field,
    name: Statistic,
    value: float,
    usual: list[float],
    offset: float,
    start_s: float,
    scale: float,
) -> None:
    low, high, margin = usual
    chart = field.charts.get(name)
    if isnan(low + margin) or (chart is None and low <= value <= high):
        return
    low, high = charts.widened(field, name, low, high)

    def excess(x: float) -> float:
        return _excess(x, low, high, scale * margin, offset)

    now = excess(value)
    # An hour in which the faulty value would be usual says nothing about a recovery.
    if chart and chart.alarm and max(now * chart.side, excess(chart.value) * chart.side) < 1:
        chart.normal_count *= now * chart.side <= charts.BACK
        return
    charts.update(field, name, now, value, low, high, start_s)
