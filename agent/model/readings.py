"""What goes into the engine: messages, and the readings that they decode to."""

import zlib
from enum import Enum

from msgspec import Struct

from agent.model.clocks import NEVER, GatewayTime, MonotonicSeconds
from agent.model.events import Condition

LEAST_PEERS = 4
"""Among fewer like machines, their median cannot say which one differs."""
MAX_FIELDS = 128
"""The most fields that a device may have, apart from those that the site file names."""

MAX_NAME_CHARS = 128
"""The longest name that a device or a field may have."""

RATE_SUFFIX = " per hour"
"""A counter's rate goes by the counter's name with this after it."""

UNSET_CLOCK_S = 1_072_915_200
"""The start of 2004. A sensor that states an earlier time has a clock that was never set: those
start at 1970 or 2000, or count the seconds since they were switched on."""


def shortened(name: str) -> str:
    """A tag's name, with a checksum in place of its middle if it is too long for a field."""
    if len(name) <= MAX_NAME_CHARS:
        return name
    kept = (MAX_NAME_CHARS - 10) // 2
    return f"{name[:kept]}~{zlib.crc32(name.encode(errors='replace')):08x}~{name[-kept:]}"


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


class Battery(Struct, gc=False):
    """What one message says of its device's own battery."""

    field: str
    """The name under which the level came, or else the device's own verdict."""
    percent: float | None = None
    is_low: bool = False
    """The device itself says that its battery is low."""
    may_be_volts: bool = False
    """Other devices of this source send volts under the name of the level."""


class Reading(Struct, gc=False):
    """One device's values as one message or row gave them, before joining."""

    device: str
    values: dict[str, float]
    """The fields that are finite numbers. There are none if all are states or `faults`."""
    time_s: float | None = None
    """The time that the payload states, in UTC seconds, if it is plausible and unambiguous."""
    faults: tuple[str, ...] = ()
    """Fields that were null or not finite."""
    extent: Extent = Extent.MESSAGE
    not_finite: tuple[str, ...] = ()
    """The `faults` that were surely meant as numbers. A null may be text that is not set."""
    states: dict[str, bool] = {}
    """Fields that are true or false."""
    alarms: dict[str, Condition] = {}
    """The `states` and `texts` that are alarms, each with the danger that it means when true."""
    clock_s: float | None = None
    """What the sensor's clock said, however wrong. A time with no zone is read as if in UTC."""
    undecided: tuple[str, ...] = ()
    """States that came as neither true nor false, such as a smoke alarm in its self-test."""
    historical: bool = False
    """The sensor says that these are past values, sent late."""
    texts: dict[str, str] = {}
    """The fields that have a limit on their text."""
    battery: Battery | None = None

    @property
    def has_values(self) -> bool:
        """Whether any field has a number, a state or a text, and is no fault."""
        return bool(self.values or self.states or self.texts)

    @property
    def names(self) -> tuple[str, ...]:
        """The fields that have a value or a fault."""
        return *self.values, *self.states, *self.texts, *self.faults

    @property
    def is_alarmed(self) -> bool:
        return any(map(self.states.get, self.alarms))


class SessionState(Struct, gc=False):
    """What a protocol with sessions says of one device. The decoder keeps it up to date."""

    is_alive: bool = False
    """Its death would be announced, so it is alive however long it is quiet."""
    doubt_s: float | None = None
    """If messages may have been missed, a value that came before this UTC time may have changed."""
    doubts_names: bool = False
    """Its latest message was read by aliases that may have changed."""
    unread_s: MonotonicSeconds = NEVER
    """Since when none of its messages could be read."""


class Decoded(Struct, gc=False):
    """A message's readings, in time order."""

    readings: list[Reading]
    source: str
    """The entry under `sources` that read it, by its preset or its topic."""
    repeat_s: float = 0.0
    """The same values again within this time are a duplicate, as a radio sends for safety."""
    settle_s: float = 0.0
    """One report may come as several whole messages within this time. The last one counts."""
    by_exception: bool = False
    """Fields are sent only when they change, so one that is left out is not lost."""
    session: SessionState | None = None


class Ignored(Struct, gc=False):
    """Ordinary traffic that is no reading."""

    reason: str
    """A snake_case name from a fixed set, since it becomes the label of a metric."""
    detail: str
    alive: str | None = None
    """The device that this message proves to be alive."""
    dead: tuple[str, ...] = ()
    """The devices that this message declares dead."""
    session: SessionState | None = None
    """That of the device that is `alive`."""
    battery: Battery | None = None
    """What the message says of the battery of the device that is `alive`."""


class Rejected(Struct, gc=False):
    """A broken message."""

    reason: str
    """A snake_case name from a fixed set, since it becomes the label of a metric."""
    detail: str
    faulty: Decoded | None = None
    """If every measurement was null or not finite, the readings, which hold only `faults`."""
    unread: tuple[str, SessionState] | None = None
    """The device that sent it, if that is known, with its session."""


Outcome = Decoded | Ignored | Rejected
