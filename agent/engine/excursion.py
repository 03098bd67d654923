"""What is known of a fault before it has lasted long enough to be an incident."""

from math import inf
from typing import Literal

from msgspec import Struct

from agent.config.detection import Bounds
from agent.model.clocks import DeviceTime

Side = Literal[-1, 0, 1]
"""Where a value lies: 1 is too high, -1 too low, and 0 neither."""


class Excursion(Struct, frozen=True, gc=False):
    """When a value first went wrong, and its extremes since. An incident starts from these."""

    since: DeviceTime
    lowest: float = inf
    highest: float = -inf

    def including(self, value: float) -> "Excursion":
        if self.lowest <= value <= self.highest:
            return self
        return Excursion(self.since, min(self.lowest, value), max(self.highest, value))

    def peak(self, side: Side) -> float | None:
        """The worst value on this side, or None if there is no side or has been no value."""
        if not side or self.lowest > self.highest:
            return None
        return self.highest if side > 0 else self.lowest


def side_of(value: float, bounds: Bounds) -> Side:
    if bounds.max is not None and value > bounds.max:
        return 1
    return -1 if bounds.min is not None and value < bounds.min else 0
