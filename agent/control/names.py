"""From what an operator typed to the names of devices, as the daemon spells them."""

import unicodedata
from collections.abc import Collection, Mapping
from fnmatch import fnmatchcase

from agent.model.errors import AgentError
from agent.model.views import DeviceView

MAX_LISTED = 10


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


def find_devices(pattern: str, labels: Mapping[str, str | None]) -> list[str]:
    """The devices whose names match a glob, or else those whose labels do. Raises AgentError.

    A pattern that is exactly a device's name or label means that device, even with `*`, `?` or `[`.
    """
    if pattern in labels or pattern in labels.values() or not set(pattern) & set("*?["):
        return [find_device(pattern, labels)]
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
    return sorted(stale.union(device.values, device.states))


def listed(names: Collection[str]) -> str:
    """The first MAX_LISTED names with commas between them, and a count of the rest."""
    shown = ", ".join(list(names)[:MAX_LISTED])
    return f"{shown} and {len(names) - MAX_LISTED:,} more" if len(names) > MAX_LISTED else shown


def _composed(name: str) -> str:
    """The name in Unicode's composed form, since a keyboard may send ü as one character or two."""
    return unicodedata.normalize("NFC", name)
