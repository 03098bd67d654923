"""Aggregates as an array with a row for each: adding up their parts, rounding, and encoding."""

import zlib
from collections.abc import Sequence
from decimal import Decimal
from math import isfinite, nan

import msgspec
import numpy as np

from agent.history.types import Series
from agent.model.aggregates import QUARTER_S, Aggregate
from agent.model.arrays import Floats

WIDTH = 13
(START, MIN, MEAN, MAX, COUNT, LOW, HIGH, SECONDS, MOVEMENT, ON_S, STARTS, OUTSIDE, OUTSIDE_S) = (
    range(WIDTH)
)
"""The columns. `Aggregate` explains each. NaN stands for what is not known: format 2 stored nothing
from SECONDS on."""
_SUMS = [COUNT, SECONDS, ON_S, STARTS, OUTSIDE, OUTSIDE_S]
_TIMES = [SECONDS, ON_S, OUTSIDE_S]

DIGITS = 6
"""A stored value keeps at least this many significant digits."""
PLACES = 3
"""A stored value keeps at least this many decimal places, and a time exactly this many."""
ROUGH_DIGITS = 2
"""The movement keeps this many significant digits, and a usual range as many of its width."""

AggregateRow = Sequence[float | None]
"""An aggregate without its device and field, in the order of the columns."""


def as_row(each: Aggregate) -> AggregateRow:
    """Whole numbers become integers and NaN becomes None, which MessagePack stores compactly."""
    values = each.start_s, each.min, each.mean, each.max, each.count, each.low, each.high
    seconds, on_s, outside_s = (round(x, PLACES) for x in (each.seconds, each.on_s, each.outside_s))
    more = seconds, each.movement, on_s, each.starts, each.outside, outside_s
    return [
        None
        if x is None or not isfinite(x)
        else int(x)
        if x % 1 == 0 and abs(x) < 1e15
        else float(x)
        for x in (*values, *more)
    ]


def as_array(rows: Sequence[AggregateRow]) -> Floats:
    padded = [[*row, *[nan] * (WIDTH - len(row))] for row in rows]
    return np.array(padded, dtype=np.float64).reshape(-1, WIDTH)


def add_up(parts: Sequence[Floats]) -> Floats:
    """Merge arrays of aggregates, oldest first, into one row for each quarter, in order of time."""
    rows = np.concatenate([as_array([]), *parts])
    # Within a quarter, the parts with readings come first, and then the held ones, newest first.
    rows = rows[np.lexsort((-np.arange(len(rows)), rows[:, COUNT] == 0, rows[:, START]))]
    starts, firsts, quarter = np.unique(rows[:, START], return_index=True, return_inverse=True)
    if len(starts) == len(rows):
        return rows

    # A deadline may have counted a value's time before a backlog showed that the value had changed.
    # So a held part keeps only the time that the parts before it in this order have left.
    seconds = np.nan_to_num(rows[:, SECONDS])
    before = np.cumsum(seconds) - seconds
    room = (QUARTER_S - (before - before[firsts][quarter])).clip(min=0)
    cut = (rows[:, COUNT] == 0) & (room < seconds)
    rows[np.ix_(cut, _TIMES)] *= (room[cut] / seconds[cut])[:, None]

    merged = np.empty((len(starts), WIDTH))
    merged[:, START], merged[:, _SUMS] = starts, np.add.reduceat(rows[:, _SUMS], firsts)
    for column, extreme in ((MIN, np.fmin), (MAX, np.fmax), (LOW, np.fmin), (HIGH, np.fmax)):
        merged[:, column] = extreme.reduceat(rows[:, column], firsts)

    def mean_of(column: int, weights: Floats) -> Floats:
        totals = np.add.reduceat(weights, firsts)[quarter]
        shares = np.divide(weights, totals, out=np.zeros_like(weights), where=totals > 0)
        return np.add.reduceat(rows[:, column] * shares, firsts)

    by_time = (merged[:, SECONDS] > 0)[quarter]
    merged[:, MEAN] = mean_of(MEAN, np.where(by_time, rows[:, SECONDS], rows[:, COUNT]))
    merged[:, MOVEMENT] = mean_of(MOVEMENT, rows[:, COUNT])
    merged[:, _TIMES] = merged[:, _TIMES].clip(max=QUARTER_S)
    return merged


def as_series(field: str, rows: Floats) -> Series:
    rows = rounded(rows[(rows[:, COUNT] > 0) | (rows[:, SECONDS] > 0)])
    start_s, least, mean, most, count, *others = rows.T
    return Series(
        field, start_s.astype(np.int64), least, mean, most, count.astype(np.int64), *others
    )


def rounded(rows: Floats) -> Floats:
    """A copy of the aggregates, rounded to the digits that are stored."""
    rows = rows.copy()
    values, edges, movement = rows[:, MIN : MAX + 1], rows[:, LOW : HIGH + 1], rows[:, MOVEMENT]
    with np.errstate(all="ignore"):
        values[:] = _round(values, _places(values, DIGITS).clip(min=PLACES))
        for_width = _places(edges[:, 1:] - edges[:, :1], ROUGH_DIGITS)
        edges[:] = _round(edges, np.fmin(for_width, _places(edges, DIGITS).clip(min=PLACES)))
        movement[:] = _round(movement, _places(movement, ROUGH_DIGITS))
    rows[:, _TIMES] = rows[:, _TIMES].round(PLACES)
    return rows


def _places(values: Floats, digits: int) -> Floats:
    """How many decimal places give each value this many significant digits."""
    places: Floats = digits - 1 - np.floor(np.log10(np.abs(values)))
    return places


def _round(values: Floats, places: Floats) -> Floats:
    """Round each value to its own places. Zero, and values too extreme to scale, are unchanged."""
    scale = 10.0 ** np.maximum(places, 0)
    result = np.rint(values * scale) / scale
    return np.where(np.isfinite(result), result, values)


def _widened(rows: Floats) -> Floats:
    return np.pad(rows, ((0, 0), (0, WIDTH - rows.shape[1])), constant_values=nan)


def encode_day(rows: Floats) -> bytes:
    """A day of one field's aggregates, as the bytes of its row.

    It is stored column by column, delta-encoded: each value is a whole number of the column's last
    decimal place, and is written as its difference from the one before. That is then compressed
    JSON. A sensor's decimal digits come back exactly, which they would not from 32-bit floats.
    """
    columns = [_encode_column(column) for column in rounded(rows).T.tolist()]
    return zlib.compress(msgspec.json.encode(columns), 9)


def decode_day(encoded: bytes) -> Floats:
    columns = msgspec.json.decode(zlib.decompress(encoded))
    return _widened(np.array([_decode_column(*column) for column in columns], dtype=np.float64).T)


def _encode_column(values: list[float]) -> tuple[int, list[int | None]]:
    numbers = [Decimal(repr(value)).normalize() if isfinite(value) else None for value in values]
    exponents = (int(number.as_tuple().exponent) for number in numbers if number is not None)
    places = max(0, -min(exponents, default=0))
    differences: list[int | None] = []
    before = 0
    for number in numbers:
        if number is None:
            differences.append(None)
        else:
            whole = int(number.scaleb(places))
            differences.append(whole - before)
            before = whole
    return places, differences


def _decode_column(places: int, differences: list[int | None]) -> list[float | None]:
    scale, whole = 10**places, 0
    return [None if step is None else (whole := whole + step) / scale for step in differences]
