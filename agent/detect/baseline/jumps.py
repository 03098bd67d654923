"""Moves that are far quicker than any seen, even within the usual range.

The `jump` chart then follows how far the field is from where it was, until it returns or settles.
"""

from math import inf

from agent.detect.baseline import charts
from agent.detect.baseline.state import Excursion, FieldState, Readings


def is_unusual(field: FieldState, own: Readings, size: float) -> bool:
    return size > own.jump.high and size >= _largest(field, own) + own.jump.above


def begin(field: FieldState, own: Readings, before: float, level: float) -> None:
    """The level has made an unusual move from `before`."""
    if "jump" in field.charts or charts.in_alarm(field):
        for chart in field.charts.values():
            chart.crept = False  # a drift that ends with a jump has been repaired
        return
    usual = own.level
    # A move back is a repair: to the level before the last jump, or into the usual range.
    if abs(level - own.before_jump) < abs(level - before) / 2 or (
        usual.low <= level <= usual.high and not usual.low <= before <= usual.high
    ):
        own.before_jump = inf
    else:
        own.before_jump = before
        follow(field, own, level, field.time_s - 2 * field.interval_s)


def follow(field: FieldState, own: Readings, level: float, start_s: float) -> None:
    size, largest, margin = level - own.before_jump, _largest(field, own), own.jump.above
    excess = charts.excess_of(size, -largest, largest, margin, margin)
    chart = field.charts.get("jump")
    if chart and abs(size) < abs(chart.value) / 3 and own.level.low <= level <= own.level.high:
        excess = 0.0  # the field may have moved on meanwhile, as it would have anyway
    charts.update(field, "jump", excess, size, -largest, largest, start_s)


def hand_over(field: FieldState) -> None:
    """Once outside its range, a field is judged by that range: it need not return to one value."""
    chart = field.charts.get("level")
    if chart and chart.alarm and (jump := field.charts.pop("jump", None)):
        field.ended.append(Excursion("jump", jump.side, jump.value, jump.since_s))
        chart.since_s, chart.abrupt = jump.since_s, True


def _largest(field: FieldState, own: Readings) -> float:
    """The largest usual jump. One that has been accepted may come again a little larger."""
    return max(own.jump.high, 1.3 * charts.widened(field, "jump", 0, 0)[1])
