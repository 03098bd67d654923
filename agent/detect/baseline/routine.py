"""Excursions that count as normal: they recur, they have lasted, or an operator says so."""

from math import inf

from agent.detect.baseline import days
from agent.detect.baseline.charts import (
    DAY_S,
    FIRST_WEEK_S,
    HOUR_S,
    LEVELS,
    RULES,
    excess_of,
    holding,
)
from agent.detect.baseline.state import Excursion, FieldState

_ACCEPTED_S = 14 * DAY_S
"""Long enough for every baseline to take in the accepted behaviour, if it goes on."""
_ACKNOWLEDGED_S = 35 * DAY_S
"""What an operator has called normal may come only once a month."""
_TIMED_DAYS, _ANY_DAYS = 3, 6
"""On how many days an excursion must go as far: at one time of day, or at any."""
_JUMP_WITHIN_RANGE_S, _JUMP_WITHIN_RANGE_SHARE = 2 * HOUR_S, 1 / 40
"""A jump to a usual value is adopted once the hour has been judged, or at this share of the age."""
_SAME_TIME_S = 2 * HOUR_S
"""Starts this close count as the same time of day."""
_SAME_DAY_S = 20 * HOUR_S
"""Excursions closer than this count once: a fault that comes and goes is no routine."""
_REMEMBERED_S = 15 * DAY_S
"""Just enough for a weekly routine."""
_A_WORKING_DAY = 0
"""The first of 1970, a Thursday."""
_MOST_REMEMBERED = 24
"""Excursions, for each field."""


def recover(field: FieldState) -> None:
    """A field is back to normal by itself. Accept what it has now done often enough."""
    now_s, young = field.time_s, field.age_s < FIRST_WEEK_S
    # Only until two working days are known can what comes several times a day be a daily routine.
    unseen = young and days.like(days.table(field.days), _A_WORKING_DAY).sum() < 2
    was_zero = field.readings is not None and field.readings.level.high == 0
    past = [old for old in field.past if abs(now_s - old.time_s) < _REMEMBERED_S]
    for new in _furthest(field.ended):
        alike = [old for old in past if (old.quantity, old.side) == (new.quantity, new.side)]
        if alike and abs(new.time_s - alike[-1].time_s) < (HOUR_S if unseen else _SAME_DAY_S):
            alike[-1].value = _reach([new, alike[-1]], 1)
        else:
            alike.append(new)
            past.append(new)
        lasted = now_s - new.time_s >= HOUR_S or was_zero
        timed = [old for old in alike if _is_same_time_of_day(old.time_s, new.time_s)]
        needed_of_any = 1 if young and lasted else 2 if unseen else _ANY_DAYS
        for group, needed in ((timed, _TIMED_DAYS), (alike, needed_of_any)):
            if len(group) >= needed:
                reach = Excursion(new.quantity, new.side, _reach(group, needed), new.time_s)
                usual = _as_seen(field, reach, now_s - new.time_s)
                _accept(field, usual, FIRST_WEEK_S if young else _ACCEPTED_S)
    field.past, field.ended = past[-_MOST_REMEMBERED:], []


def has_settled(field: FieldState) -> bool:
    """Whether every alarm of a field has stood still for long enough to be adopted."""
    for name, chart in holding(field).items():
        if name == "mean" and "level" in field.charts and field.charts["level"].alarm:
            continue  # its narrow margin would take noise for growth
        if chart.normal_count:
            return False  # it may be recovering
        before_s = max(field.age_s - (field.time_s - chart.since_s), HOUR_S)
        # A change that has lasted as long as the baseline that it contradicts is as good as that.
        wait_s = RULES[name].adopt_s if name == "quoted" else min(RULES[name].adopt_s, before_s)
        if name == "jump" and _is_within_range(field):
            wait_s = min(_JUMP_WITHIN_RANGE_S, before_s * _JUMP_WITHIN_RANGE_SHARE)
        if not chart.alarm or abs(field.time_s - chart.grown_s) < wait_s:
            return False
    return True


def adopt(field: FieldState, acknowledged: bool) -> None:
    """End a field's alarms, and accept how far they went."""
    open_now = [
        Excursion(RULES[name].quantity, chart.side, chart.value, chart.since_s)
        for name, chart in field.charts.items()
    ]
    ended, field.charts, field.ended = field.ended + open_now, {}, []
    reach = field.alarm.reach if field.alarm else {}
    sides = {e.side for e in ended if e.quantity in (*LEVELS, "relation", "duty")}
    # Where a longer mean has not been seen yet, it will go as far as the level has.
    ended = [
        seen
        for each in ended
        for seen in _as_seen(field, each, inf)
        if seen.quantity == each.quantity or seen.quantity not in reach
    ]
    ended += [Excursion(q, side, ends[side > 0], 0) for q, ends in reach.items() for side in sides]
    if acknowledged:
        _accept(field, ended, _ACKNOWLEDGED_S)
    else:
        # A new level is no reason to expect more jumps.
        _accept(field, [e for e in ended if e.quantity != "jump"], _ACCEPTED_S)
        field.ended = [e for e in ended if e.quantity == "jump"]
        recover(field)


def expire(field: FieldState) -> None:
    field.accepted = [old for old in field.accepted if old.time_s > field.age_s]


def _is_within_range(field: FieldState) -> bool:
    if not (own := field.readings) or own.median == inf:
        return False
    usual = own.level
    return abs(excess_of(own.median, usual.low, usual.high, usual.below, usual.above)) < 0.25


def _is_same_time_of_day(one_s: float, other_s: float) -> bool:
    return (one_s - other_s + _SAME_TIME_S) % DAY_S <= 2 * _SAME_TIME_S


def _reach(alike: list[Excursion], count: int) -> float:
    """How far at least `count` of them went."""
    return sorted(alike, key=lambda excursion: excursion.side * excursion.value)[-count].value


def _as_seen(field: FieldState, excursion: Excursion, lasted_s: float) -> list[Excursion]:
    """An excursion of a field's level also moves its longer means, by the share that it lasts."""
    own, side = field.readings, excursion.side
    if excursion.quantity not in LEVELS:
        return [excursion]
    seen = []
    for quantity, span_s in LEVELS.items():
        value = excursion.value
        if span_s > max(lasted_s, LEVELS[excursion.quantity]):
            if not own or own.level.high == inf:
                continue
            edge = own.level.high if side > 0 else own.level.low
            if side * (value - edge) < 0:
                continue
            value = edge + (value - edge) * lasted_s / span_s
        seen.append(Excursion(quantity, side, value, excursion.time_s))
    return seen


def _accept(field: FieldState, excursions: list[Excursion], for_s: float) -> None:
    new = [Excursion(e.quantity, e.side, e.value, field.age_s + for_s) for e in excursions]
    field.accepted = _furthest(new + field.accepted)


def _furthest(excursions: list[Excursion]) -> list[Excursion]:
    """One for each quantity and direction."""
    for jump in (e for e in excursions if e.quantity == "jump"):
        jump.side, jump.value = 1, abs(jump.value)
    ordered = sorted(excursions, key=lambda excursion: excursion.side * excursion.value)
    return list({(e.quantity, e.side): e for e in ordered}.values())
