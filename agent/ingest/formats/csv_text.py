"""Lines of separated values, such as `21.5,48`."""

import csv
import re
from typing import Any

from agent.ingest.formats.json_text import payload_text
from agent.ingest.reasons import BrokenMessage
from agent.ingest.sizes import check_batch

_DECIMAL_COMMA = re.compile(r"[+-]?[0-9]+,[0-9]+")


def parse_csv(payload: bytes, columns: list[str]) -> list[dict[str, Any]]:
    """An object for each line. A line that holds the columns' names is a header, and is skipped."""
    text = payload_text(payload)
    delimiter = next((mark for mark in ";\t" if mark in text), ",")
    lines = text.splitlines()
    check_batch(len(lines))
    try:
        rows = list(csv.reader(lines, delimiter=delimiter, skipinitialspace=True))
    except csv.Error:
        raise BrokenMessage("not_csv", "a value is too long or wrongly quoted") from None
    header = [name.lower() for name in columns]
    items = []
    for number, row in enumerate(rows, 1):
        cells = [cell.strip() for cell in row]
        if len(cells) == len(columns) + 1 and not cells[-1]:
            cells.pop()
        if not cells or [cell.lower() for cell in cells] == header:
            continue
        if len(cells) != len(columns):
            found = f"line {number} has {len(cells)} value{'s' * (len(cells) != 1)}"
            raise BrokenMessage("not_csv", f"{found}, but columns names {len(columns)}")
        pairs = zip(columns, cells, strict=True)
        items.append({name: _value(cell, delimiter) for name, cell in pairs})
    return items


def _value(cell: str, delimiter: str) -> str | None:
    if delimiter != "," and _DECIMAL_COMMA.fullmatch(cell):
        return cell.replace(",", ".")
    return cell or None
