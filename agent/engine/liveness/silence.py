"""`silent` incidents. When the broker or a whole source goes quiet, that is one incident."""

from collections.abc import Mapping
from math import inf

from agent.engine.incidents.tracker import Condition
from agent.engine.liveness.admission import is_passing, successor_of
from agent.engine.liveness.interval import MIN_ALLOWANCE_S, REPORT_S
from agent.engine.liveness.known_device import KnownDevice
from agent.engine.liveness.outages import BROKER, Outages, scope_of
from agent.model.events import Resolution, Severity
from agent.model.readings import GatewayTime
from agent.model.text import duration

LINK_GRACE_S = 60.0
OVERDUE_GAPS = 1.5
LAST_LOOK_GAPS = 1.1
"""Enough to be overdue when there is no more time to wait."""
RECHECK_S = 30.0
MAX_WAIT_S = 900.0
"""How long a silent device's incident may wait to see whether slower devices are silent too."""
RESUMED_SHARE = 1 / 3
"""Of its allowance, a device has this much left at least after a restart or a brief lost link."""
_LINK = "link"


class Silence:
    """Memory: a time for each source, and one for each device whose incident is waiting."""

    def __init__(
        self, devices: Mapping[str, KnownDevice], outages: Outages, now: GatewayTime
    ) -> None:
        self.trusted_s = -inf
        """Before this the agent dropped messages, so silence proves nothing."""
        self.link_due_s = inf
        self._listening_s = now.mono_s
        self._link_down = False
        self._devices = devices
        self._outages = outages
        self._heard_s: dict[str, float] = {}
        self._recheck_s = -inf
        self._waiting: dict[str, float] = {}
        """The devices whose incident is waiting, each with when to look again."""

    def is_unheard(self, device: KnownDevice) -> bool:
        return not device.interval.messages or self._is_cut_off(device)

    def heard(self, device: KnownDevice, source: str, now: GatewayTime) -> float:
        """Gives the earliest time at which it can now be silent."""
        trusted_s = self.trusted_s if self.trusted_s > self._listening_s else self._listening_s
        device.interval.hear(now, trusted_s)
        self._heard_s[source] = now.mono_s
        if self._outages.scopes:
            for scope in (BROKER, scope_of(device.source), scope_of(source)):
                self._end_outage(scope, "recovered", now)
        device.source = source
        if device.incidents.current:
            device.incidents.clear("silent", "", "recovered", device.clock.at(now))
        return now.mono_s + (device.settings.silent_after or device.interval.least_allowance_s)

    def died(self, device: KnownDevice, now: GatewayTime) -> None:
        """Its broker has published its death, so there is nothing to wait for."""
        device.limits.expire(device.limits.fields, device.clock.at(now))
        if not device.settings.silence_is_off:
            _report(device, "was declared dead by the broker or its node", now.utc_s, now)

    def set_link(self, up: bool, now: GatewayTime) -> None:
        if up:
            self._listening_s = now.mono_s
            self._link_down, self.link_due_s = False, inf
            if self._outages.has(BROKER, _LINK):
                self._end_outage(BROKER, "recovered", now)
        elif not self._link_down:
            self._link_down, self.link_due_s = True, now.mono_s + LINK_GRACE_S

    def fire_link(self, now: GatewayTime) -> None:
        self.link_due_s = inf
        what = "the agent has no connection, so no sensor is being watched"
        self._outages.begin(BROKER, _LINK, what, now.utc_s - LINK_GRACE_S, now)

    def end_unwatched(self, how: Resolution, now: GatewayTime) -> None:
        """End each outage that concerns no device whose silence matters any more."""
        if self._outages.scopes:
            watched = {scope_of(d.source) for d in self._devices.values() if _is_witness(d)}
            for scope in sorted(self._outages.scopes - watched):
                if scope != BROKER or not (watched or self._outages.has(BROKER, _LINK)):
                    self._end_outage(scope, how, now)

    def forget(self, device: KnownDevice) -> None:
        self._waiting.pop(device.name, None)

    def check(self, device: KnownDevice, now: GatewayTime) -> float:
        """Report the device if it is past its allowance. Gives when to check again."""
        least_s = device.settings.silent_after or device.interval.least_allowance_s
        if now.mono_s < (due_s := device.interval.last_s + least_s):
            return due_s
        if now.mono_s < (due_s := self._due_s(device)):
            return due_s
        self._fire(device, now)
        return self._due_s(device)

    def _due_s(self, device: KnownDevice) -> float:
        interval = device.interval
        if not _is_watched(device):
            return inf
        start_s = max(interval.last_s, interval.excused_s, self.trusted_s)
        allowance_s = device.settings.silent_after or interval.allowance_s(
            device.may_send_only_changes
        )
        resumed_s = max(RESUMED_SHARE * allowance_s, min(allowance_s, MIN_ALLOWANCE_S))
        due_s = max(start_s + allowance_s, self._listening_s + resumed_s)
        return max(due_s, self._waiting.get(device.name, due_s))

    def _fire(self, device: KnownDevice, now: GatewayTime) -> None:
        """The device is past its allowance. Decide whose fault that is."""
        self.forget(device)
        interval, when = device.interval, device.clock.at(now)
        device.limits.await_reading(when)
        if self._is_cut_off(device):
            interval.excused_s = now.mono_s
        elif not interval.messages:
            what = f"is {'named in the site file' if device.named else 'expected'} but is not heard"
            _report(device, what, _last_heard_s(device, now), now)
        elif not (self._has_changed_id(device) or self._may_be_an_outage(device, now)):
            what = "has sent nothing"
            if interval.known and not (interval.irregular() or _rests(device)):
                what = f"usually reports every {duration(interval.usual_gap_s())} but {what}"
            _report(device, what, _last_heard_s(device, now), now)
        if self._is_cut_off(device):
            device.limits.expire(device.limits.fields, when)

    def _is_cut_off(self, device: KnownDevice) -> bool:
        scopes = self._outages.scopes
        return self._link_down or BROKER in scopes or scope_of(device.source) in scopes

    def _has_changed_id(self, device: KnownDevice) -> bool:
        if successor := successor_of(device, self._devices.values()):
            successor.interval.successor = device.changed = True
            device.interval.succeeded = is_passing(device)
        return device.interval.succeeded

    def _may_be_an_outage(self, device: KnownDevice, now: GatewayTime) -> bool:
        due_s = self._due_s(device)
        # A device that fell silent by itself leaves its neighbours still reporting afterwards.
        halfway_s = (max(device.interval.last_s, self.trusted_s, self._listening_s) + due_s) / 2
        if self._heard_s.get(device.source, -inf) >= halfway_s:
            return False
        may_wait = now.mono_s < due_s + MAX_WAIT_S
        if may_wait and now.mono_s < self._recheck_s:
            self._waiting[device.name] = self._recheck_s
            return True
        return self._ask_neighbours(device, halfway_s, may_wait, now)

    def _ask_neighbours(
        self, device: KnownDevice, quiet_s: float, may_wait: bool, now: GatewayTime
    ) -> bool:
        """Its source is quiet too. Blame the broker or the source if another device is overdue."""
        peers = [
            peer
            for peer in self._devices.values()
            if peer is not device
            and _is_witness(peer)
            and _is_watched(peer)
            and not peer.incidents.muted
        ]
        scopes = {scope_of(device.source): [peer for peer in peers if peer.source == device.source]}
        if max(self._heard_s.values(), default=-inf) < quiet_s:
            scopes = {BROKER: [peer for peer in peers if peer.source != device.source]} | scopes
        overdue_gaps = OVERDUE_GAPS if may_wait else LAST_LOOK_GAPS
        for scope, witnesses in scopes.items():
            if any(_gaps_missed(peer, now) > overdue_gaps for peer in witnesses):
                count = 1 + len(peers if scope == BROKER else witnesses)
                since_s = max(_last_heard_s(peer, now) for peer in [device, *witnesses])
                what = (
                    f"{'both' if count == 2 else f'all {count}'} devices have gone quiet together"
                )
                self._outages.begin(scope, "", what, since_s, now)
                device.interval.excused_s = now.mono_s
                return True
            if witnesses and may_wait:
                self._recheck_s = self._waiting[device.name] = now.mono_s + RECHECK_S
                return True
        return False

    def _end_outage(self, scope: str, how: Resolution, now: GatewayTime) -> None:
        if self._outages.end(scope, how, now):
            for device in self._devices.values():
                if scope in (BROKER, scope_of(device.source)):
                    device.interval.excused_s = now.mono_s


def _report(device: KnownDevice, what: str, since_s: float, now: GatewayTime) -> None:
    severity: Severity = "warning"
    if device.is_limited:
        severity, what = "critical", f"{what}, so its limits are not being checked"
    condition = Condition("silent", severity, what, since_s, [], [""])
    device.incidents.report(condition, device.clock.at(now))


def _is_watched(device: KnownDevice) -> bool:
    after_s = device.settings.silent_after
    if after_s is None:
        matters = device.established and not device.interval.succeeded
    else:
        matters = after_s > 0 and (device.named or device.interval.messages > 0)
    return matters and not device.incidents.find("silent")


def _is_witness(device: KnownDevice) -> bool:
    """Whether its silence says something about its source."""
    after_s, interval = device.settings.silent_after, device.interval
    if after_s is None:
        return device.established and interval.known and not _rests(device)
    return after_s > 0 and interval.messages > 0


def _rests(device: KnownDevice) -> bool:
    return device.may_send_only_changes and device.interval.rests()


def _gaps_missed(device: KnownDevice, now: GatewayTime) -> float:
    interval = device.interval
    usual_s = max(interval.longest_s) if interval.irregular() else interval.usual_gap_s()
    return (now.mono_s - interval.last_s) / max(usual_s, REPORT_S)


def _last_heard_s(device: KnownDevice, now: GatewayTime) -> float:
    """In UTC, even if the wall clock has since gone back."""
    return min(device.interval.last_utc_s, now.utc_s - (now.mono_s - device.interval.last_s))
