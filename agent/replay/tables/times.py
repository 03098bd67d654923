"""Turns each row's cells into a time in UTC, once `time_columns` has found which cells hold it.

The order of day, month and year is the one that fits every date and, of several, the one that makes
time run evenly. The language of months' names is chosen in the same way.
"""

import re
from collections.abc import Hashable
from datetime import timedelta, timezone, tzinfo
from itertools import pairwise
from math import log
from operator import itemgetter
from statistics import median_low
from typing import TypeVar

from agent.model.clocks import DAY_S
from agent.replay.tables.cells import Cells
from agent.replay.tables.date_names import LANGUAGES
from agent.replay.tables.numbers import is_blank
from agent.replay.tables.table import Table
from agent.replay.tables.time_columns import TimeColumns
from agent.replay.tables.time_formats import (
    ANY_STYLE,
    NUMERIC_DATE,
    ORDERS,
    DateStyle,
    parse_count,
    parse_day,
    split_date,
)
from agent.replay.tables.zones import LocalTime, zone_in_header, zone_named
from agent.replay.types import DateOrder, TableOptions

_NOTES: dict[str | None, str] = {
    "clock": "with no date, so shown from 1970-01-01",
    "epoch": "Unix time",
    "serial": "a spreadsheet's day numbers",
    "elapsed": "time since a start, so shown from 1970-01-01",
    "dmy": "day first",
    "mdy": "month first",
    "ymd": "year first",
}
"""What the user is told about a form of time, or an order of dates."""
_MAX_DATES = 50_000
"""How many different dates are compared."""
_MAX_STEP_DAYS = 31
"""Readings that are further apart than this have a gap between them, however regular they are."""
_CLEAR_LEAD = log(5)
"""An order wins if every other is as much less even as one gap of five steps would make it."""

_Dates = dict[str, tuple[int, str]]
"""Dates as they are written, each with the first line and the cell that has it."""
_Choice = TypeVar("_Choice")


class RowTimes:
    """Gives each row's time in UTC.

    Call `time_s` in the file's order: some times can be placed only by the rows before them.
    """

    def __init__(self, table: Table, time: TimeColumns, options: TableOptions) -> None:
        self._table = table
        self._time = time
        self._names = [table.names[column] for column in time.columns]
        written = time.main.form == "written"
        self._style = _find_style(table, time, options) if written else ANY_STYLE
        units = [unit for column, unit in enumerate(table.units) if column in time.columns]
        in_header = zone_in_header(" ".join(self._names + units), options.timezone)
        self._zone = (in_header or options.timezone) if time.is_dated else None
        in_cells = any(moment.zone for moment in time.moments(table.sample()))
        self.is_zoned = bool(in_header or in_cells or time.zone is not None)
        """Whether the table says which zone its times are in."""
        self._local = LocalTime()
        self._last_s: dict[Hashable, float] = {}
        """Each series' latest time, in a table that has no dates."""

    def describe(self) -> str:
        """Name the time's columns and what was assumed about them, for the user to check."""
        notes = [_NOTES[key] for key in (self._time.main.form, self._style.order) if key in _NOTES]
        if self._time.is_dated and not self.is_zoned:
            notes.append(f"no zone, so taken as {self._zone or 'UTC; --timezone changes that'}")
        return " + ".join(self._names) + (f" ({', '.join(notes)})" if notes else "")

    def text(self, cells: Cells) -> str:
        """The row's time as it is written, to quote in a message."""
        return " ".join(cells[column] for column in self._time.columns)

    def time_s(self, line: int, cells: Cells, series: Hashable) -> float | None:
        """The row's time in UTC, or None if it cannot be read."""
        time = self._time
        if (moment := time.moment(cells, self._style)) is None:
            return None
        wall_s, zone = moment.wall_s, moment.zone
        if time.main.form == "clock":
            # The time of day goes on the day that brings it nearest to its series' previous row.
            wall_s += round((self._last_s.get(series, wall_s) - wall_s) / DAY_S) * DAY_S
            self._last_s[series] = wall_s
            return wall_s
        if time.zone is not None and not is_blank(cells[time.zone]):
            zone = _zone_in_column(cells[time.zone].strip())
        if isinstance(zone, timezone):
            return wall_s - zone.utcoffset(None).total_seconds()
        if local := (zone if isinstance(zone, tzinfo) else self._zone):
            return self._local.utc_s(wall_s, local, series)
        if zone:
            raise self._table.error(
                f"the zone in {self.text(cells)!r} is ambiguous;"
                " name it with --timezone, as in --timezone America/Chicago",
                line,
            )
        return wall_s


def _zone_in_column(cell: str) -> tzinfo | str:
    """The zone that a cell names or gives as hours east of UTC, or else the cell itself."""
    hours = parse_count(cell)
    if hours is not None and abs(hours) <= 14:
        return timezone(timedelta(hours=hours))
    return zone_named(cell) or cell


def _find_style(table: Table, time: TimeColumns, options: TableOptions) -> DateStyle:
    """How to read the table's dates, as far as the options leave that open."""
    dates, several_a_day = _first_rows(table, time)
    numeric = {text: row for text, row in dates.items() if NUMERIC_DATE.fullmatch(text)}
    named = {text: row for text, row in dates.items() if text not in numeric}
    order, language = options.date_order, options.language
    if numeric and not order:
        order = _find_order(table, numeric, several_a_day)
    if named and not language:
        language = _find_language(table, named, order, several_a_day)
    return DateStyle(order, language)


def _find_language(
    table: Table, dates: _Dates, order: DateOrder | None, several_a_day: bool
) -> str | None:
    """The language of the months' names, or None if no one language has them all."""
    days = {x: [parse_day(text, DateStyle(order, x)) for text in dates] for x in LANGUAGES}
    likely = _most_even(days, several_a_day)
    if other := next((each for each in likely if days[each] != days[likely[0]]), None):
        line, text = next(iter(dates.values()))
        raise table.error(
            f"the month in {text!r} is ambiguous, as its name means another in another language;"
            f" add --language {likely[0]} or --language {other}",
            line,
        )
    return likely[0] if likely else None


def _find_order(table: Table, dates: _Dates, several_a_day: bool) -> DateOrder:
    """The order of dates such as 01/02/2024.

    Raises AgentError if the dates contradict each other, or if two orders fit about as well.
    """
    found = list(dates.values())
    days = {order: [parse_day(text, DateStyle(order)) for text in dates] for order in ORDERS}
    if not (likely := _most_even(days, several_a_day)):
        (line, text), (other_line, other) = (found[days[x].index(None)] for x in ("dmy", "mdy"))
        raise table.error(
            f"{text!r} cannot have the day first, and {other!r} on line {other_line} cannot have"
            " the month first; correct the file, or add --date-order dmy or --date-order mdy to"
            " skip the dates that do not fit",
            line,
        )
    # A header may spell out the order, as in "Date (MM/DD/YYYY)".
    header = " ".join(table.names + table.units).lower()
    likely = [x for x in likely if re.search(r"+\W".join(x), header)] or likely
    # One day shows nothing of how time runs, and countries that write dots put the day first.
    one_dotted = len(dates) == 1 and "." in next(iter(dates))
    if one_dotted or all(days[order] == days[likely[0]] for order in likely):
        return likely[0]
    line, text = found[0]
    raise table.error(
        f"the date in {text!r} is ambiguous, and no other row shows which part is the day and"
        f" which the month; add {' or '.join(f'--date-order {order}' for order in likely)}",
        line,
    )


def _first_rows(table: Table, time: TimeColumns) -> tuple[_Dates, bool]:
    """Each doubtful date's first line and cell, and whether some date has several times of day."""
    first: _Dates = {}
    times: dict[str, object] = {}
    several_a_day, time_of = False, itemgetter(*time.columns)
    for line, cells in table.rows("Checking dates"):
        start = cells[time.main.columns[0]]
        if start[:4].isdigit() or (several_a_day and start.partition(" ")[0] in first):
            continue  # the year is first, or the row shows nothing new
        cell = time.main.text(cells)
        date, _ = split_date(cell)
        if date in first:
            several_a_day |= times[date] != time_of(cells)
        elif len(first) < _MAX_DATES and parse_day(date) is not None:
            first[date], times[date] = (line, cell), time_of(cells)
    return first, several_a_day


def _most_even(days: dict[_Choice, list[int | None]], several_a_day: bool) -> list[_Choice]:
    """The choices by which every date is a day, and time runs about as evenly as by any."""
    scores = {x: _unevenness(days[x], several_a_day) for x in days if None not in days[x]}
    return [x for x in scores if scores[x] < min(scores.values()) + _CLEAR_LEAD]


def _unevenness(days: list[int | None], several_a_day: bool) -> float:
    """Sums, on a log scale, how far each step from day to day is from the usual step."""
    steps = [b - a for a, b in pairwise(sorted({day or 0 for day in days}))] or [1]
    usual = 1 if several_a_day else min(median_low(steps), _MAX_STEP_DAYS)
    return sum(abs(log(step / usual)) for step in steps)
