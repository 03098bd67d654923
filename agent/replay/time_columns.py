"""Which columns hold the time, and in what form, by the first rows of a table."""

import re
from itertools import pairwise
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from agent.replay import words
from agent.replay.cells import Cells
from agent.replay.dates import ORDERS, has_open_order
from agent.replay.layout import Layout
from agent.replay.moments import (
    DAY_S,
    NUMERIC_CLOCKS,
    Moment,
    Parser,
    is_afternoon,
    parse_clock,
    parse_count,
    parse_epoch,
    parse_serial,
    parse_written,
)
from agent.replay.numbers import is_blank
from agent.replay.zones import is_zone, zone_in_header

Form = Literal["written", "clock", "epoch", "serial", "elapsed", "parts"]
_PARTS = ("year", "month", "day", "hour", "minute", "second")
_SAMPLE_CELLS = 60


class TimeColumns(Struct, frozen=True):
    form: Form
    columns: tuple[int, ...]
    """One; or a date and a time of day; or the year, the month and so on."""
    dated: bool = False
    timed: bool = False
    """Has a time of day other than midnight."""
    varies: bool = True
    zoned: bool = False
    open_order: bool = False
    clock: Parser = parse_clock
    """Reads the second of two columns."""
    half_day: int | None = None
    """The column that says AM or PM."""
    zone: int | None = None
    """The column that names each row's zone."""

    def merit(self, names: list[str]) -> tuple[bool, ...]:
        """Of several, the best is a whole time that moves, has a zone and is not ambiguous."""
        named = words.mentions_time(names[self.columns[0]])
        whole = self.dated and self.timed
        exact = self.form != "serial"
        return (
            whole and self.varies,
            self.varies,
            self.dated,
            self.zoned,
            not self.open_order,
            exact,
            named,
        )


def find_time_columns(
    layout: Layout, sample: list[Cells], free: list[int], chosen: int | None
) -> list[TimeColumns]:
    """Every way in which the `free` columns give a time, the best first."""
    step = len(sample) // _SAMPLE_CELLS + 1
    singles, clocks = [], []
    for column in free:
        filled = [row[column] for row in sample if not is_blank(row[column])]
        name = layout.header[column].strip()
        found = _examine(column, name, filled[::step] or filled, column == chosen)
        # A column of remarks with a date now and then is not the time.
        if found and (column == chosen or 2 * len(filled) > len(sample) or words.means_time(name)):
            singles.append(found)
        if found and found.form == "clock":
            clocks.append(found)
        elif filled and words.means_clock(name):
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
            open_order=day.open_order,
            clock=clock.clock,
        )
        for day in singles
        if day.dated and not day.timed and day.form != "epoch"
        for clock in clocks
    ]
    found_all = pairs + singles + _in_parts(layout, free)
    return sorted(found_all, key=lambda time: time.merit(layout.names), reverse=True)


def with_qualifiers(
    time: TimeColumns, layout: Layout, sample: list[Cells], free: list[int]
) -> TimeColumns:
    """Add the `free` columns that complete a time: AM or PM, and a zone."""
    beside = {*time.columns}
    for column in free:
        name = layout.header[column]
        cells = [row[column] for row in sample if not is_blank(row[column])]
        if 2 * sum(is_afternoon(cell) is not None for cell in cells) > len(cells):
            if not _has_24_hours(time, sample):  # beside a 24-hour clock, they name shifts
                time = replace(time, half_day=column)
                beside.add(column)
        elif cells and time.dated and not time.zoned:
            # WEST and WET are zones too, so cells alone prove nothing.
            likely = beside & {column - 1, column + 1} or re.search("(?i)zone|offset", name)
            zones = sum(map(is_zone, cells)) if likely else 0
            if words.means_zone(name) or 3 * zones > 2 * len(cells):
                time = replace(time, zone=column, zoned=True)
    return time


def _has_24_hours(time: TimeColumns, sample: list[Cells]) -> bool:
    if time.form == "parts":
        hours = (parse_count(row[column]) for row in sample for column in time.columns[3:4])
        return any(hour and hour > 12 for hour in hours)
    cells = (row[time.columns[-1]] for row in sample)
    moments = (time.clock(cell) or _parse_in_any_order(cell) for cell in cells)
    counted = time.form not in ("written", "clock") and len(time.columns) == 1
    return counted or any(moment and moment.wall_s % DAY_S >= 13 * 3600 for moment in moments)


def _examine(column: int, name: str, cells: list[str], chosen: bool) -> TimeColumns | None:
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
        open_order=form == "written" and any(map(has_open_order, cells)),
    )


def _forms(column: int, name: str, cells: list[str], chosen: bool) -> list[tuple[Form, Parser]]:
    """The forms that this column may have, the likelier first."""
    counts = [count for cell in cells if (count := parse_count(cell)) is not None]
    if 2 * len(counts) <= len(cells):
        # 10.03.24 is a date or a time of day.
        if words.mentions_time(name) and not words.mentions_date(name):
            return [("clock", parse_clock), ("written", _parse_in_any_order)]
        return [("written", _parse_in_any_order), ("clock", parse_clock)]
    # A bare number is a measurement unless its name or its place says otherwise.
    if chosen or words.means_time(name):
        if words.per_second(name) and max(counts) < 1e9 * (words.per_second(name) or 1):
            return [("elapsed", _parse_elapsed)]
        forms: list[tuple[Form, Parser]] = [
            ("written", _parse_in_any_order),
            ("epoch", parse_epoch),
            ("serial", parse_serial),
        ]
        # Counted from a start, unless most values are dates. A `t` that does not start within a
        # step of zero is a temperature.
        dated = any(
            2 * sum(bool(parse(cell)) for cell in cells) > len(cells) and min(counts) > 1e4
            for _, parse in forms
        )
        if dated:
            return forms
        falls = sum(after < before for before, after in pairwise(counts))
        rises = sum(after > before for before, after in pairwise(counts))
        runs = rises > 5 * falls or falls > 5 * rises
        if name == "t":
            runs = rises > 5 * falls and 0 <= counts[0] <= counts[1] - counts[0]
        return [("elapsed", _parse_elapsed)] if chosen or runs else []
    if words.hints_at_time(name) or (column == 0 and not name):
        return [("epoch", _parse_recent_epoch)]
    return []


def _parse_in_any_order(cell: str) -> Moment | None:
    return next(filter(None, (parse_written(cell, order) for order in ORDERS)), None)


def _parse_recent_epoch(cell: str) -> Moment | None:
    """From 2011 to 2039, which few counters such as an uptime reach."""
    moment = parse_epoch(cell)
    return moment if moment and 1.3e9 < moment.wall_s < 2.2e9 else None


def _parse_elapsed(cell: str) -> Moment | None:
    count = parse_count(cell)
    return None if count is None else Moment(count)


def _in_parts(layout: Layout, free: list[int]) -> list[TimeColumns]:
    by_key = {words.key(layout.names[column]): column for column in free}
    columns = []
    for part in _PARTS:
        if part not in by_key:
            break
        columns.append(by_key[part])
    if len(columns) < 3:
        return []
    return [TimeColumns("parts", tuple(columns), dated=True, timed=len(columns) > 3)]
