"""Messages in, readings out: finds the rule for a topic, and says why when there is no reading."""

import re
from collections.abc import Callable, Container, Mapping, Sequence
from functools import lru_cache
from typing import Any

from agent.config.site import Site
from agent.config.sources import Source
from agent.ingest.fields import LeftOut
from agent.ingest.influx import parse_influx
from agent.ingest.json_text import parse_json
from agent.ingest.limits import CACHE_ENTRIES, MAX_PAYLOAD_BYTES, MAX_TOPIC_CHARS
from agent.ingest.memory import Memory
from agent.ingest.names import MISSING
from agent.ingest.presets import ignored_topics, preset_rules
from agent.ingest.reasons import BrokenMessage
from agent.ingest.rule import Match, Rule
from agent.ingest.senml import parse_senml
from agent.ingest.topics import compile_pattern, subscriptions
from agent.model.readings import Decoded, Ignored, Message, Outcome, Reading, Rejected

_OWN_OUTPUT = Ignored("own_output", "an agent's own output")
_NO_SOURCE = Ignored("no_source", "no entry under sources has this topic")
_RETAINED = Ignored("retained", "a retained message is of unknown age")
_EMPTY = Ignored("empty", "the payload is empty")
_FILTERED = Ignored("filtered", "not a kind of message that this source reads")
_GONE = Ignored("availability", "the message says that the device is offline")
_LAST_WILL = re.compile(rb'offline|disconnected|"online": ?false|\Afalse\Z', re.IGNORECASE)
_OWN_TYPES = ("alert", "digest", "incident", "status")


def own_filters(site: Site) -> list[str]:
    """The topics that this agent, or any other with its settings, publishes on."""
    return [*site.topics.own_filters(), f"{site.home_assistant.root}/#"]


class Decoder:
    """Remembers the rules of at most CACHE_ENTRIES topics, and nothing of any payload."""

    def __init__(
        self,
        sources: list[Source],
        own_topics: Sequence[str] = (),
        left_out: LeftOut = None,
        *,
        remembered: Mapping[str, Mapping[str, str]] | None = None,
        limited: Callable[[str], Container[str]] = lambda device: (),
    ) -> None:
        """`remembered` is what `take_changes` gave; `limited` gives a device's limited fields."""
        self._memory = Memory(remembered or {})
        self._limited = limited
        self._problems: dict[str, str] = {}
        self._requests: list[tuple[str, bytes]] = []
        own = "|".join(compile_pattern(topic).pattern for topic in own_topics)
        self._own = re.compile(own or "(?!)", re.DOTALL)
        self._sources = [
            (
                [Rule(source, preset, left_out) for preset in preset_rules(source)],
                [
                    (compile_pattern(pattern), Ignored(reason, f"the topic matches {pattern}"))
                    for reason, pattern in ignored_topics(source)
                ],
            )
            for source in sources
        ]
        self._route = lru_cache(CACHE_ENTRIES)(self._find_route)
        all_rules = [rule for rules, _ in self._sources for rule in rules]
        self.filters = subscriptions(rule.topic for rule in all_rules)
        self.names = {rule.label for rule in all_rules}
        """Every value that `Decoded.source` can take."""

    def decode(self, message: Message) -> Outcome:
        try:
            if len(message.topic) > MAX_TOPIC_CHARS:
                raise BrokenMessage("topic_too_long", f"over {MAX_TOPIC_CHARS} characters")
            route = self._route(message.topic)
            if isinstance(route, Ignored):
                return route
            if message.retained:
                return _RETAINED
            if not message.payload:
                return _EMPTY
            if len(message.payload) > MAX_PAYLOAD_BYTES:
                raise BrokenMessage("too_large", f"the payload is over {MAX_PAYLOAD_BYTES} bytes")
            return _read(message.payload, route, message.stamp.utc_s)
        except BrokenMessage as broken:
            return Rejected(broken.reason, broken.detail)

    def take_changes(self) -> list[tuple[str, dict[str, str] | None]]:
        """Entries of `remembered` to store, or with None to delete."""
        return self._memory.take_changes()

    def problems(self) -> list[str]:
        """Sentences for the status, about messages that cannot be read at present."""
        return list(self._problems.values())

    def take_requests(self) -> list[tuple[str, bytes]]:
        """Topics and payloads to publish on the local broker, at QoS 0 and not retained."""
        requests, self._requests = self._requests, []
        return requests

    def reads(self, topic: str, device: str, field: str | None = None) -> bool:
        """Whether a message on this topic could still give this device, or this field of it."""
        try:
            route = self._route(topic)
        except BrokenMessage:
            return False
        return not isinstance(route, Ignored) and any(m.device in ("", device) for m in route)

    def _find_route(self, topic: str) -> list[Match] | Ignored:
        if self._own.fullmatch(topic):
            return _OWN_OUTPUT
        matches: list[Match] = []
        unread = _NO_SOURCE
        for rules, ignores in self._sources:
            for regex, ignored in ignores:
                if regex.fullmatch(topic):
                    unread = ignored
                    break
            else:
                matches += [match for rule in rules if (match := rule.match(topic))]
        return matches or unread


def _read(payload: bytes, route: list[Match], arrival_s: float) -> Outcome:
    document = MISSING
    for match in route:
        rule = match.rule
        if rule.format == "senml":
            points = parse_senml(payload, arrival_s, match.device)
            readings = rule.read_points(points, match, arrival_s)
        elif rule.format == "influx":
            readings = rule.read_points(parse_influx(payload), match, arrival_s)
        else:
            if document is MISSING:
                document = parse_json(payload)
                if type(document) is dict and "schema" in document and _is_own(document):
                    return _OWN_OUTPUT
            readings = rule.read_json(document, match, arrival_s)
        if readings is not None:
            if len(readings) == 1 and readings[0].values:
                return Decoded(readings, rule.label, rule.repeat_s)
            return _sort_out(readings, match, payload, arrival_s)
    return _FILTERED


def _is_own(document: dict[str, Any]) -> bool:
    """An agent's message, which a bridge or another site file has put on an unexpected topic."""
    return "site" in document and document.get("type") in _OWN_TYPES


def _sort_out(readings: list[Reading], match: Match, payload: bytes, arrival_s: float) -> Outcome:
    kept = [reading for reading in readings if reading.values or reading.faults]
    if not kept:
        if _LAST_WILL.search(payload):
            return _GONE  # the broker sent it, so it is no sign of life
        alive = readings[0].device if readings else match.device or None
        return Ignored("no_measurement", "no field of the message is a measurement", alive)
    kept.sort(key=lambda reading: reading.time_s or arrival_s)
    decoded = Decoded(kept, match.rule.label, match.rule.repeat_s)
    if any(reading.values for reading in kept):
        return decoded
    return Rejected("not_finite", f"no usable value for {', '.join(kept[0].faults[:3])}", decoded)
