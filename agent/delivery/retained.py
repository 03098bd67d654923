"""The retained messages: the status with its headline counts, and Home Assistant's sensors."""

from collections.abc import Callable
from math import inf

import msgspec

from agent.delivery.send_queue import SendQueue
from agent.model.status import Headline, Status, StatusMessage
from agent.render.home_assistant import Sensors

NEWS_S = 1.0
"""News goes out at once, but no more often than this."""
ROUTINE_S = 60.0
METERED_NEWS_S = 300.0
METERED_ROUTINE_S = 3600.0
NOTICES_A_DEVICE = 4
"""Past this many unsent, Home Assistant's changes wait, so a refusal cannot pile them up."""


class RetainedMessages:
    def __init__(self, send_queue: SendQueue, status: Callable[[], Status]) -> None:
        self.due_s = inf
        self._send_queue = send_queue
        self._status = status
        self._sensors = Sensors()
        self._connection: object = None
        self._connected_s = self._posted_s = self._looked_s = -inf
        self._posted_news: object = None
        self._seen_news: object = None

    def turn(self, now_s: float, connection: object, news: object, crowd: object) -> None:
        """`news` changes with what an operator would act on, and `crowd` when devices may have."""
        if connection is not self._connection:
            self._connection, self._connected_s = connection, now_s
            self._posted_s = self._looked_s = -inf
            self._sensors.tell_all_again()
        self.due_s = inf
        if connection is None:
            return
        site = self._send_queue.site
        if self._status_due_s(news) <= now_s:
            self._posted_s, self._posted_news = now_s, news
            self._send_queue.post_status(msgspec.json.encode(_message(self._status())))
        self.due_s = self._status_due_s(news)
        seen = (news, crowd if site.home_assistant.discovery else None)
        if seen != self._seen_news or self._looked_s == -inf:
            if self._looked_s + NEWS_S > now_s:
                self.due_s = min(self.due_s, self._looked_s + NEWS_S)
            elif self._send_queue.notices <= NOTICES_A_DEVICE * (site.max_devices + 1):
                self._looked_s, self._seen_news = now_s, seen
                self._tell_home_assistant()

    def _status_due_s(self, news: object) -> float:
        is_news = news != self._posted_news
        if self._send_queue.site.metered:
            return self._posted_s + (METERED_NEWS_S if is_news else METERED_ROUTINE_S)
        # Often at first, since someone who has just started the agent is watching.
        routine_s = min(max(self._posted_s - self._connected_s, 2 * NEWS_S), ROUTINE_S)
        return self._posted_s + (NEWS_S if is_news else routine_s)

    def _tell_home_assistant(self) -> None:
        site, status = self._send_queue.site, self._status()
        devices = [device.device for device in status.devices]
        for topic, payload in self._sensors.changes(site, devices, status.incidents):
            self._send_queue.post_notice(topic, payload, f"{site.home_assistant.root}/#")


def _message(status: Status) -> StatusMessage:
    links = (status.local, status.upstream)
    counts = Headline(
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
    return StatusMessage(
        site=status.site,
        agent=status.agent,
        version=status.version,
        state="online",
        time=status.time,
        counts=counts,
    )
