"""The limits of the statistics of single readings, set anew at the end of each block."""

from math import inf

from agent.detect.baseline import days, extremes
from agent.detect.baseline.charts import DAY_S
from agent.detect.baseline.extremes import Margin
from agent.detect.baseline.state import Extremes, FieldState, Readings

_FIRST_BLOCKS, _LONGEST_FIRST_BLOCK = 8, 50
"""Calibration is cut into at least so many blocks, of at most so many readings."""
_LONGEST_BLOCK_S = 2 * DAY_S
"""Blocks double in length up to this, so that they remember about a month."""

_LEVEL = Margin(ranges=3, while_new=60, widths=0.3)
_MEAN = Margin(ranges=1, while_new=70, widths=0.3)
_MOVE = Margin(ranges=4, while_new=14, widths=1.0)
"""Of a jump and of the noise: about twice the largest seen."""
_RESIDUAL = Margin(ranges=4, while_new=14, widths=0.4)
_NEW_FOR_S = 3 * DAY_S
"""At this age half of a new field's extra margin is left, and after a week a sixth."""
_FEW_READINGS = 30
"""Margins grow by this over the number of readings."""
_ROUNDING_STEPS, _DITHERED_STEPS = 2.0, 0.3
"""The least margin, in steps of the sensor's resolution: of a value, and of a mean that dithers."""
_NOISE_SHARE = 0.6
"""The least margin of a mean, in mean steps, and of the noise, in the largest usual jumps."""
_SPIKES = 2.5
"""The most that spikes multiply a margin by, since they may be a probe's glitches."""
_RELATION_SHARE = 0.03
"""Of the field's own range. A closer fit than this is chance, or arithmetic."""


def count(field: FieldState, own: Readings, readings: int, calibration: int, scale: float) -> None:
    """Count so many healthy readings into the block."""
    own.block_count += readings
    if not own.block_size:
        own.block_size = max(2, min(calibration // _FIRST_BLOCKS, _LONGEST_FIRST_BLOCK))
    block_s, calibrated_now = field.age_s - own.block_age_s, field.count == calibration
    if not calibrated_now:
        if own.block_count < own.block_size and block_s < _LONGEST_BLOCK_S:
            return
        # Limits do not move while a value is on its way out of them.
        leaving = field.charts.keys() & {"level", "mean", "relation"}
        if leaving and own.block_count < 2 * own.block_size:
            return
    full = len(extremes.blocks_of(own.level)) + 1 >= extremes.MOST_BLOCKS
    halve = full and block_s < 0.75 * _LONGEST_BLOCK_S
    own.block_size *= 1 + halve
    own.block_count, own.block_age_s = 0, field.age_s
    for usual in _each(own):
        extremes.close_block(usual, halve)
        if calibrated_now:
            extremes.drop_absurd_blocks(usual)
    if field.count >= calibration:
        fit(field, own, scale)


def discard_block(own: Readings) -> None:
    """What a field did on its way to an alarm was not health."""
    for usual in _each(own):
        extremes.discard_block(usual)


def resolution(field: FieldState, own: Readings) -> float:
    """The sensor's step. For a field that has hardly moved, a guess from the value's size."""
    size = abs(blocks[-1][1]) if (blocks := extremes.blocks_of(own.level)) else 0.0
    step = own.finest_step
    if own.changes < 10 or step == inf:
        step = min(step, 1, size / 20)
    return max(step, 1e-6 * size, 1e-30)


def fit(field: FieldState, own: Readings, scale: float) -> None:
    middling, bulk, whole = (extremes.width(own.level, share) for share in (0.5, 0.7, 0.99))
    unseen = smooth = 0.0
    if bulk:
        # The smoother a field is, and the less of its range one block covers, the more range is
        # still to come. White noise crosses its range in three steps, and a block covers 0.8 of it.
        smooth = max(0.0, 1 - 3 * own.mean_step / bulk) ** 2
        roaming = min(max(2 * (0.8 - middling / whole), 0.1), 1)
        unseen = smooth * roaming / (1 + (field.age_s / _NEW_FOR_S) ** 2)
    step = resolution(field, own)
    # A median may move by one step of a value that flickers, however fine its other steps are.
    single = max(_ROUNDING_STEPS * step, own.mean_step, 1.1 * extremes.width(own.noise, 0.99))
    dithered = step * max(_DITHERED_STEPS, _ROUNDING_STEPS - 8 * own.moving_share)
    scale *= 1 + _FEW_READINGS / field.count
    for usual, margin, least in (
        (own.level, _LEVEL, single),
        (own.jump, _MOVE, single),
        (own.mean, _MEAN, max(dithered, _NOISE_SHARE * own.mean_step)),
        (own.noise, _MOVE, step),
        (own.relation, _RESIDUAL, 2 * step + (_RELATION_SHARE + unseen**2 / 2) * bulk),
    ):
        extremes.fit(usual, margin, unseen, least, scale)
    if own.level.high < inf and own.jump.high < inf:
        if field.days.rows:
            _allow_spikes(field, own.level)
        # The mean of a smooth field shows little that its level does not.
        own.mean.below = max(own.mean.below, smooth * own.level.below)
        own.mean.above = max(own.mean.above, smooth * own.level.above)
        # A field that moves in large steps is not at fault when it takes several in a row.
        own.noise.above = max(own.noise.above, scale * _NOISE_SHARE * own.jump.high)
    if not bulk and own.level.low == 0:
        # A field that is zero but for events, such as motion or rain, has no mean or noise.
        own.mean.high = own.noise.high = inf
    # Fields may drift together by chance: their residual then drifts, or they have not turned yet.
    turned = field.age_s > _NEW_FOR_S or extremes.is_stationary(own.level)
    if not (turned and extremes.is_stationary(own.relation)):
        own.relation.low, own.relation.high = -inf, inf


def _allow_spikes(field: FieldState, level: Extremes) -> None:
    """Where single readings often spike, a spike that lasts for three is no news."""
    rows = days.table(field.days)
    lows, highs = sorted(days.known(rows[:, days.LOW])), sorted(days.known(rows[:, days.HIGH]))
    if len(lows) >= 2:
        rank = max(len(lows) // 5, 1)
        level.below = min(max(level.below, level.low - lows[rank]), _SPIKES * level.below)
        level.above = min(max(level.above, highs[-1 - rank] - level.high), _SPIKES * level.above)


def _each(own: Readings) -> tuple[Extremes, ...]:
    return own.level, own.jump, own.mean, own.noise, own.relation
