"""Read-only copies of a device, for the status, the pages and the reports."""

from datetime import datetime

from agent.engine.device import Device
from agent.model.events import utc
from agent.model.readings import GatewayTime
from agent.model.views import DeviceDetail, DeviceState, DeviceView


def device_view(device: Device, unheard: bool, now: GatewayTime) -> DeviceView:
    detectors, fields = device.learner.detectors, device.fields
    settings, mute = device.settings, device.mute
    last, stale = detectors.last, _stale_fields(device)
    calibration = 1.0 if fields.only_states else detectors.models.mahalanobis.progress
    if fields.only_states and not device.established:
        # It needs no calibration and cannot go `silent` yet, so it would stay `ok` for good.
        quiet_s = now.mono_s - device.interval.last_s
        unheard = unheard or quiet_s > device.interval.allowance_s(on_change=True)
    held = sorted(fields.held.items(), key=lambda item: item[0] not in device.limits.fields)
    scheduled = device.incidents.muted and mute.until is None
    return DeviceView(
        device.name,
        _state(device, unheard, bool(stale), calibration),
        detectors.readings,
        calibration,
        utc(device.learner.time_s) if fields.held else None,
        {name: value for name, value in held if name not in fields.states},
        last.distance if last else None,
        last.threshold if last else None,
        detectors.alerts,
        utc(mute.until.utc_s) if mute.until else None,
        heard=utc(device.interval.last_utc_s) if device.interval.messages else None,
        states={name: bool(value) for name, value in held if name in fields.states},
        stale=stale,
        label=settings.label,
        asset=settings.asset,
        units=settings.units,
        mute_reason="mute_during in the site file" if scheduled else mute.reason,
        withheld=device.incidents.withheld(now.utc_s),
        learning=detectors.anomalies.learning(),
    )


def device_detail(device: Device, unheard: bool, now: GatewayTime) -> DeviceDetail:
    device.learner.detectors.teach_baseline()
    incidents = [*device.incidents.recent, *device.incidents.open_incidents()]
    allowance_s = device.settings.silent_after or device.interval.allowance_s(on_change=True)
    return DeviceDetail(
        device_view(device, unheard, now),
        device.learner.recent.rows(),
        sorted(device.learner.recent.outliers),
        device.learner.detectors.anomalies.bands(),
        sorted(incidents, key=lambda incident: incident.since),
        device.limits.views(),
        allowance_s if device.may_send_only_changes else None,
    )


def _state(device: Device, unheard: bool, incomplete: bool, calibration: float) -> DeviceState:
    if device.incidents.muted:
        return "muted"
    if device.incidents.kinds:
        return "incident"
    if unheard:
        return "unheard"
    if incomplete:
        return "incomplete"
    return "ok" if calibration >= 1 else "calibrating"


def _stale_fields(device: Device) -> dict[str, datetime | None]:
    """Each field that is not being judged, with when its last good value came."""
    presence, held = device.presence, device.fields.held
    times_s = {name: presence.last_utc_s(name) for name in presence.missing}
    for incident in device.incidents.current:
        if incident.kind == "sensor_fault":
            times_s |= dict.fromkeys(set(incident.abnormal) - times_s.keys(), incident.since_s)
    for name, run in device.sensor_faults.failing.items():
        if not run.good_run:
            times_s[name] = run.since_s
    if device.interval.known or device.calibrated:
        times_s |= dict.fromkeys(device.limits.fields - held.keys())
    return {name: utc(s) if s and name in held else None for name, s in sorted(times_s.items())}
