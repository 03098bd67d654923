"""The status page and a device's page."""

import math
from collections import Counter
from collections.abc import Mapping
from urllib.parse import urlencode

from agent.model.status import Status
from agent.model.views import DeviceDetail
from agent.render import wording
from agent.render.charts import Panel, Span, panel
from agent.render.html import render
from agent.render.timeline import Timeline

DEVICES_A_PAGE = 100
INCIDENTS_SHOWN = 10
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
        tone=tone,
        verdict=verdict,
        totals=wording.totals(status),
        troubles=wording.troubles(status),
        incidents=incidents[:INCIDENTS_SHOWN],
        summaries={incident.device: incident.summary for incident in reversed(incidents)},
        known={device.device for device in status.devices},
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
        return render("unknown.html", status=status)
    return render(
        "device.html",
        status=status,
        troubles=wording.troubles(status),
        device=detail.view,
        bands=detail.bands,
        incidents=wording.by_urgency(detail.incidents),
        panel=_recent(detail),
    )


def _recent(detail: DeviceDetail) -> Panel | None:
    timeline = Timeline(_BUCKETS)
    for row in detail.rows:
        timeline.add(row)
        timeline.add_bands(row.time_s, detail.bands)
    for seq in detail.outliers:
        timeline.add_outlier(seq)
    spans: list[Span] = [
        (each.since.timestamp(), math.inf if each.state == "open" else each.time.timestamp())
        for each in detail.incidents
    ]
    blamed = {c.name for each in detail.incidents if each.state == "open" for c in each.fields}
    fields = sorted(timeline.fields, key=lambda name: name not in blamed)
    return panel(timeline, fields, spans, _BUCKETS)
