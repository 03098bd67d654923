"""The furthest that each sign has gone in health, and the limits that follow from it.

What is seen counts only after an epoch or two, so that a fault cannot raise its own limit.

Memory: about 70 floats a channel, and a new channel's first values.
"""

import math

import numpy as np
from msgspec import Struct

from agent.detect.anomaly import margins
from agent.detect.anomaly.signs import (
    LEVEL,
    NEGATED,
    ROUGHNESS,
    ROWS,
    SLOW,
    SLOW_RATE,
    TREND,
    VALUE,
    survey,
)
from agent.detect.cleaning import without_spikes
from agent.detect.mahalanobis.moments import rearrange
from agent.model.arrays import Bools, Floats

_MEMORY_S = 70 * 86400
_TYPICAL_READINGS = 5000
_SLOW_ROWS = [SLOW, NEGATED + SLOW]
_SLOW_RISE = 2.5
_MOST_GROWTH, _GROWTH_MEMORY_S = 0.5, 1.2 * 86400


class Envelope(Struct):
    peaks: Floats
    waiting: Floats
    """The peaks with those of the last epoch."""
    seen: Floats
    """The peaks with those of the last epoch and this one."""
    margin: Floats
    """Infinite until the channel is calibrated."""
    typical: Floats
    """Rows: the mean, the mean distance from it, and the mean step."""
    readings: Floats
    age_s: Floats
    growth: Floats
    """How much the range has grown in an epoch lately, as a share of itself."""

    @classmethod
    def empty(cls) -> "Envelope":
        signs, none = np.empty((ROWS, 0)), np.empty(0)
        return cls(signs, signs, signs, signs, np.empty((3, 0)), none, none, none)

    def rearranged(self, channels: list[int]) -> "Envelope":
        return Envelope(
            rearrange(self.peaks, channels, 0),
            rearrange(self.waiting, channels, 0),
            rearrange(self.seen, channels, 0),
            rearrange(self.margin, channels, np.inf),
            rearrange(self.typical, channels, 0),
            rearrange(self.readings, channels, 0),
            rearrange(self.age_s, channels, 0),
            rearrange(self.growth, channels, _MOST_GROWTH),
        )

    @property
    def centre(self) -> Floats:
        low, high = -self.peaks[NEGATED], self.peaks[VALUE]
        centre: Floats = np.minimum(np.maximum(self.typical[0], low), high)
        return centre

    def band(self, channel: int) -> tuple[float, float]:
        """Where about 95% of a channel's values lie."""
        centre, reach = float(self.centre[channel]), 2.5 * float(self.typical[1, channel])
        low, high = -float(self.peaks[NEGATED, channel]), float(self.peaks[VALUE, channel])
        return max(low, centre - reach), min(high, centre + reach)

    def slope(self, channel: int) -> float:
        """About how far a channel's level can move in one reading."""
        trend = self.peaks[[TREND, NEGATED + TREND], channel].max()
        return float(SLOW_RATE * trend * self._wander()[channel])

    def calibrate(self, channel: int, values: Floats, age_s: float) -> Floats:
        """Learn a channel from its first values. Returns its last signs."""
        values = without_spikes(values)
        peaks, signs = survey(values)
        self.peaks[:, channel] = self.waiting[:, channel] = self.seen[:, channel] = peaks
        self.typical[:, channel] = _typical(values)
        self.readings[channel], self.age_s[channel] = len(values), age_s
        return signs

    def adopt(self, channel: int, values: Floats) -> Floats:
        """Move a channel's peaks to these values, and take them in. Returns the last signs."""
        values = without_spikes(values)
        peaks, signs = survey(values)
        mean, spread, step = _typical(values)
        self.peaks[:, channel] += LEVEL[:, 0] * (mean - self.centre[channel])
        self.typical[:, channel] = mean, *np.maximum(self.typical[1:, channel], (spread, step))
        peaks = np.maximum(self.peaks[:, channel], peaks)
        self.peaks[:, channel] = self.waiting[:, channel] = self.seen[:, channel] = peaks
        return signs

    def reset(self, channels: Bools, peaks: Floats) -> None:
        """Give these channels these peaks, and forget what they have done lately."""
        self.peaks = np.where(channels, peaks, self.peaks)
        self.forget_lately(channels)

    def forget_lately(self, channels: Bools) -> None:
        """What these channels did on their way to an incident was not health."""
        np.copyto(self.waiting, self.peaks, where=channels)
        np.copyto(self.seen, self.peaks, where=channels)

    def sample(self, signs: Floats, readings: Floats, span_s: float) -> None:
        """Take in signs that stand for so many `readings` of each channel."""
        self.readings += readings
        self.age_s += span_s * (self.readings > 0)
        weight = readings / np.minimum(self.readings + 1, _TYPICAL_READINGS)
        value = signs[VALUE]
        now = np.array((value, np.abs(value - self.typical[0]), signs[ROUGHNESS]))
        self.typical += weight * (now - self.typical)

    def end_epoch(self, readings: int, span_s: float) -> None:
        faded = self.growth * math.exp(-span_s / _GROWTH_MEMORY_S)
        self.growth = margins.growth(self.peaks, self.waiting).clip(faded, _MOST_GROWTH)
        base = LEVEL * self.centre
        fade = min(span_s / _MEMORY_S, 0.5)
        # Steady channels take in a new slow level over a third of their age, or slow drift
        # would pass unseen.
        rise = np.ones_like(self.peaks)
        share = np.maximum(readings / np.maximum(self.readings, 1), 2 * fade)
        rise[_SLOW_ROWS] = np.minimum(1, _SLOW_RISE * (share + self._wander()))
        self.peaks += rise * np.maximum(self.waiting - self.peaks, 0) + fade * (base - self.peaks)
        self.waiting = self.seen + fade * (base - self.seen)
        self.seen = self.waiting.copy()

    def set_margins(self, resolution: Floats, looseness: Floats) -> None:
        """`looseness` is that of each field's relation, from 0 to 1."""
        # Fields that wander may drift together by chance, so a loose relation wanders with them.
        own, remainder = self._wander().reshape(2, -1)
        wandering = np.concatenate((own, np.maximum(remainder, own * looseness)))
        margin = margins.margins(
            self.peaks,
            self.centre,
            self.typical[2],
            resolution,
            wandering,
            margins.novelty(self.age_s, self.growth),
            self.readings,
        )
        self.margin = np.where(self.readings > 0, margin, np.inf)

    def _wander(self) -> Floats:
        gap_s = self.age_s / np.maximum(self.readings, 1)
        return margins.wander(self.peaks, self.typical[1], self.typical[2], gap_s)


def _typical(values: Floats) -> tuple[float, float, float]:
    mean = float(values.mean())
    steps = np.abs(np.diff(values, prepend=values[0]))
    return mean, float(np.abs(values - mean).mean()), float(steps.mean())
