"""A reading that has entered the top n."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from agent.detect.stare.blame import ORDINARY, STEPS_ALIKE, blame
from agent.detect.stare.survey import FieldScales
from agent.detect.stare.window import as_written
from agent.model.arrays import Floats


@dataclass
class Outlier:
    """It is explained only when asked, since a busy device's alerts are mostly just counted."""

    seq: int
    time_s: float
    score: float
    rank: int
    """From 1, at the time when it entered."""
    _fields: FieldScales = field(compare=False, repr=False)
    _window: Floats = field(compare=False, repr=False)
    _place: int
    _exact: list[float] | None = field(compare=False, repr=False)
    """Its values, if it came with the slide that has just closed."""

    @cached_property
    def values(self) -> list[float]:
        if self._exact is not None:
            return self._exact
        return list(map(as_written, self._window[:, self._place].tolist()))

    @cached_property
    def blame(self) -> list[tuple[int, float]]:
        """Up to three of (column, expected value), worst first."""
        return blame(self._fields, self._window.take(self._fields.columns, 0), self._place)

    @np.errstate(over="ignore")
    def is_ordinary(self) -> bool:
        """Whether it is only a rounding of other readings. A few fields usually rule that out."""
        alike: Any = True
        steps = (STEPS_ALIKE * self._fields.resolution[:3, 0]).tolist()
        for column, step in zip(self._fields.columns[:3].tolist(), steps, strict=True):
            row = self._window[column]
            alike = (np.abs(row - row.item(self._place)) <= step) & alike
            if 0 < np.count_nonzero(alike) <= ORDINARY:
                return False
        return not self.blame
