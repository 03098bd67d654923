"""Schedules: weekly times on the local clock, as written under `during` and `mute_during`."""

import re
from collections.abc import Iterator
from datetime import datetime, tzinfo
from functools import lru_cache
from math import inf

from agent.config.section import Problem
from agent.model.aggregates import QUARTER_S

DAY_MINUTES = 1440
WEEK_MINUTES = 7 * DAY_MINUTES
MAX_ENTRIES = 50
_DAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_TIMES = re.compile(r"(\d\d?):(\d\d) ?- ?(\d\d?):(\d\d)$")
_EXAMPLE = (
    "write days, times or both, like `mon-fri 06:30-14:00`, `sat,sun` or `22:00-05:00`; "
    "for several, write a list"
)

ScheduleText = str | list[str]
"""A schedule as the user wrote it: one entry such as `mon-fri 06:30-14:00`, or several."""


class Schedule:
    """The minutes of the week that a schedule covers, at one byte each."""

    def __init__(self, entries: tuple[str, ...], zone: tzinfo) -> None:
        self._zone = zone
        self._minutes = bytearray(WEEK_MINUTES)
        for entry in entries:
            for start, length in _spans(entry):
                for minute in range(start, start + length):
                    self._minutes[minute % WEEK_MINUTES] = 1

    def holds(self, time_s: float) -> bool:
        return bool(self._minutes[self._minute(time_s)])

    def next_check_s(self, time_s: float) -> float:
        """A time before which the answer of `holds` does not change."""
        minute = self._minute(time_s)
        other = 1 - self._minutes[minute]
        if other not in self._minutes:
            return inf
        change = self._minutes.find(other, minute)
        minutes = (change if change >= 0 else WEEK_MINUTES) - minute
        # Daylight saving can move the local clock at any quarter-hour, so check again at each.
        next_quarter_s = (time_s // QUARTER_S + 1) * QUARTER_S
        return min((time_s // 60 + minutes) * 60, next_quarter_s)

    def end_s(self, time_s: float) -> float:
        """When the period that this time lies in ends. For a time outside any, that time itself."""
        while time_s < inf and self.holds(time_s):
            time_s = self.next_check_s(time_s)
        return time_s

    def _minute(self, time_s: float) -> int:
        """The minute of the local week, counted from Monday 00:00."""
        local = datetime.fromtimestamp(time_s, self._zone)
        return local.weekday() * DAY_MINUTES + local.hour * 60 + local.minute


def schedule(times: ScheduleText | None, zone: tzinfo) -> Schedule | None:
    """The Schedule for these entries, or None for no entries. Equal schedules share one object."""
    return _shared(_entries(times), zone) if times else None


def schedule_problems(key: str, times: ScheduleText | None) -> Iterator[Problem]:
    entries = _entries(times or [])
    if times == []:
        yield key, f"this list is empty; {_EXAMPLE}"
    if len(entries) > MAX_ENTRIES:
        yield key, f"there are over {MAX_ENTRIES} entries here; use fewer, longer ones"
    for entry in entries[:MAX_ENTRIES]:
        try:
            _spans(entry)
        except ValueError as error:
            yield key, f"{error}; {_EXAMPLE}"


_shared = lru_cache(maxsize=256)(Schedule)


def _entries(times: ScheduleText) -> tuple[str, ...]:
    return (times,) if isinstance(times, str) else tuple(times)


def _spans(entry: str) -> list[tuple[int, int]]:
    """For each day of an entry, the minute of the week at which it starts, and its minutes.

    A range such as `22:00-05:00` starts on the named day, and runs into the next.
    """
    text = " ".join(entry.lower().replace("–", "-").split())
    start, length = 0, DAY_MINUTES
    if times := _TIMES.search(text):
        start, end = _minute_of_day(*times.group(1, 2)), _minute_of_day(*times.group(3, 4))
        if start == end:
            raise ValueError(f"{times[0]} has no length")
        length, text = (end - start) % DAY_MINUTES or DAY_MINUTES, text[: times.start()]
    parts = re.findall("[^, ]+", re.sub(" ?- ?", "-", text))
    if not (parts or times):
        raise ValueError("this is empty")
    days = [day for part in parts for day in _days(part)] or range(7)
    return [(day * DAY_MINUTES + start, length) for day in days]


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
    raise ValueError(f"{word[:20]!r} is neither a day nor a range of times")
