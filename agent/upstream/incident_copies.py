"""A second copy of each incident's latest message, so that every `open` gets its `resolved`.

The engine's own record of an incident may be lost, and the incident would then stay open upstream
for ever. The copies in the state file show which incidents damage has cost. Those that never were
in this file are found by daemon/broker_copies.py.
Memory: the open incidents that are not yet committed, and the ids of all that have a copy.
"""

from collections.abc import Iterator, Sequence

import msgspec
from msgspec import UNSET
from msgspec.structs import replace

from agent.model.events import Incident, Resolution, resolved_id, utc
from agent.storage.store import Store

_decode = msgspec.json.Decoder(Incident).decode


class IncidentCopies:
    def __init__(self, store: Store) -> None:
        self.unsaved: dict[str, Incident] = {}
        """The open incidents that are not yet committed, which the next run would not know of."""
        self.unfinished = {name for name, _ in store.values("incidents")}
        """The ids of the incidents whose `resolved` message has not yet gone upstream."""
        self._finished: list[str] = []
        self._store = store

    def put(self, incident: Incident, payload: bytes) -> None:
        self._store.put("incidents", incident.incident, payload)
        self.unfinished.add(incident.incident)
        if incident.state == "open":
            self.unsaved[incident.incident] = incident
        else:
            self.unsaved.pop(incident.incident, None)

    def mark_committed(self) -> None:
        self.unsaved.clear()

    def mark_delivered(self, payload: bytes) -> None:
        """Delete an incident's copy once its `resolved` message has left the outbox."""
        try:
            incident = _decode(payload)
        except ValueError:
            return
        if incident.state == "resolved":
            self._store.put("incidents", incident.incident, None)
            self.unfinished.discard(incident.incident)
            self._finished.append(incident.incident)
        else:
            # Commit the deletion of the outbox row now, or it would be sent again after a crash.
            self._store.hurry()

    def pop_finished(self) -> list[str]:
        """The ids that have left `unfinished` since the last call."""
        finished, self._finished = self._finished, []
        return finished

    def committed(self) -> Iterator[tuple[Incident, bytes]]:
        """The copies on disk, with their payloads, except those changed since the last commit."""
        for name, payload in self._store.values("incidents"):
            if not self._store.is_changed("incidents", name):
                yield _decode(payload), payload

    def orphans(self, known: Sequence[Incident]) -> list[Incident]:
        """The open incidents that have a copy but are not among `known`, the engine's own.

        This also stores a copy of each known incident that has none.
        """
        missing = {incident.incident: incident for incident in known}
        orphans = [
            incident
            for incident, _ in self.committed()
            if not missing.pop(incident.incident, None) and incident.state == "open"
        ]
        for name, incident in missing.items():
            self._store.put("incidents", name, msgspec.json.encode(incident))
        self.unfinished.update(missing)
        return orphans


def lost_to_damage(opened: Incident, now_utc_s: float) -> Incident:
    return _resolved(opened, "relearned", "its record in the state file was damaged", now_utc_s)


def never_stored(opened: Incident, now_utc_s: float) -> Incident:
    cause = "the agent stopped while its disk was full, or went back to an older state"
    return _resolved(opened, "retired", cause, now_utc_s)


def _resolved(opened: Incident, resolution: Resolution, cause: str, now_utc_s: float) -> Incident:
    return replace(
        opened,
        id=resolved_id(opened.incident),
        time=utc(now_utc_s),
        state="resolved",
        resolution=resolution,
        summary=f"{opened.summary.rstrip('.')}. This is no longer followed, as {cause}. "
        "It may not have recovered: check it",
        latest=UNSET,
        acknowledged=UNSET,
        muted=UNSET,
    )
