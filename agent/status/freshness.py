"""Which devices and values are out of date, so that none is shown as current."""

from collections.abc import Iterable, Sequence

from agent.model.events import Incident
from agent.model.views import DeviceView

_NOTABLE_LAG_S = 600


def unheard(
    devices: Iterable[DeviceView], incidents: Iterable[Incident], connected: bool = True
) -> set[str]:
    """The names of the devices from which nothing is coming.

    That is all of them unless the agent is `connected` to the local broker.
    """
    silent = {each.device for each in incidents if each.kind == "silent"}
    return silent | {each.device for each in devices if each.state == "unheard" or not connected}


def outdated(
    devices: Sequence[DeviceView], incidents: Sequence[Incident], connected: bool = True
) -> set[str]:
    """The ids of the open incidents whose first field is no longer being read."""
    quiet = unheard(devices, incidents, connected)
    stale = {(each.device, field) for each in devices for field in each.stale}
    return {
        each.incident
        for each in incidents
        if each.device in quiet or (each.fields and (each.device, each.fields[0].name) in stale)
    }


def clock_lag_s(device: DeviceView) -> float:
    """How long before its arrival a device's last reading is dated, or 0 if that is little."""
    if device.heard is None or device.last_time is None:
        return 0.0
    lag_s = (device.heard - device.last_time).total_seconds()
    return lag_s if lag_s > _NOTABLE_LAG_S else 0.0
