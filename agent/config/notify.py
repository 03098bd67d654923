"""An entry under `notify`: one address, and which incidents it is told of."""

import re
from collections.abc import Iterator
from typing import Literal

from msgspec import field

from agent.config.section import Duration, Problem, Section

MAX_ENTRIES = 50
MAX_URL_CHARS = 8000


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
    remind_every: Duration = Duration(4 * 3600)
    """Until the incident is acknowledged or resolved. 0 is never."""
    after: Duration | None = None
    """Only if it is still open and unacknowledged after this long. Left out, 0; for `fleet`, 5m."""

    @property
    def gets_every_incident(self) -> bool:
        return self.severity == "warning" and "*" in self.devices and not self.after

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
        if 0 < self.remind_every < 1:
            yield "remind_every", "this must be at least 1s, or 0 for never"
