"""Whether a column's first cells label its rows, as names, ids and row numbers do."""

from itertools import pairwise

from agent.ingest.values import state_in
from agent.replay import words
from agent.replay.layout import Layout
from agent.replay.numbers import is_blank, parse_number

# Above whole numbers, these name a measurement as often as a device.
_ALSO_MEASURED = ("sensor", "room", "meter", "location", "series", "name", "tag", "measurement")


def is_text(cells: list[str]) -> bool:
    filled = [cell for cell in cells if not is_blank(cell)]
    return 2 * sum(map(_is_value, filled)) < len(filled)


def _is_value(cell: str) -> bool:
    number = parse_number(cell)
    return number.is_certain if number else state_in(cell) is not None


def holds_labels(key: str, cells: list[str], beside_value: bool) -> bool:
    if key in ("id", "name", "serial") and len(set(cells)) == len(cells):
        return False  # it names each row
    numbered = beside_value and "".join(cells).isdecimal() and 2 * len(set(cells)) <= len(cells)
    return 2 * cells.count("") < len(cells) and (numbered or is_text(cells) or are_ids(key, cells))


def are_ids(key: str, cells: list[str]) -> bool:
    return key not in _ALSO_MEASURED and "".join(cells).isdecimal()


def numbers_rows(layout: Layout, column: int, cells: list[str]) -> bool:
    numbers = [int(cell) for cell in cells if cell.isdecimal() and len(cell) < 19]
    if len(numbers) <= len(cells) / 2:
        return False
    key = words.key(layout.header[column])
    if not key and column == 0 and any(layout.header):
        return True
    steps = [after - before for before, after in pairwise(numbers)]
    if key and key in words.ROW_NUMBERS:
        # An index of air quality wanders, and comes back to the same values.
        rises, falls = sum(step > 0 for step in steps), sum(step < 0 for step in steps)
        return 5 * min(rises, falls) <= max(rises, falls) or len(set(numbers)) == len(numbers)
    if set(steps) not in ({1}, {-1}):
        return False
    if key in ("no", "n", "num", "number", "sample", "line"):
        return True
    # Some loggers write their own name above the numbers. A ramp from 20 is a measurement.
    from_start = min(numbers) == 1 or (min(numbers) == 0 and (len(numbers) > 9 or not key))
    return from_start and (column == 0 or not key)
