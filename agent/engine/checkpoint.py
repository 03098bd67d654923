"""Which records must be stored, and when. This is the only place that decides it.

For each device, a `_Mark` notes what mattered in its records when they were last handed out.
Comparing the device with its mark gives one of three answers:

| store | what has changed |
|---|---|
| With the next commit | What a kill must not undo: an incident, a mute, the end of calibration |
| Within SOON_S | Progress that a power cut should not cost: a limit's count, a calibration |
| With the next save of everything | Anything else, such as what a calibrated model has learned |
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping

from msgspec import Struct

from agent.engine.device import Device
from agent.engine.outages import Outages
from agent.engine.output import Output
from agent.engine.stored import DEVICE, MODELS, OUTAGES, SOURCE, StoredSource
from agent.model.arrays import pack
from agent.model.clocks import NEVER, GatewayTime, MonotonicSeconds

SOON_S = 45.0
"""Progress waits up to this long, so that the progress of all devices shares one commit."""
CALIBRATION_SHARE = 0.2
"""A calibration is stored soon if this share of its readings in this run is not yet stored."""
PEAK_SHARE_AT_ONCE = 0.2
"""A peak is stored at once if this share of its way outside its range is not yet stored."""
PEAK_SHARE_SOON = 0.01
"""A peak is stored soon if this share of its way outside its range is not yet stored."""

Record = tuple[str, bytes | None]
"""A key and its value. A value of None deletes the record."""


class _Mark(Struct):
    """What a device's stored records hold. The defaults describe a device with no records."""

    device_version: object = (0, None)
    """The `_device_version` of the small record."""
    counting: set[str] = set()
    """The limits that were counting towards a change in the small record."""
    peaks: list[float | None] = []
    """The peak of each incident in the small record."""
    models_version: object = (0, 0, False, False)
    """The `_models_version` of the large record."""
    readings: int = 0
    """How many readings the large record's models have had."""
    slide_due_s: MonotonicSeconds = NEVER
    """When STARE's next slide was due in the large record."""
    resets: int = 0
    """The device's count of `resets` when the large record was made."""
    first_readings: int = 0
    """How many readings the device had had at the start of this run, or at its last reset."""


class Checkpoints:
    """Hands out the records that are due to be stored or deleted.

    Memory: the stored keys, and a _Mark for each device.
    """

    def __init__(self, devices: Mapping[str, Device], outages: Outages, output: Output) -> None:
        self.stored_keys: set[str] = set()
        self.sources: dict[str, StoredSource] = {}
        """What the decoder keeps across restarts."""
        self.due_s: MonotonicSeconds = NEVER
        """When the progress that is waiting must be stored."""
        self._devices = devices
        self._outages = outages
        self._touched = output.touched
        self._marks: defaultdict[str, _Mark] = defaultdict(_Mark)
        self._due: dict[str, None] = {}
        """An ordered set of the keys of the records that must be in the next commit."""
        self._progressing: set[str] = set()
        """The devices that have progress which is waiting for `due_s`."""

    def mark_restored(self, device: Device) -> None:
        """The device has just been read from its records. What restoring it changed is due."""
        mark = self._marks[device.name] = _Mark()
        self._mark_device(device, mark)
        self._mark_models(device, mark)
        mark.device_version = 0, device.mute.until
        mark.models_version = 0, 0, device.is_calibrated, device.is_established
        mark.first_readings = device.alerts.readings

    def require(self, device: Device) -> None:
        """Put both of the device's records into the next commit."""
        self._due |= {DEVICE + device.name: None, MODELS + device.name: None}

    def delete(self, name: str) -> None:
        """The device has been removed, so those of its records that were stored are deleted."""
        self._marks.pop(name, None)
        self._progressing.discard(name)
        self._touched.pop(DEVICE + name, None)
        for key in (DEVICE + name, MODELS + name):
            if key in self.stored_keys:
                self._due[key] = None
            else:
                self._due.pop(key, None)

    def update_sources(self, changes: list[tuple[str, StoredSource | None]]) -> None:
        for key, entry in changes:
            if entry is None:
                self.sources.pop(key, None)
            else:
                self.sources[key] = entry
            self._due[SOURCE + key] = None

    def pop_due(self, now: GatewayTime) -> Iterator[Record]:
        """The records that must be in the next commit.

        The large ones come last. If the caller stops early, the rest come at its next call.
        """
        for key in self._touched:
            if key == OUTAGES:
                self._due[key] = None
            else:
                self._review(self._devices[key.removeprefix(DEVICE)], now.mono_s)
        self._touched.clear()
        if self.due_s <= now.mono_s:
            for name in sorted(self._progressing):
                self._store_progress(self._devices[name])
            self._progressing, self.due_s = set(), NEVER
        for key in sorted(self._due, key=lambda key: key.startswith(MODELS)):
            if key in self._due:
                del self._due[key]
                yield self._record(key, now)

    def device_records(self, name: str, now: GatewayTime) -> list[Record]:
        """A device's records for a save of everything, without its models if they are unchanged.

        Even an unchanged device has been silent for longer, which must outlast a reboot.
        """
        if (device := self._devices.get(name)) is None:
            return []
        mark, alerts = self._marks[name], device.alerts
        keys = [DEVICE + name]
        if alerts.readings != mark.readings or alerts.slide_due.mono_s != mark.slide_due_s:
            keys.append(MODELS + name)
        return [self._record(key, now) for key in keys]

    def _review(self, device: Device, now_s: MonotonicSeconds) -> None:
        """Compare a device that may have changed with its mark."""
        mark = self._marks[device.name]
        if _models_version(device) != mark.models_version:
            self.require(device)
        elif _device_version(device) != mark.device_version:
            self._due[DEVICE + device.name] = None
        elif device.limits.checks or device.incidents.current or not device.is_calibrated:
            counting, peak = device.limits.counting(), _unsaved_peak(device, mark)
            # After a kill, a stored count would open its incident although it has since stopped.
            if mark.counting - counting or peak >= PEAK_SHARE_AT_ONCE:
                self._due[DEVICE + device.name] = None
            if counting - mark.counting or peak or not device.is_calibrated:
                self._progressing.add(device.name)
                self.due_s = min(self.due_s, now_s + SOON_S)

    def _store_progress(self, device: Device) -> None:
        mark, readings = self._marks[device.name], device.alerts.readings
        has_begun = device.limits.counting() - mark.counting
        if has_begun or _unsaved_peak(device, mark) >= PEAK_SHARE_SOON:
            self._due[DEVICE + device.name] = None
        # A passer-by is heard a few times at most, and is not worth a write.
        is_worth = device.is_established or device.liveness.messages > 2 or mark.first_readings
        enough = max(CALIBRATION_SHARE * (readings - mark.first_readings), 1)
        if is_worth and not device.is_calibrated and readings - mark.readings >= enough:
            self.require(device)

    def _record(self, key: str, now: GatewayTime) -> Record:
        if key == OUTAGES:
            return key, pack(self._outages.stored())
        name = key.partition(":")[2]
        if key.startswith(SOURCE):
            return key, pack(self.sources[name]) if name in self.sources else None
        if (device := self._devices.get(name)) is None:
            self.stored_keys.discard(key)
            return key, None
        self.stored_keys.add(key)
        if key.startswith(DEVICE):
            self._mark_device(device, self._marks[name])
            return key, pack(device.stored(now))
        self._mark_models(device, self._marks[name])
        return key, pack(device.stored_models(now))

    def _mark_device(self, device: Device, mark: _Mark) -> None:
        mark.device_version, mark.counting = _device_version(device), device.limits.counting()
        mark.peaks = [incident.peak for incident in device.incidents.current]

    def _mark_models(self, device: Device, mark: _Mark) -> None:
        alerts = device.alerts
        if device.resets != mark.resets:
            mark.resets, mark.first_readings = device.resets, alerts.readings
        mark.models_version = _models_version(device)
        mark.readings, mark.slide_due_s = alerts.readings, alerts.slide_due.mono_s


def _device_version(device: Device) -> object:
    """A value that differs whenever the small record must be stored at once."""
    return device.incidents.changes, device.mute.until


def _models_version(device: Device) -> object:
    """A value that differs whenever both records must be stored at once."""
    changes = device.incidents.learned_changes
    return changes, device.resets, device.is_calibrated, device.is_established


def _unsaved_peak(device: Device, mark: _Mark) -> float:
    """The largest share of an incident's way outside its range that is not yet stored."""
    largest = 0.0
    for incident, stored in zip(device.incidents.current, mark.peaks, strict=False):
        if incident.peak is not None and stored is not None and incident.peak != stored:
            excess = abs(incident.excess(incident.peak))
            largest = max(largest, abs(incident.peak - stored) / excess if excess else 1.0)
    return largest
