"""CUSUM control charts (Page, 1954), one for each statistic of a field that is unusual.

A statistic's *excess* is how far it lies outside its usual range, in margins: positive above,
negative below, 0 within. Each baseline sets its margins so that an excess of 1 is rare in health.
"""

from math import inf, nan
from typing import NamedTuple

from agent.detect.baseline.state import Cusum, Excursion, FieldState, Statistic

HOUR_S = 3600
DAY_S = 24 * HOUR_S
FIRST_WEEK_S = 7 * DAY_S
"""Until a whole week has been seen, what ends by itself is most likely part of the week."""

NOTICED = 0.5
"""Margins. A chart is kept from here, which gives `since`, and is normal again only under this."""
GROSS = 2.5
"""Margins. No slow change gets this far before it is found."""
_GROWTH = 0.25
"""Margins. A fault whose worst value grows by this much, and by a twentieth, has not settled."""
_ACCEPTED_WIDTHS = 0.3
"""A margin grows by this share of what an accepted excursion adds to the range: at first by all."""
_LONGEST_HOLD_S = 6 * HOUR_S
"""The most that `normal_share` holds back a recovery."""

SPAN = 12
"""Hours. Their mean evens out a thermostat's cycles, and so shows its duty."""
LEVELS = {"level": 0, "hour": HOUR_S, "hours": SPAN * HOUR_S}
"""The quantities in the field's own unit, with the seconds that each is the mean of."""


class ChartRule(NamedTuple):
    quantity: str
    """Statistics of one quantity share a unit, and what is accepted as normal."""
    cap: float
    """Margins. The most that one sample adds to the CUSUM, beyond the allowance of 1."""
    threshold: float
    """Margins. The CUSUM at which the chart alarms."""
    normal_samples: int
    """How many in a row end the alarm."""
    normal_share: float
    """And they must last this share of the fault's time, for one that comes and goes."""
    adopt_s: float
    """How long the change must stand still to be adopted."""
    knows_the_hour: bool = True
    """If not, a stopped machine would look like a recovery."""


# Judged at each reading, on a median of five, so these alarm on the third bad reading.
_LEVEL = ChartRule("level", 1, 0, 10, 0.03, 3 * DAY_S, knows_the_hour=False)
# Judged every eight readings.
_WINDOW = ChartRule("level", 1, 0.1, 1, 0.03, 3 * DAY_S, knows_the_hour=False)
# Judged each hour. One odd hour is never enough: it may be a glitch, or a clock that changed.
_HOURLY = ChartRule("hour", 1.5, 2.5, 2, 0.05, 3 * DAY_S)
# Judged each hour, on what has already lasted.
_LASTED = ChartRule("", 1, 0, 2, 0.05, 3 * DAY_S)
# Judged each day. One odd day is never enough.
_DAILY = ChartRule("hours", 0.6, 0.8, 2, 0, 7 * DAY_S)

RULES: dict[Statistic, ChartRule] = {
    # In the order in which a summary prefers them.
    "level": _LEVEL,
    "jump": _LEVEL._replace(quantity="jump", adopt_s=DAY_S),
    "relation": _LEVEL._replace(
        quantity="relation", threshold=2, normal_samples=20, normal_share=0.1
    ),
    "off_for": _LASTED._replace(quantity="off_for"),
    "on_for": _LASTED._replace(quantity="on_for"),
    "starts": _LASTED._replace(quantity="starts", normal_samples=4),
    "hour": _HOURLY,
    "hours": _HOURLY._replace(quantity="hours"),
    "mean": _WINDOW,
    "noise": _WINDOW._replace(quantity="noise", normal_samples=2),
    "no_peak": _LASTED._replace(quantity="no_peak"),
    "day_duty": _DAILY._replace(quantity="duty"),
    "day_relation": _DAILY._replace(quantity="relation"),
    "day_mean": _DAILY,
    "day_running": _DAILY,
    "day_low": _DAILY._replace(quantity="hour", threshold=1.3),
    "day_high": _DAILY._replace(quantity="hour", threshold=1.3),
    # The range that an incident quotes, where it was opened before this baseline knew of it.
    "quoted": _LEVEL._replace(normal_samples=20, normal_share=0),
}


def excess_of(value: float, low: float, high: float, below: float, above: float) -> float:
    if value > high:
        return (value - high) / above
    return (value - low) / below if value < low else 0.0


def widened(field: FieldState, name: Statistic, low: float, high: float) -> tuple[float, float]:
    """A usual range, with the excursions that have been accepted as normal."""
    for excursion in field.accepted:
        if excursion.quantity == RULES[name].quantity:
            if excursion.side > 0:
                high = max(high, excursion.value)
            else:
                low = min(low, excursion.value)
    return low, high


def update(
    field: FieldState,
    name: Statistic,
    excess: float,
    value: float,
    low: float,
    high: float,
    start_s: float,
) -> None:
    """Chart one sample, which covers the time from `start_s` to the field's latest reading."""
    chart, rule, now_s = field.charts.get(name), RULES[name], field.time_s
    if chart is None:
        if abs(excess) <= NOTICED:
            return
        side = 1 if excess > 0 else -1
        chart = field.charts[name] = Cusum(side, start_s, value, low, high, now_s)
    outside = excess * chart.side
    if outside > chart.excess or (outside >= 1 and not chart.alarm):
        chart.excess, chart.value, chart.low, chart.high = outside, value, low, high
        chart.at_s = start_s
    if not chart.alarm:
        chart.cusum = max(0.0, chart.cusum + min(outside - 1, rule.cap))
        if outside >= 1 and chart.cusum >= rule.threshold:
            chart.alarm, chart.grown_to = True, outside
            chart.abnormal_s = chart.grown_s = now_s
            chart.crept = rule.quantity == "level" and start_s - chart.since_s >= HOUR_S
        elif outside <= NOTICED and not chart.cusum:
            del field.charts[name]
    elif outside > NOTICED or -outside >= 1:
        chart.abnormal_s, chart.normal_count = now_s, 0
        # A time that keeps counting up is no sign that the fault itself grows.
        if outside > chart.grown_to + max(_GROWTH, outside / 20) and rule.quantity not in _TIMES:
            chart.grown_s, chart.grown_to = now_s, outside
    elif not (field.alarm and field.alarm.idle):
        chart.normal_count += 1
        hold_s = min(rule.normal_share * (chart.abnormal_s - chart.since_s), _LONGEST_HOLD_S)
        # A drift that was still there would keep the field away from the far end of its range.
        drift = chart.value - (chart.high if chart.side > 0 else chart.low)
        chart.crept &= value - drift >= low if chart.side > 0 else value - drift <= high
        if chart.crept and chart.excess < GROSS:
            hold_s = DAY_S  # a drift on top of a daily cycle shows at first only at its peaks
        if chart.normal_count >= rule.normal_samples and abs(now_s - chart.abnormal_s) >= hold_s:
            _end(field, name)


def _end(field: FieldState, name: Statistic) -> None:
    chart, rule = field.charts.pop(name), RULES[name]
    field.ended.append(Excursion(rule.quantity, chart.side, chart.value, chart.since_s))
    # Longer means that hold the same fault would only draw out its end.
    if name in ("level", "on_for", "off_for"):
        restart_means(field)
        if (
            (longer := field.charts.get("hours"))
            and longer.since_s > chart.since_s - DAY_S / 2
            and chart.excess >= GROSS
        ):
            del field.charts["hours"]
    if rule.knows_the_hour and not name.startswith("day_"):
        for other, daily in list(field.charts.items()):
            if other.startswith("day_") and daily.since_s > chart.since_s - DAY_S:
                del field.charts[other]


_TIMES = ("on_for", "off_for", "no_peak")


def judge(
    field: FieldState,
    name: Statistic,
    value: float,
    usual: tuple[float, float],
    margins: tuple[float, float],
    start_s: float,
) -> None:
    """Chart one sample against its usual range, and the margins below and above that."""
    (low, high), (below, above) = usual, margins
    if field.accepted:
        low, high = widened(field, name, low, high)
        added = usual[0] - low + high - usual[1] if high < inf else 0
        more = added * (_ACCEPTED_WIDTHS if field.age_s > FIRST_WEEK_S else 1)
        below, above = below + more * (low < usual[0]), above + more * (high > usual[1])
    update(field, name, excess_of(value, low, high, below, above), value, low, high, start_s)


def restart_means(field: FieldState) -> None:
    field.days.last_hours, field.days.today[:] = [], nan


def note_reach(field: FieldState, quantity: str, value: float) -> None:
    if field.alarm:
        low, high = field.alarm.reach.get(quantity, (value, value))
        field.alarm.reach[quantity] = min(low, value), max(high, value)


def holding(field: FieldState) -> dict[Statistic, Cusum]:
    """The charts that keep an anomaly open: those in alarm, or on their way there.

    One odd day is no part of a quicker fault, and the next like day may be long in coming.
    """
    is_wear = field.alarm and field.alarm.is_wear
    return {
        name: chart
        for name, chart in field.charts.items()
        if chart.alarm or (chart.cusum and (is_wear or not name.startswith("day_")))
    }


def in_alarm(field: FieldState) -> bool:
    return any(chart.alarm for chart in field.charts.values())
