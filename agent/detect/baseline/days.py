"""The table of a field's last healthy days, from which the slower baselines are drawn."""

from math import nan

import numpy as np

from agent.model.stored.baseline import Days, Singles

KEPT = 28
"""Days: four of each weekday."""

_ZERO_SHARE = 0.05

# The first 24 columns are the means of the local hours. NaN is unknown.
DAY, LOW, HIGH, DUTY, RUNNING, RESIDUAL, ON_FOR, OFF_FOR, STARTS, NO_PEAK, NO_TROUGH = range(24, 35)
COLUMNS = 35


def new() -> Days:
    return Days(np.empty((0, COLUMNS), np.float32), np.full(COLUMNS, nan, np.float32))


def weekday(day: int) -> int:
    """Of a day counted from 1970. Monday is 0."""
    return (day + 3) % 7


def raise_to(days: Days, column: int, value: float) -> None:
    if not days.today[column] >= value:
        days.today[column] = value


def close(days: Days, keep: bool) -> None:
    today = days.today
    today[DAY] = days.day
    if keep and not np.isnan(today[:24]).all():
        days.rows = np.vstack((days.rows[1 - KEPT :], today))
    today[:] = nan
    days.seconds = days.on_seconds = days.running_total = days.residual_total = 0.0
    days.running_count = days.residual_count = 0


def forget_since(days: Days, day: int, hour: int) -> None:
    """What a field did on its way to an alarm was not health."""
    days.rows = days.rows[days.rows[:, DAY] != days.day]
    days.rows = days.rows[(days.rows[:, DAY] <= day) | (days.rows[:, DAY] > days.day)]
    began = days.rows[:, DAY] == day
    days.rows[began, hour:24] = days.rows[began, DAY + 1 :] = nan
    days.today[hour if day == days.day else 0 : 24] = nan


def like(rows: Singles, day: int) -> np.ndarray:
    """Which of the rows are, like this day, working days or weekend days."""
    alike: np.ndarray = ((rows[:, DAY] + 3) % 7 >= 5) == (weekday(day) >= 5)
    return alike


def known(column: Singles) -> list[float]:
    return [value for value in column.tolist() if value == value]


def rests_at_zero(typical: tuple[float, float]) -> bool:
    """Whether a day's range is that of a power, a flow or a speed that is switched off at times."""
    return typical[1] > 0 and 0 <= typical[0] <= _ZERO_SHARE * typical[1]


def wander(hours: np.ndarray, like: np.ndarray) -> tuple[float, float]:
    """The range of like days' means, as a share of the range of their hours and as it is.

    The share is near 0 for a timetable or a thermostat, and near 1 for what follows the weather.
    """
    widths = [max(m) - min(m) for group in (like, ~like) if (m := known(hours[group].mean(1)))]
    whole = float(np.fmax.reduce(hours, None) - np.fmin.reduce(hours, None))
    return (max(widths) / whole, max(widths)) if whole and widths else (0.0, 0.0)


def range_change(days: Days) -> float:
    """How far the last days' range lies from that of the earlier half, in its widths."""
    ends = np.vstack((days.rows, days.today))[:, [LOW, HIGH]]
    ends = ends[~np.isnan(ends[:, 0])]
    if len(ends) < 4:
        return 0.0
    earlier, latest = (
        (p[:, 0].min(), p[:, 1].max())
        for p in (ends[: len(ends) // 2], ends[-min(7, len(ends) // 2) :])
    )
    moved = abs(latest[0] - earlier[0]) + abs(latest[1] - earlier[1])
    return float(moved) / (float(earlier[1] - earlier[0]) or 1.0)


def typical_range(days: Days) -> tuple[float, float] | None:
    """The lowest and highest value of a middling day."""
    lows, highs = sorted(known(days.rows[:, LOW])), sorted(known(days.rows[:, HIGH]))
    return (lows[(len(lows) - 1) // 2], highs[len(highs) // 2]) if lows else None
