"""Which of a table's rows may hold a reading. The others are counted, each under its reason."""

import re
from collections.abc import Iterator

from agent.model.recording import Account
from agent.recordings import words
from agent.recordings.cells import Cells, Line, is_empty, read_rows
from agent.recordings.layout import Layout
from agent.recordings.source import Source
from agent.recordings.time_columns import TimeColumns

# The three words are InfluxDB's annotations.
_COMMENT = re.compile(r"#(?: [^\W\d]|(?:group|datatype|default)$)")


def table_rows(source: Source, layout: Layout, account: Account) -> Iterator[Line]:
    """Those below the header that may hold a reading, each with one cell a column."""
    width = len(layout.names)
    names = {cell.strip() for cell in layout.header} - {""}
    for line, cells in read_rows(source, layout.encoding, layout.separator):
        if line == layout.header_line and names:
            continue
        if is_empty(cells):
            account.skip("empty", line)
        elif line <= layout.header_line:
            account.skip("above the table", line, cells[0])
        elif _COMMENT.match(cells[0]):
            account.skip("a comment", line, cells[0])
        elif len(cells) > width and not is_empty(cells[width:]):
            account.skip("more cells than the header", line, layout.separator.join(cells))
        elif not names.isdisjoint(cells[:2]) and _is_header(source, layout, line, cells, names):
            account.skip("the header again", line)
        else:
            yield line, cells if len(cells) == width else (cells + [""] * width)[:width]


def _is_header(source: Source, layout: Layout, line: int, cells: Cells, names: set[str]) -> bool:
    found = [cell.strip() for cell in cells if cell.strip()]
    if found == [cell.strip() for cell in layout.header if cell.strip()]:
        return True
    if len(found) > 1 and (words.means_time(found[0]) or names.issuperset(found[:3])):
        raise source.error(
            "another table starts here, with other columns; save each as a file of its own",
            line,
        )
    return False


def data_rows(rows: Iterator[Line], time: TimeColumns | None, account: Account) -> Iterator[Line]:
    """Without units, totals and footers, whose cells say nothing about the columns."""
    for line, cells in rows:
        if time is None:
            if words.TOTALS.fullmatch(next(filter(None, cells)).strip(" :")):
                account.skip("a total", line, next(filter(None, cells)))
                continue
        elif not words.DIGIT.search(cells[time.columns[0]]):
            account.skip("no time", line, next(filter(None, cells)))
            continue
        yield line, cells
