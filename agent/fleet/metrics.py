"""The fleet as Prometheus metrics: six series for each gateway, and a few for the office."""

from collections.abc import Callable

from agent.fleet.types import FleetView, GatewayView
from agent.web.prometheus import metric

_EACH: dict[str, tuple[str, Callable[[GatewayView], float]]] = {
    "up": ("1 while it is online, and its status is not overdue.", lambda g: g.state == "online"),
    "open_incidents": ("Its open incidents, as last told.", lambda g: g.open_incidents),
    "problems": ("Faults of the agent itself, as last told.", lambda g: len(g.problems)),
    "devices": ("Its devices, as last told.", lambda g: g.counts.devices if g.counts else 0),
    "queued_messages": ("Its outbox, as last told.", lambda g: g.counts.queued if g.counts else 0),
}


def fleet_metrics(fleet: FleetView) -> str:
    gateways = fleet.gateways
    families = [
        metric("stare_fleet_broker_up", "1 while connected to the broker.", int(fleet.connected)),
        metric("stare_fleet_problems", "Faults of the office's own.", len(fleet.problems)),
        metric("stare_fleet_gateways", "Gateways that are known or expected.", len(gateways)),
        metric(
            "stare_gateway_info",
            "Its state and version.",
            (({"site": g.name, "state": g.state, "version": g.version}, 1) for g in gateways),
        ),
    ]
    for name, (meaning, value) in _EACH.items():
        samples = [({"site": gateway.name}, value(gateway)) for gateway in gateways]
        families.append(metric(f"stare_gateway_{name}", meaning, samples))
    return "".join(families)
