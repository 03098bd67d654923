"""Units written beside numbers, and how those of one column relate, as W and kW do."""

import re
from collections.abc import Collection

USUAL = re.compile(
    r"(?:[°ºo]|deg ?)[CF]?|[CFK]|%(?: ?r\.?[HF]\.?)?|RH|pp[mb]|lx|lux|rpm|psi|dB[mA]?|mph|kn"
    r"|[μumckhMG]?(?:Wh?|VA|var|V|Ah?|Pa|bar|Hz|J|N|Ω|B|[gmsLlS])[23]?(?:/(?:[smhLl]|min|cm|m[23]))?"
    r"|mmHg|inHg|min|sec|h"
)
"""Units that need no other evidence. Any other word is a unit if most of its column has it."""

_WORD = r"(?:[^\W\d_]|[°%‰\"])(?:[^\s\d,;|:]|[123](?!\d)){0,11}"
ANY = rf"(?!(?:st|nd|rd|th)\b){_WORD}(?: {_WORD})?"

_MULTIPLES = {"k": 1e3, "K": 1e3, "M": 1e6, "G": 1e9, "Mil": 1e6, "Bil": 1e9, "Tri": 1e12}
"""These may stand with no unit, as in Grafana's 1.48 K."""
_PREFIXES = _MULTIPLES | {"p": 1e-12, "n": 1e-9, "μ": 1e-6, "u": 1e-6, "m": 1e-3, "c": 0.01}
_PREFIXES |= {"h": 100, "T": 1e12, "Ki": 2**10, "Mi": 2**20, "Gi": 2**30, "Ti": 2**40}
_SECONDS = {"sec": 1, "min": 60, "h": 3600, "hour": 3600, "day": 86400, "week": 604_800}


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
