"""`silent` incidents: when a device is overdue, and whether that is its own fault.

A device that is past its allowance may have a new id, or be one of many that an outage of its
source or of the broker has cut off. Only otherwise does it get an incident of its own.
"""

from collections.abc import Mapping
from datetime import tzinfo

from agent.engine.admission import follows, is_passing
from agent.engine.cadence import MIN_ALLOWANCE_S, REPORT_S
from agent.engine.debounce import ROUNDING_S
from agent.engine.device import MAX_WAIT_S, OVERDUE_GAPS, Device
from agent.engine.incidents import OpenIncident
from agent.engine.outages import Outages
from agent.engine.output import Output
from agent.model.clocks import LONG_AGO, NEVER, DeviceTime, GatewayTime, MonotonicSeconds
from agent.model.events import BROKER_SCOPE, Resolution, Severity, source_scope
from agent.model.text import duration

LAST_LOOK_GAPS = 1.1
"""When an incident has waited for MAX_WAIT_S, a neighbour that has missed this many of its gaps
already counts as overdue."""
RECHECK_S = 30.0
"""How often a waiting incident looks again whether its device's neighbours are overdue too."""
UNREAD_S = 60.0
"""A device whose messages cannot be read has this long to send the birth that explains them."""
RESUMED_SHARE = 1 / 3
"""After a restart or a brief lost link, a device has at least this share of its allowance left."""


class Silence:
    """Checks each device against its allowance of silence, when its deadline comes.

    Memory: a time for each device whose incident is waiting to see if there is an outage.
    """

    def __init__(
        self, devices: Mapping[str, Device], output: Output, zone: tzinfo, now: GatewayTime
    ) -> None:
        self.outages = Outages(output, zone, now, self._excuse)
        self._devices = devices
        self._recheck_s: MonotonicSeconds = LONG_AGO
        """Until this time, waiting incidents share the last look at their neighbours."""
        self._waiting: dict[str, MonotonicSeconds] = {}
        """The devices whose incident is waiting, each with when to look again."""

    def is_unheard(self, device: Device) -> bool:
        return not device.liveness.messages or self.outages.cuts_off(device.source)

    def earliest_s(self, device: Device) -> MonotonicSeconds:
        """A time before which the device cannot be overdue."""
        liveness = device.liveness
        return liveness.last_s + (device.settings.silent_after or liveness.least_allowance_s())

    def check(self, device: Device, now: GatewayTime) -> MonotonicSeconds:
        """Report the device if it is past its allowance. Returns when to check it again."""
        if device.session and (due_s := device.session.unread_s + UNREAD_S) < NEVER:
            if now.mono_s >= due_s and _is_watched(device):
                what = "sends data that cannot be read until its next birth message"
                _report(device, what, device.clock.at(now.moved_to(due_s - UNREAD_S)), now)
            return due_s if now.mono_s < due_s else NEVER
        if now.mono_s < (due_s := self.earliest_s(device)):
            return due_s
        if now.mono_s < (due_s := self._due_s(device)):
            return due_s
        self._report_overdue(device, now)
        return self._due_s(device)

    def report_death(self, device: Device, now: GatewayTime) -> None:
        """The broker has published the device's death, so there is nothing to wait for."""
        when = device.clock.at(now)
        device.limits.expire(device.limits.fields, when)
        device.aggregates.expire(device.fields.known, device.clock.dated_at(now))
        if not device.settings.silence_is_off:
            _report(device, "was declared dead by the broker or its node", when, now)

    def retire_former_ids(self, device: Device, now: GatewayTime) -> None:
        """Note whether the device has followed another id, which then need not stay silent."""
        began_s = device.liveness.run_s
        for other in self._devices.values():
            if other.liveness.last_s < began_s and follows(device, other):
                device.liveness.has_predecessor = True
                if other.incidents.find("silent"):
                    _retire(other, now)

    def end_unwatched(self, how: Resolution, now: GatewayTime) -> None:
        """End each outage that no longer concerns any device whose silence matters."""
        outages = self.outages
        if outages.trackers:
            watched = {source_scope(d.source) for d in self._devices.values() if _is_witness(d)}
            for scope in sorted(outages.trackers.keys() - watched):
                if scope != BROKER_SCOPE or not (watched or outages.has_link_incident):
                    outages.end(scope, how, now)

    def forget(self, device: Device) -> None:
        self._waiting.pop(device.name, None)

    def _due_s(self, device: Device) -> MonotonicSeconds:
        """When the device will be overdue."""
        liveness, due_s = device.liveness, MonotonicSeconds(NEVER)
        if _is_watched(device):
            start_s = max(liveness.last_s, liveness.excused_s, self.outages.dropped_s)
            allowance_s = device.allowance_s()
            resumed_s = max(RESUMED_SHARE * allowance_s, min(allowance_s, MIN_ALLOWANCE_S))
            due_s = max(start_s + allowance_s, self.outages.connected_s + resumed_s)
        return max(due_s, self._waiting.get(device.name, due_s))

    def _report_overdue(self, device: Device, now: GatewayTime) -> None:
        """The device is past its allowance. Decide whose fault that is, and report it."""
        self.forget(device)
        liveness, when = device.liveness, device.clock.at(now)
        device.limits.await_reading(when)
        if self.outages.cuts_off(device.source):
            liveness.excused_s = now.mono_s
        elif not liveness.messages:
            expected = "named in the site file" if device.is_named else "expected"
            _report(device, f"is {expected} but is not heard", _last_heard(device, now), now)
        elif not (self._may_have_changed_id(device, now) or self._may_be_an_outage(device, now)):
            what, cadence = "has sent nothing", liveness.cadence
            if liveness.is_known and not (cadence.is_irregular() or _lacks_heartbeat(device)):
                what = f"usually reports every {duration(cadence.usual_s())} but {what}"
            _report(device, what, _last_heard(device, now), now)
        if self.outages.cuts_off(device.source):
            device.limits.expire(device.limits.fields, when)

    def _may_have_changed_id(self, device: Device, now: GatewayTime) -> bool:
        """Whether the device goes on under a new id, or is one of a series and may yet do so."""
        liveness, others = device.liveness, self._devices.values()
        self.retire_former_ids(device, now)
        if successor := next((other for other in others if follows(other, device)), None):
            successor.liveness.has_predecessor = True
            _retire(device, now)
            return liveness.has_successor
        until_s = self._due_s(device) + MAX_WAIT_S
        if liveness.has_predecessor and is_passing(device) and now.mono_s < until_s:
            self._waiting[device.name] = until_s
            return True
        return False

    def _may_be_an_outage(self, device: Device, now: GatewayTime) -> bool:
        """Whether the silence is part of an outage, or must wait until that is known."""
        start_s, due_s = max(device.liveness.last_s, self.outages.trusted_s), self._due_s(device)
        # A device that fell silent by itself leaves its neighbours still reporting afterwards.
        halfway_s = start_s + (due_s - start_s) / 2
        if self.outages.heard_s.get(device.source, LONG_AGO) >= halfway_s:
            return False
        may_wait = now.mono_s < due_s + MAX_WAIT_S
        if may_wait and now.mono_s < self._recheck_s:
            self._waiting[device.name] = self._recheck_s
            return True
        return self._ask_neighbours(device, halfway_s, may_wait, now)

    def _ask_neighbours(
        self, device: Device, quiet_s: MonotonicSeconds, may_wait: bool, now: GatewayTime
    ) -> bool:
        """The device's whole source has been quiet since `quiet_s`. Is another device overdue?

        If so, this begins an outage. If one may soon be, the incident waits. Both return True.
        """
        others = [
            each
            for each in self._devices.values()
            if each is not device
            and _is_witness(each)
            and _is_watched(each)
            and not each.incidents.muted
        ]
        scopes = {source_scope(device.source): [d for d in others if d.source == device.source]}
        if max(self.outages.heard_s.values(), default=LONG_AGO) < quiet_s:
            scopes = {BROKER_SCOPE: [d for d in others if d.source != device.source]} | scopes
        overdue_gaps = OVERDUE_GAPS if may_wait else LAST_LOOK_GAPS
        for scope, witnesses in scopes.items():
            if any(_gaps_missed(each, now) > overdue_gaps for each in witnesses):
                count = 1 + len(others if scope == BROKER_SCOPE else witnesses)
                together_s = min(d.clock.at(now).device_s - d.heard_s for d in [device, *witnesses])
                who = "both" if count == 2 else f"all {count}"
                self.outages.begin(
                    scope, f"{who} devices have gone quiet together", together_s, now
                )
                device.liveness.excused_s = now.mono_s
                return True
            if witnesses and may_wait:
                self._recheck_s = self._waiting[device.name] = now.mono_s + RECHECK_S
                return True
        return False

    def _excuse(self, scope: str, now: GatewayTime) -> None:
        """An outage has ended, so each device that it cut off has its whole allowance again."""
        for device in self._devices.values():
            if scope in (BROKER_SCOPE, source_scope(device.source)):
                device.liveness.excused_s = now.mono_s


def _report(device: Device, what: str, since: DeviceTime, now: GatewayTime) -> None:
    severity: Severity = "warning"
    if device.has_limit:
        severity = device.limits.severity(device.limited_fields)
        what = f"{what}, so its limits are not being checked"
    fault = OpenIncident("silent", severity, what, since, [], [""])
    device.incidents.report(fault, device.clock.at(now))


def _retire(device: Device, now: GatewayTime) -> None:
    """The device goes on under another id. It is still missed if the site relies on it."""
    when, cause = device.clock.at(now), "the sensor goes on under a new id"
    device.battery.end(device.incidents, "retired", when, cause)
    device.liveness.has_successor = is_passing(device)
    if device.liveness.has_successor:
        device.incidents.end(device.incidents.of_kind("silent"), "retired", when, cause)


def _is_watched(device: Device) -> bool:
    """Whether the device's silence would open an incident that is not open already."""
    after_s = device.settings.silent_after
    if after_s is None:
        matters = device.is_established and not device.liveness.has_successor
    else:
        matters = after_s > 0 and (device.is_named or device.liveness.messages > 0)
    return matters and not device.incidents.find("silent")


def _is_witness(device: Device) -> bool:
    """Whether the device reports so reliably that its silence says something of its source."""
    after_s, liveness = device.settings.silent_after, device.liveness
    if after_s is None:
        return device.is_established and liveness.is_known and not _lacks_heartbeat(device)
    return after_s > 0 and liveness.messages > 0


def _lacks_heartbeat(device: Device) -> bool:
    if device.is_alive_until_death:
        return True
    return device.may_send_only_changes and device.liveness.lacks_heartbeat()


def _gaps_missed(device: Device, now: GatewayTime) -> float:
    """The device's silence so far in usual gaps or, if those are irregular, in longest gaps."""
    cadence = device.liveness.cadence
    gap_s = cadence.longest_s if cadence.is_irregular() else cadence.usual_s()
    return (now.mono_s - device.liveness.last_s) / max(gap_s, REPORT_S)


def _last_heard(device: Device, now: GatewayTime) -> DeviceTime:
    """When the device was last heard. This is in the past even if the wall clock was set back."""
    by_our_clock = device.clock.at(now).moved_to(device.heard_s)
    return DeviceTime(
        device.heard_s, min(device.liveness.last_utc_s, by_our_clock.utc_s + ROUNDING_S)
    )
