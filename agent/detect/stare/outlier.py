"""A reading that has entered the top n, and the fields that make it strange."""

import dataclasses
from functools import cached_property
from typing import Any

import numpy as np

from agent.detect.stare.survey import FieldScales
from agent.detect.stare.window import as_written
from agent.model.arrays import Floats

_MAX_SQUARED_GAP = 1e10
"""The most that one field adds to the squared distance between two readings, in spreads."""
_PEERS = 11
"""How many of the most similar readings an outlier is compared with."""
_STEPS_ALIKE = 1.5
"""Two values are alike within this many steps of the sensor: one, and room for float error."""
_ORDINARY_PEERS = 5
"""A reading that is alike to this many others in every field differs from them only by rounding."""


@dataclasses.dataclass
class Outlier:
    """A reading that has entered the top n.

    Its values and blame are computed only when asked for, since most alerts of a busy device are
    just counted.
    """

    seq: int
    time_s: float
    score: float
    rank: int
    """The reading's place in the top n when it entered, from 1."""
    _fields: FieldScales = dataclasses.field(compare=False, repr=False)
    _window: Floats = dataclasses.field(compare=False, repr=False)
    _place: int
    _exact: list[float] | None = dataclasses.field(compare=False, repr=False)
    """The reading's unrounded values, if it came with the slide that has just closed."""

    @cached_property
    def values(self) -> list[float]:
        if self._exact is not None:
            return self._exact
        return list(map(as_written, self._window[:, self._place].tolist()))

    @cached_property
    def blame(self) -> list[tuple[int, float]]:
        """Up to three of (column, expected value), worst first."""
        return _blame(self._fields, self._window.take(self._fields.columns, 0), self._place)

    @np.errstate(over="ignore")
    def is_ordinary(self) -> bool:
        """Whether the reading differs from several others only by the sensor's rounding.

        The first three fields usually rule that out, which saves computing `blame`.
        """
        alike: Any = True
        steps = (_STEPS_ALIKE * self._fields.resolution[:3, 0]).tolist()
        for column, step in zip(self._fields.columns[:3].tolist(), steps, strict=True):
            row = self._window[column]
            alike = (np.abs(row - row.item(self._place)) <= step) & alike
            if 0 < np.count_nonzero(alike) <= _ORDINARY_PEERS:
                return False
        return not self.blame


@np.errstate(over="ignore")
def _blame(fields: FieldScales, values: Floats, place: int) -> list[tuple[int, float]]:
    """The 1 to 3 worst fields of a reading as (column, expected), or none if it is ordinary.

    `values` is the window, a row for each of `fields`, with NaN for a missing value. A field that
    the reading lacks is not blamed. A field's expected value is its median among the most similar
    readings.
    """
    own = values[:, place, None]
    gaps = values - own
    gaps *= 1.0 / fields.spread
    gaps *= gaps
    distances = np.add.reduce(gaps)
    if not distances.item(distances.argmax()) < _MAX_SQUARED_GAP:
        # One missing or wild value must not hide what the other fields have in common.
        distances = np.add.reduce(np.fmin(gaps, _MAX_SQUARED_GAP, gaps))
    distances[place] = np.inf
    count = min(_PEERS, len(distances) - 1)
    peers = values.take(distances.argpartition(count - 1)[:count], 1)
    alike = (np.abs(peers - own) <= _STEPS_ALIKE * fields.resolution) | np.isnan(own)
    if np.count_nonzero(np.logical_and.reduce(alike)) >= _ORDINARY_PEERS:
        return []
    peers.sort()
    found = []
    for field, (others, [value]) in enumerate(zip(peers.tolist(), own.tolist(), strict=True)):
        if value == value:
            while others and others[-1] != others[-1]:
                others.pop()
            expected = others[len(others) // 2] if others else fields.middle.item(field)
            found.append((abs(value - expected) / fields.spread.item(field), field, expected))
    found.sort(key=lambda item: -item[0])
    worst = [item for item in found[:3] if item[0] >= found[0][0] / 2]
    return [(fields.columns.item(field), as_written(expected)) for _, field, expected in worst]
