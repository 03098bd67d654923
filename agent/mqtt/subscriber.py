"""What the local link's thread does: subscribe, fill the inbox, and acknowledge what is committed.

Memory: three numbers for each unacknowledged message, of which MQTT allows 65,535.
"""

import logging
import time
from collections import deque
from math import inf

from agent.model.clocks import GatewayTime
from agent.mqtt.client import REDELIVERED
from agent.mqtt.connection import Connection
from agent.mqtt.inbox import Inbox, Session
from agent.mqtt.packet_ids import PacketIds, ids_before
from agent.system.clock import now
from agent.system.log import sparingly
from agent.system.waker import Waker

GATHER_S = 0.02
"""After a read, messages gather for this long, so that a busy stream is handled in batches."""
BUSY_GATHER_S = 0.1
BUSY_MESSAGES = 20
"""After a read of this many messages, the next ones gather for BUSY_GATHER_S. Waking the main
thread costs as much as handling a few messages, so larger batches save CPU."""
BEHIND_BYTES = 48 << 10
"""A read of this size means that the link is falling behind, so the next one follows at once."""
FLOOD_MESSAGES = 1000
"""Mosquitto drops QoS 0 messages once this many wait for the link to catch up."""

HANG_UP_S = 1.0
"""A connection that ends this soon after optional traffic may have ended because of it."""
REFUSED_S = 3600.0


class OptionalTraffic:
    """Decides whether to send the subscriptions and messages that the agent can do without.

    Some brokers refuse a topic, or a retained message, by hanging up. When two connections in a row
    have ended that way, connections that begin within REFUSED_S send no such traffic.
    """

    def __init__(self) -> None:
        self._is_allowed = True
        self._hang_ups = 0
        self._sent_s = self._refused_until_s = -inf

    def begin(self) -> None:
        """A new connection begins."""
        self._is_allowed, self._sent_s = time.monotonic() >= self._refused_until_s, -inf

    def may_send(self) -> bool:
        """Call this just before sending."""
        if self._is_allowed:
            self._sent_s = time.monotonic()
        return self._is_allowed

    def note_hang_up(self) -> None:
        now_s = time.monotonic()
        self._hang_ups = self._hang_ups + 1 if now_s < self._sent_s + HANG_UP_S else 0
        if self._hang_ups >= 2:
            self._refused_until_s = now_s + REFUSED_S
            text = (
                "local: the broker hangs up on the agent's copies of open incidents, or on $SYS, "
                "so the agent does without both; allow retained messages, and check the ACL"
            )
            sparingly(logging.WARNING, "optional", text)


class Subscriber:
    """Subscribes, fills the inbox and acknowledges, on the thread of the local broker's link.

    The main thread sets `optional_filters`, `filters` and `committed`, and then wakes the link.
    """

    def __init__(self, inbox: Inbox, main: Waker) -> None:
        self.filters: dict[str, bool] = {}
        """Topic filters: True to subscribe, or False for a former one that the broker's session may
        still hold. Assign a new dict to change them, since an edit in place is not noticed."""
        self.optional_filters: dict[str, int] = {}
        """The QoS of those among `filters` that are optional traffic. All others have QoS 1."""
        self.optional = OptionalTraffic()
        self.committed = 0
        """Messages up to this arrival number may be acknowledged."""
        self.paused_at: GatewayTime | None = None
        """When the inbox was last too full to read on."""
        self.skipped = 0
        """How many QoS 1 messages the broker has left out, as their packet ids show."""
        self.flooded_s = -inf
        """When the link was last behind by FLOOD_MESSAGES at QoS 0."""
        self._inbox = inbox
        self._main = main
        self._unacknowledged: deque[tuple[int, int, int]] = deque()
        """For each QoS 1 message that awaits its PUBACK: its arrival number, its packet id, and how
        many ids were skipped before it."""
        self._packet_ids = PacketIds()
        self._qos_0_behind = 0
        """How many QoS 0 messages were read since the link last caught up."""
        self._applied: dict[str, bool] = {}
        self.session = Session(resumed=False, began_s=0.0)
        """The latest connection."""

    @property
    def unacknowledged(self) -> int:
        return len(self._unacknowledged)

    def begin(self, connection: Connection) -> None:
        """Start on a new connection, to which earlier packet ids and subscriptions do not apply."""
        self._unacknowledged.clear()
        self._applied = {}
        self.session = Session(connection.resumed, time.monotonic())
        self._packet_ids = PacketIds()
        self.optional.begin()

    def end(self, connection: Connection) -> None:
        """Prepare to disconnect. Optional messages must not fill the broker's queue meanwhile."""
        self.acknowledge(connection)
        for topic_filter, qos in self.optional_filters.items():
            if qos and topic_filter in connection.subscriptions:
                connection.unsubscribe(topic_filter)

    def acknowledge(self, connection: Connection) -> None:
        waiting, mids = self._unacknowledged, []
        while waiting and waiting[0][0] <= self.committed:
            _, packet_id, skipped = waiting.popleft()
            if skipped:
                # This deletes the messages that Mosquitto holds back. They would stay in its queue,
                # and come at the next connection, after newer ones.
                mids += ids_before(packet_id, skipped)
            mids.append(packet_id)
        connection.acknowledge(mids)

    def pump(self, connection: Connection, timeout_s: float) -> None:
        self._subscribe(connection)
        self.acknowledge(connection)
        if self._inbox.is_full:
            self.paused_at = now()
            self._main.wake()
            self._gather(connection, GATHER_S)
            return
        try:
            size = connection.pump(0 if connection.received else timeout_s)
        finally:
            count = len(connection.received)
            self._hand_over(connection)
        if size < BEHIND_BYTES:
            self._qos_0_behind = 0
        # On 3.1.1 a broker sends only a few messages ahead of our acknowledgements, so pausing
        # while some are unacknowledged would slow the stream.
        if 0 < size < BEHIND_BYTES and (connection.v5 or not self._unacknowledged):
            self._gather(connection, BUSY_GATHER_S if count >= BUSY_MESSAGES else GATHER_S)

    def _gather(self, connection: Connection, wait_s: float) -> None:
        """Wait without reading. Acknowledgements still go out at once."""
        until_s = time.monotonic() + wait_s
        while (left_s := until_s - time.monotonic()) > 0:
            self.acknowledge(connection)
            connection.pause(left_s)

    def _hand_over(self, connection: Connection) -> None:
        if received := connection.received:
            connection.received = []
            at_qos_1 = self._inbox.put(received, self.session)
            for number, delivery in at_qos_1:
                packet_id, again = delivery & ~REDELIVERED, delivery > REDELIVERED
                skipped = self._packet_ids.skipped_before(packet_id, redelivered=again)
                self._unacknowledged.append((number, packet_id, skipped))
                self.skipped += skipped
            self._qos_0_behind += len(received) - len(at_qos_1)
            if self._qos_0_behind >= FLOOD_MESSAGES:
                self.flooded_s = time.monotonic()
            self._main.wake()

    def _subscribe(self, connection: Connection) -> None:
        filters = self.filters
        if filters is self._applied:
            return
        # New filters first, so that no message falls between an old one and its successor.
        for topic_filter in sorted(filters, key=filters.__getitem__, reverse=True):
            wanted = filters[topic_filter]
            if self._applied.get(topic_filter) == wanted:
                continue
            # On MQTT 3.1.1, Mosquitto skips an id when an old filter and a new one both match.
            self._packet_ids = PacketIds()
            if not wanted:
                connection.unsubscribe(topic_filter)
            elif topic_filter not in self.optional_filters or self.optional.may_send():
                connection.subscribe(topic_filter, self.optional_filters.get(topic_filter, 1))
        self._applied = filters
