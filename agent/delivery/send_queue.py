"""What is to be sent upstream next: the outbox's rows, and retained notices.

The lowest key goes first: the status, then incidents, other notices, digests and alerts.
Memory: the latest unsent notice of each topic, and the keys that were put back.
"""

import heapq
from collections import deque
from itertools import count

from msgspec import Struct

from agent.config.site import Site
from agent.mqtt.connection import Packet
from agent.mqtt.logins import retains
from agent.render.topics import device_topic, status_topic
from agent.storage.outbox import DIGESTS, LANE_SPAN, LANES, Outbox

STATUS = 0
MAX_REPLIES = 32


class OutgoingMessage(Struct):
    key: int
    packet: Packet
    group: str
    """The topic that stands for it when it is refused."""
    incident: str | None = None

    @property
    def size_bytes(self) -> int:
        """With the most that MQTT adds to it."""
        return len(self.packet.topic.encode()) + len(self.packet.payload) + 10


class SendQueue:
    def __init__(self, site: Site, outbox: Outbox) -> None:
        self.site = site
        self.delivered = 0
        self.outbox = outbox
        self._read_to = {lane: lane for lane in LANES}
        self._exhausted_at = dict.fromkeys(LANES, -1)
        self._ready: list[int] = []
        self._notices: dict[int, OutgoingMessage] = {}
        self._notice_keys: dict[str, int] = {}
        self._reply_keys: deque[int] = deque()
        self._new_keys = count(DIGESTS - LANE_SPAN // 2)

    @property
    def notices(self) -> int:
        return len(self._notices)

    @property
    def status_topic(self) -> str:
        return status_topic(self.site)

    def post_status(self, payload: bytes) -> None:
        topic = self.status_topic
        self._post(OutgoingMessage(STATUS, Packet(topic, payload, retains(self.site)), topic))

    def post_notice(self, topic: str, payload: bytes, group: str) -> None:
        """It replaces any unsent notice on that topic."""
        key = self._notice_keys.setdefault(topic, next(self._new_keys))
        self._post(OutgoingMessage(key, Packet(topic, payload, retains(self.site)), group))

    def post_reply(self, topic: str, payload: bytes) -> None:
        """Not retained, and not stored. Past MAX_REPLIES unsent ones, the oldest is given up."""
        self._reply_keys.append(key := next(self._new_keys))
        self._post(OutgoingMessage(key, Packet(topic, payload), topic))
        if len(self._reply_keys) > MAX_REPLIES:
            self._notices.pop(self._reply_keys.popleft(), None)

    def take(self) -> OutgoingMessage | None:
        """The first letter. It is the caller's until it is delivered or put back."""
        while True:
            first = self._ready[0] if self._ready else None
            if letter := self._unread(first):
                return letter
            if first is None:
                return None
            if letter := self.get(heapq.heappop(self._ready)):
                return letter

    def get(self, key: int) -> OutgoingMessage | None:
        """None if the outbox has given it up."""
        return self._notices.get(key) or self._row(key - 1, key)

    def all_keys(self) -> set[int]:
        return self.outbox.all_keys() | self._notices.keys()

    def put_back(self, *keys: int) -> None:
        for key in keys:
            heapq.heappush(self._ready, key)

    def earlier(self, letter: OutgoingMessage) -> int | None:
        """The key of a message of the same incident, which must be delivered first."""
        first = self.outbox.first_of(letter.incident) if letter.incident else None
        return None if first == letter.key else first

    def remove(self, letter: OutgoingMessage) -> None:
        latest = self._notices.get(letter.key)
        if latest is None:
            self.delivered += self.outbox.remove(letter.key)
        elif latest is letter:
            del self._notices[letter.key]
            self._notice_keys.pop(letter.packet.topic, None)
        else:
            self.put_back(letter.key)

    def _post(self, letter: OutgoingMessage) -> None:
        if letter.key not in self._notices:
            self.put_back(letter.key)
        self._notices[letter.key] = letter

    def _unread(self, before: int | None) -> OutgoingMessage | None:
        released = self.outbox.released
        for lane, read_to in self._read_to.items():
            if before is not None and before <= read_to:
                break
            if self._exhausted_at[lane] != released:
                if letter := self._row(read_to, lane + released):
                    self._read_to[lane] = letter.key
                    return letter
                self._exhausted_at[lane] = released
        return None

    def _row(self, after: int, up_to: int) -> OutgoingMessage | None:
        if (entry := self.outbox.next(after, up_to)) is None:
            return None
        topic = device_topic(self.site, entry.device, incident=entry.incident is not None)
        return OutgoingMessage(entry.key, Packet(topic, entry.payload), topic, entry.incident)
