"""A device's two detectors, with named fields where they have numbered columns."""

from collections.abc import Sequence
from math import isfinite, nan

from msgspec import Struct

from agent.config.detection import Detect
from agent.detect.monitor import Blame, Monitor, MonitorState
from agent.detect.stare.live import LiveStare, LiveStareState
from agent.detect.stare.outlier import Outlier
from agent.model.events import Culprit
from agent.model.views import Band


class ModelsState(Struct):
    names: list[str]
    monitor: MonitorState
    monitor_settings: str
    stare: LiveStareState
    stare_settings: str


class Models:
    """Memory: that of the two detectors."""

    def __init__(self, detect: Detect, next_seq: int, state: ModelsState | None = None) -> None:
        readings, stare = detect.calibration.readings, detect.stare
        # A detector starts afresh only when a setting that shaped what it has learned differs.
        self._monitor_settings = f"{readings} {detect.mahalanobis.adapt}"
        self._stare_settings = (
            f"{readings} {stare.window} {stare.slide} {stare.top_n} {stare.skip_threshold} "
            f"{stare.neighbours} {stare.cell_size} {stare.score}"
        )
        self.monitor_kept = state is not None and state.monitor_settings == self._monitor_settings
        self.monitor = Monitor(
            calibration_readings=readings,
            confidence=detect.mahalanobis.confidence,
            adapt=detect.mahalanobis.adapt,
            sensitivity=detect.sensitivity,
            state=state.monitor if state and self.monitor_kept else None,
        )
        stare_kept = (
            state is not None and self.monitor_kept and state.stare_settings == self._stare_settings
        )
        self.stare = LiveStare(
            calibration_readings=readings,
            window=stare.window,
            slide=stare.slide,
            top_n=stare.top_n,
            skip_threshold=stare.skip_threshold,
            neighbours=stare.neighbours,
            cell_size=stare.cell_size,
            score=stare.score,
            first_seq=next_seq,
            state=state.stare if state and stare_kept else None,
        )
        self.names: list[str] = state.names if state and self.monitor_kept else []
        """Each column's field. The list is replaced, never changed."""

    def state(self) -> ModelsState:
        return ModelsState(
            self.names,
            self.monitor.state(),
            self._monitor_settings,
            self.stare.state(),
            self._stare_settings,
        )

    def columns(self, values: dict[str, float]) -> list[float]:
        """The values in column order, with NaN for those that are not fresh."""
        if list(values) == self.names:
            return list(values.values())
        if new := values.keys() - self.names:
            self.names = [*self.names, *(name for name in values if name in new)]
        return [values.get(name, nan) for name in self.names]

    def drop(self, name: str) -> None:
        if name in self.names:
            column = self.names.index(name)
            self.monitor.drop(column)
            self.stare.drop(column)
            self.names = [kept for kept in self.names if kept != name]

    def bands(self) -> dict[str, Band]:
        bands = zip(self.names, self.monitor.bands(), strict=False)
        return {name: band for name, band in bands if band}

    def culprits(self, blame: Sequence[Blame]) -> list[Culprit]:
        return [Culprit(self.names[b.column], b.value, b.expected, b.low, b.high) for b in blame]

    def explain(self, outlier: Outlier) -> tuple[dict[str, float], list[Culprit]]:
        """An outlier's values, and its fields to blame."""
        named = zip(self.names, outlier.values, strict=False)
        values = {name: value for name, value in named if isfinite(value)}
        blamed = [(self.names[column], expected) for column, expected in outlier.blame]
        return values, [Culprit(name, values.get(name), expected) for name, expected in blamed]
