"""Notices, the notifications that are made of them, and what is exchanged with the child."""

from typing import Literal

from msgspec import Struct

from agent.model.events import Resolution, Severity

Occasion = Literal["opening", "reminder", "ending"]
"""Why a notification is sent: a condition began, is still open, or has ended."""


class Notice(Struct, frozen=True, kw_only=True):
    """A condition to tell people of: an incident, or a gateway that is offline."""

    id: str
    device: str | None
    """The name that an entry's `devices` globs are matched against. None matches every entry."""
    aliases: tuple[str, ...] = ()
    """Further names that an entry's `devices` globs may match."""
    name: str
    """What people call the device."""
    what: str
    """Two or three words for the title, such as `limit broken`."""
    severity: Severity
    summary: str
    asset: str | None = None
    progress: str = ""
    """A phrase with the value now and the peak, or empty if there is none."""
    acknowledged: bool = False
    muted: bool = False
    immediate: bool = False
    """True skips the notifier's default for `after`. An entry's own `after` still applies."""


class TrackedNotice(Struct):
    """One notice, and how far one address has been told of it. Times are monotonic."""

    notice: Notice
    opened_s: float
    told_s: float | None = None
    """When its opening, or the latest reminder, was delivered."""
    ended_s: float | None = None
    """When the condition ended. The notice is tracked until its ending is delivered."""
    resolution: Resolution = "recovered"
    """How the condition ended. It means nothing before `ended_s` is set."""
    ending_summary: str = ""

    @property
    def has_ended(self) -> bool:
        return self.ended_s is not None

    @property
    def occasion(self) -> Occasion:
        """What the address is to be sent next."""
        if self.told_s is None:
            return "opening"
        return "ending" if self.has_ended else "reminder"


class NoticeBatch(Struct, frozen=True):
    """The notices that one notification covers, the most severe first."""

    occasion: Occasion
    items: list[TrackedNotice]
    time_s: float
    """When the batch was made."""
    late_s: float
    """How long ago its oldest item could first have been sent."""


class Notification(Struct, frozen=True):
    title: str
    body: str
    tone: Literal["info", "success", "warning", "failure"]
    """Apprise's notification type. Services choose a colour or an icon by it."""


class Job(Struct, frozen=True):
    """One request to the child process, which answers with `number` and a SendOutcome."""

    number: int
    url: str
    notification: Notification | None
    """What to send. With None, the child only checks that Apprise can use the URL."""


class SendOutcome(Struct, frozen=True):
    result: Literal["sent", "partly sent", "refused", "failed"]
    """`refused` means that the service rejected this text, and might accept another."""
    why: str = ""
