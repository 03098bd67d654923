"""The site's devices: adding, restoring and removing them, within `max_devices` and the memory."""

from collections.abc import Iterable

from agent.config.detection import DeviceSettings
from agent.config.site import Site
from agent.engine import battery
from agent.engine.admission import Admission, is_present
from agent.engine.checkpoint import Checkpoints
from agent.engine.deadlines import Deadlines
from agent.engine.device import Device
from agent.engine.liveness import Liveness
from agent.engine.memory import MemoryBudget, device_bytes
from agent.engine.neighbours import Neighbours
from agent.engine.output import Output
from agent.engine.settings import settings_for
from agent.engine.shortages import MEMORY_FIX
from agent.engine.silence import Silence
from agent.engine.stored import (
    DEVICE,
    MODELS,
    OUTAGES,
    SOURCE,
    StoredDevice,
    StoredOutages,
    StoredSource,
)
from agent.ingest.decoder import Decoder
from agent.model.arrays import unpack
from agent.model.clocks import GatewayTime
from agent.model.errors import AgentError
from agent.model.events import Resolution
from agent.model.readings import MAX_FIELDS, RATE_SUFFIX, Reading, Rejected
from agent.model.views import DeviceLimits


class Devices:
    """The devices by name, with the parts of the engine that concern all of them.

    Memory: `max_devices` devices, and as many again that have limits, within the budget.
    """

    def __init__(self, site: Site, output: Output, now: GatewayTime) -> None:
        self.site = site
        self.by_name: dict[str, Device] = {}
        self.admission = Admission(self.by_name)
        self.deadlines = Deadlines()
        self.silence = Silence(self.by_name, output, site.zone, now)
        self.outages = self.silence.outages
        self.checkpoints = Checkpoints(self.by_name, self.outages, output)
        self.neighbours = Neighbours()
        self._output = output
        self._memory = MemoryBudget(site.max_memory_bytes)

    def find(self, name: str) -> Device:
        if name not in self.by_name:
            raise AgentError(f"no device is called {name!r}; `stare-agent status` lists them")
        return self.by_name[name]

    def settings_for(self, name: str) -> DeviceSettings:
        """The settings that a device has, or would have if it were given a place."""
        return (
            self.by_name[name].settings if name in self.by_name else settings_for(self.site, name)
        )

    def restore(self, records: Iterable[tuple[str, bytes]], now: GatewayTime) -> None:
        """Read the stored records. One that cannot be read is reported, and loses only itself."""
        models_without_device: dict[str, bytes] = {}
        for key, packed in records:
            name = key.partition(":")[2]
            try:
                if key.startswith(DEVICE):
                    self._add(name, unpack(packed, StoredDevice), now)
                elif key.startswith(MODELS) and name in self.by_name:
                    self.by_name[name].restore_models(packed, now)
                elif key.startswith(MODELS):
                    models_without_device[name] = packed
                elif key.startswith(SOURCE):
                    self.checkpoints.sources[name] = unpack(packed, StoredSource)
                elif key == OUTAGES:
                    self.outages.restore(unpack(packed, StoredOutages), now)
            except ValueError as error:
                self._output.report_error(f"the stored record {key!r} cannot be read: {error}")
            self.checkpoints.stored_keys.add(key)
        for name, packed in models_without_device.items():
            self.find_or_add(name, "", now).restore_models(packed, now)
        for device in self.by_name.values():
            self.checkpoints.mark_restored(device)

    def find_or_add(self, name: str, source: str, now: GatewayTime) -> Device:
        """The device of this name. A new one is added whether or not there is room for it."""
        return self.by_name.get(name) or self._add(name, StoredDevice.new(source, now), now)

    def admit(self, reading: Reading, source: str, now: GatewayTime) -> Device | Rejected:
        """Give a place to the unknown device that sent this reading, if it can have one."""
        name, site, memory = reading.device, self.site, self._memory
        settings, count = settings_for(site, name), len(self.by_name)
        sent = reading.values.keys() | reading.states.keys() | reading.texts.keys()
        has_limit = bool(reading.alarms) or any(
            each in sent or each.removesuffix(RATE_SUFFIX) in sent for each in settings.limits
        )
        needed = device_bytes(min(len(sent), MAX_FIELDS), settings.detect)
        if count >= site.max_devices or needed > memory.free_bytes:
            leaving = self.admission.gives_way_to(name, has_limit, now)
            if leaving and needed <= memory.free_bytes + memory.used[leaving.name]:
                self._evict(leaving, now)
            elif not (has_limit and count < 2 * site.max_devices and self._free(needed, now)):
                return self._no_room(name, needed > memory.free_bytes, now)
        return self.find_or_add(name, source, now)

    def remove(
        self, device: Device, how: Resolution, now: GatewayTime, cause: str | None = None
    ) -> None:
        """Resolve the device's incidents as `how`, and forget it."""
        device.end(how, now, cause)
        device.anomalies.leave(now)
        if self._output.keeps_history and device.limits.checks:
            self._output.limits.append(DeviceLimits(device.name))
        del self.by_name[device.name]
        self.admission.remove(device)
        self.deadlines.cancel(device.name)
        self.silence.forget(device)
        self.checkpoints.delete(device.name)
        self._memory.release(device.name)
        self.silence.end_unwatched(how, now)

    def configure(self, site: Site, now: GatewayTime) -> None:
        self.site, self.outages.zone = site, site.zone
        self._memory.max_bytes = site.max_memory_bytes
        self._output.shortages.clear()
        for device in self.by_name.values():
            device.configure(site, now)
            device.start_new_limits(now)
            self.deadlines.wake_by(device.name, now.mono_s)

    def follow_sources(self, decoder: Decoder, now: GatewayTime) -> None:
        """After a start or a reload, end what the site file no longer reads or has room for."""
        sessions = dict(decoder.sessions())
        for device in list(self.by_name.values()):
            device.session = sessions.get(device.name)
            # A device that is known only by a retained message is kept for its limits.
            if device.liveness.messages or any(check.latest for check in device.limits.checks):
                self._drop_unread(device, decoder, now)
            elif not (device.is_named or device.alerts.readings):
                self.remove(device, "reconfigured", now)
            elif not (device.is_named or _is_awaited(device, decoder)):
                device.end("reconfigured", now)
                self.admission.demote(device)
        self.expect_named(now)
        # Devices with a limit have room beyond `max_devices`, and push out no others.
        others = sum(not device.has_limit for device in self.by_name.values())
        for device in self.admission.weakest(others - self.site.max_devices, now.mono_s):
            self._evict(device, now)
        self.silence.end_unwatched("reconfigured", now)

    def expect_named(self, now: GatewayTime) -> None:
        """Add each device that the site file names, so that it is missed if it is never heard."""
        for name in self.site.named_devices if self.site.sources else ():
            self.admission.establish(self.find_or_add(name, "", now))

    def _add(self, name: str, stored: StoredDevice, now: GatewayTime) -> Device:
        shared = self._output, self.outages, self._memory, self.neighbours
        device = Device(name, self.site, stored, now, *shared)
        if self.outages.is_link_down:
            device.aggregates.set_listening(False, now)
        self.by_name[name] = device
        self.admission.add(device)
        self.deadlines.wake_by(name, now.mono_s)
        return device

    def _evict(self, device: Device, now: GatewayTime) -> None:
        self._output.counts.evicted += 1
        if is_present(device, now.mono_s):
            self._no_room(device.name, len(self.by_name) < self.site.max_devices, now)
        self.remove(device, "retired", now)

    def _free(self, needed: int, now: GatewayTime) -> bool:
        """Evict devices that have no limit until this many bytes are free. Returns if they are."""
        memory = self._memory
        while needed > memory.free_bytes and (weakest := self.admission.weakest(1, now.mono_s)):
            self._evict(weakest[0], now)
        return needed <= memory.free_bytes

    def _no_room(self, name: str, for_memory: bool, now: GatewayTime) -> Rejected:
        """A device finds no place, or loses it. This makes that a problem in the status."""
        if for_memory:
            refusal = Rejected("out_of_memory", f"no memory is left for {name!r}; {MEMORY_FIX}")
        else:
            detail = (
                f"no room for {name!r} among {self.site.max_devices} devices; raise max_devices"
            )
            refusal = Rejected("too_many_devices", detail)
        self._output.shortages.note_device(refusal.detail, now.mono_s)
        return refusal

    def _drop_unread(self, device: Device, decoder: Decoder, now: GatewayTime) -> None:
        """Forget the fields that no source reads any more, or stop watching the whole device."""
        name, fields = device.name, device.fields
        topics = {each: fields.by_name[each].topic or device.topic for each in fields.known}
        if any(
            decoder.reads(topic, name) if topic else device.source in decoder.names
            for topic in {*topics.values(), device.topic}
        ):
            for field, topic in sorted(topics.items()):
                if topic and not decoder.reads(topic, name, field):
                    device.forget_field(field, "reconfigured", device.clock.at(now))
            low = device.incidents.find_unresolved("limit", battery.SUBJECT)
            if low and not decoder.reads(
                device.topic or "", name, low.fields[0].name, as_battery=True
            ):
                device.battery.end(device.incidents, "reconfigured", device.clock.at(now))
            # A field that was refused for lack of memory, or now has a limit, may find room now.
            device.refused_fields = {
                field
                for field in device.refused_fields - device.limits.fields
                if len(fields.known) >= MAX_FIELDS
                and decoder.reads(device.topic or "", name, field)
            }
            return
        # The device's models are kept, in case another source turns out to read it.
        device.end("reconfigured", now)
        device.liveness = Liveness.starting(now)
        self.admission.demote(device)
        self.checkpoints.require(device)


def _is_awaited(device: Device, decoder: Decoder) -> bool:
    """Whether `rename` or `learn` made this unheard device, and a source may still bring it."""
    from_a_source = device.source in decoder.names if device.source else bool(decoder.names)
    return device.topic is None and from_a_source
