"""A file of one or more tables as readings, oldest first.

Every row is parsed and put into a temporary database before the first reading is given out. That
sorts the rows, and makes any mistake in the file show before the replay starts. Memory holds one
batch of rows, and a few numbers for each series.
"""

import sqlite3
from collections import Counter
from collections.abc import Iterator
from contextlib import closing
from functools import lru_cache
from itertools import chain, islice
from operator import attrgetter
from pathlib import Path

import msgspec
from msgspec import Struct

from agent.model.clocks import GatewayTime
from agent.model.errors import AgentError
from agent.model.readings import MAX_NAME_CHARS, Extent, Reading
from agent.replay.recording import Progress, RecordingFile
from agent.replay.tables import column_names
from agent.replay.tables.cells import BATCH_ROWS, Cells, is_empty
from agent.replay.tables.layout import Layout, find_layouts, table_rows
from agent.replay.tables.measurements import Measurements, SeriesKey
from agent.replay.tables.roles import SharedTimes, assign_roles, options_for
from agent.replay.tables.times import RowTimes
from agent.replay.types import Account, TableOptions

MAX_SERIES = 100_000
"""How many series one table may have. This bounds everything that is kept for each series."""
_READINGS_AT_ONCE = 100
_SPOOL_BATCH_ROWS = 200
_tidy = lru_cache(maxsize=4096)(column_names.tidy)


class _ParsedRow(Struct, array_like=True, gc=False):
    """One row's time in UTC and its values, by the names of their fields."""

    time_s: float
    device: str
    values: dict[str, float]
    states: dict[str, bool]
    faults: list[str]
    line: int


_PACK = msgspec.msgpack.Encoder().encode
_UNPACK = msgspec.msgpack.Decoder(list[_ParsedRow]).decode
_ORDER = attrgetter("time_s", "device")


class TableFile:
    """Parses the whole file when it is made, and raises AgentError if that cannot be done."""

    def __init__(self, recording: RecordingFile, options: TableOptions, progress: Progress) -> None:
        self.account = account = Account("row")
        self._recording = recording
        self._options = options
        self._progress = progress
        encoding = options.encoding or recording.guess_encoding()
        layouts = find_layouts(recording, encoding, progress)
        sections: list[_Section] = []
        self._sections = sections
        for layout, own_options in zip(layouts, options_for(layouts, options), strict=True):
            if next(table_rows(recording, layout, None, Account("row")), None):
                sections.append(_Section(recording, layout, own_options, progress))
            else:
                # This table has no usable row. Reading it again counts its rows as skipped.
                next(table_rows(recording, layout, None, account), None)
        if sections and not any(section.roles.free for section in sections):
            raise recording.error("no column of numbers is left to replay")
        self._spool = _Spool(chain.from_iterable(section.rows(account) for section in sections))
        measured = {series for section in sections for series in section.row_counts}
        self._field_counts = Counter(device for device, _ in measured)
        """For each device with a measurement, how many series it has: 1 in a wide table."""
        if not self._field_counts:
            raise self._nothing_to_read()
        self._describe(encoding)
        devices = {device for section in sections for device, _ in section.series}
        for device in devices - self._field_counts.keys():
            account.leave_unchecked("having no numbers or states", device)

    @property
    def is_zoned(self) -> bool:
        """Whether the file says which zone its times are in."""
        return all(each.roles.time and each.roles.time.zoned for each in self._sections)

    def readings(self) -> Iterator[tuple[int, GatewayTime, Reading]]:
        """Yield each reading with its line number and its time. This can be called only once."""
        fields, only = self._field_counts, self._options.only_device
        if only and len(fields) > 1 and only not in fields:
            raise self._recording.no_such_device(only, sorted(fields))
        whole, part, rows = Extent.WHOLE, Extent.FIELD, self._joined()
        if only and len(fields) > 1:
            rows = (row for row in rows if row.device == only)

        def step(row: _ParsedRow) -> tuple[int, GatewayTime, Reading]:
            time_s, values, states, faults = row.time_s, row.values, row.states, tuple(row.faults)
            extent = (
                whole if len(values) + len(states) + len(faults) >= fields[row.device] else part
            )
            reading = Reading(only or row.device, values, time_s, faults, extent, (), states)
            return row.line, GatewayTime.recorded(time_s), reading

        # Readings are made in batches: alternating with the engine at every row would double the
        # time that each reading takes here.
        while steps := list(map(step, islice(rows, _READINGS_AT_ONCE))):
            yield from steps

    def _joined(self) -> Iterator[_ParsedRow]:
        """Yield the rows that hold a measurement, oldest first.

        In a long table, or in a file of several tables, a device's rows of one time are joined into
        one, unless they have a field in common.
        """
        sections, held = self._sections, None
        joins = len(sections) > 1 or sections[0].roles.field is not None
        newest_first = sum(section.net_rises for section in sections) < 0
        rows = chain.from_iterable(self._spool.in_order(newest_first=newest_first))
        for done, row in enumerate(rows):
            if done % BATCH_ROWS == 0:
                self._progress("Replaying", done / self._spool.count)
            self.account.end_s = row.time_s
            if not (row.values or row.states or row.faults):
                continue
            if held is not None:
                if row.time_s == held.time_s and row.device == held.device:
                    if joins and {*held.values, *held.states}.isdisjoint(
                        [*row.values, *row.states]
                    ):
                        held.values |= row.values
                        held.states |= row.states
                        held.faults += row.faults
                        continue
                    self.account.add_oddity("the same device and time as another row", row.line)
                yield held
            held = row
        if held is not None:
            yield held

    def _nothing_to_read(self) -> AgentError:
        """The error for a file with no usable row. It gives the commonest reason for skipping."""
        if not self.account.skipped:
            return self._recording.error("there are no rows below the header")
        reason, tally = max(self.account.skipped.items(), key=lambda item: item[1].count)
        example = f" ({tally.example[:80]!r})" if tally.example else ""
        return self._recording.error(
            f"no row can be used; this one has {reason}{example}", tally.line
        )

    def _describe(self, encoding: str) -> None:
        """Write into the account how the tables were read."""
        used, described = self.account.used, [section.describe() for section in self._sections]
        if len(described) > 1:
            used["Tables"] = f"{len(described)}, with different columns"
        for heading in described[0]:
            if texts := dict.fromkeys(each[heading] for each in described if each[heading]):
                used[heading] = " | ".join(texts)
        if encoding == "cp1252" and self._options.encoding is None:
            used["Encoding"] = "Windows-1252; if names look wrong, add --encoding"


class _Section:
    """One table of the file: the rows below one header, wherever that header stands.

    Making a section assigns the columns' roles, and surveys every row to learn how dates and
    numbers are written. `rows` then reads the rows again, and parses them.
    """

    def __init__(
        self, recording: RecordingFile, layout: Layout, options: TableOptions, progress: Progress
    ) -> None:
        self._recording = recording
        self._layout = layout
        self._options = options
        self._progress = progress
        self._stem = column_names.tidy(Path(recording.name).stem)[:MAX_NAME_CHARS]
        self.series: set[SeriesKey] = set()
        self.row_counts: Counter[SeriesKey] = Counter()
        """For each series, how many of the rows parsed so far held a value, a state or a fault."""
        self.net_rises = 0
        """How many rows are later than the row above them, minus how many are earlier. It is
        negative in a table that has its newest row first."""

        batches = table_rows(recording, layout, None, Account("row"))
        rows = chain.from_iterable(zip(*batch, strict=True) for batch in batches)
        sample = list(islice(rows, BATCH_ROWS))
        self.roles = roles = assign_roles(recording, layout, sample, options)
        self._time_column = roles.time.columns[0] if roles.time else None
        self._times = RowTimes(recording, roles.time, layout.names, options) if roles.time else None
        self._measurements = Measurements(recording, layout, roles)
        self._survey()

    def rows(self, account: Account) -> Iterator[_ParsedRow]:
        """Yield the parsed rows in the file's order, and count the skipped ones in `account`."""
        times, read, row_counts = self._times, self._measurements.read, self.row_counts
        last_s = None
        for line, cells, series in self._rows_with_series("Reading", account):
            if times is None:
                time_s = row_counts[series] * self._options.interval_s
            elif (found_s := times.time_s(line, cells, series)) is not None:
                time_s = found_s
            else:
                account.skip("a time that cannot be read", line, times.text(cells))
                continue
            values, states, faults = read(line, cells, series, account)
            device, field = series
            if not (values or states):
                account.skip("no numbers", line)
            # In a long table, the row's one value is named after its field, not its column.
            if field:
                values = {field: values.popitem()[1]} if values else values
                states = {field: states.popitem()[1]} if states else states
                faults = [field] * len(faults)
            if values or states or faults:
                row_counts[series] += 1
            if last_s is not None:
                self.net_rises += (time_s > last_s) - (time_s < last_s)
            last_s = time_s
            yield _ParsedRow(time_s, device, values, states, faults, line)
        for series in row_counts:
            if units := self._measurements.units(series):
                account.units.setdefault(series[0], {}).update(units)

    def describe(self) -> dict[str, str]:
        """Say how the table was read, under headings such as "Time", for the user to check."""
        names, roles, measurements = self._layout.names, self.roles, self._measurements
        untimed = (
            f"no column, so rows are taken as {self._options.interval_s:g} s apart"
            " from 1970-01-01 (--interval, --time-column)"
        )
        device = " + ".join(names[c] for c in (roles.device, roles.part) if c is not None)
        fields = ", ".join(measurements.described)
        if roles.field is not None:
            fields = f"by column {names[roles.field]}, with values from {fields}"
        unused: dict[str, list[str]] = {}
        for column, reason in sorted(roles.unused.items()):
            if reason == "row numbers" or not is_empty([self._layout.header[column]]):
                unused.setdefault(reason, []).append(names[column])
        return {
            "Time": self._times.describe() if self._times else untimed,
            "Device": f"by column {device}" if device else f"{self._stem} (the file's name)",
            "Fields": fields if roles.free else "",
            "Numbers": "; ".join(measurements.assumed),
            "Not used": "; ".join(f"{', '.join(v)} ({k})" for k, v in unused.items()),
        }

    def _survey(self) -> None:
        """Read every row, and decide what the first rows alone cannot show."""
        roles = self.roles
        shared_times = SharedTimes(roles.time.columns) if roles.time and roles.time.timed else None
        for lines, rows in table_rows(
            self._recording, self._layout, self._time_column, Account("row")
        ):
            columns = list(zip(*rows, strict=True))
            self._measurements.survey(lines, columns)
            if self._times:
                self._times.survey(lines, columns)
            if shared_times:
                shared_times.survey(rows)
            self._progress("Checking", (1 + self._recording.share_read()) / 2)
        self._measurements.set_aside_text()
        if self._times:
            self._times.settle()
        if shared_times and self._options.device_column is None:
            roles.tell_apart(shared_times, self._layout.names)
        self._measurements.settle(
            self._options.decimal, self._rows_with_series("Reading", Account("row"))
        )

    def _rows_with_series(
        self, doing: str, account: Account
    ) -> Iterator[tuple[int, Cells, SeriesKey]]:
        """Yield each row's line number, cells and series. `doing` labels the progress bar."""
        roles, device, field = self.roles, self._stem, ""
        for lines, rows in table_rows(self._recording, self._layout, self._time_column, account):
            self._progress(doing, self._recording.share_read())
            for line, cells in zip(lines, rows, strict=True):
                if roles.device is not None:
                    device = _tidy(cells[roles.device])
                if roles.part is not None:
                    device = f"{device} {_tidy(cells[roles.part])}".strip()
                if roles.field is not None:
                    field = _tidy(cells[roles.field])
                series = device, field
                if series in self.series or self._admit(series, line, account):
                    yield line, cells, series

    def _admit(self, series: SeriesKey, line: int, account: Account) -> bool:
        """Add a new series and return True, or skip its row because a name is missing or long."""
        device, field = series
        if not device or (self.roles.field is not None and not field):
            account.skip("no field's name" if device else "no device's name", line)
        elif max(len(device), len(field)) > MAX_NAME_CHARS:
            account.skip(f"a name of over {MAX_NAME_CHARS} characters", line)
        elif len(self.series) == MAX_SERIES:
            raise self._recording.error(
                f"there are over {MAX_SERIES:,} different devices and fields;"
                " name the right column with --device-column",
                line,
            )
        else:
            self.series.add(series)
        return series in self.series


class _Spool:
    """Sorts rows by time and device in a temporary database, so that they need not fit in memory.

    Rows are stored in batches. Only if they came out of order are they stored again one by one, for
    SQLite to sort.
    """

    def __init__(self, rows: Iterator[_ParsedRow]) -> None:
        # With no name, SQLite makes a private file and deletes it even if the process is killed.
        self._database = sqlite3.connect("")
        self._database.execute("CREATE TABLE batch (packed)")
        self.count, self._sorted = 0, True
        keys: list[tuple[float, str]] = []
        while batch := list(islice(rows, _SPOOL_BATCH_ROWS)):
            self._database.execute("INSERT INTO batch VALUES (?)", (_PACK(batch),))
            self.count += len(batch)
            if self._sorted:
                keys = [*keys[-1:], *map(_ORDER, batch)]
                self._sorted = keys == sorted(keys)

    def in_order(self, *, newest_first: bool) -> Iterator[list[_ParsedRow]]:
        """Yield the rows in batches, oldest first, and then delete the database.

        A device's rows of one time keep the file's order, or its reverse if `newest_first` says
        that the file runs backwards.
        """
        with closing(self._database) as database:
            query = "SELECT packed FROM batch ORDER BY rowid"
            if not self._sorted:
                database.execute("CREATE TABLE single (time_s, device, packed)")
                rows = (row for (packed,) in database.execute(query) for row in _UNPACK(packed))
                singles = ((row.time_s, row.device, _PACK([row])) for row in rows)
                database.executemany("INSERT INTO single VALUES (?, ?, ?)", singles)
                ties = "rowid DESC" if newest_first else "rowid"
                query = f"SELECT packed FROM single ORDER BY time_s, device, {ties}"
            for (packed,) in database.execute(query):
                yield _UNPACK(packed)
