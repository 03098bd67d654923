"""When a device is muted: by an operator for a while, or each week by `mute_during`."""

from msgspec import Struct

from agent.config.schedule import Schedule
from agent.engine.incidents import IncidentTracker
from agent.model.clocks import NEVER, DeviceSeconds, DeviceTime, GatewayTime, UtcSeconds

SCHEDULED = "mute_during in the site file"
"""The reason that is given for a mute which no operator set."""


class StoredMute(Struct):
    left_s: float
    until_s: UtcSeconds
    reason: str | None


class Mute:
    """Decides whether the device is muted, and tells its tracker."""

    def __init__(
        self, incidents: IncidentTracker, stored: StoredMute | None, now: GatewayTime
    ) -> None:
        self.schedule: Schedule | None = None
        self.until: GatewayTime | None = None
        """When the operator's mute ends, or None if there is none."""
        self.reason: str | None = None
        self.due_s: DeviceSeconds = NEVER
        """When `update` must next be called, because the schedule may have begun or ended."""
        self._schedule_ended_s: DeviceSeconds = NEVER
        """When the scheduled mute ended, if an incident was still withheld then."""
        self._incidents = incidents
        if stored:
            # A mute runs on while the agent is stopped. A clock that went back cannot lengthen it.
            self.set(min(stored.until_s - now.utc_s, stored.left_s), stored.reason, now)

    def stored(self, now: GatewayTime) -> StoredMute | None:
        if self.until is None:
            return None
        left_s = self.until.mono_s - now.mono_s
        return StoredMute(left_s, now.utc_s + left_s, self.reason)

    def set(self, duration_s: float, reason: str | None, now: GatewayTime) -> None:
        """Begin an operator's mute, or with a duration of 0 end it, from the next `update` on."""
        self.until, self.reason = None, None
        if duration_s > 0:
            self.until = GatewayTime(now.mono_s + duration_s, now.utc_s + duration_s)
            self.reason = reason

    def follow_clock(self, now: GatewayTime) -> None:
        """The wall clock has been set. The mute ends when either clock says that it is over."""
        if self.until:
            left_s = min(self.until.mono_s - now.mono_s, self.until.utc_s - now.utc_s)
            self.until = GatewayTime(now.mono_s + left_s, now.utc_s + left_s)

    def update(self, when: DeviceTime, wait_s: float = 0.0) -> None:
        """Mute or unmute the device. `mute_during` goes by the time of a buffered reading.

        If `mute_during` has ended with an incident withheld, the mute lasts up to `wait_s` longer,
        so that the next reading can show that the fault is over.
        """
        muted, self.due_s = self.until is not None, NEVER
        if self.schedule:
            muted = muted or self.schedule.holds(when.utc_s)
            self.due_s = when.device_s + (self.schedule.next_check_s(when.utc_s) - when.utc_s)
            if muted or not self._incidents.withholds:
                self._schedule_ended_s = NEVER
            else:
                ended_s = self._schedule_ended_s = min(self._schedule_ended_s, when.device_s)
                if muted := when.device_s < ended_s + wait_s:
                    self.due_s = min(self.due_s, ended_s + wait_s)
        self._incidents.mute_reason = self.reason if self.until else SCHEDULED if muted else None
        if muted != self._incidents.muted:
            self._incidents.set_muted(muted, when)
