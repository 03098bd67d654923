"""Puts readings through the relation, the smoother and the envelope, and lets these learn.

Memory: theirs, and up to 200 values of each channel that is not calibrated yet.
"""

import math
from array import array

import numpy as np
from msgspec import Struct

from agent.detect.anomaly.envelope import Envelope
from agent.detect.anomaly.relation import Relation
from agent.detect.anomaly.signs import LEVEL, NEGATED, ROWS, STEP, VALUE, Smoother
from agent.detect.moments import rearrange
from agent.detect.quirks import without_spikes
from agent.model.arrays import Bools, Floats

_SAMPLE_EVERY = 13
"""Readings. A prime, so that it does not keep step with a cycle."""
_RELATION_ROWS = 32
_LEAST_EPOCH_READINGS = 50
_EPOCHS_IN_AGE = 10
_LONGEST_EPOCH_S = 12 * 3600
_STALE_READINGS = 30
_ENOUGH_VALUES = 200


class EvidenceState(Struct):
    relation: Relation
    envelope: Envelope
    smoothed: Floats
    rows: Floats
    """Sampled readings that the relation has yet to learn."""
    missed: Floats
    """For each channel, the readings in a row that it was missing from."""
    absent: Floats
    """For each channel, the readings since the last sample that it was missing from."""
    outside_s: Floats
    """For each channel, since when it has been beyond its peaks; infinite if it is not."""
    early: dict[int, list[float]] = {}
    """The values so far of the channels that are not calibrated."""
    readings: int = 0
    sampled_s: float = 0.0
    epoch_readings: int = 0
    epoch_s: float = 0.0

    @classmethod
    def empty(cls) -> "EvidenceState":
        none = np.empty(0)
        smoothed, rows = np.empty((STEP, 0)), np.empty((0, 0))
        return cls(Relation.empty(), Envelope.empty(), smoothed, rows, none, none, none)


class Evidence:
    """Times here are on the device's own clock, which leaves out outages."""

    def __init__(self, calibration_readings: int, caution: float, state: EvidenceState) -> None:
        self._enough = min(calibration_readings * 3 // 4, _ENOUGH_VALUES)
        self._caution = caution
        self.excused: Floats | None = None
        """Limits that apply wherever they are wider than the envelope's."""
        self._restore(state)

    def state(self) -> EvidenceState:
        self._s.smoothed = self.smoother.kept
        self._s.rows = np.array(self._rows).reshape(-1, max(self.width, 1))[:, : self.width]
        return self._s

    def _restore(self, state: EvidenceState) -> None:
        self._s, self.envelope, self.relation = state, state.envelope, state.relation
        self.width = len(state.relation.bias)
        self.smoother = Smoother(state.smoothed)
        self._rows = array("d", state.rows.tobytes())
        self._gappy = bool(state.early or state.missed.any())
        self._all_within = bytes(ROWS * 2 * self.width)
        self._matrix = state.relation.matrix()
        self.set_limits()

    def rearrange(self, columns: list[int]) -> list[int]:
        """Keep these columns, of which -1 is new. Returns the same for the channels."""
        s, width = self.state(), self.width
        orphans = s.relation.leaning_on(~np.isin(np.arange(width), columns))
        channels = columns + [-1 if c < 0 or orphans[c] else c + width for c in columns]
        s.relation, s.envelope = s.relation.rearranged(columns), s.envelope.rearranged(channels)
        s.smoothed = rearrange(s.smoothed, channels, 0)
        s.rows = rearrange(s.rows, columns, np.nan)
        s.missed, s.absent = rearrange(s.missed, channels, 0), rearrange(s.absent, channels, 0)
        s.outside_s = rearrange(s.outside_s, channels, np.inf)
        s.early = {
            new: s.early.get(old, [])
            for new, old in enumerate(channels)
            if old < 0 or old in s.early
        }
        if len(columns) < width:
            s.relation.refit()
        self._restore(s)
        return channels

    def calibrate(self, rows: Floats, clock_s: float) -> None:
        s = self._s
        rows = rows.copy()
        for values in rows.T:
            values[~np.isnan(values)] = without_spikes(values[~np.isnan(values)], np.nan)
        channels = np.hstack((rows, self.relation.calibrate(rows)))
        s.readings, s.sampled_s, s.epoch_s = len(rows), clock_s, clock_s
        for channel, values in enumerate(channels.T):
            s.early[channel] = values[~np.isnan(values)].tolist()
            self._ripen(channel, clock_s)
        self._gappy = bool(s.early)
        self._matrix = self.relation.matrix()
        self.set_margins()

    def peek(self, values: list[float], whole: bool) -> Floats:
        """The signs if this reading were kept. It is `whole` if it has no NaN."""
        smoother = self.smoother
        if whole and not self._gappy:
            self._matrix.dot([*values, 1.0], smoother.new)
            return smoother.peek()
        self._gappy = True
        smoother.new[:] = self.channels(np.array(values))
        stale = self._s.missed > _STALE_READINGS
        if np.count_nonzero(stale):
            # A channel may have gone anywhere within its limits while nobody looked.
            new, step = smoother.new, smoother.new - smoother.kept[VALUE]
            moved = stale & (np.abs(step) > self.envelope.peaks[STEP])
            moved &= (new < self.limits[VALUE]) & (-new < self.limits[NEGATED])
            smoother.kept += LEVEL[:STEP] * np.where(moved, step, 0)
        return smoother.peek_with_gaps()

    def channels(self, rows: Floats) -> Floats:
        return np.concatenate((rows, self.relation.remainders(rows)), -1)

    def familiar(self, signs: Floats) -> bool:
        """Whether no sign is higher than it has been. Most readings need no more than this."""
        return (signs > self.envelope.seen).tobytes() == self._all_within

    def keep(self, signs: Floats, values: list[float]) -> bool:
        """Returns whether it is time to `learn`."""
        s = self._s
        self.smoother.keep(signs)
        if self._gappy:
            self._note_gaps()
        s.readings += 1
        if not s.readings % 3:
            self._rows.fromlist(values)
        return not s.readings % _SAMPLE_EVERY

    def learn(self, signs: Floats, time_s: float, clock_s: float, paused: Bools | None) -> None:
        """In an incident, the relation and the `paused` channels stand."""
        s, envelope = self._s, self.envelope
        readings = (_SAMPLE_EVERY - s.absent).clip(0) * (envelope.readings > 0)
        s.absent.fill(0)
        if paused is not None:
            readings[paused] = 0
            del self._rows[:]
        envelope.sample(signs, readings, clock_s - s.sampled_s)
        s.sampled_s = clock_s
        outside = (signs > envelope.peaks).any(0)
        s.outside_s = np.where(outside, np.minimum(s.outside_s, time_s), np.inf)
        if len(self._rows) >= _RELATION_ROWS * self.width:
            self.relation.learn(np.array(self._rows).reshape(-1, self.width))
            del self._rows[:]
        s.epoch_readings += _SAMPLE_EVERY
        span_s = clock_s - s.epoch_s
        if s.epoch_readings >= _LEAST_EPOCH_READINGS and (
            s.epoch_readings * _EPOCHS_IN_AGE >= s.readings or span_s >= _LONGEST_EPOCH_S
        ):
            envelope.end_epoch(s.epoch_readings, span_s)
            s.epoch_readings, s.epoch_s = 0, clock_s
            self.relation.refit()
            self._matrix = self.relation.matrix()
            self.set_margins()

    def interrupt(self) -> None:
        """Readings were missed or left out."""
        self._s.missed += _STALE_READINGS + 1
        self._gappy = True

    def recentre(self) -> None:
        """After a change of level, which the relation must not mistake for a correlation."""
        ready = self.envelope.readings[: self.width] > 0
        moments = self.relation.moments
        moments.mean = np.where(ready, self.envelope.centre[: self.width], moments.mean)
        del self._rows[:]
        self.set_margins()

    def notice_rounding(self, signs: Floats) -> None:
        """A field that never moved shows its resolution with its first step."""
        finest, step = self.relation.finest, signs[STEP, : self.width]
        first = (step > 0) & (step < finest) & (self.envelope.peaks[STEP, : self.width] == 0)
        if np.count_nonzero(first):
            self.relation.finest = np.where(first, step, finest)
            self.set_margins()

    def outside_since_s(self, channel: int) -> float:
        return float(self._s.outside_s[channel])

    def set_margins(self) -> None:
        self.envelope.set_margins(self.relation.resolution())
        self.set_limits()

    def set_limits(self) -> None:
        limits = self.envelope.peaks + self._caution * self.envelope.margin
        if self.excused is not None:
            limits = np.maximum(limits, self.excused)
        self.limits: Floats = np.where(self.relation.judged(), limits, np.inf)

    def _note_gaps(self) -> None:
        s, new = self._s, self.smoother.new
        gaps = np.isnan(new)
        s.missed = (s.missed + 1) * gaps
        s.absent += gaps
        for channel in list(s.early):
            if not math.isnan(value := float(new[channel])):
                s.early[channel].append(value)
                if self._ripen(channel, 0):
                    self.set_margins()
        self._gappy = bool(s.early or np.count_nonzero(gaps))

    def _ripen(self, channel: int, age_s: float) -> bool:
        if len(self._s.early[channel]) < self._enough:
            return False
        signs = self.envelope.calibrate(channel, np.array(self._s.early.pop(channel)), age_s)
        self.smoother.kept[:, channel] = signs[:STEP]
        return True
