"""Read-only copies of a device for the status and the pages, and what is amiss in the site file."""

import fnmatch
from collections.abc import Iterable
from datetime import datetime
from math import inf

from agent.engine.cadence import Cadence, common_gap_s
from agent.engine.device import Device
from agent.engine.liveness import KNOWN_MESSAGES
from agent.engine.shortages import MEMORY_FIX
from agent.model.clocks import GatewayTime
from agent.model.events import utc
from agent.model.readings import MAX_FIELDS, RATE_SUFFIX
from agent.model.views import DeviceDetail, DeviceState, DeviceView

REGULAR_GAP = 2
"""A field is in most of its device's readings if it is in at least one of this many."""
NAMED_FIELDS = 8
"""How many of a device's fields are listed beside a limit that matches none of them."""


def device_view(device: Device, unheard: bool, now: GatewayTime) -> DeviceView:
    """`unheard` says that the device has never been heard, or that an outage has cut it off."""
    alerts, fields, liveness = device.alerts, device.fields, device.liveness
    settings, mute, stale = device.settings, device.mute, _stale_fields(device)
    calibration = _calibration(device)
    if fields.only_states and not (device.is_established or device.is_alive_until_death):
        # Such a device needs no calibration and cannot go `silent`, so it would stay `ok` for good.
        quiet_s = now.mono_s - liveness.last_s
        unheard = unheard or quiet_s > liveness.allowance_s(may_send_only_changes=True)
    values = sorted(fields.values().items(), key=lambda item: item[0] not in device.limits.fields)
    states = fields.states - fields.texts
    is_incomplete = bool(stale or device.refused_fields)
    changed = {name: fields.by_name[name].changed_s for name in sorted(fields.states)}
    return DeviceView(
        device.name,
        _state(device, unheard, is_incomplete, calibration, now),
        alerts.readings,
        calibration,
        utc(device.newest_s) if values else None,
        {name: value for name, value in values if name not in fields.states},
        alerts.last.distance if alerts.last else None,
        alerts.last.threshold if alerts.last else None,
        alerts.alerts,
        utc(mute.until.utc_s) if mute.until else None,
        heard=utc(liveness.last_utc_s) if liveness.messages else None,
        states={name: bool(value) for name, value in values if name in states},
        texts={name: fields.by_name[name].text or "" for name, _ in values if name in fields.texts},
        stale=stale,
        label=settings.label,
        asset=settings.asset,
        units=settings.units,
        mute_reason=next((each.reason for each in device.incidents.mutes), None),
        alarms_on=device.incidents.alarms_left_on,
        withheld=device.incidents.withheld_summaries(now.utc_s),
        learning=device.anomalies.learning(),
        compared_with=device.anomalies.compared_with(),
        outside=device.limits.outside(),
        changed={name: utc(time_s) for name, time_s in changed.items() if time_s},
    )


def device_detail(device: Device, unheard: bool, now: GatewayTime) -> DeviceDetail:
    bands = device.anomalies.bands(device.newest_s)
    incidents = [*device.incidents.recent, *device.incidents.open_incidents(device.clock.at(now))]
    incidents += device.anomalies.incidents_elsewhere(now)
    sent_on_change = [
        name
        for name, field in device.fields.by_name.items()
        if device.may_send_only_changes or not _has_steady_pace(field.cadence)
    ]
    return DeviceDetail(
        device_view(device, unheard, now),
        device.alerts.recent.rows(),
        sorted(device.alerts.recent.outliers),
        bands,
        sorted(incidents, key=lambda incident: incident.since),
        device.limits.views(),
        sent_on_change,
    )


def idle_limits(devices: Iterable[Device]) -> list[str]:
    """A sentence for each limit on a field that none of its devices sends, as after a typo."""
    lacking: dict[str, Device] = {}
    sent: set[str] = set()
    for device in devices:
        is_known = device.is_calibrated or device.liveness.messages >= KNOWN_MESSAGES
        for name in device.settings.limits:
            if not device.fields.known.isdisjoint((name, name.removesuffix(RATE_SUFFIX))):
                sent.add(name)
            elif device.is_established and is_known:
                lacking.setdefault(name, device)
    return [
        f"the limit on {name!r} protects nothing: {device.name!r} sends only "
        f"{_some_fields(device)}; correct it under devices"
        for name, device in lacking.items()
        if name not in sent
    ]


def idle_context(devices: Iterable[Device]) -> list[str]:
    """A sentence for each glob under `context` that matches no field of any of its devices."""
    lacking: dict[str, Device] = {}
    matched: set[str] = set()
    for device in devices:
        for glob in device.settings.context:
            if fnmatch.filter([*device.fields.known, *device.anomalies.fields], glob):
                matched.add(glob)
            elif device.is_established and device.liveness.messages >= KNOWN_MESSAGES:
                lacking.setdefault(glob, device)
    return [
        f"the context {glob!r} explains nothing: {device.name!r} sends only "
        f"{_some_fields(device)}; correct it under devices"
        for glob, device in lacking.items()
        if glob not in matched
    ]


def unwatched_fields(devices: Iterable[Device]) -> list[str]:
    """A sentence on the fields that have found no room, of the first device that has any."""
    for device in devices:
        if device.refused_fields:
            cause = f"for lack of memory; {MEMORY_FIX}"
            if len(device.fields.known) >= MAX_FIELDS:
                cause = f"since a device may have {MAX_FIELDS}; choose with include under sources"
            example = min(device.refused_fields)
            return [
                f"fields of {device.name!r}, such as {example!r}, are not being watched, {cause}"
            ]
    return []


def miscased_names(globs: Iterable[str], devices: Iterable[str]) -> list[str]:
    """A sentence for each entry under `devices` that would match a device but for its case."""
    folded = {name.casefold(): name for name in devices}
    found = []
    for glob in globs:
        meant = [folded[name] for name in fnmatch.filter(folded, glob.casefold())]
        if meant and not fnmatch.filter(meant, glob):
            found.append(f"{glob!r} under devices matches nothing: case counts, as in {meant[0]!r}")
    return found


def _state(
    device: Device, unheard: bool, incomplete: bool, calibration: float, now: GatewayTime
) -> DeviceState:
    if device.incidents.has_unmuted:
        return "incident"
    if device.incidents.muted:
        return "muted"
    if device.anomalies.incidents_elsewhere(now):
        return "incident"
    if unheard:
        return "unheard"
    if incomplete:
        return "incomplete"
    return "ok" if calibration >= 1 else "calibrating"


def _has_steady_pace(cadence: Cadence) -> bool:
    """A timer counts even if it loses some messages, has had an outage, or sends clusters."""
    return cadence.is_even() or bool(common_gap_s(cadence.gaps_s)) or not cadence.is_irregular()


def _stale_fields(device: Device) -> dict[str, datetime | None]:
    """Each field that is not being checked, with when its last good value came, if one ever did."""
    stale: dict[str, datetime | None] = {}
    doubt_s = device.session.doubt_s if device.session else None
    for name, field in device.fields.by_name.items():
        is_in_doubt = doubt_s is not None and (field.heard_s or inf) <= doubt_s
        if field.bad_values and not field.bad_values.good_run:
            time_s: float | None = field.bad_values.excursion.since.utc_s
        elif field.is_missing or is_in_doubt:
            time_s = field.heard_s
        elif incident := device.incidents.find("sensor_fault", name):
            time_s = incident.since.utc_s
        else:
            continue
        stale[name] = utc(time_s) if time_s and field.value is not None else None
    if device.liveness.is_known or device.is_calibrated:
        stale |= dict.fromkeys(device.limits.fields - device.fields.values().keys())
    return dict(sorted(stale.items()))


def _calibration(device: Device) -> float:
    """How far the device has come, and each number that is in most of its readings.

    Such a number lags behind if it is new, or the export that was learned from lacked it. A field
    that seldom comes is left out, since it would keep its device calibrating for months.
    """
    if device.fields.only_states:
        return 1.0
    rows, progress = device.joiner.rows, device.alerts.calibration
    for name, field in device.fields.by_name.items():
        is_level = field.kind == "number" and not (field.counter and field.counter.is_confirmed)
        joined = field.joined if field.cadence.gaps_s else None
        if is_level and joined and max(joined.gap, rows - joined.row - 1) <= REGULAR_GAP:
            progress = min(progress, device.anomalies.progress(name))
    return progress


def _some_fields(device: Device) -> str:
    names = sorted(device.fields.values())
    return ", ".join(map(repr, names[:NAMED_FIELDS])) + " and more" * (len(names) > NAMED_FIELDS)
