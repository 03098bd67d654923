"""Gathers what the page that answers a notification shows."""

import numpy as np

from agent.control.context import Context
from agent.history.incident_sheet import FieldCourse, IncidentSheet
from agent.history.recorder import Recorder
from agent.history.types import PastIncident
from agent.model.aggregates import QUARTER_S
from agent.model.clocks import DAY_S, HOUR_S
from agent.status import freshness
from agent.status.fields import blamed_fields, detail_facts

MAX_COURSES = 3
"""The first incidents have a chart."""
LEAST_LEAD_S, LONGEST_S = HOUR_S, 14 * DAY_S
"""A chart begins at least the first of these before its incident, and spans the second at most."""


def incident_sheet(
    context: Context, recorder: Recorder, gateway: str, ids: list[str], outcome: str
) -> IncidentSheet:
    status = context.status()
    incidents = sorted(
        filter(None, map(recorder.incident, ids)),
        key=lambda each: (each.resolved is not None, each.severity != "critical", each.since),
    )
    outdated = freshness.outdated(status.devices, status.incidents, status.local.connected)
    devices, now_s = {each.device for each in incidents}, status.time.timestamp()
    courses = (_course(context, recorder, each, now_s) for each in incidents[:MAX_COURSES])
    return IncidentSheet(
        gateway,
        status.timezone,
        status.time,
        incidents,
        sorted(outdated.intersection(ids)),
        {v.device: v.muted_until for v in status.devices if v.muted_until and v.device in devices},
        list(filter(None, courses)),
        outcome,
    )


def _course(
    context: Context, recorder: Recorder, incident: PastIncident, now_s: float
) -> FieldCourse | None:
    device = incident.device
    detail = context.engine.detail(device)
    fields = detail_facts(detail, (), blamed_fields([incident], device))
    first = incident.fields[0].name if incident.fields else None
    if detail is None or not (field := min(fields, key=lambda f: f.name != first, default=None)):
        return None
    since_s, end_s = incident.since.timestamp(), now_s - freshness.clock_lag_s(detail.view)
    start_s = max(since_s - max(end_s - since_s, LEAST_LEAD_S), end_s - LONGEST_S)
    rows = (row for row in detail.rows if field.name in row.values and row.time_s >= start_s)
    readings = sorted((row.time_s, row.values[field.name]) for row in rows)
    series = recorder.series(device, field.name, start_s, end_s)
    starts_s = series.start_s.astype(float)
    is_earlier = starts_s + QUARTER_S <= (readings[0][0] if readings else np.inf)
    means = np.transpose([starts_s + QUARTER_S / 2, series.mean])[is_earlier]
    # No value stood in a quarter-hour that the history lacks.
    edges = np.transpose([np.append(start_s, starts_s + QUARTER_S), np.append(starts_s, end_s)])
    usual = np.transpose([starts_s, series.low, series.high])
    return FieldCourse(
        incident.incident,
        field,
        start_s,
        end_s,
        [*map(tuple, means.tolist()), *readings],
        [(a, b) for a, b in edges.tolist() if a < b],
        [tuple(each) for each in usual[np.isfinite(usual).all(axis=1)].tolist()],
    )
