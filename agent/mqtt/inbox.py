"""The queue from the local link's thread to the main thread.

A QoS 1 message is never dropped: when they fill their room, the link stops reading, and the broker
holds the rest. QoS 0 messages cannot wait there, so the noisiest topics lose their excess. A topic
may hold no more than is still free: one noisy topic gets half, and a quiet one always finds room.
Memory: MAX_BYTES at QoS 0, and half of that and one read at QoS 1.
"""

import threading
from collections import deque
from collections.abc import Sequence

from msgspec import Struct

from agent.model.readings import GatewayTime, Message
from agent.mqtt.client import REDELIVERED, Received
from agent.system.clock import now

MAX_MESSAGES = 20_000
MAX_BYTES = 8 << 20
BATCH_BYTES = 64 << 10

_LEAST_COST = MAX_BYTES // MAX_MESSAGES + 1
"""A message is charged at least this many bytes, which makes one limit of the two."""


class Session(Struct, frozen=True, gc=False):
    """One connection to the local broker."""

    resumed: bool
    """The broker has kept its queue and its packet ids from the connection before."""
    began_s: float


class Arrival(Message, frozen=True, gc=False):
    session: Session
    packet_id: int
    """0 at QoS 0."""
    duplicate: bool
    """The broker says that it has sent this before."""


class _TopicShare(Struct, gc=False):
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
        self._queue: deque[Arrival] = deque()
        self._free_bytes = MAX_BYTES
        self._qos_1_bytes = 0
        self._shares: dict[str, _TopicShare] = {}

    def __len__(self) -> int:
        return len(self._queue)

    @property
    def is_full(self) -> bool:
        """Of QoS 1 messages."""
        return self._qos_1_bytes > MAX_BYTES // 2

    def put(self, received: Sequence[Received], session: Session) -> list[tuple[int, int]]:
        """Returns the arrival number and the packet id of each one that must be acknowledged."""
        shares, to_acknowledge = self._shares, []
        with self._lock:
            stamp = now()
            for topic, payload, retained, delivery in received:
                cost = max(len(topic) + len(payload), _LEAST_COST)
                if packet_id := delivery & ~REDELIVERED:
                    self._qos_1_bytes += cost
                    to_acknowledge.append((self.arrivals + 1, packet_id))
                else:
                    share = shares.get(topic) or _TopicShare(topic)
                    if share.held_bytes + cost > self._free_bytes:
                        self.dropped_topic, self.dropped_at = topic, stamp
                        self.dropped += 1
                        continue
                    shares[topic := share.topic] = share
                    share.held_bytes += cost
                    self._free_bytes -= cost
                self.arrivals += 1
                redelivered = delivery > REDELIVERED
                self._queue.append(
                    Arrival(topic, payload, retained, stamp, session, packet_id, redelivered)
                )
        return to_acknowledge

    def take(self, batch: deque[Arrival]) -> GatewayTime:
        """Move the oldest messages to `batch`. Returns a time that no later one comes before."""
        queue, shares, taken = self._queue, self._shares, 0
        with self._lock:
            while queue and taken < BATCH_BYTES:
                batch.append(arrival := queue.popleft())
                cost = max(len(arrival.topic) + len(arrival.payload), _LEAST_COST)
                taken += cost
                if arrival.packet_id:
                    self._qos_1_bytes -= cost
                    continue
                self._free_bytes += cost
                share = shares[arrival.topic]
                share.held_bytes -= cost
                if not share.held_bytes:
                    del shares[arrival.topic]
            return queue[0].stamp if queue else now()
