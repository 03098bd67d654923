"""A device's Mahalanobis model and STARE grid, which give its alerts."""

from bisect import bisect_right
from collections.abc import Iterator
from hashlib import blake2s
from math import inf, isfinite, nan

import numpy as np
from msgspec import UNSET

from agent.config.detection import Detect
from agent.detect.mahalanobis.model import Mahalanobis
from agent.detect.stare.live import LiveStare
from agent.detect.stare.outlier import Outlier
from agent.detect.stare.window import Window, as_written
from agent.engine.event_buffer import EventBuffer
from agent.engine.stored.models import StoredMahalanobis, StoredModels, StoredStare
from agent.engine.stored_models import (
    mahalanobis_state,
    stare_state,
    stored_mahalanobis,
    stored_stare,
)
from agent.model.events import Alert, Culprit, utc
from agent.model.views import Row

ADOPTED_READINGS = 400


class AlertModels:
    """Memory: that of the two models."""

    def __init__(self, detect: Detect, next_seq: int, stored: StoredModels | None = None) -> None:
        readings, stare = detect.calibration.readings, detect.stare
        # A model starts afresh only when a setting that shaped what it has learned differs.
        self._mahalanobis_settings = f"{readings} {detect.mahalanobis.adapt}"
        self._stare_settings = (
            f"{readings} {stare.window} {stare.slide} {stare.top_n} {stare.skip_threshold} "
            f"{stare.neighbours} {stare.cell_size} {stare.score}"
        )
        if stored and stored.mahalanobis.settings != self._mahalanobis_settings:
            stored = None
        self.restored = stored is not None
        self.names: list[str] = stored.names if stored else []
        """Each column's field."""
        self.mahalanobis = Mahalanobis(
            calibration_readings=readings,
            confidence=detect.mahalanobis.confidence,
            adapt=detect.mahalanobis.adapt,
            state=mahalanobis_state(stored.mahalanobis) if stored else None,
        )
        if stored and stored.stare.settings != self._stare_settings:
            stored = None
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
            state=stare_state(stored.stare) if stored else None,
        )
        self.seq_offsets = stored.seq_offsets if stored else []
        self._window = stare.window

    def stored(self) -> tuple[StoredMahalanobis, StoredStare]:
        return (
            stored_mahalanobis(self.mahalanobis.state(), self._mahalanobis_settings),
            stored_stare(self.stare.state(), self._stare_settings),
        )

    def columns(self, values: dict[str, float]) -> list[float]:
        """The values in column order, with NaN for those that are not fresh."""
        if list(values) == self.names:
            return list(values.values())
        self.names += [name for name in values if name not in self.names]
        return [values.get(name, nan) for name in self.names]

    def skip(self, seq: int) -> None:
        """The device's reading `seq` had no number in it, so STARE's count falls behind by one."""
        offset = self.seq_offsets[-1][1] if self.seq_offsets else 0
        own_seq = seq - offset
        kept = [each for each in self.seq_offsets if each[0] != own_seq]
        expired = bisect_right(kept, (own_seq - 2 * self._window, inf))
        self.seq_offsets = [*kept[max(expired - 1, 0) :], (own_seq, offset + 1)]

    def seq_of(self, outlier: Outlier) -> int:
        place = bisect_right(self.seq_offsets, (outlier.seq, inf))
        return outlier.seq + (self.seq_offsets[place - 1][1] if place else 0)

    def drop(self, name: str) -> None:
        if name in self.names:
            column = self.names.index(name)
            self.mahalanobis.rearrange([each for each in range(len(self.names)) if each != column])
            self.stare.drop(column)
            del self.names[column]

    def adopt(self, since_s: float) -> None:
        """Take the later half of the readings since this time as the new normal."""
        rows = [values for time_s, values in self.recent_readings() if time_s >= since_s]
        if rows := rows[len(rows) // 2 :][-ADOPTED_READINGS:]:
            table = [[values.get(name, nan) for name in self.names] for values in rows]
            self.mahalanobis.adopt(np.array(table))

    def recent_readings(self) -> Iterator[tuple[float, dict[str, float]]]:
        """The time and the values of each reading in STARE's window, oldest first."""
        window = Window(self._window, self.stare.state().window)
        if window.open:
            window.slide()
        for place, row in enumerate(window.values().T.tolist()):
            named = zip(self.names, row, strict=False)
            yield window.time_s(place), {name: as_written(x) for name, x in named if isfinite(x)}

    def distance_alert(
        self, buffer: EventBuffer, row: Row, held: dict[str, float], states: set[str], timed: bool
    ) -> Alert:
        """For the reading that was judged last. `timed` says that it has a time of its own."""
        values = {name: x for name, x in (held | row.values).items() if name not in states}
        named = ((self.names[blame.column], blame) for blame in self.mahalanobis.blame())
        return Alert(
            id=_id_of(buffer.site, row.device, row.time_s, row.values)
            if timed
            else buffer.new_id(),
            site=buffer.site,
            device=row.device,
            time=utc(row.time_s),
            detector="mahalanobis",
            seq=row.seq,
            values=values,
            score=row.distance or 0.0,
            threshold=row.threshold or UNSET,
            fields=[Culprit(name, values[name], b.expected, b.low, b.high) for name, b in named],
        )

    def outlier_alert(self, site: str, device: str, outlier: Outlier, timed: bool) -> Alert:
        named = zip(self.names, outlier.values, strict=False)
        values = {name: value for name, value in named if isfinite(value)}
        blamed = [(self.names[column], expected) for column, expected in outlier.blame]
        # After a kill, a reading in the restored window may enter again. It then has the same id.
        place = round(outlier.time_s, 2) if timed else (outlier.seq, outlier.time_s // 3600)
        return Alert(
            id=_id_of(site, device, ("stare", place), values),
            site=site,
            device=device,
            time=utc(outlier.time_s),
            detector="stare",
            seq=self.seq_of(outlier),
            values=values,
            score=outlier.score,
            rank=outlier.rank,
            fields=[Culprit(name, values.get(name), expected) for name, expected in blamed],
        )


def _id_of(site: str, device: str, place: object, values: dict[str, float]) -> str:
    """An id that is the same whenever this reading is judged, also after a kill."""
    digits = sorted((name, f"{value:.6g}") for name, value in values.items())
    return blake2s(repr((site, device, place, digits)).encode(), digest_size=10).hexdigest()
