"""The one debounce: a change counts only when enough evidence for it has added up.

Evidence for the change raises a level, and evidence against it lowers the level, but not below 0.
A limit counts seconds outside its bounds, a sensor fault counts bad values, and a recovery counts
seconds without the fault.
"""

from math import inf

from msgspec import Struct

from agent.model.clocks import DeviceSeconds

ROUNDING_S = 1e-3
"""Times that differ by less than this are the same time, and differ only by rounding."""


class Debounce(Struct, gc=False):
    threshold: float = inf
    level: float = 0.0

    @property
    def is_reached(self) -> bool:
        return self.level >= self.threshold - ROUNDING_S

    def due_s(self, now_s: DeviceSeconds) -> DeviceSeconds:
        """When the threshold will be reached, if every second from now on counts towards it."""
        return now_s + self.threshold - self.level

    def count(self, evidence: float, ceiling: float = inf) -> None:
        """Add evidence for the change if it is positive, and against it if it is negative."""
        self.level = min(max(self.level + evidence, 0.0), ceiling)
