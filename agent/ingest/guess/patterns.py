"""Sources for traffic that no preset knows: what single messages suggest, tried and tidied."""

from collections import defaultdict

from msgspec.structs import replace

from agent.config.sources import Source
from agent.ingest.decoder import Decoder
from agent.ingest.formats.json_text import parse_json
from agent.ingest.guess.shapes import COMMANDS, names_device, source_for
from agent.ingest.presets.housekeeping import load_housekeeping
from agent.ingest.problems import source_problems
from agent.ingest.times import AHEAD_S, stated_time
from agent.ingest.topics import compile_pattern
from agent.model.readings import Decoded, Message, Rejected

MAX_SOURCES = 100
MAX_EXCLUDED = 50

_SENDERS = ("machine", "node", "station", "sensor", "serial", "mac", "name", "id")
_ORDER = ("object", "number", "json", "csv", "senml", "influx")
"""The first two pass over what is not theirs, so they can share a pattern with a later one."""


def pattern_sources(messages: list[Message]) -> list[Source]:
    """The busiest MAX_SOURCES, narrower patterns first, since the first that fits reads a topic."""
    groups: dict[str, tuple[Source, list[Message]]] = {}
    for message in messages:
        if source := source_for(message):
            groups.setdefault(repr(source), (source, []))[1].append(message)
    sources: list[Source] = []
    for source, own in sorted(groups.values(), key=lambda group: -len(group[1])):
        if len(sources) == MAX_SOURCES:
            break
        source = _with_senders(source, own)
        if not any(source_problems(source)) and (tried := _with_fields(source, own)):
            sources.append(_with_neighbours(tried, own, messages))
    sources.sort(key=_narrow_first)
    return [source for index, source in enumerate(sources) if source not in sources[:index]]


def _with_senders(source: Source, messages: list[Message]) -> Source:
    """The source, with devices that share a topic told apart by the key that names them."""
    if source.format != "object":
        return source
    documents = [(message.topic, parse_json(message.payload)) for message in messages]
    if any(names_device(document) for _, document in documents):
        return source
    for key in _SENDERS:
        # Under the other keys, a number may be a measurement.
        kinds = (str, int) if key == "id" else (str,)
        heard = {(topic, each[key]) for topic, each in documents if type(each.get(key)) in kinds}
        shared = len(heard) > len({topic for topic, _ in heard})
        # An id that never comes again is the message's.
        recurs = key != "id" or len(heard) < len(documents)
        if shared and recurs and all(key in each for _, each in documents):
            pattern = source.topic or ""
            if not source.device and "{device}" not in pattern:
                pattern = pattern.replace("{field}", "{device}")  # the key names what is measured
            by_topic = source.device or ("{device}" if "{device}" in pattern else "")
            return replace(source, topic=pattern, device=f"{by_topic}/{{{key}}}".lstrip("/"))
    return source


def _with_fields(source: Source, messages: list[Message]) -> Source | None:
    """The source without housekeeping and times among its fields. None if nothing is left."""
    decoder = Decoder([source])
    is_time: dict[str, bool] = defaultdict(lambda: True)
    states: set[str] = set()
    for message in messages:
        outcome, arrival_s = decoder.decode(message), message.stamp.utc_s
        for reading in outcome.readings if isinstance(outcome, Decoded) else ():
            states.update(reading.states)
            for name, value in reading.values.items():
                time_s = stated_time(value, arrival_s, None)[1]
                is_time[name] &= time_s is not None and time_s > arrival_s - AHEAD_S
    housekeeping = load_housekeeping(("housekeeping",))
    unwanted = {name for name in is_time if is_time[name] or housekeeping.has_number(name)}
    unwanted.update(filter(housekeeping.has_state, states))
    if unwanted >= states.union(is_time):
        return None
    return replace(source, exclude=sorted(unwanted)[:MAX_EXCLUDED])


def _with_neighbours(source: Source, own: list[Message], heard: list[Message]) -> Source:
    """The source, kept away from the commands and the other payloads that its pattern covers."""
    pattern = source.topic or ""
    regex, topics = compile_pattern(pattern), {message.topic for message in own}
    others = [each for each in heard if each.topic not in topics and regex.fullmatch(each.topic)]
    commands = {
        level for each in others for level in each.topic.split("/") if level.lower() in COMMANDS
    }
    source = replace(source, exclude_topics=[f"#/{level}/#" for level in sorted(commands)])
    if source.format in ("csv", "senml", "influx"):
        return source
    # With no format a broken payload is counted, so one is named only where it is needed.
    plain = replace(source, format=None)
    decoder = Decoder([plain])
    for message in others:
        outcome, other = decoder.decode(message), source_for(message)
        is_text = isinstance(outcome, Rejected) and outcome.reason == "not_a_number"
        if source.format != "json" and (is_text or (other and other.format != source.format)):
            return source
    return plain


def _narrow_first(source: Source) -> tuple[str, int, int, str]:
    levels = (source.topic or "").split("/")
    wildcards = sum(level == "+" or "{" in level for level in levels)
    return levels[0], wildcards, _ORDER.index(source.format or "json"), source.topic or ""
