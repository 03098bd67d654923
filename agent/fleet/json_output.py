"""The fleet as JSON: the gateways' status messages, worst first, one on a line."""

import msgspec

from agent.fleet.types import FleetView, GatewayView


def fleet_json(fleet: FleetView) -> bytes:
    messages = [_message(gateway) for gateway in fleet.gateways if gateway.message]
    return b"[%s\n]\n" % b",".join(b"\n" + message for message in messages)


def _message(gateway: GatewayView) -> bytes:
    """As it came. An overdue one gains `stale`, since its own `state` still says online."""
    if gateway.state != "stale":
        return gateway.message
    keys = msgspec.json.decode(gateway.message, type=dict[str, msgspec.Raw])
    return msgspec.json.encode({**keys, "stale": True})
