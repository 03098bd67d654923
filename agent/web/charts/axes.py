"""Round numbers and round times to label a chart with."""

import math
from datetime import datetime, time, timedelta, tzinfo

from agent.model.events import utc

DAY_S = 86_400
_STEPS_S = (
    *(1, 2, 5, 10, 15, 30),
    *(60 * minutes for minutes in (1, 2, 5, 10, 15, 30, 60, 120, 180, 360, 720)),
    *(DAY_S * days for days in (1, 2, 4, 7, 14)),
)
_STEPS_MONTHS = (1, 2, 3, 6, 12, 24, 60, 120, 240, 600, 1200, 6000, 24_000)
_MAX_TIME_TICKS = 9
"""A phone shows every other one."""

Tick = tuple[float, str]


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
    months = range(start.year * 12 + start.month, end.year * 12 + end.month)
    step = next(step for step in _STEPS_MONTHS if len(months) / step < _MAX_TIME_TICKS)
    zone = start.tzinfo
    firsts = [datetime(n // 12, n % 12 + 1, 1, tzinfo=zone) for n in months if n % step == 0]
    return [(day.timestamp(), day.strftime("%Y" if day.month == 1 else "%b")) for day in firsts]
