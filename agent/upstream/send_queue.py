"""The order in which messages go upstream.

The queue merges the outbox's rows with *unstored* messages, which are never written to disk: the
status, the report, Home Assistant's retained messages, and replies to remote commands. The lowest
key goes first: the status, the report, incidents, the other unstored messages, digests and alerts.
Memory: the latest unsent retained message of each topic, MAX_REPLIES replies, and the keys that
were popped and not delivered.
"""

import heapq
from collections import deque
from itertools import count
from math import inf

from msgspec import Struct

from agent.config.delivery import report_topic
from agent.config.site import Site
from agent.mqtt.connection import Packet
from agent.mqtt.logins import retains
from agent.mqtt.topics import device_topic, status_topic
from agent.upstream.outbox import DIGESTS, LANE_SPAN, LANES, Outbox, OutboxRow

STATUS_KEY, REPORT_KEY = -1, 0
MAX_REPLIES = 32


class OutgoingMessage(Struct):
    key: int
    packet: Packet
    group: str
    """The topic or filter under which a refusal of this message is held and reported."""
    incident: str | None = None

    @property
    def size_bytes(self) -> int:
        """The size of the packet, with an allowance for MQTT's header."""
        return len(self.packet.topic.encode()) + len(self.packet.payload) + 10


class SendQueue:
    def __init__(self, site: Site, outbox: Outbox) -> None:
        self.site = site
        self.delivered = 0
        self.outbox = outbox
        self.report_refused_s = -inf
        """When the broker last refused a report."""
        self._read_to = {lane: lane for lane in LANES}
        """For each lane of the outbox, the key of the last row that was read."""
        self._exhausted_at = dict.fromkeys(LANES, -1)
        """For each lane, `outbox.released` when it last had no more rows. This saves a query."""
        self._ready: list[int] = []
        """A heap of the keys that were posted or put back."""
        self._unstored: dict[int, OutgoingMessage] = {}
        self._retained_keys: dict[str, int] = {}
        self._reply_keys: deque[int] = deque()
        self._keys_by_incident: dict[str, list[int]] = {}
        """The keys read for each incident, until the last of them is delivered."""
        # These keys sort after every incident and before every digest.
        self._new_keys = count(DIGESTS - LANE_SPAN // 2)

    @property
    def unstored(self) -> int:
        """How many unstored messages are still to be delivered."""
        return len(self._unstored)

    @property
    def status_topic(self) -> str:
        return status_topic(self.site)

    def post_status(self, payload: bytes) -> None:
        topic = self.status_topic
        self._post(OutgoingMessage(STATUS_KEY, Packet(topic, payload, retains(self.site)), topic))

    def post_report(self, level: str, payload: bytes) -> None:
        topic = report_topic(self.status_topic, level)
        self._post(OutgoingMessage(REPORT_KEY, Packet(topic, payload, retains(self.site)), topic))

    def drop_refused_report(self, now_s: float) -> None:
        self._unstored.pop(REPORT_KEY, None)
        self.report_refused_s = now_s

    def post_retained(self, topic: str, payload: bytes, group: str) -> None:
        """Queue a retained message. It replaces any unsent one on the same topic."""
        key = self._retained_keys.setdefault(topic, next(self._new_keys))
        self._post(OutgoingMessage(key, Packet(topic, payload, retains(self.site)), group))

    def post_reply(self, topic: str, payload: bytes) -> None:
        """Queue a reply to a remote command. Of unsent replies, the latest MAX_REPLIES are kept."""
        self._reply_keys.append(key := next(self._new_keys))
        self._post(OutgoingMessage(key, Packet(topic, payload), topic))
        if len(self._reply_keys) > MAX_REPLIES:
            self._unstored.pop(self._reply_keys.popleft(), None)

    def pop(self) -> OutgoingMessage | None:
        """The next message to send. The caller must mark it delivered or put it back, in time."""
        while True:
            first = self._ready[0] if self._ready else None
            if message := self._read_outbox(first):
                return message
            if first is None:
                return None
            if message := self.get(heapq.heappop(self._ready)):
                return message

    def get(self, key: int) -> OutgoingMessage | None:
        """The message with this key, or None if it has been delivered or dropped."""
        return self._unstored.get(key) or self._message(self.outbox.get(key))

    def prune(self) -> set[int]:
        """Forget the messages that the outbox has dropped. Returns the keys of all the others."""
        keys = self.outbox.all_keys() | self._unstored.keys()
        self._keys_by_incident = {
            incident: taken
            for incident, taken in self._keys_by_incident.items()
            if not keys.isdisjoint(taken)
        }
        return keys

    def put_back(self, *keys: int) -> None:
        for key in keys:
            heapq.heappush(self._ready, key)

    def earlier_key(self, message: OutgoingMessage) -> int | None:
        """The key of an earlier message of the same incident that is still to be delivered."""
        taken = self._keys_by_incident.get(message.incident or "", ())
        return next((key for key in taken if key < message.key and self.outbox.get(key)), None)

    def mark_delivered(self, message: OutgoingMessage) -> None:
        latest = self._unstored.get(message.key)
        if latest is None:
            self.delivered += self.outbox.remove(message.key)
            if self._keys_by_incident.get(message.incident or "", [0])[-1] == message.key:
                del self._keys_by_incident[message.incident or ""]
        elif latest is message:
            del self._unstored[message.key]
            self._retained_keys.pop(message.packet.topic, None)
        else:
            # A newer message took this key in the meantime, and is still to be sent.
            self.put_back(message.key)

    def _post(self, message: OutgoingMessage) -> None:
        if message.key not in self._unstored:
            self.put_back(message.key)
        self._unstored[message.key] = message

    def _read_outbox(self, before: int | None) -> OutgoingMessage | None:
        """The next outbox row that was never read, unless the key `before` is to go first."""
        released = self.outbox.released
        for lane, read_to in self._read_to.items():
            if before is not None and before <= read_to:
                break
            if self._exhausted_at[lane] != released:
                if message := self._message(self.outbox.next(read_to, lane + released)):
                    self._read_to[lane] = message.key
                    if message.incident is not None:
                        self._keys_by_incident.setdefault(message.incident, []).append(message.key)
                    return message
                self._exhausted_at[lane] = released
        return None

    def _message(self, row: OutboxRow | None) -> OutgoingMessage | None:
        if row is None:
            return None
        topic = device_topic(self.site, row.device, incident=row.incident is not None)
        return OutgoingMessage(row.key, Packet(topic, row.payload), topic, row.incident)
