"""Blocks of one device's readings in; changes to its `anomaly` and `stuck` incidents out.

Memory: that of the watch and the motion.
"""

import math
from typing import Literal

import numpy as np
from msgspec import Struct

from agent.detect.anomaly.explain import usual
from agent.detect.anomaly.signs import NEGATED, VALUE
from agent.detect.anomaly.watch import Watch, WatchState
from agent.detect.findings import Change, Sensitivity
from agent.detect.motion import Motion
from agent.model.arrays import Floats

_CAUTION = {"low": 1.6, "normal": 1.0, "high": 0.65}
"""Multiplies every margin."""
_OUTAGE_GAPS = 20
_FIT_EVERY = 256


class Clock(Struct):
    """Counts the time that readings cover, without outages or jumps of the wall clock."""

    time_s: float = math.nan
    gap_s: float = 0.0
    clock_s: float = 0.0

    def advance(self, times: list[float]) -> bool:
        """Returns whether there was an outage before these readings."""
        gap_s, self.time_s = (times[-1] - self.time_s) / len(times), times[-1]
        if not gap_s > 0:
            return False
        longest_s = max(_OUTAGE_GAPS * self.gap_s, 60) if self.gap_s else gap_s
        usual_s = min(gap_s, longest_s)
        self.gap_s += 0.05 * (usual_s - self.gap_s) if self.gap_s else usual_s
        self.clock_s += usual_s * len(times)
        return gap_s > longest_s


class IncidentsState(Struct):
    watch: WatchState
    motion: Motion
    clock: Clock


class Incidents:
    def __init__(
        self, calibration_readings: int, sensitivity: Sensitivity, state: IncidentsState | None
    ) -> None:
        self._caution = _CAUTION[sensitivity]
        self.watch = Watch(calibration_readings, self._caution, state.watch if state else None)
        self._motion = state.motion if state else Motion()
        self._clock = state.clock if state else Clock()

    def state(self) -> IncidentsState:
        return IncidentsState(self.watch.state(), self._motion, self._clock)

    def rearrange(self, columns: list[int]) -> None:
        self.watch.rearrange(columns)
        self._motion.rearrange(columns)

    def wait(self, time_s: float) -> None:
        """Note the time of a reading of the calibration."""
        self._clock.advance([time_s])

    def calibrate(self, rows: Floats) -> None:
        clock = self._clock
        self.watch.evidence.calibrate(rows, clock.clock_s)
        self._fit_motion()
        times = np.linspace(clock.time_s - clock.clock_s, clock.time_s, len(rows)).tolist()
        for row, time_s in zip(rows[:, :, None].tolist(), times, strict=True):
            self._motion.follow(row, [time_s], self._caution)

    def judge(self, rows: Floats, whole: bool, times: list[float]) -> list[Change]:
        """A field is in all `rows` or in none; `whole` rows have every field."""
        motion, watch = self._motion, self.watch
        if self._clock.advance(times):
            watch.evidence.interrupt()
        stuck = [(column, r.since_s) for column, r in enumerate(motion.repeats) if r.stuck]
        repeating, halted = motion.follow(rows.T.tolist(), times, self._caution)
        changes = [
            self._stuck(column, "recovered", since_s)
            for column, since_s in stuck
            if not motion.repeats[column].stuck
        ]
        for column in repeating:
            repeats = motion.repeats[column]
            # One fault is one incident: a frozen value is either an anomaly or stuck.
            if watch.involves(column) or not (repeats.stuck or watch.within(column, repeats.value)):
                continue
            rows[:, column], whole = np.nan, False
            if not repeats.stuck and repeats.is_stuck(times[-1], self._caution):
                repeats.stuck = True
                changes.append(self._stuck(column, "open", repeats.since_s))
        anomalies = watch.observe(rows, whole, times, self._clock.clock_s, halted)
        if watch.adopted_rows is not None:
            motion.forget()
        elif anomalies and not watch.is_open:
            motion.resume()
        if motion.readings % _FIT_EVERY < len(times):
            self._fit_motion()
        return changes + anomalies

    def _fit_motion(self) -> None:
        evidence = self.watch.evidence
        peaks, width = evidence.envelope.peaks, evidence.width
        lowest, highest = -peaks[NEGATED, :width], peaks[VALUE, :width]
        # Flicker between two rounded values is no cycle, but switching between 0 and 1 is.
        flicker = 1.5 * evidence.relation.resolution()[:width] * (np.abs(lowest) > 0.1 * highest)
        heights = np.maximum(1.3 * evidence.envelope.typical[1, :width], flicker)
        self._motion.fit(heights.tolist(), lowest.tolist(), highest.tolist())

    def _stuck(self, column: int, state: Literal["open", "recovered"], since_s: float) -> Change:
        value = self._motion.repeats[column].value
        blame = [usual(self.watch.evidence.envelope, column, value)]
        return Change("stuck", state, since_s, blame, "level")
