"""Tag lists: arrays in which each object holds a name and a value, as PLC gateways send them."""

import math
import re
from collections.abc import Collection, Iterable
from itertools import pairwise
from typing import Any

from msgspec import Struct

from agent.ingest.quality import ERROR_KEYS, QUALITY_KEYS, has_good_quality
from agent.ingest.times import TIME_KEYS, stated_time
from agent.model.readings import shortened

# The keys by which gateways give a tag's name, value and so on. They are compared in lower case,
# without underscores. Of each list, the first key that an item has is used.
_NAMES = "name tagname tag displayname n key k metric variable label path"
_ADDRESSES = "address addr fulladdr register nodeid tagid id alias"
_NAME_KEYS, _ADDRESS_KEYS = _NAMES.split(), _ADDRESSES.split()
_STATION_KEYS = ("device", "deviceid", "plc", "slave", "slaveid", "serverid", "unitid")
"""Keys that name the PLC or Modbus slave. Tags of one name on two stations are different tags."""
_VALUE_KEYS = ("value", "v", "val", "tagvalue")
_VALUE_OR_ITS_LACK = frozenset([*_VALUE_KEYS, "isnull", "q", "statuscode", "error"])
_TIME_KEYS = (
    "sourcetimestamp",
    *dict.fromkeys(key.lower().replace("_", "") for key in TIME_KEYS),
    "t",
)
_DESCRIPTIONS = (
    "type datatype unit units u fc function functioncode size length len count index idx offset "
    "bit scale factor decimals precision min max seq servertimestamp isnull ishistorical "
    "istransient properties metadata bn bt bu bv bver ut"
)
_NO_MEASUREMENT = frozenset(
    [*_NAME_KEYS, *_ADDRESS_KEYS, *_STATION_KEYS, *_VALUE_KEYS, *_TIME_KEYS, *QUALITY_KEYS]
).union(ERROR_KEYS, _DESCRIPTIONS.split())
"""Keys of an item whose numbers describe the tag, and are no further measurements."""
_PLAIN_PARTS = re.compile(
    r"(?<![^.])(?:d|data|values|vals|metrics|tags|readings|measurements|items|points|datapoints"
    r"|variables|registers|payload|body|messages)\.",
    re.IGNORECASE,
)
"""Parts of the path to a tag list, such as `data.`, that are left out of its tags' names."""
_UUID = re.compile("[0-9a-fA-F-]{24,36}")
SPARKPLUG_CONTROLS = re.compile(r"bdSeq\Z|(?:Node|Device) Control/")
"""Matches the metrics that run a Sparkplug session, and are no measurements."""


class Tag(Struct, gc=False):
    name: str
    value: Any
    """The value as it was sent, or NaN where its quality is bad."""
    time: Any = None
    """The time as it was sent: a number, a text or None."""
    address: str = ""
    """The tag's address if it has a name too, and otherwise ""."""
    historical: bool = False


def tags_in(
    node: list[Any], prefix: str = "", good: str | None = None, not_names: Collection[str] = ()
) -> list[Tag]:
    """The tags of a tag list, or an empty list for any other array.

    `prefix` is the path to the array, and `good` the source's `good_quality`. `not_names` are keys
    to pass over, because they name the device or are excluded.
    """
    if not node or type(node[0]) is not dict:
        return []
    first = _lower_keys(node[0], not_names)
    if _text(first, _NAME_KEYS + _ADDRESS_KEYS) == "":
        return []
    items = [(_lower_keys(item, not_names), item) for item in node if type(item) is dict]
    keyed = [keys for keys, _ in items]
    if all(_VALUE_OR_ITS_LACK.isdisjoint(keys) for keys in keyed):
        return []
    if _are_log_rows(keyed):
        return []
    prefix = _PLAIN_PARTS.sub("", prefix)
    return [tag for keys, item in items for tag in _item_tags(keys, item, prefix, good, not_names)]


def by_name(node: list[Any]) -> dict[str, Any]:
    """An array's items under their own names where all have one, and else under their numbers."""
    if node and all(type(item) is dict and TIME_KEYS.keys().isdisjoint(item) for item in node):
        for key in ("name", "id"):
            names = {item[key]: item for item in node if type(item.get(key)) is str}
            if len(names) == len(node):
                return {name: _without(item, key) for name, item in names.items()}
    return {str(index): item for index, item in enumerate(node)}


def rows_of(tags: list[Tag]) -> list[tuple[Any, dict[str, Any]]]:
    """The tags as rows of (time, values by name).

    If no name comes twice, they are one row with the latest of their times.
    """
    if len({tag.name for tag in tags}) == len(tags):
        latest = max((tag.time for tag in tags), key=_clock_s)
        return [(latest, {tag.name: tag.value for tag in tags})]
    return rows_by_time(tags)


def rows_by_time(tags: list[Tag]) -> list[tuple[Any, dict[str, Any]]]:
    """The tags as rows of (time, values by name), one for each time, in order.

    If a name comes twice at one time, its second value starts another row.
    """
    rows: list[tuple[Any, dict[str, Any]]] = []
    last_s = None
    for time_s, tag in sorted(((_clock_s(tag.time), tag) for tag in tags), key=lambda p: p[0]):
        if time_s != last_s or tag.name in rows[-1][1]:
            rows.append((tag.time, {}))
        rows[-1][1][tag.name], last_s = tag.value, time_s
    return rows


def shared_names(tags: list[Tag]) -> set[str]:
    """The names that stand for several addresses at one time."""
    first: dict[tuple[str, float], str] = {}
    return {
        tag.name
        for tag in tags
        if tag.address
        and first.setdefault((tag.name, _clock_s(tag.time)), tag.address) != tag.address
    }


def _item_tags(
    keys: dict[str, Any], item: dict[str, Any], prefix: str, good: str | None, used: Collection[str]
) -> list[Tag]:
    """The tags of one item: its value, and any other numbers that do not merely describe it.

    `keys` is `item` with its keys in lower case. `used` are keys to pass over.
    """
    name, address = _text(keys, _NAME_KEYS), _text(keys, _ADDRESS_KEYS)
    if not name:
        name, address = address, ""
    if not name or SPARKPLUG_CONTROLS.match(name):
        return []
    if station := _text(keys, _STATION_KEYS):
        name = f"{station}.{name}"
    name, time = shortened(prefix + name), _first(keys, _TIME_KEYS)
    value = _first(keys, _VALUE_KEYS) if has_good_quality(keys, good) else math.nan
    past = keys.get("ishistorical") is True
    return [Tag(name, value, time, address, past)] + [
        Tag(shortened(f"{name}.{key}"), other, time, address, past)
        for key, other in item.items()
        if type(other) in (int, float) and key not in used and _lower(key) not in _NO_MEASUREMENT
    ]


def _are_log_rows(items: list[dict[str, Any]]) -> bool:
    """Whether the items are a logger's rows, whose `id` numbers the row and names no tag.

    Such rows each have a time of their own, and consecutive ids or UUIDs.
    """
    ids = [keys.get("id") for keys in items]
    are_uuids = all(type(each) is str and _UUID.fullmatch(each) for each in ids)
    if len(ids) < 2 or not (are_uuids or all(type(each) is int for each in ids)):
        return False
    if any(_text(keys, _NAME_KEYS) or _first(keys, QUALITY_KEYS) is not None for keys in items):
        return False
    times = {_clock_s(_first(keys, _TIME_KEYS)) // 1 for keys in items}
    numbers = [] if are_uuids else sorted(keys["id"] for keys in items)
    return len(times) == len(ids) and all(b == a + 1 for a, b in pairwise(numbers))


def _clock_s(time: Any) -> float:
    """A stated time in seconds, for sorting and comparing. It is 0 where there is none."""
    return stated_time(time, 0, None)[0] or 0


def _lower(key: str) -> str:
    return key.lower().replace("_", "")


def _lower_keys(item: dict[str, Any], leave_out: Collection[str]) -> dict[str, Any]:
    return {_lower(key): value for key, value in item.items() if key not in leave_out}


def _first(keys: dict[str, Any], wanted: Iterable[str]) -> Any:
    return next((keys[key] for key in wanted if key in keys), None)


def _text(keys: dict[str, Any], wanted: Iterable[str]) -> str:
    """The first usable name or address under one of the wanted keys, or ""."""
    for key in wanted:
        value = keys.get(key)
        # A number under a one-letter key such as `n` may be a count, so it is no name.
        if (type(value) is str and value) or (type(value) is int and len(key) > 1):
            return str(value)
    return ""


def _without(item: dict[str, Any], key: str) -> dict[str, Any]:
    return {other: value for other, value in item.items() if other != key}
