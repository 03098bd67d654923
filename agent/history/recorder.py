"""Writes the engine's incidents, limits and aggregates into the history, and answers queries."""

from collections.abc import Callable
from math import inf
from typing import TypeVar

import numpy as np
from msgspec.structs import replace

from agent.config.site import Site
from agent.detect.baseline.hours import PAST_DAYS
from agent.engine.engine import Engine
from agent.history.aggregates import AggregateHistory, DeviceAggregates
from agent.history.entries import Entries
from agent.history.retention import delete_some, shortfall
from agent.history.types import (
    Action,
    Page,
    PastIncident,
    PastLimits,
    PastMute,
    Selection,
    Series,
    past_incident,
    withheld_incident,
)
from agent.history.wording import describe_changes
from agent.model.aggregates import QUARTER_S, Aggregate
from agent.model.clocks import DAY_S, GatewayTime
from agent.model.events import Incident, Withheld, utc
from agent.model.views import DeviceLimits
from agent.storage.store import Store
from agent.system.part import Part

UPKEEP_S = 3600.0
"""How often the history is checked for rows to delete."""
JOURNAL_SHARE = 0.25
"""A journal larger than this share of `history.max_megabytes` is compacted before the day ends."""
OVERSHOOT = 0.05
"""When new entries come to this share of `history.max_megabytes`, the size is checked at once."""
EXPORT_PAGE_AGGREGATES = 5000
"""An export's page has whole days, until it holds this many aggregates."""

_LAST_S = 1e11
"""Stands in for the end of a range that has none, since an infinite time has no day number."""

_Entry = TypeVar("_Entry", PastIncident, PastMute, PastLimits, Action)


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
        for device, time_s in self.aggregates.last_readings_s().items():
            engine.recall_heard(device, time_s)
        self._add_missing_entries()
        self._to_recall = engine.lacking_history()
        self.reload(site)

    @property
    def due_s(self) -> float:
        if self._to_recall is not None:
            return -inf
        return min(self.aggregates.due_s, inf if self._store.failure else self._upkeep_s)

    def add_incident(self, incident: Incident) -> None:
        # If a mute withheld this incident, that came first.
        self.collect()
        self.entries.add_incident(incident, utc(self._engine_time().utc_s))

    def before_commit(self) -> None:
        self.collect()
        self.aggregates.write()

    def problems(self) -> list[str]:
        return [self._shortfall] if self._shortfall else []

    def turn(self, now: GatewayTime) -> None:
        self.collect()
        if self._to_recall is not None:
            self._recall_next(now)
        has_grown = self.entries.written_bytes > OVERSHOOT * self._max_bytes
        if self.aggregates.turn(now) or has_grown:
            self._upkeep_s, self.entries.written_bytes = -inf, 0
        elif now.mono_s >= self._upkeep_s and not self._store.failure:
            journal_bytes = self.aggregates.journal_bytes
            if not delete_some(self._store, self._settings, now.utc_s, journal_bytes):
                self._upkeep_s = now.mono_s + UPKEEP_S
                self.entries.reconcile_open(self._unresolved(), utc(now.utc_s))
                self._shortfall = shortfall(self._store, self._settings, now.utc_s)

    def reload(self, site: Site) -> None:
        self._settings = site.history
        self._max_bytes = site.history.max_megabytes * 1e6
        self.aggregates.max_journal_bytes = JOURNAL_SHARE * self._max_bytes
        self._upkeep_s = -inf
        self._shortfall = shortfall(self._store, site.history, self._engine_time().utc_s)

    def collect(self) -> None:
        """Take from the engine what only the history gets."""
        engine, now = self._engine, self._engine_time()
        self.aggregates.add(engine.pop_aggregates(), now.mono_s)
        for withheld in engine.pop_withheld():
            self.entries.add_incident(withheld, utc(now.utc_s))
        for in_force in {each.device: each for each in engine.pop_limits()}.values():
            self._set_limits(in_force)

    def rename(self, old: str, new: str) -> None:
        self.collect()
        # Past limits move with the history, but each name keeps those that are in force.
        self.entries.set_limits(DeviceLimits(old), utc(self._engine_time().utc_s))
        self.aggregates.rename(old, new)
        self.entries.rename(old, new)
        self._set_limits(self._engine.limits_in_force(old))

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

    def limits(self, selection: Selection) -> Page[PastLimits]:
        return self._page(PastLimits, selection)

    def actions(self, selection: Selection) -> Page[Action]:
        return self._page(Action, selection)

    def fields(self, device: str, start_s: float, end_s: float) -> list[str]:
        return self._aggregates_of(device).fields(*self._clip_to_kept(start_s, end_s))

    def series(self, device: str, field: str, start_s: float, end_s: float) -> Series:
        return self._aggregates_of(device).series(field, *self._clip_to_kept(start_s, end_s))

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

    def _recall_next(self, now: GatewayTime) -> None:
        """After an upgrade, give one more device the history that its baseline is rebuilt from."""
        self._to_recall = device = self._engine.lacking_history()
        if device is not None:
            span = now.utc_s - PAST_DAYS * DAY_S, now.utc_s
            found = (self.series(device, field, *span) for field in self.fields(device, *span))
            self._engine.recall(device, {each.field: _quarters(device, each) for each in found})

    def _add_missing_entries(self) -> None:
        """After an upgrade or damage, the history may lack an open incident or a running mute.

        After a kill, the engine may lack a device whose limits the history has.
        """
        view, now_s = self._engine.view(), self._engine_time().utc_s
        for incident in self._unresolved():
            self.entries.add_incident(incident)
        for device in set(self.entries.limited_devices()) - {each.device for each in view.devices}:
            self.entries.set_limits(DeviceLimits(device), utc(now_s))
        for each in view.devices:
            if each.muted_until and not self.entries.is_muted(each.device, now_s):
                mute = PastMute(
                    device=each.device,
                    label=each.label,
                    since=utc(now_s),
                    until=each.muted_until,
                    reason=each.mute_reason,
                    alarms_on=tuple(each.alarms_on),
                )
                self.entries.add_mute(mute)

    def _page(self, kind: type[_Entry], selection: Selection) -> Page[_Entry]:
        self.collect()
        kept = replace(selection, start_s=max(selection.start_s, self._oldest_s()))
        return self.entries.page(kind, kept)

    def _aggregates_of(self, device: str) -> DeviceAggregates:
        self.collect()
        return self.aggregates.of(device, self._engine.open_aggregates(device))

    def _with_live_values(self, entries: list[PastIncident]) -> list[PastIncident]:
        """The entries, with each open incident's peak and latest value as they are now."""
        if all(entry.resolved for entry in entries):
            return entries
        known = {entry.incident: entry for entry in entries}
        for each in self._engine.open_incidents():
            if each.incident in known:
                known[each.incident] = past_incident(each, known[each.incident])
        for withheld in self._engine.withheld_incidents():
            if (name := withheld.incident.incident) in known:
                known[name] = withheld_incident(withheld, known[name])
        return list(known.values())

    def _unresolved(self) -> list[Incident | Withheld]:
        return [*self._engine.open_incidents(), *self._engine.withheld_incidents()]

    def _set_limits(self, in_force: DeviceLimits) -> None:
        now, device = utc(self._engine_time().utc_s), in_force.device
        before = self.entries.set_limits(in_force, now)
        for text in describe_changes(before, in_force) if before else ():
            self.entries.add_action(Action(time=now, command="limit", device=device, outcome=text))

    def _clip_to_kept(self, start_s: float, end_s: float) -> tuple[float, float]:
        return min(max(start_s, self._oldest_s()), _LAST_S), min(max(end_s, 0), _LAST_S)

    def _oldest_s(self) -> float:
        return max(self._engine_time().utc_s - self._settings.keep, 0)


def _quarters(device: str, series: Series) -> list[Aggregate]:
    """A series as the engine's aggregates. One of release 0.2.0 has no seconds and no movement."""
    seconds = np.nan_to_num(series.seconds, nan=QUARTER_S)
    columns = series.start_s, series.min, series.mean, series.max, series.count, seconds
    return [
        Aggregate(device, series.field, start_s, low, mean, high, count, seconds=s, movement=step)
        for start_s, low, mean, high, count, s, step in zip(
            *(each.tolist() for each in (*columns, series.movement)), strict=True
        )
    ]
