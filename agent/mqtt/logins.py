"""How the agent logs in to each broker: its client id, its session and its last will."""

import hashlib
import os
import re

import msgspec

from agent import VERSION
from agent.config.delivery import Broker
from agent.config.site import Site
from agent.model.status import RUN_CHARS, StatusMessage
from agent.mqtt.connection import Login
from agent.mqtt.link import LinkSettings
from agent.mqtt.topics import status_topic

# The longest pause between attempts to connect, for each kind of link.
LOCAL_PAUSE_S = 5.0
UPSTREAM_PAUSE_S = 30.0
METERED_PAUSE_S = 300.0


def local_link(site: Site, identity: str) -> LinkSettings:
    """`identity` is a random text from the state file, which keeps gateways' client ids apart."""
    # The site's name is left out, so that the broker's session outlives a renaming.
    client_id = site.local.client_id or _client_id(identity, "in", site.agent)
    return LinkSettings(Login(site.local, client_id, durable=True), LOCAL_PAUSE_S)


def last_will(site: Site, identity: str, run_id: str) -> StatusMessage:
    """The status that says offline. Every other status is made from it."""
    return StatusMessage(
        site=site.site,
        agent=site.agent,
        version=VERSION,
        state="offline",
        run=run_id[:RUN_CHARS],
        report=hashlib.sha256(identity.encode()).hexdigest()[:8],
    )


def upstream_link(site: Site, identity: str, run_id: str) -> LinkSettings:
    broker = site.upstream or site.local
    client_id = broker.client_id or _client_id(identity, "out", site.site, site.agent)
    if (broker.address, client_id) == (site.local.address, site.local.client_id):
        # Two connections to one broker with the same id would evict each other.
        client_id += "-out"
    offline = msgspec.json.encode(last_will(site, identity, run_id))
    will = (status_topic(site), offline, retains(site))
    pause_s = METERED_PAUSE_S if site.metered else UPSTREAM_PAUSE_S
    return LinkSettings(Login(broker, client_id, will), pause_s)


def retains(site: Site) -> bool:
    """Whether messages to upstream may be retained. Some brokers do not allow it."""
    return site.upstream is None or site.upstream.retain


def visitor(broker: Broker) -> Login:
    """A login for a command. Its random id neither evicts a running daemon nor ends its session."""
    return Login(broker, f"{broker.client_id or 'stare'}-visit-{os.urandom(4).hex()}")


def _client_id(identity: str, *names: str | None) -> str:
    """A stable id that is readable in a broker's log, of characters that every broker accepts."""
    words = [re.sub("[^A-Za-z0-9]+", "-", name)[:20] for name in names if name]
    digest = hashlib.sha256(msgspec.json.encode([identity, *names])).hexdigest()
    return "-".join(["stare", *words, digest[:12]])
