"""The engine's interface: messages and times in, events out. The daemon and `replay` drive it.

The same input gives the same events however often time is advanced: deadlines fire in order,
before any later message, and what they cause is dated at the deadline.
"""

from collections.abc import Container, Generator, Iterable, Iterator, Mapping
from functools import lru_cache
from itertools import groupby
from math import inf
from operator import attrgetter

from msgspec.structs import replace

from agent.config.site import Site
from agent.engine import operator
from agent.engine.checkpoint import Record
from agent.engine.debounce import ROUNDING_S
from agent.engine.device import Device
from agent.engine.devices import Devices
from agent.engine.field import real_faults
from agent.engine.incidents import ActiveMute
from agent.engine.output import Listener, Output, tally
from agent.engine.retained import shows_danger, take_retained
from agent.engine.stored import OUTAGES
from agent.engine.timing import JITTER_S, Batch, batch_of
from agent.engine.views import (
    device_detail,
    device_view,
    idle_context,
    idle_limits,
    miscased_names,
    unwatched_fields,
)
from agent.ingest.decoder import RETAINED, Decoder, own_filters
from agent.ingest.named_fields import NOTHING_NAMED, NamedFields
from agent.ingest.units import reject_impossible
from agent.model.aggregates import QUARTER_S, Aggregate
from agent.model.arrays import pack
from agent.model.clocks import NEVER, GatewayTime, MonotonicSeconds, UtcSeconds
from agent.model.events import Event, Incident, Withheld
from agent.model.readings import (
    UNSET_CLOCK_S,
    Decoded,
    Ignored,
    Message,
    Outcome,
    Reading,
    Rejected,
)
from agent.model.views import Band, DeviceDetail, DeviceLimits, EngineView

__all__ = ["Engine", "Listener"]

_TABLE_ROW = Decoded([], source="recording")
"""Stands in for the message of a reading that comes from a table."""
_DUPLICATE = Ignored("repeat", "the same reading again")


class Engine:
    """Decodes one site's messages, gives the readings to their devices, and fires deadlines.

    Memory: the devices, and the events since they were last taken.
    """

    def __init__(
        self,
        site: Site,
        *,
        run_id: str,
        now: GatewayTime,
        saved: Iterable[tuple[str, bytes]] = (),
        listener: Listener | None = None,
        keeps_history: bool = False,
        counts_only: bool = False,
    ) -> None:
        """Message ids begin with `run_id`, so it must differ from every earlier run's.

        With `counts_only`, alerts are counted but not built, and no recent readings are kept.
        """
        self._now, self._utc_offset_s = now, now.utc_offset_s
        self._output = Output(site.site, run_id, listener, keeps_history, counts_only)
        self.counts = self._output.counts
        self._devices = devices = Devices(site, self._output, now)
        self._by_name, self._deadlines = devices.by_name, devices.deadlines
        self._silence, self._outages = devices.silence, devices.outages
        self._checkpoints = devices.checkpoints
        self._reads_table = False
        devices.restore(saved, now)
        self._start_decoder(site, now, None)

    # Messages

    @property
    def filters(self) -> list[str]:
        """The topic filters to subscribe to."""
        return self._decoder.filters

    def handle(self, message: Message) -> Outcome:
        *_, outcome = self.steps(message)
        assert outcome is not None
        return outcome

    def steps(self, message: Message) -> Iterator[Outcome | None]:
        """Handle a message, and yield its outcome last.

        Between the readings of a batch this yields None, so that the caller can do other work.
        """
        now = self._advance(message.stamp)
        self.counts.messages += 1
        outcome = self._decoder.decode(message)
        if outcome is RETAINED:
            self._take_retained(message, now)
        elif isinstance(outcome, Ignored):
            self._take_signs(outcome, now)
        elif decoded := outcome if isinstance(outcome, Decoded) else outcome.faulty:
            if len(decoded.readings) == 1:
                refusal = self._take(decoded.readings[0], decoded, message.topic, now)
            else:
                refusal = yield from self._take_batch(decoded, message.topic, now)
            if refusal and decoded is outcome:
                outcome = refusal
        if isinstance(outcome, Ignored):
            tally(self.counts.ignored, outcome.reason)
        elif isinstance(outcome, Rejected):
            tally(self.counts.rejected, outcome.reason)
            self._output.shortages.note_rejection(outcome, message.topic, now.mono_s)
            if outcome.unread and (device := self._by_name.get(outcome.unread[0])):
                device.session = outcome.unread[1]
                self._deadlines.wake_by(device.name, now.mono_s)
        yield outcome

    def observe(self, reading: Reading, now: GatewayTime) -> Rejected | None:
        """Take a table's row, which needs no decoding and happened at `now`."""
        now = self._advance(now)
        if not self._reads_table:
            # A table holds what was exported, so the site file's other devices are not missed.
            self._reads_table = True
            for device in [each for each in self._by_name.values() if not each.liveness.messages]:
                self._devices.remove(device, "reconfigured", now)
        source = _TABLE_ROW.source
        found = self._by_name.get(reading.device) or self._devices.admit(reading, source, now)
        if isinstance(found, Rejected):
            tally(self.counts.rejected, found.reason)
            return found
        reading = replace(reading, time_s=None)
        if reading.values and min(reading.values.values()) < 0:
            reading.values = dict(reading.values)
            reject_impossible(reading, found.settings)
        found.take(reading, _TABLE_ROW, None, now)
        self._after_reading(found, now)
        return None

    def _take(
        self,
        reading: Reading,
        message: Decoded,
        topic: str,
        now: GatewayTime,
        batch: Batch | None = None,
        is_counted: bool = False,
    ) -> Ignored | Rejected | None:
        """Give a reading to its device. Returns why it was not taken, or None."""
        device = self._by_name.get(reading.device)
        if device is None:
            limited = self._limited_fields(reading.device)
            if not (reading.has_values or real_faults(reading, (), limited)):
                return None
            if isinstance(admitted := self._devices.admit(reading, message.source, now), Rejected):
                return admitted
            device = admitted
        if batch is None and (reading.clock_s or inf) < UNSET_CLOCK_S:
            # A clock that was never set can order a batch, but says nothing of a lone reading.
            reading = replace(reading, clock_s=None)
        if not device.take(reading, message, topic, now, batch, is_counted):
            return _DUPLICATE
        self._after_reading(device, now)
        return None

    def _take_batch(
        self, message: Decoded, topic: str, now: GatewayTime
    ) -> Generator[None, None, Ignored | Rejected | None]:
        """Take a message's readings device by device. Returns what `_take` does for one."""
        refusal: Ignored | Rejected | None = _DUPLICATE
        name_of = attrgetter("device")
        for name, group in groupby(sorted(message.readings, key=name_of), name_of):
            readings, device = list(group), self._by_name.get(name)
            batch = batch_of(readings, now.mono_s - device.clock.arrival_s if device else None)
            if batch and device and device.duplicates.has_batch(readings):
                continue
            is_counted = False
            for reading in readings:
                outcome = self._take(reading, message, topic, now, batch, is_counted)
                is_counted = is_counted or outcome is None
                if refusal is _DUPLICATE or isinstance(outcome, Rejected):
                    refusal = outcome
                yield
            if batch and name in self._by_name:
                self._by_name[name].duplicates.add_batch(readings)
        return refusal

    def _take_retained(self, message: Message, now: GatewayTime) -> None:
        decoded, devices = self._decoder.decode_retained(message), self._devices
        if decoded is None:
            return
        # Of a batch, only each device's last reading says anything of the values now.
        for name, reading in {each.device: each for each in decoded.readings}.items():
            if name not in self._by_name and shows_danger(reading, devices.settings_for(name)):
                devices.admit(reading, decoded.source, now)
            if device := self._by_name.get(name):
                take_retained(device, reading, message.topic, now)
                self._deadlines.wake_by(name, now.mono_s)

    def _take_signs(self, ignored: Ignored, now: GatewayTime) -> None:
        """A message with no reading may still show that devices are alive or dead."""
        if (device := self._by_name.get(ignored.alive or "")) and device.liveness.messages:
            device.session = ignored.session
            device.take_sign_of_life(now, ignored.battery)
            self._deadlines.wake_by(
                device.name, min(device.due_s, self._silence.earliest_s(device))
            )
        for device in filter(None, map(self._by_name.get, ignored.dead)):
            self._silence.report_death(device, now)

    def _after_reading(self, device: Device, now: GatewayTime) -> None:
        """Establish a device that has earned it, and wake it as soon as `_wake` may have work."""
        if not device.is_established:
            self._devices.admission.establish(device)
            if device.is_established:
                self._silence.retire_former_ids(device, now)
        silent_s = self._silence.earliest_s(device)
        aggregates_s = device.liveness.last_s + QUARTER_S
        self._deadlines.wake_by(device.name, min(device.due_s, silent_s, aggregates_s))

    # Time

    def advance(self, now: GatewayTime, at_most: int | None = None) -> bool:
        """Fire the deadlines up to `now`. Returns False if more than `at_most` were due.

        While messages wait to be handled, `now` must be no later than the oldest one's arrival.
        """
        if at_most is None or self._fire(now, at_most):
            self._advance(now)
            return True
        return False

    def next_deadline_s(self) -> MonotonicSeconds | None:
        due_s = min(self._deadlines.next_s, self._outages.link_due_s, self._checkpoints.due_s)
        return None if due_s == NEVER else due_s

    def set_link(self, up: bool, now: GatewayTime) -> None:
        """Say whether the local broker is connected. Until this is called, it is taken to be."""
        now = self._advance(now)
        if up == self._outages.is_link_down:
            for device in self._by_name.values():
                device.aggregates.set_listening(up, now)
        self._outages.set_link(up, now)

    def reconnect(self, now: GatewayTime) -> None:
        """The next messages come on a new connection, which need not have had all before them."""
        now = self._advance(now)
        self._decoder.reconnect(now)
        for device in self._by_name.values():
            if device.session:
                device.liveness.excused_s = now.mono_s
                self._deadlines.wake_by(device.name, now.mono_s)

    def note_loss(self, now: GatewayTime) -> None:
        """Messages were dropped or held back, so silence until now proves nothing."""
        self._outages.note_loss(now.mono_s)

    def recall_heard(self, device: str, time_s: float) -> None:
        """At the start: the history has a reading of this time, which a kill cost the record."""
        if found := self._by_name.get(device):
            found.recall_heard(UtcSeconds(min(time_s, self._now.utc_s)))

    def lacking_history(self) -> str | None:
        """After an upgrade, a device whose baseline `recall` must rebuild from its history."""
        return next((n for n, each in self._by_name.items() if each.anomalies.lacks_history), None)

    def recall(self, device: str, quarters: Mapping[str, Iterable[Aggregate]]) -> None:
        """Give such a device the quarters of an hour of each of its fields."""
        found = self._by_name[device]
        found.anomalies.recall(quarters)
        self._checkpoints.require(found)

    def flush(self, now: GatewayTime) -> None:
        """Close every unfinished reading, slide and digest."""
        now = self._advance(now)
        for name in sorted(self._by_name):
            self._by_name[name].flush(now)

    def _advance(self, now: GatewayTime) -> GatewayTime:
        """Fire all that is due. Returns `now`, corrected so that monotonic time never goes back."""
        before_s, self._utc_offset_s = self._utc_offset_s, now.utc_offset_s
        if abs(self._utc_offset_s - before_s) > JITTER_S:
            self._follow_clock_step(now.moved_to(self._now.mono_s))
        if now.mono_s < self._now.mono_s:
            now = GatewayTime(self._now.mono_s, now.utc_s)
        if self._deadlines.next_s <= now.mono_s or self._outages.link_due_s <= now.mono_s:
            self._fire(now, inf)
        self._now = now
        return now

    def _follow_clock_step(self, now: GatewayTime) -> None:
        """The wall clock has been set, which may have passed the end of a mute.

        The next start would take the step for time that has passed since a record was stored. So
        each device for which that matters is stored again.
        """
        if self._outages.trackers:
            self._output.touched[OUTAGES] = None
        for device in self._by_name.values():
            if device.mute.until or device.incidents.current or device.limits.peaks():
                device.mute.follow_clock(now)
                self._checkpoints.require(device)
                self._deadlines.wake_by(device.name, device.due_s)

    def _fire(self, now: GatewayTime, at_most: float) -> bool:
        outages, deadlines = self._outages, self._deadlines
        while deadlines.next_s <= now.mono_s or outages.link_due_s <= now.mono_s:
            if (at_most := at_most - 1) < 0:
                return False
            if due := deadlines.pop(min(now.mono_s, outages.link_due_s)):
                due_s, name = due
                self._wake(self._by_name[name], now.moved_to(max(due_s, self._now.mono_s)))
            elif outages.link_due_s <= now.mono_s:
                outages.report_link(now.moved_to(outages.link_due_s))
        return True

    def _wake(self, device: Device, now: GatewayTime) -> None:
        """Do what is due for a device, and set its next deadline."""
        device.advance(now)
        silent_s = self._silence.check(device, now)
        # A reading of the next quarter-hour closes the aggregates. Without one, this deadline does,
        # and then comes again at the end of each quarter-hour for as long as the values stand.
        aggregates_s = device.liveness.last_s + QUARTER_S
        if aggregates_s <= now.mono_s:
            device.close_quarter(now)
            next_quarter_s = now.mono_s + (QUARTER_S - now.utc_s % QUARTER_S + ROUNDING_S)
            aggregates_s = next_quarter_s if device.aggregates.still_stand(now) else NEVER
        self._deadlines.wake_by(device.name, min(device.due_s, silent_s, aggregates_s))

    # The site file

    def reconfigure(self, site: Site, now: GatewayTime) -> None:
        self._output.site = site.site
        self._devices.configure(site, self._advance(now))
        self._checkpoints.update_sources(self._decoder.pop_changes())
        self._start_decoder(site, self._now, self._decoder)

    def _start_decoder(self, site: Site, now: GatewayTime, before: Decoder | None) -> None:
        @lru_cache(maxsize=4096)
        def limited_fields(device: str) -> NamedFields:
            return NamedFields(self._devices.settings_for(device))

        self._limited_fields = limited_fields
        self._decoder = Decoder(
            site.sources,
            own_filters(site),
            remembered=self._checkpoints.sources,
            limited=limited_fields if site.devices else lambda device: NOTHING_NAMED,
            before=before,
        )
        self._devices.follow_sources(self._decoder, now)

    # What the engine has produced

    def pop_events(self) -> list[Event]:
        events, self._output.events = self._output.events, []
        return events

    def pop_errors(self) -> list[str]:
        errors, self._output.errors = self._output.errors, []
        return errors

    def pop_requests(self) -> list[tuple[str, bytes]]:
        """Topics and payloads to publish on the local broker."""
        return self._decoder.pop_requests(self._now)

    def pop_records(self, *, everything: bool = False) -> Iterator[Record]:
        """The records to store or delete, one at a time.

        Without `everything`, only those that must commit together with the events just taken.
        """
        if changes := self._decoder.pop_changes():
            self._checkpoints.update_sources(changes)
        yield from self._checkpoints.pop_due(self._now)
        for name in list(self._by_name) if everything else ():
            yield from self._checkpoints.device_records(name, self._now)

    def pop_aggregates(self) -> list[Aggregate]:
        """The quarters of an hour that have closed, if the engine `keeps_history`."""
        aggregates, self._output.aggregates = self._output.aggregates, []
        return aggregates

    def open_aggregates(self, device: str) -> list[Aggregate]:
        """Copies of a device's aggregates that have not closed, counted up to now."""
        found = self._by_name.get(device)
        return found.aggregates.unfinished(self._now) if found else []

    def pop_withheld(self) -> list[Withheld]:
        """The messages that mutes have withheld. Take these before the events."""
        withheld, self._output.withheld = self._output.withheld, []
        return withheld

    @property
    def withheld_changes(self) -> int:
        """How many messages mutes have withheld in this run."""
        return self._output.withheld_changes

    def pop_limits(self) -> list[DeviceLimits]:
        """The limits of each device whose limits may have changed. One that is gone has none."""
        limits, self._output.limits = self._output.limits, []
        return limits

    # Operators' commands

    def mute(
        self,
        device: str,
        duration_s: float,
        now: GatewayTime,
        reason: str | None = None,
        *,
        silences_alarms: bool = True,
    ) -> None:
        """Replace the operator's mute of this device. A duration of 0 ends it."""
        now, found = self._advance(now), self._devices.find(device)
        found.set_mute(duration_s, ActiveMute(reason, silences_alarms), now)
        self._deadlines.wake_by(device, found.due_s)

    def relearn(self, device: str, now: GatewayTime) -> None:
        operator.relearn(self._devices, device, self._advance(now))

    def acknowledge(self, incidents: Container[str], now: GatewayTime) -> None:
        self._advance(now)
        operator.acknowledge(self._devices, incidents)

    def call_normal(self, incidents: Container[str], now: GatewayTime) -> set[str]:
        return operator.call_normal(self._devices, incidents, self._advance(now))

    def rename(self, old: str, new: str, now: GatewayTime) -> None:
        operator.rename(self._devices, old, new, self._advance(now))
        self._limited_fields.cache_clear()

    def export_models(self, device: str) -> bytes:
        return pack(self._devices.find(device).stored_models(self._now))

    def import_models(self, device: str, packed: bytes, now: GatewayTime) -> None:
        operator.import_models(self._devices, device, packed, self._advance(now))

    # Read-only views

    def device_names(self) -> list[str]:
        return sorted(self._by_name)

    def labels(self) -> dict[str, str | None]:
        """Every device, in order of name, with its label if it has one."""
        return {name: self._by_name[name].settings.label for name in self.device_names()}

    def assets(self) -> dict[str, str | None]:
        """Every device, in order of name, with its asset if it has one."""
        return {name: self._by_name[name].settings.asset for name in self.device_names()}

    def open_incidents(self) -> list[Incident]:
        """The open incidents of all devices and outages, oldest first."""
        found = self._outages.open_incidents(self._now)
        for device in self._by_name.values():
            if device.incidents.current:
                found += device.incidents.open_incidents(device.clock.at(self._now))
        return sorted(found, key=attrgetter("since", "device"))

    def withheld_incidents(self) -> list[Withheld]:
        """The incidents that mutes are holding back."""
        muted = (device for device in self._by_name.values() if device.incidents.withholds)
        return [
            each for d in muted for each in d.incidents.withheld_incidents(d.clock.at(self._now))
        ]

    def limits_in_force(self, device: str, *, all_fields: bool = False) -> DeviceLimits:
        found = self._by_name.get(device)
        return found.limits_in_force(all_fields) if found else DeviceLimits(device)

    def view(self) -> EngineView:
        devices = [self._by_name[name] for name in self.device_names()]
        views = [device_view(each, self._silence.is_unheard(each), self._now) for each in devices]
        heard = [each.name for each in devices if each.liveness.messages]
        problems = idle_limits(devices) + miscased_names(self._devices.site.devices, heard)
        problems += unwatched_fields(devices)
        problems += idle_context(devices) + self._devices.neighbours.problems()
        problems += self._output.shortages.problems(self._now.mono_s) + self._decoder.problems()
        counts = self.counts.copy()
        counts.withheld = sum(len(view.withheld) for view in views)
        return EngineView(counts, self.open_incidents(), views, problems)

    def detail(self, device: str) -> DeviceDetail | None:
        found = self._by_name.get(device)
        return device_detail(found, self._silence.is_unheard(found), self._now) if found else None

    def bands(self, device: str) -> dict[str, Band]:
        """The usual range now of each of a device's fields."""
        found = self._by_name.get(device)
        return found.anomalies.bands(found.newest_s) if found else {}
