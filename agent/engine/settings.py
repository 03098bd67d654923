"""A device's settings: those of its name in the site file, and the limits that it has inherited."""

import re

from msgspec.structs import replace

from agent.config.detection import DeviceSettings
from agent.config.site import Site

_NAME_AND_EUI = re.compile(r"(.+)/[0-9a-fA-F]{16}")


def settings_for(site: Site, device: str, former_name: str | None = None) -> DeviceSettings:
    """A device that has replaced another must not go unchecked, so it has that one's limits too.

    The other is the `former_name` that `rename` took from it. For a second LoRaWAN device of one
    name, `name/EUI`, that has no limit of its own, it is `name`. Limits under an exact name come
    before those of a glob, and a `limits` key under the device's own replaces all that it inherits.
    """
    own = site.settings_for(device)
    second = None if own.limits else _NAME_AND_EUI.fullmatch(device)
    other_name = former_name or (second[1] if second else None)
    if other_name is None or "limits" in site.devices.get(device, ()):
        return own
    other = site.settings_for(other_name)
    exact = {
        name: other.limits[name] for name in site.devices.get(other_name, {}).get("limits", ())
    }
    return replace(
        own,
        limits=other.limits | own.limits | exact,
        silent_after=other.silent_after if own.silent_after is None else own.silent_after,
        valid=other.valid | own.valid,
        units=other.units | own.units,
        mute_during=own.mute_during or other.mute_during,
    )
