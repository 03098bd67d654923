"""What a check reports, and what the tracker keeps of an incident until it resolves."""

from collections.abc import Mapping
from math import inf

import msgspec
from msgspec import UNSET, Struct

from agent.engine.stored.device import StoredIncident
from agent.model.events import Culprit, Incident, Kind, Resolution, Severity


class Condition(Struct):
    """Something that is abnormal now."""

    kind: Kind
    severity: Severity
    what: str
    """The middle of its summary, such as "temperature is 9, above its limit of 8"."""
    since_s: float
    """UTC."""
    fields: list[Culprit]
    subjects: list[str]
    """What must clear before it resolves: fields or limits, or "" for the whole device."""


class OpenIncident(Condition, eq=False):
    abnormal: list[str] = []
    """Those of `subjects` that have not cleared."""
    opened: Incident | None = None
    """None while a mute withholds it."""
    peak: float | None = None
    latest: float | None = None
    acknowledged: bool = False
    recurrences: int = 0
    settled_s: float = inf
    """While it is settling: when it resolves, in device time."""
    ending: Resolution = "recovered"
    """It has recovered only if each of its subjects has."""
    last_values: dict[str, float] = {}
    stored_peak: float | None = None

    @classmethod
    def of(cls, new: Condition, recurrences: int) -> "OpenIncident":
        incident = cls(new.kind, new.severity, new.what, new.since_s, new.fields, [*new.subjects])
        incident.abnormal, incident.recurrences = [*new.subjects], recurrences
        if new.fields:
            incident.measure(new.fields[0].value)
        return incident

    @classmethod
    def restored(cls, stored: StoredIncident) -> "OpenIncident":
        return cls(
            stored.kind,
            stored.severity,
            stored.what,
            stored.since_s,
            msgspec.json.decode(stored.fields, type=list[Culprit]),
            stored.subjects,
            stored.abnormal,
            msgspec.json.decode(stored.opened, type=Incident) if stored.opened else None,
            stored.peak,
            stored.latest,
            stored.acknowledged,
            stored.recurrences,
            inf if stored.settled_s is None else stored.settled_s,
            stored_peak=stored.peak,
        )

    def unsaved_peak(self) -> float:
        """The share of the peak's way outside its range that is not yet in a record."""
        if self.peak is None or self.stored_peak is None or self.peak == self.stored_peak:
            return 0.0
        excess = abs(self._excess(self.peak))
        return abs(self.peak - self.stored_peak) / excess if excess else 1.0

    def stored(self) -> StoredIncident:
        self.stored_peak = self.peak
        return StoredIncident(
            self.kind,
            self.severity,
            self.what,
            self.since_s,
            msgspec.json.encode(self.fields),
            self.subjects,
            self.abnormal,
            msgspec.json.encode(self.opened) if self.opened else None,
            self.peak,
            self.latest,
            self.acknowledged,
            self.recurrences,
            None if self.settled_s == inf else self.settled_s,
        )

    def measure(self, value: float | None) -> None:
        """Note the first field's value now. The peak is the one furthest outside its range."""
        if value is not None:
            self.latest = value
            if self.peak is None or self._excess(value) > self._excess(self.peak):
                self.peak = value

    def absorb(self, again: Condition) -> bool:
        """Take in a report of the same fault. True if it has a subject that was not abnormal."""
        new = [subject for subject in again.subjects if subject not in self.abnormal]
        self.abnormal += new
        self.subjects += [subject for subject in new if subject not in self.subjects]
        self.settled_s = inf
        names = [field.name for field in self.fields]
        if self.opened is None and [field.name for field in again.fields] == names:
            self.what, self.fields = again.what, again.fields  # it opens with what is true by then
        self.fields = self.fields + [field for field in again.fields if field.name not in names]
        if again.fields and again.fields[0].name == self.fields[0].name:
            self.measure(again.fields[0].value)
        return bool(new)

    def note(self, how: Resolution, values: Mapping[str, float]) -> None:
        """Note how one subject ended, and with what values."""
        if how != "recovered":
            self.ending = how
        self.last_values |= {f.name: values[f.name] for f in self.fields if f.name in values}

    def _excess(self, value: float) -> float:
        field = self.fields[0]
        if field.low is UNSET and field.high is UNSET:
            return abs(value - (field.expected or 0.0))
        below = -inf if field.low is UNSET else field.low - value
        return max(below, -inf if field.high is UNSET else value - field.high)
