"""The four messages of a remote command, and their signature.

    office                gateway
    Hello      ------->
               <-------   Ticket     a random token, good for one command within TICKET_S
    Command    ------->              carries the token
               <-------   ReplyPart  as many as the reply takes

This is challenge and response: the gateway times its own tickets and keeps them only in memory. So
no clock need be right, and a command that was captured is worthless after its use or a restart.
"""

import hmac
from typing import Annotated, Literal

import msgspec
from msgspec import Meta, Raw, Struct

TICKET_S = 30.0
MAX_COMMAND_BYTES = 16_384
MAX_REPLY_BYTES = 16_000_000
"""The largest reply, before it is compressed."""
PART_BYTES = 72_000
"""In Base64 and with its signature, a part stays below the 128 kB that AWS IoT allows."""
MAX_PARTS = 24
MAX_ORIGIN = 100

_PREFIX = b'{"signature":"'
_BODY_AT = len(_PREFIX) + 64 + len(b'",')

_Token = Annotated[str, Meta(max_length=64)]


class _Message(Struct, frozen=True, kw_only=True, tag_field="type"):
    schema: Literal[1] = 1
    site: str
    agent: str | None
    id: _Token
    """A random id that the office draws. The gateway's answer has the same one."""


class Hello(_Message, frozen=True, kw_only=True, tag="hello"):
    pass


class Ticket(_Message, frozen=True, kw_only=True, tag="ticket"):
    ticket: _Token


class Command(_Message, frozen=True, kw_only=True, tag="command"):
    ticket: _Token
    origin: Annotated[str, Meta(max_length=MAX_ORIGIN)]
    """Who sent it, as user@host, for the history."""
    request: Raw


class ReplyPart(_Message, frozen=True, kw_only=True, tag="reply"):
    part: Annotated[int, Meta(ge=0, lt=MAX_PARTS)]
    parts: Annotated[int, Meta(ge=1, le=MAX_PARTS)]
    data: bytes
    """The parts, joined in order, are the reply's JSON compressed by zlib."""


SignedMessage = Hello | Ticket | Command | ReplyPart


def sign(message: SignedMessage, secret: str) -> bytes:
    """The message's JSON, with an HMAC-SHA256 of that JSON put in as its first key."""
    return _signed(msgspec.json.encode(message), secret)


def verify(payload: bytes, secret: str) -> SignedMessage | None:
    """The message, or None if this secret did not sign it. Only a signed payload is parsed."""
    body = b"{" + payload[_BODY_AT:]
    if not hmac.compare_digest(payload, _signed(body, secret)):
        return None
    try:
        message: SignedMessage = msgspec.json.decode(body, type=SignedMessage)
    except (ValueError, RecursionError):
        return None
    return message


def has_signature(payload: bytes) -> bool:
    return payload.startswith(_PREFIX)


def _signed(body: bytes, secret: str) -> bytes:
    signature = hmac.digest(secret.encode(), body, "sha256").hex().encode()
    return b'%s%s",%s' % (_PREFIX, signature, body[1:])
