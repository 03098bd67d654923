"""Puts each reading to both detectors, and turns what they find into alerts and incidents."""

from collections.abc import Callable, Sequence
from functools import partial
from math import inf

from msgspec import UNSET

from agent.config.detection import Detect
from agent.core.alerts import AlertGate
from agent.core.event_buffer import EventBuffer, tally
from agent.core.incidents import sentences
from agent.core.incidents.tracker import IncidentTracker, OpenIncident
from agent.core.models import Models
from agent.core.readings.recent import RecentReadings
from agent.detect.monitor import Change
from agent.detect.stare.outlier import Outlier
from agent.model.events import Alert, Resolution, utc
from agent.model.readings import Stamp
from agent.model.views import Row

NEVER = Stamp(inf, inf)


class Detectors:
    """Memory: the models and the history."""

    def __init__(
        self,
        device: str,
        detect: Detect,
        outlet: EventBuffer,
        ledger: IncidentTracker,
        gate: AlertGate,
        history: RecentReadings,
    ) -> None:
        self.models = Models(detect, 0)
        self.readings = 0
        self.alerts = 0
        self.last: Row | None = None
        self.slide_due = NEVER
        """When the open slide closes: by the monotonic clock, or by the readings' own times."""
        self._device = device
        self._detect = detect
        self._outlet = outlet
        self._ledger = ledger
        self._gate = gate
        self._history = history

    def judge(self, values: dict[str, float], held: dict[str, float], now: Stamp) -> None:
        """`values` are fresh evidence; `held`, each field's latest, only completes an alert.

        `now.utc_s` is the reading's time.
        """
        if now.utc_s >= self.slide_due.utc_s:
            self.close_slide(now.mono_s)
        models, ledger, time_s = self.models, self._ledger, now.utc_s
        columns = models.columns(values)
        verdict = models.monitor.observe(columns, time_s, learn=not ledger.muted)
        for change in verdict.changes:
            self._apply(change, values, time_s)
        row = self.last = Row(
            self._device,
            self.readings,
            time_s,
            values,
            verdict.distance,
            verdict.threshold,
            verdict.exceeds,
            ledger.kinds,
        )
        outliers = models.stare.add(columns, time_s)
        self.readings += 1
        self._history.add(row, models.names, columns)
        if self._outlet.listener:
            self._outlet.listener.judged(row)
        if row.exceeds and row.distance and row.threshold:
            make = partial(self._distance_alert, row, held)
            self._offer("mahalanobis", make, row.distance / row.threshold, time_s, now)
        if outliers:
            self._report(outliers, now)
        if not models.stare.pending:
            self.slide_due = NEVER
        elif self.slide_due is NEVER:
            within_s = self._detect.stare.slide_within
            self.slide_due = Stamp(now.mono_s + within_s, time_s + within_s)

    def close_slide(self, mono_s: float) -> None:
        due, self.slide_due = self.slide_due, NEVER
        if due is not NEVER:
            self._report(self.models.stare.close_slide(), Stamp(mono_s, due.utc_s))

    def start_afresh(self, how: Resolution, time_s: float) -> None:
        self.models = Models(self._detect, self.readings)
        self.slide_due = NEVER
        self._ledger.clear_all(("anomaly", "stuck"), how, time_s)

    def _apply(self, change: Change, values: dict[str, float], time_s: float) -> None:
        fields = self.models.culprits(change.blame)
        stuck = change.kind == "stuck"
        subject = fields[0].name if stuck else ""
        if change.state != "open":
            self._ledger.clear(change.kind, subject, change.state, time_s, values)
            return
        what = sentences.stuck(fields[0]) if stuck else sentences.anomaly(change.pattern, fields)
        self._ledger.open(
            OpenIncident(change.kind, "warning", what, change.since_s, fields, [subject]), time_s
        )

    def _report(self, outliers: Sequence[Outlier], now: Stamp) -> None:
        for outlier in outliers:
            self._history.mark_outlier(outlier.seq)
            if self._outlet.listener:
                self._outlet.listener.entered_top_n(self._device, outlier.seq)
            make = partial(self._outlier_alert, outlier)
            self._offer("stare", make, outlier.score, outlier.time_s, now)

    def _offer(
        self, detector: str, make: Callable[[], Alert], size: float, time_s: float, now: Stamp
    ) -> None:
        if self._ledger.muted:
            self._outlet.counts.muted += 1
            return
        self.alerts += 1
        tally(self._outlet.counts.alerts, detector)
        # The two scores share no scale. A digest's worst is a Mahalanobis alert if it has one.
        self._gate.offer(make, (detector == "mahalanobis", size), time_s, now)

    def _distance_alert(self, row: Row, held: dict[str, float]) -> Alert:
        return Alert(
            id=self._outlet.new_id(),
            site=self._outlet.site,
            device=self._device,
            time=utc(row.time_s),
            detector="mahalanobis",
            seq=row.seq,
            values=held | row.values,
            score=row.distance or 0.0,
            threshold=row.threshold or UNSET,
            fields=self.models.culprits(self.models.monitor.blame()),
        )

    def _outlier_alert(self, outlier: Outlier) -> Alert:
        values, fields = self.models.explain(outlier)
        return Alert(
            id=self._outlet.new_id(),
            site=self._outlet.site,
            device=self._device,
            time=utc(outlier.time_s),
            detector="stare",
            seq=outlier.seq,
            values=values,
            score=outlier.score,
            rank=outlier.rank,
            fields=fields,
        )
