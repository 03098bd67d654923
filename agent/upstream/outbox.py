"""The incidents, digests and alerts that wait for upstream, kept on disk up to a set size.

New rows and the keys of delivered ones wait in memory until a commit. A row that is delivered
before then never reaches the disk. While the disk is full they all just stay in memory.
Memory: MAX_WAITING_BYTES of rows, and one number for each delivered row that is still on disk.
"""

import logging
from bisect import bisect_right, insort
from pathlib import Path

import msgspec
from msgspec import Struct

from agent.model.events import Alert, Digest, Event, Incident
from agent.storage.full_disk import MAX_WAITING_BYTES
from agent.storage.store import Store
from agent.storage.tables import is_intact, with_checksum
from agent.system.log import sparingly
from agent.upstream.incident_copies import IncidentCopies

# Each type of event has a lane, which is a range of keys. A row's key is the start of its lane plus
# a serial number, so the order of keys is the order of sending.
LANE_SPAN = 1 << 48
INCIDENTS, DIGESTS, ALERTS = LANES = (0, LANE_SPAN, 2 * LANE_SPAN)

_LANE_OF = {Incident: INCIDENTS, Digest: DIGESTS, Alert: ALERTS}
_ROW_BYTES = 64
"""Added to each row's size, for SQLite's header and the unused space in its pages."""


class OutboxRow(Struct, gc=False):
    key: int
    device: str
    incident: str | None
    payload: bytes

    @property
    def size_bytes(self) -> int:
        return len(self.payload) + len(self.device) + _ROW_BYTES


class Outbox:
    def __init__(self, store: Store, max_bytes: int) -> None:
        self.max_bytes = max_bytes
        self.in_flight: set[int] = set()
        """Keys that were sent and are not yet acknowledged. They are never dropped."""
        self.dropped = int(store.note("dropped") or 0)
        self.delivered_on_disk: set[int] = set()
        """Keys that the next commit deletes."""
        self.is_overflowing = False
        """True from when a message is dropped until most of the backlog has gone."""
        self.copies = IncidentCopies(store)
        self._store = store
        self._unsaved: dict[int, OutboxRow] = {}
        self._unsaved_keys: list[int] = []
        self._unsaved_bytes = 0
        self._serial = 0
        self._has_damaged_row = False
        self._repair_seen: Path | None = None
        self._check_rows()
        self.released = self._serial
        """Rows up to this serial number may be sent. Later ones wait for `commit` or `release`."""

    @property
    def unsaved(self) -> int:
        """How many rows are only in memory."""
        return len(self._unsaved)

    @property
    def overflow_problem(self) -> str:
        """What the log and the status say while `is_overflowing`."""
        return (
            f"the outbox is full, so its oldest alerts are given up: {self.dropped} so far; "
            "restore the upstream link, or raise outbox.max_megabytes"
        )

    def add(self, event: Event) -> None:
        payload = msgspec.json.encode(event)
        if isinstance(event, Incident):
            self.copies.put(event, payload)
        self._append(event, payload)

    def next(self, after: int, up_to: int) -> OutboxRow | None:
        """The first row with `after` < key <= `up_to`. Both keys must be in the same lane."""
        query = "SELECT * FROM outbox WHERE key > ? AND key <= ? ORDER BY key LIMIT 1"
        at = after
        while self.queued > len(self._unsaved) and (rows := self._store.query(query, at, up_to)):
            at = max(rows[0][0], at + 1)
            if at not in self.delivered_on_disk:
                if is_intact(rows[0]):
                    return OutboxRow(*rows[0][:-1])
                self._discard_damaged(at)
        keys = self._unsaved_keys
        place = bisect_right(keys, after)
        return self._unsaved[keys[place]] if place < len(keys) and keys[place] <= up_to else None

    def get(self, key: int) -> OutboxRow | None:
        return self._unsaved.get(key) or self.next(key - 1, key)

    def all_keys(self) -> set[int]:
        on_disk = {key for (key,) in self._store.query("SELECT key FROM outbox")}
        return on_disk - self.delivered_on_disk | self._unsaved.keys()

    def remove(self, key: int) -> bool:
        """Remove a row that was delivered or is being dropped. Returns False if it is not there."""
        if (row := self.get(key)) is None:
            return False
        if self._unsaved.pop(key, None):
            del self._unsaved_keys[bisect_right(self._unsaved_keys, key) - 1]
            self._unsaved_bytes -= row.size_bytes
        else:
            self.delivered_on_disk.add(key)
        if row.incident is not None:
            self.copies.mark_delivered(row.payload)
        self.queued -= 1
        self.queued_bytes -= row.size_bytes
        self.is_overflowing &= self.queued_bytes > min(self.max_bytes, MAX_WAITING_BYTES) / 2
        return True

    def commit(self) -> bool:
        """Write the rows, and whatever was put in the store, in one transaction.

        Returns False if the disk refused it. Either way, all rows may then be sent.
        """
        if self._has_lost_rows():
            self._check_rows()
        self._trim_to_budget()
        deleted = [(key,) for key in self.delivered_on_disk]
        added = [with_checksum(*msgspec.structs.astuple(row)) for row in self._unsaved.values()]
        saved = self._store.commit(
            ("DELETE FROM outbox WHERE key = ?", [*deleted]),
            ("INSERT OR REPLACE INTO outbox VALUES (?, ?, ?, ?, ?)", [*added]),
        )
        if saved:
            self.delivered_on_disk, self._unsaved, self._unsaved_keys = set(), {}, []
            self._unsaved_bytes = 0
            self.copies.mark_committed()
        self.release()
        return saved

    def release(self) -> None:
        """Let all rows be sent, committed or not.

        While commits fail, this also drops the unsaved rows that exceed MAX_WAITING_BYTES.
        """
        for lane in reversed(LANES):
            key, keys = lane, self._unsaved_keys
            while self._store.failure and self._unsaved_bytes > MAX_WAITING_BYTES:
                place = bisect_right(keys, key)
                if place == len(keys) or keys[place] >= lane + LANE_SPAN:
                    break
                self._drop(key := keys[place])
        self.released = self._serial

    def _append(self, event: Event, payload: bytes) -> None:
        self._serial += 1
        incident = event.incident if isinstance(event, Incident) else None
        row = OutboxRow(_LANE_OF[type(event)] + self._serial, event.device, incident, payload)
        self._unsaved[row.key] = row
        insort(self._unsaved_keys, row.key)
        self._unsaved_bytes += row.size_bytes
        self.queued += 1
        self.queued_bytes += row.size_bytes

    def _trim_to_budget(self) -> None:
        """Drop the oldest alerts, then digests, and incidents only when nothing else is left."""
        for lane in reversed(LANES):
            key, end = lane, lane + LANE_SPAN - 1
            while self.queued_bytes > self.max_bytes and (row := self.next(key, end)):
                self._drop(key := row.key)

    def _drop(self, key: int) -> None:
        if key not in self.in_flight and self.remove(key):
            self.dropped += 1
            self.is_overflowing = True
            self._store.put_note("dropped", self.dropped)
            sparingly(logging.ERROR, "outbox full", self.overflow_problem)

    def _has_lost_rows(self) -> bool:
        """Whether a row was found damaged, or the file was repaired, since `_check_rows` ran."""
        return self._has_damaged_row or self._repair_seen != self._store.damage.set_aside

    def _discard_damaged(self, key: int) -> None:
        self._has_damaged_row = True
        self.delivered_on_disk.add(key)
        self._store.damage.add_lost("a message that waited for upstream")

    def _check_rows(self) -> None:
        """Count the rows and drop damaged ones: at the start, and after any damage."""
        self.queued, self.queued_bytes = len(self._unsaved), self._unsaved_bytes
        waiting = {hash(row.payload) for row in self._unsaved.values() if row.incident}
        query, key = "SELECT * FROM outbox WHERE key > ? ORDER BY key LIMIT 100", -(1 << 63)
        while (rows := self._store.query(query, key)) and rows[-1][0] > key:
            for row in rows:
                if (key := row[0]) in self.delivered_on_disk:
                    continue
                if not is_intact(row):
                    self._discard_damaged(key)
                    continue
                self.queued += 1
                self.queued_bytes += OutboxRow(*row[:-1]).size_bytes
                self._serial = max(self._serial, key % LANE_SPAN)
                if row[2]:
                    waiting.add(hash(row[3]))
        if self._has_lost_rows():
            # An incident's message may be among the lost rows, so queue each one that is not
            # waiting. If it was delivered before, upstream can tell by its unchanged id.
            for incident, payload in self.copies.committed():
                if hash(payload) not in waiting:
                    self._append(incident, payload)
        self._has_damaged_row, self._repair_seen = False, self._store.damage.set_aside
