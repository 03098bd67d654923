"""The status page and a device's page."""

import math
from collections import Counter
from collections.abc import Mapping
from datetime import UTC
from urllib.parse import urlencode

from agent.model.status import Status
from agent.model.views import DeviceDetail
from agent.render import wording
from agent.render.charts import Panel, panel
from agent.render.html import render
from agent.render.marks import Marks
from agent.render.timeline import Timeline

DEVICES_A_PAGE = 100
INCIDENTS_SHOWN = 6
_BUCKETS = 1024


def status_page(status: Status, query: Mapping[str, str]) -> str:
    """`query` narrows the list of devices: `q` is part of a name; `state` and `page` are plain."""
    search, state = query.get("q", "").strip(), query.get("state", "")
    named = [each for each in status.devices if search.casefold() in each.device.casefold()]
    listed = wording.by_attention(each for each in named if state in ("", each.state))
    pages = max(1, math.ceil(len(listed) / DEVICES_A_PAGE))
    page = next((n for n in range(1, pages + 1) if str(n) == query.get("page")), 1)
    incidents = wording.by_urgency(status.incidents)
    tone, verdict = wording.verdict(status)
    states = Counter(device.state for device in named)

    def url(**changed: object) -> str:
        kept = {"q": search, "state": state} | changed
        return f"./?{urlencode({key: value for key, value in kept.items() if value})}#devices"

    return render(
        "status.html",
        status=status,
        now=status.time,
        zone=UTC,
        tone=tone,
        verdict=verdict,
        totals=wording.totals(status),
        troubles=wording.troubles(status),
        incidents=incidents[:INCIDENTS_SHOWN],
        summaries={incident.device: incident.summary for incident in reversed(incidents)},
        known={device.device: device for device in status.devices},
        states={name: states[name] for name in wording.STATES if states[name]},
        devices=listed[(page - 1) * DEVICES_A_PAGE : page * DEVICES_A_PAGE],
        search=search,
        state=state,
        page=page,
        pages=pages,
        url=url,
    )


def device_page(status: Status, detail: DeviceDetail | None) -> str:
    if detail is None:
        return render("unknown.html", status=status, now=status.time, zone=UTC)
    incidents = wording.by_urgency(detail.incidents)
    return render(
        "device.html",
        status=status,
        now=status.time,
        zone=UTC,
        troubles=wording.troubles(status),
        device=detail.view,
        bands=detail.bands,
        thinned=bool(detail.rows) and detail.rows[-1].seq - detail.rows[0].seq >= len(detail.rows),
        incidents=[each for each in incidents if each.state == "open"],
        earlier=[each for each in incidents if each.state != "open"],
        panel=_recent(detail, status.time.timestamp()),
    )


def _recent(detail: DeviceDetail, now_s: float) -> Panel | None:
    if not detail.rows:
        return None
    timeline, marks = Timeline(_BUCKETS), Marks()
    for row in detail.rows:
        timeline.add(row)
    for seq in detail.outliers:
        if seq >= detail.rows[0].seq:
            timeline.add_outlier(seq)
    times_s = [row.time_s for row in detail.rows]
    for time_s in (min(times_s), max(times_s)):
        timeline.add_bands(time_s, detail.bands)
    for incident in detail.incidents:
        if incident.state == "open" or incident.time.timestamp() >= min(times_s):
            marks.note(incident)
    fields = sorted(timeline.fields, key=lambda name: name not in marks.blamed)
    return panel(timeline, marks, fields, _BUCKETS, now_s)
