"""Publishes the send queue upstream. A message counts as delivered only once the broker accepts it.

A message that the broker refuses is held aside, so that it blocks no other, and is retried after a
pause. Some brokers refuse a message by hanging up. So a message that was in flight when a
connection ended is sent again alone, and if it ends two more connections it counts as refused.

Memory: the messages in flight, and one key for each held message. At most as many keys again may
belong to messages that the outbox has since dropped.
"""

import logging
from collections.abc import Container
from math import inf

from msgspec import Struct

from agent.mqtt.connection import Connection, LinkError, Packet
from agent.mqtt.link import Link
from agent.system.clock import Backoff
from agent.system.log import sparingly
from agent.upstream.send_queue import REPORT_KEY, STATUS_KEY, OutgoingMessage, SendQueue

ANSWER_S = 20.0
"""The connection is ended when a PUBACK takes this long, or the keepalive if that is shorter."""
MAX_UNANSWERED = 3
"""A message counts as refused when this many connections have ended with it in flight."""
MAX_SEARCHED = 1000
"""How many held messages one retry looks through, at most, for one that can be sent."""

# The pause between retries of refused messages doubles from the first of these to the second.
FIRST_PAUSE_S = 1.0
LONGEST_PAUSE_S = 60.0
COSTLY_FACTOR = 10
"""Multiplies the pause after a refusal that ended a working connection."""


class _InFlight(Struct):
    """A message that was published and has no PUBACK yet."""

    message: OutgoingMessage
    sent_s: float
    is_retry: bool
    """True if the message was held aside, and this is another try."""
    alone: bool
    """True if nothing else is sent until this is answered, so a hang-up can be blamed on it."""


class UpstreamPublisher:
    """Takes messages from the send queue, and follows each until the broker has answered.

    Runs on the main thread. The link's thread does the I/O.
    """

    def __init__(self, send_queue: SendQueue, link: Link) -> None:
        self.refusals = Refusals()
        self.due_s = inf
        self._send_queue = send_queue
        self._link = link
        self._connection: Connection | None = None
        self._has_answered = False
        """True once this connection has brought a PUBACK, which shows that it works."""
        self._blame_is_unsure = False
        """True if a message was counted as refused by a connection that never answered. The network
        may have been at fault, so held messages are retried as soon as any answer comes."""
        self._in_flight: dict[Packet, _InFlight] = {}
        self._unanswered: dict[int, int] = {}
        """For a message's key, how many connections have ended before its PUBACK."""
        self._paced_s = -inf
        """The earliest time of the next publish that `upstream.max_per_second` allows."""

    @property
    def connection(self) -> Connection | None:
        return self._connection

    @property
    def is_busy(self) -> bool:
        return bool(self._in_flight)

    def collect(self, now_s: float) -> None:
        """Apply the broker's answers, and switch to the link's new connection if it has changed."""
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
        """Publish what may go now, end a connection whose PUBACK is overdue, and set `due_s`."""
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
        """Put every held message back in the send queue, and allow reports again."""
        self._send_queue.report_refused_s = -inf
        self._send_queue.put_back(*self.refusals.release())

    def _has_room(self, connection: Connection, now_s: float) -> bool:
        in_flight = self._in_flight
        blocked = any(sent.alone or self._is_replaced(sent.message) for sent in in_flight.values())
        return len(in_flight) < connection.max_in_flight and not blocked and self._paced_s <= now_s

    def _is_replaced(self, message: OutgoingMessage) -> bool:
        """Whether a newer status or report waits for this one's PUBACK.

        No incident may overtake it, or the office would take its absence there for its end.
        """
        return message.key <= REPORT_KEY and self._send_queue.get(message.key) is not message

    def _send_one(self, connection: Connection, now_s: float) -> bool:
        """Publish the next message, or hold it aside. Returns False if no more can go for now.

        A retry, a message that may have ended a connection, and a connection's first message each
        go only when nothing else is in flight. An incident's messages go one at a time, in order.
        """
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
        """Publish one held message, if any can go. Always returns True, for `_send_one`."""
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
        if refusal is not None and message.key == REPORT_KEY:
            # Only the office reads the report, and it can do without. So this is no fault.
            self._send_queue.drop_refused_report(now_s)
            text = f"upstream: the broker refused the report on {message.group}: {refusal}"
            sparingly(logging.WARNING, "report", f"{text}; `fleet` knows less without it")
            return
        if refusal is not None:
            self.refusals.add(message.group, message.key, message.size_bytes, refusal)
            self.refusals.pause(now_s, costly=costly)
            return
        self._send_queue.mark_delivered(message)
        if sent.is_retry:
            self._send_queue.put_back(*self.refusals.release(message.group))

    def _handle_unanswered(self, sent: _InFlight, now_s: float) -> None:
        """Queue a message again whose connection ended before its PUBACK, or count it refused."""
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
            # The message ended a connection that worked, so there is no reason to wait.
            self._link.reset_backoff()

    def _may_be_blamed(self) -> bool:
        """Whether a hang-up may be blamed on a message, and not on the network.

        The status is sent first, and its PUBACK shows that the connection works. If the broker
        refuses the status itself, no such proof can come, so none is asked for.
        """
        return self._has_answered or self.refusals.would_refuse(
            self._send_queue.status_topic, 1 << 30
        )


class _RefusedTopic(Struct, gc=False):
    keys: list[int]
    least_bytes: float = inf
    """The size of the smallest message that was refused on this topic."""
    reason: str = ""


class Refusals:
    """The keys of the messages that are held aside, and the time of the next retry.

    A message is held if the broker refused it, would refuse it, or must first get an earlier one of
    the same incident. They are grouped by topic, since a broker objects to a topic or to a size.
    """

    def __init__(self) -> None:
        self.count = 0
        """How many refusals there have been."""
        self.held = 0
        """How many messages are held now."""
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
        """True if a message of this size, or a smaller one, stands refused on this topic."""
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
        """Count a refusal by the broker, and hold its message."""
        self.count += 1
        if topic not in self._groups:
            text = f"upstream: the broker refused a message on {topic}: {reason}"
            sparingly(logging.ERROR, "refused", f"{text}; it is kept, and tried again")
        self.hold(topic, key)
        group = self._groups[topic]
        group.least_bytes, group.reason = min(group.least_bytes, size_bytes), reason

    def pause(self, now_s: float, *, costly: bool = False) -> None:
        """Put off the next retry, unless a pause is already running."""
        if self._due_s <= now_s:
            self._due_s = now_s + self._backoff.pause_s() * (COSTLY_FACTOR if costly else 1)

    def reset_backoff(self) -> None:
        self._backoff.reset()
        self._due_s = 0.0

    def pop_next(self) -> tuple[str, int] | None:
        """The topic and the key to retry next. Topics take turns, and so do each one's messages."""
        while self._groups:
            topic = next(iter(self._groups))
            group = self._groups.pop(topic)
            if group.keys:
                self._groups[topic] = group
                self.held -= 1
                return topic, group.keys.pop(0)
        return None

    def release(self, topic: str | None = None) -> list[int]:
        """Stop holding the messages of one topic, or of all, and return their keys."""
        self.reset_backoff()
        topics = list(self._groups) if topic is None else [topic]
        keys = [key for each in topics for key in self._groups.pop(each, _RefusedTopic([])).keys]
        self.held -= len(keys)
        return keys
