"""One device's readings in; distances, and changes to its incidents, out.

A distance is immediate. Incidents are judged on blocks of readings, because NumPy costs by the
call. A block ends after about 30 readings or 30 seconds, or as soon as something looks wrong, so
only fast devices have blocks of more than one reading.

Memory: that of its parts, and a block.
"""

import math
from array import array

import numpy as np
from msgspec import Struct

from agent.detect.cleaning import LARGEST, tame
from agent.detect.findings import Blame, Change, Sensitivity, Verdict
from agent.detect.incidents import Incidents, IncidentsState
from agent.detect.mahalanobis.model import Mahalanobis, MahalanobisState
from agent.detect.mahalanobis.moments import rearrange
from agent.model.arrays import Floats

__all__ = ["Blame", "Change", "Monitor", "MonitorState", "Verdict"]

_HURRY_AT = (3, 6, 12, 24)
"""A block ends early at this many readings in a row that exceed the threshold."""


class MonitorState(Struct):
    model: MahalanobisState
    incidents: IncidentsState
    rows: Floats
    """The readings of the open block."""
    times: list[float]
    judged_s: float
    far_run: int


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
        self._model = Mahalanobis(
            calibration_readings=calibration_readings,
            confidence=confidence,
            adapt=adapt,
            state=state.model if state else None,
        )
        self._incidents = Incidents(
            calibration_readings, sensitivity, state.incidents if state else None
        )
        self._calibrated = self._model.progress >= 1
        self._note_incident()
        self._times = array("d", state.times if state else ())
        self._judged_s = state.judged_s if state else 0.0
        self._far_run = state.far_run if state else 0
        self._gaps: list[bool] | None
        self._hold(state.rows if state else np.empty((0, 0)))

    def state(self) -> MonitorState:
        return MonitorState(
            self._model.state(),
            self._incidents.state(),
            self._held_rows(),
            self._times.tolist(),
            self._judged_s,
            self._far_run,
        )

    @property
    def progress(self) -> float:
        """Of calibration, from 0 to 1."""
        return self._model.progress

    def observe(self, values: list[float], time_s: float, *, learn: bool = True) -> Verdict:
        """Without `learn`, a reading gets its distance, but teaches nothing and opens nothing."""
        if len(values) > self._width:
            self._rearrange([*range(self._width), *[-1] * (len(values) - self._width)])
        gaps = None
        if not math.hypot(*values) < LARGEST:
            values = tame(values)
            gaps = _gaps(values)
            if gaps and all(gaps):
                return Verdict(None, None, False, ())
        model = self._model
        distance = model.observe(values, learn and not self._open)
        if distance is None:
            verdict = Verdict(None, None, False, ())
        else:
            verdict = Verdict(distance, model.threshold, distance > model.threshold, ())
        if not learn:
            del self._rows[:], self._times[:]
            self._incidents.watch.evidence.interrupt()
            return verdict
        if not self._calibrated:
            self._calibrate(time_s)
            return verdict
        times = self._times
        late = not 0 <= time_s - self._judged_s < self._pace
        # A block has the same fields throughout, and no pause within it.
        if gaps != self._gaps or (late and times and abs(time_s - times[-1]) > self._pace):
            verdict.changes = self._judge() if times else ()
            self._gaps = gaps
        self._rows.fromlist(values)
        times.append(time_s)
        self._far_run = self._far_run + 1 if verdict.exceeds else 0
        hurry = self._far_run in _HURRY_AT and not self._open
        if late or hurry or len(times) >= self._pace:
            verdict.changes = [*verdict.changes, *self._judge()]
        return verdict

    def blame(self) -> list[Blame]:
        """The fields most to blame for the last reading's distance."""
        return self._model.blame()

    def bands(self) -> list[tuple[float, float] | None]:
        """Each field's usual range, once it is known."""
        envelope = self._incidents.watch.evidence.envelope
        return [envelope.band(c) if envelope.readings[c] else None for c in range(self._width)]

    def drop(self, column: int) -> None:
        if column < self._width:
            self._rearrange([kept for kept in range(self._width) if kept != column])

    def _rearrange(self, columns: list[int]) -> None:
        self._hold(rearrange(self._held_rows(), columns, np.nan))
        self._model.rearrange(columns)
        self._incidents.rearrange(columns)

    def _hold(self, rows: Floats) -> None:
        self._rows, self._width = array("d", rows.tobytes()), rows.shape[1]
        self._gaps = _gaps(rows[-1].tolist()) if len(rows) else None

    def _held_rows(self) -> Floats:
        return np.array(self._rows).reshape(len(self._times), self._width)

    def _calibrate(self, time_s: float) -> None:
        self._incidents.wait(time_s)
        if self._model.first_rows is not None:
            self._incidents.calibrate(self._model.first_rows)
            self._model.first_rows, self._calibrated, self._judged_s = None, True, time_s

    def _judge(self) -> list[Change]:
        rows, times = self._held_rows(), self._times.tolist()
        del self._rows[:], self._times[:]
        self._judged_s = times[-1]
        changes = self._incidents.judge(rows, self._gaps is None, times)
        watch = self._incidents.watch
        if watch.adopted_rows is not None:
            self._model.adopt(watch.adopted_rows)
            watch.adopted_rows = None
        self._note_incident()
        return changes

    def _note_incident(self) -> None:
        watch = self._incidents.watch
        self._open = watch.is_open
        self._pace = watch.pace


def _gaps(values: list[float]) -> list[bool] | None:
    gaps = list(map(math.isnan, values))
    return gaps if any(gaps) else None
