"""Stamped messages in, events out. `run`, `replay` and `demo` only drive this.

The same input gives the same events at any tick rate: deadlines fire in order, before any later
message, and are dated at the deadline.
"""

from collections.abc import Iterable, Iterator
from math import inf

from agent.config.site import Site
from agent.core.deadlines import Deadlines
from agent.core.device import Device
from agent.core.event_buffer import EventBuffer, Listener, tally
from agent.core.incidents.idle_limits import idle_limits, miscased_names
from agent.core.liveness.admission import Admission
from agent.core.liveness.interval import ReportingInterval
from agent.core.liveness.silence import Silence
from agent.core.records import DEVICE_PREFIX, SITE_KEY, DeviceRecord, SiteRecord
from agent.ingest.decoder import Decoder, own_filters
from agent.model.arrays import pack, unpack
from agent.model.errors import AgentError
from agent.model.events import Event
from agent.model.readings import Decoded, Ignored, Message, Outcome, Reading, Rejected, Stamp
from agent.model.views import Band, DeviceDetail, EngineView

__all__ = ["Engine", "Listener"]

TABLE = "recording"
"""The source of readings that come from a table."""
_REPEAT = Ignored("repeat", "the same reading again")


class Engine:
    """Memory: at most `max_devices` devices, and the events since they were last taken."""

    def __init__(
        self,
        site: Site,
        *,
        run_id: str,
        now: Stamp,
        saved: Iterable[tuple[str, bytes]] = (),
        listener: Listener | None = None,
    ) -> None:
        """Message ids begin with `run_id`, so it must differ from every earlier run's."""
        self._site = site
        self._now = now
        self._outlet = EventBuffer(site.site, run_id, listener)
        self.counts = self._outlet.counts
        self._crowd = Admission()
        self._devices = self._crowd.devices
        self._deadlines = Deadlines()
        self._stored: set[str] = set()
        self._silence = Silence(self._devices, self._outlet, SiteRecord(), now)
        for key, packed in saved:
            self._restore(key, packed)
        self._adopt_site()

    def handle(self, message: Message) -> Outcome:
        now = self._advance(message.stamp)
        self.counts.messages += 1
        outcome = self._decoder.decode(message)
        if isinstance(outcome, Decoded):
            outcome = self._take(outcome, now)
        elif isinstance(outcome, Rejected) and outcome.faulty:
            self._take(outcome.faulty, now)
        elif isinstance(outcome, Ignored) and (device := self._devices.get(outcome.alive or "")):
            self._hear(device, now)
        if isinstance(outcome, Ignored):
            tally(self.counts.ignored, outcome.reason)
        elif isinstance(outcome, Rejected):
            tally(self.counts.rejected, outcome.reason)
        return outcome

    def observe(self, reading: Reading, now: Stamp) -> Rejected | None:
        """Take a reading that needs no decoding, such as a table's row."""
        now = self._advance(now)
        device = self._devices.get(reading.device) or self._admit(reading.device, TABLE, now)
        if device is None:
            refusal = self._no_room(reading.device)
            tally(self.counts.rejected, refusal.reason)
            return refusal
        self._hear(device, now, reading)
        return None

    def advance(self, now: Stamp) -> None:
        """Fire deadlines. With a backlog, pass no time later than its oldest message's."""
        self._advance(now)

    def next_deadline_s(self) -> float | None:
        due_s = min(self._deadlines.next_s, self._silence.link_due_s)
        return None if due_s == inf else due_s

    def set_link(self, up: bool, now: Stamp) -> None:
        """Whether the local broker is connected. It is taken to be until said otherwise."""
        self._silence.set_link(up, self._advance(now))

    def note_loss(self, now: Stamp) -> None:
        """Messages were dropped before they got here, so silence until now proves nothing."""
        self._silence.trusted_s = max(self._silence.trusted_s, now.mono_s)

    def flush(self, now: Stamp) -> None:
        """Close every unfinished reading, slide and digest."""
        now = self._advance(now)
        for name in sorted(self._devices):
            self._devices[name].flush(now)

    def take_events(self) -> list[Event]:
        events, self._outlet.events = self._outlet.events, []
        return events

    def take_errors(self) -> list[str]:
        errors, self._outlet.errors = self._outlet.errors, []
        return errors

    def take_records(self, *, everything: bool = False) -> Iterator[tuple[str, bytes | None]]:
        """Records to store, or with None to delete, one at a time.

        Without `everything`, only those that must commit together with the events just taken.
        """
        urgent = self._outlet.urgent
        while urgent:
            yield self._record(urgent.pop())
        if everything:
            for name in list(self._devices):
                if (device := self._devices.get(name)) and device.changed:
                    yield self._record(device.key)

    def mute(self, device: str, duration_s: float, now: Stamp) -> None:
        """A duration of 0 ends a mute."""
        now, found = self._advance(now), self._find(device)
        found.mute(duration_s, now)
        self._changed(found)

    def relearn(self, device: str, now: Stamp) -> None:
        now, found = self._advance(now), self._find(device)
        if found.ledger.holds("silent"):
            # It is not there to be learned, so this is how a device that was taken away is removed.
            found.end("relearned", now)
            self._remove(found)
        else:
            found.relearn(now)
            self._changed(found)

    def reconfigure(self, site: Site, now: Stamp) -> None:
        now = self._advance(now)
        before, self._site, self._outlet.site = self._site, site, site.site
        for name, device in list(self._devices.items()):
            if site.settings_for(name) != device.settings or site.metered != before.metered:
                record = device.record(now)
                self._place(Device(name, site, self._outlet, record, now, device.history))
                self._changed(self._devices[name])
        self._adopt_site()

    def view(self) -> EngineView:
        devices = [self._devices[name] for name in sorted(self._devices)]
        incidents = self._silence.open_incidents()
        incidents += [found for device in devices for found in device.ledger.open_incidents()]
        incidents.sort(key=lambda incident: incident.since)
        views = [device.view() for device in devices]
        problems = idle_limits(devices) + miscased_names(self._site.devices, self._devices)
        return EngineView(self.counts.copy(), incidents, views, problems)

    def detail(self, device: str) -> DeviceDetail | None:
        return self._devices[device].detail() if device in self._devices else None

    def bands(self, device: str) -> dict[str, Band]:
        return self._devices[device].models.bands() if device in self._devices else {}

    def _take(self, decoded: Decoded, now: Stamp) -> Outcome:
        outcome: Outcome = _REPEAT
        for reading in decoded.readings:
            name = reading.device
            device = self._devices.get(name) or self._admit(name, decoded.source, now)
            if device is None:
                outcome = self._no_room(name)
            elif news := device.repeats.news(reading, now.mono_s, decoded.repeat_s):
                device.source = decoded.source
                self._hear(device, now, news)
                outcome = decoded if outcome is _REPEAT else outcome
        return outcome

    def _hear(self, device: Device, now: Stamp, reading: Reading | None = None) -> None:
        silent_s = self._silence.heard(device, now)
        if reading:
            device.take(reading, now)
        device.changed = True
        if not device.established and self._crowd.establish(device, self._named(device.name)):
            self._outlet.urgent.add(device.key)
        due_s = device.due_s
        self._deadlines.wake_by(device.name, due_s if due_s < silent_s else silent_s)

    def _advance(self, now: Stamp) -> Stamp:
        if now.mono_s < self._now.mono_s:
            now = Stamp(self._now.mono_s, now.utc_s)
        silence, deadlines = self._silence, self._deadlines
        while deadlines.next_s <= now.mono_s or silence.link_due_s <= now.mono_s:
            if due := deadlines.pop(min(now.mono_s, silence.link_due_s)):
                self._wake(self._devices[due[1]], _at(due[0], now))
            elif silence.link_due_s <= now.mono_s:
                silence.fire_link(_at(silence.link_due_s, now))
        self._now = now
        return now

    def _wake(self, device: Device, now: Stamp) -> None:
        device.fire(now)
        silent_s = self._silence.due_s(device)
        if silent_s <= now.mono_s:
            self._silence.fire(device, now)
            silent_s = self._silence.due_s(device)
        self._deadlines.wake_by(device.name, min(device.due_s, silent_s))

    def _admit(self, name: str, source: str, now: Stamp) -> Device | None:
        if len(self._devices) >= self._site.max_devices:
            leaving = self._crowd.gives_way_to(name, self._named(name), now.mono_s)
            if leaving is None:
                return None
            self._evict(leaving)
        record = DeviceRecord(now, source, ReportingInterval.starting(now))
        self._crowd.add(Device(name, self._site, self._outlet, record, now))
        return self._devices[name]

    def _no_room(self, name: str) -> Rejected:
        detail = f"no room for {name!r} among {self._site.max_devices} devices; raise max_devices"
        return Rejected("too_many_devices", detail)

    def _named(self, name: str) -> bool:
        return name in self._site.devices

    def _find(self, name: str) -> Device:
        if name not in self._devices:
            raise AgentError(f"no device is called {name!r}; `stare-agent status` lists them")
        return self._devices[name]

    def _place(self, device: Device) -> None:
        self._crowd.add(device)
        self._deadlines.wake_by(device.name, self._now.mono_s)

    def _changed(self, device: Device) -> None:
        self._outlet.urgent.add(device.key)
        self._deadlines.wake_by(device.name, device.due_s)

    def _evict(self, device: Device) -> None:
        self.counts.evicted += 1
        device.end("retired", self._now)
        self._remove(device)

    def _remove(self, device: Device) -> None:
        self._crowd.remove(device)
        self._deadlines.cancel(device.name)
        self._silence.forget(device)
        if device.key in self._stored:
            self._outlet.urgent.add(device.key)
        else:
            self._outlet.urgent.discard(device.key)

    def _adopt_site(self) -> None:
        site, now = self._site, self._now
        self._decoder = Decoder(site.sources, own_filters(site))
        self.filters = self._decoder.filters
        self._silence.keep_sources(self._decoder.names, now)
        for device in self._devices.values():
            if device.source not in self._decoder.names and device.rhythm.messages:
                # Nobody may be listening for it now. Its model waits in case another source is.
                device.ledger.clear("silent", "", "reconfigured", now.utc_s)
                device.rhythm = ReportingInterval.starting(now)
                self._crowd.demote(device)
        for device in self._crowd.weakest(len(self._devices) - site.max_devices, now.mono_s):
            self._evict(device)

    def _record(self, key: str) -> tuple[str, bytes | None]:
        if key == SITE_KEY:
            return key, pack(self._silence.record())
        device = self._devices.get(key.removeprefix(DEVICE_PREFIX))
        if device is None:
            self._stored.discard(key)
            return key, None
        self._stored.add(key)
        device.changed = False
        return key, pack(device.record(self._now))

    def _restore(self, key: str, packed: bytes) -> None:
        outlet, now = self._outlet, self._now
        try:
            if key == SITE_KEY:
                self._silence = Silence(self._devices, outlet, unpack(packed, SiteRecord), now)
            elif key.startswith(DEVICE_PREFIX):
                name = key.removeprefix(DEVICE_PREFIX)
                self._place(Device(name, self._site, outlet, unpack(packed, DeviceRecord), now))
                self._stored.add(key)
        except ValueError as error:
            outlet.report_error(f"the stored record {key!r} cannot be read: {error}")


def _at(mono_s: float, now: Stamp) -> Stamp:
    return Stamp(mono_s, mono_s + (now.utc_s - now.mono_s))
