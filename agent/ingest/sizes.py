"""How large a message may be. The bounds on names and fields are in `agent.model.readings`."""

from agent.ingest.reasons import BrokenMessage

MAX_PAYLOAD_BYTES = 256 * 1024
MAX_SPARKPLUG_BYTES = 3 * 1024 * 1024
MAX_METRICS = 20_000
"""Sparkplug's payloads may be larger, since a birth must hold all of a device's metrics."""
MAX_TOPIC_CHARS = 512
MAX_DEPTH = 16
"""The most levels of objects and arrays around a value."""
MAX_BATCH = 5000
"""The most items in one message: objects, SenML records, lines or times."""
MAX_VALUES = 4000
"""The most values in one item, including those that are left out."""
MAX_MAGNITUDE = 1e300
"""A larger value counts as not finite, since sums of such values overflow."""
MAX_CACHE_ENTRIES = 4096
"""The size of each of a decoder's caches, whether of topics, field paths or devices."""


def check_batch(length: int) -> None:
    if length > MAX_BATCH:
        raise BrokenMessage("batch_too_long", f"{length} items, over the limit of {MAX_BATCH}")


def too_deep() -> BrokenMessage:
    return BrokenMessage("too_deep", f"the payload is nested over {MAX_DEPTH} levels deep")
