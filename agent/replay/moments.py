"""One cell as a moment: written out, a time of day, an epoch or a spreadsheet's serial number."""

import re
from collections.abc import Callable
from datetime import datetime
from functools import lru_cache

from msgspec import Struct

from agent.replay.dates import FIRST_YEAR, LAST_YEAR, parse_day
from agent.replay.numbers import parse_number
from agent.replay.types import DateOrder

DAY_S = 86400
_EPOCH = datetime.fromisoformat("1970-01-01")
_SERIAL_OF_1970 = 25569
_ZONE = r"(?:(?:UTC|GMT|Z) ?)?[-+]\d\d?(?::?\d\d)?(?![\d/.-])|Z\b|UTC|[A-Z]{1,3}T\b|MES?Z|MSK"
_AFTER_CLOCK = rf"(?: ?([AaPp])\.? ?[Mm]\b\.?| Uhr)? ?({_ZONE})?"
_CLOCK = re.compile(rf"(?<!\d)(\d\d?):(\d\d)(?::(\d\d)(?:[.,:](\d+))?)?{_AFTER_CLOCK}")
_DOTTED_CLOCK = re.compile(
    rf"(?:^|(?<=[ T_]))(\d\d?)[.h-](\d\d)(?:[.-](\d\d)(?:[.,](\d+))?)?{_AFTER_CLOCK}$"
)
_COMPACT_CLOCK = re.compile(rf"(?<=^\d{{8}})[T_ -]?(\d\d)(\d\d)?(\d\d)?(?:\.(\d+))?{_AFTER_CLOCK}$")
_NAME_AFTER_OFFSET = re.compile(r"(:[\d.]+ ?[A-Z]*[-+]\d\d:?\d\d) ?[(\[A-Z].*")
_OFFSET = re.compile(r"([-+])(\d\d??):?(\d\d)?$")
# Those that name one offset only: CST and IST each name three.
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


class Moment(Struct, frozen=True, gc=False):
    wall_s: float
    """What the clock showed, as seconds since 1970 on that clock."""
    offset_s: float | None = None
    """East of UTC, where the cell says."""
    unknown_zone: bool = False
    """The cell names a zone whose offset is not certain."""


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
        day = parse_day(text, order)
        return None if day is None else Moment(day * DAY_S)
    rest = f"{text[: match.start()].rstrip(' ,T_@:-')} {text[match.end() :].lstrip(' ,')}"
    day = parse_day(rest.strip(), order)
    return None if day is None else _on_day(day, match)


@lru_cache(maxsize=2048)
def parse_clock(cell: str) -> Moment | None:
    """A time of day alone, as a moment on 1 January 1970."""
    text = " ".join(cell.split())
    match = _CLOCK.fullmatch(text) or _DOTTED_CLOCK.fullmatch(text)
    # 10.30 is far more often a measurement.
    if match is None or ("." in text and ":" not in text and match[3] is None):
        return None
    return _on_day(0, match)


def _clock_by(pattern: str) -> Parser:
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
"""Times of day that look like measurements: 9, 9.30, 0930, 093000 and a spreadsheet's 0.39583."""


def is_afternoon(cell: str) -> bool | None:
    """None unless the cell is AM or PM."""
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
    # The digits are cut off, so a whole second is meant wherever they allow one.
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


@lru_cache(maxsize=256)
def zone_offset_s(zone: str) -> int | None:
    if match := _OFFSET.search(zone):
        offset_s = int(match[2]) * 3600 + int(match[3] or 0) * 60
        if offset_s >= DAY_S:
            return None
        return -offset_s if match[1] == "-" else offset_s
    return _ZONE_HOURS[zone] * 3600 if zone in _ZONE_HOURS else None


def _from_iso(cell: str) -> Moment | None:
    moment = datetime.fromisoformat(cell)
    if not FIRST_YEAR <= moment.year <= LAST_YEAR:
        return None
    offset = moment.utcoffset()
    if offset is None:
        return Moment((moment - _EPOCH).total_seconds())
    return Moment(moment.timestamp() + offset.total_seconds(), offset.total_seconds())


def _on_day(day: int, clock: re.Match[str]) -> Moment | None:
    hours, minutes, seconds = int(clock[1]), int(clock[2] or 0), int(clock[3] or 0)
    fraction, half, zone = clock.group(4, 5, 6)
    if hours > (12 if half else 24) or minutes > 59 or seconds > 60:
        return None
    if half:
        hours = hours % 12 + (12 if half in "Pp" else 0)
    wall_s = day * DAY_S + hours * 3600 + minutes * 60 + seconds + float(f"0.{fraction or 0}")
    offset_s = zone_offset_s(zone) if zone else None
    return Moment(wall_s, offset_s, zone is not None and offset_s is None)
