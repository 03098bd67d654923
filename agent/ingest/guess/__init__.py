"""Messages in, `sources` out: the entries that read what was heard.

Memory: a sample of at most MAX_SAMPLES messages and MAX_SAMPLE_BYTES.
"""

from collections import Counter
from collections.abc import Iterable

from msgspec.structs import replace

from agent.config.site import Site
from agent.config.sources import Source
from agent.ingest.decoder import Decoder, own_filters
from agent.ingest.guess.patterns import pattern_sources
from agent.ingest.guess.vendors import vendor_sources
from agent.ingest.limits import MAX_PAYLOAD_BYTES, MAX_TOPIC_CHARS
from agent.model.readings import Ignored, Message

MAX_SAMPLES = 20_000
MAX_SAMPLE_BYTES = 16 << 20
SAMPLES_A_TOPIC = 8


def guess_sources(messages: Iterable[Message]) -> list[Source]:
    """Presets for the vendors that are recognised, then patterns for the other topics."""
    sample = _sample(messages)
    vendors = vendor_sources(sample)
    decoder = Decoder(vendors, own_filters(Site(site="", sources=[])))
    unread = [
        message
        for message in sample
        if isinstance(outcome := decoder.decode(message), Ignored) and outcome.reason == "no_source"
    ]
    return vendors + pattern_sources(unread)


def _sample(messages: Iterable[Message]) -> list[Message]:
    sample: list[Message] = []
    taken: Counter[str] = Counter()
    room = MAX_SAMPLE_BYTES
    for message in messages:
        topic, size = message.topic, len(message.payload)
        usable = 0 < size <= min(room, MAX_PAYLOAD_BYTES) and len(topic) <= MAX_TOPIC_CHARS
        if usable and taken[topic] < SAMPLES_A_TOPIC and not topic.startswith("$"):
            # A retained message is no reading, but it shows what a slow sensor sends.
            sample.append(replace(message, retained=False))
            taken[topic] += 1
            room -= size
            if len(sample) == MAX_SAMPLES:
                break
    return sample
