"""One field's baseline: its references, its charts, and the evidence that they give.

It opens nothing. The incident tracker asks it which of its charts signal, and since when.
"""

from collections.abc import Container, Iterable
from math import inf, isnan, nan
from typing import Literal, Protocol

import numpy as np
from msgspec import Struct, field

from agent.detect.baseline.change_time import ShiftEnd, hours_shifted
from agent.detect.baseline.cusum import Chart, Comparison, Finding
from agent.detect.baseline.experience import STUCK, Experience, Extent, extend
from agent.detect.baseline.hours import LARGEST, LEARNED, MUTED, PAST_DAYS, Hours, combined, cut
from agent.detect.baseline.parameters import (
    FEATURES,
    HIGHEST,
    JUMP,
    LEVEL,
    LOWEST,
    PEERS,
    PEERS_NOW,
    QUOTED,
    Parameters,
)
from agent.detect.baseline.peers import PeerGroup
from agent.detect.baseline.readings import (
    DEPTH,
    HEIGHT,
    MEDIAN_READINGS,
    REST,
    Readings,
    empty_block,
)
from agent.detect.baseline.reference import Range
from agent.detect.baseline.seasonal import Day, Seasonal
from agent.model.aggregates import QUARTER_S, Aggregate
from agent.model.clocks import DAY_S, HOUR_S, MINUTE_S

_MAX_PENDING = 96
"""The most quarters of an hour that wait to be checked. Older ones are only learned."""
_SUSPECT_REPEATS = 3
_WORSE_TIMES = 2
"""A fault has become far worse if one reading adds this many times its size so far, and at least
this many widths."""

Rest = Literal["", "allowed", "suspect", "excused", "stuck"]
"""What is made of a value that has stood for longer than ever. "" is one that has not. An
"excused" one would be stuck, had an operator not called its like normal."""


class Site(Protocol):
    """What a field's baseline asks of its site."""

    def hour(self, time_s: float) -> int:
        """The number of the local hour in which this time lies."""

    def day(self, number: int, name: str) -> Day:
        """The local day with this number, and the predictors for the field of this name."""

    def fault_days(self, today: int) -> int:
        """On how many of the PAST_DAYS a fault of the device has begun that is now over."""


class Fault(Struct):
    """The time from a field's first signal until it has none."""

    since_s: float
    first_chart: str
    first_reading: int
    extremes: list[float] = field(default_factory=empty_block)
    """A block of the readings during the fault, which are not learned unless it is adopted."""
    abnormal_s: float = 0.0
    """The end of the last period in which it showed, but for the means of periods."""
    shift_end: ShiftEnd = field(default_factory=ShiftEnd)
    """When those means were last shifted."""
    is_unjudged: bool = False
    """The first chart has been given up, so the fault cannot be said to have recovered."""
    adopted_value: float | None = None
    """The value of its feature, if it has been adopted."""
    worse_s: float | None = None
    """When the level last made a sudden step to a far worse one."""
    extent: Extent = {}


class Baseline(Struct, gc=False):
    """All that is stored of a field's baseline."""

    first_s: float
    readings: Readings | None
    """A state has none."""
    hours: Hours = field(default_factory=Hours)
    quarter: Aggregate | None = None
    """The parts so far of the open quarter of an hour."""
    hour: tuple[int, Aggregate] | None = None
    """The number of the open hour, and its closed quarters together."""
    pending: list[Aggregate] = []
    """The closed quarters that have not been checked."""
    charts: dict[str, Chart] = {}
    experience: Experience = field(default_factory=Experience)
    fault: Fault | None = None
    ended: Fault | None = None
    """The latest fault that is over."""
    fault_days: list[int] = []
    """The days on which the faults that are over began, as far back as PAST_DAYS."""
    rest: Rest = ""
    muted_s: float = 0.0
    """The time of the latest reading that a mute has had a part in."""
    muted_until: int = 0
    """The count of readings up to which the median still holds a muted one."""

    @classmethod
    def new(cls, value: float | None, time_s: float, p: Parameters) -> "Baseline":
        """`value` is a number's first, or None for a state."""
        return cls(time_s, None if value is None else Readings.starting(cut(value), time_s, p))


class FieldBaseline:
    """Memory: about 30 kB, of which 18 are stored."""

    def __init__(
        self,
        name: str,
        state: Baseline,
        site: Site,
        p: Parameters,
        is_context: bool = False,
        can_stick: bool = True,
    ) -> None:
        """A context field has no faults, though it may stick. A counter's rate cannot stick, since
        a steady leak is no frozen sensor."""
        self.name, self.state = name, state
        self.is_context, self.can_stick = is_context, can_stick
        self.peers: PeerGroup | None = None
        self.seasonal: Seasonal | None = None
        self._site, self._p = site, p
        self._ranges = state.readings.ranges(p) if state.readings else None
        if is_context:
            state.charts, state.fault, state.pending = {}, None, []

    # Input

    def add_reading(self, value: float, time_s: float, learn: bool) -> None:
        state, p, ranges = self.state, self._p, self._ranges
        if (readings := state.readings) is None:
            return
        value = value if -LARGEST < value < LARGEST else cut(value)
        if readings.repeats and value != readings.recent[-1]:
            self._end_rest(readings, time_s, learn)
        resolution, last_s = readings.resolution, readings.last_s
        if readings.add(value, time_s):
            # Nothing is known to have lasted through an outage.
            for chart in state.charts.values():
                chart.grown_s += time_s - last_s
        if readings.resolution < resolution * 0.5 or ranges is None:
            ranges = self._ranges = readings.ranges(p)
        if not learn:
            state.muted_until = readings.count + MEDIAN_READINGS // 2
        if readings.count <= state.muted_until:
            state.muted_s, learn = time_s, False
        if readings.repeats > _SUSPECT_REPEATS:
            self._follow_rest(readings)
        is_unusual = ranges is not None and not (readings.is_usual(ranges) or self.is_context)
        if is_unusual or (state.charts and self._has_chart_of_readings()):
            self._check_reading(readings, learn)
            learn = learn and not self._has_chart_of_readings()
        if state.fault:
            readings.widen(state.fault.extremes)
        elif learn and state.rest in ("", "allowed") and readings.learn(p):
            self._ranges = readings.ranges(p)

    def add_part(self, part: Aggregate, is_last: bool, learn: bool, check: bool) -> None:
        """Take a part of a quarter of an hour. Without `check`, the quarter is only stored."""
        state = self.state
        if state.quarter and state.quarter.start_s != part.start_s:
            self._close_quarter(state.quarter, check)
        state.quarter = combined(state.quarter, part)
        if not learn:
            state.muted_s = max(state.muted_s, part.start_s)
        if is_last or state.quarter.seconds >= QUARTER_S:
            self._close_quarter(state.quarter, check)

    def check_quarters(self) -> None:
        """Check each closed quarter whose predictors and peers have come, or are overdue."""
        state, p, site = self.state, self._p, self._site
        while state.pending:
            quarter = state.pending[0]
            hour, end_s = site.hour(quarter.start_s), quarter.start_s + QUARTER_S
            seasonal = self._seasonal_of(hour // 24)
            awaited = [*seasonal.predictors, self.peers] if self.peers else seasonal.predictors
            is_overdue = not 0 <= state.hours.closed_s - end_s < p.wait_s
            if not is_overdue and any(each.is_awaited(end_s) for each in awaited):
                return
            del state.pending[0]
            if self.progress >= 1 and state.rest in ("", "allowed"):
                self._check_quarter(quarter, hour, site.hour(end_s) != hour, seasonal)

    def recall_readings(self, past: list[tuple[float, float]]) -> None:
        """Learn from past times and values, without checking them. They were calibrated on."""
        if readings := self.state.readings:
            for time_s, value in past:
                if readings.repeats and value != readings.recent[-1]:
                    self._end_rest(readings, time_s, learn=True)
                readings.add(cut(value), time_s)
                readings.learn(self._p)
            self._ranges = readings.ranges(self._p)

    def recall(self, quarters: Iterable[Aggregate], abnormal_s: float) -> None:
        """Learn from the stored history, up to the time from which the field has been abnormal."""
        state, site = self.state, self._site
        by_hour: dict[int, Aggregate] = {}
        for each in quarters:
            hour = site.hour(each.start_s)
            by_hour[hour] = combined(by_hour.get(hour), each)
            state.first_s = min(state.first_s, each.start_s)
        if not by_hour:
            return
        for hour, whole in by_hour.items():
            state.hours.put(hour, whole, state.readings is None)
        if abnormal_s < inf:
            state.hours.mask(site.hour(abnormal_s), max(by_hour), 0)
        self.seasonal = None
        if readings := state.readings:
            days = state.hours.learned(max(by_hour) // 24).reshape(4, -1, 24)
            extremes = np.fmax.reduce([-days[LOWEST], days[HIGHEST]], axis=2).T
            readings.recall_days(extremes[np.isfinite(extremes).all(axis=1)])
            self._ranges = readings.ranges(self._p)

    # Evidence

    @property
    def progress(self) -> float:
        """How far calibration has come, from 0 to 1."""
        readings = self.state.readings
        return min(readings.learned / self._p.calibration, 1.0) if readings else 1.0

    def signals(self) -> list[Chart]:
        """The charts that signal. The one with the shortest span is first."""
        found = [chart for chart in self.state.charts.values() if chart.signals]
        return sorted(found, key=lambda chart: chart.span_h)

    def has_shown_since_mute(self) -> bool:
        """Whether a chart signals with a value that no mute has had a part in."""
        muted_s = self.state.muted_s
        return any(
            (each.latest.end_s if each.span_h > 1 else each.latest.start_s) > muted_s
            for each in self.signals()
        )

    @property
    def noise(self) -> float:
        """The usual noise of the readings, as a share of their range."""
        ranges = self._ranges
        return ranges.noise.high / ranges.above.scale if ranges and ranges.above.scale else 0.0

    @property
    def last_value(self) -> float:
        state = self.state
        return state.readings.recent[-1] if state.readings else state.hours.last_mean

    def follows(self, other: "FieldBaseline") -> bool:
        """Whether the other is one of this field's predictors today."""
        return self.seasonal is not None and other.state.hours in self.seasonal.predictors

    def has_settled(self, time_s: float) -> bool:
        """Whether the fault shows now, but has stopped growing and has lasted."""
        state, p, signals = self.state, self._p, self.signals()
        if not (state.fault and any(time_s - each.latest.end_s < HOUR_S for each in signals)):
            return False
        if state.muted_s >= time_s:
            return False
        if self._is_jump_to_usual_level(signals) and state.readings:
            readings = state.readings.count - state.fault.first_reading
            return readings > p.jump_readings or time_s - state.fault.since_s > p.jump_s
        lasting_s = p.lasting_s
        if not any(each.span_h or each.latest.feature == QUOTED.name for each in signals):
            # A young field's old level has no better claim than a new one that lasts as long.
            lasting_s = min(lasting_s, max(state.fault.since_s - state.first_s, MINUTE_S))
        grown_s = max(state.muted_s, *(each.grown_s for each in signals))
        return time_s - grown_s >= max(lasting_s, (grown_s - state.fault.since_s) / 2)

    def band(self, time_s: float) -> tuple[float, float] | None:
        """The usual range of the readings in a quarter of an hour, as a sentence would quote it."""
        start_s = int(time_s // QUARTER_S) * QUARTER_S
        for finding in (each.latest for each in self.signals()):
            feature = FEATURES[finding.feature]
            is_current = finding.end_s >= start_s - feature.every_h * HOUR_S * (feature.span_h >= 1)
            if is_current and feature.is_of_level:
                return (
                    finding.quoted[1:]
                    if finding.quoted
                    else (finding.usual.low, finding.usual.high)
                )
        hour, ranges = self._site.hour(start_s), self._ranges
        seasonal = self.seasonal if self.progress >= 1 else None
        # Until a day's first quarter is checked, the range of the hour before stands in.
        place = hour - 24 * seasonal.day if seasonal else -1
        if seasonal and 0 <= place <= 24 and (band := seasonal.band(min(place, 23), start_s)):
            return band
        return (ranges.above.low, ranges.above.high) if ranges else None

    def extreme_since(self, since_s: float, side: int) -> float:
        """The worst reading in the whole hours since this time, or an infinity if there is none."""
        hours, hour = self.state.hours, self._site.hour
        return hours.extreme(hour(since_s) + 1, hour(hours.closed_s), side)

    def extreme_around(self, since_s: float, until_s: float, side: int) -> float | None:
        """The worst reading in the hours that this time touches. None unless all are stored."""
        hours, hour = self.state.hours, self._site.hour
        is_stored = hours.closed_s - PAST_DAYS * DAY_S < since_s and until_s <= hours.closed_s
        return hours.extreme(hour(since_s), hour(until_s - 1), side) if is_stored else None

    # What the tracker decides

    def adopt(self, quiet_s: float | None = None, since_s: float = inf) -> None:
        """Take the fault as normal, and tolerate its like until that has been learned.

        An operator gives `quiet_s`, and the incident's `since_s`, which may precede the fault's.
        """
        state, signals = self.state, self.signals()
        if (fault := state.fault) is None:
            return
        latest = signals[0].latest if signals else None
        is_level = latest and FEATURES[latest.feature].is_of_level
        fault.adopted_value = latest.value if latest and is_level else self.last_value
        self._end_fault(fault)
        state.charts = {}
        if quiet_s is None and signals and self._is_jump_to_usual_level(signals):
            state.experience.accept_way_back(signals[0].worst)
            return
        since_s = min(since_s, fault.since_s)
        state.hours.unmask(self._site.hour(since_s))
        state.experience.accept(since_s, quiet_s or self._p.adopted_s)
        self.seasonal = None
        if readings := state.readings:
            readings.accept(fault.extremes, quiet_s or self._p.adopted_s, self._p)
            self._ranges = readings.ranges(self._p)

    def remember_fault(self, incident: str, time_s: float) -> None:
        """The fault so far belongs to the incident with this id."""
        if fault := self.state.fault:
            self.state.experience.remember(incident, fault.extent, time_s, self._p)

    def remember_rest(self, incident: str, time_s: float) -> None:
        """The time for which the value has stood belongs to the incident with this id."""
        if readings := self.state.readings:
            extent = {STUCK: (readings.last_s - readings.changed_s, 0.0)}
            self.state.experience.remember(incident, extent, time_s, self._p)

    def call_normal(self, incidents: Container[str], time_s: float, quiet_s: float) -> set[str]:
        """Tolerate the like of those of these incidents that are remembered, and return them.

        A fault that goes on now is left as it is.
        """
        experience = self.state.experience
        known = [each for each in experience.incidents if each in incidents]
        return {each for each in known if experience.call_normal(each, time_s, quiet_s, self._p)}

    def abandon_fault(self) -> None:
        """Forget the evidence so far, without learning from it."""
        state = self.state
        state.charts, state.fault, state.ended, state.pending, state.rest = {}, None, None, [], ""

    def allow_rest(self) -> None:
        """An operator has called the stuck value normal, however long it stands."""
        self.state.rest = "allowed"

    def resume_stuck(self, value: float) -> None:
        """Go on with a `stuck` incident that this baseline does not know."""
        if (readings := self.state.readings) and self.state.rest != "stuck":
            self.state.rest, readings.recent[-1], readings.repeats = "stuck", cut(value), 1

    def resume(self, low: float, high: float, value: float, since_s: float) -> None:
        """Go on with an incident whose chart is lost, until the field is back in its range."""
        state, width = self.state, max(high - low, abs(value - high) / 2, abs(value - low) / 2)
        usual = Range(low, (low + high) / 2, high, width or 1.0)
        time_s = state.readings.last_s if state.readings else since_s
        finding = Finding(QUOTED.name, 1 if value > high else -1, value, usual, since_s, time_s)
        chart = Chart(since_s, finding, finding, time_s, QUOTED.calm, True, finding.size, time_s)
        key = Comparison(QUOTED, finding).chart_key
        state.charts[key] = chart
        self._begin_fault(key, chart)

    # Single readings

    def _has_chart_of_readings(self) -> bool:
        return not all(chart.span_h for chart in self.state.charts.values())

    def _check_reading(self, readings: Readings, learn: bool) -> None:
        state, ranges = self.state, self._ranges
        if ranges:
            if state.fault and readings.count - state.fault.first_reading > LEVEL.calm:
                self._look_for_far_worse(readings, state.fault, ranges.below, ranges.above)
            for comparison in readings.compare(ranges):
                self._weigh(comparison, learn)
        held = {
            k: c for k, c in state.charts.items() if c.latest.feature in (JUMP.name, QUOTED.name)
        }
        is_covered = any(c.signals and k not in held for k, c in state.charts.items())
        for key, chart in held.items():
            if is_covered:
                # A range that was right at one moment must not outlast those that keep learning.
                del state.charts[key]
            else:
                self._weigh(readings.compare_again(FEATURES[chart.latest.feature], chart), learn)
        if ranges and readings.jump and not (held and not is_covered):
            if not state.fault:
                self._weigh(readings.compare_jump(ranges), learn)
            else:
                self._note(readings.compare_jump(ranges), state.fault.since_s, learn)
        self._end_fault_if_over()

    def _look_for_far_worse(self, readings: Readings, fault: Fault, *ranges: Range) -> None:
        for side, column, usual in zip((-1, 1), (DEPTH, HEIGHT), ranges, strict=True):
            worst, middle = side * fault.extremes[column], (usual.low + usual.high) / 2
            least = _WORSE_TIMES * max(side * (worst - middle), usual.width)
            if side * (readings.level - worst) > least and usual.excess(readings.level, side) > 1:
                fault.worse_s = readings.last_s

    def _is_jump_to_usual_level(self, signals: list[Chart]) -> bool:
        ranges, allowance = self._ranges, self._p.holding_share * LEVEL.allowance
        return ranges is not None and all(
            (finding := each.latest).feature == JUMP.name
            and (ranges.above if finding.side > 0 else ranges.below).excess(
                finding.value, finding.side
            )
            < allowance
            for each in signals
        )

    def _follow_rest(self, readings: Readings) -> None:
        state, ranges, rest_s = self.state, self._ranges, readings.last_s - readings.changed_s
        if not (ranges and self.can_stick and rest_s > ranges.longest_rest_s):
            return
        if not state.rest:
            state.rest = "suspect" if readings.may_be_stuck(ranges) else "allowed"
        # One fault is one incident: a value that has frozen far out is an anomaly already.
        is_alone = state.rest in ("suspect", "excused") and not state.fault
        if is_alone and readings.has_stood_too_long(ranges.longest_rest_s, self._p):
            normal_s, hour = state.experience.normal_rest_s(readings.last_s), self._site.hour
            if state.rest == "suspect":
                state.hours.mask(hour(readings.changed_s), hour(readings.last_s), 0)
            state.rest = "stuck" if readings.has_stood_too_long(normal_s, self._p) else "excused"

    def _end_rest(self, readings: Readings, time_s: float, learn: bool) -> None:
        """A repeated value is about to change. How long it stood is learned, unless it stuck."""
        rest_s = time_s - readings.changed_s
        if self.state.rest in ("excused", "stuck"):
            readings.no_jump_until = readings.count + MEDIAN_READINGS
        elif learn and rest_s > readings.block[REST] and readings.may_be_stuck(self._ranges):
            readings.block[REST] = rest_s
        self.state.rest = ""

    # Quarters of an hour

    def _close_quarter(self, quarter: Aggregate, check: bool) -> None:
        state, hour = self.state, self._site.hour(quarter.start_s)
        whole = combined(state.hour[1] if state.hour and state.hour[0] == hour else None, quarter)
        state.quarter, state.hour = None, (hour, whole)
        state.hours.add_quarter(quarter)
        state.hours.put(hour, whole, state.readings is None)
        mask = MUTED if state.muted_s >= quarter.start_s else LEARNED
        if state.rest not in ("", "allowed"):
            mask = 0
        elif state.fault and (signals := self.signals()):
            mask = min(mask, int(signals[0].span_h))
        if mask != LEARNED:
            state.hours.mask(hour, hour, mask)
        if check:
            state.pending = [*state.pending[1 - _MAX_PENDING :], quarter]

    def _seasonal_of(self, day: int) -> Seasonal:
        if self.seasonal is None or self.seasonal.day != day:
            state, readings = self.state, self.state.readings
            resolution = readings.resolution if readings else None
            self.seasonal = Seasonal(
                state.hours, self._site.day(day, self.name), resolution, self._p
            )
            for worst in (chart.worst for chart in state.charts.values()):
                # A wrong timetable is not waited for on a day whose own timetable would hide it.
                hour = self._site.hour(worst.end_s - 1) % 24
                worst.is_mistimed &= self.seasonal.would_show(worst, hour)
        return self.seasonal

    def _check_quarter(
        self, quarter: Aggregate, hour: int, ends_hour: bool, seasonal: Seasonal
    ) -> None:
        state, p = self.state, self._p
        learn, with_peers = state.muted_s < quarter.start_s, set()
        if self.peers:
            self.peers.close(quarter.start_s, hour)
            resolution = state.readings.resolution if state.readings else 0.0
            floor = p.scale_share * seasonal.scale + p.resolutions * resolution
            for each in self.peers.compare(
                state.hours, quarter, hour, ends_hour, floor, seasonal.scale, p
            ):
                if each.feature is PEERS_NOW and each.finding.excess <= each.feature.allowance:
                    with_peers.add(each.finding.side)
                self._weigh(each, learn)
        charted = {chart.latest.feature for chart in state.charts.values()}
        for each in seasonal.compare(quarter, hour % 24, ends_hour, not learn, charted):
            if each.feature.span_h < 1 and each.finding.side in with_peers:
                # What all the peers do for less than an hour is no fault of one of them.
                each.is_to_blame = False
            self._weigh(each, learn)
        # While a shorter span shows the fault, a longer one has only masked hours to judge by.
        shown_s = max(state.fault.abnormal_s, state.fault.shift_end.time_s) if state.fault else 0.0
        for key, chart in list(state.charts.items()):
            is_open_question = chart.latest.basis == "related" and not chart.signals
            if is_open_question and any(each.is_masked(hour) for each in seasonal.predictors):
                # The field that this one disagrees with has been found to be at fault.
                del state.charts[key]
            elif quarter.start_s - max(chart.judged_s, shown_s) > p.unjudged_s:
                del state.charts[key]
                if state.fault and key == state.fault.first_chart:
                    state.fault.is_unjudged = True
        self._follow_shift(quarter, hour, seasonal)
        self._end_fault_if_over()

    def _follow_shift(self, quarter: Aggregate, hour: int, seasonal: Seasonal) -> None:
        """Weigh whether a mean that signals was still shifted in this quarter."""
        fault, start_s = self.state.fault, quarter.start_s
        if fault and (chart := next((c for c in self.signals() if c.is_of_means), None)):
            if chart.latest.basis == "peers":
                expected = self.peers.quarter(start_s) if self.peers else nan
            else:
                expected = seasonal.expected(hour % 24, start_s, chart.latest.basis)
            fault.shift_end.add(quarter.mean - expected, start_s + QUARTER_S, chart)

    # The charts

    def _weigh(self, comparison: Comparison, learn: bool) -> None:
        """Note a comparison in the field's experience, and add it to its chart."""
        state, finding = self.state, comparison.finding
        chart = state.charts.get(key := comparison.chart_key)
        excess = finding.excess
        if not (excess > 0 or chart) and isnan(comparison.unmasked):
            return
        since_s = state.fault.since_s if state.fault else chart.since_s if chart else finding.end_s
        self._note(comparison, since_s, learn)
        if isnan(excess):
            return
        signalled = chart is not None and chart.signals
        allowance = self._allowance(comparison, chart is not None and chart.is_unbroken, since_s)
        if excess > allowance:
            # A broken relation adds up while it is unclear which of its two fields is to blame.
            if not (comparison.is_to_blame or (finding.basis == "related" and not signalled)):
                return
            finding.is_state = state.readings is None
            chart = chart or Chart(finding.start_s, finding, finding, finding.end_s)
        if chart:
            state.charts[key] = chart
            chart.add(comparison, allowance, self._p)
            if chart.total <= 0:
                del state.charts[key]
            if chart.signals and not signalled:
                self._begin_fault(key, chart)
            elif signalled and state.fault and not chart.is_of_means:
                state.fault.abnormal_s = max(state.fault.abnormal_s, chart.latest.end_s)

    def _note(self, comparison: Comparison, since_s: float, learn: bool) -> None:
        if learn:
            self.state.experience.note(comparison, since_s, self._p)
        if self.state.fault:
            extend(self.state.fault.extent, comparison)

    def _allowance(self, comparison: Comparison, is_unbroken: bool, since_s: float) -> float:
        state, finding, allowance = self.state, comparison.finding, comparison.feature.allowance
        if is_unbroken:
            return self._p.holding_share * allowance
        if finding.excess <= allowance:
            return allowance
        if comparison.feature.span_h and finding.basis != "related" and not comparison.is_tight:
            days = self._site.fault_days(self._site.hour(finding.end_s) // 24)
            allowance += min(self._p.budget_step * max(days - 1, 0), self._p.budget_cap)
        peers = self.peers.members.values() if self.peers else [state.experience]
        age_s = finding.end_s - state.first_s
        return max(
            allowance, state.experience.allowance(comparison, since_s, age_s, peers, self._p)
        )

    def _begin_fault(self, key: str, chart: Chart) -> None:
        """A chart has begun to signal. That may be part of a fault that others have found."""
        state, site = self.state, self._site
        finding, seasonal = chart.latest, self.seasonal
        hour = site.hour(finding.end_s - 1)
        hours = 0
        if chart.is_of_means and finding.basis == "own" and seasonal:
            hours = hours_shifted(seasonal.residuals(hour % 24), finding)
        elif finding.feature == PEERS.name and self.peers:
            hours = hours_shifted(self.peers.residuals(state.hours, hour), finding)
        if hours:
            hour_s = finding.end_s - QUARTER_S
            while site.hour(hour_s - QUARTER_S) == hour:
                hour_s -= QUARTER_S
            since_s = hour_s - (hours - 1) * HOUR_S
            chart.since_s = since_s if chart.span_h > 1 else min(chart.since_s, since_s)
        if state.fault is None:
            state.fault = Fault(chart.since_s, key, state.readings.count if state.readings else 0)
            for each in state.charts.values():
                extend(state.fault.extent, Comparison(FEATURES[each.worst.feature], each.worst))
        state.hours.mask(site.hour(chart.since_s), site.hour(finding.end_s), int(chart.span_h))

    def _end_fault_if_over(self) -> None:
        state = self.state
        if state.fault and not any(
            chart.signals or chart.may_yet_signal(state.hours.closed_s)
            for chart in state.charts.values()
        ):
            self._end_fault(state.fault)
            if state.readings:
                state.readings.no_jump_until = state.readings.count + MEDIAN_READINGS

    def _end_fault(self, fault: Fault) -> None:
        state, day = self.state, self._site.hour(fault.since_s) // 24
        state.ended, state.fault = fault, None
        if state.muted_s < fault.since_s:
            kept = (each for each in state.fault_days if 0 < day - each <= PAST_DAYS)
            state.fault_days = [*kept, day]
