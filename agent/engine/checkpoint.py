"""Which records must be stored, and when. This is the only place that decides it.

For each device, a `_Mark` notes what mattered in its records when they were last handed out.
Comparing the device with its mark says how soon they must be stored:

| store | what has changed |
|---|---|
| With the next commit | An incident, a mute, the end of calibration |
| The same, within a budget | A value has crossed a limit's bound, or a fault has a new peak |
| Within SOON_S | A calibration's progress |
| Within PROGRESS_S | A limit's count towards `for`, or a value that is sent only when it changes |
| With the next save of everything | Anything else, such as what a calibrated model has learned |

A device's aggregates are closed whenever its small record is handed out, and commit with it. So no
kill can leave an incident in the history without the readings that opened it.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from math import log

from msgspec import Struct

from agent.engine.device import FRESH_RECORD_S, Device
from agent.engine.outages import Outages
from agent.engine.output import Output
from agent.engine.stored import DEVICE, MODELS, OUTAGES, SOURCE, StoredSource
from agent.model.arrays import pack
from agent.model.clocks import LONG_AGO, NEVER, GatewayTime, MonotonicSeconds

SOON_S = 45.0
"""Progress waits up to this long, so that the progress of all devices shares one commit."""
PROGRESS_S = FRESH_RECORD_S
COUNT_SHARE = 0.2
"""While a limit counts towards a short `for`, it is stored after each such share of that time."""
CALIBRATION_SHARE = 0.2
"""A calibration is stored soon if this share of its readings in this run is not yet stored."""
PEAK_STEP = 0.01
"""A peak is news each time that its distance from the bound has grown by this share."""
NEWS_BURST = 200
"""A device may store this many crossings and peaks at once, and earns one more every SOON_S. Past
that they wait up to SOON_S, so that a value that chatters cannot wear out the card."""

Record = tuple[str, bytes | None]
"""A key and its value. A value of None deletes the record."""


class _Mark(Struct):
    """What a device's stored records hold. The defaults describe a device with no records."""

    device_version: object = (0, None, False)
    """The `_device_version` of the small record."""
    news: object = (0, [])
    """The `_news` of the small record."""
    news_spent_s: MonotonicSeconds = LONG_AGO
    """News that is stored moves this on by SOON_S, which bounds how often that happens."""
    progress: object = None
    """The `_progress` of the small record."""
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
        self._devices = devices
        self._outages = outages
        self._touched = output.touched
        self._marks: defaultdict[str, _Mark] = defaultdict(_Mark)
        self._due: dict[str, None] = {}
        """An ordered set of the keys of the records that must be in the next commit."""
        self._soon: set[str] = set()
        self._soon_s: MonotonicSeconds = NEVER
        """When the devices in `_soon` are looked at, for waiting news and for calibrations."""
        self._progressing: set[str] = set()
        self._progress_s: MonotonicSeconds = NEVER
        """When the devices in `_progressing` are looked at."""

    @property
    def due_s(self) -> MonotonicSeconds:
        """When `pop_due` must next be called."""
        return min(self._soon_s, self._progress_s)

    def mark_restored(self, device: Device) -> None:
        """The device has just been read from its records. What restoring it changed is due."""
        mark = self._marks[device.name] = _Mark()
        self._mark_device(device, mark)
        self._mark_models(device, mark)
        mark.device_version = 0, device.mute.version, bool(device.refused_fields)
        mark.models_version = 0, 0, device.is_calibrated, device.is_established
        mark.first_readings = device.alerts.readings

    def require(self, device: Device) -> None:
        """Put both of the device's records into the next commit."""
        self._due |= {DEVICE + device.name: None, MODELS + device.name: None}

    def delete(self, name: str) -> None:
        """The device has been removed, so those of its records that were stored are deleted."""
        self._marks.pop(name, None)
        self._soon.discard(name)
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
        if self._soon_s <= now.mono_s:
            for name in sorted(self._soon):
                self._store_soon(self._devices[name])
            self._soon, self._soon_s = set(), NEVER
        if self._progress_s <= now.mono_s:
            progressing, self._progressing, self._progress_s = self._progressing, set(), NEVER
            for name in sorted(progressing):
                self._store_progress(self._devices[name], now.mono_s)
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
        elif (device.limits.checks or device.incidents.current) and _news(device) != mark.news:
            if mark.news_spent_s < now_s + (NEWS_BURST - 1) * SOON_S:
                mark.news_spent_s = max(mark.news_spent_s, now_s) + SOON_S
                self._due[DEVICE + device.name] = None
            else:
                self._look_soon(device, now_s)
        if not device.is_calibrated:
            self._look_soon(device, now_s)
        self._look_for_progress(device, now_s)

    def _look_for_progress(self, device: Device, now_s: MonotonicSeconds) -> None:
        wait_s = min(max(COUNT_SHARE * device.limits.counting_to_s(), SOON_S), PROGRESS_S)
        self._progressing.add(device.name)
        self._progress_s = min(self._progress_s, now_s + wait_s)

    def _look_soon(self, device: Device, now_s: MonotonicSeconds) -> None:
        self._soon.add(device.name)
        self._soon_s = min(self._soon_s, now_s + SOON_S)

    def _store_progress(self, device: Device, now_s: MonotonicSeconds) -> None:
        is_counting = device.limits.counting_to_s() < NEVER
        if is_counting or _progress(device) != self._marks[device.name].progress:
            self._due[DEVICE + device.name] = None
        if is_counting:
            self._look_for_progress(device, now_s)

    def _store_soon(self, device: Device) -> None:
        mark, readings = self._marks[device.name], device.alerts.readings
        if _news(device) != mark.news:
            mark.news_spent_s += SOON_S
            self._due[DEVICE + device.name] = None
        # A passer-by is heard a few times at most, and is not worth a write.
        is_worth = device.is_established or device.liveness.messages > 2 or mark.first_readings
        enough = max(CALIBRATION_SHARE * (readings - mark.first_readings), 1)
        if is_worth and not device.is_calibrated and readings - mark.readings >= enough:
            self.require(device)

    def _record(self, key: str, now: GatewayTime) -> Record:
        if key == OUTAGES:
            return key, pack(self._outages.stored(now))
        name = key.partition(":")[2]
        if key.startswith(SOURCE):
            return key, pack(self.sources[name]) if name in self.sources else None
        if (device := self._devices.get(name)) is None:
            self.stored_keys.discard(key)
            return key, None
        self.stored_keys.add(key)
        if key.startswith(DEVICE):
            device.aggregates.close(now)
            self._mark_device(device, self._marks[name])
            return key, pack(device.stored(now))
        self._mark_models(device, self._marks[name])
        return key, pack(device.stored_models(now))

    def _mark_device(self, device: Device, mark: _Mark) -> None:
        mark.device_version = _device_version(device)
        mark.news, mark.progress = _news(device), _progress(device)

    def _mark_models(self, device: Device, mark: _Mark) -> None:
        alerts = device.alerts
        if device.resets != mark.resets:
            mark.resets, mark.first_readings = device.resets, alerts.readings
        mark.models_version = _models_version(device)
        mark.readings, mark.slide_due_s = alerts.readings, alerts.slide_due.mono_s


def _device_version(device: Device) -> object:
    """A value that differs whenever the small record must be stored at once."""
    return device.incidents.changes, device.mute.version, bool(device.refused_fields)


def _models_version(device: Device) -> object:
    """A value that differs whenever both records must be stored at once."""
    changes = device.incidents.learned_changes
    return changes, device.resets, device.is_calibrated, device.is_established


def _peaks(device: Device) -> list[tuple[float, float]]:
    """The peak of each incident and each excursion, with the bound or value that it left."""
    incidents = device.incidents.current
    peaks = [(i.peak, i.fields[0].expected or 0.0) for i in incidents if i.peak is not None]
    return peaks + device.limits.peaks()


def _news(device: Device) -> object:
    """A value that differs when a bound has been crossed, or a peak has grown by PEAK_STEP."""
    steps = [log(abs(peak - bound)) // PEAK_STEP for peak, bound in _peaks(device) if peak != bound]
    return sum([check.crossings for check in device.limits.checks]), steps


def _progress(device: Device) -> object:
    """A value that differs when a peak has changed, or a value that may not be sent again."""
    if not (device.is_established or device.has_limit):
        return None
    fields, names = device.fields.by_name, device.never_repeated()
    return _peaks(device), {n: fields[n].value for n in names if not fields[n].cadence.is_steady()}
