"""Parses the text of a date, a time of day, a Unix time or a spreadsheet's day number.

Each parser returns None for text that is not in its format. A period such as `10:00 to 11:00` is
read as its start.
"""

import re
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, date, datetime, tzinfo
from functools import lru_cache, partial
from typing import NamedTuple, get_args

from msgspec import Struct

from agent.model.clocks import DAY_S
from agent.replay.tables.date_names import is_afternoon, month_number
from agent.replay.tables.numbers import parse_number
from agent.replay.tables.zones import ZONE, zone_named
from agent.replay.types import DateOrder

ORDERS: tuple[DateOrder, ...] = get_args(DateOrder)
_YEARS = range(1900, 2201)
_MAX_CHARS = 100
_EPOCH = datetime.fromisoformat("1970-01-01")
_SERIAL_OF_1970 = 25569
"""A spreadsheet's day number for 1970-01-01."""

NUMERIC_DATE = re.compile(r"(?:[^\d :]+ )?(\d+)[-/. 年년] ?(\d\d?)[-/. 月월] ?(\d+)[.,日일]?")
"""A date of three numbers, perhaps after a weekday."""
_NAMED_DATE = re.compile(r"[^\d:=]{0,25}(\d{4}|\d\d?)[^\d:=]{1,20}(\d{4}|\d\d?)[.,]?")
"""A date of two numbers. One of the words around them should name a month."""
# A time of day as 14:30:00, 14h30 or 14时30分, as in 20240301T143000, and as 14.30.00 after a date.
# Each pattern has the same groups: hours, minutes, seconds and fraction.
_CLOCK = re.compile(
    r"(?<!\d)(\d\d?)(?::| ?[h时時시] ?)(\d\d?)(?:(?::|[m分분] ?)(\d\d?)(?:[.,:](\d+))?)?"
)
_COMPACT_CLOCK = re.compile(r"(?<=^\d{8})[T_ :-]?(\d\d):?(\d\d)?(\d\d)?(?:\.(\d+))?(?![\d:])")
_DOTTED_CLOCK = re.compile(r"(?<=[ T_])(\d\d?)[.-](\d\d)(?:[.-](\d\d)(?:[.,](\d+))?)?(?![\d.])")
_WHOLE_HOUR = re.compile(r"(?<![^ ])(\d\d?)(?= ?[AaPp]\.? ?[Mm]\b)")
"""Finds the hour in `2 PM`."""
_ZONE_AFTER_CLOCK = re.compile(rf"(?P<before>\D*?)(?P<zone>{ZONE})(?:\D*$|(?P<after>.*))")
"""Finds the zone. Words after it only name it again, as in `GMT+0100 (CET)`."""
_DATE_AFTER_CLOCK = re.compile(r"(?:[A-Z][a-z]{2,}\W+)*\d.*|$")
"""Finds a date after a time of day, with any weekday or month before its first number."""
_FILLER = re.compile(
    r"(?i)(?<![^\s,(])(?:T|at|um|Uhr|à|às|a las|alle|om|klo?|h|hrs?|s|г|р|r|from|von)\b"
    r"|[-\s.,()\[@:/_日일分분秒초]"
)
"""Words and marks beside a time of day that say nothing about it."""
_UNTIL = re.compile(r"[–—~～]| (?:-+|/|to|until|bis|à|a[ul]?|até|t[io]ll?|tot|do) |[/-](?=\d{4}-)")
"""What stands between a period's start and its end."""


class Moment(Struct, frozen=True, gc=False):
    """A time as a row gives it, before any zone is applied."""

    wall_s: float
    """What the clock showed, as seconds since 1970 on that clock."""
    zone: tzinfo | str | None = None
    """The clock's zone, if the row names one. It is left as text if it is unknown or ambiguous."""


class DateStyle(NamedTuple):
    """What settles a date that can be read in several ways. For None, the first fit is taken."""

    order: DateOrder | None = None
    language: str | None = None


ANY_STYLE = DateStyle()
Parser = Callable[[str], Moment | None]
_MIDNIGHT = Moment(0)


def parse_written(cell: str, style: DateStyle = ANY_STYLE) -> Moment | None:
    """A date, with or without a time of day."""
    if cell[13:14] == ":" and cell[4] == "-":
        try:
            iso = datetime.fromisoformat(cell)
            wall_s = (datetime.combine(iso, iso.time()) - _EPOCH).total_seconds()
            return Moment(wall_s, iso.tzinfo) if iso.year in _YEARS else None
        except ValueError:
            pass
    # Most cells are a date, a space and a time of day. Both recur, so the caches have them.
    text, _, rest = cell.partition(" ")
    day = parse_day(text, style)
    if day is None or (clock := parse_clock(rest) if rest else _MIDNIGHT) is None:
        text, clock = split_date(cell)
        day = parse_day(text, style)
    return None if day is None or clock is None else Moment(day * DAY_S + clock.wall_s, clock.zone)


@lru_cache(maxsize=2048)
def parse_clock(cell: str) -> Moment | None:
    """A time of day alone, as a moment on 1 January 1970."""
    if ":" not in cell:
        cell = re.sub(r"^ *(\d\d?)[.-](\d\d)[.-](\d\d)", r"\1:\2:\3", cell)
    text, clock = split_date(cell)
    return None if text else clock


def split_date(cell: str) -> tuple[str, Moment | None]:
    """A cell's date as text, and its time of day, which is None if it cannot be read."""
    text = _WHOLE_HOUR.sub(r"\1:00", " ".join(cell.split()))
    if not 0 < len(text) <= _MAX_CHARS:
        return "", None
    if _UNTIL.search(text):
        text = _start_of_period(text)
    clock = _COMPACT_CLOCK.match(text, 8) or _CLOCK.search(text) or _DOTTED_CLOCK.search(text, 6)
    if clock is None:
        return text, _MIDNIGHT
    day, day_period, zone = _around_clock(text[: clock.start()], text[clock.end() :])
    hours, minutes, seconds = int(clock[1]), int(clock[2] or 0), int(clock[3] or 0)
    if hours > 24 or minutes > 59 or seconds > 60:
        return day, None
    fraction = float(f"0.{clock[4]}") if clock[4] else 0
    moment = Moment(hours * 3600 + minutes * 60 + seconds + fraction, zone)
    return day, in_day_period(moment, day_period) if day_period else moment


def _start_of_period(text: str) -> str:
    """Cut off a period's end. That is written like its start, unlike `14.03.2024 - 10:00`."""
    for until in _UNTIL.finditer(text):
        start, end = text[: until.start()].rstrip(), text[until.end() :].lstrip()
        if (first := _CLOCK.search(start)) and (clock := _CLOCK.search(end)):
            if start[-3:-2] != ":" or clock.start():
                return start
            # In `1:00 - 2:00 PM`, the PM holds for both. In `11:30 - 12:00 PM` it does not.
            rest = end[clock.end() :]
            crosses_twelve = int(first[1]) % 12 > int(clock[1]) % 12
            if (afternoon := is_afternoon(rest)) is not None and crosses_twelve:
                rest = " AM" if afternoon else " PM"
            return start + rest
        # Two dates have their long numbers, the years, in the same places.
        before, after = ([len(x) > 2 for x in re.findall(r"\d+", each)] for each in (start, end))
        if before == after and not _CLOCK.search(text):
            return start
    return text


@lru_cache(maxsize=4096)
def _around_clock(before: str, after: str) -> tuple[str, str, tzinfo | str | None]:
    """Sort the text around a time of day into the date, the day period and the zone."""
    zone = None
    if found := _ZONE_AFTER_CLOCK.match(after):
        zone = zone_named(found["zone"]) or found["zone"]
        after = f"{found['before']} {found['after'] or ''}"
    beside, rest = re.split(r"\d", before)[-1], _DATE_AFTER_CLOCK.findall(after)[0]
    day = f"{before.removesuffix(beside)} {rest}".strip()
    return day, _FILLER.sub("", f"{beside} {after.removesuffix(rest)}"), zone


def in_day_period(moment: Moment, name: str) -> Moment | None:
    """Move a time on a 12-hour clock into the day period `name`, or return None if that is none."""
    afternoon, hour = is_afternoon(name), moment.wall_s % DAY_S // 3600
    if afternoon is None:
        return None
    meant = hour if hour > 12 else hour % 12 + 12 * afternoon
    return Moment(moment.wall_s + (meant - hour) * 3600, moment.zone)


@lru_cache(maxsize=4096)
def parse_day(text: str, style: DateStyle = ANY_STYLE) -> int | None:
    """A date as days since 1970. Many rows share a date, so the cache saves most of the work."""
    order, language = style
    if match := NUMERIC_DATE.fullmatch(text) or re.fullmatch(r"(\d{4})(\d\d)(\d\d)", text):
        orders = ["ymd"] if len(match[1]) == 4 else [order] if order else ORDERS
        dates = [[match[1 + each.index(part)] for part in "ymd"] for each in orders]
    elif match := _NAMED_DATE.fullmatch(text):
        # A weekday comes before the month, and may have a month's name, as the French "mar." has.
        words = reversed(re.findall(r"[^\d\s.,/'-]{3,}", text))
        name = next(filter(month_number, words), None)
        month = str((name and month_number(name, language)) or 0)
        year_first = len(match[1]) == 4 or (order == "ymd" and len(match[2]) < 4)
        dates = [[match[1], month, match[2]] if year_first else [match[2], month, match[1]]]
    else:
        return None
    for year, month, day in dates:
        full_year = int(year) + (len(year) == 2) * (2000 if int(year) < 69 else 1900)
        with suppress(ValueError):
            if full_year in _YEARS and len(day) <= 2:
                return (date(full_year, int(month), int(day)) - _EPOCH.date()).days
    return None


def _parse_numeric_clock(digits: int, cell: str) -> Moment | None:
    """Parse 9, 930, 9.30 or 93000 as so many `digits`. A spreadsheet drops the zeros in front."""
    text = re.sub(r"\s*[-–]\s*\d+$", "", cell.strip())  # `09 - 10` is a period
    if digits == 4:
        text = re.sub(r"\.(?=\d\d$)", "", text)
    if not text.isdecimal() or len(text) > digits:
        return None
    return parse_clock(":".join(re.findall("..", text.zfill(digits).ljust(6, "0"))))


def _parse_day_share(cell: str) -> Moment | None:
    share = parse_count(cell)
    return Moment(round(share * DAY_S)) if share is not None and 0 <= share < 1 else None


NUMERIC_CLOCKS: tuple[Parser, ...] = (
    *(partial(_parse_numeric_clock, n) for n in (2, 4, 6)),
    _parse_day_share,
)
"""Parsers for times of day that look like measurements, the last for a spreadsheet's 0.39583."""


def parse_epoch(cell: str) -> Moment | None:
    """Seconds, milliseconds, microseconds or nanoseconds since 1970, from 1973 to 2100."""
    count = parse_count(cell)
    # A spreadsheet shortens a long number to 1.71043E+12, which has lost the hours.
    if count is not None and not ("E" in cell and len(cell) < 15):
        for per_second in (1, 1e3, 1e6, 1e9):
            if 1e8 <= count / per_second < 4.1e9:
                return Moment(count / per_second, UTC)
    return None


def parse_serial(cell: str) -> Moment | None:
    """Days as a spreadsheet counts them, from 1970 to 2100."""
    days = parse_count(cell)
    if days is None or not _SERIAL_OF_1970 <= days < 73051:
        return None
    wall_s = (days - _SERIAL_OF_1970) * DAY_S
    # The spreadsheet has rounded the fraction of the day. If a whole second lies within that
    # rounding, it is the time that was meant.
    decimals = len(re.split("[.,]", cell.strip() + ".")[1])
    if abs(wall_s - round(wall_s)) <= DAY_S / 10**decimals:
        return Moment(round(wall_s))
    return Moment(round(wall_s, 3))


def parse_count(cell: str) -> float | None:
    """A number in a time column, where a lone comma or point is always decimal."""
    try:
        return float(cell.replace(",", "."))
    except ValueError:
        number = parse_number(cell)
        return number.value("point") if number and number.is_certain else None
