"""What comes out of the engine. Each event is, as JSON, the payload of an upstream message."""

from collections.abc import Iterable
from datetime import UTC, datetime
from typing import Literal, get_args

from msgspec import UNSET, Struct, UnsetType, field

Condition = Literal["water leak", "smoke", "fire", "gas", "carbon monoxide", "low battery"]
"""What a preset knows a field to report. All but a low battery are alarms."""
Kind = Literal["anomaly", "limit", "silent", "stuck", "sensor_fault"]
KINDS: tuple[Kind, ...] = tuple(sorted(get_args(Kind)))
LEARNED: tuple[Kind, ...] = ("anomaly", "stuck")
"""The kinds of incident that rest on what a device's models have learned."""
Severity = Literal["warning", "critical"]
Resolution = Literal["recovered", "adopted", "relearned", "reconfigured", "retired"]

BROKER_SCOPE = "(local broker)"
"""The name that an outage of the local broker goes under, in place of a device's."""
_SOURCE_SCOPE = "(source "


def source_scope(source: str) -> str:
    """The name that an outage of a whole source goes under, in place of a device's."""
    return f"{_SOURCE_SCOPE}{source})"


def is_outage(kind: Kind, device: str) -> bool:
    """Whether an incident is the silence of the local broker or of a source, not a device's."""
    return kind == "silent" and device.startswith((BROKER_SCOPE, _SOURCE_SCOPE))


def utc(time_s: float) -> datetime:
    return datetime.fromtimestamp(time_s, UTC)


def resolved_id(incident: str) -> str:
    """The id of an incident's `resolved` message, which stays the same if that is sent again."""
    return f"{incident}-end"


def joined_ids(incidents: Iterable[str]) -> str:
    """Several ids as one word. `a-1,2,b-1` stands for `a-1`, `a-2` and `b-1`.

    An id is the name of the agent's run, a hyphen and a number.
    """
    parts, before = [], None
    for incident in sorted(set(incidents)):
        run, _, number = incident.rpartition("-")
        parts.append(number if run and run == before and number.isdecimal() else incident)
        before = run
    return ",".join(parts)


def split_ids(word: str) -> list[str]:
    """The inverse of `joined_ids`. A single id gives a list of itself."""
    incidents: list[str] = []
    for part in word.split(","):
        run = incidents[-1].rpartition("-")[0] if incidents and part.isdecimal() else ""
        incidents.append(f"{run}-{part}" if run else part)
    return incidents


class Culprit(Struct, frozen=True):
    """A field to blame. `low` and `high` are its usual range, or its configured bounds."""

    name: str
    value: float | None
    expected: float | None
    low: float | UnsetType = UNSET
    high: float | UnsetType = UNSET
    device: str | UnsetType = UNSET
    """In an `anomaly` of an asset, the device that has the field."""


class _Event(Struct, frozen=True, kw_only=True, tag_field="type"):
    schema: Literal[1] = 1
    id: str
    site: str
    device: str
    time: datetime


class Alert(_Event, frozen=True, kw_only=True, tag="alert"):
    """One reading that exceeded the chi-square threshold or entered the top n."""

    detector: Literal["mahalanobis", "stare"]
    seq: int
    values: dict[str, float]
    score: float
    threshold: float | UnsetType = UNSET
    rank: int | UnsetType = UNSET
    fields: list[Culprit]


class Digest(_Event, frozen=True, kw_only=True, tag="digest"):
    """Alerts that were counted instead of sent."""

    count: int
    first: datetime = field(name="from")
    last: datetime = field(name="to")
    worst: Alert


class Incident(_Event, frozen=True, kw_only=True, tag="incident"):
    """A condition worth waking someone for. It opens once and resolves once."""

    incident: str
    kind: Kind
    state: Literal["open", "resolved"]
    severity: Severity
    since: datetime
    summary: str
    fields: list[Culprit]
    resolution: Resolution | UnsetType = UNSET
    until: datetime | UnsetType = UNSET
    """When the fault ended, which may be well before `time`. Every `recovered` message has it."""
    lasted_s: float | UnsetType = UNSET
    """The fault's length, less any step of a clock. An `open` message does not have it."""
    peak: float | UnsetType = UNSET
    """The first field's worst value from `since` on, on the side that is abnormal."""
    latest: float | UnsetType = UNSET
    """The first field's value now. A status has it; `open` and `resolved` messages do not."""
    unit: str | UnsetType = UNSET
    """The unit of `peak`, `latest` and the first field."""
    condition: Condition | UnsetType = UNSET
    """In the `limit` incident of an alarm or a low battery, what the device reports."""
    label: str | UnsetType = UNSET
    asset: str | UnsetType = UNSET
    acknowledged: bool | UnsetType = UNSET
    """Whether an operator has acknowledged it. A status has this too, and the messages do not."""
    muted: bool | UnsetType = UNSET
    """Whether a mute holds back its reminders. A status has this, and the messages do not."""

    @property
    def is_outage(self) -> bool:
        return is_outage(self.kind, self.device)


class Withheld(Struct, frozen=True):
    """An incident's message that a mute has kept from being sent. Only the history gets it."""

    incident: Incident
    mute_reason: str | None


Event = Alert | Digest | Incident
