"""A field over a quarter of an hour. The baseline learns from these, and history keeps them."""

from msgspec import Struct

QUARTER_S = 900


class Aggregate(Struct, gc=False):
    """A state counts as 0 or 1. A counter has one summary as it was sent, and one of its rate."""

    device: str
    field: str
    start_s: int
    """UTC seconds, a multiple of QUARTER_S. Summaries of one field and time add up."""
    min: float
    mean: float
    max: float
    count: int
    low: float | None = None
    high: float | None = None
    """The field's usual range at that time, once it is known."""
