"""The queue from the local link's thread to the main thread.

Memory: MAX_MESSAGES and MAX_BYTES. A topic may hold no more than is still free, so one noisy
topic gets half of the inbox, two get a third each, and a quiet one always finds room.
"""

import threading
from collections import deque
from collections.abc import Sequence

from msgspec import Struct

from agent.adapters.clock import now
from agent.adapters.mqtt.client import Received
from agent.model.readings import Message, Stamp

MAX_MESSAGES = 20_000
MAX_BYTES = 8 << 20
BATCH_BYTES = 64 << 10
"""Small enough that the main loop soon turns to its other work."""

_LEAST_COST = MAX_BYTES // MAX_MESSAGES + 1
"""A message is charged at least this many bytes, which makes one limit of the two."""


class Batch(Struct):
    messages: list[Message]
    arrival: int
    """Every message up to this arrival number has now been taken or dropped."""
    horizon: Stamp
    """No message that is yet to be taken is older."""


class Inbox:
    def __init__(self) -> None:
        self.arrivals = 0
        self.dropped = 0
        self.dropped_topic = ""
        self.dropped_at = now()
        self._lock = threading.Lock()
        self._queue: deque[tuple[int, int, Message]] = deque()
        self._free_bytes = MAX_BYTES
        self._held_bytes: dict[str, int] = {}

    def __len__(self) -> int:
        return len(self._queue)

    @property
    def is_crowded(self) -> bool:
        return self._free_bytes < MAX_BYTES * 7 // 8

    def put(self, received: Sequence[Received]) -> int:
        """Queue each message or count it as dropped. Returns the first one's arrival number."""
        held_bytes = self._held_bytes
        with self._lock:
            stamp, first = now(), self.arrivals + 1
            for arrival, (topic, payload, retained, _) in enumerate(received, first):
                cost = max(len(topic) + len(payload), _LEAST_COST)
                held = held_bytes.get(topic, 0) + cost
                if held > self._free_bytes:
                    self.dropped_topic, self.dropped_at = topic, stamp
                    self.dropped += 1
                else:
                    held_bytes[topic] = held
                    self._free_bytes -= cost
                    self._queue.append((arrival, cost, Message(topic, payload, retained, stamp)))
            self.arrivals += len(received)
            return first

    def take(self) -> Batch:
        queue, held_bytes, messages, taken = self._queue, self._held_bytes, [], 0
        with self._lock:
            while queue and taken < BATCH_BYTES:
                _, cost, message = queue.popleft()
                messages.append(message)
                taken += cost
                if held := held_bytes.pop(message.topic) - cost:
                    held_bytes[message.topic] = held
            self._free_bytes += taken
            if queue:
                arrival, _, oldest = queue[0]
                return Batch(messages, arrival - 1, oldest.stamp)
            return Batch(messages, self.arrivals, now())
