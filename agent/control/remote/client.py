"""The office's side: a gateway, as a command with `--site` sees it through the upstream broker."""

import os
import socket
import time
import zlib
from collections.abc import Callable, Iterator
from typing import TypeVar

import msgspec

from agent.config.credentials import command_secret
from agent.config.office import Office
from agent.control.remote import messages
from agent.control.remote.messages import Command, Hello, ReplyPart, SignedMessage, Ticket
from agent.control.requests import RemoteReply, RemoteRequest, expected_reply
from agent.control.user import user_name
from agent.model.errors import AgentError, ConfigError
from agent.model.status import StatusMessage
from agent.model.text import printable
from agent.mqtt.connection import CONNECT_TIMEOUT_S, Connection, LinkError, Packet, connect
from agent.mqtt.logins import visitor
from agent.mqtt.topics import agent_topic, site_and_agent
from agent.system.waker import Waker

HELLO_WAITS_S = (5.0, 10.0)
"""How long to wait for a ticket after each hello. A reconnecting gateway may miss the first."""
REPLY_S = messages.TICKET_S + 1
"""How long to wait for a reply. It is longer than a ticket lasts, so that a command cannot take
effect after the operator was told that no answer came."""
UNCERTAIN = "It may or may not have been carried out; `history --site` lists those that were."

_Reply = TypeVar("_Reply")


class RemoteClient:
    """A remote gateway, connected to at the first request. Every method raises AgentError."""

    def __init__(self, office: Office, name: str) -> None:
        """`name` is SITE or SITE/AGENT."""
        self._office = office
        self._site, self._agent = site, agent = site_and_agent(name)
        self._name = printable(name)
        try:
            self._secret = command_secret(office.commands, site)
        except ConfigError as error:
            raise AgentError(f"The office file has no secret for {self._name}: {error}") from None
        topics = office.topics
        self._commands, self._replies, self._status_topic = (
            agent_topic(template, site, agent)
            for template in (topics.commands, topics.replies, topics.status)
        )
        self._status = b""
        self._connection: Connection | None = None

    def ask(self, request: RemoteRequest, expected: type[_Reply]) -> _Reply:
        answer = self._exchange(msgspec.json.encode(request))
        try:
            reply = msgspec.json.decode(answer, type=RemoteReply)
        except msgspec.DecodeError:
            raise AgentError(f"{self._name} runs another version. Upgrade the older.") from None
        return expected_reply(reply, expected)

    def close(self) -> None:
        if self._connection is not None:
            self._connection.close(politely=True)

    def _exchange(self, request: bytes) -> bytes:
        broker = f"The upstream broker {self._office.upstream.address}"
        try:
            connection = self._connection = self._connection or self._connect()
            ticket = self._ticket(connection)
        except LinkError as error:
            raise AgentError(f"{broker}: {error}. Nothing was done.") from None
        try:
            return self._command(connection, ticket, request)
        except LinkError as error:
            raise AgentError(f"{broker}: {error}. The command was sent. {UNCERTAIN}") from None

    def _connect(self) -> Connection:
        connection = connect(visitor(self._office.upstream), Waker())
        # QoS 1 gains nothing in a clean session, and a NATS cluster with a node down may refuse it.
        for topic in (self._replies, self._status_topic):
            connection.subscribe(topic, qos=0)
        if not connection.wait(lambda: len(connection.subscriptions) == 2, CONNECT_TIMEOUT_S):
            raise LinkError("connection", "it did not answer a subscription")
        if refusal := connection.subscriptions[self._replies]:
            raise LinkError("login", f"it refuses to deliver {self._replies}: {refusal}")
        return connection

    def _ticket(self, connection: Connection) -> str:
        ids = []
        for wait_s in HELLO_WAITS_S:
            ids.append(os.urandom(12).hex())
            self._publish(connection, Hello(site=self._site, agent=self._agent, id=ids[-1]))
            for answer in self._answers(connection, ids.__contains__, wait_s):
                if isinstance(answer, Ticket):
                    return answer.ticket
        raise AgentError(
            f"No answer came from {self._name} within {sum(HELLO_WAITS_S):g} s, "
            f"and nothing was done.\n{self._likely_cause()}"
        )

    def _command(self, connection: Connection, ticket: str, request: bytes) -> bytes:
        command = Command(
            site=self._site,
            agent=self._agent,
            id=os.urandom(12).hex(),
            ticket=ticket,
            origin=_origin(),
            request=msgspec.Raw(request),
        )
        self._publish(connection, command)
        parts: dict[int, bytes] = {}
        while True:
            # On a slow link, each part gets the whole time.
            answers = self._answers(connection, command.id.__eq__, REPLY_S)
            reply = next(
                (a for a in answers if isinstance(a, ReplyPart) and a.part not in parts), None
            )
            if reply is None:
                raise AgentError(
                    f"The command was sent to {self._name}, but no answer came within "
                    f"{REPLY_S:g} s.\n{UNCERTAIN} It can no longer take effect."
                )
            parts[reply.part] = reply.data
            if len(parts) == reply.parts:
                data = b"".join(parts[number] for number in sorted(parts))
                return zlib.decompressobj().decompress(data, messages.MAX_REPLY_BYTES)

    def _publish(self, connection: Connection, message: SignedMessage) -> None:
        connection.outgoing.append(Packet(self._commands, messages.sign(message, self._secret)))

    def _answers(
        self, connection: Connection, is_ours: Callable[[str], bool], wait_s: float
    ) -> Iterator[SignedMessage]:
        """The gateway's signed answers to our messages, until the time is up."""
        until_s = time.monotonic() + wait_s
        while connection.received or (until_s - time.monotonic()) > 0:
            if not connection.received:
                connection.pump(min(until_s - time.monotonic(), 1))
                if connection.answers and (refusal := connection.answers.popleft()[1]):
                    raise LinkError("login", f"it refuses messages on {self._commands}: {refusal}")
                continue
            topic, payload, *_ = connection.received.pop(0)
            if topic == self._status_topic:
                self._status = payload
            elif (answer := messages.verify(payload, self._secret)) and is_ours(answer.id):
                yield answer

    def _likely_cause(self) -> str:
        """A guess at why no answer came, from the gateway's retained status.

        A gateway answers nothing that it cannot verify, so that status is the only clue.
        """
        try:
            status = msgspec.json.decode(self._status, type=StatusMessage)
        except ValueError:
            return "The broker has no status under that name. `stare-agent fleet` lists the names."
        if status.state == "offline":
            return "It is offline."
        return (
            "Its last status says that it is online. Check that its site file has "
            "commands.secret_file, that its secret is the same as this one, and that the broker's "
            f"ACL lets it read {self._commands} and write {self._replies}."
        )


def _origin() -> str:
    return printable(f"{user_name()}@{socket.gethostname()}")[: messages.MAX_ORIGIN]
