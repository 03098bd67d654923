"""Finds limits that protect nothing, since `check` cannot know a misspelt name."""

import fnmatch
from collections.abc import Iterable

from agent.engine.liveness.interval import KNOWN_MESSAGES
from agent.engine.liveness.known_device import KnownDevice
from agent.engine.readings.counters import RATE_SUFFIX

NAMED_FIELDS = 8


def idle_limits(devices: Iterable[KnownDevice]) -> list[str]:
    """A sentence for each limited field that none of its established devices has sent."""
    lacking: dict[str, KnownDevice] = {}
    sent: set[str] = set()
    for device in devices:
        for name in device.settings.limits:
            if not device.fields.known.keys().isdisjoint((name, name.removesuffix(RATE_SUFFIX))):
                sent.add(name)
            elif device.established and (
                device.calibrated or device.interval.messages >= KNOWN_MESSAGES
            ):
                lacking.setdefault(name, device)
    return [
        f"the limit on {name!r} protects nothing: {device.name!r} sends only "
        f"{_some_fields(device)}; correct it under devices"
        for name, device in lacking.items()
        if name not in sent
    ]


def miscased_names(globs: Iterable[str], devices: Iterable[str]) -> list[str]:
    """A sentence for each entry under `devices` that would match a device but for its case."""
    folded = {name.casefold(): name for name in devices}
    found = []
    for glob in globs:
        meant = [folded[name] for name in fnmatch.filter(folded, glob.casefold())]
        if meant and not fnmatch.filter(meant, glob):
            found.append(f"{glob!r} under devices matches nothing: case counts, as in {meant[0]!r}")
    return found


def _some_fields(device: KnownDevice) -> str:
    names = sorted(device.fields.held)
    return ", ".join(map(repr, names[:NAMED_FIELDS])) + " and more" * (len(names) > NAMED_FIELDS)
