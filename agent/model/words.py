"""Words that devices send in place of a number, and the words of which a field's name is made."""

import re
from collections.abc import Iterable
from unicodedata import normalize

from agent.model.text import printable

MAX_WORD_CHARS = 64
"""The longest text that a limit can name. A longer one from a device is cut."""

STATE_WORDS = {
    **dict.fromkeys(["true", "on", "open"], True),
    **dict.fromkeys(["false", "off", "closed", "close"], False),
}
_TRUTH = STATE_WORDS | {"yes": True, "1": True, "no": False, "0": False}
_BOOLEANS = frozenset(["true", "false"])
_NUMBER = re.compile(r"[+-]?[0-9]+(?:\.[0-9]*)?")

_CAMEL_CASE = re.compile(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])")
_WORD = re.compile(r"[^\W\d_]+")


def words_of(name: str) -> list[str]:
    """A name's words in lower case, without digits: `WaterLeak_1` has `water` and `leak`."""
    return _WORD.findall(_CAMEL_CASE.sub(" ", name).lower())


def as_text(value: str | float | bool) -> str:
    """A value as a limit on text compares and shows it: printable, and of a bounded length."""
    if not isinstance(value, str):
        return str(value).lower() if isinstance(value, bool) else f"{value:z.15g}"
    text = normalize("NFC", value[: 4 * MAX_WORD_CHARS]).strip()
    return printable(text if len(text) <= MAX_WORD_CHARS else f"{text[:MAX_WORD_CHARS]}...")


def is_among(text: str, words: Iterable[str]) -> bool:
    """Whether a text is one of these words, in any case.

    Numbers are compared by value, and `true` and `false` stand for any word of that state.
    """
    return any(_is_same(text.casefold(), word.strip().casefold()) for word in words)


def _is_same(text: str, word: str) -> bool:
    if text in _BOOLEANS or word in _BOOLEANS:
        return _TRUTH.get(text) == _TRUTH.get(word)
    if _NUMBER.fullmatch(text) and _NUMBER.fullmatch(word):
        return float(text) == float(word)
    return text == word
