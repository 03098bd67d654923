"""Schedules: days and times on the local clock, as written under `during` and `mute_during`."""

import re
from collections.abc import Iterator
from datetime import date, datetime, timedelta
from functools import lru_cache
from math import inf
from typing import NamedTuple

from agent.config.calendar import DATES, Calendar, date_range
from agent.config.section import Problem
from agent.model.aggregates import QUARTER_S
from agent.model.clocks import DAY_S

DAY_MINUTES = 1440
MAX_ENTRIES = 50
WORKDAYS = "workdays"
ENDLESS_S = 400 * DAY_S
"""A period that lasts longer than this counts as having no end."""
_DAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_TIMES = re.compile(r"(\d\d?):(\d\d) ?- ?(\d\d?):(\d\d)$")
_EXAMPLE = (
    "write days, times or both, like `mon-fri 06:30-14:00`, `workdays`, `22:00-05:00` or "
    "`2026-12-23 to 2027-01-03`; for several, write a list"
)

ScheduleText = str | list[str]
"""A schedule as the user wrote it: one entry such as `mon-fri 06:30-14:00`, or several."""


class _Entry(NamedTuple):
    """A range of times, which may run into the next day, on each of the days that it names."""

    weekdays: frozenset[int]
    dates: tuple[tuple[date, date], ...]
    workdays: bool
    start: int
    minutes: int

    def starts_on(self, day: date, calendar: Calendar) -> bool:
        return (
            day.weekday() in self.weekdays
            or any(first <= day <= last for first, last in self.dates)
            or (self.workdays and calendar.is_workday(day))
        )


class Schedule:
    """Memory: a byte for each minute of the last few days that were asked about."""

    def __init__(self, entries: tuple[str, ...], calendar: Calendar) -> None:
        self._calendar, self._entries = calendar, [_entry(each) for each in entries]
        self._minutes_of = lru_cache(maxsize=4)(self._work_out)

    def holds(self, time_s: float) -> bool:
        local = datetime.fromtimestamp(time_s, self._calendar.zone)
        return bool(self._minutes_of(local.date())[local.hour * 60 + local.minute])

    def next_check_s(self, time_s: float) -> float:
        """A time before which the answer of `holds` does not change. It is soon, in case the
        computer's clock is set."""
        return min(self._change_s(time_s), _next_quarter_s(time_s))

    def end_s(self, time_s: float) -> float:
        """When the period that this time lies in ends. For a time outside any, that time itself."""
        return self.next_change_s(time_s) if self.holds(time_s) else time_s

    def next_change_s(self, time_s: float) -> float:
        """When the answer of `holds` next changes, or infinity."""
        holds, later_s = self.holds(time_s), time_s
        while self.holds(later_s) == holds:
            if (later_s := self._change_s(later_s)) > time_s + ENDLESS_S:
                return inf
        return later_s

    def _change_s(self, time_s: float) -> float:
        """The time of the next change on this local day, or else the end of the day."""
        zone = self._calendar.zone
        local = datetime.fromtimestamp(time_s, zone)
        minutes, minute = self._minutes_of(local.date()), local.hour * 60 + local.minute
        change = minutes.find(1 - minutes[minute], minute)
        change_s = (time_s // 60 + (change if change >= 0 else DAY_MINUTES) - minute) * 60
        # Daylight saving can move the local clock at any quarter of an hour.
        is_moved = datetime.fromtimestamp(change_s, zone).utcoffset() != local.utcoffset()
        return min(change_s, _next_quarter_s(time_s)) if is_moved else change_s

    def _work_out(self, day: date) -> bytes:
        """For each minute of a day, whether the schedule covers it."""
        minutes = bytearray(3 * DAY_MINUTES)
        for place, each in enumerate((day - timedelta(1), day)):
            for entry in self._entries:
                if entry.starts_on(each, self._calendar):
                    start = place * DAY_MINUTES + entry.start
                    minutes[start : start + entry.minutes] = b"\1" * entry.minutes
        return bytes(minutes[DAY_MINUTES : 2 * DAY_MINUTES])


def schedule(times: ScheduleText | None, calendar: Calendar) -> Schedule | None:
    """The Schedule for these entries, or None for no entries. Equal schedules share one object."""
    return _shared(_entries(times), calendar) if times else None


def schedule_problems(key: str, times: ScheduleText | None) -> Iterator[Problem]:
    entries = _entries(times or [])
    if times == []:
        yield key, f"this list is empty; {_EXAMPLE}"
    if len(entries) > MAX_ENTRIES:
        yield key, f"there are over {MAX_ENTRIES} entries here; use fewer, longer ones"
    for entry in entries[:MAX_ENTRIES]:
        try:
            _entry(entry)
        except ValueError as error:
            yield key, f"{str(error).partition(';')[0]}; {_EXAMPLE}"


_shared = lru_cache(maxsize=256)(Schedule)


def _entries(times: ScheduleText) -> tuple[str, ...]:
    return (times,) if isinstance(times, str) else tuple(times)


def _next_quarter_s(time_s: float) -> float:
    return (time_s // QUARTER_S + 1) * QUARTER_S


def _entry(written: str) -> _Entry:
    """Raises ValueError with the beginning of a sentence for the user."""
    text = " ".join(written.lower().replace("–", "-").split())
    start, length = 0, DAY_MINUTES
    if times := _TIMES.search(text):
        start, end = _minute_of_day(*times.group(1, 2)), _minute_of_day(*times.group(3, 4))
        if start == end:
            raise ValueError(f"{times[0]} has no length")
        length, text = (end - start) % DAY_MINUTES or DAY_MINUTES, text[: times.start()]
    dates = tuple(date_range(found[0]) for found in DATES.finditer(text))
    parts = set(re.findall("[^, ]+", re.sub(" ?- ?", "-", DATES.sub(",", text))))
    if not (parts or dates or times):
        raise ValueError("this is empty")
    if dates and parts:
        raise ValueError("dates and days in one entry could mean both, or either")
    named = [day for part in sorted(parts - {WORKDAYS}) for day in _days(part)]
    weekdays = frozenset(named if parts or dates else range(7))
    return _Entry(weekdays, dates, WORKDAYS in parts, start, length)


def _minute_of_day(hour: str, minute: str) -> int:
    if int(minute) > 59 or int(hour) * 60 + int(minute) > DAY_MINUTES:
        raise ValueError(f"{hour}:{minute} is no time of day")
    return int(hour) * 60 + int(minute)


def _days(part: str) -> list[int]:
    first, dash, last = part.partition("-")
    start, end = _day(first), _day(last if dash else first)
    return [(start + offset) % 7 for offset in range((end - start) % 7 + 1)]


def _day(word: str) -> int:
    for number, name in enumerate(_DAYS):
        if len(word) >= 3 and name.startswith(word):
            return number
    raise ValueError(f"{word[:20]!r} is neither a day, a date nor a range of times")
