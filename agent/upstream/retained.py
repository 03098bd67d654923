"""The retained status, and when it and the report are posted.

`RetainedMessages` also runs Home Assistant's discovery, whose messages are retained too.
"""

from collections.abc import Callable, Sequence
from math import inf

import msgspec
from msgspec import UNSET
from msgspec.structs import replace

from agent.config.notify import Notify
from agent.config.site import Site
from agent.engine.engine import Engine
from agent.model.status import Headline, Status, StatusMessage
from agent.storage.store import Store
from agent.upstream.home_assistant import Discovery
from agent.upstream.report import briefs, make_report, pack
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
REFUSED_REPORT_S = 3600.0
"""No report is posted for this long after the broker has refused one, perhaps by hanging up."""


class RetainedMessages:
    def __init__(
        self,
        send_queue: SendQueue,
        status: Callable[[], Status],
        store: Store,
        engine: Engine,
        last_will: Callable[[Site], StatusMessage],
    ) -> None:
        self.due_s = inf
        self._status = _RetainedStatus(send_queue, status, engine, last_will)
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
    def __init__(
        self,
        send_queue: SendQueue,
        status: Callable[[], Status],
        engine: Engine,
        last_will: Callable[[Site], StatusMessage],
    ) -> None:
        self._send_queue = send_queue
        self._status = status
        self._engine = engine
        self._last_will = last_will
        self._connected_s = self._posted_s = self._counted_s = -inf
        self._posted_changes: object = None
        self._reported: object = None
        """What the last report on this connection held, apart from the status's own numbers."""
        self._devices = 0

    def on_connect(self, now_s: float) -> None:
        self._connected_s, self._posted_s, self._reported = now_s, -inf, None

    def post_if_due(self, now_s: float, changes: object) -> float:
        """Returns the time at which the next status is due."""
        # A new device is news, since the office tells of this gateway's death by its devices.
        if now_s >= self._counted_s + CHANGE_S and not self._send_queue.site.metered:
            self._counted_s, self._devices = now_s, len(self._engine.device_names())
        changes = changes, self._devices
        if self._due_s(changes) <= now_s:
            self._posted_s, self._posted_changes = now_s, changes
            self._post(now_s)
        return self._due_s(changes)

    def _post(self, now_s: float) -> None:
        """Post the status and then the report. An idle metered gateway repeats no report."""
        send_queue, site, status = self._send_queue, self._send_queue.site, self._status()
        online_s, every_s = now_s - self._connected_s, None if site.metered else ROUTINE_S
        message = status_message(self._last_will(site), status, site.notify, online_s, every_s)
        withheld = [each.incident for each in self._engine.withheld_incidents()]
        report = make_report(message, status, withheld)
        content = report.status.incidents, report.withheld, report.devices, report.doubt
        is_idle = site.metered and not status.incidents and content == self._reported
        if is_idle or now_s < send_queue.report_refused_s + REFUSED_REPORT_S:
            message = replace(message, report=UNSET)
        send_queue.post_status(msgspec.json.encode(message))
        if message.report:
            send_queue.post_report(message.report, pack(report))
            self._reported = content

    def _due_s(self, changes: object) -> float:
        has_changed = changes != self._posted_changes
        if self._send_queue.site.metered:
            return self._posted_s + (METERED_CHANGE_S if has_changed else METERED_ROUTINE_S)
        # A new connection posts often at first, since whoever started the agent is watching.
        routine_s = min(max(self._posted_s - self._connected_s, 2 * CHANGE_S), ROUTINE_S)
        return self._posted_s + (CHANGE_S if has_changed else routine_s)


def status_message(
    last_will: StatusMessage,
    status: Status,
    notify: Sequence[Notify],
    online_s: float,
    every_s: int | None,
) -> StatusMessage:
    """The status for upstream. `notify` has the site's entries, in the order of `status.notify`."""
    notifies = any(
        entry.gets_every_incident and address.problem is None
        for entry, address in zip(notify, status.notify, strict=False)
    )
    return replace(
        last_will,
        state="online",
        time=status.time.replace(microsecond=0),
        counts=_headline(status, is_metered=every_s is None),
        incidents=briefs(status, status.incidents)[:MAX_INCIDENTS],
        online_s=int(online_s),
        every_s=every_s or UNSET,
        notifies=notifies or UNSET,
    )


def _headline(status: Status, *, is_metered: bool) -> Headline:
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
        withheld=UNSET if is_metered and not status.counts.withheld else status.counts.withheld,
    )
