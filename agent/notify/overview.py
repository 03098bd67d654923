"""What a gateway's digest says besides its incidents."""

from datetime import tzinfo

from agent.model.status import Status
from agent.model.text import count, duration, moment
from agent.model.views import DeviceView
from agent.notify.types import Overview
from agent.status import freshness, wording


def gateway_overview(status: Status, zone: tzinfo) -> Overview:
    devices = status.devices
    quiet = freshness.unheard(devices, status.incidents, status.local.connected)
    unheard = {
        each.device: f"{wording.name(each)}: "
        + (f"last heard {moment(each.heard, zone)}" if each.heard else "never heard")
        for each in devices
        if each.device in quiet
    }
    incomplete = {
        each.device: f"{wording.name(each)}: no good value of {', '.join(each.stale)}"
        for each in devices
        if each.stale and each.device not in quiet
    }
    muted = {each.device: _muted(each, zone) for each in devices if each.is_muted}
    totals = (
        f"The gateway hears {len(devices) - len(quiet.intersection(d.device for d in devices)):,} "
        f"of {count(len(devices), 'device')}, and has run for {duration(status.uptime_s)}."
    )
    sections = {"muted": muted, "not heard": unheard, "not fully checked": incomplete}
    return Overview(
        totals,
        {key: [((name,), line) for name, line in each.items()] for key, each in sections.items()},
    )


def _muted(device: DeviceView, zone: tzinfo) -> str:
    until = f" until {moment(device.muted_until, zone)}" if device.muted_until else ""
    reason = f" ({device.mute_reason})" if device.mute_reason else ""
    withheld = "".join(f". Withheld: {summary}" for summary in device.withheld)
    return f"{wording.name(device)}{until}{reason}{withheld}"
