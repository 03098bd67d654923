"""What the gateway remembers: incidents, mutes, limits, actions and each field's values."""

from dataclasses import dataclass
from datetime import datetime
from math import inf
from typing import TYPE_CHECKING, Generic, TypeVar

from msgspec import UNSET, Struct, UnsetType
from msgspec.structs import replace

from agent.model.events import Condition, Culprit, Incident, Kind, Resolution, Severity, Withheld
from agent.model.views import DeviceLimits

if TYPE_CHECKING:
    from agent.model.arrays import Floats, Ints

MAX_PAGE = 200
MAX_NOTES = 100
"""The most acknowledgements and notes that one incident may have."""

_T = TypeVar("_T")


class Note(Struct, frozen=True, omit_defaults=True):
    """One acknowledgement of an incident."""

    time: datetime
    by: str | None
    """Who gave it. Release 0.2.0 did not keep that."""
    text: str | None
    normal: bool = False
    """It called the incident normal, so that its like stays quiet."""


class PastIncident(Struct, frozen=True, kw_only=True):
    """An incident from its opening to its end, or until now. `history --json` lists these."""

    incident: str
    device: str
    label: str | None = None
    asset: str | None = None
    kind: Kind
    severity: Severity
    since: datetime
    """When the fault began. `opened` is when it was reported."""
    until: datetime | None = None
    """When the fault ended, if it did. `resolved` is when that was confirmed."""
    lasted_s: float | None = None
    """The fault's length, or its length so far, less any step of a clock."""
    opened: datetime
    resolved: datetime | None = None
    resolution: Resolution | None = None
    recorded: datetime | None = None
    """When the gateway learned of its end, if that was much later: a backlog, or a slow clock."""
    summary: str
    """The sentence with which it opened."""
    ending: str | None = None
    """The sentence with which it resolved."""
    fields: list[Culprit] = []
    condition: Condition | None = None
    """What the device reported, if this was an alarm or a low battery."""
    peak: float | None = None
    """The first field's worst value."""
    latest: float | None = None
    """The first field's value now, while the incident is open."""
    unit: str | None = None
    acknowledged: bool = False
    acknowledged_at: datetime | None = None
    note: str | None = None
    """The text of the latest note."""
    notes: list[Note] = []
    muted: bool = False
    """It was found while its device was muted."""
    mute_reason: str | None = None
    withheld: bool = False
    """The mute has kept it from being sent, so nobody has been told of it."""

    @property
    def broke_a_limit(self) -> bool:
        """A low battery is of the kind `limit` too, but its device has no limit for it."""
        return self.kind == "limit" and self.condition != "low battery"

    @property
    def ended(self) -> datetime | None:
        """Where its time ends: when the fault did, or else when the incident was closed."""
        return self.until or self.resolved


def past_incident(message: Incident, known: PastIncident | None = None) -> PastIncident:
    """The entry for an incident's latest message. `known` is its entry so far."""
    if known and known.withheld and message.state == "open":
        # If the mute has ended, this is the message that was sent then.
        known = replace(known, opened=message.time, summary=message.summary, fields=message.fields)
    known = known or PastIncident(
        incident=message.incident,
        device=message.device,
        kind=message.kind,
        severity=message.severity,
        since=message.since,
        opened=message.time if message.state == "open" else message.since,
        summary=message.summary,
        fields=message.fields,
        condition=message.condition or None,
    )
    known = replace(
        known,
        severity=message.severity,
        label=_given(message.label, known.label),
        asset=_given(message.asset, known.asset),
        peak=_given(message.peak),
        lasted_s=_given(message.lasted_s),
        withheld=False,
        unit=_given(message.unit, known.unit),
        acknowledged=known.acknowledged or message.acknowledged is True,
    )
    if message.state == "open":
        return replace(known, latest=_given(message.latest))
    return replace(
        known,
        # The wall clock may have gone back since it opened.
        resolved=max(message.time, known.opened),
        until=_given(message.until),
        resolution=_given(message.resolution),
        ending=message.summary,
        latest=None,
    )


def withheld_incident(withheld: Withheld, known: PastIncident | None = None) -> PastIncident:
    """Like `past_incident`, for a message that a mute has withheld."""
    entry = past_incident(withheld.incident, known)
    return replace(entry, muted=True, mute_reason=withheld.mute_reason, withheld=True)


def _given(value: _T | UnsetType, otherwise: _T | None = None) -> _T | None:
    return otherwise if value is UNSET else value


class PastMute(Struct, frozen=True, kw_only=True):
    """A time for which an operator muted a device."""

    device: str
    label: str | None = None
    since: datetime
    until: datetime
    """When it ended, or is to end."""
    reason: str | None = None
    alarms_on: tuple[str, ...] = ()
    """The alarms that the mute left on, of those that the device had sent when it began."""


class PastLimits(Struct, frozen=True, kw_only=True):
    """A time in which a device's limits stayed the same. Release 0.2.0 kept none of these."""

    device: str
    since: datetime
    until: datetime | None = None
    """None while they are in force."""
    in_force: DeviceLimits


class Action(Struct, frozen=True, kw_only=True):
    """A change of a limit, or a command that changed something or came through the broker."""

    time: datetime
    command: str
    """Such as `ack` or `relearn`, or `limit` for a change of a limit."""
    device: str | None = None
    """The device, if the command concerned exactly one."""
    outcome: str
    """What was done, or why it was refused, as the operator was told."""
    origin: str | None = None
    """Who sent it through the broker. None if it was typed on the gateway."""


class Selection(Struct, frozen=True, kw_only=True):
    """The entries that overlap a range of UTC seconds, newest first."""

    device: str | None = None
    """The device whose entries are wanted, or None for the whole site."""
    start_s: float = -inf
    end_s: float = inf
    offset: int = 0
    limit: int = 50
    """The size of the page. It is capped at MAX_PAGE."""
    open_first: bool = True
    """List open incidents first. Without this, the order does not change when one resolves."""


class Page(Struct, Generic[_T], frozen=True):
    entries: list[_T]
    total: int
    """How many entries the selection holds, on all pages."""


@dataclass(frozen=True)
class Series:
    """One field's quarter-hours, oldest first. `Aggregate` explains the columns.

    A quarter in which no value stood is left out. One with a `count` of 0 has a `mean`, but its
    `min` and `max` are NaN. In a quarter that release 0.2.0 stored, all from `seconds` on is NaN,
    and the mean is that of the readings. `low` and `high` are NaN where no range had been learned.
    """

    field: str
    start_s: "Ints"
    min: "Floats"
    mean: "Floats"
    max: "Floats"
    count: "Ints"
    low: "Floats"
    high: "Floats"
    seconds: "Floats"
    movement: "Floats"
    on_s: "Floats"
    starts: "Floats"
    outside: "Floats"
    outside_s: "Floats"
