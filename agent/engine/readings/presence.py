"""How often each field comes, and so which ones have stopped while their device goes on.

Time here is *listening time*: device time, less the device's own silences.
"""

from collections.abc import Collection, Iterable
from math import inf

from msgspec import Struct
from msgspec.structs import astuple

from agent.engine.readings.clock import ReadingClock
from agent.engine.stored.device import StoredField
from agent.model.readings import GatewayTime

REGULAR_GAPS = 10
LIMITED_GAPS = 2
"""The gaps that show a field's pace: as a rule, and for a field that has a limit."""
VARIATION = 0.5
"""The most squared variation of a regular field's gaps. A clock has 0, and random times have 1."""
USUAL_GAPS = 4.5
LONGEST_GAPS = 3.0
MIN_ABSENCE_S = 120.0
MIN_MESSAGES = 3
"""A field is overdue after this many usual gaps, longest gaps, seconds and messages without it."""
IRREGULAR_ABSENCE_S = 86_400.0
"""For a number that has a limit and no known pace, or that comes in other messages."""
SILENCE_S = 600.0
"""A gap between messages counts up to this, or up to twice the recent longest."""


class Gaps(Struct, gc=False):
    """The times between one field's values."""

    last_s: float
    last_utc_s: float
    """0 if it has never come."""
    count: int = 0
    sum_s: float = 0.0
    squares: float = 0.0
    longest_s: float = 0.0
    absence_s: float = 0.0
    """The last gap for which it was overdue. Such a gap is usual once it has come twice."""
    always: bool = True
    """Every message that had any field had this one."""

    def add(self, gap_s: float) -> None:
        self.count += 1
        self.sum_s += gap_s
        self.squares += gap_s * gap_s
        if gap_s > self.longest_s:
            self.longest_s = gap_s

    @property
    def allowance_s(self) -> float:
        usual_s = self.sum_s / self.count if self.count else 0.0
        return max(MIN_ABSENCE_S, USUAL_GAPS * usual_s, LONGEST_GAPS * self.longest_s)


class FieldPresence:
    """Memory: a Gaps for each field. Messages in a row with the same fields share one."""

    def __init__(
        self, stored: dict[str, StoredField], listened_s: float, clock: ReadingClock
    ) -> None:
        self.listened_s = listened_s
        self.absent: dict[str, int] = {}
        """The fields that the last message lacked, and the number of the last that had each."""
        self.states: Collection[str] = ()
        self._gaps = {
            name: Gaps(*field.presence) for name, field in stored.items() if field.presence
        }
        self._device_s = clock.device_s
        self._live = not clock.batches
        self._buffered = set(self._gaps) if clock.batches else set()
        """The fields that last came in a logger's batch. Its live messages do not have them."""
        self._longest_s = 0.0
        """The longest recent gap between messages."""
        self._messages = self._last_with_fields = 0
        """Messages are numbered from the start of this run."""
        self._names: Collection[str] = ()
        """The fields of the last message."""
        self._run = Gaps(listened_s, 0.0)
        """The gaps of the messages in a row that had `_names`, not yet added to those fields'."""
        self.missing: set[str] = set()
        """The fields that have been found overdue, until they come again."""

    def stored(
        self, name: str
    ) -> tuple[float, float, int, float, float, float, float, bool] | None:
        self._end_run()
        return astuple(self._gaps[name]) if name in self._gaps else None

    def expect(self, names: Iterable[str]) -> None:
        """These fields should come, whether or not they have so far."""
        for name in names:
            self._gaps.setdefault(name, Gaps(self.listened_s, 0.0))

    def forget(self, name: str) -> None:
        self._end_run()
        self._gaps.pop(name, None)
        self.absent.pop(name, None)
        self.missing.discard(name)
        self._buffered.discard(name)
        self._names = [each for each in self._names if each != name]

    def never_came(self) -> list[str]:
        return [name for name in self._gaps if not self.last_utc_s(name)]

    def hear_same(self, now: GatewayTime, live: bool) -> None:
        """A message with the same fields as the last."""
        run, self._live = self._run, live
        run.add(self._listen(now))
        run.last_s, run.last_utc_s = self.listened_s, now.utc_s

    def hear(self, names: Collection[str], now: GatewayTime, live: bool) -> None:
        self._end_run()
        if self._live:
            self._buffered.difference_update(self._names)
        else:
            self._buffered.update(self._names)
        self._live = live
        self._listen(now)
        for name in names:
            gaps = self._gaps.get(name) or self._gaps.setdefault(name, Gaps(0.0, 0.0))
            gap_s = self.listened_s - gaps.last_s
            if name in self.missing:
                self.missing.remove(name)
                gaps.longest_s = max(gaps.longest_s, min(gap_s, gaps.absence_s))
                gaps.absence_s = gap_s
            elif gaps.last_utc_s:
                gaps.add(gap_s)
            gaps.last_s, gaps.last_utc_s = self.listened_s, now.utc_s
        before, self._names = self.absent, names
        self.absent = {
            name: before.get(name, self._messages - 1) for name in self._gaps if name not in names
        }
        for name in names:
            if name in before and before[name] < self._last_with_fields:
                self._gaps[name].always = False
        if names:
            self._last_with_fields = self._messages
        self._run.last_s, self._run.last_utc_s = self.listened_s, now.utc_s

    def overdue(self, limited: Collection[str], by_exception: bool) -> list[str]:
        """`by_exception` says that the device may be sending only what has changed."""
        allowance_s = self._tag_allowance_s if by_exception else self._allowance_s
        found = [
            name
            for name in self.absent
            if self.is_absent(name, MIN_ABSENCE_S)
            and self.absent_s(name) > allowance_s(name, name in limited)
        ]
        self.missing.update(found)
        return found

    def is_absent(self, name: str, for_s: float) -> bool:
        """Whether the device has gone on without it for this long, and for MIN_MESSAGES."""
        lacking = self._messages - self.absent.get(name, self._messages)
        return lacking >= MIN_MESSAGES and self.absent_s(name) > for_s

    def absent_s(self, name: str) -> float:
        return self.listened_s - self._gaps[name].last_s

    def last_utc_s(self, name: str) -> float | None:
        if name in self._names:
            return self._run.last_utc_s
        return (self._gaps[name].last_utc_s or None) if name in self._gaps else None

    def _allowance_s(self, name: str, limited: bool) -> float:
        """How long the device may go on without this field."""
        gaps = self._gaps[name]
        if name in self.states and not (limited or gaps.always):
            return inf  # it may be sent only when it changes, however evenly it has so far
        even = gaps.squares * gaps.count <= (1 + VARIATION) * gaps.sum_s**2
        enough = gaps.count >= (LIMITED_GAPS if limited else REGULAR_GAPS)
        if enough and (even or (gaps.always and self._names)):
            # A field of a logger's batches is not expected in its live messages, nor the reverse.
            expected_here = (name in self._buffered) != self._live
            return gaps.allowance_s if expected_here else IRREGULAR_ABSENCE_S
        # A state that is sent when it changes may rest for months.
        if limited and name not in self.states:
            return max(gaps.allowance_s, IRREGULAR_ABSENCE_S)
        return inf

    def _tag_allowance_s(self, name: str, limited: bool) -> float:
        """A tag that has been in every message is taken to be polled, if a limit depends on it."""
        gaps = self._gaps[name]
        return gaps.allowance_s if limited and gaps.always and gaps.count >= REGULAR_GAPS else inf

    def _listen(self, now: GatewayTime) -> float:
        """Count a message, and give the listening time since the last."""
        if (gap_s := now.mono_s - self._device_s) < 0:
            gap_s = 0.0
        else:
            self._device_s = now.mono_s
        if gap_s > SILENCE_S:
            gap_s = min(gap_s, max(SILENCE_S, 2 * self._longest_s))
            self._longest_s = max(gap_s, 0.9 * self._longest_s)
        self._messages += 1
        self.listened_s += gap_s
        return gap_s

    def _end_run(self) -> None:
        run = self._run
        if run.count:
            for name in self._names:
                gaps = self._gaps[name]
                gaps.last_s, gaps.last_utc_s = run.last_s, run.last_utc_s
                gaps.count += run.count
                gaps.sum_s += run.sum_s
                gaps.squares += run.squares
                gaps.longest_s = max(gaps.longest_s, run.longest_s)
            self._run = Gaps(run.last_s, run.last_utc_s)
