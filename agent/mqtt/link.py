"""A link: a thread that keeps a connection to one broker up, and reconnects when it ends.

The thread touches neither the engine nor the store.
"""

import logging
import threading
import time
from collections import deque
from contextlib import suppress

from msgspec import Struct
from msgspec.structs import replace

from agent.mqtt.client import Received
from agent.mqtt.connection import Connection, LinkError, Login, Packet, connect
from agent.mqtt.subscriber import Subscriber
from agent.system.clock import Backoff
from agent.system.log import sparingly
from agent.system.waker import Waker

FIRST_PAUSE_S = 0.25
STABLE_AFTER_S = 5.0
"""Only a connection that lasts this long resets the pause before the next attempt. Otherwise two
clients with the same id would evict each other in a tight loop."""
DISCONNECT_S = 1.5
"""How long a link that is ending waits for the broker to acknowledge its last will."""
MAX_RECEIVED = 32
HUNG_AFTER_S = 30.0
"""The thread counts as hung when one round of its loop takes this long."""
CONNECT_HUNG_AFTER_S = 600.0
"""How long an attempt to connect may take before the thread counts as hung. It is long because a
DNS lookup has no timeout here, and each of a name's addresses is tried in turn. Twice the keepalive
is added to it, since paho lets a TLS or WebSocket handshake last as long as the keepalive."""


class LinkSettings(Struct, frozen=True):
    login: Login
    longest_pause_s: float
    """The pause between attempts to connect doubles up to this."""


class Link:
    """A connection to one broker that a thread of its own keeps up.

    The main thread reads the public attributes, and is woken whenever one changes.
    """

    def __init__(
        self, name: str, settings: LinkSettings, main: Waker, subscriber: Subscriber | None = None
    ) -> None:
        self.name = name
        self.connection: Connection | None = None
        self.problem: str | None = None
        self.connects = 0
        self.received: deque[Received] = deque(maxlen=MAX_RECEIVED)
        """The messages on the filters given to `listen`. The main thread pops from the left."""
        self.overflowed = 0
        """How many messages were lost from `received`, because more than MAX_RECEIVED waited."""
        self._filters: frozenset[str] = frozenset()
        self._settings: LinkSettings | None = settings
        self._main = main
        self._subscriber = subscriber
        self._waker = Waker()
        self._hung_at_s = time.monotonic() + HUNG_AFTER_S
        self._thread = threading.Thread(target=self._run, name=name, daemon=True)
        self._thread.start()

    @property
    def is_alive(self) -> bool:
        return self._thread.is_alive()

    @property
    def is_hung(self) -> bool:
        return time.monotonic() > self._hung_at_s

    def wake(self) -> None:
        self._waker.wake()

    def configure(self, settings: LinkSettings | None) -> None:
        """Apply new settings, or end the thread if they are None.

        A link that is up reconnects only if the login differs. One that is down tries at once.
        """
        self._settings = settings
        self.wake()

    def listen(self, *filters: str) -> None:
        """Subscribe to just these filters, on every connection. Not for use with a Subscriber."""
        self._filters = frozenset(filters)
        self.wake()

    def reset_backoff(self) -> None:
        """End any pause before the next attempt to connect, and start again from the shortest."""
        # `_run` starts afresh whenever the settings are another object, even an equal one.
        self.configure(self._settings and replace(self._settings))

    def join(self, timeout_s: float) -> None:
        self._thread.join(max(timeout_s, 0))

    def _run(self) -> None:
        while (settings := self._settings) is not None:
            backoff = Backoff(FIRST_PAUSE_S, settings.longest_pause_s)
            while self._settings is settings:
                if self._serve(settings.login) > STABLE_AFTER_S:
                    backoff.reset()
                self._main.wake()
                until_s = time.monotonic() + backoff.pause_s()
                self._hung_at_s = until_s + HUNG_AFTER_S
                while self._settings is settings and (left_s := until_s - time.monotonic()) > 0:
                    self._waker.wait(left_s)

    def _serve(self, login: Login) -> float:
        """Connect, and pump until the connection ends. Returns the seconds that it lasted."""
        self._hung_at_s = time.monotonic() + CONNECT_HUNG_AFTER_S + 2 * login.broker.keepalive
        try:
            connection = connect(login, self._waker)
        except LinkError as error:
            self._set_problem(login, str(error))
            return 0.0
        began_s = time.monotonic()
        if self._subscriber is not None:
            self._subscriber.begin(connection)
        self._set_connected(connection)
        try:
            self._pump(connection)
            self._disconnect(connection)
        except LinkError as error:
            self._set_problem(login, str(error))
            if self._subscriber is not None:
                self._subscriber.optional.note_hang_up()
        except Exception as error:
            self._set_problem(login, f"the connection failed: {error!r}")
        finally:
            self.connection = None
            connection.close()
        return time.monotonic() - began_s

    def _pump(self, connection: Connection) -> None:
        timeout_s = min(connection.login.broker.keepalive / 4, 5)
        applied: frozenset[str] = frozenset()
        while (settings := self._settings) is not None and settings.login == connection.login:
            self._hung_at_s = time.monotonic() + HUNG_AFTER_S
            if self._subscriber is None:
                applied = self._apply_filters(connection, applied)
                connection.pump(timeout_s)
                self._queue_received(connection)
            else:
                self._subscriber.pump(connection, timeout_s)
            if connection.answers:
                self._main.wake()

    def _apply_filters(self, connection: Connection, applied: frozenset[str]) -> frozenset[str]:
        """Change the subscriptions from `applied` to those of `listen`, and return the latter."""
        filters = self._filters
        for topic_filter in filters - applied:
            # The session is clean, so QoS 1 would gain nothing, and a NATS cluster may stall on it.
            connection.subscribe(topic_filter, qos=0)
        for topic_filter in applied - filters:
            connection.unsubscribe(topic_filter)
        return filters

    def _queue_received(self, connection: Connection) -> None:
        if received := connection.received:
            connection.received = []
            connection.acknowledge(mid for *_, mid in received if mid)
            self.overflowed += max(len(self.received) + len(received) - MAX_RECEIVED, 0)
            self.received += received
            self._main.wake()

    def _disconnect(self, connection: Connection) -> None:
        """End a working connection, after publishing its last will as an ordinary message.

        If that message is not acknowledged, no DISCONNECT is sent, so the broker sends the will.
        """
        if self._subscriber is not None:
            self._subscriber.end(connection)
        confirmed = True
        if connection.login.will is not None:
            will = Packet(*connection.login.will)
            connection.outgoing.append(will)
            confirmed = False
            with suppress(LinkError):
                confirmed = connection.wait(
                    lambda: (will, None) in list(connection.answers), DISCONNECT_S
                )
        connection.close(politely=confirmed)

    def _set_connected(self, connection: Connection) -> None:
        self.problem = None
        self.connects += 1
        self.connection = connection
        self._main.wake()
        protocol = "MQTT 5" if connection.v5 else "MQTT 3.1.1, which cannot report an ACL denial"
        address = connection.login.broker.address
        text = f"{self.name}: connected to {address} with {protocol}"
        sparingly(logging.INFO, f"{self.name} up", text)

    def _set_problem(self, login: Login, problem: str) -> None:
        if problem != self.problem:
            text = f"{self.name}: {login.broker.address}: {problem}"
            sparingly(logging.WARNING, f"{self.name} {problem[:20]}", text)
        self.problem = problem
