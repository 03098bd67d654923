"""The words that the pages, the report and the commands share."""

from collections.abc import Iterable
from datetime import datetime, tzinfo
from typing import Literal

from msgspec import UNSET

from agent.model.events import Condition, Incident, Kind, Resolution, Severity
from agent.model.text import count, duration, listed, moment, natural, with_unit
from agent.model.views import DeviceState, DeviceView

Tone = Literal["good", "waiting", "warning", "bad"]
"""How good or bad a verdict is. It chooses the colour, on a page and in a terminal."""

STATES: tuple[DeviceState, ...] = (
    "incident",
    "unheard",
    "incomplete",
    "muted",
    "calibrating",
    "ok",
)
"""The states of a device, the one that most needs attention first."""

KINDS: dict[Kind, str] = {
    "anomaly": "unusual behaviour",
    "limit": "limit broken",
    "silent": "silent",
    "stuck": "stuck value",
    "sensor_fault": "sensor fault",
}
"""What each kind of incident is called in text for people."""

_ENDINGS: dict[Resolution, str] = {
    "recovered": "recovered",
    "adopted": "adopted as normal",
    "relearned": "closed by relearn",
    "reconfigured": "closed by a change of settings",
    "retired": "closed",
}


def number(value: float) -> str:
    """Enough digits to see a sensor move, whether it reads 0.0123 or 101325."""
    if 1e4 <= abs(value) < 1e12:
        return f"{value:.0f}"
    return f"{value:z.5g}" if abs(value) >= 10 else f"{value:z.4g}"


def quantity(value: float, unit: str | None) -> str:
    return with_unit(number(value), unit)


def name(device: DeviceView) -> str:
    """What people call the device."""
    return device.label or device.device


def fault(kind: Kind, severity: Severity, condition: Condition | None) -> str:
    """What an incident is called where its severity is not shown beside it."""
    return condition or "warning " * ((kind, severity) == ("limit", "warning")) + KINDS[kind]


def by_field(fields: Iterable[tuple[str, Iterable[str]]]) -> str:
    """Devices with their fields, in a bounded phrase: `door on 12 devices, power on oven`."""
    devices: dict[str, list[str]] = {}
    for device, names in fields:
        for each in names:
            devices.setdefault(each, []).append(device)
    return listed(
        [
            f"{field} on {names[0] if len(names) == 1 else count(len(names), 'device')}"
            for field, names in devices.items()
        ]
    )


def ended(resolution: Resolution, lasted_s: float) -> str:
    """Such as `recovered after 5 min`. `lasted_s` is the fault's length."""
    return f"{_ENDINGS[resolution]} after {duration(lasted_s)}"


def period(start: datetime, end: datetime, zone: tzinfo) -> str:
    """A range of time. A date, year or zone that both ends share is given once."""
    first, last = start.astimezone(zone), end.astimezone(zone)
    if (first.year, first.tzname()) != (last.year, last.tzname()):
        return f"{moment(start, zone)} to {moment(end, zone)}"
    if first.date() == last.date():
        return f"{first:%-d %b %Y, %H:%M} to {last:%H:%M %Z}"
    return f"{first:%-d %b, %H:%M} to {moment(end, zone)}"


def ago(time: datetime | None, now: datetime) -> str:
    if time is None:
        return "never"
    seconds = (now - time).total_seconds()
    return "just now" if seconds < 2 else f"{duration(seconds)} ago"


def is_counting(device: DeviceView) -> bool:
    """Whether a value is outside its limit, although the device's state does not yet show that."""
    return bool(device.outside) and device.state in ("ok", "calibrating")


def device_state(device: DeviceView, now: datetime) -> str:
    if is_counting(device):
        return "outside a limit"
    if device.state == "calibrating":
        return f"calibrating {int(100 * device.calibration)}%"
    if device.state == "muted" and device.muted_until:
        return f"muted, {duration((device.muted_until - now).total_seconds())} left"
    return device.state


def by_attention(devices: Iterable[DeviceView]) -> list[DeviceView]:
    def rank(device: DeviceView) -> float:
        return 0.5 if is_counting(device) else STATES.index(device.state)

    return sorted(devices, key=lambda each: (rank(each), natural(name(each))))


def by_urgency(incidents: Iterable[Incident]) -> list[Incident]:
    """Open before resolved, critical before warning, and then the newest first."""
    newest_first = sorted(incidents, key=lambda incident: incident.since, reverse=True)
    return sorted(newest_first, key=lambda i: (i.state != "open", i.severity != "critical"))


def progress(incident: Incident, is_outdated: bool = False) -> str:
    """An open incident's first field with its latest value and its peak, or "" if it has none."""
    if incident.latest is UNSET or incident.peak is UNSET:
        return ""
    latest, peak = (quantity(x, incident.unit or None) for x in (incident.latest, incident.peak))
    verb = "was last" if is_outdated else "is now"
    return f"{incident.fields[0].name} {verb} {latest}, peak {peak}"
