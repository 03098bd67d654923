"""When an anomaly really began and ended, and its peak, from the field's single readings.

The detector works on medians and means, so it knows these only roughly. A reading belongs to the
fault if it is clearly outside the usual range that the incident quotes, on the abnormal side.
"""

from collections.abc import Sequence
from itertools import pairwise

from msgspec import UNSET

from agent.engine.excursion import Side
from agent.model.events import Culprit

CLEAR_SHARE = 0.5
"""Noise takes healthy readings a little outside the usual range. A reading is clearly outside by
this share of the range's width, or by half as much as the value that the incident quotes."""
LEAST_SHARE = 0.05
"""It is never clearly outside by less than this share of what the quoted value is."""

LEAD_READINGS = 3
"""A fault may have begun this many readings before the detector's estimate."""

Readings = Sequence[tuple[float, float]]
"""The UTC time and the value of each of a field's latest readings, oldest first."""


def abnormal_side(field: Culprit) -> Side:
    """0 if it is not the field's level that is abnormal, but something else, such as its noise."""
    if field.value is None or field.low is UNSET or field.high is UNSET:
        return 0
    return 1 if field.value > (field.low + field.high) / 2 else -1


def onset(
    readings: Readings, field: Culprit, estimate_s: float, is_timeless: bool
) -> tuple[float, float | None]:
    """The time of the fault's first reading, and the worst value from there on.

    `is_timeless` says that the quoted range holds at every hour.
    """
    if not (side := abnormal_side(field)) or not readings:
        return estimate_s, field.value if side else None
    nearest = min(range(len(readings)), key=lambda place: abs(readings[place][0] - estimate_s))
    # The search starts a little earlier, unless those readings lie outside the quoted range too.
    # Then they are of another hour, which has another range.
    first = max(nearest - LEAD_READINGS, 0)
    first = nearest if _is_fault(readings[first][1], field) else first
    while is_timeless and first and _is_fault(readings[first - 1][1], field):
        first -= 1
    since_s = estimate_s
    if nearest:
        # Otherwise the fault may have begun before the oldest of the readings.
        pairs = pairwise([*readings[first:], readings[-1]])
        since_s = next((each[0][0] for each in pairs if _are_fault(each, field)), estimate_s)
    values = [value for time_s, value in readings if time_s >= since_s] + [field.value or 0.0]
    return since_s, max(values) if side > 0 else min(values)


def last_step(readings: Readings, field: Culprit, found_s: float) -> tuple[float, float | None]:
    """Like `onset`, for the largest step among the readings just before this time."""
    side, last = abnormal_side(field), [each for each in readings if each[0] <= found_s]
    steps = list(pairwise(last[-LEAD_READINGS - 1 :]))
    if not (side and steps):
        return found_s, field.value if side else None
    _, (since_s, _) = max(steps, key=lambda pair: side * (pair[1][1] - pair[0][1]))
    return since_s, side * max(side * value for time_s, value in last if time_s >= since_s)


def end(readings: Readings, field: Culprit, abnormal_s: float) -> float:
    """The time of the reading after the fault's last, which was at `abnormal_s` or before."""
    if abnormal_side(field):
        for place in reversed(range(1, len(readings) - 1)):
            pair = readings[place - 1 : place + 1]
            if pair[1][0] <= abnormal_s and _are_fault(pair, field):
                return readings[place + 1][0]
    return abnormal_s


def _are_fault(pair: Readings, field: Culprit) -> bool:
    """Noise may take one healthy reading outside, but seldom two in a row."""
    return all(_is_fault(value, field) for _, value in pair)


def _is_fault(value: float, field: Culprit) -> bool:
    assert field.value is not None and field.low is not UNSET and field.high is not UNSET
    side = abnormal_side(field)
    edge = field.high if side > 0 else field.low
    quoted = side * (field.value - edge)
    margin = min(CLEAR_SHARE * (field.high - field.low), quoted / 2)
    return side * (value - edge) > max(margin, LEAST_SHARE * quoted)
