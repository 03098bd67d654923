"""The date in a cell, and whether a file puts the day or the month first."""

import re
from collections.abc import Sequence
from datetime import date
from functools import lru_cache
from typing import get_args

from dateutil import parser

from agent.replay.types import DateOrder

ORDERS: tuple[DateOrder, ...] = get_args(DateOrder)
FIRST_YEAR, LAST_YEAR = 1900, 2200
_EPOCH_DAY = date(1970, 1, 1).toordinal()
_YEAR_FIRST = re.compile(r"(\d{4})[-/.年년] ?(\d\d?)[-/.月월] ?(\d\d?)[.日일]?|(\d{4})(\d\d)(\d\d)")
_OPEN_ORDER = re.compile(r"\D{0,12}(\d\d?)([-/. ]) ?(\d\d?)\2 ?(\d{4}|\d\d)(?![\d:])")
_MAX_DATES = 50_000


class _Names(parser.parserinfo):
    """English, German, French, Spanish, Italian and Dutch months."""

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


_PARSER = parser.parser(_Names())


@lru_cache(maxsize=4096)
def parse_day(text: str, order: DateOrder) -> int | None:
    """Days since 1970. Rows share their dates, so the cache makes this one call a day."""
    if match := _YEAR_FIRST.fullmatch(text):
        text, order = "-".join(filter(None, match.groups())), "ymd"
    elif match := _OPEN_ORDER.fullmatch(text):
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


def has_open_order(cell: str) -> bool:
    """Whether it starts with a date such as 01/02/2024, which alone does not give its order."""
    return _OPEN_ORDER.match(cell) is not None


class OrderSurvey:
    """The distinct dates of a file whose order is open: at most 50,000 of them."""

    def __init__(self) -> None:
        self._first: dict[str, tuple[int, str]] = {}

    def add(self, lines: Sequence[int], cells: Sequence[str]) -> None:
        for line, cell, match in zip(lines, cells, map(_OPEN_ORDER.match, cells), strict=True):
            if match and len(self._first) < _MAX_DATES:
                self._first.setdefault(match[0].strip(), (line, cell))

    def __bool__(self) -> bool:
        return bool(self._first)

    def possible(self) -> list[DateOrder]:
        """The orders that the file allows: one, unless they would give different dates."""
        days = {order: self._days(order) for order in ORDERS}
        readable = set().union(*days.values())
        orders = [order for order in ORDERS if len(days[order]) == len(readable)]
        if "mdy" in orders and "dmy" in orders and all("." in text for text in readable):
            orders.remove("mdy")  # no country writes month.day.year
        # Nearly any two-digit date also reads with the year first. That is believed where it
        # keeps the days closer together, and for one day with hyphens, as in 24-03-01.
        if "ymd" in orders and len(orders) > 1 and readable:
            spans = {key: max(days[key].values()) - min(days[key].values()) for key in orders}
            if spans["ymd"] > min(spans.values()) or (
                len(readable) == 1 and "-" not in next(iter(readable))
            ):
                orders.remove("ymd")
        if all(days[order] == days[orders[0]] for order in orders):
            return orders[:1]
        return orders

    def doubt(self) -> tuple[str, int]:
        """Why `possible` gave no single order, and the line that shows it."""
        orders = self.possible()
        for text, (line, cell) in self._first.items():
            if len({parse_day(text, order) for order in orders}) > 1:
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
        return {text: day for text in self._first if (day := parse_day(text, order)) is not None}
