"""What a device's fields are compared with: its asset, its peers and the site's context fields.

A *machine* is an asset's devices together, or a device that has no asset.
"""

from collections.abc import Mapping
from itertools import chain, islice
from typing import Protocol

import numpy as np

from agent.config.detection import DeviceSettings
from agent.detect.baseline.field import FieldBaseline
from agent.detect.baseline.parameters import MEAN
from agent.detect.baseline.peers import PeerGroup
from agent.detect.baseline.reference import correlations
from agent.detect.baseline.seasonal import Predictor
from agent.engine.incidents import IncidentTracker
from agent.engine.wording import listed
from agent.model.clocks import DeviceTime, GatewayTime, UtcSeconds
from agent.model.readings import LEAST_PEERS, MAX_FIELDS
from agent.model.text import count

MAX_CONTEXT = 32
"""A machine's predictors are chosen among this many context fields, and its first MAX_FIELDS."""
LEAST_CORRELATION = 0.8
"""A field that is less correlated with another than this cannot narrow its range enough."""


class Member(Protocol):
    """One device's part in this. `Anomalies` explains each."""

    name: str
    settings: DeviceSettings
    fields: dict[str, FieldBaseline]
    incidents: IncidentTracker

    def time_at(self, now: GatewayTime) -> DeviceTime: ...
    def past_of(self, name: str) -> list[tuple[float, float]]: ...
    def on_adoption(self, since_s: UtcSeconds) -> None: ...


_Field = tuple[Member, FieldBaseline]
_Choice = dict[FieldBaseline, tuple[_Field | None, _Field | None]]
"""For each field of a machine, the context field and the other field that it follows best."""


class Neighbours:
    """Memory: a reference to each device and field that has neighbours, and the groups of peers."""

    def __init__(self) -> None:
        self._assets: dict[str, dict[str, Member]] = {}
        self._contexts: dict[str, dict[str, Member]] = {}
        """By asset, the devices that have context fields. Those of the whole site are under ""."""
        self._groups: dict[str, dict[str, Member]] = {}
        self._peers: dict[tuple[str, str], PeerGroup] = {}
        self._choices: dict[tuple[str, str], tuple[int, _Choice]] = {}
        """By machine, the day for which its predictors were last chosen, and the choice."""

    def add(self, member: Member) -> None:
        """Enter a device with its settings and fields. Before either changes, `remove` it."""
        settings = member.settings
        if settings.asset:
            self._assets.setdefault(settings.asset, {})[member.name] = member
        if settings.context:
            self._contexts.setdefault(settings.asset or "", {})[member.name] = member
        if group := settings.peers:
            self._groups.setdefault(group, {})[member.name] = member
            for name, each in member.fields.items():
                if not each.is_context:
                    each.peers = self._peers.setdefault((group, name), PeerGroup(group))
                    each.peers.members[each.state.hours] = each.state.experience

    def remove(self, member: Member) -> None:
        settings = member.settings
        self._choices.pop(_machine_key(member), None)
        if member.name in self._contexts.get("", ()):
            self._choices.clear()
        for by_key, key in (
            (self._assets, settings.asset or ""),
            (self._contexts, settings.asset or ""),
            (self._groups, settings.peers or ""),
        ):
            if by_key.get(key, {}).pop(member.name, None) and not by_key[key]:
                del by_key[key]
        for name, each in member.fields.items():
            if group := each.peers:
                each.peers = None
                del group.members[each.state.hours]
                if not group.members:
                    del self._peers[group.name, name]

    def machine(self, member: Member) -> Mapping[str, Member]:
        return self._assets.get(member.settings.asset or "") or {member.name: member}

    def predictors(
        self, member: Member, field: FieldBaseline, day: int
    ) -> tuple[Predictor | None, Predictor | None]:
        """The context field, and the peers or else the other field, that may explain this one."""
        key = _machine_key(member)
        if key not in self._choices or self._choices[key][0] != day:
            self._choices[key] = day, self._choose(member, day)
        context, related = (
            each
            and Predictor(
                _title(*each, member), each[1].state.hours, 0, each[1].noise < field.noise
            )
            for each in self._choices[key][1].get(field, (None, None))
        )
        if field.peers and len(field.peers.members) >= LEAST_PEERS:
            related = Predictor(field.peers.name, field.peers, len(field.peers.members) - 1)
        return context, related

    def describe(self, member: Member) -> str:
        """What the device is compared with besides its own past, or "" if there is nothing."""
        own = [each for each in member.fields.values() if not each.is_context]
        found = []
        peers = max((len(each.peers.members) for each in own if each.peers), default=0)
        if peers >= LEAST_PEERS:
            found.append(f"the {peers - 1} other {member.settings.peers}")
        if own and (context := self._context(member)):
            found.append(listed([_title(*each, member) for each in context]))
        if own and (others := len(self.machine(member)) - 1):
            found.append(f"{count(others, 'other device')} of {member.settings.asset}")
        return ", ".join(found)

    def problems(self) -> list[str]:
        """A sentence for each group of peers that is too small to be compared."""
        return [
            f"the peers {group!r} are not compared: that needs {LEAST_PEERS} devices, and "
            f"there {'is' if len(members) == 1 else 'are'} only {listed(sorted(members))}"
            for group, members in self._groups.items()
            if len(members) < LEAST_PEERS and all(map(_is_calibrated, members.values()))
        ]

    def _context(self, member: Member) -> list[_Field]:
        """The context fields that may explain the device: its asset's, and then the site's."""
        keys = (asset, "") if (asset := member.settings.asset) else ("",)
        members = chain.from_iterable(self._contexts.get(key, {}).values() for key in keys)
        fields = ((m, each) for m in members for each in m.fields.values() if each.is_context)
        return list(islice(fields, MAX_CONTEXT))

    def _choose(self, member: Member, day: int) -> _Choice:
        members, context = self.machine(member).values(), self._context(member)
        fields = ((m, each) for m in members for each in m.fields.values() if not each.is_context)
        own = list(islice(fields, MAX_FIELDS))
        if len(own) + len(context) < 2:
            return {}
        means = [each.state.hours.learned(day)[MEAN] for _, each in (*own, *context)]
        found = correlations(np.array(means))[: len(own)]
        np.fill_diagonal(found, 0)
        choice: _Choice = {}
        for (_, each), with_own, with_context in zip(
            own, found[:, : len(own)], found[:, len(own) :], strict=True
        ):
            related = own[with_own.argmax()] if with_own.max() >= LEAST_CORRELATION else None
            choice[each] = context[with_context.argmax()] if context else None, related
        return choice


def _machine_key(member: Member) -> tuple[str, str]:
    return (asset, "") if (asset := member.settings.asset) else ("", member.name)


def _title(owner: Member, field: FieldBaseline, reader: Member) -> str:
    """A field's name in a sentence about the device `reader`, such as "outdoor temperature"."""
    return field.name if owner is reader else f"{owner.settings.label or owner.name} {field.name}"


def _is_calibrated(member: Member) -> bool:
    return any(each.progress >= 1 for each in member.fields.values())
