"""Whether the agent can hear its sensors at all.

An outage is one `silent` incident for the local broker or for a whole source, in place of one for
each device. Its *scope* is the name that it goes under, where other incidents name their device.
"""

from collections.abc import Callable
from datetime import tzinfo

from agent.engine.incidents import IncidentTracker, OpenIncident
from agent.engine.output import Output
from agent.engine.stored import OUTAGES, StoredOutages
from agent.engine.wording import Wording
from agent.model.clocks import (
    LONG_AGO,
    NEVER,
    DeviceSeconds,
    DeviceTime,
    GatewayTime,
    MonotonicSeconds,
)
from agent.model.events import BROKER_SCOPE, Incident, Resolution, source_scope

LINK_GRACE_S = 60.0
"""How long the link to the local broker may be down before that is an incident."""
_LINK = "link"
"""The subject of the broker's incident when the link is down. When it is only quiet, it is ""."""


class Outages:
    """Follows the link to the local broker and each source, and holds their open incidents.

    Memory: a time for each source, and a tracker for each outage.
    """

    def __init__(
        self,
        output: Output,
        zone: tzinfo,
        now: GatewayTime,
        on_end: Callable[[str, GatewayTime], None],
    ) -> None:
        """`on_end` is called with the scope of each outage that ends."""
        self.zone = zone
        self.trackers: dict[str, IncidentTracker] = {}
        """The tracker of each outage, by its scope."""
        self.heard_s: dict[str, MonotonicSeconds] = {}
        """When each source last had a message."""
        self.connected_s = now.mono_s
        """When the agent started, or last connected to the local broker."""
        self.dropped_s: MonotonicSeconds = LONG_AGO
        """When the agent last dropped or held back messages. Silence before it proves nothing."""
        self.trusted_s = now.mono_s
        """The later of those two: since then, the agent has missed nothing by its own fault."""
        self.link_due_s: MonotonicSeconds = NEVER
        """When the lost link becomes an incident."""
        self.is_link_down = False
        self._output = output
        self._on_end = on_end

    def restore(self, stored: StoredOutages, now: GatewayTime) -> None:
        stopped_s = max(now.utc_s - stored.saved.utc_s, 0.0)
        shift_s = now.mono_s - stored.saved.mono_s - stopped_s
        for scope, incidents in stored.incidents.items():
            for each in incidents:
                each.since = DeviceTime(each.since.device_s + shift_s, each.since.utc_s)
            self._add_tracker(scope, incidents)

    def stored(self, now: GatewayTime) -> StoredOutages:
        return StoredOutages(now, {scope: each.current for scope, each in self.trackers.items()})

    def open_incidents(self, now: GatewayTime) -> list[Incident]:
        trackers = self.trackers.values()
        return [each for tracker in trackers for each in tracker.open_incidents(_for_tracker(now))]

    @property
    def has_link_incident(self) -> bool:
        tracker = self.trackers.get(BROKER_SCOPE)
        return tracker is not None and tracker.find("silent", _LINK) is not None

    def cuts_off(self, source: str) -> bool:
        """Whether the devices of this source cannot be heard now."""
        scopes = self.trackers
        return self.is_link_down or BROKER_SCOPE in scopes or source_scope(source) in scopes

    def mark_heard(self, source: str, former_source: str, now: GatewayTime) -> None:
        """A device has been heard on this source, which ends the outages that it was part of."""
        self.heard_s[source] = now.mono_s
        if self.trackers:
            for scope in (BROKER_SCOPE, source_scope(former_source), source_scope(source)):
                self.end(scope, "recovered", now)

    def note_loss(self, now_s: MonotonicSeconds) -> None:
        self.dropped_s, self.trusted_s = max(self.dropped_s, now_s), max(self.trusted_s, now_s)

    def set_link(self, up: bool, now: GatewayTime) -> None:
        if up:
            self.connected_s, self.trusted_s = now.mono_s, max(self.trusted_s, now.mono_s)
            self.is_link_down, self.link_due_s = False, NEVER
            if self.has_link_incident:
                self.end(BROKER_SCOPE, "recovered", now)
        elif not self.is_link_down:
            self.is_link_down, self.link_due_s = True, now.mono_s + LINK_GRACE_S

    def report_link(self, now: GatewayTime) -> None:
        """The link has been down for LINK_GRACE_S."""
        self.link_due_s = NEVER
        what = "the agent has no connection, so no sensor is being watched"
        self.begin(BROKER_SCOPE, what, LINK_GRACE_S, now, _LINK)

    def begin(
        self, scope: str, what: str, quiet_s: float, now: GatewayTime, subject: str = ""
    ) -> None:
        """Nothing of this scope has been heard for `quiet_s`."""
        if scope not in self.trackers:
            since = _for_tracker(now.moved_to(now.mono_s - quiet_s))
            fault = OpenIncident("silent", "critical", what, since, [], [subject])
            self._add_tracker(scope, []).report(fault, _for_tracker(now))

    def end(self, scope: str, how: Resolution, now: GatewayTime) -> None:
        if tracker := self.trackers.pop(scope, None):
            tracker.end(tracker.current, how, _for_tracker(now))
            self._on_end(scope, now)

    def _add_tracker(self, scope: str, incidents: list[OpenIncident]) -> IncidentTracker:
        wording = Wording(scope, zone=self.zone)
        self.trackers[scope] = IncidentTracker(wording, OUTAGES, self._output, incidents)
        return self.trackers[scope]


def _for_tracker(now: GatewayTime) -> DeviceTime:
    """An outage has no readings to tell time by, so its device time is the monotonic time."""
    return DeviceTime(DeviceSeconds(now.mono_s), now.utc_s)
