"""Statistics of single readings, which find steps, shifts and noise from the end of calibration."""

from math import inf
from operator import sub
from statistics import median

from agent.detect.baseline import charts, days, extremes, jumps
from agent.detect.baseline.state import Extremes, FieldState, Readings, Statistic

WINDOW = 8
"""Readings. The mean and the noise are judged this often, over three windows and over two."""
_STEPS_MEMORY = 64
"""Windows, for the mean step."""


def new() -> Readings:
    return Readings(Extremes(), Extremes(), Extremes(), Extremes(), Extremes())


def observe(field: FieldState, own: Readings, value: float, learn: bool) -> None:
    """The level is the median of the last five values, which a glitch or two does not move."""
    recent = own.recent
    recent.append(value)
    if len(recent) < 5:
        return
    last = recent[-5:]
    last.sort()
    level, usual, moves = last[2], own.level, own.jump
    jump = abs(level - own.earlier_median)
    own.earlier_median, own.median = own.median, level
    if jump > moves.block_high or jump > moves.high:
        _note_jump(field, own, jump, learn)
    if field.charts or not usual.low <= level <= usual.high:
        _judge_level(field, own, level)
    if learn and not usual.block_low <= level <= usual.block_high:
        extremes.note(usual, level)


def close_window(field: FieldState, own: Readings, learn: bool) -> None:
    recent = own.recent
    del recent[: -3 * WINDOW]
    if len(recent) < 3 * WINDOW:
        return
    # Both leave out the wildest values, so that glitches count for nothing.
    mean = sum(sorted(recent)[3:-3]) / (3 * WINDOW - 6)
    steps = sorted(map(abs, map(sub, recent[WINDOW:], recent[WINDOW - 1 :])))
    noise = sum(steps[WINDOW - 3 : WINDOW + 3]) / 6
    # Over a few readings, they say nothing about what switches on and off.
    switches, usual = field.cycle.two_level, own.level
    if not (switches and days.rests_at_zero((usual.low, usual.high))) or "mean" in field.charts:
        judge(field, "mean", own.mean, mean, 2 * WINDOW)
    if not switches or "noise" in field.charts:
        judge(field, "noise", own.noise, noise, WINDOW)
    if learn:
        extremes.note(own.mean, mean)
        if noise > own.noise.block_high:
            own.noise.block_low, own.noise.block_high = 0.0, noise
        still = steps.count(0.0)
        if still < len(steps) and steps[still] < own.finest_step:
            own.finest_step = steps[still]
        own.changes += (len(steps) - still + 1) // 2
        weight = max(1 / _STEPS_MEMORY, 3 * WINDOW / field.count)
        own.mean_step += weight * (sum(steps[:-2]) / (len(steps) - 2) - own.mean_step)
        own.moving_share += weight * (1 - still / len(steps) - own.moving_share)


def interrupt(own: Readings) -> None:
    """After an outage the field may be anywhere in its range, without having jumped."""
    own.recent, own.median, own.earlier_median = [], inf, inf


def judge(field: FieldState, name: Statistic, usual: Extremes, value: float, readings: int) -> None:
    """Chart a statistic of the last so many readings."""
    if name in field.charts or not usual.low <= value <= usual.high:
        start_s, margins = field.time_s - readings * field.interval_s, (usual.below, usual.above)
        charts.judge(field, name, value, (usual.low, usual.high), margins, start_s)


def _note_jump(field: FieldState, own: Readings, jump: float, learn: bool) -> None:
    if jump == inf:
        return  # there is no earlier median yet
    if jumps.is_unusual(field, own, jump):
        jumps.begin(field, own, median(own.recent[-8:-3]), own.median)
    elif learn and jump > own.jump.block_high:
        own.jump.block_low, own.jump.block_high = 0.0, jump


def _restart_windows(field: FieldState, own: Readings) -> None:
    """A step has ended. The mean and the noise since then count, not those that still hold it."""
    del own.recent[: -charts.RULES["level"].normal_samples]
    if own.mean.low <= median(own.recent) <= own.mean.high:
        field.charts.pop("mean", None)
    if median(map(abs, map(sub, own.recent[1:], own.recent))) <= own.noise.high:
        field.charts.pop("noise", None)


def _judge_level(field: FieldState, own: Readings, level: float) -> None:
    alarms = [
        name for name in ("level", "jump") if name in field.charts and field.charts[name].alarm
    ]
    judge(field, "level", own.level, level, 2)
    charts.note_reach(field, "level", level)
    if "jump" in field.charts:
        jumps.follow(field, own, level, field.time_s)
        jumps.hand_over(field)
    if alarms and not any(name in field.charts for name in ("level", "jump")):
        _restart_windows(field, own)
    if quoted := field.charts.get("quoted"):
        margin = (quoted.high - quoted.low) / 2 or 1e-6 * abs(quoted.high) + 1e-30
        excess = charts.excess_of(level, quoted.low, quoted.high, margin, margin)
        charts.update(field, "quoted", excess, level, quoted.low, quoted.high, field.time_s)
