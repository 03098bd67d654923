"""An entry under `notify`: one address, and which incidents it is told of."""

from typing import Literal

from msgspec import field

from agent.config.section import Duration, Section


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
