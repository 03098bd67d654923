"""What each `notify` entry has been told, in the `notifications` table.

The key is `ADDRESS/INCIDENT`, where ADDRESS is a digest of the entry's URL, and the value is JSON.
A key with no incident only says that the address was configured.
"""

from msgspec import Struct

from agent.model.events import Resolution, Severity


class StoredNotice(Struct, omit_defaults=True):
    """Times are UTC seconds. The other fields are those of a Notice."""

    device: str | None
    name: str
    what: str
    severity: Severity
    summary: str
    opened: float
    asset: str | None = None
    aliases: tuple[str, ...] = ()
    immediate: bool = False
    told: float | None = None
    """When its opening, or the latest reminder, was delivered."""
    ending: tuple[str, Resolution, float] | None = None
    """The summary, the resolution and the time of an ending that is still to be delivered."""
