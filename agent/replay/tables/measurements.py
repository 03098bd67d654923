"""Decides which columns hold measurements and how they are written, and parses rows' values.

The decimal mark, the unit, and whether a column holds numbers or states are decided from every row
of the table, not from a sample.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from agent.ingest.sizes import MAX_MAGNITUDE
from agent.ingest.values import state_in
from agent.model.readings import MAX_FIELDS, MAX_NAME_CHARS
from agent.replay.tables import column_names
from agent.replay.tables.cells import Cells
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
from agent.replay.tables.table import BATCH_ROWS, Table
from agent.replay.types import Account, DecimalMark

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
_BATCH_CELLS = 50_000
_NO_UNIT = "", {"": 1.0}

SeriesKey = tuple[str, str]
"""The names of a series' device and field. The field is "" except in a long table."""
SeriesRow = tuple[int, Cells, SeriesKey]
"""A row's line number, cells and series."""
Factors = dict[str, float] | None
"""For each unit that a cell may have, what its number is multiplied by. None stands for a column or
series of states."""


class _Field(NamedTuple):
    """How to read one field's cells."""

    name: str
    column: int
    mark: DecimalMark
    factors: Factors
    unit: str


class Measurements:
    """Gives each row's values.

    Making one counts the kinds of cell in all `rows`, sets aside the columns that hold no
    measurements, and raises AgentError if it is ambiguous how to read another.

    Cells are counted by column and group. Where series share one column of values, each field is a
    group or, with no column of fields, each device. Otherwise all rows are in the group "".
    """

    def __init__(
        self, table: Table, roles: Roles, decimal: DecimalMark | None, rows: Iterator[SeriesRow]
    ) -> None:
        self._table = table
        self._decimal = decimal
        named = [c for c in roles.free if column_names.key(table.names[c]) in column_names.VALUES]
        shared = roles.free if roles.field else named[:1] if roles.device else []
        counts = _count_cells(rows, roles.free, shared, len(table.names))
        # Many of the series in a shared column may be text, so any number there is enough.
        measured = {
            column
            for (column, group), found in counts.items()
            if found.holds_states or (found.numbers if group else found.holds_numbers)
        }
        filled = {column for (column, _), found in counts.items() if found.texts or found.numbers}
        roles.set_aside(filled - measured, "text")
        roles.set_aside({*roles.free} - measured, "empty")
        if len(roles.free) > MAX_FIELDS:
            raise table.error(
                f"there are {len(roles.free):,} columns of numbers, and a device may have"
                f" {MAX_FIELDS}; leave some out with --ignore, which takes patterns such as 'raw_*'"
            )
        counts = {key: found for key, found in counts.items() if key[0] in measured}
        self._marks = {mark for found in counts.values() for mark in found.marks}
        fields = {key: self._settle(key[0], found) for key, found in counts.items()}
        self._by_group = {
            group: [fields[column, group if column in shared else ""] for column in roles.free]
            for group in {group for column, group in fields if column in shared} or [""]
        }
        self.described = [_describe(each) for each in zip(*self._by_group.values(), strict=True)]
        """Each column's name for the user, with its unit or the remark that it is a state."""
        ambiguous = [each for found in counts.values() for each in found.ambiguous.values()]
        guessed = ambiguous and not (decimal or self._marks) and table.separator == ";"
        self.doubtful_cell = min(ambiguous)[1] if guessed else ""
        """A cell such as 1.234 whose mark is taken as decimal, although no other cell proves it."""

    def read(
        self, line: int, cells: Cells, series: SeriesKey, account: Account
    ) -> tuple[dict[str, float], dict[str, bool], list[str]]:
        """The row's finite values, its states, and the fields whose sensor gave nothing usable."""
        values: dict[str, float] = {}
        states: dict[str, bool] = {}
        faults = []
        field = series[1]
        for name, column, mark, factors, _ in self._fields(series):
            # In a long table, the row's one value is named after its field, not its column.
            name, cell, value = field or name, cells[column], None
            if not cell:
                continue
            if factors is not None:
                try:
                    value = float(cell) if mark == "point" else plain_comma_number(cell)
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
        return {series[1] or each.name: each.unit for each in self._fields(series) if each.unit}

    def _fields(self, series: SeriesKey) -> list[_Field]:
        return self._by_group["" if "" in self._by_group else series[1] or series[0]]

    def _settle(self, column: int, found: "_CellCounts") -> _Field:
        """Decide how to read the cells that were counted."""
        table, name = self._table, self._table.names[column]
        if len(name) > MAX_NAME_CHARS:
            raise table.error(
                f"the name that starts {name[:40]!r} has over {MAX_NAME_CHARS} characters;"
                " shorten it",
                table.header_line,
            )
        if found.holds_states:
            return _Field(name, column, "point", None, "")
        if (mark := self._decimal or found.decimal_mark(self._marks, table.separator)) is None:
            line, cell = min(found.ambiguous.values())
            raise table.error(
                f"{cell!r} in column {name!r} is ambiguous, as its mark may be decimal or may"
                " group thousands; add --decimal comma or --decimal point",
                line,
            )
        if conflict := found.unit_conflict():
            (first_line, first), (line, cell) = conflict
            raise table.error(
                f"{cell!r} in column {name!r} has another unit than {first!r} on line {first_line};"
                f" export plain numbers, or add --ignore {name!r}",
                line,
            )
        base, factors = found.scale()
        return _Field(name, column, mark, factors, base)


def _describe(fields: Sequence[_Field]) -> str:
    """A column's name, with the unit that its fields have in all groups."""
    how, *others = {"a state" if each.factors is None else each.unit for each in fields}
    return f"{fields[0].name} ({how})" if how and not others else fields[0].name


def _count_cells(
    rows: Iterator[SeriesRow], free: list[int], shared: list[int], width: int
) -> dict[tuple[int, str], "_CellCounts"]:
    counts: defaultdict[tuple[int, str], _CellCounts] = defaultdict(_CellCounts)
    # Counting is quick only if each group has many rows in a batch.
    while batch := list(islice(rows, _BATCH_CELLS // width if shared else BATCH_ROWS)):
        groups = defaultdict(list)
        for row in batch if shared else ():
            groups[row[2][1] or row[2][0]].append(row)
        for column in free:
            for group, its_rows in groups.items() if column in shared else [("", batch)]:
                counts[column, group].add(its_rows, column)
    return counts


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

    def add(self, rows: list[SeriesRow], column: int) -> None:
        cells = [row[1][column] for row in rows]
        joined = "\n".join(cells) + "\n"
        if any(_PLAIN_COLUMN[mark].fullmatch(joined) for mark in self.marks or [None]):
            if count := len(cells) - cells.count(""):
                self.numbers[""] += count
            return
        first_lines = {row[1][column]: row[0] for row in reversed(rows)}
        for cell, count in Counter(cells).items():
            number = parse_number(cell)
            if number and (number.unit in self.numbers or len(self.numbers) < _MAX_UNITS):
                self._add_number(number, first_lines[cell], cell, count)
            elif state_in(cell) is not None:
                self.states += count
            elif not (is_blank(cell) or is_fault(cell)):
                self.texts += count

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
        if not any(self.numbers):
            return _NO_UNIT
        base, factors = common_base(["", *self.numbers])
        named = [unit for unit, _ in self.numbers.most_common() if unit]
        if not ("" in self.numbers and named[0] in factors):
            own_base, own = common_base(named)
            covers = 2 * sum(map(self.numbers.__getitem__, own)) > self.numbers.total()
            if covers or KNOWN_UNIT.fullmatch(named[0]):
                return own_base, own | {"": 1.0}
        return base, factors if "" in self.numbers else {}

    def unit_conflict(self) -> tuple[tuple[int, str], tuple[int, str]] | None:
        """The first line and cell of each of two units that do not convert, if there are such."""
        factors = self.scale()[1]
        taken = [self.first[unit] for unit in factors if unit in self.first]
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
            grouped = mixed and mark in self.ambiguous and self._ambiguous_count > _MAX_BY_CHANCE
            return None if grouped else mark
        # Where a point groups thousands, a comma is decimal, and so separates no cells.
        if separator != ";":
            return None if "comma" in self.ambiguous or (mixed and separator != ",") else "point"
        return None if mixed or len(self.ambiguous) > 1 else next(iter(self.ambiguous), "comma")

    def _known_units(self) -> list[str]:
        return [unit for unit in self.numbers if KNOWN_UNIT.fullmatch(unit)]

    def _add_number(self, number: Number, line: int, cell: str, count: int) -> None:
        self.numbers[number.unit] += count
        if number.unit:
            self.first.setdefault(number.unit, (line, cell))
        if number.comma is None:
            self.marks.add("point")
        elif number.point is None:
            self.marks.add("comma")
        elif number.point != number.comma:
            self._ambiguous_count += count
            mark: DecimalMark = "point" if abs(number.point) < abs(number.comma) else "comma"
            self.ambiguous.setdefault(mark, (line, cell))
