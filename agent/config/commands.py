"""`commands`: commands that come through the upstream broker."""

from agent.config.section import Section


class Commands(Section, frozen=True):
    secret_file: str | None = None
    """The secret that signs them. It may hold `{site}`. Left out, remote commands are off."""
