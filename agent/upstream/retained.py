"""The retained status, which is all that a fleet can know of a gateway, and when it is posted.

`RetainedMessages` also runs Home Assistant's discovery, whose messages are retained too.
"""

from collections.abc import Callable, Sequence
from math import inf

import msgspec
from msgspec import UNSET

from agent.config.notify import Notify
from agent.model.events import Incident
from agent.model.status import Headline, IncidentBrief, Status, StatusMessage
from agent.status import freshness, wording
from agent.storage.store import Store
from agent.upstream.home_assistant import Discovery
from agent.upstream.send_queue import SendQueue

CHANGE_S = 1.0
"""A changed status is posted at once, but no sooner than this after the one before."""
ROUTINE_S = 60
"""The status is posted this often even if nothing has changed."""
# The same two intervals on a metered link.
METERED_CHANGE_S = 300.0
METERED_ROUTINE_S = 3600.0
MAX_INCIDENTS = 20
"""The status lists this many open incidents at most."""


class RetainedMessages:
    def __init__(self, send_queue: SendQueue, status: Callable[[], Status], store: Store) -> None:
        self.due_s = inf
        self._status = _RetainedStatus(send_queue, status)
        self._discovery = Discovery(send_queue, status, store)
        self._connection: object = None

    def turn(self, now_s: float, connection: object, changes: object, traffic: object) -> None:
        """Post what is due, and set `due_s`. Nothing is posted while `connection` is None.

        The last three arguments are only compared with their earlier values. `changes` must differ
        whenever an incident, a link or a fault has changed, or a command was given. `traffic` must
        differ whenever a message has arrived, since it may be from a new device.
        """
        if connection is not self._connection:
            self._connection = connection
            self._status.on_connect(now_s)
            self._discovery.on_connect()
        self.due_s = inf
        if connection is not None:
            status_due_s = self._status.post_if_due(now_s, changes)
            self.due_s = min(status_due_s, self._discovery.post_changes(now_s, changes, traffic))


class _RetainedStatus:
    def __init__(self, send_queue: SendQueue, status: Callable[[], Status]) -> None:
        self._send_queue = send_queue
        self._status = status
        self._connected_s = self._posted_s = -inf
        self._posted_changes: object = None

    def on_connect(self, now_s: float) -> None:
        self._connected_s, self._posted_s = now_s, -inf

    def post_if_due(self, now_s: float, changes: object) -> float:
        """Returns the time at which the next status is due."""
        if self._due_s(changes) <= now_s:
            self._posted_s, self._posted_changes = now_s, changes
            site, online_s = self._send_queue.site, now_s - self._connected_s
            every_s = None if site.metered else ROUTINE_S
            message = status_message(self._status(), site.notify, online_s, every_s)
            self._send_queue.post_status(msgspec.json.encode(message))
        return self._due_s(changes)

    def _due_s(self, changes: object) -> float:
        has_changed = changes != self._posted_changes
        if self._send_queue.site.metered:
            return self._posted_s + (METERED_CHANGE_S if has_changed else METERED_ROUTINE_S)
        # A new connection posts often at first, since whoever started the agent is watching.
        routine_s = min(max(self._posted_s - self._connected_s, 2 * CHANGE_S), ROUTINE_S)
        return self._posted_s + (CHANGE_S if has_changed else routine_s)


def status_message(
    status: Status, notify: Sequence[Notify], online_s: float, every_s: int | None
) -> StatusMessage:
    """The status for upstream. `notify` has the site's entries, in the order of `status.notify`."""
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
        withheld=status.counts.withheld,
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
    """A sort key: critical incidents first, then unacknowledged ones, then the newest."""
    return incident.severity != "critical", bool(incident.acknowledged), -incident.since.timestamp()
