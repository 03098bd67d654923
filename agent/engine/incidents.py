"""The one state machine for incidents of every kind. Each opens once and resolves once, here.

A check only says that a subject is abnormal (`report`), or no longer is and why (`clear`). A
subject is what the check looks at: a field, a limit, or "" for the whole device.

| state | when | next |
|---|---|---|
| none | reported | open, and `open` is sent; while muted, withheld |
| withheld | the mute ends | open, and `open` is sent |
| withheld | cleared | none, and nothing is sent |
| open | recovered, after recurring | settling |
| open | cleared in any other way | none, and `resolved` is sent |
| settling | reported again | open, and nothing is sent |
| settling | its time has passed, or it is ended | none, and `resolved` is sent |
"""

from collections.abc import Iterable, Mapping
from math import inf

from msgspec import UNSET, Struct, UnsetType
from msgspec.structs import replace

from agent.engine.debounce import Debounce
from agent.engine.output import Output, tally
from agent.engine.wording import Wording
from agent.model.clocks import DAY_S, NEVER, DeviceSeconds, DeviceTime, UtcSeconds
from agent.model.events import (
    LEARNED,
    Culprit,
    Incident,
    Kind,
    Resolution,
    Severity,
    resolved_id,
    utc,
)

RECENT = 10
"""How many resolved incidents are remembered for the device's page."""
RECURS_WITHIN_S = 1800.0
"""A fault that begins again this soon after its recovery has recurred."""
FREE_RECURRENCES = 2
"""After this many recurrences in a row, a recovery must last before the incident resolves."""
SETTLE_S = 600.0
"""How long such a recovery must last. The time doubles with each further recurrence."""
MAX_SETTLE_S = 7200.0

Recoveries = list[tuple[Kind, str, UtcSeconds, int]]
"""For each recent recovery: the kind, the first subject, the time, and the recurrences so far."""


class OpenIncident(Struct, eq=False):
    """An incident until it resolves. It is stored as it is.

    A check fills in the first six attributes to report a fault, and the tracker keeps the rest.
    """

    kind: Kind
    severity: Severity
    what: str
    """The middle of its summary, such as "temperature is 9, above its limit of 8"."""
    since_s: UtcSeconds
    fields: list[Culprit]
    subjects: list[str]
    """All that must clear before it resolves."""
    abnormal: list[str] = []
    """The subjects that have not cleared."""
    opened: Incident | None = None
    """The incident's `open` message, or None while a mute withholds it."""
    peak: float | None = None
    """The value of its first field that was worst, as `excess` measures it."""
    latest: float | None = None
    acknowledged: bool = False
    recurrences: int = 0
    settling: Debounce | None = None
    """Counts the time since it recovered, while that is too short for it to resolve."""
    ending: Resolution = "recovered"
    """How it will resolve. It has recovered only if each of its subjects has."""
    last_values: dict[str, float] = {}
    """The values with which its fields cleared."""

    def measure(self, value: float | None) -> None:
        """Take the first field's value now as the latest, and as the peak if it is the worst."""
        if value is not None:
            self.latest = value
            if self.peak is None or self.excess(value) > self.excess(self.peak):
                self.peak = value

    def excess(self, value: float) -> float:
        """How far a value is outside the first field's range, or from its expected value."""
        field = self.fields[0]
        if field.low is UNSET and field.high is UNSET:
            return abs(value - (field.expected or 0.0))
        below = -inf if field.low is UNSET else field.low - value
        return max(below, -inf if field.high is UNSET else value - field.high)

    def merge(self, again: "OpenIncident") -> bool:
        """Add a report of the same fault. Returns whether a subject has newly become abnormal."""
        new = [subject for subject in again.subjects if subject not in self.abnormal]
        self.abnormal += new
        self.subjects += [subject for subject in new if subject not in self.subjects]
        self.settling = None
        names = [field.name for field in self.fields]
        if self.opened is None and [field.name for field in again.fields] == names:
            # A withheld incident opens with what is true when its mute ends.
            self.what, self.fields = again.what, again.fields
        self.fields = self.fields + [field for field in again.fields if field.name not in names]
        if again.fields and again.fields[0].name == self.fields[0].name:
            self.measure(again.fields[0].value)
        return bool(new)

    def note_ending(self, how: Resolution, values: Mapping[str, float]) -> None:
        """Keep how one subject ended, and with what values, for the `resolved` message."""
        if how != "recovered":
            self.ending = how
        self.last_values |= {f.name: values[f.name] for f in self.fields if f.name in values}


class IncidentTracker:
    """One device's incidents. Memory: one for each kind and subject at most, and RECENT more."""

    def __init__(
        self,
        wording: Wording,
        record_key: str,
        output: Output,
        current: Iterable[OpenIncident] = (),
        recoveries: Recoveries | None = None,
    ) -> None:
        """`record_key` names the record in which these incidents are stored."""
        self.wording = wording
        self.current = list(current)
        """The incidents that are withheld, open or settling."""
        self.recoveries = recoveries or []
        self.recent: list[Incident] = []
        """The latest `resolved` messages."""
        self.muted = self.withholds
        self.kinds: tuple[Kind, ...] = ()
        """The kinds of the incidents whose `open` has been sent."""
        self.due_s: DeviceSeconds = NEVER
        """When the first settling incident resolves."""
        self.changes = 0
        """How often in this run an incident has changed, other than by a new value."""
        self.learned_changes = 0
        """How many of those changes were to an incident that rests on the device's models."""
        self._record_key = record_key
        self._output = output
        self._refresh()

    def find(self, kind: Kind, subject: str = "") -> OpenIncident | None:
        """The incident in which this subject is abnormal now."""
        for incident in self.current:
            if incident.kind == kind and subject in incident.abnormal:
                return incident
        return None

    def of_kind(self, *kinds: Kind) -> list[OpenIncident]:
        return [incident for incident in self.current if incident.kind in kinds]

    def is_abnormal(self, kind: Kind) -> bool:
        return any(incident.kind == kind and incident.abnormal for incident in self.current)

    @property
    def withholds(self) -> bool:
        """Whether a mute is holding back an incident."""
        return any(incident.opened is None for incident in self.current)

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

    def withheld_summaries(self, now_s: UtcSeconds) -> list[str]:
        held_back = (each for each in self.current if each.opened is None)
        return [self.wording.opening(each.what, each.since_s, now_s) for each in held_back]

    def report(self, fault: OpenIncident, now: DeviceTime, *, has_peak: bool = True) -> None:
        """The fault's subjects are abnormal. A check may say so again while they are."""
        if incident := self._same_fault(fault):
            is_news = incident.merge(fault)
        else:
            incident, is_news = fault, True
            incident.abnormal, incident.recurrences = [*fault.subjects], self._recurrences(fault)
            incident.measure(fault.fields[0].value if fault.fields else None)
            self.current.append(incident)
        if not has_peak:
            incident.peak = incident.latest = None
        if is_news:
            if incident.opened is None and not self.muted:
                self._open(incident, now)
            self._changed(incident)

    def clear(
        self,
        kind: Kind,
        subject: str,
        how: Resolution,
        now: DeviceTime,
        values: Mapping[str, float] | None = None,
    ) -> OpenIncident | None:
        """The subject is no longer abnormal. Returns its incident, if that has now resolved.

        An incident resolves with the last of its subjects.
        """
        for incident in self.current:
            if incident.kind != kind or subject not in incident.subjects:
                continue
            if subject in incident.abnormal:
                incident.abnormal.remove(subject)
            elif how == "recovered" or incident.abnormal:
                continue
            incident.note_ending(how, values or {})
            if not incident.abnormal:
                self._settle_or_resolve(incident, now)
            self._changed(incident)
            return None if incident in self.current else incident
        return None

    def end(
        self,
        incidents: Iterable[OpenIncident],
        how: Resolution,
        now: DeviceTime,
        cause: str | None = None,
    ) -> None:
        """Resolve these at once. `cause` completes the words "was closed because"."""
        for incident in list(incidents):
            self._resolve(incident, how, now, cause)
            self._changed(incident)

    def forget_field(
        self, name: str, kinds: tuple[Kind, ...], how: Resolution, now: DeviceTime
    ) -> None:
        """The field is no longer checked. An incident that has other subjects goes on."""
        for incident in self.of_kind(*kinds):
            if name in incident.subjects:
                self.clear(incident.kind, name, how, now)
            elif incident.fields and incident.fields[0].name == name:
                self.end([incident], how, now)

    def acknowledge(self, incident: OpenIncident) -> None:
        incident.acknowledged = True
        self._changed(incident)

    def set_muted(self, muted: bool, now: DeviceTime) -> None:
        """When a mute ends, each fault that began during it and still holds is opened."""
        self.muted = muted
        for incident in self.current:
            if incident.opened is None and not muted:
                self._open(incident, now)
                self._changed(incident)

    def advance(self, now: DeviceTime) -> None:
        """Resolve each incident that has settled, dated when it did, which may be before `now`."""
        for incident in list(self.current):
            if incident.settling and incident.settling.due_s <= now.device_s:
                self.end([incident], "recovered", now.moved_to(incident.settling.due_s))

    def _same_fault(self, new: OpenIncident) -> OpenIncident | None:
        same_kind = self.of_kind(new.kind)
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

    def _recurrences(self, fault: OpenIncident) -> int:
        """How many times in a row this fault has now come back soon after its recovery."""
        for recovery in self.recoveries:
            kind, subject, recovered_s, recurrences = recovery
            if (kind, subject) == (fault.kind, fault.subjects[0]):
                self.recoveries.remove(recovery)
                return recurrences + 1 if fault.since_s - recovered_s < RECURS_WITHIN_S else 0
        return 0

    def _settle_or_resolve(self, incident: OpenIncident, now: DeviceTime) -> None:
        doublings = incident.recurrences - FREE_RECURRENCES
        if incident.ending == "recovered" and incident.opened and doublings >= 0:
            settle_s = min(SETTLE_S * 2 ** min(doublings, 8), MAX_SETTLE_S)
            incident.settling = Debounce(now.device_s, settle_s)
        else:
            self._resolve(incident, incident.ending, now, None)

    def _open(self, incident: OpenIncident, now: DeviceTime) -> None:
        wording, output = self.wording, self._output
        # The wall clock may have been set back since the fault began.
        incident.since_s = min(incident.since_s, now.utc_s)
        message_id = output.new_id()
        incident.opened = Incident(
            id=message_id,
            site=output.site,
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
        output.events.append(incident.opened)
        tally(output.counts.incidents, incident.kind)

    def _resolve(
        self, incident: OpenIncident, how: Resolution, now: DeviceTime, cause: str | None
    ) -> None:
        self.current.remove(incident)
        if (opened := incident.opened) is None:
            return
        time_s = max(now.utc_s, UtcSeconds(opened.time.timestamp()))
        fields = [replace(f, value=incident.last_values.get(f.name)) for f in incident.fields]
        lasted_s = time_s - incident.since_s
        resolved = replace(
            opened,
            id=resolved_id(opened.incident),
            device=self.wording.device,
            time=utc(time_s),
            state="resolved",
            resolution=how,
            summary=self.wording.closing(incident.kind, how, fields, lasted_s, cause),
            fields=fields,
            peak=UNSET if incident.peak is None else incident.peak,
        )
        self._output.events.append(resolved)
        self.recent = [*self.recent[1 - RECENT :], resolved]
        self.recoveries = [each for each in self.recoveries if time_s - each[2] < DAY_S]
        if how == "recovered":
            recovery = incident.kind, incident.subjects[0], time_s, incident.recurrences
            self.recoveries.append(recovery)

    def _changed(self, incident: OpenIncident) -> None:
        self.changes += 1
        self.learned_changes += incident.kind in LEARNED
        self._output.touched[self._record_key] = None
        self._refresh()

    def _refresh(self) -> None:
        """Work out `kinds` and `due_s`, which are asked for at every reading."""
        self.kinds = tuple(sorted({each.kind for each in self.current if each.opened}))
        self.due_s = min((i.settling.due_s for i in self.current if i.settling), default=NEVER)

    def _unit(self, fields: list[Culprit]) -> str | UnsetType:
        return (self.wording.unit(fields[0].name) if fields else None) or UNSET
