"""Tells an excursion that belongs to a machine's routine from a fault that keeps coming back.

Memory: 32 sightings.
"""

from itertools import pairwise

from msgspec import Struct

_DAY_S = 86400
_KEPT = 32
_REMEMBERED_S = 21 * _DAY_S
_LONG_READINGS = 100


class Sighting(Struct, array_like=True):
    """An excursion that ended by itself."""

    channel: int
    size: float
    start_s: float


def is_habit(earlier: list[Sighting], new: Sighting, abrupt: bool, readings: int) -> bool:
    """Adds `new` to `earlier`."""
    earlier[:] = [*(s for s in earlier if abs(new.start_s - s.start_s) < _REMEMBERED_S), new]
    del earlier[:-_KEPT]
    starts = [
        s.start_s
        for s in earlier
        if s.channel == new.channel and abs(s.size - new.size) <= abs(s.size + new.size) / 3
    ]
    gaps = [later - sooner for sooner, later in pairwise(starts)]
    if not gaps:
        return False
    days = round(gaps[-1] / _DAY_S)
    if not abrupt or (1 <= days <= 7 and abs(gaps[-1] - days * _DAY_S) < 1800):
        return True
    if readings >= _LONG_READINGS:
        return len(gaps) >= 2
    # Short and sharp is what faults look like, so it takes a timer, or most days of a week.
    days_ago = {(new.start_s - start_s) // _DAY_S for start_s in starts}
    if sum(ago < 10 for ago in days_ago) >= 6:
        return True
    return len(gaps) >= 3 and max(gaps[-3:]) < 1.02 * min(gaps[-3:])
