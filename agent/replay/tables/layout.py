"""Finds the tables in a file: each one's header and its rows of data.

Titles and a logger's settings may stand above the first header. A later header starts another
table: InfluxDB writes several, and so does a logger that gains a probe.
"""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import groupby, islice, pairwise
from operator import itemgetter
from statistics import mode

from agent.replay.recording import Progress, RecordingFile
from agent.replay.tables import column_names
from agent.replay.tables.cells import (
    HEAD_LINES,
    CellKind,
    Cells,
    NumberedRow,
    find_separator,
    is_empty,
    kind_of,
    read_rows,
)
from agent.replay.tables.numbers import is_blank
from agent.replay.tables.table import BATCH_ROWS, Table
from agent.replay.tables.time_formats import parse_epoch
from agent.replay.types import Account, DecimalMark

MAX_COLUMNS = 1000
MAX_HEADERS = 100
_VALUE_START = re.compile(r" *[-+]?\d")
"""Matches a cell that starts like a number or a time. A row with such a cell is no new header."""
# A comment is `#`, a space and a word, or one of InfluxDB's three annotations.
_COMMENT = re.compile(r"#(?: [^\W\d]|(?:group|datatype|default)$)")

# These patterns search a row whose cells each stand between NULs.
_SPLIT_NUMBER = re.compile(r"\0([-+−]?\d{1,7})\0(\d+(?:\.\d+|E[-+]?\d+)?[^\d\0]{0,8})(?=\0)")
"""Two cells that are one number if the comma between them is its own."""
_DECIMAL = re.compile(r"\0-?\d+[.,]\d+[^\d\0]*\0")
"""A number with a decimal point, or with a quoted comma."""
_JOINED_BEFORE_DIGITS = re.compile(r",\d+\0\d+\0|,\d+\.")
"""A joined number that the next cell could continue instead, or whose comma groups thousands."""


class Splitter:
    """Making one reads the whole file into `tables`, and counts the other rows in `account`."""

    def __init__(
        self,
        recording: RecordingFile,
        encoding: str,
        decimal: DecimalMark | None,
        account: Account,
        progress: Progress,
    ) -> None:
        self._recording, self._account, self._decimal = recording, account, decimal
        self._separator = separator = find_separator(recording, encoding)
        self._new_table = partial(Table, recording, separator, progress=progress)
        rows = (row for row in read_rows(recording, encoding, separator) if not is_empty(row[1]))
        head = [(line, self._trimmed(line, cells)) for line, cells in islice(rows, HEAD_LINES)]
        self._first_line, self._header, unnamed = _find_header(recording, head)
        self._usual_width = mode(len(cells) for _, cells in head[len(head) // 2 :])
        # With decimal commas between commas, a header is short because numbers are split.
        self._unnamed = [] if (separator, decimal) == (",", "comma") else [""] * unnamed
        self._table = self._new_table((self._first_line, self._unnamed + self._header))
        self.tables = {column_names.header_key(self._header): self._table}
        data = self._data(read_rows(recording, encoding, separator), progress)
        for table, its_rows in groupby(data, itemgetter(0)):
            table.extend(map(itemgetter(1), its_rows))

    def _data(
        self, rows: Iterator[NumberedRow], progress: Progress
    ) -> Iterator[tuple[Table, NumberedRow]]:
        """Yield each row of data with its table, padded or cut to one cell a column."""
        for line, cells in rows:
            if line % BATCH_ROWS == 0:
                progress("Splitting", self._recording.share_read())
            # Most rows start or end with a number or a time, and need no closer look.
            plain = cells and (cells[0][:1].isdigit() or cells[-1][:1].isdigit())
            unusual = line <= self._first_line or cells == self._header
            if (unusual or not plain or cells[0][:1] == "#") and not self._is_data(line, cells):
                continue
            width = len(self._table.header)
            if len(cells) != width or self._unnamed or not self._table.header[-1]:
                cells = self._join_numbers(line, self._trimmed(line, cells))
                if not is_empty(cells[width:]):
                    row = self._separator.join(cells)
                    self._account.skip("more cells than the header", line, row)
                    continue
                cells = (cells + [""] * width)[:width]
            yield self._table, (line, cells)

    def _trimmed(self, line: int, cells: Cells) -> Cells:
        """Cut off the thousands of empty columns that a spreadsheet may save."""
        if not is_empty(cells[MAX_COLUMNS:]):
            raise self._recording.error(
                f"there are over {MAX_COLUMNS:,} columns; export fewer", line
            )
        return cells[:MAX_COLUMNS]

    def _is_data(self, line: int, cells: Cells) -> bool:
        """If the row is not data, count it as skipped or go on with the table that it heads."""
        skip = self._account.skip
        if line <= self._first_line and not is_empty(cells):
            if line < self._first_line or not any(self._header):
                skip("above the table", line, cells[0])
        elif cells and _COMMENT.match(cells[0]):
            skip("a comment", line, cells[0])
        elif is_empty(cells):
            skip("empty", line)
        elif (key := column_names.header_key(cells)) in self.tables:
            self._table = self.tables[key]
            skip("the header again", line)
        elif any(map(_VALUE_START.match, key)):
            return True
        elif line == self._table.header_line + 1 and column_names.are_units(key):
            self._table.units = cells
            skip("units", line, self._separator.join(key))
        elif not _is_later_header(key, next(iter(self.tables))):
            return True
        elif len(self.tables) < MAX_HEADERS:
            header = self._unnamed + self._trimmed(line, cells)
            self._table = self.tables[key] = self._new_table((line, header))
        else:
            raise self._recording.error("there are too many different tables; export fewer", line)
        return False

    def _join_numbers(self, line: int, cells: Cells) -> Cells:
        """Join the numbers that unquoted commas have split, or raise AgentError if in doubt.

        Such a row is wider than its header, but the extra cells may be empty ones that were pushed
        along. So only a decimal mark in another cell shows that they are just trailing commas.
        """
        header = self._table.header[len(self._unnamed) :]
        # A spreadsheet pads the header to the rows' width, so then only filled cells count.
        extra = len(cells) - len(header) or (any(header) and _filled(cells) - _filled(header))
        if extra <= 0 or self._separator != "," or self._decimal == "point":
            return cells
        row = "\0".join(["", *cells, ""])
        joined, count = _SPLIT_NUMBER.subn("\0\\1,\\2", row)
        trailing = len(cells) <= self._usual_width and is_empty(cells[len(self._table.header) :])
        if not (split := _SPLIT_NUMBER.search(row)) or (trailing and _DECIMAL.search(row)):
            return cells
        # In a run of three whole numbers, the middle one may belong to either neighbour. And where
        # most rows are no wider than the header, nothing shows which of their numbers are split.
        clear = count == extra and not _JOINED_BEFORE_DIGITS.search(joined)
        clear = clear and self._usual_width > _filled(header)
        if clear and self._decimal == "comma":
            return joined.split("\0")[1:-1]
        fix = "add --decimal comma" if clear else "export with semicolons or decimal points"
        raise self._recording.error(
            f"the row has more cells than the header, so '{split[1]},{split[2]}' may be one number"
            f" with an unquoted comma; if so, {fix}; if not, add --decimal point",
            line,
        )


def _filled(cells: Cells) -> int:
    """A row's width without the empty cells at its end."""
    return max((n for n, cell in enumerate(cells, 1) if cell), default=0)


def _find_header(recording: RecordingFile, head: list[NumberedRow]) -> tuple[int, Cells, int]:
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


def _is_later_header(names: Sequence[str], first: Sequence[str]) -> bool:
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
