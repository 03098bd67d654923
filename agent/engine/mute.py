"""When a device is muted: by an operator for a while, or at set times by `mute_during`."""

from msgspec import Struct

from agent.config.schedule import Schedule
from agent.engine.incidents import ActiveMute, IncidentTracker
from agent.model.clocks import NEVER, DeviceSeconds, DeviceTime, GatewayTime, UtcSeconds

SCHEDULED = "mute_during in the site file"
"""The reason that is given for a mute which no operator set."""


class StoredMute(Struct):
    left_s: float
    until_s: UtcSeconds
    reason: str | None
    silences_alarms: bool = False
    """Format 2 did not keep how a mute named its device, so such a mute leaves alarms on."""

    @property
    def active(self) -> ActiveMute:
        return ActiveMute(self.reason, self.silences_alarms)


class Mute:
    """Decides which mutes are in force on the device, and tells its tracker."""

    def __init__(
        self, incidents: IncidentTracker, stored: StoredMute | None, now: GatewayTime
    ) -> None:
        self.schedule: Schedule | None = None
        self.by_schedule = ActiveMute(SCHEDULED)
        self.until: GatewayTime | None = None
        """When the operator's mute ends, or None if there is none."""
        self.by_operator = ActiveMute()
        self.due_s: DeviceSeconds = NEVER
        """When `update` must next be called, because the schedule may have begun or ended."""
        self._schedule_ended_s: DeviceSeconds = NEVER
        """When the scheduled mute ended, if an incident was still withheld then."""
        self._incidents = incidents
        if stored:
            # A mute runs on while the agent is stopped. A clock that went back cannot lengthen it.
            self.set(min(stored.until_s - now.utc_s, stored.left_s), stored.active, now)

    @property
    def version(self) -> object:
        """A value that differs when the operator's mute does. It is None if there is none."""
        return (self.until, self.by_operator) if self.until else None

    def stored(self, now: GatewayTime) -> StoredMute | None:
        if self.until is None:
            return None
        left_s = self.until.mono_s - now.mono_s
        return StoredMute(left_s, now.utc_s + left_s, *self.by_operator)

    def set(self, duration_s: float, mute: ActiveMute, now: GatewayTime) -> None:
        """Begin an operator's mute, or with a duration of 0 end it, from the next `update` on."""
        self.until, self.by_operator = None, mute
        if duration_s > 0:
            self.until = GatewayTime(now.mono_s + duration_s, now.utc_s + duration_s)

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
        mutes, self.due_s = [self.by_operator] if self.until else [], NEVER
        if self.schedule:
            holds = self.schedule.holds(when.utc_s)
            self.due_s = when.device_s + (self.schedule.next_check_s(when.utc_s) - when.utc_s)
            if holds or mutes or not self._incidents.withholds:
                self._schedule_ended_s = NEVER
            else:
                ended_s = self._schedule_ended_s = min(self._schedule_ended_s, when.device_s)
                if holds := when.device_s < ended_s + wait_s:
                    self.due_s = min(self.due_s, ended_s + wait_s)
            if holds:
                mutes.append(self.by_schedule)
        self._incidents.set_mutes(mutes, when)
