"""The words that the pages, the report and the commands share."""

import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from typing import Literal

from msgspec import UNSET

from agent.core.incidents.sentences import with_unit
from agent.model.events import Incident, Kind, Resolution
from agent.model.status import Status
from agent.model.text import decimals, duration
from agent.model.views import Band, DeviceState, DeviceView

Tone = Literal["good", "waiting", "warning", "bad"]

STATES: tuple[DeviceState, ...] = (
    "incident",
    "unheard",
    "incomplete",
    "muted",
    "calibrating",
    "ok",
)
"""In the order that they deserve attention."""

KINDS: dict[Kind, str] = {
    "anomaly": "unusual behaviour",
    "limit": "limit broken",
    "silent": "silent",
    "stuck": "stuck value",
    "sensor_fault": "sensor fault",
}

_ENDINGS: dict[Resolution, str] = {
    "recovered": "recovered",
    "adopted": "adopted as normal",
    "relearned": "closed by relearn",
    "reconfigured": "closed by a change of settings",
    "retired": "closed with its device",
}
_NOTABLE_LAG_S = 600
_UMLAUTS = str.maketrans({"ä": "ae", "ö": "oe", "ü": "ue"})
_STROKES = str.maketrans({"ø": "o", "ł": "l", "đ": "d", "ı": "i", "æ": "ae", "œ": "oe"})
"""Letters that Unicode does not split into a plain letter and an accent."""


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


def ending(resolution: Resolution) -> str:
    return _ENDINGS[resolution]


def ended(resolution: Resolution, lasted_s: float) -> str:
    """`lasted_s` counts from the incident's `since`, not from when it was reported."""
    return f"{ending(resolution)} after {duration(lasted_s)}"


def band(edges: Band) -> str:
    """With the digits that its width makes meaningful, as in an incident's summary."""
    low, high = edges
    places = decimals(high - low)
    if places is None:
        return number(low) if number(low) == number(high) else f"{number(low)} to {number(high)}"
    return f"{low:z.{places}f} to {high:z.{places}f}"


def multiple(ratio: float) -> str:
    """A distance as a multiple of the threshold."""
    if ratio >= 1e6:
        return "over a million times"
    return f"{ratio:,.{0 if ratio >= 10 else 1}f}×"


def count(how_many: int, noun: str) -> str:
    return f"{how_many:,} {noun}{'' if how_many == 1 else 's'}"


def reasons(counts: Mapping[str, int]) -> str:
    commonest_first = sorted(counts, key=lambda reason: -counts[reason])
    return ", ".join(
        f"{counts[each]:,} {each.replace('_', ' ').replace('json', 'JSON')}"
        for each in commonest_first
    )


def ago(time: datetime | None, now: datetime) -> str:
    if time is None:
        return "never"
    seconds = (now - time).total_seconds()
    return "just now" if seconds < 2 else f"{duration(seconds)} ago"


def device_state(device: DeviceView, now: datetime) -> str:
    if device.state == "calibrating":
        return f"calibrating {int(100 * device.calibration)}%"
    if device.state == "muted" and device.muted_until:
        return f"muted, {duration((device.muted_until - now).total_seconds())} left"
    return device.state


def by_attention(devices: Iterable[DeviceView]) -> list[DeviceView]:
    return sorted(devices, key=lambda each: (STATES.index(each.state), natural(name(each))))


def natural(text: str) -> str:
    """Sorts freezer-2 before freezer-10."""
    return re.sub("[0-9]+", lambda digits: digits[0].zfill(12), text.casefold())


def matches(search: str, *names: str | None) -> bool:
    """Whether every word of `search` is in the names. Both `kuhl` and `kuehl` find Kühlzelle."""
    if not search:
        return True
    text = " ".join(filter(None, names))
    spelt_out = unicodedata.normalize("NFC", text.casefold()).translate(_UMLAUTS)
    both = _unaccented(f"{text} {spelt_out}")
    return all(word in both for word in _unaccented(search).split())


def _unaccented(text: str) -> str:
    letters = unicodedata.normalize("NFKD", text).casefold().translate(_STROKES)
    return "".join(each for each in letters if not unicodedata.combining(each))


def by_urgency(incidents: Iterable[Incident]) -> list[Incident]:
    """Open before resolved, critical before warning, and then the newest first."""
    newest_first = sorted(incidents, key=lambda incident: incident.since, reverse=True)
    return sorted(newest_first, key=lambda i: (i.state != "open", i.severity != "critical"))


def unheard(
    devices: Iterable[DeviceView], incidents: Iterable[Incident], connected: bool = True
) -> set[str]:
    """The devices from which nothing is coming. `connected` is of the local broker."""
    silent = {each.device for each in incidents if each.kind == "silent"}
    return silent | {each.device for each in devices if each.state == "unheard" or not connected}


def outdated(
    devices: Sequence[DeviceView], incidents: Sequence[Incident], connected: bool = True
) -> set[str]:
    """The ids of the open incidents whose first field is no longer being read."""
    quiet = unheard(devices, incidents, connected)
    stale = {(each.device, field) for each in devices for field in each.stale}
    return {
        each.incident
        for each in incidents
        if each.device in quiet or (each.fields and (each.device, each.fields[0].name) in stale)
    }


def progress(incident: Incident, is_outdated: bool = False) -> str:
    """An open incident's first field with its latest value and its peak, or "" if it has none."""
    if incident.latest is UNSET or incident.peak is UNSET:
        return ""
    latest, peak = (quantity(x, incident.unit or None) for x in (incident.latest, incident.peak))
    verb = "was last" if is_outdated else "is now"
    return f"{incident.fields[0].name} {verb} {latest}, peak {peak}"


def clock_lag_s(device: DeviceView) -> float:
    """How long before its arrival its last reading is dated, or 0 if that is not worth noting."""
    if device.heard is None or device.last_time is None:
        return 0.0
    lag_s = (device.heard - device.last_time).total_seconds()
    return lag_s if lag_s > _NOTABLE_LAG_S else 0.0


def troubles(status: Status) -> list[str]:
    """What keeps the agent itself from doing its job. An incident is the job being done."""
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
