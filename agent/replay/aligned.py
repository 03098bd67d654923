"""Tables whose columns are lined up with spaces, where a name or a cell may hold spaces too."""

import re
from itertools import zip_longest
from statistics import mode

from agent.replay import units

Spans = tuple[tuple[int, int], ...]
"""Where each column starts and ends on a line."""

_WORD = re.compile(r"\S+")
_PHRASE = re.compile(r"\S+(?: \S+)*")
_NUMBER_FIRST = re.compile(r"(?<!\S)[-+]?\d")


def find_spans(lines: list[str]) -> Spans:
    """By the later lines, since the first may be titles. Empty, unless their words line up."""
    rows = [line for line in lines[len(lines) // 2 :] if _NUMBER_FIRST.search(line)]
    if not rows or any('"' in line or "\t" in line for line in rows):
        return ()
    if not any("  " in line.strip() for line in lines):
        return ()  # with single spaces, words line up only by chance
    places = zip_longest(*rows, fillvalue=" ")
    used = "".join(" " if "".join(place).isspace() else "x" for place in places)
    spans = [word.span() for word in _WORD.finditer(used)]
    if len(spans) < mode(len(row.split()) for row in rows):
        return ()
    merged = spans[:1]
    for start, end in spans[1:]:
        first, last = merged[-1]
        pairs = {(row[first:last].strip(), row[start:end].strip()) for row in rows}
        if start == last + 1 and all(_continues(left, right) for left, right in pairs if right):
            merged[-1] = first, end
        else:
            merged.append((start, end))
    return tuple(merged)


def _continues(left: str, right: str) -> bool:
    """Whether two words are one cell, as in `21.5 °C` or `Cold room`."""
    return bool(units.USUAL.fullmatch(right)) or (left[:1].isalpha() and right[0].isalpha())


def split(line: str, spans: Spans) -> list[str]:
    """Each word belongs to the column that it stands in or nearest to."""
    words = line.split()
    if len(words) == len(spans) and (_NUMBER_FIRST.search(line) or "  " not in line):
        return words
    phrases = list(_PHRASE.finditer(line))
    if len(phrases) == len(spans):
        return [phrase[0] for phrase in phrases]
    if "  " not in line and not _NUMBER_FIRST.search(line):
        return words
    cells: list[list[str]] = [[] for _ in spans]
    for phrase in phrases:
        crosses = sum(_gap(phrase, span) < 0 for span in spans) > 1
        for part in _WORD.finditer(line, *phrase.span()) if crosses else [phrase]:
            # Numbers are mostly set flush right, so of two columns as near, the later one wins.
            _, place = min((_gap(part, span), -place) for place, span in enumerate(spans))
            cells[-place].append(part[0])
    return [" ".join(cell) for cell in cells]


def _gap(text: re.Match[str], span: tuple[int, int]) -> int:
    """Below 0 where they overlap."""
    return max(text.start(), span[0]) - min(text.end(), span[1])
