"""From the local broker to the engine."""

import logging
import time
from collections import deque
from collections.abc import Iterator
from math import inf

from agent.config.site import Site
from agent.daemon.committer import Committer
from agent.engine.engine import Engine
from agent.model.clocks import GatewayTime
from agent.model.readings import Outcome, Rejected
from agent.mqtt.connection import Packet
from agent.mqtt.inbox import Arrival, Inbox, Session
from agent.mqtt.link import Link, LinkSettings
from agent.mqtt.subscriber import Subscriber
from agent.mqtt.topics import copies_prefix
from agent.storage.store import Store
from agent.system.clock import now
from agent.system.log import sparingly, type_and_place
from agent.system.waker import Waker

TURN_S = 0.05
"""How long the engine works in one turn. After that the main loop does its other work, even if a
thousand calibrations end together."""
MAX_FORMER_FILTERS = 200
"""How many topic filters that are no longer wanted are remembered, to unsubscribe from them."""
NOTHING_HEARD_S = 300.0
"""A connection that brings no message at all for this long is a problem. Mosquitto grants a
subscription that its ACL forbids, and then sends nothing."""
DROPS_SHOWN_S = 600.0
"""How long the status shows that messages were dropped."""
BEHIND_S = 60.0
"""Messages that have been held back at the broker for this long are a problem."""
DEADLINES_A_STEP = 10
"""How many of the engine's deadlines fire between two looks at the clock."""
DROP_COUNT_TOPIC = "$SYS/broker/publish/messages/dropped"
"""Mosquitto publishes here within 10 s of dropping any client's message. At QoS 1 that message has
a packet id, which shows whether ours were left out, even if no sensor has sent anything since."""
DROP_COUNT_S = 30.0
"""A new count on that topic may be about a flood that ended this long ago."""
QUEUE_FIX = "lengthen its queue (Mosquitto: max_queued_messages), or slow the senders"
LOST = f"the local broker has dropped messages meant for the agent; {QUEUE_FIX}"


class Intake:
    def __init__(
        self,
        site: Site,
        engine: Engine,
        store: Store,
        committer: Committer,
        settings: LinkSettings,
        waker: Waker,
    ) -> None:
        self.inbox = Inbox()
        self.handled = 0
        """How many of the inbox's arrivals the engine has seen."""
        self._engine = engine
        self._store = store
        self.redelivery = committer.redelivery
        self._committer = committer
        self._batch: deque[Arrival] = deque()
        self._steps: Iterator[Outcome | None] | None = None
        """The engine's remaining steps for the batch's first message, if a turn ended inside it."""
        self._now = self._batch_end = now()
        self._subscriber = Subscriber(self.inbox, waker)
        self._set_filters(site)
        self._copies: list[Arrival] = []
        self.link = Link("local", settings, waker, self._subscriber)
        self._session = self._subscriber.session
        self._link_state: tuple[bool, int] | None = None
        self._connected_s = time.monotonic()
        # If nothing arrives, known devices raise `silent`, so the link needs no warning of its own.
        self._has_heard = any(device.heard for device in engine.view().devices)
        self._dropped = 0
        self._dropping_until_s = 0.0
        self._lost = 0
        self._lost_until_s = self._maybe_lost_until_s = 0.0
        self._paused_at: GatewayTime | None = None
        self._behind_since_s = inf
        self._logged_problem: str | None = None

    @property
    def is_subscribed(self) -> bool:
        connection = self.link.connection
        return connection is not None and len(connection.subscriptions) >= len(self._engine.filters)

    def configure(self, site: Site, settings: LinkSettings) -> None:
        self._set_filters(site)
        self.link.configure(settings)

    @property
    def backlog(self) -> int:
        return len(self.inbox) + len(self._batch)

    @property
    def is_inside_message(self) -> bool:
        return self._steps is not None

    @property
    def can_hold_acknowledgements(self) -> bool:
        """Whether so few messages are unacknowledged that the broker will go on sending.

        On MQTT 3.1.1 a broker sends only about 20 messages ahead of our acknowledgements.
        """
        connection = self.link.connection
        return self._subscriber.unacknowledged < (256 if connection and connection.v5 else 16)

    def feed(self) -> GatewayTime:
        """Work for about TURN_S. Returns the engine's time, which lags while there is a backlog."""
        batch, until_s = self._batch, time.monotonic() + TURN_S
        session = self._subscriber.session
        if not batch:
            self._batch_end = self.inbox.pop_batch(batch)
        self._report_overload()
        while batch and time.monotonic() < until_s and self._handle(batch[0], until_s):
            batch.popleft()
            self.handled += 1
        horizon = batch[0].stamp if batch else self._batch_end
        if self._steps is None and self._advance(horizon, until_s):
            self._watch_link(horizon)
            if not self.backlog:
                self._follow_session(session, horizon)
            self._now = horizon
        for text in self._engine.pop_errors():
            sparingly(logging.ERROR, "model", text)
        self._publish_requests()
        return self._now

    def acknowledge(self, arrival: int) -> None:
        """Let the link acknowledge the messages up to this arrival number."""
        if arrival > self._subscriber.committed:
            self._subscriber.committed = arrival
            if self._subscriber.unacknowledged:
                self.link.wake()

    def retain(self, topic: str, payload: bytes) -> None:
        """Have the local broker retain a message, if it is connected and allows that."""
        connection = self.link.connection
        if (
            connection is not None
            and connection.can_retain
            and self._subscriber.optional.may_send()
        ):
            connection.outgoing.append(Packet(topic, payload, retain=True, qos=0))
            self.link.wake()

    def pop_copies(self) -> list[Arrival]:
        """The retained messages under `copies_prefix` that came in the last `feed`."""
        copies, self._copies = self._copies, []
        return copies

    def link_problem(self) -> str | None:
        connection = self.link.connection
        if connection is None:
            return self.link.problem
        for topic_filter, refusal in list(connection.subscriptions.items()):
            if refusal is not None and topic_filter not in self._subscriber.optional_filters:
                return f"cannot subscribe to {topic_filter}: {refusal}"
        if not self._has_heard and time.monotonic() > self._connected_s + NOTHING_HEARD_S:
            return "nothing has arrived; check sources, and that the broker's ACL lets it be read"
        return None

    def problems(self) -> Iterator[str]:
        if time.monotonic() < self._dropping_until_s:
            yield "messages come faster than they are handled, so some are dropped; see the log"
        if time.monotonic() < self._lost_until_s:
            yield LOST
        elif time.monotonic() < self._maybe_lost_until_s:
            yield (
                "the local broker dropped messages while the agent was behind, "
                f"so QoS 0 readings may be missing; {QUEUE_FIX}"
            )
        if time.monotonic() > self._behind_since_s + BEHIND_S:
            yield (
                "messages come faster than they are handled, so they wait at the local broker, "
                "which drops them once its queue is full; slow the senders, or exclude topics"
            )

    def _handle(self, arrival: Arrival, until_s: float) -> bool:
        """Give one message to the engine. Returns False if the turn ended before it was done."""
        if self._steps is None:
            if not self._advance(arrival.stamp, until_s):
                return False
            if arrival.session is not self._session:
                self._follow_session(arrival.session, arrival.stamp)
            if not self.redelivery.begin(arrival):
                return True
            if self._take_optional(arrival):
                self.redelivery.end(arrival)
                return True
            self._has_heard = True
            self._steps, self._now = self._engine.steps(arrival), arrival.stamp
        # A message gets a whole TURN_S of its own, so that only one with very many readings is
        # interrupted. Its receipt cannot be committed until it has been handled to its end.
        until_s = time.monotonic() + TURN_S
        try:
            while (outcome := next(self._steps)) is None:
                if time.monotonic() > until_s:
                    return False
            if type(outcome) is Rejected:
                text = f"rejected a message on {arrival.topic} ({outcome.reason}): {outcome.detail}"
                sparingly(logging.WARNING, outcome.reason, text)
        except Exception as error:
            # Were the daemon to stop, the broker would send the same message to the next one.
            self._engine.counts.model_errors += 1
            text = f"a message on {arrival.topic} failed: {type_and_place(error)}"
            sparingly(logging.ERROR, "bug", text)
        self._steps = None
        self._committer.collect_events()
        self.redelivery.end(arrival)
        return True

    def _take_optional(self, arrival: Arrival) -> bool:
        """Take a message that came on one of the optional filters. Returns False for any other."""
        if arrival.topic.startswith(self._copies_prefix):
            if arrival.retained:
                self._copies.append(arrival)
            return True
        if arrival.topic not in self._subscriber.optional_filters:
            return False
        # QoS 0 messages have no ids, and the count may be of another client's messages.
        if (
            not arrival.retained
            and arrival.stamp.mono_s < self._subscriber.flooded_s + DROP_COUNT_S
        ):
            self._maybe_lost_until_s = arrival.stamp.mono_s + DROPS_SHOWN_S
            self._engine.note_loss(arrival.stamp)
        return True

    def _advance(self, to: GatewayTime, until_s: float) -> bool:
        """Fire the engine's deadlines up to `to`. Returns False if the turn ended first."""
        try:
            while not self._engine.advance(to, DEADLINES_A_STEP):
                if time.monotonic() > until_s:
                    return False
        except Exception as error:
            sparingly(logging.ERROR, "bug", f"a device's deadline failed: {type_and_place(error)}")
        return True

    def _follow_session(self, session: Session, at: GatewayTime) -> None:
        """Tell the engine of a new connection, after the old one's messages and before its own."""
        if session.began_s > self._session.began_s:
            self._session = session
            self._engine.reconnect(at)

    def _publish_requests(self) -> None:
        requests, connection = self._engine.pop_requests(), self.link.connection
        if requests and connection is not None:
            connection.outgoing += [Packet(topic, payload, qos=0) for topic, payload in requests]
            self.link.wake()

    def _report_overload(self) -> None:
        """Tell the engine of dropped or held-back messages, so that it blames no silent device."""
        inbox, paused_at = self.inbox, self._subscriber.paused_at
        if paused_at is not None and paused_at is not self._paused_at:
            self._paused_at = paused_at
            self._behind_since_s = min(self._behind_since_s, paused_at.mono_s)
            self._engine.note_loss(paused_at)
        elif not self.backlog:
            self._behind_since_s = inf
        if (lost := self._subscriber.skipped + self.redelivery.overtaken) > self._lost:
            self._lost, stamp = lost, now()
            self._lost_until_s = stamp.mono_s + DROPS_SHOWN_S
            self._engine.note_loss(stamp)
            sparingly(logging.WARNING, "broker dropped", LOST)
        if inbox.dropped > self._dropped:
            self._dropped = inbox.dropped
            self._dropping_until_s = inbox.dropped_at.mono_s + DROPS_SHOWN_S
            self._engine.note_loss(inbox.dropped_at)
            text = (
                f"the inbox is full: {inbox.dropped} QoS 0 messages dropped so far, last on "
                f"{inbox.dropped_topic}; slow that sender, or exclude its topic"
            )
            sparingly(logging.WARNING, "inbox full", text)

    def _watch_link(self, at: GatewayTime) -> None:
        # `connects` reveals a connection that was lost and made again between two turns.
        state = (self.link.connection is not None, self.link.connects)
        if state != self._link_state:
            self._link_state, self._connected_s = state, at.mono_s
            self._engine.set_link(state[0], at)
        if state[0] and (problem := self.link_problem()) != self._logged_problem:
            self._logged_problem = problem
            if problem is not None:
                sparingly(logging.WARNING, "subscription", f"local: {problem}")

    def _set_filters(self, site: Site) -> None:
        """Subscribe to the engine's topic filters and the optional ones, and end former ones.

        The broker's session keeps a filter across restarts, so the former ones are stored.
        """
        self._copies_prefix = copies_prefix(site)
        optional = {f"{self._copies_prefix}+": 0}
        if not any(each.startswith("$SYS") for each in self._engine.filters):
            optional[DROP_COUNT_TOPIC] = 1
        wanted = [*self._engine.filters, *optional]
        former = [each for each in self._store.note("filters") or [] if each not in wanted]
        filters = dict.fromkeys(former[-MAX_FORMER_FILTERS:], False) | dict.fromkeys(wanted, True)
        self._store.put_note("filters", list(filters))
        self._subscriber.optional_filters, self._subscriber.filters = optional, filters
