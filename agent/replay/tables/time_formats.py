"""Parses the text of a date, a time of day, a Unix time, a spreadsheet's day number or a zone.

Each parser returns None for text that is not in its format. `OrderSurvey` works out from many dates
whether the day or the month comes first.
"""

import re
from collections.abc import Callable, Sequence
from datetime import date, datetime, timedelta, timezone, tzinfo
from functools import lru_cache
from typing import get_args
from zoneinfo import ZoneInfo

from dateutil import parser
from msgspec import Struct

from agent.model.clocks import DAY_S
from agent.replay.tables.numbers import parse_number
from agent.replay.types import DateOrder

ORDERS: tuple[DateOrder, ...] = get_args(DateOrder)
FIRST_YEAR, LAST_YEAR = 1900, 2200
_EPOCH_DAY = date(1970, 1, 1).toordinal()
_YEAR_FIRST = re.compile(r"(\d{4})[-/.年년] ?(\d\d?)[-/.月월] ?(\d\d?)[.日일]?|(\d{4})(\d\d)(\d\d)")
_AMBIGUOUS_DATE = re.compile(r"\D{0,12}(\d\d?)([-/. ]) ?(\d\d?)\2 ?(\d{4}|\d\d)(?![\d:])")
"""A date of three numbers that does not start with a four-digit year, such as 01/02/2024."""
_EPOCH = datetime.fromisoformat("1970-01-01")
_SERIAL_OF_1970 = 25569
"""A spreadsheet's day number for 1970-01-01."""
_ZONE = r"(?:(?:UTC|GMT|Z) ?)?[-+]\d\d?(?::?\d\d)?(?![\d/.-])|Z\b|UTC|[A-Z]{1,3}T\b|MES?Z|MSK"
_AFTER_CLOCK = rf"(?: ?([AaPp])\.? ?[Mm]\b\.?| Uhr)? ?({_ZONE})?"
# A time of day as 14:30:00, as 14.30.00 or 14h30, and as in 20240301T143000. All three patterns
# have the same groups: hours, minutes, seconds, fraction, A or P, and zone.
_CLOCK = re.compile(rf"(?<!\d)(\d\d?):(\d\d)(?::(\d\d)(?:[.,:](\d+))?)?{_AFTER_CLOCK}")
_DOTTED_CLOCK = re.compile(
    rf"(?:^|(?<=[ T_]))(\d\d?)[.h-](\d\d)(?:[.-](\d\d)(?:[.,](\d+))?)?{_AFTER_CLOCK}$"
)
_COMPACT_CLOCK = re.compile(rf"(?<=^\d{{8}})[T_ -]?(\d\d)(\d\d)?(\d\d)?(?:\.(\d+))?{_AFTER_CLOCK}$")
_NAME_AFTER_OFFSET = re.compile(r"(:[\d.]+ ?[A-Z]*[-+]\d\d:?\d\d) ?[(\[A-Z].*")
"""Finds a zone's name after an offset, as in `14:30:00 GMT+0100 (CET)`, so that it can be cut."""
_OFFSET = re.compile(r"([-+])(\d\d??):?(\d\d)?$")
# Zones' abbreviations, with their hours east of UTC. Those that stand for several offsets, such as
# CST and IST, are left out.
_ZONE_HOURS = {
    name: hours
    for hours, names in {
        -8: "PST", -7: "PDT MST", -6: "MDT", -5: "CDT EST", -4: "EDT", 0: "Z UTC GMT WET",
        1: "WEST BST CET MEZ", 2: "CEST MESZ EET SAST", 3: "EEST MSK", 8: "SGT HKT AWST",
        9: "JST KST", 10: "AEST", 11: "AEDT", 12: "NZST", 13: "NZDT",
    }.items()
    for name in names.split()
}  # fmt: skip
_MAX_CHARS = 100
_MAX_DATES = 50_000
_ZONE_IN_HEADER = re.compile(r"(?<![A-Z])(?:UTC|GMT)(?: ?[-+]\d\d?(?::?\d\d)?)?|[A-Z]\w+(?:/\w+)+")
_ZONE_CELL = re.compile(r"(?:UTC|GMT) ?[-+][\d:]+|[-+]\d\d:\d\d|[-+]0\d[03]0|[A-Z]\w+(?:/[-+\w]+)+")


class Moment(Struct, frozen=True, gc=False):
    """A time as one cell gives it, before any zone is applied."""

    wall_s: float
    """What the clock showed, as seconds since 1970 on that clock."""
    offset_s: float | None = None
    """How far that clock is ahead of UTC, if the cell says."""
    unknown_zone: bool = False
    """Whether the cell names a zone whose offset is not certain."""


Parser = Callable[[str], Moment | None]


def parse_written(cell: str, order: DateOrder) -> Moment | None:
    """A date, with or without a time of day."""
    if cell[13:14] == ":" and cell[4] == "-":
        try:
            return _from_iso(cell)
        except ValueError:
            pass
    if len(cell) > _MAX_CHARS:
        return None
    text = " ".join(_NAME_AFTER_OFFSET.sub(r"\1", cell).replace("(", " ").replace(")", " ").split())
    match = _CLOCK.search(text) or _COMPACT_CLOCK.search(text) or _DOTTED_CLOCK.search(text, 6)
    if match is None:
        day = _parse_day(text, order)
        return None if day is None else Moment(day * DAY_S)
    rest = f"{text[: match.start()].rstrip(' ,T_@:-')} {text[match.end() :].lstrip(' ,')}"
    day = _parse_day(rest.strip(), order)
    return None if day is None else _on_day(day, match)


def _from_iso(cell: str) -> Moment | None:
    moment = datetime.fromisoformat(cell)
    if not FIRST_YEAR <= moment.year <= LAST_YEAR:
        return None
    offset = moment.utcoffset()
    if offset is None:
        return Moment((moment - _EPOCH).total_seconds())
    return Moment(moment.timestamp() + offset.total_seconds(), offset.total_seconds())


@lru_cache(maxsize=2048)
def parse_clock(cell: str) -> Moment | None:
    """A time of day alone, as a moment on 1 January 1970."""
    text = " ".join(cell.split())
    match = _CLOCK.fullmatch(text) or _DOTTED_CLOCK.fullmatch(text)
    # 10.30 is far more often a measurement.
    if match is None or ("." in text and ":" not in text and match[3] is None):
        return None
    return _on_day(0, match)


def _on_day(day: int, clock: re.Match[str]) -> Moment | None:
    """The moment on a day since 1970 that a match of one of the clock patterns gives."""
    hours, minutes, seconds = int(clock[1]), int(clock[2] or 0), int(clock[3] or 0)
    fraction, half, zone = clock.group(4, 5, 6)
    if hours > (12 if half else 24) or minutes > 59 or seconds > 60:
        return None
    if half:
        hours = hours % 12 + (12 if half in "Pp" else 0)
    wall_s = day * DAY_S + hours * 3600 + minutes * 60 + seconds + float(f"0.{fraction or 0}")
    offset_s = zone_offset_s(zone) if zone else None
    return Moment(wall_s, offset_s, zone is not None and offset_s is None)


def _clock_by(pattern: str) -> Parser:
    """Make a parser of times of day. The pattern's groups are the hours, minutes and seconds."""

    def parse(cell: str) -> Moment | None:
        match = re.fullmatch(pattern, cell.strip())
        return match and parse_clock(":".join([*match.groups("00"), "00"][:3]))

    return parse


def _parse_day_share(cell: str) -> Moment | None:
    share = parse_count(cell)
    return Moment(round(share * DAY_S)) if share is not None and 0 <= share < 1 else None


NUMERIC_CLOCKS = (
    _clock_by(r"(\d\d?)"),
    _clock_by(r"(\d\d?)\.(\d\d)"),
    _clock_by(r"(\d\d)(\d\d)"),
    _clock_by(r"(\d\d)(\d\d)(\d\d)"),
    _parse_day_share,
)
"""Parsers for times of day that look like measurements: 9, 9.30, 0930, 093000 and a spreadsheet's
share of a day, 0.39583."""


def is_afternoon(cell: str) -> bool | None:
    """True for PM, False for AM, and None for any other cell."""
    return {"am": False, "pm": True}.get(re.sub(r"[. ]", "", cell[:10].lower()))


def parse_epoch(cell: str) -> Moment | None:
    """Seconds, milliseconds, microseconds or nanoseconds since 1970, from 1973 to 2100."""
    count = parse_count(cell)
    # A spreadsheet shortens a long number to 1.71043E+12, which has lost the hours.
    if count is not None and not ("E" in cell and len(cell) < 15):
        for per_second in (1, 1e3, 1e6, 1e9):
            if 1e8 <= count / per_second < 4.1e9:
                return Moment(count / per_second, 0)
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


class _MonthNames(parser.parserinfo):
    """Teaches dateutil the months in English, German, French, Spanish, Italian and Dutch."""

    JUMP = [*parser.parserinfo.JUMP, "de"]
    MONTHS = [
        tuple(names.split())  # type: ignore[misc]  # the stubs allow only three names
        for names in (
            "jan january januar janv janvier ene enero gen gennaio januari",
            "feb february februar févr février febrero febbraio februari",
            "mar march mär mrz märz mars marzo mrt maart",
            "apr april avr avril abr abril aprile",
            "may mai mayo mag maggio mei",
            "jun june juni juin junio giu giugno",
            "jul july juli juil juillet julio lug luglio",
            "aug august août ago agosto augustus",
            "sep sept september septembre septiembre set settembre",
            "oct october okt oktober octobre octubre ott ottobre",
            "nov november novembre noviembre",
            "dec december dez dezember déc décembre dic diciembre dicembre",
        )
    ]


_PARSER = parser.parser(_MonthNames())


@lru_cache(maxsize=4096)
def _parse_day(text: str, order: DateOrder) -> int | None:
    """A date as days since 1970. Many rows share a date, so the cache saves most of the work."""
    if match := _YEAR_FIRST.fullmatch(text):
        text, order = "-".join(filter(None, match.groups())), "ymd"
    elif match := _AMBIGUOUS_DATE.fullmatch(text):
        text = "-".join(match.group(1, 3, 4))
    elif not (re.search(r"[^\W\d]{3}", text) and len(re.findall(r"\d+", text)) == 2):
        return None  # dateutil would take the missing parts from today
    try:
        day = _PARSER.parse(text, ignoretz=True, dayfirst=order == "dmy", yearfirst=order == "ymd")
    except (ValueError, OverflowError):
        return None
    # Where a date does not fit the order, dateutil tries another without saying so.
    if match and [day.day, day.month] != [int(text.split("-")[order.index(p)]) for p in "dm"]:
        return None
    return day.toordinal() - _EPOCH_DAY if FIRST_YEAR <= day.year <= LAST_YEAR else None


def has_ambiguous_order(cell: str) -> bool:
    """Whether the cell starts with a date such as 01/02/2024, whose day may be first or second."""
    return _AMBIGUOUS_DATE.match(cell) is not None


class OrderSurvey:
    """Works out the order of day, month and year from a table's dates.

    It keeps up to _MAX_DATES different dates of ambiguous order, and is false while it has none.
    """

    def __init__(self) -> None:
        self._first: dict[str, tuple[int, str]] = {}
        """For each date, the first line and cell that have it."""

    def add(self, lines: Sequence[int], cells: Sequence[str]) -> None:
        for line, cell, match in zip(lines, cells, map(_AMBIGUOUS_DATE.match, cells), strict=True):
            if match and len(self._first) < _MAX_DATES:
                self._first.setdefault(match[0].strip(), (line, cell))

    def __bool__(self) -> bool:
        return bool(self._first)

    def possible(self) -> list[DateOrder]:
        """The orders that fit every date that any order can read.

        If all such orders give the same days, only the first is returned. The list is empty if the
        dates contradict each other.
        """
        days = {order: self._days(order) for order in ORDERS}
        readable = set().union(*days.values())
        orders = [order for order in ORDERS if len(days[order]) == len(readable)]
        if "mdy" in orders and "dmy" in orders and all("." in text for text in readable):
            orders.remove("mdy")  # no country writes month.day.year
        # Nearly any date with a two-digit year can also be read with the year first. That order is
        # kept only if no other keeps the days closer together. If the table has just one date, it
        # must also be written with hyphens, as in 24-03-01.
        if "ymd" in orders and len(orders) > 1 and readable:
            spans = {key: max(days[key].values()) - min(days[key].values()) for key in orders}
            if spans["ymd"] > min(spans.values()) or (
                len(readable) == 1 and "-" not in next(iter(readable))
            ):
                orders.remove("ymd")
        if all(days[order] == days[orders[0]] for order in orders):
            return orders[:1]
        return orders

    def explain_ambiguity(self) -> tuple[str, int]:
        """The message for when `possible` gave no single order, and the line that it is about."""
        orders = self.possible()
        for text, (line, cell) in self._first.items():
            if len({_parse_day(text, order) for order in orders}) > 1:
                options = " or ".join(f"--date-order {order}" for order in orders)
                return (
                    f"the date in {cell!r} is ambiguous, and no other row shows which part is the"
                    f" day and which the month; add {options}"
                ), line
        (line, cell), (other_line, other) = (
            min(self._first[text] for text in self._first.keys() - self._days(order).keys())
            for order in ORDERS[:2]
        )
        return (
            f"{cell!r} cannot have the day first, and {other!r} on line {other_line} cannot have"
            " the month first; correct the file, or add --date-order dmy or --date-order mdy to"
            " skip the dates that do not fit"
        ), line

    def _days(self, order: DateOrder) -> dict[str, int]:
        """Each date that can be read in this order, with its days since 1970."""
        return {text: day for text in self._first if (day := _parse_day(text, order)) is not None}


def parse_zone(text: str) -> tzinfo | None:
    """A zone from a name such as Europe/Berlin, or from an offset such as +02:00."""
    if re.fullmatch(r"(?:UTC|GMT)? ?[-+][\d:]+|UTC|GMT", text, re.IGNORECASE):
        offset_s = zone_offset_s(text.upper())
        return None if offset_s is None else timezone(timedelta(seconds=offset_s))
    try:
        return ZoneInfo(text)
    except (KeyError, ValueError, OSError):
        return None


def zone_in_header(name: str) -> tzinfo | None:
    """The zone in a column's name, as in "Time (UTC)" or "Date Time, GMT+02:00"."""
    match = _ZONE_IN_HEADER.search(re.sub(r"(?<![a-z])utc\b", "UTC", name))
    return parse_zone(match[0]) if match else None


def abbreviation_in_header(name: str, site_zone: tzinfo | None) -> tzinfo | None:
    """The zone that a column's name abbreviates, as in "Time (CET)".

    People write CET in summer too. So if the site's zone has that offset in winter or in summer,
    the site's zone is returned, with its summer time.
    """
    for word in re.findall(r"(?<![A-Za-z])[A-Z]{3,4}(?![A-Za-z])", name):
        if (offset_s := zone_offset_s(word)) is not None:
            offset = timedelta(seconds=offset_s)
            seasons = (datetime(2024, month, 1, tzinfo=site_zone) for month in (1, 7))
            same = any(season.utcoffset() == offset for season in seasons)
            return site_zone if same else timezone(offset, word)
    return None


@lru_cache(maxsize=256)
def zone_in_cell(cell: str) -> tzinfo | None:
    """The zone in a cell such as CET, +01:00, UTC+1 or Europe/Berlin.

    A bare -5 is not accepted, since it is far more often a measurement.
    """
    cell = cell.strip()
    if cell.isalpha():
        offset_s = zone_offset_s(cell.upper())
        return None if offset_s is None else timezone(timedelta(seconds=offset_s))
    return parse_zone(cell) if _ZONE_CELL.fullmatch(cell) else None


def is_zone(cell: str) -> bool:
    """Whether a cell names a zone, even by an abbreviation that stands for several offsets."""
    return cell.strip() in ("AST", "CST", "IST") or zone_in_cell(cell) is not None


@lru_cache(maxsize=256)
def zone_in_hours(cell: str) -> tzinfo | None:
    """The zone for hours east of UTC, such as 1, -5 or 5.5, in a column known to hold zones."""
    hours = parse_count(cell)
    usable = hours is not None and abs(hours) <= 14
    return timezone(timedelta(hours=hours or 0)) if usable else None


@lru_cache(maxsize=256)
def zone_offset_s(zone: str) -> int | None:
    """Seconds east of UTC, for an offset such as UTC+02:00 or for a known abbreviation."""
    if match := _OFFSET.search(zone):
        offset_s = int(match[2]) * 3600 + int(match[3] or 0) * 60
        if offset_s >= DAY_S:
            return None
        return -offset_s if match[1] == "-" else offset_s
    return _ZONE_HOURS[zone] * 3600 if zone in _ZONE_HOURS else None
