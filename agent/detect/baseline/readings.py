"""The baseline of single readings. It finds steps, shifts and noise from the end of calibration."""

from math import inf
from operator import sub
from statistics import median

from agent.detect.baseline import charts, days, extremes
from agent.detect.baseline.charts import DAY_S
from agent.detect.baseline.extremes import Margin
from agent.model.stored.baseline import Excursion, Extremes, Field, Readings, Statistic

WINDOW = 8
"""Readings. The mean and the noise are judged this often, over three windows and over two."""
_FIRST_BLOCKS = 8
_LONGEST_FIRST_BLOCK = 50
"""Readings."""
_LONGEST_BLOCK_S = 2 * DAY_S
"""So the blocks remember about a month."""

MARGINS: dict[Statistic, Margin] = {
    "level": Margin(3, 40, 0.4),
    "mean": Margin(2, 100, 0.4),
    "jump": Margin(4, 14, 1.0),
    "noise": Margin(4, 14, 1.2),
    "relation": Margin(4, 14, 0.4),
}
MEAN_STEPS = 0.4
NEW_FOR_S = 3 * DAY_S
"""At this age, half of the extra margin is left."""
_ROUNDING_STEPS, _DITHERED_STEPS = 2.0, 0.3
"""The least margin, in steps of the sensor's resolution: of a value, and of a mean that dithers."""
_RELATION_SHARE = 0.03
"""Of the field's own range. A closer fit than this is chance, or arithmetic."""


_RELATION_DRIFTS = 5
"""Times how far a residual has drifted."""
_FEW_READINGS = 30
"""Margins grow by this over the number of readings."""
_NOISE_JUMPS = 0.6
"""The least margin of the noise, in the largest usual jumps."""


def new() -> Readings:
    return Readings(Extremes(), Extremes(), Extremes(), Extremes(), Extremes())


def observe(field: Field, own: Readings, value: float, disturbed: bool) -> float:
    """Returns the median of the last five values, which a glitch of one or two does not move."""
    recent, medians = own.recent, own.medians
    recent.append(value)
    own.count += 1
    if len(recent) < 5:
        return inf
    level = sorted(recent[-5:])[2]
    medians.append(level)
    jump = abs(level - medians.pop(0)) if len(medians) > 2 else 0.0
    usual, jumps = own.level, own.jump
    if field.charts or jump > jumps.high or not usual.low <= level <= usual.high:
        _judge_level(field, own, level, jump)
    if not field.alarm:
        if not usual.block_low <= level <= usual.block_high:
            extremes.note(usual, level)
        if not disturbed and jumps.block_high < jump < _largest_jump(field, own) + jumps.above:
            jumps.block_low, jumps.block_high = 0.0, jump
    if not own.count % WINDOW:
        _close_window(field, own, disturbed)
    return level


def interrupt(own: Readings) -> None:
    """After an outage the field may be anywhere in its range, without having jumped."""
    own.recent, own.medians = [], []


def judge(field: Field, name: Statistic, usual: Extremes, value: float, readings: int) -> None:
    """Chart a statistic of the last so many readings."""
    if name in field.charts or not usual.low <= value <= usual.high:
        start_s = field.time_s - readings * field.interval_s
        charts.judge(
            field, name, value, (usual.low, usual.high), (usual.below, usual.above), start_s
        )


def count(field: Field, own: Readings, calibration: int, scale: float) -> None:
    """Count a healthy reading. At the end of a block, set the limits anew."""
    own.block_count += 1
    own.block_size = own.block_size or max(
        2, min(calibration // _FIRST_BLOCKS, _LONGEST_FIRST_BLOCK)
    )
    block_s = field.age_s - own.block_age_s
    calibrated_now = field.count == calibration
    if own.block_count < own.block_size and block_s < _LONGEST_BLOCK_S and not calibrated_now:
        return
    # Limits do not move while a value is on its way out of them.
    leaving = "level" in field.charts or "mean" in field.charts or "relation" in field.charts
    if leaving and own.block_count < 2 * own.block_size and not calibrated_now:
        return
    full = own.level.blocks is not None and len(own.level.blocks) + 1 >= extremes.MOST_BLOCKS
    halve = full and block_s < 0.75 * _LONGEST_BLOCK_S
    own.block_size *= 1 + halve
    own.block_count, own.block_age_s = 0, field.age_s
    for usual in _each(own).values():
        extremes.close_block(usual, halve)
        if calibrated_now:
            extremes.drop_absurd_blocks(usual)
    if field.count >= calibration:
        fit(field, own, scale)


def discard_block(own: Readings) -> None:
    """What a field did on its way to an alarm was not health."""
    for usual in _each(own).values():
        extremes.discard_block(usual)


def resolution(field: Field, own: Readings) -> float:
    """The sensor's step. For a field that has hardly moved, a guess from the value's size."""
    size = abs(own.recent[-1] if own.level.blocks is None else float(own.level.blocks[-1, 1]))
    step = own.finest_step
    if field.repeats.changes < 10 or step == inf:
        step = min(step, 1, size / 20)
    return max(step, 1e-6 * size, 1e-30)


def fit(field: Field, own: Readings, scale: float) -> None:
    middling, bulk, whole = (extremes.width(own.level, share) for share in (0.5, 0.7, 0.99))
    unseen = 0.0
    if bulk:
        # The smoother a field is, and the less of its range one block covers, the more range is
        # still to come. White noise crosses its range in three steps, and a block covers 0.8 of it.
        smooth = max(0.0, 1 - 3 * own.mean_step / bulk) ** 2
        roaming = min(max(2 * (0.8 - middling / whole), 0.1), 1)
        unseen = smooth * roaming / (1 + (field.age_s / NEW_FOR_S) ** 2)
    step = resolution(field, own)
    single = max(_ROUNDING_STEPS * step, own.mean_step)
    dithered = step * max(_DITHERED_STEPS, _ROUNDING_STEPS - 8 * own.moving_share)
    # Fields may drift together by chance. Their residual then drifts too.
    drift = max(0.0, extremes.width(own.relation, 0.8) - 1.3 * extremes.width(own.relation, 0.5))
    chance = _RELATION_DRIFTS * drift + (_RELATION_SHARE + unseen**2 / 2) * bulk
    least: dict[Statistic, float] = {
        "level": single,
        "jump": single,
        "mean": max(dithered, MEAN_STEPS * own.mean_step),
        "noise": 0.75 * step,
        "relation": _ROUNDING_STEPS * step + chance,
    }
    scale *= 1 + _FEW_READINGS / field.count
    for name, usual in _each(own).items():
        extremes.fit(usual, MARGINS[name], unseen, least[name], scale)
    if own.jump.high < inf:
        # A field that moves in large steps is not at fault when it takes several in a row.
        own.noise.above = max(own.noise.above, scale * _NOISE_JUMPS * own.jump.high)


def _each(own: Readings) -> dict[Statistic, Extremes]:
    return {
        "level": own.level,
        "jump": own.jump,
        "mean": own.mean,
        "noise": own.noise,
        "relation": own.relation,
    }


def _largest_jump(field: Field, own: Readings) -> float:
    return max(own.jump.high, *map(abs, charts.widened(field, "jump", 0, 0)))


def _judge_level(field: Field, own: Readings, level: float, jump: float) -> None:
    jumps = own.jump
    largest = _largest_jump(field, own)
    start_s = field.time_s - 2 * field.interval_s
    follow = "jump" in field.charts
    if not follow and jump >= largest + jumps.above and not charts.in_alarm(field):
        # A step back to the level before the last jump is the repair.
        before = median(own.recent[-8:-3])
        usual = own.level
        comes_back = usual.low <= level <= usual.high and not usual.low <= before <= usual.high
        earlier = median(own.recent[:5])
        comes_back |= abs(level - earlier) < jump / 4 < abs(before - earlier) / 2
        follow = abs(level - own.before_jump) > jump / 2 and not comes_back
        own.before_jump = before if follow else inf
    if follow:
        size = level - own.before_jump
        excess = charts.excess_of(size, -largest, largest, jumps.above, jumps.above)
        chart = field.charts.get("jump")
        if chart and abs(size) < abs(chart.value) / 3 and own.level.low <= level <= own.level.high:
            excess = 0.0  # the field may have moved on meanwhile, as it would have anyway
        charts.update(field, "jump", excess, size, -largest, largest, start_s)
    judge(field, "level", own.level, level, 2)
    if quoted := field.charts.get("quoted"):
        margin = (quoted.high - quoted.low) / 2 or resolution(field, own)
        excess = charts.excess_of(level, quoted.low, quoted.high, margin, margin)
        charts.update(field, "quoted", excess, level, quoted.low, quoted.high, start_s)
    chart = field.charts.get("level")
    if follow and chart and chart.alarm and (step := field.charts.pop("jump", None)):
        # Outside its range, the field is judged by that range: it need not return to one value.
        field.ended.append(Excursion("jump", step.side, step.value, step.since_s))
        chart.since_s, chart.abrupt = step.since_s, True


def _close_window(field: Field, own: Readings, disturbed: bool) -> None:
    recent = own.recent
    del recent[: -3 * WINDOW]
    if len(recent) < 3 * WINDOW:
        return
    # Both leave out the wildest values, so that glitches count for nothing.
    mean = sum(sorted(recent)[3:-3]) / (3 * WINDOW - 6)
    steps = sorted(map(abs, map(sub, recent[WINDOW:], recent[WINDOW - 1 :])))
    noise = sum(steps[WINDOW - 3 : WINDOW + 3]) / 6
    # Over a few readings, the mean and the noise of what switches on and off say nothing.
    switches = field.cycle.two_level
    if (
        not (switches and days.rests_at_zero((own.level.low, own.level.high)))
        or "mean" in field.charts
    ):
        judge(field, "mean", own.mean, mean, 2 * WINDOW)
    if not switches or "noise" in field.charts:
        judge(field, "noise", own.noise, noise, WINDOW)
    if not field.alarm:
        extremes.note(own.mean, mean)
        if not disturbed:
            own.noise.block_low, own.noise.block_high = 0.0, max(own.noise.block_high, noise)
        still = steps.count(0.0)
        if still < len(steps):
            own.finest_step = min(own.finest_step, steps[still])
        weight = max(1 / 64, 3 * WINDOW / own.count)
        own.mean_step += weight * (sum(steps[:-2]) / (len(steps) - 2) - own.mean_step)
        own.moving_share += weight * (1 - still / len(steps) - own.moving_share)
