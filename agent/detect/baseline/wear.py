"""Slow change: each day against like days at least a week before it, so it never becomes normal."""

import numpy as np

from agent.detect.baseline import charts, days
from agent.detect.baseline.charts import DAY_S
from agent.model.stored.baseline import Field, Statistic

LEAST_DAYS = 4
FEW_DAYS = 4.0
"""Margins grow by this over the number of earlier days."""
_NEAR_LAG, _FAR_LAG = 7, 14
"""Days. While fewer than twice as many are known, half of them."""
WIDTHS, FLOOR = 1.0, 0.3
"""Against the near reference: widths of its range, and shares of a day's range."""
RANGES = 1.5
"""Against the far reference: moving ranges, which a trend does not inflate as it does the range."""
SHARES = (0.2, 0.2, 0.2, 0.12, 0.08, 0.05)
"""And, for each statistic, this share of its size: the seasons move most things by less."""
_LEAST_DUTY = 0.02

STATISTICS: tuple[Statistic, ...] = (
    "day_mean", "day_low", "day_high", "day_duty", "day_running", "day_relation",
)  # fmt: skip


def judge(field: Field, step: float, end_s: float, scale: float) -> None:
    """Chart the day that has just ended."""
    rows, typical = field.days.rows, days.typical_range(field.days)
    if len(rows) <= LEAST_DAYS or typical is None:
        return
    width = typical[1] - typical[0]
    like = days.like(rows, field.days.day)
    near, far = (
        like[: len(rows) - min(lag, len(rows) // 2)].sum() for lag in (_NEAR_LAG, _FAR_LAG)
    )
    rows = np.vstack((rows[like], field.days.today)).astype(float)
    hours = rows[:, :24]
    if far < LEAST_DAYS:
        return
    seasonal = min(1.0, 0.2 + 2 * days.wander(hours[:far], np.ones(far, bool))[0])
    table = (hours.mean(1), hours.min(1), hours.max(1), *rows[:, days.DUTY : days.ON_FOR].T)
    for name, share, column in zip(STATISTICS, SHARES, table, strict=True):
        value, recent, old = float(column[-1]), days.known(column[:near]), days.known(column[:far])
        if value != value or len(old) < max(LEAST_DAYS, 0.6 * far):
            continue
        size = max(map(abs, typical if name == "day_relation" else old))
        least = _LEAST_DUTY if name == "day_duty" else step + _LEAST_DUTY * width
        moving_range = float(np.abs(np.diff(old)).mean())
        references = [
            (old, RANGES * moving_range * (1 + FEW_DAYS / len(old)) + share * size + least)
        ]
        if name in STATISTICS[:3]:
            references[0] = (
                old,
                references[0][1]
                + FLOOR / 3 * width
                + 2 * moving_range
                - (1 - seasonal) * share * size,
            )
            spread = WIDTHS * (max(recent) - min(recent)) * (1 + FEW_DAYS / len(recent))
            references.append((recent, spread + FLOOR * width + step))
        found = []
        for earlier, margin in references:
            usual = charts.widened(field, name, min(earlier), max(earlier))
            found.append((charts.excess_of(value, *usual, scale * margin, scale * margin), usual))
        excess, usual = max(found, key=lambda pair: abs(pair[0]))
        charts.update(field, name, excess, value, *usual, end_s - DAY_S)
