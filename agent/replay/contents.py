"""What a column, or one series in a shared column, holds over a whole file."""

import re
from collections import Counter
from collections.abc import Sequence

from agent.ingest.values import state_in
from agent.replay import units
from agent.replay.numbers import Number, is_blank, is_fault, parse_number
from agent.replay.types import DecimalMark

_PLAIN_COLUMN = {
    None: re.compile(r"(?:(?:-?\d++)?\n)*+"),
    "point": re.compile(r"(?:(?:-?\d++(?:\.\d++)?)?\n)*+"),
    "comma": re.compile(r"(?:(?:-?\d++(?:,\d++)?)?\n)*+"),
}
_CHANCE = 9
"""Cells that may have just three decimals by chance, where trailing zeros are left off."""
_MAX_UNITS = 1000


class Contents:
    """Counts of each kind of cell. Its size does not depend on the file's."""

    def __init__(self) -> None:
        self.numbers: Counter[str] = Counter()
        """By unit, which is "" for plain numbers."""
        self.states = self.texts = 0
        self.first: dict[str, tuple[int, str]] = {}
        """The first line and cell in each unit."""
        self.marks: set[DecimalMark] = set()
        """Those that some cell proves to be decimal."""
        self.doubts: dict[DecimalMark, tuple[int, str]] = {}
        """The first line and cell like 1.234, and the first like 1,234."""
        self._doubtful = 0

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
        numbers = sum(self.numbers[unit] for unit in {*self.scale()[1], *self._usual_units()})
        others = self.numbers.total() - numbers + self.texts + self.states
        return numbers > 0 and numbers * (20 if self.marks else 1) >= others

    def scale(self) -> tuple[str, dict[str, float]]:
        """The unit in which to read it, and the factor of each unit that its numbers may have."""
        base, factors = units.common_base(["", *self.numbers])
        named = [unit for unit, _ in self.numbers.most_common() if unit]
        if named and not ("" in self.numbers and named[0] in factors):
            own_base, own = units.common_base(named)
            covers = 2 * sum(map(self.numbers.__getitem__, own)) > self.numbers.total()
            if covers or units.USUAL.fullmatch(named[0]):
                return own_base, own | {"": 1.0}
        return base, factors if "" in self.numbers else {}

    def clash(self) -> tuple[tuple[int, str], tuple[int, str]] | None:
        """The lines and cells that first show two units of which neither converts to the other."""
        factors = self.scale()[1]
        taken = [self.first[unit] for unit in factors if unit and unit in self.first]
        others = [self.first[unit] for unit in self._usual_units() if unit not in factors]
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
        mixed = not self.marks and 0 < self._doubtful < self.numbers.total()
        if len(file_marks) == 1:
            mark = next(iter(file_marks))
            return None if mixed and mark in self.doubts and self._doubtful > _CHANCE else mark
        if separator != ";":
            return None if "comma" in self.doubts else "point"
        # Semicolons are the sign of a locale where a point may group thousands.
        return None if mixed or len(self.doubts) > 1 else next(iter(self.doubts), "comma")

    def _usual_units(self) -> list[str]:
        return [unit for unit in self.numbers if units.USUAL.fullmatch(unit)]

    def _add_number(self, number: Number, line: int, cell: str, count: int) -> None:
        self.numbers[number.unit] += count
        self.first.setdefault(number.unit, (line, cell))
        if number.comma is None:
            self.marks.add("point")
        elif number.point is None:
            self.marks.add("comma")
        elif number.point != number.comma:
            self._doubtful += count
            mark: DecimalMark = "point" if abs(number.point) < abs(number.comma) else "comma"
            self.doubts.setdefault(mark, (line, cell))
