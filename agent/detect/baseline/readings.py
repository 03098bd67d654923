"""The checks on each reading, which work at any pace and from the end of calibration.

Their reference is the extremes of the field's recent *blocks* of readings. Blocks are cut by count.
They double in length as the field ages, until each spans about a day.
"""

from collections.abc import Iterator
from math import inf, isfinite

import numpy as np
from msgspec import Struct, field

from agent.detect.baseline import reference
from agent.detect.baseline.cusum import Chart, Comparison, Finding
from agent.detect.baseline.parameters import JUMP, LEVEL, NOISE, Feature, Parameters, Side
from agent.detect.baseline.reference import Range
from agent.model.arrays import Floats
from agent.model.clocks import DAY_S, MINUTE_S

DEPTH, HEIGHT, STEP, SWING, REST = range(5)
"""A block holds the largest of each: the level negated, the level, a jump, the noise, and the
seconds for which the value stood still."""
MEDIAN_READINGS = 5
MAX_BLOCKS = 32
FULL_BLOCK_S = DAY_S / 1.5
"""A block that spans this long is not doubled."""
_TAIL = 0.1
"""The share of the blocks whose extremes a usual range leaves out at each end."""
_NOISE_TAIL = 0.25
"""The same for the noise, whose extremes are so alike that more bad blocks can be borne."""
_TAILS = np.array([_TAIL, _TAIL, _TAIL, _NOISE_TAIL, 0])
"""The tail for each figure of a block. The longest rest is never left out."""
_OUTAGE_GAPS = 5
"""A change across a gap this many times the usual one, and over a minute, is no jump."""
_FIRST_STEP_SHARE = 0.05
"""The first step of a value that has been constant counts as the sensor's resolution only up to
this share of the value. So a battery may go from 100 to 99, but a pressure not from 5 to 0."""
_FLICKER_STEPS = 3.5
"""A value whose whole range is fewer of its smallest steps than this may rest on one of them."""
_ENDS_OF_SCALE = (0, 100)
_LEAST_WIDTH = float(np.finfo(float).tiny)


def empty_block() -> list[float]:
    return [-inf] * (REST + 1)


def _first_block_size(p: Parameters) -> int:
    return max(2 * p.calibration // MAX_BLOCKS, 1)


class Ranges(Struct, frozen=True, gc=False):
    """The level's range as it is used below and above, and those of a jump and of the noise."""

    below: Range
    above: Range
    jump: Range
    noise: Range
    longest_rest_s: float


class Readings(Struct, gc=False):
    """One number's latest readings and its blocks. It is stored as it is. Memory: 2 kB."""

    recent: list[float]
    first_s: float
    last_s: float
    level: float
    changed_s: float
    """When the value last changed."""
    block_size: int
    block_s: float
    """When the open block began."""
    jump: float = 0.0
    noise: float = 0.0
    count: int = 0
    learned: int = 0
    changes: int = 0
    repeats: int = 0
    resolution: float = 0.0
    """The smallest step so far, or 0 if the value has never changed."""
    gap_s: float = 0.0
    """A moving mean of the time between readings."""
    no_jump_until: int = 0
    """The count up to which a change of the level is no jump."""
    block: list[float] = field(default_factory=empty_block)
    block_count: int = 0
    blocks: Floats = field(default_factory=lambda: np.zeros((0, REST + 1)))
    accepted: list[float] = field(default_factory=empty_block)
    """A block that the usual ranges take in until `accepted_s`, since a change was adopted."""
    accepted_s: float = 0.0

    @classmethod
    def starting(cls, value: float, time_s: float, p: Parameters) -> "Readings":
        block_size = _first_block_size(p)
        return cls([value] * MEDIAN_READINGS, time_s, time_s, value, time_s, block_size, time_s)

    def add(self, value: float, time_s: float) -> bool:
        """Measure the features of the next reading. Returns whether it follows an outage."""
        recent, gap_s = self.recent, time_s - self.last_s
        _, _, third, second, last = recent
        step = abs(value - last)
        self.count += 1
        self.last_s = time_s
        if is_outage := gap_s > _OUTAGE_GAPS * self.gap_s and gap_s > MINUTE_S:
            self.no_jump_until = self.count + MEDIAN_READINGS
        self.gap_s += ((gap_s if gap_s > 0.0 else 0.0) - self.gap_s) / MEDIAN_READINGS
        if step:
            if not self.resolution:
                self.resolution = _FIRST_STEP_SHARE * max(abs(value), abs(last))
            if step < self.resolution:
                self.resolution = step
            self.changes, self.repeats, self.changed_s = self.changes + 1, 0, time_s
        else:
            self.repeats += 1
        self.noise = min(step, abs(last - second), abs(second - third))
        del recent[0]
        recent.append(value)
        level = sorted(recent)[2]
        self.jump = level - self.level if self.count > self.no_jump_until else 0.0
        self.level = level
        return is_outage

    def widen(self, block: list[float]) -> None:
        """Let a block take in the features of the latest reading."""
        level, jump = self.level, abs(self.jump)
        if -level > block[DEPTH]:
            block[DEPTH] = -level
        if level > block[HEIGHT]:
            block[HEIGHT] = level
        if jump > block[STEP]:
            block[STEP] = jump
        if self.noise > block[SWING]:
            block[SWING] = self.noise

    def learn(self, p: Parameters) -> bool:
        """Add the latest reading to the open block. Returns whether that has closed the block."""
        self.widen(self.block)
        self.learned, self.block_count = self.learned + 1, self.block_count + 1
        if self.block_count < self.block_size and self.learned != p.calibration:
            return False
        self.blocks = np.concatenate((self.blocks, [self.block]))
        if len(self.blocks) >= MAX_BLOCKS and self.last_s - self.block_s >= FULL_BLOCK_S:
            self.blocks = self.blocks[1:]
        elif len(self.blocks) >= MAX_BLOCKS:
            self.blocks = self.blocks.reshape(-1, 2, REST + 1).max(axis=1)
            self.block_size *= 2
        self.block, self.block_count, self.block_s = empty_block(), 0, self.last_s
        return True

    def accept(self, extremes: list[float], for_s: float, p: Parameters) -> None:
        """Learn the blocks anew. Meanwhile both the old ranges and these extremes are usual.

        Blocks of the old and the new level together would spread so far as to hide any fault.
        """
        self.accepted = list(map(max, self._high(self._quantiles()), extremes))
        self.accepted_s = max(self.accepted_s, self.last_s + for_s)
        self.blocks, self.block, self.block_count = self.blocks[:0], empty_block(), 0
        self.block_size = _first_block_size(p)

    def recall_days(self, extremes: Floats) -> None:
        """Let the blocks take in the level's extremes on past days, which they do not reach."""
        if len(extremes) and len(self.blocks):
            levels = self.blocks[:, : HEIGHT + 1]
            np.maximum(levels, np.resize(extremes[-MAX_BLOCKS:], levels.shape), out=levels)

    def ranges(self, p: Parameters) -> Ranges | None:
        """The usual ranges, or None during calibration and while the value has never changed."""
        if self.learned < p.calibration or not self.resolution:
            return None
        quantiles = self._quantiles()
        depth, height, step, swing, rest_s = self._high(quantiles)
        if not isfinite(depth + height + step + swing):
            return None
        low, centre, high = quantiles.tolist()
        whole, floor = depth + height, p.resolutions * self.resolution

        def width(figure: int, own: float, wandering: float = 1.0, youth: float = 1.0) -> float:
            spread = p.spread_share * (high[figure] - low[figure]) * wandering
            return max(p.margin * (spread + own + floor) * youth, _LEAST_WIDTH)

        levels = self.blocks.T[: HEIGHT + 1], *quantiles[::2, : HEIGHT + 1]
        below, above = (
            1 + p.few_blocks * (1 - share) / max(len(self.blocks) * share, p.least_independent)
            for share in reference.independent_share(*reference.variances(*levels)).tolist()
        )
        youth = 1 + p.young_s / (max(self.block_s - self.first_s, 0) + 1)
        level, noise = p.level_share * whole, p.noise_share * swing + p.scale_share * whole
        return Ranges(
            Range(-depth, -centre[DEPTH], height, width(DEPTH, level, below), whole),
            Range(-depth, centre[HEIGHT], height, width(HEIGHT, level, above), whole),
            Range(-step, 0, step, width(STEP, p.jump_share * step, youth=youth)),
            Range(0, 0, swing, width(SWING, noise, youth=youth)),
            max(rest_s, 0.0),
        )

    def is_usual(self, ranges: Ranges) -> bool:
        """A quick test for each reading. If it passes, `compare` would find no excess."""
        return (
            ranges.below.low <= self.level <= ranges.above.high
            and ranges.jump.low <= self.jump <= ranges.jump.high
            and self.noise <= ranges.noise.high
        )

    def compare(self, ranges: Ranges) -> Iterator[Comparison]:
        yield self._comparison(LEVEL, -1, self.level, ranges.below)
        yield self._comparison(LEVEL, 1, self.level, ranges.above)
        yield self._comparison(NOISE, 1, self.noise, ranges.noise)

    def compare_jump(self, ranges: Ranges) -> Comparison:
        """The level against a narrow range around the level of the reading before."""
        before, step = self.level - self.jump, ranges.jump
        usual = Range(before + step.low, before, before + step.high, step.width)
        return self._comparison(JUMP, 1 if self.jump > 0 else -1, self.level, usual)

    def compare_again(self, feature: Feature, chart: Chart) -> Comparison:
        """The level against the range that a chart began with."""
        return self._comparison(feature, chart.latest.side, self.level, chart.latest.usual)

    def may_be_stuck(self, ranges: Ranges | None) -> bool:
        """Whether the value stands in the midst of a range in which it moves.

        At an end of its scale it may rest: a machine is off, or humidity is 100% in fog. An end is
        a value that two blocks have had as their extreme, or 0 or 100 beyond all others.
        """
        value = self.recent[-1]
        if ranges is None:
            return value not in (-self.block[DEPTH], self.block[HEIGHT]) or (
                self.repeats <= self.block_size
            )
        lows, highs = (-self.blocks[:, DEPTH]).tolist(), self.blocks[:, HEIGHT].tolist()
        is_beyond = value <= min(lows, default=inf) or value >= max(highs, default=-inf)
        is_end = max(lows.count(value), highs.count(value)) > 1
        is_end |= value in _ENDS_OF_SCALE and is_beyond
        return not is_end and ranges.above.scale > _FLICKER_STEPS * self.resolution

    def has_stood_too_long(self, longest_s: float, p: Parameters) -> bool:
        """`longest_s` is the longest that the value may be expected to stand."""
        rest_s = self.last_s - self.changed_s
        if rest_s > longest_s + DAY_S:
            return self.repeats >= p.stuck_changes
        usual_repeats = (self.count - self.repeats) / max(self.changes, 1)
        is_long = rest_s > max(p.stuck_s, p.margin * p.stuck_times * longest_s)
        return is_long and self.repeats >= p.stuck_changes * usual_repeats

    def _high(self, quantiles: Floats) -> list[float]:
        """The usual largest of each figure of a block."""
        high = self.accepted if self.last_s < self.accepted_s else empty_block()
        return list(map(max, high, quantiles[2].tolist())) if len(self.blocks) else high

    def _quantiles(self) -> Floats:
        # An error code that lasts for some hours may lie in two blocks.
        least = min(len(self.blocks) // 5, 2)
        extremes = self.blocks.T if len(self.blocks) else np.array(self.accepted)[:, None]
        return reference.quantiles(extremes, _TAILS, np.array([least, least, least, 0, 0]))

    def _comparison(self, feature: Feature, side: Side, value: float, usual: Range) -> Comparison:
        return Comparison(
            feature, Finding(feature.name, side, value, usual, self.last_s, self.last_s)
        )
