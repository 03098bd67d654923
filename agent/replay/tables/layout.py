"""Finds the tables in a file: each one's header, its columns' names and its rows of data.

Titles and a logger's settings may stand above the first header. A later header starts another
table: InfluxDB writes several, and so does a logger that gains a probe.
"""

import re
from bisect import bisect
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import chain, islice

from msgspec import Struct

from agent.replay.recording import Progress, RecordingFile
from agent.replay.tables import column_names
from agent.replay.tables.cells import (
    HEAD_LINES,
    CellKind,
    Cells,
    Dialect,
    RowBatch,
    find_dialect,
    is_empty,
    kind_of,
    read_batches,
)
from agent.replay.tables.numbers import is_blank
from agent.replay.tables.time_formats import parse_epoch
from agent.replay.types import Account

MAX_COLUMNS = 1000
_MAX_TITLE_ROWS = 50
"""How far below a row that looks like data the header is still looked for."""

MAX_HEADERS = 100
_MAX_BOUNDARIES = 100_000
_VALUE_START = re.compile(r"^ *[-+]?\d", re.MULTILINE)
"""Finds a cell that starts like a number or a time. A row with such a cell is no new header."""

# A comment is `#`, a space and a word, or one of InfluxDB's three annotations.
_COMMENT = re.compile(r"^#(?: [^\W\d]|(?:group|datatype|default)$)", re.MULTILINE)


class Layout(Struct, frozen=True):
    """Where one table stands in its file, and what its columns are called."""

    dialect: Dialect
    header_line: int
    """The header's line number or, with no header, that of the line before the first row."""
    header: Cells
    """The header as written, with one cell a column. All are empty if there is no header."""
    names: list[str]
    """The columns' names: tidied, all different and never empty."""
    key: tuple[str, ...]
    """The header's non-empty cells, by which it is recognised when it comes again."""
    unnamed: int
    """How many columns at the left have no cell in the header, such as R's row names."""
    boundaries: list[int]
    """The lines at which this table's part of the file starts, ends, starts again and so on."""


def find_layouts(recording: RecordingFile, encoding: str, progress: Progress) -> list[Layout]:
    """Return a layout for each different header in the file, in the order of their appearance.

    A header that comes again continues its earlier table.
    """
    first = current = _first_layout(recording, encoding)
    layouts = {first.key: first}
    header_line = first.header_line
    for lines, rows in read_batches(recording, first.dialect):
        progress("Checking", recording.share_read() / 2)
        values = map(_VALUE_START.search, map("\n".join, rows))
        for line, cells, has_value in zip(lines, rows, values, strict=True):
            if has_value and not (
                current is not first and column_names.header_key(cells) == first.key
            ):
                continue
            key = column_names.header_key(cells)
            if line <= first.header_line or not (
                key and (key in layouts or _is_header(key, first))
            ):
                continue
            # A row of units directly below a header is not another header.
            if line == header_line + 1 and 2 * sum(map(column_names.is_unit, key)) >= len(key):
                continue
            header_line = line
            if key != current.key:
                if key not in layouts:
                    header = cells[:MAX_COLUMNS]
                    layouts[key] = _layout(first.dialect, line, header, first.unnamed, [])
                current.boundaries.append(line)
                current = layouts[key]
                current.boundaries.append(line)
            if len(layouts) > MAX_HEADERS or len(current.boundaries) > _MAX_BOUNDARIES:
                raise recording.error("there are too many different tables; export fewer", line)
    return list(layouts.values())


def _is_header(names: tuple[str, ...], first: Layout) -> bool:
    """Whether a later row is a header: it names a time, or shares most names with the first."""
    shared = sum(name in first.key for name in names)
    all_text = {*map(kind_of, names)} == {"text"}
    return _is_header_with_time(names) or (all_text and 2 * shared > len(names) > 1)


def _first_layout(recording: RecordingFile, encoding: str) -> Layout:
    """Find the first table's header: the best candidate above the first row of data."""
    dialect = find_dialect(recording, encoding)
    rows = chain.from_iterable(zip(*each, strict=True) for each in read_batches(recording, dialect))
    head = list(islice((row for row in rows if not is_empty(row[1])), HEAD_LINES))
    del head[_first_table_end([cells for _, cells in head]) :]
    for line, cells in head:
        if not is_empty(cells[MAX_COLUMNS:]):
            raise recording.error(f"there are over {MAX_COLUMNS:,} columns; export fewer", line)
        del cells[MAX_COLUMNS:]
    kinds = _column_kinds([cells for _, cells in head])
    if "number" not in kinds and "time" not in kinds:
        line, cells = head[-1] if head else (0, [])
        if len(cells) == 1 and re.search(r"[,;\t]-?\d", cells[0]):
            raise recording.error(
                "the whole row is one cell, as a spreadsheet that took the wrong separator saves"
                " it; replay the original file, or split the column and save it again",
                line,
            )
        raise recording.error("there are no rows of numbers; replay reads a CSV table or a capture")
    start = _first_data_row([cells for _, cells in head], kinds)
    below = [cells for _, cells in head[start:]]
    width = Counter(map(len, below)).most_common(1)[0][0]
    line, header = max(
        reversed(head[:start]), key=lambda row: _header_score(row[1], kinds), default=(0, [])
    )
    unnamed = 0
    # A title has too few cells to name the columns.
    if 2 * _header_score(header, kinds)[0] < kinds.count("number") or not header:
        line, header = head[start][0] - 1, [""] * width
    elif len(header) == width - 1 and _lacks_first_name(header, below, kinds):
        unnamed = 1
    # A row number and a date stand before the time of day, and the header names neither.
    elif len(header) == width - 2 and kinds[:3] == ["number", "time", "time"]:
        unnamed = 2
    if "time" not in kinds and 2 * sum(kind_of(cell) == "time" for cell in header) > len(header):
        raise recording.error(
            "the times run along this line; transpose the table, so that each has a row", line
        )
    return _layout(dialect, line, header, unnamed, [0])


def _layout(
    dialect: Dialect, line: int, cells: Cells, unnamed: int, boundaries: list[int]
) -> Layout:
    header = [""] * unnamed + cells
    return Layout(
        dialect, line, header, _names(header), column_names.header_key(cells), unnamed, boundaries
    )


def _is_header_with_time(cells: Sequence[str]) -> bool:
    """Whether a row holds only names, at least two, of which one means a time."""
    names = [cell for cell in cells if not is_blank(cell)]
    if len(names) < 2 or names[0].startswith("# ") or {*map(kind_of, names)} != {"text"}:
        return False
    return any(column_names.means_time(name) for name in names if name != "t")


def _first_table_end(rows: list[Cells]) -> int:
    """The index of the second header among `rows`, or their number if there is none.

    A logger's settings may look like a table, with a header and a time. They have few rows and
    names of their own, so a header with no name in common ends a table only after three rows.
    """
    header: set[str] = set()
    readings = 0
    for index, cells in enumerate(rows):
        if _is_header_with_time(cells):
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


def _first_data_row(rows: list[Cells], kinds: list[CellKind]) -> int:
    """The index of the first row whose cells fit the `kinds` of their columns."""

    def found_under(kind: CellKind, cells: Cells) -> set[CellKind]:
        return {kind_of(cell) for cell, usual in zip(cells, kinds, strict=False) if usual == kind}

    def has_numbers(cells: Cells) -> bool:
        return found_under("number", cells) & {"number", "text"} == {"number"}

    def fits(cells: Cells) -> bool:
        if "time" in kinds:
            return "time" in found_under("time", cells) and 2 * len(cells) > len(kinds)
        return has_numbers(cells)

    def is_reading(cells: Cells) -> bool:
        return fits(cells) and has_numbers(cells)

    if len(rows) > 1 and _is_pandas_header(rows[0], rows[1]):
        return 1
    # A line such as "Exported,2024-03-01" can fit by chance, but the header comes after it.
    fitting = [index for index, cells in enumerate(rows) if fits(cells)]
    for index in fitting:
        below = [row for row in rows[index:][:_MAX_TITLE_ROWS] if row not in rows[:index]]
        if all(map(is_reading, below[:2])) or not any(_is_all_names(row, kinds) for row in below):
            return index
    return fitting[0] if fitting else len(rows) - 1


def _is_pandas_header(first: Cells, second: Cells) -> bool:
    """Whether `first` is the header 0, 1, 2 that pandas gives to columns without names.

    That header starts with an empty cell if pandas numbered the rows too.
    """
    names = first[not first[0] :]
    if names != [str(column) for column in range(len(names))]:
        return False
    return second[0] == "0" if names != first else len(names) > 1 and all("." in x for x in second)


def _is_all_names(cells: Cells, kinds: list[CellKind]) -> bool:
    """Whether a row holds only text, and enough of it to name all the columns or all but one."""
    found = [kind for kind in map(kind_of, cells) if kind != "blank"]
    return {*found} == {"text"} and len(found) >= max(2, len(kinds) - kinds.count("blank") - 1)


def _header_score(cells: Cells, kinds: list[CellKind]) -> tuple[float, bool]:
    """Score a row as a header: by its different names, and then by whether one mentions time.

    A header has more different names than a title, a row of groups or a row of units has.
    """
    names = {cell.strip() for cell in cells[: len(kinds)] if not is_blank(cell)}
    units = sum(map(column_names.is_unit, names))
    values = sum(kind_of(name) != "text" for name in names)
    return len(names) - 0.4 * units - 0.2 * values, any(map(column_names.mentions_time, names))


def _lacks_first_name(header: Cells, below: list[Cells], kinds: list[CellKind]) -> bool:
    """Whether a header that is one cell short lacks its first name, rather than its last.

    R writes no name above its row names, and one name may stand above a date and a time.
    """
    if all(is_empty(cells[len(header) :]) for cells in below):
        return False
    if kinds[0] == "time":
        return kinds[1] == "time" or not column_names.mentions_time(header[0])
    labels = [cells[0] for cells in below]
    if not all(label.isdecimal() for label in labels) or len(set(labels)) < len(labels):
        return False
    return kinds[1] == "time" or not column_names.mentions_time(header[0])


def _names(header: Cells) -> list[str]:
    names: dict[str, None] = {}
    for column, cell in enumerate(header, 1):
        name = column_names.tidy(cell) or f"column {column}"
        while name in names:
            name = f"{name} (column {column})"
        names[name] = None
    return list(names)


def table_rows(
    recording: RecordingFile, layout: Layout, time_column: int | None, account: Account
) -> Iterator[RowBatch]:
    """Yield the table's rows that may hold a reading, each padded or cut to one cell a column.

    The table's other rows are counted in `account`, each under its reason. Rows with no time, such
    as a row of units or a footer, are left out only if `time_column` is given.
    """
    width = len(layout.names)
    for lines, rows in read_batches(recording, layout.dialect):
        # A line is this table's if an odd number of its boundaries lie before it.
        passed = bisect(layout.boundaries, lines[0])
        if passed == bisect(layout.boundaries, lines[-1]):
            if passed % 2 == 0:
                continue
            if lines[0] > layout.header_line and _are_ordinary(rows, width, time_column):
                yield lines, rows
                continue
        kept_lines, kept = [], []
        for line, cells in zip(lines, rows, strict=True):
            if bisect(layout.boundaries, line) % 2 == 0 or (
                line == layout.header_line and layout.key
            ):
                continue
            if reason := _reason_to_skip(layout, time_column, line, cells):
                account.skip(reason[0], line, reason[1])
            else:
                kept_lines.append(line)
                kept.append(cells if len(cells) == width else (cells + [""] * width)[:width])
        if kept:
            yield kept_lines, kept


def _are_ordinary(rows: list[Cells], width: int, time_column: int | None) -> bool:
    """A quick test of a whole batch. If it passes, `_reason_to_skip` need not see each row."""
    if set(map(len, rows)) != {width}:
        return False
    column = time_column or 0
    dated = all(cells[column][:1].isdigit() for cells in rows)
    return dated and not (column and _COMMENT.search("\n".join([cells[0] for cells in rows])))


def _reason_to_skip(
    layout: Layout, time_column: int | None, line: int, cells: Cells
) -> tuple[str, str] | None:
    """Why a row holds no reading, with a cell to show the user; or None to keep the row."""
    width = len(layout.names)
    if is_empty(cells):
        return "empty", ""
    if line <= layout.header_line:
        return "above the table", cells[0]
    if _COMMENT.match(cells[0]):
        return "a comment", cells[0]
    if len(cells) > width and not is_empty(cells[width:]):
        return "more cells than the header", layout.dialect.separator.join(cells)
    first = next(filter(None, cells))
    if first.strip() in layout.key and column_names.header_key(cells) == layout.key:
        return "the header again", ""
    if time_column is None:
        return ("a total", first) if column_names.TOTALS.fullmatch(first.strip(" :")) else None
    has_time = time_column < len(cells) and column_names.DIGIT.search(cells[time_column])
    return None if has_time else ("no time", first)
