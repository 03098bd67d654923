"""Decides which columns hold measurements and how they are written, and parses rows' values.

The decimal mark, the unit, and whether a column holds numbers or states are decided from every row
of the table, not from a sample.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence

from agent.ingest.sizes import MAX_MAGNITUDE
from agent.ingest.values import state_in
from agent.model.readings import MAX_FIELDS, MAX_NAME_CHARS
from agent.replay.recording import RecordingFile
from agent.replay.tables import column_names
from agent.replay.tables.cells import Cells
from agent.replay.tables.layout import Layout
from agent.replay.tables.numbers import (
    KNOWN_UNIT,
    Number,
    common_base,
    is_blank,
    is_fault,
    parse_number,
    plain_comma_number,
)
from agent.replay.tables.roles import Roles
from agent.replay.types import Account, DecimalMark

_MAX_ASSUMED = 5
"""How many sentences about the meaning of K the user is shown."""
_DIGIT_STATES = {"0": False, "1": True}

_PLAIN_COLUMN = {
    None: re.compile(r"(?:(?:-?\d++)?\n)*+"),
    "point": re.compile(r"(?:(?:-?\d++(?:\.\d++)?)?\n)*+"),
    "comma": re.compile(r"(?:(?:-?\d++(?:,\d++)?)?\n)*+"),
}
"""For each decimal mark, a pattern for a batch of cells, joined by line breaks, that are all plain
numbers or empty. Such a batch is counted at once. The key None allows whole numbers only."""
_MAX_BY_CHANCE = 9
"""Up to this many cells may have exactly three decimals by chance, in a file that leaves trailing
zeros off. More of them suggest that the mark groups thousands."""
_MAX_UNITS = 1000

SeriesKey = tuple[str, str]
"""The names of a series' device and field. The field is "" except in a long table."""
Factors = dict[str, float] | None
"""For each unit that a cell may have, what its number is multiplied by. None stands for a column or
series of states."""


_Column = tuple[str, int, DecimalMark, Callable[[str], float], Factors]
"""A column's name, index and decimal mark, the parser of its plain numbers, and its factors."""


class Measurements:
    """Gives each row's values.

    Call `survey` with every batch of rows, then `set_aside_text` and `settle`, and then `read` for
    each row. It keeps a few counts for each column, or for each series where all share one column.
    """

    def __init__(self, recording: RecordingFile, layout: Layout, roles: Roles) -> None:
        self._recording = recording
        self._layout = layout
        self._roles = roles
        self._counts = {column: _CellCounts() for column in roles.free}
        self._columns: list[_Column] = []
        self._by_series: dict[SeriesKey, Factors] = {}
        """Each series' own factors, if the one column of values mixes units or states."""
        self._units: dict[str, str] = {}
        """The unit of each column, or of each group of series that has factors of its own."""
        self.described: list[str] = []
        """Each column's name for the user, with its unit or the remark that it is a state."""
        self.assumed: list[str] = []
        """Sentences for the user about what was made of cells that could mean two things."""

    def survey(self, lines: Sequence[int], columns: Sequence[Sequence[str]]) -> None:
        for column, counts in self._counts.items():
            counts.add_all(lines, columns[column])

    def set_aside_text(self) -> None:
        """Mark as unused, in the roles, the columns that turn out to hold no measurements."""
        for column, found in self._counts.items():
            if self._is_shared(column):
                measured = bool(found.numbers or found.states)  # many of its series may be text
            else:
                measured = found.holds_states or found.holds_numbers
            if not measured:
                filled = found.texts or found.numbers or found.states
                self._roles.set_aside([column], "text" if filled else "empty")

    def settle(
        self, decimal: DecimalMark | None, rows: Iterable[tuple[int, Cells, SeriesKey]]
    ) -> None:
        """Decide how to read each free column, and raise AgentError if that is ambiguous.

        `decimal` is the user's choice. `rows` is read only if each series needs its own decision.
        """
        kept, separator = self._roles.free, self._layout.dialect.separator
        if len(kept) > MAX_FIELDS:
            raise self._recording.error(
                f"there are {len(kept):,} columns of numbers, and a device may have {MAX_FIELDS};"
                " leave some out with --ignore, which takes patterns such as 'raw_*'"
            )
        file_marks = {mark for column in kept for mark in self._counts[column].marks}
        for column in kept:
            name, found = self._layout.names[column], self._counts[column]
            self._check_name(name)
            mark = decimal or found.decimal_mark(file_marks, separator)
            if mark is None:
                line, cell = min(found.ambiguous.values())
                raise self._recording.error(
                    f"{cell!r} in column {name!r} is ambiguous, as its mark may be decimal or may"
                    " group thousands; add --decimal comma or --decimal point",
                    line,
                )
            factors, how = None, ""
            if (
                len(kept) == 1
                and found.is_mixed
                and (self._is_shared(column) or found.unit_conflict())
            ):
                self._settle_each_series(column, rows)
            else:
                factors, how = self._factors(name, found, name)
            self.described.append(f"{name} ({how})" if how else name)
            read_plain = float if mark == "point" else plain_comma_number
            self._columns.append((name, column, mark, read_plain, factors))
        ambiguous = [each for column in kept for each in self._counts[column].ambiguous.values()]
        if ambiguous and not (decimal or file_marks) and separator == ";":
            cell = min(ambiguous)[1]
            self.assumed.append(f"the mark in {cell} is taken as decimal; --decimal changes that")

    def read(
        self, line: int, cells: Cells, series: SeriesKey, account: Account
    ) -> tuple[dict[str, float], dict[str, bool], list[str]]:
        """The row's finite values, its states, and the fields whose sensor gave nothing usable."""
        values: dict[str, float] = {}
        states: dict[str, bool] = {}
        faults = []
        for name, place, mark, read_plain, factors in self._columns:
            cell, value = cells[place], None
            if not cell:
                continue
            if self._by_series:
                factors = self._by_series[series]
            if factors is not None:
                try:
                    value = read_plain(cell)
                except ValueError:
                    if (number := parse_number(cell)) and number.unit in factors:
                        # Rounding to 15 digits makes 1.1 × 1000 exactly 1100.
                        value = float(f"{number.value(mark) * factors[number.unit]:.15g}")
            elif (state := _DIGIT_STATES.get(cell.strip(), state_in(cell))) is not None:
                states[name] = state
                continue
            if value is not None and abs(value) <= MAX_MAGNITUDE:
                values[name] = value
            elif value is not None or is_fault(cell):
                faults.append(name)
                account.add_oddity("null, an error or not finite", line, cell)
            elif not is_blank(cell):
                account.add_oddity("text in place of a number", line, cell)
        return values, states, faults

    def units(self, series: SeriesKey) -> dict[str, str]:
        """The unit of each of a series' fields that has one."""
        device, field = series
        return {
            field or name: unit
            for name, *_ in self._columns
            if (unit := self._units.get((field or device) if self._by_series else name))
        }

    def _is_shared(self, column: int) -> bool:
        """Whether the column holds the values of many series, which may differ in kind."""
        named = column_names.key(self._layout.names[column]) in column_names.VALUES
        return self._roles.field is not None or (named and self._roles.device is not None)

    def _settle_each_series(
        self, column: int, rows: Iterable[tuple[int, Cells, SeriesKey]]
    ) -> None:
        """Decide the unit of each series in one column.

        In a long table, a field has the same unit on all devices. Otherwise each device has its
        own.
        """
        name = self._layout.names[column]
        groups: dict[SeriesKey, str] = {}
        counts: defaultdict[str, _CellCounts] = defaultdict(_CellCounts)
        for line, cells, series in rows:
            groups[series] = group = series[1] or series[0]
            counts[group].add(line, cells[column])
        settled = {group: self._factors(name, found, group) for group, found in counts.items()}
        self._by_series = {series: settled[group][0] for series, group in groups.items()}

    def _factors(self, name: str, found: "_CellCounts", what: str) -> tuple[Factors, str]:
        """The factors for a column or a series, and the unit to show the user.

        `name` is the column's name, and `what` names the column or series whose cells were counted.
        """
        if found.holds_states:
            return None, "a state"
        if conflict := found.unit_conflict():
            (first_line, first), (line, cell) = conflict
            raise self._recording.error(
                f"{cell!r} in column {name!r} has another unit than {first!r} on line {first_line};"
                f" export plain numbers, or add --ignore {name!r}",
                line,
            )
        base, factors = found.scale()
        if "K" in factors and len(self.assumed) < _MAX_ASSUMED:
            meaning = "kelvin" if base == "K" else "thousands"
            self.assumed.append(f"the K in {what} is taken as {meaning}")
        self._units[what] = base
        return factors, base

    def _check_name(self, name: str) -> None:
        if len(name) > MAX_NAME_CHARS:
            raise self._recording.error(
                f"the name that starts {name[:40]!r} has over {MAX_NAME_CHARS} characters;"
                " shorten it",
                self._layout.header_line,
            )


class _CellCounts:
    """Counts the kinds of cell in a column, or in one series of it, in bounded memory."""

    def __init__(self) -> None:
        self.numbers: Counter[str] = Counter()
        """How many numbers have each unit. The unit of plain numbers is ""."""
        self.states = self.texts = 0
        self.first: dict[str, tuple[int, str]] = {}
        """For each unit, the first line and cell that have it."""
        self.marks: set[DecimalMark] = set()
        """The marks that some cell proves to be decimal, as 1,5 does and 1,234 does not."""
        self.ambiguous: dict[DecimalMark, tuple[int, str]] = {}
        """For each mark, the first line and cell in which it may be decimal or group thousands, as
        in 1.234 or 1,234."""
        self._ambiguous_count = 0

    def add_all(self, lines: Sequence[int], cells: Sequence[str]) -> None:
        joined = "\n".join(cells) + "\n"
        if any(_PLAIN_COLUMN[mark].fullmatch(joined) for mark in self.marks or [None]):
            if count := len(cells) - cells.count(""):
                self.numbers[""] += count
            return
        first_lines = dict(zip(reversed(cells), reversed(lines), strict=True))
        for cell, count in Counter(cells).items():
            self.add(first_lines[cell], cell, count)

    def add(self, line: int, cell: str, count: int = 1) -> None:
        number = parse_number(cell)
        if number and (number.unit in self.numbers or len(self.numbers) < _MAX_UNITS):
            self._add_number(number, line, cell, count)
        elif state_in(cell) is not None:
            self.states += count
        elif not (is_blank(cell) or is_fault(cell)):
            self.texts += count

    @property
    def is_mixed(self) -> bool:
        """Whether the cells have several units, or states beside numbers or text."""
        return len(self.numbers) > 1 or bool(self.states and (self.numbers or self.texts))

    @property
    def holds_states(self) -> bool:
        return self.states >= max(1, self.numbers.total() + self.texts)

    @property
    def holds_numbers(self) -> bool:
        """Whether enough of the cells are numbers for the column to be a measurement.

        Half must be, or about one in twenty if some have decimals. Labels have no decimals, so the
        text is then likely to be what a dead probe wrote.
        """
        numbers = sum(self.numbers[unit] for unit in {*self.scale()[1], *self._known_units()})
        others = self.numbers.total() - numbers + self.texts + self.states
        return numbers > 0 and numbers * (20 if self.marks else 1) >= others

    def scale(self) -> tuple[str, dict[str, float]]:
        """The unit in which to give the values, and the factor of each unit that is accepted."""
        base, factors = common_base(["", *self.numbers])
        named = [unit for unit, _ in self.numbers.most_common() if unit]
        if named and not ("" in self.numbers and named[0] in factors):
            own_base, own = common_base(named)
            covers = 2 * sum(map(self.numbers.__getitem__, own)) > self.numbers.total()
            if covers or KNOWN_UNIT.fullmatch(named[0]):
                return own_base, own | {"": 1.0}
        return base, factors if "" in self.numbers else {}

    def unit_conflict(self) -> tuple[tuple[int, str], tuple[int, str]] | None:
        """The first line and cell of each of two units that do not convert, if there are such."""
        factors = self.scale()[1]
        taken = [self.first[unit] for unit in factors if unit and unit in self.first]
        others = [self.first[unit] for unit in self._known_units() if unit not in factors]
        if not (taken and others):
            return None
        earlier, later = sorted((min(taken), min(others)))
        return earlier, later

    def decimal_mark(self, file_marks: set[DecimalMark], separator: str) -> DecimalMark | None:
        """The column's decimal mark, or None if it matters and cannot be told.

        The column's own cells decide first, then `file_marks`, which all the table's columns prove,
        and then the separator.
        """
        if len(self.marks) == 1:
            return next(iter(self.marks))
        # Numbers with grouped thousands come mixed with smaller ones, as in 987 and 1.013, whereas
        # a logger that writes three decimals writes them in every cell.
        mixed = not self.marks and 0 < self._ambiguous_count < self.numbers.total()
        if len(file_marks) == 1:
            mark = next(iter(file_marks))
            return (
                None
                if mixed and mark in self.ambiguous and self._ambiguous_count > _MAX_BY_CHANCE
                else mark
            )
        if separator != ";":
            return None if "comma" in self.ambiguous else "point"
        # Semicolons are the sign of a locale where a point may group thousands.
        return None if mixed or len(self.ambiguous) > 1 else next(iter(self.ambiguous), "comma")

    def _known_units(self) -> list[str]:
        return [unit for unit in self.numbers if KNOWN_UNIT.fullmatch(unit)]

    def _add_number(self, number: Number, line: int, cell: str, count: int) -> None:
        self.numbers[number.unit] += count
        self.first.setdefault(number.unit, (line, cell))
        if number.comma is None:
            self.marks.add("point")
        elif number.point is None:
            self.marks.add("comma")
        elif number.point != number.comma:
            self._ambiguous_count += count
            mark: DecimalMark = "point" if abs(number.point) < abs(number.comma) else "comma"
            self.ambiguous.setdefault(mark, (line, cell))
