"""The rows below one header, read twice: to learn how they write dates and numbers, then for good.

Memory is one batch of rows, and a few numbers for each series.
"""

from collections import Counter
from collections.abc import Iterator
from functools import lru_cache
from itertools import chain, islice
from pathlib import Path

from agent.model.readings import MAX_NAME_CHARS
from agent.replay import words
from agent.replay.cells import BATCH_ROWS, Cells, is_empty
from agent.replay.clashes import Clashes
from agent.replay.layout import Layout
from agent.replay.measurements import Measurements, Series
from agent.replay.roles import assign_roles
from agent.replay.row_times import RowTimes
from agent.replay.rows import table_rows
from agent.replay.source import Progress, RecordingFile
from agent.replay.spool import ReadRow
from agent.replay.types import Account, TableOptions

MAX_SERIES = 100_000
"""Different devices, or pairs of a device and a field in a long table."""
_tidy = lru_cache(maxsize=4096)(words.tidy)


class TableSection:
    def __init__(
        self, source: RecordingFile, layout: Layout, options: TableOptions, progress: Progress
    ) -> None:
        self._source = source
        self._layout = layout
        self._options = options
        self._progress = progress
        self._stem = words.tidy(Path(source.name).stem)[:MAX_NAME_CHARS]
        self.series: set[Series] = set()
        self.rows_of: Counter[Series] = Counter()
        self.rises = 0
        """How many more rows are later than the one before than are earlier."""

        batches = table_rows(source, layout, None, Account("row"))
        rows = chain.from_iterable(zip(*batch, strict=True) for batch in batches)
        self.roles = roles = assign_roles(source, layout, list(islice(rows, BATCH_ROWS)), options)
        self._times = RowTimes(source, roles.time, layout.names, options) if roles.time else None
        self._measurements = Measurements(source, layout, roles)
        self._survey()

    def rows(self, account: Account) -> Iterator[ReadRow]:
        times, read, rows_of = self._times, self._measurements.read, self.rows_of
        last_s = None
        for line, cells, series in self._rows("Reading", account):
            if times is None:
                time_s = rows_of[series] * self._options.interval_s
            elif (found_s := times.time_s(line, cells, series)) is not None:
                time_s = found_s
            else:
                account.skip("a time that cannot be read", line, times.text(cells))
                continue
            values, states, faults = read(line, cells, series, account)
            device, field = series
            if not (values or states):
                account.skip("no numbers", line)
            if field:
                values = {field: values.popitem()[1]} if values else values
                states = {field: states.popitem()[1]} if states else states
                faults = [field] * len(faults)
            if values or states or faults:
                rows_of[series] += 1
            if last_s is not None:
                self.rises += (time_s > last_s) - (time_s < last_s)
            last_s = time_s
            yield ReadRow(time_s, device, values, states, faults, line)

    def describe(self) -> dict[str, str]:
        """By heading, for the user to check."""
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
        roles = self.roles
        clashes = Clashes(roles.time.columns) if roles.time and roles.time.timed else None
        for lines, rows in table_rows(self._source, self._layout, roles.time, Account("row")):
            columns = list(zip(*rows, strict=True))
            self._measurements.survey(lines, columns)
            if self._times:
                self._times.survey(lines, columns)
            if clashes:
                clashes.survey(rows)
            self._progress("Checking", (1 + self._source.share_read()) / 2)
        self._measurements.set_aside_text()
        if self._times:
            self._times.settle()
        if clashes and self._options.device_column is None:
            roles.tell_apart(clashes, self._layout.names)
        self._measurements.settle(self._options.decimal, self._rows("Reading", Account("row")))

    def _rows(self, doing: str, account: Account) -> Iterator[tuple[int, Cells, Series]]:
        roles, device, field = self.roles, self._stem, ""
        for lines, rows in table_rows(self._source, self._layout, roles.time, account):
            self._progress(doing, self._source.share_read())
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

    def _admit(self, series: Series, line: int, account: Account) -> bool:
        device, field = series
        if not device or (self.roles.field is not None and not field):
            account.skip("no field's name" if device else "no device's name", line)
        elif max(len(device), len(field)) > MAX_NAME_CHARS:
            account.skip(f"a name of over {MAX_NAME_CHARS} characters", line)
        elif len(self.series) == MAX_SERIES:
            raise self._source.error(
                f"there are over {MAX_SERIES:,} different devices and fields;"
                " name the right column with --device-column",
                line,
            )
        else:
            self.series.add(series)
        return series in self.series
