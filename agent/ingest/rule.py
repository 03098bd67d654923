"""The general mapping: how one kind of message becomes readings."""

import math
import re
from collections.abc import Sequence
from datetime import UTC, tzinfo
from fnmatch import translate
from types import NoneType
from typing import Any
from zoneinfo import ZoneInfo

from msgspec import Struct

from agent.config.sources import Source
from agent.ingest.fields import FieldReader, LeftOut
from agent.ingest.json_text import BareText
from agent.ingest.names import MISSING, Template, checked_name, excerpt, find_text, follow
from agent.ingest.points import Point, check_batch, gather
from agent.ingest.presets import overlay, under
from agent.ingest.reasons import BrokenMessage
from agent.ingest.times import plausible_time, usual_time
from agent.ingest.topics import compile_pattern
from agent.model.readings import Extent, Reading

USUAL_DEVICE = "{device|device_id|deviceId|device_name|deviceName|sensor_id|sensorId}"
_KEY = "*"
"""Ends a path to the values of several objects. In each of them it then leads to that one's key."""


class Match(Struct, gc=False):
    """What a topic tells a rule."""

    rule: "Rule"
    parts: dict[str, str]
    """The topic's named levels."""
    device: str
    """Empty where it depends on the payload."""
    field: str | None
    """None where it depends on the payload."""
    stem: str
    """The topic without its field: the device, when nothing else names one."""


class Rule:
    """A `sources` entry laid over one rule of its preset."""

    def __init__(self, own: Source, preset: Source, left_out: LeftOut = None) -> None:
        source = overlay(preset, own)
        self.label = " at ".join(filter(None, (own.preset, own.topic or own.base)))
        self.topic = under(source.base, source.topic or "")
        self.format = source.format or "json"
        self.repeat_s = float(source.repeat or 0)
        self._regex = compile_pattern(self.topic)
        levels = self._regex.groupindex
        self._needs_device = source.device is not None
        device = "{device}" if "device" in levels else USUAL_DEVICE
        if (source.values or "").endswith(_KEY):
            device += "/{*}"
        self._device = Template(source.device or device)
        field = source.field or ("{field}" if "field" in levels else None)
        self._field = Template(field) if field else None
        self._extent = Extent.FIELD if field else Extent.MESSAGE
        self._values = source.values
        self._timed = source.time != "arrival"
        self._time_paths = source.time.split("|") if source.time and self._timed else []
        self._zone = ZoneInfo(source.timezone) if source.timezone else None
        self._conditions = [
            (path, re.compile("|".join(map(translate, glob.split("|")))), wanted)
            for wanted, globs in ((True, source.when), (False, source.unless))
            for path, glob in globs.items()
        ]
        device_paths = [path for path in self._device.paths if path not in levels]
        field_paths = (
            [path for path in self._field.paths if path not in levels] if self._field else []
        )
        self._device_in_payload, self._field_in_payload = bool(device_paths), bool(field_paths)
        labels = [_KEY, *device_paths, *field_paths, *self._time_paths]
        self._fields = FieldReader(own, preset, labels, left_out)

    def match(self, topic: str) -> Match | None:
        found = self._regex.fullmatch(topic)
        if found is None:
            return None
        parts = found.groupdict()
        device = "" if self._device_in_payload else self._device.fill([parts])
        field, stem = None if self._field_in_payload else "", topic
        if "field" in parts:
            stem = (topic[: found.start("field")] + topic[found.end("field") :]).strip("/") or topic
            parts["field"] = parts["field"].replace("/", ".")
        if self._field and not self._field_in_payload:
            field = self._field.fill([parts])
        return Match(self, parts, device, field, stem)

    def read_json(self, document: Any, match: Match, arrival_s: float) -> list[Reading] | None:
        """A reading for each item, with or without values. None if the rule does not apply."""
        if type(document) is dict and self._values is None and self.format != "number":
            items = [document]
        else:
            items = self._in_stated_order(self._items(document, match), arrival_s)
        readings = []
        for item in items:
            scopes = (match.parts, item, document)
            if self._conditions and not self._applies(scopes):
                continue
            field = match.field if match.field is not None else self._field_name(scopes)
            time_s = self._time(item, arrival_s, self._zone)
            if time_s is None and item is not document:
                time_s = self._time(document, arrival_s, self._zone)
            if time_s is not None and self._is_timed_by_t(item, arrival_s):
                item = {key: value for key, value in item.items() if key != "t"}
            values, faults, not_finite = self._fields.read(item, field)
            device = match.device or self._device_name(scopes, match.stem)
            readings.append(Reading(device, values, time_s, faults, self._extent, not_finite))
        return readings or None

    def read_points(
        self, points: list[Point], match: Match, arrival_s: float
    ) -> list[Reading] | None:
        """A reading for each device and instant. None if the rule does not apply."""
        placed = []
        for point in points:
            scopes = (match.parts, point.tags)
            if self._applies(scopes):
                device = match.device or self._device_name(scopes, point.series or match.stem)
                placed.append((device, self._field_name(scopes), point))
        readings = []
        for device, time, row in gather(placed):
            time_s = plausible_time(time, arrival_s, None) if self._timed else None
            values, faults, not_finite = self._fields.read(row, "")
            readings.append(Reading(device, values, time_s, faults, self._extent, not_finite))
        return readings if readings or not points else None

    def _items(self, document: Any, match: Match) -> list[Any]:
        if self.format == "object" and type(document) is not dict:
            return []
        if self.format == "number" and type(document) not in (float, int, NoneType):
            return []
        if type(document) is BareText and not document.is_state():
            if match.field:
                raise BrokenMessage("not_a_number", f"{excerpt(document)} is not a number")
            raise BrokenMessage("not_json", f"{excerpt(document)} is neither JSON nor a number")
        items = _batch(document)
        if self._values is not None:
            items = [item for outer in items for item in _values_at(outer, self._values)]
            if not items and self._applies((match.parts, document)):
                raise BrokenMessage("no_values", f"the payload has no {self._values}")
        check_batch(len(items))
        return items

    def _in_stated_order(self, items: list[Any], arrival_s: float) -> list[Any]:
        """Times with no zone, or from a clock that is ahead, still give a batch's order."""
        if len(items) < 2 or self._time(items[0], arrival_s, self._zone) is not None:
            return items
        return sorted(items, key=lambda item: self._time(item, math.inf, UTC) or math.inf)

    def _applies(self, scopes: Sequence[Any]) -> bool:
        for path, glob, wanted in self._conditions:
            text = find_text(scopes, path)
            if (text is not None and glob.match(text) is not None) != wanted:
                return False
        return True

    def _device_name(self, scopes: Sequence[Any], default: str) -> str:
        if name := self._device.fill(scopes):
            return name
        if self._needs_device:
            raise BrokenMessage("no_device", f"the payload has nothing for {self._device.text}")
        return checked_name(default)

    def _field_name(self, scopes: Sequence[Any]) -> str:
        return self._field.fill(scopes) if self._field else ""

    def _time(self, item: Any, arrival_s: float, zone: tzinfo | None) -> float | None:
        if type(item) is not dict or not self._timed:
            return None
        if not self._time_paths:
            return usual_time(item, arrival_s, zone)
        for path in self._time_paths:
            if (time_s := plausible_time(follow(item, path), arrival_s, zone)) is not None:
                return time_s
        return None

    def _is_timed_by_t(self, item: Any, arrival_s: float) -> bool:
        """Other time keys are never fields, but `t` is more often a temperature."""
        has_t = type(item) is dict and "t" in item and not self._time_paths
        return has_t and plausible_time(item["t"], arrival_s, None) is not None


def _batch(node: Any) -> list[Any]:
    """An array with objects in it is a batch of them. Anything else is one item."""
    objects = [item for item in node if type(item) is dict] if type(node) is list else []
    return objects or [node]


def _values_at(document: Any, path: str) -> list[Any]:
    if path.rpartition(".")[2] == _KEY:
        parent = document if path == _KEY else follow(document, path[:-2])
        children = parent.items() if type(parent) is dict else ()
        return [child | {_KEY: key} for key, child in children if type(child) is dict]
    node = follow(document, path)
    return [] if node is MISSING or node is None else _batch(node)
