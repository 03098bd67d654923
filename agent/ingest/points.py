"""What SenML and line protocol have in common: values that come a few at a time, with tags."""

from typing import Any

from msgspec import Struct

from agent.ingest.limits import MAX_BATCH
from agent.ingest.reasons import BrokenMessage


class Point(Struct):
    series: str
    """What the values belong to. It is the device, unless the topic or a tag names one."""
    tags: dict[str, str]
    values: dict[str, Any]
    time: float | None
    """As sent, so that points of one instant can be told even when it is not plausible."""


def check_batch(length: int) -> None:
    if length > MAX_BATCH:
        raise BrokenMessage("batch_too_long", f"{length} items, over the limit of {MAX_BATCH}")
