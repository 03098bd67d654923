"""A device's local hours, and the kind of each of its days, as the baselines number them."""

from datetime import date, datetime, timedelta, tzinfo
from functools import lru_cache

import numpy as np

from agent.config.calendar import Calendar
from agent.detect.baseline.hours import PAST_DAYS
from agent.detect.baseline.like_days import CLOSED, HOLIDAY
from agent.model.aggregates import QUARTER_S
from agent.model.arrays import Ints
from agent.model.clocks import HOUR_S

_FIRST_DAY = date(1970, 1, 1)


def local_hour(calendar: Calendar, time_s: float) -> int:
    """The number of the local hour in which this time lies, counted from the start of 1970."""
    return int((time_s + _offset_s(calendar.zone, time_s // QUARTER_S)) // HOUR_S)


@lru_cache(maxsize=64)
def _offset_s(zone: tzinfo, quarter: float) -> float:
    """The zone's offset from UTC in a quarter of an hour. No zone changes it within one."""
    offset = datetime.fromtimestamp(quarter * QUARTER_S, zone).utcoffset() or timedelta()
    return offset.total_seconds()


@lru_cache(maxsize=64)
def kinds_of_days(calendar: Calendar, today: int) -> Ints:
    """The kinds of the PAST_DAYS before the day with this number, and its own."""

    def kind(day: date) -> int:
        if calendar.is_closed(day):
            return CLOSED
        return HOLIDAY if calendar.is_holiday(day) else day.weekday()

    return np.array([kind(_FIRST_DAY + timedelta(n)) for n in range(today - PAST_DAYS, today + 1)])
