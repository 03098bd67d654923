"""A device's latest readings as they came, while its columns come and go.

Memory: (length + the open slide) × (columns + 1) floats.
"""

from array import array

import numpy as np

from agent.model.arrays import Floats


class Window:
    """`readings` and `waiting` have a row for each column, and a last one for the times."""

    def __init__(self, length: int, readings: Floats, waiting: Floats) -> None:
        self.length = length
        self.readings = readings
        self.width = len(readings) - 1
        self.open: int = waiting.shape[1]
        """How many readings the open slide holds."""
        # Appending to a plain array costs a fraction of writing into a NumPy one.
        self._waiting = array("d", waiting.T.tobytes())

    def waiting(self) -> Floats:
        return np.frombuffer(self._waiting.tobytes()).reshape(self.open, self.width + 1).T

    def add(self, values: list[float], time_s: float) -> int:
        """Add a reading to the open slide, and return that slide's size."""
        if len(values) > self.width:
            self._keep([*range(self.width), *[None] * (len(values) - self.width)])
        self._waiting.fromlist(values)
        self._waiting.append(time_s)
        self.open += 1
        return self.open

    def slide(self) -> None:
        expired = max(0, self.readings.shape[1] + self.open - self.length)
        self.readings = np.concatenate((self.readings[:, expired:], self.waiting()), 1)
        self._waiting = array("d")
        self.open = 0

    def drop(self, column: int) -> None:
        self._keep([kept for kept in range(self.width) if kept != column])

    def _keep(self, columns: list[int | None]) -> None:
        """None is a new column, which has no values yet."""

        def rearrange(rows: Floats) -> Floats:
            result = rows.take([-1 if c is None else c for c in columns] + [-1], 0)
            result[[place for place, c in enumerate(columns) if c is None]] = np.nan
            return result

        self._waiting = array("d", rearrange(self.waiting()).T.tobytes())
        self.readings = rearrange(self.readings)
        self.width = len(columns)
