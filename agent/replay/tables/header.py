"""Finds a file's first header among titles and a logger's settings, and recognises later ones."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import pairwise
from statistics import mode

from agent.replay.recording import RecordingFile
from agent.replay.tables import column_names
from agent.replay.tables.cells import CellKind, Cells, NumberedRow, is_empty, kind_of
from agent.replay.tables.numbers import is_blank
from agent.replay.tables.time_formats import parse_epoch


def find_header(recording: RecordingFile, head: list[NumberedRow]) -> tuple[int, Cells, int]:
    """The first header's line and cells, and how many columns to its left it does not name.

    `head` is the file's first rows. If they have no header, the result is a header of empty cells
    on the line before the first row of data.
    """
    head = head[: _first_table_end([cells for _, cells in head])]
    rows = [cells for _, cells in head]
    kinds = _column_kinds(rows)
    if not kinds:
        if rows and len(rows[-1]) == 1 and re.search(r"[,;\t]-?\d", rows[-1][0]):
            raise recording.error(
                "the whole row is one cell, as a spreadsheet that took the wrong separator saves"
                " it; replay the original file, or split the column and save it again",
                head[-1][0],
            )
        raise recording.error("there are no rows of numbers; replay reads a CSV table or a capture")
    if len(rows) > 1 and _is_pandas_header(rows[0], rows[1]):
        return *head[0], 0
    # One line such as "Exported,2024-03-01" can look like data by chance, so the header is the best
    # of the other rows above the first two readings.
    data = [n for n, cells in enumerate(rows) if _fits(cells, kinds)] or [len(rows) - 1]
    readings = (n for n in data if _has_numbers(rows[n], kinds))
    start = next((a for a, b in pairwise(readings) if b == a + 1), data[-1])
    above = [rows[n] for n in reversed(range(start)) if n not in data]
    header = max(above, key=lambda cells: _header_score(cells, kinds), default=[])
    # A title has too few cells to name the columns.
    if not header or 2 * _header_score(header, kinds) < kinds.count("number"):
        return head[data[0]][0] - 1, [""] * mode(len(rows[n]) for n in data), 0
    line = head[rows.index(header)][0]
    if "time" not in kinds and 2 * sum(kind_of(cell) == "time" for cell in header) > len(header):
        raise recording.error(
            "the times run along this line; transpose the table, so that each has a row", line
        )
    return line, header, _unnamed(header, [rows[n] for n in data if head[n][0] > line], kinds)


def is_later_header(names: Sequence[str], first: Sequence[str]) -> bool:
    """Whether a later row is a header: it names a time, or shares most names with the first."""
    shares = 2 * sum(name in first for name in names) > len(names) > 1
    return _names_a_time(names) or (shares and {*map(kind_of, names)} == {"text"})


def _names_a_time(cells: Sequence[str]) -> bool:
    """Whether a row holds only names, at least two, of which one means a time."""
    names = [cell for cell in cells if not is_blank(cell)]
    if len(names) < 2 or names[0].startswith("# ") or {*map(kind_of, names)} != {"text"}:
        return False
    return any(map(column_names.means_time, names))


def _first_table_end(rows: list[Cells]) -> int:
    """The index of the second header among `rows`, or their number if there is none.

    A logger's settings may look like a table, with a header and a time. They have few rows and
    names of their own, so a header with no name in common ends a table only after three rows.
    """
    header: set[str] = set()
    readings = 0
    for index, cells in enumerate(rows):
        if _names_a_time(cells):
            names = set(column_names.header_key(cells))
            if names != header and readings >= (1 if names & header else 3):
                return index
            header, readings = names, readings * (names == header)
        elif header:
            readings += any(kind_of(cell) == "time" or parse_epoch(cell) for cell in cells)
    return len(rows)


def _column_kinds(rows: list[Cells]) -> list[CellKind]:
    """The commonest kind of cell in each column, by the later rows: the first may be titles."""
    later = [
        cells for cells in rows[len(rows) // 2 :] if {"number", "time"} & {*map(kind_of, cells)}
    ]
    kinds: list[CellKind] = []
    for column in range(max(map(len, later), default=0)):
        seen = Counter(kind_of(cells[column]) for cells in later[-60:] if column < len(cells))
        del seen["blank"]
        kinds.append(seen.most_common(1)[0][0] if seen else "blank")
    return kinds


def _under(kind: CellKind, cells: Cells, kinds: list[CellKind]) -> set[CellKind]:
    """The kinds of cell that a row has in the columns that usually hold `kind`."""
    return {kind_of(cell) for cell, usual in zip(cells, kinds, strict=False) if usual == kind}


def _has_numbers(cells: Cells, kinds: list[CellKind]) -> bool:
    return _under("number", cells, kinds) & {"number", "text"} == {"number"}


def _fits(cells: Cells, kinds: list[CellKind]) -> bool:
    """Whether a row looks like data: by its time or, in a table with no times, by its numbers."""
    if "time" in kinds:
        return "time" in _under("time", cells, kinds) and 2 * len(cells) > len(kinds)
    return _has_numbers(cells, kinds)


def _is_pandas_header(first: Cells, second: Cells) -> bool:
    """Whether `first` is the header 0, 1, 2 that pandas gives to columns without names.

    That header starts with an empty cell if pandas numbered the rows too.
    """
    names = first[not first[0] :]
    if names != [str(column) for column in range(len(names))]:
        return False
    return second[0] == "0" if names != first else len(names) > 1 and all("." in x for x in second)


def _header_score(cells: Cells, kinds: list[CellKind]) -> float:
    """A header has more different names than a title, a row of groups or a row of units has.

    It also has no numbers or times among them, and usually names the time.
    """
    names = {cell.strip() for cell in cells[: len(kinds)] if not is_blank(cell)}
    units = sum(map(column_names.is_unit, names))
    values = sum(kind_of(name) != "text" for name in names)
    names_time = any(map(column_names.mentions_time, names))
    return len(names) - 0.4 * units - 0.2 * values + names_time * (0.1 if values else 0.9)


def _unnamed(header: Cells, data: list[Cells], kinds: list[CellKind]) -> int:
    """How many names a header that is shorter than its rows lacks at its start.

    R writes no name above its row numbers, and one name may stand above a date and a time of day.
    """
    missing = mode(map(len, data)) - len(header)
    labels = [cells[0] for cells in data]
    numbered = "".join(labels).isdecimal() and len(set(labels)) == len(labels)
    time = max((column for column, kind in enumerate(kinds[:3]) if kind == "time"), default=0)
    in_place = any(map(column_names.mentions_time, header[time : time + 1]))
    if all(is_empty(cells[len(header) :]) for cells in data):
        return 0
    if not (numbered or kinds[0] == "time") or (in_place and kinds[2:3] != ["text"]):
        return 0
    return missing if 0 < missing <= max(time, 1) else 0
