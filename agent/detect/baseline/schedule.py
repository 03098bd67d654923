"""The seasonal baseline: what a field does at this local hour on like days."""

from math import isnan, log
from typing import NamedTuple

import numpy as np

from agent.detect.baseline import charts, days
from agent.detect.baseline.charts import HOUR_S, SPAN
from agent.detect.baseline.state import FieldState, Singles, Statistic
from agent.model.arrays import Floats

LEAST_DAYS = 4
"""Fewer like days give no range."""
_WIDTHS, _FEW_DAYS = 0.6, 4.0
"""The margin in widths of the hour's range: the first, plus the second over the number of days."""
_FLOOR = 0.08
"""And this share of a day's range, since less matters to nobody. Half of it for a duty."""
_WANDER = 1.8
"""And up to this many times the range of its days' means, as far as it follows the weather."""
_SHOWS = 0.9
"""Margins. A little under 1, so that the hour in which a fault was found always counts."""
_POOLED = 0.6
"""How far a narrow range is drawn towards those of the hours with the same values."""
_LOG_OFFSET = 0.3
"""Of a day's highest value. Below this, the logarithm of a field that rests at zero is flat."""


class HourlyRanges(NamedTuple):
    """The usual ranges of one day."""

    table: Singles
    """By hour and statistic (one hour, SPAN hours): low, high, and the margin. NaN is unknown."""
    cycles: bool
    """The field is a thermostat's, whose mean is its duty. One hour says little about that."""
    offset: float
    """For a field that rests at zero, ratios count: it is judged by log(value + offset)."""


def plan(rows: Floats, day: int, step: float, cycles: bool) -> HourlyRanges | None:
    typical = days.typical_range(rows)
    if len(rows) < 2 or typical is None:
        return None
    low, high, count = _ranges(rows, day)
    hours, width, offset = rows[:, :24], high - low, 0.0
    floor = _FLOOR * (typical[1] - typical[0]) / (1 + cycles) + step
    if days.rests_at_zero(typical) and not cycles:
        offset = _LOG_OFFSET * typical[1] + step
        floor, hours = log(1 + floor / (typical[1] + offset)), np.log(hours.clip(0) + offset)
        width = np.log(high.clip(0) + offset) - np.log(low.clip(0) + offset)
    # A range of a few days may be narrow by chance, so the hours with the same values have a say.
    middle = (low + high) / 2
    alike = (low[:, None] <= middle) & (middle <= high[:, None])
    pooled = (alike * np.nan_to_num(width)[:, None]).sum(0) / alike.sum(0).clip(1)
    if not days.is_weekend(day):  # a working Saturday would lend its width to every quiet hour
        width = np.maximum(width, width + _POOLED * (pooled - width))
    share, days_width = days.wander(hours, days.like(rows, day))
    floor += _WANDER * share * days_width * (1 + _FEW_DAYS / len(rows))
    margin = (width * (_WIDTHS + _FEW_DAYS / count / (1 + 2 * cycles)) + floor).clip(1e-30, 1e30)
    return HourlyRanges(np.stack((low, high, margin), 2).astype(np.float32), cycles, offset)


def _ranges(rows: Floats, day: int) -> tuple[Floats, Floats, Floats]:
    """By hour and statistic: the usual low and high on this day, and how many days they rest on."""
    hours = rows[:, :24]
    before = np.roll(hours[:, 1 - SPAN :], 1, 0)
    before[np.diff(rows[:, days.DAY], prepend=0) != 1] = np.nan
    joined = np.hstack((before, hours))
    means = np.stack((hours, sum(joined[:, i : i + 24] for i in range(SPAN)) / SPAN), 2)
    like = days.like(rows, day)
    # Until there are enough weekend days, the weekend may do what any day has done.
    enough = like.sum() >= LEAST_DAYS
    ordered = np.sort(means[like] if enough else means, 0)
    count = (~np.isnan(ordered)).sum(0)
    # One like day in ten may have been odd, but whatever this weekday has done is usual for it.
    trim, same = count // 10 * enough, means[rows[:, days.DAY] % 7 == day % 7]
    low, high = (np.take_along_axis(ordered, rank[None], 0)[0] for rank in (trim, count - 1 - trim))
    low = np.minimum(low, np.fmin.reduce(same, initial=np.nan))
    high = np.maximum(high, np.fmax.reduce(same, initial=np.nan))
    # An hour that is not yet known may do what any hour has done, once a day's worth is known.
    unknown = np.isnan(low) | (count < LEAST_DAYS)
    any_low = np.where((~np.isnan(means)).sum((0, 1)) < 24, np.nan, np.fmin.reduce(means, (0, 1)))
    return (
        np.where(unknown, any_low, low),
        np.where(unknown, np.fmax.reduce(means, (0, 1)), high),
        np.where(unknown, min(len(rows), LEAST_DAYS) / 2, count),
    )


def judge(field: FieldState, schedule: HourlyRanges, hour: int, end_s: float, scale: float) -> None:
    """Chart the hour that has just ended, and the SPAN hours up to it."""
    (one, span), before = schedule.table[hour].tolist(), field.charts.get("hour")
    _judge(field, "hour", field.days.last_hours[-1], one, schedule.offset, end_s - HOUR_S, scale)
    # A mean of several hours would only draw out the end of what a quicker chart has found.
    if before and before.alarm and "hour" not in field.charts and not schedule.cycles:
        charts.restart_means(field)
        if (longer := field.charts.get("hours")) and longer.excess < 1.5 * before.excess:
            del field.charts["hours"]
    names = ("level", "on_for", "off_for") if schedule.cycles else ("level", "hour")
    quicker = any(chart.alarm for name, chart in field.charts.items() if name in names)
    means = field.days.last_hours
    if len(means) == SPAN and (not quicker or "hours" in field.charts):
        start_s = end_s - SPAN / 2 * HOUR_S
        _judge(field, "hours", sum(means) / SPAN, span, schedule.offset, start_s, scale)


def allows(
    field: FieldState, schedule: HourlyRanges, hour: int, value: float, scale: float
) -> bool:
    low, high, margin = schedule.table[hour, 0].tolist()
    low, high = charts.widened(field, "hour", low, high)
    return not abs(_excess(value, low, high, scale * margin, schedule.offset)) >= 1


def _is_off(value: float, low: float, high: float, top: float) -> bool:
    """Whether a machine is off at an hour when it always runs, however much its load varies."""
    return 0 <= value < 0.02 * top and low > 0.25 * top and high > 0.65 * top


def _excess(value: float, low: float, high: float, margin: float, offset: float) -> float:
    if offset:
        value, low, high = (log(max(x, 0) + offset) for x in (value, low, high))
    return charts.excess_of(value, low, high, margin, margin)


def _judge(
    field: FieldState,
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
    if name == "hour" and _is_off(value, low, high, offset / _LOG_OFFSET):
        now = min(now, -charts.GROSS / scale)
    if chart and chart.alarm and now * chart.side < 1:
        # An hour in which the fault would not show, as a value or as an offset, proves nothing.
        shifted = chart.value + (high - chart.high if chart.side > 0 else low - chart.low)
        if min(excess(chart.value) * chart.side, excess(shifted) * chart.side) < _SHOWS:
            chart.normal_count *= now * chart.side <= charts.NOTICED
            return
    charts.update(field, name, now, value, low, high, start_s)
