"""Which records are due to be stored, and the making of a device's small record."""

from collections.abc import Iterator, Mapping
from math import inf

from agent.engine.device import Device
from agent.engine.event_buffer import EventBuffer
from agent.engine.liveness.interval import ReportingInterval
from agent.engine.liveness.outages import Outages
from agent.engine.readings.clock import ReadingClock
from agent.engine.stored import DEVICE, MODELS, OUTAGES, SOURCE, copy_as
from agent.engine.stored.device import StoredClock, StoredDevice, StoredField, StoredInterval
from agent.model.arrays import pack
from agent.model.readings import GatewayTime

SOON_S = 45.0
"""Progress that a power cut must not undo is stored within this time, for all devices at once."""
UNSAVED_SHARE = 0.2
"""A calibration is stored again when this share of its readings since the start is unsaved. An
incident's peak is stored at once when this share of it is."""
UNSAVED_PEAK_SHARE = 0.01
"""A peak that has grown by less waits for the next save of everything."""

Record = tuple[str, bytes | None]


class Records:
    """Memory: the stored keys, and two counts for each device that is calibrating."""

    def __init__(
        self, devices: Mapping[str, Device], outages: Outages, buffer: EventBuffer
    ) -> None:
        self.stored: set[str] = set()
        self.remembered: dict[str, dict[str, str]] = {}
        """What the decoder keeps across restarts."""
        self.due_s = inf
        self._devices = devices
        self._outages = outages
        self._unsaved = buffer.unsaved
        self._soon: set[str] = set()
        self._progress: dict[str, tuple[int, int]] = {}
        """A device's readings at the start of this run, and when it was last stored."""

    def note(self, device: Device, now_s: float) -> None:
        """After a reading of a device that is calibrating, or has limits or incidents."""
        stopped, begun = device.limits.unsaved() if device.limits.checks else (False, False)
        peak = _unsaved_peak(device) if device.incidents.current else 0.0
        # Unless it is stored, a breach that has ended would open its incident after a kill.
        if stopped or peak >= UNSAVED_SHARE:
            self._unsaved[DEVICE + device.name] = None
        if begun or peak or not device.calibrated:
            self._soon.add(device.name)
            self.due_s = min(self.due_s, now_s + SOON_S)
            if not device.calibrated and device.name not in self._progress:
                before = max(device.learner.detectors.readings - 1, 0)
                self._progress[device.name] = before, before

    def fire(self) -> None:
        soon, self._soon, self.due_s = self._soon, set(), inf
        for device in filter(None, map(self._devices.get, sorted(soon))):
            if device.limits.unsaved()[1] or _unsaved_peak(device) >= UNSAVED_PEAK_SHARE:
                self._unsaved[DEVICE + device.name] = None
            first, saved = self._progress.pop(device.name, (0, 0))
            readings = device.learner.detectors.readings
            if device.calibrated:
                continue
            # A passer-by is heard a few times at most, and is not worth a write.
            worth = device.established or device.interval.messages > 2 or first
            if worth and readings - saved >= max(UNSAVED_SHARE * (readings - first), 1):
                self.save(device)
                saved = readings
            self._progress[device.name] = first, saved

    def save(self, device: Device) -> None:
        self._unsaved.update({DEVICE + device.name: None, MODELS + device.name: None})

    def delete(self, name: str) -> None:
        self._progress.pop(name, None)
        self._soon.discard(name)
        for key in (DEVICE + name, MODELS + name):
            if key in self.stored:
                self._unsaved[key] = None
            else:
                self._unsaved.pop(key, None)

    def remember(self, changes: list[tuple[str, dict[str, str] | None]]) -> None:
        for key, entry in changes:
            if entry is None:
                self.remembered.pop(key, None)
            else:
                self.remembered[key] = entry
            self._unsaved[SOURCE + key] = None

    def take_due(self, now: GatewayTime) -> Iterator[Record]:
        """The large records come last, so that a caller may leave some for its next turn."""
        for key in sorted(self._unsaved, key=lambda key: key.startswith(MODELS)):
            if key in self._unsaved:
                del self._unsaved[key]
                yield self._record(key, now)

    def take_device(self, name: str, now: GatewayTime) -> list[Record]:
        """Even an unchanged device has been silent for longer, which must outlast a reboot."""
        if (device := self._devices.get(name)) is None:
            return []
        keys = [DEVICE + name, MODELS + name] if device.changed else [DEVICE + name]
        return [self._record(key, now) for key in keys]

    def _record(self, key: str, now: GatewayTime) -> Record:
        if key == OUTAGES:
            return key, pack(self._outages.stored())
        name = key.partition(":")[2]
        if key.startswith(SOURCE):
            return key, pack(self.remembered[name]) if name in self.remembered else None
        if (device := self._devices.get(name)) is None:
            self.stored.discard(key)
            return key, None
        self.stored.add(key)
        if key.startswith(DEVICE):
            return key, pack(stored_device(device, now))
        device.changed = False
        return key, pack(device.learner.detectors.stored(now))


def _unsaved_peak(device: Device) -> float:
    return max((each.unsaved_peak() for each in device.incidents.current), default=0.0)


def new_device(source: str, now: GatewayTime) -> StoredDevice:
    interval = copy_as(ReportingInterval.starting(now), StoredInterval)
    clock = copy_as(ReadingClock.starting(now), StoredClock)
    return StoredDevice(now.mono_s, source, None, False, interval, clock)


def stored_device(device: Device, now: GatewayTime) -> StoredDevice:
    fields, incidents = device.fields, device.incidents
    names = [*fields.known, *device.presence.never_came()]
    return StoredDevice(
        now.mono_s,
        device.source,
        device.topic,
        device.established,
        copy_as(device.interval, StoredInterval),
        copy_as(device.clock, StoredClock),
        {
            name: StoredField(
                fields.held.get(name),
                fields.known[name].kind if name in fields.known else "expected",
                fields.known[name].topic if name in fields.known else None,
                device.learner.joiner.stored_turn(name),
                device.presence.stored(name),
                device.sensor_faults.stored(name),
            )
            for name in names
        },
        device.learner.joiner.round,
        device.learner.joiner.stored_waiting(),
        device.presence.listened_s,
        incidents.stored(),
        incidents.stored_recoveries(),
        device.limits.stored(),
        device.mute.stored(now),
        device.learner.rate_limit.stored_sent(),
        device.learner.rate_limit.stored_digest(),
        device.repeats.stored(),
    )
