"""The gateway's side: which messages on the commands topic are obeyed, and what is answered.

RemoteCommands listens on the upstream link, if `commands.secret_file` is set. CommandReceiver
checks each message's signature and ticket, and does no I/O.

Memory: MAX_TICKETS tokens and MAX_HELLOS ids.
"""

import logging
import os
import zlib
from collections import deque
from collections.abc import Callable, Iterator
from math import ceil, inf
from typing import Literal

import msgspec

from agent.config.credentials import command_secret
from agent.config.site import Site
from agent.control.remote import messages
from agent.control.remote.messages import Command, Hello, ReplyPart, Ticket
from agent.control.requests import Refusal, RemoteReply, RemoteRequest
from agent.model.clocks import GatewayTime
from agent.model.errors import ConfigError
from agent.model.status import CommandCounts
from agent.mqtt.link import Link
from agent.mqtt.topics import agent_topic
from agent.system.log import sparingly
from agent.system.part import Part
from agent.upstream.send_queue import SendQueue

MAX_TICKETS = 64
"""How many commands may be under way at once. Beyond that, the oldest ticket is withdrawn."""
MAX_HELLOS = 1000
"""How many ids of hellos are remembered, so that a replayed hello gets no ticket."""
TOO_LONG = "The answer is too long to send through the broker. Ask for less, or ask on the gateway."

Reason = Literal["retained", "too_large", "unsigned", "bad_signature", "other_site", "replayed"]
"""Why a message was refused. `replayed` includes a command whose ticket has expired, or is from
before a restart."""

CarryOut = Callable[[RemoteRequest, str], RemoteReply]
"""Carries out a request. The second argument says who sent it, as user@host."""


class RefusedError(Exception):
    def __init__(self, reason: Reason) -> None:
        self.reason = reason


class RemoteCommands(Part):
    def __init__(
        self, site: Site, upstream: Link, send_queue: SendQueue, carry_out: CarryOut
    ) -> None:
        self._upstream = upstream
        self._send_queue = send_queue
        self._carry_out = carry_out
        self._counts = CommandCounts()
        self._receiver: CommandReceiver | None = None
        self._unreadable: str | None = None
        self.reload(site)

    @property
    def counts(self) -> CommandCounts | None:
        """The commands accepted and refused so far, or None while remote commands are off."""
        if self._receiver is None:
            return None
        refused = dict(self._counts.refused)
        if overflowed := self._upstream.overflowed:
            refused["too_many"] = overflowed
        return CommandCounts(self._counts.accepted, refused)

    def reload(self, site: Site) -> None:
        self._commands = agent_topic(site.topics.commands, site.site, site.agent)
        self._replies = agent_topic(site.topics.replies, site.site, site.agent)
        self._receiver = self._unreadable = None
        if site.commands.secret_file is not None:
            try:
                secret = command_secret(site.commands, site.site)
                self._receiver = CommandReceiver(site.site, site.agent, secret, self._accept)
            except ConfigError as error:
                self._unreadable = f"remote commands are off: {error}"
        self._upstream.listen(*[self._commands] * (self._receiver is not None))

    def turn(self, now: GatewayTime) -> None:
        received = self._upstream.received
        for _ in range(len(received)):
            _topic, payload, retained, _mid = received.popleft()
            # An empty message is how someone deletes a retained one.
            if self._receiver is None or not payload:
                continue
            try:
                for reply in self._receiver.receive(payload, now.mono_s, retained=retained):
                    self._send_queue.post_reply(self._replies, reply)
            except RefusedError as error:
                refused = self._counts.refused
                refused[error.reason] = refused.get(error.reason, 0) + 1
                text = f"refused a remote command: {error.reason.replace('_', ' ')}"
                sparingly(logging.WARNING, "remote command", text)

    def problems(self) -> Iterator[str]:
        if self._unreadable:
            yield self._unreadable
        connection = self._upstream.connection
        if connection is not None and (refusal := connection.subscriptions.get(self._commands)):
            yield f"the upstream broker will not deliver {self._commands}: {refusal}"

    def _accept(self, request: RemoteRequest, origin: str) -> RemoteReply:
        self._counts.accepted += 1
        return self._carry_out(request, origin)


class CommandReceiver:
    def __init__(self, site: str, agent: str | None, secret: str, carry_out: CarryOut) -> None:
        self._site, self._agent, self._secret = site, agent, secret
        self._carry_out = carry_out
        self._expiries_s: dict[str, float] = {}
        """When each ticket expires, oldest first."""
        self._hellos: deque[str] = deque(maxlen=MAX_HELLOS)

    def receive(self, payload: bytes, now_s: float, *, retained: bool = False) -> list[bytes]:
        """The payloads to answer with. Raises RefusedError, and then nothing was done."""
        if retained:
            raise RefusedError("retained")
        if len(payload) > messages.MAX_COMMAND_BYTES:
            raise RefusedError("too_large")
        if (message := messages.verify(payload, self._secret)) is None:
            raise RefusedError("bad_signature" if messages.has_signature(payload) else "unsigned")
        if (message.site, message.agent) != (self._site, self._agent):
            raise RefusedError("other_site")
        match message:
            case Hello() if message.id not in self._hellos:
                return [messages.sign(self._ticket(message, now_s), self._secret)]
            case Command() if now_s <= self._expiries_s.pop(message.ticket, -inf):
                return [messages.sign(part, self._secret) for part in self._reply(message)]
        raise RefusedError("replayed")

    def _ticket(self, hello: Hello, now_s: float) -> Ticket:
        self._hellos.append(hello.id)
        if len(self._expiries_s) >= MAX_TICKETS:
            del self._expiries_s[next(iter(self._expiries_s))]
        ticket = os.urandom(16).hex()
        self._expiries_s[ticket] = now_s + messages.TICKET_S
        return Ticket(site=self._site, agent=self._agent, id=hello.id, ticket=ticket)

    def _answer(self, command: Command) -> RemoteReply:
        try:
            request = msgspec.json.decode(command.request, type=RemoteRequest)
        except ValueError as error:
            return Refusal(f"This gateway does not take that request: {error}")
        return self._carry_out(request, command.origin)

    def _reply(self, command: Command) -> list[ReplyPart]:
        reply = msgspec.json.encode(self._answer(command))
        data, size = zlib.compress(reply), messages.PART_BYTES
        if len(reply) > messages.MAX_REPLY_BYTES or len(data) > messages.MAX_PARTS * size:
            data = zlib.compress(msgspec.json.encode(Refusal(TOO_LONG)))
        parts = ceil(len(data) / size)
        return [
            ReplyPart(
                site=self._site,
                agent=self._agent,
                id=command.id,
                part=part,
                parts=parts,
                data=data[part * size : (part + 1) * size],
            )
            for part in range(parts)
        ]
