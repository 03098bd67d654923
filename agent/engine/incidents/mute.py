"""When a device is muted: by an operator for a while, or each week by `mute_during`."""

from math import inf

from agent.config.schedule import Schedule
from agent.engine.incidents.tracker import IncidentTracker
from agent.model.readings import GatewayTime


class Mute:
    def __init__(self, incidents: IncidentTracker) -> None:
        self.schedule: Schedule | None = None
        self.until: GatewayTime | None = None
        """On the gateway's clocks."""
        self.reason: str | None = None
        self.check_s = inf
        """When to look at the schedule again, in device time."""
        self._ended_s = inf
        """When the schedule ended, if it left an incident withheld."""
        self._incidents = incidents

    def restore(self, stored: tuple[float, float, str | None] | None, now: GatewayTime) -> None:
        """A mute runs on while the agent is stopped. A clock that went back cannot lengthen it."""
        if stored:
            left_s, until_s, reason = stored
            self.set(min(until_s - now.utc_s, left_s), reason, now)

    def stored(self, now: GatewayTime) -> tuple[float, float, str | None] | None:
        if self.until is None:
            return None
        left_s = self.until.mono_s - now.mono_s
        return left_s, now.utc_s + left_s, self.reason

    def set(self, duration_s: float, reason: str | None, now: GatewayTime) -> None:
        """A duration of 0 ends it. It takes effect at the next `follow`."""
        self.until, self.reason = None, None
        if duration_s > 0:
            self.until = GatewayTime(now.mono_s + duration_s, now.utc_s + duration_s)
            self.reason = reason

    def follow(self, when: GatewayTime, wait_s: float = 0.0) -> None:
        """`when` is in device time, so a buffered reading is muted as it would have been live.

        What `mute_during` has withheld waits up to `wait_s` longer, for a reading that may end it.
        """
        muted, self.check_s = self.until is not None, inf
        if self.schedule:
            muted = muted or self.schedule.holds(when.utc_s)
            self.check_s = when.mono_s + (self.schedule.next_check_s(when.utc_s) - when.utc_s)
            if muted or not self._incidents.withholds:
                self._ended_s = inf
            else:
                self._ended_s = min(self._ended_s, when.mono_s)
                if muted := when.mono_s < self._ended_s + wait_s:
                    self.check_s = min(self.check_s, self._ended_s + wait_s)
        if muted != self._incidents.muted:
            self._incidents.set_muted(muted, when)
