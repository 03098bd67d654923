"""From the engine to the disk: when to commit, so that nothing is lost and an SD card lasts.

Events commit together with the records that they changed. An alert may go upstream before its
commit, and never reaches the disk if it is acknowledged in time. All models are saved now and then,
as often as a daily budget of writes allows.

Memory: the small records that must commit with the events, and SAVE_CHUNK_BYTES of models.
"""

import logging
from collections.abc import Iterator, Sequence
from math import inf

from agent.daemon.redelivery import Redelivery
from agent.engine.engine import Engine
from agent.engine.stored import MODELS
from agent.model.events import Alert, Event, Incident
from agent.storage.full_disk import RETRY_S
from agent.storage.store import Store
from agent.system.log import log
from agent.system.part import Part
from agent.upstream.outbox import Outbox

BACKLOG_WAIT_S = 0.1
"""While messages wait in the inbox, events gather this long for one commit."""
UPSTREAM_WAIT_S = 1.0
"""An alert that was sent before its commit is committed if not acknowledged within this time."""
MAX_SENT_UNSAVED = 8
"""At most this many alerts go upstream without being committed first."""
DELIVERED_WAIT_S = 60.0
"""Delivered alerts leave the disk with the next commit, or after this long."""
SAVE_CHUNK_BYTES = 1 << 20
"""Models are saved in chunks of about this size, one chunk a turn."""
SAVE_BYTES_A_DAY = 6e6
"""The daily budget for saving all models, which sets the time from one such save to the next.
The SD card is written twice this much: once in the write-ahead log, and once in the file."""
SHORTEST_SAVE_S = 600.0
FIRST_LONGEST_SAVE_S, LONGEST_SAVE_S = 6 * 3600.0, 24 * 3600.0
"""Between these two, the time to the next save is at most the time that the daemon has run. So a
gateway that loses power each night still keeps most of what it learns."""


class Committer:
    def __init__(
        self, engine: Engine, store: Store, outbox: Outbox, run_id: str, now_s: float
    ) -> None:
        self.incidents = 0
        """How many incident messages there have been in this run."""
        self.parts: Sequence[Part] = ()
        self._engine = engine
        self._store = store
        self._outbox = outbox
        self.redelivery = Redelivery(store, run_id)
        self._commit_s = inf
        self._retry_s = -inf
        self._started_s = now_s
        [(stored_bytes,)] = store.query("SELECT total(length(value)) FROM records")
        self._save_s = self._next_save_s(now_s, stored_bytes)
        self._saving: Iterator[tuple[str, bytes | None]] | None = None
        self._saved_bytes = 0
        self._unsaved_since_s = self._delete_s = inf
        self._has_more_models = False

    @property
    def due_s(self) -> float:
        if self._store.failure is not None:
            return self._retry_s
        if self._has_more_models:
            return -inf
        return min(self._commit_s, self._save_s, self._store.due_s, self._outbox_due_s)

    @property
    def _outbox_due_s(self) -> float:
        """When the outbox next needs a commit.

        While an uncommitted alert awaits its acknowledgement, the deletion of delivered rows is put
        off, because that commit would also write the alert to the disk.
        """
        return self._unsaved_since_s + UPSTREAM_WAIT_S if self._outbox.unsaved else self._delete_s

    def turn(self, now_s: float, *, backlog: bool, quiet: bool) -> bool:
        """Collect the engine's changes, and commit them if that is due.

        Returns True if the input so far may be acknowledged: all that it raised is delivered or
        committed, or the disk is failing and waiting would not help.
        `backlog` says that messages wait in the inbox. `quiet` says that upstream is connected and
        few messages wait to be acknowledged, so that an alert may be sent before it is committed.
        """
        store, outbox = self._store, self._outbox
        put_bytes = self._collect_changes()
        if store.failure is not None:
            if now_s >= self._retry_s:
                self._commit(now_s)
            outbox.release()
            return True
        if now_s >= self._save_s:
            put_bytes += self._save_some(now_s)
        may_send_first = (
            quiet and outbox.unsaved <= MAX_SENT_UNSAVED and not self.redelivery.needs_commit
        )
        self._unsaved_since_s = min(self._unsaved_since_s, now_s) if outbox.unsaved else inf
        if store.due_s <= now_s or store.has_changes or (outbox.unsaved and not may_send_first):
            wait_s = BACKLOG_WAIT_S if backlog and put_bytes < SAVE_CHUNK_BYTES / 16 else 0
            self._commit_s = min(self._commit_s, now_s + wait_s)
        elif outbox.unsaved:
            outbox.release()
        if outbox.delivered_on_disk:
            self._delete_s = min(self._delete_s, now_s + DELIVERED_WAIT_S)
        if now_s >= min(self._commit_s, self._outbox_due_s):
            self._commit(now_s)
            return True
        return not (outbox.unsaved or store.has_changes)

    def collect_events(self) -> None:
        for event in self._engine.pop_events():
            self.add_event(event)

    def add_event(self, event: Event) -> None:
        if isinstance(event, Alert):
            event = self.redelivery.with_stable_id(event)
        self._outbox.add(event)
        if isinstance(event, Incident):
            self.incidents += 1
            level = logging.WARNING if event.state == "open" else logging.INFO
            log.log(level, "%s incident %s: %s", event.kind, event.state, event.summary)
            for part in self.parts:
                part.add_incident(event)

    def commit_now(self, now_s: float) -> bool:
        """Commit all changes that are due. Returns False if the disk refused them."""
        self._collect_changes()
        while (saved := self._commit(now_s)) and self._has_more_models:
            self._collect_changes()
        return saved

    def save_all(self, now_s: float) -> None:
        """Commit every device's records, due or not, before the daemon stops."""
        self.commit_now(now_s)
        self._saving = None
        while self._store.failure is None and self._save_some(now_s):
            self._commit(now_s)
            if self._saving is None:
                break

    def _collect_changes(self) -> int:
        """Move the engine's events to the outbox, and its changed records to the store.

        Models beyond one chunk are left for the next call. Returns the bytes of the records moved.
        """
        self.collect_events()
        size, self._has_more_models = 0, False
        for key, value in self._engine.pop_records():
            self._store.put("records", key, value)
            size += len(value or b"")
            # The engine gives the models last.
            if size >= SAVE_CHUNK_BYTES and key.startswith(MODELS):
                self._has_more_models = True
                break
        return size

    def _save_some(self, now_s: float) -> int:
        """Put the next chunk of a save of all devices in the store, and return its bytes.

        Saving in chunks keeps a site with many devices from stalling the loop or filling memory.
        """
        if self._saving is None:
            self._saving, self._saved_bytes = self._engine.pop_records(everything=True), 0
        size = 0
        for key, value in self._saving:
            self._store.put("records", key, value)
            if (size := size + len(value or b"")) >= SAVE_CHUNK_BYTES:
                break
        self._saved_bytes += size
        if size < SAVE_CHUNK_BYTES:
            self._save_s, self._saving = self._next_save_s(now_s, self._saved_bytes), None
        return size

    def _next_save_s(self, now_s: float, size: float) -> float:
        """When to save all devices next, if that writes about this many bytes."""
        affordable_s = 86_400 * size / SAVE_BYTES_A_DAY
        longest_s = min(max(now_s - self._started_s, FIRST_LONGEST_SAVE_S), LONGEST_SAVE_S)
        return now_s + min(max(affordable_s, SHORTEST_SAVE_S), longest_s)

    def _commit(self, now_s: float) -> bool:
        self.redelivery.put()
        for part in self.parts:
            part.before_commit()
        self._commit_s = self._unsaved_since_s = self._delete_s = inf
        self._retry_s = now_s + RETRY_S
        return self._outbox.commit()
