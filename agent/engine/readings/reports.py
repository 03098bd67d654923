"""One report that comes as several whole messages is one reading.

Zigbee2MQTT sends a device's whole state again as each attribute of a report comes in. A report
changes each field once at most, so a backlog of real readings is never merged.
"""

from math import inf

from agent.engine.readings.join import Joined


class Reports:
    """Memory: two readings. It is not stored."""

    def __init__(self) -> None:
        self.due_s = inf
        self._last: dict[str, float] = {}
        self._waiting: Joined | None = None
        self._changed: set[str] = set()

    def add(self, part: Joined, mono_s: float, settle_s: float) -> Joined | None:
        """The report before this message, if this one begins another."""
        changed = {name for name, value in part.values.items() if self._last.get(name) != value}
        waiting, self._last = self._waiting, part.values
        if (
            waiting
            and abs(part.time_s - waiting.time_s) < settle_s
            and changed.isdisjoint(self._changed)
        ):
            waiting.values = waiting.values | part.values
            self._changed |= changed
            return None
        self._waiting, self._changed, self.due_s = part, changed, mono_s + settle_s
        return waiting

    def close(self) -> Joined | None:
        waiting, self._waiting, self.due_s = self._waiting, None, inf
        return waiting
