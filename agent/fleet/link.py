"""The lasting connection of `fleet --serve`. Only the login runs on a thread of its own."""

import threading
import time
from concurrent.futures import Future

from msgspec.structs import replace

from agent.config.delivery import any_name
from agent.config.office import Office
from agent.config.section import Duration
from agent.fleet.roster import Roster
from agent.fleet.subscription import subscribe, subscribe_to_statuses
from agent.mqtt.connection import Connection, LinkError, Login, connect
from agent.mqtt.link import FIRST_PAUSE_S, STABLE_AFTER_S
from agent.system.clock import Backoff
from agent.system.log import log
from agent.system.waker import Waker

KEEPALIVE_S = Duration(20)
"""A dead link must show before any gateway's status is overdue, or the gateways get the blame."""
LONGEST_PAUSE_S = 5.0


class OfficeLink:
    def __init__(self, office: Office, identity: str, roster: Roster) -> None:
        self.connection: Connection | None = None
        self.problem: str | None = None
        """Why there is no connection. None until the first attempt has failed."""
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
            self._lose(str(error))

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
            if self._login.durable:
                subscribe(connection, [any_name(self._topics.incidents)], qos=1)
            subscribe_to_statuses(connection, self._topics.status, self._roster)
        except LinkError:
            connection.close()
            raise
        self.connection, self.problem, self._connected_s = connection, None, time.monotonic()
        log.info("connected to %s", self._login.broker.address)

    def _lose(self, problem: str) -> None:
        if self.connection is not None and time.monotonic() - self._connected_s > STABLE_AFTER_S:
            self._backoff.reset()
        self.close()
        if problem != self.problem:
            log.warning("%s: %s", self._login.broker.address, problem)
        self.problem = problem
        self._retry_s = time.monotonic() + self._backoff.pause_s()
