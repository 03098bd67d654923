"""Which fields a device has: they are admitted up to a limit, and forgotten when long absent."""

from collections.abc import Container, Iterable
from typing import Literal

from msgspec import Struct

from agent.engine.stored.device import StoredField
from agent.model.readings import MAX_FIELDS, Reading
from agent.model.views import Counts

FieldKind = Literal["number", "state", "alarm"]


class Field(Struct, gc=False):
    kind: FieldKind
    topic: str | None
    """Where it last came from. None in a table."""


class Fields:
    """Memory: a few values for each of MAX_FIELDS fields, and for those in the site file."""

    def __init__(self, stored: dict[str, StoredField]) -> None:
        self.known = {
            name: Field(field.kind, field.topic)
            for name, field in stored.items()
            if field.kind != "expected"
        }
        self.held = {name: field.value for name, field in stored.items() if field.value is not None}
        """The latest value of each. A state is 0 or 1."""
        self.states = {name for name, field in self.known.items() if field.kind != "number"}
        self._numbers: Iterable[str] | None = None
        self._states: Iterable[str] = ()
        self._topic: str | None = None

    @property
    def only_states(self) -> bool:
        return bool(self.states) and len(self.states) == len(self.known)

    def is_like_last(self, reading: Reading, topic: str | None) -> bool:
        """Whether it has the same fields as the last reading, all of them admitted and good."""
        return (
            reading.values.keys() == self._numbers
            and reading.states.keys() == self._states
            and not reading.faults
            and topic == self._topic
        )

    def admit(
        self,
        reading: Reading,
        topic: str | None,
        configured: Container[str],
        room: int,
        counts: Counts,
    ) -> tuple[dict[str, float], tuple[str, ...]]:
        """The values and the faults of the known fields, and of new ones while there is room."""
        values = with_states(reading)
        faults = real_faults(reading, self.known, configured)
        # OPEN in place of a temperature is a probe's complaint, and no temperature of 1.
        if words := [n for n in reading.states if n in self.held and n not in self.states]:
            values = {name: value for name, value in values.items() if name not in words}
            faults = (*faults, *words)
        new = [name for name in (*values, *faults) if name not in self.known]
        unconfigured = [
            name for name in new if name not in configured and name not in reading.alarms
        ]
        room = min(room, MAX_FIELDS - len(self.known))
        refused = set(unconfigured[max(room, 0) :])
        if len(self.known) >= 2 * MAX_FIELDS:
            refused.update(name for name in new if name not in configured)
        if refused:
            counts.refused_fields += len(refused)
            values = {name: value for name, value in values.items() if name not in refused}
            faults = tuple(name for name in faults if name not in refused)
        for name in (*values, *faults):
            self._note(name, reading, topic)
        self._numbers = None if refused or faults else set(reading.values)
        self._states, self._topic = set(reading.states), topic
        return values, faults

    def expect_change(self) -> None:
        self._numbers = None

    def forget(self, name: str) -> None:
        del self.known[name]
        self.held.pop(name, None)
        self.states.discard(name)
        self._numbers = None

    def _note(self, name: str, reading: Reading, topic: str | None) -> None:
        field = self.known.get(name)
        if name in reading.states and (name not in self.held or name in self.states):
            kind: FieldKind = "alarm" if name in reading.alarms else "state"
            self.states.add(name)
        elif field is None or name in reading.values:
            kind = "number"
            self.states.discard(name)
        else:
            kind = field.kind
        self.known[name] = Field(kind, topic)


def with_states(reading: Reading) -> dict[str, float]:
    if not reading.states:
        return reading.values
    return reading.values | {name: float(state) for name, state in reading.states.items()}


def real_faults(
    reading: Reading, known: Container[str], configured: Container[str]
) -> tuple[str, ...]:
    """A field that has never had a value may well be text that is not set, and is no fault."""
    return tuple(
        name
        for name in reading.faults
        if name in known or name in configured or name in reading.not_finite
    )
