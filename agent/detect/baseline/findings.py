"""What is abnormal about a field, in the terms that a summary quotes."""

from typing import NamedTuple

from agent.detect.baseline import cycles
from agent.detect.baseline.charts import LEVELS, RULES, SPAN
from agent.detect.baseline.field import FieldMonitor
from agent.detect.baseline.state import Statistic


class Span(NamedTuple):
    """A value, and the usual range that it lies outside."""

    value: float
    low: float
    high: float


class Finding(NamedTuple):
    name: str
    statistic: Statistic
    measured: Span
    """In the statistic's own unit: the field's, seconds, starts, or a share of the time."""
    level: Span | None
    """The same in the field's unit, where it can be put so."""
    since_s: float
    at_s: float
    """When the sample began that `measured` describes."""
    excess: float
    abrupt: bool
    duty: Span | None = None
    """For a machine that cycles, if its share of running time is what has changed."""
    mark: float = 0.0
    """The level before a jump, or the peak that no longer comes."""
    predictors: tuple[str, ...] = ()
    switches_off: bool = False
    """Whether the lower of its two levels is zero, as that of a power is."""


def explain(name: str, monitor: FieldMonitor, predictors: tuple[str, ...]) -> Finding:
    """Of a field with a chart in alarm."""
    field = monitor.state
    statistic = next(s for s in RULES if s in field.charts and field.charts[s].alarm)
    chart = field.charts[statistic]
    measured = Span(chart.value, chart.low, chart.high)
    level, duty, mark = None, None, 0.0
    if RULES[statistic].quantity in LEVELS:
        level = measured
    elif statistic == "jump" and field.readings:
        mark = field.readings.before_jump
        level = _moved(measured, mark)
    elif statistic == "relation":
        level = _moved(measured, monitor.level - measured.value)
    elif statistic == "day_relation":
        level = _moved(measured, field.days.last_running - measured.value)
    elif statistic == "day_duty":
        duty = measured
    elif statistic == "no_peak" and (usual := monitor.hours.usual_cycles):
        mark = usual.peak
    if statistic in ("hour", "hours"):
        duty = _duty(monitor, measured, 1 if statistic == "hour" else SPAN)
    abrupt = chart.abrupt or statistic == "jump"
    related = predictors if RULES[statistic].quantity == "relation" else ()
    return Finding(
        name, statistic, measured, level, chart.since_s, chart.at_s, chart.excess, abrupt,
        duty, mark, related, monitor.hours.rests_at_zero,
    )  # fmt: skip


def _moved(span: Span, by: float) -> Span:
    return Span(span.value + by, span.low + by, span.high + by)


def _duty(monitor: FieldMonitor, means: Span, hours: int) -> Span | None:
    field = monitor.state
    if field.readings is None:
        return means
    if not (monitor.hours.cycles_regularly and monitor.hours.rests_at_zero):
        return None
    off, on = cycles.levels(field.cycle)
    as_means, low, high = (min(max((mean - off) / (on - off), 0), 1) for mean in means)
    shares = field.days.last_duties[-hours:]
    value = sum(shares) / len(shares) / 100
    # The mean may instead have moved because the machine draws more, or less, while it runs.
    explains = abs(value - as_means) < max(value - high, low - value) / 2
    return Span(value, low, high) if explains else None
