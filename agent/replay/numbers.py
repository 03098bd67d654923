"""Numbers as people write them, and which mark is the decimal one."""

import re
import unicodedata
from typing import NamedTuple

from agent.replay import units
from agent.replay.types import DecimalMark

BLANKS = frozenset(
    {"", "-", "--", "---", "—", "?", "na", "n/a", "n.a.", "#n/a", "#nv", "<na>", "\\n"}
    | {"none", "unavailable", "unknown", "undefined", "missing"}
)
"""Ways to say that nothing was measured."""
_FAULT = re.compile(r"[-+]?(?:nan|inf|infinity|∞)|null|err(?:or)?|fault|#.+[!?]", re.IGNORECASE)

_PARTS = re.compile(rf"(\(|[-+])? ?([\d.,][\d.,' ]*?(?:[eE][-+]?\d+)?)([-)])? ?({units.ANY})?")
_SPACED = re.compile(r"\d{1,3}(?:[ ']\d{3})+(?:[.,]\d+)?")
_EXPONENT = r"(?:[eE][-+]?\d+)?"
_POINT = re.compile(rf"(?:(?:[1-9]\d?\d?(?:,\d\d\d?)*,\d{{3}}|\d+)(?:\.\d*)?|\.\d+){_EXPONENT}")
_COMMA = re.compile(rf"(?:(?:[1-9]\d?\d?(?:\.\d{{3}})+|\d+)(?:,\d+)?|,\d+){_EXPONENT}")
_TYPOGRAPHY = str.maketrans("−–’", "--'")
_MAX_CHARS = 400


class Number(NamedTuple):
    """A cell's value under each decimal mark; None under a mark that it does not fit."""

    point: float | None
    comma: float | None
    unit: str

    @property
    def is_certain(self) -> bool:
        """False of `1 North` and `45 cfm`, which only their columns tell apart."""
        return not self.unit or self.point != self.comma or bool(units.USUAL.fullmatch(self.unit))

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


def is_blank(cell: str) -> bool:
    return cell.strip().lower() in BLANKS


def is_fault(cell: str) -> bool:
    """Whether a sensor answered, but with no usable value."""
    return _FAULT.fullmatch(cell.strip()) is not None
