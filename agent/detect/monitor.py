"""One device's readings in; distances, and changes to its incidents, out.

Memory: that of its parts, and `calibration_readings` rows while it calibrates.
"""

import math
from array import array
from collections.abc import Sequence

import numpy as np
from msgspec import Struct

from agent.detect.anomaly.explain import usual
from agent.detect.anomaly.watch import Watch, WatchState
from agent.detect.findings import Blame, Change, Sensitivity, Verdict
from agent.detect.mahalanobis import Mahalanobis, MahalanobisState
from agent.detect.moments import rearrange
from agent.detect.motion import Motion
from agent.detect.quirks import LARGEST, tame
from agent.model.arrays import Floats

__all__ = ["Blame", "Change", "Monitor", "MonitorState", "Verdict"]

_CAUTION = {"low": 1.6, "normal": 1.0, "high": 0.65}
"""Multiplies every margin."""
_OUTAGE_GAPS = 20
_HEIGHTS_EVERY = 128
_CALIBRATING = Verdict(None, None, False, ())


class Clock(Struct):
    """Counts the time that readings cover, without outages or jumps of the wall clock."""

    time_s: float = math.nan
    gap_s: float = 0.0
    clock_s: float = 0.0

    def advance(self, time_s: float) -> bool:
        """Returns whether there was an outage."""
        gap_s, self.time_s = time_s - self.time_s, time_s
        if not gap_s > 0:
            return False
        longest_s = max(_OUTAGE_GAPS * self.gap_s, 60) if self.gap_s else gap_s
        outage = gap_s > longest_s
        if outage:
            gap_s = longest_s
        self.gap_s += 0.05 * (gap_s - self.gap_s) if self.gap_s else gap_s
        self.clock_s += gap_s
        return outage


class MonitorState(Struct):
    model: MahalanobisState
    watch: WatchState
    motion: Motion
    clock: Clock
    rows: Floats | None
    """The readings so far, while it calibrates."""


class Monitor:
    """A reading is a list with NaN for the fields that it lacks. The list may grow."""

    def __init__(
        self,
        *,
        calibration_readings: int,
        confidence: float,
        adapt: bool,
        sensitivity: Sensitivity,
        state: MonitorState | None = None,
    ) -> None:
        self._caution = _CAUTION[sensitivity]
        self._model = Mahalanobis(
            calibration_readings=calibration_readings,
            confidence=confidence,
            adapt=adapt,
            state=state.model if state else None,
        )
        self._watch = Watch(calibration_readings, self._caution, state.watch if state else None)
        self._motion = state.motion if state else Motion()
        self._clock = state.clock if state else Clock()
        self._width = len(self._motion.repeats)
        rows = state.rows if state else np.empty(0)
        self._rows = None if rows is None else array("d", rows.tobytes())

    def state(self) -> MonitorState:
        rows = None if self._rows is None else self._early_rows()
        return MonitorState(
            self._model.state(), self._watch.state(), self._motion, self._clock, rows
        )

    @property
    def progress(self) -> float:
        """Of calibration, from 0 to 1."""
        return self._model.progress

    def observe(self, values: list[float], time_s: float, *, learn: bool = True) -> Verdict:
        """Without `learn`, a reading gets its distance, but teaches nothing and opens nothing."""
        if len(values) > self._width:
            self._rearrange([*range(self._width), *[-1] * (len(values) - self._width)])
        whole = math.hypot(*values) < LARGEST
        if not whole:
            values = tame(values)
            if all(map(math.isnan, values)):
                return _CALIBRATING
        model, watch = self._model, self._watch
        distance = model.observe(values, learn and not watch.is_open)
        changes: Sequence[Change] = ()
        if self._clock.advance(time_s) or not learn:
            watch.evidence.interrupt()
        if learn and self._rows is None:
            changes = self._judge(values, whole, time_s)
        elif learn:
            self._calibrate(values, time_s)
        if distance is None:
            return Verdict(None, None, False, changes)
        return Verdict(distance, model.threshold, distance > model.threshold, changes)

    def blame(self) -> list[Blame]:
        """The fields most to blame for the last reading's distance."""
        return self._model.blame()

    def bands(self) -> list[tuple[float, float] | None]:
        """Each field's usual range, once it is known."""
        envelope = self._watch.evidence.envelope
        return [envelope.band(c) if envelope.readings[c] else None for c in range(self._width)]

    def drop(self, column: int) -> None:
        if column < self._width:
            self._rearrange([kept for kept in range(self._width) if kept != column])

    def _rearrange(self, columns: list[int]) -> None:
        if self._rows is not None:
            self._rows = array("d", rearrange(self._early_rows(), columns, np.nan).tobytes())
        self._model.rearrange(columns)
        self._watch.rearrange(columns)
        self._motion.rearrange(columns)
        self._width = len(columns)

    def _early_rows(self) -> Floats:
        rows = np.array(self._rows)
        return rows.reshape(len(rows) // max(self._width, 1), self._width)

    def _calibrate(self, values: list[float], time_s: float) -> None:
        assert self._rows is not None
        self._rows.fromlist(values)
        if self._model.progress < 1:
            return
        rows, self._rows = self._early_rows(), None
        self._watch.evidence.calibrate(rows, self._clock.clock_s)
        self._set_heights()
        gap_s = self._clock.clock_s / max(len(rows), 1)
        for age, row in zip(range(len(rows) - 1, -1, -1), rows.tolist(), strict=True):
            self._motion.follow(row, time_s - age * gap_s, self._caution)

    def _set_heights(self) -> None:
        self._motion.set_heights(self._watch.evidence.envelope.typical[1, : self._width].tolist())

    def _judge(self, values: list[float], whole: bool, time_s: float) -> Sequence[Change]:
        motion, watch = self._motion, self._watch
        repeating, freed, halted = motion.follow(values, time_s, self._caution)
        changes = [self._stuck(column, False) for column in freed] if freed else []
        for column in repeating:
            # One fault is one incident: a frozen value is either an anomaly or stuck.
            if not watch.involves(column):
                values, whole = [*values[:column], math.nan, *values[column + 1 :]], False
                repeats = motion.repeats[column]
                if not repeats.stuck and repeats.is_stuck(time_s, self._caution):
                    repeats.stuck = True
                    changes.append(self._stuck(column, True))
        if change := watch.observe(values, whole, time_s, self._clock.clock_s, halted):
            changes.append(change)
            if watch.adopted_rows is not None:
                self._model.adopt(watch.adopted_rows)
                watch.adopted_rows = None
                motion.forget_halted()
        if not motion.readings % _HEIGHTS_EVERY:
            self._set_heights()
        return changes

    def _stuck(self, column: int, opens: bool) -> Change:
        repeats = self._motion.repeats[column]
        blame = [usual(self._watch.evidence.envelope, column, repeats.value)]
        return Change("stuck", "open" if opens else "recovered", repeats.since_s, blame, "level")
