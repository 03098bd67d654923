"""The `silent` incidents of the local broker and of whole sources."""

from collections.abc import KeysView
from datetime import UTC, tzinfo

from agent.engine.event_buffer import EventBuffer
from agent.engine.incidents.sentences import Wording
from agent.engine.incidents.tracker import Condition, IncidentTracker
from agent.engine.stored import OUTAGES
from agent.engine.stored.device import StoredIncident
from agent.model.events import Resolution
from agent.model.readings import GatewayTime

BROKER = "(local broker)"


def scope_of(source: str) -> str:
    """The name that a source's outage goes under, in place of a device's."""
    return f"(source {source})"


class Outages:
    """Memory: a tracker for each outage."""

    def __init__(self, buffer: EventBuffer, zone: tzinfo = UTC) -> None:
        self.zone = zone
        self.trackers: dict[str, IncidentTracker] = {}
        self.scopes: KeysView[str] = self.trackers.keys()
        self._buffer = buffer

    def restore(self, stored: dict[str, list[StoredIncident]]) -> None:
        for scope, incidents in stored.items():
            self._tracker(scope).restore(incidents, ())

    def stored(self) -> dict[str, list[StoredIncident]]:
        return {scope: tracker.stored() for scope, tracker in self.trackers.items()}

    def has(self, scope: str, cause: str) -> bool:
        return scope in self.trackers and self.trackers[scope].find("silent", cause) is not None

    def begin(self, scope: str, cause: str, what: str, since_s: float, now: GatewayTime) -> None:
        if scope not in self.trackers:
            condition = Condition("silent", "critical", what, since_s, [], [cause])
            self._tracker(scope).report(condition, now)

    def end(self, scope: str, how: Resolution, now: GatewayTime) -> bool:
        if tracker := self.trackers.pop(scope, None):
            tracker.end_all(("silent",), how, now)
        return tracker is not None

    def _tracker(self, scope: str) -> IncidentTracker:
        self.trackers[scope] = IncidentTracker(
            Wording(scope, zone=self.zone), OUTAGES, self._buffer
        )
        return self.trackers[scope]
