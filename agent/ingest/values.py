"""What a value that is sent as text means."""

import math
import re

from agent.model.words import STATE_WORDS

UNNAMED = "value"
"""The key of a value that has no name of its own."""

NO_VALUE_WORDS = frozenset(["unknown", "unavailable", "n/a", "error", "invalid", "undefined"])
"""Words by which devices say that a sensor gives no value. They count as null."""

DECIMAL = re.compile(r"[+-]?(?:[0-9]++\.?[0-9]*+|\.[0-9]++)(?:[eE][+-]?[0-9]+)?")
_PADDED_ID = re.compile(r"0[0-9]{3,}")
"""Digits with a leading zero, such as `00123`, are an identifier and no number."""
_NOT_FINITE = re.compile(r"[+-]?(?:nan|inf|infinity)", re.IGNORECASE)


def number_in(text: str) -> float | None:
    """The number that a text holds, NaN for `nan` or `inf`, and None for any other text."""
    text = text.strip()
    if DECIMAL.fullmatch(text):
        return None if _PADDED_ID.fullmatch(text) else float(text)
    return math.nan if _NOT_FINITE.fullmatch(text) else None


def state_in(text: str) -> bool | None:
    return STATE_WORDS.get(text.strip().lower())
