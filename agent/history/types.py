"""What the gateway remembers: incidents, mutes, operators' actions and each field's values."""

from dataclasses import dataclass
from datetime import datetime
from math import inf
from typing import TYPE_CHECKING, Generic, TypeVar

from msgspec import UNSET, Struct, UnsetType
from msgspec.structs import replace

from agent.model.events import Culprit, Incident, Kind, Resolution, Severity

if TYPE_CHECKING:
    from agent.model.arrays import Floats, Ints

MAX_PAGE = 200

_T = TypeVar("_T")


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
    peak: float | None = None
    """The first field's worst value."""
    latest: float | None = None
    """The first field's value now, while the incident is open."""
    unit: str | None = None
    acknowledged: bool = False
    acknowledged_at: datetime | None = None
    note: str | None = None


def past_incident(message: Incident, known: PastIncident | None = None) -> PastIncident:
    """The entry for an incident's latest message. `known` is its entry so far."""
    known = known or PastIncident(
        incident=message.incident,
        device=message.device,
        kind=message.kind,
        severity=message.severity,
        since=message.since,
        opened=message.time if message.state == "open" else message.since,
        summary=message.summary,
        fields=message.fields,
    )
    known = replace(
        known,
        severity=message.severity,
        label=_given(message.label, known.label),
        asset=_given(message.asset, known.asset),
        peak=_given(message.peak),
        unit=_given(message.unit, known.unit),
        acknowledged=known.acknowledged or message.acknowledged is True,
    )
    if message.state == "open":
        return replace(known, latest=_given(message.latest))
    return replace(
        known,
        # The wall clock may have gone back since it opened.
        resolved=max(message.time, known.opened),
        resolution=_given(message.resolution),
        ending=message.summary,
        latest=None,
    )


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


class Action(Struct, frozen=True, kw_only=True):
    """A command that changed something, or any command that came through the upstream broker."""

    time: datetime
    command: str
    """Such as `ack` or `relearn`."""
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
    """One field's aggregates, oldest first. A step without a reading is left out: it is a gap."""

    field: str
    step_s: int
    start_s: "Ints"
    """UTC seconds at which each step begins, multiples of `step_s`."""
    min: "Floats"
    mean: "Floats"
    max: "Floats"
    count: "Ints"
    low: "Floats"
    high: "Floats"
    """`low` and `high` are the usual range at each step, or NaN where none had been learned."""
