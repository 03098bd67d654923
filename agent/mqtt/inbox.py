"""The queue of incoming messages, from the local link's thread to the main thread.

A QoS 1 message is never dropped: when such messages fill their part of the inbox, the link stops
reading, and the broker holds the rest. A broker does not hold QoS 0 messages, so the noisiest
topics lose their excess here. A topic may hold no more bytes than are still free: one noisy topic
gets half of the room, and a quiet one still finds some.
Memory: MAX_BYTES at QoS 0, and MAX_QOS_1_BYTES plus one read at QoS 1.
"""

import threading
from collections import deque
from collections.abc import Sequence

from msgspec import Struct

from agent.model.clocks import GatewayTime
from agent.model.readings import Message
from agent.mqtt.client import REDELIVERED, Received
from agent.system.clock import now

MAX_MESSAGES = 20_000
MAX_BYTES = 8 << 20
MAX_QOS_1_BYTES = 10 << 20
"""Room for 25,000 small messages, since Mosquitto loses messages if the link stops reading. After a
lost connection the broker delivers them all again, so daemon/redelivery.py must keep more receipts
than that."""
BATCH_BYTES = 64 << 10

_LEAST_COST = MAX_BYTES // MAX_MESSAGES + 1
"""A message counts as at least this many bytes, so that MAX_BYTES also enforces MAX_MESSAGES."""


class Session(Struct, frozen=True, gc=False):
    """One connection to the local broker."""

    resumed: bool
    """True if the broker has kept its queue and its packet ids from the connection before."""
    began_s: float


class Arrival(Message, frozen=True, gc=False):
    """A message, with what is needed to recognise a redelivery of it."""

    session: Session
    packet_id: int
    """MQTT's packet id, or 0 for a message at QoS 0."""
    redelivered: bool
    """MQTT's DUP flag: the broker says that this is a redelivery."""


class _TopicShare(Struct, gc=False):
    """The room that one topic's QoS 0 messages take up in the inbox."""

    topic: str
    """The topic's messages all share this one string, to save memory."""
    held_bytes: int = 0


class Inbox:
    def __init__(self) -> None:
        self.arrivals = 0
        """How many messages were queued so far. A message's place in this count is its number."""
        self.dropped = 0
        """How many QoS 0 messages were dropped. The next two describe the latest of them."""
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
        """True if QoS 1 messages fill their part of the inbox, so the link must stop reading."""
        return self._qos_1_bytes > MAX_QOS_1_BYTES

    def put(self, received: Sequence[Received], session: Session) -> list[tuple[int, int]]:
        """Queue messages. Returns each QoS 1 one's arrival number, and its id as it was given."""
        shares, to_acknowledge = self._shares, []
        with self._lock:
            stamp = now()
            for topic, payload, retained, delivery in received:
                cost = max(len(topic) + len(payload), _LEAST_COST)
                if packet_id := delivery & ~REDELIVERED:
                    self._qos_1_bytes += cost
                    to_acknowledge.append((self.arrivals + 1, delivery))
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

    def pop_batch(self, batch: deque[Arrival]) -> GatewayTime:
        """Move about BATCH_BYTES of the oldest messages to `batch`.

        Returns the earliest arrival time that a message after these can have.
        """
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
