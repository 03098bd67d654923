"""The queue from the local link's thread to the main thread.

Memory: MAX_MESSAGES and MAX_BYTES. A topic may hold no more than is still free, so one noisy
topic gets half of the inbox, two get a third each, and a quiet one always finds room.
"""

import threading
from collections import deque
from collections.abc import Sequence

from msgspec import Struct

from agent.model.readings import Message, Stamp
from agent.mqtt.client import Received
from agent.system.clock import now

MAX_MESSAGES = 20_000
MAX_BYTES = 8 << 20
BATCH_BYTES = 64 << 10

_LEAST_COST = MAX_BYTES // MAX_MESSAGES + 1
"""A message is charged at least this many bytes, which makes one limit of the two."""


class _Share(Struct, gc=False):
    topic: str
    """One copy for all of its messages."""
    held_bytes: int = 0


class Inbox:
    def __init__(self) -> None:
        self.arrivals = 0
        """The messages queued so far."""
        self.dropped = 0
        self.dropped_topic = ""
        self.dropped_at = now()
        self._lock = threading.Lock()
        self._queue: deque[Message] = deque()
        self._free_bytes = MAX_BYTES
        self._shares: dict[str, _Share] = {}

    def __len__(self) -> int:
        return len(self._queue)

    @property
    def is_crowded(self) -> bool:
        return self._free_bytes < MAX_BYTES * 7 // 8

    def put(self, received: Sequence[Received]) -> list[tuple[int, int]]:
        """Queue each message, or count it as dropped.

        For each one that needs an acknowledgement, returns the arrival that must be handled first,
        and its id.
        """
        shares, owed = self._shares, []
        with self._lock:
            stamp = now()
            for topic, payload, retained, mid in received:
                cost = max(len(topic) + len(payload), _LEAST_COST)
                share = shares.get(topic) or _Share(topic)
                if share.held_bytes + cost > self._free_bytes:
                    self.dropped_topic, self.dropped_at = topic, stamp
                    self.dropped += 1
                else:
                    shares[topic] = share
                    share.held_bytes += cost
                    self._free_bytes -= cost
                    self.arrivals += 1
                    self._queue.append(Message(share.topic, payload, retained, stamp))
                if mid:
                    owed.append((self.arrivals, mid))
        return owed

    def take(self, batch: deque[Message]) -> Stamp:
        """Move the oldest messages to `batch`. Returns a time that no later one comes before."""
        queue, shares, taken = self._queue, self._shares, 0
        with self._lock:
            while queue and taken < BATCH_BYTES:
                batch.append(message := queue.popleft())
                cost = max(len(message.topic) + len(message.payload), _LEAST_COST)
                taken += cost
                share = shares[message.topic]
                share.held_bytes -= cost
                if not share.held_bytes:
                    del shares[message.topic]
            self._free_bytes += taken
            return queue[0].stamp if queue else now()
