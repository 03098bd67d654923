"""Slow change: each day against like days at least a week before it, so it never becomes normal."""

from itertools import pairwise
from math import isnan

import numpy as np

from agent.detect.baseline import charts, days
from agent.detect.baseline.charts import DAY_S
from agent.detect.baseline.state import FieldState, Statistic

LEAST_DAYS = 5
"""Fewer earlier like days give no range."""
_FEW_DAYS = 4
"""A spread grows by this over the number of days that it comes from."""
_NEAR_LAG, _FAR_LAG = 7, 14
"""Days. While fewer than twice as many are known, half of them."""
_NEAR_WIDTHS, _NEAR_SIZE = 0.3, 0.05
"""The near margin is the earlier days' range, these widths of a day and this share of the size."""
_FAR_RANGES = 1.5
"""The far margin is these moving ranges, which a trend does not inflate as it does a range."""
_FAR_SIZE: dict[Statistic, float] = {
    "day_mean": 0.25,
    "day_low": 0.25,
    "day_high": 0.25,
    "day_running": 0.08,
    "day_relation": 0.04,
    "day_duty": 0.08,
}
"""And this share of the value: the seasons move most things by less in a fortnight."""
_STEADY = 0.7
"""Of that spread, for a duty, a running level or a relation, which the weather moves less."""
_LEAST = 0.02
"""Of a day's range, or of the time for a duty."""


def judge(field: FieldState, step: float, end_s: float, scale: float) -> None:
    """Chart the day that has just ended."""
    rows = days.table(field.days)
    typical = days.typical_range(rows)
    weekend = days.is_weekend(field.days.day)
    same_kind = days.like(rows, field.days.day)
    # There are too few weekend days for a range, so a weekend may do what any day has done.
    like = same_kind | weekend
    near, far = (
        like[: len(rows) - min(lag, len(rows) // 2)].sum() for lag in (_NEAR_LAG, _FAR_LAG)
    )
    if far < LEAST_DAYS or typical is None:
        return
    width = typical[1] - typical[0]
    rows = np.vstack((rows[like], field.days.today))
    hours = rows[:, :24]
    # A level that does not follow the weather from day to day will not follow the seasons much.
    seasonal = min(1.0, 0.1 + 1.5 * days.wander(hours[:far], like[like][:far])[0])
    table = (hours.mean(1), hours.min(1), hours.max(1), *rows[:, days.RUNNING : days.ON_FOR].T)
    for (name, share), column in zip(_FAR_SIZE.items(), table, strict=True):
        value, recent, old = float(column[-1]), days.known(column[:near]), days.known(column[:far])
        chart = field.charts.get(name)
        if isnan(value) or len(old) < max(LEAST_DAYS, far / 2):
            if chart and not chart.alarm and not weekend:
                del field.charts[name]  # nothing may ever confirm it
            continue
        if name in ("day_low", "day_high") and not days.rests_at_zero(typical):
            continue  # they are a machine's base load and its full load
        if weekend and len(days.known(column[:far][same_kind[:far]])) < 2:
            continue
        size = max(map(abs, typical if name == "day_relation" else old))
        least = _LEAST if name == "day_duty" else _LEAST * width + step
        spread = _FAR_RANGES * sum(abs(b - a) for a, b in pairwise(old)) / (len(old) - 1)
        if name in ("day_mean", "day_low", "day_high"):
            near_margin = _widened(max(recent) - min(recent), recent) + least
            share *= seasonal if name == "day_mean" else 1
            references = [
                (
                    old,
                    _widened(spread, old)
                    + share * max(size, width)
                    + 2 * seasonal * spread
                    + least,
                ),
                (recent, near_margin + _NEAR_WIDTHS * width + _NEAR_SIZE * size),
            ]
        else:
            references = [(old, _widened(spread, old) * _STEADY + share * size + least)]
        found = []
        for earlier, margin in references:
            usual = charts.widened(field, name, min(earlier), max(earlier))
            found.append((charts.excess_of(value, *usual, scale * margin, scale * margin), usual))
        excess, usual = max(found, key=lambda pair: abs(pair[0]))
        if chart and abs(excess) < 1:
            # A weekend says nothing about a fault of working days, nor the other way round.
            worst_day = field.days.day - round((end_s - DAY_S - chart.at_s) / DAY_S)
            if days.is_weekend(worst_day) != weekend:
                continue
        charts.update(field, name, excess, value, *usual, end_s - DAY_S)


def _widened(spread: float, earlier: list[float]) -> float:
    return spread * (1 + _FEW_DAYS / len(earlier))
