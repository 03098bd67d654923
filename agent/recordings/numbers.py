"""Numbers as people write them, and which mark is the decimal one."""

import re
import unicodedata
from collections.abc import Sequence
from typing import NamedTuple

from agent.model.recording import DecimalMark

UNIT = (
    r"(?:[°º]|deg ?)[CF]?|[CFK]|%(?: ?r\.?[HF]\.?)?|RH|pp[mb]|lx|lux|rpm|psi|dB[mA]?|mph|kn"
    r"|[μumckhMG]?(?:Wh?|VA|var|V|Ah?|Pa|bar|Hz|J|N|Ω|B|[gmsLlS])[23]?(?:/(?:[smhLl]|min|cm|m[23]))?"
    r"|mmHg|inHg|min|sec|h"
)
BLANKS = frozenset(
    {"", "-", "--", "---", "—", "?", "na", "n/a", "n.a.", "#n/a", "#nv", "<na>", "\\n"}
    | {"none", "unavailable", "unknown", "undefined", "missing"}
)
"""Ways to say that nothing was measured."""
_FAULT = re.compile(r"[-+]?(?:nan|inf|infinity|∞)|null|err(?:or)?|fault|#.+[!?]", re.IGNORECASE)

_PARTS = re.compile(rf"(\(|[-+])? ?([\d.,][\d.,' ]*?(?:[eE][-+]?\d+)?)([-)])? ?({UNIT})?")
_SPACED = re.compile(r"\d{1,3}(?:[ ']\d{3})+(?:[.,]\d+)?")
_EXPONENT = r"(?:[eE][-+]?\d+)?"
_POINT = re.compile(rf"(?:(?:[1-9]\d?\d?(?:,\d\d\d?)*,\d{{3}}|\d+)(?:\.\d*)?|\.\d+){_EXPONENT}")
_COMMA = re.compile(rf"(?:(?:[1-9]\d?\d?(?:\.\d{{3}})+|\d+)(?:,\d+)?|,\d+){_EXPONENT}")
_TYPOGRAPHY = str.maketrans("−–’", "--'")
_PLAIN_COLUMN = {
    None: re.compile(r"[\d\n]*+"),
    "point": re.compile(r"(?:(?:-?\d++(?:\.\d++)?)?\n)*+"),
    "comma": re.compile(r"(?:(?:-?\d++(?:,\d++)?)?\n)*+"),
}
_PREFIXED = re.compile(r"([μmkMG]?)(Wh?|VA|var|V|Ah?|Pa|bar|Hz|J|Ω|g|m|s)")
_PREFIXES = {"μ": 1e-6, "m": 1e-3, "": 1.0, "k": 1e3, "M": 1e6, "G": 1e9}
_MAX_CHARS = 400
_CHANCE = 9
"""Cells that may have just three decimals by chance, where trailing zeros are left off."""


class Number(NamedTuple):
    """A cell's value under each decimal mark; None under a mark that it does not fit."""

    point: float | None
    comma: float | None
    unit: str

    def value(self, mark: DecimalMark) -> float:
        first, second = (self.point, self.comma) if mark == "point" else (self.comma, self.point)
        return (second or 0.0) if first is None else first


def parse_number(cell: str) -> Number | None:
    if len(cell) > _MAX_CHARS:
        return None
    parts = _PARTS.fullmatch(unicodedata.normalize("NFKC", cell).translate(_TYPOGRAPHY).strip())
    if parts is None:
        return None
    before, digits, after, unit = parts.groups("")
    if before + after not in ("", "+", "-", "()"):
        return None
    sign = -1.0 if before + after in ("-", "()") else 1.0
    if _SPACED.fullmatch(digits):
        digits = digits.replace(" ", "").replace("'", "")
    point = comma = None
    if _POINT.fullmatch(digits):
        point = sign * float(digits.replace(",", ""))
    if _COMMA.fullmatch(digits):
        comma = sign * float(digits.replace(".", "").replace(",", "."))
    return None if point is None and comma is None else Number(point, comma, unit)


def plain_comma_number(cell: str) -> float:
    """What `float` is to a decimal point: quick, and a ValueError for anything unusual."""
    return float(cell.replace(".", "!").replace(",", "."))


def in_base_unit(unit: str) -> tuple[float, str]:
    """kW is 1000 W."""
    match = _PREFIXED.fullmatch(unit)
    return (_PREFIXES[match[1]], match[2]) if match else (1.0, unit)


def is_blank(cell: str) -> bool:
    return cell.strip().lower() in BLANKS


def is_fault(cell: str) -> bool:
    """Whether a sensor answered, but with no usable value."""
    return _FAULT.fullmatch(cell.strip()) is not None


class NumberSurvey:
    """What one column holds over a whole file. Its size does not depend on the file's."""

    def __init__(self) -> None:
        self.numbers = 0
        self.texts = 0
        self.marks: set[DecimalMark] = set()
        """Those that some cell proves to be decimal."""
        self.doubts: dict[DecimalMark, tuple[int, str]] = {}
        """The first line and cell like 1.234, and the first like 1,234."""
        self.units: set[str] = set()
        self._doubtful = 0

    def add(self, lines: Sequence[int], cells: Sequence[str]) -> None:
        joined = "\n".join(cells) + "\n"
        if any(_PLAIN_COLUMN[mark].fullmatch(joined) for mark in self.marks or [None]):
            self.numbers += len(cells) - cells.count("")
            return
        for line, cell in zip(lines, cells, strict=True):
            if (number := parse_number(cell)) is not None:
                self._add_number(number, line, cell)
            elif not (is_blank(cell) or is_fault(cell)):
                self.texts += 1

    def _add_number(self, number: Number, line: int, cell: str) -> None:
        self.numbers += 1
        if number.comma is None:
            self.marks.add("point")
        elif number.point is None:
            self.marks.add("comma")
        elif number.point != number.comma:
            self._doubtful += 1
            mark: DecimalMark = "point" if abs(number.point) < abs(number.comma) else "comma"
            self.doubts.setdefault(mark, (line, cell))
        self.units.add(number.unit)

    def decimal_mark(self, file_marks: set[DecimalMark], separator: str) -> DecimalMark | None:
        """By the column's own cells, else by the file's. None where it matters and is unknown."""
        if len(self.marks) == 1:
            return next(iter(self.marks))
        # Thousands come mixed with smaller whole numbers, as in 987 and 1.013. A logger that
        # writes three decimals always does.
        mixed = not self.marks and 0 < self._doubtful < self.numbers
        if len(file_marks) == 1:
            mark = next(iter(file_marks))
            return None if mixed and mark in self.doubts and self._doubtful > _CHANCE else mark
        if separator != ";":
            return None if "comma" in self.doubts else "point"
        # Semicolons are the sign of a locale where a point may group thousands.
        return None if mixed or len(self.doubts) > 1 else next(iter(self.doubts), "comma")
