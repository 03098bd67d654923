"""What an operator can do to a device. Each raises AgentError with a sentence for the user."""

from agent.engine.devices import Devices
from agent.engine.incidents.tracker import IncidentTracker
from agent.engine.readings.counters import RATE_SUFFIX
from agent.engine.records import new_device
from agent.engine.stored.models import StoredModels
from agent.model.arrays import unpack
from agent.model.errors import AgentError
from agent.model.events import LEARNED, Incident
from agent.model.readings import MAX_FIELDS, GatewayTime


def relearn(devices: Devices, name: str, now: GatewayTime) -> None:
    device = devices.find(name)
    if device.incidents.find("silent") or not (device.interval.messages or device.named):
        # It is not there to be learned, so this is how a device that was taken away is removed.
        devices.remove(device, "relearned", now)
        devices.expect_named(now)
        return
    device.flush(now)
    device.learner.start_afresh("relearned", now)
    gone = {*device.presence.missing, *device.long_absent_fields()}
    for incident in device.incidents.current:
        if incident.kind == "sensor_fault":
            gone.update(set(incident.abnormal) - device.sensor_faults.failing.keys())
    for field in sorted(gone - device.limits.fields):
        device.forget_field(field, "relearned", device.clock.at(now))
    devices.account(device)
    devices.records.save(device)


def acknowledge(devices: Devices, target: str, normal: bool, now: GatewayTime) -> list[Incident]:
    """`target` is a device, for all of its open incidents, or an incident's id."""
    done: list[Incident] = []
    trackers = {name: device.incidents for name, device in devices.by_name.items()}
    for name, tracker in (trackers | devices.outages.trackers).items():
        found = [i for i in tracker.open_incidents() if target in (name, i.incident)]
        if found and normal:
            done += _accept(devices, tracker, found, now)
        elif found:
            ids = {incident.incident for incident in found}
            for each in tracker.current:
                if each.opened and each.opened.incident in ids:
                    tracker.acknowledge(each)
            done += [each for each in tracker.open_incidents() if each.incident in ids]
    if not done:
        raise AgentError(f"{target!r} has no open incident, and is none; see `stare-agent status`")
    return done


def rename(devices: Devices, old: str, new: str, now: GatewayTime) -> None:
    """The new name takes the old one's models and mute, in place of its own."""
    device = devices.find(old)
    if new == old:
        raise AgentError(f"{old!r} already has that name")
    # What is wrong with the old sensor says nothing about its replacement.
    devices.remove(device, "retired", now, f"the device was renamed to {new}")
    models = device.learner.detectors.stored(now)
    if (renamed := devices.by_name.get(new)) is None:
        renamed = devices.add(new, new_device(device.source, now), now)
        renamed.interval.gaps_s = device.interval.gaps_s
        renamed.interval.longest_s = device.interval.longest_s
    else:
        renamed.flush(now)
        renamed.incidents.end_all(LEARNED, "relearned", renamed.clock.at(now))
    if mute := device.mute.stored(now):
        left_s, _, reason = mute
        renamed.set_mute(left_s, reason, now)
    renamed.learner.restore(models, now)
    renamed.learner.detectors.counters.skip_rates()
    devices.admission.establish(renamed)
    devices.records.save(renamed)
    devices.expect_named(now)


def import_models(devices: Devices, name: str, packed: bytes, now: GatewayTime) -> None:
    try:
        stored = unpack(packed, StoredModels)
    except ValueError:
        raise AgentError("the models come from another version; restart the agent") from None
    if len(stored.names) > 3 * MAX_FIELDS:
        raise AgentError(f"a device has {MAX_FIELDS} fields at most; leave some out with --ignore")
    device = devices.by_name.get(name) or devices.add(name, new_device("", now), now)
    sent = device.fields.known.keys() - device.fields.states
    learned = {field.removesuffix(RATE_SUFFIX) for field in stored.names}.union(stored.names)
    if sent and sent.isdisjoint(learned):
        raise AgentError(
            f"the export's columns ({', '.join(stored.names[:8])}) are none of the fields that "
            f"{name!r} sends ({', '.join(sorted(sent)[:8])}); give the columns those names"
        )
    device.flush(now)
    device.learner.start_afresh("relearned", now)
    device.learner.restore(stored, now)
    device.learner.detectors.counters.skip_rates()
    devices.admission.establish(device)
    devices.records.save(device)


def _accept(
    devices: Devices, tracker: IncidentTracker, found: list[Incident], now: GatewayTime
) -> list[Incident]:
    """Only what is learned can be called normal. A limit is the site file's to change."""
    ids = {each.incident for each in found if each.kind in LEARNED}
    if not ids:
        raise AgentError(
            f"a {found[0].kind} incident is not learned, so it cannot be called normal; "
            "acknowledge it without --normal, mute the device, or change the site file"
        )
    device = devices.find(tracker.wording.device)
    device.flush(now)
    device.learner.detectors.teach_baseline()
    accepted = [each for each in tracker.current if each.opened and each.opened.incident in ids]
    for incident in accepted:
        device.learner.detectors.anomalies.accept(incident)
        incident.note("adopted", device.fields.held)
    cause = "an operator called it normal, though nothing recovered"
    tracker.end(accepted, "adopted", device.clock.at(now), cause)
    device.learner.detectors.adopt()
    devices.records.save(device)
    return [each for each in tracker.recent if each.incident in ids]
