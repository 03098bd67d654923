"""When an anomaly opens, recovers or is adopted. Every transition is in this file.

Memory: the evidence; in an incident or for two weeks after an adoption, an excursion too.
"""

import numpy as np
from msgspec import Struct

from agent.detect.anomaly.evidence import Evidence, EvidenceState
from agent.detect.anomaly.excursion import Excursion, Jump
from agent.detect.anomaly.explain import explain, suspects, usual
from agent.detect.anomaly.former import Former
from agent.detect.anomaly.habits import Sighting, is_habit
from agent.detect.anomaly.signs import LEVEL, MIRROR, NEGATED, STEP, VALUE
from agent.detect.findings import Change, Pattern
from agent.model.arrays import Bools, Floats

_CONFIRM_READINGS = 3
"""A wild value that lasts for fewer is a glitch: it is neither evidence nor learned."""
_HELD_AT = 1.1
"""Smoothed signs are held this near their limits, so a large fault ends as soon as a small one."""
_RELAPSE_READINGS = 100
_SUDDEN = [VALUE, NEGATED + VALUE, STEP]


class WatchState(Struct):
    evidence: EvidenceState
    strikes: dict[int, int] = {}
    """For each channel, its wild values in a row."""
    struck_s: float = 0.0
    excursion: Excursion | None = None
    former: Former | None = None
    sightings: list[Sighting] = []
    quiet_readings: int = _RELAPSE_READINGS


class Watch:
    def __init__(self, calibration_readings: int, caution: float, state: WatchState | None) -> None:
        s = self._s = state or WatchState(EvidenceState.empty())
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

    def involves(self, column: int) -> bool:
        excursion = self._s.excursion
        return bool(excursion and (excursion.lead == column or excursion.involved[column]))

    def rearrange(self, columns: list[int]) -> None:
        """Keep these columns. Column -1 is a new field."""
        s = self._s
        self.evidence.excused = None
        channels = self.evidence.rearrange(columns)
        moved = {old: new for new, old in enumerate(channels)}
        s.strikes = {moved[old]: count for old, count in s.strikes.items() if old in moved}
        s.sightings = [
            Sighting(moved[old.channel], old.size, old.start_s)
            for old in s.sightings
            if old.channel in moved
        ]
        if s.excursion:
            s.excursion.rearrange(columns, channels)
        if s.former:
            s.former.rearrange(columns, channels)
        self._remember(s.former)

    def observe(
        self, values: list[float], whole: bool, time_s: float, clock_s: float, halted: int | None
    ) -> Change | None:
        """`whole` values have no NaN. `halted` is a column whose cycle has stopped."""
        s, evidence = self._s, self.evidence
        signs = evidence.peek(values, whole)
        if s.excursion:
            return self._go_on(s.excursion, signs, values, time_s, clock_s, halted is not None)
        if s.strikes or halted is not None or not evidence.familiar(signs):
            passed = signs > evidence.limits
            if np.count_nonzero(passed):
                evidence.notice_rounding(signs)
                passed = signs > evidence.limits
            if (s.strikes or np.count_nonzero(passed)) and self._unconfirmed(passed, time_s):
                return None
            if halted is not None or np.count_nonzero(passed):
                return self._open(signs, values, time_s, clock_s, halted)
            np.maximum(evidence.envelope.seen, signs, out=evidence.envelope.seen)
        s.quiet_readings += 1
        if evidence.keep(signs, values):
            evidence.learn(signs, time_s, clock_s, None)
            if s.former:
                self._look_back(s.former, signs, clock_s)
        return None

    def _unconfirmed(self, passed: Bools, time_s: float) -> bool:
        s, gaps = self._s, np.isnan(self.evidence.smoother.new)
        wild = np.flatnonzero(passed[_SUDDEN].any(0) & ~gaps).tolist()
        if not s.strikes:
            s.struck_s = time_s
        waiting = {channel: count for channel, count in s.strikes.items() if gaps[channel]}
        s.strikes = waiting | {channel: s.strikes.get(channel, 0) + 1 for channel in wild}
        return bool(wild) and max(s.strikes.values()) < _CONFIRM_READINGS

    def _scores(self, signs: Floats) -> Floats:
        """0 at the centre and 1 at the limit."""
        base = LEVEL * self.evidence.envelope.centre
        scores: Floats = (signs - base) / (self.evidence.limits - base)
        return scores

    def _open(
        self, signs: Floats, values: list[float], time_s: float, clock_s: float, halted: int | None
    ) -> Change:
        s, evidence = self._s, self.evidence
        scores, jump = self._scores(signs), None
        pattern: Pattern
        if halted is not None and scores.max() <= 1:
            lead, pattern = halted, "rhythm"
            blame = [usual(evidence.envelope, halted, float(signs[VALUE, halted]))]
        else:
            channels = suspects(scores)
            lead = channels[0]
            if scores[STEP, lead] > 1:
                before, after = evidence.smoother.kept[VALUE, lead], signs[VALUE, lead]
                jump = Jump.of(lead, float(before), float(after), float(scores[STEP, lead]))
            explained = [explain(evidence.envelope, c, signs, scores, jump) for c in channels]
            blame, pattern = [each for each, _ in explained], explained[0][1]
        sudden = max(s.strikes.values(), default=0) >= _CONFIRM_READINGS
        since_s = min(time_s, s.struck_s if sudden else evidence.outside_since_s(lead))
        excursion = s.excursion = Excursion.start(since_s, clock_s, lead, jump, signs)
        excursion.patience = _RELAPSE_READINGS // 2 if s.quiet_readings < _RELAPSE_READINGS else 0
        s.strikes = {}
        self._go_on(excursion, signs, values, time_s, clock_s, True)
        return Change("anomaly", "open", since_s, blame, pattern)

    def _go_on(
        self,
        excursion: Excursion,
        signs: Floats,
        values: list[float],
        time_s: float,
        clock_s: float,
        held: bool,
    ) -> Change | None:
        evidence, envelope = self.evidence, self.evidence.envelope
        scores = self._scores(signs)
        excursion.follow(values, evidence.smoother.new, scores.copy(), held)
        involved = excursion.involved
        # Other channels go on learning, or those that wander would keep the incident open.
        envelope.seen = np.maximum(envelope.seen, np.where(scores < 1, signs, -np.inf))
        envelope.reset(involved, envelope.peaks)
        if evidence.keep(self._held_at(_HELD_AT, signs, scores), values):
            evidence.learn(signs, time_s, clock_s, involved)
        if excursion.over:
            if excursion.jump and excursion.jump.stands(signs):
                return self._adopt(excursion, clock_s, move=False)
            self._judge_habit(excursion)
            return self._close(excursion, False)
        if excursion.span_is_full(clock_s):
            channels = evidence.channels(excursion.recent_rows())
            if excursion.settled(channels, envelope.margin, clock_s):
                self.adopted_rows = excursion.recent_rows()
                return self._adopt(excursion, clock_s, move=True)
        return None

    def _held_at(self, score: float, signs: Floats, scores: Floats) -> Floats:
        base = LEVEL * self.evidence.envelope.centre
        excess = np.maximum(np.maximum(scores, scores[MIRROR]) / score, 1)
        held: Floats = np.where(excess > 1, base + (signs - base) / excess, signs)
        held[VALUE] = signs[VALUE]
        return held

    def _close(self, excursion: Excursion, adopted: bool) -> Change:
        s, evidence = self._s, self.evidence
        s.excursion, s.quiet_readings = None, 0
        column = excursion.lead % evidence.width
        blame = [usual(evidence.envelope, column, float(evidence.smoother.kept[VALUE, column]))]
        state = "adopted" if adopted else "recovered"
        return Change("anomaly", state, excursion.since_s, blame, "level")

    def _adopt(self, excursion: Excursion, clock_s: float, move: bool) -> Change:
        evidence = self.evidence
        former = Former.of(excursion, evidence, clock_s)
        if move:
            channels = evidence.channels(excursion.recent_rows())
            for channel in np.flatnonzero(excursion.involved).tolist():
                values = channels[~np.isnan(channels[:, channel]), channel]
                if len(values):
                    signs = evidence.envelope.adopt(channel, values)
                    evidence.smoother.kept[:, channel] = signs[:STEP]
            evidence.recentre()
        self._remember(former if excursion.passed.any() else None)
        return self._close(excursion, True)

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
        self.evidence.set_limits()

    def _judge_habit(self, excursion: Excursion) -> None:
        envelope = self.evidence.envelope
        sighting, abrupt = excursion.sighting(float(envelope.centre[excursion.lead]))
        if is_habit(self._s.sightings, sighting, abrupt, excursion.readings):
            envelope.reset(excursion.involved, np.maximum(envelope.peaks, excursion.peaks))
            self.evidence.set_margins()
