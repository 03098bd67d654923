"""`fleet --serve`: stays connected to the upstream broker, notifies, and serves the page.

The work runs one way: messages → fleet → outages and relay → notifier → state file → acknowledge.
"""

import threading
import time
from concurrent.futures import Future
from contextlib import ExitStack
from math import inf

from msgspec.structs import replace

from agent.config.delivery import any_name
from agent.config.office import Office
from agent.config.section import Duration
from agent.fleet.broker import dated, subscribe, subscribe_to_statuses
from agent.fleet.fleet import Fleet
from agent.fleet.notifications import OfficeNotifications
from agent.fleet.roster import Roster
from agent.fleet.routes import fleet_routes
from agent.fleet.state import StateFile
from agent.fleet.views import FleetView
from agent.model.clocks import GatewayTime
from agent.model.errors import AgentError
from agent.model.events import utc
from agent.mqtt.connection import Connection, LinkError, Login, connect
from agent.mqtt.link import FIRST_PAUSE_S, STABLE_AFTER_S
from agent.site_file.office import fleet_dir
from agent.system.clock import Backoff, now
from agent.system.log import log
from agent.system.waker import Waker
from agent.web.http_server import HttpServer

CHECK_EVERY_S = 0.5
"""How often outages are checked, notifications sent and the state saved."""
SAVE_EVERY_S = 600.0
"""How often the state is saved if nothing but the incidents' values can have changed."""
STOP_S = 3.0
"""At a stop, how long a notification that is being sent is waited for."""
HUNG_S = 60.0
"""With no check for this long the main loop counts as hung, and HTTP requests get a 503."""

KEEPALIVE_S = Duration(20)
"""The longest MQTT keepalive. A dead link must show before any gateway's status is overdue, or the
gateways get the blame."""
LONGEST_PAUSE_S = 5.0
"""The longest pause between attempts to connect."""


class Watch(ExitStack):
    """The running service. Call `step` again and again, and leave the `with` block to stop.

    Creating one raises AgentError or OSError if it cannot use its state folder or listen.
    """

    def __init__(self, office: Office) -> None:
        super().__init__()
        self._office = office
        self._file = StateFile(fleet_dir(office))
        self.callback(self._file.close)
        state, started = self._file.state, now()
        self._fleet = fleet = Fleet(office, state, gets_every_message=office.relays_incidents)
        self._saved: object = None
        self._saved_s = -inf
        self._notifications = notifications = OfficeNotifications(office, fleet, state, self.view)
        self._notifier, self._outages = notifications.notifier, notifications.outages
        self.callback(self._stop_notifier)
        self._link = _OfficeLink(office, state.identity, fleet.roster)
        self.callback(self._link.close)
        self._unacknowledged: list[tuple[Connection, int]] = []
        self._problems: list[str] = []
        self._connected = False
        self._checked_s = -inf
        self._save(started)
        if office.http.enabled:
            self._serve(started)

    def step(self) -> None:
        """Wait briefly for messages and handle them, then check the fleet if that is due."""
        due_s = min(self._checked_s + CHECK_EVERY_S, self._notifier.due_s)
        self._link.pump(max(due_s - time.monotonic(), 0.01))
        if (connection := self._link.connection) is not None:
            self._handle_messages(connection)
        # A lost or new connection is checked at once. Otherwise a short outage of the broker could
        # go unseen, and the gateways would get no time to reconnect after it.
        if (stamp := now()).mono_s >= due_s or self._connected != (connection is not None):
            self._check(stamp)

    def view(self) -> FleetView:
        """The fleet now. Any thread may call this. Raises TimeoutError if the main loop hangs."""
        stamp = now()
        if stamp.mono_s - HUNG_S > self._checked_s > -inf:
            raise TimeoutError
        return FleetView(
            time=utc(stamp.utc_s),
            broker=self._office.upstream.address,
            connected=self._connected,
            is_starting=not (self._connected or self._outages.has_lost_broker),
            problems=self._problems,
            gateways=self._fleet.views(stamp, self._outages.unknown),
        )

    def _serve(self, started: GatewayTime) -> None:
        http = self._office.http
        routes = fleet_routes(self.view, self._office, self._notifications.answers, started)
        try:
            self.callback(HttpServer(http, routes).close)
        except OSError as error:
            self.close()
            raise AgentError(
                f"Cannot listen on {http.listen} ({error.strerror}). Change http.listen."
            ) from None
        log.info("the page is at http://%s/", http.listen)

    def _handle_messages(self, connection: Connection) -> None:
        received, connection.received = connection.received, []
        self._fleet.take(dated(connection, received))
        self._unacknowledged += ((connection, mid) for *_, mid in received if mid)

    def _check(self, stamp: GatewayTime) -> None:
        """Open and end outages, notify, save, and acknowledge the messages handled so far."""
        link = self._link
        if link.connection is not None:
            self._outages.broker_is_up(stamp)
            self._fleet.ledger.drop_forgotten(stamp)
        elif link.problem is not None:
            self._outages.broker_is_down(link.problem, stamp)
        own = [*self._fleet.problems(), *filter(None, [self._file.problem])]
        self._notifications.turn(own, stamp)
        self._save(stamp)
        # Acknowledge only after saving, so that the broker redelivers an incident after a crash.
        for connection, mid in self._unacknowledged:
            connection.acknowledge([mid])
        self._unacknowledged = []
        problems = [f"{self._office.upstream.address}: {link.problem}"] if link.problem else []
        self._problems = [*problems, *self._notifications.problems(), *own]
        self._connected, self._checked_s = link.connection is not None, stamp.mono_s

    def _save(self, stamp: GatewayTime, *, at_stop: bool = False) -> None:
        """Save the state if anything has changed that a restart must not lose."""
        state, ledger = self._file.state, self._fleet.ledger
        state.gateways = [name for name in self._fleet.roster if name not in self._office.sites]
        changes = self._notifier.pop_changes(stamp)
        for key, value in changes:
            if value is None:
                state.notifier.pop(key, None)
            else:
                state.notifier[key] = value
        marker = state.gateways, list(state.outages), ledger.revision, len(state.relayed)
        is_due = at_stop or self._file.problem or stamp.mono_s >= self._saved_s + SAVE_EVERY_S
        if changes or marker != self._saved or is_due:
            ledger.store(state)
            self._file.save()
            self._saved, self._saved_s = marker, stamp.mono_s

    def _stop_notifier(self) -> None:
        """Let a notification that is being sent finish, or the next start would send it again."""
        until_s = time.monotonic() + STOP_S
        while (stamp := now()).mono_s < until_s:
            if self._notifier.due_s >= stamp.mono_s + CHECK_EVERY_S:
                break
            self._notifier.turn(stamp)
            time.sleep(0.02)
        self._notifications.close()
        self._save(now(), at_stop=True)


class _OfficeLink:
    """The lasting connection to the broker, which reconnects. Only the login has its own thread."""

    def __init__(self, office: Office, identity: str, roster: Roster) -> None:
        self.connection: Connection | None = None
        self.problem: str | None = None
        """Why there is no connection. None while connected, and until an attempt has failed."""
        broker = replace(office.upstream, keepalive=min(office.upstream.keepalive, KEEPALIVE_S))
        client_id = f"{broker.client_id or 'stare'}-fleet-{identity}"
        self._login = Login(broker, client_id, durable=office.relays_incidents)
        self._topics = office.topics
        self._roster = roster
        self._waker = Waker()
        self._backoff = Backoff(FIRST_PAUSE_S, LONGEST_PAUSE_S)
        self._attempt: Future[Connection] | None = None
        self._retry_s = self._connected_s = 0.0

    def pump(self, timeout_s: float) -> None:
        """Wait for messages, which gather in `connection.received`, or for a login."""
        try:
            if self.connection is not None:
                self.connection.pump(timeout_s)
            elif self._attempt is not None and self._attempt.done():
                attempt, self._attempt = self._attempt, None
                self._subscribe(attempt.result())
            else:
                if self._attempt is None and time.monotonic() >= self._retry_s:
                    self._attempt = Future()
                    threading.Thread(target=self._log_in, args=[self._attempt], daemon=True).start()
                time.sleep(min(timeout_s, 0.05))
        except LinkError as error:
            self._disconnect(str(error))

    def close(self) -> None:
        if self.connection is not None:
            self.connection.close(politely=True)
            self.connection = None

    def _log_in(self, attempt: Future[Connection]) -> None:
        try:
            attempt.set_result(connect(self._login, self._waker))
        except Exception as error:
            attempt.set_exception(error)

    def _subscribe(self, connection: Connection) -> None:
        try:
            incidents = [any_name(self._topics.incidents)]
            subscribe(connection, incidents, qos=1, optional=not self._login.durable)
            subscribe_to_statuses(connection, self._topics.status, self._roster)
        except LinkError:
            connection.close()
            raise
        self.connection, self.problem, self._connected_s = connection, None, time.monotonic()
        log.info("connected to %s", self._login.broker.address)

    def _disconnect(self, problem: str) -> None:
        """Close the connection, keep the reason, and set the time of the next attempt."""
        if self.connection is not None and time.monotonic() - self._connected_s > STABLE_AFTER_S:
            self._backoff.reset()
        self.close()
        if problem != self.problem:
            log.warning("%s: %s", self._login.broker.address, problem)
        self.problem = problem
        self._retry_s = time.monotonic() + self._backoff.pause_s()
