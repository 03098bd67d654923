"""Splits a file into its tables, and leaves out the rows that are not data.

A later header starts another table: InfluxDB writes several, and so does a logger that gains a
probe. A header that comes again continues its earlier table.
"""

import re
from collections.abc import Iterator
from functools import partial
from itertools import groupby, islice
from operator import itemgetter
from statistics import mode

from agent.replay.recording import Progress, RecordingFile
from agent.replay.tables import column_names
from agent.replay.tables.cells import (
    HEAD_LINES,
    Cells,
    NumberedRow,
    find_separator,
    is_empty,
    read_rows,
)
from agent.replay.tables.header import find_header, is_later_header
from agent.replay.tables.table import BATCH_ROWS, Table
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
        rows = (row for row in read_rows(recording, encoding, separator) if not is_empty(row[1]))
        head = [(line, self._trimmed(line, cells)) for line, cells in islice(rows, HEAD_LINES)]
        self._first_line, self._header, unnamed = find_header(recording, head)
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
        elif not is_later_header(key, next(iter(self.tables))):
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
