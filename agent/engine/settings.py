"""A device's settings: those of its name in the site file, and the limits that it has inherited."""

import re

from msgspec.structs import replace

from agent.config.detection import DeviceSettings
from agent.config.site import Site

_NAME_AND_EUI = re.compile(r"(.+)/[0-9a-fA-F]{16}")


def settings_for(site: Site, device: str, former_name: str | None = None) -> DeviceSettings:
    """A device that has replaced another must not go unchecked, so it has that one's limits too.

    The other is the `former_name` that `rename` took from it. For a second LoRaWAN device of one
    name, `name/EUI`, that has no limit of its own, it is `name`. A field's own limits come first,
    and a `limits` key under the device's exact name replaces all that it would inherit.
    """
    own = site.settings_for(device)
    second = None if own.limits else _NAME_AND_EUI.fullmatch(device)
    other_name = former_name or (second[1] if second else None)
    if other_name is None or "limits" in site.devices.get(device, ()):
        return own
    other = site.settings_for(other_name)
    return replace(
        own,
        limits=other.limits | own.limits,
        valid=other.valid | own.valid,
        units=other.units | own.units,
        mute_during=own.mute_during or other.mute_during,
    )
