"""The one state machine for incidents of every kind. Each opens once and resolves once, here.

A check only says that a subject is abnormal (`report`), or no longer is and why (`clear`).

| state | when | next |
|---|---|---|
| none | reported | open, and `open` is sent; while muted, withheld |
| withheld | the mute ends | open, and `open` is sent |
| withheld | cleared | none, and nothing is sent |
| open | recovered, after recurring | settling |
| open | cleared in any other way | none, and `resolved` is sent |
| settling | reported again | open, and nothing is sent |
| settling | its time has passed, or it is ended | none, and `resolved` is sent |

Every `Stamp` here is in device time and UTC.
"""

from collections.abc import Iterable, Mapping
from math import inf

from msgspec import UNSET, Struct, UnsetType
from msgspec.structs import replace

from agent.engine.event_buffer import EventBuffer, tally
from agent.engine.incidents.open_incident import Condition, OpenIncident
from agent.engine.incidents.sentences import Wording
from agent.engine.stored import MODELS
from agent.engine.stored.device import StoredIncident
from agent.model.events import LEARNED, Culprit, Incident, Kind, Resolution, resolved_id, utc
from agent.model.readings import GatewayTime

__all__ = ["Condition", "IncidentTracker"]

RECENT = 10
"""Resolved incidents remembered for the device's page."""
RECURS_WITHIN_S = 1800.0
"""A condition that begins again this soon after its recovery has recurred."""
FREE_RECURRENCES = 2
SETTLE_S = 600.0
"""After that many, a recovery must last this long, and twice as long after each further one."""
MAX_SETTLE_S = 7200.0


class _Recovery(Struct, gc=False):
    utc_s: float
    recurrences: int


class IncidentTracker:
    """One device's incidents. Memory: one for each kind and subject at most, and RECENT more."""

    def __init__(self, wording: Wording, record_key: str, buffer: EventBuffer) -> None:
        self.wording = wording
        self.record_key = record_key
        self.muted = False
        self.current: list[OpenIncident] = []
        self.kinds: tuple[Kind, ...] = ()
        """Of the incidents whose `open` has been sent."""
        self.due_s = inf
        """When the first settling incident resolves, in device time."""
        self.recent: list[Incident] = []
        self.adopted_since_s: float | None = None
        """When the anomaly began that was last adopted, until the alert model has followed."""
        self._buffer = buffer
        self._recoveries: dict[tuple[Kind, str], _Recovery] = {}

    def restore(
        self, stored: Iterable[StoredIncident], resolved: Iterable[tuple[Kind, str, float, int]]
    ) -> None:
        self.current = list(map(OpenIncident.restored, stored))
        self._recoveries = {(kind, name): _Recovery(s, n) for kind, name, s, n in resolved}
        self._summarise()

    def stored(self) -> list[StoredIncident]:
        return [incident.stored() for incident in self.current]

    def stored_recoveries(self) -> list[tuple[Kind, str, float, int]]:
        return [(*key, last.utc_s, last.recurrences) for key, last in self._recoveries.items()]

    def find(self, kind: Kind, subject: str = "") -> OpenIncident | None:
        """The incident in which this subject is abnormal now."""
        for incident in self.current:
            if incident.kind == kind and subject in incident.abnormal:
                return incident
        return None

    def is_abnormal(self, kind: Kind) -> bool:
        return any(incident.kind == kind and incident.abnormal for incident in self.current)

    def open_incidents(self) -> list[Incident]:
        """The `open` message of each, with its wording, values and acknowledgement as of now."""
        wording = self.wording
        return [
            replace(
                each.opened,
                device=wording.device,
                label=wording.label or UNSET,
                asset=wording.asset or UNSET,
                unit=self._unit(each.opened.fields),
                peak=UNSET if each.peak is None else each.peak,
                latest=UNSET if each.latest is None else each.latest,
                acknowledged=each.acknowledged,
            )
            for each in self.current
            if each.opened
        ]

    @property
    def withholds(self) -> bool:
        return any(incident.opened is None for incident in self.current)

    def withheld(self, now_s: float) -> list[str]:
        held_back = (each for each in self.current if each.opened is None)
        return [self.wording.opening(each.what, each.since_s, now_s) for each in held_back]

    def report(self, condition: Condition, now: GatewayTime, *, has_peak: bool = True) -> None:
        """These subjects are abnormal. It may be said again while they are."""
        incident = self._same_fault(condition)
        is_news = incident is None or incident.absorb(condition)
        if incident is None:
            incident = OpenIncident.of(condition, self._recurrences(condition))
            self.current.append(incident)
        if not has_peak:
            incident.peak = incident.latest = None
        if not is_news:
            return
        if incident.opened is None and not self.muted:
            self._open(incident, now)
        self._changed(incident)

    def clear(
        self,
        kind: Kind,
        subject: str,
        how: Resolution,
        now: GatewayTime,
        values: Mapping[str, float] | None = None,
    ) -> None:
        """The subject is no longer abnormal. An incident ends with the last of its subjects."""
        for incident in self.current:
            if incident.kind != kind or subject not in incident.subjects:
                continue
            if subject in incident.abnormal:
                incident.abnormal.remove(subject)
            elif how == "recovered" or incident.abnormal:
                continue
            incident.note(how, values or {})
            if not incident.abnormal:
                self._finish(incident, now)
            self._changed(incident)
            return

    def end(
        self,
        incidents: Iterable[OpenIncident],
        how: Resolution,
        now: GatewayTime,
        cause: str | None,
    ) -> None:
        """Resolve these at once. `cause` completes "was closed because"."""
        for incident in list(incidents):
            self._resolve(incident, how, now, cause)
            self._changed(incident)

    def end_all(self, kinds: tuple[Kind, ...], how: Resolution, now: GatewayTime) -> None:
        self.end([each for each in self.current if each.kind in kinds], how, now, None)

    def forget_field(
        self, name: str, kinds: tuple[Kind, ...], how: Resolution, now: GatewayTime
    ) -> None:
        """The field is no longer judged. An incident that has other subjects goes on."""
        for incident in [each for each in self.current if each.kind in kinds]:
            if name in incident.subjects:
                self.clear(incident.kind, name, how, now)
            elif incident.fields and incident.fields[0].name == name:
                self.end([incident], how, now, None)

    def acknowledge(self, incident: OpenIncident) -> None:
        incident.acknowledged = True
        self._changed(incident)

    def set_muted(self, muted: bool, now: GatewayTime) -> None:
        """What began during a mute and still holds opens when it ends."""
        self.muted = muted
        for incident in self.current:
            if incident.opened is None and not muted:
                self._open(incident, now)
                self._changed(incident)

    def advance(self, now: GatewayTime) -> None:
        """Each is dated when it settled, which in a batch is before the reading that shows it."""
        for incident in [each for each in self.current if each.settled_s <= now.mono_s]:
            then = GatewayTime(incident.settled_s, now.utc_s - (now.mono_s - incident.settled_s))
            self.end([incident], "recovered", then, None)

    def _same_fault(self, new: Condition) -> OpenIncident | None:
        same_kind = [each for each in self.current if each.kind == new.kind]
        for incident in same_kind:
            if not set(new.subjects).isdisjoint(incident.subjects):
                return incident
        if new.kind in ("stuck", "sensor_fault"):
            # A dead probe takes several fields with it, though each is noticed in its own time.
            for incident in same_kind:
                together = incident.opened is None or utc(new.since_s) <= incident.opened.time
                if together and new.severity in ("warning", incident.severity):
                    return incident
        return None

    def _recurrences(self, condition: Condition) -> int:
        last = self._recoveries.pop((condition.kind, condition.subjects[0]), None)
        recurs = last is not None and condition.since_s - last.utc_s < RECURS_WITHIN_S
        return last.recurrences + 1 if last and recurs else 0

    def _finish(self, incident: OpenIncident, now: GatewayTime) -> None:
        excess = incident.recurrences - FREE_RECURRENCES
        if incident.ending == "recovered" and incident.opened and excess >= 0:
            incident.settled_s = now.mono_s + min(SETTLE_S * 2 ** min(excess, 8), MAX_SETTLE_S)
        else:
            self._resolve(incident, incident.ending, now, None)

    def _open(self, incident: OpenIncident, now: GatewayTime) -> None:
        wording, buffer = self.wording, self._buffer
        incident.since_s = min(incident.since_s, now.utc_s)  # the wall clock may have gone back
        message_id = buffer.new_id()
        incident.opened = Incident(
            id=message_id,
            site=buffer.site,
            device=wording.device,
            time=utc(now.utc_s),
            incident=message_id,
            kind=incident.kind,
            state="open",
            severity=incident.severity,
            since=utc(incident.since_s),
            summary=wording.opening(incident.what, incident.since_s, now.utc_s),
            fields=incident.fields,
            peak=UNSET if incident.peak is None else incident.peak,
            unit=self._unit(incident.fields),
            label=wording.label or UNSET,
            asset=wording.asset or UNSET,
        )
        buffer.events.append(incident.opened)
        tally(buffer.counts.incidents, incident.kind)

    def _resolve(
        self, incident: OpenIncident, how: Resolution, now: GatewayTime, cause: str | None
    ) -> None:
        self.current.remove(incident)
        if how == "adopted" and incident.kind == "anomaly":
            self.adopted_since_s = incident.since_s
        opened, values = incident.opened, incident.last_values
        if opened is None:
            return
        time_s = max(now.utc_s, opened.time.timestamp())
        fields = [
            Culprit(field.name, values.get(field.name), field.expected, field.low, field.high)
            for field in incident.fields
        ]
        span_s = time_s - incident.since_s
        resolved = replace(
            opened,
            id=resolved_id(opened.incident),
            device=self.wording.device,
            time=utc(time_s),
            state="resolved",
            resolution=how,
            summary=self.wording.closing(incident.kind, how, fields, span_s, cause),
            fields=fields,
            peak=UNSET if incident.peak is None else incident.peak,
        )
        self._buffer.events.append(resolved)
        self.recent = [*self.recent[1 - RECENT :], resolved]
        self._recoveries = {
            key: last for key, last in self._recoveries.items() if time_s - last.utc_s < 86_400
        }
        if how == "recovered":
            key = incident.kind, incident.subjects[0]
            self._recoveries[key] = _Recovery(time_s, incident.recurrences)

    def _changed(self, incident: OpenIncident) -> None:
        self._buffer.unsaved[self.record_key] = None
        if incident.kind in LEARNED:
            self._buffer.unsaved[MODELS + self.wording.device] = None
        self._summarise()

    def _summarise(self) -> None:
        self.kinds = tuple(sorted({each.kind for each in self.current if each.opened}))
        self.due_s = min((each.settled_s for each in self.current), default=inf)

    def _unit(self, fields: list[Culprit]) -> str | UnsetType:
        return (self.wording.unit(fields[0].name) if fields else None) or UNSET
