"""The sections `http` and `home_assistant`: where an operator sees the status."""

import re
from collections.abc import Iterator
from typing import Annotated

from msgspec import Meta

from agent.config.section import Problem, Section

ANSWER_PATH = "/answer"
_HOST = r"\[[0-9A-Fa-f:.]+\]|[A-Za-z0-9_-]{1,63}(?:\.[A-Za-z0-9_-]{1,63})*"
_LISTEN = re.compile(rf"({_HOST}):([0-9]{{1,5}})")
_URL = re.compile(rf"https?://({_HOST})(:[0-9]{{1,5}})?(/[\w.~%/-]*)?", re.ASCII | re.IGNORECASE)
# Some YAML parsers read `off` as a boolean, so the JSON Schema allows false too.
_Listen = Annotated[str, Meta(extra_json_schema={"anyOf": [{"type": "string"}, {"const": False}]})]


class Http(Section, frozen=True):
    listen: _Listen = "127.0.0.1:9471"
    """Where the status page listens, as HOST:PORT, or `off`."""
    hosts: list[str] = []
    """Further names that a browser may reach the page by, such as a reverse proxy's."""
    url: str | None = None
    """How a phone reaches the pages. With it, each notification has a link to answer by."""

    @property
    def enabled(self) -> bool:
        return self.listen.lower() not in ("off", "false", "no")

    @property
    def address(self) -> tuple[str, int]:
        host, _, port = self.listen.rpartition(":")
        return host.strip("[]"), int(port)

    def problems(self) -> Iterator[Problem]:
        if self.enabled and not (_LISTEN.fullmatch(self.listen) and 0 < self.address[1] < 65536):
            fix = "write 127.0.0.1:9471 for this computer only, 0.0.0.0:9471 for all, or off"
            yield "listen", f"{self.listen!r} is not an address and a port; {fix}"
        if self.url is not None and not _URL.fullmatch(self.url):
            fix = "write one like https://plant-a.example.com, with no login and no query"
            yield "url", f"this is not the address of a web site; {fix}"
        for host in self.hosts:
            if not re.fullmatch(_HOST, host):
                fix = "write one like pi.example.com, with no http://, port or wildcard"
                yield "hosts", f"{host!r} is not a host name; {fix}"


class HomeAssistant(Section, frozen=True):
    discovery: bool = False
    """Announce a problem sensor for each device, on the broker that gets the alerts."""
    prefix: str = "homeassistant"
    """Home Assistant's discovery prefix."""

    @property
    def root(self) -> str:
        """What any agent publishes for Home Assistant lies below this topic."""
        return f"{self.prefix}/binary_sensor/stare-agent"

    def problems(self) -> Iterator[Problem]:
        if not re.fullmatch(r"[\w.-]+(/[\w.-]+)*", self.prefix):
            yield "prefix", f"{self.prefix!r} is not a plain topic; write one like homeassistant"
