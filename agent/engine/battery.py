"""A low battery: one `limit` incident of severity `warning`, until the battery is sound again.

A weak battery reads higher in the warmth or after a rest, and lower again. So only a level like
that of a new battery ends the warning at once.
"""

from msgspec import Struct

from agent.engine.incidents import IncidentTracker, OpenIncident
from agent.model.clocks import DAY_S, HOUR_S, WEEK_S, DeviceTime
from agent.model.events import Culprit, Resolution
from agent.model.readings import Battery

SUBJECT = "\nbattery"
"""What the incident goes by. No field's name holds a line break."""
LOW_PERCENT = 10.0
SOUND_PERCENT = 30.0
NEW_PERCENT = 80.0
SOUND_S = HOUR_S
"""How long a battery that does not read as new must be sound for its warning to end."""
RELAPSED_S = 2 * DAY_S
"""The same for a battery that has seemed sound and was low again, as after each cold night."""
RELAPSE_WITHIN_S = WEEK_S
"""A battery that has been sound for longer than this, and is then low, has not relapsed."""


class BatteryState(Struct):
    """What one device's battery has said so far. It is stored as it is."""

    is_in_percent: bool = False
    """A level that may be in volts has been too high for that."""
    low_since: DeviceTime | None = None
    """When it was first low, until the warning ends."""
    sound_since: DeviceTime | None = None
    """When it was first sound after it was last low."""
    has_relapsed: bool = False

    def check(
        self, said: Battery, incidents: IncidentTracker, now: DeviceTime, may_open: bool
    ) -> None:
        """A battery that is low from the start is reported as soon as an incident `may_open`."""
        percent = said.percent
        if percent is not None and said.may_be_volts:
            self.is_in_percent |= percent >= SOUND_PERCENT
            percent = percent if self.is_in_percent else None
        is_drained = percent is not None and percent <= LOW_PERCENT
        if said.is_low or is_drained:
            since = self._note_low(now)
            if may_open:
                incidents.report(_warning(said.field, percent if is_drained else None, since), now)
        elif self.low_since and percent is not None and percent < SOUND_PERCENT:
            self._note_low(now)
        elif self.low_since:
            sound = self.sound_since = self.sound_since or now
            needed_s = RELAPSED_S if self.has_relapsed else SOUND_S
            if (percent or 0) >= NEW_PERCENT or now.device_s - sound.device_s >= needed_s:
                self.low_since = None
                values = {} if percent is None else {said.field: percent}
                incidents.clear("limit", SUBJECT, "recovered", now, values, sound)

    def end(
        self, incidents: IncidentTracker, how: Resolution, now: DeviceTime, cause: str | None = None
    ) -> None:
        """The battery is no longer watched."""
        self.low_since = self.sound_since = None
        if warning := incidents.find_unresolved("limit", SUBJECT):
            incidents.end([warning], how, now, cause)

    def _note_low(self, now: DeviceTime) -> DeviceTime:
        """The battery is not sound. Returns since when it has been low."""
        if self.sound_since:
            self.has_relapsed = now.device_s - self.sound_since.device_s < RELAPSE_WITHIN_S
        self.low_since, self.sound_since = self.low_since or now, None
        return self.low_since


def _warning(field: str, percent: float | None, since: DeviceTime) -> OpenIncident:
    what, culprit = "low battery", Culprit(field, None, None)
    if percent is not None:
        what, culprit = (
            f"{what} ({percent:.0f}%)",
            Culprit(field, percent, LOW_PERCENT, LOW_PERCENT),
        )
    return OpenIncident(
        "limit", "warning", what, since, [culprit], [SUBJECT], condition="low battery"
    )
