"""How often a device speaks, and so how long a silence has to be before it means something."""

from math import inf

from msgspec import Struct

from agent.model.readings import Stamp

DAY_S = 86400.0
BEAT_S = 0.9
"""Messages closer together than this are one beat. One a second, with jitter, is not."""
KNOWN_AFTER = 10
"""Messages."""
RECENT_GAPS = 48
MIN_ALLOWANCE_S = 120.0
MAX_ALLOWANCE_S = 14 * DAY_S
USUAL_GAPS = 4.5
LONGEST_GAPS = 3.0
MEMORY_S = 8 * DAY_S
"""The longest gap is remembered for once to twice this, which always includes a weekend."""
FIRST_NIGHT_S = 16 * 3600.0
"""What a device that reports only on change is allowed until a whole day of it has been seen."""
IRREGULAR = 0.2
"""The squared variation of the gaps: 0 for a clock, and about 0.5 for reports at random times."""
SCATTERED = 0.05
SHORT_SHARE = 0.15
"""A few random gaps often vary by less than IRREGULAR, but this many of them are still short."""
ALIKE = 1.25
"""Two gaps within this ratio are of one length."""
HABIT_MIN_S = 3600.0
HABIT_SLACK_S = 7200.0
HABIT_ROOM = 1.25
HABIT_PAUSES = 3
"""Pauses this long or longer that make a habit at any time of day, as between bursts."""
OUTAGES = 8


class ReportingInterval(Struct):
    """Memory: RECENT_GAPS gaps and OUTAGES outages. Times are monotonic but for `last_utc_s`."""

    first_s: float
    last_s: float
    last_utc_s: float
    beat_s: float
    messages: int = 0
    beats: int = 1
    steady_beats: int = 0
    """Those that came after a gap like the one before."""
    gaps_s: list[float] = []
    longest_s: tuple[float, float] = (0.0, 0.0)
    """In the period before `period_s`, and since."""
    period_s: float = -inf
    outages: list[tuple[float, float]] = []
    """The start and the length of each gap that was past the allowance."""
    habit_s: float = 0.0
    """The length of an outage that recurs, as when a shift ends."""
    habit_seen_s: float = -inf
    excused_s: float = -inf
    """Silence before this is not held against the device."""
    heir: bool = False
    """It began as another id ended, and carries on in the same rhythm."""
    succeeded: bool = False
    """It ended as another id began."""

    @classmethod
    def starting(cls, now: Stamp) -> "ReportingInterval":
        return cls(now.mono_s, now.mono_s, now.utc_s, now.mono_s)

    def shift(self, by_s: float) -> None:
        self.first_s += by_s
        self.last_s += by_s
        self.beat_s += by_s
        self.period_s += by_s
        self.excused_s += by_s
        self.habit_seen_s += by_s
        self.outages = [(start_s + by_s, length_s) for start_s, length_s in self.outages]

    def hear(self, now: Stamp, trusted_s: float) -> None:
        """A gap that began before `trusted_s` may be our own, and teaches nothing."""
        gap_s = now.mono_s - self.beat_s
        if gap_s >= BEAT_S:
            if self.last_s >= trusted_s:
                self._learn(gap_s, now.mono_s)
            self.beats += 1
            self.beat_s, self.succeeded = now.mono_s, False
        self.messages += 1
        self.last_s, self.last_utc_s = now.mono_s, now.utc_s

    @property
    def known(self) -> bool:
        return self.messages >= KNOWN_AFTER

    @property
    def span_s(self) -> float:
        return self.last_s - self.first_s

    def usual_gap_s(self) -> float:
        """The gap that a random moment falls in, so a device's topics may come in clusters."""
        gaps_s = self._ordinary_gaps_s()
        return sum(gap_s * gap_s for gap_s in gaps_s) / sum(gaps_s) if gaps_s else BEAT_S

    def irregular(self) -> bool:
        gaps_s = self._ordinary_gaps_s()
        if not gaps_s:
            return False
        usual_s = self.usual_gap_s()
        variation = sum(gap_s**3 for gap_s in gaps_s) / sum(gaps_s) / usual_s**2 - 1
        short = sum(gap_s < usual_s / 4 for gap_s in gaps_s) / len(gaps_s)
        return variation > (SCATTERED if short > SHORT_SHARE else IRREGULAR)

    def allowance_s(self) -> float:
        return min(max(self._plain_allowance_s(), HABIT_ROOM * self.habit_s), MAX_ALLOWANCE_S)

    def _plain_allowance_s(self) -> float:
        return max(
            MIN_ALLOWANCE_S,
            USUAL_GAPS * self.usual_gap_s(),
            LONGEST_GAPS * max(self.longest_s),
            FIRST_NIGHT_S if self.span_s < DAY_S and self.irregular() else 0,
        )

    def _ordinary_gaps_s(self) -> list[float]:
        """One hiccup does not make a device irregular."""
        return sorted(self.gaps_s)[:-1] or self.gaps_s

    def _learn(self, gap_s: float, now_s: float) -> None:
        if now_s - self.period_s > MEMORY_S:
            self.period_s, self.longest_s = now_s, (self.longest_s[1], 0.0)
            if now_s - self.habit_seen_s > 2 * MEMORY_S:
                self.habit_s = 0.0
        if self.gaps_s and alike(gap_s, self.gaps_s[-1]):
            self.steady_beats += 1
        if self.habit_s and 2 * gap_s > self.habit_s:
            self.habit_seen_s = now_s
        usual_s = gap_s
        if gap_s > MIN_ALLOWANCE_S and gap_s > max(self.longest_s) and len(self.gaps_s) > 2:
            usual_s = self._discount(gap_s, now_s)
        if usual_s > self.longest_s[1]:
            self.longest_s = (self.longest_s[0], usual_s)
        self.gaps_s.append(gap_s)
        if len(self.gaps_s) > RECENT_GAPS:
            del self.gaps_s[0]

    def _discount(self, gap_s: float, now_s: float) -> float:
        """How much of a long gap to take as normal. An outage must not hide the next one."""
        allowance_s = self.allowance_s()
        if gap_s <= allowance_s:
            return 0.0 if self.habit_s and gap_s > self._plain_allowance_s() else gap_s
        start_s = now_s - gap_s
        if self._recurs(start_s, gap_s):
            self.habit_s, self.habit_seen_s = max(self.habit_s, gap_s), now_s
        self.outages = [*self.outages[1 - OUTAGES :], (start_s, gap_s)]
        return allowance_s if self.irregular() else 0.0

    def _recurs(self, start_s: float, gap_s: float) -> bool:
        pauses = 1
        for earlier_s, length_s in self.outages:
            days = round((start_s - earlier_s) / DAY_S)
            on_time = days > 0 and abs(start_s - earlier_s - days * DAY_S) < HABIT_SLACK_S
            if on_time and gap_s > HABIT_MIN_S and abs(gap_s - length_s) < HABIT_SLACK_S:
                return True
            pauses += start_s - earlier_s < MEMORY_S and length_s * ALIKE > gap_s
        return pauses >= HABIT_PAUSES


def alike(one_s: float, other_s: float) -> bool:
    return one_s < ALIKE * other_s and other_s < ALIKE * one_s
