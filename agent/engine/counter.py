"""Counters, such as an energy meter's total: how one is recognised, and its rate.

The models learn a counter's rate in place of its ever-growing total. A limit on `NAME per hour`
checks the same rate, whether or not NAME has been recognised as a counter.
"""

from math import isfinite

from msgspec import Struct

from agent.model.clocks import DAY_S, HOUR_S, NEVER, DeviceTime, UtcSeconds

RISES_IN_CALIBRATION = 10
"""A field that rises this often during its calibration, and never falls, is a counter."""
RISES_LATER = 50
"""A field that stood still during its calibration needs this many rises, as it may be drifting."""
RISING_LATER_S = DAY_S
"""Such a field must also have risen for this long, which a cold room without cooling does not."""
RISES_BETWEEN_RESETS = 5
"""A field that falls again after fewer rises than this is a machine that switches on and off."""
BURST_SHARE = 0.25
"""Two values that are closer than this share of the usual gap come from a backlog. The time
between their arrivals says nothing of the time between their measurements."""
RESTING_READINGS = 10
"""A meter that restarts may say 0 for several readings. A counter that rests on the value that it
fell to has a rate of 0 only after this many."""
JITTER_S = 0.5
"""Where the usual gap is below this, single gaps are mostly noise, and the usual one is used."""


class Fall(Struct, frozen=True, gc=False):
    """A counter is below a total that it had. It was reset, or its meter has yet to recall that."""

    total: float
    resting: int = 0
    """The readings in which it has rested where it fell to. RESTING_READINGS once it has risen."""


class Total(Struct, gc=False):
    """A counter's latest value, from which its next rate is measured."""

    value: float
    time: DeviceTime
    gap_s: float = 0.0
    """The time since the last total. Across a step of a clock it is 0, which gives no rate."""
    fall: Fall | None = None

    def follow(self, before: "Total | None") -> bool:
        """Keep track of a fall. Returns whether the step from `before` is something consumed.

        It is not if the counter falls, rests where it fell to, or jumps back towards its total.
        A jump is a step that covers over half of the way, since a meter may recall an older total.
        """
        if before is None:
            # The meter may be restarting just now, from a total that is not known.
            self.fall = None if self.value else Fall(0.0)
            return False
        rise, fall = self.value - before.value, before.fall
        if rise < 0:
            self.fall = Fall(max(before.value, fall.total if fall else 0.0))
            return False
        if fall is None:
            return True
        if not rise:
            self.fall = Fall(fall.total, fall.resting + 1)
            return fall.resting >= RESTING_READINGS
        if self.value < fall.total:
            self.fall = Fall(fall.total, RESTING_READINGS)
        return rise <= (fall.total - before.value) / 2

    def rate_until(self, later: "Total", usual_gap_s: float) -> float | None:
        """The rise an hour up to a later total, or None across a burst.

        `usual_gap_s` is 0 if the field's values so far have all been part of one report.
        """
        rise, gap_s = later.value - self.value, later.gap_s
        if gap_s <= 0 or not usual_gap_s:
            return None
        if usual_gap_s < JITTER_S and gap_s < 4 * JITTER_S:
            gap_s = usual_gap_s
        rate = rise / gap_s * HOUR_S
        return rate if gap_s >= BURST_SHARE * usual_gap_s and isfinite(rate) else None


class Counter(Struct, gc=False):
    """The evidence that a field is a counter: so far it has only risen, or been reset."""

    readings: int = 0
    rises: int = 0
    rises_since_fall: int = RISES_BETWEEN_RESETS
    first_rise_s: UtcSeconds = NEVER
    has_slipped: bool = False
    """The field has had its one small fall, as a meter does that loses power. A second one before
    it is confirmed shows that it is no counter."""
    is_confirmed: bool = False
    """The field is taken for a counter for good, and only its rate is modelled. Before that, both
    its level and its rate are, so that neither model is late when it turns out to be wanted."""

    def update(self, before: float, value: float, time_s: UtcSeconds) -> bool:
        """Count the next value. Returns whether the field can still be a counter."""
        self.readings += 1
        if value > before:
            self.rises += 1
            self.rises_since_fall += 1
            self.first_rise_s = min(self.first_rise_s, time_s)
        elif value < before:
            if not self._may_fall(is_reset=value < before / 2):
                return False
            self.rises_since_fall = 0
        return value >= 0

    def is_likely(self, time_s: UtcSeconds, calibration_readings: int) -> bool:
        """Whether the field has risen enough for its rate to be modelled."""
        if self.is_confirmed:
            return True
        if self.readings <= calibration_readings:
            return self.rises >= RISES_IN_CALIBRATION
        return self.rises >= RISES_LATER and time_s - self.first_rise_s >= RISING_LATER_S

    def _may_fall(self, *, is_reset: bool) -> bool:
        has_risen = self.rises_since_fall >= RISES_BETWEEN_RESETS
        if self.is_confirmed:
            return is_reset or has_risen
        if is_reset:
            return has_risen
        # A meter that loses power goes back to the total that it last saved.
        is_first, self.has_slipped = not self.has_slipped, True
        return is_first and self.rises_since_fall >= RISES_LATER
