"""A reading that has entered the top n."""

import dataclasses
from functools import cached_property
from typing import Any

import numpy as np

from agent.detect.stare.survey import FieldScales
from agent.detect.stare.window import as_written
from agent.model.arrays import Floats

_MAX_SQUARED_GAP = 1e10
_PEERS = 11
_STEPS_ALIKE = 1.5
_ORDINARY_PEERS = 5
"""A reading with this many others within one step of the sensor is only a rounding of them."""


@dataclasses.dataclass
class Outlier:
    """It is explained only when asked, since a busy device's alerts are mostly just counted."""

    seq: int
    time_s: float
    score: float
    rank: int
    """From 1, at the time when it entered."""
    _fields: FieldScales = dataclasses.field(compare=False, repr=False)
    _window: Floats = dataclasses.field(compare=False, repr=False)
    _place: int
    _exact: list[float] | None = dataclasses.field(compare=False, repr=False)
    """Its values, if it came with the slide that has just closed."""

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
        """Whether it is only a rounding of other readings. A few fields usually rule that out."""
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

    `values` is the window, a row for each of `fields`, with NaN for what was not fresh. Only fresh
    fields are blamed. What is expected of a field is its median among the most similar readings.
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
