"""A device's small record: all but what it has learned.

Times are seconds on one of three clocks, which each field names:

- UTC.
- Uptime: the gateway's monotonic clock. It is moved on by the difference between `saved_s` and
  the next start, so time with the agent stopped does not count.
- Device time: the sum of the times between the device's readings.
"""

from typing import Literal

from msgspec import Struct

from agent.model.events import Kind, Severity


class StoredIncident(Struct):
    kind: Kind
    severity: Severity
    what: str
    since_s: float
    """UTC."""
    fields: bytes
    """The `fields` of its messages, as JSON."""
    subjects: list[str]
    abnormal: list[str]
    opened: bytes | None
    """Its `open` message, as JSON. None while a mute withholds it."""
    peak: float | None = None
    latest: float | None = None
    acknowledged: bool = False
    recurrences: int = 0
    settled_s: float | None = None
    """Device time."""


class StoredInterval(Struct):
    """How often the device reports. Uptime, but for `last_utc_s` and `pauses`."""

    first_s: float
    last_s: float
    last_utc_s: float
    report_s: float
    run_s: float
    messages: int
    reports: int
    steady_reports: int
    gaps_s: list[float]
    longest_s: tuple[float, float]
    period_s: float
    pauses: list[tuple[float, float]]
    excused_s: float
    buffered: bool
    successor: bool
    succeeded: bool
    by_exception: bool = False


class StoredClock(Struct):
    """When its latest reading happened. `arrival_s` and `*_arrival_s` are uptime."""

    device_s: float
    utc_s: float
    arrival_s: float
    stated_s: float | None = None
    stated_device_s: float = 0.0
    stated_arrival_s: float = 0.0
    newest_s: float | None = None
    newest_arrival_s: float = 0.0
    step_s: float = 0.0
    error_s: float | None = None
    wrong: bool = False
    batches: int = 0


class StoredField(Struct):
    value: float | None = None
    kind: Literal["number", "state", "alarm", "expected"] = "number"
    """`expected`: a limit names it, and it has not come."""
    topic: str | None = None
    turn: tuple[int, float, float, int, int] | None = None
    """For joining: its last round, its UTC time, its period, and its last two gaps in rounds."""
    presence: tuple[float, float, int, float, float, float, float, bool] | None = None
    """When it last came (listening time, UTC); the count, sum, sum of squares and longest of its
    gaps; its last reported absence; and whether every message with fields has had it."""
    bad_values: tuple[float, float, float, int, int, int] | None = None
    """Since when (UTC, device time); the level; and the counts of good values in a row, of bad
    values, and of all values."""


class StoredBreach(Struct):
    """One limit. `at_s` is device time, and `since_s` UTC."""

    value: float
    at_s: float
    judged: float | None
    applies: bool = True
    level_s: float = 0.0
    since_s: float | None = None
    parts: list[tuple[float, float]] = []
    newest: float | None = None
    stands: bool = True


class StoredDigest(Struct):
    """Alerts that have been counted and not yet sent. UTC, but for `due_s`, which is uptime."""

    id: str
    count: int
    first_s: float
    last_s: float
    due_s: float
    worst: bytes
    """The alert, as JSON."""


class StoredDevice(Struct):
    saved_s: float
    """Uptime."""
    source: str
    topic: str | None
    established: bool
    interval: StoredInterval
    clock: StoredClock
    fields: dict[str, StoredField] = {}
    rounds: int = 0
    """Joined readings so far."""
    unjoined: tuple[dict[str, float], list[str], float, float, float] | None = None
    """An unfinished reading: its values, the fields heard, its UTC time, and when it closes in
    UTC and in uptime."""
    listened_s: float = 0.0
    """Listening time: device time, less the device's own silences."""
    incidents: list[StoredIncident] = []
    resolved: list[tuple[Kind, str, float, int]] = []
    """Recent recoveries: the kind, the subject, the UTC time and the recurrences."""
    breaches: dict[str, StoredBreach] = {}
    mute: tuple[float, float, str | None] | None = None
    """The seconds left, the end in UTC, and the reason."""
    alerts_sent: list[tuple[float, float]] = []
    """The last minute's, in uptime and in UTC."""
    digest: StoredDigest | None = None
    seen: bytes = b""
    """Checksums of recent readings that had times, as 32-bit little-endian numbers."""
