"""The one state machine for incidents of every kind. Each opens once and resolves once, here.

A check only says that a subject is abnormal (`report`), or no longer is and why (`clear`). A
subject is what the check looks at: a field, a limit, or "" for the whole device.

| state | when | next |
|---|---|---|
| none | reported | open, and `open` is sent; under a mute, withheld: only the history is told |
| withheld | no mute covers it any more | open, and `open` is sent |
| withheld | cleared | none, and only the history is told |
| open | recovered, after recurring | settling |
| open | cleared in any other way, or superseded | none, and `resolved` is sent |
| settling | reported again | open, and nothing is sent |
| settling | its time has passed, or it is ended | none, and `resolved` is sent |
"""

from collections.abc import Callable, Container, Iterable, Mapping
from typing import NamedTuple

from msgspec import UNSET, Struct, UnsetType
from msgspec.structs import replace

from agent.engine.excursion import Side
from agent.engine.output import Output, tally
from agent.engine.timing import DeviceClock
from agent.engine.wording import Wording
from agent.model.clocks import DAY_S, NEVER, DeviceSeconds, DeviceTime, UtcSeconds
from agent.model.events import (
    LEARNED,
    Condition,
    Culprit,
    Incident,
    Kind,
    Resolution,
    Severity,
    Withheld,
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


class ActiveMute(NamedTuple):
    """A mute that is in force on a device."""

    reason: str | None = None
    silences_alarms: bool = False
    """It names exactly this device. A mute by a wildcard or of an asset leaves alarms on."""


def subject_of(field: Culprit, device: str) -> str:
    """What a field goes by in an incident of this device. That of another device has both names."""
    return field.name if field.device in (UNSET, device) else f"{field.device}\n{field.name}"


class OpenIncident(Struct, eq=False):
    """An incident until it resolves. It is stored as it is.

    A check fills in the first eight attributes and `condition` to report a fault. The tracker keeps
    the rest.
    """

    kind: Kind
    severity: Severity
    what: str
    """The middle of its summary, such as "temperature is 9, above its limit of 8"."""
    since: DeviceTime
    fields: list[Culprit]
    subjects: list[str]
    """All that must clear before it resolves."""
    side: Side = 0
    """The side on which its first field is abnormal."""
    peak: float | None = None
    """The first field's worst value on that side from `since` on, or None if it has no peak."""
    abnormal: list[str] = []
    """The subjects that have not cleared."""
    opened: Incident | None = None
    """The incident's `open` message, or None while a mute withholds it."""
    withheld: Withheld | None = None
    """What the history was told, if the incident was found during a mute."""
    latest: float | None = None
    until: DeviceTime | None = None
    """When the fault ended. A check may set this while that is still to be confirmed."""
    acknowledged: bool = False
    recurrences: int = 0
    predecessors: int = 0
    """How many incidents in a row, each brief, have been superseded before this one."""
    settled_s: DeviceSeconds | None = None
    """When it resolves, if it has recovered but must first stay so."""
    ending: Resolution = "recovered"
    """How it will resolve. It has recovered only if each of its subjects has."""
    last_values: dict[str, float] = {}
    """The values with which its fields cleared."""
    condition: Condition | None = None
    """What the device reports, in the incident of an alarm or a low battery."""

    @property
    def message(self) -> Incident | None:
        """The `open` message, whether it was sent or withheld."""
        return self.opened or (self.withheld.incident if self.withheld else None)

    @property
    def opened_s(self) -> UtcSeconds:
        return UtcSeconds(self.message.time.timestamp()) if self.message else self.since.utc_s

    @property
    def is_flapping(self) -> bool:
        """Whether its value keeps changing sides, and people are still being reminded of it."""
        return self.predecessors > FREE_RECURRENCES and not self.acknowledged

    def measure(self, value: float | None, *, may_be_peak: bool = True) -> None:
        """Take the first field's value now as the latest, and as the peak if it is the worst."""
        if value is not None and self.peak is not None:
            self.latest = value
            if may_be_peak and self.side * (value - self.peak) > 0:
                self.peak = value

    def merge(self, again: "OpenIncident") -> bool:
        """Add a report of the same fault. Returns whether a subject has newly become abnormal."""
        new = [subject for subject in again.subjects if subject not in self.abnormal]
        self.abnormal += new
        self.subjects += [subject for subject in new if subject not in self.subjects]
        self.settled_s = self.until = None
        names = [(field.device, field.name) for field in self.fields]
        if self.opened is None and [(field.device, field.name) for field in again.fields] == names:
            # A withheld incident opens with what is true when its mute ends.
            self.what, self.fields = again.what, again.fields
        self.fields = self.fields + [f for f in again.fields if (f.device, f.name) not in names]
        if again.fields and (again.fields[0].device, again.fields[0].name) == names[0]:
            self.measure(again.peak)
            self.measure(again.fields[0].value)
        return bool(new)

    def note_ending(self, how: Resolution, values: Mapping[str, float]) -> None:
        """Keep how one subject ended, and with what values, for the `resolved` message."""
        if how != "recovered":
            self.ending = how
        names = {*self.subjects, *(field.name for field in self.fields)}
        self.last_values |= {name: values[name] for name in names if name in values}


class IncidentTracker:
    """One device's incidents. Memory: one for each kind and subject at most, and RECENT more."""

    def __init__(
        self,
        wording: Wording,
        record_key: str,
        output: Output,
        current: Iterable[OpenIncident] = (),
        recoveries: Recoveries | None = None,
        clock: DeviceClock | None = None,
        caveat: Callable[[], str] = str,
    ) -> None:
        """`record_key` names the record in which these incidents are stored.

        `caveat` gives what the summary of a field's fault must add, if anything.
        """
        self._caveat = caveat
        self.wording = wording
        self.current = list(current)
        """The incidents that are withheld, open or settling."""
        self.recoveries = recoveries or []
        self.recent: list[Incident] = []
        """The latest `resolved` messages."""
        self.mutes = [ActiveMute(silences_alarms=True)] if self.withholds else []
        """The mutes in force. After a start, what was withheld stays so until `set_mutes`."""
        self.alarms: set[str] = set()
        """The device's fields that are alarms."""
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
        self._clock = clock
        self._refresh()

    def find(self, kind: Kind, subject: str = "") -> OpenIncident | None:
        """The incident in which this subject is abnormal now."""
        for incident in self.current:
            if incident.kind == kind and subject in incident.abnormal:
                return incident
        return None

    def find_unresolved(self, kind: Kind, subject: str) -> OpenIncident | None:
        """Like `find`, but the subject may have cleared, in an incident that has yet to resolve."""
        return next((each for each in self.of_kind(kind) if subject in each.subjects), None)

    def with_ids(self, ids: Container[str]) -> dict[str, OpenIncident]:
        """Those of these incidents that are withheld, open or settling, by id."""
        found = {each.message.incident: each for each in self.current if each.message}
        return {name: each for name, each in found.items() if name in ids}

    def of_kind(self, *kinds: Kind) -> list[OpenIncident]:
        return [incident for incident in self.current if incident.kind in kinds]

    def is_abnormal(self, kind: Kind) -> bool:
        return any(incident.kind == kind and incident.abnormal for incident in self.current)

    def fields_of(self, incident_id: str) -> list[Culprit]:
        """An open incident's fields, with those that have joined it since its `open` message."""
        found = (i.fields for i in self.current if i.opened and i.opened.incident == incident_id)
        return next(found, [])

    @property
    def muted(self) -> bool:
        """Whether the device is muted, although its alarms may be on."""
        return bool(self.mutes)

    @property
    def has_unmuted(self) -> bool:
        """Whether an incident is open that no mute covers."""
        return any(each.opened and not self._mute_of(each) for each in self.current)

    @property
    def alarms_left_on(self) -> list[str]:
        """The alarms that stay on although the device is muted."""
        is_spared = self.mutes and not any(mute.silences_alarms for mute in self.mutes)
        return sorted(self.alarms) if is_spared else []

    @property
    def withholds(self) -> bool:
        """Whether a mute is holding back an incident."""
        return any(incident.opened is None for incident in self.current)

    def open_incidents(self, now: DeviceTime) -> list[Incident]:
        """Each `open` message, with its wording, values, acknowledgement and mute as of now."""
        return [self._as_of(now, each, each.opened) for each in self.current if each.opened]

    def withheld_incidents(self, now: DeviceTime) -> list[Withheld]:
        """Like `open_incidents`, for those that a mute is holding back."""
        return [
            replace(each.withheld, incident=self._as_of(now, each, each.withheld.incident))
            for each in self.current
            if each.withheld and not each.opened
        ]

    def withheld_summaries(self, now_s: UtcSeconds) -> list[str]:
        """A summary of each fault that would open an incident if the mute ended now."""
        held_back = (i for i in self.current if self._mute_of(i) and not (i.opened or i.until))
        return [self.wording.opening(each.what, each.since.utc_s, now_s) for each in held_back]

    def report(self, fault: OpenIncident, now: DeviceTime) -> None:
        """The fault's subjects are abnormal. A check may say so again while they are."""
        if incident := self._same_fault(fault):
            self.join(incident, fault)
        else:
            self.add(fault, now)

    def join(self, incident: OpenIncident, fault: OpenIncident) -> None:
        """The fault is part of this incident."""
        if incident.merge(fault):
            self._changed(incident)

    def release(self, incident: OpenIncident, again: OpenIncident, now: DeviceTime) -> None:
        """Open a withheld anomaly, whose fault has shown again since its mute ended."""
        incident.merge(again)
        self._open(incident, now)
        self._changed(incident)

    def add(self, fault: OpenIncident, now: DeviceTime) -> None:
        """The fault is a new incident, even if another has the same subjects."""
        fault.abnormal, fault.recurrences = [*fault.subjects], self._recurrences(fault)
        fault.measure(fault.fields[0].value if fault.fields else None)
        self.current.append(fault)
        if self._mute_of(fault):
            self._withhold(fault, now)
        else:
            self._open(fault, now)
        self._changed(fault)

    def supersede(
        self,
        earlier: OpenIncident,
        fault: OpenIncident,
        now: DeviceTime,
        ended: DeviceTime,
        cause: str,
    ) -> None:
        """A new fault of the same subject takes the place of an earlier one, which has `ended`."""
        if fault.since.device_s - earlier.since.device_s < RECURS_WITHIN_S:
            fault.predecessors = earlier.predecessors + 1
        earlier.until = earlier.until or ended
        self.end([earlier], "retired", now, f"{cause}, and a new incident follows that")
        self.report(fault, now)

    def clear(
        self,
        kind: Kind,
        subject: str,
        how: Resolution,
        now: DeviceTime,
        values: Mapping[str, float] | None = None,
        until: DeviceTime | None = None,
    ) -> OpenIncident | None:
        """The subject is no longer abnormal. Returns its incident, if that has now resolved.

        `until` is when the subject recovered, if that was before `now`. An incident resolves with
        the last of its subjects.
        """
        for incident in self.current:
            if incident.kind != kind or subject not in incident.subjects:
                continue
            if subject in incident.abnormal or not (how == "recovered" or incident.abnormal):
                self.clear_subject(incident, subject, how, now, values or {}, until)
                return None if incident in self.current else incident
        return None

    def clear_subject(
        self,
        incident: OpenIncident,
        subject: str,
        how: Resolution,
        now: DeviceTime,
        values: Mapping[str, float],
        until: DeviceTime | None = None,
        cause: str | None = None,
    ) -> None:
        """Like `clear`, in this incident. `cause` completes the words "was closed because"."""
        if subject in incident.abnormal:
            incident.abnormal.remove(subject)
        incident.note_ending(how, values)
        if not incident.abnormal:
            if incident.ending == "recovered":
                incident.until = incident.until or until or now
            self._settle_or_resolve(incident, now, cause)
        self._changed(incident)

    def end(
        self,
        incidents: Iterable[OpenIncident],
        how: Resolution,
        now: DeviceTime,
        cause: str | None = None,
    ) -> None:
        """Resolve these at once. `cause` completes the words "was closed because"."""
        for incident in list(incidents):
            if how == "recovered":
                incident.until = incident.until or now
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

    def set_mutes(self, mutes: list[ActiveMute], now: DeviceTime) -> None:
        if mutes != self.mutes:
            self.mutes = mutes
            self._open_unmuted(now)

    def set_alarms(self, alarms: set[str], now: DeviceTime) -> None:
        if alarms != self.alarms:
            self.alarms = set(alarms)
            self._open_unmuted(now)

    def note_models_changed(self) -> None:
        """The device's models have changed with an incident that is past, or another device's."""
        self.learned_changes += 1
        self._output.touched[self._record_key] = None

    def advance(self, now: DeviceTime) -> None:
        """Resolve each incident that has settled, dated when it did, which may be before `now`."""
        for incident in list(self.current):
            if incident.settled_s is not None and incident.settled_s <= now.device_s:
                self.end([incident], "recovered", now.moved_to(incident.settled_s))

    def resume(self, now: DeviceTime, stopped_s: float) -> None:
        """Go on after a start. The time that the agent was stopped is no part of a recovery."""
        for incident in self.current:
            if incident.settled_s is not None:
                incident.settled_s += stopped_s
            if incident.message is None:
                # Format 2 kept no message for a withheld incident.
                self._withhold(incident, now)
                self._changed(incident)
        self._refresh()

    def leave_out_backlog(self, now_s: DeviceSeconds, newest_s: UtcSeconds) -> None:
        """Device time runs on through a backlog, but no fault has lasted past the newest value."""
        for each in self.current:
            extra_s = (now_s - each.since.device_s) - max(newest_s - each.since.utc_s, 0.0)
            if extra_s > 0:
                each.since = replace(each.since, device_s=each.since.device_s + extra_s)
                if until := each.until:
                    each.until = replace(until, device_s=until.device_s + extra_s)

    def _mute_of(self, incident: OpenIncident) -> ActiveMute | None:
        """The first mute that covers this incident, and so holds back its opening or reminders."""
        is_alarm = incident.kind == "limit" and incident.fields[0].name in self.alarms
        return next((mute for mute in self.mutes if mute.silences_alarms or not is_alarm), None)

    def _open_unmuted(self, now: DeviceTime) -> None:
        """Open each withheld fault that still holds, and that no mute covers any more.

        An anomaly is not yet known to hold, and waits for `release`.
        """
        for incident in [i for i in self.current if not (i.opened or self._mute_of(i))]:
            if incident.until:
                self._resolve(incident, "recovered", now, None)
            elif incident.kind != "anomaly":
                self._open(incident, now)
            self._changed(incident)

    def _withhold(self, incident: OpenIncident, now: DeviceTime) -> None:
        mute = self._mute_of(incident)
        incident.withheld = Withheld(self._opening(incident, now), mute.reason if mute else None)
        self._output.withhold(incident.withheld)

    def _lasted_s(self, incident: OpenIncident, now: DeviceTime) -> float:
        """The fault's length so far. Device time leaves out any step of a clock."""
        return round(max((incident.until or now).device_s - incident.since.device_s, 0.0), 3)

    def _same_fault(self, new: OpenIncident) -> OpenIncident | None:
        same_kind = self.of_kind(new.kind)
        for incident in same_kind:
            # An acknowledgement does not cover a subject that has recovered, and fails again.
            covered = incident.abnormal if incident.acknowledged else None
            if not set(new.subjects).isdisjoint(covered or incident.subjects):
                return incident
        if new.kind in ("stuck", "sensor_fault"):
            # A dead probe takes several fields with it, though each is noticed in its own time.
            for incident in same_kind:
                together = incident.opened is None or utc(new.since.utc_s) <= incident.opened.time
                if together and new.severity in ("warning", incident.severity):
                    return incident
        return None

    def _recurrences(self, fault: OpenIncident) -> int:
        """How many times in a row this fault has now come back soon after its recovery."""
        for recovery in self.recoveries:
            kind, subject, recovered_s, recurrences = recovery
            if (kind, subject) == (fault.kind, fault.subjects[0]):
                self.recoveries.remove(recovery)
                return recurrences + 1 if fault.since.utc_s - recovered_s < RECURS_WITHIN_S else 0
        return 0

    def _settle_or_resolve(
        self, incident: OpenIncident, now: DeviceTime, cause: str | None
    ) -> None:
        doublings = incident.recurrences - FREE_RECURRENCES
        if incident.ending == "recovered" and incident.opened and doublings >= 0:
            incident.settled_s = now.device_s + min(SETTLE_S * 2 ** min(doublings, 8), MAX_SETTLE_S)
        else:
            self._resolve(incident, incident.ending, now, cause)

    def _open(self, incident: OpenIncident, now: DeviceTime) -> None:
        incident.opened = self._opening(incident, now)
        self._output.events.append(incident.opened)
        tally(self._output.counts.incidents, incident.kind)

    def _opening(self, incident: OpenIncident, now: DeviceTime) -> Incident:
        """The `open` message. If the incident was withheld, it keeps the id that it had then."""
        wording, output, since = self.wording, self._output, incident.since
        # The wall clock may have been set since the fault began.
        if since.utc_s > now.utc_s or (self._clock and self._clock.was_set_between(since, now)):
            since = incident.since = now.moved_to(min(since.device_s, now.device_s))
        message_id = incident.withheld.incident.id if incident.withheld else output.new_id()
        return Incident(
            id=message_id,
            site=output.site,
            device=wording.device,
            time=utc(now.utc_s),
            incident=message_id,
            kind=incident.kind,
            state="open",
            severity=incident.severity,
            since=utc(since.utc_s),
            summary=wording.opening(incident.what, since.utc_s, now.utc_s)
            + (self._caveat() if incident.fields else ""),
            fields=incident.fields,
            peak=UNSET if incident.peak is None else incident.peak,
            unit=self._unit(incident.fields),
            condition=incident.condition or UNSET,
            label=wording.label or UNSET,
            asset=wording.asset or UNSET,
        )

    def _resolve(
        self, incident: OpenIncident, how: Resolution, now: DeviceTime, cause: str | None
    ) -> None:
        self.current.remove(incident)
        if (opened := incident.message) is None:
            return
        time_s = max(now.utc_s, incident.opened_s)
        until, lasted_s = incident.until, self._lasted_s(incident, now)
        last, device = incident.last_values, self.wording.device
        fields = [replace(f, value=last.get(subject_of(f, device))) for f in incident.fields]
        resolved = replace(
            opened,
            id=resolved_id(opened.incident),
            device=self.wording.device,
            time=utc(time_s),
            state="resolved",
            resolution=how,
            # The wall clock may have been set back since the fault began.
            until=max(utc(min(until.utc_s, time_s)), opened.since) if until else UNSET,
            lasted_s=lasted_s,
            summary=self.wording.closing(
                incident.kind, how, fields, lasted_s, cause, incident.condition
            ),
            fields=fields,
            peak=UNSET if incident.peak is None else incident.peak,
        )
        if incident.withheld and not incident.opened:
            self._output.withhold(replace(incident.withheld, incident=resolved))
            return
        self._output.events.append(resolved)
        self.recent = [*self.recent[1 - RECENT :], resolved]
        self.recoveries = [each for each in self.recoveries if time_s - each[2] < DAY_S]
        if how == "recovered":
            recovery = incident.kind, incident.subjects[0], time_s, incident.recurrences
            self.recoveries.append(recovery)

    def _as_of(self, now: DeviceTime, incident: OpenIncident, opened: Incident) -> Incident:
        return replace(
            opened,
            device=self.wording.device,
            label=self.wording.label or UNSET,
            asset=self.wording.asset or UNSET,
            unit=self._unit(opened.fields),
            peak=UNSET if incident.peak is None else incident.peak,
            latest=UNSET if incident.latest is None else incident.latest,
            lasted_s=self._lasted_s(incident, now),
            acknowledged=incident.acknowledged,
            muted=self._mute_of(incident) is not None,
        )

    def _changed(self, incident: OpenIncident) -> None:
        self.changes += 1
        self.learned_changes += incident.kind in LEARNED
        self._output.touched[self._record_key] = None
        self._refresh()

    def _refresh(self) -> None:
        """Work out `kinds` and `due_s`, which are asked for at every reading."""
        self.kinds = tuple(sorted({each.kind for each in self.current if each.opened}))
        settling = (each.settled_s for each in self.current if each.settled_s is not None)
        self.due_s = min(settling, default=NEVER)

    def _unit(self, fields: list[Culprit]) -> str | UnsetType:
        return (self.wording.unit(fields[0].name) if fields else None) or UNSET
