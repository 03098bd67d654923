"""The sections `local`, `upstream`, `topics` and `outbox`: the two brokers, and what is sent."""

import ipaddress
import re
from collections.abc import Iterator
from typing import Annotated, Literal

from msgspec import Meta

from agent.config.section import Duration, Problem, Section

COPIES_ROOT = "stare-agent-state"
"""The first level of the topics on which the local broker retains copies of open incidents."""

_HOST_NAME = re.compile(r"(?:[\w-]{1,63}\.)*[\w-]{1,63}\.?")
_TLS_PORTS = (443, 8084, 8883, 8884)
_PLACEHOLDER = re.compile(r"\{[^{}/]*\}")


class Broker(Section, frozen=True):
    host: str = "127.0.0.1"
    """A name or an address, with no scheme and no port."""
    port: Annotated[int, Meta(ge=1, le=65535)] | None = None
    """Left out: 1883, or 8883 with TLS; over WebSockets 80, or 443 with TLS."""
    tls: bool = False
    """Encrypt the link, and verify the broker's certificate and name."""
    ca_file: str | None = None
    """A PEM file of the authorities to trust. Left out, the system's."""
    cert_file: str | None = None
    """A PEM file with this agent's own certificate."""
    key_file: str | None = None
    """Its private key, with no pass phrase. Left out, the key is in `cert_file`."""
    alpn: str | None = None
    """The protocol name to offer in the TLS handshake, such as x-amzn-mqtt-ca."""
    websocket: str | None = None
    """The path, such as /mqtt, to connect over WebSockets."""
    username: str | None = None
    """The name to log in with."""
    password: str | None = None
    """The password itself. Prefer `password_file`."""
    password_file: str | None = None
    """A file that holds the password. Here and for the PEM files, a name with no folder
    is a systemd credential."""
    client_id: str | None = None
    """Left out, it is made from the site, the agent and the state folder's identity."""
    protocol: Literal["auto", "5", "3.1.1"] = "auto"
    """`auto` tries MQTT 5, and falls back to 3.1.1."""
    keepalive: Duration = Duration(60)
    """A dead link is noticed within twice this time."""

    @property
    def tcp_port(self) -> int:
        if self.port is not None:
            return self.port
        if self.websocket is not None:
            return 443 if self.tls else 80
        return 8883 if self.tls else 1883

    @property
    def address(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        return f"{host}:{self.tcp_port}"

    def problems(self) -> Iterator[Problem]:
        if not _is_host(self.host):
            yield "host", "this is no name or address; write it with no scheme, port or path"
        for key in ("ca_file", "cert_file", "key_file", "alpn"):
            if getattr(self, key) is not None and not self.tls:
                yield key, "this needs TLS; add `tls: true`"
        if self.key_file is not None and self.cert_file is None:
            yield "key_file", "a key needs its certificate; add cert_file"
        if self.websocket is not None and not re.fullmatch(r"/[!-~]*", self.websocket):
            yield "websocket", "this is the path on the broker; write one like /mqtt"
        if self.password is not None and self.password_file is not None:
            yield "password", "password_file is given too; keep one of them"
        if self.username is None and (self.password, self.password_file) != (None, None):
            yield "username", "a password needs a user name; add username"
        if self.port in _TLS_PORTS and not self.tls and (self.password or self.password_file):
            yield (
                "port",
                "this port is for TLS, and the password would go in clear; add `tls: true`",
            )
        if not 1 <= self.keepalive <= 65535:
            yield "keepalive", "this must be from 1s to 18h"


class Upstream(Broker, frozen=True):
    metered: bool = False
    """Send incidents and digests only, and the status sparingly."""
    retain: bool = True
    """Turn off for a broker that has no retained messages."""
    max_per_second: Annotated[float, Meta(ge=0.1)] | None = None
    """Publish no faster than this, for a broker that has a quota."""


class Topics(Section, frozen=True):
    alerts: str = "stare/{site}/alerts/{device}"
    """For alerts and digests. It may hold {site}, {agent} and {device}."""
    incidents: str = "stare/{site}/incidents/{device}"
    """For incidents. It may hold {site}, {agent} and {device}."""
    status: str = "stare/{site}/status"
    """For the retained status. A named agent adds its name as a last level, unless
    {agent} places it."""
    commands: str = "stare/{site}/commands"
    """For remote commands. A named agent adds its name as it does to `status`."""
    replies: str = "stare/{site}/replies"
    """For the answers to remote commands. A named agent adds its name likewise."""

    def own_filters(self) -> list[str]:
        """MQTT filters that match what any agent of any site publishes with these topics."""
        filters = [any_name(self.alerts), any_name(self.incidents), f"{COPIES_ROOT}/#"]
        for template in (self.status, self.commands, self.replies):
            filters += any_agent(template)
        return list(dict.fromkeys(filters + any_report(self.status)))

    def problems(self) -> Iterator[Problem]:
        for key in self.__struct_fields__:
            names = ["{site}", "{agent}"] + ["{device}"] * (key in ("alerts", "incidents"))
            if problem := _topic_problem(getattr(self, key), names):
                yield key, problem
        for key, other in (("commands", "status"), ("replies", "status"), ("replies", "commands")):
            if getattr(self, key) == getattr(self, other):
                yield key, f"{other} has this topic too; give each its own"


class OutboxSettings(Section, frozen=True):
    max_megabytes: Annotated[float, Meta(gt=0, le=100_000)] = 100
    """The most that waiting messages may take. Past it, the oldest plain alerts are given up."""

    @property
    def max_bytes(self) -> int:
        return int(self.max_megabytes * 1e6)


def _is_host(text: str) -> bool:
    try:
        ipaddress.ip_address(text)
    except ValueError:
        return len(text) <= 253 and _HOST_NAME.fullmatch(text) is not None
    return True


def any_name(template: str) -> str:
    """The MQTT filter that matches a topic whatever names are filled into it."""
    return "/".join("+" if "{" in level else level for level in template.split("/"))


def any_agent(template: str) -> list[str]:
    """The MQTT filters that match a topic to which a named agent adds its name as a level.

    There are two in place of one that ends in `#`, because on AWS IoT `a/#` does not match `a`.
    """
    unnamed = any_name(template)
    return [unnamed] if "{agent}" in template else [unnamed, f"{unnamed}/+"]


def report_topic(status_topic: str, level: str) -> str:
    """The topic of a gateway's report. It is two levels deeper than its status, so that an ACL for
    `status/#` allows it, and a subscriber to `status/+` does not get it."""
    return f"{status_topic}/report/{level}"


def any_report(status_template: str) -> list[str]:
    """The MQTT filters that match every gateway's report."""
    return [report_topic(each, "+") for each in any_agent(status_template)]


def _topic_problem(template: str, names: list[str]) -> str | None:
    fixed = _PLACEHOLDER.sub("", template)
    if set(_PLACEHOLDER.findall(template)) - set(names) or set(fixed) & set("{}"):
        return f"only {', '.join(names)} may stand in braces here"
    if set(fixed) & set("+#") or not fixed.isprintable():
        return "a topic to publish on cannot hold +, # or control characters; remove them"
    if not any_name(template).strip("+/"):
        return "this cannot be told from a sensor's topic; add a fixed level, such as stare/"
    if len(template) > 256:
        return "this is longer than 256 characters; shorten it"
    return None
