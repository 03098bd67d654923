"""Messages that wait for upstream, within a budget.

New rows wait in the memory table `added` and delivered keys in `gone`, until a commit moves both
to disk. While the disk is full they just stay there, and everything else works as before.
Memory: MAX_UNSAVED_BYTES of rows, and one number for each row on disk that is gone.
"""

import logging
from typing import Any

import msgspec
from msgspec import Struct

from agent.model.events import Alert, Digest, Event, Incident
from agent.storage.store import Store
from agent.system.log import sparingly

MAX_UNSAVED_BYTES = 8 << 20

# A row's key is its lane plus a serial number, so the order of keys is the order of sending.
LANE_SPAN = 1 << 48
INCIDENTS, DIGESTS, ALERTS = LANES = (0, LANE_SPAN, 2 * LANE_SPAN)

_LANE_OF = {Incident: INCIDENTS, Digest: DIGESTS, Alert: ALERTS}
_SIZE = "length(payload) + length(device) + 64"
"""A row's charge. The constant covers SQLite's header and the slack in its pages."""
_COMMIT = (
    "DELETE FROM outbox WHERE key IN gone",
    "INSERT OR REPLACE INTO outbox SELECT * FROM added",
    "DELETE FROM gone",
    "DELETE FROM added",
)


class Entry(Struct):
    key: int
    device: str
    incident: str | None
    payload: bytes


class Outbox:
    def __init__(self, store: Store, max_bytes: int) -> None:
        self.max_bytes = max_bytes
        self.lent: set[int] = set()
        """Keys that are on their way. They are never given up."""
        self.dropped = int(store.note("dropped") or 0)
        self.added = 0
        self.gone = 0
        """These two count the changes that wait for a commit."""
        self.incident_gone = False
        self.is_overflowing = False
        """Messages were given up, and the queue is still long."""
        self._store = store
        store.query("CREATE TABLE added (key INTEGER PRIMARY KEY, device, incident, payload)")
        store.query("CREATE INDEX added_incidents ON added (incident)")
        store.query("CREATE TABLE gone (key INTEGER PRIMARY KEY)")
        self._unsaved_bytes = 0
        self._serial: int = store.query(f"SELECT max(key % {LANE_SPAN}) FROM outbox")[0][0] or 0
        self.released = self._serial
        """The last serial number that may be sent: it is committed, or the disk refused it."""
        self._count()

    @property
    def overflow(self) -> str:
        return (
            f"the outbox is full, so its oldest alerts are given up: {self.dropped} so far; "
            "restore the upstream link, or raise outbox.max_megabytes"
        )

    def add(self, event: Event) -> None:
        self._serial += 1
        incident = event.incident if isinstance(event, Incident) else None
        key = _LANE_OF[type(event)] + self._serial
        ((size,),) = self._store.query(
            f"INSERT INTO added VALUES (?, ?, ?, ?) RETURNING {_SIZE}",
            *(key, event.device, incident, msgspec.json.encode(event)),
        )
        self.added += 1
        self.queued += 1
        self.queued_bytes += size
        self._unsaved_bytes += size

    def next(self, after: int, up_to: int) -> Entry | None:
        rows = self._select("*", "key > ?1 AND key <= ?2", after, up_to)
        return Entry(*rows[0]) if rows else None

    def all_keys(self) -> set[int]:
        rows = "SELECT key FROM outbox WHERE key NOT IN gone UNION ALL SELECT key FROM added"
        return {key for (key,) in self._store.query(rows)}

    def first_of(self, incident: str) -> int | None:
        """The key of the incident's oldest waiting message."""
        rows = self._select("key", "incident = ?1", incident)
        return rows[0][0] if rows else None

    def remove(self, key: int) -> bool:
        store = self._store
        if rows := store.query(f"DELETE FROM added WHERE key = ? RETURNING {_SIZE}", key):
            self._unsaved_bytes -= rows[0][0]
        elif rows := store.query(f"SELECT {_SIZE} FROM outbox WHERE key = ?", key):
            store.query("INSERT INTO gone VALUES (?)", key)
            self.gone += 1
            self.incident_gone |= key < DIGESTS
        if rows:
            self.queued -= 1
            self.queued_bytes -= rows[0][0]
            self.is_overflowing &= self.queued_bytes > min(self.max_bytes, MAX_UNSAVED_BYTES) / 2
        return bool(rows)

    def commit(self) -> bool:
        """Write the rows, and whatever was put in the store, in one transaction."""
        self._trim()
        saved = self._store.commit(_COMMIT)
        if saved:
            self.added = self.gone = self._unsaved_bytes = 0
            self.incident_gone = False
        self.release()
        if self._counted_in != self._store.set_aside:
            self._count()
        return saved

    def release(self) -> None:
        """Let all rows be sent. While the disk fails, this stands in for a commit."""
        self._trim()
        self.released = self._serial

    def _select(self, columns: str, where: str, *arguments: object) -> list[tuple[Any, ...]]:
        return self._store.query(
            f"SELECT {columns} FROM outbox WHERE {where} AND key NOT IN gone "
            f"UNION ALL SELECT {columns} FROM added WHERE {where} ORDER BY key LIMIT 1",
            *arguments,
        )

    def _trim(self) -> None:
        """Give up the oldest alerts, then digests, and incidents only when nothing else is left."""
        dropped = self.dropped
        for lane in reversed(LANES):
            key, end = lane, lane + LANE_SPAN - 1
            while self.queued_bytes > self.max_bytes and (entry := self.next(key, end)):
                self._give_up(key := entry.key)
        for lane in reversed(LANES):
            key, oldest = lane, "SELECT min(key) FROM added WHERE key > ? AND key < ?"
            while self._store.failure and self._unsaved_bytes > MAX_UNSAVED_BYTES:
                if (key := self._store.query(oldest, key, lane + LANE_SPAN)[0][0]) is None:
                    break
                self._give_up(key)
        if self.dropped > dropped:
            self.is_overflowing = True
            self._store.put_note("dropped", self.dropped)
            sparingly(logging.ERROR, "outbox full", self.overflow)

    def _give_up(self, key: int) -> None:
        if key not in self.lent:
            self.remove(key)
            self.dropped += 1

    def _count(self) -> None:
        rows = "SELECT * FROM outbox WHERE key NOT IN gone UNION ALL SELECT * FROM added"
        ((count, size),) = self._store.query(f"SELECT count(*), total({_SIZE}) FROM ({rows})")
        self.queued: int = count
        self.queued_bytes = int(size)
        self._counted_in = self._store.set_aside
