"""Turns readings into signs and limits, and lets the relation and the envelope learn.

Memory: theirs, and up to 200 values of each channel that is not calibrated yet.
"""

from array import array

import numpy as np
from msgspec import Struct

from agent.detect.anomaly.envelope import Envelope
from agent.detect.anomaly.jump import Jump
from agent.detect.anomaly.relation import Relation
from agent.detect.anomaly.signs import LEVEL, NEGATED, STEP, VALUE, advance
from agent.detect.cleaning import without_spikes
from agent.detect.mahalanobis.moments import rearrange
from agent.model.arrays import Bools, Floats

_SAMPLE_EVERY = 23
"""Readings. A prime, so that it does not keep step with a cycle."""
_RELATION_EVERY = 5
_RELATION_ROWS = 32
_LEAST_EPOCH_READINGS = 45
_EPOCHS_IN_AGE = 10
_LONGEST_EPOCH_S = 18 * 3600
_STALE_READINGS = 30
_ENOUGH_VALUES = 200


class Block(Struct):
    """Some readings, and the signs after each."""

    rows: Floats
    channels: Floats
    gaps: Bools | None
    signs: Floats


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
    centre: Floats
    """The envelope's, when the margins were set."""
    early: dict[int, list[float]] = {}
    """The values so far of the channels that are not calibrated."""
    readings: int = 0
    unsampled: int = 0
    sampled_s: float = 0.0
    epoch_readings: int = 0
    epoch_s: float = 0.0

    @classmethod
    def empty(cls) -> "EvidenceState":
        none = np.empty(0)
        smoothed, rows = np.empty((NEGATED, 0)), np.empty((0, 0))
        return cls(Relation.empty(), Envelope.empty(), smoothed, rows, none, none, none, none)


class Evidence:
    """Times here are on the device's own clock, which leaves out outages."""

    def __init__(self, calibration_readings: int, caution: float, state: EvidenceState) -> None:
        self._enough = min(calibration_readings * 3 // 4, _ENOUGH_VALUES)
        self._caution = caution
        self.excused: Floats | None = None
        """Limits that apply wherever they are wider than the envelope's."""
        self.jumped: Jump | None = None
        """The limits of its channel make room for it."""
        self._restore(state)

    def state(self) -> EvidenceState:
        self._s.rows = np.array(self._rows).reshape(-1, max(self.width, 1))[:, : self.width]
        return self._s

    def _restore(self, state: EvidenceState) -> None:
        self._s, self.envelope, self.relation = state, state.envelope, state.relation
        self.width = len(state.relation.bias)
        self._rows = array("d", state.rows.tobytes())
        self._gappy = bool(state.early or state.missed.any())
        self._matrix, self._offset = state.relation.as_affine()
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
        s.centre = rearrange(s.centre, channels, 0)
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
        self._matrix, self._offset = self.relation.as_affine()
        self.set_margins()

    def channels(self, rows: Floats, whole: bool = False) -> Floats:
        """`whole` rows have no NaN."""
        if whole and not self._s.early:
            channels: Floats = rows.dot(self._matrix)
            channels += self._offset
            return channels
        return np.concatenate((rows, self.relation.remainders(rows)), 1)

    def peek(self, rows: Floats, whole: bool) -> Block:
        """What the signs would be with these readings. A field is in all of them or in none."""
        s = self._s
        channels = self.channels(rows, whole)
        if whole and not self._gappy:
            return Block(rows, channels, None, advance(s.smoothed, channels))
        gaps, new = np.isnan(channels[0]), channels[0]
        stale = s.missed > _STALE_READINGS
        if np.count_nonzero(stale):
            # A channel may have gone anywhere within its limits while nobody looked.
            step = new - s.smoothed[VALUE]
            moved = stale & (np.abs(step) > self.envelope.peaks[STEP])
            moved &= (new < self.limits[VALUE]) & (-new < self.limits[NEGATED])
            self.shift(np.where(moved, step, 0))
        return Block(rows, channels, gaps, advance(s.smoothed, channels, gaps))

    def shift(self, steps: Floats) -> None:
        """Move the channels' levels, as if they had been there all along."""
        self._s.smoothed = self._s.smoothed + LEVEL[:NEGATED] * steps

    def keep(self, block: Block, last: Floats) -> bool:
        """Returns whether it is time to `learn`."""
        s, count = self._s, len(block.rows)
        s.smoothed = last
        if block.gaps is not None:
            self._note_gaps(block.channels, block.gaps)
        if (first := -s.readings % _RELATION_EVERY) < count:
            self._rows.frombytes(block.rows[first::_RELATION_EVERY].tobytes())
        s.readings += count
        s.unsampled += count
        return s.unsampled >= _SAMPLE_EVERY

    def learn(self, peaks: Floats, time_s: float, clock_s: float, paused: Bools | None) -> None:
        """In an incident, the relation and the `paused` channels learn nothing."""
        s, envelope = self._s, self.envelope
        readings = (s.unsampled - s.absent) * (envelope.readings > 0)
        s.absent.fill(0)
        if paused is None:
            outside = np.logical_or.reduce(peaks > envelope.peaks)
            s.outside_s = np.where(outside, np.minimum(s.outside_s, time_s), np.inf)
        else:
            readings[paused] = 0
            s.outside_s.fill(np.inf)
            del self._rows[:]
        envelope.sample(s.smoothed, readings, clock_s - s.sampled_s)
        if len(self._rows) >= _RELATION_ROWS * self.width:
            self.relation.learn(np.array(self._rows).reshape(-1, self.width))
            del self._rows[:]
        s.epoch_readings += s.unsampled
        s.sampled_s, s.unsampled = clock_s, 0
        span_s = clock_s - s.epoch_s
        if s.epoch_readings >= _LEAST_EPOCH_READINGS and (
            s.epoch_readings * _EPOCHS_IN_AGE >= s.readings or span_s >= _LONGEST_EPOCH_S
        ):
            envelope.end_epoch(s.epoch_readings, span_s)
            s.epoch_readings, s.epoch_s = 0, clock_s
            self.relation.refit()
            self._matrix, self._offset = self.relation.as_affine()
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

    @property
    def smoothed(self) -> Floats:
        """The last signs."""
        return self._s.smoothed

    def outside_since_s(self, channel: int) -> float:
        return float(self._s.outside_s[channel])

    def set_margins(self) -> None:
        self.envelope.set_margins(self.relation.resolution(), self.relation.looseness())
        self._s.centre = self.envelope.centre
        self.set_limits()

    def set_limits(self) -> None:
        limits = self.envelope.peaks + self._caution * self.envelope.margin
        if self.jumped:
            limits[:, self.jumped.channel] += np.maximum(LEVEL[:, 0] * self.jumped.size, 0)
        if self.excused is not None:
            limits = np.maximum(limits, self.excused)
        self.limits: Floats = np.where(self.relation.judged(), limits, np.inf)
        self.base: Floats = LEVEL * self._s.centre

    def scores(self, peaks: Floats) -> Floats:
        """0 at the centre, and 1 at the limit."""
        scores: Floats = (peaks - self.base) / np.maximum(self.limits - self.base, 1e-200)
        return scores

    def _note_gaps(self, channels: Floats, gaps: Bools) -> None:
        s = self._s
        s.missed = (s.missed + len(channels)) * gaps
        s.absent += len(channels) * gaps
        for channel in list(s.early):
            if not gaps[channel]:
                s.early[channel] += channels[:, channel].tolist()
                if self._ripen(channel, 0):
                    self.set_margins()
        self._gappy = bool(s.early or np.count_nonzero(gaps))

    def _ripen(self, channel: int, age_s: float) -> bool:
        if len(self._s.early[channel]) < self._enough:
            return False
        signs = self.envelope.calibrate(channel, np.array(self._s.early.pop(channel)), age_s)
        self._s.smoothed[:, channel] = signs
        return True
