"""What the office knows of its gateways, for `fleet`'s table, pages, metrics and JSON."""

from datetime import datetime
from enum import IntEnum, auto
from math import inf
from typing import Literal

import msgspec
from msgspec import Struct

from agent.model.events import Condition, Incident, Kind, Severity, is_outage
from agent.model.status import Headline, IncidentBrief
from agent.model.text import natural

MAX_TEXT = 500
"""The most characters of a text from a gateway. Longer text is cut, and a longer id ignored."""

GatewayState = Literal["offline", "stale", "missing", "unknown", "online"]
"""`stale`: its status says online, but is overdue. `missing`: it is expected, and has no status.
`unknown`: the broker is down, or is back for too short a time for the gateway to have returned."""


class KnownIncident(Struct, frozen=True, kw_only=True, omit_defaults=True, gc=False):
    """A gateway's open incident, as the office last heard of it. The state file holds these."""

    site: str
    incident: str
    """Its id on its gateway."""
    gateway: str | None = None
    """Its gateway's name. An incident message names only the site, so this may not be known yet."""
    run: str = ""
    """The key of the run that last told of it."""
    device: str
    kind: Kind
    severity: Severity
    since: datetime | None = None
    """None if it is no usable time, or release 0.2.0 stored the incident and no status lists it."""
    summary: str
    """The sentence with which it opened, so its value and its time of day may be days old."""
    condition: Condition | None = None
    label: str = ""
    asset: str = ""
    progress: str = ""
    """A phrase with the value now and the peak."""
    acknowledged: bool = False
    muted: bool = False
    is_unlisted: bool = False
    """True if its gateway lists only some incidents, and not this one, so nothing more is known."""
    heard_s: float = 0.0
    """When the office first heard of it, in UTC seconds."""

    @property
    def id(self) -> str:
        """Its id at the office, which is also that of its notice."""
        return office_id(self.site, self.incident)

    @property
    def names(self) -> tuple[str, str, str]:
        """The names by which an entry's `devices` may ask for it."""
        return f"{self.site}/{self.device}"[:MAX_TEXT], self.site, self.device

    @property
    def is_outage(self) -> bool:
        return is_outage(self.kind, self.device)

    @property
    def is_answered(self) -> bool:
        return self.acknowledged or self.muted


def office_id(site: str, incident: str) -> str:
    return f"{site} {incident}"


def known_incident(
    site: str,
    told: Incident | IncidentBrief,
    gateway: str | None = None,
    run: str = "",
    heard_s: float = 0.0,
) -> KnownIncident:
    brief, since = told if isinstance(told, IncidentBrief) else None, told.since
    return KnownIncident(
        site=site,
        incident=told.incident,
        gateway=gateway,
        run=run,
        device=told.device[:MAX_TEXT],
        kind=told.kind,
        severity=told.severity,
        since=since if since.tzinfo and 1900 < since.year < 9000 else None,
        summary=told.summary[:MAX_TEXT],
        condition=told.condition or None,
        label=(told.label or "")[:MAX_TEXT],
        asset=(told.asset or "")[:MAX_TEXT],
        progress=(brief.progress or "")[:MAX_TEXT] if brief else "",
        acknowledged=bool(told.acknowledged),
        muted=bool(brief and brief.muted),
        heard_s=heard_s,
    )


def by_need(incidents: list[KnownIncident]) -> list[KnownIncident]:
    """First those that nobody has answered, then critical ones, then the newest."""

    def rank(each: KnownIncident) -> tuple[bool, bool, float]:
        age = -each.since.timestamp() if each.since else inf
        return each.is_answered, each.severity != "critical", age

    return sorted(incidents, key=rank)


class Need(IntEnum):
    """The most urgent reason why a gateway needs a person. The lowest is listed first."""

    DOWN = auto()
    CRITICAL = auto()
    PROBLEM = auto()
    WARNING = auto()
    WITHHELD = auto()
    ANSWERED = auto()
    DOUBT = auto()
    NONE = auto()


class GatewayView(Struct, frozen=True, kw_only=True):
    """If the gateway is down, all but its state is as it was last heard."""

    name: str
    state: GatewayState
    since: datetime | None = None
    """When the gateway connected, went offline or sent its stale status, by the office's clock."""
    version: str = ""
    counts: Headline | None = None
    incidents: list[KnownIncident] = []
    """Its open incidents, in no order."""
    unknown_incidents: int = 0
    """How many further incidents its status counts."""
    withheld: list[KnownIncident] = []
    """The faults that its mutes hold back."""
    devices: list[str] = []
    doubt: str = ""
    """Why the absence of incidents is no all-clear."""
    problems: list[str] = []
    problems_seen_here: list[str] = []
    """Those of its problems of which the gateway itself knows nothing."""
    takes_answers: bool = False
    """False for release 0.2.0."""
    is_shared: bool = False
    """Whether several gateways have this name."""
    may_be_polled: bool = False
    """False if its link may be metered, or its release puts every look on record."""
    message: bytes = b""
    """The gateway's status message, exactly as it was received."""
    online_message: bytes = b""
    """The same, or the status before it if that is a last will."""

    @property
    def is_down(self) -> bool:
        return self.state not in ("online", "unknown")

    @property
    def open_incidents(self) -> int:
        return len(self.incidents) + self.unknown_incidents

    @property
    def withheld_faults(self) -> int:
        return (self.counts and self.counts.withheld) or 0

    @property
    def has_losses(self) -> bool:
        return bool(self.counts and (self.counts.outbox_dropped or self.counts.inbox_dropped))

    @property
    def need(self) -> Need:
        unanswered = {each.severity for each in self.incidents if not each.is_answered}
        reasons = (
            (Need.DOWN, self.is_down),
            (Need.CRITICAL, "critical" in unanswered),
            (Need.PROBLEM, self.problems),
            (Need.WARNING, unanswered or self.unknown_incidents or self.has_losses),
            (Need.WITHHELD, self.withheld_faults),
            (Need.ANSWERED, self.incidents),
            (Need.DOUBT, self.doubt),
        )
        return next((need for need, applies in reasons if applies), Need.NONE)


def rank(gateway: GatewayView) -> tuple[Need, int, int, str]:
    """A sort key that puts first the gateway that most needs a person."""
    unanswered = sum(not each.is_answered for each in gateway.incidents)
    return gateway.need, -unanswered, -gateway.open_incidents, natural(gateway.name)


class FleetView(Struct, frozen=True, kw_only=True):
    time: datetime
    broker: str
    connected: bool
    """Whether the office is connected to the broker. If not, the gateways are as last heard."""
    is_starting: bool = False
    """True until the first attempt to connect has ended."""
    problems: list[str]
    """Faults of the office's own: its link, its notifications, messages that it could not read."""
    gateways: list[GatewayView]
    """Every gateway, in the order of `rank`."""


def fleet_json(fleet: FleetView) -> bytes:
    """A JSON list of the gateways' status messages, the worst first, one on a line."""
    messages = [_message(gateway) for gateway in fleet.gateways if gateway.message]
    return b"[%s\n]\n" % b",".join(b"\n" + message for message in messages)


def _message(gateway: GatewayView) -> bytes:
    """A gateway's status message as it was received.

    One that is overdue, or from before the broker went down, gains the key `stale`.
    """
    if gateway.state not in ("stale", "unknown"):
        return gateway.message
    message = gateway.online_message or gateway.message
    keys = msgspec.json.decode(message, type=dict[str, msgspec.Raw])
    return msgspec.json.encode({**keys, "stale": True})
