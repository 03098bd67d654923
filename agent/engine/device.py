"""One device. `take` is the pipeline, from a reading to its events."""

from math import inf

from agent.config.schedule import schedule
from agent.config.site import Site
from agent.engine.alerts import MINUTE_S
from agent.engine.device_settings import settings_for
from agent.engine.event_buffer import EventBuffer
from agent.engine.incidents.limits import Limits
from agent.engine.incidents.mute import Mute
from agent.engine.incidents.sensor_faults import SensorFaults
from agent.engine.incidents.sentences import Wording
from agent.engine.incidents.tracker import IncidentTracker
from agent.engine.learner import Learner
from agent.engine.liveness.interval import DAY_S, ReportingInterval
from agent.engine.liveness.silence import MAX_WAIT_S, OVERDUE_GAPS
from agent.engine.readings.clock import ReadingClock
from agent.engine.readings.counters import RATE_SUFFIX
from agent.engine.readings.fields import Fields, with_states
from agent.engine.readings.join import Joined, Joiner
from agent.engine.readings.presence import FieldPresence
from agent.engine.readings.repeats import Repeats
from agent.engine.stored import DEVICE, copy_as
from agent.engine.stored.device import StoredDevice
from agent.model.events import KINDS, Resolution
from agent.model.readings import MAX_FIELDS, Decoded, Extent, GatewayTime, Reading

_FIELD = Extent.FIELD
METERED_DIGEST_S = 3600.0
FORGET_AFTER_READINGS = 1000
FORGET_AFTER_S = 7 * DAY_S
"""A field with no limit is forgotten when it has missed both; at MAX_FIELDS, the first will do."""


class Device:
    """Memory: that of its parts. `now` is on the gateway's clocks, and `when` in device time."""

    def __init__(
        self, name: str, site: Site, buffer: EventBuffer, stored: StoredDevice, now: GatewayTime
    ) -> None:
        """A new device starts from an empty record."""
        shift_s = now.mono_s - stored.saved_s
        self.name, self.source, self.topic = name, stored.source, stored.topic
        self.settings = settings_for(site, name)
        self.named = False
        self.established = stored.established
        self.changed = False
        """Since its models were last stored."""
        self.interval = copy_as(stored.interval, ReportingInterval)
        self.interval.shift(shift_s)
        self.clock = copy_as(stored.clock, ReadingClock)
        self.clock.shift(shift_s)
        self.repeats = Repeats(stored.seen)
        self.fields = Fields(stored.fields)
        self.presence = FieldPresence(stored.fields, stored.listened_s, self.clock)
        self.presence.states = self.fields.states
        self.incidents = incidents = IncidentTracker(
            Wording(name, zone=site.zone), DEVICE + name, buffer
        )
        incidents.restore(stored.incidents, stored.resolved)
        self.mute = Mute(incidents)
        self.mute.restore(stored.mute, now)
        self.limits = Limits(incidents, self.fields, stored.breaches)
        self.sensor_faults = SensorFaults(incidents, self.presence, self.limits, stored.fields)
        joiner, detect = Joiner.restored(stored, shift_s), self.settings.detect
        self.learner = Learner(detect, buffer, incidents, self.fields, self.clock, joiner)
        self.learner.rate_limit.restore(stored.alerts_sent, stored.digest, shift_s)
        self._buffer = buffer
        self._forget_at_round = 0
        incidents.muted = incidents.withholds
        self.configure(site, now)
        self.limits.note_stored()

    def take(
        self,
        reading: Reading,
        message: Decoded,
        now: GatewayTime,
        when: GatewayTime,
        room: int | None,
    ) -> None:
        """`when` is when the reading happened.

        `room` is how many new fields there is memory for, or None if they are the last reading's.
        """
        learner = self.learner
        if self.mute.schedule:
            self.mute.follow(when, wait_s=inf)
        if self.incidents.due_s <= when.mono_s:
            self.incidents.advance(when)
        learner.detectors.timed = when.utc_s == reading.time_s and self.clock.stated_s is not None
        if self.clock.jumped:
            learner.detectors.counters.skip_rates()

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
            self.mute.follow(when)  # a mute that is over ends now that this reading has counted

        # The learned detectors need whole readings.
        if message.settle_s:
            learner.settle(Joined(values, when.utc_s), message.settle_s, now)
        elif room is None and learner.joiner.steady and not faults and reading.extent is not _FIELD:
            learner.judge(values, now.mono_s, when)
        else:
            learner.join(Joined(values, when.utc_s), faults, reading.extent, now)

        if self.presence.absent and learner.joiner.round >= self._forget_at_round:
            self._forget_at_round = learner.joiner.round + FORGET_AFTER_READINGS
            self._forget_absent(when.utc_s - FORGET_AFTER_S, when)

    def hear_nothing(self, now: GatewayTime) -> None:
        """A message has shown that the device is alive, and had none of its fields."""
        when = self.clock.at(now)
        self.fields.expect_change()
        self.presence.hear((), when, live=True)
        self.sensor_faults.check_presence({}, when, by_exception=self.interval.by_exception)

    @property
    def calibrated(self) -> bool:
        return self.learner.calibrated

    @property
    def is_limited(self) -> bool:
        limited = self.limits.fields
        return bool(limited) and (self.named or not limited.isdisjoint(self.fields.known))

    @property
    def may_send_only_changes(self) -> bool:
        return self.interval.by_exception or self.fields.only_states

    @property
    def due_s(self) -> float:
        due_s = self.learner.due_s()
        if self.limits.checks or self.incidents.current or self.mute.schedule:
            device_s = min(self.limits.due_s, self.incidents.due_s, self.mute.check_s)
            due_s = min(due_s, self.clock.due_s(device_s))
        return min(due_s, self.mute.until.mono_s) if self.mute.until else due_s

    def fire(self, now: GatewayTime) -> None:
        if self.due_s > now.mono_s:
            return
        self.changed = True
        # The sum that gave the deadline may have been rounded down.
        when = GatewayTime(self.clock.at(now).mono_s + 1e-6, now.utc_s)
        if self.mute.until and self.mute.until.mono_s <= now.mono_s:
            self.set_mute(0, None, now)
        self.mute.follow(when, self._next_reading_s() if self.incidents.muted else 0.0)
        self.limits.advance(when)
        self.incidents.advance(when)
        self.learner.finish(now, now.mono_s)

    def flush(self, now: GatewayTime) -> None:
        self.changed |= self.due_s < inf
        self.learner.finish(now)

    def configure(self, site: Site, now: GatewayTime) -> None:
        settings = self.settings = settings_for(site, self.name)
        was, learner = self.incidents.wording, self.learner
        self.named = self.name in site.devices
        self.incidents.wording = Wording(
            self.name, settings.label, settings.asset, settings.units, site.zone
        )
        learner.rate_limit.per_minute = 0 if site.metered else settings.alerts.max_per_minute
        usual_digest_s = METERED_DIGEST_S if site.metered else MINUTE_S
        learner.rate_limit.digest_s = settings.alerts.digest_every or usual_digest_s
        self.mute.schedule = schedule(settings.mute_during, site.zone)
        when = self.clock.at(now)
        self.mute.follow(when)
        self._configure_limits(when)
        self.sensor_faults.configure(settings.valid, when)
        if settings.silence_is_off:
            self.incidents.end_all(("silent",), "reconfigured", when)
        for name in self.presence.never_came():
            if name not in self.limits.fields:
                self.forget_field(name, "reconfigured", when)
        if settings.detect != learner.detect or was.zone != site.zone:
            learner.detect = settings.detect
            learner.restore(learner.detectors.stored(now), now)

    def start_new_limits(self, now: GatewayTime) -> None:
        """After a reload, from each value that is still good."""
        if not self.incidents.find("silent"):
            held = {
                name: value
                for name, value in self.fields.held.items()
                if name not in self.sensor_faults.failing
                and not self.incidents.find("sensor_fault", name)
            }
            self.limits.start_from(held, self.clock.at(now))

    def set_mute(self, duration_s: float, reason: str | None, now: GatewayTime) -> None:
        self.mute.set(duration_s, reason, now)
        self.mute.follow(self.clock.at(now))
        self._buffer.unsaved[DEVICE + self.name] = None

    def end(self, how: Resolution, now: GatewayTime, cause: str | None = None) -> None:
        """Count and resolve everything, before the device is replaced or removed."""
        self.flush(now)
        self.learner.close_aggregates()
        self.incidents.end(self.incidents.current, how, self.clock.at(now), cause)
        for name in self.limits.fields:
            self.limits.forget(name, how, self.clock.at(now))

    def long_absent_fields(self, before_s: float = inf) -> list[str]:
        absent = self.learner.joiner.absent(FORGET_AFTER_READINGS, before_s)
        return [name for name in absent if name in self.presence.absent]

    def forget_field(self, name: str, how: Resolution, when: GatewayTime) -> None:
        self.limits.forget(name, how, when)
        for each in (name, name + RATE_SUFFIX):
            self.incidents.forget_field(each, KINDS, how, when)
            self.learner.detectors.drop(each, when)
        self.learner.detectors.counters.watched.pop(name, None)
        self.sensor_faults.failing.pop(name, None)
        self.learner.joiner.turns.pop(name, None)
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
        self, reading: Reading, when: GatewayTime, room: int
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
                self.learner.detectors.counters.watch(name, values[name], when.utc_s)
        if (known, states) != (len(fields.known), len(fields.states)):
            self._configure_limits(when)
        texts = fields.states.intersection(reading.texts)
        self.presence.hear({*values, *faults, *texts}, when, self.clock.live)
        return values, faults

    def _configure_limits(self, when: GatewayTime) -> None:
        self.limits.configure(self.settings, self.incidents.wording.zone, when)
        self.presence.expect(self.limits.fields if self.named else ())

    def _forget_absent(self, before_s: float, when: GatewayTime) -> None:
        for name in self.long_absent_fields(before_s):
            if name not in self.limits.fields:
                self.forget_field(name, "retired", when)
