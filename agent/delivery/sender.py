"""Hands mail to the upstream link, and takes it out of the outbox only on a good PUBACK.

Some brokers refuse a message by hanging up. So what was unanswered when a connection ended is sent
again alone, and a message that twice ends a connection by itself counts as refused.
Memory: the connection's window of letters.
"""

from math import inf

from msgspec import Struct

from agent.delivery.refusals import Refusals
from agent.delivery.send_queue import STATUS, OutgoingMessage, SendQueue
from agent.mqtt.connection import Connection, Packet
from agent.mqtt.failures import LinkError
from agent.mqtt.link import Link

ANSWER_S = 20.0
"""Or the keepalive, if that is shorter."""
STRIKES = 3
MAX_LOOKS = 1000
"""For a refused message that is still in the outbox, and is the next of its incident."""


class _Flight(Struct):
    letter: OutgoingMessage
    sent_s: float
    is_retry: bool
    alone: bool


class UpstreamSender:
    def __init__(self, send_queue: SendQueue, link: Link) -> None:
        self.refusals = Refusals()
        self.due_s = inf
        self._send_queue = send_queue
        self._link = link
        self._connection: Connection | None = None
        self._proven = False
        """This connection has answered, so its end may be a message's doing."""
        self._doubtful = False
        """A message was blamed on a connection that never answered, which may have been broken."""
        self._flights: dict[Packet, _Flight] = {}
        self._strikes: dict[int, int] = {}
        self._paced_s = -inf

    @property
    def connection(self) -> Connection | None:
        return self._connection

    @property
    def is_busy(self) -> bool:
        return bool(self._flights)

    def collect(self, now_s: float) -> None:
        """Take the broker's answers, and follow the link to its next connection."""
        connection, latest = self._connection, self._link.connection
        while connection is not None and connection.answers:
            packet, refusal = connection.answers.popleft()
            if self._doubtful:
                self.refusals.hurry()
            self._proven, self._doubtful = True, False
            if packet in self._flights:
                self._settle(self._land(packet), refusal, now_s)
        if latest is not connection:
            for packet in list(self._flights):
                self._take_back(self._land(packet), now_s)
            self._connection, self._proven = latest, False

    def send(self, now_s: float) -> None:
        connection, self.due_s = self._connection, inf
        if connection is None or connection.ended is not None:
            return
        if self.refusals.held > 2 * (self._send_queue.outbox.queued + self._send_queue.notices):
            self.refusals.keep_only(self._send_queue.all_keys())
        sent = len(self._flights)
        while self._has_room(connection, now_s) and self._send_one(connection, now_s):
            pass
        if len(self._flights) > sent:
            self._link.wake()
        if not self._flights:
            if self._paced_s > now_s:
                self.due_s = self._paced_s
            elif self.refusals.due_s > now_s:
                self.due_s = self.refusals.due_s
            return
        answer_s = min(ANSWER_S, connection.login.broker.keepalive)
        late_s = next(iter(self._flights.values())).sent_s + answer_s
        if late_s <= now_s:
            text = f"the broker acknowledged no message within {answer_s:g} s"
            connection.ended = LinkError("connection", text)
            self._link.wake()
        else:
            self.due_s = min(late_s, self._paced_s if self._paced_s > now_s else inf)

    def retry_now(self) -> None:
        self._send_queue.put_back(*self.refusals.release())

    def _has_room(self, connection: Connection, now_s: float) -> bool:
        flights = self._flights
        alone = any(flight.alone for flight in flights.values())
        return len(flights) < connection.window and not alone and self._paced_s <= now_s

    def _send_one(self, connection: Connection, now_s: float) -> bool:
        """False when nothing more can go for now."""
        send_queue = self._send_queue
        if self.refusals.due_s <= now_s and self._may_be_blamed():
            return not self._flights and self._retry(connection, now_s)
        if (letter := send_queue.take()) is None:
            return False
        earlier, is_suspect = send_queue.earlier(letter), letter.key in self._strikes
        if earlier in send_queue.outbox.lent or (
            self._flights and (is_suspect or not self._proven)
        ):
            send_queue.put_back(letter.key)
            return False
        if earlier is not None or self.refusals.foresees(letter.group, letter.size_bytes):
            self._strikes.pop(letter.key, None)
            self.refusals.hold(letter.group, letter.key)
        else:
            self._launch(connection, _Flight(letter, now_s, False, is_suspect))
        return True

    def _retry(self, connection: Connection, now_s: float) -> bool:
        for _ in range(MAX_LOOKS):
            if (held := self.refusals.next()) is None:
                return True
            if letter := self._send_queue.get(held[1]):
                if self._send_queue.earlier(letter) is None:
                    self._launch(connection, _Flight(letter, now_s, True, True))
                    return True
                self.refusals.hold(*held)
        self.refusals.pause(now_s)
        return True

    def _launch(self, connection: Connection, flight: _Flight) -> None:
        letter, limit = flight.letter, connection.max_packet_bytes
        if letter.size_bytes > limit:
            reason = f"too large for its limit of {limit} bytes; raise that limit"
            self._settle(flight, reason, flight.sent_s)
            return
        self._flights[letter.packet] = flight
        self._send_queue.outbox.lent.add(letter.key)
        connection.outgoing.append(letter.packet)
        if (upstream := self._send_queue.site.upstream) and upstream.max_per_second:
            self._paced_s = flight.sent_s + 1 / upstream.max_per_second

    def _land(self, packet: Packet) -> _Flight:
        flight = self._flights.pop(packet)
        self._send_queue.outbox.lent.discard(flight.letter.key)
        return flight

    def _settle(
        self, flight: _Flight, refusal: str | None, now_s: float, *, costly: bool = False
    ) -> None:
        letter = flight.letter
        self._strikes.pop(letter.key, None)
        if refusal is not None:
            self.refusals.refuse(letter.group, letter.key, letter.size_bytes, refusal)
            self.refusals.pause(now_s, costly=costly)
            return
        self._send_queue.remove(letter)
        if flight.is_retry:
            self._send_queue.put_back(*self.refusals.release(letter.group))

    def _take_back(self, flight: _Flight, now_s: float) -> None:
        key = flight.letter.key
        strikes = self._strikes.get(key, 0)
        if not strikes or key == STATUS or self._may_be_blamed():
            strikes += 1
        if flight.is_retry or strikes >= STRIKES:
            reason = "it hangs up or does not answer; check its ACL and its limit on size"
            self._settle(flight, reason, now_s, costly=self._proven)
            self._doubtful = not self._proven
        else:
            self._strikes[key] = strikes
            self._send_queue.put_back(key)
        if flight.alone and self._proven:
            self._link.hurry()

    def _may_be_blamed(self) -> bool:
        """The status goes first and shows that a connection works, unless it is refused itself."""
        return self._proven or self.refusals.foresees(self._send_queue.status_topic, 1 << 30)
