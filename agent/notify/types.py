"""What people are told of, what they are sent, and how each address is doing."""

from typing import Literal

from msgspec import Struct

from agent.model.events import Resolution, Severity

Occasion = Literal["opening", "reminder", "ending"]


class Notice(Struct, frozen=True, kw_only=True):
    """A condition to tell people of: an incident, or a gateway that is offline."""

    id: str
    device: str | None
    """What an entry's `devices` are matched against. None concerns every device."""
    aliases: tuple[str, ...] = ()
    """Further names that they may match."""
    name: str
    """What people call the device."""
    what: str
    """Two or three words for the title, such as `limit broken`."""
    severity: Severity
    summary: str
    asset: str | None = None
    progress: str = ""
    """The value now and the peak."""
    acknowledged: bool = False
    muted: bool = False
    immediate: bool = False
    """The notifier's default for `after` does not apply. An entry's own `after` still does."""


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
    """What one notification covers, the most severe first."""

    occasion: Occasion
    items: list[TrackedNotice]
    time_s: float
    """When it was put together."""
    late_s: float
    """Since its oldest item could first have been sent."""


class Notification(Struct, frozen=True):
    title: str
    body: str
    tone: Literal["info", "success", "warning", "failure"]
    """Apprise's notification type. Services choose a colour or an icon by it."""


class Job(Struct, frozen=True):
    number: int
    url: str
    notification: Notification | None
    """None only asks whether Apprise can use the URL."""


class SendOutcome(Struct, frozen=True):
    result: Literal["sent", "partly sent", "refused", "failed"]
    """`refused` is for this one text, which another might not be."""
    why: str = ""
