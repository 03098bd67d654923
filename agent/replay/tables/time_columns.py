"""Finds the columns that hold a table's time, from their names and the table's first rows."""

import re
from collections.abc import Callable, Sequence
from functools import partial
from itertools import pairwise, takewhile
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from agent.model.clocks import DAY_S
from agent.replay.tables import column_names
from agent.replay.tables.cells import Cells
from agent.replay.tables.date_names import is_afternoon
from agent.replay.tables.numbers import is_blank
from agent.replay.tables.table import Table
from agent.replay.tables.time_formats import (
    ANY_STYLE,
    NUMERIC_CLOCKS,
    ORDERS,
    DateStyle,
    Moment,
    Parser,
    in_day_period,
    parse_clock,
    parse_count,
    parse_epoch,
    parse_serial,
    parse_written,
)
from agent.replay.tables.zones import zone_in_header, zone_named

Form = Literal["written", "clock", "epoch", "serial", "elapsed"]
"""How a table gives its time:

- written: a date as text, with or without a time of day
- clock: a time of day, with no date
- epoch: Unix time
- serial: a spreadsheet's day number
- elapsed: the time since a start
"""
_SAMPLE_ROWS = 60
"""About how many cells of a column are parsed to see whether it holds times."""
_MAX_ELAPSED_S = 4e9
"""A longer time since a start, over 126 years, counts as unreadable."""
_RECENT_S = (1.3e9, 2.2e9)
"""The Unix times from 2011 to 2039. Few counters, such as an uptime, get that high."""
_FULL_DATE = re.compile(r"(?:19|20)\d\d[-/.] ?\d\d?[-/.] ?\d|(?:\d\d?[-/.] ?){2}(?:19|20)\d\d")
"""Matches the start of a date with a four-digit year, whether or not the date is valid."""
_HYPHENATED = re.compile(r"(\d+:\d\d(?::\d\d)?) ?-(?:\d[^:]*[ T])?(\d+:\d\d)")
"""Matches 04:00-05:00, which is either a period or a time with its offset from UTC."""


class Part(Struct, frozen=True):
    """A date, a time of day or both, in one column or in a column for each of its numbers."""

    form: Form
    columns: tuple[int, ...]
    parse: Parser
    hyphenated: bool = False
    """Whether a hyphen after a time of day starts a period's end, and not an offset from UTC."""

    def text(self, cells: Cells) -> str:
        if len(self.columns) > 1:
            numbers = (cells[column].strip().removesuffix(".0") for column in self.columns)
            return (":" if self.form == "clock" else " ").join(numbers)
        cell = cells[self.columns[0]]
        return _HYPHENATED.sub(r"\1 - \2", cell) if self.hyphenated else cell


class TimeColumns(Struct, frozen=True):
    """One way to read a time from a table's columns."""

    main: Part
    clock: Part | None = None
    """The time of day, where `main` is only the date."""
    day_period: int | None = None
    """The column that says AM or PM."""
    zone: int | None = None
    """The column that names each row's zone."""

    @property
    def columns(self) -> list[int]:
        clock = self.clock.columns if self.clock else ()
        columns = (*self.main.columns, *clock, self.day_period, self.zone)
        return [column for column in columns if column is not None]

    @property
    def is_dated(self) -> bool:
        return self.main.form not in ("clock", "elapsed")

    def moment(self, cells: Cells, style: DateStyle = ANY_STYLE) -> Moment | None:
        main = self.main
        text = main.text(cells)
        moment = parse_written(text, style) if main.form == "written" else main.parse(text)
        if moment and self.clock:
            clock = self.clock.parse(self.clock.text(cells))
            moment = clock and Moment(moment.wall_s // DAY_S * DAY_S + clock.wall_s, clock.zone)
        if moment and self.day_period is not None:
            return in_day_period(moment, cells[self.day_period])
        return moment

    def moments(self, sample: list[Cells]) -> list[Moment]:
        """The times of rows from all over the sample."""
        return list(filter(None, map(self.moment, sample[:: len(sample) // _SAMPLE_ROWS + 1])))

    def is_timed(self, sample: list[Cells]) -> bool:
        """Whether there is a time of day, other than midnight in every row."""
        return bool(self.clock) or any(each.wall_s % DAY_S for each in self.moments(sample))


def find_time(
    table: Table, free: list[int], chosen: int | None
) -> tuple[TimeColumns | None, list[int]]:
    """The best time in the `free` columns, and all the columns that hold some time.

    `chosen` is the column that --time-column names. Raises AgentError if a column seems to hold the
    time, or a part of it, and cannot be read: replaying without it would give a wrong result.
    """
    header, sample = table.header, table.sample()
    # A column of values is never the time, although some of Home Assistant's states are times, such
    # as the next sunrise.
    able = [c for c in free if column_names.key(header[c]) not in column_names.VALUES]
    found = _candidates(header, sample, able if chosen is None else sorted([chosen, *able]), chosen)
    time = next((each for each in found if chosen in (None, *each.columns)), None)
    if time:
        time = _with_qualifiers(time, header, sample, [c for c in free if c not in time.columns])
    read = [column for each in [*found, time] if each for column in each.columns]
    doubtful = [c for c in able if c not in read and _seems_time(header[c], c, time, sample)]
    for column in doubtful if chosen is None else [] if time else [chosen]:
        rows = (row for row in table.rows("Checking") if column_names.DIGIT.search(row[1][column]))
        line, cells = next(rows, (None, sample[0]))
        cell, name = cells[column], table.names[column]
        cause = ", since a spreadsheet has rounded it" if "E+" in cell else ""
        raise table.error(
            f"{cell!r} in column {name!r} is not a time that can be read{cause}; write it like"
            f" 2024-03-01 14:30:00, name another with --time-column, or add --ignore {name!r}",
            line,
        )
    return time, read


def _seems_time(name: str, column: int, time: TimeColumns | None, sample: list[Cells]) -> bool:
    """Whether a column's name or cells promise a date or a time of day that `time` lacks."""
    named = column_names.means_time(name)
    cells = [row[column] for row in sample[-5:]]
    if _share(_FULL_DATE.match, cells) == 1 or (named and column_names.mentions_date(name)):
        return not (time and time.is_dated)
    return named and not (time and time.is_timed(sample))


def _candidates(
    header: Cells, sample: list[Cells], free: list[int], chosen: int | None
) -> list[TimeColumns]:
    """Every way in which the `free` columns give a time, the best first.

    The `chosen` column needs less evidence than the others.
    """
    keys = {column_names.key(header[column]): column for column in free}
    date, clock = (_columns_of(names, keys) for names in column_names.TIME_PARTS)
    parts = [Part("written", date, parse_written)] if len(date) == 3 else []
    parts += [Part("clock", clock, parse_clock)] if len(clock) > 1 else []
    clocks = [part for part in parts if part.form == "clock"]
    for column in free:
        name = header[column].strip()
        filled = [row[column] for row in sample if not is_blank(row[column])]
        part = _examine(column, name, filled, column == chosen)
        # A column of remarks with a date now and then is not the time.
        common = 2 * len(filled) > len(sample)
        if part and (common or column == chosen or column_names.means_time(name)):
            parts.append(part)
        if part and part.form == "clock":
            clocks.append(part)
        elif filled and column_names.means_clock(name):
            fit = (parse for parse in NUMERIC_CLOCKS if all(map(parse, set(filled))))
            clocks += [Part("clock", (column,), parse) for parse in fit][:1]
    singles = [TimeColumns(part) for part in parts]
    pairs = [
        replace(day, clock=part)
        for day in singles
        if day.is_dated and day.main.form != "epoch" and not day.is_timed(sample)
        # Of a start and an end, each date goes with the time of day that follows it.
        for part in sorted(clocks, key=lambda part: part.columns < day.main.columns)
    ]
    return sorted(pairs + singles, key=lambda time: _rank(time, header, sample), reverse=True)


def _columns_of(parts: Sequence[Sequence[str]], keys: dict[str, int]) -> tuple[int, ...]:
    """The column of each part, such as the year or the month, up to the first that has none."""
    found = ([keys[name] for name in names if name in keys] for names in parts)
    return tuple(columns[0] for columns in takewhile(bool, found))


def _rank(time: TimeColumns, header: Cells, sample: list[Cells]) -> tuple[bool, ...]:
    """A sort key, highest for a complete time that varies, has a zone and is unambiguous."""
    moments, name = time.moments(sample), " ".join(header[column] for column in time.columns)
    varies = len(set(moments)) > 1
    return (
        time.is_dated and varies and time.is_timed(sample),
        varies,
        time.is_dated,
        any(moment.zone for moment in moments) or zone_in_header(name, None) is not None,
        len({time.moment(sample[-1], DateStyle(order)) for order in ORDERS}) == 1,
        time.main.form != "serial",
    )


def _examine(column: int, name: str, filled: list[str], chosen: bool) -> Part | None:
    """Read a column in the form that fits most cells. Return None if under half of them fit."""
    cells = filled[:: len(filled) // _SAMPLE_ROWS + 1]
    # An offset from UTC stays the same for months, whereas a period's end moves with its start.
    hyphenated = [match for cell in filled if ":" in cell and (match := _HYPHENATED.search(cell))]
    starts, ends = ({match[side] for match in hyphenated} for side in (1, 2))
    if periods := len(ends) > 2 and abs(len(starts) - len(ends)) <= 1:
        cells = [_HYPHENATED.sub(r"\1 - \2", cell) for cell in cells]
    parts = [
        Part(form, (column,), parse, periods) for form, parse in _forms(column, name, cells, chosen)
    ]
    best = max(parts, key=lambda part: _share(part.parse, cells), default=None)
    return best if best and _share(best.parse, cells) >= 0.5 else None


def _forms(column: int, name: str, cells: list[str], chosen: bool) -> list[tuple[Form, Parser]]:
    """The forms that this column may have, the likelier first."""
    counts = [count for cell in cells if (count := parse_count(cell)) is not None]
    forms: list[tuple[Form, Parser]] = [("written", parse_written)]
    if 2 * len(counts) <= len(cells):
        forms.append(("clock", parse_clock))
        # 10.03.24 may be a date or a time of day, so the column's name decides which is likelier.
        return forms[::-1] if column_names.means_clock(name) else forms
    # A `t` is a temperature, unless it comes first and starts within one step of zero.
    from_zero = (column, name) == (0, "t") and 0 <= 2 * counts[0] <= counts[:2][-1]
    if not (chosen or from_zero or column_names.means_time(name)):
        # A bare number is a measurement, unless every cell is a date such as 20240301 or a recent
        # Unix time, and the column's name or place agrees.
        hinted = column_names.hints_at_time(name)
        if (hinted or column == 0 or not name) and _share(parse_written, cells) > 0.95:
            return forms
        recent = all(_RECENT_S[0] < x.wall_s < _RECENT_S[1] for x in map(parse_epoch, cells) if x)
        return [("epoch", parse_epoch)] if recent and (hinted or not (column or name)) else []
    per_second = column_names.per_second(name)
    elapsed: list[tuple[Form, Parser]] = [("elapsed", partial(_parse_elapsed, per_second or 1))]
    if per_second and max(counts) < 1e9 * per_second:
        return elapsed
    forms += [("epoch", parse_epoch), ("serial", parse_serial)]
    if min(counts) > 1e4 and any(_share(parse, cells) > 0.5 for _, parse in forms):
        return forms
    falls = sum(after < before for before, after in pairwise(counts))
    rises = sum(after > before for before, after in pairwise(counts))
    runs = rises > 5 * falls or falls > 5 * rises
    is_date = column_names.mentions_date(name) and min(counts) > 1e4
    return elapsed if (chosen or runs) and not is_date else []


def _share(fits: Callable[[str], object], cells: list[str]) -> float:
    return sum(bool(fits(cell)) for cell in cells) / (len(cells) or 1)


def _parse_elapsed(per_second: float, cell: str) -> Moment | None:
    count = parse_count(cell)
    usable = count is not None and abs(count) < _MAX_ELAPSED_S * per_second
    return Moment((count or 0) / per_second) if usable else None


def _with_qualifiers(
    time: TimeColumns, header: Cells, sample: list[Cells], free: list[int]
) -> TimeColumns:
    """Add to `time` the `free` columns that complete it: one of AM or PM, and one of zones."""
    moments = time.moments(sample)
    # Beside a 24-hour clock, AM and PM are shifts.
    twelve_hours = time.main.form in ("written", "clock") and all(
        1 <= moment.wall_s % DAY_S // 3600 <= 12 for moment in moments
    )
    needs_zone = time.is_dated and not any(moment.zone for moment in moments)
    for column in free:
        name = header[column]
        cells = [row[column].strip() for row in sample if not is_blank(row[column])]
        # DE, WEST and WET are also ordinary words, so the column's place or name must agree.
        beside = {column - 1, column + 1} & {*time.columns}
        if not (beside or re.search("(?i)^tz|zone|offset", name) or {"AM", "PM"} & {*cells}):
            continue
        # A code such as DE or Sa is a day period only if the other half of the day comes too.
        halves = {is_afternoon(cell) for cell in cells if twelve_hours and cell[0].isalpha()}
        is_code = cells and re.fullmatch("(?![AP]M)[A-Z][A-Za-z]", cells[0])
        zones = cells and (column_names.means_zone(name) or _share(_is_zone, cells) > 2 / 3)
        if halves >= {True, False} or (halves in ({True}, {False}) and not is_code):
            time = replace(time, day_period=column)
        elif needs_zone and zones:
            time = replace(time, zone=column)
    return time


def _is_zone(cell: str) -> bool:
    """Whether a cell names a zone. A bare -5 or Poland far more often means something else."""
    plainly = re.fullmatch(r"[A-Z]{3,4}(?: ?[-+].+)?|[A-Z]\w+/.+|[-+](?:\d\d:\d\d|0\d[03]0)", cell)
    return cell in ("AST", "CST", "IST", "Z") or bool(plainly and zone_named(cell))
