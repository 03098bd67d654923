"""Stamped messages in, events out. `run`, `replay` and `demo` only drive this.

The same input gives the same events at any tick rate: deadlines fire in order, before any later
message, and are dated at the deadline.
"""

from collections.abc import Container, Generator, Iterable, Iterator
from functools import lru_cache
from itertools import groupby
from math import inf
from operator import attrgetter

from msgspec.structs import replace

from agent.config.site import Site
from agent.core import operator
from agent.core.device import Device
from agent.core.device_views import device_detail, device_view
from agent.core.devices import Devices
from agent.core.event_buffer import EventBuffer, Listener, tally
from agent.core.idle_limits import idle_limits, miscased_names
from agent.core.readings.clock import UNSET_CLOCK_S, end_of_batch
from agent.core.readings.counters import RATE_SUFFIX
from agent.core.readings.fields import real_faults
from agent.core.records import Record
from agent.ingest.decoder import Decoder, own_filters
from agent.model.arrays import pack
from agent.model.events import Event, Incident
from agent.model.readings import Decoded, Ignored, Message, Outcome, Reading, Rejected, Stamp
from agent.model.summaries import Summary
from agent.model.views import Band, DeviceDetail, EngineView

__all__ = ["Engine", "Listener"]

TABLE = "recording"
"""The source of readings that come from a table."""
_ROW = Decoded([], TABLE)
_REPEAT = Ignored("repeat", "the same reading again")


class Engine:
    """Memory: the devices, and the events since they were last taken."""

    def __init__(
        self,
        site: Site,
        *,
        run_id: str,
        now: Stamp,
        saved: Iterable[tuple[str, bytes]] = (),
        listener: Listener | None = None,
        keeps_summaries: bool = False,
    ) -> None:
        """Message ids begin with `run_id`, so it must differ from every earlier run's."""
        self._now = now
        self._buffer = EventBuffer(site.site, run_id, listener, keeps_summaries)
        self.counts = self._buffer.counts
        self._devices = devices = Devices(site, self._buffer, now)
        self._by_name, self._silence = devices.by_name, devices.silence
        self._deadlines, self._records = devices.deadlines, devices.records
        self._reads_table = False
        devices.restore(saved, now)
        self._follow_sources(site)

    def handle(self, message: Message) -> Outcome:
        *_, outcome = self.steps(message)
        assert outcome is not None
        return outcome

    def steps(self, message: Message) -> Iterator[Outcome | None]:
        """Yields None between the readings of a batch, so that a turn can end, then the Outcome."""
        now = self._advance(message.stamp)
        self.counts.messages += 1
        outcome = self._decoder.decode(message)
        if isinstance(outcome, Ignored):
            self._take_signs(outcome, now)
        elif decoded := outcome if isinstance(outcome, Decoded) else outcome.faulty:
            if len(decoded.readings) == 1:
                taken = self._take(decoded.readings[0], decoded, message.topic, now)
            else:
                taken = yield from self._take_batch(decoded, message.topic, now)
            outcome = outcome if taken is None or decoded is not outcome else taken
        if isinstance(outcome, Ignored):
            tally(self.counts.ignored, outcome.reason)
        elif isinstance(outcome, Rejected):
            tally(self.counts.rejected, outcome.reason)
        yield outcome

    def observe(self, reading: Reading, now: Stamp) -> Rejected | None:
        """Take a reading that needs no decoding and happened at `now`, such as a table's row."""
        if not self._reads_table:
            # A table holds what was exported, so the site file's other devices are not missed.
            self._reads_table = True
            for device in [each for each in self._by_name.values() if not each.interval.messages]:
                self._devices.remove(device, "reconfigured", now)
        now = self._advance(now)
        found = self._by_name.get(reading.device) or self._devices.admit(reading, TABLE, now)
        if isinstance(found, Rejected):
            tally(self.counts.rejected, found.reason)
            return found
        silent_s = self._hear(found, TABLE, now)
        when = found.clock.place_at(now, reading.time_s or now.utc_s)
        self._judge(found, reading, _ROW, now, when, silent_s)
        return None

    def advance(self, now: Stamp, at_most: int | None = None) -> bool:
        """Fire deadlines. With a backlog, pass no time later than its oldest message's.

        False if more than `at_most` were due, and so some are left.
        """
        if at_most is None or self._fire(now, at_most):
            self._advance(now)
            return True
        return False

    def next_deadline_s(self) -> float | None:
        due_s = min(self._deadlines.next_s, self._silence.link_due_s, self._records.due_s)
        return None if due_s == inf else due_s

    def set_link(self, up: bool, now: Stamp) -> None:
        """Whether the local broker is connected. It is taken to be until said otherwise."""
        self._silence.set_link(up, self._advance(now))

    def note_loss(self, now: Stamp) -> None:
        """Messages were dropped or held back, so silence until now proves nothing."""
        self._silence.trusted_s = max(self._silence.trusted_s, now.mono_s)

    def flush(self, now: Stamp) -> None:
        """Close every unfinished reading, slide and digest."""
        now = self._advance(now)
        for name in sorted(self._by_name):
            self._by_name[name].flush(now)

    def reconfigure(self, site: Site, now: Stamp) -> None:
        self._buffer.site = site.site
        self._devices.configure(site, self._advance(now))
        self._records.remember(self._decoder.take_changes())
        self._follow_sources(site)

    def take_events(self) -> list[Event]:
        events, self._buffer.events = self._buffer.events, []
        return events

    def take_errors(self) -> list[str]:
        errors, self._buffer.errors = self._buffer.errors, []
        return errors

    def take_requests(self) -> list[tuple[str, bytes]]:
        """Topics and payloads to publish on the local broker."""
        return self._decoder.take_requests()

    def take_records(self, *, everything: bool = False) -> Iterator[Record]:
        """Records to store, or with None to delete, one at a time.

        Without `everything`, only those that must commit together with the events just taken.
        """
        self._records.remember(self._decoder.take_changes())
        yield from self._records.take_due(self._now)
        for name in list(self._by_name) if everything else ():
            yield from self._records.take_device(name, self._now)

    def take_summaries(self) -> list[Summary]:
        """The quarters of an hour that have closed, if the engine `keeps_summaries`."""
        if summaries := self._buffer.summaries:
            self._buffer.summaries = []
        return summaries or []

    def open_summaries(self, device: str) -> list[Summary]:
        return self._by_name[device].summaries.unfinished() if device in self._by_name else []

    def close_summaries(self) -> None:
        for device in self._by_name.values():
            device.close_summaries()

    def mute(self, device: str, duration_s: float, now: Stamp, reason: str | None = None) -> None:
        """A duration of 0 ends a mute."""
        now, found = self._advance(now), self._devices.find(device)
        found.set_mute(duration_s, reason, now)
        self._deadlines.wake_by(device, found.due_s)

    def relearn(self, device: str, now: Stamp) -> None:
        operator.relearn(self._devices, device, self._advance(now))

    def acknowledge(self, target: str, now: Stamp, normal: bool = False) -> list[Incident]:
        return operator.acknowledge(self._devices, target, normal, self._advance(now))

    def rename(self, old: str, new: str, now: Stamp) -> None:
        operator.rename(self._devices, old, new, self._advance(now))

    def export_models(self, device: str) -> bytes:
        return pack(self._devices.find(device).detectors.stored(self._now))

    def import_models(self, device: str, packed: bytes, now: Stamp) -> None:
        operator.import_models(self._devices, device, packed, self._advance(now))

    def device_names(self) -> list[str]:
        return sorted(self._by_name)

    def open_incidents(self) -> list[Incident]:
        """Oldest first."""
        trackers = [device.incidents for device in self._by_name.values()]
        trackers += self._devices.outages.trackers.values()
        found = [
            each for tracker in trackers if tracker.current for each in tracker.open_incidents()
        ]
        return sorted(found, key=attrgetter("since", "device"))

    def view(self) -> EngineView:
        devices = [self._by_name[name] for name in self.device_names()]
        views = [device_view(each, self._silence.is_unheard(each), self._now) for each in devices]
        heard = [each.name for each in devices if each.interval.messages]
        problems = idle_limits(devices) + miscased_names(self._devices.site.devices, heard)
        problems += self._devices.problems(self._now) + self._decoder.problems()
        return EngineView(self.counts.copy(), self.open_incidents(), views, problems)

    def detail(self, device: str) -> DeviceDetail | None:
        found = self._by_name.get(device)
        return device_detail(found, self._silence.is_unheard(found), self._now) if found else None

    def bands(self, device: str) -> dict[str, Band]:
        return self._by_name[device].detectors.anomalies.bands() if device in self._by_name else {}

    def _take_signs(self, ignored: Ignored, now: Stamp) -> None:
        """A message with no reading may still show that devices are alive or dead."""
        if (device := self._by_name.get(ignored.alive or "")) and device.interval.messages:
            silent_s = self._hear(device, device.source, now)
            device.hear_nothing(now)
            self._deadlines.wake_by(device.name, min(silent_s, device.due_s))
        for device in filter(None, map(self._by_name.get, ignored.dead)):
            self._silence.died(device, now)

    def _take_batch(
        self, decoded: Decoded, topic: str, now: Stamp
    ) -> Generator[None, None, Ignored | Rejected | None]:
        outcome: Ignored | Rejected | None = _REPEAT
        name_of = attrgetter("device")
        for name, group in groupby(sorted(decoded.readings, key=name_of), name_of):
            batch = list(group)
            device = self._by_name.get(name)
            last_s = end_of_batch(batch, now.mono_s - device.clock.arrival_s if device else None)
            if last_s is not None and device and device.repeats.knows_batch(batch):
                continue
            heard = False
            for reading in batch:
                taken = self._take(reading, decoded, topic, now, last_s, heard)
                heard = heard or taken is None
                if outcome is _REPEAT or isinstance(taken, Rejected):
                    outcome = taken
                yield
            if last_s is not None and name in self._by_name:
                self._by_name[name].repeats.note_batch(batch)
        return outcome

    def _take(
        self,
        reading: Reading,
        message: Decoded,
        topic: str,
        now: Stamp,
        last_s: float | None = None,
        heard: bool = False,
    ) -> Ignored | Rejected | None:
        """`last_s` is the latest time in its batch, and `heard` says that the batch has counted."""
        device = self._by_name.get(reading.device)
        if device is None:
            limited = self._limited_fields(reading.device)
            if not (reading.values or reading.states or real_faults(reading, (), limited)):
                return None
            if isinstance(admitted := self._devices.admit(reading, message.source, now), Rejected):
                return admitted
            device = admitted
        if last_s is None and (reading.clock_s or inf) < UNSET_CLOCK_S:
            reading = replace(reading, clock_s=None)
        if (news := device.repeats.news(reading, now.mono_s, message.repeat_s)) is None:
            return _REPEAT
        silent_s, clock = inf, device.clock
        if not heard:
            silent_s = self._hear(device, message.source, now)
            clock.batches = 0 if last_s is None else clock.batches + 1
        device.topic = topic
        when = clock.place(news, now, last_s)
        if clock.buffered:
            device.interval.buffered = True
        self._judge(device, news, message, now, when, silent_s)
        return None

    def _hear(self, device: Device, source: str, now: Stamp) -> float:
        if not device.interval.messages:
            device.interval.restart(now)
        device.changed = True
        return self._silence.heard(device, source, now)

    def _judge(
        self,
        device: Device,
        reading: Reading,
        message: Decoded,
        now: Stamp,
        when: Stamp,
        silent_s: float,
    ) -> None:
        if device.fields.is_like_last(reading, device.topic):
            device.take(reading, message, now, when, None)
        else:
            names = (*reading.values, *reading.states, *reading.faults)
            new = sum(name not in device.fields.known for name in names)
            device.take(
                reading, message, now, when, new and self._devices.room_for_fields(device, new, now)
            )
            self._devices.account(device)
        if not device.established and self._devices.admission.establish(device):
            self._records.save(device)
        if device.limits.checks or not device.calibrated:
            self._records.note(device, now.mono_s)
        due_s = device.due_s
        self._deadlines.wake_by(device.name, due_s if due_s < silent_s else silent_s)

    def _advance(self, now: Stamp) -> Stamp:
        if now.mono_s < self._now.mono_s:
            now = Stamp(self._now.mono_s, now.utc_s)
        if self._deadlines.next_s <= now.mono_s or self._silence.link_due_s <= now.mono_s:
            self._fire(now, inf)
        if self._records.due_s <= now.mono_s:
            self._records.fire()
        self._now = now
        return now

    def _fire(self, now: Stamp, at_most: float) -> bool:
        silence, deadlines = self._silence, self._deadlines
        while deadlines.next_s <= now.mono_s or silence.link_due_s <= now.mono_s:
            if (at_most := at_most - 1) < 0:
                return False
            if due := deadlines.pop(min(now.mono_s, silence.link_due_s)):
                self._wake(self._by_name[due[1]], _at(max(due[0], self._now.mono_s), now))
            elif silence.link_due_s <= now.mono_s:
                silence.fire_link(_at(silence.link_due_s, now))
        return True

    def _wake(self, device: Device, now: Stamp) -> None:
        device.fire(now)
        silent_s = self._silence.check(device, now)
        if device.incidents.current and device.incidents.find("silent"):
            device.close_summaries()  # no reading will
        self._deadlines.wake_by(device.name, min(device.due_s, silent_s))

    def _follow_sources(self, site: Site) -> None:
        @lru_cache(maxsize=4096)
        def limited_fields(device: str) -> Container[str]:
            settings = site.settings_for(device)
            counters = (name.removesuffix(RATE_SUFFIX) for name in settings.limits)
            return frozenset((*settings.limits, *counters)) or ()

        self._limited_fields = limited_fields
        self._decoder = Decoder(
            site.sources,
            own_filters(site),
            remembered=self._records.remembered,
            limited=limited_fields if site.devices else lambda device: (),
        )
        self.filters = self._decoder.filters
        self._devices.follow_sources(self._decoder, self._now)


def _at(mono_s: float, now: Stamp) -> Stamp:
    return Stamp(mono_s, mono_s + (now.utc_s - now.mono_s))
