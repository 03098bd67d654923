"""A file of one or more tables as readings, oldest first.

All rows are read into a spool that sorts them, so every mistake shows before the first reading.
"""

from collections import Counter
from collections.abc import Iterator
from itertools import chain, islice

from agent.model.errors import AgentError
from agent.model.readings import Extent, GatewayTime, Reading
from agent.replay.cells import BATCH_ROWS
from agent.replay.headers import find_layouts
from agent.replay.roles import options_for
from agent.replay.rows import table_rows
from agent.replay.section import TableSection
from agent.replay.source import Progress, RecordingFile
from agent.replay.spool import ReadRow, Spool
from agent.replay.types import Account, TableOptions

_STEPS = 100


class Table:
    def __init__(self, source: RecordingFile, options: TableOptions, progress: Progress) -> None:
        self.account = account = Account("row")
        self._source = source
        self._options = options
        self._progress = progress
        encoding = options.encoding or source.guess_encoding()
        layouts = find_layouts(source, encoding, progress)
        sections: list[TableSection] = []
        self._sections = sections
        for layout, own_options in zip(layouts, options_for(layouts, options), strict=True):
            if next(table_rows(source, layout, None, Account("row")), None):
                sections.append(TableSection(source, layout, own_options, progress))
            else:
                next(table_rows(source, layout, None, account), None)  # counts what it skips
        if sections and not any(section.roles.free for section in sections):
            raise source.error("no column of numbers is left to replay")
        self._spool = Spool(chain.from_iterable(section.rows(account) for section in sections))
        self._fields = Counter(device for device, _ in {s for x in sections for s in x.rows_of})
        if not self._fields:
            raise self._nothing_to_read()
        self._describe(encoding)
        for device in {
            device for each in sections for device, _ in each.series
        } - self._fields.keys():
            account.leave_unjudged("having no numbers or states", device)

    @property
    def is_zoned(self) -> bool:
        """Whether the file says which zone its times are in."""
        return all(each.roles.time and each.roles.time.zoned for each in self._sections)

    def readings(self) -> Iterator[tuple[int, GatewayTime, Reading]]:
        """Each with its line and its time. Once only."""
        fields, only = self._fields, self._options.only_device
        if only and len(fields) > 1 and only not in fields:
            raise self._source.lacks(only, sorted(fields))
        whole, part, rows = Extent.WHOLE, Extent.FIELD, self._joined()
        if only and len(fields) > 1:
            rows = (row for row in rows if row.device == only)

        def step(row: ReadRow) -> tuple[int, GatewayTime, Reading]:
            time_s, values, states, faults = row.time_s, row.values, row.states, tuple(row.faults)
            extent = (
                whole if len(values) + len(states) + len(faults) >= fields[row.device] else part
            )
            reading = Reading(only or row.device, values, time_s, faults, extent, (), states)
            return row.line, GatewayTime(time_s, time_s), reading

        # Taking turns with the engine at every row would double the time that each takes here.
        while steps := list(map(step, islice(rows, _STEPS))):
            yield from steps

    def _joined(self) -> Iterator[ReadRow]:
        """In a long table, or across tables, a device's rows of one time are one reading."""
        sections, held = self._sections, None
        joins = len(sections) > 1 or sections[0].roles.field is not None
        newest_first = sum(section.rises for section in sections) < 0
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
                    self.account.note("the same device and time as another row", row.line)
                yield held
            held = row
        if held is not None:
            yield held

    def _nothing_to_read(self) -> AgentError:
        if not self.account.skipped:
            return self._source.error("there are no rows below the header")
        reason, tally = max(self.account.skipped.items(), key=lambda item: item[1].count)
        example = f" ({tally.example[:80]!r})" if tally.example else ""
        return self._source.error(f"no row can be used; this one has {reason}{example}", tally.line)

    def _describe(self, encoding: str) -> None:
        used, described = self.account.used, [section.describe() for section in self._sections]
        if len(described) > 1:
            used["Tables"] = f"{len(described)}, with different columns"
        for heading in described[0]:
            if texts := dict.fromkeys(each[heading] for each in described if each[heading]):
                used[heading] = " | ".join(texts)
        if encoding == "cp1252" and self._options.encoding is None:
            used["Encoding"] = "Windows-1252; if names look wrong, add --encoding"
