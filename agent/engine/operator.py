"""What an operator can do to a device. Each raises AgentError with a sentence for the user."""

from collections.abc import Container

from msgspec.structs import replace

from agent.engine.device import Device
from agent.engine.devices import Devices
from agent.engine.stored import StoredModels
from agent.model.arrays import unpack
from agent.model.clocks import GatewayTime
from agent.model.errors import AgentError
from agent.model.events import LEARNED
from agent.model.readings import MAX_FIELDS, RATE_SUFFIX


def relearn(devices: Devices, name: str, now: GatewayTime) -> None:
    """Calibrate a device again, without the fields that it no longer sends."""
    device = devices.find(name)
    if device.incidents.find("silent") or not (device.liveness.messages or device.is_named):
        # The device is not there to be learned. This is how one that was taken away is removed.
        devices.remove(device, "relearned", now)
        devices.expect_named(now)
        return
    device.flush(now)
    device.discard_models("relearned", now)
    device.refused_fields.clear()
    gone = set(device.long_absent_fields())
    for each, field in device.fields.by_name.items():
        if field.is_missing or (
            device.incidents.find("sensor_fault", each) and not field.bad_values
        ):
            gone.add(each)
    for each in sorted(gone - device.limits.fields):
        device.forget_field(each, "relearned", device.clock.at(now))


def acknowledge(devices: Devices, ids: Container[str]) -> None:
    """Acknowledge the open or withheld incidents that have these ids."""
    trackers = [device.incidents for device in devices.by_name.values()]
    for tracker in (*trackers, *devices.outages.trackers.values()):
        for incident in tracker.with_ids(ids).values():
            tracker.acknowledge(incident)


def call_normal(devices: Devices, ids: Container[str], now: GatewayTime) -> set[str]:
    """Keep quiet the like of these incidents, and resolve as `adopted` those that have not ended.

    Returns the ids for which that was done. It cannot be for an incident that does not rest on the
    models, such as a limit's, or for a past one that no baseline remembers.
    """
    done: set[str] = set()
    for device in devices.by_name.values():
        if any(each.kind in LEARNED for each in device.incidents.with_ids(ids).values()):
            done |= _adopt(device, ids, now)
    for device in devices.by_name.values():
        done |= device.anomalies.call_normal(ids, now.utc_s)
    return done


def rename(devices: Devices, old: str, new: str, now: GatewayTime) -> None:
    """Give the old device's models and mute to the new name, in place of any that it has.

    The new name also gets the old one's limits, as `settings_for` says.
    """
    device = devices.find(old)
    if new == old:
        raise AgentError(f"{old!r} already has that name")
    # What is wrong with the old sensor says nothing about its replacement.
    device.flush(now)
    models = device.stored_models(now)
    devices.remove(device, "retired", now, f"the device was renamed to {new}")
    is_new = new not in devices.by_name
    renamed = devices.find_or_add(new, device.source, now)
    if is_new:
        cadence = device.liveness.cadence
        renamed.liveness.cadence = replace(cadence, gaps_s=cadence.gaps_s[:])
    if device.settings.limits:
        renamed.former_name = device.former_name or old
        renamed.configure(devices.site, now)
        renamed.start_new_limits(now)
        devices.deadlines.wake_by(new, now.mono_s)
    if mute := device.mute.stored(now):
        renamed.set_mute(mute.left_s, mute.active, now)
    _give_models(devices, renamed, models, now)
    devices.expect_named(now)


def import_models(devices: Devices, name: str, packed: bytes, now: GatewayTime) -> None:
    """Give a device the models that `learn` has made from an export."""
    try:
        stored = unpack(packed, StoredModels)
    except ValueError:
        raise AgentError("the models come from another version; restart the agent") from None
    columns = stored.alerts.names
    if len(columns) > 3 * MAX_FIELDS:
        raise AgentError(f"a device has {MAX_FIELDS} fields at most; leave some out with --ignore")
    device = devices.find_or_add(name, "", now)
    sent = device.fields.known - device.fields.states
    learned = {column.removesuffix(RATE_SUFFIX) for column in columns}.union(columns)
    if sent and sent.isdisjoint(learned):
        raise AgentError(
            f"the export's columns ({', '.join(columns[:8])}) are none of the fields that "
            f"{name!r} sends ({', '.join(sorted(sent)[:8])}); give the columns those names"
        )
    # What the device has learned of the fields that the export lacks stays.
    earlier, counters = device.anomalies.fields, device.fields.counters()
    stored.counters |= {name: each for name, each in counters.items() if name not in learned}
    _give_models(devices, device, stored, now)
    device.anomalies.keep_others(earlier)


def _give_models(devices: Devices, device: Device, models: StoredModels, now: GatewayTime) -> None:
    device.flush(now)
    device.discard_models("relearned", now)
    device.restore_models(models, now)
    devices.admission.establish(device)


def _adopt(device: Device, ids: Container[str], now: GatewayTime) -> set[str]:
    # The reading that `flush` completes may resolve one of the incidents.
    device.flush(now)
    found = {name: i for name, i in device.incidents.with_ids(ids).items() if i.kind in LEARNED}
    for incident in found.values():
        device.anomalies.accept(incident)
        incident.note_ending("adopted", device.fields.values())
    cause = "an operator called it normal, though nothing recovered"
    device.incidents.end(found.values(), "adopted", device.clock.at(now), cause)
    return set(found)
