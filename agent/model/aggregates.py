"""A field's values over a quarter of an hour. The engine makes these for the history."""

from math import nan

from msgspec import Struct

QUARTER_S = 900


class Aggregate(Struct, gc=False):
    """A state counts as 0 or 1. A counter has one aggregate of its total, and one of its rate.

    One quarter may come in several parts, which the history adds up. A part with a `count` of 0 is
    *held*: it has no reading of its own, and only says that an earlier value still stood.
    """

    device: str
    field: str
    start_s: int
    """The quarter's start in UTC seconds, a multiple of QUARTER_S."""
    min: float = nan
    mean: float = 0.0
    """The mean over `seconds`, weighted by time. With no seconds, the mean of the readings."""
    max: float = nan
    count: int = 0
    """The quarter's own readings. `min`, `max`, `movement` and `starts` are of these alone."""
    low: float | None = None
    high: float | None = None
    """`low` and `high` are the field's usual range at that time, once it has been learned."""
    seconds: float = 0.0
    """The time in which a value stood."""
    movement: float = 0.0
    """The mean size of the step to each reading from the value before it."""
    on_s: float = 0.0
    """The time in which the value was true, or any number but 0."""
    starts: int = 0
    """How often the value left 0."""
    outside: int = 0
    """The readings that were outside a limit which was in force then."""
    outside_s: float = 0.0
    """The time in which the value was outside such a limit."""
