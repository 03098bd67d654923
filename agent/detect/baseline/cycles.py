"""A field's operating states and periodic events: how long it runs, rests, and goes between peaks.

The two states come from two-means clustering of its recent values.
"""

from typing import NamedTuple

import numpy as np

from agent.detect.baseline import charts, days
from agent.detect.baseline.charts import HOUR_S
from agent.detect.baseline.state import Cycle, FieldState, Statistic
from agent.model.arrays import Floats

_FADE = 0.97
"""Each hour, so the clusters remember about a day and a half."""
_MOST_BETWEEN = 0.1
"""The share of values between the two states. A sine has 0.25 there, and noise 0.4."""
_LEAST_STARTS = 3
"""In that memory. With fewer, the field may only have wandered from one level to another."""
_SETTLED_S = 6 * HOUR_S
"""Until this age the two clusters are still finding their places."""
_LEAST_CYCLES = 25
"""A duration is judged once the known days span this many of the longest."""
_ALIKE, _TIMED = 3, 1.3
"""The most that a day's longest may be of the median day's: for a thermostat, and for a timer."""
_PEAK = 0.7
"""How far up a day's range a value is a peak."""
_TIMES, _LEAST_S = 1.0, HOUR_S
"""The margin of a duration: this share of the longest, and these seconds."""
_MORE_STARTS = 2
"""The margin of the starts in two hours: the same share of the most, and these."""

_COLUMNS: dict[Statistic, int] = {
    "on_for": days.ON_FOR,
    "off_for": days.OFF_FOR,
    "starts": days.STARTS,
    "no_peak": days.NO_PEAK,
}


class Usual(NamedTuple):
    peak: float
    most: dict[Statistic, float]
    """Only for what is regular enough to judge."""


def observe(field: FieldState, value: float) -> None:
    """Add a value to the hour's summary, and to the state that it belongs to."""
    cycle, hour = field.cycle, field.hour
    hour.count += 1
    hour.total += value
    if value < hour.low:
        hour.low = value
    if value > hour.high:
        hour.high = value
    if field.count % cycle.sample_every:
        return
    if value > cycle.on_above:
        if not cycle.on:
            _switch(field)
        field.days.running_count += 1
        field.days.running_total += value
        if not field.alarm:
            cycle.on_sum += value
            cycle.on_weight += 1
    elif value <= cycle.off_below:
        if cycle.on:
            _switch(field)
        if not field.alarm:
            cycle.off_sum += value
            cycle.off_weight += 1
    elif not field.alarm:
        cycle.between_weight += 1


def add_time(field: FieldState, until_s: float) -> None:
    """Count the time since the last call into the field's age and its hour."""
    seconds, field.counted_s = until_s - field.counted_s, until_s
    field.age_s += seconds
    field.hour.seconds += seconds
    if field.cycle.on:
        field.hour.on_seconds += seconds


def _switch(field: FieldState) -> None:
    cycle, time_s = field.cycle, field.time_s
    add_time(field, time_s)
    lasted_s = time_s - cycle.switched_s
    if cycle.on:
        cycle.longest_on_s = max(cycle.longest_on_s, lasted_s)
    else:
        cycle.longest_off_s = max(cycle.longest_off_s, lasted_s)
        cycle.starts += 1
    cycle.on, cycle.switched_s = not cycle.on, time_s


def skip(cycle: Cycle, outage_s: float) -> None:
    cycle.switched_s += outage_s
    cycle.peak_s += outage_s


def levels(cycle: Cycle) -> tuple[float, float]:
    """The mean value while off, and while on."""
    return (
        cycle.off_sum / cycle.off_weight if cycle.off_weight > 1e-9 else cycle.off_below,
        cycle.on_sum / cycle.on_weight if cycle.on_weight > 1e-9 else cycle.on_above,
    )


def _cluster(field: FieldState, step: float) -> None:
    cycle = field.cycle
    off, on = levels(cycle)
    cycle.off_below, cycle.on_above = off + (on - off) / 3, on - (on - off) / 3
    between = cycle.between_weight / (cycle.off_weight + cycle.on_weight + 1e-9)
    # A value that flickers between two neighbouring steps has one level, unless one is zero.
    apart = on - off > (3 * step if off else 0) and field.age_s > _SETTLED_S
    cycle.start_weight = cycle.start_weight * _FADE + cycle.earlier_starts
    cycle.two_level = apart and between < _MOST_BETWEEN and cycle.start_weight >= _LEAST_STARTS
    cycle.sample_every = 7 if between > 2 * _MOST_BETWEEN and field.interval_s <= 120 else 1
    cycle.off_sum *= _FADE
    cycle.off_weight *= _FADE
    cycle.on_sum *= _FADE
    cycle.on_weight *= _FADE
    cycle.between_weight *= _FADE


def plan(field: FieldState, rows: Floats, step: float) -> Usual | None:
    typical = days.typical_range(rows)
    if typical is None:
        return None
    low, high = typical
    peak = low + _PEAK * (high - low)
    seen = {name: _usual(days.known(rows[:, column])) for name, column in _COLUMNS.items()}
    judged: list[Statistic] = []
    runs = seen["on_for"], seen["off_for"]
    if len(seen["starts"]) >= max(0.8 * len(rows) - 1, 1) and all(
        _is_regular(run, _ALIKE) for run in runs
    ):
        judged += "on_for", "off_for", "starts"
    # An event is brief, and stands out from noise and rounding.
    hours = np.sort(rows[:, :24][~np.isnan(rows[:, :24])])
    clear = field.readings and high - low >= 8 * max(field.readings.mean_step, step)
    brief = peak - (high - peak) / 2 > hours[len(hours) * 4 // 5]
    if clear and brief and _is_periodic(seen["no_peak"]):
        judged.append("no_peak")
    return Usual(peak, {name: seen[name][-1] for name in judged})


def _usual(most: list[float]) -> list[float]:
    """The days' longest or most in order, without one odd day, such as that of a cleaning."""
    most = sorted(most)
    odd = len(most) >= 3 and most[-1] > _ALIKE * most[len(most) // 2]
    return most[:-1] if odd else most


def _is_regular(longest_s: list[float], times: float) -> bool:
    """Whether the days' longest durations, in order, are alike and have been seen often enough."""
    if len(longest_s) < 2 or not longest_s[0]:
        return False
    alike = longest_s[-1] <= times * longest_s[len(longest_s) // 2]
    return alike and longest_s[-1] * _LEAST_CYCLES <= len(longest_s) * charts.DAY_S


def _is_periodic(longest_s: list[float]) -> bool:
    return len(longest_s) >= 3 and _is_regular(longest_s[1:], _TIMED) and longest_s[1] >= 2 * HOUR_S


def close_hour(field: FieldState, usual: Usual | None, scale: float) -> None:
    cycle, now_s = field.cycle, field.time_s
    run_s = now_s - cycle.switched_s
    found: dict[Statistic, float] = {
        "on_for": max(cycle.longest_on_s, run_s * cycle.on),
        "off_for": max(cycle.longest_off_s, run_s * (not cycle.on)),
    }
    if cycle.two_level:
        found["starts"] = cycle.starts + cycle.earlier_starts
    cycle.earlier_starts, cycle.starts = cycle.starts, 0
    cycle.longest_on_s = cycle.longest_off_s = 0.0
    if usual is None or field.hour.high >= usual.peak:
        cycle.peak_s = now_s
    if usual:
        found["no_peak"] = now_s - cycle.peak_s
    for name, value in found.items():
        if usual and (most := usual.most.get(name)) is not None:
            if value > most or name in field.charts:
                least, span_s = (
                    (_MORE_STARTS, 2 * HOUR_S) if name == "starts" else (_LEAST_S, value)
                )
                margin = scale * (_TIMES * most + least)
                charts.judge(field, name, value, (0, most), (margin, margin), now_s - span_s)
        elif name in field.charts:
            del field.charts[name]
    if not field.alarm:
        today = field.days.today
        most_today = today[days.ON_FOR :].tolist()
        today[days.ON_FOR :] = [
            max(found[name], earlier) if name in found and field.age_s > _SETTLED_S else earlier
            for name, earlier in zip(_COLUMNS, most_today, strict=True)
        ]
        if field.readings:
            _cluster(field, field.readings.finest_step)
