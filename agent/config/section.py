"""What every part of the site file has in common."""

import re
from collections.abc import Iterator
from typing import Self

from msgspec import Struct

_UNIT_S = {"ms": 0.001, "s": 1, "m": 60, "min": 60, "h": 3600, "d": 86400}
_PART = r"(\d+(?:\.\d+)?) *(ms|min|[smhd]) *"

Problem = tuple[str, str]
"""A key of a section, and a sentence that says what is wrong with it and how to fix it."""


class Section(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    def problems(self) -> Iterator[Problem]:
        """Mistakes that the types of single keys cannot show."""
        return iter(())


class Duration(float):
    """Seconds, written with a unit: `90s`, `10m`, `1h30m`, `7d`."""

    @classmethod
    def parse(cls, text: str) -> Self:
        if text == "0":
            return cls(0)
        if not re.fullmatch(f"(?:{_PART})+", text):
            raise ValueError(f"{text!r} is not a duration; write one like 30s, 10m, 2h or 1d")
        return cls(sum(float(number) * _UNIT_S[unit] for number, unit in re.findall(_PART, text)))
