"""The topic that each message is published on."""

from agent.config.site import Site

_UNSAFE = frozenset("/+#%$ .*>{}")
"""MQTT's own, and those that nats-server and RabbitMQ turn into their separators and wildcards."""


def encode_level(name: str) -> str:
    """One topic level that no other name shares: what MQTT or a broker reserves becomes %XX."""
    return "".join(_encode(character) for character in name) or "%"


def device_topic(site: Site, device: str, *, incident: bool) -> str:
    return _fill(site.topics.incidents if incident else site.topics.alerts, site, device)


def status_topic(site: Site) -> str:
    template = site.topics.status
    if site.agent is not None and "{agent}" not in template:
        template += "/{agent}"
    return _fill(template, site, "")


def _fill(template: str, site: Site, device: str) -> str:
    return template.format(
        site=encode_level(site.site),
        agent=encode_level(site.agent or "default"),
        device=encode_level(device),
    )


def _encode(character: str) -> str:
    if character.isprintable() and character not in _UNSAFE:
        return character
    return "".join(f"%{byte:02X}" for byte in character.encode(errors="surrogatepass"))
