"""Limits from block maxima, as in extreme value analysis, so no distribution is assumed.

The usual range runs from the lowest to the highest block. The margin beyond it is a multiple of
the moving range of the blocks' extremes, as on an individuals chart: small for noise and for
regular cycles, large for a value that wanders or spikes.
"""

from itertools import pairwise
from math import inf, sqrt
from struct import iter_unpack, pack
from typing import NamedTuple

from agent.detect.baseline.state import Extremes

MOST_BLOCKS = 16
_LEAST_BLOCKS = 3
_ABSURD_WIDTHS = 300
"""In calibration, a block this many typical widths out holds a sensor's error code."""


_STATIONARY = 0.55
"""The share of the whole range that two blocks must each cover."""
_TAIL = 4.0
"""A moving range counts up to this many times the spread of the three outermost blocks."""
_LARGEST = 3e38
"""Single precision holds no more."""


class Margin(NamedTuple):
    ranges: float
    """Moving ranges of the blocks' extremes."""
    while_new: float
    """More of them, for a new field that wanders."""
    widths: float
    """Of the usual range."""


def note(extremes: Extremes, value: float) -> None:
    if value < extremes.block_low:
        extremes.block_low = value
    if value > extremes.block_high:
        extremes.block_high = value


def clip(extremes: Extremes, value: float, margins: float) -> float:
    lowest = extremes.low - margins * extremes.below
    return min(max(value, lowest), extremes.high + margins * extremes.above)


def discard_block(extremes: Extremes) -> None:
    extremes.block_low, extremes.block_high = inf, -inf


def close_block(extremes: Extremes, halve: bool) -> None:
    """With `halve`, neighbouring blocks are joined, since blocks are twice as long from now on."""
    blocks = blocks_of(extremes)
    if extremes.block_low <= extremes.block_high:
        blocks.append((extremes.block_low, extremes.block_high))
    if halve and len(blocks) >= 2 * _LEAST_BLOCKS:
        pairs = [blocks[max(end - 2, 0) : end] for end in range(len(blocks), 0, -2)]
        blocks = [(min(b[0] for b in pair), max(b[1] for b in pair)) for pair in reversed(pairs)]
    extremes.blocks = _packed(blocks[-MOST_BLOCKS:])
    discard_block(extremes)


def drop_absurd_blocks(extremes: Extremes) -> None:
    if typical_range := typical(extremes):
        low, high = typical_range
        if reach := _ABSURD_WIDTHS * (high - low):
            kept = [b for b in blocks_of(extremes) if low - reach <= b[0] and b[1] <= high + reach]
            extremes.blocks = _packed(kept)


def typical(extremes: Extremes, share: float = 0.5) -> tuple[float, float] | None:
    """The range that this share of the blocks stay within, at each end."""
    blocks = blocks_of(extremes)
    if not blocks:
        return None
    rank = int(share * len(blocks))
    return sorted((b[0] for b in blocks), reverse=True)[rank], sorted(b[1] for b in blocks)[rank]


def width(extremes: Extremes, share: float) -> float:
    low, high = typical(extremes, share) or (0.0, 0.0)
    return high - low


def is_stationary(extremes: Extremes) -> bool:
    """Whether single blocks cover most of the whole range, as they do for noise about one level."""
    widths = sorted(high - low for low, high in blocks_of(extremes))
    return len(widths) > 1 and widths[-2] >= _STATIONARY * width(extremes, 0.99)


def fit(extremes: Extremes, margin: Margin, unseen: float, least: float, scale: float) -> None:
    """`unseen` is near 1 for a new field that wanders, and near 0 for noise or after a week."""
    blocks = blocks_of(extremes)
    if len(blocks) < _LEAST_BLOCKS:
        return
    lows, highs = zip(*blocks, strict=True)
    extremes.low, extremes.high = min(lows), max(highs)
    common = margin.widths * (extremes.high - extremes.low) + least
    margins = []
    for side in ([-low for low in lows], highs):
        steps = sorted(abs(b - a) for a, b in pairwise(side))
        # Without the two largest, which one excursion or one change of level causes.
        steps = steps[: max(len(steps) - 2, 2)]
        moving_range = sum(steps) / len(steps)
        # An extreme that is reached again and again, as in a cycle, is not about to be passed.
        top = sorted(side)[-_LEAST_BLOCKS:]
        tail = min(moving_range, _TAIL * (top[-1] - top[0]))
        wander = margin.while_new * unseen * sqrt(moving_range * tail)
        margins.append(scale * (common + margin.ranges * tail + wander))
    extremes.below, extremes.above = margins


def blocks_of(extremes: Extremes) -> list[tuple[float, float]]:
    return list(iter_unpack("<ff", extremes.blocks))


def _packed(blocks: list[tuple[float, float]]) -> bytes:
    ends = (min(max(end, -_LARGEST), _LARGEST) for block in blocks for end in block)
    return pack(f"<{2 * len(blocks)}f", *ends)
