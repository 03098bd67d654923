"""One device. `Device.take` is the whole way from a reading to its events.

Throughout, `now` is on the gateway's clocks, and `when` is in the device's own time.
"""

from math import inf

from agent.config.schedule import schedule
from agent.config.site import Site
from agent.engine.aggregates import Aggregates
from agent.engine.alerts import AlertModels
from agent.engine.anomalies import Anomalies
from agent.engine.cadence import MIN_ALLOWANCE_S
from agent.engine.duplicates import Duplicates
from agent.engine.field import Fields, Joined
from agent.engine.incidents import ActiveMute, IncidentTracker
from agent.engine.limits import Limits
from agent.engine.memory import MemoryBudget
from agent.engine.mute import SCHEDULED, Mute
from agent.engine.neighbours import Neighbours
from agent.engine.outages import Outages
from agent.engine.output import Output
from agent.engine.sample import Sample
from agent.engine.sensor_faults import SensorFaults
from agent.engine.settings import settings_for
from agent.engine.stored import DEVICE, StoredDevice, StoredModels
from agent.engine.throttle import Throttle
from agent.engine.timing import JITTER_S, Batch
from agent.engine.wording import Wording
from agent.model.aggregates import Aggregate
from agent.model.arrays import unpack
from agent.model.clocks import (
    DAY_S,
    HOUR_S,
    LONG_AGO,
    MINUTE_S,
    NEVER,
    WEEK_S,
    DeviceSeconds,
    DeviceTime,
    GatewayTime,
    MonotonicSeconds,
    UtcSeconds,
)
from agent.model.events import KINDS, LEARNED, Resolution
from agent.model.readings import MAX_FIELDS, RATE_SUFFIX, Battery, Decoded, Reading, SessionState
from agent.model.views import DeviceLimits

FORGET_AFTER_READINGS = 1000
"""A field with no limit is forgotten when it has been absent for this many readings and for
FORGET_AFTER_S. When a new field needs its place, the readings alone are enough."""
FORGET_AFTER_S = WEEK_S
FRESH_RECORD_S = 300.0
"""A record that was stored no longer than this before a start is taken to have the last values."""
METERED_DIGEST_S = HOUR_S
OVERDUE_GAPS = 1.5
"""After this many usual gaps without a message, a device's next reading is no longer waited for."""
MAX_WAIT_S = 900.0
"""The longest that an incident is held back to wait for a reading that may explain it."""


class Device:
    """All that the engine keeps for one device, and the order in which its parts see a reading.

    Memory: see `memory.device_bytes`, which estimates it from the fields and the settings.
    """

    def __init__(
        self,
        name: str,
        site: Site,
        stored: StoredDevice,
        now: GatewayTime,
        output: Output,
        outages: Outages,
        memory: MemoryBudget,
        neighbours: Neighbours,
    ) -> None:
        """A new device starts from `StoredDevice.new`. Its models come from `restore_models`."""
        self.name, self.source, self.topic = name, stored.source, stored.topic
        self.former_name = stored.former_name
        self.settings = settings_for(site, name, self.former_name)
        self.is_named = False
        """The site file has this exact name under `devices`."""
        self.is_established = stored.is_established
        """The device is known to belong here, so it keeps its place and its silence matters."""
        self.resets = 0
        """How often in this run its models have been discarded, or a field has been forgotten."""
        self.refused_fields = stored.refused_fields
        self.newest_s = stored.clock.time.utc_s
        """The time of its newest joined reading."""
        self.session: SessionState | None = None
        """What its protocol says of it, if that has sessions."""
        self._output, self._outages, self._memory = output, outages, memory
        self._key = DEVICE + name
        self._forget_at_row = 0

        shift_s = now.mono_s - stored.saved.mono_s
        self.liveness, self.clock, self.joiner = stored.liveness, stored.clock, stored.joiner
        self.liveness.shift(shift_s)
        self.joiner.shift(shift_s)
        stopped_s = self.clock.resume(stored.saved, now)
        # A gateway with no clock battery boots at the time at which it lost power. So after a boot,
        # only a sensor's own clock can tell how much time has passed.
        has_booted = abs(shift_s - stopped_s) > JITTER_S
        unsure_s = self.clock.resumed_s if has_booted and not self.clock.last else LONG_AGO
        self.battery = stored.battery
        self.duplicates = Duplicates(stored.checksums)
        self.fields = fields = Fields(
            stored.fields, stored.message_gaps, stored.heard_s, stopped_s, unsure_s
        )
        self.incidents = incidents = IncidentTracker(
            Wording(name, zone=site.zone),
            self._key,
            output,
            stored.incidents,
            stored.recoveries,
            self.clock,
            self._caveat,
        )
        self.mute = Mute(incidents, stored.mute, now)
        self.limits = Limits(incidents, fields, stored.limits, stopped_s)
        self.throttle = Throttle(output, stored.alerts_sent, stored.digest, shift_s)
        self.alerts = AlertModels(self.settings.detect, fields, incidents, self.throttle, output)
        self.anomalies = Anomalies(incidents, neighbours, self.alerts, self.clock.at)
        self.aggregates = Aggregates(self, stored.standing, self._finish_aggregate)
        if stopped_s > FRESH_RECORD_S and self.clock.values_stand:
            # After a kill, a number in an old record may not be the last that was sent.
            self.aggregates.expire(fields.known - self.never_repeated(), self.clock.time)
        self.sensor_faults = SensorFaults(
            incidents, fields, self.limits, self.aggregates, output.counts
        )
        fields.restart_counters()
        self.configure(site, now)
        incidents.resume(self.clock.at(now), stopped_s)
        if self.liveness.messages:
            self.start_new_limits(now)

    # From a reading to its events

    def take(
        self,
        reading: Reading,
        message: Decoded,
        topic: str | None,
        now: GatewayTime,
        batch: Batch | None = None,
        is_counted: bool = False,
    ) -> bool:
        """Take one reading of a message. Returns False if it was only a duplicate.

        `is_counted` says that an earlier reading has counted the message as a sign of life.
        """
        if (news := self.duplicates.remove(reading, message, now.mono_s)) is None:
            return False
        if not is_counted:
            self.mark_alive(message.source, now)
        self.topic, self.session = topic, message.session
        self.touch()
        sample = self.clock.date(news, now, batch, self.fields.by_name)
        if sample.is_backlog:
            self.incidents.leave_out_backlog(sample.time.device_s, self.newest_s)
        self.liveness.is_buffered |= sample.is_buffered
        self.liveness.by_exception |= message.by_exception

        # No deadline fires inside a batch, so first do what was due before this reading.
        if self.mute.schedule and not self.incidents.withholds:
            self.mute.update(sample.time)
        if self.incidents.due_s <= sample.time.device_s:
            self.incidents.advance(sample.time)
        if not sample.is_live:
            self.limits.catch_up(sample.time)

        self.aggregates.skip_silence(sample.time)

        # Each value is checked as it comes.
        sample = self.limits.with_texts(sample) if self.limits.of_texts else sample
        if not self.fields.are_familiar(sample.reading):
            sample = self.admit_fields(sample, now)
        self.fields.mark_heard(sample, topic, message.settle_s)
        sample = self.sensor_faults.validate(sample)
        if self.fields.absent or self.incidents.current:
            self.sensor_faults.check_presence(sample, message.by_exception)
        if self.limits.checks or news.battery:
            self._check_limits(sample)

        # The models need all of a reading's values together.
        for row in self.joiner.add(sample, message.settle_s, self.fields.by_name, now.mono_s):
            self._take_joined(row, sample.time, now)
        if self.fields.absent and self.joiner.rows >= self._forget_at_row:
            self._forget_at_row = self.joiner.rows + FORGET_AFTER_READINGS
            self._forget_absent(sample.time.utc_s - FORGET_AFTER_S, sample.time)
        return True

    def _check_limits(self, sample: Sample) -> None:
        if self.limits.checks:
            self.limits.check(sample)
        if sample.reading.battery and not sample.is_late:
            self._check_battery(sample.reading.battery, sample.time)

    def _take_joined(self, row: Joined, when: DeviceTime, now: GatewayTime) -> None:
        """The end of `take`. It stands apart because a deadline can complete a reading too."""
        fields, incidents, output = self.fields, self.incidents, self._output
        measured = fields.hold(row, self.limits.rates, self.settings.detect.calibration.readings)
        if measured.rates and self.limits.rates:
            self.limits.check_rates(measured.rates)
        if incidents.muted:
            # If a scheduled mute is over and has only waited for this reading, it ends now.
            self.mute.update(when)
        if not row.values:
            return
        output.counts.readings += 1
        if not row.is_backlog:
            self.newest_s = row.time.utc_s
        self.aggregates.add_reading(row, measured)
        try:
            for name in measured.unmodelled:
                self._drop_from_models(name, row.time)
            anomalies, learn = self.anomalies, not incidents.muted
            is_normal = not anomalies.is_abnormal
            # An alarm or a text has its limit. An older reading cannot show that a fault is over.
            states = [n for n in measured.states if not (n in fields.alarms or n in fields.texts)]
            if is_normal or not row.is_backlog:
                anomalies.observe(measured.numbers, states, row.time.utc_s, learn=learn)
                anomalies.check(measured.numbers, row.time, now)
            self.alerts.score(row, measured, now.mono_s, learn=learn and is_normal)
        except Exception as error:
            self._model_failed(error, now)

    def mark_alive(self, source: str, now: GatewayTime) -> None:
        """A message from the device has arrived, which ends its silence and its source's."""
        if now.mono_s - self.liveness.last_s > MIN_ALLOWANCE_S and self.clock.values_stand:
            # This comes first, because counting the message lengthens the allowance after a pause.
            self.aggregates.skip_silence(self.clock.dated_at(now))
        self.liveness.count_message(now, self._outages.trusted_s)
        self._outages.mark_heard(source, self.source, now)
        self.source = source
        if self.incidents.current:
            self.incidents.clear("silent", "", "recovered", self.clock.at(now))

    def take_sign_of_life(self, now: GatewayTime, battery: Battery | None) -> None:
        """A message has shown that the device is alive, but had none of its fields."""
        self.mark_alive(self.source, now)
        self.touch()
        sample = Sample(Reading(self.name, {}), self.clock.at(now), {}, ())
        self.aggregates.skip_silence(self.clock.dated_at(now))
        self.fields.mark_heard(sample, None)
        self.sensor_faults.check_presence(sample, self.liveness.by_exception)
        if battery:
            self._check_battery(battery, sample.time)

    def _check_battery(self, said: Battery, when: DeviceTime) -> None:
        """A limit of the user's own on the battery takes the place of the preset's warning.

        A radio sensor on a weak battery may keep changing its id. Only its first id warns of that.
        """
        liveness = self.liveness
        is_passing = liveness.has_predecessor and not self.is_named and liveness.present_s < DAY_S
        if said.field in self.settings.limits:
            self.battery.end(self.incidents, "reconfigured", when)
        else:
            self.battery.check(said, self.incidents, when, self.is_established and not is_passing)

    def recall_heard(self, time_s: UtcSeconds) -> None:
        """The device was still heard at this time, so a silence cannot have begun before it."""
        if self.fields.heard_s is not None and (later_s := time_s - self.liveness.last_utc_s) > 0:
            self.liveness.last_utc_s = time_s
            self.fields.heard_s += later_s

    def _finish_aggregate(self, aggregate: Aggregate, is_last: bool) -> None:
        self.anomalies.add_aggregate(aggregate, is_last, self.clock.previous.is_late)
        if self._output.keeps_history:
            if band := self.anomalies.band(aggregate.field, aggregate.start_s):
                aggregate.low, aggregate.high = band
            self._output.aggregates.append(aggregate)

    # Deadlines

    @property
    def due_s(self) -> MonotonicSeconds:
        """When `advance` must next be called, if no reading comes first."""
        due_s = min(self.joiner.due_s, self.alerts.slide_due.mono_s)
        device_s = min(
            self.limits.due_s, self.incidents.due_s, self.mute.due_s, self.sensor_faults.due_s
        )
        if device_s < NEVER:
            due_s = min(due_s, self.clock.monotonic_s(device_s))
        if self.throttle.digest:
            due_s = min(due_s, self.throttle.digest.due_s)
        return min(due_s, self.mute.until.mono_s) if self.mute.until else due_s

    def advance(self, now: GatewayTime) -> None:
        """Do what is due although no reading has come."""
        if self.due_s > now.mono_s:
            return
        self.touch()
        # The sum that gave the deadline may have been rounded down.
        when = DeviceTime(self.clock.at(now).device_s + 1e-6, now.utc_s)
        if self.mute.until and self.mute.until.mono_s <= now.mono_s:
            self.set_mute(0, ActiveMute(), now)
        self.mute.update(when, self._wait_for_reading_s() if self.incidents.muted else 0.0)
        self.sensor_faults.advance(when, self._standing_fields())
        self.limits.advance(when)
        self.incidents.advance(when)
        self.flush(now, now.mono_s)

    def close_quarter(self, now: GatewayTime) -> None:
        """The device has been quiet, so no reading has ended its quarter of an hour."""
        self.aggregates.close(now)
        try:
            self.anomalies.check({}, self.clock.dated_at(now), now)
        except Exception as error:
            self._model_failed(error, now)

    def flush(self, now: GatewayTime, until_s: MonotonicSeconds = NEVER) -> None:
        """Close the unfinished reading, STARE's slide and the digest, if due by `until_s`."""
        self.flush_joiner(now, until_s)
        if self.alerts.slide_due.mono_s <= until_s:
            try:
                self.alerts.close_slide(now.mono_s)
            except Exception as error:
                self._model_failed(error, now)
        if self.throttle.digest and self.throttle.digest.due_s <= until_s:
            self.throttle.send_digest(now.utc_s)

    def flush_joiner(self, now: GatewayTime, until_s: MonotonicSeconds = NEVER) -> None:
        for row in self.joiner.close_due(self.fields.by_name, now.mono_s, until_s):
            self._take_joined(row, self.clock.at(now), now)

    def _wait_for_reading_s(self) -> float:
        """How long the next reading is worth waiting for.

        A logger's is awaited however far off it is, since its values are unknown until then.
        """
        cadence = self.liveness.cadence
        if cadence.is_irregular():
            return 0.0
        wait_s = OVERDUE_GAPS * cadence.usual_s()
        return wait_s if self.clock.uploads else min(wait_s, MAX_WAIT_S)

    # What the rest of the engine asks

    @property
    def is_calibrated(self) -> bool:
        return self.alerts.calibration >= 1

    @property
    def limited_fields(self) -> set[str]:
        """The fields that its limits need, if it has sent them or is named in the site file."""
        return self.limits.fields if self.is_named else self.limits.fields & self.fields.known

    @property
    def has_limit(self) -> bool:
        """Whether a limit or an alarm depends on this device."""
        return bool(self.limits.fields and self.limited_fields)

    @property
    def may_send_only_changes(self) -> bool:
        return self.liveness.by_exception or self.fields.only_states

    @property
    def is_alive_until_death(self) -> bool:
        return self.session is not None and self.session.is_alive

    def _caveat(self) -> str:
        if self.session and self.session.doubts_names:
            return " (the name is in doubt, since a birth message may have been missed)"
        return ""

    def never_repeated(self) -> set[str]:
        """The fields that may not be sent again for as long as they keep their value."""
        return self.fields.known if self.liveness.by_exception else self.fields.states

    def _standing_fields(self) -> set[str]:
        """The fields whose last value stands even if it is bad, since no other need come."""
        if not self.clock.values_stand or self.incidents.find("silent"):
            return set()
        fields = self.fields
        return fields.known if self.liveness.by_exception else fields.states & self.limits.fields

    @property
    def heard_s(self) -> DeviceSeconds:
        """When the device was last heard. Before its first message, when the wait for it began."""
        return self.clock.time.device_s if self.fields.heard_s is None else self.fields.heard_s

    def allowance_s(self) -> float:
        """How long the device may be quiet before it is silent."""
        after_s = self.settings.silent_after
        if after_s is None and not self.is_alive_until_death:
            return self.liveness.allowance_s(self.may_send_only_changes)
        return after_s or inf

    def may_be_silent(self, time_s: DeviceSeconds) -> bool:
        """A quick test for each message. If it fails, the device is within `allowance_s`."""
        least_s = self.settings.silent_after or self.liveness.least_allowance_s()
        return time_s - self.heard_s > least_s

    # Settings and mutes

    def configure(self, site: Site, now: GatewayTime) -> None:
        """Follow this site file. Incidents that it no longer supports end as `reconfigured`."""
        if self.limits.checks:
            # The time so far is judged by the limits that were in force.
            self.aggregates.count_standing(now)
        settings = self.settings = settings_for(site, self.name, self.former_name)
        when = self.clock.at(now)
        self.is_named = self.name in site.devices
        self.incidents.wording = Wording(
            self.name, settings.label, settings.asset, settings.units, site.zone
        )
        self.throttle.per_minute = 0 if site.metered else settings.alerts.max_per_minute
        usual_digest_s = METERED_DIGEST_S if site.metered else MINUTE_S
        self.throttle.digest_every_s = settings.alerts.digest_every or usual_digest_s
        self.anomalies.configure(site, settings)
        self._calendar = site.calendar(settings)
        self.mute.schedule = schedule(settings.mute_during, self._calendar)
        is_own_schedule = "mute_during" in site.devices.get(self.name, ())
        self.mute.by_schedule = ActiveMute(SCHEDULED, silences_alarms=is_own_schedule)
        self.mute.update(when)
        self._forget_retyped(when)
        self._follow_fields(when)
        for name in self.fields.texts & self.aggregates.standing.keys():
            self.aggregates.standing[name].value = self.fields.by_name[name].value or 0.0
        self.sensor_faults.configure(settings.valid, when)
        if settings.silence_is_off:
            self.incidents.end(self.incidents.of_kind("silent"), "reconfigured", when)
        for name in self.fields.by_name.keys() - self.fields.known - self.limits.fields:
            self.forget_field(name, "reconfigured", when)
        if settings.detect != self.alerts.detect:
            self.restore_models(self.stored_models(now), now)

    def limits_in_force(self, all_fields: bool = False) -> DeviceLimits:
        """The limits on the fields that the device has sent, or with `all_fields` on any.

        A named device that has never been heard has all of its limits, unchecked though they are.
        """
        all_fields |= self.is_named and not self.fields.known
        limits, wording = self.limits.views(only_known=not all_fields), self.incidents.wording
        units = {name: unit for name in limits if (unit := wording.unit(name))}
        states = sorted(self.fields.states.intersection(limits))
        alarms = sorted(self.fields.alarms)
        return DeviceLimits(self.name, wording.label, limits, units, states, alarms)

    def start_new_limits(self, now: GatewayTime) -> None:
        """After a start or a reload, let each new limit check its field's last good value."""
        if not self.incidents.find("silent"):
            good = {
                name: value
                for name, value in self.fields.values().items()
                if not self.fields.by_name[name].bad_values
                and not self.incidents.find("sensor_fault", name)
            }
            self.limits.start_from(good, self.clock.at(now))

    def set_mute(self, duration_s: float, mute: ActiveMute, now: GatewayTime) -> None:
        """A duration of 0 ends the operator's mute."""
        self.mute.set(duration_s, mute, now)
        self.mute.update(self.clock.at(now))
        self.touch()

    def end(self, how: Resolution, now: GatewayTime, cause: str | None = None) -> None:
        """Finish and resolve everything, because the device is no longer watched."""
        self.flush(now)
        self.aggregates.close(now)
        self.aggregates.standing.clear()
        self.anomalies.abandon_faults()
        self.incidents.end(self.incidents.current, how, self.clock.at(now), cause)
        for name in self.limits.fields:
            self.limits.forget(name, how, self.clock.at(now))

    # Fields that come and go

    def long_absent_fields(self, before_s: UtcSeconds = NEVER) -> list[str]:
        """The fields that have missed FORGET_AFTER_READINGS, and last came before this time."""
        return [
            name
            for name in self.fields.absent
            if (joined := self.fields.by_name[name].joined)
            and self.joiner.rows - joined.row > FORGET_AFTER_READINGS
            and joined.time.utc_s < before_s
        ]

    def forget_field(self, name: str, how: Resolution, when: DeviceTime) -> None:
        """Discard all that is known of a field, and end its incidents."""
        self.limits.forget(name, how, when)
        for each in (name, name + RATE_SUFFIX):
            self.incidents.forget_field(each, KINDS, how, when)
            self._drop_from_models(each, when)
        self.joiner.forget(name)
        self.aggregates.expire([name], self.clock.time)
        self.fields.forget(name)
        self.incidents.set_alarms(self.fields.alarms, when)
        self.refused_fields.clear()
        self.fields.expect(self.limits.fields & {name})
        self._memory.grant(self.name, len(self.fields.known), self.settings.detect)
        self._count_reset()

    def admit_fields(self, sample: Sample, now: GatewayTime) -> Sample:
        """Add the sample's new fields as far as there is room, and leave out the others."""
        fields, settings, reading = self.fields, self.settings, sample.reading
        for name in reading.alarms.keys() & (fields.known - fields.states):
            # An earlier release read this alarm as a number.
            if fields.by_name[name].value is not None:
                self.forget_field(name, "reconfigured", sample.time)
        if len(fields.known) >= MAX_FIELDS and not reading.values.keys() <= fields.known:
            self._forget_absent(NEVER, sample.time)
        before = self._field_kinds()
        wanted = sum(name not in fields.known for name in (*sample.values, *sample.faults))
        room = self._memory.room_for_fields(self.name, len(fields.known), wanted, settings.detect)
        configured = {*settings.limits, *settings.valid, *self.limits.fields}
        sample, refused = fields.admit(sample, configured, room)
        self._output.counts.refused_fields += len(refused)
        if refused or self.refused_fields:
            names = (self.refused_fields | refused) - fields.known
            self.refused_fields = set(sorted(names)[:MAX_FIELDS])
        if before != self._field_kinds():
            self._follow_fields(sample.time)
        return sample

    def _field_kinds(self) -> object:
        """A value that differs when the limits must be made afresh for the device's fields."""
        fields = self.fields
        conditions = {name: fields.by_name[name].condition for name in fields.alarms}
        return len(fields.known), len(fields.states), conditions

    def _forget_retyped(self, when: DeviceTime) -> None:
        """Forget each field that has gained or lost a limit on its text, which changes its type."""
        for name, field in list(self.fields.by_name.items()):
            is_on_text = any(limit.is_on_text for limit in self.settings.limits_of(name))
            had_text = field.text is not None
            if is_on_text != had_text and (had_text or field.value is not None):
                self.forget_field(name, "reconfigured", when)

    def _follow_fields(self, when: DeviceTime) -> None:
        """Bring the limits and the memory estimate in line with the fields and the settings."""
        self.incidents.set_alarms(self.fields.alarms, when)
        self.limits.configure(self.settings, self._calendar, when)
        self.fields.expect(self.limits.fields if self.is_named else ())
        self._memory.grant(self.name, len(self.fields.known), self.settings.detect)
        if self._output.keeps_history:
            self._output.limits.append(self.limits_in_force())

    def _forget_absent(self, before_s: UtcSeconds, when: DeviceTime) -> None:
        for name in self.long_absent_fields(before_s):
            if name not in self.limits.fields:
                self.forget_field(name, "retired", when)

    # The models, and what is stored

    def touch(self) -> None:
        """The device may have changed, so checkpoint.py must look whether to store it."""
        self._output.touched[self._key] = None

    def stored(self, now: GatewayTime) -> StoredDevice:
        return StoredDevice(
            now,
            self.source,
            self.liveness,
            self.clock,
            self.topic,
            self.is_established,
            self.fields.stored(),
            self.fields.messages,
            self.fields.heard_s,
            self.joiner,
            self.incidents.current,
            self.incidents.recoveries,
            self.limits.stored(),
            self.aggregates.standing,
            self.former_name,
            self.refused_fields,
            self.mute.stored(now),
            self.throttle.stored_times(),
            self.throttle.digest,
            self.duplicates.stored(),
            self.battery,
        )

    def stored_models(self, now: GatewayTime) -> StoredModels:
        return StoredModels(
            self.alerts.stored(now), self.fields.counters(), self.anomalies.stored()
        )

    def restore_models(self, stored: StoredModels | bytes, now: GatewayTime) -> None:
        """Take these models in place of the device's own. If they do not fit, start afresh."""
        detect = self.settings.detect
        try:
            stored = unpack(stored, StoredModels) if isinstance(stored, bytes) else stored
            if not self.alerts.restore(detect, stored.alerts, now):
                self.discard_models("reconfigured", now)
                return
            self.anomalies.restore(stored.baseline)
            self.fields.restore_counters(stored.counters)
        except Exception as error:
            self._model_failed(error, now)

    def discard_models(self, how: Resolution, now: GatewayTime) -> None:
        """Calibrate again. Limits, silence and sensor faults do not depend on the models."""
        self.alerts.start_afresh(self.settings.detect)
        self.alerts.recent.forget_distances()
        self.anomalies.start_afresh()
        self.fields.restart_counters()
        self.incidents.end(self.incidents.of_kind(*LEARNED), how, self.clock.at(now))
        self._count_reset()

    def _drop_from_models(self, name: str, when: DeviceTime) -> None:
        self.anomalies.drop(name)
        self.alerts.drop(name)
        self.incidents.forget_field(name, LEARNED, "retired", when)

    def _model_failed(self, error: Exception, now: GatewayTime) -> None:
        """A fault in one device's model must stop neither the others nor this device's limits."""
        text = f"the model of {self.name!r} failed and starts afresh: {error!r}"
        self._output.report_error(text)
        self.discard_models("relearned", now)

    def _count_reset(self) -> None:
        self.resets += 1
        self.touch()
