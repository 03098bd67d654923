"""A device's settings: those of its name in the site file, and the limits that it has inherited."""

import re
from functools import lru_cache

from msgspec.structs import replace

from agent.config.detection import DeviceSettings
from agent.config.site import Site
from agent.ingest.named_fields import LimitedFields, NamedFields
from agent.ingest.sizes import MAX_CACHE_ENTRIES
from agent.model.readings import MAX_NAME_CHARS, shortened

_NAME_AND_EUI = re.compile(r"(.+)/[0-9a-fA-F]{16}")


def settings_for(site: Site, device: str, former_name: str | None = None) -> DeviceSettings:
    """A device that has replaced another must not go unchecked, so it has that one's limits too.

    The other is the `former_name` that `rename` took from it. For a second LoRaWAN device of one
    name, `name/EUI`, that has no limit of its own, it is `name`. Limits under an exact name come
    before those of a glob, and a `limits` key under the device's own replaces all that it inherits.
    """
    own = _with_short_names(site.settings_for(device))
    second = None if own.limits else _NAME_AND_EUI.fullmatch(device)
    other_name = former_name or (second[1] if second else None)
    if other_name is None or "limits" in site.devices.get(device, ()):
        return own
    other = _with_short_names(site.settings_for(other_name))
    named = map(shortened, site.devices.get(other_name, {}).get("limits", ()))
    exact = {name: other.limits[name] for name in named}
    return replace(
        own,
        limits=other.limits | own.limits | exact,
        silent_after=other.silent_after if own.silent_after is None else own.silent_after,
        valid=other.valid | own.valid,
        units=other.units | own.units,
        mute_during=own.mute_during or other.mute_during,
    )


def limited_fields(site: Site) -> LimitedFields:
    """What the site file says of each device's fields, for commands that decode with no engine."""
    return lru_cache(MAX_CACHE_ENTRIES)(lambda device: NamedFields(settings_for(site, device)))


def _with_short_names(settings: DeviceSettings) -> DeviceSettings:
    """The site file may give a long tag's whole name, and its field has the shortened one."""
    if all(len(x) <= MAX_NAME_CHARS for x in (*settings.limits, *settings.valid, *settings.units)):
        return settings
    return replace(
        settings,
        limits={shortened(name): each for name, each in settings.limits.items()},
        valid={shortened(name): each for name, each in settings.valid.items()},
        units={shortened(name): each for name, each in settings.units.items()},
    )
