"""Paging and searching a long list, for the pages of a gateway and of the fleet."""

import math
import unicodedata
from collections.abc import Mapping, Sequence
from typing import TypeVar

_T = TypeVar("_T")

_UMLAUTS = str.maketrans({"ä": "ae", "ö": "oe", "ü": "ue"})
"""How German spells its umlauts without the dots."""
_STROKES = str.maketrans({"ø": "o", "ł": "l", "đ": "d", "ı": "i", "æ": "ae", "œ": "oe"})
"""Letters that Unicode does not split into a plain letter and an accent."""


class Pager:
    """Which of a long list's pages the query's `page` asks for. The first is 1."""

    def __init__(self, query: Mapping[str, str], size: int) -> None:
        wanted = query.get("page", "")
        self.number = max(1, int(wanted)) if wanted.isdecimal() and len(wanted) < 9 else 1
        self.size = size
        self.count = 1

    @property
    def offset(self) -> int:
        return (self.number - 1) * self.size

    def fit(self, total: int) -> None:
        """Set `count` to the number of pages that a list of `total` entries needs."""
        self.count = max(1, math.ceil(total / self.size))

    def part(self, entries: Sequence[_T]) -> Sequence[_T]:
        """The entries of the page asked for, or of the last page if the list is too short."""
        self.fit(len(entries))
        self.number = min(self.number, self.count)
        return entries[self.offset : self.offset + self.size]


def matches(search: str, *names: str | None) -> bool:
    """Whether every word of `search` is in the names. Both `kuhl` and `kuehl` find Kühlzelle."""
    if not search:
        return True
    text = " ".join(filter(None, names))
    spelt_out = unicodedata.normalize("NFC", text.casefold()).translate(_UMLAUTS)
    both = _unaccented(f"{text} {spelt_out}")
    return all(word in both for word in _unaccented(search).split())


def _unaccented(text: str) -> str:
    letters = unicodedata.normalize("NFKD", text).casefold().translate(_STROKES)
    return "".join(each for each in letters if not unicodedata.combining(each))
