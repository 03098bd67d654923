"""All that is known of one field, and the set of a device's fields.

A field is updated twice for each of its values. `Fields.mark_heard` notes at once that it came, or
did not. `Fields.hold` takes the value when the reading that it belongs to is complete.
"""

from collections.abc import Container, Iterable
from math import inf
from typing import Literal

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from agent.engine.cadence import REPORT_S, Cadence
from agent.engine.counter import Counter, Total
from agent.engine.debounce import Debounce
from agent.engine.excursion import Excursion
from agent.engine.sample import Sample
from agent.model.clocks import NEVER, DeviceSeconds, DeviceTime, UtcSeconds
from agent.model.events import Condition
from agent.model.readings import MAX_FIELDS, RATE_SUFFIX, Reading

SILENCE_S = 600.0
"""While a whole device is silent, its fields are not missing. So a gap between its messages counts
for its fields only up to this, or up to twice the longest recent gap if that is more."""

FieldKind = Literal["number", "state", "alarm", "expected"]
"""An `alarm` is a state that means danger. An `expected` field has a limit and has never come."""


class JoinState(Struct, gc=False):
    """In which of its device's joined readings a field last was, and how often it is in one."""

    row: int
    """The number of that joined reading."""
    time: DeviceTime
    """When the field's value in that reading was measured."""
    last_gap: int = 1
    """How many joined readings lay between the field's last two values."""
    gap: int = 1
    """The lesser of the last two such gaps, so that one lost message changes nothing."""


class BadValues(Struct, gc=False):
    """A stretch in which a field's values are often null, not finite or outside `valid`."""

    excursion: Excursion
    debounce: Debounce = msgspec.field(default_factory=Debounce)
    bad: int = 0
    values: int = 0
    """All values, good or bad, from the first bad one to the latest bad one."""
    good_run: int = 0
    """The good values since the latest bad one."""
    until: DeviceTime | None = None
    """When the first of those came."""
    stands_s: DeviceSeconds = NEVER
    """When the latest value, good or bad, will have stood long enough to decide."""


class Field(Struct, gc=False):
    """One field of one device. It is stored as it is, but for its last attribute."""

    kind: FieldKind
    topic: str | None = None
    """The topic on which it last came, or None in a table."""
    value: float | None = None
    """The latest good value, which stands until the next. A state is 0 or 1. For a text, this has
    one bit for each of the field's limits that it breaks."""
    text: str | None = None
    """The latest text of a state that has a limit on its text."""
    condition: Condition | None = None
    """The danger that an alarm reports. Format 2 did not keep it."""
    changed_s: UtcSeconds | None = None
    """When a state last changed."""
    retained: float | None = None
    """Its value in the last retained message that the broker handed over."""
    heard_s: UtcSeconds | None = None
    """When it last came, with or without a good value."""
    stated_s: float = -inf
    """The sensor's own time for its newest value."""
    came_live: bool = True
    """The field last came in a live message, and not in a logger's upload."""

    cadence: Cadence = msgspec.field(default_factory=Cadence)
    missed: int = 0
    """How many of its device's messages have lacked it since it last came."""
    absent_s: float = 0.0
    """The time that those messages span, less the silences of the whole device."""
    was_left_out: bool = False
    """At least one of those messages had other fields."""
    always_comes: bool = True
    """Until it last came, every message that had any field had this one."""
    is_missing: bool = False
    """The field has been found overdue, and has not come since."""
    last_absence_s: float = 0.0
    """The length of the last gap in which it was missing."""

    joined: JoinState | None = None
    bad_values: BadValues | None = None
    total: Total | None = None
    """Kept only while its rate is wanted, by the models or by a limit."""

    counter: Counter | None = None
    """The evidence that the field is a counter, or None once it has fallen as no counter does.
    This is stored with the device's models."""

    def hold(self, value: float, time_s: UtcSeconds) -> None:
        """Let this value stand."""
        if self.kind != "number" and self.text is None and self.value not in (None, value):
            self.changed_s = time_s
        self.value = value

    def end_absence(self, gap_s: float) -> float | None:
        """The field is back in a message that came `gap_s` after its device's previous one.

        Returns the whole gap since its last value, or None if that was no ordinary gap.
        """
        gap_s += self.absent_s
        self.always_comes &= not self.was_left_out
        self.missed, self.absent_s, self.was_left_out = 0, 0.0, False
        if not self.is_missing:
            return gap_s
        # An absence counts towards the longest gap only once one as long has happened before.
        twice_s = min(gap_s, self.last_absence_s)
        self.cadence.recent_longest_s = max(self.cadence.recent_longest_s, twice_s)
        self.is_missing, self.last_absence_s = False, gap_s
        return None


class Joined(Struct, gc=False):
    """One whole reading, made of the values of one or more samples."""

    values: dict[str, float]
    time: DeviceTime
    is_backlog: bool = False
    has_own_time: bool = False
    is_live: bool = True


class Measured(Struct, gc=False):
    """The values of a joined reading, sorted by what is done with them."""

    numbers: dict[str, float] = {}
    """What the models learn. A counter is here as its rate, under the name `NAME per hour`."""
    states: dict[str, float] = {}
    totals: dict[str, float] = {}
    """The confirmed counters as they were sent."""
    rates: dict[str, float] = {}
    """By field, each rate that could be measured and that the models or a limit want."""
    unmodelled: list[str] = []
    """The names that the models must forget, since a field has proved to be a counter or none."""


class Fields:
    """One device's fields. Memory: MAX_FIELDS of them, and those that the site file names."""

    def __init__(
        self,
        fields: dict[str, Field],
        messages: Cadence,
        heard_s: DeviceSeconds | None,
        stopped_s: float,
        clock_step_s: DeviceSeconds,
    ) -> None:
        """`stopped_s` is how long the agent was stopped after it stored these."""
        self.by_name = fields
        self.known = {name for name, field in fields.items() if field.kind != "expected"}
        """The fields that have come."""
        self.states = {name for name in self.known if fields[name].kind != "number"}
        self.alarms = {name for name in self.states if fields[name].kind == "alarm"}
        self.texts = {name for name in self.states if fields[name].text is not None}
        self.absent: list[str] = []
        """The fields that the latest message lacked."""
        self.messages = messages
        """The gaps between the device's messages, as far as they count for its fields."""
        self.heard_s = heard_s
        """When the device's latest message was measured, or None before its first."""
        self._stopped_s = stopped_s
        """This much of the gap before the next message is the agent's, and no field's."""
        self._clock_step_s = clock_step_s
        """When a clock last stepped, or may have. No rate is measured from an earlier total."""
        self._awaited_counters: dict[str, Counter] = {}
        """The counters that `learn` or `rename` brought, until their fields have a value."""

    @property
    def only_states(self) -> bool:
        return bool(self.states) and len(self.states) == len(self.known)

    def values(self) -> dict[str, float]:
        """The value that stands, for each field that has one."""
        return {name: f.value for name, f in self.by_name.items() if f.value is not None}

    def stored(self) -> dict[str, Field]:
        return {name: replace(field, counter=None) for name, field in self.by_name.items()}

    def expect(self, names: Iterable[str]) -> None:
        """These fields should come, and will be missed even if they never have."""
        for name in names:
            if name not in self.by_name:
                self.by_name[name] = Field("expected")

    def forget(self, name: str) -> None:
        self.known.discard(name)
        self.states.discard(name)
        self.alarms.discard(name)
        self.texts.discard(name)
        self.absent = [each for each in self.absent if each != name]
        self.by_name.pop(name, None)

    def are_familiar(self, reading: Reading) -> bool:
        """Whether each of the reading's fields has a value, and has come before as this kind."""
        numbers = reading.values.keys()
        if reading.faults or not (numbers <= self.known and self.states.isdisjoint(numbers)):
            return False
        return not reading.states or all(
            name in self.states
            and (name in reading.texts) == (name in self.texts)
            and (name in self.alarms) == (name in reading.alarms)
            and self.by_name[name].condition == reading.alarms.get(name)
            for name in reading.states
        )

    def admit(
        self, sample: Sample, configured: Container[str], room: int
    ) -> tuple[Sample, set[str]]:
        """Add the sample's new fields. Returns it without those that were refused, and their names.

        There is `room` for that many more. Alarms and `configured` fields are admitted beyond it.
        """
        reading, known = sample.reading, self.known
        # A word such as OPEN in place of a temperature is a probe's complaint, not the number 1.
        words = [
            name
            for name in reading.states
            if name in known and name not in self.states and self.by_name[name].value is not None
        ]
        values = {name: value for name, value in sample.values.items() if name not in words}
        faults = (*real_faults(reading, known, configured), *words)
        new = [name for name in (*values, *faults) if name not in known and name not in configured]
        if len(known) < 2 * MAX_FIELDS:
            new = [name for name in new if name not in reading.alarms]
        if refused := set(new[max(min(room, MAX_FIELDS - len(known)), 0) :]):
            values = {name: value for name, value in values.items() if name not in refused}
            faults = tuple(name for name in faults if name not in refused)
        for name in values:
            self._set_kind(name, _state_kind(name, reading) if name in reading.states else "number")
            field = self.by_name[name]
            field.condition = reading.alarms.get(name)
            if name in reading.texts and field.text is None:
                field.text = reading.texts[name]
                self.texts.add(name)
        for name in faults:
            if name not in known:
                self._set_kind(name, "number")
        return replace(sample, values=values, faults=faults), refused

    def mark_heard(self, sample: Sample, topic: str | None, settle_s: float = 0.0) -> None:
        """Note which fields a message had, and which it lacked.

        Messages within `settle_s` of each other are one report, with no gap between them.
        """
        gap_s = self._count_gap(sample.time.device_s)
        values, others = sample.values, sample.faults
        if undecided := sample.reading.undecided:
            others += tuple(self.states.intersection(undecided))
        self.absent = []
        heard_s, stated_s = sample.time.utc_s, None if sample.is_late else sample.stated_s
        for name, field in self.by_name.items():
            if name not in values and name not in others:
                self.absent.append(name)
                field.missed += 1
                field.absent_s += gap_s
                field.was_left_out |= bool(values or others)
                continue
            own_gap_s = field.end_absence(gap_s) if field.missed else gap_s
            if field.heard_s is not None and own_gap_s is not None and own_gap_s >= settle_s:
                field.cadence.add(own_gap_s)
            field.heard_s, field.came_live, field.topic = heard_s, sample.is_live, topic
            if stated_s is not None:
                field.stated_s = stated_s
        if sample.after_clock_step:
            self._clock_step_s = sample.time.device_s

    def hold_texts(self, sample: Sample) -> None:
        """Let the sample's texts stand, unless newer ones have come."""
        for name, text in sample.reading.texts.items():
            if name in sample.values and not sample.is_backlog:
                field = self.by_name[name]
                if (field.text or "").casefold() != text.casefold():
                    field.changed_s = sample.time.utc_s
                field.text = text

    def hold(self, row: Joined, wanted_rates: Container[str], calibration: int) -> Measured:
        """Let a joined reading's values stand, and measure its counters' rates.

        `calibration` is the number of readings that the models calibrate on.
        """
        measured, counted = Measured(), []
        for name, value in row.values.items():
            field = self.by_name[name]
            if field.value is None and field.kind == "number":
                field.counter = self._awaited_counters.pop(name, None) or Counter()
            if field.value is None or not row.is_backlog:
                field.hold(value, row.time.utc_s)
            if field.kind == "number":
                measured.numbers[name] = value
            else:
                measured.states[name] = 1.0 if value else 0.0
            if field.counter or name in wanted_rates:
                counted.append((name, field))
            else:
                field.total = None
        for name, field in counted:
            total = Total(row.values[name], field.joined.time if field.joined else row.time)
            self._follow_total(name, total, name in wanted_rates, calibration, measured)
        return measured

    def counters(self) -> dict[str, Counter]:
        """Each field that is a counter, or may yet prove to be one."""
        own = {name: field.counter for name, field in self.by_name.items() if field.counter}
        return own | self._awaited_counters

    def restore_counters(self, counters: dict[str, Counter]) -> None:
        self._awaited_counters = dict(counters)
        for name, field in self.by_name.items():
            if field.value is not None:
                field.counter = self._awaited_counters.pop(name, None)

    def restart_counters(self) -> None:
        """Forget which fields are counters, so that any number may prove to be one."""
        self._awaited_counters = {}
        for field in self.by_name.values():
            field.counter = Counter() if field.kind == "number" else None

    def _set_kind(self, name: str, kind: FieldKind) -> None:
        if name in self.by_name:
            self.by_name[name].kind = kind
        else:
            self.by_name[name] = Field(kind)
        self.known.add(name)
        if kind == "alarm":
            self.alarms.add(name)
        else:
            self.alarms.discard(name)
        if kind == "number":
            self.states.discard(name)
        else:
            self.states.add(name)

    def _follow_total(
        self, name: str, total: Total, has_limit: bool, calibration: int, measured: Measured
    ) -> None:
        """Take the next value of a field that may be a counter. Its rate goes into `measured`."""
        field = self.by_name[name]
        is_consumed = total.follow(field.total)
        before, field.total = field.total or total, total
        counter, time_s = field.counter if field.kind == "number" else None, total.time.utc_s
        if counter and not counter.update(before.value, total.value, time_s):
            counter = field.counter = None
            measured.unmodelled.append(name + RATE_SUFFIX)
        if counter and not counter.is_likely(time_s, calibration):
            counter = None
        if not (counter or has_limit):
            return
        if before.time.device_s >= self._clock_step_s:
            total.gap_s = total.time.device_s - before.time.device_s
        rate = before.rate_until(total, field.cadence.mean_s()) if is_consumed else None
        if rate is not None:
            measured.rates[name] = rate
        if counter is None:
            return
        if not counter.is_confirmed and counter.readings >= calibration:
            counter.is_confirmed = True
            measured.unmodelled.append(name)
        if counter.is_confirmed:
            measured.totals[name] = measured.numbers.pop(name)
        if rate is not None:
            measured.numbers[name + RATE_SUFFIX] = rate

    def _count_gap(self, time_s: DeviceSeconds) -> float:
        """The time since the device's previous message, as far as it counts for its fields."""
        before_s = self.heard_s
        if before_s is not None and time_s < before_s:
            return 0.0
        self.heard_s = time_s
        if before_s is None:
            return 0.0
        gap_s, recent_s = max(time_s - before_s - self._stopped_s, 0.0), self.messages.gaps_s
        self._stopped_s = 0.0
        if gap_s > SILENCE_S and recent_s:
            gap_s = min(gap_s, max(SILENCE_S, 2 * max(recent_s)))
        # A report's many topics must not push the gaps between reports out of the cadence.
        if gap_s >= REPORT_S or not recent_s:
            self.messages.add(gap_s)
        return gap_s


def real_faults(
    reading: Reading, known: Container[str], configured: Container[str]
) -> tuple[str, ...]:
    """The reading's faults, without each null in a field that may be text that is not set."""
    return tuple(
        name
        for name in reading.faults
        if name in known or name in configured or name in reading.not_finite
    )


def _state_kind(name: str, reading: Reading) -> FieldKind:
    return "alarm" if name in reading.alarms else "state"
