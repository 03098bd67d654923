"""When each device next needs attention."""

import heapq

from agent.model.clocks import NEVER, MonotonicSeconds


class Deadlines:
    """The earliest wake-up of each name. Memory: a few entries a name.

    A deadline that has moved later is not touched: its owner wakes early, finds nothing to do and
    asks again. So a steady stream of readings costs one comparison each.
    """

    def __init__(self) -> None:
        self._due_s: dict[str, MonotonicSeconds] = {}
        self._heap: list[tuple[MonotonicSeconds, str]] = []
        self.next_s: MonotonicSeconds = NEVER
        """Nothing is due before this."""

    def wake_by(self, name: str, due_s: MonotonicSeconds) -> None:
        """Make sure that this name is woken at `due_s` or earlier."""
        if due_s >= self._due_s.get(name, NEVER):
            return
        self._due_s[name] = due_s
        self.next_s = min(self.next_s, due_s)
        heapq.heappush(self._heap, (due_s, name))
        if len(self._heap) > 2 * len(self._due_s) + 16:
            self._heap = sorted((due_s, name) for name, due_s in self._due_s.items())

    def cancel(self, name: str) -> None:
        self._due_s.pop(name, None)

    def pop(self, now_s: MonotonicSeconds) -> tuple[MonotonicSeconds, str] | None:
        """Remove and return the earliest wake-up that is due, if any. Ties go by name."""
        while self._heap and self._heap[0][0] <= now_s:
            due_s, name = heapq.heappop(self._heap)
            if self._due_s.get(name) == due_s:
                del self._due_s[name]
                return due_s, name
        self.next_s = self._heap[0][0] if self._heap else NEVER
        return None
