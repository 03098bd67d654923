"""Guesses a site's `sources` from a sample of its messages, for `inspect` and `replay`.

A vendor's traffic is recognised by the signs in its preset. Each other message suggests a source of
its own, whose pattern keeps the topic's first level and generalises the rest, so that it also
covers the devices that were quiet meanwhile. Each suggestion is then tried on its messages, and
refined.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from typing import Any

from msgspec.structs import replace

from agent.config.site import Site
from agent.config.sources import Format, Source
from agent.ingest.decoder import Decoder, own_filters
from agent.ingest.formats.influx import parse_influx
from agent.ingest.formats.json_text import BareText, parse_json
from agent.ingest.housekeeping import load_housekeeping
from agent.ingest.names import Conditions, Template
from agent.ingest.presets import NAMES, Sign, load_preset, with_base
from agent.ingest.problems import source_problems
from agent.ingest.reasons import BrokenMessage
from agent.ingest.rule import USUAL_DEVICE
from agent.ingest.sizes import MAX_PAYLOAD_BYTES, MAX_TOPIC_CHARS
from agent.ingest.tags import tags_in
from agent.ingest.times import MAX_AHEAD_S, TIME_KEYS, stated_time
from agent.ingest.topics import compile_pattern
from agent.ingest.values import DECIMAL, UNNAMED, state_in
from agent.model.readings import MAX_FIELDS, Decoded, Ignored, Message, Rejected

MAX_SAMPLES = 20_000
MAX_SAMPLE_BYTES = 16 << 20
MAX_SAMPLES_A_TOPIC = 8

MAX_VENDOR_SOURCES = 32

MAX_PATTERN_SOURCES = 100
MAX_EXCLUDED = 50
"""The most fields that a guessed source lists under `exclude`."""

_DEVICE_KEYS = ("machine", "node", "station", "sensor", "serial", "mac", "name", "id")
"""Keys of a payload that may tell apart the devices that share a topic, the likeliest first."""
_FORMAT_ORDER = ("object", "number", "json", "csv", "senml", "influx")
"""The order of sources that have one pattern. `object` and `number` come first, because they pass
over other kinds of payload and so leave them to a later source."""

_COMMAND_LEVELS = frozenset(["set", "get", "cmd", "cmnd", "command", "commands", "config", "rpc"])
"""A topic with one of these levels carries commands, and no readings."""
_GENERIC_LEVELS = frozenset(
    [
        *("data", "telemetry", "state", "status", "json", "up", "value", "values", "senml"),
        *("reading", "readings", "measurement", "measurements", "metrics", "event", "events"),
        *("sensor", "sensors", "device", "devices"),
    ]
)
"""Topic levels that name no device and no field."""
_QUANTITIES = frozenset(
    ["temperature", "temp", "humidity", "pressure", "co2", "voltage", "current", "flow", "level"]
)
"""Topic levels that surely name a field."""
_USUAL_DEVICE = Template(USUAL_DEVICE)


def guess_sources(messages: Iterable[Message]) -> list[Source]:
    """Presets for the vendors that are recognised, then patterns for the other topics."""
    sample = _sample(messages)
    vendors = _vendor_sources(sample)
    decoder = Decoder(vendors, own_filters(Site(site="", sources=[])))
    unread = [message for message in sample if _has_no_source(decoder, message)]
    return vendors + _pattern_sources(unread)


def _has_no_source(decoder: Decoder, message: Message) -> bool:
    outcome = decoder.decode(message)
    return isinstance(outcome, Ignored) and outcome.reason == "no_source"


def _sample(messages: Iterable[Message]) -> list[Message]:
    """The first few messages of each topic, up to MAX_SAMPLES and MAX_SAMPLE_BYTES in all."""
    sample: list[Message] = []
    taken: Counter[str] = Counter()
    room = MAX_SAMPLE_BYTES
    for message in messages:
        topic, size = message.topic, len(message.payload)
        usable = 0 < size <= min(room, MAX_PAYLOAD_BYTES) and len(topic) <= MAX_TOPIC_CHARS
        if usable and taken[topic] < MAX_SAMPLES_A_TOPIC and not topic.startswith("$"):
            # A retained message is no reading, but it shows what a slow sensor sends.
            sample.append(replace(message, retained=False))
            taken[topic] += 1
            room -= size
            if len(sample) == MAX_SAMPLES:
                break
    return sample


def _vendor_sources(messages: list[Message]) -> list[Source]:
    """A source for each preset, and each base topic of it, that the messages show."""
    found = [(source, message) for message in messages if (source := _recognise(message))]
    # A device's name may hold slashes, so of two bases that fit, the shorter is right.
    found.sort(key=lambda pair: (len(pair[0].base or ""), NAMES.index(pair[0].preset)))
    sources: list[Source] = []
    decoders: dict[str | None, Decoder] = {}
    for source, message in found:
        if source in sources or len(sources) == MAX_VENDOR_SOURCES:
            continue
        known = decoders.get(source.preset)
        is_new = known is None or _has_no_source(known, message)
        if is_new and not any(source_problems(source)):
            sources.append(source)
            decoders[source.preset] = Decoder([s for s in sources if s.preset == source.preset])
    return sources


def _recognise(message: Message) -> Source | None:
    """The source for the first preset that has a sign which the message fits."""
    for name, sign, regex in _signs():
        if match := regex.fullmatch(message.topic):
            scopes = [match.groupdict()]
            if sign.when:
                with suppress(BrokenMessage):
                    scopes.append(parse_json(message.payload))
            if Conditions(sign.when, {}).hold(scopes):
                return Source(preset=name, base=scopes[0].get("base"), topic=sign.reads)
    return None


@cache
def _signs() -> list[tuple[str, Sign, re.Pattern[str]]]:
    """Every sign under its preset's usual base, and then every sign under any base."""
    presets = {name: load_preset(name) for name in NAMES}
    return [
        (name, sign, compile_pattern(with_base("{base#}" if moved else preset.base, sign.topic)))
        for moved in (False, True)
        for name, preset in presets.items()
        for sign in preset.signs
    ]


def _pattern_sources(messages: list[Message]) -> list[Source]:
    """Sources for the messages that no preset reads; the busiest, if there are too many.

    Narrower patterns come first, since a message is read by the first source that fits.
    """
    groups: dict[str, tuple[Source, list[Message]]] = {}
    for message in messages:
        if source := _source_for(message):
            groups.setdefault(repr(source), (source, []))[1].append(message)
    sources: list[Source] = []
    for source, own in sorted(groups.values(), key=lambda group: -len(group[1])):
        if len(sources) == MAX_PATTERN_SOURCES:
            break
        source = _with_device_key(source, own)
        if not any(source_problems(source)) and (tried := _without_unwanted_fields(source, own)):
            sources.append(_without_other_traffic(tried, own, messages))
    sources.sort(key=_narrow_first)
    return [source for index, source in enumerate(sources) if source not in sources[:index]]


def _with_device_key(source: Source, messages: list[Message]) -> Source:
    """The source, with devices that share a topic told apart by the key that names them."""
    if source.format != "object":
        return source
    documents = [(message.topic, parse_json(message.payload)) for message in messages]
    if any(_names_device(document) for _, document in documents):
        return source
    for key in _DEVICE_KEYS:
        # Only `id` may be a number. Under the other keys, a number may be a measurement.
        kinds = (str, int) if key == "id" else (str,)
        heard = {(topic, each[key]) for topic, each in documents if type(each.get(key)) in kinds}
        shared = len(heard) > len({topic for topic, _ in heard})
        # An id that never comes twice numbers the messages, and names no device.
        recurs = key != "id" or len(heard) < len(documents)
        if shared and recurs and all(key in each for _, each in documents):
            pattern = source.topic or ""
            if not source.device and "{device}" not in pattern:
                # The payload's key names the quantity, so this level names the device.
                pattern = pattern.replace("{field}", "{device}")
            by_topic = source.device or ("{device}" if "{device}" in pattern else "")
            return replace(source, topic=pattern, device=f"{by_topic}/{{{key}}}".lstrip("/"))
    return source


def _without_unwanted_fields(source: Source, messages: list[Message]) -> Source | None:
    """The source, with housekeeping and times under `exclude`. None if no field is left."""
    decoder = Decoder([source])
    is_time: dict[str, bool] = defaultdict(lambda: True)
    states: set[str] = set()
    for message in messages:
        outcome, arrival_s = decoder.decode(message), message.stamp.utc_s
        for reading in outcome.readings if isinstance(outcome, Decoded) else ():
            states.update(reading.states)
            for name, value in reading.values.items():
                time_s = stated_time(value, arrival_s, None)[1]
                is_time[name] &= time_s is not None and time_s > arrival_s - MAX_AHEAD_S
    housekeeping = load_housekeeping(("housekeeping",))
    unwanted = {name for name in is_time if is_time[name] or housekeeping.covers_number(name)}
    unwanted.update(filter(housekeeping.covers_state, states))
    if unwanted >= states.union(is_time):
        return None
    return replace(source, exclude=sorted(unwanted)[:MAX_EXCLUDED])


def _without_other_traffic(source: Source, own: list[Message], heard: list[Message]) -> Source:
    """The source, kept away from the commands and the other payloads that its pattern covers.

    `own` are the messages that suggested the source, and `heard` all that no preset reads.
    """
    pattern = source.topic or ""
    regex, topics = compile_pattern(pattern), {message.topic for message in own}
    others = [each for each in heard if each.topic not in topics and regex.fullmatch(each.topic)]
    commands = {
        level
        for each in others
        for level in each.topic.split("/")
        if level.lower() in _COMMAND_LEVELS
    }
    source = replace(source, exclude_topics=[f"#/{level}/#" for level in sorted(commands)])
    if source.format in ("csv", "senml", "influx"):
        return source
    # A source with no `format` counts a broken payload as rejected, where `object` and `number`
    # pass over it. So the format is kept only if other payloads share the pattern.
    plain = replace(source, format=None)
    decoder = Decoder([plain])
    for message in others:
        outcome, other = decoder.decode(message), _source_for(message)
        is_text = isinstance(outcome, Rejected) and outcome.reason == "not_a_number"
        if source.format != "json" and (is_text or (other and other.format != source.format)):
            return source
    return plain


def _narrow_first(source: Source) -> tuple[str, int, int, str]:
    levels = (source.topic or "").split("/")
    wildcards = sum(level == "+" or "{" in level for level in levels)
    return levels[0], wildcards, _FORMAT_ORDER.index(source.format or "json"), source.topic or ""


def _source_for(message: Message) -> Source | None:
    """The source that one message suggests, or None if it seems to hold no reading."""
    levels = message.topic.split("/")
    if not _COMMAND_LEVELS.isdisjoint(level.lower() for level in levels):
        return None
    try:
        document = parse_json(message.payload)
        if type(document) is BareText:
            return _text_source(levels, document, message.payload)
        return _json_source(levels, document)
    except BrokenMessage:
        return None


def _names_device(item: dict[str, Any]) -> bool:
    return bool(_USUAL_DEVICE.fill([item]))


def _text_source(levels: list[str], text: str, payload: bytes) -> Source | None:
    if state_in(text) is not None:
        return _source(levels, "number", by_field=True)
    cells = [cell.strip() for cell in re.split("[,;\t]", text)]
    # `21,5` may be one number with a decimal comma.
    is_csv = 2 <= len(cells) <= MAX_FIELDS and not re.fullmatch("[+-]?[0-9]+,[0-9]+", text)
    if is_csv and all(map(DECIMAL.fullmatch, cells)):
        columns = [f"column{number}" for number in range(1, len(cells) + 1)]
        return replace(_source(levels, "csv"), columns=columns)
    points = parse_influx(payload)
    named = any(point.tags.keys() != {"measurement"} for point in points)
    return _source(levels, "influx", named=named) if points else None


def _json_source(levels: list[str], document: Any) -> Source | None:
    if type(document) in (int, float, bool):
        return _source(levels, "number", by_field=True)
    item = document[0] if type(document) is list and document else document
    if type(item) is not dict:
        return _source(levels, "json", by_field=True) if type(document) is list else None
    if item is not document:
        is_senml = any(type(each) is dict and "v" in each for each in document)
        if is_senml and not {"n", "bn"}.isdisjoint(item):
            return _source(levels, "senml")
        if tags_in(document):
            return _source(levels, "json", named=_names_device(item))
    numbers = [key for key in item if type(item[key]) in (int, float) and key not in TIME_KEYS]
    return _source(
        levels,
        "object" if item is document else "json",
        by_field=numbers == [UNNAMED],
        named=_names_device(item),
        values=None if numbers else _batch_key(item),
    )


def _batch_key(item: dict[str, Any]) -> str | None:
    """The key of an array of readings that each carry a time."""
    for key, value in item.items():
        first = value[0] if type(value) is list and value else None
        if type(first) is dict and not TIME_KEYS.keys().isdisjoint(first) and not tags_in(value):
            return key
    return None


def _source(
    levels: list[str],
    kind: Format,
    *,
    by_field: bool = False,
    named: bool = False,
    values: str | None = None,
) -> Source:
    """A source whose pattern generalises the topic with these levels.

    `by_field` says that the payload is one value, so the topic should name its field. `named` says
    that the payload names the device.
    """
    if by_field and _names_field_first(levels):
        topic = "/".join([*levels[:-1], "{device}"])
        return Source(topic=topic, format=kind, field=levels[-2])
    first = 2 if len(levels) > 1 and not levels[0] else 1  # a leading slash
    head, middle, tail = levels[:first], levels[first:], []
    if middle and middle[-1].lower() in _GENERIC_LEVELS:
        tail = [middle.pop()]
    if by_field and len(middle) > (head[-1].lower() in _GENERIC_LEVELS):
        middle, tail = middle[:-1], ["{field}", *tail]
    while len(middle) > 1 and middle[0].lower() in _GENERIC_LEVELS:
        head.append(middle.pop(0))
    device = None
    if named:
        middle = ["+"] * len(middle)
    elif len(middle) == 1:
        middle = ["{device}"]
    elif middle:
        middle = [f"{{level{len(head) + index + 1}}}" for index in range(len(middle))]
        device = "/".join(middle)
    elif tail and tail != ["{field}"]:
        device = head[-1]
    return Source(topic="/".join(head + middle + tail), format=kind, device=device, values=values)


def _names_field_first(levels: list[str]) -> bool:
    """Whether the field comes before the device, as in `sensors/humidity/hall`."""
    *before, last = (level.lower() for level in levels)
    words = [word for word in before if word not in _GENERIC_LEVELS]
    named = last not in _GENERIC_LEVELS | _QUANTITIES
    return named and len(words) == 1 and before[-1] in _QUANTITIES
