"""`silent` incidents. When the broker or a whole source goes quiet, that is one incident."""

from collections.abc import Mapping
from math import inf

from agent.core.device import Device
from agent.core.event_buffer import EventBuffer
from agent.core.incidents import sentences
from agent.core.incidents.tracker import IncidentTracker, OpenIncident
from agent.core.liveness.admission import heir_of, passing
from agent.core.liveness.interval import BEAT_S, MIN_ALLOWANCE_S
from agent.core.records import SITE_KEY, SiteRecord
from agent.model.events import Incident, Resolution
from agent.model.readings import Stamp

BROKER = "(local broker)"
LINK_GRACE_S = 60.0
OVERDUE_GAPS = 1.5
LAST_LOOK_GAPS = 1.1
"""Enough to be overdue when there is no more time to wait."""
RECHECK_S = 30.0
MAX_WAIT_S = 900.0
"""How long a silent device's incident may wait to see whether slower devices are silent too."""
RESUMED_SHARE = 1 / 3
"""Of its allowance, a device has this much left at least after a restart or a brief lost link."""
SAVE_QUIET_S = 3600.0
_LINK = "link"


class Silence:
    """Memory: a time and a ledger for each source."""

    def __init__(
        self, devices: Mapping[str, Device], outlet: EventBuffer, record: SiteRecord, now: Stamp
    ) -> None:
        self.trusted_s = -inf
        """Before this the agent dropped messages, so silence proves nothing."""
        self._listening_s = now.mono_s
        self._save_quiet_s = now.mono_s + SAVE_QUIET_S
        self.link_due_s = inf
        self._link_down: Stamp | None = None
        self._devices = devices
        self._outlet = outlet
        self._heard_s: dict[str, float] = {}
        self._recheck_s = -inf
        self._waiting: dict[str, float] = {}
        """The devices whose incident is waiting, each with when to look again."""
        self._outages = {
            scope: IncidentTracker(scope, SITE_KEY, outlet, cases)
            for scope, cases in record.cases.items()
        }

    def record(self) -> SiteRecord:
        return SiteRecord({scope: ledger.cases for scope, ledger in self._outages.items()})

    def open_incidents(self) -> list[Incident]:
        return [found for ledger in self._outages.values() for found in ledger.open_incidents()]

    def heard(self, device: Device, now: Stamp) -> float:
        """Gives a time no later than the device's `due_s`, which costs much more to work out."""
        device.rhythm.hear(now, max(self.trusted_s, self._listening_s))
        if now.mono_s > self._save_quiet_s:
            self._save_quiet(now)
        self._heard_s[device.source] = now.mono_s
        if self._outages:
            self._end_outage(BROKER, "recovered", now)
            self._end_outage(_scope(device.source), "recovered", now)
        if device.ledger.cases:
            device.ledger.clear("silent", "", "recovered", now.utc_s)
        return now.mono_s + (device.settings.silent_after or MIN_ALLOWANCE_S)

    def set_link(self, up: bool, now: Stamp) -> None:
        if up:
            self._listening_s = now.mono_s
            self._link_down, self.link_due_s = None, inf
            if BROKER in self._outages and self._outages[BROKER].holds("silent", _LINK):
                self._end_outage(BROKER, "recovered", now)
        elif self._link_down is None:
            self._link_down, self.link_due_s = now, now.mono_s + LINK_GRACE_S

    def fire_link(self, now: Stamp) -> None:
        self.link_due_s = inf
        if BROKER not in self._outages:
            what = "the agent has no connection, so no sensor is being watched"
            self._begin_outage(BROKER, _LINK, what, now.utc_s - LINK_GRACE_S, now)

    def keep_sources(self, sources: set[str], now: Stamp) -> None:
        """Forget the outages of sources that the site file no longer has."""
        for scope in sorted(self._outages.keys() - {BROKER, *map(_scope, sources)}):
            self._end_outage(scope, "reconfigured", now)

    def forget(self, device: Device) -> None:
        self._waiting.pop(device.name, None)

    def due_s(self, device: Device) -> float:
        after_s, rhythm = device.settings.silent_after, device.rhythm
        if not _watched(device):
            return inf
        start_s = max(rhythm.last_s, rhythm.excused_s, self.trusted_s)
        allowance_s = after_s or rhythm.allowance_s()
        resumed_s = max(RESUMED_SHARE * allowance_s, min(allowance_s, MIN_ALLOWANCE_S))
        due_s = max(start_s + allowance_s, self._listening_s + resumed_s)
        return max(due_s, self._waiting.get(device.name, due_s))

    def fire(self, device: Device, now: Stamp) -> None:
        """The device is past its allowance. Decide whose fault that is."""
        self.forget(device)
        rhythm, source = device.rhythm, _scope(device.source)
        if self._link_down or BROKER in self._outages or source in self._outages:
            rhythm.excused_s = now.mono_s
            return
        if heir := heir_of(device, self._devices.values()):
            heir.rhythm.heir = device.changed = True
            if passing(device):
                rhythm.succeeded = True
                return
        due_s = self.due_s(device)
        # A device that fell silent by itself leaves its neighbours still reporting afterwards.
        halfway_s = (max(rhythm.last_s, self.trusted_s, self._listening_s) + due_s) / 2
        if self._heard_s.get(device.source, -inf) < halfway_s:
            may_wait = now.mono_s < due_s + MAX_WAIT_S
            if may_wait and now.mono_s < self._recheck_s:
                self._waiting[device.name] = self._recheck_s
                return
            if self._blame_more_than(device, halfway_s, may_wait, now):
                return
        usual_s = None if rhythm.irregular() or not rhythm.gaps_s else rhythm.usual_gap_s()
        case = OpenIncident(
            "silent", "warning", sentences.silent(usual_s), _last(device, now), [], [""]
        )
        device.ledger.open(case, now.utc_s)

    def _blame_more_than(self, device: Device, quiet_s: float, may_wait: bool, now: Stamp) -> bool:
        """Its source is quiet too. Blame the broker or the source if another device is overdue."""
        others = [other for other in self._devices.values() if other is not device]
        peers = [peer for peer in others if _watched(peer) and not peer.ledger.muted]
        scopes = {_scope(device.source): [peer for peer in peers if peer.source == device.source]}
        if max(self._heard_s.values(), default=-inf) < quiet_s:
            scopes = {BROKER: [peer for peer in peers if peer.source != device.source]} | scopes
        overdue_gaps = OVERDUE_GAPS if may_wait else LAST_LOOK_GAPS
        for scope, witnesses in scopes.items():
            if any(_gaps_missed(peer, now) > overdue_gaps for peer in witnesses):
                count = 1 + len(peers if scope == BROKER else witnesses)
                since_s = max(_last(peer, now) for peer in [device, *witnesses])
                self._begin_outage(scope, "", sentences.all_quiet(count), since_s, now)
                device.rhythm.excused_s = now.mono_s
                return True
            if witnesses and may_wait:
                self._recheck_s = self._waiting[device.name] = now.mono_s + RECHECK_S
                return True
        return False

    def _save_quiet(self, now: Stamp) -> None:
        """Only a changed device is stored, and the silence so far must outlast a nightly reboot."""
        self._save_quiet_s = now.mono_s + SAVE_QUIET_S
        for device in self._devices.values():
            if _watched(device) and _gaps_missed(device, now) > OVERDUE_GAPS:
                device.changed = True

    def _begin_outage(self, scope: str, cause: str, what: str, since_s: float, now: Stamp) -> None:
        ledger = self._outages[scope] = IncidentTracker(scope, SITE_KEY, self._outlet, [])
        ledger.open(OpenIncident("silent", "critical", what, since_s, [], [cause]), now.utc_s)

    def _end_outage(self, scope: str, how: Resolution, now: Stamp) -> None:
        if ledger := self._outages.pop(scope, None):
            ledger.clear_all(("silent",), how, now.utc_s)
            for device in self._devices.values():
                if scope in (BROKER, _scope(device.source)):
                    device.rhythm.excused_s = now.mono_s


def _scope(source: str) -> str:
    return f"(source {source})"


def _watched(device: Device) -> bool:
    after_s = device.settings.silent_after
    if after_s is None:
        known = device.established and device.rhythm.known and not device.rhythm.succeeded
    else:
        known = after_s > 0 and device.rhythm.messages > 0
    return known and not device.ledger.holds("silent")


def _gaps_missed(device: Device, now: Stamp) -> float:
    rhythm = device.rhythm
    usual_s = max(rhythm.longest_s) if rhythm.irregular() else rhythm.usual_gap_s()
    return (now.mono_s - rhythm.last_s) / max(usual_s, BEAT_S)


def _last(device: Device, now: Stamp) -> float:
    """When it was last heard, in UTC, even if the wall clock has since gone back."""
    return min(device.rhythm.last_utc_s, now.utc_s - (now.mono_s - device.rhythm.last_s))
