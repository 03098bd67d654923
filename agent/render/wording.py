"""The words that the page, the report and the `status` command share."""

from collections.abc import Iterable
from datetime import datetime

from agent.model.events import Incident
from agent.model.status import Status
from agent.model.views import DeviceState, DeviceView

STATES: tuple[DeviceState, ...] = ("incident", "muted", "calibrating", "ok")
"""In the order that they deserve attention."""


def printable(text: str) -> str:
    """Spell out what would steer a terminal or reorder a line."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def number(value: float) -> str:
    if 1e5 <= abs(value) < 1e12:
        return f"{value:,.0f}"
    return f"{value:.5g}" if abs(value) >= 100 else f"{value:.4g}"


def count(how_many: int, noun: str) -> str:
    return f"{how_many:,} {noun}{'' if how_many == 1 else 's'}"


def duration(seconds: float) -> str:
    minutes, hours, days = int(seconds // 60), int(seconds // 3600), int(seconds // 86_400)
    if minutes < 1:
        return f"{max(seconds, 0):.0f} s"
    if hours < 1:
        return f"{minutes} min"
    if days < 1:
        return f"{hours} h {minutes % 60} min".removesuffix(" 0 min")
    return f"{days} d {hours % 24} h".removesuffix(" 0 h")


def ago(time: datetime | None, now: datetime) -> str:
    return (
        "not since the start" if time is None else f"{duration((now - time).total_seconds())} ago"
    )


def moment(time: datetime) -> str:
    return time.strftime("%-d %b %Y, %H:%M UTC")


def device_state(device: DeviceView, now: datetime) -> str:
    if device.state == "calibrating":
        return f"calibrating {int(100 * device.calibration)}%"
    if device.state == "muted" and device.muted_until:
        return f"muted for {duration((device.muted_until - now).total_seconds())}"
    return device.state


def by_attention(devices: Iterable[DeviceView]) -> list[DeviceView]:
    return sorted(devices, key=lambda each: (STATES.index(each.state), each.device.casefold()))


def by_urgency(incidents: Iterable[Incident]) -> list[Incident]:
    """Open before resolved, critical before warning, and then the newest first."""
    newest_first = sorted(incidents, key=lambda incident: incident.since, reverse=True)
    return sorted(newest_first, key=lambda i: (i.state != "open", i.severity != "critical"))


def troubles(status: Status) -> list[str]:
    """What keeps the agent itself from doing its job. An incident is the job being done."""
    found = []
    for name, link in (("Local", status.local), ("Upstream", status.upstream)):
        if link.problem or not link.connected:
            found.append(f"{name} broker {link.address}: {link.problem or 'not connected yet'}")
    return found + status.problems


def verdict(status: Status) -> str:
    """The whole status in a few words."""
    calibrating = sum(device.state == "calibrating" for device in status.devices)
    if status.incidents:
        return count(len(status.incidents), "open incident")
    if troubles(status):
        return "The agent needs attention"
    if not status.devices:
        return "Waiting for the first reading"
    if calibrating == len(status.devices):
        return "Learning what is normal"
    return "No open incidents"
