"""One device's readings in; distances and incidents out.

Memory: `calibration_readings` rows of values.
"""

import numpy as np
from msgspec import Struct
from scipy.special import chdtri

from agent.detect.findings import Blame, Change, Sensitivity, Verdict
from agent.model.arrays import Floats

__all__ = ["Blame", "Change", "Monitor", "MonitorState", "Verdict"]

REFIT_READINGS = 50
EVIDENCE_TO_OPEN = {"low": 8, "normal": 4, "high": 3}
LARGEST = 1e100


class MonitorState(Struct):
    rows: Floats
    mean: Floats
    spread: Floats
    precision: Floats
    learned: int = 0
    evidence: int = 0
    since_s: float = 0.0
    open_for: int = 0


class Monitor:
    def __init__(
        self,
        *,
        calibration_readings: int,
        confidence: float,
        adapt: bool,
        sensitivity: Sensitivity,
        state: MonitorState | None = None,
    ) -> None:
        self._size, self._confidence, self._adapt = calibration_readings, confidence, adapt
        self._needed = EVIDENCE_TO_OPEN[sensitivity]
        self._s = state or MonitorState(
            np.zeros((self._size, 0)), np.zeros(0), np.zeros(0), np.zeros((0, 0))
        )
        self._last = self._s.mean

    @property
    def progress(self) -> float:
        return min(1.0, self._s.learned / self._size)

    def observe(self, values: list[float], time_s: float, *, learn: bool = True) -> Verdict:
        s = self._s
        x = np.clip(values, -LARGEST, LARGEST)
        if len(x) > len(s.mean):
            added = np.nan_to_num(x[len(s.mean) :])
            s.rows = np.hstack([s.rows, np.tile(added, (self._size, 1))])
            self._fit()
        x = self._last = np.where(np.isnan(x), s.mean, x)
        if s.learned < self._size:
            if learn:
                self._learn(x)
            return Verdict(None, None, False, ())
        distance = float((x - s.mean) @ s.precision @ (x - s.mean))
        threshold = float(chdtri(len(x), 1 - self._confidence))
        changes = self._weigh(distance > 8 * threshold, time_s) if learn else []
        if learn and self._adapt and not s.evidence:
            self._learn(x)
        return Verdict(distance, threshold, distance > threshold, changes)

    def _weigh(self, far: bool, time_s: float) -> list[Change]:
        s = self._s
        if not s.evidence:
            s.since_s = time_s
        s.evidence = min(self._needed, max(0, s.evidence + (1 if far else -1)))
        if not s.open_for:
            s.open_for = int(s.evidence == self._needed)
            return [Change("anomaly", "open", s.since_s, self.blame(), "level")] * s.open_for
        s.open_for += 1
        if not s.evidence:
            s.open_for = 0
            return [Change("anomaly", "recovered", s.since_s, self.blame(), "level")]
        if s.open_for > self._size:
            s.open_for = s.evidence = s.learned = 0
            return [Change("anomaly", "adopted", s.since_s, self.blame(), "level")]
        return []

    def _learn(self, x: Floats) -> None:
        s = self._s
        s.rows[s.learned % self._size] = x
        s.learned += 1
        if s.learned == self._size or s.learned % REFIT_READINGS == 0:
            self._fit()

    def _fit(self) -> None:
        s = self._s
        rows = s.rows[: max(1, s.learned)]
        s.mean = rows.mean(axis=0)
        s.spread = rows.std(axis=0) + 1e-6 * np.abs(s.mean) + 1e-12
        z = (rows - s.mean) / s.spread
        inverse = np.linalg.inv(z.T @ z / len(z) + 1e-3 * np.eye(len(s.mean)))
        s.precision = inverse / np.outer(s.spread, s.spread)

    def blame(self) -> list[Blame]:
        s = self._s
        worst = np.argsort(-np.abs(self._last - s.mean) / s.spread)[:1]
        return [
            Blame(int(i), float(self._last[i]), float(s.mean[i]), *self._band(i)) for i in worst
        ]

    def _band(self, column: int) -> tuple[float, float]:
        mean, spread = float(self._s.mean[column]), float(self._s.spread[column])
        return mean - 2 * spread, mean + 2 * spread

    def bands(self) -> list[tuple[float, float] | None]:
        return [self._band(i) if self.progress == 1 else None for i in range(len(self._s.mean))]

    def drop(self, column: int) -> None:
        if column < len(self._s.mean):
            self._s.rows = np.delete(self._s.rows, column, axis=1)
            self._fit()
            self._last = self._s.mean

    def state(self) -> MonitorState:
        return self._s
