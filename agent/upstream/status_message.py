"""The retained status: what a fleet can know of a gateway from upstream alone."""

from collections.abc import Sequence

from msgspec import UNSET

from agent.config.notify import Notify
from agent.model.events import Incident
from agent.model.status import Headline, IncidentBrief, Status, StatusMessage
from agent.status import freshness, wording

MAX_INCIDENTS = 20


def status_message(
    status: Status, notify: Sequence[Notify], online_s: float, every_s: int | None
) -> StatusMessage:
    """`notify` is the site file's, in the order of `status.notify`."""
    notifies = any(
        entry.gets_every_incident and address.problem is None
        for entry, address in zip(notify, status.notify, strict=False)
    )
    return StatusMessage(
        site=status.site,
        agent=status.agent,
        version=status.version,
        state="online",
        time=status.time.replace(microsecond=0),
        counts=_headline(status),
        incidents=_briefs(status),
        online_s=int(online_s),
        every_s=every_s or UNSET,
        notifies=notifies or UNSET,
    )


def _headline(status: Status) -> Headline:
    links = (status.local, status.upstream)
    return Headline(
        devices=len(status.devices),
        calibrating=sum(device.calibration < 1 for device in status.devices),
        open_incidents=len(status.incidents),
        readings=status.counts.readings,
        alerts=sum(status.counts.alerts.values()),
        rejected=sum(status.counts.rejected.values()),
        inbox_dropped=status.inbox.dropped,
        queued=status.outbox.queued,
        outbox_dropped=status.outbox.dropped,
        local_connected=status.local.connected,
        problems=[link.problem for link in links if link.problem] + status.problems,
    )


def _briefs(status: Status) -> list[IncidentBrief]:
    outdated = freshness.outdated(status.devices, status.incidents, status.local.connected)
    muted = {device.device for device in status.devices if device.state == "muted"}
    return [
        IncidentBrief(
            incident=each.incident,
            device=each.device,
            kind=each.kind,
            severity=each.severity,
            since=each.since,
            summary=each.summary,
            acknowledged=bool(each.acknowledged),
            label=each.label,
            asset=each.asset,
            progress=wording.progress(each, each.incident in outdated) or UNSET,
            muted=each.device in muted or UNSET,
        )
        for each in sorted(status.incidents, key=_rank)[:MAX_INCIDENTS]
    ]


def _rank(incident: Incident) -> tuple[bool, bool, float]:
    """Critical first, then those that nobody has acknowledged, then the newest."""
    return incident.severity != "critical", bool(incident.acknowledged), -incident.since.timestamp()
