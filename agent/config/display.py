"""Where an operator looks: the status page and Home Assistant."""

from agent.config.section import Section


class Http(Section, frozen=True):
    listen: str = "127.0.0.1:9471"


class HomeAssistant(Section, frozen=True):
    discovery: bool = False
