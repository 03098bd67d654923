"""`history`: how much of the past the gateway keeps."""

from typing import Annotated

from msgspec import Meta

from agent.config.section import Duration, Section


class HistorySettings(Section, frozen=True):
    keep: Duration = Duration(400 * 86_400)
    """What is older is deleted."""
    max_megabytes: Annotated[float, Meta(gt=0)] = 200
    """Past this size, the oldest is deleted first."""
