"""The time that a payload states, and whether it can be believed."""

import re
from collections.abc import Iterable
from datetime import UTC, datetime, tzinfo
from typing import Any
from zoneinfo import ZoneInfo

from agent.ingest.names import value_at
from agent.model.readings import UNSET_CLOCK_S

MAX_AHEAD_S = 86_400
"""How far a time may lie after its arrival: the gateway's own clock can be behind."""

StatedTime = tuple[float | None, float | None]
"""A reading's `clock_s` and `time_s`. The first is the time that the payload states, however wrong.
The second is the same time if it is plausible and its zone is known, and else None."""
NO_TIME: StatedTime = (None, None)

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
"""The keys under which payloads usually give their time, in each usual spelling, with a rank. The
lowest rank is tried first."""

_ENVELOPES = ("meta", "metadata", "header", "data", "payload", "body")
"""Nested objects whose time is that of the whole message. A time in any other object, such as
`last_alarm`, may be that of something else."""
_KEYS_THAT_MAY_HOLD_A_TIME = frozenset([*TIME_KEYS, *_ENVELOPES, "t"])
_EPOCH = re.compile(r"[0-9]{1,19}(?:\.[0-9]+)?")
_ZONE = re.compile(r" ?(?:UTC|GMT|z)$| (?=[+-][0-9:]+$)")


class TimeReader:
    """Finds a reading's time, as a source's `time` and `timezone` say."""

    def __init__(self, time: str | None, timezone: str | None) -> None:
        self._by_arrival = time == "arrival"
        self.paths = time.split("|") if time and not self._by_arrival else []
        self._zone = ZoneInfo(timezone) if timezone else None

    def of_item(self, item: Any, arrival_s: float) -> StatedTime:
        if type(item) is not dict or self._by_arrival:
            return NO_TIME
        if self.paths:
            return _best_time([value_at(item, path) for path in self.paths], arrival_s, self._zone)
        return (
            NO_TIME
            if _KEYS_THAT_MAY_HOLD_A_TIME.isdisjoint(item)
            else _usual_time(item, arrival_s, self._zone)
        )

    def of_values(self, values: Iterable[Any], arrival_s: float) -> StatedTime:
        """The first believable time among the values, or else the first that is stated."""
        return NO_TIME if self._by_arrival else _best_time(values, arrival_s, self._zone)

    def without_t(self, item: Any) -> Any:
        """The item without `t`, if that holds its time. Any other `t` stays, as a field."""
        if type(item) is dict and "t" in item and not self.paths and _is_timed_by_t(item):
            return {key: value for key, value in item.items() if key != "t"}
        return item


def _usual_time(item: dict[str, Any], arrival_s: float, zone: tzinfo | None) -> StatedTime:
    """The time under a usual key, in the object or else in an envelope of it, or else under `t`."""
    values = _keyed_times(item)
    times = stated_time(values[0], arrival_s, zone) if values else NO_TIME
    if times[1] is not None:
        return times
    others = [
        v for key in _ENVELOPES if type(item.get(key)) is dict for v in _keyed_times(item[key])
    ]
    if _is_timed_by_t(item):
        others.append(item["t"])
    return _best_time(values + others, arrival_s, zone) if others or values[1:] else times


def _is_timed_by_t(item: dict[str, Any]) -> bool:
    """Whether the key `t` holds a date. It is more often a temperature."""
    value = item.get("t")
    return value is not None and (stated_time(value, 0, None)[0] or 0) >= UNSET_CLOCK_S


def _best_time(values: Iterable[Any], arrival_s: float, zone: tzinfo | None) -> StatedTime:
    """The first believable time, or else the first that is stated."""
    best = NO_TIME
    for value in values:
        times = stated_time(value, arrival_s, zone)
        if times[1] is not None:
            return times
        if best[0] is None:
            best = times
    return best


def stated_time(value: Any, arrival_s: float, zone: tzinfo | None) -> StatedTime:
    """Reads a time from ISO 8601 or RFC 5322 text, or from an epoch in s, ms, µs or ns."""
    if type(value) is str and len(value) < 64:
        if not _EPOCH.fullmatch(value):
            return _text_time(value, arrival_s, zone)
        value = float(value)
    if type(value) not in (int, float) or not 0 < value < 1e19:
        return NO_TIME
    unit = 1 if value < 1e11 else 10**3 if value < 1e14 else 10**6 if value < 1e17 else 10**9
    clock_s = value / unit
    return clock_s, _if_plausible(clock_s, arrival_s)


def _if_plausible(clock_s: float, arrival_s: float) -> float | None:
    return clock_s if UNSET_CLOCK_S <= clock_s <= arrival_s + MAX_AHEAD_S else None


def _keyed_times(item: dict[str, Any]) -> list[Any]:
    """The values under the item's TIME_KEYS, in order of rank."""
    keys = [key for key in item if key in TIME_KEYS]
    if len(keys) == 1:
        return [item[keys[0]]]
    return [item[key] for key in sorted(keys, key=TIME_KEYS.__getitem__)]


def _text_time(text: str, arrival_s: float, zone: tzinfo | None) -> StatedTime:
    if not text.endswith("Z"):
        text = _ZONE.sub(lambda found: found[0].strip() and "Z", text.strip())
    if len(text) <= len("2026-03-10"):
        return NO_TIME
    try:
        if text[3:4] == ",":
            moment = datetime.strptime(text, "%a, %d %b %Y %H:%M:%S%z")
        else:
            moment = datetime.fromisoformat(text.replace("/", "-"))
    except ValueError:
        return NO_TIME
    certain = moment.tzinfo is not None
    if not certain:
        moment = moment.replace(tzinfo=zone or UTC)
        # In the hour that daylight saving doubles or skips, the two folds have different offsets,
        # and the time is ambiguous.
        certain = zone is not None and moment.utcoffset() == moment.replace(fold=1).utcoffset()
    clock_s = moment.timestamp()
    return clock_s, _if_plausible(clock_s, arrival_s) if certain else None
