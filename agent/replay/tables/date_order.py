"""Works out from a table's dates whether the day, the month or the year comes first.

The order is the one that fits every date and, of several, the one that makes time run evenly.
"""

import re
from itertools import pairwise
from math import log
from operator import itemgetter
from statistics import median_low

from agent.replay.tables.table import Table
from agent.replay.tables.time_columns import TimeColumns
from agent.replay.tables.time_formats import NUMERIC_DATE, ORDERS, parse_day, split_date
from agent.replay.types import DateOrder

_MAX_DATES = 50_000
"""How many different dates are compared."""
_MAX_STEP_DAYS = 31
"""Readings that are further apart than this have a gap between them, however regular they are."""
_CLEAR_LEAD = log(5)
"""An order wins if every other is as much less even as one gap of five steps would make it."""


def find_date_order(table: Table, time: TimeColumns) -> DateOrder | None:
    """The order of dates such as 01/02/2024, or None if there are none.

    Raises AgentError if the dates contradict each other, or if two orders fit about as well.
    """
    first, several_a_day = _first_rows(table, time)
    if not first:
        return None
    found = list(first.values())
    days = {order: [parse_day(text, order) for text in first] for order in ORDERS}
    scores = {x: _unevenness(days[x], several_a_day) for x in ORDERS if None not in days[x]}
    if not scores:
        (line, text), (other_line, other) = (found[days[x].index(None)] for x in ("dmy", "mdy"))
        raise table.error(
            f"{text!r} cannot have the day first, and {other!r} on line {other_line} cannot have"
            " the month first; correct the file, or add --date-order dmy or --date-order mdy to"
            " skip the dates that do not fit",
            line,
        )
    likely = [order for order in scores if scores[order] < min(scores.values()) + _CLEAR_LEAD]
    # A header may spell out the order, as in "Date (MM/DD/YYYY)".
    header = " ".join(table.names + table.units).lower()
    likely = [x for x in likely if re.search(r"+\W".join(x), header)] or likely
    # One day shows nothing of how time runs, and countries that write dots put the day first.
    one_dotted = len(first) == 1 and "." in next(iter(first))
    if one_dotted or all(days[order] == days[likely[0]] for order in likely):
        return likely[0]
    line, text = found[0]
    raise table.error(
        f"the date in {text!r} is ambiguous, and no other row shows which part is the day and"
        f" which the month; add {' or '.join(f'--date-order {order}' for order in likely)}",
        line,
    )


def _first_rows(table: Table, time: TimeColumns) -> tuple[dict[str, tuple[int, str]], bool]:
    """Each doubtful date's first line and cell, and whether some date has several times of day."""
    first: dict[str, tuple[int, str]] = {}
    times: dict[str, object] = {}
    several_a_day, time_of = False, itemgetter(*time.columns)
    for line, cells in table.rows("Checking dates"):
        cell = time.main.text(cells)
        if cell[:4].isdigit() or (several_a_day and cell.partition(" ")[0] in first):
            continue  # the year is first, or the row shows nothing new
        date, _ = split_date(cell)
        if date in first:
            several_a_day |= times[date] != time_of(cells)
        elif (
            len(first) < _MAX_DATES
            and NUMERIC_DATE.fullmatch(date)
            and parse_day(date, None) is not None
        ):
            first[date], times[date] = (line, cell), time_of(cells)
    return first, several_a_day


def _unevenness(days: list[int | None], several_a_day: bool) -> float:
    """Sums, on a log scale, how far each step from day to day is from the usual step."""
    steps = [b - a for a, b in pairwise(sorted({day or 0 for day in days}))] or [1]
    usual = 1 if several_a_day else min(median_low(steps), _MAX_STEP_DAYS)
    return sum(abs(log(step / usual)) for step in steps)
