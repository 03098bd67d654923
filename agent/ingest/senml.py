"""SenML JSON, by RFC 8428."""

import math
from typing import Any

from agent.ingest.fields import UNNAMED
from agent.ingest.json_text import number_in, parse_json
from agent.ingest.limits import MAX_MAGNITUDE
from agent.ingest.names import checked_name, excerpt
from agent.ingest.points import Point, check_batch
from agent.ingest.reasons import BrokenMessage

_VERSION = 10
_RELATIVE_BELOW_S = 2**28
_SEPARATORS = ":/.-_"


def parse_senml(payload: bytes, arrival_s: float, device: str) -> list[Point]:
    """A point for each record with a number. `device` is the name that the topic gives, or ""."""
    pack = parse_json(payload)
    if type(pack) is not list:
        raise BrokenMessage("not_senml", "a SenML pack is a JSON array of records")
    check_batch(len(pack))
    base: dict[str, Any] = {}
    points = []
    for record in pack:
        _check(record)
        base |= {key: record[key] for key in ("bn", "bt", "bu", "bv", "bs") if key in record}
        key = "v" if "v" in record else "s"
        if key not in record:
            continue
        value = _number(base.get(f"b{key}", 0)) + _number(record[key])
        time = _number(base.get("bt", 0)) + _number(record.get("t", 0))
        if -_RELATIVE_BELOW_S < time < 0:
            time += arrival_s
        tags = {"bn": base.get("bn", ""), "u": record.get("u", base.get("bu", ""))}
        name = _field_name(tags["bn"], record.get("n", ""), device) or tags["u"] or UNNAMED
        series = tags["bn"].rstrip(_SEPARATORS)
        points.append(Point(series, tags, {name: value}, None if math.isnan(time) else time))
    return points


def _field_name(base_name: str, name: str, device: str) -> str:
    """The record's own name; or, where the whole name starts with the device's, the rest of it."""
    rest = (base_name + name).removeprefix(device)
    if device and rest != base_name + name and rest[:1] in (":", "/"):
        return rest[1:]
    return name.lstrip(_SEPARATORS)


def _check(record: Any) -> None:
    if type(record) is not dict:
        raise BrokenMessage("not_senml", "a SenML record is a JSON object")
    for key, value in record.items():
        if key.endswith("_"):
            raise BrokenMessage("not_senml", f"the record needs the extension {excerpt(key)}")
        if key in ("bn", "n", "bu", "u"):
            if type(value) is not str:
                raise BrokenMessage("not_senml", f"{key} is not text")
            checked_name(value)
    if not _number(record.get("bver", _VERSION)) <= _VERSION:
        raise BrokenMessage("not_senml", f"only versions up to {_VERSION} are understood")


def _number(value: Any) -> float:
    if type(value) is str:
        value = number_in(value)
    return float(value) if type(value) in (int, float) and abs(value) <= MAX_MAGNITUDE else math.nan
