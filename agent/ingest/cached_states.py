"""Tells a bridge's cached copy of a device's state from a new report.

Zigbee2MQTT says `online` when it starts, and then sends each device's last state once, even that of
a dead device. Nothing in the message marks it as a copy. So a message counts as one if it is the
device's first after `online` and says nothing new.
"""

from math import inf
from zlib import crc32

from msgspec import Struct, json

from agent.ingest.saved_tables import SavedTables
from agent.ingest.sizes import MAX_CACHE_ENTRIES
from agent.model.clocks import LONG_AGO, GatewayTime
from agent.model.readings import Message, Reading

CACHE_COMES_WITHIN_S = 120.0
"""How long after `online` a cached state may come: the bridge first starts its extensions."""
SAVE_EVERY_S = 900.0
"""How often the checksums are saved. Only those of devices that have been quiet since the previous
save are included, so that busy devices cause no writes."""
_CLOCK_SKEW_S = 60.0
"""How far the bridge's clock may be behind the gateway's."""
_encode = json.Encoder(order="sorted").encode


class _LastReport(Struct, gc=False):
    checksums: tuple[int, ...]
    """Checksums of the fields of the device's last report and, if there was one, of the report
    before it."""
    clock_s: float | None = None
    """The time that the report stated."""
    mono_s: float = -inf
    """When the report arrived. It is -inf for a report from before the agent's restart."""


class CachedStates:
    """The last reports of one bridge's devices, for at most MAX_CACHE_ENTRIES of them."""

    def __init__(self, tables: SavedTables, key: str) -> None:
        self._tables, self._key = tables, f"cache:{key}"
        self._last_reports = {
            device: _LastReport(tuple(map(int, text.split())))
            for device, text in (tables.get(self._key) or {}).items()
        }
        self._online = GatewayTime(LONG_AGO, LONG_AGO)
        self._seen_since_online: set[str] = set()
        self._saved_s = -inf

    def read_bridge_state(self, message: Message) -> None:
        """Starts to expect cached states if the message says that the bridge has come online."""
        if not message.retained and b"online" in message.payload[:64]:
            self._online = message.stamp
            self._seen_since_online.clear()

    def is_cached(self, reading: Reading, now: GatewayTime) -> bool:
        """Whether the reading is a cached copy. If not, it becomes the device's last report."""
        if now.mono_s - self._saved_s >= SAVE_EVERY_S:
            self._save(now.mono_s)
        checksum = crc32(_encode((reading.values, reading.states | reading.texts)))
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
        """Whether the reading says nothing new. A raised alarm always counts as new."""
        if reading.is_alarmed:
            return False
        if last and last.clock_s and reading.clock_s and reading.clock_s <= last.clock_s:
            return True
        if reading.time_s is not None and reading.time_s >= self._online.utc_s - _CLOCK_SKEW_S:
            return False
        has_states = bool(reading.states or reading.texts)
        if last is None:
            return reading.time_s is not None and not has_states
        # After a crash the bridge's cache can be one report behind, so the report before the last
        # counts too. That does not hold for states: a door that opens, closes and opens again
        # rightly sends what it sent two reports ago.
        return checksum in (last.checksums[:1] if has_states else last.checksums)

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
