"""An entry under `sources`."""

from agent.config.section import Section


class Source(Section, frozen=True):
    topic: str | None = None
    preset: str | None = None
