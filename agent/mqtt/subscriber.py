"""What the local link's thread does: subscribe, fill the inbox, and acknowledge what is committed.

Memory: one pair of numbers for each unacknowledged message, of which MQTT allows 65,535.
"""

import time
from collections import deque

from agent.model.clocks import GatewayTime
from agent.mqtt.connection import Connection
from agent.mqtt.inbox import Inbox, Session
from agent.system.clock import now
from agent.system.waker import Waker

GATHER_S = 0.02
"""After a read, messages gather for this long, so that a busy stream is handled in batches."""
BUSY_GATHER_S = 0.1
BUSY_MESSAGES = 20
"""After a read of this many messages, the next ones gather for BUSY_GATHER_S. Waking the main
thread costs as much as handling a few messages, so larger batches save CPU."""
BEHIND_BYTES = 48 << 10
"""A read of this size means that the link is falling behind, so the next one follows at once."""


class Subscriber:
    """Subscribes, fills the inbox and acknowledges, on the thread of the local broker's link.

    The main thread sets `filters` and `committed`, and then wakes the link.
    """

    def __init__(self, inbox: Inbox, main: Waker) -> None:
        self.filters: dict[str, bool] = {}
        """Topic filters: True to subscribe, or False for a former one that the broker's session may
        still hold. Assign a new dict to change them, since an edit in place is not noticed."""
        self.committed = 0
        """Messages up to this arrival number may be acknowledged."""
        self.paused_at: GatewayTime | None = None
        """When the inbox was last too full to read on."""
        self._inbox = inbox
        self._main = main
        self._unacknowledged: deque[tuple[int, int]] = deque()
        """The arrival number and the packet id of each QoS 1 message that awaits its PUBACK."""
        self._applied: dict[str, bool] = {}
        self._session = Session(resumed=False, began_s=0.0)

    @property
    def unacknowledged(self) -> int:
        return len(self._unacknowledged)

    def begin(self, connection: Connection) -> None:
        """Start on a new connection, to which earlier packet ids and subscriptions do not apply."""
        self._unacknowledged.clear()
        self._applied = {}
        self._session = Session(connection.resumed, time.monotonic())

    def acknowledge(self, connection: Connection) -> None:
        waiting, mids = self._unacknowledged, []
        while waiting and waiting[0][0] <= self.committed:
            mids.append(waiting.popleft()[1])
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
            self._unacknowledged += self._inbox.put(received, self._session)
            self._main.wake()

    def _subscribe(self, connection: Connection) -> None:
        filters = self.filters
        if filters is self._applied:
            return
        # New filters first, so that no message falls between an old one and its successor.
        for topic_filter in sorted(filters, key=filters.__getitem__, reverse=True):
            wanted = filters[topic_filter]
            if self._applied.get(topic_filter) != wanted:
                (connection.subscribe if wanted else connection.unsubscribe)(topic_filter)
        self._applied = filters
