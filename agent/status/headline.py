"""A gateway's whole status in a few words, for `status` and the page."""

from agent.model.status import Status
from agent.model.text import count, duration
from agent.model.views import DeviceView
from agent.status.wording import Tone


def troubles(status: Status) -> list[str]:
    """The faults of the agent itself, such as a broken link. Incidents are not among them."""
    found = []
    for which, link in (("Local", status.local), ("Upstream", status.upstream)):
        if link.problem or not link.connected:
            found.append(f"{which} broker {link.address}: {link.problem or 'not connected yet'}")
    return found + status.problems


def verdict(status: Status) -> tuple[Tone, str]:
    """The whole status in a few words."""
    if not status.local.connected:
        also = f", and {count(len(status.incidents), 'open incident')}" if status.incidents else ""
        return "bad", f"No device is being heard{also}"
    if status.incidents:
        also = ", and the agent needs attention" if troubles(status) else ""
        return "bad", count(len(status.incidents), "open incident") + also
    if troubles(status):
        return "bad", "The agent needs attention"
    if not status.devices:
        return "waiting", "Waiting for the first reading"
    if doubts := _doubts(status.devices):
        return "warning", f"No open incidents, but {' and '.join(doubts)}"
    if all(device.state == "calibrating" for device in status.devices):
        return "waiting", "Learning what is normal"
    return "good", "No open incidents"


def _doubts(devices: list[DeviceView]) -> list[str]:
    """Why the absence of incidents is no all-clear."""
    found = (
        (
            sum(len(each.outside) for each in devices if not each.withheld),
            "value",
            "outside a limit",
        ),
        (sum(len(each.withheld) for each in devices), "fault", "muted"),
        (sum(each.state == "unheard" for each in devices), "device", "not heard"),
        (sum(each.state == "incomplete" for each in devices), "device", "not fully checked"),
    )
    return [f"{count(n, noun)} {'is' if n == 1 else 'are'} {how}" for n, noun, how in found if n]


def totals(status: Status) -> str:
    counts = status.counts
    return (
        f"{count(len(status.devices), 'device')}, with {count(counts.readings, 'reading')} and "
        f"{count(sum(counts.alerts.values()), 'alert')} since the agent started "
        f"{duration(status.uptime_s)} ago"
    )
