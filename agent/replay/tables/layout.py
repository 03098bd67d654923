"""Splits a file into its tables, and leaves out the rows that are not data.

A later header starts another table: InfluxDB writes several, and so does a logger that gains a
probe. A header that comes again continues its earlier table.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import chain, islice
from statistics import mode

from agent.replay.recording import Progress, RecordingFile
from agent.replay.tables import column_names
from agent.replay.tables.cells import (
    HEAD_LINES,
    Cells,
    NumberedRow,
    RowBatch,
    find_separator,
    is_empty,
    read_batches,
)
from agent.replay.tables.header import find_header, is_later_header
from agent.replay.tables.table import Table
from agent.replay.types import Account, DecimalMark

MAX_COLUMNS = 1000
MAX_HEADERS = 100
_VALUE_START = re.compile(r" *[-+]?\d")
"""Matches a cell that starts like a number or a time. A row with such a cell is no new header."""
_NO_VALUE = re.compile(r"^(?!-?\d)", re.MULTILINE)
# A comment is `#`, a space and a word, or one of InfluxDB's three annotations.
_COMMENT = re.compile(r"^#(?: [^\W\d]|(?:group|datatype|default)$)", re.MULTILINE)

# These patterns search a row whose cells each stand between NULs.
_SPLIT_NUMBER = re.compile(r"\0([-+−]?\d{1,7})\0(\d+(?:\.\d+|E[-+]?\d+)?[^\d\0]{0,8})(?=\0)")
"""Two cells that are one number if the comma between them is its own."""
_DECIMAL = re.compile(r"\0-?\d+[.,]\d+[^\d\0]*\0")
_JOINED_BEFORE_DIGITS = re.compile(r",\d+\0\d+\0|,\d+\.")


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
        head = _head(recording, read_batches(recording, encoding, separator))
        line, header, unnamed = find_header(recording, head)
        # With decimal commas between commas, a header is short because numbers are split.
        self._unnamed = [] if (separator, decimal) == (",", "comma") else [""] * unnamed
        self._first = self._table = self._new_table((line, self._unnamed + header))
        self.tables = {column_names.header_key(header): self._first}
        for lines, rows in read_batches(recording, encoding, separator):
            progress("Splitting", recording.share_read())
            if lines[0] > line and header not in rows and self._are_ordinary(rows):
                self._table.add(list(zip(lines, rows, strict=True)))
            else:
                self._take_each(lines, rows)

    def _are_ordinary(self, rows: list[Cells]) -> bool:
        """A quick test that a batch holds only data, with one cell for each name."""
        if self._unnamed or set(map(len, rows)) != {len(self._table.names)}:
            return False
        columns = ("\n".join(column) for column in zip(*rows, strict=True))
        first = next(columns)
        return not _COMMENT.search(first) and not all(
            map(_NO_VALUE.search, chain([first], columns))
        )

    def _take_each(self, lines: Sequence[int], rows: list[Cells]) -> None:
        kept: defaultdict[Table, list[NumberedRow]] = defaultdict(list)
        usual_width = mode(map(len, rows))
        for line, cells in zip(lines, rows, strict=True):
            width = len(self._table.names)
            if is_empty(cells):
                self._account.skip("empty", line)
            elif line <= self._first.header_line:
                if line < self._first.header_line or not any(self._first.header):
                    self._account.skip("above the table", line, cells[0])
            elif _COMMENT.match(cells[0]):
                self._account.skip("a comment", line, cells[0])
            elif not self._take_header(line, cells):
                cells = self._join_numbers(line, cells, usual_width)
                if is_empty(cells[width:]):
                    kept[self._table].append((line, (cells + [""] * width)[:width]))
                else:
                    row = self._separator.join(cells)
                    self._account.skip("more cells than the header", line, row)
        for table, its_rows in kept.items():
            table.add(its_rows)

    def _take_header(self, line: int, cells: Cells) -> bool:
        """If the row is a header or its units, go on with that table and return True."""
        key = column_names.header_key(cells)
        if key in self.tables:
            self._table = self.tables[key]
            self._account.skip("the header again", line)
        elif any(map(_VALUE_START.match, key)):
            return False
        elif line == self._table.header_line + 1 and 2 * sum(map(column_names.is_unit, key)) >= len(
            key
        ):
            self._table.units = cells
            self._account.skip("units", line, self._separator.join(key))
        elif is_later_header(key, next(iter(self.tables))):
            if len(self.tables) == MAX_HEADERS:
                raise self._recording.error(
                    "there are too many different tables; export fewer", line
                )
            header = self._unnamed + cells[:MAX_COLUMNS]
            self._table = self.tables[key] = self._new_table((line, header))
        else:
            return False
        return True

    def _join_numbers(self, line: int, cells: Cells, usual_width: int) -> Cells:
        """Join the numbers that unquoted commas have split, or raise AgentError if in doubt.

        Such a row is wider than its header, but the extra cells may be empty ones that were pushed
        along. So only a decimal mark in another cell shows that they are just trailing commas.
        """
        extra = len(cells[:MAX_COLUMNS]) - len(self._table.names) + len(self._unnamed)
        if extra <= 0 or self._separator != "," or self._decimal == "point":
            return cells
        row = "\0".join(["", *cells, ""])
        joined, count = _SPLIT_NUMBER.subn("\0\\1,\\2", row)
        trailing = len(cells) <= usual_width and is_empty(cells[len(self._table.names) :])
        if not (split := _SPLIT_NUMBER.search(row)) or (trailing and _DECIMAL.search(row)):
            return cells
        # In a run of three whole numbers, the middle one may belong to either neighbour.
        clear = count == extra and not _JOINED_BEFORE_DIGITS.search(joined)
        if clear and self._decimal == "comma":
            return joined.split("\0")[1:-1]
        fix = "add --decimal comma" if clear else "export with semicolons or decimal points"
        raise self._recording.error(
            f"the row has more cells than the header, so '{split[1]},{split[2]}' may be one number"
            f" with an unquoted comma; if so, {fix}; if not, add --decimal point",
            line,
        )


def _head(recording: RecordingFile, batches: Iterator[RowBatch]) -> list[NumberedRow]:
    """The first rows that are not empty."""
    rows = chain.from_iterable(zip(*batch, strict=True) for batch in batches)
    head = list(islice((row for row in rows if not is_empty(row[1])), HEAD_LINES))
    for line, cells in head:
        if not is_empty(cells[MAX_COLUMNS:]):
            raise recording.error(f"there are over {MAX_COLUMNS:,} columns; export fewer", line)
    return [(line, cells[:MAX_COLUMNS]) for line, cells in head]
