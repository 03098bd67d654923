"""Each row's time in UTC."""

from collections.abc import Hashable, Sequence
from datetime import UTC, datetime

from msgspec.structs import replace

from agent.replay import words
from agent.replay.cells import Cells
from agent.replay.dates import FIRST_YEAR, LAST_YEAR, OrderSurvey
from agent.replay.moments import (
    DAY_S,
    Moment,
    is_afternoon,
    parse_clock,
    parse_count,
    parse_epoch,
    parse_serial,
    parse_written,
)
from agent.replay.numbers import is_blank
from agent.replay.source import RecordingFile
from agent.replay.time_columns import TimeColumns
from agent.replay.types import DateOrder, TableOptions
from agent.replay.zones import (
    ImpliedDates,
    LocalTime,
    abbreviation_in_header,
    zone_in_cell,
    zone_in_header,
    zone_in_hours,
)

_FORM_TEXT = {
    "clock": "with no date, so shown from 1970-01-01",
    "epoch": "Unix time",
    "serial": "a spreadsheet's day numbers",
    "elapsed": "time since a start, so shown from 1970-01-01",
}
_ORDER_TEXT = {"dmy": "day first", "mdy": "month first", "ymd": "year first"}
_MAX_ELAPSED_S = 4e9


class RowTimes:
    """First `survey` every row, then `settle`, and then ask for times in the file's order."""

    def __init__(
        self, source: RecordingFile, time: TimeColumns, names: list[str], options: TableOptions
    ) -> None:
        self._source = source
        self._time = time
        self._options = options
        self._dates = OrderSurvey()
        self._order: DateOrder = options.date_order or "dmy"
        self._per_second = words.per_second(names[time.columns[0]]) or 1
        self._days = ImpliedDates()
        header = " ".join(names[column] for column in time.columns)
        abbreviated = abbreviation_in_header(header, options.site_zone)
        self._zone = zone_in_header(header) or options.timezone or abbreviated or options.site_zone
        self._local = LocalTime()
        self._columns = [c for c in (*time.columns, time.half_day, time.zone) if c is not None]
        self._names = [names[column] for column in self._columns]

    def survey(self, lines: Sequence[int], columns: Sequence[Sequence[str]]) -> None:
        if self._time.form == "written":
            self._dates.add(lines, columns[self._time.columns[0]])

    def settle(self) -> None:
        if self._dates and self._options.date_order is None:
            orders = self._dates.possible()
            if len(orders) != 1:
                raise self._source.error(*self._dates.doubt())
            self._order = orders[0]

    def describe(self) -> str:
        notes = [_FORM_TEXT.get(self._time.form), self._dates and _ORDER_TEXT[self._order]]
        if self._time.dated and not self._time.zoned:
            zone = self._zone or "UTC; --timezone changes that"
            notes.append(f"no zone, so taken as {zone}")
        told = ", ".join(note for note in notes if isinstance(note, str))
        return " + ".join(self._names) + (f" ({told})" if told else "")

    def text(self, cells: Cells) -> str:
        return " ".join(cells[column] for column in self._columns)

    def time_s(self, line: int, cells: Cells, series: Hashable) -> float | None:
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
            raise self._source.error(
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
