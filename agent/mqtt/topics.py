"""The topics that the agent publishes on, and how names are written in them."""

from agent.config.delivery import COPIES_ROOT, Topics, any_name
from agent.config.site import Site

_UNSAFE = frozenset("/+#%$ .*>{}")
"""Characters that are escaped in a topic level: MQTT's special ones, and those that nats-server and
RabbitMQ turn into their own separators and wildcards."""


def device_topic(site: Site, device: str, *, incident: bool) -> str:
    template = site.topics.incidents if incident else site.topics.alerts
    return _fill(template, site.site, site.agent, device)


def incidents_filter(topics: Topics, site: str) -> str:
    """The topic filter for the incidents of every agent and device of one site."""
    return any_name(topics.incidents.replace("{site}", encode_level(site)))


def status_topic(site: Site) -> str:
    return agent_topic(site.topics.status, site.site, site.agent)


def copies_prefix(site: Site) -> str:
    """How the topics of this agent's copies of incidents begin. The incident's id follows."""
    return f"{COPIES_ROOT}/{encode_level(site.site)}/{encode_level(site.agent or '')}/"


def agent_topic(template: str, site: str, agent: str | None) -> str:
    """A topic of one agent. A named agent adds a last level, unless the template places it."""
    if agent is not None and "{agent}" not in template:
        template += "/{agent}"
    return _fill(template, site, agent, "")


def gateway_name(site: str, agent: str | None) -> str:
    """SITE or SITE/AGENT, as people read and type it. A slash within either is written %2F."""
    return "/".join(part.replace("/", "%2F") for part in (site, agent) if part is not None)


def site_and_agent(name: str) -> tuple[str, str | None]:
    """The inverse of `gateway_name`."""
    site, _, agent = name.partition("/")
    return site.replace("%2F", "/"), agent.replace("%2F", "/") or None


def encode_level(name: str) -> str:
    """A name as one topic level that no other name shares. Unsafe characters become %XX."""
    return "".join(_encode(character) for character in name) or "%"


def _fill(template: str, site: str, agent: str | None, device: str) -> str:
    return template.format(
        site=encode_level(site), agent=encode_level(agent or "default"), device=encode_level(device)
    )


def _encode(character: str) -> str:
    if character.isprintable() and character not in _UNSAFE:
        return character
    return "".join(f"%{byte:02X}" for byte in character.encode(errors="surrogatepass"))
