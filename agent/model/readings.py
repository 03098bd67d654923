"""What goes into the engine: stamped messages, and the readings that they decode to."""

from enum import Enum

from msgspec import Struct

MAX_FIELDS = 128
"""Fields a device."""

MAX_NAME_CHARS = 128
"""The length of a device's or a field's name."""

UNSET_CLOCK_S = 1_072_915_200
"""2004. Unset clocks start at 1970 or 2000, and an uptime in seconds stays far below it."""


class GatewayTime(Struct, frozen=True, gc=False):
    """A moment on two clocks: `mono_s` decides, and `utc_s` is only shown."""

    mono_s: float
    utc_s: float


class Message(Struct, frozen=True, gc=False):
    topic: str
    payload: bytes
    retained: bool
    stamp: GatewayTime


class Extent(Enum):
    """How much of a device's reading one part may be, which decides whether it is joined."""

    WHOLE = "whole"  # a table's row: never joined
    MESSAGE = "message"  # usually every field, but it may be a partial update
    FIELD = "field"  # one of several topics, or a row of a long table


class Reading(Struct, gc=False):
    """One device's values as one message or row gave them, before joining."""

    device: str
    values: dict[str, float]
    """Finite numbers only. Empty when every field is a state or in `faults`."""
    time_s: float | None = None
    """UTC seconds, where the payload had a plausible and unambiguous time."""
    faults: tuple[str, ...] = ()
    """Fields that were null or not finite."""
    extent: Extent = Extent.MESSAGE
    not_finite: tuple[str, ...] = ()
    """Those of `faults` that were surely meant as numbers. A null may be text that is not set."""
    states: dict[str, bool] = {}
    """Fields that are true or false."""
    alarms: tuple[str, ...] = ()
    """Those of `states` that mean danger when true, such as a water leak."""
    clock_s: float | None = None
    """What the sender's clock said, however wrong. A time with no zone is read as if in UTC."""
    texts: tuple[str, ...] = ()
    """States that came as other text, such as a mode that is `heat` when it is not `off`."""
    historical: bool = False
    """The sender says that these are past values, sent late."""


class Decoded(Struct, gc=False):
    """A message's readings, in time order."""

    readings: list[Reading]
    source: str
    """The entry under `sources` that read it, by its preset or its topic."""
    repeat_s: float = 0.0
    """The same values again within this time are a radio repeat."""
    settle_s: float = 0.0
    """One report may come as several whole messages within this time. The last one counts."""
    by_exception: bool = False
    """Fields are sent only when they change, so one that is left out is not lost."""


class Ignored(Struct, gc=False):
    """Ordinary traffic that is no reading."""

    reason: str
    """One of a fixed set of snake_case names: it is a metric's label."""
    detail: str
    alive: str | None = None
    """The device that this message proves to be alive."""
    dead: tuple[str, ...] = ()
    """The devices that this message declares dead."""


class Rejected(Struct, gc=False):
    """A broken message."""

    reason: str
    """One of a fixed set of snake_case names: it is a metric's label."""
    detail: str
    faulty: Decoded | None = None
    """Where every measurement was null or not finite: readings that hold only `faults`."""


Outcome = Decoded | Ignored | Rejected
