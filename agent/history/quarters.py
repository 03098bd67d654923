"""A field's summaries as an array with a row each, and a day of them as bytes.

A day is stored column by column, delta-encoded: each value is a whole number of the column's last
decimal place, and is written as its difference from the one before. That is then compressed JSON.
A sensor's decimal digits come back exactly, which they would not from 32-bit floats.
"""

import zlib
from collections.abc import Sequence
from decimal import Decimal
from math import isfinite

import msgspec
import numpy as np

from agent.history.types import Series
from agent.model.aggregates import QUARTER_S, Aggregate
from agent.model.arrays import Floats

DAY_S = 86_400
START, MIN, MEAN, MAX, COUNT, LOW, HIGH = range(7)
"""The array's columns. LOW and HIGH are NaN where no usual range was known."""

DIGITS = 6
PLACES = 3
"""A value keeps this many significant digits or decimal places, whichever is finer."""
RANGE_DIGITS = 2
"""A usual range is rounded to this many significant digits of its width."""

Quarter = tuple[int, float, float, float, int, float | None, float | None]
"""One row of the array."""


def quarter(summary: Aggregate) -> Quarter:
    low, high = (None if edge is None else float(edge) for edge in (summary.low, summary.high))
    values = float(summary.min), float(summary.mean), float(summary.max)
    return int(summary.start_s), *values, int(summary.count), low, high


def as_array(quarters: Sequence[Quarter]) -> Floats:
    return np.array(quarters, dtype=np.float64).reshape(-1, 7)


def add_up(parts: Sequence[Floats], step_s: int = QUARTER_S) -> Floats:
    """One row for each step that has any, in order of time."""
    rows = np.concatenate([as_array([]), *parts])
    rows = rows[np.argsort(rows[:, START], kind="stable")]
    rows[:, START] -= rows[:, START] % step_s
    starts, firsts, step = np.unique(rows[:, START], return_index=True, return_inverse=True)
    if len(starts) == len(rows):
        return rows
    count = np.add.reduceat(rows[:, COUNT], firsts)
    least, most = (
        np.minimum.reduceat(rows[:, MIN], firsts),
        np.maximum.reduceat(rows[:, MAX], firsts),
    )
    mean = np.add.reduceat(rows[:, MEAN] * (rows[:, COUNT] / count[step]), firsts)
    low, high = np.fmin.reduceat(rows[:, LOW], firsts), np.fmax.reduceat(rows[:, HIGH], firsts)
    return np.column_stack([starts, least, mean.clip(least, most), most, count, low, high])


def rounded(rows: Floats) -> Floats:
    """To the digits that are stored."""
    rows = rows.copy()
    values, edges = rows[:, MIN : MAX + 1], rows[:, LOW:]
    with np.errstate(all="ignore"):
        values[:] = _round(values, _places(values))
        width = edges[:, 1:] - edges[:, :1]
        for_width = RANGE_DIGITS - 1 - np.floor(np.log10(width))
        edges[:] = _round(edges, np.fmin(for_width, _places(edges)))
    return rows


def as_series(field: str, rows: Floats, step_s: int) -> Series:
    start_s, least, mean, most, count, low, high = rows.T
    start_s, count = start_s.astype(np.int64), count.astype(np.int64)
    return Series(field, step_s, start_s, least, mean, most, count, low, high)


def encode_day(rows: Floats) -> bytes:
    columns = [_encode_column(column) for column in rounded(rows).T.tolist()]
    return zlib.compress(msgspec.json.encode(columns), 9)


def decode_day(encoded: bytes) -> Floats:
    columns = msgspec.json.decode(zlib.decompress(encoded))
    return np.array([_decode_column(*column) for column in columns], dtype=np.float64).T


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


def _places(values: Floats) -> Floats:
    for_digits: Floats = DIGITS - 1 - np.floor(np.log10(np.abs(values)))
    return for_digits.clip(min=PLACES)


def _round(values: Floats, places: Floats) -> Floats:
    """Each to its own number of places. Zero, and what is too large or small to scale, stay."""
    scale = 10.0 ** np.maximum(places, 0)
    result = np.rint(values * scale) / scale
    return np.where(np.isfinite(result), result, values)
