"""The one control chart: a one-sided CUSUM of a feature's excess, and when its signal is over.

Page, "Continuous inspection schemes", Biometrika 41, 1954.
"""

from functools import cache
from math import inf, nan
from typing import Literal

from msgspec import Struct

from agent.detect.baseline.parameters import FEATURES, Feature, Parameters, Side
from agent.detect.baseline.reference import Range
from agent.model.clocks import HOUR_S

MAX_FALL = 0.5
"""One value takes no more than this off a chart, however far it lies on the other side."""
_SHORT_SPAN_H = 3
"""A chart of at most this span is judged again within hours of its last masked one."""

Basis = Literal["own", "context", "related", "peers"]
"""What a usual range rests on: the field's own past alone, that given a context field, that given
another field of the machine or the peers' median, or the peers' values now."""


class Finding(Struct, gc=False):
    """One value of a feature beside its usual range. It has all that a sentence needs."""

    feature: str
    side: Side
    value: float
    usual: Range
    start_s: float
    """About when a fault began, if this is the first value that shows it."""
    end_s: float
    basis: Basis = "own"
    predictor: str = ""
    """The name of the context field, of the other field, or of the group of peers."""
    peers: int = 0
    """How many other members that group has."""
    shares_blame: bool = False
    """The predictor may as well be the field that is at fault."""
    is_state: bool = False
    is_mistimed: bool = False
    """The value is abnormal only for this hour and kind of day."""
    day: str = ""
    """What kind of day it is, if no ordinary one, such as "a closed day"."""
    quoted: tuple[float, float, float] | None = None
    """The value and the range that people are told, where these are not the ones compared."""

    @property
    def excess(self) -> float:
        return self.usual.excess(self.value, self.side)

    @property
    def size(self) -> float:
        """The value's distance from the centre of its range, in the field's unit."""
        return self.side * (self.value - self.usual.centre)


class Comparison(Struct, gc=False):
    """A finding, with what a chart must know to weigh it."""

    feature: Feature
    finding: Finding
    is_to_blame: bool = True
    """False if the field has only done as its peers have, or if its predictor may be at fault."""
    may_share_blame: bool = False
    """If that stays unclear, this is the one of the two fields that signals for both."""
    is_tight: bool = False
    """A predictor explains the field so well that no excursion can be a routine."""
    reached: float = nan
    """How far the period's readings went on the finding's side, if not just to its value."""
    unmasked: float = nan
    """The feature's value with the hours that a shorter span has found abnormal, if it has any."""

    @property
    def is_shortfall(self) -> bool:
        """Whether this is of less than a tight predictor calls for, which shows at any load."""
        return self.is_tight and self.finding.side < 0

    @property
    def chart_key(self) -> str:
        finding = self.finding
        return _chart_key(finding.feature, finding.side, finding.basis)


@cache
def _chart_key(feature: str, side: Side, basis: Basis) -> str:
    return f"{feature} {side:+d}" + " related" * (basis == "related")


class Chart(Struct, gc=False):
    """A chart whose sum is above 0. Memory: two findings."""

    since_s: float
    worst: Finding
    """The abnormal value with the largest excess."""
    latest: Finding
    """The latest abnormal value."""
    judged_s: float
    """When a value last told whether the fault is there."""
    total: float = 0.0
    """The cumulative sum. Once the chart signals, the normal values that would end that."""
    signals: bool = False
    grown_size: float = 0.0
    grown_s: float = 0.0
    """When the fault last grew, and to `grown_size`."""
    lapsed_s: float = 0.0
    """When the fault was last absent from a period in which it could have shown."""

    @property
    def span_h(self) -> float:
        return FEATURES[self.latest.feature].span_h

    @property
    def is_of_means(self) -> bool:
        """Whether it follows the field's level over periods of time."""
        return bool(self.span_h) and FEATURES[self.latest.feature].is_of_level

    @property
    def is_unbroken(self) -> bool:
        """Whether it signals of a fault that has not been absent since it last showed.

        One that has been absent must show as plainly as a new one, or chance would prolong it.
        """
        return self.signals and self.lapsed_s < self.latest.end_s

    def may_yet_signal(self, time_s: float) -> bool:
        """Whether this is evidence against the field itself, which may yet lead to a signal.

        That of a long span lapses while its hours are masked, since it would hold for another day.
        """
        is_current = time_s - self.judged_s <= FEATURES[self.latest.feature].every_h * HOUR_S
        return self.latest.basis != "related" and (self.span_h <= _SHORT_SPAN_H or is_current)

    def add(self, comparison: Comparison, allowance: float, p: Parameters) -> None:
        """Take the next value. The chart is over once `total` is no longer above 0."""
        feature, finding = comparison.feature, comparison.finding
        gain = finding.excess - allowance
        if gain > 0:
            self._note_abnormal(finding, p)
        elif self.signals and feature.span_h:
            if not self._could_show(comparison, allowance, p):
                return
            if self._may_recur(finding.end_s, p):
                self.lapsed_s = finding.end_s
                return
        self.judged_s = finding.end_s
        if self.signals:
            self.total = min(self.total + (1 if gain > 0 else -1), self._calm_periods(feature, p))
            return
        most = feature.threshold / (feature.periods - 0.5) if feature.periods > 1 else inf
        self.total = min(self.total + min(max(gain, -MAX_FALL), most), feature.threshold)
        is_shared = comparison.may_share_blame and finding.end_s - self.since_s >= p.blame_s
        if self.total == feature.threshold and (comparison.is_to_blame or is_shared):
            finding.shares_blame = not comparison.is_to_blame
            self.signals, self.total = True, feature.calm

    def _note_abnormal(self, finding: Finding, p: Parameters) -> None:
        self.latest = finding
        if finding.excess > self.worst.excess:
            self.worst = finding
        if finding.size > p.growth * self.grown_size:
            self.grown_size, self.grown_s = finding.size, finding.end_s

    def _could_show(self, comparison: Comparison, allowance: float, p: Parameters) -> bool:
        """Whether the fault would have shown in this period, had it still been there.

        It would not if its worst value is usual now, as a machine that was left on is by day. Nor
        would it if the field is far from what was usual then, as a pump that has stopped is.
        """
        finding, usual, worst = comparison.finding, comparison.finding.usual, self.worst
        if usual.excess(worst.value, finding.side) <= allowance:
            return False
        if comparison.is_shortfall:
            return True
        value = finding.value if comparison.reached != comparison.reached else comparison.reached
        near = max(usual.width, p.showing_share * usual.scale)
        return any(abs(value - each.usual.centre) <= near for each in (worst, self.latest))

    def _may_recur(self, time_s: float, p: Parameters) -> bool:
        """Whether the fault may be a wrong timetable, whose worst hour has yet to come again.

        Heating that runs by day in a closed building has not been put right when it stops at night.
        A fault that has shown round the clock follows no timetable.
        """
        worst_s, latest_s = self.worst.end_s, self.latest.end_s
        unbroken_s = latest_s - max(self.since_s, self.lapsed_s)
        next_worst_s = worst_s + ((latest_s - worst_s) // p.recurs_s + 1) * p.recurs_s
        return self.worst.is_mistimed and unbroken_s < p.recurs_s and time_s < next_worst_s

    def _calm_periods(self, feature: Feature, p: Parameters) -> float:
        if feature.span_h < 1:
            return feature.calm
        calm_s = min(p.calm_share * (self.latest.end_s - self.since_s), p.calm_s)
        return max(feature.calm, calm_s / HOUR_S / feature.every_h)
