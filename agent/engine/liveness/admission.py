"""Who has a place among `max_devices`. Passers-by give way, and established devices do not."""

from collections import OrderedDict
from collections.abc import Iterable
from itertools import islice
from typing import Generic, TypeVar

from msgspec import Struct

from agent.engine.liveness.interval import (
    DAY_S,
    LAPSE_GAPS,
    MIN_ALLOWANCE_S,
    REPORT_S,
    ReportingInterval,
)
from agent.engine.liveness.known_device import KnownDevice
from agent.engine.readings.pace import alike

ESTABLISHED_REPORTS = 10
UNSTEADY_REPORTS = 40
"""What it takes without a steady pace."""
BRIEF_RUNS_REPORTS = 100
"""What it takes in steady runs that are each brief, as from a random id that comes up again."""
ESTABLISHED_S = 1800.0
"""Twice as long as a phone keeps a Bluetooth address."""
LIMITED_MESSAGES = 3
"""What it takes for a device that sends a field with a limit. With only an alarm, they must span
ESTABLISHED_S too, since a radio sensor repeats one event for a while."""
MAX_STRANGERS = 10_000
CANDIDATES = 8
"""Newcomers compared for each stranger, so that a crowd costs the same however large the site."""
MAX_GONE_S = 7 * DAY_S

_D = TypeVar("_D", bound=KnownDevice)


class Stranger(Struct, gc=False):
    """What is remembered of a device that has no place."""

    reports: int
    first_s: float
    last_s: float
    run_s: float
    steady_reports: int = 0
    gap_s: float = 0.0


class Admission(Generic[_D]):
    """Memory: the names of the newcomers, and at most MAX_STRANGERS strangers."""

    def __init__(self) -> None:
        self.devices: dict[str, _D] = {}
        self._newcomers: OrderedDict[str, _D] = OrderedDict()
        self._strangers: OrderedDict[str, Stranger] = OrderedDict()

    def add(self, device: _D) -> None:
        self.devices[device.name] = device
        if seen := self._strangers.pop(device.name, None):
            interval = device.interval
            interval.reports, interval.steady_reports = seen.reports, seen.steady_reports
            interval.first_s = seen.first_s
        if not device.established:
            self._newcomers[device.name] = device

    def remove(self, device: _D) -> None:
        del self.devices[device.name]
        if self._newcomers.pop(device.name, None):
            heard = device.interval
            seen = Stranger(heard.reports, heard.first_s, heard.last_s, heard.run_s)
            seen.steady_reports = heard.steady_reports
            self._remember(device.name, seen)

    def establish(self, device: _D) -> bool:
        """Whether a newcomer has now shown that it belongs: by staying, or in the site file."""
        interval = device.interval
        limited = interval.messages >= LIMITED_MESSAGES and device.is_limited
        limited = limited and (bool(device.settings.limits) or interval.span_s >= ESTABLISHED_S)
        if device.named or limited or device.calibrated or _is_regular(interval):
            device.established = True
            self._newcomers.pop(device.name, None)
            for other in self.devices.values() if interval.successor else ():
                if other.established and other.interval.succeeded:
                    self.demote(other)
        return device.established

    def demote(self, device: _D) -> None:
        device.established = False
        self._newcomers[device.name] = device

    def gives_way_to(self, name: str, configured: bool, now_s: float) -> _D | None:
        """The device whose place this stranger takes, if any. Each try strengthens its claim."""
        seen = self._strangers.pop(name, None) or Stranger(1, now_s, now_s, now_s)
        if (gap_s := now_s - seen.last_s) >= REPORT_S:
            seen.steady_reports += alike(gap_s, seen.gap_s)
            if seen.gap_s and gap_s > MIN_ALLOWANCE_S + LAPSE_GAPS * seen.gap_s:
                seen.run_s = now_s
            seen.reports, seen.last_s, seen.gap_s = seen.reports + 1, now_s, gap_s
        self._remember(name, seen)
        proven = configured or _is_regular(seen)
        candidates = list(islice(self._newcomers.values(), CANDIDATES))
        for candidate in candidates:
            self._newcomers.move_to_end(candidate.name)
        candidates = [
            each
            for each in candidates
            if not each.incidents.current and (configured or not each.is_limited)
        ]
        weakest = min(candidates, key=lambda device: _claim(device, now_s), default=None)
        if weakest and (proven or _claim(weakest, now_s) < seen.reports):
            return weakest
        if proven and seen.last_s == now_s:
            return next((each for each in self.devices.values() if _is_gone(each, now_s)), None)
        return None

    def is_regular(self, stranger: str) -> bool:
        return stranger in self._strangers and _is_regular(self._strangers[stranger])

    def weakest(self, count: int, now_s: float) -> list[_D]:
        """Those that leave first. A device that the site file relies on never does."""
        others = [each for each in self.devices.values() if not (each.named or each.is_limited)]
        return sorted(others, key=lambda d: (d.established, _claim(d, now_s)))[: max(count, 0)]

    def _remember(self, name: str, seen: Stranger) -> None:
        self._strangers[name] = seen
        if len(self._strangers) > MAX_STRANGERS:
            self._strangers.popitem(last=False)


def _is_regular(heard: ReportingInterval | Stranger) -> bool:
    if heard.last_s - heard.first_s < ESTABLISHED_S:
        return False
    if 2 * heard.steady_reports <= heard.reports:
        return heard.reports >= UNSTEADY_REPORTS
    lasting = heard.last_s - heard.run_s >= ESTABLISHED_S
    return heard.reports >= (ESTABLISHED_REPORTS if lasting else BRIEF_RUNS_REPORTS)


def _claim(device: KnownDevice, now_s: float) -> int:
    interval = device.interval
    if now_s - interval.last_s > MIN_ALLOWANCE_S + LAPSE_GAPS * interval.span_s / interval.reports:
        return 0
    # A burst of readings within a second is one report, but it is work that would be lost.
    return max(interval.reports, interval.messages // ESTABLISHED_REPORTS)


def _is_gone(device: KnownDevice, now_s: float) -> bool:
    """Silent for longer than it was ever known, as is the old id of a sensor that has a new one."""
    interval = device.interval
    gone_s = min(max(interval.span_s, ESTABLISHED_S), MAX_GONE_S)
    silent = device.incidents.find("silent") is not None
    return silent and not device.named and now_s - interval.last_s > gone_s


def successor_of(device: KnownDevice, devices: Iterable[KnownDevice]) -> KnownDevice | None:
    """The same sensor under its next id: it began as this one ended, with its fields and pace."""
    interval, fields = device.interval, device.fields.held.keys()
    gap_s = interval.usual_gap_s()
    for other in devices:
        if (
            0 < other.interval.first_s - interval.last_s < 2 * gap_s
            and (other.source, other.fields.held.keys()) == (device.source, fields)
            and other.interval.gaps_s
            and alike(other.interval.usual_gap_s(), gap_s)
        ):
            return other
    return None


def is_passing(device: KnownDevice) -> bool:
    """Whether its end is no news once it has a successor: it was brief, or one id of a series."""
    interval, settings = device.interval, device.settings
    configured = device.named or settings.limits or settings.silent_after is not None
    return not configured and interval.span_s < (DAY_S if interval.successor else ESTABLISHED_S)
