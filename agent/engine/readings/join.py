"""Makes one reading of fields that arrive apart.

A reading closes when every field whose turn it is has come, when one of its fields comes again, or
when most of that field's period has passed. No value is ever used twice.
"""

from math import inf

from msgspec import Struct
from msgspec.structs import astuple

from agent.engine.stored.device import StoredDevice
from agent.model.readings import Extent

MAX_WAIT_S = 60.0
MIN_WAIT_S = 0.5
WAIT_SHARE = 0.6
"""Of a field's period. Waiting for all of it would let one lost message pair each value with the
next round's for good."""
WAITED_READINGS = 2
"""Readings for which a missing field is still waited for."""


class Turn(Struct, gc=False):
    """When a field last came, and how often it does."""

    round: int
    time_s: float
    period_s: float = inf
    last_gap: int = 1
    gap: int = 1
    """In rounds: the lesser of the last two, so that one lost message changes nothing."""


class Joined(Struct, gc=False):
    values: dict[str, float]
    time_s: float


class Joiner(Struct):
    """Memory: a Turn for each of the device's fields, and one unfinished reading."""

    turns: dict[str, Turn] = {}
    round: int = 0
    steady: bool = False
    """The last message had every known field, and each of them comes every time. Another such
    message is a reading as it stands, and need not be added."""
    waiting: Joined | None = None
    heard: set[str] = set()
    """The fields of `waiting`, with those that came without a usable value."""
    close_by_s: float = inf
    """By the readings' own times; `due_s` is the same limit on the monotonic clock."""
    due_s: float = inf
    closed_s: float = -inf
    """The time of the last reading."""

    @classmethod
    def restored(cls, stored: StoredDevice, shift_s: float) -> "Joiner":
        turns = {name: Turn(*field.turn) for name, field in stored.fields.items() if field.turn}
        joiner = cls(turns, stored.rounds)
        if stored.unjoined:
            values, heard, time_s, joiner.close_by_s, due_s = stored.unjoined
            joiner.waiting, joiner.heard = Joined(values, time_s), set(heard)
            joiner.due_s = due_s + shift_s
        return joiner

    def stored_turn(self, name: str) -> tuple[int, float, float, int, int] | None:
        return astuple(self.turns[name]) if name in self.turns else None

    def stored_waiting(self) -> tuple[dict[str, float], list[str], float, float, float] | None:
        if waiting := self.waiting:
            return waiting.values, sorted(self.heard), waiting.time_s, self.close_by_s, self.due_s
        return None

    def add(
        self, part: Joined, faults: tuple[str, ...], extent: Extent, mono_s: float
    ) -> list[Joined]:
        """The readings that this part completes: none, one or two."""
        names = [*part.values, *faults]
        if self._just_missed(names, part.time_s):
            for name in names:
                self._note(name, self.round - 1, part.time_s)
            return [part] if part.values else []
        apart = part.time_s > self.close_by_s or not self.heard.isdisjoint(names)
        done = self.close() if apart else []
        # After a new topic, others of the same device may be about to follow.
        more_may_follow = extent is Extent.FIELD and any(name not in self.turns for name in names)
        alone = self.waiting is None
        self._take(part, names, mono_s)
        if extent is Extent.WHOLE or not (more_may_follow or self._expects_more()):
            every_time = all(turn.gap == 1 for turn in self.turns.values())
            done += self.close()
            self.steady = alone and every_time and len(names) == len(self.turns)
        return done

    def close(self) -> list[Joined]:
        waiting, self.waiting = self.waiting, None
        if waiting is None:
            return []
        self.round += 1
        self.closed_s = waiting.time_s
        self.heard.clear()
        self.close_by_s = self.due_s = inf
        return [waiting] if waiting.values else []

    def absent(self, rounds: int, before_s: float) -> list[str]:
        """The fields that have missed that many readings, and last came before that time."""
        return [
            name
            for name, turn in self.turns.items()
            if self.round - turn.round > rounds and turn.time_s < before_s
        ]

    def _just_missed(self, names: list[str], time_s: float) -> bool:
        """Whether these belong to the reading that has just closed, which did not expect them."""
        return (
            self.waiting is None
            and 0 <= time_s - self.closed_s < MIN_WAIT_S
            and all(
                name in self.turns and self.turns[name].round < self.round - 1 for name in names
            )
        )

    def _take(self, part: Joined, names: list[str], mono_s: float) -> None:
        if self.waiting is None:
            self.waiting = Joined(dict(part.values), part.time_s)
        else:
            self.waiting.values.update(part.values)
            self.waiting.time_s = max(self.waiting.time_s, part.time_s)
        self.steady = False
        self.heard.update(names)
        period_s = min((self._note(name, self.round, part.time_s) for name in names), default=inf)
        wait_s = min(max(WAIT_SHARE * period_s, MIN_WAIT_S), MAX_WAIT_S)
        self.close_by_s = min(self.close_by_s, part.time_s + wait_s)
        self.due_s = min(self.due_s, mono_s + wait_s)

    def _note(self, name: str, in_round: int, time_s: float) -> float:
        turn = self.turns.get(name)
        if turn is None:
            self.turns[name] = Turn(in_round, time_s)
            return inf
        gap, period_s = in_round - turn.round, abs(time_s - turn.time_s)
        # One long pause must not stretch the wait, so the lesser of the last two periods counts.
        usual_s = min(period_s, turn.period_s)
        turn.gap, turn.last_gap = min(gap, turn.last_gap), gap
        turn.round, turn.time_s, turn.period_s = in_round, time_s, period_s
        return usual_s

    def _expects_more(self) -> bool:
        return any(
            0 <= self.round - turn.round - turn.gap <= WAITED_READINGS
            for turn in self.turns.values()
        )
