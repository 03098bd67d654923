"""Which of a table's rows may hold a reading. The others are counted, each under its reason."""

import re
from bisect import bisect
from collections.abc import Iterator

from agent.replay import words
from agent.replay.cells import Batch, Cells, is_empty, read_batches
from agent.replay.layout import Layout
from agent.replay.source import RecordingFile
from agent.replay.time_columns import TimeColumns
from agent.replay.types import Account

# The three words are InfluxDB's annotations.
_COMMENT = re.compile(r"^#(?: [^\W\d]|(?:group|datatype|default)$)", re.MULTILINE)


def table_rows(
    source: RecordingFile, layout: Layout, time: TimeColumns | None, account: Account
) -> Iterator[Batch]:
    """The rows below this layout's header that may hold a reading, each with one cell a column.

    Without `time`, rows of units and footers remain.
    """
    width = len(layout.names)
    for lines, rows in read_batches(source, layout.dialect):
        # A line is this table's if an odd number of its boundaries lie before it.
        passed = bisect(layout.boundaries, lines[0])
        if passed == bisect(layout.boundaries, lines[-1]):
            if passed % 2 == 0:
                continue
            if lines[0] > layout.header_line and _are_ordinary(rows, width, time):
                yield lines, rows
                continue
        kept_lines, kept = [], []
        for line, cells in zip(lines, rows, strict=True):
            if bisect(layout.boundaries, line) % 2 == 0 or (
                line == layout.header_line and layout.key
            ):
                continue
            if reason := _reason_to_skip(layout, time, line, cells):
                account.skip(reason[0], line, reason[1])
            else:
                kept_lines.append(line)
                kept.append(cells if len(cells) == width else (cells + [""] * width)[:width])
        if kept:
            yield kept_lines, kept


def _are_ordinary(rows: list[Cells], width: int, time: TimeColumns | None) -> bool:
    """A quick test that `_reason_to_skip` has nothing against any of these."""
    if set(map(len, rows)) != {width}:
        return False
    column = time.columns[0] if time else 0
    dated = all(cells[column][:1].isdigit() for cells in rows)
    return dated and not (column and _COMMENT.search("\n".join([cells[0] for cells in rows])))


def _reason_to_skip(
    layout: Layout, time: TimeColumns | None, line: int, cells: Cells
) -> tuple[str, str] | None:
    """With an example for the user."""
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
    if first.strip() in layout.key and words.header_key(cells) == layout.key:
        return "the header again", ""
    if time is None:
        return ("a total", first) if words.TOTALS.fullmatch(first.strip(" :")) else None
    column = time.columns[0]
    return None if column < len(cells) and words.DIGIT.search(cells[column]) else ("no time", first)
