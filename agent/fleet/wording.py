"""The words that `fleet`'s table, page and notifications share."""

from collections.abc import Iterator
from datetime import tzinfo

from agent.fleet.views import FleetView, GatewayView, KnownIncident, Need
from agent.model.text import count, moment
from agent.status.wording import Tone

NO_GATEWAYS = (
    "The broker has no gateway's status. Check that this login may read the status topics, and "
    "that `topics.status` is as on the gateways. On AWS IoT, name the gateways under `sites`."
)
SINCE_UNKNOWN = (
    "A last will has no time, and on MQTT 3.1.1, or from version 0.1, no age either. "
    "`fleet --serve` sees when a gateway goes offline."
)
UNHEARD = "its gateway is not being heard, so it may have ended or been acknowledged"
UNLISTED = "its gateway lists only its worst incidents, so it may have been acknowledged or muted"


def verdict(fleet: FleetView) -> tuple[Tone, str]:
    """The whole fleet in a few words."""
    if fleet.is_starting:
        return "waiting", "Connecting to the broker"
    if not fleet.connected:
        return "bad", "The broker is down, or cannot be reached"
    if not fleet.gateways:
        return "waiting", "No gateway has been heard"
    gateways = fleet.gateways
    troubled = [x for x in gateways if not x.is_down and (x.problems or x.has_losses)]
    numbers = (
        (sum(each.is_down for each in gateways), "gateway", " down"),
        (sum(each.state == "unknown" for each in gateways), "gateway", " not heard yet"),
        (sum(each.open_incidents for each in gateways), "open incident", ""),
        (sum(each.withheld_faults for each in gateways), "withheld fault", ""),
        (len(troubled), "gateway", " with a problem"),
        (sum(each.need == Need.DOUBT for each in gateways), "gateway", " with no all-clear"),
    )
    if found := [count(number, noun) + rest for number, noun, rest in numbers if number]:
        return "bad" if gateways[0].need <= Need.WARNING else "warning", ", ".join(found)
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


def state(gateway: GatewayView, connected: bool = True) -> str:
    """`connected` says whether the office reaches the broker."""
    if gateway.state == "unknown":
        return "was online" if gateway.counts and not connected else "not heard yet"
    word = {"stale": "overdue", "missing": "no status"}.get(gateway.state, gateway.state)
    return word if connected or gateway.state == "missing" else f"was {word}"


def tone(gateway: GatewayView) -> str:
    """The CSS class of a gateway's card."""
    if (need := gateway.need) <= Need.PROBLEM:
        return "critical"
    return "warning" if need != Need.NONE else "ok" if gateway.state == "online" else "muted"


def open_faults(gateway: GatewayView) -> str:
    text = count(gateway.open_incidents, "open incident")
    if gateway.withheld_faults:
        return f"{text} and {count(gateway.withheld_faults, 'withheld fault')}"
    if gateway.open_incidents:
        return text
    return "No open incidents" if gateway.state == "online" else "No incident is known to be open"


def unshown(gateway: GatewayView, incidents: int, withheld: int) -> str:
    """A text that counts a gateway's incidents and withheld faults beyond these, if it has more."""
    more = "more " if incidents or withheld else ""
    numbers = (
        (gateway.open_incidents - incidents, f"{more}open incident"),
        (gateway.withheld_faults - withheld, f"{more if withheld else ''}withheld fault"),
    )
    return " and ".join(count(number, noun) for number, noun in numbers if number > 0)


def cautions(gateway: GatewayView) -> Iterator[tuple[str, str]]:
    """What else keeps a gateway from being green, each with a word for its badge."""
    if counts := gateway.counts:
        if counts.outbox_dropped:
            yield "problem", f"{count(counts.outbox_dropped, 'message')} given up by a full outbox"
        if counts.inbox_dropped:
            yield "problem", f"{count(counts.inbox_dropped, 'message')} lost in a flood"
    if gateway.doubt and not (gateway.open_incidents or gateway.withheld_faults):
        yield "note", gateway.doubt


def name(incident: KnownIncident) -> str:
    """What people call an incident's device."""
    return incident.label or incident.device


def is_unsure(incident: KnownIncident) -> bool:
    """Whether the office cannot know that the incident is still unacknowledged."""
    return incident.is_unlisted and not incident.acknowledged


def marks(incident: KnownIncident) -> list[str]:
    found = (
        ("acknowledged", incident.acknowledged),
        ("muted", incident.muted),
        ("perhaps acknowledged", is_unsure(incident)),
    )
    return [mark for mark, applies in found if applies]


def digest_line(incident: KnownIncident) -> str:
    summary = f"{incident.severity.upper()} {incident.site}: {incident.summary}"
    return "; ".join(filter(None, [summary, incident.progress, *marks(incident)]))


def last_progress(incident: KnownIncident) -> str:
    """An incident's value and peak, worded for a gateway that is no longer heard."""
    return incident.progress.replace(" is now ", " was last ")


def outage(gateway: GatewayView, zone: tzinfo) -> str:
    """The sentence of the notification that a gateway is down."""
    since = f" since {moment(gateway.since, zone)}" if gateway.since else ""
    what = {
        "offline": f"has been offline{since}" if since else "is offline",
        "stale": f"has sent no status{since}",
        "missing": "has no status on the broker",
    }[gateway.state]
    return f"{gateway.name} {what}. A fault there may go unreported."
