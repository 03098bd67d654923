"""The time now, and pauses that grow."""

import random
import time

from agent.model.clocks import GatewayTime, MonotonicSeconds, UtcSeconds


def now() -> GatewayTime:
    return GatewayTime(MonotonicSeconds(time.monotonic()), UtcSeconds(time.time()))


class Backoff:
    """Pauses that double, with jitter so that a fleet does not retry in step."""

    def __init__(self, first_s: float, longest_s: float) -> None:
        self._first_s = self._next_s = first_s
        self._longest_s = longest_s

    def pause_s(self) -> float:
        pause_s = self._next_s
        self._next_s = min(2 * pause_s, self._longest_s)
        return pause_s * random.uniform(0.5, 1)

    def reset(self) -> None:
        self._next_s = self._first_s
