"""The one way to escape a user's text, and to word a number, a duration or a time."""

import math
import re
from collections.abc import Collection, Mapping
from datetime import UTC, datetime, tzinfo

MAX_LISTED = 10

# Control characters, line separators, marks that reorder text, lone surrogates and non-characters.
_UNSAFE = re.compile("[\0-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")


def printable(text: str) -> str:
    """Write as escapes the characters that could steer a terminal or forge a line of the log."""
    return text if text.isprintable() else _UNSAFE.sub(lambda unsafe: ascii(unsafe[0])[1:-1], text)


def duration(seconds: float) -> str:
    """A length of time in its two largest units, such as `3 h 20 min`."""
    seconds = round(max(seconds, 0))
    minutes, hours, days = seconds // 60, seconds // 3600, seconds // 86_400
    if minutes < 1:
        return f"{seconds} s"
    if hours < 1:
        return f"{minutes} min"
    if days < 1:
        return f"{hours} h {minutes % 60} min".removesuffix(" 0 min")
    return f"{days} d {hours % 24} h".removesuffix(" 0 h")


def decimals(width: float) -> int | None:
    """How many decimal places matter in a range of this width. None if the width is extreme."""
    return max(0, 1 - math.floor(math.log10(width))) if 1e-6 < width < 1e9 else None


def moment(time: datetime, zone: tzinfo = UTC) -> str:
    return time.astimezone(zone).strftime("%-d %b %Y, %H:%M %Z")


def count(how_many: int, noun: str) -> str:
    return f"{how_many:,} {noun}{'' if how_many == 1 else 's'}"


def listed(names: Collection[str]) -> str:
    """The first MAX_LISTED names with commas between them, and a count of the rest."""
    shown = ", ".join(list(names)[:MAX_LISTED])
    return f"{shown} and {len(names) - MAX_LISTED:,} more" if len(names) > MAX_LISTED else shown


def either(words: Collection[str]) -> str:
    """The words as in "a, b or c". Past MAX_LISTED, the rest are counted."""
    *others, last = words
    if len(words) > MAX_LISTED:
        others, last = others[:MAX_LISTED], count(len(words) - MAX_LISTED, "other")
    return printable(f"{', '.join(others)} or {last}" if others else last)


def reasons(counts: Mapping[str, int]) -> str:
    """Counts by reason as text, the commonest first: "12 too large, 3 not JSON"."""
    commonest_first = sorted(counts, key=lambda reason: -counts[reason])
    return ", ".join(
        f"{counts[each]:,} {each.replace('_', ' ').replace('json', 'JSON')}"
        for each in commonest_first
    )


def natural(text: str) -> str:
    """A sort key that puts freezer-2 before freezer-10."""
    return re.sub("[0-9]+", lambda digits: digits[0].zfill(12), text.casefold())


def with_unit(number: str, unit: str | None) -> str:
    return number if not unit else f"{number}%" if unit == "%" else f"{number} {unit}"
