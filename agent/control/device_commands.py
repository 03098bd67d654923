"""What `ack`, `mute`, `relearn`, `learn` and `rename` do to the engine and to the history.

Each says what it did in a sentence, or raises AgentError and has changed nothing.
"""

from collections.abc import Iterable
from typing import NamedTuple

from agent.control.context import Context
from agent.control.local_requests import MAX_MODELS_BYTES, Learn, Rename
from agent.control.names import candidates, find_device, find_devices, no_such_device
from agent.control.requests import Acknowledge, Relearn, SetMute
from agent.history.recorder import Recorder
from agent.history.types import MAX_NOTES, Note, PastIncident, PastMute, past_incident
from agent.history.wording import describe_limits
from agent.model.errors import AgentError
from agent.model.events import Incident, utc
from agent.model.text import listed, moment
from agent.model.views import DeviceLimits
from agent.status.wording import KINDS, by_field


class CommandOutcome(NamedTuple):
    text: str
    device: str | None
    """The device that the command concerned, or None if there were several."""


class DeviceCommands:
    def __init__(self, context: Context, recorder: Recorder) -> None:
        self._context = context
        self._engine = context.engine
        self._recorder = recorder

    def find(self, typed: str) -> str:
        """The name of the engine's device that an operator means by this name or label."""
        return find_device(typed, self._engine.labels())

    def find_or_new(self, typed: str) -> str:
        """Like `find`, but an unknown name is accepted, as a device that has yet to report."""
        if not typed.strip():
            raise AgentError("A device's name cannot be empty.")
        labels = self._engine.labels()
        return find_device(typed, labels) if candidates(typed, labels) else typed

    def find_past(self, typed: str) -> str:
        """Like `find`, but it also finds a device that is gone, and has only its history."""
        labels = self._engine.labels()
        if typed not in labels:
            labels = dict.fromkeys(self._recorder.devices()) | labels
        return find_device(typed, labels)

    def acknowledge(self, request: Acknowledge, origin: str | None) -> CommandOutcome:
        now, entries = self._context.now, self._recorder.entries
        note = Note(utc(now.utc_s), request.by or origin, request.note)
        past = self._recorder.incident(request.target)
        if past and past.resolved:
            return self._acknowledge_past(past, request, note)
        targets = [] if past else self._ack_targets(request)
        known = {i.incident: entries.incident(i.incident) or past_incident(i) for i in targets}
        known |= {past.incident: past} if past else {}
        _check_room_for(note, known.values())
        incidents = self._engine.acknowledge(known, now, normal=request.normal)
        if not incidents:
            raise AgentError(f"{request.target} has no open incident.")
        for incident in incidents:
            entries.acknowledge(known[incident.incident], note)
        if request.normal:
            text = f"Taken as normal, and resolved: {_named(incidents)}. Its like will stay quiet."
            device = incidents[0].device
            if others := [each for each in self._engine.open_incidents() if each.device == device]:
                text += f" Still open: {_named(others)}."
        else:
            text = f"Acknowledged, and still open: {_named(incidents)}. Reminders stop."
        return CommandOutcome(text, _only({each.device for each in incidents}))

    def mute(self, request: SetMute) -> CommandOutcome:
        engine, now, labels = self._engine, self._context.now, self._engine.labels()
        names = find_devices(request.pattern, labels, engine.assets())
        is_exact = bool(candidates(request.pattern, labels))
        since, until = utc(now.utc_s), utc(now.utc_s + request.duration_s)
        in_force = []
        for name in names:
            engine.mute(name, request.duration_s, now, request.reason, silences_alarms=is_exact)
            in_force.append(limits := engine.limits_in_force(name))
            mute = PastMute(
                device=name,
                label=labels[name],
                since=since,
                until=until,
                reason=request.reason,
                alarms_on=() if is_exact else tuple(limits.alarms),
            )
            self._recorder.entries.add_mute(mute)
        called = [labels[name] or name for name in names]
        subject = f"{called[0]} is" if len(names) == 1 else f"{len(names):,} devices are"
        which = "" if len(names) == 1 else f": {listed(called)}"
        if request.duration_s:
            state = f"muted until {moment(until, self._context.site.zone)}"
            text = f"{subject} {state}{which}. {_what_is_silenced(in_force, is_exact)}"
            return CommandOutcome(text, _only(set(names)))
        self._context.commit()
        muted = {each.device for each in self._context.status().devices if each.is_muted}
        if scheduled := sorted(muted.intersection(names)):
            text = f"The mute is ended, but `mute_during` still mutes {listed(scheduled)}."
            return CommandOutcome(text, _only(set(names)))
        return CommandOutcome(f"{subject} not muted{which}.", _only(set(names)))

    def relearn(self, request: Relearn) -> CommandOutcome:
        name = self.find(request.device)
        self._engine.relearn(name, self._context.now)
        detail = self._engine.detail(name)
        if detail is None:
            text = f"{name} was silent, and is now forgotten. It starts afresh if it reports again."
        elif detail.view.heard:
            text = f"{name} is calibrating again. Its next readings become its new normal."
        else:
            text = f"{name} starts afresh when it reports."
            if name in self._context.site.devices:
                text += " If it is gone for good, take it out of the site file, and reload."
        return CommandOutcome(text, name)

    def learn(self, request: Learn) -> CommandOutcome:
        name = self.find_or_new(request.device)
        try:
            with (self._context.state_dir / request.models_file).open("rb") as file:
                packed = file.read(MAX_MODELS_BYTES)
        except OSError as error:
            raise AgentError(f"The agent cannot read {error.filename}: {error.strerror}.") from None
        warning = self._warning_if_unknown(name)
        self._engine.import_models(name, packed, self._context.now)
        text = f"{name} has learned its normal from {request.source}.{warning}"
        return CommandOutcome(text, name)

    def rename(self, request: Rename) -> CommandOutcome:
        old, new = self.find_past(request.old), self.find_or_new(request.new)
        if old == new:
            raise AgentError(f"Both names mean {old}.")
        if failure := self._context.store.failure:
            raise AgentError(f"Nothing was renamed: {failure}.")
        warning, detail = self._warning_if_unknown(new), self._engine.detail(old)
        # A device that is only expected has no models, and must not replace the new one's.
        if detail and (detail.view.heard or detail.view.calibration):
            self._engine.rename(old, new, self._context.now)
            # The commit writes the incidents that the rename has ended to the history, so that they
            # move to the new name with the others.
            self._context.commit()
            text = f"{new} now has the models and the history of {old}.{warning}"
        else:
            text = f"{new} now has the history of {old}, which had no models.{warning}"
        self._recorder.rename(old, new)
        site = self._context.site
        if site.settings_for(old).limits != site.settings_for(new).limits:
            in_force = describe_limits(self._engine.limits_in_force(new, all_fields=True))
            text += (
                f" Check the limits of {new}, which are: {in_force}. Set its own under `devices`."
            )
        if old in site.devices:
            text += f" The site file still names {old}: change that under `devices`, and reload."
        return CommandOutcome(text, new)

    def _warning_if_unknown(self, name: str) -> str:
        if name in self._engine.device_names():
            return ""
        return f" Nothing has been heard from {name} yet: if it is misspelt, `rename` it."

    def _ack_targets(self, request: Acknowledge) -> list[Incident]:
        """The open incidents that are meant: the one of that id, a device's, or an asset's."""
        typed, open_now = request.target, self._engine.open_incidents()
        if meant := [each for each in open_now if typed in (each.incident, each.device)]:
            return meant
        labels = self._engine.labels()
        if found := candidates(typed, labels):
            if any(each.device in found for each in open_now):
                name = find_device(typed, labels)
                return [each for each in open_now if each.device == name]
            raise AgentError(f"{listed(found)} has no open incident.")
        if not (of_asset := [each for each in open_now if each.asset == typed]):
            if any(each.asset == typed for each in self._context.status().devices):
                raise AgentError(f"{typed} has no open incident.")
            raise AgentError(f"{no_such_device(typed, labels)} No incident has that id either.")
        if request.normal:
            devices = listed(sorted({each.device for each in of_asset}))
            raise AgentError(f"{typed} is an asset. Give --normal one device at a time: {devices}.")
        return of_asset

    def _acknowledge_past(
        self, past: PastIncident, request: Acknowledge, note: Note
    ) -> CommandOutcome:
        """Acknowledge an incident that has ended, so that an operator can add a note later."""
        if request.normal:
            raise AgentError(f"That incident has already ended, so {past.device} cannot adopt it.")
        _check_room_for(note, [past])
        self._recorder.entries.acknowledge(past, note)
        text = (
            f"That incident of {past.device} had already ended. The acknowledgement is on record."
        )
        return CommandOutcome(text, past.device)


def _check_room_for(note: Note, entries: Iterable[PastIncident]) -> None:
    for entry in entries:
        if note.text and len(entry.notes) >= MAX_NOTES:
            raise AgentError(f"{entry.incident} has {MAX_NOTES} notes, and takes no more.")


def _what_is_silenced(in_force: list[DeviceLimits], silences_alarms: bool) -> str:
    """Which limits a mute of these devices silences, and what it does to their alarms."""
    limits = by_field(
        (each.label or each.device, [name for name in each.limits if name not in each.alarms])
        for each in in_force
    )
    alarms = by_field((each.label or each.device, each.alarms) for each in in_force)
    sentences = [f"Limits silenced: {limits}."] if limits else []
    if alarms and silences_alarms:
        sentences.append(f"Alarms silenced: {alarms}.")
    elif not limits:
        sentences.append("No limit is silenced.")
    if not silences_alarms:
        which = f": {alarms}. To silence one, mute its device by name" if alarms else ""
        sentences.append(f"Leak, smoke, gas and CO alarms stay on{which}.")
    return " ".join(sentences)


def _named(incidents: list[Incident]) -> str:
    return listed([f"{each.label or each.device} ({KINDS[each.kind]})" for each in incidents])


def _only(devices: set[str]) -> str | None:
    return next(iter(devices)) if len(devices) == 1 else None
