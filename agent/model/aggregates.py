"""A field's values over a quarter of an hour. The engine makes these for the history."""

from msgspec import Struct

QUARTER_S = 900


class Aggregate(Struct, gc=False):
    """A state counts as 0 or 1. A counter has one aggregate of its total, and one of its rate."""

    device: str
    field: str
    start_s: int
    """The quarter's start in UTC seconds, a multiple of QUARTER_S. A restart or a late reading can
    give one field several aggregates for one quarter, and the history adds those up."""
    min: float
    mean: float
    max: float
    count: int
    low: float | None = None
    high: float | None = None
    """`low` and `high` are the field's usual range at that time, once it has been learned."""
