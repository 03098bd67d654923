"""From what an operator typed to the names of devices, as the daemon spells them."""

import unicodedata
from collections.abc import Collection, Mapping
from fnmatch import fnmatchcase

from agent.model.errors import AgentError
from agent.model.text import listed
from agent.model.views import DeviceView


def candidates(typed: str, labels: Mapping[str, str | None]) -> list[str]:
    """The devices of that name, or else of that label. `labels` has every device."""
    if typed in labels:
        return [typed]
    wanted = _composed(typed)
    return [name for name in labels if _composed(name) == wanted] or [
        name for name, label in labels.items() if label and _composed(label) == wanted
    ]


def find_device(typed: str, labels: Mapping[str, str | None]) -> str:
    """The device of that name or label. Raises AgentError unless there is exactly one."""
    found = candidates(typed, labels)
    if len(found) == 1:
        return found[0]
    if found:
        raise AgentError(f"{typed!r} could be {listed(found)}. Give the device's name.")
    raise AgentError(no_such_device(typed, labels))


def of_asset(typed: str, assets: Mapping[str, str | None]) -> list[str]:
    """The devices of the asset of that name. `assets` has every device."""
    wanted = _composed(typed)
    return [name for name, asset in assets.items() if asset and _composed(asset) == wanted]


def find_devices(
    pattern: str, labels: Mapping[str, str | None], assets: Mapping[str, str | None]
) -> list[str]:
    """The device of that name or label, or else an asset's, or else a glob's. Raises AgentError.

    A glob is matched with the names, or else with the labels. A pattern that is exactly a name, a
    label or an asset is no glob, even with `*`, `?` or `[`.
    """
    if candidates(pattern, labels):
        return [find_device(pattern, labels)]
    if found := of_asset(pattern, assets):
        return found
    if not set(pattern) & set("*?["):
        raise AgentError(no_such_device(pattern, [*labels, *filter(None, assets.values())]))
    wanted = _composed(pattern)
    if found := sorted(name for name in labels if fnmatchcase(_composed(name), wanted)):
        return found
    if found := sorted(x for x in labels if fnmatchcase(_composed(labels[x] or x), wanted)):
        return found
    raise AgentError(f"No device's name or label matches {pattern!r}. `status` lists the devices.")


def no_such_device(typed: str, names: Collection[str]) -> str:
    """A message that there is no such device, with the closest name as a suggestion."""
    from difflib import get_close_matches

    folded = {name.casefold(): name for name in names}
    guesses = get_close_matches(typed.casefold(), folded, n=1)
    fix = f"Did you mean {folded[guesses[0]]!r}?" if guesses else "`status` lists the devices."
    return f"No device is called {typed!r}. {fix}"


def known_fields(device: DeviceView) -> list[str]:
    """The device's fields that have had a value.

    A field that a limit names but that was never sent is listed as stale with no time,
    and is left out.
    """
    stale = {field for field, good in device.stale.items() if good}
    return sorted(stale.union(device.values, device.states, device.texts))


def _composed(name: str) -> str:
    """The name in Unicode's composed form, since a keyboard may send ü as one character or two."""
    return unicodedata.normalize("NFC", name)
