"""The table of a field's last healthy days, from which the slower baselines are drawn."""

from math import nan

import numpy as np

from agent.detect.baseline.state import DayTable
from agent.model.arrays import Bools, Floats

KEPT = 28
"""Days: four of each weekday."""
_ZERO_SHARE = 0.05
"""A field whose days reach down to this share of their top rests at zero."""

# The first 24 columns are the means of the local hours. NaN is unknown.
DAY, LOW, HIGH, RUNNING, RESIDUAL, DUTY, ON_FOR, OFF_FOR, STARTS, NO_PEAK = range(24, 34)
COLUMNS = 34

_ROW = np.dtype([("hours", "u1", 24), ("span", "<f4", 2), ("wide", "<f4", 5), ("short", "<f2", 5)])
"""A day in 62 bytes. An hour is one of 255 steps across the day's `span`, or 255 for unknown."""
_SHORT_UNITS = np.array([1, 64, 64, 1, 64])
"""So that half precision holds durations of up to 48 days."""


def new() -> DayTable:
    return DayTable(b"", np.full(COLUMNS, nan, np.float32))


def table(days: DayTable) -> Floats:
    """A row for each day, oldest first."""
    rows = np.frombuffer(days.rows, _ROW)
    low, high = rows["span"].T[:, :, None].astype(float)
    hours = np.where(rows["hours"] == 255, nan, low + rows["hours"] * (high - low) / 254)
    return np.hstack((hours, rows["wide"], rows["short"] * _SHORT_UNITS))


def _packed(rows: Floats) -> bytes:
    rows = rows[~np.isnan(rows[:, :24]).all(1)]
    packed, hours = np.empty(len(rows), _ROW), rows[:, :24]
    low, high = np.fmin.reduce(hours, 1)[:, None], np.fmax.reduce(hours, 1)[:, None]
    steps = np.rint((hours - low) / np.maximum(high - low, 1e-300) * 254)
    packed["hours"], packed["span"] = np.nan_to_num(steps, nan=255), np.hstack((low, high))
    packed["wide"] = rows[:, DAY:DUTY]
    packed["short"] = np.minimum(rows[:, DUTY:] / _SHORT_UNITS, 65_000)
    return packed.tobytes()


def close(days: DayTable, keep: bool) -> None:
    today = days.today
    today[DAY] = days.day
    if keep:
        days.rows = (days.rows + _packed(today[None].astype(float)))[-KEPT * _ROW.itemsize :]
    today[:] = nan
    days.seconds = days.on_seconds = days.running_total = days.residual_total = 0.0
    days.running_count = days.residual_count = 0


def forget_since(days: DayTable, day: int, hour: int) -> None:
    """What a field did on its way to an alarm was not health."""
    rows = table(days)
    rows = rows[(rows[:, DAY] <= day) | (rows[:, DAY] > days.day)]
    began = rows[:, DAY] == day
    rows[began, hour:24] = rows[began, LOW:] = nan
    days.rows = _packed(rows)
    days.today[hour if day == days.day else 0 :] = nan


def forget_column(days: DayTable, column: int) -> None:
    rows = table(days)
    rows[:, column] = nan
    days.rows = _packed(rows)


def weekday(day: int) -> int:
    """Of a day counted from 1970. Monday is 0."""
    return (day + 3) % 7


def is_weekend(day: int) -> bool:
    return weekday(day) >= 5


def like(rows: Floats, day: int) -> Bools:
    """Which of the rows are, like this day, working days or weekend days."""
    alike: Bools = ((rows[:, DAY] + 3) % 7 >= 5) == is_weekend(day)
    return alike


def known(column: Floats) -> list[float]:
    return [value for value in column.tolist() if value == value]


def typical_range(rows: Floats) -> tuple[float, float] | None:
    """The lowest and highest value of a middling day, or of any if most days are flat."""
    lows, highs = sorted(known(rows[:, LOW])), sorted(known(rows[:, HIGH]))
    if not (lows and highs):
        return None
    low, high = lows[(len(lows) - 1) // 2], highs[len(highs) // 2]
    return (low, high) if low < high else (lows[0], highs[-1])


def rests_at_zero(typical: tuple[float, float] | None) -> bool:
    """Whether a range is that of a power, a flow or a speed that is switched off at times."""
    return typical is not None and 0 <= typical[0] <= _ZERO_SHARE * typical[1] and typical[1] > 0


def wander(hours: Floats, alike: Bools) -> tuple[float, float]:
    """The range of like days' means, as a share of the range of their hours and as it is.

    The share is near 0 for a timetable or a thermostat, and near 1 for what follows the weather.
    """
    means = hours.mean(1)
    widths = [max(m) - min(m) for group in (alike, ~alike) if (m := known(means[group]))]
    whole = float(np.fmax.reduce(hours, None) - np.fmin.reduce(hours, None))
    return (max(widths) / whole, max(widths)) if whole and widths else (0.0, 0.0)


def range_change(days: DayTable) -> float:
    """How far the last week's range lies from that of the earlier half of the days, in widths."""
    ends = np.vstack((table(days), days.today))[:, [LOW, HIGH]]
    ends = ends[~np.isnan(ends).any(1)]
    if (half := len(ends) // 2) < 2:
        return 0.0
    earlier, latest = ((p[:, 0].min(), p[:, 1].max()) for p in (ends[:half], ends[-min(7, half) :]))
    moved = abs(latest[0] - earlier[0]) + abs(latest[1] - earlier[1])
    return float(moved) / (float(earlier[1] - earlier[0]) or 1.0)
