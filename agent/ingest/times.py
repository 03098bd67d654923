"""A payload's own time, where it is plausible and unambiguous."""

import re
from datetime import datetime, tzinfo
from typing import Any

EARLIEST_S = 1_072_915_200
"""2004. Unset clocks start at 1970 or 2000, and an uptime in seconds stays far below it."""
AHEAD_S = 86_400
"""How far a time may lie after its arrival: the gateway's own clock can be behind."""

_USUAL = (
    "time timestamp ts datetime date_time time_stamp _time @timestamp time_utc timestamp_utc utc "
    "epoch epoch_ms unixtime unix_time unix_timestamp time_ms timestamp_ms ts_ms measured_at "
    "observed_at recorded_at created_at received_at last_seen date"
)
TIME_KEYS = {
    spelling: rank
    for rank, key in enumerate(_USUAL.split())
    for pascal in [key.title().replace("_", "")]
    for spelling in (key, key.upper(), key.title(), pascal, pascal[0].lower() + pascal[1:])
}
"""The usual keys in their usual spellings. The lowest rank is tried first."""

_ENVELOPES = ("meta", "metadata", "header", "data", "payload", "body")
"""Objects whose time is the message's. That of any other, such as `last_alarm`, need not be."""
_LEADS = frozenset([*TIME_KEYS, *_ENVELOPES])
_EPOCH = re.compile(r"[0-9]{10,19}(?:\.[0-9]+)?")
_ZONE = re.compile(r" ?(?:UTC|GMT|z)$| (?=[+-][0-9:]+$)")


def usual_time(item: dict[str, Any], arrival_s: float, zone: tzinfo | None) -> float | None:
    """The time under a usual key, in the object or else in an envelope of it, or else under `t`."""
    if not _LEADS.isdisjoint(item):
        if (time_s := _keyed_time(item, arrival_s, zone)) is not None:
            return time_s
        for inner in map(item.get, _ENVELOPES):
            if type(inner) is dict and (time_s := _keyed_time(inner, arrival_s, zone)) is not None:
                return time_s
    return plausible_time(item["t"], arrival_s, zone) if "t" in item else None


def plausible_time(value: Any, arrival_s: float, zone: tzinfo | None) -> float | None:
    """UTC seconds from ISO 8601 or RFC 5322 text, or from an epoch in s, ms, µs or ns."""
    if type(value) is str and len(value) < 64:
        value = float(value) if _EPOCH.fullmatch(value) else _text_time(value, zone)
    if type(value) not in (int, float) or not EARLIEST_S <= value < 1e19:
        return None
    unit = 1 if value < 1e11 else 10**3 if value < 1e14 else 10**6 if value < 1e17 else 10**9
    time_s: float = value / unit
    return time_s if EARLIEST_S <= time_s <= arrival_s + AHEAD_S else None


def _keyed_time(item: dict[str, Any], arrival_s: float, zone: tzinfo | None) -> float | None:
    keys = [key for key in item if key in TIME_KEYS]
    if len(keys) > 1:
        keys.sort(key=TIME_KEYS.__getitem__)
    for key in keys:
        if (time_s := plausible_time(item[key], arrival_s, zone)) is not None:
            return time_s
    return None


def _text_time(text: str, zone: tzinfo | None) -> float | None:
    if not text.endswith("Z"):
        text = _ZONE.sub(lambda found: found[0].strip() and "Z", text.strip())
    try:
        if text[3:4] == ",":
            return datetime.strptime(text, "%a, %d %b %Y %H:%M:%S%z").timestamp()
        moment = datetime.fromisoformat(text.replace("/", "-"))
    except ValueError:
        return None
    if moment.tzinfo is None:
        if zone is None or len(text) <= len("2026-03-10"):
            return None
        moment = moment.replace(tzinfo=zone)
        if moment.utcoffset() != moment.replace(fold=1).utcoffset():
            return None  # the hour that a change of the clocks repeats or skips
    return moment.timestamp()
