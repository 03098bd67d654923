"""The daemon's health: what `status --json`, `/api/status` and the status topic carry."""

from datetime import datetime
from typing import Literal

from msgspec import UNSET, Struct, UnsetType

from agent.model.events import Condition, Incident, Kind, Severity
from agent.model.views import Counts, DeviceView

RUN_CHARS = 6
"""The length of a status message's `run`. It is short, since a metered link pays for it hourly."""


class LinkStatus(Struct, frozen=True):
    address: str
    connected: bool
    problem: str | None
    """The latest thing that went wrong and how to fix it, or None once it has been put right."""
    connects: int


class OutboxStatus(Struct, frozen=True):
    queued: int
    queued_bytes: int
    delivered: int
    dropped: int
    """How many messages were given up because the outbox was full."""
    refused: int
    """How often the broker has refused a message."""


class InboxStatus(Struct, frozen=True):
    queued: int
    dropped: int
    """QoS 0 messages that found the inbox full."""
    repeated: int = 0
    """Messages that the broker delivered again, and that were skipped as already handled."""


class NotifyStatus(Struct, frozen=True):
    address: str
    """The entry's name, such as `notify[0] (ntfys)`. It holds only the scheme of the URL."""
    waiting: int
    """Openings and endings that are due and not yet delivered."""
    sent: int
    dropped: int
    """Incidents that were given up because too many waited."""
    problem: str | None


class CommandCounts(Struct):
    """Messages on the commands topic, or answers to notifications, since the agent started."""

    accepted: int = 0
    refused: dict[str, int] = {}
    """How many messages were refused for each reason. The reasons come from a fixed set."""


class Status(Struct, frozen=True, kw_only=True):
    site: str
    agent: str | None
    version: str
    timezone: str | None = None
    """The site file's zone, in which times are shown. None stands for the gateway's own zone."""
    time: datetime
    uptime_s: float
    local: LinkStatus
    upstream: LinkStatus
    inbox: InboxStatus
    outbox: OutboxStatus
    problems: list[str]
    """Faults of the agent itself, other than the links': a full disk, a refused reload."""
    counts: Counts
    incidents: list[Incident]
    devices: list[DeviceView]
    notify: list[NotifyStatus] = []
    commands: CommandCounts | None = None
    """The counts of remote commands, or None while those are switched off."""
    answers: CommandCounts | None = None
    """The counts of answers to notifications, or None without `http.url` and `buttons`."""


class Headline(Struct, frozen=True):
    """The counts that let a fleet be watched from upstream alone."""

    devices: int
    calibrating: int
    open_incidents: int
    readings: int
    alerts: int
    rejected: int
    inbox_dropped: int
    queued: int
    outbox_dropped: int
    local_connected: bool
    problems: list[str]
    withheld: int | UnsetType = UNSET
    """The faults that mutes are holding back. A metered link leaves out a 0, and release 0.2.0
    never sends this."""


class IncidentBrief(Struct, frozen=True):
    """An open incident, as the retained status lists it."""

    incident: str
    device: str
    kind: Kind
    severity: Severity
    since: datetime
    summary: str
    acknowledged: bool
    label: str | UnsetType = UNSET
    asset: str | UnsetType = UNSET
    progress: str | UnsetType = UNSET
    """A phrase with the value now and the peak of the incident's first field."""
    muted: bool | UnsetType = UNSET
    condition: Condition | UnsetType = UNSET


class StatusMessage(Struct, frozen=True, kw_only=True, tag_field="type", tag="status"):
    """The retained status. As a last will it has no `time` and no `counts`."""

    schema: Literal[1] = 1
    site: str
    agent: str | None
    version: str
    state: Literal["online", "offline"]
    time: datetime | None = None
    counts: Headline | None = None
    incidents: list[IncidentBrief] | UnsetType = UNSET
    """The 20 most severe open incidents."""
    online_s: int | UnsetType = UNSET
    """How long this connection has lasted."""
    every_s: int | UnsetType = UNSET
    """The next status comes within this time. Left out, within an hour."""
    notifies: bool | UnsetType = UNSET
    """True while a working `notify` entry of the gateway's own gets every incident."""
    run: str | UnsetType = UNSET
    """Drawn at each start, and the beginning of the ids of the incidents opened since. It tells two
    gateways of one name apart."""
    report: str | UnsetType = UNSET
    """The last level of the topic of the gateway's report, which stays with its state folder. An
    online status has it if a report follows."""


class ReportMessage(Struct, frozen=True, kw_only=True, tag_field="type", tag="report"):
    """What a gateway retains for `stare-agent fleet`. Its content is not an interface."""

    schema: Literal[1] = 1
    data: bytes
