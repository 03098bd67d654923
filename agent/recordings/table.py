"""A table as readings, oldest first.

The file is read twice: once to learn how it writes dates and numbers, and once into a spool that
sorts it. Every mistake therefore shows before the first reading. Memory is one batch of rows and
a few numbers for each series.
"""

from collections import Counter
from collections.abc import Iterator
from functools import lru_cache
from itertools import islice
from pathlib import Path

from agent.model.readings import MAX_NAME_CHARS, Extent, Reading, Stamp
from agent.model.recording import Account, TableOptions
from agent.recordings import words
from agent.recordings.cells import Cells, Line, is_empty
from agent.recordings.clashes import Clashes
from agent.recordings.layout import find_layout
from agent.recordings.measurements import Measurements
from agent.recordings.roles import assign_roles
from agent.recordings.rows import data_rows, table_rows
from agent.recordings.source import Progress, Source
from agent.recordings.spool import Entry, Spool
from agent.recordings.timeline import Timeline

MAX_SERIES = 100_000
"""Different devices, or pairs of a device and a field in a long table."""
_BATCH_ROWS = 1000
_tidy = lru_cache(maxsize=4096)(words.tidy)


class Table:
    def __init__(self, source: Source, options: TableOptions, progress: Progress) -> None:
        self.account = Account("row")
        self._source = source
        self._options = options
        self._progress = progress
        self._stem = words.tidy(Path(source.name).stem)[:MAX_NAME_CHARS]
        self._layout = layout = find_layout(source, options.encoding or source.guess_encoding())
        self._rows_of: Counter[tuple[str, str]] = Counter()
        self._rises = 0

        sample = list(islice(self._rows(Account("row")), _BATCH_ROWS))
        if not sample:
            raise self._nothing_to_read()
        self._roles = roles = assign_roles(source, layout, sample, options)
        self._timeline = Timeline(source, roles.time, layout.names, options) if roles.time else None
        self._measurements = Measurements(source, layout, roles)
        self._survey()
        self._spool = Spool(self._entries())
        if not self._spool.count:
            raise self._nothing_to_read()
        self._describe()

    @property
    def is_zoned(self) -> bool:
        """Whether the file says which zone its times are in."""
        return self._roles.time is not None and self._roles.time.zoned

    def readings(self) -> Iterator[tuple[int, Stamp, Reading]]:
        """Each with its line and its time. Once only."""
        fields = Counter(device for device, _ in self._rows_of)
        only = self._options.only_device
        if only and len(fields) > 1 and only not in fields:
            raise self._source.lacks(only, sorted(fields))
        for entry in self._joined():
            if only and len(fields) > 1 and entry.device != only:
                continue
            whole = len(entry.values) + len(entry.faults) >= fields[entry.device]
            extent = Extent.WHOLE if whole else Extent.FIELD
            reading = Reading(
                only or entry.device, entry.values, entry.time_s, tuple(entry.faults), extent
            )
            yield entry.line, Stamp(entry.time_s, entry.time_s), reading

    def _joined(self) -> Iterator[Entry]:
        """In a long table, a device's rows of one time are one reading."""
        entries = self._spool.in_order(newest_first=self._rises < 0)
        held = next(entries)
        for done, entry in enumerate(entries):
            if done % _BATCH_ROWS == 0:
                self._progress("Replaying", done / self._spool.count)
            if entry.time_s == held.time_s and entry.device == held.device:
                if self._roles.field is not None and held.values.keys().isdisjoint(entry.values):
                    held.values |= entry.values
                    held.faults += entry.faults
                    continue
                self.account.note("the same device and time as another row", entry.line)
            yield held
            held = entry
        yield held

    def _rows(self, account: Account) -> Iterator[Line]:
        return table_rows(self._source, self._layout, account)

    def _data_rows(self, account: Account) -> Iterator[Line]:
        return data_rows(self._rows(account), self._roles.time, account)

    def _survey(self) -> None:
        roles, rows = self._roles, self._data_rows(Account("row"))
        clashes = Clashes(roles.time.columns) if roles.time and roles.time.timed else None
        while batch := list(islice(rows, _BATCH_ROWS)):
            lines, cells = zip(*batch, strict=True)
            columns = list(zip(*cells, strict=True))
            self._measurements.survey(lines, columns)
            if self._timeline:
                self._timeline.survey(lines, columns)
            if clashes:
                clashes.survey(cells)
            self._progress("Checking", self._source.share_read())
        self._measurements.set_aside_text()
        if self._timeline:
            self._timeline.settle()
        if clashes and self._options.device_column is None:
            roles.tell_apart(clashes, self._layout.names)
        self._measurements.settle(self._options.decimal)

    def _entries(self) -> Iterator[Entry]:
        account, timeline = self.account, self._timeline
        last_s = 0.0
        for done, (line, cells) in enumerate(self._data_rows(account)):
            if done % _BATCH_ROWS == 0:
                self._progress("Reading", self._source.share_read())
            series = self._series(line, cells)
            if series is None:
                continue
            if timeline is None:
                time_s: float | None = self._rows_of[series] * self._options.interval_s
            else:
                time_s = timeline.time_s(line, cells, series)
            if time_s is None:
                account.skip(
                    "a time that cannot be read", line, timeline.text(cells) if timeline else ""
                )
                continue
            values, faults = self._measurements.read(line, cells, series, account)
            if not values:
                account.skip("no numbers", line)
                if not faults:
                    continue
            device, field = series
            if field:
                values, faults = ({field: values.popitem()[1]}, []) if values else ({}, [field])
            self._rows_of[series] += 1
            self._rises += (time_s > last_s) - (time_s < last_s) if done else 0
            last_s = time_s
            yield Entry(time_s, device, values, faults, line)

    def _series(self, line: int, cells: Cells) -> tuple[str, str] | None:
        """The row's device and, in a long table, its field."""
        roles = self._roles
        device = self._stem if roles.device is None else _tidy(cells[roles.device])
        if roles.part is not None:
            device = f"{device} {_tidy(cells[roles.part])}".strip()
        field = "" if roles.field is None else _tidy(cells[roles.field])
        if (device, field) not in self._rows_of:
            if not device or (roles.field is not None and not field):
                self.account.skip("no field's name" if device else "no device's name", line)
                return None
            if max(len(device), len(field)) > MAX_NAME_CHARS:
                self.account.skip(f"a name of over {MAX_NAME_CHARS} characters", line)
                return None
            if len(self._rows_of) == MAX_SERIES:
                raise self._source.error(
                    f"there are over {MAX_SERIES:,} different devices and fields;"
                    " name the right column with --device-column",
                    line,
                )
        return device, field

    def _nothing_to_read(self) -> Exception:
        account = self.account
        if not account.skipped:
            sum(1 for _ in self._rows(account))
        if not account.skipped:
            return self._source.error("there are no rows below the header")
        reason, tally = max(account.skipped.items(), key=lambda item: item[1].count)
        example = f" ({tally.example[:80]!r})" if tally.example else ""
        return self._source.error(f"no row can be used; this one has {reason}{example}", tally.line)

    def _describe(self) -> None:
        names, roles, used = self._layout.names, self._roles, self.account.used
        if self._timeline:
            used["Time"] = self._timeline.describe()
        else:
            used["Time"] = (
                f"no column, so rows are taken as {self._options.interval_s:g} s apart"
                " from 1970-01-01 (--interval, --time-column)"
            )
        from_name = f"{self._stem} (the file's name)"
        used["Device"] = from_name if roles.device is None else f"by column {names[roles.device]}"
        if roles.part is not None:
            used["Device"] += f" + {names[roles.part]}"
        used["Fields"] = ", ".join(self._measurements.names)
        if roles.field is not None:
            used["Fields"] = f"by column {names[roles.field]}, with values from {used['Fields']}"
        if self._measurements.assumed:
            used["Numbers"] = self._measurements.assumed
        by_reason: dict[str, list[str]] = {}
        for column, reason in sorted(roles.unused.items()):
            if reason == "row numbers" or not is_empty([self._layout.header[column]]):
                by_reason.setdefault(reason, []).append(names[column])
        if by_reason:
            used["Not used"] = "; ".join(f"{', '.join(v)} ({k})" for k, v in by_reason.items())
        if self._layout.encoding == "cp1252" and self._options.encoding is None:
            used["Encoding"] = "Windows-1252; if names look wrong, add --encoding"
