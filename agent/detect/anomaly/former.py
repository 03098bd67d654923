"""The normal from before an adoption. A repair returns to it, and must not be an incident."""

import numpy as np
from msgspec import Struct

from agent.detect.anomaly.evidence import Evidence
from agent.detect.anomaly.excursion import Excursion
from agent.detect.anomaly.signs import LEVEL, MIRROR, ROUGHNESS
from agent.detect.mahalanobis.moments import rearrange
from agent.model.arrays import Floats

_KEPT_S = 14 * 86400
_BACK_SAMPLES = 2


class Former(Struct):
    excursion: Excursion
    peaks: Floats
    typical: Floats
    home: Floats
    """Signs below these are back at the former normal."""
    excused: Floats
    """Limits that leave room for the way back."""
    until_s: float
    back: int = 0

    @classmethod
    def of(cls, excursion: Excursion, evidence: Evidence, clock_s: float) -> "Former":
        envelope, involved = evidence.envelope, excursion.involved
        distance = np.abs(excursion.smoothed[0] - envelope.centre)
        movement = np.maximum(np.maximum(excursion.peaks, excursion.peaks[MIRROR]), distance)
        movement[ROUGHNESS] = excursion.peaks[ROUGHNESS] + 0.1 * distance
        limits = np.where(np.isfinite(evidence.limits), evidence.limits, -np.inf)
        excused = np.where(LEVEL != 0, limits, np.maximum(limits, 0) + 1.2 * movement)
        return cls(
            excursion,
            envelope.peaks.copy(),
            envelope.typical.copy(),
            np.where(involved, envelope.peaks + 0.3 * envelope.margin, np.inf),
            np.where(involved, excused, -np.inf),
            clock_s + _KEPT_S,
        )

    def rearrange(self, columns: list[int], channels: list[int]) -> None:
        self.excursion.rearrange(columns, channels)
        self.peaks = rearrange(self.peaks, channels, 0)
        self.typical = rearrange(self.typical, channels, 0)
        self.home = rearrange(self.home, channels, np.inf)
        self.excused = rearrange(self.excused, channels, -np.inf)

    def expired(self, clock_s: float) -> bool:
        return clock_s > self.until_s

    def is_back(self, signs: Floats) -> bool:
        self.back = 0 if (signs > self.home).any() else self.back + 1
        return self.back >= _BACK_SAMPLES

    def restore(self, evidence: Evidence) -> None:
        envelope, involved = evidence.envelope, self.excursion.involved
        envelope.reset(involved, self.peaks)
        envelope.typical = np.where(involved, self.typical, envelope.typical)
        evidence.recentre()
