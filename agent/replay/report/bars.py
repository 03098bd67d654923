"""The geometry of a report's bar charts: how many of something there were each day."""

from collections import Counter
from collections.abc import Sequence
from datetime import date

from msgspec import Struct

from agent.web.charts.axes import Tick, value_ticks

_MAX_BARS = 120


class Bar(Struct):
    """Places and sizes are in per cent of the chart."""

    left: float
    width: float
    height: float
    day: str
    count: int


class DayBars(Struct):
    days_a_bar: int
    bars: list[Bar]
    value_ticks: list[Tick]
    time_ticks: list[Tick]


def day_bars(counts: Counter[int], days: Sequence[int]) -> DayBars | None:
    """Bars from the first of `days` to the last. A day is a date's ordinal."""
    if not days:
        return None
    first, last = min(days), max(days)
    days_a_bar = (last - first) // _MAX_BARS + 1
    totals = [0] * ((last - first) // days_a_bar + 1)
    for day, count in counts.items():
        totals[(day - first) // days_a_bar] += count
    top = 1.1 * max(*totals, 3)
    slot = 100 / len(totals)
    width = min(0.8 * slot, 8)
    dates = [date.fromordinal(first + n * days_a_bar) for n in range(len(totals))]
    label = "%-d %b" if last - first < 365 else "%b %Y"
    bars = [
        Bar(
            (n + 0.5) * slot - width / 2,
            width,
            max(100 * total / top, 2),
            f"{day:%-d %b %Y}",
            total,
        )
        for n, (day, total) in enumerate(zip(dates, totals, strict=True))
        if total
    ]
    time_ticks = [((n + 0.5) * slot, day.strftime(label)) for n, day in enumerate(dates)]
    return DayBars(
        days_a_bar,
        bars,
        [(100 - 100 * value / top, text) for value, text in value_ticks(0, top)],
        time_ticks[:: (len(totals) - 1) // 4 + 1],
    )
