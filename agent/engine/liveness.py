"""When a device has been heard, and so how long a silence must be before it means something.

The device's `Cadence` holds its ordinary gaps. A gap that is far longer than those is a *pause*,
such as a night, a weekend or an outage. Pauses are kept apart, so that one outage does not hide
the next, and they lengthen the allowance only once they recur.
"""

from msgspec import Struct, field

from agent.engine.cadence import ALIKE, LONGEST_GAPS, MIN_ALLOWANCE_S, REPORT_S, Cadence, alike
from agent.model.clocks import (
    DAY_S,
    HOUR_S,
    LONG_AGO,
    WEEK_S,
    GatewayTime,
    MonotonicSeconds,
    UtcSeconds,
)

KNOWN_MESSAGES = 10
"""A device's cadence is trusted after this many messages, if they have left KNOWN_GAPS gaps."""
KNOWN_GAPS = 3
BUFFERED_SPAN_S = 1800.0
"""A device that uploads a buffer must be heard over this long before its cadence is trusted."""
MAX_ALLOWANCE_S = 14 * DAY_S
MEMORY_S = 8 * DAY_S
"""The longest gap is remembered for once to twice this, which always includes a weekend."""
FIRST_NIGHT_S = 16 * HOUR_S
"""The least allowance of a device with irregular gaps, until a whole day of it has been seen."""
LONG_WEEKEND_S = 4 * DAY_S
"""The least allowance of a device that may send only changes, and has shown no heartbeat."""
NIGHT_S = 8 * HOUR_S
STEADY_RUN_S = 1800.0
"""Steady reports over this long are a heartbeat. Briefer ones may be one event, sent again."""
LAPSE_GAPS = 10
"""A gap this many times the one before it ends a run of reports."""
MAX_PAUSES = 16
RECURRING_PAUSE_S = HOUR_S
"""A pause of at least this length is expected again at the same time of day. One of over a day is
expected at the same time of the week."""
RECURRENCE_SLACK_S = 2 * HOUR_S
"""How much earlier or later than before a recurring pause may begin."""
PAUSES_AT_ANY_TIME = 3
"""After this many pauses within MEMORY_S, another is expected at any time, as between bursts."""


class Liveness(Struct, gc=False):
    """When one device's messages have arrived, by the gateway's clock.

    It is stored as it is. Memory: a Cadence and MAX_PAUSES pauses.
    """

    first_s: MonotonicSeconds
    last_s: MonotonicSeconds
    """When the latest message arrived. Before the first, when the wait for it began."""
    last_utc_s: UtcSeconds
    report_s: MonotonicSeconds
    """When the latest report began."""
    run_s: MonotonicSeconds
    """When the latest run of reports began."""
    messages: int = 0
    reports: int = 1
    steady_reports: int = 0
    """The reports that came after a gap as long as the one before."""
    cadence: Cadence = field(default_factory=Cadence)
    aged_s: MonotonicSeconds = LONG_AGO
    """When the cadence was last told to forget an old longest gap."""
    pauses: list[tuple[UtcSeconds, float]] = []
    """The start and the length of each recent pause."""
    excused_s: MonotonicSeconds = LONG_AGO
    """Silence before this time was an outage of the broker or source, and not the device's."""
    is_buffered: bool = False
    """The device has sent readings faster than they were taken."""
    by_exception: bool = False
    """The device sends tags, which may come only when they change."""
    has_predecessor: bool = False
    """The device began as another id ended, and carries on at the same pace."""
    has_successor: bool = False
    """The device ended as another id began, so its silence is no fault."""

    @classmethod
    def starting(cls, now: GatewayTime) -> "Liveness":
        return cls(now.mono_s, now.mono_s, now.utc_s, now.mono_s, now.mono_s)

    def shift(self, by_s: float) -> None:
        """Move the restored monotonic times on to the monotonic clock of this run."""
        self.first_s += by_s
        self.last_s += by_s
        self.report_s += by_s
        self.run_s += by_s
        self.aged_s += by_s
        self.excused_s += by_s

    def count_message(self, now: GatewayTime, trusted_s: MonotonicSeconds) -> None:
        """A gap that began before `trusted_s` may be the agent's own fault, and is not learned."""
        if not self.messages:
            # The wait for a device's first message is no gap.
            self.report_s = self.run_s = now.mono_s
            if self.reports == 1:
                self.first_s = now.mono_s
        elif (gap_s := now.mono_s - self.report_s) >= REPORT_S:
            if self.last_s >= trusted_s:
                self._learn(gap_s, now.mono_s)
            self.reports += 1
            self.report_s, self.has_successor = now.mono_s, False
        self.messages += 1
        self.last_s, self.last_utc_s = now.mono_s, now.utc_s

    @property
    def span_s(self) -> float:
        return self.last_s - self.first_s

    @property
    def present_s(self) -> float:
        """How long the device has been there. A random id is not there between its runs."""
        steady_s = self.reports * self.cadence.usual_s() if self.is_mostly_steady else self.span_s
        return min(self.span_s, steady_s)

    @property
    def is_known(self) -> bool:
        """Whether the device has been heard enough for its cadence to be trusted."""
        if self.is_buffered and self.span_s < BUFFERED_SPAN_S:
            return False
        return self.messages >= KNOWN_MESSAGES and len(self.cadence.gaps_s) >= KNOWN_GAPS

    @property
    def is_mostly_steady(self) -> bool:
        return 2 * self.steady_reports > self.reports

    def lacks_heartbeat(self) -> bool:
        """Whether the device seems to report only when something happens, as a door does."""
        if self.is_mostly_steady and self.last_s - self.run_s >= STEADY_RUN_S:
            return False
        mostly_paused = self.span_s / self.reports > 2 * self.cadence.usual_s()
        return not self.is_known or self.cadence.longest_s >= NIGHT_S or mostly_paused

    def allowance_s(self, may_send_only_changes: bool) -> float:
        """How long the silence since the latest message may last before it is an incident."""
        expected_s = [pause[1] for pause in self.pauses if self._recurs_now(*pause)]
        recent_s = [s for start_s, s in self.pauses if self.last_utc_s - start_s < MEMORY_S]
        expected_s += sorted(recent_s, reverse=True)[PAUSES_AT_ANY_TIME - 1 :]
        allowance_s = max(self._ordinary_allowance_s(), ALIKE * max(expected_s, default=0))
        if may_send_only_changes and self.messages and self.lacks_heartbeat():
            pause_s = max((length_s for _, length_s in self.pauses), default=0.0)
            allowance_s = max(allowance_s, LONG_WEEKEND_S, LONGEST_GAPS * pause_s)
        return min(allowance_s, MAX_ALLOWANCE_S)

    def least_allowance_s(self) -> float:
        """A lower bound on `allowance_s`, which is cheap enough to ask for after each message."""
        longest_s = LONGEST_GAPS * self.cadence.recent_longest_s
        if longest_s < MIN_ALLOWANCE_S:
            return MIN_ALLOWANCE_S
        return longest_s if longest_s < MAX_ALLOWANCE_S else MAX_ALLOWANCE_S

    def _ordinary_allowance_s(self) -> float:
        """The allowance if no pause is expected."""
        return max(
            self.cadence.allowance_s(),
            0 if self.is_known else DAY_S,
            FIRST_NIGHT_S if self.span_s < DAY_S and self.cadence.is_irregular() else 0,
        )

    def _recurs_now(self, start_s: UtcSeconds, length_s: float) -> bool:
        """Whether an earlier pause began at the latest message's time of day, or of the week."""
        cycle_s, ago_s = WEEK_S if length_s > DAY_S else DAY_S, self.last_utc_s - start_s
        cycles = round(ago_s / cycle_s)
        on_time = cycles > 0 and abs(ago_s - cycles * cycle_s) < RECURRENCE_SLACK_S
        return on_time and length_s >= RECURRING_PAUSE_S and ago_s < 2 * MEMORY_S

    def _learn(self, gap_s: float, now_s: MonotonicSeconds) -> None:
        cadence = self.cadence
        if now_s - self.aged_s > MEMORY_S:
            self.aged_s = now_s
            cadence.age_longest()
        if alike(gap_s, before_s := cadence.last_s):
            self.steady_reports += 1
        elif before_s and gap_s > MIN_ALLOWANCE_S + LAPSE_GAPS * before_s:
            self.run_s = now_s
        if gap_s > MIN_ALLOWANCE_S and gap_s > cadence.recent_longest_s:
            gap_s = self._without_pause(gap_s)
        if gap_s:
            cadence.add(gap_s)

    def _without_pause(self, gap_s: float) -> float:
        """Remember a long gap if it is a pause. Returns how much of it counts as ordinary."""
        allowance_s = self._ordinary_allowance_s()
        if gap_s <= allowance_s:
            return gap_s
        # Two pauses in a row mean that the device has been set to report less often.
        before_s = self.pauses[-1][1] if self.pauses else 0.0
        is_new_pace = bool(self.pauses) and (
            abs(self.pauses[-1][0] + before_s - self.last_utc_s) < MIN_ALLOWANCE_S
        )
        others = [p for p in self.pauses if not (self._recurs_now(*p) and alike(p[1], gap_s))]
        self.pauses = [*others[1 - MAX_PAUSES :], (self.last_utc_s, gap_s)]
        if is_new_pace:
            return min(gap_s, before_s)
        return allowance_s if self.cadence.is_irregular() else 0.0
