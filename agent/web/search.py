"""The search box of the pages."""

import unicodedata

_UMLAUTS = str.maketrans({"ä": "ae", "ö": "oe", "ü": "ue"})
_STROKES = str.maketrans({"ø": "o", "ł": "l", "đ": "d", "ı": "i", "æ": "ae", "œ": "oe"})
"""Letters that Unicode does not split into a plain letter and an accent."""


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
