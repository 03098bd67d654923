"""The two brokers, and the topics and outbox that lead upstream."""

from typing import Annotated

from msgspec import Meta

from agent.config.section import Section


class Broker(Section, frozen=True):
    host: str = "127.0.0.1"
    port: Annotated[int, Meta(ge=1, le=65535)] | None = None
    tls: bool = False


class Upstream(Broker, frozen=True):
    metered: bool = False
    """Send incidents and digests only."""


class Topics(Section, frozen=True):
    alerts: str = "stare/{site}/alerts/{device}"
    incidents: str = "stare/{site}/incidents/{device}"
    status: str = "stare/{site}/status"


class OutboxSettings(Section, frozen=True):
    max_megabytes: Annotated[float, Meta(gt=0)] = 100
