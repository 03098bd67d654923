"""Who has a place among `max_devices`. Passers-by give way, and established devices do not."""

from collections import OrderedDict
from collections.abc import Iterable
from itertools import islice

from msgspec import Struct

from agent.core.device import Device
from agent.core.liveness.interval import BEAT_S, DAY_S, MIN_ALLOWANCE_S, ReportingInterval, alike

ESTABLISHED_BEATS = 10
UNSTEADY_BEATS = 40
"""What it takes without a steady rhythm: an id that is drawn at random also comes up again."""
ESTABLISHED_S = 1800.0
"""Twice as long as a phone keeps a Bluetooth address."""
MAX_STRANGERS = 10_000
CANDIDATES = 8
"""Newcomers compared for each stranger, so that a crowd costs the same however large the site."""
LAPSED_GAPS = 10
MAX_GONE_S = 7 * 86400.0


class Sightings(Struct, gc=False):
    """What is remembered of a device that has no place."""

    beats: int
    first_s: float
    last_s: float
    steady_beats: int = 0
    gap_s: float = 0.0


class Admission:
    """Memory: the names of the newcomers, and Sightings of at most MAX_STRANGERS strangers."""

    def __init__(self) -> None:
        self.devices: dict[str, Device] = {}
        self._newcomers: OrderedDict[str, Device] = OrderedDict()
        self._strangers: OrderedDict[str, Sightings] = OrderedDict()

    def add(self, device: Device) -> None:
        self.devices[device.name] = device
        if seen := self._strangers.pop(device.name, None):
            rhythm = device.rhythm
            rhythm.beats, rhythm.steady_beats = seen.beats, seen.steady_beats
            rhythm.first_s = seen.first_s
        if device.established:
            self._newcomers.pop(device.name, None)
        else:
            self._newcomers[device.name] = device

    def remove(self, device: Device) -> None:
        del self.devices[device.name]
        if self._newcomers.pop(device.name, None):
            rhythm = device.rhythm
            seen = Sightings(rhythm.beats, rhythm.first_s, rhythm.last_s, rhythm.steady_beats)
            self._remember(device.name, seen)

    def establish(self, device: Device, named: bool) -> bool:
        """Whether a newcomer has now shown that it belongs: by staying, or in the site file."""
        if named or device.calibrated or _regular(device.rhythm):
            device.established = True
            del self._newcomers[device.name]
            for other in self.devices.values() if device.rhythm.heir else ():
                if other.established and other.rhythm.succeeded:
                    self.demote(other)
        return device.established

    def demote(self, device: Device) -> None:
        device.established = False
        self._newcomers[device.name] = device

    def gives_way_to(self, name: str, named: bool, now_s: float) -> Device | None:
        """The device whose place this stranger takes, if any. Each try strengthens its claim."""
        seen = self._strangers.pop(name, None) or Sightings(1, now_s, now_s)
        if (gap_s := now_s - seen.last_s) >= BEAT_S:
            seen.steady_beats += alike(gap_s, seen.gap_s)
            seen.beats, seen.last_s, seen.gap_s = seen.beats + 1, now_s, gap_s
        self._remember(name, seen)
        proven = named or _regular(seen)
        candidates = list(islice(self._newcomers.values(), CANDIDATES))
        for candidate in candidates:
            self._newcomers.move_to_end(candidate.name)
        weakest = min(candidates, key=lambda device: _claim(device, now_s), default=None)
        if weakest and (proven or _claim(weakest, now_s) < seen.beats):
            return weakest
        if proven and seen.last_s == now_s:
            return next((device for device in self.devices.values() if _gone(device, now_s)), None)
        return None

    def weakest(self, count: int, now_s: float) -> list[Device]:
        """Those that leave when `max_devices` is lowered."""
        ranked = sorted(self.devices.values(), key=lambda d: (d.established, _claim(d, now_s)))
        return ranked[: max(count, 0)]

    def _remember(self, name: str, seen: Sightings) -> None:
        self._strangers[name] = seen
        if len(self._strangers) > MAX_STRANGERS:
            self._strangers.popitem(last=False)


def _regular(heard: ReportingInterval | Sightings) -> bool:
    needed = ESTABLISHED_BEATS if 2 * heard.steady_beats > heard.beats else UNSTEADY_BEATS
    return heard.beats >= needed and heard.last_s - heard.first_s >= ESTABLISHED_S


def _claim(device: Device, now_s: float) -> int:
    rhythm = device.rhythm
    lapse_s = MIN_ALLOWANCE_S + LAPSED_GAPS * rhythm.span_s / rhythm.beats
    if now_s - rhythm.last_s > lapse_s:
        return 0
    # A burst of readings within a second is one beat, but it is work that would be lost.
    return max(rhythm.beats, rhythm.messages // ESTABLISHED_BEATS)


def _gone(device: Device, now_s: float) -> bool:
    """Silent for longer than it was ever known, as is the old id of a sensor that has a new one."""
    rhythm = device.rhythm
    gone_s = min(max(rhythm.span_s, ESTABLISHED_S), MAX_GONE_S)
    return device.ledger.holds("silent") and now_s - rhythm.last_s > gone_s


def heir_of(device: Device, devices: Iterable[Device]) -> Device | None:
    """The same sensor under its next id: it began as this one ended, with its fields and pace."""
    rhythm, fields = device.rhythm, device.fields.held.keys()
    gap_s = rhythm.usual_gap_s()
    for other in devices:
        if (
            0 < other.rhythm.first_s - rhythm.last_s < 2 * gap_s
            and (other.source, other.fields.held.keys()) == (device.source, fields)
            and other.rhythm.gaps_s
            and alike(other.rhythm.usual_gap_s(), gap_s)
        ):
            return other
    return None


def passing(device: Device) -> bool:
    """Whether its end is no news once it has an heir: it was brief, or one id of a series."""
    rhythm, settings = device.rhythm, device.settings
    configured = settings.limits or settings.silent_after is not None
    return not configured and rhythm.span_s < (DAY_S if rhythm.heir else ESTABLISHED_S)
