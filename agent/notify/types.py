"""Notices, the notifications that are made of them, and what is exchanged with the child."""

from collections.abc import Iterable
from math import inf
from typing import Literal, Protocol

from msgspec import Struct

from agent.model.events import Kind, Resolution, Severity

Occasion = Literal["opening", "reminder", "ending", "digest"]
"""Why a notification is sent: a condition began, is still open or has ended, or a day is over."""


class Notice(Struct, frozen=True, kw_only=True):
    """A condition to tell people of: an incident, a gateway that is offline, or its problem."""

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
    kind: Kind | Literal["problem"] | None = None
    gateway: str = ""
    """In the office, the name of the gateway that has the incident."""
    incident: str | None = None
    """The id by which that gateway knows the incident. Only an incident can be answered."""
    since_s: float = 0.0
    """When the fault began, in UTC seconds."""
    unnoticed_s: float = 0.0
    """For how long the fault had lasted when its incident opened."""


Names = tuple[str, ...]
"""The names that an entry's `devices` globs may match. People are shown the first."""


class Overview(Struct, frozen=True):
    """What a digest says besides the notices."""

    totals: str
    sections: dict[str, list[tuple[Names, str]]] = {}
    """By their heading, further lines, each with the names of what it is about."""


class Watcher(Protocol):
    """The daemon or the office, as the notifier sees it."""

    def notices(self) -> Iterable[Notice]:
        """All that is open now, with its acknowledgements, mutes and values."""

    def overview(self) -> Overview: ...

    def token(self, gateway: str, incidents: str) -> str | None:
        """A token that answers these `joined_ids`, or None if that gateway cannot be answered."""


class TrackedNotice(Struct):
    """One notice, and how far one recipient has been told of it. Times are monotonic."""

    notice: Notice
    opened_s: float
    told_s: float | None = None
    """When its opening, or the latest reminder, was delivered."""
    ended_s: float | None = None
    """When the condition ended. The notice is tracked until its ending is delivered."""
    resolution: Resolution = "recovered"
    """How the condition ended. It means nothing before `ended_s` is set."""
    ending_summary: str = ""
    thread: str | None = None
    """The id of the first notice of its thread. It is None until the policy has looked at it."""
    postponed_s: float = -inf
    """It is not tried again before this time, though others are."""

    @property
    def has_ended(self) -> bool:
        return self.ended_s is not None

    @property
    def occasion(self) -> Occasion:
        """What the recipient is to be sent next."""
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
    companions: list[TrackedNotice] = []
    """The other open notices of its threads."""


class Notification(Struct, frozen=True):
    title: str
    body: str
    tone: Literal["info", "success", "warning", "failure"]
    """Apprise's notification type. Services choose a colour or an icon by it."""
    loudness: Literal["quiet", "normal", "ringing"] = "normal"
    page: str = "test"
    """The key of the page that this opens on a paging service or, with `ends_page`, ends."""
    ends_page: bool = False
    footer: str = ""
    """Links and commands. They hold none of the users' text, and are never cut or changed."""
    link: str | None = None
    """Where a tap on the notification itself leads."""
    buttons: dict[str, str] = {}
    """By its label, the text that each of ntfy's buttons posts."""


class Job(Struct, frozen=True):
    """One request to the child process, which answers with `number` and a SendOutcome."""

    number: int
    url: str
    notification: Notification | None
    """What to send. With None, the child only checks the URL, and describes its service."""
    recipient: int | None = None
    """The place of the one recipient who is to get it, or None for all."""


class AnswerTopic(Struct, frozen=True):
    """The ntfy topic to which the buttons post, and how it is read."""

    url: str
    authorization: str | None
    verify: bool


class Service(Struct, frozen=True):
    recipients: int = 1
    is_pager: bool = False
    """It keeps a page open until that is ended by its key."""
    answers: AnswerTopic | None = None


class SendOutcome(Struct, frozen=True):
    result: Literal["sent", "unsure", "refused", "failed"]
    """`unsure` means that it may have arrived. `refused` means that the service rejected this text,
    and might accept another."""
    why: str = ""
    retry_after_s: float = 0.0
    """How long the service has asked to be left alone."""
    service: Service = Service()
    """What a check has found."""
