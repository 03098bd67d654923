"""A file's lines as rows of cells: the separator, the quotes, and what kind each cell is."""

import csv
import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import TYPE_CHECKING, Literal

from agent.recordings.dates import ORDERS
from agent.recordings.moments import parse_clock, parse_written
from agent.recordings.numbers import is_blank, is_fault, parse_number
from agent.recordings.source import Source

if TYPE_CHECKING:
    from _csv import Reader

_MAX_ROW_LINES = 20
_SEPARATORS = "\t;|,"
_COMMA_NUMBER = re.compile(r"-?\d+(,\d+)? *\n?")

Cells = list[str]
Line = tuple[int, Cells]
"""A row, and the number of the line on which it starts."""
Kind = Literal["blank", "number", "time", "text"]


def read_rows(source: Source, encoding: str, separator: str) -> Iterator[Line]:
    reader = _reader(source.lines(encoding), separator)
    line = 1
    unclosed = 'a quote (") opens here and does not close; remove it'
    try:
        for cells in reader:
            spans = reader.line_num - line
            if spans and (spans > _MAX_ROW_LINES or _swallowed_rows(cells, separator)):
                raise source.error(unclosed, line)
            yield line, cells
            line = reader.line_num + 1
    except csv.Error:
        too_long = f"a cell has over {csv.field_size_limit():,} characters"
        raise source.error(unclosed if reader.line_num > line else too_long, line) from None


def is_empty(cells: Cells) -> bool:
    """Stray separators of any kind are left by programs that took the file for another kind."""
    return not "".join(cells).strip(",; \t\n\x1a")


@lru_cache(maxsize=4096)
def kind_of(cell: str) -> Kind:
    if is_blank(cell) or is_fault(cell):
        return "blank"
    if parse_number(cell):
        return "number"
    if parse_clock(cell) or any(parse_written(cell, order) for order in ORDERS):
        return "time"
    return "text"


def find_separator(lines: list[str]) -> str:
    """The one that leaves the most numbers and times whole in the last of these lines."""
    last = lines[len(lines) // 2 :][-40:]
    names = [line for line in lines if not _COMMA_NUMBER.fullmatch(line)]
    if names and "," not in names[-1] and all(map(_COMMA_NUMBER.fullmatch, last)):
        return ";"  # one column, whose commas are decimal

    def values(separator: str, among: list[str] = last) -> int:
        rows = (next(_reader([line[:20_000]], separator)) for line in among)
        return sum(
            kind_of(cell) in ("number", "time") for row in rows if len(row) > 1 for cell in row
        )

    def merit(separator: str) -> tuple[bool, int]:
        """Decimal commas split into numbers too, but then no header has commas."""
        found = values(separator)
        headers = (x for x in lines if separator in x and not values(separator, [x]))
        return found > 0 and any(headers), found

    best = max(_SEPARATORS, key=merit)
    if values(best) or sum(best in line for line in last) > len(last) / 2:
        return best
    words_in_last = sum(len(line.split()) for line in last)
    return " " if 2 * values(" ") >= words_in_last > len(last) else ","


def _swallowed_rows(cells: Cells, separator: str) -> bool:
    """Whether a cell holds a line break and then what looks like a row of readings."""
    row = re.compile(rf"\n.*\d{re.escape(separator)}-?\d")
    return any(row.search(cell[:1000]) for cell in cells)


def _reader(lines: Iterable[str], separator: str) -> "Reader":
    if separator == " ":
        lines = (line.strip() for line in lines)
    return csv.reader(lines, delimiter=separator, skipinitialspace=True)
