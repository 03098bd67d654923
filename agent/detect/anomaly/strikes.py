"""A wild value that does not last is a glitch: it is neither evidence nor learned.

Memory: a count for each channel that is wild now.
"""

import numpy as np
from msgspec import Struct

from agent.model.arrays import Bools

_CONFIRM_READINGS = 3


class Strikes(Struct):
    counts: dict[int, int] = {}
    """For each channel, its wild values in a row."""
    since_s: float = 0.0

    @property
    def confirmed(self) -> bool:
        return max(self.counts.values(), default=0) >= _CONFIRM_READINGS

    def hold_back(self, wild: Bools, gaps: Bools | None, time_s: float) -> bool:
        """Count a reading. Returns whether it may yet turn out to be a glitch."""
        missing = [] if gaps is None else np.flatnonzero(gaps).tolist()
        struck = [channel for channel in np.flatnonzero(wild).tolist() if channel not in missing]
        if not self.counts:
            self.since_s = time_s
        waiting = {channel: count for channel, count in self.counts.items() if channel in missing}
        self.counts = waiting | {channel: self.counts.get(channel, 0) + 1 for channel in struck}
        return bool(struck) and not self.confirmed
