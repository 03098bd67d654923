"""The requests that only the control socket takes, and their replies.

No message is large. An export comes in pages, and models and backups pass as files in the state
folder, which whoever may use the socket can reach.
"""

from typing import Annotated

from msgspec import Meta, Struct

from agent.control.requests import Name, RemoteReply, RemoteRequest, Time

MODELS_PREFIX = "learn-"
MAX_MODELS_BYTES = 32 << 20


class Export(Struct, frozen=True, tag="export"):
    """The reply is an ExportPage."""

    device: Name
    since: Time
    until: Time | None = None


class FindDevice(Struct, frozen=True, tag="find"):
    """The reply is a FoundDevice."""

    device: Name


class Learn(Struct, frozen=True, tag="learn"):
    device: Name
    models_file: Annotated[str, Meta(pattern=rf"^{MODELS_PREFIX}\w+\Z")]
    """The name of a file in the state folder that holds the packed models."""
    source: Name
    """The recording's name, for the history."""


class Rename(Struct, frozen=True, tag="rename"):
    old: Name
    new: Name


class Freeze(Struct, frozen=True, tag="freeze"):
    """Save the models, and keep state.db unchanged until Thaw. The reply is a FreezeReply."""

    backup: Name
    """A random id, which tells this backup from others."""


class Thaw(Struct, frozen=True, tag="thaw"):
    backup: Name


Request = RemoteRequest | Export | FindDevice | Learn | Rename | Freeze | Thaw

ExportRow = tuple[int, str, float, float, float, int]
"""UTC seconds, field, minimum, mean, maximum, count."""


class ExportPage(Struct, frozen=True, tag="export"):
    timezone: str | None
    rows: list[ExportRow]
    next: Export | None
    """The request for the next page."""


class FoundDevice(Struct, frozen=True, tag="found"):
    device: str
    fields: list[str]
    """The fields that the device is known to send."""


class FreezeReply(Struct, frozen=True, tag="freeze"):
    file: str | None
    """The frozen file, in the state folder. None while models are still being saved: ask again."""


Reply = RemoteReply | ExportPage | FoundDevice | FreezeReply
