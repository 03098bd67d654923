"""Keeps a copy of each open incident on the local broker, and ends those that the state has lost.

The state does not know an incident that opened on a full disk, or after the backup that was then
restored. The broker does: it retains the incident's `open` message until the `resolved` has gone
upstream. Each connection publishes all copies anew, and reads back those that the broker holds.
So a copy that was lost, or a deletion that was, is put right at the next connection.
Memory: the incidents that have opened since the last commit.
"""

from collections.abc import Callable

import msgspec

from agent.config.site import Site
from agent.daemon.intake import Intake
from agent.engine.engine import Engine
from agent.history.recorder import Recorder
from agent.model.clocks import GatewayTime
from agent.model.events import Incident
from agent.mqtt.connection import Connection
from agent.mqtt.inbox import Arrival
from agent.mqtt.topics import copies_prefix, encode_level
from agent.storage.store import Store
from agent.system.part import Part
from agent.upstream.incident_copies import IncidentCopies

MAX_COPY_BYTES = 64 << 10
MAX_DEVICE_CHARS = 1000
"""A copy with a longer device name is junk. The name becomes part of a topic."""

_decode = msgspec.json.Decoder(Incident).decode


class BrokerCopies(Part):
    def __init__(
        self,
        site: Site,
        engine: Engine,
        store: Store,
        intake: Intake,
        stored: IncidentCopies,
        recorder: Recorder,
        resolve: Callable[[Incident], None],
    ) -> None:
        """`resolve` is called with the `open` message of each incident that the state has lost."""
        self._engine, self._store, self._intake = engine, store, intake
        self._stored, self._recorder, self._resolve = stored, recorder, resolve
        self._prefix = copies_prefix(site)
        self._connection: Connection | None = None
        self._opened: list[Incident] = []

    def add_incident(self, incident: Incident) -> None:
        if incident.state == "open":
            self._opened.append(incident)

    def turn(self, now: GatewayTime) -> None:
        # A copy waits for the commit, as its `open` message does. Otherwise a kill before that
        # commit would have the next run resolve an incident that nobody was told of.
        if self._store.failure is not None or not self._store.has_changes:
            self._publish_changes()
        for arrival in self._intake.pop_copies():
            self._read_back(arrival)

    def reload(self, site: Site) -> None:
        if (prefix := copies_prefix(site)) != self._prefix:
            self._prefix, self._connection = prefix, None

    def _publish_changes(self) -> None:
        opened, self._opened = self._opened, []
        connection = self._intake.link.connection
        if connection is not None and connection is not self._connection:
            self._delete_under_former_name()
            opened = self._engine.open_incidents()
        self._connection = connection
        for incident in opened:
            self._intake.retain(self._topic(incident.incident), msgspec.json.encode(incident))
        for name in self._stored.pop_finished():
            self._intake.retain(self._topic(name), b"")

    def _delete_under_former_name(self) -> None:
        """The topics change when the site or the agent is renamed."""
        former = self._store.note("copies prefix")
        self._store.put_note("copies prefix", self._prefix)
        if former not in (None, self._prefix):
            for name in self._stored.unfinished:
                self._intake.retain(former + encode_level(name), b"")

    def _read_back(self, arrival: Arrival) -> None:
        opened = _opening(arrival.payload)
        if opened is None or arrival.topic != self._topic(opened.incident):
            self._intake.retain(arrival.topic, b"")
        elif opened.incident not in self._stored.unfinished:
            past = self._recorder.incident(opened.incident)
            if past is not None and past.resolved:
                self._intake.retain(arrival.topic, b"")
            else:
                self._resolve(opened)

    def _topic(self, incident: str) -> str:
        return self._prefix + encode_level(incident)


def _opening(payload: bytes) -> Incident | None:
    """The `open` message in a payload, or None if it is junk. Any client may have written it."""
    if len(payload) > MAX_COPY_BYTES:
        return None
    try:
        found = _decode(payload)
    except (ValueError, RecursionError):
        return None
    has_times = all(time.tzinfo and 1970 <= time.year < 9999 for time in (found.time, found.since))
    is_sound = has_times and found.state == "open" and len(found.device) <= MAX_DEVICE_CHARS
    return found if is_sound else None
