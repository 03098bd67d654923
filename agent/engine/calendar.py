"""A device's local hours, and the kind of each of its days."""

from collections.abc import Container
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta, tzinfo
from functools import lru_cache

import numpy as np
from msgspec import Struct

from agent.config.calendar import NO_HOLIDAYS, public_holidays
from agent.detect.baseline.hours import PAST_DAYS
from agent.detect.baseline.like_days import CLOSED, HOLIDAY
from agent.model.arrays import Ints
from agent.model.clocks import HOUR_S

_FIRST_DAY = date(1970, 1, 1)


class Calendar(Struct, frozen=True):
    zone: tzinfo = UTC
    holidays: str = NO_HOLIDAYS
    closed: tuple[tuple[date, date], ...] = ()

    def hour(self, time_s: float) -> int:
        """The number of the local hour in which this time lies, counted from the start of 1970."""
        offset = datetime.fromtimestamp(time_s, self.zone).utcoffset() or timedelta()
        return int((time_s + offset.total_seconds()) // HOUR_S)

    def kinds(self, today: int) -> Ints:
        """The kinds of the PAST_DAYS before the day with this number, and its own."""
        return _kinds(self, today)


@lru_cache(maxsize=64)
def _kinds(calendar: Calendar, today: int) -> Ints:
    holidays: Container[date] = ()
    # The time zone's country may be one that has no calendar.
    with suppress(ValueError):
        holidays = public_holidays(calendar.holidays)

    def kind(day: date) -> int:
        if any(first <= day <= last for first, last in calendar.closed):
            return CLOSED
        return HOLIDAY if day in holidays else day.weekday()

    return np.array([kind(_FIRST_DAY + timedelta(n)) for n in range(today - PAST_DAYS, today + 1)])
