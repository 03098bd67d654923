"""Turns each row's cells into a time in UTC, once `time_columns` has found which cells hold it."""

from collections.abc import Hashable
from datetime import timedelta, timezone, tzinfo

from agent.model.clocks import DAY_S
from agent.replay.tables.cells import Cells
from agent.replay.tables.date_order import find_date_order
from agent.replay.tables.numbers import is_blank
from agent.replay.tables.table import Table
from agent.replay.tables.time_columns import TimeColumns
from agent.replay.tables.time_formats import parse_count
from agent.replay.tables.zones import LocalTime, zone_in_header, zone_named
from agent.replay.types import TableOptions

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


class RowTimes:
    """Gives each row's time in UTC.

    Call `time_s` in the file's order: some times can be placed only by the rows before them.
    """

    def __init__(self, table: Table, time: TimeColumns, options: TableOptions) -> None:
        self._table = table
        self._time = time
        self._names = [table.names[column] for column in time.columns]
        written = time.main.form == "written"
        self._order = (options.date_order or find_date_order(table, time)) if written else None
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
        notes = [_NOTES[key] for key in (self._time.main.form, self._order) if key in _NOTES]
        if self._time.is_dated and not self.is_zoned:
            notes.append(f"no zone, so taken as {self._zone or 'UTC; --timezone changes that'}")
        return " + ".join(self._names) + (f" ({', '.join(notes)})" if notes else "")

    def text(self, cells: Cells) -> str:
        """The row's time as it is written, to quote in a message."""
        return " ".join(cells[column] for column in self._time.columns)

    def time_s(self, line: int, cells: Cells, series: Hashable) -> float | None:
        """The row's time in UTC, or None if it cannot be read."""
        time = self._time
        if (moment := time.moment(cells, self._order)) is None:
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
