"""A device's Mahalanobis model and STARE grid, and the alerts that they give.

Both models work on columns of numbers. This module maps fields to columns and back.
"""

from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from hashlib import blake2s
from math import inf, isfinite, nan

import numpy as np
from msgspec import UNSET, Struct

from agent.config.detection import Detect
from agent.detect.mahalanobis.model import Mahalanobis, MahalanobisState
from agent.detect.stare.live import LiveStare, LiveStareState
from agent.detect.stare.outlier import Outlier
from agent.detect.stare.window import Window, as_written
from agent.engine.field import Fields, Joined, Measured
from agent.engine.incidents import IncidentTracker
from agent.engine.output import Output, tally
from agent.engine.recent import RecentReadings
from agent.engine.throttle import Throttle
from agent.model.clocks import HOUR_S, NEVER, GatewayTime, MonotonicSeconds, UtcSeconds
from agent.model.events import Alert, Culprit, utc
from agent.model.views import Row

ADOPTED_READINGS = 400
"""The most readings from which the Mahalanobis model takes an adopted level."""
_NO_SLIDE = GatewayTime(NEVER, NEVER)


class StoredAlerts(Struct):
    readings: int
    alerts: int
    names: list[str]
    mahalanobis_settings: str
    """The settings that shaped the model. With others, the device calibrates again."""
    mahalanobis: MahalanobisState
    stare_settings: str
    """The settings that shaped the grid. With others, only the grid starts afresh."""
    stare: LiveStareState
    seq_offsets: list[tuple[int, int]]
    slide_due: tuple[float, UtcSeconds] | None
    """When the open slide closes: the seconds left on the monotonic clock, and the UTC time."""


def new_stare(detect: Detect, first_seq: int = 0, state: LiveStareState | None = None) -> LiveStare:
    stare = detect.stare
    return LiveStare(
        calibration_readings=detect.calibration.readings,
        window=stare.window,
        slide=stare.slide,
        top_n=stare.top_n,
        skip_threshold=stare.skip_threshold,
        neighbours=stare.neighbours,
        cell_size=stare.cell_size,
        score=stare.score,
        first_seq=first_seq,
        state=state,
    )


class AlertModels:
    """Scores one device's joined readings with both models, and builds the alerts.

    Memory: a covariance matrix of the fields, and STARE's window of readings with its grid.
    """

    def __init__(
        self,
        detect: Detect,
        fields: Fields,
        incidents: IncidentTracker,
        throttle: Throttle,
        output: Output,
    ) -> None:
        self.readings = 0
        """How many joined readings the device has had. A reading's number is its `seq`."""
        self.alerts = 0
        self.recent = RecentReadings(incidents.wording.device)
        self._device = incidents.wording.device
        self._fields = fields
        self._incidents = incidents
        self._throttle = throttle
        self._output = output
        self.start_afresh(detect)

    def start_afresh(self, detect: Detect) -> None:
        """Begin both models again, with these settings. The counts go on."""
        self.detect = detect
        self.calibration = 0.0
        """How far calibration has come, from 0 to 1."""
        self.last: Row | None = None
        self.slide_due = _NO_SLIDE
        """STARE's open slide closes when the monotonic clock or a reading's time reaches this."""
        self._names: list[str] = []
        """The field of each column."""
        self._mahalanobis = self._new_mahalanobis(None)
        self._stare = new_stare(detect, self.readings)
        self._seq_offsets: list[tuple[int, int]] = []
        """STARE is not given readings that have only states, so it numbers readings differently.
        Each entry is a number of STARE's, and what to add from there on to get the device's."""
        self._added_s: UtcSeconds = NEVER
        """The time of the last reading that STARE was given."""
        self._has_own_time = False
        """The last reading was dated by the time that it states."""

    def restore(self, detect: Detect, stored: StoredAlerts, now: GatewayTime) -> bool:
        """Returns False if the settings have changed so that the device must calibrate again."""
        self.readings, self.alerts = stored.readings, stored.alerts
        self.start_afresh(detect)
        if stored.mahalanobis_settings != _mahalanobis_settings(detect):
            return False
        self._names, self._mahalanobis = stored.names, self._new_mahalanobis(stored.mahalanobis)
        self.calibration = self._mahalanobis.progress
        if stored.stare_settings == _stare_settings(detect):
            self._stare = new_stare(detect, self.readings, stored.stare)
            self._seq_offsets = stored.seq_offsets
        if stored.stare.window:
            self._added_s = UtcSeconds(stored.stare.window.last_s)
        if stored.slide_due:
            self.slide_due = GatewayTime(now.mono_s + stored.slide_due[0], stored.slide_due[1])
        return True

    def stored(self, now: GatewayTime) -> StoredAlerts:
        due = self.slide_due
        return StoredAlerts(
            self.readings,
            self.alerts,
            self._names,
            _mahalanobis_settings(self.detect),
            self._mahalanobis.state(),
            _stare_settings(self.detect),
            self._stare.state(),
            self._seq_offsets,
            None if due is _NO_SLIDE else (due.mono_s - now.mono_s, due.utc_s),
        )

    def score(
        self, joined: Joined, measured: Measured, now_s: MonotonicSeconds, *, learn: bool
    ) -> None:
        """Give a reading to both models, and offer their alerts to the throttle.

        Without `learn`, the Mahalanobis model measures the reading but does not adapt to it.
        """
        output, numbers, now = self._output, measured.numbers, GatewayTime(now_s, joined.time.utc_s)
        self._has_own_time = joined.has_own_time
        if now.utc_s >= self.slide_due.utc_s:
            self.close_slide(now_s)
        columns = self._columns(numbers) if numbers else None
        distance = self._mahalanobis.observe(columns, learn) if columns else None
        if self.calibration < 1:
            self.calibration = self._mahalanobis.progress
        threshold = None if distance is None else self._mahalanobis.threshold
        row = self.last = Row(
            self._device,
            self.readings,
            now.utc_s,
            numbers | measured.states if measured.states else numbers,
            distance,
            threshold,
            distance is not None and threshold is not None and distance > threshold,
            self._incidents.kinds,
            measured.totals,
        )
        self.readings += 1
        if not output.counts_only:
            self.recent.add(row)
        if output.listener:
            output.listener.scored(row)
        if distance and threshold and row.exceeds:
            make = partial(self._distance_alert, row)
            self._offer("mahalanobis", make, distance / threshold, now.utc_s, now)
        if columns:
            self._add_to_stare(columns, now)
        else:
            self._skip_seq(row.seq)

    def close_slide(self, now_s: MonotonicSeconds) -> None:
        """Rank the readings of STARE's open slide now, although it is not full."""
        due, self.slide_due = self.slide_due, _NO_SLIDE
        if due is not _NO_SLIDE:
            self._report(self._stare.close_slide(), GatewayTime(now_s, due.utc_s))

    def adopt(self, since_s: UtcSeconds) -> None:
        """Take the later half of the readings since this time as the Mahalanobis model's normal."""
        rows = [values for time_s, values in self.window_readings() if time_s >= since_s]
        if rows := rows[len(rows) // 2 :][-ADOPTED_READINGS:]:
            table = [[values.get(name, nan) for name in self._names] for values in rows]
            self._mahalanobis.adopt(np.array(table))

    def drop(self, name: str) -> None:
        """Remove a field's column from both models, if it has one."""
        self.recent.drop(name)
        if name in self._names:
            column = self._names.index(name)
            self._mahalanobis.rearrange([i for i in range(len(self._names)) if i != column])
            self._stare.drop(column)
            del self._names[column]

    def window_readings(self, only: str | None = None) -> Iterator[tuple[float, dict[str, float]]]:
        """The time and the values of each reading in STARE's window, oldest first.

        It is quicker for `only` one field.
        """
        window = Window(self.detect.stare.window, self._stare.state().window)
        if window.open:
            window.slide()
        names = self._names[: window.width]
        columns = [column for column, name in enumerate(names) if only in (None, name)]
        names, rows = [names[each] for each in columns], window.values().take(columns, 0).T.tolist()
        for time_s, row in zip(window.times_s(), rows, strict=True):
            named = zip(names, row, strict=True)
            yield time_s, {name: as_written(x) for name, x in named if isfinite(x)}

    def _new_mahalanobis(self, state: MahalanobisState | None) -> Mahalanobis:
        return Mahalanobis(
            calibration_readings=self.detect.calibration.readings,
            confidence=self.detect.mahalanobis.confidence,
            adapt=self.detect.mahalanobis.adapt,
            state=state,
        )

    def _columns(self, numbers: dict[str, float]) -> list[float]:
        """The numbers in column order, with NaN for each field that the reading lacks."""
        if list(numbers) == self._names:
            return list(numbers.values())
        self._names += [name for name in numbers if name not in self._names]
        return [numbers.get(name, nan) for name in self._names]

    def _add_to_stare(self, columns: list[float], now: GatewayTime) -> None:
        stare, within_s = self._stare, self.detect.stare.slide_within
        # If readings are further apart than the setting `slide_within`, the next one will come too
        # late to join this one, so STARE ranks this one at once.
        is_slow, self._added_s = now.utc_s - self._added_s >= within_s, now.utc_s
        if outliers := stare.add(columns, now.utc_s) or (is_slow and stare.close_slide()):
            self._report(outliers, now)
        if is_slow or not stare.pending:
            self.slide_due = _NO_SLIDE
        elif self.slide_due is _NO_SLIDE:
            self.slide_due = GatewayTime(now.mono_s + within_s, now.utc_s + within_s)

    def _skip_seq(self, seq: int) -> None:
        """The device's reading `seq` had no number, so STARE's count falls behind by one."""
        offset = self._seq_offsets[-1][1] if self._seq_offsets else 0
        own_seq = seq - offset
        kept = [each for each in self._seq_offsets if each[0] != own_seq]
        expired = bisect_right(kept, (own_seq - 2 * self.detect.stare.window, inf))
        self._seq_offsets = [*kept[max(expired - 1, 0) :], (own_seq, offset + 1)]

    def _report(self, outliers: Sequence[Outlier], now: GatewayTime) -> None:
        for outlier in outliers:
            place = bisect_right(self._seq_offsets, (outlier.seq, inf))
            seq = outlier.seq + (self._seq_offsets[place - 1][1] if place else 0)
            self.recent.mark_outlier(seq)
            if self._output.listener:
                self._output.listener.entered_top_n(self._device, seq)
            make = partial(self._outlier_alert, outlier, seq)
            self._offer("stare", make, outlier.score, UtcSeconds(outlier.time_s), now)

    def _offer(
        self,
        detector: str,
        make: Callable[[], Alert],
        size: float,
        time_s: UtcSeconds,
        now: GatewayTime,
    ) -> None:
        """Count an alert and pass it on. It is built later, since finding its culprits is slow."""
        counts = self._output.counts
        if self._incidents.muted:
            counts.muted += 1
            return
        self.alerts += 1
        tally(counts.alerts, detector)
        if not self._output.counts_only:
            self._throttle.offer(make, (detector == "mahalanobis", size), time_s, now)

    def _distance_alert(self, row: Row) -> Alert:
        """The alert for the reading that the Mahalanobis model measured last.

        A field that the reading lacks is shown with its latest value.
        """
        values = self._fields.values() | row.values
        values = {name: x for name, x in values.items() if name not in self._fields.states}
        blamed = ((self._names[blame.column], blame) for blame in self._mahalanobis.blame())
        return Alert(
            id=self._id_of(row.time_s, row.values) if self._has_own_time else self._output.new_id(),
            site=self._output.site,
            device=row.device,
            time=utc(row.time_s),
            detector="mahalanobis",
            seq=row.seq,
            values=values,
            score=row.distance or 0.0,
            threshold=row.threshold or UNSET,
            fields=[Culprit(name, values[name], b.expected, b.low, b.high) for name, b in blamed],
        )

    def _outlier_alert(self, outlier: Outlier, seq: int) -> Alert:
        named = zip(self._names, outlier.values, strict=False)
        values = {name: value for name, value in named if isfinite(value)}
        blamed = [(self._names[column], expected) for column, expected in outlier.blame]
        # After a kill, a reading in the restored window may enter again. It then has the same id.
        time_s = outlier.time_s
        place = round(time_s, 2) if self._has_own_time else (outlier.seq, time_s // HOUR_S)
        return Alert(
            id=self._id_of(("stare", place), values),
            site=self._output.site,
            device=self._device,
            time=utc(time_s),
            detector="stare",
            seq=seq,
            values=values,
            score=outlier.score,
            rank=outlier.rank,
            fields=[Culprit(name, values.get(name), expected) for name, expected in blamed],
        )

    def _id_of(self, place: object, values: dict[str, float]) -> str:
        """An id that is the same whenever this reading is scored, also after a kill."""
        digits = sorted((name, f"{value:.6g}") for name, value in values.items())
        identity = self._output.site, self._device, place, digits
        return blake2s(repr(identity).encode(), digest_size=10).hexdigest()


def _mahalanobis_settings(detect: Detect) -> str:
    return f"{detect.calibration.readings} {detect.mahalanobis.adapt}"


def _stare_settings(detect: Detect) -> str:
    stare = detect.stare
    return (
        f"{detect.calibration.readings} {stare.window} {stare.slide} {stare.top_n} "
        f"{stare.skip_threshold} {stare.neighbours} {stare.cell_size} {stare.score}"
    )
