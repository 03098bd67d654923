"""Which devices have a place among `max_devices`. There is an order of priority:

1. A *configured* device is named in the site file, or has a limit. A named one never gives up its
   place, and one with a limit only when it has long been gone.
2. An *established* device has reported regularly for a while, or has calibrated. It too gives up
   its place only when it has long been gone.
3. A *newcomer* gives up its place to a device with a stronger claim. A passing phone or a car's
   tyre sensor never becomes more than that.

A *stranger* has no place. Only its `Liveness` is kept, so that it can show that it is regular.
"""

import re
from collections import OrderedDict
from collections.abc import Mapping
from itertools import islice

from agent.engine.cadence import MIN_ALLOWANCE_S, alike
from agent.engine.device import Device
from agent.engine.liveness import LAPSE_GAPS, Liveness
from agent.model.clocks import DAY_S, HOUR_S, LONG_AGO, WEEK_S, GatewayTime, MonotonicSeconds

ESTABLISHED_S = 1800.0
"""A device is regular only if it has been heard over this long, which is twice as long as a phone
keeps a Bluetooth address."""
STEADY_REPORTS = 10
"""The reports that make a device regular, if they come at a steady pace in one lasting run."""
UNSTEADY_REPORTS = 40
"""The reports that make a device regular, if they have no steady pace."""
BRIEF_RUNS_REPORTS = 100
"""The reports that make a device regular, if they come in steady runs that are each brief, as from
a random id that comes up again."""
MESSAGES_WITH_LIMIT = 3
"""The messages that establish a device which sends a field that has a limit. If it has only an
alarm, they must also span ESTABLISHED_S, since a radio sensor sends one event again for a while."""
MAX_STRANGERS = 10_000
CANDIDATES = 8
"""How many newcomers a stranger is compared with, so that a crowd costs the same on any site."""
MAX_GONE_S = WEEK_S
"""An established device that has been silent for this long is gone, however long it was known."""
NEW_ID_WITHIN_S = HOUR_S
"""The longest pause between the last message under one radio id, and the first under the next."""
_RADIO_ID = re.compile(r"(?<=./)[a-fA-F]*[0-9][0-9a-fA-F]*\Z")
"""The end of a name such as `Nexus-TH/1/147`, which the sensor may draw afresh when it restarts."""


class Admission:
    """Keeps the order of priority among devices, and says which one gives way to a stranger.

    Memory: the names of the newcomers, and at most MAX_STRANGERS strangers.
    """

    def __init__(self, devices: Mapping[str, Device]) -> None:
        self._devices = devices
        self._newcomers: OrderedDict[str, Device] = OrderedDict()
        self._strangers: OrderedDict[str, Liveness] = OrderedDict()

    def add(self, device: Device) -> None:
        """A device has been given a place. The reports that it made as a stranger still count."""
        if seen := self._strangers.pop(device.name, None):
            liveness = device.liveness
            liveness.reports, liveness.steady_reports = seen.reports, seen.steady_reports
            liveness.first_s = seen.first_s
        if not device.is_established:
            self._newcomers[device.name] = device

    def remove(self, device: Device) -> None:
        if self._newcomers.pop(device.name, None):
            self._remember(device.name, device.liveness)

    def establish(self, device: Device) -> None:
        """Establish a newcomer if it has now shown that it belongs here."""
        liveness = device.liveness
        is_relied_on = (
            liveness.messages >= MESSAGES_WITH_LIMIT
            and device.has_limit
            and (bool(device.settings.limits) or liveness.span_s >= ESTABLISHED_S)
        )
        if device.is_named or is_relied_on or device.is_calibrated or _is_regular(liveness):
            device.is_established = True
            self._newcomers.pop(device.name, None)
            # The ids that this sensor had before can now give up their places.
            for other in self._devices.values() if liveness.has_predecessor else ():
                if other.is_established and other.liveness.has_successor:
                    self.demote(other)

    def demote(self, device: Device) -> None:
        """Make a device a newcomer again."""
        device.is_established = False
        self._newcomers[device.name] = device

    def gives_way_to(self, stranger: str, has_limit: bool, now: GatewayTime) -> Device | None:
        """Count a stranger's message, and return the device whose place it may take, if any."""
        seen, now_s = self._strangers.pop(stranger, None) or Liveness.starting(now), now.mono_s
        seen.count_message(now, LONG_AGO)
        self._remember(stranger, seen)
        is_proven = has_limit or _is_regular(seen)
        candidates = list(islice(self._newcomers.values(), CANDIDATES))
        for candidate in candidates:
            self._newcomers.move_to_end(candidate.name)
        candidates = [each for each in candidates if not (each.incidents.current or each.has_limit)]
        weakest = min(candidates, key=lambda device: _claim(device, now_s), default=None)
        if weakest and (is_proven or _claim(weakest, now_s) < seen.reports):
            return weakest
        # All devices are searched only once for each report, and not for each message of a burst.
        if is_proven and seen.report_s == now_s:
            return next((each for each in self._devices.values() if _is_gone(each, now_s)), None)
        return None

    def weakest(self, count: int, now_s: MonotonicSeconds) -> list[Device]:
        """The `count` devices that are first to give up their places. None is configured."""
        others = [each for each in self._devices.values() if not (each.is_named or each.has_limit)]
        return sorted(others, key=lambda d: (d.is_established, _claim(d, now_s)))[: max(count, 0)]

    def _remember(self, name: str, seen: Liveness) -> None:
        self._strangers[name] = seen
        if len(self._strangers) > MAX_STRANGERS:
            self._strangers.popitem(last=False)


def follows(later: Device, earlier: Device) -> bool:
    """Whether one device is the other under its next id: it began as that ended, with its fields.

    Two names that differ only in a radio id may lie NEW_ID_WITHIN_S apart, and the id may have
    come up before. Any others must carry on at the same pace.
    """
    before, after = earlier.liveness, later.liveness
    if not 0 < after.run_s - before.last_s < max(NEW_ID_WITHIN_S, 2 * before.cadence.last_s):
        return False
    if (later.source, later.fields.values().keys()) != (
        earlier.source,
        earlier.fields.values().keys(),
    ):
        return False
    if _RADIO_ID.sub("", later.name) == _RADIO_ID.sub("", earlier.name):
        return True
    gap_s = before.cadence.usual_s()
    return 0 < after.first_s - before.last_s < 2 * gap_s and alike(after.cadence.usual_s(), gap_s)


def is_passing(device: Device) -> bool:
    """Whether a device that has a successor can go without an incident.

    That is so if the site file does not rely on it, and it was brief or one id of a series.
    """
    liveness, settings = device.liveness, device.settings
    is_configured = device.is_named or settings.limits or settings.silent_after is not None
    brief_s = DAY_S if liveness.has_predecessor else ESTABLISHED_S
    return not is_configured and liveness.present_s < brief_s


def is_present(device: Device, now_s: MonotonicSeconds) -> bool:
    """Whether a device is still reporting, so that something is lost if it gives up its place."""
    return _claim(device, now_s) > 0


def _is_regular(seen: Liveness) -> bool:
    if seen.span_s < ESTABLISHED_S:
        return False
    if not seen.is_mostly_steady:
        return seen.reports >= UNSTEADY_REPORTS
    is_lasting = seen.last_s - seen.run_s >= ESTABLISHED_S
    return seen.reports >= (STEADY_REPORTS if is_lasting else BRIEF_RUNS_REPORTS)


def _claim(device: Device, now_s: MonotonicSeconds) -> int:
    """How strong a device's claim to its place is, in reports. It is 0 once it has fallen quiet."""
    liveness = device.liveness
    if now_s - liveness.last_s > MIN_ALLOWANCE_S + LAPSE_GAPS * liveness.span_s / liveness.reports:
        return 0
    # A burst of readings within a second is one report, but it is work that would be lost.
    return max(liveness.reports, liveness.messages // STEADY_REPORTS)


def _is_gone(device: Device, now_s: MonotonicSeconds) -> bool:
    """Whether a device has been silent for longer than it was ever heard, as an old id has."""
    liveness = device.liveness
    gone_s = min(max(liveness.span_s, ESTABLISHED_S), MAX_GONE_S)
    quiet_s = now_s - liveness.last_s
    if device.is_established:
        is_silent = device.incidents.find("silent") is not None
    else:
        is_silent = (
            not (device.incidents.current or quiet_s < gone_s) and quiet_s > device.allowance_s()
        )
    return is_silent and not device.is_named and quiet_s > gone_s
