"""Numbers as people write them, and which mark is the decimal one."""

import re
import unicodedata
from collections.abc import Collection
from typing import NamedTuple

from agent.replay.types import DecimalMark

_BLANKS = frozenset(
    {"", "-", "--", "---", "—", "?", "na", "n/a", "n.a.", "#n/a", "#nv", "<na>", "\\n"}
    | {"none", "unavailable", "unknown", "undefined", "missing"}
)
"""Ways to say that nothing was measured."""
_FAULT = re.compile(r"[-+]?(?:nan|inf|infinity|∞)|null|err(?:or)?|fault|#.+[!?]", re.IGNORECASE)

KNOWN_UNIT = re.compile(
    r"(?:[°ºo]|deg ?)[CF]?|[CFK]|%(?: ?r\.?[HF]\.?)?|RH|pp[mb]|lx|lux|rpm|psi|dB[mA]?|mph|kn"
    r"|[μumckhMG]?(?:Wh?|VA|var|V|Ah?|Pa|bar|Hz|J|N|Ω|B|[gmsLlS])[23]?(?:/(?:[smhLl]|min|cm|m[23]))?"
    r"|mmHg|inHg|min|sec|h"
)
"""Units that need no other evidence. Any other word is a unit if most of its column has it."""

_UNIT_WORD = r"(?:[^\W\d_]|[°%‰\"])(?:[^\s\d,;|:]|[123](?!\d)){0,11}"
_ANY_UNIT = rf"(?!(?:st|nd|rd|th)\b){_UNIT_WORD}(?: {_UNIT_WORD})?"

_MULTIPLES = {"k": 1e3, "K": 1e3, "M": 1e6, "G": 1e9, "Mil": 1e6, "Bil": 1e9, "Tri": 1e12}
"""These may stand with no unit, as in Grafana's 1.48 K."""
_PREFIXES = _MULTIPLES | {"p": 1e-12, "n": 1e-9, "μ": 1e-6, "u": 1e-6, "m": 1e-3, "c": 0.01}
_PREFIXES |= {"h": 100, "T": 1e12, "Ki": 2**10, "Mi": 2**20, "Gi": 2**30, "Ti": 2**40}
_SECONDS = {"sec": 1, "min": 60, "h": 3600, "hour": 3600, "day": 86400, "week": 604_800}

_NUMBER_PARTS = re.compile(
    rf"(\(|[-+])? ?([\d.,][\d.,' ]*?(?:[eE][-+]?\d+)?)([-)])? ?({_ANY_UNIT})?"
)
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
        return not self.unit or self.point != self.comma or bool(KNOWN_UNIT.fullmatch(self.unit))

    def value(self, mark: DecimalMark) -> float:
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
    """What `float` is to a decimal point: quick, and a ValueError for anything unusual."""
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


def _bases(unit: str) -> dict[str, float]:
    """Each way to read it as a multiple of a base unit, itself first."""
    bases = {unit: 1.0}
    for prefix in sorted(_PREFIXES, key=len, reverse=True):
        if unit.startswith(prefix) and (unit != prefix or prefix in _MULTIPLES):
            bases[unit.removeprefix(prefix).lstrip()] = _PREFIXES[prefix]
    if seconds := _SECONDS.get(unit.removesuffix("s")):
        bases["s"] = seconds
    return bases
