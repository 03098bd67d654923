"""What the office knows of its gateways, for `fleet`'s table, page, metrics and JSON."""

from datetime import datetime
from typing import Literal

import msgspec
from msgspec import Struct

from agent.model.status import Headline, IncidentBrief

GatewayState = Literal["offline", "stale", "missing", "online"]
"""`stale`: its status says online, but is overdue. `missing`: it is expected, and has no status."""


class GatewayView(Struct, frozen=True, kw_only=True):
    name: str
    state: GatewayState
    since: datetime | None = None
    """When the gateway connected, went offline or sent its stale status, by the office's clock."""
    version: str = ""
    counts: Headline | None = None
    """The counts in the gateway's last online status, even if it is down now."""
    incidents: list[IncidentBrief] = []
    """The most severe open incidents in its last online status. Version 0.1 lists none."""
    problems: list[str] = []
    message: bytes = b""
    """The gateway's status message, exactly as it was received."""

    @property
    def open_incidents(self) -> int:
        return self.counts.open_incidents if self.counts else 0

    @property
    def is_critical(self) -> bool:
        return any(incident.severity == "critical" for incident in self.incidents)


class FleetView(Struct, frozen=True, kw_only=True):
    time: datetime
    broker: str
    connected: bool
    """Whether the office is connected to the broker. If not, the gateways are as last heard."""
    problems: list[str]
    """Faults of the office's own: its link, its notifications, messages that it could not read."""
    gateways: list[GatewayView]
    """Every gateway, the worst first."""


def fleet_json(fleet: FleetView) -> bytes:
    """A JSON list of the gateways' status messages, the worst first, one on a line."""
    messages = [_message(gateway) for gateway in fleet.gateways if gateway.message]
    return b"[%s\n]\n" % b",".join(b"\n" + message for message in messages)


def _message(gateway: GatewayView) -> bytes:
    """A gateway's status message as it was received.

    An overdue one gains the key `stale`, since its own `state` still says online.
    """
    if gateway.state != "stale":
        return gateway.message
    keys = msgspec.json.decode(gateway.message, type=dict[str, msgspec.Raw])
    return msgspec.json.encode({**keys, "stale": True})
