"""The settings by which the engine judges a device."""

import re

from msgspec.structs import replace

from agent.config.detection import DeviceSettings
from agent.config.site import Site

_NAME_AND_EUI = re.compile(r"(.+)/[0-9a-fA-F]{16}")


def settings_for(site: Site, device: str) -> DeviceSettings:
    """A second LoRaWAN device of one name, `name/EUI`, has that name's limits if it has none.

    It is often the first one's replacement, and must not go unchecked.
    """
    own = site.settings_for(device)
    if own.limits or not (second := _NAME_AND_EUI.fullmatch(device)):
        return own
    first = site.settings_for(second[1])
    return replace(
        own,
        limits=first.limits,
        valid=first.valid | own.valid,
        units=first.units | own.units,
        mute_during=own.mute_during or first.mute_during,
    )
