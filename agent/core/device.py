"""One device. `take` is the pipeline, from a reading to its events."""

from math import inf

from agent.config.schedule import schedule
from agent.config.site import Site
from agent.core.alerts import MINUTE_S, AlertRateLimit
from agent.core.detectors import Detectors
from agent.core.device_settings import settings_for
from agent.core.event_buffer import EventBuffer
from agent.core.incidents.limits import Limits
from agent.core.incidents.mute import Mute
from agent.core.incidents.sensor_faults import SensorFaults
from agent.core.incidents.sentences import Wording
from agent.core.incidents.tracker import IncidentTracker
from agent.core.liveness.interval import DAY_S, ReportingInterval
from agent.core.liveness.silence import MAX_WAIT_S, OVERDUE_GAPS
from agent.core.readings.clock import ReadingClock
from agent.core.readings.counters import RATE_SUFFIX
from agent.core.readings.fields import Fields, with_states
from agent.core.readings.join import Joined, Joiner
from agent.core.readings.presence import FieldPresence
from agent.core.readings.recent import RecentReadings
from agent.core.readings.repeats import Repeats
from agent.core.readings.reports import Reports
from agent.detect.summaries import Summaries
from agent.model.arrays import unpack
from agent.model.events import KINDS, LEARNED, Resolution
from agent.model.readings import MAX_FIELDS, Decoded, Extent, Reading, Stamp
from agent.model.stored import DEVICE, MODELS, copy_as
from agent.model.stored.device import StoredDevice
from agent.model.stored.models import StoredModels

_FIELD = Extent.FIELD
METERED_DIGEST_S = 3600.0
FORGET_AFTER_READINGS = 1000
FORGET_AFTER_S = 7 * DAY_S
"""A field with no limit is forgotten when it has missed both; at MAX_FIELDS, the first will do."""


class Device:
    """Memory: that of its parts. `now` is on the gateway's clocks, and `when` in device time."""

    def __init__(
        self, name: str, site: Site, buffer: EventBuffer, stored: StoredDevice, now: Stamp
    ) -> None:
        """A new device starts from an empty record."""
        shift_s = now.mono_s - stored.saved_s
        self.name, self.source, self.topic = name, stored.source, stored.topic
        self.settings = settings_for(site, name)
        self.named = False
        self.established = stored.established
        self.calibrated = False
        self.changed = False
        """Since its models were last stored."""
        self.interval = copy_as(stored.interval, ReportingInterval)
        self.interval.shift(shift_s)
        self.clock = copy_as(stored.clock, ReadingClock)
        self.clock.shift(shift_s)
        self.time_s = self.clock.utc_s
        """Of its newest reading, in UTC."""
        self.repeats = Repeats(stored.seen)
        self.fields = Fields(stored.fields)
        self.presence = FieldPresence(stored.fields, stored.listened_s, self.clock)
        self.presence.states = self.fields.states
        self.joiner = Joiner.restored(stored, shift_s)
        self.incidents = incidents = IncidentTracker(
            Wording(name, zone=site.zone), DEVICE + name, buffer
        )
        incidents.restore(stored.incidents, stored.resolved)
        self.mute = Mute(incidents)
        self.mute.restore(stored.mute, now)
        self.limits = Limits(incidents, self.fields, stored.breaches)
        self.sensor_faults = SensorFaults(incidents, self.presence, self.limits, stored.fields)
        self.rate_limit = AlertRateLimit(buffer)
        self.rate_limit.restore(stored.alerts_sent, stored.digest, shift_s)
        self.recent = RecentReadings(name)
        self.summaries = Summaries(name)
        self._buffer = buffer
        self._reports: Reports | None = None
        self.detectors = self._new_detectors((0, 0))
        incidents.muted = incidents.withholds
        self.configure(site, now)
        self.limits.note_stored()

    def take(
        self, reading: Reading, message: Decoded, now: Stamp, when: Stamp, room: int | None
    ) -> None:
        """`when` is when the reading happened.

        `room` is how many new fields there is memory for, or None if they are the last reading's.
        """
        if self.mute.schedule:
            self.mute.follow(when, wait_s=inf)
        if self.incidents.due_s <= when.mono_s:
            self.incidents.advance(when)
        self.detectors.timed = when.utc_s == reading.time_s and self.clock.stated_s is not None
        if self.clock.jumped:
            self.detectors.counters.skip_rates()

        # Which of its fields have a place, and which have a valid value?
        faults: tuple[str, ...] = ()
        if room is None:
            values = with_states(reading)
            self.presence.hear_same(when, self.clock.live)
        else:
            values, faults = self._admit_fields(reading, when, room)
        if faults or self.sensor_faults.valid or self.sensor_faults.failing:
            values, faults = self.sensor_faults.check(values, faults, when, self._buffer.counts)
        if self.presence.absent or self.incidents.current:
            self.sensor_faults.check_presence(values, when, by_exception=message.by_exception)

        # Limits are checked on each value as it comes.
        if self.limits.checks:
            self.limits.check(values, when, self.clock)
        if self.incidents.muted:
            self.mute.follow(when)

        # The learned detectors need whole readings.
        if message.settle_s:
            self._reports = self._reports or Reports()
            if report := self._reports.add(
                Joined(values, when.utc_s), now.mono_s, message.settle_s
            ):
                self._join(report, (), Extent.MESSAGE, now)
        elif room is None and self.joiner.steady and not faults and reading.extent is not _FIELD:
            self._judge(values, now.mono_s, when)
        else:
            self._join(Joined(values, when.utc_s), faults, reading.extent, now)

    def hear_nothing(self, now: Stamp) -> None:
        """A message has shown that the device is alive, and had none of its fields."""
        when = self.clock.at(now)
        self.fields.expect_change()
        self.presence.hear((), when, live=True)
        self.sensor_faults.check_presence({}, when, by_exception=self.interval.by_exception)

    @property
    def is_limited(self) -> bool:
        limited = self.limits.fields
        return bool(limited) and (self.named or not limited.isdisjoint(self.fields.known))

    @property
    def may_send_only_changes(self) -> bool:
        return self.interval.by_exception or self.fields.only_states

    @property
    def due_s(self) -> float:
        # This is asked after every reading, and `min` costs more than the rest of it.
        due_s = self.detectors.slide_due.mono_s
        if self.rate_limit.due_s < due_s:
            due_s = self.rate_limit.due_s
        if self.joiner.due_s < due_s:
            due_s = self.joiner.due_s
        if self.limits.checks or self.incidents.current or self.mute.schedule:
            device_s = min(self.limits.due_s, self.incidents.due_s, self.mute.check_s)
            due_s = min(due_s, self.clock.due_s(device_s))
        if self._reports:
            due_s = min(due_s, self._reports.due_s)
        return min(due_s, self.mute.until.mono_s) if self.mute.until else due_s

    def fire(self, now: Stamp) -> None:
        if self.due_s > now.mono_s:
            return
        self.changed = True
        # The sum that gave the deadline may have been rounded down.
        when = Stamp(self.clock.at(now).mono_s + 1e-6, now.utc_s)
        if self.mute.until and self.mute.until.mono_s <= now.mono_s:
            self.set_mute(0, None, now)
        self.mute.follow(when, self._next_reading_s() if self.incidents.muted else 0.0)
        self.limits.advance(when)
        self.incidents.advance(when)
        self._finish(now, now.mono_s)

    def flush(self, now: Stamp) -> None:
        self.changed |= self.due_s < inf
        self._finish(now, inf)

    def close_summaries(self) -> None:
        if summaries := self.summaries.close():
            self.detectors.anomalies.summarised(summaries, learn=not self.incidents.muted)
            if self._buffer.summaries is not None:
                self._buffer.summaries += summaries

    def configure(self, site: Site, now: Stamp) -> None:
        settings = self.settings = settings_for(site, self.name)
        was = self.incidents.wording
        self.named = self.name in site.devices
        self.incidents.wording = Wording(
            self.name, settings.label, settings.asset, settings.units, site.zone
        )
        self.rate_limit.per_minute = 0 if site.metered else settings.alerts.max_per_minute
        usual_digest_s = METERED_DIGEST_S if site.metered else MINUTE_S
        self.rate_limit.digest_s = settings.alerts.digest_every or usual_digest_s
        self.sensor_faults.valid = settings.valid
        self.mute.schedule = schedule(settings.mute_during, site.zone)
        when = self.clock.at(now)
        self.mute.follow(when)
        self._configure_limits(when)
        if settings.silence_is_off:
            self.incidents.end_all(("silent",), "reconfigured", when)
        for name in self.presence.never_came():
            if name not in self.limits.fields:
                self.forget_field(name, "reconfigured", when)
        if settings.detect != self.detectors.detect or was.zone != site.zone:
            self.restore_models(self.detectors.stored(now), now)

    def start_new_limits(self, now: Stamp) -> None:
        """After a reload, from each value that is still good."""
        if not self.incidents.find("silent"):
            held = {
                name: value
                for name, value in self.fields.held.items()
                if name not in self.sensor_faults.failing
                and not self.incidents.find("sensor_fault", name)
            }
            self.limits.start_from(held, self.clock.at(now))

    def restore_models(self, stored: StoredModels | bytes, now: Stamp) -> None:
        try:
            stored = unpack(stored, StoredModels) if isinstance(stored, bytes) else stored
            self.detectors = self._new_detectors((stored.readings, stored.alerts))
            if not self.detectors.restore(stored, now):
                self.start_afresh("reconfigured", now)
        except Exception as error:
            self._model_failed(error, now)
        self.calibrated = self.detectors.models.mahalanobis.progress >= 1

    def start_afresh(self, how: Resolution, now: Stamp) -> None:
        """Forget what has been learned. Limits and the validity of values are not learned."""
        self.detectors = self._new_detectors((self.detectors.readings, self.detectors.alerts))
        for name, value in self.fields.held.items():
            if name not in self.fields.states:
                self.detectors.counters.watch(name, value, self.clock.utc_s)
        self.recent.forget_distances()
        self.incidents.end_all(LEARNED, how, self.clock.at(now))
        self.calibrated = False
        self._buffer.unsaved[MODELS + self.name] = None

    def set_mute(self, duration_s: float, reason: str | None, now: Stamp) -> None:
        self.mute.set(duration_s, reason, now)
        self.mute.follow(self.clock.at(now))
        self._buffer.unsaved[DEVICE + self.name] = None

    def end(self, how: Resolution, now: Stamp, cause: str | None = None) -> None:
        """Count and resolve everything, before the device is replaced or removed."""
        self.flush(now)
        self.close_summaries()
        self.incidents.end(self.incidents.current, how, self.clock.at(now), cause)
        for name in self.limits.fields:
            self.limits.forget(name, how, self.clock.at(now))

    def long_absent_fields(self, before_s: float = inf) -> list[str]:
        absent = self.joiner.absent(FORGET_AFTER_READINGS, before_s)
        return [name for name in absent if name in self.presence.absent]

    def forget_field(self, name: str, how: Resolution, when: Stamp) -> None:
        self.limits.forget(name, how, when)
        for each in (name, name + RATE_SUFFIX):
            self.incidents.forget_field(each, KINDS, how, when)
            self.detectors.drop(each, when)
        self.detectors.counters.watched.pop(name, None)
        self.sensor_faults.failing.pop(name, None)
        self.joiner.turns.pop(name, None)
        self.presence.forget(name)
        self.presence.expect(self.limits.fields & {name})
        if name in self.fields.known:
            self.fields.forget(name)
            self.changed = True

    def _next_reading_s(self) -> float:
        """How long it is worth waiting for one. A logger's values are unknown until it comes."""
        if not self.interval.gaps_s or self.interval.irregular():
            return 0.0
        return min(
            OVERDUE_GAPS * self.interval.usual_gap_s(), inf if self.clock.batches else MAX_WAIT_S
        )

    def _admit_fields(
        self, reading: Reading, when: Stamp, room: int
    ) -> tuple[dict[str, float], tuple[str, ...]]:
        fields, settings = self.fields, self.settings
        if len(fields.known) >= MAX_FIELDS and not reading.values.keys() <= fields.known.keys():
            self._forget_absent(inf, when)
        known, states = len(fields.known), len(fields.states)
        configured = {*settings.limits, *settings.valid, *self.limits.fields}
        new = [name for name in reading.values if name not in fields.held]
        values, faults = fields.admit(reading, self.topic, configured, room, self._buffer.counts)
        for name in new:
            if name in values:
                self.detectors.counters.watch(name, values[name], when.utc_s)
        if (known, states) != (len(fields.known), len(fields.states)):
            self._configure_limits(when)
        self.presence.hear({*values, *faults}, when, self.clock.live)
        return values, faults

    def _configure_limits(self, when: Stamp) -> None:
        self.limits.configure(self.settings, self.incidents.wording.zone, when)
        self.presence.expect(self.limits.fields if self.named else ())

    def _join(self, part: Joined, faults: tuple[str, ...], extent: Extent, now: Stamp) -> None:
        if part.values or faults:
            for joined in self.joiner.add(part, faults, extent, now.mono_s):
                self._judge(joined.values, now.mono_s, Stamp(self.clock.device_s, joined.time_s))

    def _judge(self, values: dict[str, float], mono_s: float, when: Stamp) -> None:
        fields, detectors, now = self.fields, self.detectors, Stamp(mono_s, when.utc_s)
        if self.clock.in_backlog:
            fields.held = values | fields.held
        else:
            fields.held.update(values)
            self.time_s = when.utc_s
        self._buffer.counts.readings += 1
        try:
            if not self.summaries.covers(when.utc_s):
                self.close_summaries()
            row = detectors.judge(values, fields.states, fields.held, now, when)
            values = row.values | row.totals if row.totals else row.values
        except Exception as error:
            self._model_failed(error, now)
        self.summaries.add(values, when.utc_s)
        if not self.calibrated and self.detectors.models.mahalanobis.progress >= 1:
            self.calibrated = True
            self._buffer.unsaved.update({DEVICE + self.name: None, MODELS + self.name: None})
        if not detectors.readings % FORGET_AFTER_READINGS:
            self._forget_absent(when.utc_s - FORGET_AFTER_S, when)

    def _finish(self, now: Stamp, until_s: float) -> None:
        """Close the reading, the slide and the digest that are due by `until_s`, in that order."""
        if self._reports and self._reports.due_s <= until_s and (report := self._reports.close()):
            self._join(report, (), Extent.MESSAGE, now)
        if self.joiner.due_s <= until_s:
            for joined in self.joiner.close():
                self._judge(joined.values, now.mono_s, Stamp(self.clock.device_s, joined.time_s))
        if self.detectors.slide_due.mono_s <= until_s:
            try:
                self.detectors.close_slide(now.mono_s)
            except Exception as error:
                self._model_failed(error, now)
        if self.rate_limit.due_s <= until_s:
            self.rate_limit.send_digest(now.utc_s)

    def _forget_absent(self, before_s: float, when: Stamp) -> None:
        for name in self.long_absent_fields(before_s):
            if name not in self.limits.fields:
                self.forget_field(name, "retired", when)

    def _new_detectors(self, counts: tuple[int, int]) -> Detectors:
        parts = self._buffer, self.incidents, self.rate_limit, self.recent
        return Detectors(self.settings.detect, *parts, counts)

    def _model_failed(self, error: Exception, now: Stamp) -> None:
        """One device's model must not stop the others, nor this device's limits."""
        self._buffer.report_error(f"the model of {self.name!r} failed and starts afresh: {error!r}")
        self.start_afresh("relearned", now)
