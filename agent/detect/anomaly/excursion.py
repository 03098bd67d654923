"""One excursion, from the reading that opens it until it has calmed down or settled.

Memory: about 40 floats a channel, and up to 300 rows.
"""

import numpy as np
from msgspec import Struct

from agent.detect.anomaly.evidence import Block
from agent.detect.anomaly.habits import Sighting
from agent.detect.anomaly.jump import Jump
from agent.detect.anomaly.signs import NEGATED, ROUGHNESS, SLOW, STEP, VALUE, advance, highest
from agent.detect.mahalanobis.moments import Moments, rearrange
from agent.model.arrays import Bools, Floats

_CALM_READINGS = 6
_CALM_SHARE = 0.01
_SPAN_READINGS, _LEAST_SPAN_READINGS, _MOST_SPAN_READINGS = 300, 20, 900
"""A level is adopted when two spans in a row agree. Time stretches or shortens a span."""
_SHORTEST_SPAN_S, _LONGEST_SPAN_S = 900, 36 * 3600
_MOST_SPANS = 10


class Excursion(Struct):
    since_s: float
    lead: int
    """The channel most to blame."""
    jump: Jump | None
    patience: int
    """Calm readings needed on top of the usual ones."""
    smoothed: Floats
    """Unlike the device's own signs, these are not held near the limits."""
    peaks: Floats
    passed: Bools
    """The signs that have passed their limit."""
    rows: Floats
    """The latest readings."""
    span_mean: Floats
    span_s: float
    least_readings: int = 0
    readings: int = 0
    calm: int = 0
    span_readings: int = 0
    spans: int = 0
    ending: bool = False
    """Whether the last reading looked as if the excursion may soon be over."""

    @classmethod
    def start(
        cls, since_s: float, clock_s: float, lead: int, jump: Jump | None, signs: Floats
    ) -> "Excursion":
        passed = np.zeros(signs.shape, bool)
        if jump:
            passed[STEP, jump.channel] = True
        rows = np.empty((0, signs.shape[1] // 2))
        mean = np.full(signs.shape[1], np.nan)
        return cls(
            since_s, lead, jump, 0, signs[:NEGATED], signs.copy(), passed, rows, mean, clock_s
        )

    def rearrange(self, columns: list[int], channels: list[int]) -> None:
        self.lead = channels.index(self.lead) if self.lead in channels else 0
        if self.jump and self.jump.channel in channels:
            self.jump.channel = channels.index(self.jump.channel)
        else:
            self.jump = None
        self.smoothed = rearrange(self.smoothed, channels, 0)
        self.peaks = rearrange(self.peaks, channels, -np.inf)
        self.passed = rearrange(self.passed.astype(float), channels, 0) > 0
        self.rows = rearrange(self.rows, columns, np.nan)
        self.span_mean = rearrange(self.span_mean, channels, np.nan)

    @property
    def involved(self) -> Bools:
        involved: Bools = np.logical_or.reduce(self.passed)
        return involved

    def follow(self, block: Block, scores: Floats, calm: Floats, held: bool) -> None:
        """`scores` are the block's peaks, 1 at the limits. `held` is evidence from elsewhere."""
        count, before = len(block.rows), self.smoothed[VALUE]
        signs = advance(self.smoothed, block.channels, block.gaps)
        self.smoothed = signs[-1].copy()
        np.maximum(self.peaks, highest(signs), out=self.peaks)
        self.rows = np.concatenate((self.rows[count - _SPAN_READINGS :], block.rows))
        self.readings += count
        self.span_readings += count
        scores[STEP] = 0
        self.passed |= scores > 1
        if self.jump:
            self.jump.follow(before, signs, self.readings)
        if held or (self.jump and self.jump.stands and self.readings < self.jump.hold):
            calm_readings = 0
        elif block.gaps is not None and block.gaps[self.lead]:
            return
        else:
            watched = self.passed if block.gaps is None else self.passed & ~block.gaps
            calm_readings = _calm_at_end(block.signs, np.where(watched, calm, np.inf))
        if calm_readings < count:
            self.patience, self.calm = max(self.patience, self.calm), 0
        self.calm += calm_readings

    @property
    def over(self) -> bool:
        needed = _CALM_READINGS + _CALM_SHARE * self.readings + self.patience
        return self.calm >= needed and self.readings >= self.least_readings

    def recent_rows(self) -> Floats:
        return self.rows[-self.span_readings :]

    def span_is_full(self, clock_s: float) -> bool:
        span_s = clock_s - self.span_s
        if span_s >= _LONGEST_SPAN_S:
            return self.span_readings >= _LEAST_SPAN_READINGS
        return self.span_readings >= (
            _SPAN_READINGS if span_s >= _SHORTEST_SPAN_S else _MOST_SPAN_READINGS
        )

    def settled(self, channels: Floats, margin: Floats, clock_s: float) -> bool:
        """Whether this span lies where the last one did. If not, the next one starts."""
        moments = Moments.of(channels)
        spread = np.sqrt(moments.covariance().diagonal())
        still = np.abs(moments.mean - self.span_mean) <= np.maximum(margin[SLOW] / 2, 0.3 * spread)
        self.spans += 1
        if self.spans >= _MOST_SPANS or (self.spans > 1 and still[self.involved].all()):
            return True
        self.span_mean, self.span_readings, self.span_s = moments.mean, 0, clock_s
        return False

    def sighting(self, centre: float) -> tuple[Sighting, bool]:
        """The excursion in short, and whether it was abrupt."""
        peaks = self.peaks[:, self.lead].tolist()
        size = max(peaks[VALUE] - centre, -peaks[NEGATED] - centre, key=abs)
        return Sighting(self.lead, size, self.since_s), peaks[STEP] > 0.4 * abs(size)

    def glitches(self, peaks: Floats, limits: Floats) -> Bools:
        """The channels with a step far larger than any that this excursion has had."""
        wild: Bools = peaks[STEP] > 1.5 * np.maximum(limits[STEP], self.peaks[STEP])
        return wild


def _calm_at_end(signs: Floats, calm: Floats) -> int:
    """How many of the last readings have every sign below `calm`."""
    size = signs[0].size
    high = (signs > calm[:NEGATED]).tobytes().rfind(1) // size
    low = (signs[:, :ROUGHNESS] < -calm[NEGATED:]).tobytes().rfind(1) // calm[NEGATED:].size
    return len(signs) - 1 - max(high, low)
