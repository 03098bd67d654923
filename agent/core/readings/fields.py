"""Which fields a device has: they are admitted up to a limit, and forgotten when long absent."""

from collections.abc import Container

from msgspec import Struct, field

from agent.core.readings.counters import Counters
from agent.core.readings.join import Joiner
from agent.model.readings import MAX_FIELDS
from agent.model.views import Counts

FORGET_AFTER_ROUNDS = 1000
FORGET_AFTER_S = 7 * 86400.0
"""A field is forgotten when it has missed both; at MAX_FIELDS, the rounds alone are enough."""


class Fields(Struct):
    """Memory: a few numbers for each of at most MAX_FIELDS fields."""

    held: dict[str, float] = {}
    """The latest value of each."""
    time_s: float | None = None
    """Of the latest reading."""
    joiner: Joiner = field(default_factory=Joiner)
    counters: Counters = field(default_factory=Counters)

    def real_faults(self, faults: tuple[str, ...], numeric: Container[str]) -> tuple[str, ...]:
        """Beside good values, a field that has never been a number may well be unset text."""
        return tuple(name for name in faults if name in self.joiner.turns or name in numeric)

    def overflows(self, names: list[str]) -> bool:
        return len(self.joiner.turns.keys() | names) > MAX_FIELDS

    def admit(
        self, values: dict[str, float], faults: tuple[str, ...], time_s: float, counts: Counts
    ) -> tuple[dict[str, float], tuple[str, ...]]:
        """The values and the faults of the fields that there is room for."""
        known = self.joiner.turns
        new = [name for name in (*values, *faults) if name not in known]
        if refused := set(new[MAX_FIELDS - len(known) :]):
            counts.refused_fields += len(refused)
            values = {name: value for name, value in values.items() if name not in refused}
            faults = tuple(name for name in faults if name not in refused)
        for name in new:
            if name in values:
                self.counters.watch(name, values[name], time_s)
        return values, faults

    def forget_absent(self, before_s: float) -> list[str]:
        """Forget, and name, those that have missed many readings and last came before then."""
        absent = self.joiner.absent(FORGET_AFTER_ROUNDS, before_s)
        for name in absent:
            del self.joiner.turns[name]
            self.held.pop(name, None)
            self.counters.watched.pop(name, None)
        return absent

    def watch_afresh(self) -> None:
        """Any field may turn out to be a counter again."""
        for name, value in self.held.items():
            self.counters.watch(name, value, self.time_s or 0.0)
