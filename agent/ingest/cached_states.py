"""Tells a bridge's cached copy of a device's state from a new report.

Zigbee2MQTT says `online` when it starts, and then sends each device's last state once, a dead
one's too. Nothing in the message marks it, so it is known as the device's first message after
`online` that says nothing new.
"""

from math import inf
from zlib import crc32

from msgspec import Struct, json

from agent.ingest.limits import MAX_CACHE_ENTRIES
from agent.ingest.saved_tables import SavedTables
from agent.model.readings import GatewayTime, Message, Reading

CACHE_COMES_WITHIN_S = 120.0
"""How long after `online` the cache may come: the bridge first starts its extensions."""
SAVE_EVERY_S = 900.0
"""Only devices that were quiet this long are stored, so busy ones cause no writes."""
_CLOCK_SKEW_S = 60.0
_encode = json.Encoder(order="sorted").encode


class _LastReport(Struct, gc=False):
    checksums: tuple[int, ...]
    """Of the last message's fields, and of those before."""
    clock_s: float | None = None
    mono_s: float = -inf


class CachedStates:
    """Memory: two checksums for each of at most CACHE_ENTRIES devices."""

    def __init__(self, tables: SavedTables, key: str) -> None:
        self._tables, self._key = tables, f"cache:{key}"
        self._last_reports = {
            device: _LastReport(tuple(map(int, text.split())))
            for device, text in (tables.get(self._key) or {}).items()
        }
        self._online = GatewayTime(-inf, -inf)
        self._seen_since_online: set[str] = set()
        self._saved_s = -inf

    def read_bridge_state(self, message: Message) -> None:
        if not message.retained and b"online" in message.payload[:64]:
            self._online = message.stamp
            self._seen_since_online.clear()

    def is_cached(self, reading: Reading, now: GatewayTime) -> bool:
        if now.mono_s - self._saved_s >= SAVE_EVERY_S:
            self._save(now.mono_s)
        checksum = crc32(_encode((reading.values, reading.states)))
        last = self._last_reports.get(reading.device)
        cache_is_due = now.mono_s - self._online.mono_s <= CACHE_COMES_WITHIN_S
        if cache_is_due and reading.device not in self._seen_since_online:
            if len(self._seen_since_online) < MAX_CACHE_ENTRIES:
                self._seen_since_online.add(reading.device)
            if self._is_old(reading, checksum, last):
                return True
        if last is None and len(self._last_reports) >= MAX_CACHE_ENTRIES:
            del self._last_reports[next(iter(self._last_reports))]
        checksums = (checksum, last.checksums[0]) if last else (checksum,)
        self._last_reports[reading.device] = _LastReport(checksums, reading.clock_s, now.mono_s)
        return False

    def _is_old(self, reading: Reading, checksum: int, last: _LastReport | None) -> bool:
        if any(reading.states[name] for name in reading.alarms):
            return False
        if last and last.clock_s and reading.clock_s and reading.clock_s <= last.clock_s:
            return True
        if reading.time_s is not None and reading.time_s >= self._online.utc_s - _CLOCK_SKEW_S:
            return False
        if last is None:
            return reading.time_s is not None and not reading.states
        # After a crash the cache is a report behind. But a door's next report is its last but one.
        return checksum in (last.checksums[:1] if reading.states else last.checksums)

    def _save(self, now_s: float) -> None:
        quiet = {
            device: " ".join(map(str, last.checksums))
            for device, last in self._last_reports.items()
            if last.mono_s < self._saved_s or last.mono_s == -inf
        }
        self._saved_s = now_s
        if quiet:
            self._tables.put(self._key, quiet)
        else:
            self._tables.drop(self._key)
