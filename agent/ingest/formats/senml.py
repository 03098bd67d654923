"""SenML JSON, by RFC 8428."""

import math
from typing import Any

from agent.ingest.formats.json_text import parse_json
from agent.ingest.names import checked_name
from agent.ingest.points import Point
from agent.ingest.reasons import BrokenMessage
from agent.ingest.sizes import MAX_MAGNITUDE, check_batch
from agent.ingest.values import UNNAMED, number_in

_VERSION = 10
_RELATIVE_BELOW_S = 2**28
"""By the RFC, a time below this is relative to now, and any other is an epoch."""
_SEPARATORS = ":/.-_"


def parse_senml(payload: bytes, arrival_s: float, device: str) -> list[Point]:
    """A point for each record with a value. `device` is the name that the topic gives, or ""."""
    pack = parse_json(payload)
    if type(pack) is not list:
        raise BrokenMessage("not_senml", "a SenML pack is a JSON array of records")
    check_batch(len(pack))
    base: dict[str, Any] = {}
    points = []
    for record in pack:
        _check(record)
        base |= {key: record[key] for key in ("bn", "bt", "bu", "bv", "bs") if key in record}
        key = next((key for key in ("v", "s", "vb", "vs") if key in record), None)
        if key is None:
            continue
        value = record[key]
        if key in ("v", "s"):
            value = _number(base.get(f"b{key}", 0)) + _number(value)
        time = _number(base.get("bt", 0)) + _number(record.get("t", 0))
        tags = {"bn": base.get("bn", ""), "u": record.get("u", base.get("bu", ""))}
        name = _field_name(tags["bn"], record.get("n", ""), device) or tags["u"] or UNNAMED
        series = tags["bn"].rstrip(_SEPARATORS)
        points.append(Point(series, tags, {name: value}, None if math.isnan(time) else time))
    _resolve_relative_times(points, arrival_s)
    return points


def _resolve_relative_times(points: list[Point], arrival_s: float) -> None:
    """Turns relative times into epochs, counted from the message's arrival.

    Some devices send their uptime, which is positive; then the latest time is the arrival. If all
    the relative times mean now, those points get no time.
    """
    times = [p.time for p in points if p.time is not None and abs(p.time) < _RELATIVE_BELOW_S]
    now = max([0, *times])
    is_now = all(time == now for time in times)
    for point in points:
        if point.time is not None and abs(point.time) < _RELATIVE_BELOW_S:
            point.time = None if is_now else arrival_s + point.time - now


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
            raise BrokenMessage("not_senml", "a record needs an extension")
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
