"""A reading that has been dated: what each step of `Device.take` hands to the next."""

from msgspec import Struct

from agent.model.clocks import DeviceTime
from agent.model.readings import Reading


class Sample(Struct, frozen=True, gc=False):
    reading: Reading
    """The reading as it was decoded, with the fields that were later refused or found invalid."""
    time: DeviceTime
    values: dict[str, float]
    """The usable values. A state is 0 or 1."""
    faults: tuple[str, ...]
    """The fields that came without a usable value."""
    stated_s: float | None = None
    """The time by the sensor's own clock, however wrong, or None if it stated none."""
    has_own_time: bool = False
    """The reading is dated by the time that it states, and so has that date again if it is
    delivered again."""
    is_live: bool = True
    """The reading was sent by itself, when it was taken."""
    is_buffered: bool = False
    """The reading came in a burst: sooner after the previous one than it was taken."""
    is_late: bool = False
    """One of its fields has already had a newer value."""
    is_backlog: bool = False
    """The reading is both buffered and late, so it says nothing of the values now."""
    stands: bool = True
    """The values hold until the next reading. A logger's do not: what came after the last value
    of one upload is unknown until the next upload."""
    after_clock_step: bool = False
    """Since the previous reading, UTC has moved by more or less than the time that has passed."""
