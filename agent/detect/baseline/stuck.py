"""A field that used to move, and now repeats one value for far longer than it ever did."""

from math import inf

import numpy as np

from agent.detect.baseline import readings
from agent.detect.baseline.charts import DAY_S
from agent.model.stored.baseline import Field, Readings

LEAST_REPEATS = 40
_TIMES_LONGEST = 4
"""Or a day more than the longest, if that is sooner."""
_LEAST_CHANGES = 20
"""The longest of fewer rests says little about the next."""
_LEAST_STEPS = 3.5
"""Of the sensor's resolution. A value that only flickers between neighbours may rest on one."""
_END_SHARE = 0.03
"""Of the usual range. This near its end a value is at rest or saturated, as humidity is in fog."""


def observe(field: Field, own: Readings, value: float) -> bool:
    """Returns whether the field is suspect."""
    repeats = field.repeats
    if value == repeats.value:
        repeats.count += 1
        return (repeats.count > 3 or repeats.stuck) and is_suspect(field, own)
    if repeats.count or repeats.stuck:
        _end_run(field, own)
    repeats.value, repeats.since_s = value, field.time_s
    repeats.changes += 1
    return False


def _end_run(field: Field, own: Readings) -> None:
    repeats = field.repeats
    lasted_s = field.time_s - repeats.since_s
    if repeats.longest_s == inf or (
        lasted_s > repeats.longest_s and not repeats.stuck and not _may_rest(field, own)
    ):
        repeats.longest_s = lasted_s
    if repeats.stuck:
        readings.interrupt(own)
    repeats.count, repeats.stuck = 0, False


def accept(field: Field) -> None:
    """An operator has called this rest normal, however long it goes on."""
    if field.repeats.stuck:
        field.repeats.stuck, field.repeats.longest_s = False, inf


def is_suspect(field: Field, own: Readings) -> bool:
    """Whether it may be on its way to being stuck."""
    repeats = field.repeats
    return repeats.stuck or (
        repeats.count > 3
        and field.time_s - repeats.since_s > repeats.longest_s + 3 * field.interval_s
        and repeats.changes >= _LEAST_CHANGES
        and own.level.high - own.level.low > _LEAST_STEPS * own.finest_step
        and not _may_rest(field, own)
    )


def is_stuck(field: Field, scale: float) -> bool:
    """Of a suspect field."""
    repeats = field.repeats
    longest_s = repeats.longest_s * (1 + 2 * _LEAST_CHANGES / repeats.changes)
    limit_s = longest_s + scale * min((_TIMES_LONGEST - 1) * longest_s, DAY_S)
    return repeats.count >= LEAST_REPEATS and field.time_s - repeats.since_s >= limit_s


def _may_rest(field: Field, own: Readings) -> bool:
    """Whether the value is an end of the field's scale: off, on standby, or saturated."""
    value, blocks = field.repeats.value, own.level.blocks
    if blocks is None:
        return value in (0, 100)
    lows, highs = zip(*blocks.tolist(), strict=True)
    near = _END_SHARE * (max(highs) - min(lows))
    value = float(np.float32(value))
    if value <= min(lows) + near and (value == 0 or lows.count(value) > 1):
        return True
    return value >= max(highs) - near and (value in (0, 100) or highs.count(value) > 1)
