"""Hands messages to the upstream link, and takes it out of the outbox only on a good PUBACK.

Some brokers refuse a message by hanging up. So what was unanswered when a connection ended is sent
again alone, and a message that twice ends a connection by itself counts as refused.
Memory: the connection's window of messages.

Messages that the broker refused. They wait aside, and are tried again one at a time.

Memory: one number for each such message, and at most as many again that the outbox has given up.
"""

import logging
from collections.abc import Container
from math import inf

from msgspec import Struct

from agent.mqtt.connection import Connection, LinkError, Packet
from agent.mqtt.link import Link
from agent.system.clock import Backoff
from agent.system.log import sparingly
from agent.upstream.send_queue import STATUS_KEY, OutgoingMessage, SendQueue

ANSWER_S = 20.0
"""Or the keepalive, if that is shorter."""
MAX_UNANSWERED = 3
"""A message counts as refused when so many connections have ended on it."""
MAX_SEARCHED = 1000
"""Held messages that one turn searches for one that can be sent."""

FIRST_PAUSE_S = 1.0
LONGEST_PAUSE_S = 60.0
COSTLY_FACTOR = 10
"""A try that costs a working connection is made this much more rarely."""


class _InFlight(Struct):
    message: OutgoingMessage
    sent_s: float
    is_retry: bool
    alone: bool
    """Nothing else is sent until it is answered, so that a hang-up can be laid to it."""


class UpstreamSender:
    def __init__(self, send_queue: SendQueue, link: Link) -> None:
        self.refusals = Refusals()
        self.due_s = inf
        self._send_queue = send_queue
        self._link = link
        self._connection: Connection | None = None
        self._has_answered = False
        """This connection has answered, so a message may be the cause if it ends."""
        self._blame_is_unsure = False
        """A message was blamed on a connection that never answered, which may have been broken."""
        self._in_flight: dict[Packet, _InFlight] = {}
        self._unanswered: dict[int, int] = {}
        """By key, the connections that ended before its PUBACK."""
        self._paced_s = -inf

    @property
    def connection(self) -> Connection | None:
        return self._connection

    @property
    def is_busy(self) -> bool:
        return bool(self._in_flight)

    def collect(self, now_s: float) -> None:
        """Take the broker's answers, and follow the link to its next connection."""
        connection, latest = self._connection, self._link.connection
        while connection is not None and connection.answers:
            packet, refusal = connection.answers.popleft()
            if self._blame_is_unsure:
                self.refusals.reset_backoff()
            self._has_answered, self._blame_is_unsure = True, False
            if packet in self._in_flight:
                self._apply_answer(self._pop(packet), refusal, now_s)
        if latest is not connection:
            for packet in list(self._in_flight):
                self._handle_unanswered(self._pop(packet), now_s)
            self._connection, self._has_answered = latest, False

    def send(self, now_s: float) -> None:
        connection, self.due_s = self._connection, inf
        if connection is None or connection.ended is not None:
            return
        if self.refusals.held > 2 * (self._send_queue.outbox.queued + self._send_queue.unstored):
            self.refusals.keep_only(self._send_queue.prune())
        before = len(self._in_flight)
        while self._has_room(connection, now_s) and self._send_one(connection, now_s):
            pass
        if len(self._in_flight) > before:
            self._link.wake()
        if not self._in_flight:
            if self._paced_s > now_s:
                self.due_s = self._paced_s
            elif self.refusals.due_s > now_s:
                self.due_s = self.refusals.due_s
            return
        answer_s = min(ANSWER_S, connection.login.broker.keepalive)
        late_s = next(iter(self._in_flight.values())).sent_s + answer_s
        if late_s <= now_s:
            text = f"the broker acknowledged no message within {answer_s:g} s"
            connection.ended = LinkError("connection", text)
            self._link.wake()
        else:
            self.due_s = min(late_s, self._paced_s if self._paced_s > now_s else inf)

    def retry_now(self) -> None:
        self._send_queue.put_back(*self.refusals.release())

    def _has_room(self, connection: Connection, now_s: float) -> bool:
        in_flight = self._in_flight
        alone = any(sent.alone for sent in in_flight.values())
        return len(in_flight) < connection.max_in_flight and not alone and self._paced_s <= now_s

    def _send_one(self, connection: Connection, now_s: float) -> bool:
        """False when nothing more can go for now."""
        send_queue = self._send_queue
        if self.refusals.due_s <= now_s and self._may_be_blamed():
            return not self._in_flight and self._retry(connection, now_s)
        if (message := send_queue.pop()) is None:
            return False
        earlier, is_suspect = send_queue.earlier_key(message), message.key in self._unanswered
        if earlier in send_queue.outbox.in_flight or (
            self._in_flight and (is_suspect or not self._has_answered)
        ):
            send_queue.put_back(message.key)
            return False
        if earlier is not None or self.refusals.would_refuse(message.group, message.size_bytes):
            self._unanswered.pop(message.key, None)
            self.refusals.hold(message.group, message.key)
        else:
            self._publish(connection, _InFlight(message, now_s, False, is_suspect))
        return True

    def _retry(self, connection: Connection, now_s: float) -> bool:
        for _ in range(MAX_SEARCHED):
            if (held := self.refusals.pop_next()) is None:
                return True
            if message := self._send_queue.get(held[1]):
                if self._send_queue.earlier_key(message) is None:
                    self._publish(connection, _InFlight(message, now_s, True, True))
                    return True
                self.refusals.hold(*held)
        self.refusals.pause(now_s)
        return True

    def _publish(self, connection: Connection, sent: _InFlight) -> None:
        message, max_bytes = sent.message, connection.max_packet_bytes
        if message.size_bytes > max_bytes:
            reason = f"too large for its limit of {max_bytes} bytes; raise that limit"
            self._apply_answer(sent, reason, sent.sent_s)
            return
        self._in_flight[message.packet] = sent
        self._send_queue.outbox.in_flight.add(message.key)
        connection.outgoing.append(message.packet)
        if (upstream := self._send_queue.site.upstream) and upstream.max_per_second:
            self._paced_s = sent.sent_s + 1 / upstream.max_per_second

    def _pop(self, packet: Packet) -> _InFlight:
        sent = self._in_flight.pop(packet)
        self._send_queue.outbox.in_flight.discard(sent.message.key)
        return sent

    def _apply_answer(
        self, sent: _InFlight, refusal: str | None, now_s: float, *, costly: bool = False
    ) -> None:
        message = sent.message
        self._unanswered.pop(message.key, None)
        if refusal is not None:
            self.refusals.add(message.group, message.key, message.size_bytes, refusal)
            self.refusals.pause(now_s, costly=costly)
            return
        self._send_queue.mark_delivered(message)
        if sent.is_retry:
            self._send_queue.put_back(*self.refusals.release(message.group))

    def _handle_unanswered(self, sent: _InFlight, now_s: float) -> None:
        key = sent.message.key
        unanswered = self._unanswered.get(key, 0)
        if not unanswered or key == STATUS_KEY or self._may_be_blamed():
            unanswered += 1
        if sent.is_retry or unanswered >= MAX_UNANSWERED:
            reason = "it hangs up or does not answer; check its ACL and its limit on size"
            self._apply_answer(sent, reason, now_s, costly=self._has_answered)
            self._blame_is_unsure = not self._has_answered
        else:
            self._unanswered[key] = unanswered
            self._send_queue.put_back(key)
        if sent.alone and self._has_answered:
            self._link.reset_backoff()

    def _may_be_blamed(self) -> bool:
        """The status goes first and shows that a connection works, unless it is refused itself."""
        return self._has_answered or self.refusals.would_refuse(
            self._send_queue.status_topic, 1 << 30
        )


class _RefusedTopic(Struct, gc=False):
    keys: list[int]
    least_bytes: float = inf
    reason: str = ""


class Refusals:
    """Messages are grouped by topic, since a broker objects to a topic or to a size."""

    def __init__(self) -> None:
        self.count = 0
        self.held = 0
        self._due_s = 0.0
        self._groups: dict[str, _RefusedTopic] = {}
        self._backoff = Backoff(FIRST_PAUSE_S, LONGEST_PAUSE_S)

    @property
    def due_s(self) -> float:
        return self._due_s if self._groups else inf

    @property
    def problem(self) -> str | None:
        for topic, group in self._groups.items():
            others = f" and {len(self._groups) - 1} more" if len(self._groups) > 1 else ""
            return f"the broker refuses messages on {topic}{others}: {group.reason}"
        return None

    def would_refuse(self, topic: str, size_bytes: int) -> bool:
        """It would be refused too: it is no smaller than one that was, on the same topic."""
        return topic in self._groups and size_bytes >= self._groups[topic].least_bytes

    def hold(self, topic: str, key: int) -> None:
        self._groups.setdefault(topic, _RefusedTopic([])).keys.append(key)
        self.held += 1

    def keep_only(self, keys: Container[int]) -> None:
        for topic, group in list(self._groups.items()):
            group.keys = [key for key in group.keys if key in keys]
            if not group.keys:
                del self._groups[topic]
        self.held = sum(len(group.keys) for group in self._groups.values())

    def add(self, topic: str, key: int, size_bytes: int, reason: str) -> None:
        self.count += 1
        if topic not in self._groups:
            text = f"upstream: the broker refused a message on {topic}: {reason}"
            sparingly(logging.ERROR, "refused", f"{text}; it is kept, and tried again")
        self.hold(topic, key)
        group = self._groups[topic]
        group.least_bytes, group.reason = min(group.least_bytes, size_bytes), reason

    def pause(self, now_s: float, *, costly: bool = False) -> None:
        if self._due_s <= now_s:
            self._due_s = now_s + self._backoff.pause_s() * (COSTLY_FACTOR if costly else 1)

    def reset_backoff(self) -> None:
        self._backoff.reset()
        self._due_s = 0.0

    def pop_next(self) -> tuple[str, int] | None:
        """The topics take turns, and so do the messages of each."""
        while self._groups:
            topic = next(iter(self._groups))
            group = self._groups.pop(topic)
            if group.keys:
                self._groups[topic] = group
                self.held -= 1
                return topic, group.keys.pop(0)
        return None

    def release(self, topic: str | None = None) -> list[int]:
        """The keys of one topic, or of all, now that the broker may take them."""
        self.reset_backoff()
        topics = list(self._groups) if topic is None else [topic]
        keys = [key for each in topics for key in self._groups.pop(each, _RefusedTopic([])).keys]
        self.held -= len(keys)
        return keys
