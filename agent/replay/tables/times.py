"""Finds the columns that hold a table's time, and turns each row's cells into a time in UTC.

`find_time_columns` works from the first rows. `RowTimes` then surveys the whole table for the order
of day and month, and parses each row. `time_formats` parses the single cells.
"""

import re
from collections.abc import Hashable, Sequence
from datetime import UTC, datetime, tzinfo
from functools import lru_cache
from itertools import pairwise
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from agent.model.clocks import DAY_S
from agent.replay.recording import RecordingFile
from agent.replay.tables import column_names
from agent.replay.tables.cells import Cells
from agent.replay.tables.layout import Layout
from agent.replay.tables.numbers import is_blank
from agent.replay.tables.time_formats import (
    FIRST_YEAR,
    LAST_YEAR,
    NUMERIC_CLOCKS,
    ORDERS,
    Moment,
    OrderSurvey,
    Parser,
    abbreviation_in_header,
    has_ambiguous_order,
    is_afternoon,
    is_zone,
    parse_clock,
    parse_count,
    parse_epoch,
    parse_serial,
    parse_written,
    zone_in_cell,
    zone_in_header,
    zone_in_hours,
)
from agent.replay.types import DateOrder, TableOptions

Form = Literal["written", "clock", "epoch", "serial", "elapsed", "parts"]
"""How a table gives its time:

- written: a date as text, with or without a time of day
- clock: a time of day, with no date
- epoch: Unix time
- serial: a spreadsheet's day number
- elapsed: the time since a start
- parts: a column each for the year, the month, the day and so on
"""
_PARTS = ("year", "month", "day", "hour", "minute", "second")
_SAMPLE_CELLS = 60
"""About how many cells of a column are parsed to see whether it holds times."""

_FORM_TEXT = {
    "clock": "with no date, so shown from 1970-01-01",
    "epoch": "Unix time",
    "serial": "a spreadsheet's day numbers",
    "elapsed": "time since a start, so shown from 1970-01-01",
}
_ORDER_TEXT = {"dmy": "day first", "mdy": "month first", "ymd": "year first"}
_MAX_ELAPSED_S = 4e9
"""A longer time since a start, over 126 years, counts as unreadable."""


class TimeColumns(Struct, frozen=True):
    """One way to read a time from a table's columns, and what the first rows show of it."""

    form: Form
    columns: tuple[int, ...]
    """One column; or two, for the date and the time of day; or the year, the month and so on."""
    dated: bool = False
    """Whether the time includes a date."""
    timed: bool = False
    """Whether some row has a time of day other than midnight."""
    varies: bool = True
    """Whether the time differs between rows."""
    zoned: bool = False
    """Whether the cells, the header or the `zone` column give the time's zone."""
    ambiguous_order: bool = False
    """Whether dates are written like 01/02/2024, where the day or the month may be first."""
    clock: Parser = parse_clock
    """The parser for the time of day, where that has a column of its own beside the date."""
    half_day: int | None = None
    """The column that says AM or PM."""
    zone: int | None = None
    """The column that names each row's zone."""

    def rank(self, names: list[str]) -> tuple[bool, ...]:
        """A sort key, highest for a complete time that varies, has a zone and is unambiguous."""
        named = column_names.mentions_time(names[self.columns[0]])
        whole = self.dated and self.timed
        exact = self.form != "serial"
        return (
            whole and self.varies,
            self.varies,
            self.dated,
            self.zoned,
            not self.ambiguous_order,
            exact,
            named,
        )


def find_time_columns(
    layout: Layout, sample: list[Cells], free: list[int], chosen: int | None
) -> list[TimeColumns]:
    """Every way in which the `free` columns give a time, the best first.

    `chosen` is the column that --time-column names. It needs less evidence than the others.
    """
    step = len(sample) // _SAMPLE_CELLS + 1
    singles, clocks = [], []
    for column in free:
        filled = [row[column] for row in sample if not is_blank(row[column])]
        name = layout.header[column].strip()
        found = _examine(column, name, filled[::step] or filled, column == chosen)
        # A column of remarks with a date now and then is not the time.
        if found and (
            column == chosen or 2 * len(filled) > len(sample) or column_names.means_time(name)
        ):
            singles.append(found)
        if found and found.form == "clock":
            clocks.append(found)
        elif filled and column_names.means_clock(name):
            fit = (read for read in NUMERIC_CLOCKS if all(map(read, filled[::step])))
            clocks += [TimeColumns("clock", (column,), clock=read) for read in fit][:1]
    # Beside another time, `t` is a temperature.
    singles = [
        time for time in singles if time.dated or layout.names[time.columns[0]] != "t"
    ] or singles
    pairs = [
        TimeColumns(
            day.form,
            day.columns + clock.columns,
            dated=True,
            timed=True,
            varies=day.varies or clock.varies,
            zoned=clock.zoned,
            ambiguous_order=day.ambiguous_order,
            clock=clock.clock,
        )
        for day in singles
        if day.dated and not day.timed and day.form != "epoch"
        for clock in clocks
    ]
    found_all = pairs + singles + _in_parts(layout, free)
    return sorted(found_all, key=lambda time: time.rank(layout.names), reverse=True)


def with_qualifiers(
    time: TimeColumns, layout: Layout, sample: list[Cells], free: list[int]
) -> TimeColumns:
    """Add to `time` the `free` columns that complete it: one of AM or PM, and one of zones."""
    beside = {*time.columns}
    for column in free:
        name = layout.header[column]
        cells = [row[column] for row in sample if not is_blank(row[column])]
        if 2 * sum(is_afternoon(cell) is not None for cell in cells) > len(cells):
            if not _has_24_hours(time, sample):  # beside a 24-hour clock, AM and PM are shifts
                time = replace(time, half_day=column)
                beside.add(column)
        elif cells and time.dated and not time.zoned:
            # WEST and WET are zones, but also ordinary words. So the column must stand next to the
            # time, or have a name that suggests a zone.
            likely = beside & {column - 1, column + 1} or re.search("(?i)zone|offset", name)
            zones = sum(map(is_zone, cells)) if likely else 0
            if column_names.means_zone(name) or 3 * zones > 2 * len(cells):
                time = replace(time, zone=column, zoned=True)
    return time


def _has_24_hours(time: TimeColumns, sample: list[Cells]) -> bool:
    """Whether the time needs no AM or PM: it is a count, or some row's hour is above 12."""
    if time.form == "parts":
        hours = (parse_count(row[column]) for row in sample for column in time.columns[3:4])
        return any(hour and hour > 12 for hour in hours)
    cells = (row[time.columns[-1]] for row in sample)
    moments = (time.clock(cell) or _parse_in_any_order(cell) for cell in cells)
    counted = time.form not in ("written", "clock") and len(time.columns) == 1
    return counted or any(moment and moment.wall_s % DAY_S >= 13 * 3600 for moment in moments)


def _examine(column: int, name: str, cells: list[str], chosen: bool) -> TimeColumns | None:
    """Read a column in the form that fits most cells. Return None if under half of them fit."""
    best: tuple[Form, list[Moment]] = "written", []
    for form, parse in _forms(column, name, cells, chosen):
        moments = [moment for cell in cells if (moment := parse(cell))]
        if len(moments) > len(best[1]):
            best = form, moments
    form, moments = best
    if 2 * len(moments) < len(cells) or not moments:
        return None
    return TimeColumns(
        form,
        (column,),
        dated=form not in ("clock", "elapsed"),
        timed=any(moment.wall_s % DAY_S for moment in moments),
        varies=len(set(moments)) > 1,
        zoned=moments[0].offset_s is not None or zone_in_header(name) is not None,
        ambiguous_order=form == "written" and any(map(has_ambiguous_order, cells)),
    )


def _forms(column: int, name: str, cells: list[str], chosen: bool) -> list[tuple[Form, Parser]]:
    """The forms that this column may have, the likelier first."""
    counts = [count for cell in cells if (count := parse_count(cell)) is not None]
    if 2 * len(counts) <= len(cells):
        # 10.03.24 may be a date or a time of day, so the column's name decides which is likelier.
        if column_names.mentions_time(name) and not column_names.mentions_date(name):
            return [("clock", parse_clock), ("written", _parse_in_any_order)]
        return [("written", _parse_in_any_order), ("clock", parse_clock)]
    # A bare number is a measurement unless its name or its place says otherwise.
    if chosen or column_names.means_time(name):
        if (per_second := column_names.per_second(name)) and max(counts) < 1e9 * per_second:
            return [("elapsed", _parse_elapsed)]
        forms: list[tuple[Form, Parser]] = [
            ("written", _parse_in_any_order),
            ("epoch", parse_epoch),
            ("serial", parse_serial),
        ]
        # The numbers are a time since a start, unless most of them read as dates.
        dated = any(
            2 * sum(bool(parse(cell)) for cell in cells) > len(cells) and min(counts) > 1e4
            for _, parse in forms
        )
        if dated:
            return forms
        falls = sum(after < before for before, after in pairwise(counts))
        rises = sum(after > before for before, after in pairwise(counts))
        runs = rises > 5 * falls or falls > 5 * rises
        # A `t` that does not start within one step of zero is a temperature.
        if name == "t":
            runs = rises > 5 * falls and 0 <= counts[0] <= counts[1] - counts[0]
        return [("elapsed", _parse_elapsed)] if chosen or runs else []
    if column_names.hints_at_time(name) or (column == 0 and not name):
        return [("epoch", _parse_recent_epoch)]
    return []


def _parse_in_any_order(cell: str) -> Moment | None:
    return next(filter(None, (parse_written(cell, order) for order in ORDERS)), None)


def _parse_recent_epoch(cell: str) -> Moment | None:
    """Parse a Unix time from 2011 to 2039 only. Few counters, such as an uptime, get that high."""
    moment = parse_epoch(cell)
    return moment if moment and 1.3e9 < moment.wall_s < 2.2e9 else None


def _parse_elapsed(cell: str) -> Moment | None:
    count = parse_count(cell)
    return None if count is None else Moment(count)


def _in_parts(layout: Layout, free: list[int]) -> list[TimeColumns]:
    """The time from columns called year, month, day and so on, as a list of one or of none."""
    by_key = {column_names.key(layout.names[column]): column for column in free}
    columns = []
    for part in _PARTS:
        if part not in by_key:
            break
        columns.append(by_key[part])
    if len(columns) < 3:
        return []
    return [TimeColumns("parts", tuple(columns), dated=True, timed=len(columns) > 3)]


class RowTimes:
    """Gives each row's time in UTC.

    Call `survey` with every batch of rows, then `settle`, and then `time_s` for each row in the
    file's order: some times can be placed only by the rows before them.
    """

    def __init__(
        self, recording: RecordingFile, time: TimeColumns, names: list[str], options: TableOptions
    ) -> None:
        self._recording = recording
        self._time = time
        self._options = options
        self._dates = OrderSurvey()
        self._order: DateOrder = options.date_order or "dmy"
        self._per_second = column_names.per_second(names[time.columns[0]]) or 1
        self._days = _ImpliedDates()
        header = " ".join(names[column] for column in time.columns)
        abbreviated = abbreviation_in_header(header, options.site_zone)
        self._zone = zone_in_header(header) or options.timezone or abbreviated or options.site_zone
        self._local = _LocalTime()
        self._columns = [c for c in (*time.columns, time.half_day, time.zone) if c is not None]
        self._names = [names[column] for column in self._columns]

    def survey(self, lines: Sequence[int], columns: Sequence[Sequence[str]]) -> None:
        if self._time.form == "written":
            self._dates.add(lines, columns[self._time.columns[0]])

    def settle(self) -> None:
        """Decide the order of day and month. Raises AgentError if the dates do not show it."""
        if self._dates and self._options.date_order is None:
            orders = self._dates.possible()
            if len(orders) != 1:
                raise self._recording.error(*self._dates.explain_ambiguity())
            self._order = orders[0]

    def describe(self) -> str:
        """Name the time's columns and what was assumed about them, for the user to check."""
        notes = [_FORM_TEXT.get(self._time.form), self._dates and _ORDER_TEXT[self._order]]
        if self._time.dated and not self._time.zoned:
            zone = self._zone or "UTC; --timezone changes that"
            notes.append(f"no zone, so taken as {zone}")
        told = ", ".join(note for note in notes if isinstance(note, str))
        return " + ".join(self._names) + (f" ({told})" if told else "")

    def text(self, cells: Cells) -> str:
        """The row's time as it is written, to quote in a message."""
        return " ".join(cells[column] for column in self._columns)

    def time_s(self, line: int, cells: Cells, series: Hashable) -> float | None:
        """The row's time in UTC, or None if it cannot be read."""
        time, moment = self._time, self._moment(cells)
        if moment is None:
            return None
        wall_s, unknown_zone = moment.wall_s, moment.unknown_zone
        if time.half_day is not None:
            if (afternoon := is_afternoon(cells[time.half_day])) is None:
                return None
            if (hours := wall_s % DAY_S // 3600) <= 12:
                wall_s += (hours % 12 + 12 * afternoon - hours) * 3600
        if time.form == "clock":
            return self._days.wall_s(wall_s, series)
        if moment.offset_s is not None:
            return wall_s - moment.offset_s
        zone = self._zone
        if time.zone is not None and not is_blank(cell := cells[time.zone]):
            named = zone_in_cell(cell) or zone_in_hours(cell)
            zone, unknown_zone = named or zone, named is None
        if zone is not None and time.dated:
            return self._local.utc_s(wall_s, zone, series)
        if unknown_zone:
            raise self._recording.error(
                f"the zone in {self.text(cells)!r} is ambiguous;"
                " name it with --timezone, as in --timezone America/Chicago",
                line,
            )
        return wall_s

    def _moment(self, cells: Cells) -> Moment | None:
        columns = self._time.columns
        cell = cells[columns[0]]
        match self._time.form:
            case "written":
                moment = parse_written(cell, self._order)
            case "serial":
                moment = parse_serial(cell)
            case "epoch":
                return parse_epoch(cell)
            case "parts":
                return _from_parts([cells[column] for column in columns])
            case "clock":
                return parse_clock(cell)
            case "elapsed":
                count = parse_count(cell)
                usable = count is not None and abs(count) < _MAX_ELAPSED_S * self._per_second
                return Moment((count or 0) / self._per_second) if usable else None
        if moment is None or len(columns) == 1:
            return moment
        clock = self._time.clock(cells[columns[1]])
        return clock and replace(clock, wall_s=moment.wall_s // DAY_S * DAY_S + clock.wall_s)


def _from_parts(cells: Cells) -> Moment | None:
    try:
        year, month, day, hours, minutes, seconds = [*map(float, cells), 0, 0, 0][:6]
        midnight = datetime(int(year), int(month), int(day), tzinfo=UTC)
    except (ValueError, OverflowError):
        return None
    clock_s = hours * 3600 + minutes * 60 + seconds
    if FIRST_YEAR <= year <= LAST_YEAR and 0 <= clock_s <= DAY_S:
        return Moment(midnight.timestamp() + clock_s)
    return None


class _LocalTime:
    """Turns local time into UTC. It keeps the last time and the last step of each series.

    When summer time ends, an hour comes twice. A row in that hour gets the occurrence that carries
    its series on in the direction that it was going, so files with the newest row first work too.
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
            # A row with the same time as the last is a duplicate, unless the series' step is as
            # long as the clocks went back, as in an hourly log.
            if passed or (near_s == last_s and abs(step_s) >= late_s - early_s):
                near_s = far_s
            time_s = near_s
        self._last[series] = time_s, time_s - last_s or step_s
        return time_s


@lru_cache(maxsize=64)
def _offset_all_day_s(day: float, zone: tzinfo) -> float | None:
    """The zone's offset from UTC on a day since 1970, or None if its clocks change around then."""
    before, after = (datetime.fromtimestamp((day + x) * DAY_S, zone).utcoffset() for x in (-1, 2))
    return before.total_seconds() if before is not None and before == after else None


class _ImpliedDates:
    """Dates times of day: each goes on the day that brings it nearest its series' previous row."""

    def __init__(self) -> None:
        self._last_s: dict[Hashable, float] = {}

    def wall_s(self, clock_s: float, series: Hashable) -> float:
        last_s = self._last_s.get(series, clock_s)
        wall_s = clock_s + round((last_s - clock_s) / DAY_S) * DAY_S
        self._last_s[series] = wall_s
        return wall_s
