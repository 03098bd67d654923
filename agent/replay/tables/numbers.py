"""Parses a number as people write it: with either decimal mark, grouped thousands and a unit.

`common_base` relates the units of one column to each other, as W and kW.
"""

import re
import unicodedata
from collections.abc import Collection
from functools import lru_cache
from typing import NamedTuple

from agent.replay.types import DecimalMark

_BLANKS = frozenset(
    {"", "-", "--", "---", "—", "?", "na", "n/a", "n.a.", "#n/a", "#nv", "<na>", "\\n"}
    | {"none", "unavailable", "unknown", "undefined", "missing"}
)
"""Ways to say that nothing was measured."""
_FAULT = re.compile(r"[-+]?(?:nan|inf|infinity|∞)|null|err(?:or)?|fault|#.+[!?]", re.IGNORECASE)
"""Ways to say that a measurement failed, among them a spreadsheet's errors such as #DIV/0!."""

KNOWN_UNIT = re.compile(
    r"(?:[°ºo]|deg ?)[CF]?|[CFK]|%(?: ?r\.?[HF]\.?)?|RH|pp[mb]|lx|lux|rpm|psi|dB[mA]?|mph|kn"
    r"|[μumckhMG]?(?:Wh?|VA|var|V|Ah?|Pa|bar|Hz|J|N|Ω|B|[gmsLlS])[23]?(?:/(?:[smhLl]|min|cm|m[23]))?"
    r"|mmHg|inHg|min|sec|h"
)
"""Units that are recognised on sight. Another word is a unit only if most of its column has it."""

_UNIT_WORD = r"(?:[^\W\d_]|[°%‰\"])(?:[^\s\d,;|:]|[123](?!\d)){0,11}"
_ANY_UNIT = rf"(?!(?:st|nd|rd|th)\b){_UNIT_WORD}(?: {_UNIT_WORD})?"
"""One or two words after a number that could be its unit, but not the ending of 1st or 2nd."""

_MULTIPLES = {"k": 1e3, "K": 1e3, "M": 1e6, "G": 1e9, "Mil": 1e6, "Bil": 1e9, "Tri": 1e12}
"""Prefixes that may also stand with no unit, as in Grafana's 1.48 K."""
_PREFIXES = _MULTIPLES | {"p": 1e-12, "n": 1e-9, "μ": 1e-6, "u": 1e-6, "m": 1e-3, "c": 0.01}
_PREFIXES |= {"h": 100, "T": 1e12, "Ki": 2**10, "Mi": 2**20, "Gi": 2**30, "Ti": 2**40}
_SECONDS = {"sec": 1, "min": 60, "h": 3600, "hour": 3600, "day": 86400, "week": 604_800}

_NUMBER_PARTS = re.compile(
    rf"(\(|[-+])? ?([\d.,][\d.,' ]*?(?:[eE][-+]?\d+)?)([-)])? ?({_ANY_UNIT})?"
)
"""Splits a cell into a sign or `(`, the digits, a trailing `-` or `)`, and a unit."""
_SPACED = re.compile(r"\d{1,3}(?:[ ']\d{3})+(?:[.,]\d+)?")
"""Digits whose thousands are grouped by spaces or apostrophes."""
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
        """Whether the cell is surely a number, and not a label that starts with one.

        `1 North` and `45 cfm` are both uncertain: only the rest of their columns tells them apart.
        """
        return not self.unit or self.point != self.comma or bool(KNOWN_UNIT.fullmatch(self.unit))

    def value(self, mark: DecimalMark) -> float:
        """The value under `mark`, or under the other mark if the cell fits only that one."""
        first, second = (self.point, self.comma) if mark == "point" else (self.comma, self.point)
        return (second or 0.0) if first is None else first


def parse_number(cell: str) -> Number | None:
    if len(cell) > _MAX_CHARS:
        return None
    parts = _NUMBER_PARTS.fullmatch(
        unicodedata.normalize("NFKC", cell).translate(_TYPOGRAPHY).strip()
    )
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
    """Like `float`, for a decimal comma: it is quick, and raises ValueError for anything else."""
    return float(cell.replace(".", "!").replace(",", "."))


def is_blank(cell: str) -> bool:
    return cell.strip().lower() in _BLANKS


def is_fault(cell: str) -> bool:
    """Whether a sensor answered, but with no usable value."""
    return _FAULT.fullmatch(cell.strip()) is not None


def common_base(units: Collection[str]) -> tuple[str, dict[str, float]]:
    """The base unit that most of `units` are multiples of, and the factor of each that is one.

    The first of `units` is always among them. "" stands for plain numbers. A unit that stands alone
    is its own base, so a column of kW stays in kW, and K alone is kelvin.
    """
    bases = {unit: _bases(unit) for unit in units}
    fits = {
        base: {unit: found[base] for unit, found in bases.items() if base in found}
        for base in next(iter(bases.values()))
    }
    return max(fits.items(), key=lambda item: len(item[1]))


@lru_cache(maxsize=256)
def _bases(unit: str) -> dict[str, float]:
    """Each base unit that `unit` may be a multiple of, with the factor. `unit` itself is first."""
    bases = {unit: 1.0}
    for prefix in sorted(_PREFIXES, key=len, reverse=True):
        if unit.startswith(prefix) and (unit != prefix or prefix in _MULTIPLES):
            bases[unit.removeprefix(prefix).lstrip()] = _PREFIXES[prefix]
    if seconds := _SECONDS.get(unit.removesuffix("s")):
        bases["s"] = seconds
    return bases
