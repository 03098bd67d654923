"""The learned half of a device: joins its values into whole readings, and has them judged."""

from math import inf

from agent.config.detection import Detect
from agent.engine.aggregates import Aggregates
from agent.engine.alerts import AlertRateLimit
from agent.engine.detectors import Detectors
from agent.engine.event_buffer import EventBuffer
from agent.engine.incidents.tracker import IncidentTracker
from agent.engine.readings.clock import ReadingClock
from agent.engine.readings.fields import Fields
from agent.engine.readings.join import Joined, Joiner
from agent.engine.readings.recent import RecentReadings
from agent.engine.readings.reports import Reports
from agent.engine.stored import DEVICE, MODELS
from agent.engine.stored.models import StoredModels
from agent.model.arrays import unpack
from agent.model.events import LEARNED, Resolution
from agent.model.readings import Extent, GatewayTime


class Learner:
    """Memory: that of its parts. `now` is on the gateway's clocks, and `when` in device time."""

    def __init__(
        self,
        detect: Detect,
        buffer: EventBuffer,
        incidents: IncidentTracker,
        fields: Fields,
        clock: ReadingClock,
        joiner: Joiner,
    ) -> None:
        self.detect = detect
        self.joiner = joiner
        self.calibrated = False
        self.time_s = clock.utc_s
        """Of its newest reading, in UTC."""
        self._name = name = incidents.wording.device
        self.rate_limit = AlertRateLimit(buffer)
        self.recent = RecentReadings(name)
        self.aggregates = Aggregates(name)
        self._buffer = buffer
        self._incidents = incidents
        self._fields = fields
        self._clock = clock
        self._reports: Reports | None = None
        self.detectors = self._new_detectors((0, 0))

    def settle(self, part: Joined, settle_s: float, now: GatewayTime) -> None:
        """Take a whole message that the next one may complete within this time."""
        self._reports = self._reports or Reports()
        if report := self._reports.add(part, now.mono_s, settle_s):
            self.join(report, (), Extent.MESSAGE, now)

    def join(self, part: Joined, faults: tuple[str, ...], extent: Extent, now: GatewayTime) -> None:
        """Take values that may be only some of a reading's."""
        if part.values or faults:
            self._judge_joined(self.joiner.add(part, faults, extent, now.mono_s), now)

    def judge(self, values: dict[str, float], mono_s: float, when: GatewayTime) -> None:
        """Take a whole reading."""
        fields, now = self._fields, GatewayTime(mono_s, when.utc_s)
        if self._clock.in_backlog:
            fields.held = values | fields.held
        else:
            fields.held.update(values)
            self.time_s = when.utc_s
        self._buffer.counts.readings += 1
        summarises = self._buffer.aggregates is not None
        try:
            if summarises and not self.aggregates.covers(when.utc_s):
                self.close_aggregates()
            row = self.detectors.judge(values, fields.states, fields.held, now, when)
            values = row.values | row.totals if row.totals else row.values
        except Exception as error:
            self._model_failed(error, now)
        if summarises:
            self.aggregates.add(values, when.utc_s)
        if not self.calibrated and self.detectors.models.mahalanobis.progress >= 1:
            self.calibrated = True
            self._buffer.unsaved.update({DEVICE + self._name: None, MODELS + self._name: None})

    def due_s(self) -> float:
        """When `finish` next has something to close."""
        # This is asked after every reading, and `min` costs more than the rest of it.
        due_s = self.detectors.slide_due.mono_s
        if self.rate_limit.due_s < due_s:
            due_s = self.rate_limit.due_s
        if self.joiner.due_s < due_s:
            due_s = self.joiner.due_s
        return min(due_s, self._reports.due_s) if self._reports else due_s

    def finish(self, now: GatewayTime, until_s: float = inf) -> None:
        """Close the reading, the slide and the digest that are due by `until_s`, in that order."""
        if self._reports and self._reports.due_s <= until_s and (report := self._reports.close()):
            self.join(report, (), Extent.MESSAGE, now)
        if self.joiner.due_s <= until_s:
            self._judge_joined(self.joiner.close(), now)
        if self.detectors.slide_due.mono_s <= until_s:
            try:
                self.detectors.close_slide(now.mono_s)
            except Exception as error:
                self._model_failed(error, now)
        if self.rate_limit.due_s <= until_s:
            self.rate_limit.send_digest(now.utc_s)

    def close_aggregates(self) -> None:
        if self._buffer.aggregates is not None and (aggregates := self.aggregates.close()):
            self.detectors.anomalies.summarised(aggregates, learn=not self._incidents.muted)
            self._buffer.aggregates += aggregates

    def restore(self, stored: StoredModels | bytes, now: GatewayTime) -> None:
        try:
            stored = unpack(stored, StoredModels) if isinstance(stored, bytes) else stored
            self.detectors = self._new_detectors((stored.readings, stored.alerts))
            if not self.detectors.restore(stored, now):
                self.start_afresh("reconfigured", now)
        except Exception as error:
            self._model_failed(error, now)
        self.calibrated = self.detectors.models.mahalanobis.progress >= 1

    def start_afresh(self, how: Resolution, now: GatewayTime) -> None:
        """Forget what has been learned. Limits and the validity of values are not learned."""
        self.detectors = self._new_detectors((self.detectors.readings, self.detectors.alerts))
        for name, value in self._fields.held.items():
            if name not in self._fields.states:
                self.detectors.counters.watch(name, value, self._clock.utc_s)
        self.recent.forget_distances()
        self._incidents.end_all(LEARNED, how, self._clock.at(now))
        self.calibrated = False
        self._buffer.unsaved[MODELS + self._name] = None

    def _judge_joined(self, readings: list[Joined], now: GatewayTime) -> None:
        for joined in readings:
            self.judge(joined.values, now.mono_s, GatewayTime(self._clock.device_s, joined.time_s))

    def _new_detectors(self, counts: tuple[int, int]) -> Detectors:
        parts = self._buffer, self._incidents, self.rate_limit, self.recent
        return Detectors(self.detect, *parts, counts)

    def _model_failed(self, error: Exception, now: GatewayTime) -> None:
        """One device's model must not stop the others, nor this device's limits."""
        text = f"the model of {self._name!r} failed and starts afresh: {error!r}"
        self._buffer.report_error(text)
        self.start_afresh("relearned", now)
