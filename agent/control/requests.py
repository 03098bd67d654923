"""What a command asks of a daemon, and the replies: the same on the socket and through the broker.

A device is named as it was typed, and the daemon finds it, so that one exchange is enough.
"""

from datetime import datetime
from typing import Annotated, Literal, Protocol, TypeVar

import msgspec
from msgspec import Meta, Struct

from agent.history.incident_sheet import IncidentSheet
from agent.history.types import Action, PastIncident, PastMute
from agent.model.errors import AgentError
from agent.model.status import Status
from agent.notify.tokens import MAX_TOKEN_CHARS

MAX_MUTE_S = 365 * 86_400
MAX_NOTE = 500
"""The most characters that a note or a reason may have."""
MAX_BY = 100
MAX_TARGET = 6000
"""The most characters in what `ack` is given. That holds 200 ids, even if each has its own run."""
OTHER_VERSION = "The running stare-agent is another version. Restart it."

Name = Annotated[str, Meta(max_length=1000)]
Note = Annotated[str, Meta(max_length=MAX_NOTE)]
Time = Annotated[str, Meta(max_length=100)]
"""As typed: an age such as `24h`, or a date. The daemon reads it, by its own clock and zone."""


class ShowStatus(Struct, frozen=True, tag="status"):
    """The reply is a StatusReply."""


class ListHistory(Struct, frozen=True, tag="history"):
    """The reply is a HistoryReply."""

    device: Name | None = None
    since: Time = "24h"
    until: Time | None = None
    offset: Annotated[int, Meta(ge=0, le=1 << 31)] = 0
    incidents_only: bool = False


class Acknowledge(Struct, frozen=True, tag="ack"):
    target: Annotated[str, Meta(max_length=MAX_TARGET)]
    """A device, an asset, or incidents' ids as `joined_ids` writes them."""
    note: Note | None = None
    normal: bool = False
    by: Annotated[str, Meta(max_length=MAX_BY)] | None = None
    """Who gives the acknowledgement."""


class SetMute(Struct, frozen=True, tag="mute"):
    pattern: Name
    """A device, an asset, or a glob. Only a device's own name or label silences its alarms."""
    duration_s: Annotated[float, Meta(ge=0, le=MAX_MUTE_S)]
    reason: Note | None = None


class Relearn(Struct, frozen=True, tag="relearn"):
    device: Name


class Answer(Struct, frozen=True, tag="answer"):
    """An answer to a notification. With no action, it only looks. The reply is a SheetReply."""

    token: Annotated[str, Meta(max_length=MAX_TOKEN_CHARS)]
    action: Literal["ack", "normal", "mute"] | None = None
    by: Annotated[str, Meta(max_length=MAX_BY)] = ""
    note: Note = ""
    only: list[Name] | None = None
    """The ids of those of the token's incidents that are meant, or None for all."""


RemoteRequest = ShowStatus | ListHistory | Acknowledge | SetMute | Relearn | Answer
"""The requests that may come through the upstream broker."""


class StatusReply(Struct, frozen=True, tag="status"):
    status: Status


class HistoryReply(Struct, frozen=True, tag="history"):
    """One page of the history, newest first."""

    timezone: str | None
    since: datetime
    until: datetime | None
    incidents: list[PastIncident]
    mutes: list[PastMute]
    actions: list[Action]
    next: ListHistory | None
    """The request for the next page."""


class SheetReply(Struct, frozen=True, tag="sheet"):
    sheet: IncidentSheet


class Done(Struct, frozen=True, tag="done"):
    text: str
    """What was done, in sentences for the operator."""


class Refusal(Struct, frozen=True, tag="refusal"):
    text: str
    """The cause and the fix."""


RemoteReply = StatusReply | HistoryReply | SheetReply | Done | Refusal

_Reply = TypeVar("_Reply")


class Client(Protocol):
    """A daemon, on this computer or at another site."""

    def ask(self, request: RemoteRequest, expected: type[_Reply]) -> _Reply:
        """Raises AgentError if there is no reply, or a refusal."""

    def close(self) -> None:
        """Give up the connection, if one is kept."""


def answer_of(keys: dict[str, object]) -> Answer:
    """The request that a form describes. Raises AgentError."""
    try:
        return msgspec.convert(keys, Answer)
    except msgspec.ValidationError:
        raise AgentError(
            f"An answer is ack, normal or mute. A name may have {MAX_BY} characters, and a note "
            f"{MAX_NOTE}."
        ) from None


def expected_reply(reply: object, expected: type[_Reply]) -> _Reply:
    """The reply, if it is of the expected kind. Raises AgentError otherwise."""
    if isinstance(reply, expected):
        return reply
    raise AgentError(reply.text if isinstance(reply, Refusal) else OTHER_VERSION)
