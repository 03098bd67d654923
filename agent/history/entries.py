"""Past incidents, mutes, limits and actions: a row each, with the time that it spans.

An entry's device is read from the `device` column, not from the packed value, so a rename updates
only that column.
"""

import logging
from datetime import datetime
from math import inf
from typing import TypeVar

from msgspec import msgpack
from msgspec.structs import replace

from agent.history.rows import add_checksum, checked_content, size_on_disk
from agent.history.types import (
    MAX_NOTES,
    MAX_PAGE,
    Action,
    Note,
    Page,
    PastIncident,
    PastLimits,
    PastMute,
    Selection,
    past_incident,
    withheld_incident,
)
from agent.model.events import Incident, Withheld
from agent.model.views import DeviceLimits
from agent.storage.store import Store
from agent.system.log import sparingly

LOST_ENDING = "The agent lost track of this incident, so it is not known whether it recovered."
LATE_S = 600.0
"""An ending that arrives later than this is also found under the time of its arrival."""

_BY_ID = "SELECT key FROM history_entries WHERE id = ?"
_LIMITS_ID = "limits of "
"""With a device's name after it, this is the id of the entry for its limits that are in force."""
_KINDS = {PastIncident: "incident", PastMute: "mute", PastLimits: "limits", Action: "action"}
_Entry = TypeVar("_Entry", PastIncident, PastMute, PastLimits, Action)


class Entries:
    def __init__(self, store: Store) -> None:
        self.lost = 0
        """How many entries were lost, because the disk was full and too much waited for it."""
        self.written_bytes = 0
        """The size of the entries written since the recorder last reset this."""
        self._store = store

    def add_incident(self, event: Incident | Withheld, now: datetime | None = None) -> None:
        """Store an incident that is new to the history, or the next message of one that is known.

        `now` is by the gateway's clock, and tells whether the end has arrived late.
        """
        message = event.incident if isinstance(event, Withheld) else event
        known = self.incident(message.incident)
        if isinstance(event, Withheld):
            entry = withheld_incident(event, known)
        else:
            entry = past_incident(event, known)
        if known is None or message.state == "resolved" or known.withheld != entry.withheld:
            if now and entry.resolved and (now - entry.resolved).total_seconds() > LATE_S:
                entry = replace(entry, recorded=now)
            self._put_incident(entry)

    def acknowledge(self, known: PastIncident, note: Note) -> None:
        """Add an acknowledgement to the earlier ones.

        Past MAX_NOTES it is not kept, unless it is the first that calls the incident normal.
        """
        if len(known.notes) < MAX_NOTES or (note.normal and not any(n.normal for n in known.notes)):
            first, text = known.acknowledged_at or note.time, note.text or known.note
            notes = [*known.notes, note]
            self._put_incident(
                replace(known, acknowledged=True, acknowledged_at=first, note=text, notes=notes)
            )

    def reconcile_open(self, open_now: list[Incident | Withheld], time: datetime) -> None:
        """Make the history's open incidents those of `open_now`: add some, and end the others.

        The two differ only after damage, or an upgrade.
        """
        for event in open_now:
            self.add_incident(event)
        ids = {each.incident.id if isinstance(each, Withheld) else each.id for each in open_now}
        query = "SELECT key, id FROM history_entries WHERE end_s = ? AND kind = 'incident'"
        for key, incident in self._store.query(query, inf):
            if incident in ids:
                continue
            if known := self._read(key, PastIncident):
                lost = replace(known, resolved=time, resolution="retired", ending=LOST_ENDING)
                self._put_incident(lost)
            else:
                self._store.write("DELETE FROM history_entries WHERE key = ?", key)

    def add_mute(self, mute: PastMute) -> None:
        """End the device's running mute, and store the new one unless it has no length."""
        for key in self._running_mutes(mute.device, mute.since.timestamp()):
            if running := self._read(key, PastMute):
                ended = replace(running, until=max(mute.since, running.since))
                self._put(ended, ended.since, ended.until, key=key)
        if mute.until > mute.since:
            self._put(mute, mute.since, mute.until)

    def is_muted(self, device: str, now_s: float) -> bool:
        return bool(self._running_mutes(device, now_s))

    def set_limits(self, in_force: DeviceLimits, time: datetime) -> DeviceLimits | None:
        """Store the limits if they have changed, and then return those that they replace."""
        device, before = in_force.device, DeviceLimits(in_force.device)
        for (key,) in self._store.query(_BY_ID, _LIMITS_ID + device):
            if running := self._read(key, PastLimits):
                before = running.in_force
                if before == in_force:
                    return None
                ended = replace(running, until=max(time, running.since))
                self._put(ended, ended.since, ended.until, key=key)
        if in_force.limits:
            entry = PastLimits(device=device, since=time, in_force=in_force)
            self._put(entry, time, None, name=_LIMITS_ID + device)
        return before

    def limited_devices(self) -> list[str]:
        """The devices whose limits are in force, as far as the history knows."""
        query = "SELECT device FROM history_entries WHERE end_s = ? AND kind = 'limits'"
        return [device for (device,) in self._store.query(query, inf) if isinstance(device, str)]

    def add_action(self, action: Action) -> None:
        self._put(action, action.time, action.time)

    def rename(self, old: str, new: str) -> None:
        self._store.write("UPDATE history_entries SET device = ? WHERE device = ?", new, old)

    def incident(self, incident: str) -> PastIncident | None:
        for (key,) in self._store.query(f"{_BY_ID} AND kind = 'incident'", incident):
            found = self._read(key, PastIncident)
            if found and found.incident == incident:
                return found
        return None

    def page(self, kind: type[_Entry], selection: Selection) -> Page[_Entry]:
        where = (
            "FROM history_entries WHERE end_s >= ?1 AND kind = ?2 AND start_s < ?3"
            " AND (?4 ISNULL OR device = ?4)"
        )
        given = selection.start_s, _KINDS[kind], selection.end_s, selection.device
        ((total,),) = self._store.query(f"SELECT count(*) {where}", *given)
        order = "ORDER BY (?5 AND end_s = ?6) DESC, start_s DESC, key DESC LIMIT ?7 OFFSET ?8"
        limit, offset = min(max(selection.limit, 0), MAX_PAGE), min(selection.offset, total)
        paging = selection.open_first, inf, limit, offset
        keys = self._store.query(f"SELECT key {where} {order}", *given, *paging)
        return Page([entry for (key,) in keys if (entry := self._read(key, kind))], total)

    def devices(self) -> set[str]:
        query = "SELECT DISTINCT device FROM history_entries WHERE typeof(device) = 'text'"
        return {device for (device,) in self._store.query(query)}

    def _running_mutes(self, device: str, now_s: float) -> list[int]:
        query = "SELECT key FROM history_entries WHERE end_s > ? AND kind = 'mute' AND device = ?"
        return [key for (key,) in self._store.query(query, now_s, device)]

    def _read(self, key: int, kind: type[_Entry]) -> _Entry | None:
        query = "SELECT device, value FROM history_entries WHERE key = ?"
        for device, value in self._store.query(query, key):
            if packed := checked_content(self._store, "history_entries", key, value, _KINDS[kind]):
                entry = _completed(msgpack.decode(packed, type=kind))
                return replace(entry, device=device) if isinstance(device, str) else entry
        return None

    def _put_incident(self, entry: PastIncident) -> None:
        self._put(entry, entry.since, entry.recorded or entry.resolved, name=entry.incident)

    def _put(
        self,
        entry: PastIncident | PastMute | PastLimits | Action,
        start: datetime,
        end: datetime | None,
        *,
        key: int | None = None,
        name: str | None = None,
    ) -> None:
        """`name` goes in the column `id`. It replaces any row that has the same."""
        kind = _KINDS[type(entry)]
        value = add_checksum(msgpack.encode(entry), kind)
        size = size_on_disk(value, entry.device or "", name or "")
        span = start.timestamp(), end.timestamp() if end else inf
        row = key, kind, name, entry.device, *span, size, value
        insert = "INSERT OR REPLACE INTO history_entries VALUES (?, ?, ?, ?, ?, ?, ?, ?)"
        if self._store.write(insert, *row):
            self.written_bytes += size
        else:
            self.lost += 1
            text = f"the disk is full, so the history has lost {self.lost:,} entries"
            sparingly(logging.ERROR, "history lost", text)


def _completed(entry: _Entry) -> _Entry:
    """The entry, with `notes` and `lasted_s` filled in if release 0.2.0 stored it without them."""
    if isinstance(entry, PastIncident) and entry.acknowledged_at and not entry.notes:
        entry = replace(entry, notes=[Note(entry.acknowledged_at, None, entry.note)])
    if isinstance(entry, PastIncident) and entry.resolved and entry.lasted_s is None:
        entry = replace(entry, lasted_s=(entry.resolved - entry.since).total_seconds())
    return entry
