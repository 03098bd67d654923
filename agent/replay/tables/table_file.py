"""A file of one or more tables as readings, oldest first.

Every row is parsed and put into a temporary database before the first reading is given out. That
sorts the rows, and makes any mistake in the file show before the replay starts. Memory holds one
batch of rows, and a few numbers for each series.
"""

from collections import Counter
from collections.abc import Iterator
from itertools import chain, islice
from operator import attrgetter, itemgetter
from pathlib import Path

from msgspec import Struct

from agent.ingest.named_fields import NOTHING_NAMED, LimitedFields
from agent.model.clocks import GatewayTime
from agent.model.errors import AgentError
from agent.model.readings import MAX_NAME_CHARS, Extent, Reading
from agent.replay.recording import Progress, RecordingFile
from agent.replay.tables import column_names
from agent.replay.tables.cells import Cells, is_empty
from agent.replay.tables.layout import Splitter
from agent.replay.tables.measurements import Measurements, SeriesKey, SeriesRow
from agent.replay.tables.numbers import is_blank
from agent.replay.tables.roles import assign_roles, check_column_options
from agent.replay.tables.spool import Spool
from agent.replay.tables.table import BATCH_ROWS, Table
from agent.replay.tables.times import RowTimes
from agent.replay.types import Account, TableOptions

MAX_SERIES = 100_000
"""How many series one table may have. This bounds everything that is kept for each series."""


class _ParsedRow(Struct, array_like=True, gc=False):
    """One row's time in UTC and its values, by the names of their fields."""

    time_s: float
    device: str
    values: dict[str, float]
    states: dict[str, bool]
    faults: list[str]
    line: int
    texts: dict[str, str] = {}


_ORDER = attrgetter("time_s", "device")


class TableFile:
    """Parses the whole file when it is made, and raises AgentError if that cannot be done."""

    def __init__(
        self,
        recording: RecordingFile,
        options: TableOptions,
        progress: Progress,
        limited: LimitedFields = lambda device: NOTHING_NAMED,
    ) -> None:
        self.account = account = Account("row")
        self._recording = recording
        self._options = options
        self._progress = progress
        encoding = options.encoding or recording.guess_encoding()
        splitter = Splitter(recording, encoding, options.decimal, account, progress)
        tables = list(splitter.tables.values())
        check_column_options(tables, options)
        stem = column_names.tidy(Path(recording.name).stem)[:MAX_NAME_CHARS]
        sections = [_Section(table, stem, options, limited) for table in tables if table.count]
        self._sections = sections
        if sections and not any(section.roles.free or section.texts for section in sections):
            raise recording.error("no column of numbers is left to replay")
        self._batches = _sorted(chain.from_iterable(section.rows(account) for section in sections))
        counts = [item for section in sections for item in section.row_counts.items()]
        measured = {series for series, count in counts if count}
        self._field_counts = Counter(device for device, _ in measured)
        """For each device with a measurement, how many series it has: 1 in a wide table."""
        if not self._field_counts:
            raise self._nothing_to_read()
        self._describe(encoding)
        for device in {device for (device, _), _ in counts} - self._field_counts.keys():
            account.leave_unchecked("having no numbers or states", device)

    @property
    def is_zoned(self) -> bool:
        """Whether the file says which zone its times are in."""
        return all(each.times and each.times.is_zoned for each in self._sections)

    def readings(self) -> Iterator[tuple[int, GatewayTime, Reading]]:
        """Yield each reading with its line number and its time. This can be called only once."""
        fields, only = self._field_counts, self._options.only_device
        if only and len(fields) > 1 and only not in fields:
            raise self._recording.no_such_device(only, sorted(fields))
        whole, part = Extent.WHOLE, Extent.FIELD
        rows = (row for row in self._joined() if not only or len(fields) == 1 or row.device == only)

        def step(row: _ParsedRow) -> tuple[int, GatewayTime, Reading]:
            time_s, values, states, faults = row.time_s, row.values, row.states, tuple(row.faults)
            is_whole = (
                len(values) + len(states) + len(faults) + len(row.texts) >= fields[row.device]
            )
            extent = whole if is_whole else part
            reading = Reading(
                only or row.device, values, time_s, faults, extent, (), states, texts=row.texts
            )
            return row.line, GatewayTime.recorded(time_s), reading

        # Readings are made in batches: alternating with the engine at every row would double the
        # time that each reading takes here.
        while steps := list(map(step, islice(rows, BATCH_ROWS))):
            yield from steps

    def _joined(self) -> Iterator[_ParsedRow]:
        """Yield the rows that hold a measurement, oldest first.

        In a long table, or in a file of several tables, a device's rows of one time are joined into
        one, unless they have a field in common.
        """
        sections, held = self._sections, None
        joins = len(sections) > 1 or sections[0].roles.field
        count = sum(section.table.count for section in sections)
        for done, row in enumerate(chain.from_iterable(self._batches)):
            if done % BATCH_ROWS == 0:
                self._progress("Replaying", done / count)
            self.account.end_s = row.time_s
            if not (row.values or row.states or row.faults or row.texts):
                continue
            if held and row.time_s == held.time_s and row.device == held.device:
                names = {*held.values, *held.states, *held.texts}
                if joins and names.isdisjoint([*row.values, *row.states, *row.texts]):
                    held.texts |= row.texts
                    held.values |= row.values
                    held.states |= row.states
                    held.faults += row.faults
                    continue
                self.account.add_oddity("the same device and time as another row", row.line)
            if held:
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
    """One table, and all that is decided about how to read it."""

    def __init__(
        self, table: Table, stem: str, options: TableOptions, limited: LimitedFields
    ) -> None:
        self.table = table
        self._stem = stem
        self._limited: LimitedFields = lambda device: limited(options.only_device or device)
        self._interval_s = options.interval_s
        self.row_counts: dict[SeriesKey, int] = {}
        """For each series, how many of the rows parsed so far held a value, a state or a fault."""
        self.roles = roles = assign_roles(table, options)
        self.times = RowTimes(table, roles.time, options) if roles.time else None
        series_rows = self._rows_with_series("Checking numbers", Account("row"))
        columns = list(roles.free)
        self._measurements = Measurements(table, roles, options.decimal, series_rows)
        self.texts: dict[SeriesKey, dict[str, int]] = {}
        """For each series that has a limit on a text, the column of each such field."""
        for device, field in self.row_counts:
            wanted = self._limited(device).words
            named = {field or table.names[column]: column for column in columns if wanted}
            if found := {name: column for name, column in named.items() if name in wanted}:
                self.texts[device, field] = found
        self._text_columns = {column for each in self.texts.values() for column in each.values()}

    def rows(self, account: Account) -> Iterator[_ParsedRow]:
        """Yield the parsed rows in the file's order, and count the skipped ones in `account`."""
        times, read, row_counts = self.times, self._measurements.read, self.row_counts
        for line, cells, series in self._rows_with_series("Reading", account):
            if times is None:
                time_s = row_counts[series] * self._interval_s
            elif (found_s := times.time_s(line, cells, series)) is not None:
                time_s = found_s
            else:
                account.skip("a time that cannot be read", line, times.text(cells))
                continue
            texts = self._take_texts(cells, series) if series in self.texts else {}
            values, states, faults = read(line, cells, series, account)
            if not (values or states or texts):
                account.skip("no numbers", line)
            if values or states or faults or texts:
                row_counts[series] += 1
            yield _ParsedRow(time_s, series[0], values, states, faults, line, texts)
        for series in row_counts:
            if units := self._measurements.units(series):
                account.units.setdefault(series[0], {}).update(units)

    def describe(self) -> dict[str, str]:
        """Say how the table was read, under headings such as "Time", for the user to check."""
        names, roles, measurements = self.table.names, self.roles, self._measurements
        untimed = (
            f"no column, so rows are taken as {self._interval_s:g} s apart"
            " from 1970-01-01 (--interval, --time-column)"
        )
        device = " + ".join(names[column] for column in roles.device)
        texts = [f"{names[c]} (text)" for c in sorted(self._text_columns - {*roles.free})]
        fields, cell = ", ".join(measurements.described + texts), measurements.doubtful_cell
        if roles.field:
            fields = f"by column {names[roles.field[0]]}, with values from {fields}"
        unused: dict[str, list[str]] = {}
        for column, reason in sorted(roles.unused.items()):
            if column in self._text_columns:
                continue
            if reason == "row numbers" or not is_empty([self.table.header[column]]):
                unused.setdefault(reason, []).append(names[column])
        return {
            "Time": self.times.describe() if self.times else untimed,
            "Device": f"by column {device}" if device else f"{self._stem} (the file's name)",
            "Fields": fields if roles.free or texts else "",
            "Numbers": cell and f"the mark in {cell} is taken as decimal; --decimal changes that",
            "Not used": "; ".join(f"{', '.join(v)} ({k})" for k, v in unused.items()),
        }

    def _take_texts(self, cells: Cells, series: SeriesKey) -> dict[str, str]:
        """The row's texts that have a limit. Their cells are emptied, so that each is read once."""
        texts, limited = {}, self._limited(series[0])
        for name, column in self.texts[series].items():
            if not is_blank(cells[column]) and (text := limited.text_of(name, cells[column])):
                texts[name], cells[column] = text, ""
        return texts

    def _rows_with_series(self, doing: str, account: Account) -> Iterator[SeriesRow]:
        """Yield each row's line number, cells and series. `doing` labels the progress bar."""
        roles = self.roles
        first = roles.time.columns[0] if roles.time else 0
        labels = roles.device + roles.field
        names_in = itemgetter(*labels) if labels else lambda _: ()
        series_by_names: dict[object, SeriesKey] = {}
        for line, cells in self.table.rows(doing):
            if not (cells[first][:1].isdigit() or roles.is_reading(cells)):
                account.skip("no time" if roles.time else "a total", line, " ".join(cells))
            elif series := series_by_names.get(names_in(cells)):
                yield line, cells, series
            elif series := self._admit(line, cells, account):
                series_by_names[names_in(cells)] = series
                self.row_counts.setdefault(series, 0)
                if len(series_by_names) > MAX_SERIES:
                    raise self.table.error(
                        f"there are over {MAX_SERIES:,} different devices and fields;"
                        " name the right column with --device-column",
                        line,
                    )
                yield line, cells, series

    def _admit(self, line: int, cells: Cells, account: Account) -> SeriesKey | None:
        """The row's series, or None if the row is skipped because a name is missing or long."""
        roles = self.roles
        device, field = (
            column_names.tidy(" ".join(cells[c] for c in columns))
            for columns in (roles.device, roles.field)
        )
        if (roles.device and not device) or (roles.field and not field):
            account.skip(
                "no field's name" if roles.field and not field else "no device's name", line
            )
        elif max(len(device), len(field)) > MAX_NAME_CHARS:
            account.skip(f"a name of over {MAX_NAME_CHARS} characters", line)
        else:
            return device or self._stem, field
        return None


def _sorted(rows: Iterator[_ParsedRow]) -> Iterator[list[_ParsedRow]]:
    """Store all the rows on disk now, and return their batches in the order of time and device.

    A device's rows of one time keep the file's order, or its reverse if the file runs backwards.
    """
    spool, in_order = Spool(list[_ParsedRow]), True
    keys: list[tuple[float, str]] = []
    net_rises = 0
    while batch := list(islice(rows, BATCH_ROWS)):
        spool.add(batch)
        keys = [*keys[-1:], *map(_ORDER, batch)]
        in_order = in_order and keys == sorted(keys)
        net_rises += (keys[-1][0] > keys[0][0]) - (keys[-1][0] < keys[0][0])
    step = -1 if net_rises < 0 else 1
    return (
        spool.batches() if in_order else spool.sorted(lambda x: (x.time_s, x.device, step * x.line))
    )
