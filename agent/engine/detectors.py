"""All that a device has learned, and the judging of one joined reading by it."""

from collections.abc import Callable, Sequence
from functools import partial
from math import inf

from agent.config.detection import Detect
from agent.detect.stare.outlier import Outlier
from agent.engine.alert_models import AlertModels
from agent.engine.alerts import AlertRateLimit
from agent.engine.event_buffer import EventBuffer, tally
from agent.engine.incidents.anomalies import Anomalies
from agent.engine.incidents.tracker import IncidentTracker
from agent.engine.readings.counters import Counters
from agent.engine.readings.recent import RecentReadings
from agent.engine.stored.models import StoredModels
from agent.model.events import LEARNED, Alert
from agent.model.readings import GatewayTime
from agent.model.views import Row

NEVER = GatewayTime(inf, inf)
_NONE: dict[str, float] = {}


class Detectors:
    """Memory: the alert models, the baseline and the counters."""

    def __init__(
        self,
        detect: Detect,
        buffer: EventBuffer,
        incidents: IncidentTracker,
        rate_limit: AlertRateLimit,
        recent: RecentReadings,
        counts: tuple[int, int] = (0, 0),
    ) -> None:
        """`counts` are the device's readings and alerts so far."""
        self.detect = detect
        self.readings, self.alerts = counts
        self.models = AlertModels(detect, self.readings)
        self.anomalies = Anomalies(detect, incidents, None)
        self.counters = Counters({})
        self.last: Row | None = None
        self.slide_due = NEVER
        """When the open slide closes: by the monotonic clock, or by the readings' own times."""
        self._added_s = inf
        self.timed = False
        """The latest reading is dated by a time of its own, which no other has."""
        self._untaught = False
        """The models were restored without a baseline."""
        self._buffer = buffer
        self._incidents = incidents
        self._rate_limit = rate_limit
        self._recent = recent

    def restore(self, stored: StoredModels, now: GatewayTime) -> bool:
        """False if the settings have changed so that the device must calibrate again."""
        self.readings, self.alerts = stored.readings, stored.alerts
        self.models = AlertModels(self.detect, self.readings, stored)
        if not self.models.restored:
            return False
        self.anomalies = Anomalies(self.detect, self._incidents, stored.baseline)
        self._untaught = stored.baseline is None
        self.counters = Counters(stored.counters)
        self._added_s = stored.stare.window.last_s if stored.stare.window else inf
        if stored.slide_due:
            self.slide_due = GatewayTime(now.mono_s + stored.slide_due[0], stored.slide_due[1])
        return True

    def stored(self, now: GatewayTime) -> StoredModels:
        due = self.slide_due
        return StoredModels(
            self.readings,
            self.alerts,
            self.models.names,
            *self.models.stored(),
            self.counters.stored(),
            None if due is NEVER else (due.mono_s - now.mono_s, due.utc_s),
            self.models.seq_offsets,
            None if self._untaught else self.anomalies.stored(),
        )

    def judge(
        self,
        values: dict[str, float],
        states: set[str],
        held: dict[str, float],
        now: GatewayTime,
        when: GatewayTime,
    ) -> Row:
        """`now` is the gateway's monotonic time with the reading's UTC; `when` is in device time.

        `values` are fresh evidence. `held`, each field's latest, only completes an alert.
        """
        incidents, time_s = self._incidents, now.utc_s
        if self._untaught:
            self.teach_baseline()
        if time_s >= self.slide_due.utc_s:
            self.close_slide(now.mono_s)
        on_off = totals = _NONE
        if states:
            on_off = {name: value for name, value in values.items() if name in states}
            values = {name: value for name, value in values.items() if name not in states}
        if self.counters.watched:
            values, totals = self._rates(values, when)
        models, distance, threshold = self.models, None, None
        if columns := models.columns(values) if values else None:
            paused = incidents.muted or (incidents.current and incidents.is_abnormal("anomaly"))
            if (distance := models.mahalanobis.observe(columns, not paused)) is not None:
                threshold = models.mahalanobis.threshold
        self.anomalies.observe(values, on_off, when, learn=not incidents.muted)
        exceeds = distance is not None and threshold is not None and distance > threshold
        row = self.last = Row(
            self._recent.device,
            self.readings,
            time_s,
            values | on_off if on_off else values,
            distance,
            threshold,
            exceeds,
            incidents.kinds,
            totals,
        )
        self.readings += 1
        if not self._buffer.counts_only:
            self._recent.add(row)
        if self._buffer.listener:
            self._buffer.listener.judged(row)
        if distance and threshold and exceeds:
            make = partial(models.distance_alert, self._buffer, row, held, states, self.timed)
            self._offer("mahalanobis", make, distance / threshold, time_s, now)
        if columns:
            self._find_outliers(columns, now)
        else:
            models.skip(row.seq)
        if incidents.adopted_since_s is not None:
            self.adopt()
        return row

    def close_slide(self, mono_s: float) -> None:
        due, self.slide_due = self.slide_due, NEVER
        if due is not NEVER:
            self._report(self.models.stare.close_slide(), GatewayTime(mono_s, due.utc_s))

    def adopt(self) -> None:
        """An anomaly has been adopted, so the Mahalanobis model takes its new normal too."""
        since_s, self._incidents.adopted_since_s = self._incidents.adopted_since_s, None
        if since_s is not None:
            self.models.adopt(since_s)

    def drop(self, name: str, when: GatewayTime) -> None:
        self.models.drop(name)
        self.anomalies.drop(name)
        self._recent.drop(name)
        self._incidents.forget_field(name, LEARNED, "retired", when)

    def teach_baseline(self) -> None:
        """Where none was stored, from the readings before any open anomaly."""
        if self._untaught:
            self._untaught = False
            learned = (each for each in self._incidents.current if each.kind in LEARNED)
            until_s = min((incident.since_s for incident in learned), default=inf)
            self.anomalies.teach(
                each for each in self.models.recent_readings() if each[0] < until_s
            )

    def _rates(
        self, values: dict[str, float], when: GatewayTime
    ) -> tuple[dict[str, float], dict[str, float]]:
        """The values with each counter as its rate, and those counters as they were sent."""
        readings = self.detect.calibration.readings
        modelled, dropped = self.counters.convert(values, when.utc_s, readings)
        for name in dropped:
            self.drop(name, when)
        return modelled, {name: x for name, x in values.items() if name not in modelled}

    def _find_outliers(self, columns: list[float], now: GatewayTime) -> None:
        stare, within_s = self.models.stare, self.detect.stare.slide_within
        # A device this slow will add nothing to the slide in time, so there is no need to wait.
        is_slow, self._added_s = now.utc_s - self._added_s >= within_s, now.utc_s
        if outliers := stare.add(columns, now.utc_s) or (is_slow and stare.close_slide()):
            self._report(outliers, now)
        if is_slow or not stare.pending:
            self.slide_due = NEVER
        elif self.slide_due is NEVER:
            self.slide_due = GatewayTime(now.mono_s + within_s, now.utc_s + within_s)

    def _report(self, outliers: Sequence[Outlier], now: GatewayTime) -> None:
        models, device = self.models, self._recent.device
        for outlier in outliers:
            self._recent.mark_outlier(seq := models.seq_of(outlier))
            if self._buffer.listener:
                self._buffer.listener.entered_top_n(device, seq)
            make = partial(models.outlier_alert, self._buffer.site, device, outlier, self.timed)
            self._offer("stare", make, outlier.score, outlier.time_s, now)

    def _offer(
        self, detector: str, make: Callable[[], Alert], size: float, time_s: float, now: GatewayTime
    ) -> None:
        if self._incidents.muted:
            self._buffer.counts.muted += 1
            return
        self.alerts += 1
        tally(self._buffer.counts.alerts, detector)
        if self._buffer.counts_only:
            return
        # The two scores share no scale. A digest's worst is a Mahalanobis alert if it has one.
        self._rate_limit.offer(make, (detector == "mahalanobis", size), time_s, now)
