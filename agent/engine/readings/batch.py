"""The times that a sender states, and what those of one message say together."""

from itertools import pairwise
from math import inf

from msgspec import Struct

from agent.engine.readings.pace import steady_gap_s
from agent.model.readings import UNSET_CLOCK_S, Reading

SLACK_S = 60.0
"""How far a sender's clock may be from ours and still be right."""
MISSED_STEPS = 3.5
"""In a steady batch, a step this many times the usual is a clock's step or a hole in the log."""


class Batch(Struct, gc=False):
    """One device's readings from one message."""

    last_s: float
    """The latest time that they state, but for a stray one far ahead."""
    span_s: float
    max_step_s: float
    """A longer step between two of them is not counted as time that has passed."""


def stated_time(reading: Reading) -> float | None:
    """What the sender's clock said, in UTC where its zone is known."""
    return reading.clock_s if reading.time_s is None else reading.time_s


def batch_of(readings: list[Reading], waited_s: float | None) -> Batch | None:
    """None unless they span a usable time. `waited_s` is the time since the last message."""
    first_s, last_s = stated_time(readings[0]), stated_time(readings[-1])
    if first_s is None or last_s is None or first_s == last_s:
        return None
    # An unset clock may count milliseconds, and is believed only if it fits the time that passed.
    fits = last_s - first_s <= (86_400 if waited_s is None else waited_s + SLACK_S)
    if last_s < UNSET_CLOCK_S and not fits:
        return None
    times_s = sorted({time_s for time_s in map(stated_time, readings) if time_s is not None})
    step_s = steady_gap_s([later - earlier for earlier, later in pairwise(times_s)])
    if step_s is None:
        return Batch(last_s, last_s - first_s, inf)
    max_step_s = max(MISSED_STEPS * step_s, SLACK_S)
    if waited_s and last_s - times_s[-2] > max(max_step_s, waited_s):
        last_s = times_s[-2] + step_s
    return Batch(last_s, last_s - first_s, max_step_s)
