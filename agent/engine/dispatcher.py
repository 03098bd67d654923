"""Decodes each message, and gives its readings to their devices."""

from collections.abc import Container, Generator, Iterator
from functools import lru_cache
from itertools import groupby
from math import inf
from operator import attrgetter

from msgspec.structs import replace

from agent.engine.device import Device
from agent.engine.device_settings import settings_for
from agent.engine.devices import Devices
from agent.engine.event_buffer import tally
from agent.engine.readings.batch import Batch, batch_of
from agent.engine.readings.counters import RATE_SUFFIX
from agent.engine.readings.fields import real_faults
from agent.ingest.decoder import Decoder, own_filters
from agent.model.aggregates import QUARTER_S
from agent.model.readings import (
    UNSET_CLOCK_S,
    Decoded,
    GatewayTime,
    Ignored,
    Message,
    Outcome,
    Reading,
    Rejected,
)
from agent.model.views import Counts

TABLE = "recording"
"""The source of readings that come from a table."""
_ROW = Decoded([], TABLE)
_REPEAT = Ignored("repeat", "the same reading again")


class Dispatcher:
    """It lasts as long as one version of the site file. Memory: the decoder's."""

    def __init__(self, devices: Devices, counts: Counts) -> None:
        site = devices.site

        @lru_cache(maxsize=4096)
        def limited_fields(device: str) -> Container[str]:
            settings = settings_for(site, device)
            counters = (name.removesuffix(RATE_SUFFIX) for name in settings.limits)
            return frozenset((*settings.limits, *counters)) or ()

        self.decoder = Decoder(
            site.sources,
            own_filters(site),
            remembered=devices.records.remembered,
            limited=limited_fields if site.devices else lambda device: (),
        )
        self._limited_fields = limited_fields
        self._counts = counts
        self._devices = devices
        self._by_name, self._silence = devices.by_name, devices.silence
        self._deadlines, self._records = devices.deadlines, devices.records
        self._reads_table = False

    def steps(self, message: Message, now: GatewayTime) -> Iterator[Outcome | None]:
        self._counts.messages += 1
        outcome = self.decoder.decode(message)
        if isinstance(outcome, Ignored):
            self._take_signs(outcome, now)
        elif decoded := outcome if isinstance(outcome, Decoded) else outcome.faulty:
            if len(decoded.readings) == 1:
                taken = self._take(decoded.readings[0], decoded, message.topic, now)
            else:
                taken = yield from self._take_batch(decoded, message.topic, now)
            outcome = outcome if taken is None or decoded is not outcome else taken
        if isinstance(outcome, Ignored):
            tally(self._counts.ignored, outcome.reason)
        elif isinstance(outcome, Rejected):
            tally(self._counts.rejected, outcome.reason)
        yield outcome

    def take_row(self, reading: Reading, now: GatewayTime) -> Rejected | None:
        if not self._reads_table:
            # A table holds what was exported, so the site file's other devices are not missed.
            self._reads_table = True
            for device in [each for each in self._by_name.values() if not each.interval.messages]:
                self._devices.remove(device, "reconfigured", now)
        found = self._by_name.get(reading.device) or self._devices.admit(reading, TABLE, now)
        if isinstance(found, Rejected):
            tally(self._counts.rejected, found.reason)
            return found
        silent_s = self._hear(found, TABLE, now)
        when = found.clock.place_at(now, reading.time_s or now.utc_s)
        self._judge(found, reading, _ROW, now, when, silent_s)
        return None

    def _take_signs(self, ignored: Ignored, now: GatewayTime) -> None:
        """A message with no reading may still show that devices are alive or dead."""
        if (device := self._by_name.get(ignored.alive or "")) and device.interval.messages:
            silent_s = self._hear(device, device.source, now)
            device.hear_nothing(now)
            self._deadlines.wake_by(device.name, min(silent_s, device.due_s))
        for device in filter(None, map(self._by_name.get, ignored.dead)):
            self._silence.died(device, now)

    def _take_batch(
        self, decoded: Decoded, topic: str, now: GatewayTime
    ) -> Generator[None, None, Ignored | Rejected | None]:
        outcome: Ignored | Rejected | None = _REPEAT
        name_of = attrgetter("device")
        for name, group in groupby(sorted(decoded.readings, key=name_of), name_of):
            readings = list(group)
            device = self._by_name.get(name)
            batch = batch_of(readings, now.mono_s - device.clock.arrival_s if device else None)
            if batch and device and device.repeats.knows_batch(readings):
                continue
            heard = False
            for reading in readings:
                taken = self._take(reading, decoded, topic, now, batch, heard)
                heard = heard or taken is None
                if outcome is _REPEAT or isinstance(taken, Rejected):
                    outcome = taken
                yield
            if batch and name in self._by_name:
                self._by_name[name].repeats.note_batch(readings)
        return outcome

    def _take(
        self,
        reading: Reading,
        message: Decoded,
        topic: str,
        now: GatewayTime,
        batch: Batch | None = None,
        heard: bool = False,
    ) -> Ignored | Rejected | None:
        """`heard` says that this message has already counted as a sign of the device's life."""
        device = self._by_name.get(reading.device)
        if device is None:
            limited = self._limited_fields(reading.device)
            if not (reading.values or reading.states or real_faults(reading, (), limited)):
                return None
            if isinstance(admitted := self._devices.admit(reading, message.source, now), Rejected):
                return admitted
            device = admitted
        if batch is None and (reading.clock_s or inf) < UNSET_CLOCK_S:
            reading = replace(reading, clock_s=None)
        if (news := device.repeats.news(reading, now.mono_s, message)) is None:
            return _REPEAT
        silent_s, clock = inf, device.clock
        if not heard:
            silent_s = self._hear(device, message.source, now)
        device.topic = topic
        when = clock.place(news, now, batch)
        if clock.buffered:
            device.interval.buffered = True
        if message.by_exception:
            device.interval.by_exception = True
        self._judge(device, news, message, now, when, silent_s)
        return None

    def _hear(self, device: Device, source: str, now: GatewayTime) -> float:
        if not device.interval.messages:
            device.interval.restart(now)
        device.changed = True
        return self._silence.heard(device, source, now)

    def _judge(
        self,
        device: Device,
        reading: Reading,
        message: Decoded,
        now: GatewayTime,
        when: GatewayTime,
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
        if device.limits.checks or device.incidents.current or not device.learner.calibrated:
            self._records.note(device, now.mono_s)
        due_s = device.due_s
        if silent_s > now.mono_s + QUARTER_S:
            silent_s = now.mono_s + QUARTER_S  # to close its summaries
        self._deadlines.wake_by(device.name, due_s if due_s < silent_s else silent_s)
