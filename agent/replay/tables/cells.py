"""Splits a file's lines into rows of cells, and tells what kind of thing a cell holds.

Cells are separated by one character and quoted as in CSV, or else lined up with spaces.
"""

import csv
import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import islice
from typing import TYPE_CHECKING, Literal

from agent.replay.recording import RecordingFile
from agent.replay.tables.numbers import KNOWN_UNIT, is_blank, is_fault, parse_number
from agent.replay.tables.time_formats import parse_clock, parse_written

if TYPE_CHECKING:
    from _csv import Reader


HEAD_LINES = 300
"""The header and the first rows of data must be among the first so many non-empty lines."""
_UNCLOSED = 'a quote (") opens here and does not close; remove it'
_MAX_ROW_LINES = 20
"""A row with more line breaks than this inside its cells is taken for an unclosed quote."""
_SEPARATORS = "\t;|,"
_COMMA_NUMBER = re.compile(r"-?\d+(,\d+)? *\n?")
"""A line that is one number, perhaps with a decimal comma."""

_WORD = re.compile(r"\S+")
_PHRASE = re.compile(r"\S+(?: \S+)*")
_ALIGNED_CELL = re.compile(
    rf"[^\W\d]\S*(?: (?![-+]?\d)\S+)*|\S+(?: (?:{KNOWN_UNIT.pattern})(?!\S))?"
)
"""Words with single spaces between them, as in `Cold room`, or a value with its unit."""
_NUMBER_START = re.compile(r"(?<!\S)[-+]?\d")

Cells = list[str]
NumberedRow = tuple[int, Cells]
"""A row, and the number of the line on which it starts."""
CellKind = Literal["blank", "number", "time", "text"]

Spans = tuple[tuple[int, int], ...]
"""Where each column starts and ends on a line."""


def read_rows(recording: RecordingFile, encoding: str, separator: str) -> Iterator[NumberedRow]:
    """Yield all the file's rows from its start, titles and headers included.

    A quoted cell may hold line breaks. If it holds very many, or what look like further rows of
    numbers, its quote was never closed, and that is an error.
    """
    spans = _find_spans(_first_lines(recording, encoding)) if separator == " " else ()
    lines, line = recording.lines(encoding), 1
    if spans:
        separator = "\t"
        lines = (separator.join(_split_aligned(text, spans)) for text in lines)
    reader, readings = _reader(lines, separator), re.compile(rf"\n.*\d{re.escape(separator)}-?\d")
    try:
        for cells in reader:
            breaks = reader.line_num - line
            if breaks > _MAX_ROW_LINES or (
                breaks and any(readings.search(x[:1000]) for x in cells)
            ):
                raise recording.error(_UNCLOSED, line)
            yield line, cells
            line += breaks + 1
    except csv.Error:
        # A line is shorter than the longest cell that `csv` allows, so a quote has joined many.
        raise recording.error(_UNCLOSED, line) from None


def is_empty(cells: Cells) -> bool:
    """Whether the cells hold nothing but spaces, stray separators and DOS's end-of-file mark.

    A program that opened the file with the wrong separator leaves stray ones behind.
    """
    return not "".join(cells).strip(",; \t\n\x1a")


@lru_cache(maxsize=4096)
def kind_of(cell: str) -> CellKind:
    if is_blank(cell) or is_fault(cell):
        return "blank"
    if (number := parse_number(cell)) and (number.is_certain or " " not in number.unit):
        return "number"
    return "time" if parse_clock(cell) or parse_written(cell) else "text"


def find_separator(recording: RecordingFile, encoding: str) -> str:
    """Choose the separator that gives the most cells that are numbers or times.

    Only the later lines are scored, since the first may be titles.
    """
    lines = _first_lines(recording, encoding)
    last = lines[len(lines) // 2 :][-40:]
    names = [line for line in lines if not _COMMA_NUMBER.fullmatch(line)]
    if names and "," not in names[-1] and all(map(_COMMA_NUMBER.fullmatch, last)):
        return ";"  # one column, whose commas are decimal

    def values(separator: str, among: list[str] = last) -> int:
        rows = (next(_reader([line[:20_000]], separator)) for line in among)
        return sum(
            kind_of(cell) in ("number", "time") for row in rows if len(row) > 1 for cell in row
        )

    def rank(separator: str) -> tuple[bool, int]:
        """Prefer a separator that a header has too: decimal commas also split into numbers."""
        found = values(separator)
        headers = (x for x in lines if separator in x and not values(separator, [x]))
        return found > 0 and any(headers), found

    best = max(_SEPARATORS, key=rank)
    if values(best) or sum(best in line for line in last) > len(last) / 2:
        return best
    cells = sum(len(re.split(r"\s{2,}" if "  " in x.strip() else r"\s", x.strip())) for x in last)
    return " " if 2 * values(" ") >= cells > len(last) else ","


def _first_lines(recording: RecordingFile, encoding: str) -> list[str]:
    return list(islice(filter(str.strip, recording.lines(encoding)), HEAD_LINES))


def _reader(lines: Iterable[str], separator: str) -> "Reader":
    if separator == " ":
        lines = (line.strip() for line in lines)
    return csv.reader(lines, delimiter=separator, skipinitialspace=True)


def _find_spans(lines: list[str]) -> Spans:
    """The positions of columns that are lined up with spaces, or () if nothing lines up.

    They are those of a late row with the most cells, since the first lines may be titles.
    """
    rows = [line for line in lines[len(lines) // 2 :] if _NUMBER_START.search(line)]
    if not rows or any('"' in line or "\t" in line for line in rows):
        return ()
    if not any("  " in line.strip() for line in lines):
        return ()  # with single spaces, words line up only by chance
    spans = [tuple(cell.span() for cell in _ALIGNED_CELL.finditer(row)) for row in rows]
    return max(spans, key=len)


def _split_aligned(line: str, spans: Spans) -> list[str]:
    """Split a line of a table that is lined up with spaces, where a cell may hold spaces too.

    Unless the line has just one word or phrase for each column, each goes to the column that it
    stands in or nearest to.
    """
    for pattern in (_PHRASE, _ALIGNED_CELL):
        if len(phrases := list(pattern.finditer(line))) == len(spans):
            return [phrase[0] for phrase in phrases]
    if "  " not in line and not _NUMBER_START.search(line):
        return line.split()
    cells: list[list[str]] = [[] for _ in spans]
    for phrase in phrases:
        crosses = sum(_gap(phrase, span) < 0 for span in spans) > 1
        for part in _WORD.finditer(line, *phrase.span()) if crosses else [phrase]:
            # Numbers are mostly aligned right, so a tie goes to the later column.
            _, place = min((_gap(part, span), -place) for place, span in enumerate(spans))
            cells[-place].append(part[0])
    return [" ".join(cell) for cell in cells]


def _gap(text: re.Match[str], span: tuple[int, int]) -> int:
    """How many characters lie between the text and a column. It is negative if they overlap."""
    return max(text.start(), span[0]) - min(text.end(), span[1])
