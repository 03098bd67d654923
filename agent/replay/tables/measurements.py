"""Which columns are measurements, by the whole file, and each row's values."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence

from agent.ingest.limits import MAX_MAGNITUDE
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
_DIGIT_STATES = {"0": False, "1": True}

_PLAIN_COLUMN = {
    None: re.compile(r"(?:(?:-?\d++)?\n)*+"),
    "point": re.compile(r"(?:(?:-?\d++(?:\.\d++)?)?\n)*+"),
    "comma": re.compile(r"(?:(?:-?\d++(?:,\d++)?)?\n)*+"),
}
_MAX_BY_CHANCE = 9
"""Cells that may have just three decimals by chance, where trailing zeros are left off."""
_MAX_UNITS = 1000

SeriesKey = tuple[str, str]
"""A device and, in a long table, a field."""
Factors = dict[str, float] | None
"""By the unit in a cell, what its number is multiplied by. None where the cells are states."""


_Column = tuple[str, int, DecimalMark, Callable[[str], float], Factors]
"""Its name, its place, its decimal mark, what reads a plain number in it, and its factors."""


class Measurements:
    """First `survey` every row, then `set_aside_text` and `settle`, and then ask for values.

    Keeps a few counts for each column, or for each series where all share one column.
    """

    def __init__(self, recording: RecordingFile, layout: Layout, roles: Roles) -> None:
        self._recording = recording
        self._layout = layout
        self._roles = roles
        self._counts = {column: _CellCounts() for column in roles.free}
        self._columns: list[_Column] = []
        self._by_series: dict[SeriesKey, Factors] = {}
        self.described: list[str] = []
        """Each column's name, and how it is read unless as plain numbers."""
        self.assumed: list[str] = []
        """What was made of cells that could mean two things."""

    def survey(self, lines: Sequence[int], columns: Sequence[Sequence[str]]) -> None:
        for column, counts in self._counts.items():
            counts.add_all(lines, columns[column])

    def set_aside_text(self) -> None:
        """Columns that turn out to hold no measurements are set aside in the roles."""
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
        """Decide how to read each free column. `rows` is read only if its series may differ."""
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
                        # 1.1 × 1000 is not quite 1100.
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

    def _is_shared(self, column: int) -> bool:
        named = column_names.key(self._layout.names[column]) in column_names.VALUES
        return self._roles.field is not None or (named and self._roles.device is not None)

    def _settle_each_series(
        self, column: int, rows: Iterable[tuple[int, Cells, SeriesKey]]
    ) -> None:
        """A field has one unit on all devices. Without fields, each device may have its own."""
        name = self._layout.names[column]
        groups: dict[SeriesKey, str] = {}
        counts: defaultdict[str, _CellCounts] = defaultdict(_CellCounts)
        for line, cells, series in rows:
            groups[series] = group = series[1] or series[0]
            counts[group].add(line, cells[column])
        settled = {group: self._factors(name, found, group) for group, found in counts.items()}
        self._by_series = {series: settled[group][0] for series, group in groups.items()}

    def _factors(self, name: str, found: "_CellCounts", what: str) -> tuple[Factors, str]:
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
        return factors, base

    def _check_name(self, name: str) -> None:
        if len(name) > MAX_NAME_CHARS:
            raise self._recording.error(
                f"the name that starts {name[:40]!r} has over {MAX_NAME_CHARS} characters;"
                " shorten it",
                self._layout.header_line,
            )


class _CellCounts:
    """Counts of each kind of cell. Its size does not depend on the file's."""

    def __init__(self) -> None:
        self.numbers: Counter[str] = Counter()
        """By unit, which is "" for plain numbers."""
        self.states = self.texts = 0
        self.first: dict[str, tuple[int, str]] = {}
        """The first line and cell in each unit."""
        self.marks: set[DecimalMark] = set()
        """Those that some cell proves to be decimal."""
        self.ambiguous: dict[DecimalMark, tuple[int, str]] = {}
        """The first line and cell like 1.234, and the first like 1,234."""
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
        """Whether it has several units, or states beside other things."""
        return len(self.numbers) > 1 or bool(self.states and (self.numbers or self.texts))

    @property
    def holds_states(self) -> bool:
        return self.states >= max(1, self.numbers.total() + self.texts)

    @property
    def holds_numbers(self) -> bool:
        """Labels have no decimals. So with those, the text may be a dead probe's, and the most."""
        numbers = sum(self.numbers[unit] for unit in {*self.scale()[1], *self._known_units()})
        others = self.numbers.total() - numbers + self.texts + self.states
        return numbers > 0 and numbers * (20 if self.marks else 1) >= others

    def scale(self) -> tuple[str, dict[str, float]]:
        """The unit in which to read it, and the factor of each unit that its numbers may have."""
        base, factors = common_base(["", *self.numbers])
        named = [unit for unit, _ in self.numbers.most_common() if unit]
        if named and not ("" in self.numbers and named[0] in factors):
            own_base, own = common_base(named)
            covers = 2 * sum(map(self.numbers.__getitem__, own)) > self.numbers.total()
            if covers or KNOWN_UNIT.fullmatch(named[0]):
                return own_base, own | {"": 1.0}
        return base, factors if "" in self.numbers else {}

    def unit_conflict(self) -> tuple[tuple[int, str], tuple[int, str]] | None:
        """The lines and cells that first show two units of which neither converts to the other."""
        factors = self.scale()[1]
        taken = [self.first[unit] for unit in factors if unit and unit in self.first]
        others = [self.first[unit] for unit in self._known_units() if unit not in factors]
        if not (taken and others):
            return None
        earlier, later = sorted((min(taken), min(others)))
        return earlier, later

    def decimal_mark(self, file_marks: set[DecimalMark], separator: str) -> DecimalMark | None:
        """By the column's own cells, else by the file's. None where it matters and is unknown."""
        if len(self.marks) == 1:
            return next(iter(self.marks))
        # Thousands come mixed with smaller whole numbers, as in 987 and 1.013. A logger that
        # writes three decimals always does.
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
