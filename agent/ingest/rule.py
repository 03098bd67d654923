"""A rule turns one kind of message into readings: it finds their devices, times and fields."""

import re
from collections.abc import Sequence
from typing import Any

from msgspec import Struct

from agent.config.sources import Source
from agent.ingest.fields import FieldReader, OnLeftOut
from agent.ingest.formats.json_text import BareText
from agent.ingest.name_clashes import NameClashes
from agent.ingest.named_fields import LimitedFields
from agent.ingest.names import MISSING, Conditions, Template, checked_name, value_at
from agent.ingest.points import Point, gather
from agent.ingest.presets import PresetRule, overlay, with_base
from agent.ingest.quality import with_errors_applied
from agent.ingest.reasons import BrokenMessage
from agent.ingest.selection import FieldSelection
from agent.ingest.sizes import MAX_VALUES, check_batch
from agent.ingest.tags import Tag, rows_by_time, rows_of, tags_in
from agent.ingest.times import NO_TIME, TimeReader
from agent.ingest.topics import compile_pattern
from agent.ingest.values import NO_VALUE_WORDS, UNNAMED, state_in
from agent.model.readings import MAX_FIELDS, Extent, Reading, SessionState
from agent.model.words import is_among

USUAL_DEVICE = "{device|device_id|deviceId|device_name|deviceName|sensor_id|sensorId}"
"""The template for a device's name where neither the source nor the topic gives one."""
_LINK_WORDS = re.compile(r"|online|offline|(?:dis)?connected", re.IGNORECASE)
"""Bare payloads, the empty one included, that tell of the connection and are no value."""

_OWN_KEY = "*"
"""As the last part of `values`, as in `nodes.*`, this selects every object under `nodes`. Each of
those objects gets its own key under this name, so that `{*}` can name the device."""


class TopicMatch(Struct, gc=False):
    """What a rule can tell from a topic alone. The decoder caches it for each topic."""

    rule: "Rule"
    parts: dict[str, str]
    """The topic's named levels."""
    device: str
    """The device's name, or "" where it depends on the payload."""
    field: str | None
    """The name that `{field}` or the source's `field` gives. It is "" where there is neither, and
    None where it depends on the payload."""
    stem: str
    """The topic without its field. It is the device's name when nothing else gives one."""


class TagReadings(list[Reading]):
    """Marks readings that came from tags. A message may hold only the tags that changed."""

    session: SessionState | None = None


class _TagList(Struct, gc=False):
    """The tags of one device, as one item of a payload."""

    first: Any
    """The first tag's object as it was sent, in which the device's name is looked up."""
    tags: list[Tag]


class Rule:
    """A `sources` entry laid over one rule of its preset, compiled."""

    def __init__(
        self,
        own: Source,
        preset: PresetRule,
        clashes: NameClashes,
        limited: LimitedFields,
        left_out: OnLeftOut,
    ) -> None:
        """`own` is the entry as the user wrote it."""
        self._source = source = overlay(preset, own)
        self.label = " at ".join(filter(None, (own.preset, own.topic or own.base)))
        self.topic = with_base(source.base, source.topic or "")
        self.format = source.codec or source.format or "json"
        self.columns, self.unit_keys = source.columns, source.unit_keys
        self.rebirth = bool(source.rebirth)
        self.is_housekeeping = bool(source.is_housekeeping)
        self.repeat_s = float(source.repeat or 0)
        self.settle_s = float(source.settle or 0)
        self._clashes, self._limited = clashes, limited
        self._regex = compile_pattern(self.topic)
        levels = self._regex.groupindex
        self._needs_device = source.device is not None
        device = "{device}" if "device" in levels else USUAL_DEVICE
        if (source.values or "").endswith(_OWN_KEY):
            device += "/{*}"
        self._device = Template(source.device or device)
        self._preset = own.preset or ""
        self._identity = source.identity if own.device is None else None
        field = source.field or ("{field}" if "field" in levels else None)
        self._field = Template(field) if field else None
        self._extent = Extent.FIELD if field else Extent.MESSAGE
        self._values = source.values
        self._time = TimeReader(source.time, source.timezone)
        self.conditions = Conditions(source.when, source.unless)
        self._device_paths = [path for path in self._device.paths if path not in levels]
        field_paths = (
            [path for path in self._field.paths if path not in levels] if self._field else []
        )
        self._field_in_payload = bool(field_paths)
        self._is_simple = not (field or self.conditions.tests or self._identity)
        """Whether a flat JSON object may take the fast path in `read_json`."""
        labels = [_OWN_KEY, *self._device_paths, *field_paths, *self._time.paths]
        self._selection = FieldSelection(own, preset, labels)
        self._fields = FieldReader(self._selection, source.good_quality, limited, left_out)

    def match(self, topic: str) -> TopicMatch | None:
        found = self._regex.fullmatch(topic)
        if found is None:
            return None
        parts = found.groupdict()
        device = "" if self._device_paths else self._device.fill([parts])
        field, stem = None if self._field_in_payload else "", topic
        if "field" in parts:
            stem = (topic[: found.start("field")] + topic[found.end("field") :]).strip("/") or topic
            parts["field"] = parts["field"].replace("/", ".")
        if self._field and not self._field_in_payload:
            field = self._field.fill([parts])
        return TopicMatch(self, parts, device, field, stem)

    def may_name(self, match: TopicMatch, device: str) -> bool:
        """Whether a message on the matched topic could come from this device."""
        identity = match.parts.get(self._identity or "")
        return match.device in ("", device) or device == f"{match.device}/{identity}"

    def may_read(self, device: str, field: str, as_battery: bool) -> bool:
        """Whether this rule would read a field of this name from the device, or as its battery."""
        choices = self._selection.choices_named(field)
        if any(alarm.is_battery == as_battery for choice in choices for alarm in choice.alarms):
            return True
        is_named = self._limited(device).names(field)
        return not as_battery and any(c.as_number or c.as_state or is_named for c in choices)

    def read_json(self, document: Any, match: TopicMatch, arrival_s: float) -> list[Reading] | None:
        """A reading for each item of a parsed payload, even for an item with no values.

        Returns None if the rule does not apply to the payload.
        """
        if type(document) is dict and self._values is None and self.format != "number":
            if self._is_simple and (values := self._fields.plain_values(document)) is not None:
                clock_s, time_s = self._time.of_item(document, arrival_s)
                if clock_s is None or "t" not in document:
                    device = match.device or self.device_name((match.parts, document), match.stem)
                    return [Reading(device, values, time_s, clock_s=clock_s)]
            document = with_errors_applied(document)
            return self._read_items([document], document, match, arrival_s)
        if type(document) is BareText:
            return self._read_text(document, match)
        document = with_errors_applied(document)
        return self._read_items(self._find_items(document, match), document, match, arrival_s)

    def read_tags(self, tags: list[Tag], around: Reading, arrival_s: float) -> TagReadings:
        """Readings from tags: usually one, but one for each time if tags recur or are historical.

        `around` is the reading of what the message held beside its tags. Where the tags make a
        single live reading, they are added to `around`.
        """
        live = [tag for tag in tags if not tag.historical]
        past = [tag for tag in tags if tag.historical]
        rows = [(*row, True) for row in rows_by_time(past)]
        rows += [(*row, False) for row in (rows_of(live) if live else [])]
        check_batch(len(rows))
        is_one_row = len(rows) == 1 and not past
        readings = TagReadings()
        for time, row, historical in rows:
            reading = around if is_one_row else Reading(around.device, {}, extent=around.extent)
            if reading.clock_s is None:
                reading.clock_s, reading.time_s = self._time.of_values([time], arrival_s)
            reading.historical = historical
            inner = self._fill_tags(reading, row)
            while inner:  # a structured tag holds a list of its members
                inner = self._fill_tags(reading, {tag.name: tag.value for tag in inner})
            readings.append(reading)
        return readings if is_one_row else TagReadings([*readings, around])

    def read_points(
        self, points: list[Point], match: TopicMatch, arrival_s: float
    ) -> list[Reading] | None:
        """A reading for each device and instant. Returns None if the rule does not apply."""
        placed = []
        for point in points:
            scopes = (match.parts, point.tags)
            if self.conditions.hold(scopes):
                device = match.device or self.device_name(scopes, point.series or match.stem)
                placed.append((device, self._field_name(scopes), point))
        readings = []
        for device, time, row in gather(placed):
            reading = Reading(device, {}, extent=self._extent)
            reading.clock_s, reading.time_s = self._time.of_values([time], arrival_s)
            self._fields.fill(reading, row)
            self._check_field_count(reading)
            readings.append(reading)
        return readings if readings or not points else None

    def device_name(self, scopes: Sequence[Any], default: str) -> str:
        """The device's name from its template.

        If the template cannot be filled, the name is `default`; but if the source or its preset
        sets `device`, the message is rejected.
        """
        if name := self._device.fill(scopes):
            return name
        if self._needs_device:
            raise BrokenMessage("no_device", f"the payload has nothing for {self._device.text}")
        return checked_name(default)

    def _fill_tags(self, reading: Reading, row: dict[str, Any]) -> list[Tag]:
        """Adds tags to a reading. One that has MAX_VALUES takes only those with a limit."""
        inner, limited = [], self._limited(reading.device)
        for name, value in row.items():
            taken = len(reading.values) + len(reading.states) + len(reading.faults)
            if taken < MAX_VALUES or name in limited:
                inner += self._fields.fill(reading, {name: value})
        return inner

    def _find_items(self, document: Any, match: TopicMatch) -> list[Any]:
        """The parts of a payload that each give a reading: objects, bare values and tag lists."""
        kind, path = self._source.format, self._values
        if kind == "object" and type(document) is not dict:
            return []
        if kind == "number" and type(document) in (dict, list, str):
            return []
        nodes = [document]
        if path is not None:
            nodes = [node for outer in _batch(document) for node in _nodes_at(outer, path)]
            if not nodes and self.conditions.hold((match.parts, document)):
                raise BrokenMessage("no_values", f"the payload has no {path}")
        items: list[Any] = []
        for node in nodes:
            if type(node) is list:
                check_batch(len(node))
                items += self._tag_lists(node, document, match) or _batch(node)
            else:
                items.append(node)
        check_batch(len(items))
        return items

    def _tag_lists(self, node: list[Any], document: Any, match: TopicMatch) -> list[_TagList]:
        """A tag list's wanted tags, for each device that they name. Empty for any other array."""
        if self._field_in_payload:
            return []  # the source's `field` already says how the items name their fields
        not_names = [*self._device_paths, *self._source.exclude]
        how = (f"{match.field}." if match.field else "", self._source.good_quality, not_names)
        if not (tags := tags_in(node, *how)):
            return []
        if not self.conditions.tests and not self._device_paths:
            return [_TagList(node[0], tags)]
        groups: dict[str, list[Any]] = {}
        for item in _batch(node):
            scopes = (match.parts, item, document)
            if self.conditions.hold(scopes):
                groups.setdefault(self._device.fill(scopes), []).append(item)
        lists = [_TagList(items[0], tags_in(items, *how)) for items in groups.values()]
        return [each for each in lists if each.tags]

    def _read_items(
        self, items: list[Any], document: Any, match: TopicMatch, arrival_s: float
    ) -> list[Reading] | None:
        readings: list[Reading] = []
        for entry in items:
            is_tag_list = type(entry) is _TagList
            item, own_tags = (entry.first, entry.tags) if is_tag_list else (entry, None)
            scopes = (match.parts, item, document)
            if self.conditions.tests and not self.conditions.hold(scopes):
                continue
            reading = Reading(match.device or self.device_name(scopes, match.stem), {})
            reading.extent = self._extent
            if self._identity in match.parts:
                self._resolve_name_clash(reading, match)
            times = NO_TIME if own_tags else self._time.of_item(item, arrival_s)
            if times[0] is None and item is not document:
                times = self._time.of_item(document, arrival_s)
            if times[0] is not None:
                reading.clock_s, reading.time_s = times
                item = self._time.without_t(item)
            field = match.field if match.field is not None else self._field_name(scopes)
            if tags := own_tags or self._fields.fill(reading, item, field):
                # In Sparkplug as JSON, `seq` is the message's number and no measurement.
                reading.values.pop("seq", None)
                self._clashes.add_addresses(reading.device, tags)
                readings = readings if type(readings) is TagReadings else TagReadings(readings)
                readings += self.read_tags(tags, reading, arrival_s)
            else:
                self._check_field_count(reading)
                readings.append(reading)
        return readings or None

    def _read_text(self, text: BareText, match: TopicMatch) -> list[Reading] | None:
        """Reads a bare text such as `ON`, `unknown` or `sensor error`.

        Returns None if the rule does not apply to it.
        """
        if self.format == "object" or not self.conditions.hold([match.parts]):
            return None
        device = match.device or self.device_name([match.parts], match.stem)
        limits = self._limited(device).settings.limits_of(
            self._selection.name_of(match.field or UNNAMED)
        )
        on_text = [limit for limit in limits if limit.is_on_text]
        # A last will may break a limit on text, but it gives no all-clear.
        is_told = any(x.forbids(text) or is_among(text, x.allowed) for x in on_text)
        is_link = _LINK_WORDS.fullmatch(text) is not None and not is_told
        is_value = bool(on_text) or state_in(text) is not None or text.lower() in NO_VALUE_WORDS
        if not match.field and self.format == "json" and not (is_link or is_value):
            raise BrokenMessage("not_json", "the payload is neither JSON nor a number")
        if self._values is not None:
            raise BrokenMessage("no_values", f"the payload has no {self._values}")
        reading = Reading(device, {}, extent=self._extent)
        if not is_link:
            self._fields.fill(reading, str(text), match.field or "")
        if reading.states or reading.faults or reading.undecided or is_value:
            return [reading]
        if self.format == "number":
            return None
        if not is_link:
            self._fields.fill(reading, None, match.field or "")
        return [reading]

    def _resolve_name_clash(self, reading: Reading, match: TopicMatch) -> None:
        identity, topic_device = match.parts[self._identity or ""], match.parts.get("device", "")
        reading.device = self._clashes.device_name(
            self._preset, reading.device, identity, topic_device
        )

    def _check_field_count(self, reading: Reading) -> None:
        """Rejects a reading with over MAX_FIELDS numbers and faults, which are rarely all wanted.

        A reading that has a field with a limit is let through, so that the limit is checked.
        """
        if len(reading.values) + len(reading.faults) <= MAX_FIELDS:
            return
        limited = self._limited(reading.device)
        if not any(name in limited for name in reading.names):
            raise BrokenMessage(
                "too_many_fields", f"over {MAX_FIELDS} fields; choose some with include"
            )

    def _field_name(self, scopes: Sequence[Any]) -> str:
        return self._field.fill(scopes) if self._field else ""


def _batch(node: Any) -> list[Any]:
    """The objects in an array, which are a batch. Anything else is a batch of one item."""
    objects = [item for item in node if type(item) is dict] if type(node) is list else []
    return objects or [node]


def _nodes_at(document: Any, path: str) -> list[Any]:
    """What a source's `values` path leads to: one node, none, or several if it ends in `*`."""
    if path.rpartition(".")[2] == _OWN_KEY:
        parent = document if path == _OWN_KEY else value_at(document, path[:-2])
        children = parent.items() if type(parent) is dict else ()
        return [child | {_OWN_KEY: key} for key, child in children if type(child) is dict]
    node = value_at(document, path)
    return [] if node is MISSING or node is None else [node]
