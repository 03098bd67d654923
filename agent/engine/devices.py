"""The site's devices: adding, restoring and removing them, within `max_devices` and the memory."""

from collections.abc import Iterable
from math import inf

from agent.config.site import Site
from agent.engine.deadlines import Deadlines
from agent.engine.device import Device
from agent.engine.device_settings import settings_for
from agent.engine.event_buffer import EventBuffer
from agent.engine.liveness.admission import Admission
from agent.engine.liveness.interval import ReportingInterval
from agent.engine.liveness.memory import PROCESS_BYTES, device_bytes
from agent.engine.liveness.outages import Outages
from agent.engine.liveness.silence import Silence
from agent.engine.readings.counters import RATE_SUFFIX
from agent.engine.records import Records, new_device
from agent.engine.stored import DEVICE, MODELS, OUTAGES, SOURCE
from agent.engine.stored.device import StoredDevice, StoredIncident
from agent.ingest.decoder import Decoder
from agent.model.arrays import unpack
from agent.model.errors import AgentError
from agent.model.events import Resolution
from agent.model.readings import MAX_FIELDS, GatewayTime, Reading, Rejected

REFUSAL_SHOWN_S = 3600.0
_MEMORY_FIX = "raise max_memory_megabytes, or leave out devices or fields under sources"


class Devices:
    """Memory: `max_devices` devices and as many again that have limits, within the memory limit."""

    def __init__(self, site: Site, buffer: EventBuffer, now: GatewayTime) -> None:
        self.site = site
        self.admission: Admission[Device] = Admission()
        self.by_name = self.admission.devices
        self.deadlines = Deadlines()
        self.outages = Outages(buffer, site.zone)
        self.silence = Silence(self.by_name, self.outages, now)
        self.records = Records(self.by_name, self.outages, buffer)
        self._buffer = buffer
        self._budget_bytes = site.max_memory_bytes - PROCESS_BYTES
        self._bytes: dict[str, int] = {}
        self._used_bytes = 0
        self._refusal: tuple[float, str] = (-inf, "")

    def find(self, name: str) -> Device:
        if name not in self.by_name:
            raise AgentError(f"no device is called {name!r}; `stare-agent status` lists them")
        return self.by_name[name]

    def restore(self, saved: Iterable[tuple[str, bytes]], now: GatewayTime) -> None:
        """A record that cannot be read loses only itself."""
        early: dict[str, bytes] = {}
        for key, packed in saved:
            name = key.partition(":")[2]
            try:
                if key.startswith(DEVICE):
                    self.add(name, unpack(packed, StoredDevice), now)
                elif key.startswith(MODELS) and name in self.by_name:
                    self.by_name[name].learner.restore(packed, now)
                elif key.startswith(MODELS):
                    early[name] = packed
                elif key.startswith(SOURCE):
                    self.records.remembered[name] = unpack(packed, dict[str, str])
                elif key == OUTAGES:
                    self.outages.restore(unpack(packed, dict[str, list[StoredIncident]]))
            except ValueError as error:
                self._buffer.report_error(f"the stored record {key!r} cannot be read: {error}")
            self.records.stored.add(key)
        for name, packed in early.items():
            device = self.by_name.get(name) or self.add(name, new_device("", now), now)
            device.learner.restore(packed, now)

    def add(self, name: str, stored: StoredDevice, now: GatewayTime) -> Device:
        device = Device(name, self.site, self._buffer, stored, now)
        self.admission.add(device)
        self.deadlines.wake_by(name, now.mono_s)
        self.account(device)
        return device

    def admit(self, reading: Reading, source: str, now: GatewayTime) -> Device | Rejected:
        """Make a place for a device that is not known, if it can have one."""
        name, site = reading.device, self.site
        settings, count = settings_for(site, name), len(self.by_name)
        sent = reading.values.keys() | reading.states.keys()
        limited = bool(reading.alarms) or any(
            each in sent or each.removesuffix(RATE_SUFFIX) in sent for each in settings.limits
        )
        needed = device_bytes(min(len(sent), MAX_FIELDS), settings.detect)
        if count >= site.max_devices or needed > self._free_bytes:
            leaving = self.admission.gives_way_to(name, limited, now.mono_s)
            if leaving and needed <= self._free_bytes + self._bytes[leaving.name]:
                self.evict(leaving, now)
            elif not (limited and count < 2 * site.max_devices and self._free(needed, now)):
                return self._refuse(name, needed > self._free_bytes, now)
        return self.add(name, new_device(source, now), now)

    def room_for_fields(self, device: Device, wanted: int, now: GatewayTime) -> int:
        """How many of this many new fields there is memory for."""
        fields, detect = len(device.fields.known), device.settings.detect
        free, room = self._free_bytes + self._bytes[device.name], min(wanted, MAX_FIELDS)
        while room and device_bytes(fields + room, detect) > free:
            room -= 1
            text = f"new fields of {device.name!r} are not being watched, for lack of memory"
            self._refusal = now.mono_s, f"{text}; {_MEMORY_FIX}"
        return room

    def account(self, device: Device) -> None:
        """After its fields or its settings have changed."""
        size = device_bytes(len(device.fields.known), device.settings.detect)
        self._used_bytes += size - self._bytes.get(device.name, 0)
        self._bytes[device.name] = size

    def evict(self, device: Device, now: GatewayTime) -> None:
        self._buffer.counts.evicted += 1
        self.remove(device, "retired", now)

    def remove(
        self, device: Device, how: Resolution, now: GatewayTime, cause: str | None = None
    ) -> None:
        device.end(how, now, cause)
        self.admission.remove(device)
        self.deadlines.cancel(device.name)
        self.silence.forget(device)
        self.records.delete(device.name)
        self._used_bytes -= self._bytes.pop(device.name)
        self.silence.end_unwatched(how, now)

    def configure(self, site: Site, now: GatewayTime) -> None:
        self.site, self.outages.zone = site, site.zone
        self._budget_bytes = site.max_memory_bytes - PROCESS_BYTES
        for device in self.by_name.values():
            device.configure(site, now)
            device.start_new_limits(now)
            self.account(device)
            self.deadlines.wake_by(device.name, now.mono_s)

    def follow_sources(self, decoder: Decoder, now: GatewayTime) -> None:
        """After a start or a reload: end what the site file no longer supports."""
        for device in list(self.by_name.values()):
            if device.interval.messages:
                self._drop_unread(device, decoder, now)
            elif not (device.named or device.learner.detectors.readings):
                self.remove(device, "reconfigured", now)
            elif not (device.named or _is_awaited(device, decoder)):
                device.end("reconfigured", now)
                self.admission.demote(device)
        self.expect_named(now)
        for device in self.admission.weakest(len(self.by_name) - self.site.max_devices, now.mono_s):
            self.evict(device, now)
        self.silence.end_unwatched("reconfigured", now)

    def expect_named(self, now: GatewayTime) -> None:
        """A device that the site file names has its place before it is heard, and is missed."""
        for name in self.site.named_devices if self.site.sources else ():
            device = self.by_name.get(name) or self.add(name, new_device("", now), now)
            self.admission.establish(device)

    def problems(self, now: GatewayTime) -> list[str]:
        refused_s, text = self._refusal
        return [text] if now.mono_s - refused_s < REFUSAL_SHOWN_S else []

    @property
    def _free_bytes(self) -> int:
        return self._budget_bytes - self._used_bytes

    def _free(self, needed: int, now: GatewayTime) -> bool:
        """For a device that has a limit, those that have none give up their memory."""
        while needed > self._free_bytes and (weakest := self.admission.weakest(1, now.mono_s)):
            self.evict(weakest[0], now)
        return needed <= self._free_bytes

    def _refuse(self, name: str, for_memory: bool, now: GatewayTime) -> Rejected:
        if for_memory:
            refusal = Rejected("out_of_memory", f"no memory is left for {name!r}; {_MEMORY_FIX}")
        else:
            detail = (
                f"no room for {name!r} among {self.site.max_devices} devices; raise max_devices"
            )
            refusal = Rejected("too_many_devices", detail)
        if for_memory or self.admission.is_regular(name):
            self._refusal = now.mono_s, f"a device is not being watched: {refusal.detail}"
        return refusal

    def _drop_unread(self, device: Device, decoder: Decoder, now: GatewayTime) -> None:
        name, known = device.name, device.fields.known
        topics = {field.topic or device.topic for field in known.values()} | {device.topic}
        if any(decoder.reads(t, name) if t else device.source in decoder.names for t in topics):
            for field, about in list(known.items()):
                topic = about.topic or device.topic
                if topic and not decoder.reads(topic, name, field):
                    device.forget_field(field, "reconfigured", device.clock.at(now))
                    self.records.save(device)
            self.account(device)
            return
        # Nobody is listening for it now. Its models wait, in case another source is.
        device.end("reconfigured", now)
        device.interval = ReportingInterval.starting(now)
        self.admission.demote(device)
        self.records.save(device)


def _is_awaited(device: Device, decoder: Decoder) -> bool:
    """`rename` or `learn` has made it, and the source that it should come from is still there."""
    from_a_source = device.source in decoder.names if device.source else bool(decoder.names)
    return device.topic is None and from_a_source
