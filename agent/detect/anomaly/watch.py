"""When an anomaly opens, recovers or is adopted. Every transition is in this file.

Memory: the evidence; in an incident or for two weeks after an adoption, an excursion too.
"""

from typing import Literal

import numpy as np
from msgspec import Struct

from agent.detect.anomaly.evidence import Block, Evidence, EvidenceState
from agent.detect.anomaly.excursion import Excursion
from agent.detect.anomaly.explain import diagnose, usual
from agent.detect.anomaly.former import Former
from agent.detect.anomaly.habits import Sighting, is_habit
from agent.detect.anomaly.jump import Jump
from agent.detect.anomaly.signs import BLOCK, NEGATED, SLOW, STEP, VALUE, held_near, highest
from agent.detect.anomaly.strikes import Strikes
from agent.detect.findings import Change
from agent.model.arrays import Floats

_CALM = 0.9
"""A sign that passed its limit is calm again below this share of the way to it."""
_HELD_AT = 1.05
_PACE, _PACE_NEAR_AN_END = 30, 12
_RELAPSE_READINGS = 100
_PATIENCE_READINGS = 40
"""An incident that follows another so soon must be calm for this much longer."""
_OWED_READINGS = 2000
_DRIFT_READINGS = 80
_SLIGHT = 2.5
_SUDDEN = [VALUE, NEGATED + VALUE, STEP]


class WatchState(Struct):
    evidence: EvidenceState
    strikes: Strikes
    excursion: Excursion | None = None
    former: Former | None = None
    owed: Jump | None = None
    """The last incident's jump, if it may yet be undone. That would be no new fault."""
    repaid: bool = False
    """Whether one was undone since. If that was a new fault after all, the next is not excused."""
    sightings: list[Sighting] = []
    quiet_readings: int = _RELAPSE_READINGS


class Watch:
    def __init__(self, calibration_readings: int, caution: float, state: WatchState | None) -> None:
        s = self._s = state or WatchState(EvidenceState.empty(), Strikes())
        self.evidence = Evidence(calibration_readings, caution, s.evidence)
        self.adopted_rows: Floats | None = None
        """The readings of the new normal, from an adoption until the caller takes them."""
        self._remember(s.former)

    def state(self) -> WatchState:
        self._s.evidence = self.evidence.state()
        return self._s

    @property
    def is_open(self) -> bool:
        return self._s.excursion is not None

    @property
    def pace(self) -> int:
        """How many readings, or seconds, the next block may take."""
        excursion = self._s.excursion
        if excursion is None:
            return _PACE
        least = _PACE_NEAR_AN_END if excursion.ending else _PACE
        return min(max(least, excursion.readings // 25), BLOCK)

    def involves(self, column: int) -> bool:
        excursion = self._s.excursion
        return bool(excursion and (excursion.lead == column or excursion.involved[column]))

    def within(self, column: int, value: float) -> bool:
        """Whether a value is inside a field's limits, and was not reached by a jump."""
        limits = self.evidence.limits[:, column]
        jumped = abs(value - self.evidence.smoothed[VALUE, column]) > limits[STEP]
        return bool(-limits[NEGATED] <= value <= limits[VALUE] and not jumped)

    def rearrange(self, columns: list[int]) -> None:
        """Keep these columns. Column -1 is a new field."""
        s = self._s
        self.evidence.excused = self.evidence.jumped = None
        channels = self.evidence.rearrange(columns)
        moved = {old: new for new, old in enumerate(channels)}
        s.strikes.counts = {moved[old]: n for old, n in s.strikes.counts.items() if old in moved}
        s.sightings = [
            Sighting(moved[old.channel], old.size, old.start_s)
            for old in s.sightings
            if old.channel in moved
        ]
        s.owed = None
        if s.excursion:
            s.excursion.rearrange(columns, channels)
        if s.former:
            s.former.rearrange(columns, channels)
        self._remember(s.former)

    def observe(
        self, rows: Floats, whole: bool, times: list[float], clock_s: float, halted: int | None
    ) -> list[Change]:
        """A field is in all `rows` or in none. `halted` is a column whose cycle has stopped."""
        s, evidence = self._s, self.evidence
        block = evidence.peek(rows, whole)
        peaks, time_s = highest(block.signs), times[-1]
        if s.excursion:
            passed = s.excursion.glitches(peaks, evidence.limits)
        else:
            passed = peaks > evidence.limits
        opens = halted is not None and not s.excursion
        if s.strikes.counts or opens or np.count_nonzero(passed):
            if len(rows) > 1:
                return self._halve(rows, whole, times, clock_s, halted)
            if not s.excursion:
                evidence.notice_rounding(peaks)
                passed = peaks > evidence.limits
                opens, passed = opens or bool(passed.any()), np.logical_or.reduce(passed[_SUDDEN])
            if s.strikes.hold_back(passed, block.gaps, time_s):
                return []
            if opens and self._settles_a_jump(block):
                return self.observe(rows, whole, times, clock_s, halted)
            if opens:
                return [self._open(block, peaks, time_s, clock_s, halted)]
        if s.excursion:
            return self._go_on(s.excursion, block, peaks, time_s, clock_s, halted is not None)
        np.maximum(evidence.envelope.seen, peaks, out=evidence.envelope.seen)
        s.quiet_readings += len(rows)
        if evidence.keep(block, block.signs[-1].copy()):
            evidence.learn(peaks, time_s, clock_s, None)
            if s.former:
                self._look_back(s.former, peaks, clock_s)
            if s.owed and s.quiet_readings > _OWED_READINGS:
                s.owed = None
                self._remember(s.former)
        return []

    def _halve(
        self, rows: Floats, whole: bool, times: list[float], clock_s: float, halted: int | None
    ) -> list[Change]:
        """Halves the block until the readings that pass a limit stand alone."""
        half = len(rows) // 2
        changes = self.observe(rows[:half], whole, times[:half], clock_s, halted)
        return changes + self.observe(rows[half:], whole, times[half:], clock_s, halted)

    def _settles_a_jump(self, block: Block) -> bool:
        s = self._s
        steps = block.signs[0, VALUE] - self.evidence.smoothed[VALUE]
        if not (s.owed and s.owed.is_undone_by(steps)):
            return False
        s.owed, s.repaid = None, True
        self._remember(s.former)
        self.evidence.shift(np.where(np.abs(steps) > self.evidence.envelope.peaks[STEP], steps, 0))
        return True

    def _open(
        self, block: Block, signs: Floats, time_s: float, clock_s: float, halted: int | None
    ) -> Change:
        s, evidence = self._s, self.evidence
        lead, jump, blame, pattern = diagnose(evidence, signs, halted)
        since_s = s.strikes.since_s if s.strikes.confirmed else evidence.outside_since_s(lead)
        since_s = min(since_s, time_s)
        excursion = s.excursion = Excursion.start(since_s, clock_s, lead, jump, signs)
        if pattern == "drift":  # It hovers about its limit at first.
            excursion.least_readings = _DRIFT_READINGS
        if s.quiet_readings < _RELAPSE_READINGS:
            excursion.patience = _PATIENCE_READINGS
        s.strikes = Strikes()
        self._go_on(excursion, block, signs, time_s, clock_s, True)
        return Change("anomaly", "open", since_s, blame, pattern)

    def _go_on(
        self,
        excursion: Excursion,
        block: Block,
        peaks: Floats,
        time_s: float,
        clock_s: float,
        held: bool,
    ) -> list[Change]:
        evidence, envelope = self.evidence, self.evidence.envelope
        reach = evidence.limits - evidence.base
        scores = evidence.scores(peaks)
        excursion.follow(block, scores.copy(), evidence.base + _CALM * reach, held)
        involved = excursion.involved
        # Other channels go on learning, or those that wander would keep the incident open.
        np.maximum(envelope.seen, peaks, out=envelope.seen, where=scores < 1)
        envelope.forget_lately(involved)
        last = block.signs[-1]
        limits = evidence.limits
        far = (last[:SLOW] > limits[:SLOW]) | (last[:SLOW] < -limits[NEGATED : NEGATED + SLOW])
        excursion.ending = not np.count_nonzero(far)
        if evidence.keep(block, held_near(last, evidence.base + _HELD_AT * reach)):
            evidence.learn(peaks, time_s, clock_s, involved)
        if excursion.over:
            if excursion.jump and excursion.jump.stands:
                return [self._close(excursion, "adopted")]
            self._judge_habit(excursion)
            return [self._close(excursion, "recovered")]
        if excursion.span_is_full(clock_s):
            channels = evidence.channels(excursion.recent_rows())
            if excursion.settled(channels, envelope.margin, clock_s):
                return [self._adopt(excursion, channels, clock_s)]
        return []

    def _close(self, excursion: Excursion, state: Literal["recovered", "adopted"]) -> Change:
        s, evidence = self._s, self.evidence
        s.excursion, s.quiet_readings = None, 0
        jump = excursion.jump
        s.owed = jump if jump and jump.stands and not (s.repaid or excursion.spans) else None
        s.repaid = False
        self._remember(s.former)
        column = excursion.lead % evidence.width
        blame = [usual(evidence.envelope, column, float(evidence.smoothed[VALUE, column]))]
        return Change("anomaly", state, excursion.since_s, blame, "level")

    def _adopt(self, excursion: Excursion, channels: Floats, clock_s: float) -> Change:
        evidence, self.adopted_rows = self.evidence, excursion.recent_rows()
        former = Former.of(excursion, evidence, clock_s)
        for channel in np.flatnonzero(excursion.involved).tolist():
            values = channels[~np.isnan(channels[:, channel]), channel]
            if len(values):
                evidence.smoothed[:, channel] = evidence.envelope.adopt(channel, values)
        evidence.recentre()
        self._remember(former if excursion.passed.any() else None)
        return self._close(excursion, "adopted")

    def _look_back(self, former: Former, signs: Floats, clock_s: float) -> None:
        if former.expired(clock_s):
            self._remember(None)
        elif former.is_back(signs):
            former.restore(self.evidence)
            self._remember(None)
            self._judge_habit(former.excursion)

    def _remember(self, former: Former | None) -> None:
        self._s.former = former
        self.evidence.excused = former.excused if former else None
        self.evidence.jumped = self._s.owed
        self.evidence.set_limits()

    def _judge_habit(self, excursion: Excursion) -> None:
        envelope = self.evidence.envelope
        sighting, abrupt = excursion.sighting(float(envelope.centre[excursion.lead]))
        # What stayed near a limit says more about the limit than about the machine.
        base, slow = self.evidence.base, ([SLOW, NEGATED + SLOW], excursion.lead)
        near = excursion.peaks - base < _SLIGHT * (self.evidence.limits - base)
        slight = not excursion.jump and bool(near[slow].all())
        slight = slight and excursion.readings >= _DRIFT_READINGS
        habit = is_habit(self._s.sightings, sighting, abrupt and not slight, excursion.readings)
        if habit or (slight and excursion.spans > 1):
            envelope.reset(excursion.involved, np.maximum(envelope.peaks, excursion.peaks))
            self.evidence.set_margins()
