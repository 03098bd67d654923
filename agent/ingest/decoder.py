"""Decodes a message: finds the rules for its topic, and gives readings or the reason for none."""

import re
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from math import inf
from typing import TYPE_CHECKING, Any

from msgspec import Struct

from agent.config.site import Site
from agent.config.sources import Source
from agent.ingest.cached_states import CachedStates
from agent.ingest.fields import OnLeftOut
from agent.ingest.formats.csv_text import parse_csv
from agent.ingest.formats.influx import parse_influx
from agent.ingest.formats.json_text import BareText, parse_json
from agent.ingest.formats.ruuvi import unpack_ruuvi
from agent.ingest.formats.senml import parse_senml
from agent.ingest.name_clashes import NameClashes
from agent.ingest.named_fields import NOTHING_NAMED, LimitedFields
from agent.ingest.names import MISSING
from agent.ingest.presets import bridge_state_topic, ignored_topics, preset_rules
from agent.ingest.reasons import BrokenMessage
from agent.ingest.rule import Rule, TagReadings, TopicMatch
from agent.ingest.saved_tables import SavedTables
from agent.ingest.sizes import (
    MAX_CACHE_ENTRIES,
    MAX_PAYLOAD_BYTES,
    MAX_SPARKPLUG_BYTES,
    MAX_TOPIC_CHARS,
)
from agent.ingest.topics import compile_pattern, subscriptions
from agent.ingest.units import Units
from agent.model.clocks import GatewayTime
from agent.model.readings import Decoded, Ignored, Message, Outcome, Reading, Rejected, SessionState

if TYPE_CHECKING:
    from agent.ingest.sparkplug import SparkplugSessions

_OWN_OUTPUT = Ignored("own_output", "an agent's own output")
_NO_SOURCE = Ignored("no_source", "no entry under sources has this topic")
RETAINED = Ignored("retained", "a retained message is of unknown age")
_EMPTY = Ignored("empty", "the payload is empty")
_FILTERED = Ignored("filtered", "not a kind of message that this source reads")
_OFFLINE = Ignored("availability", "the message says that the device is offline")
_HOUSEKEEPING = Ignored("housekeeping", "only fields with a limit are read from this topic")
_BRIDGE_STATE = Ignored("housekeeping", "the bridge's own state")
_CACHED = Ignored("cached", "the bridge has restarted, and repeats the device's last state")
_LAST_WILL = re.compile(rb'offline|disconnected|"online": ?false|\Afalse\Z', re.IGNORECASE)
_OWN_TYPES = ("alert", "digest", "incident", "status")
_JSON_FORMATS = ("json", "object", "number")


def own_filters(site: Site) -> list[str]:
    """The topics that this agent, or any other with its settings, publishes on."""
    return [*site.topics.own_filters(), f"{site.home_assistant.root}/#"]


class _CompiledSource(Struct):
    """An entry under `sources`, ready to be matched against topics."""

    rules: list[Rule]
    ignores: list[tuple[re.Pattern[str], Ignored]]
    """The topics that this source does not read, each with the outcome that says why."""
    bridge_state: re.Pattern[str] | None
    """The topic on which the source's bridge says `online`. It and `cache` are None for a preset
    that has no such topic."""
    cache: CachedStates | None


class Decoder:
    """Decodes the messages of one site. It caches the rules of MAX_CACHE_ENTRIES topics."""

    def __init__(
        self,
        sources: list[Source],
        own_topics: Sequence[str] = (),
        left_out: OnLeftOut = None,
        *,
        remembered: Mapping[str, Mapping[str, str]] | None = None,
        limited: LimitedFields = lambda device: NOTHING_NAMED,
        before: "Decoder | None" = None,
    ) -> None:
        """Compiles the sources.

        Messages on `own_topics` are an agent's output, and are ignored. `remembered` holds the
        tables that `pop_changes` handed out before a restart. `before` is the decoder up to a
        reload, whose sessions go on.
        """
        self._tables = SavedTables(remembered or {})
        self._clashes = NameClashes(self._tables, limited)
        self._units = Units(self._tables, limited)
        own = "|".join(compile_pattern(topic).pattern for topic in own_topics)
        self._own = re.compile(own or "(?!)", re.DOTALL)
        self._sources = [self._compile(source, limited, left_out) for source in sources]
        self._caches = {rule: s.cache for s in self._sources if s.cache for rule in s.rules}
        self._route = lru_cache(MAX_CACHE_ENTRIES)(self._find_route)
        all_rules = [rule for source in self._sources for rule in source.rules]
        self._sparkplug: SparkplugSessions | None = None
        if any(rule.format == "sparkplug" for rule in all_rules):
            from agent.ingest import sparkplug  # protobuf takes 3 MB

            self._sparkplug = sparkplug.SparkplugSessions(
                self._tables, self._find_sparkplug, before._sparkplug if before else None
            )
        bridges = filter(None, map(bridge_state_topic, sources))
        self.filters = subscriptions([*(rule.topic for rule in all_rules), *bridges])
        """The MQTT filters to subscribe to."""
        self.names = {rule.label for rule in all_rules}
        """Every value that `Decoded.source` can take."""

    def decode(self, message: Message, *, even_retained: bool = False) -> Outcome:
        """A retained message is ignored, since its age is unknown, unless `even_retained`."""
        try:
            if len(message.topic) > MAX_TOPIC_CHARS:
                raise BrokenMessage("topic_too_long", f"over {MAX_TOPIC_CHARS} characters")
            route = self._route(message.topic)
            if not isinstance(route, list):
                if isinstance(route, Ignored):
                    if self._sparkplug:
                        self._sparkplug.pass_over(message.topic)
                    return route
                route.read_bridge_state(message)
                return _BRIDGE_STATE
            if message.retained and not even_retained:
                return RETAINED
            is_sparkplug = route[0].rule.format == "sparkplug"
            if not (message.payload or is_sparkplug):
                return _EMPTY
            most = MAX_SPARKPLUG_BYTES if is_sparkplug else MAX_PAYLOAD_BYTES
            if len(message.payload) > most:
                raise BrokenMessage("too_large", f"the payload is over {most} bytes")
            return self._read(message, route)
        except BrokenMessage as broken:
            return Rejected(broken.reason, broken.detail)

    def decode_retained(self, message: Message) -> Decoded | None:
        """The readings of a message that `decode` has ignored as retained, if it has any.

        Sparkplug B retains no data, and an old birth must not replace the aliases of a newer one.
        """
        route = self._route(message.topic)
        if not isinstance(route, list) or route[0].rule.format == "sparkplug":
            return None
        outcome = self.decode(message, even_retained=True)
        return outcome if isinstance(outcome, Decoded) else None

    def pop_changes(self) -> list[tuple[str, dict[str, str] | None]]:
        """The saved tables that changed since the last call, by key. None means deleted."""
        return self._tables.pop_changes()

    def problems(self) -> list[str]:
        """Sentences for the status, about data that is not being checked."""
        problems = self._clashes.problems() + self._units.problems()
        return problems + (self._sparkplug.problems() if self._sparkplug else [])

    def sessions(self) -> Iterable[tuple[str, SessionState]]:
        """The devices that have a session, each with its state."""
        return self._sparkplug.states() if self._sparkplug else ()

    def reconnect(self, now: GatewayTime) -> None:
        """The next messages come on a new connection."""
        if self._sparkplug:
            self._sparkplug.reconnect(now)

    def pop_requests(self, now: GatewayTime) -> list[tuple[str, bytes]]:
        """The messages that the decoder has wanted to send since the last call.

        Each is a topic and a payload to publish on the local broker, at QoS 0 and not retained.
        """
        return self._sparkplug.pop_requests(now) if self._sparkplug else []

    def reads(
        self, topic: str, device: str, field: str | None = None, as_battery: bool = False
    ) -> bool:
        """Whether the sources that have this topic could still give this device, or its field."""
        try:
            route = self._route(topic)
            matches = route if isinstance(route, list) else []
            naming = {match.rule for match in matches if match.rule.may_name(match, device)}
            # The field may come on another of the source's topics.
            rules = [r for s in self._sources if not naming.isdisjoint(s.rules) for r in s.rules]
            return any(field is None or rule.may_read(device, field, as_battery) for rule in rules)
        except BrokenMessage:
            return False

    def _compile(
        self, source: Source, limited: LimitedFields, left_out: OnLeftOut
    ) -> _CompiledSource:
        rules = [Rule(source, p, self._clashes, limited, left_out) for p in preset_rules(source)]
        ignores = [
            (compile_pattern(pattern), Ignored(reason, f"the topic matches {pattern}"))
            for reason, pattern in ignored_topics(source)
        ]
        if topic := bridge_state_topic(source):
            cache = CachedStates(self._tables, topic)
            return _CompiledSource(rules, ignores, compile_pattern(topic), cache)
        return _CompiledSource(rules, ignores, None, None)

    def _find_route(self, topic: str) -> list[TopicMatch] | Ignored | CachedStates:
        """The rules that match a topic, in the order in which to try them.

        A topic that no rule reads gives the reason to ignore it, and a bridge's state topic gives
        that bridge's CachedStates.
        """
        if self._own.fullmatch(topic):
            return _OWN_OUTPUT
        matches: list[TopicMatch] = []
        unread = _NO_SOURCE
        for source in self._sources:
            if source.cache and source.bridge_state and source.bridge_state.fullmatch(topic):
                return matches or source.cache
            for regex, ignored in source.ignores:
                if regex.fullmatch(topic):
                    unread = ignored
                    break
            else:
                matches += [match for rule in source.rules if (match := rule.match(topic))]
        # A topic that is only housekeeping to one source may be another's data.
        return sorted(matches, key=lambda match: match.rule.is_housekeeping) or unread

    def _find_sparkplug(self, topic: str) -> TopicMatch | None:
        route = self._route(topic)
        for match in route if isinstance(route, list) else ():
            if match.rule.format == "sparkplug" and match.rule.conditions.hold([match.parts]):
                return match
        return None

    def _read(self, message: Message, route: list[TopicMatch]) -> Outcome:
        """Reads the message with the first rule that applies to its payload."""
        document = MISSING
        readings: list[Reading] | Ignored | Rejected | None
        for match in route:
            rule = match.rule
            if rule.format in _JSON_FORMATS:
                if document is MISSING:
                    document = parse_json(message.payload)
                    if type(document) is dict and "schema" in document and _is_own(document):
                        return _OWN_OUTPUT
                readings = rule.read_json(document, match, message.stamp.utc_s)
            elif isinstance(
                readings := self._read_other_format(message, match), Ignored | Rejected
            ):
                return readings
            if readings is None:
                continue
            self._units.apply(readings, document, rule.unit_keys)
            cache = self._caches.get(rule) if self._caches else None
            if cache and len(readings) == 1 and cache.is_cached(readings[0], message.stamp):
                return _CACHED
            if type(readings) is list and len(readings) == 1:
                reading = readings[0]
                if reading.values and not reading.alarms:
                    return Decoded(readings, rule.label, rule.repeat_s, rule.settle_s)
            return _outcome(readings, match, message.payload, type(document) is BareText)
        if self._sparkplug:
            self._sparkplug.pass_over(message.topic)
        return _FILTERED

    def _read_other_format(
        self, message: Message, match: TopicMatch
    ) -> list[Reading] | Ignored | Rejected | None:
        """Reads a payload that is not plain JSON. Returns None if the rule does not apply."""
        rule, payload, arrival_s = match.rule, message.payload, message.stamp.utc_s
        if rule.format == "senml":
            return rule.read_points(parse_senml(payload, arrival_s, match.device), match, arrival_s)
        if rule.format == "influx":
            return rule.read_points(parse_influx(payload), match, arrival_s)
        if rule.format == "csv":
            return rule.read_json(parse_csv(payload, rule.columns), match, arrival_s)
        if rule.format == "ruuvi":
            values = unpack_ruuvi(parse_json(payload))
            return None if values is None else rule.read_json(values, match, arrival_s)
        if self._sparkplug and rule.conditions.hold([match.parts]):
            return self._sparkplug.read(payload, match, message.topic, message.stamp)
        return None


def _is_own(document: dict[str, Any]) -> bool:
    """Whether a payload is an agent's own message.

    An MQTT bridge, or an agent with other `topics`, can put one on a topic that a source reads.
    """
    return "site" in document and document.get("type") in _OWN_TYPES


def _outcome(readings: list[Reading], match: TopicMatch, payload: bytes, is_text: bool) -> Outcome:
    """Classifies what a rule has read as decoded, ignored or rejected.

    `is_text` says that the payload was bare text, not JSON.
    """
    rule, session = match.rule, readings.session if type(readings) is TagReadings else None
    kept = [each for each in readings if each.has_values or each.faults]
    if not kept:
        if rule.is_housekeeping:
            return _HOUSEKEEPING
        if rule.format != "sparkplug" and _LAST_WILL.search(payload):
            # The broker sends a last will, so it does not show that the device is alive.
            return _OFFLINE
        alive = readings[0].device if readings else match.device or None
        battery = readings[0].battery if readings else None
        detail = "no field of the message is a measurement"
        return Ignored("no_measurement", detail, alive, session=session, battery=battery)
    kept.sort(key=lambda reading: inf if reading.clock_s is None else reading.clock_s)
    # A raised alarm does not wait for its report to settle, since a later message of the same
    # report could replace it.
    alarmed = any(reading.is_alarmed for reading in kept)
    decoded = Decoded(kept, rule.label, rule.repeat_s, 0.0 if alarmed else rule.settle_s)
    decoded.by_exception, decoded.session = type(readings) is TagReadings, session
    if any(reading.has_values for reading in kept):
        return decoded
    if is_text and not kept[0].not_finite:
        return Rejected("not_a_number", "the payload is text, not a number or a state", decoded)
    return Rejected("not_finite", "every value is null, invalid or of bad quality", decoded)
