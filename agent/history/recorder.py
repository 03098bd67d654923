"""Writes the engine's incidents and aggregates into the history, and answers queries about it.

It also keeps the history within `history.keep` and `history.max_megabytes`, a small step a turn.
Deleted rows leave free pages, which new rows use: the file stops growing, and does not shrink.
"""

import logging
from collections.abc import Callable
from math import inf
from typing import TypeVar

from msgspec.structs import replace

from agent.config.history import HistorySettings
from agent.config.site import Site
from agent.engine.engine import Engine
from agent.history.aggregates import AggregateHistory, DeviceAggregates
from agent.history.entries import Entries
from agent.history.rows import LAZY_COMMIT_S
from agent.history.types import (
    Action,
    Page,
    PastIncident,
    PastMute,
    Selection,
    Series,
    past_incident,
)
from agent.model.aggregates import QUARTER_S
from agent.model.clocks import DAY_S, GatewayTime
from agent.model.events import Incident, utc
from agent.storage.store import Store
from agent.system.log import sparingly
from agent.system.part import Part

UPKEEP_S = 3600.0
"""How often the history is checked for rows to delete."""
JOURNAL_SHARE = 0.25
"""A journal larger than this share of `history.max_megabytes` is compacted before the day ends."""
OVERSHOOT = 0.05
"""When new entries come to this share of `history.max_megabytes`, the size is checked at once."""
EXPORT_PAGE_AGGREGATES = 5000
"""An export's page has whole days, until it holds this many aggregates."""

ROWS_A_STEP = 500
"""The most rows that one turn deletes."""
_LAST_S = 1e11
"""Stands in for the end of a range that has none, since an infinite time has no day number."""

_Entry = TypeVar("_Entry", PastIncident, PastMute, Action)


class Recorder(Part):
    """What is older than `history.keep` is left out of every answer, deleted yet or not."""

    def __init__(
        self, site: Site, engine: Engine, store: Store, engine_time: Callable[[], GatewayTime]
    ) -> None:
        """`engine_time` gives the time that the engine has reached, which lags in a backlog."""
        self._engine = engine
        self._store = store
        self._engine_time = engine_time
        self.entries = Entries(store)
        self.aggregates = AggregateHistory(store, engine_time())
        self._add_missing_entries()
        self.reload(site)

    @property
    def due_s(self) -> float:
        return min(self.aggregates.due_s, inf if self._store.failure else self._upkeep_s)

    def add_incident(self, incident: Incident) -> None:
        self.entries.add_incident(incident, utc(self._engine_time().utc_s))

    def turn(self, now: GatewayTime) -> None:
        self.collect_aggregates()
        has_grown = self.entries.written_bytes > OVERSHOOT * self._max_bytes
        if self.aggregates.turn(now) or has_grown:
            self._upkeep_s, self.entries.written_bytes = -inf, 0
        elif now.mono_s >= self._upkeep_s and not self._store.failure:
            journal_bytes = self.aggregates.journal_bytes
            if not delete_some(self._store, self._settings, now.utc_s, journal_bytes):
                self._upkeep_s = now.mono_s + UPKEEP_S
                self.entries.reconcile_open(self._engine.open_incidents(), utc(now.utc_s))

    def reload(self, site: Site) -> None:
        self._settings = site.history
        self._max_bytes = site.history.max_megabytes * 1e6
        self.aggregates.max_journal_bytes = JOURNAL_SHARE * self._max_bytes
        self._upkeep_s = -inf

    def close(self) -> None:
        self.collect_aggregates()
        self.aggregates.write()

    def collect_aggregates(self) -> None:
        self.aggregates.add(self._engine.pop_aggregates(), self._engine_time().mono_s)

    def rename(self, old: str, new: str) -> None:
        self.collect_aggregates()
        self.aggregates.rename(old, new)
        self.entries.rename(old, new)

    def devices(self) -> set[str]:
        """Every device that has a history, those that the engine has forgotten included."""
        return self.aggregates.devices() | self.entries.devices()

    def incidents(self, selection: Selection) -> Page[PastIncident]:
        page = self._page(PastIncident, selection)
        return Page(self._with_live_values(page.entries), page.total)

    def incident(self, incident: str) -> PastIncident | None:
        found = self.entries.incident(incident)
        ended = found and (found.recorded or found.resolved)
        if found is None or (ended and ended.timestamp() < self._oldest_s()):
            return None
        return self._with_live_values([found])[0]

    def mutes(self, selection: Selection) -> Page[PastMute]:
        return self._page(PastMute, selection)

    def actions(self, selection: Selection) -> Page[Action]:
        return self._page(Action, selection)

    def fields(self, device: str, start_s: float, end_s: float) -> list[str]:
        return self._aggregates_of(device).fields(*self._clip_to_kept(start_s, end_s))

    def series(
        self, device: str, field: str, start_s: float, end_s: float, step_s: int = QUARTER_S
    ) -> Series:
        return self._aggregates_of(device).series(
            field, *self._clip_to_kept(start_s, end_s), step_s
        )

    def export_page(
        self, device: str, start_s: float, end_s: float
    ) -> tuple[list[Series], float | None]:
        """A page of every field's aggregates, and the start of the next page if there is one."""
        aggregates = self._aggregates_of(device)
        start_s, end_s = self._clip_to_kept(start_s, end_s)
        found: list[Series] = []
        for day in aggregates.days(start_s, end_s):
            if sum(len(series.start_s) for series in found) >= EXPORT_PAGE_AGGREGATES:
                return found, day * DAY_S
            span = max(start_s, day * DAY_S), min(end_s, (day + 1) * DAY_S)
            found += [aggregates.series(field, *span) for field in aggregates.fields(*span)]
        return found, None

    def _add_missing_entries(self) -> None:
        """After an upgrade or damage, the history may lack an open incident or a running mute."""
        view, now_s = self._engine.view(), self._engine_time().utc_s
        for incident in view.incidents:
            self.entries.add_incident(incident)
        for each in view.devices:
            if each.muted_until and not self.entries.is_muted(each.device, now_s):
                mute = PastMute(
                    device=each.device,
                    label=each.label,
                    since=utc(now_s),
                    until=each.muted_until,
                    reason=each.mute_reason,
                )
                self.entries.add_mute(mute)

    def _page(self, kind: type[_Entry], selection: Selection) -> Page[_Entry]:
        kept = replace(selection, start_s=max(selection.start_s, self._oldest_s()))
        return self.entries.page(kind, kept)

    def _aggregates_of(self, device: str) -> DeviceAggregates:
        self.collect_aggregates()
        return self.aggregates.of(device, self._engine.open_aggregates(device))

    def _with_live_values(self, entries: list[PastIncident]) -> list[PastIncident]:
        """The entries, with each open incident's peak and latest value as they are now."""
        if all(entry.resolved for entry in entries):
            return entries
        live = {each.incident: each for each in self._engine.open_incidents()}
        return [past_incident(live[e.incident], e) if e.incident in live else e for e in entries]

    def _clip_to_kept(self, start_s: float, end_s: float) -> tuple[float, float]:
        return min(max(start_s, self._oldest_s()), _LAST_S), min(max(end_s, 0), _LAST_S)

    def _oldest_s(self) -> float:
        return max(self._engine_time().utc_s - self._settings.keep, 0)


def delete_some(store: Store, settings: HistorySettings, now_s: float, other_bytes: int) -> bool:
    """Delete a few rows that are too old, or that make the history too large.

    Returns False once there is nothing more to delete. Open incidents and running mutes always
    stay. `other_bytes`, the journal's size, counts towards the total but cannot be deleted here.
    """
    before_s = _expired_before_s(store, settings.keep, now_s)
    if _delete_days(store, before_s, inf) or _delete_entries(store, before_s, inf):
        return True
    days_bytes, entries_bytes = sizes(store)
    excess = days_bytes + entries_bytes + other_bytes - settings.max_megabytes * 1e6
    if excess <= 0:
        return False
    text = "the history has reached history.max_megabytes, so its oldest part is deleted"
    sparingly(logging.WARNING, "history full", text)
    # The larger part gives way, so that neither aggregates nor incidents can push the other out.
    if entries_bytes > days_bytes and _delete_entries(store, now_s, excess):
        return True
    return _delete_days(store, inf, excess) or _delete_entries(store, now_s, excess)


def sizes(store: Store) -> tuple[float, float]:
    """The bytes of the compacted aggregates, and of the entries."""
    # A damaged size must not count as a history that is far too large.
    query = "SELECT total(size) FROM {} WHERE size BETWEEN 0 AND 100000"
    ((days,),) = store.query(query.format("history_days"))
    ((entries,),) = store.query(query.format("history_entries"))
    return days, entries


def _expired_before_s(store: Store, keep_s: float, now_s: float) -> float:
    """The time before which rows are too old to keep.

    A clock that jumps years ahead must not erase the history. So the newest stored days, as many
    as `keep` has, stay whatever the clock says.
    """
    kept_days = int(min(keep_s // DAY_S, 1e6))
    if not kept_days:
        return now_s - keep_s
    query = "SELECT DISTINCT day FROM history_days ORDER BY day DESC LIMIT 1 OFFSET ?"
    for (day,) in store.query(query, kept_days - 1):
        if isinstance(day, int):
            return min(now_s - keep_s, day * DAY_S)
    return -inf


def _delete_days(store: Store, before_s: float, enough_bytes: float) -> bool:
    return _delete(store, "history_days", "day", before_s / DAY_S - 1, enough_bytes)


def _delete_entries(store: Store, before_s: float, enough_bytes: float) -> bool:
    return _delete(store, "history_entries", "end_s", before_s, enough_bytes)


def _delete(store: Store, table: str, time: str, latest: float, enough_bytes: float) -> bool:
    """Delete the oldest rows up to `latest`, until `enough_bytes` are freed. True if any went."""
    query = f"SELECT key, size + 0 FROM {table} WHERE {time} <= ? ORDER BY {time} LIMIT ?"
    keys = []
    for key, size in store.query(query, latest, ROWS_A_STEP):
        keys.append((key,))
        if (enough_bytes := enough_bytes - (size or 0)) <= 0:
            break
    delete = f"DELETE FROM {table} WHERE key = ?"
    return bool(keys) and store.write_many(delete, keys, within_s=LAZY_COMMIT_S)
