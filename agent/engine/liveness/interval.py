"""How often a device reports, and so how long a silence has to be before it means something."""

from math import inf

from msgspec import Struct

from agent.engine.readings.pace import ALIKE, alike
from agent.model.readings import GatewayTime

DAY_S = 86_400.0
WEEK_S = 7 * DAY_S
REPORT_S = 0.9
"""Messages closer together than this are one report. One a second, with jitter, is not."""
KNOWN_MESSAGES = 10
KNOWN_GAPS = 3
BUFFERED_SPAN_S = 1800.0
"""A device that uploads a buffer must be heard over this long before its gaps say anything."""
RECENT_GAPS = 48
MIN_ALLOWANCE_S = 120.0
MAX_ALLOWANCE_S = 14 * DAY_S
USUAL_GAPS = 4.5
LONGEST_GAPS = 3.0
MEMORY_S = 8 * DAY_S
"""The longest gap is remembered for once to twice this, which always includes a weekend."""
FIRST_NIGHT_S = 16 * 3600.0
"""What a device that reports only on change is allowed until a whole day of it has been seen."""
LONG_WEEKEND_S = 4 * DAY_S
"""What a device that `rests` is allowed at least, if it may be sending only changes."""
NIGHT_S = 8 * 3600.0
STEADY_RUN_S = 1800.0
"""Steady reports over this long are a heartbeat. Briefer ones may be one event, repeated."""
IRREGULAR = 0.2
"""The squared variation of the gaps: 0 for a clock, and about 0.5 for reports at random times."""
SCATTERED = 0.05
SHORT_SHARE = 0.15
"""A few random gaps often vary by less than IRREGULAR, but this many of them are still short."""
LAPSE_GAPS = 10
"""A gap this many times the one before it ends a run of reports."""
MAX_PAUSES = 16
SCHEDULED_PAUSE_S = 3600.0
SCHEDULE_SLACK_S = 7200.0
"""A pause of at least the first is expected again at its time of day, give or take the second. One
of over a day is expected at its time of the week."""
PAUSES_AT_ANY_TIME = 3
"""This many unscheduled pauses in MEMORY_S are expected at any time, as between bursts."""


class ReportingInterval(Struct):
    """Memory: RECENT_GAPS gaps and MAX_PAUSES pauses. Times are monotonic unless they say UTC."""

    first_s: float
    last_s: float
    last_utc_s: float
    report_s: float
    """When the latest report began."""
    run_s: float
    """When the latest run of reports began."""
    messages: int = 0
    reports: int = 1
    steady_reports: int = 0
    """Those that came after a gap like the one before."""
    gaps_s: list[float] = []
    longest_s: tuple[float, float] = (0.0, 0.0)
    """In the period before `period_s`, and since."""
    period_s: float = -inf
    pauses: list[tuple[float, float]] = []
    """The start in UTC, and the length, of gaps that were far longer than the others."""
    excused_s: float = -inf
    """Silence before this is not held against the device."""
    buffered: bool = False
    """It has sent readings faster than they were taken."""
    successor: bool = False
    """It began as another id ended, and carries on at the same pace."""
    succeeded: bool = False
    """It ended as another id began."""
    by_exception: bool = False
    """It sends tags, which may come only when they change."""
    least_allowance_s: float = MIN_ALLOWANCE_S
    """No more than `allowance_s`, which costs much more to work out."""

    @classmethod
    def starting(cls, now: GatewayTime) -> "ReportingInterval":
        return cls(now.mono_s, now.mono_s, now.utc_s, now.mono_s, now.mono_s)

    def restart(self, now: GatewayTime) -> None:
        """At the first message of a device that was expected: the wait for it is no gap."""
        self.report_s = self.run_s = now.mono_s
        if self.reports == 1:
            self.first_s = now.mono_s

    def shift(self, by_s: float) -> None:
        self.first_s += by_s
        self.last_s += by_s
        self.report_s += by_s
        self.run_s += by_s
        self.period_s += by_s
        self.excused_s += by_s

    def hear(self, now: GatewayTime, trusted_s: float) -> None:
        """A gap that began before `trusted_s` may be our own, and teaches nothing."""
        gap_s = now.mono_s - self.report_s
        if gap_s >= REPORT_S:
            if self.last_s >= trusted_s:
                self._learn(gap_s, now)
            self.reports += 1
            self.report_s, self.succeeded = now.mono_s, False
        self.messages += 1
        self.last_s, self.last_utc_s = now.mono_s, now.utc_s

    @property
    def known(self) -> bool:
        if self.buffered and self.span_s < BUFFERED_SPAN_S:
            return False
        return self.messages >= KNOWN_MESSAGES and len(self.gaps_s) >= KNOWN_GAPS

    @property
    def span_s(self) -> float:
        return self.last_s - self.first_s

    def usual_gap_s(self) -> float:
        """The gap that a random moment falls in, so a device's topics may come in clusters."""
        gaps_s = self._ordinary_gaps_s()
        return sum(gap_s * gap_s for gap_s in gaps_s) / sum(gaps_s) if gaps_s else REPORT_S

    def irregular(self) -> bool:
        gaps_s = self._ordinary_gaps_s()
        if not gaps_s:
            return False
        usual_s = self.usual_gap_s()
        variation = sum(gap_s**3 for gap_s in gaps_s) / sum(gaps_s) / usual_s**2 - 1
        short = sum(gap_s < usual_s / 4 for gap_s in gaps_s) / len(gaps_s)
        return variation > (SCATTERED if short > SHORT_SHARE else IRREGULAR)

    def rests(self) -> bool:
        """Whether it has shown no heartbeat, as a door has not that is heard only when used."""
        if 2 * self.steady_reports > self.reports and self.last_s - self.run_s >= STEADY_RUN_S:
            return False
        mostly_paused = self.span_s / self.reports > 2 * self.usual_gap_s()
        return not self.known or max(self.longest_s) >= NIGHT_S or mostly_paused

    def allowance_s(self, on_change: bool) -> float:
        """For the silence that began with the last message. `on_change`: it may send only those."""
        expected_s = [
            length_s for start_s, length_s in self.pauses if self._is_due(start_s, length_s)
        ]
        recent_s = [s for start_s, s in self.pauses if self.last_utc_s - start_s < MEMORY_S]
        expected_s += sorted(recent_s, reverse=True)[PAUSES_AT_ANY_TIME - 1 :]
        allowance_s = max(self._plain_allowance_s(), ALIKE * max(expected_s, default=0))
        if on_change and self.messages and self.rests():
            pause_s = max((length_s for _, length_s in self.pauses), default=0.0)
            allowance_s = max(allowance_s, LONG_WEEKEND_S, LONGEST_GAPS * pause_s)
        return min(allowance_s, MAX_ALLOWANCE_S)

    def _plain_allowance_s(self) -> float:
        return max(
            MIN_ALLOWANCE_S if self.known else DAY_S,
            USUAL_GAPS * self.usual_gap_s(),
            LONGEST_GAPS * max(self.longest_s),
            FIRST_NIGHT_S if self.span_s < DAY_S and self.irregular() else 0,
        )

    def _ordinary_gaps_s(self) -> list[float]:
        """One late message does not make a device irregular."""
        return sorted(self.gaps_s)[:-1] or self.gaps_s

    def _is_due(self, start_s: float, length_s: float) -> bool:
        """Whether an earlier pause began at the last message's time of day, or of the week."""
        cycle_s, ago_s = WEEK_S if length_s > DAY_S else DAY_S, self.last_utc_s - start_s
        cycles = round(ago_s / cycle_s)
        on_time = cycles > 0 and abs(ago_s - cycles * cycle_s) < SCHEDULE_SLACK_S
        return on_time and length_s >= SCHEDULED_PAUSE_S and ago_s < 2 * MEMORY_S

    def _learn(self, gap_s: float, now: GatewayTime) -> None:
        gaps_s = self.gaps_s
        if now.mono_s - self.period_s > MEMORY_S:
            self.period_s, self.longest_s = now.mono_s, (self.longest_s[1], 0.0)
            self.least_allowance_s = MIN_ALLOWANCE_S
        if gaps_s and alike(gap_s, gaps_s[-1]):
            self.steady_reports += 1
        elif gaps_s and gap_s > MIN_ALLOWANCE_S + LAPSE_GAPS * gaps_s[-1]:
            self.run_s = now.mono_s
        is_long = gap_s > MIN_ALLOWANCE_S and gap_s > self.longest_s[1]
        if is_long and not (gap_s := self._without_pause(gap_s)):
            return
        if gap_s > self.longest_s[1]:
            self.longest_s = (self.longest_s[0], gap_s)
            longest_s = min(LONGEST_GAPS * gap_s, MAX_ALLOWANCE_S)
            self.least_allowance_s = max(MIN_ALLOWANCE_S, longest_s)
        gaps_s.append(gap_s)
        if len(gaps_s) > RECENT_GAPS:
            del gaps_s[0]

    def _without_pause(self, gap_s: float) -> float:
        """How much of a long gap to take as ordinary. An outage must not hide the next one."""
        allowance_s = self._plain_allowance_s()
        if gap_s <= allowance_s:
            return gap_s
        start_s, length_s = self.pauses[-1] if self.pauses else (0.0, 0.0)
        new_pace = abs(start_s + length_s - self.last_utc_s) < MIN_ALLOWANCE_S
        others = [p for p in self.pauses if not (self._is_due(*p) and alike(p[1], gap_s))]
        self.pauses = [*others[1 - MAX_PAUSES :], (self.last_utc_s, gap_s)]
        if new_pace:
            return min(gap_s, length_s)
        return allowance_s if self.irregular() else 0.0
