"""Rows that share a time, and the column that tells them apart: it names their device."""

import re
from collections.abc import Sequence
from operator import itemgetter

from agent.replay.cells import Cells

_NUMBERED = re.compile(r"\d+(?: ?[^\W\d]+)?")
_MAX_TIMES = 200
_MAX_CELLS = 200_000


class Clashes:
    """Keeps the rows of a file's first 200 times, wherever they are, up to 200,000 cells."""

    def __init__(self, time_columns: Sequence[int]) -> None:
        self._time_columns = time_columns
        self._time_of = itemgetter(*time_columns)
        self._times: set[object] = set()
        self._rows: list[Cells] = []

    def survey(self, rows: Sequence[Cells]) -> None:
        for cells in rows:
            time = self._time_of(cells)
            if len(self._times) < _MAX_TIMES:
                self._times.add(time)
            if time in self._times and len(self._rows) * len(cells) < _MAX_CELLS:
                self._rows.append(cells)

    def told_apart_by(self, known: list[int], candidates: list[int], strict: bool) -> int | None:
        """Where most rows agree with another in their time and in the `known` columns.

        With `strict`, where any do, since the file's program never repeats a time in a series.
        """
        rows, columns = len(self._rows), [*self._time_columns, *known]
        if self._different(*columns) > (rows - 1 if strict else 0.6 * rows):
            return None
        for column in candidates:
            few = self._different(column) <= rows / 2
            if few and self._different(column, *columns) >= (rows if strict else 0.98 * rows):
                return column
        return None

    def numbers_devices(self, known: list[int], column: int) -> bool:
        """Whether the same few whole numbers come at each time, as devices' numbers do."""
        labels = {cells[column].strip() for cells in self._rows}
        times = self._different(*self._time_columns, *known)
        return all(map(_NUMBERED.fullmatch, labels)) and len(labels) * times <= 1.2 * len(
            self._rows
        )

    def _different(self, *columns: int) -> int:
        return len(set(map(itemgetter(*columns), self._rows)))
