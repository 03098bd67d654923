"""From the local broker to the engine."""

import logging
import time
from collections import deque
from collections.abc import Iterator

from agent.core.engine import Engine
from agent.model.readings import Message, Rejected, Stamp
from agent.mqtt.inbox import Inbox
from agent.mqtt.link import Link, Plan
from agent.mqtt.subscriber import Subscriber
from agent.storage.store import Store
from agent.system.clock import now
from agent.system.log import sparingly
from agent.system.waker import Waker

TURN_S = 0.05
"""Then the main loop does its other work, even if a thousand calibrations end together."""
MAX_FORMER_FILTERS = 200
NOTHING_HEARD_S = 300.0
"""Mosquitto grants a subscription that its ACL forbids, and then sends nothing."""
DROPS_SHOWN_S = 600.0


class Intake:
    def __init__(self, engine: Engine, store: Store, plan: Plan, waker: Waker) -> None:
        self.inbox = Inbox()
        self.handled = 0
        """How many of the inbox's arrivals the engine has seen."""
        self._engine = engine
        self._store = store
        self._batch: deque[Message] = deque()
        self._batch_end = now()
        self._subscriber = Subscriber(self.inbox, waker)
        self._set_filters()
        self.link = Link("local", plan, waker, self._subscriber)
        self._link_state: tuple[bool, int] | None = None
        self._connected_s = time.monotonic()
        # Known devices that are not heard raise `silent`, each by its own rhythm.
        self._knew_devices = bool(engine.view().devices)
        self._dropped = 0
        self._dropping_until_s = 0.0
        self._logged_problem: str | None = None

    @property
    def is_subscribed(self) -> bool:
        connection = self.link.connection
        return connection is not None and len(connection.subscriptions) >= len(self._engine.filters)

    def follow(self, plan: Plan) -> None:
        self._set_filters()
        self.link.follow(plan)

    @property
    def backlog(self) -> int:
        return len(self.inbox) + len(self._batch)

    def feed(self) -> Stamp:
        """Work for up to TURN_S. Returns the engine's time, which lags while there is a backlog."""
        batch, until_s = self._batch, time.monotonic() + TURN_S
        if not batch:
            self._batch_end = self.inbox.take(batch)
        if self.inbox.dropped > self._dropped:
            self._note_drops()
        while batch and time.monotonic() < until_s:
            self._handle(batch.popleft())
            self.handled += 1
        horizon = batch[0].stamp if batch else self._batch_end
        try:
            self._engine.advance(horizon)
        except Exception as error:
            sparingly(logging.ERROR, "bug", f"a device's deadline failed: {error!r}")
        self._watch_link(horizon)
        for text in self._engine.take_errors():
            sparingly(logging.ERROR, "model", text)
        return horizon

    def acknowledge(self, arrival: int) -> None:
        if arrival > self._subscriber.committed:
            self._subscriber.committed = arrival
            if self._subscriber.unacknowledged:
                self.link.wake()

    def link_problem(self) -> str | None:
        connection = self.link.connection
        if connection is None:
            return self.link.problem
        for topic_filter, refusal in list(connection.subscriptions.items()):
            if refusal is not None:
                return f"cannot subscribe to {topic_filter}: {refusal}"
        has_heard = self.inbox.arrivals or self._knew_devices
        if not has_heard and time.monotonic() > self._connected_s + NOTHING_HEARD_S:
            return "nothing has arrived; check sources, and that the broker's ACL lets it be read"
        return None

    def problems(self) -> Iterator[str]:
        if time.monotonic() < self._dropping_until_s:
            yield "messages come faster than they are handled, so some are dropped; see the log"

    def _handle(self, message: Message) -> None:
        try:
            outcome = self._engine.handle(message)
        except Exception as error:
            # Were the daemon to stop, the broker would send the same message to the next one.
            self._engine.counts.model_errors += 1
            sparingly(logging.ERROR, "bug", f"a message on {message.topic} failed: {error!r}")
            return
        if type(outcome) is Rejected:
            text = f"rejected a message on {message.topic} ({outcome.reason}): {outcome.detail}"
            sparingly(logging.WARNING, outcome.reason, text)

    def _note_drops(self) -> None:
        inbox = self.inbox
        self._dropped = inbox.dropped
        self._dropping_until_s = inbox.dropped_at.mono_s + DROPS_SHOWN_S
        self._engine.note_loss(inbox.dropped_at)
        text = f"the inbox is full: {inbox.dropped} dropped so far, last on {inbox.dropped_topic}"
        sparingly(logging.WARNING, "inbox full", f"{text}; slow that sender, or exclude its topic")

    def _watch_link(self, at: Stamp) -> None:
        # The count shows a connection that was lost and made again between two turns.
        state = (self.link.connection is not None, self.link.connects)
        if state != self._link_state:
            self._link_state, self._connected_s = state, at.mono_s
            self._engine.set_link(state[0], at)
        if state[0] and (problem := self.link_problem()) != self._logged_problem:
            self._logged_problem = problem
            if problem is not None:
                sparingly(logging.WARNING, "subscription", f"local: {problem}")

    def _set_filters(self) -> None:
        """The broker's session keeps a filter until it is told otherwise, across restarts too."""
        wanted = self._engine.filters
        former = [each for each in self._store.note("filters") or [] if each not in wanted]
        filters = dict.fromkeys(former[-MAX_FORMER_FILTERS:], False) | dict.fromkeys(wanted, True)
        self._store.put_note("filters", list(filters))
        self._subscriber.filters = filters
