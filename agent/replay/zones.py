"""Times that only the rows before them can place: local time, and a clock with no date."""

import re
from collections.abc import Hashable
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from functools import lru_cache
from zoneinfo import ZoneInfo

from agent.replay.moments import DAY_S, parse_count, zone_offset_s

_IN_HEADER = re.compile(r"(?<![A-Z])(?:UTC|GMT)(?: ?[-+]\d\d?(?::?\d\d)?)?|[A-Z]\w+(?:/\w+)+")
_ZONE_CELL = re.compile(r"(?:UTC|GMT) ?[-+][\d:]+|[-+]\d\d:\d\d|[-+]0\d[03]0|[A-Z]\w+(?:/[-+\w]+)+")
_MAX_SERIES = 100_000


def parse_zone(text: str) -> tzinfo | None:
    """A name such as Europe/Berlin, or an offset such as +02:00."""
    if re.fullmatch(r"(?:UTC|GMT)? ?[-+][\d:]+|UTC|GMT", text, re.IGNORECASE):
        offset_s = zone_offset_s(text.upper())
        return None if offset_s is None else timezone(timedelta(seconds=offset_s))
    try:
        return ZoneInfo(text)
    except (KeyError, ValueError, OSError):
        return None


def zone_in_header(name: str) -> tzinfo | None:
    """As in "Time (UTC)" or "Date Time, GMT+02:00"."""
    match = _IN_HEADER.search(re.sub(r"(?<![a-z])utc\b", "UTC", name))
    return parse_zone(match[0]) if match else None


def abbreviation_in_header(name: str, site_zone: tzinfo | None) -> tzinfo | None:
    """As in "Time (CET)". People write that in summer too, so a site's zone that has it wins."""
    for word in re.findall(r"(?<![A-Za-z])[A-Z]{3,4}(?![A-Za-z])", name):
        if (offset_s := zone_offset_s(word)) is not None:
            offset = timedelta(seconds=offset_s)
            seasons = (datetime(2024, month, 1, tzinfo=site_zone) for month in (1, 7))
            same = any(season.utcoffset() == offset for season in seasons)
            return site_zone if same else timezone(offset, word)
    return None


@lru_cache(maxsize=256)
def zone_in_cell(cell: str) -> tzinfo | None:
    """CET, +01:00, UTC+1 or Europe/Berlin. A bare -5 is far more often a measurement."""
    cell = cell.strip()
    if cell.isalpha():
        offset_s = zone_offset_s(cell.upper())
        return None if offset_s is None else timezone(timedelta(seconds=offset_s))
    return parse_zone(cell) if _ZONE_CELL.fullmatch(cell) else None


def is_zone(cell: str) -> bool:
    """Also of the common abbreviations that stand for several offsets."""
    return cell.strip() in ("AST", "CST", "IST") or zone_in_cell(cell) is not None


@lru_cache(maxsize=256)
def zone_in_hours(cell: str) -> tzinfo | None:
    """As in 1, -5 or 5.5, under a name that says so."""
    hours = parse_count(cell)
    usable = hours is not None and abs(hours) <= 14
    return timezone(timedelta(hours=hours or 0)) if usable else None


@lru_cache(maxsize=64)
def _offset_all_day_s(day: float, zone: tzinfo) -> float | None:
    """East of UTC on this local day since 1970, or None if the clocks change around then."""
    before, after = (datetime.fromtimestamp((day + x) * DAY_S, zone).utcoffset() for x in (-1, 2))
    return before.total_seconds() if before is not None and before == after else None


class LocalTime:
    """Turns local time into UTC. Keeps two numbers for each of at most 100,000 series.

    When summer time ends an hour comes twice. A row belongs to the pass that carries its series
    on in the direction that it was going, so files with the newest row first work too.
    """

    def __init__(self) -> None:
        self._last: dict[Hashable, tuple[float, float]] = {}

    def utc_s(self, wall_s: float, zone: tzinfo, series: Hashable) -> float:
        if (offset_s := _offset_all_day_s(wall_s // DAY_S, zone)) is not None:
            early_s = late_s = wall_s - offset_s
        else:
            wall = datetime.fromtimestamp(wall_s, UTC).replace(tzinfo=zone)
            early_s, late_s = wall.timestamp(), wall.replace(fold=1).timestamp()
        last_s, step_s = self._last.get(series, (early_s, 0.0))
        time_s = early_s
        if late_s > early_s:
            backwards = step_s < 0 or (step_s == 0 and last_s > late_s)
            near_s, far_s = (late_s, early_s) if backwards else (early_s, late_s)
            passed = near_s > last_s if backwards else near_s < last_s
            # The same time again is a repeat, unless the rows are as far apart as the two passes.
            if passed or (near_s == last_s and abs(step_s) >= late_s - early_s):
                near_s = far_s
            time_s = near_s
        if series in self._last or len(self._last) < _MAX_SERIES:
            self._last[series] = time_s, time_s - last_s or step_s
        return time_s


class ImpliedDates:
    """Puts each time of day on the day that brings it nearest to its series' previous row."""

    def __init__(self) -> None:
        self._last_s: dict[Hashable, float] = {}

    def wall_s(self, clock_s: float, series: Hashable) -> float:
        last_s = self._last_s.get(series, clock_s)
        wall_s = clock_s + round((last_s - clock_s) / DAY_S) * DAY_S
        if series in self._last_s or len(self._last_s) < _MAX_SERIES:
            self._last_s[series] = wall_s
        return wall_s
