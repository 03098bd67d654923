"""Tells a counter from a measurement by its values alone, and turns it into a rate."""

from math import inf, isfinite

from msgspec import Struct

from agent.engine.stored import copy_as
from agent.engine.stored.models import StoredCounter

RISES_IN_CALIBRATION = 10
RISES_LATER = 50
"""A field that stood still while it was calibrated needs more: it may be drifting instead."""
RISING_LATER_S = 86400.0
"""And it must have risen for this long, which a cold room that has lost its cooling does not."""
RISES_BETWEEN_RESETS = 5
"""Fewer is a machine that switches on and off."""
RATE_SUFFIX = " per hour"
BURST_SHARE = 0.25
"""Readings this much closer than usual are a backlog, and their spacing says nothing."""
JITTER_S = 0.5
"""Below this spacing, arrival times are mostly noise, so the usual spacing stands in."""


class Counter(Struct, gc=False):
    """A field that has so far only risen, or been reset."""

    value: float
    time_s: float
    readings: int = 1
    rises: int = 0
    rises_since_fall: int = RISES_BETWEEN_RESETS
    first_rise_s: float = inf
    slipped: bool = False
    step_s: float = 0.0
    confirmed: bool = False
    skips: bool = False
    """Its next value gives no rate."""

    def follow(self, value: float, time_s: float) -> bool:
        """Whether the field can still be a counter with this value."""
        self.readings += 1
        if value > self.value:
            self.rises += 1
            self.rises_since_fall += 1
            self.first_rise_s = min(self.first_rise_s, time_s)
        elif value < self.value:
            if not self._may_fall_to(value):
                return False
            self.rises_since_fall = 0
        return value >= 0

    def shown(self, calibration_readings: int) -> bool:
        """Whether it has risen enough to be taken for a counter."""
        if self.readings <= calibration_readings:
            return self.rises >= RISES_IN_CALIBRATION
        return self.rises >= RISES_LATER and self.time_s - self.first_rise_s >= RISING_LATER_S

    def rate(self, value: float, time_s: float) -> float | None:
        """The rise an hour since the last value. None across a reset or within a burst."""
        rise, step_s, usual_s = value - self.value, time_s - self.time_s, self.step_s
        skips, self.value, self.time_s, self.skips = self.skips, value, time_s, False
        if step_s <= 0 or skips:
            return None
        self.step_s = usual_s + (min(step_s, 4 * usual_s) - usual_s) / 16 if usual_s else step_s
        if self.step_s < JITTER_S and step_s < 4 * JITTER_S:
            step_s = self.step_s
        rate = rise / step_s * 3600
        return rate if rise >= 0 and step_s >= BURST_SHARE * usual_s and isfinite(rate) else None

    def _may_fall_to(self, value: float) -> bool:
        reset, rested = value < self.value / 2, self.rises_since_fall >= RISES_BETWEEN_RESETS
        if self.confirmed:
            return reset or rested
        if reset:
            return rested
        # A meter that loses power goes back to the total that it last saved.
        first, self.slipped = not self.slipped, True
        return first and self.rises_since_fall >= RISES_LATER


class Counters:
    """Memory: a Counter for each field that may be one. Most fall within a few readings.

    While a field calibrates, its level and its rate are both learned, so that neither is late when
    it turns out which of them is wanted.
    """

    def __init__(self, stored: dict[str, StoredCounter]) -> None:
        self.watched = {name: copy_as(counter, Counter) for name, counter in stored.items()}

    def stored(self) -> dict[str, StoredCounter]:
        return {name: copy_as(counter, StoredCounter) for name, counter in self.watched.items()}

    def skip_rates(self) -> None:
        """A clock has stepped, so the time since each counter's last value is not known."""
        for counter in self.watched.values():
            counter.skips = True

    def watch(self, name: str, value: float, time_s: float) -> None:
        self.watched[name] = Counter(value, time_s, readings=0)

    def convert(
        self, values: dict[str, float], time_s: float, calibration_readings: int
    ) -> tuple[dict[str, float], list[str]]:
        """The values to model, and the names that are no longer modelled."""
        modelled, dropped = dict(values), []
        for name, counter in list(self.watched.items()):
            value = values.get(name)
            if value is None:
                continue
            if not counter.follow(value, time_s):
                del self.watched[name]
                dropped.append(name + RATE_SUFFIX)
                continue
            rate = counter.rate(value, time_s)
            if not (counter.confirmed or (counter.step_s and counter.shown(calibration_readings))):
                continue
            if not counter.confirmed and counter.readings >= calibration_readings:
                counter.confirmed = True
                dropped.append(name)
            if counter.confirmed:
                del modelled[name]
            if rate is not None:
                modelled[name + RATE_SUFFIX] = rate
        return modelled, dropped
