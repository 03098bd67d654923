"""An entry under `notify`: one address, and which incidents it is told of."""

import re
from collections.abc import Iterator
from datetime import time
from fnmatch import fnmatchcase
from typing import Literal

from msgspec import field

from agent.config.schedule import ScheduleText, schedule_problems
from agent.config.section import Duration, Problem, Section
from agent.model.clocks import DAY_S, HOUR_S
from agent.model.events import Severity

MAX_ENTRIES = 50
MAX_URL_CHARS = 8000
REMIND_S = {"critical": 4 * HOUR_S, "warning": DAY_S}


def is_url(text: str) -> bool:
    return re.match(r"[A-Za-z0-9]+://", text) is not None


def url_problem(text: str) -> str | None:
    """What is wrong with a URL's form, as the end of a sentence, or None.

    Whether Apprise knows the service is not tested here; `stare-agent check` asks it.
    """
    if not is_url(text):
        return "is no Apprise URL; write one like ntfys://ntfy.example.com/plant-a"
    if re.search(r"[\s,]\w+://", text):
        return "holds several URLs; give each an entry of its own"
    return f"is over {MAX_URL_CHARS} characters; shorten it" if len(text) > MAX_URL_CHARS else None


class Notify(Section, frozen=True):
    url: str | None = None
    """An Apprise URL."""
    url_file: str | None = None
    """A file that holds the URL."""
    severity: Literal["warning", "critical"] = "warning"
    """The least that is sent."""
    devices: list[str] = field(default_factory=lambda: ["*"])
    """Globs of the devices that it is told of."""
    remind_every: Duration | None = None
    """Until it is acknowledged or resolved. Left out, 4h, and 1d for a warning. 0 is never."""
    after: Duration | None = None
    """Only if it is still open and unacknowledged after this long. Left out, 0; for `fleet`, 5m."""
    during: ScheduleText | None = None
    """The days and times at which it is told. What is still open when they begin is told then."""
    digest: str | None = None
    """A time of day, such as `07:00`, at which it gets one message, in place of all others."""
    buttons: bool = False
    """For ntfy: put buttons that answer it into each notification."""

    @property
    def gets_every_incident(self) -> bool:
        is_prompt = not (self.after or self.during or self.digest)
        return self.severity == "warning" and "*" in self.devices and is_prompt

    @property
    def digest_time(self) -> time:
        hour, _, minute = (self.digest or "0:00").partition(":")
        return time(int(hour), int(minute))

    def covers(self, device: str) -> bool:
        return any(device == glob or fnmatchcase(device, glob) for glob in self.devices)

    def remind_s(self, severity: Severity) -> float:
        return REMIND_S[severity] if self.remind_every is None else self.remind_every

    def name(self, index: int) -> str:
        """The entry's name in messages. It shows only the URL's scheme, as the rest is secret."""
        return f"notify[{index}]" + (f" ({self.url.partition(':')[0]})" if self.url else "")

    def problems(self) -> Iterator[Problem]:
        if self.url is None and self.url_file is None:
            yield "url", "there is no address; give url or url_file"
        elif self.url is not None and self.url_file is not None:
            yield "url", "url_file is given too; keep one of them"
        elif self.url is not None and (problem := url_problem(self.url)):
            yield "url", f"this {problem}"
        if not self.devices:
            yield "devices", "this list is empty, so nothing would be sent; name some, or remove it"
        if 0 < (self.remind_every or 0) < 1:
            yield "remind_every", "this must be at least 1s, or 0 for never"
        yield from schedule_problems("during", self.during)
        if self.digest is not None and not re.fullmatch(r"([01]?\d|2[0-3]):[0-5]\d", self.digest):
            yield "digest", "this is no time of day; write one like 07:00"
        elif self.digest is not None and (self.after or self.remind_every or self.buttons):
            yield (
                "digest",
                "this goes with no after, remind_every or buttons; make those a second entry",
            )
        if self.buttons and self.url and not re.match(r"(?i)ntfys?://|https://ntfy\.sh/", self.url):
            yield "buttons", "only ntfy has buttons; set http.url, for a link that answers instead"
