"""What a perfect record would say, from what a sensor really did. It shares no code with the agent.

Times are true seconds. `readings` and `bounds` are lists of (time, value), in order of time. A
value of `bounds` is the limit's (min, max) from then on.
"""

from dataclasses import dataclass, field
from itertools import pairwise


@dataclass
class Fault:
    since: float
    side: int = 0
    values: list = field(default_factory=list)
    opened: float | None = None
    until: float | None = None
    ending: str | None = None

    @property
    def peak(self):
        return max(self.values) if self.side > 0 else min(self.values)


@dataclass
class Quarter:
    values: list = field(default_factory=list)
    outside: int = 0
    seconds: float = 0.0
    total: float = 0.0
    outside_s: float = 0.0


def side_of(value, bounds):
    return (value > bounds[1]) - (value < bounds[0])


def at(time, timeline):
    return [value for since, value in timeline if since <= time][-1]


def spells(readings, bounds, end, more_edges=()):
    """(from, to, value, when it was read, bounds) for each time in which nothing changed."""
    edges = {time for time, _ in readings + bounds} | {end, *more_edges}
    read = [(time, (value, time)) for time, value in readings]
    for start, stop in pairwise(sorted(t for t in edges if readings[0][0] <= t <= end)):
        yield start, stop, *at(start, read), at(start, bounds)


def faults(readings, bounds, hold_s, end):
    """The incidents of a limit with `for: hold_s`. No value hovers near a bound."""
    found, counting, outside_s, inside_s, limit_before = [], None, 0.0, 0.0, None
    for start, stop, value, _, limit in spells(readings, bounds, end):
        side, seconds = side_of(value, limit), stop - start
        current = found[-1] if found and not found[-1].ending else None
        if current and not side and side_of(value, limit_before) and limit != limit_before:
            current.ending, current = "reconfigured", None
        limit_before = limit
        if side and not (current and current.side == side):
            counting = counting or Fault(start)
            counting.values.append(value)
            if (outside_s := outside_s + seconds) >= hold_s:
                if current:
                    current.until, current.ending = current.until or counting.since, "retired"
                counting.side, counting.opened = side, stop - (outside_s - hold_s)
                found.append(counting)
                counting, outside_s, inside_s = None, 0.0, 0.0
            continue
        if not (outside_s := max(outside_s - seconds, 0.0)):
            counting = None
        if current and side:
            current.values.append(value)
            current.until, inside_s = None, max(inside_s - seconds, 0.0)
        elif current:
            current.until = current.until or start
            if (inside_s := inside_s + seconds) >= hold_s / 2:
                current.ending = "recovered"
    return found


def quarters(readings, bounds, silent_after_s, end, stopped, shown):
    """By the start of each quarter-hour on the gateway's clock, which `shown(time)` gives.

    `stopped` has the (from, to) of each time in which the agent did not run.
    """
    found = {}
    for time, value in readings:
        quarter = found.setdefault(shown(time) // 900 * 900, Quarter())
        quarter.values.append(value)
        quarter.outside += side_of(value, at(time, bounds)) != 0
    edges = [time + silent_after_s for time, _ in readings] + [t for span in stopped for t in span]
    edges += range(int(readings[0][0] // 300 * 300), int(end), 300)
    for start, stop, value, read, limit in spells(readings, bounds, end, edges):
        if start < read + silent_after_s and not any(a <= start < b for a, b in stopped):
            quarter = found.setdefault(shown(start) // 900 * 900, Quarter())
            quarter.seconds += stop - start
            quarter.total += (stop - start) * value
            quarter.outside_s += (stop - start) * (side_of(value, limit) != 0)
    return found
