"""Which columns are measurements, by the whole file, and each row's values."""

from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from typing import NamedTuple

from agent.ingest.limits import MAX_MAGNITUDE
from agent.model.readings import MAX_FIELDS, MAX_NAME_CHARS
from agent.model.recording import Account, DecimalMark
from agent.recordings import words
from agent.recordings.cells import Cells
from agent.recordings.layout import Layout
from agent.recordings.numbers import (
    NumberSurvey,
    in_base_unit,
    is_blank,
    is_fault,
    parse_number,
    plain_comma_number,
)
from agent.recordings.roles import Roles
from agent.recordings.source import Source


class _Column(NamedTuple):
    name: str
    place: int
    mark: DecimalMark
    read_plain: Callable[[str], float]
    factors: dict[str, float]
    """Where it mixes prefixes, as in 950 W and 1.2 kW, values are given in the base unit."""


class Measurements:
    """First `survey` every row, then `set_aside_text` and `settle`, and then ask for values.

    Keeps one cell for each column, or for each series where all share one column.
    """

    def __init__(self, source: Source, layout: Layout, roles: Roles) -> None:
        self._source = source
        self._layout = layout
        self._roles = roles
        self._surveys = {column: NumberSurvey() for column in roles.free}
        self._columns: list[_Column] = []
        self._first_unit: dict[Hashable, tuple[str, int, str]] = {}
        self.assumed = ""
        """What was made of a mark that no cell proved to be decimal."""

    @property
    def names(self) -> list[str]:
        return [column.name for column in self._columns]

    def survey(self, lines: Sequence[int], columns: Sequence[Sequence[str]]) -> None:
        for column, survey in self._surveys.items():
            survey.add(lines, columns[column])

    def set_aside_text(self) -> None:
        """Columns that turn out to hold no measurements are set aside in the roles."""
        for column, survey in self._surveys.items():
            # One column of values serves every series, and many of those may be text.
            shared = words.key(self._layout.names[column]) in words.VALUES
            if not survey.numbers or (survey.texts > survey.numbers and not shared):
                self._roles.set_aside([column], "text" if survey.texts else "empty")

    def settle(self, decimal: DecimalMark | None) -> None:
        """Decide how to read each column that the roles leave free."""
        kept = self._roles.free
        if not kept:
            raise self._source.error("no column of numbers is left to replay")
        if len(kept) > MAX_FIELDS:
            raise self._source.error(
                f"there are {len(kept):,} columns of numbers, and a device may have {MAX_FIELDS};"
                " leave some out with --ignore, which takes patterns such as 'raw_*'"
            )
        file_marks = {mark for column in kept for mark in self._surveys[column].marks}
        for column in kept:
            name, survey = self._layout.names[column], self._surveys[column]
            self._check_name(name)
            mark = decimal or survey.decimal_mark(file_marks, self._layout.separator)
            if mark is None:
                line, cell = min(survey.doubts.values())
                raise self._source.error(
                    f"{cell!r} in column {name!r} is ambiguous, as its mark may be decimal or may"
                    " group thousands; add --decimal comma or --decimal point",
                    line,
                )
            if survey.doubts and not (decimal or file_marks) and self._layout.separator == ";":
                cell = min(survey.doubts.values())[1]
                self.assumed = f"the mark in {cell} is taken as decimal; --decimal changes that"
            read_plain = float if mark == "point" else plain_comma_number
            self._columns.append(_Column(name, column, mark, read_plain, _factors(survey.units)))

    def read(
        self, line: int, cells: Cells, series: Hashable, account: Account
    ) -> tuple[dict[str, float], list[str]]:
        """The row's finite values, and the fields whose sensor gave no usable one."""
        values: dict[str, float] = {}
        faults = []
        for name, place, mark, read_plain, factors in self._columns:
            cell = cells[place]
            if not cell:
                continue
            try:
                value = read_plain(cell)
            except ValueError:
                if number := parse_number(cell):
                    value = number.value(mark) * factors.get(number.unit, 1)
                    if number.unit:
                        self._check_unit(name, series, number.unit, line, cell)
                elif is_fault(cell):
                    value = float("nan")
                else:
                    if not is_blank(cell):
                        account.note("text in place of a number", line, cell)
                    continue
            if -MAX_MAGNITUDE <= value <= MAX_MAGNITUDE:
                values[name] = value
            else:
                faults.append(name)
                account.note("null, an error or not finite", line, cell)
        return values, faults

    def _check_name(self, name: str) -> None:
        if len(name) > MAX_NAME_CHARS:
            raise self._source.error(
                f"the name that starts {name[:40]!r} has over {MAX_NAME_CHARS} characters;"
                " shorten it",
                self._layout.header_line,
            )

    def _check_unit(self, name: str, series: Hashable, unit: str, line: int, cell: str) -> None:
        base = in_base_unit(unit)[1]
        key = series if len(self._columns) == 1 else name
        first_base, first_line, first = self._first_unit.setdefault(key, (base, line, cell))
        if base != first_base:
            raise self._source.error(
                f"{cell!r} in column {name!r} has another unit than {first!r} on line {first_line};"
                f" export plain numbers, or add --ignore {name!r}",
                line,
            )


def _factors(units: set[str]) -> dict[str, float]:
    scales = {unit: in_base_unit(unit) for unit in units}
    spellings = Counter(base for _, base in scales.values())
    return {unit: factor for unit, (factor, base) in scales.items() if spellings[base] > 1}
