"""The tracker's rules for `anomaly` and `stuck`: which incident a fault is, and how that ends.

This keeps no state. It compares the baselines' evidence with the trackers of one machine. An
anomaly is kept by the device on which it showed first. Its subject for a field of that device is
the field's name, and for one of another device as `subject_of` says.
"""

from collections.abc import Iterator, Mapping

from msgspec import UNSET

from agent.detect.baseline.cusum import Chart
from agent.detect.baseline.field import Fault, FieldBaseline
from agent.detect.baseline.parameters import LEVEL
from agent.engine import anomaly_wording, change_points
from agent.engine.incidents import IncidentTracker, OpenIncident, subject_of
from agent.engine.neighbours import Member
from agent.model.aggregates import QUARTER_S
from agent.model.clocks import DAY_S, HOUR_S, WEEK_S, DeviceTime, GatewayTime, UtcSeconds
from agent.model.events import Culprit, Resolution

SUDDEN_WITHIN_S = HOUR_S
"""A field that steps later than this after an incident opened has a fault of its own."""
GRADUAL_WITHIN_S = DAY_S
"""The same for a field that changes gradually, unless it follows one of the incident's fields."""
CALLED_NORMAL_S = 5 * WEEK_S
"""For this long after an operator has called a fault normal, its like opens no incident."""
_PRECISION = 1e-6
"""The hours are stored to about this share of a value."""

Machine = Mapping[str, Member]


def follow(
    machine: Machine,
    member: Member,
    when: DeviceTime,
    now: GatewayTime,
    values: Mapping[str, float],
) -> None:
    """One device's evidence may have changed. `values` is its reading, if that is the cause."""
    for baseline in member.fields.values():
        _follow_stuck(member, baseline, when, values)
        if baseline.state.fault and baseline.has_settled(when.utc_s):
            since_s = UtcSeconds(baseline.state.fault.since_s)
            baseline.adopt()
            _adopted(machine, member, since_s)
    for owner in machine.values():
        for incident in owner.incidents.of_kind("anomaly") if owner.incidents.current else ():
            time = when if owner is member else owner.time_at(now)
            for subject in list(incident.abnormal):
                _clear_if_over(machine, owner, incident, subject, time, values, member)
    for incident in member.incidents.current:
        if incident.kind in ("anomaly", "stuck") and incident.abnormal:
            incident.measure(values.get(incident.fields[0].name))
    if member.name in machine:
        _report(machine, member, when, values)
        _remember(machine, member, when.utc_s)


def accept(machine: Machine, owner: Member, incident: OpenIncident) -> None:
    """An operator has called this incident normal, so what is still abnormal in it is adopted."""
    for subject in incident.abnormal:
        member, baseline = _field_of(machine, owner, subject)
        if member and baseline and incident.kind == "stuck":
            baseline.allow_rest()
        elif member and baseline:
            baseline.adopt(CALLED_NORMAL_S, incident.since.utc_s)
            _adopted(machine, member, incident.since.utc_s)
            member.incidents.note_models_changed()


def _remember(machine: Machine, member: Member, time_s: UtcSeconds) -> None:
    """Let each baseline keep how far its incident has gone, in case that is called normal later.

    After a step to a far worse level, the fault belongs only to the incident that the step opened.
    """
    for name, baseline in member.fields.items():
        if baseline.state.fault:
            holders = [incident for _, incident in _holders(machine, member, name)]
            latest = max(holders, key=lambda each: each.since.utc_s, default=None)
            if latest and latest.message:
                baseline.remember_fault(latest.message.incident, time_s)
        stuck = member.incidents.find("stuck", name) if baseline.state.rest else None
        if stuck and stuck.message:
            baseline.remember_rest(stuck.message.incident, time_s)


def _adopted(machine: Machine, member: Member, since_s: UtcSeconds) -> None:
    """A field's change is the new normal, for the fields that follow it too."""
    member.on_adoption(since_s)
    for each in machine.values():
        for baseline in each.fields.values():
            baseline.seasonal = None


def _follow_stuck(
    member: Member, baseline: FieldBaseline, when: DeviceTime, values: Mapping[str, float]
) -> None:
    incidents, name, readings = member.incidents, baseline.name, baseline.state.readings
    is_stuck = baseline.state.rest == "stuck"
    if readings is None or is_stuck == bool(incidents.current and incidents.find("stuck", name)):
        return
    if is_stuck:
        value = values.get(name, readings.recent[-1])
        what = f"{name} is stuck at {incidents.wording.exact(name, value)}"
        since, fields = _at(readings.changed_s, when), [Culprit(name, value, None)]
        incidents.report(
            OpenIncident("stuck", "warning", what, since, fields, [name], 0, value), when
        )
    else:
        incidents.clear("stuck", name, "recovered", when, values, _at(readings.changed_s, when))


def _clear_if_over(
    machine: Machine,
    owner: Member,
    incident: OpenIncident,
    subject: str,
    when: DeviceTime,
    values: Mapping[str, float],
    reader: Member,
) -> None:
    """Clear a subject whose field has no fault any more. `values` are those of `reader`."""
    member, baseline = _field_of(machine, owner, subject)
    if baseline and baseline.state.fault:
        return
    ended = baseline.state.ended if baseline else None
    how: Resolution = "retired"
    cause, until, last = None, None, {}
    if member is None or baseline is None:
        how = "relearned" if member and not member.fields else "retired"
    elif ended is None or baseline.is_context:
        how = "reconfigured" if baseline.is_context else "relearned"
    elif ended.adopted_value is not None:
        how, last = "adopted", {subject: ended.adopted_value}
    elif ended.is_unjudged:
        cause = "for over a week nothing has been able to show whether the fault is still there"
    else:
        how, name = "recovered", baseline.name
        last = {subject: values[name]} if member is reader and name in values else {}
        until = _until(member, owner, incident, subject, ended, when)
        if incident.peak is not None and subject == subject_of(incident.fields[0], owner.name):
            # The field may have run as usual, and further out, before its recovery was sure.
            side, since_s = incident.side, incident.since.utc_s
            bound = baseline.extreme_around(since_s, until.utc_s, side)
            if bound is not None and side * (incident.peak - bound) > _PRECISION * abs(bound):
                incident.peak = bound
    owner.incidents.clear_subject(incident, subject, how, when, last, until, cause)


def _until(
    member: Member,
    owner: Member,
    incident: OpenIncident,
    subject: str,
    fault: Fault,
    when: DeviceTime,
) -> DeviceTime:
    """When a field came back, whose fault is over."""
    since = incident.since
    culprit = next(each for each in incident.fields if subject_of(each, owner.name) == subject)
    readings = [each for each in member.past_of(culprit.name) if each[0] >= since.utc_s]
    until_s = fault.shift_end.time_s
    if fault.abnormal_s >= until_s - QUARTER_S:
        # Single readings showed it to the end, and date that more finely.
        until_s = change_points.end(readings, culprit, fault.abnormal_s or when.utc_s)
    until = _at(until_s, when)
    # If that is no later than the beginning, the clock has been set since the fault ended.
    if until.device_s <= since.device_s:
        return since.moved_to(since.device_s + max(until_s - since.utc_s, 0.0))
    return until


def _report(
    machine: Machine, member: Member, when: DeviceTime, values: Mapping[str, float]
) -> None:
    """Give each of the device's faults an incident, or a place in one."""
    incidents, new = member.incidents, []
    for baseline in member.fields.values():
        fault = baseline.state.fault
        if fault is None or not (signals := baseline.signals()):
            continue
        # After a mute, a fault is told only once it has shown again. It may have been the work.
        may_tell = incidents.muted or baseline.has_shown_since_mute()
        holder = next(_holders(machine, member, baseline.name), None)
        worse_s, fault.worse_s = fault.worse_s, None
        if holder is None:
            new += [(baseline, signals[0])] * may_tell
        elif worse_s is not None and may_tell:
            worse = _incident(machine, member, [(baseline, signals[0])], when, values, worse_s)
            incidents.add(worse, when)
        elif holder[1].opened is None and holder[0] is member and may_tell and not incidents.muted:
            incidents.release(
                holder[1], _incident(machine, member, [(baseline, signals[0])], when, values), when
            )
    if not new:
        return
    new.sort(key=lambda each: (each[1].latest.basis == "related", -each[1].latest.excess))
    found = _incident(machine, member, new, when, values)
    if same := _same_fault(machine, member, new, found.since.utc_s):
        owner, incident = same
        found.subjects = [subject_of(each, owner.name) for each in found.fields[: len(new)]]
        owner.incidents.join(incident, found)
        incidents.note_models_changed()
    else:
        incidents.add(found, when)


def _same_fault(
    machine: Machine, member: Member, new: list[tuple[FieldBaseline, Chart]], since_s: float
) -> tuple[Member, OpenIncident] | None:
    """The incident of the machine that these newly abnormal fields of one device belong to."""
    is_sudden = any(not chart.span_h for _, chart in new)
    for owner, incident in _anomalies(machine):
        if incident.opened is None and owner is not member:
            continue
        fields = [f for s in incident.subjects if (f := _field_of(machine, owner, s)[1])]
        if any(baseline in fields for baseline, _ in new):
            # An acknowledgement does not cover a field that has recovered, and fails again.
            if not (incident.acknowledged and incident.abnormal):
                return owner, incident
        elif incident.abnormal:
            within_s = SUDDEN_WITHIN_S if is_sudden else GRADUAL_WITHIN_S
            follows = any(one.follows(two) or two.follows(one) for one, _ in new for two in fields)
            if since_s <= incident.opened_s + within_s or (follows and not is_sudden):
                return owner, incident
    return None


def _incident(
    machine: Machine,
    member: Member,
    faults: list[tuple[FieldBaseline, Chart]],
    when: DeviceTime,
    values: Mapping[str, float],
    step_s: float | None = None,
) -> OpenIncident:
    """What is reported of these fields, worst first. `step_s` dates a step within their fault."""
    wording, (baseline, chart) = member.incidents.wording, faults[0]
    findings = {each.name: chart.latest for each, chart in faults}
    fields, what = anomaly_wording.describe(findings, values, wording)
    for other in machine.values() if chart.latest.shares_blame else ():
        for each in other.fields.values():
            if baseline.follows(each) and not each.is_context:
                device = other.name if wording.asset else UNSET
                fields.append(Culprit(each.name, each.last_value, None, device=device))
    name, side = baseline.name, change_points.abnormal_side(fields[0])
    readings = member.past_of(name) + ([(when.utc_s, values[name])] if name in values else [])
    if step_s is None:
        is_timeless = chart.latest.feature == LEVEL.name
        since_s, peak = change_points.onset(readings, fields[0], chart.since_s, is_timeless)
    else:
        since_s, peak = change_points.last_step(readings, fields[0], step_s)
    if peak is not None:
        peak = side * max(side * peak, side * baseline.extreme_since(since_s, side))
    since = _at(since_s, when)
    return OpenIncident("anomaly", "warning", what, since, fields, [*findings], side, peak)


def _anomalies(machine: Machine) -> Iterator[tuple[Member, OpenIncident]]:
    for owner in machine.values():
        tracker: IncidentTracker = owner.incidents
        for incident in tracker.of_kind("anomaly") if tracker.current else ():
            yield owner, incident


def _holders(machine: Machine, member: Member, name: str) -> Iterator[tuple[Member, OpenIncident]]:
    """The incidents in which this field is abnormal."""
    field = Culprit(name, None, None, device=member.name)
    return (
        each for each in _anomalies(machine) if subject_of(field, each[0].name) in each[1].abnormal
    )


def _field_of(
    machine: Machine, owner: Member, subject: str
) -> tuple[Member | None, FieldBaseline | None]:
    if subject in owner.fields:
        return owner, owner.fields[subject]
    device, _, name = subject.partition("\n")
    member = machine.get(device)
    return member, member.fields.get(name) if member else None


def _at(utc_s: float, now: DeviceTime) -> DeviceTime:
    """A moment that the baseline knows only by its UTC, and that is no later than now."""
    utc_s = min(utc_s, now.utc_s)
    return DeviceTime(now.device_s - (float(now.utc_s) - utc_s), UtcSeconds(utc_s))
