"""What `ack`, `mute`, `relearn`, `learn` and `rename` do to the engine and to the history.

Each says what it did in a sentence, or raises AgentError and has changed nothing.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import Literal, NamedTuple

from agent.control.context import Context
from agent.control.local_requests import MAX_MODELS_BYTES, Learn, Rename
from agent.control.names import candidates, find_device, find_devices, no_such_device, of_asset
from agent.control.requests import Acknowledge, Relearn, SetMute
from agent.history.recorder import Recorder
from agent.history.types import (
    MAX_NOTES,
    Note,
    PastIncident,
    PastMute,
    past_incident,
    withheld_incident,
)
from agent.history.wording import describe_limits
from agent.model.errors import AgentError
from agent.model.events import LEARNED, Incident, split_ids, utc
from agent.model.text import listed, moment
from agent.model.views import DeviceLimits
from agent.status.wording import by_field, fault

_ID_SHOWN = 40
"""An id that no incident has is quoted up to this many characters."""
_FORGOTTEN = (
    "The agent no longer knows what that was like: it is too old, or the device has been learned "
    "afresh since. If its like comes again, call that normal."
)
_Outcome = Literal["adopted", "past normal", "forgotten", "open", "withheld", "past"]
_SAID: dict[_Outcome, str] = {
    "adopted": "Taken as normal, and resolved: {}. Its like will stay quiet.",
    "past normal": "Already ended, and now taken as normal: {}. Its like will stay quiet.",
    "forgotten": "Acknowledged, but not taken as normal: {}. " + _FORGOTTEN,
    "open": "Acknowledged, and still open: {}. Reminders stop.",
    "withheld": "Acknowledged, and still withheld by a mute: {}.",
    "past": "Already ended, and the acknowledgement is on record: {}.",
}
"""What `ack` says of the incidents with each outcome."""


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
        if not candidates(typed, labels) and (devices := of_asset(typed, self._engine.assets())):
            raise AgentError(f"{typed!r} is an asset. Name one of its devices: {listed(devices)}.")
        return find_device(typed, labels)

    def acknowledge(self, request: Acknowledge, origin: str | None) -> CommandOutcome:
        """With `normal`, the incidents that cannot be called normal are only acknowledged."""
        engine, now = self._engine, self._context.now
        targets, unknown = self._ack_targets(request.target, request.normal)
        for entry in targets.values():
            if request.note and len(entry.notes) >= MAX_NOTES:
                raise AgentError(f"{entry.incident} has {MAX_NOTES} notes, and takes no more.")
        normal = engine.call_normal(targets, now) if request.normal else set()
        if request.normal and not normal:
            raise AgentError(_why_none_is_normal(list(targets.values())))
        engine.acknowledge(targets, now)
        outcomes: defaultdict[_Outcome, list[PastIncident]] = defaultdict(list)
        for name, entry in targets.items():
            note = Note(utc(now.utc_s), request.by or origin, request.note, name in normal)
            self._recorder.entries.acknowledge(entry, note)
            outcomes[_outcome(entry, request.normal, name in normal)].append(entry)
        sentences = [
            text.format(_named(outcomes[each])) for each, text in _SAID.items() if each in outcomes
        ]
        if request.normal and any(each.kind not in LEARNED for each in targets.values()):
            sentences.append("Only unusual behaviour or a stuck value can be called normal.")
        if unknown:
            sentences.append(f"No incident has the id {listed(unknown)}.")
        devices = {each.device for each in targets.values()}
        open_now = engine.open_incidents() if request.normal else []
        if others := [i for i in open_now if i.device in devices and i.incident not in targets]:
            sentences.append(f"Still open, and not answered by this: {_named(others)}.")
        return CommandOutcome(" ".join(sentences), _only(devices))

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

    def _ack_targets(self, typed: str, normal: bool) -> tuple[dict[str, PastIncident], list[str]]:
        """The entries of the incidents that are meant, by id, and the ids that no incident has."""
        self._recorder.collect()
        open_now, entries = self._engine.open_incidents(), self._recorder.entries
        # On a full disk, the history may lack an incident that the engine has.
        live = {each.incident: past_incident(each) for each in open_now}
        for withheld in self._engine.withheld_incidents():
            live[withheld.incident.incident] = withheld_incident(withheld)

        def entry(name: str) -> PastIncident | None:
            if name in live:
                return entries.incident(name) or live[name]
            return self._recorder.incident(name)

        found = {name: entry(name) for name in split_ids(typed) if name}
        if not any(found.values()):
            meant = self._open_of(typed, open_now)
            # Calling a device normal must not stop the reminders of its limits.
            learned = [each for each in meant if normal and each.kind in LEARNED]
            found = {each.incident: entry(each.incident) for each in learned or meant}
        unknown = [name[:_ID_SHOWN] for name, each in found.items() if each is None]
        return {name: each for name, each in found.items() if each}, unknown

    def _open_of(self, typed: str, open_now: list[Incident]) -> list[Incident]:
        """The open incidents of a device, an outage or an asset. Raises AgentError if none."""
        if meant := [each for each in open_now if each.device == typed]:
            return meant
        labels, assets = self._engine.labels(), self._engine.assets()
        if candidates(typed, labels):
            names = [find_device(typed, labels)]
        elif not (names := of_asset(typed, assets)):
            if "," in typed:
                raise AgentError("No incident has any of those ids. `history` lists the ids.")
            known = [*labels, *filter(None, assets.values())]
            raise AgentError(f"{no_such_device(typed, known)} No incident has that id either.")
        if meant := [each for each in open_now if each.device in names]:
            return meant
        raise AgentError(
            f"{typed} has no open incident. For one that has ended, give its id from `history`."
        )


def _outcome(entry: PastIncident, wants_normal: bool, is_normal: bool) -> _Outcome:
    """What `ack` has done with an incident. `entry` is from before that."""
    if is_normal:
        return "past normal" if entry.resolved else "adopted"
    if wants_normal and entry.kind in LEARNED:
        return "forgotten"
    return "past" if entry.resolved else "withheld" if entry.withheld else "open"


def _why_none_is_normal(entries: list[PastIncident]) -> str:
    if learned := [each for each in entries if each.kind in LEARNED]:
        return f"Nothing was called normal: {_named(learned)}. {_FORGOTTEN}"
    return (
        f"a {entries[0].kind} incident is not learned, so it cannot be called normal; "
        "acknowledge it without --normal, mute the device, or change the site file"
    )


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


def _named(incidents: Iterable[Incident | PastIncident]) -> str:
    counts = Counter(
        (i.label or i.device, fault(i.kind, i.severity, i.condition or None)) for i in incidents
    )
    return listed(
        [f"{name} ({what}{f', {n} times' * (n > 1)})" for (name, what), n in counts.items()]
    )


def _only(devices: set[str]) -> str | None:
    return next(iter(devices)) if len(devices) == 1 else None
