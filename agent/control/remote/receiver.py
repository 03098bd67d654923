"""The gateway's side: which messages on the commands topic are obeyed, and what is answered.

Memory: MAX_TICKETS tokens and MAX_HELLOS ids.
"""

import os
import zlib
from collections import deque
from collections.abc import Callable
from math import ceil, inf
from typing import Literal

import msgspec

from agent.control.remote import messages
from agent.control.remote.messages import Command, Hello, Reply, Ticket
from agent.control.requests import Refusal, RemoteReply, RemoteRequest

MAX_TICKETS = 64
"""Commands that may be under way at once. Past it, the oldest ticket is withdrawn."""
MAX_HELLOS = 1000
TOO_LONG = "The answer is too long to send through the broker. Ask for less, or ask on the gateway."

Reason = Literal["retained", "too_large", "unsigned", "bad_signature", "other_site", "replayed"]
"""`replayed` includes a command whose ticket has expired, or is from before a restart."""

CarryOut = Callable[[RemoteRequest, str], RemoteReply]
"""Given a request, and who sent it."""


class RefusedError(Exception):
    def __init__(self, reason: Reason) -> None:
        self.reason = reason


class CommandReceiver:
    def __init__(self, site: str, agent: str | None, secret: str, carry_out: CarryOut) -> None:
        self._site, self._agent, self._secret = site, agent, secret
        self._carry_out = carry_out
        self._expiries_s: dict[str, float] = {}
        """By ticket, oldest first."""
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

    def _reply(self, command: Command) -> list[Reply]:
        reply = msgspec.json.encode(self._answer(command))
        data, size = zlib.compress(reply), messages.PART_BYTES
        if len(reply) > messages.MAX_REPLY_BYTES or len(data) > messages.MAX_PARTS * size:
            data = zlib.compress(msgspec.json.encode(Refusal(TOO_LONG)))
        parts = ceil(len(data) / size)
        return [
            Reply(
                site=self._site,
                agent=self._agent,
                id=command.id,
                part=part,
                parts=parts,
                data=data[part * size : (part + 1) * size],
            )
            for part in range(parts)
        ]
