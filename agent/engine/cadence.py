"""How often something reports. Devices, fields and sensors' clocks all use this one estimator."""

from array import array
from collections.abc import Sequence

from msgspec import Struct, field

from agent.model.arrays import CompactFloats

REPORT_S = 0.9
"""Messages closer together than this are one report. It is under 1, so that a device that reports
every second, with jitter, has a report for each message."""
RECENT_GAPS = 48
ALIKE = 1.25
"""Two gaps count as equally long if neither is this many times the other."""
MIN_ALLOWANCE_S = 120.0
"""Nothing is overdue sooner than this, however often it usually reports."""
USUAL_GAPS = 4.5
"""A report is overdue only after this many usual gaps, so that three in a row may be lost."""
LONGEST_GAPS = 3.0
"""A report is overdue only after this many times the longest gap that has been seen."""

# The next two are squared coefficients of variation of the gaps, weighted by time. That is 0 for a
# timer, and about 0.5 for reports at random times.
_IRREGULAR = 0.2
"""Above this variation, the reports are not sent by a timer."""
_IRREGULAR_WITH_SHORT_GAPS = 0.05
"""A few random gaps may vary little by chance. Unlike a timer's, they include short ones, and
where more than _SHORT_SHARE of them are short, this lower threshold applies."""
_SHORT_SHARE = 0.15
_SCATTERED = 0.5
"""The most that the gaps' variance may be, over their squared mean, for them to count as even. A
timer has 0, a timer that loses a third of its messages 0.33, and random times have 1."""
_STEADY_SHARE = 0.75
_STEADY_GAPS = 4


class Cadence(Struct, gc=False):
    """The gaps between successive reports. Memory: RECENT_GAPS numbers of 4 bytes."""

    gaps_s: CompactFloats = field(default_factory=lambda: array("f"))
    """The latest gaps, oldest first."""
    recent_longest_s: float = 0.0
    """The longest gap since `age_longest` was last called."""
    earlier_longest_s: float = 0.0
    """The longest gap between the last two calls of `age_longest`."""

    def add(self, gap_s: float) -> None:
        gaps_s = self.gaps_s
        gaps_s.append(gap_s)
        if len(gaps_s) > RECENT_GAPS:
            del gaps_s[0]
        if gap_s > self.recent_longest_s:
            self.recent_longest_s = gap_s

    def age_longest(self) -> None:
        """Let `longest_s` forget the gaps from before the previous call."""
        self.earlier_longest_s, self.recent_longest_s = self.recent_longest_s, 0.0

    @property
    def longest_s(self) -> float:
        return max(self.recent_longest_s, self.earlier_longest_s)

    @property
    def last_s(self) -> float:
        """The latest gap, or 0 before the first."""
        return self.gaps_s[-1] if self.gaps_s else 0.0

    def mean_s(self) -> float:
        """The mean of the ordinary gaps, or 0 before the first."""
        gaps_s = self.gaps_s
        return (sum(gaps_s) - max(gaps_s)) / (len(gaps_s) - 1) if len(gaps_s) > 1 else self.last_s

    def usual_s(self) -> float:
        """The length of the ordinary gap that a random moment falls in, or 0 before the first.

        For three topics that come together once a minute, this is a minute and the mean is 20 s.
        """
        gaps_s = self._ordinary_gaps_s()
        return sum(gap_s * gap_s for gap_s in gaps_s) / sum(gaps_s) if any(gaps_s) else 0.0

    def allowance_s(self) -> float:
        """How long a gap may last before the next report is overdue."""
        return max(MIN_ALLOWANCE_S, USUAL_GAPS * self.usual_s(), LONGEST_GAPS * self.longest_s)

    def is_steady(self) -> bool:
        """Whether the last two gaps are equally long."""
        return len(self.gaps_s) > 1 and alike(self.gaps_s[-1], self.gaps_s[-2])

    def is_irregular(self) -> bool:
        """Whether the reports come at random times. A timer's may come in clusters."""
        gaps_s, usual_s = self._ordinary_gaps_s(), self.usual_s()
        if not usual_s:
            return False
        variation = sum(gap_s**3 for gap_s in gaps_s) / sum(gaps_s) / usual_s**2 - 1
        short = sum(gap_s < usual_s / 4 for gap_s in gaps_s) / len(gaps_s)
        return variation > (_IRREGULAR_WITH_SHORT_GAPS if short > _SHORT_SHARE else _IRREGULAR)

    def is_even(self) -> bool:
        """Whether the reports are spread evenly: neither at random times nor in clusters."""
        gaps_s = self.gaps_s
        squares = sum(gap_s * gap_s for gap_s in gaps_s)
        return squares * len(gaps_s) <= (1 + _SCATTERED) * sum(gaps_s) ** 2

    def _ordinary_gaps_s(self) -> Sequence[float]:
        """The recent gaps without the longest, so that one late report changes no estimate."""
        return sorted(self.gaps_s)[:-1] or self.gaps_s


def alike(one_s: float, other_s: float) -> bool:
    """Whether two gaps count as equally long."""
    return one_s < ALIKE * other_s and other_s < ALIKE * one_s


def common_gap_s(gaps_s: Sequence[float]) -> float | None:
    """The length that three quarters of these gaps share, or None if they share none."""
    if len(gaps_s) < _STEADY_GAPS:
        return None
    median_s = sorted(gaps_s)[len(gaps_s) // 2]
    sharing = sum(alike(gap_s, median_s) for gap_s in gaps_s)
    return median_s if sharing >= _STEADY_SHARE * len(gaps_s) else None
