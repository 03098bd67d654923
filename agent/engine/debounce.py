"""The one debounce: a change counts only when enough evidence for it has added up.

Evidence for the change raises a level, and evidence against it lowers the level, but not below 0.
A limit counts seconds outside its bounds, a sensor fault counts bad values, and a recovery counts
seconds without the fault.
"""

from math import inf

from msgspec import Struct

from agent.model.clocks import DeviceSeconds, UtcSeconds

ROUNDING_S = 1e-3
"""Times that differ by less than this are the same time, and differ only by rounding."""


class Debounce(Struct, gc=False):
    at_s: DeviceSeconds
    """The time up to which `count_time` has counted. Before its first call, the starting time."""
    threshold: float = inf
    level: float = 0.0
    since_s: UtcSeconds | None = None
    """When the evidence for the change began, or None if there is none."""

    @property
    def is_reached(self) -> bool:
        return self.level >= self.threshold - ROUNDING_S

    @property
    def due_s(self) -> DeviceSeconds:
        """When the threshold will be reached, if every second from `at_s` on counts towards it."""
        return self.at_s + self.threshold - self.level

    def count(self, evidence: float, ceiling: float = inf) -> None:
        """Add evidence for the change if it is positive, and against it if it is negative."""
        self.level = min(max(self.level + evidence, 0.0), ceiling)

    def count_time(self, until_s: DeviceSeconds, weight: float) -> float:
        """Count each second from `at_s` to `until_s` with this weight. Returns those seconds."""
        passed_s = max(until_s - self.at_s, 0.0)
        self.at_s = max(until_s, self.at_s)
        self.count(weight * passed_s)
        if weight < 0 and not self.level:
            self.since_s = None
        return passed_s

    def reset(self) -> None:
        self.threshold, self.level, self.since_s = inf, 0.0, None
