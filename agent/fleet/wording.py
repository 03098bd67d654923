"""The words that `fleet`'s table, page and notifications share."""

from datetime import datetime, tzinfo

from agent.fleet.views import FleetView, GatewayView
from agent.model.text import count, duration, moment
from agent.status.wording import Tone

NO_GATEWAYS = (
    "The broker has no gateway's status. Check that this login may read the status topics, and "
    "that `topics.status` is as on the gateways. On AWS IoT, name the gateways under `sites`."
)
SINCE_UNKNOWN = (
    "A last will has no time, and on MQTT 3.1.1, or from version 0.1, no age either. "
    "`fleet --serve` sees when a gateway goes offline."
)


def verdict(fleet: FleetView) -> tuple[Tone, str]:
    """The whole fleet in a few words."""
    if not fleet.connected:
        return "bad", "The broker cannot be reached"
    if not fleet.gateways:
        return "waiting", "No gateway has been heard"
    found = []
    if down := sum(gateway.state != "online" for gateway in fleet.gateways):
        found.append(f"{count(down, 'gateway')} down")
    if incidents := sum(gateway.open_incidents for gateway in fleet.gateways):
        found.append(count(incidents, "open incident"))
    if troubled := sum(bool(each.problems) for each in fleet.gateways if each.state == "online"):
        found.append(f"{count(troubled, 'gateway')} with a problem")
    if found:
        return "bad", ", ".join(found)
    if fleet.problems:
        return "warning", "All gateways are online, but the office has a problem"
    return "good", "All gateways are online, with no open incidents"


def totals(fleet: FleetView) -> str:
    online = [each for each in fleet.gateways if each.state == "online"]
    devices = sum(each.counts.devices for each in online if each.counts)
    return (
        f"{len(online):,} of {count(len(fleet.gateways), 'gateway')} online on {fleet.broker}, "
        f"with {count(devices, 'device')}"
    )


def state(gateway: GatewayView) -> str:
    return {"stale": "overdue", "missing": "no status"}.get(gateway.state, gateway.state)


def lasted(gateway: GatewayView, now: datetime) -> str:
    """How long a gateway has been in its state, or an empty text if that is not known."""
    return duration((now - gateway.since).total_seconds()) if gateway.since else ""


def unlisted(gateway: GatewayView, shown: int) -> str:
    """A text that counts a gateway's open incidents beyond the `shown` ones, if it has more."""
    more = gateway.open_incidents - shown
    if more <= 0:
        return ""
    return f"and {more:,} more" if shown else count(more, "open incident")


def losses(gateway: GatewayView) -> str:
    """A text that counts the messages which a gateway has dropped, if it has dropped any."""
    if gateway.counts is None:
        return ""
    lost = (
        (gateway.counts.outbox_dropped, "given up by a full outbox"),
        (gateway.counts.inbox_dropped, "lost in a flood"),
    )
    return "; ".join(f"{count(n, 'message')} {how}" for n, how in lost if n)


def outage(gateway: GatewayView, zone: tzinfo) -> str:
    """The sentence of the notification that a gateway is down."""
    since = f" since {moment(gateway.since, zone)}" if gateway.since else ""
    what = {
        "offline": f"has been offline{since}" if since else "is offline",
        "stale": f"has sent no status{since}",
        "missing": "has no status on the broker",
    }[gateway.state]
    return f"{gateway.name} {what}. A fault there may go unreported."
