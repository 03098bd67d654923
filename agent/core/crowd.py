"""Who has a place among `max_devices`. Passers-by give way, and established devices do not."""

from collections import OrderedDict
from itertools import islice

from msgspec import Struct

from agent.core.device import Device
from agent.core.rhythm import BEAT_S, MIN_ALLOWANCE_S

ESTABLISHED_BEATS = 10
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


class Crowd:
    """Memory: the names of the newcomers, and Sightings of at most MAX_STRANGERS strangers."""

    def __init__(self) -> None:
        self.devices: dict[str, Device] = {}
        self._newcomers: OrderedDict[str, Device] = OrderedDict()
        self._strangers: OrderedDict[str, Sightings] = OrderedDict()

    def add(self, device: Device) -> None:
        self.devices[device.name] = device
        if seen := self._strangers.pop(device.name, None):
            device.rhythm.beats, device.rhythm.first_s = seen.beats, seen.first_s
        if device.established:
            self._newcomers.pop(device.name, None)
        else:
            self._newcomers[device.name] = device

    def remove(self, device: Device) -> None:
        del self.devices[device.name]
        if self._newcomers.pop(device.name, None):
            rhythm = device.rhythm
            self._remember(device.name, Sightings(rhythm.beats, rhythm.first_s, rhythm.last_s))

    def establish(self, device: Device, named: bool) -> bool:
        """Whether a newcomer has now shown that it belongs: by staying, or in the site file."""
        if named or device.calibrated or _regular(device.rhythm.beats, device.rhythm.span_s):
            device.established = True
            del self._newcomers[device.name]
        return device.established

    def demote(self, device: Device) -> None:
        device.established = False
        self._newcomers[device.name] = device

    def gives_way_to(self, name: str, named: bool, now_s: float) -> Device | None:
        """The device whose place this stranger takes, if any. Each try strengthens its claim."""
        seen = self._strangers.pop(name, None) or Sightings(1, now_s, now_s)
        if now_s - seen.last_s >= BEAT_S:
            seen.beats, seen.last_s = seen.beats + 1, now_s
        self._remember(name, seen)
        proven = named or _regular(seen.beats, now_s - seen.first_s)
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


def _regular(beats: int, span_s: float) -> bool:
    return beats >= ESTABLISHED_BEATS and span_s >= ESTABLISHED_S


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
