"""The source that one message suggests.

Its pattern keeps the topic's first level and generalises the rest, so that it also covers the
devices that were quiet while we listened.
"""

import re
from typing import Any

from msgspec.structs import replace

from agent.config.sources import Format, Source
from agent.ingest.formats.influx import parse_influx
from agent.ingest.formats.json_text import BareText, parse_json
from agent.ingest.names import Template
from agent.ingest.reasons import BrokenMessage
from agent.ingest.rule import USUAL_DEVICE
from agent.ingest.tags import tags_in
from agent.ingest.times import TIME_KEYS
from agent.ingest.values import DECIMAL, UNNAMED, state_in
from agent.model.readings import MAX_FIELDS, Message

COMMANDS = frozenset(["set", "get", "cmd", "cmnd", "command", "commands", "config", "rpc"])
_PLAIN_WORDS = frozenset(
    [
        *("data", "telemetry", "state", "status", "json", "up", "value", "values", "senml"),
        *("reading", "readings", "measurement", "measurements", "metrics", "event", "events"),
        *("sensor", "sensors", "device", "devices"),
    ]
)
"""Levels that name no device and no field."""
_QUANTITIES = frozenset(
    ["temperature", "temp", "humidity", "pressure", "co2", "voltage", "current", "flow", "level"]
)
_USUAL_DEVICE = Template(USUAL_DEVICE)


def source_for(message: Message) -> Source | None:
    levels = message.topic.split("/")
    if not COMMANDS.isdisjoint(level.lower() for level in levels):
        return None
    try:
        document = parse_json(message.payload)
        if type(document) is BareText:
            return _text_source(levels, document, message.payload)
        return _json_source(levels, document)
    except BrokenMessage:
        return None


def names_device(item: dict[str, Any]) -> bool:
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
            return _source(levels, "json", named=names_device(item))
    numbers = [key for key in item if type(item[key]) in (int, float) and key not in TIME_KEYS]
    return _source(
        levels,
        "object" if item is document else "json",
        by_field=numbers == [UNNAMED],
        named=names_device(item),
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
    """`named` says that the payload names the device."""
    if by_field and _names_field_first(levels):
        topic = "/".join([*levels[:-1], "{device}"])
        return Source(topic=topic, format=kind, field=levels[-2])
    first = 2 if len(levels) > 1 and not levels[0] else 1  # a leading slash
    head, middle, tail = levels[:first], levels[first:], []
    if middle and middle[-1].lower() in _PLAIN_WORDS:
        tail = [middle.pop()]
    if by_field and len(middle) > (head[-1].lower() in _PLAIN_WORDS):
        middle, tail = middle[:-1], ["{field}", *tail]
    while len(middle) > 1 and middle[0].lower() in _PLAIN_WORDS:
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
    """As in `temperature/kitchen` and `sensors/humidity/hall`."""
    *before, last = (level.lower() for level in levels)
    words = [word for word in before if word not in _PLAIN_WORDS]
    named = last not in _PLAIN_WORDS | _QUANTITIES
    return named and len(words) == 1 and before[-1] in _QUANTITIES
