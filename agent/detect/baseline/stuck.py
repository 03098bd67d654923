"""A field that used to move, and now repeats one value for far longer than it ever did."""

from math import inf

import numpy as np

from agent.detect.baseline import extremes, readings
from agent.detect.baseline.charts import DAY_S
from agent.detect.baseline.state import FieldState, Readings

_LEAST_REPEATS, _LEAST_S = 36, 600
"""Three hours at a reading every five minutes, and ten minutes for a fast sensor."""
_TIMES_LONGEST = 4
"""Or a day more than the longest, if that is sooner."""
_LEAST_CHANGES = 20
"""The longest of fewer rests says little about the next."""
_LEAST_STEPS = 3.5
"""Of the sensor's resolution. A value that only flickers between neighbours may rest on one."""
_END_SHARE = 0.03
"""Of the usual range. This near its end a value is at rest or saturated, as humidity is in fog."""


def repeat(field: FieldState, own: Readings, gap_s: float) -> bool:
    """The value is the same as the last. Returns whether the field is suspect."""
    repeats = field.repeats
    if not repeats.count:
        repeats.since_s = field.time_s - min(max(gap_s, 0), field.longest_gap_s)
    repeats.count += 1
    return repeats.count > 3 and is_suspect(field, own)


def end_run(field: FieldState, own: Readings) -> None:
    """A value that was repeated has changed."""
    repeats = field.repeats
    lasted_s = field.time_s - repeats.since_s
    if repeats.stuck:
        readings.interrupt(own)
    elif repeats.longest_s == inf or (lasted_s > repeats.longest_s and not _may_rest(field, own)):
        repeats.longest_s = lasted_s
    repeats.count, repeats.stuck, repeats.may_rest = 0, False, None


def accept(field: FieldState) -> None:
    """An operator has called this rest normal, however long it goes on."""
    if field.repeats.stuck:
        field.repeats.stuck, field.repeats.longest_s = False, inf


def is_suspect(field: FieldState, own: Readings) -> bool:
    """Whether it may be on its way to being stuck."""
    repeats = field.repeats
    return repeats.stuck or (
        repeats.count > 3
        and field.time_s - repeats.since_s > repeats.longest_s + 3 * field.interval_s
        and own.changes >= _LEAST_CHANGES
        and own.level.high - own.level.low > _LEAST_STEPS * own.finest_step
        and not _may_rest(field, own)
    )


def is_stuck(field: FieldState, own: Readings, scale: float) -> bool:
    """Of a suspect field."""
    repeats = field.repeats
    longest_s = repeats.longest_s * (1 + 2 * _LEAST_CHANGES / own.changes)
    limit_s = longest_s + scale * min((_TIMES_LONGEST - 1) * longest_s, DAY_S)
    return repeats.count >= _LEAST_REPEATS and field.time_s - repeats.since_s >= max(
        limit_s, _LEAST_S
    )


def _may_rest(field: FieldState, own: Readings) -> bool:
    repeats = field.repeats
    if repeats.may_rest is None:
        repeats.may_rest = _is_end_of_scale(repeats.value, extremes.blocks_of(own.level))
    return repeats.may_rest


def _is_end_of_scale(value: float, blocks: list[tuple[float, float]]) -> bool:
    """Off, on standby or saturated: 0, 100, or an extreme that the field has reached before."""
    if not blocks:
        return value in (0, 100)
    lows, highs = zip(*blocks, strict=True)
    near = _END_SHARE * (max(highs) - min(lows))
    value = float(np.float32(value))
    if value <= min(lows) + near and (value == 0 or lows.count(value) > 1):
        return True
    return value >= max(highs) - near and (value in (0, 100) or highs.count(value) > 1)
