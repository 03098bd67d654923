"""One device: the way of its readings, and its deadlines.

valid → limits → join → counters → judge
"""

from math import inf

from agent.config.site import Site
from agent.core.alerts import MINUTE_S, AlertGate
from agent.core.detectors import NEVER, Detectors
from agent.core.event_buffer import EventBuffer
from agent.core.incidents.limits import Limits
from agent.core.incidents.sensor_faults import Faults
from agent.core.incidents.tracker import IncidentTracker
from agent.core.models import Models, ModelsState
from agent.core.readings.counters import RATE_SUFFIX
from agent.core.readings.fields import FORGET_AFTER_ROUNDS, FORGET_AFTER_S
from agent.core.readings.join import Joined
from agent.core.readings.recent import RecentReadings
from agent.core.readings.repeats import Repeats
from agent.core.records import DEVICE_PREFIX, DeviceRecord
from agent.model.arrays import pack, unpack
from agent.model.events import KINDS, Resolution, utc
from agent.model.readings import Extent, Reading, Stamp
from agent.model.views import DeviceDetail, DeviceState, DeviceView

METERED_DIGEST_S = 3600.0
_FIELD = Extent.FIELD


class Device:
    """Memory: that of its parts."""

    def __init__(
        self,
        name: str,
        site: Site,
        outlet: EventBuffer,
        record: DeviceRecord,
        now: Stamp,
        history: RecentReadings | None = None,
    ) -> None:
        """A new device, a restored one and a reconfigured one all start from a record."""
        self.name = name
        self.key = DEVICE_PREFIX + name
        self.settings = settings = site.settings_for(name)
        self.source = record.source
        self.established = record.established
        """It is known to belong here, so it keeps its place and its silence matters."""
        self.changed = False
        """Since its record was last taken."""
        self.history = history or RecentReadings(name)
        self.ledger = ledger = IncidentTracker(name, self.key, outlet, record.cases)
        shift_s = now.mono_s - record.saved.mono_s
        self.rhythm = record.rhythm
        self.rhythm.shift(shift_s)
        self.repeats = Repeats()
        self._outlet = outlet
        self.fields = record.fields
        self._joiner = record.fields.joiner
        self._joiner.due_s += shift_s
        self._faults = Faults(settings.valid, ledger, record.troubles, shift_s)
        self._limits = Limits(settings.limits, ledger, record.breaches, shift_s)
        self._limits.drop_outdated(now.utc_s)
        per_minute = 0 if site.metered else settings.alerts.max_per_minute
        digest_s = settings.alerts.digest_every or (METERED_DIGEST_S if site.metered else MINUTE_S)
        self._gate = AlertGate(per_minute, digest_s, outlet, record.gate, shift_s)
        self._judge = Detectors(name, settings.detect, outlet, ledger, self._gate, self.history)
        self._restore_models(record, shift_s, now)
        self.calibrated = self._judge.models.monitor.progress >= 1
        self._muted_until: Stamp | None = None
        if until := record.muted_until:
            # A mute runs on while the agent is stopped. A clock that went back cannot lengthen it.
            left_s = min(until.utc_s - now.utc_s, until.mono_s - record.saved.mono_s)
            self.mute(left_s, now)

    def record(self, now: Stamp) -> DeviceRecord:
        judge, until = self._judge, self._muted_until
        return DeviceRecord(
            now,
            self.source,
            self.rhythm,
            self.established,
            judge.readings,
            judge.alerts,
            until and Stamp(until.mono_s, now.utc_s + until.mono_s - now.mono_s),
            None if judge.slide_due is NEVER else judge.slide_due,
            self.fields,
            self._gate.state(),
            self.ledger.cases,
            self._limits.breaches,
            self._faults.troubles,
            pack(judge.models.state()),
        )

    def take(self, reading: Reading, arrival: Stamp) -> None:
        now = arrival if reading.time_s is None else Stamp(arrival.mono_s, reading.time_s)
        values, faults = reading.values, reading.faults
        same_fields = not faults and values.keys() == self._joiner.turns.keys()
        if not same_fields and (faults or not values.keys() <= self._joiner.turns.keys()):
            values, faults = self._admit_fields(reading, now)
        if faults or self.settings.valid or self._faults.troubles:
            values, faults = self._faults.sift(values, faults, now, self._outlet.counts)
        if self.settings.limits:
            self._limits.check(values, now, self.rhythm)
        if same_fields and not faults and self._joiner.steady and reading.extent is not _FIELD:
            self._use(values, now)
            return
        for joined in self._joiner.add(
            Joined(values, now.utc_s), faults, reading.extent, now.mono_s
        ):
            self._use(joined.values, Stamp(now.mono_s, joined.time_s))

    @property
    def due_s(self) -> float:
        # This is asked after every reading, and `min` costs more than the rest of it.
        due_s = self._judge.slide_due.mono_s
        if self._gate.due_s < due_s:
            due_s = self._gate.due_s
        if self._joiner.due_s < due_s:
            due_s = self._joiner.due_s
        if self._limits.breaches:
            due_s = min(due_s, self._limits.due_s)
        return min(due_s, self._muted_until.mono_s) if self._muted_until else due_s

    def fire(self, now: Stamp) -> None:
        if self.due_s > now.mono_s:
            return
        self.changed = True
        if self._muted_until and self._muted_until.mono_s <= now.mono_s:
            self.mute(0, now)
        self._limits.fire(now)
        self._finish(now, now.mono_s)

    def flush(self, now: Stamp) -> None:
        self.changed |= self.due_s < inf
        self._finish(now, inf)

    def mute(self, duration_s: float, now: Stamp) -> None:
        if duration_s > 0:
            self.ledger.muted = True
            self._muted_until = Stamp(now.mono_s + duration_s, now.utc_s + duration_s)
        else:
            self._muted_until = None
            self.ledger.unmute(now.utc_s)

    def end(self, how: Resolution, now: Stamp) -> None:
        """Count and resolve everything, before the device is replaced or removed."""
        self.flush(now)
        self.ledger.clear_all(KINDS, how, now.utc_s)

    def relearn(self, now: Stamp) -> None:
        """Limits and the validity of values are not learned, so their incidents stay."""
        self.flush(now)
        self._judge.start_afresh("relearned", now.utc_s)
        self._forget_absent(inf, now.utc_s)
        self.fields.watch_afresh()
        self.calibrated = False

    def view(self) -> DeviceView:
        judge, last, fields = self._judge, self._judge.last, self.fields
        return DeviceView(
            self.name,
            self._state(),
            judge.readings,
            judge.models.monitor.progress,
            None if fields.time_s is None else utc(fields.time_s),
            dict(fields.held),
            last.distance if last else None,
            last.threshold if last else None,
            judge.alerts,
            utc(self._muted_until.utc_s) if self._muted_until else None,
        )

    def detail(self) -> DeviceDetail:
        incidents = [*self.ledger.recent, *self.ledger.open_incidents()]
        return DeviceDetail(
            self.view(),
            self.history.rows(),
            sorted(self.history.outliers),
            self.models.bands(),
            sorted(incidents, key=lambda incident: incident.since),
        )

    @property
    def models(self) -> Models:
        return self._judge.models

    def _state(self) -> DeviceState:
        if self.ledger.muted:
            return "muted"
        if self.ledger.kinds:
            return "incident"
        return "ok" if self.calibrated else "calibrating"

    def _use(self, values: dict[str, float], now: Stamp) -> None:
        judge, fields, time_s = self._judge, self.fields, now.utc_s
        fields.held.update(values)
        fields.time_s = time_s
        self._outlet.counts.readings += 1
        try:
            if fields.counters.watched:
                readings = self.settings.detect.calibration.readings
                values, dropped = fields.counters.convert(values, time_s, readings)
                for name in dropped:
                    self._drop_column(name, time_s)
            judge.judge(values, fields.held, now)
        except Exception as error:
            self._model_failed(error, time_s)
        if not self.calibrated and judge.models.monitor.progress >= 1:
            self.calibrated = True
            self._outlet.urgent.add(self.key)
        if not judge.readings % FORGET_AFTER_ROUNDS:
            self._forget_absent(time_s - FORGET_AFTER_S, time_s)

    def _finish(self, now: Stamp, until_s: float) -> None:
        """Close the reading, the slide and the digest that are due by `until_s`, in that order."""
        if self._joiner.due_s <= until_s:
            for joined in self._joiner.close():
                self._use(joined.values, Stamp(now.mono_s, joined.time_s))
        if self._judge.slide_due.mono_s <= until_s:
            try:
                self._judge.close_slide(now.mono_s)
            except Exception as error:
                self._model_failed(error, now.utc_s)
        if self._gate.due_s <= until_s:
            self._gate.send_digest(now.utc_s)

    def _admit_fields(
        self, reading: Reading, now: Stamp
    ) -> tuple[dict[str, float], tuple[str, ...]]:
        fields, settings, values, faults = (
            self.fields,
            self.settings,
            reading.values,
            reading.faults,
        )
        if values:
            faults = fields.real_faults(
                faults, {*settings.valid, *settings.limits, *reading.not_finite}
            )
        if fields.overflows([*values, *faults]):
            self._forget_absent(inf, now.utc_s)
        return fields.admit(values, faults, now.utc_s, self._outlet.counts)

    def _forget_absent(self, before_s: float, time_s: float) -> None:
        for name in self.fields.forget_absent(before_s):
            self._limits.forget(name, "retired", time_s)
            self._faults.forget(name, time_s)
            self._drop_column(name, time_s)
            self._drop_column(name + RATE_SUFFIX, time_s)

    def _drop_column(self, name: str, time_s: float) -> None:
        self.models.drop(name)
        self.ledger.clear("stuck", name, "retired", time_s)

    def _restore_models(self, record: DeviceRecord, shift_s: float, now: Stamp) -> None:
        judge = self._judge
        judge.readings, judge.alerts = record.readings, record.alerts
        if record.models is None:
            return
        try:
            state = unpack(record.models, ModelsState)
            judge.models = Models(self.settings.detect, record.readings, state)
        except Exception as error:
            self._model_failed(error, now.utc_s)
            return
        if not judge.models.monitor_kept:
            judge.start_afresh("reconfigured", now.utc_s)
        elif due := record.slide_due:
            judge.slide_due = Stamp(due.mono_s + shift_s, due.utc_s)

    def _model_failed(self, error: Exception, time_s: float) -> None:
        """One device's model must not stop the others, nor this device's limits."""
        self._outlet.report_error(f"the model of {self.name!r} failed and starts afresh: {error!r}")
        self._judge.start_afresh("relearned", time_s)
        self.calibrated = False
