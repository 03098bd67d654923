"""The policy of an address that gets one message a day, and no others."""

from collections.abc import Mapping
from datetime import datetime, timedelta
from math import inf

from agent.config.calendar import Calendar
from agent.config.notify import Notify
from agent.model.aggregates import QUARTER_S
from agent.model.clocks import DAY_S, GatewayTime
from agent.notify.policy import Policy
from agent.notify.types import Notice, NoticeBatch, TrackedNotice

_DAYS_BACK = 31
"""A digest that `during` has kept back for longer than this is not made up for."""


class DigestPolicy(Policy):
    """It tracks each notice until a digest has told of its end."""

    def __init__(self, entry: Notify, calendar: Calendar, digested_s: float | None) -> None:
        super().__init__(entry, calendar)
        self.digested_s = digested_s
        """The UTC time for which the last digest was sent. A new address waits for the next."""
        self._zone = calendar.zone
        self._sending_s: float | None = None
        self._postponed_s = -inf

    def reconfigure(self, entry: Notify, calendar: Calendar) -> None:
        super().reconfigure(entry, calendar)
        self._zone, self._postponed_s = calendar.zone, -inf

    def batches(self, now: GatewayTime, still_open: Mapping[str, Notice]) -> list[NoticeBatch]:
        times_s = self._times_s(now.utc_s)
        next_s = min([each for each in times_s if each > now.utc_s], default=inf)
        latest_s = max([each for each in times_s if each <= now.utc_s], default=-inf)
        # The clock may be set, so it is looked at again soon.
        self.due_s = now.mono_s + min(next_s - now.utc_s, QUARTER_S)
        if self.digested_s is None or self.digested_s > now.utc_s + DAY_S:
            self.digested_s = now.utc_s
            self.changed.add("")
        self._sending_s = latest_s if latest_s > self.digested_s else None
        if self._sending_s is None:
            return []
        self.due_s = self._postponed_s
        if now.mono_s < self._postponed_s:
            return []
        self._refresh(still_open)
        items = sorted(
            self.tracked.values(), key=lambda x: (x.notice.severity != "critical", x.opened_s)
        )
        return [NoticeBatch("digest", items, now.mono_s, now.utc_s - latest_s)]

    def mark_delivered(self, batch: NoticeBatch, now_s: float) -> None:
        self.digested_s, self._sending_s, self.due_s = self._sending_s, None, -inf
        self.changed.add("")
        for item in batch.items:
            if item.ended_s is not None and item.ended_s <= batch.time_s:
                self._forget(item.notice.id)
            elif item.told_s is None:
                item.told_s = now_s
                self.changed.add(item.notice.id)

    def postpone(self, batch: NoticeBatch, until_s: float) -> None:
        self._postponed_s = self.due_s = until_s

    def waiting(self, now_s: float) -> int:
        return int(self._sending_s is not None)

    def _was_due(self, item: TrackedNotice, now: GatewayTime) -> bool:
        return True

    def _times_s(self, now_s: float) -> list[float]:
        """The UTC times of the recent digests and of the next."""
        today = datetime.fromtimestamp(now_s, self._zone).date()
        days = (today - timedelta(back) for back in range(-1, _DAYS_BACK))
        times = (datetime.combine(day, self.entry.digest_time, self._zone) for day in days)
        return [
            s for s in map(datetime.timestamp, times) if not self._hours or self._hours.holds(s)
        ]
