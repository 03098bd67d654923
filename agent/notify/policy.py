"""What one address is to be sent, and when. Time is an argument, and nothing here does I/O.

The policy keeps no queue of texts, only how far the address has been told of each notice. So a long
outage leaves no pile of reminders, and what is sent after it is true at that time.
Memory: at most MAX_TRACKED notices.
"""

from collections import defaultdict, deque
from collections.abc import Iterable, Mapping
from fnmatch import fnmatchcase
from heapq import nsmallest
from math import inf

from agent.config.notify import Notify
from agent.model.events import Resolution, Severity
from agent.notify.types import Notice, NoticeBatch, Occasion, TrackedNotice

MAX_TRACKED = 5000
GATHER_S = 1.0
"""An opening or an ending waits this long for others that may share its notification."""
ASSET_GATHER_S = 10.0
"""Replaces GATHER_S for an asset's notices, since its sensors do not report at the same instant."""
MAX_SEPARATE = 3
"""When more notifications of one category than this are ready at once, they are sent as one."""
STORM_PERIOD_S = 1800.0
STORM_COUNT = 5
"""This many notifications of one category within STORM_PERIOD_S are a storm. In a storm, the gap
between notifications doubles from FIRST_GAP_S up to LONGEST_GAP_S."""
FIRST_GAP_S, LONGEST_GAP_S = 15.0, 300.0
NEW_CRITICAL_GAP_S = 60.0
"""The longest gap before a critical incident of a device that the storm has not yet named."""
MUTED_RECHECK_S = 30.0
"""Nothing tells the policy when a mute ends, so a muted notice is looked at again this often."""

_Category = tuple[Occasion, Severity]
"""Storms are counted by category, so a storm of warnings never holds up a critical incident."""


class Policy:
    def __init__(self, entry: Notify, default_after_s: float = 0.0) -> None:
        self.entry = entry
        self.tracked: dict[str, TrackedNotice] = {}
        self.changed: set[str] = set()
        """The ids in `tracked` that were added, altered or removed. The caller clears it."""
        self.dropped = 0
        """How many notices were dropped to keep within MAX_TRACKED."""
        self.due_s = inf
        """`batches` is empty before this time."""
        self._default_after_s = default_after_s
        self._sent: defaultdict[_Category, deque[tuple[float, set[str]]]] = defaultdict(
            lambda: deque(maxlen=16)
        )
        """The latest notifications of each category: when each was sent, and its device names."""

    def wants(self, notice: Notice) -> bool:
        if self.entry.severity == "critical" and notice.severity != "critical":
            return False
        return notice.device is None or any(
            name == glob or fnmatchcase(name, glob)
            for name in (notice.device, *notice.aliases)
            for glob in self.entry.devices
        )

    def track(self, item: TrackedNotice) -> None:
        """Start to track a notice, if the entry wants it.

        An address that was told of an opening is told of its end, whatever it now wants.
        """
        if item.notice.id in self.tracked:
            return
        if item.told_s is not None or self.wants(item.notice):
            self.tracked[item.notice.id] = item
            self._mark_changed(item)
            self._make_room()

    def assume_told(self, notice: Notice, opened_s: float, now_s: float) -> None:
        """Track a notice whose record is lost, if the address would have been told of it by now."""
        item = TrackedNotice(notice, opened_s, told_s=now_s)
        if self.wants(notice) and opened_s + self._after_s(item) <= now_s:
            self.track(item)

    def end(self, notice_id: str, summary: str, resolution: Resolution, now_s: float) -> None:
        """Mark a notice as ended.

        If `after` has kept its opening back, it is forgotten, and the address hears nothing of it.
        """
        item = self.tracked.get(notice_id)
        if item is None or item.has_ended:
            return
        if item.told_s is None and self._after_s(item) > 0:
            notice = item.notice
            if notice.acknowledged or notice.muted or now_s < self._earliest_s(item):
                self._forget(notice_id)
                return
        item.ended_s, item.resolution, item.ending_summary = now_s, resolution, summary
        self._mark_changed(item)

    def reconfigure(self, entry: Notify) -> None:
        self.entry, self.due_s = entry, -inf
        for item in list(self.tracked.values()):
            if item.told_s is None and not self.wants(item.notice):
                self._forget(item.notice.id)

    def batches(self, now_s: float, still_open: Mapping[str, Notice]) -> list[NoticeBatch]:
        """The notifications that are due, the most urgent first. They stay due until delivered."""
        ready: defaultdict[tuple[Occasion, str], list[TrackedNotice]] = defaultdict(list)
        self.due_s = inf
        for item in self.tracked.values():
            if not item.has_ended:
                item.notice = still_open.get(item.notice.id, item.notice)
            if self._is_withheld_by_a_mute(item):
                self.due_s = min(self.due_s, max(self._due_s(item), now_s + MUTED_RECHECK_S))
            elif self._earliest_s(item) <= now_s:
                ready[item.occasion, _group_key(item)].append(item)
            else:
                self.due_s = min(self.due_s, self._due_s(item))
        categories: defaultdict[_Category, list[list[TrackedNotice]]] = defaultdict(list)
        for group in ready.values():
            categories[_category_of(group)].append(group)
        found = [
            batch
            for category, groups in categories.items()
            for batch in self._due_batches(category, groups, now_s)
        ]
        return sorted(found, key=_urgency)

    def mark_delivered(self, batch: NoticeBatch, now_s: float) -> None:
        names = {item.notice.name for item in batch.items}
        self._sent[batch.occasion, batch.items[0].notice.severity].append((now_s, names))
        self.due_s = -inf
        for item in batch.items:
            if batch.occasion == "ending":
                self._forget(item.notice.id)
            else:
                item.told_s = now_s
                self.changed.add(item.notice.id)

    def waiting(self, now_s: float) -> int:
        """How many openings and endings are ready to be sent."""
        return sum(
            item.occasion != "reminder"
            and self._earliest_s(item) <= now_s
            and not self._is_withheld_by_a_mute(item)
            for item in self.tracked.values()
        )

    def _due_batches(
        self, category: _Category, groups: list[list[TrackedNotice]], now_s: float
    ) -> list[NoticeBatch]:
        """The batches that are due from one category's groups. This also lowers `due_s`."""
        occasion = category[0]
        gap_ends_s = -inf if occasion == "reminder" else self._gap_ends_s(category, groups, now_s)
        dues_s = [max(min(map(self._due_s, group)), gap_ends_s) for group in groups]
        self.due_s = min(self.due_s, *dues_s)
        if min(dues_s) > now_s:
            return []
        if len(groups) > MAX_SEPARATE or gap_ends_s > -inf:
            return [self._batch([item for group in groups for item in group], now_s)]
        due = zip(groups, dues_s, strict=True)
        return [self._batch(group, now_s) for group, due_s in due if due_s <= now_s]

    def _gap_ends_s(
        self, category: _Category, groups: list[list[TrackedNotice]], now_s: float
    ) -> float:
        """When a storm allows this category's next notification, or -inf if there is no storm."""
        recent = [sent for sent in self._sent[category] if sent[0] > now_s - STORM_PERIOD_S]
        if len(recent) < STORM_COUNT:
            return -inf
        named = set[str]().union(*(names for _, names in recent))
        is_news = category == ("opening", "critical") and any(
            item.notice.name not in named for group in groups for item in group
        )
        longest_s = NEW_CRITICAL_GAP_S if is_news else LONGEST_GAP_S
        return recent[-1][0] + min(FIRST_GAP_S * 2.0 ** (len(recent) - STORM_COUNT), longest_s)

    def _batch(self, items: list[TrackedNotice], now_s: float) -> NoticeBatch:
        # What is still open comes before what has ended in the meantime.
        items.sort(key=lambda x: (x.notice.severity != "critical", x.has_ended, x.opened_s))
        return NoticeBatch(
            items[0].occasion, items, now_s, now_s - min(map(self._earliest_s, items))
        )

    def _earliest_s(self, item: TrackedNotice) -> float:
        """The time from which the item may join a notification that another item makes due.

        A reminder may do so when it is half due. The time is inf if nothing is to be sent.
        """
        if item.told_s is None:
            after_s = self._after_s(item)
            is_needless = after_s > 0 and item.notice.acknowledged and not item.has_ended
            return inf if is_needless else item.opened_s + after_s
        if item.ended_s is not None:
            return item.ended_s
        if item.notice.acknowledged or not self.entry.remind_every or not self.wants(item.notice):
            return inf
        return item.told_s + self.entry.remind_every / 2

    def _due_s(self, item: TrackedNotice) -> float:
        """The time at which the item causes a notification by itself."""
        if item.occasion == "reminder":
            return self._earliest_s(item) + self.entry.remind_every / 2
        return self._earliest_s(item) + (ASSET_GATHER_S if item.notice.asset else GATHER_S)

    def _is_withheld_by_a_mute(self, item: TrackedNotice) -> bool:
        """A mute holds back reminders, and openings that the entry's `after` delays.

        Other openings need no check: the engine withholds an incident that begins during a mute.
        """
        if not item.notice.muted or item.has_ended:
            return False
        return item.told_s is not None or self._after_s(item) > 0

    def _after_s(self, item: TrackedNotice) -> float:
        if self.entry.after is not None:
            return self.entry.after
        return 0.0 if item.notice.immediate else self._default_after_s

    def _mark_changed(self, item: TrackedNotice) -> None:
        self.changed.add(item.notice.id)
        self.due_s = min(self.due_s, self._due_s(item))

    def _forget(self, notice_id: str) -> None:
        self.tracked.pop(notice_id, None)
        self.changed.add(notice_id)

    def _make_room(self) -> None:
        """Past MAX_TRACKED, drop 2% of the notices: ended first, then warnings, then the oldest."""
        if len(self.tracked) > MAX_TRACKED:
            for item in nsmallest(
                MAX_TRACKED // 50,
                self.tracked.values(),
                key=lambda x: (not x.has_ended, x.notice.severity == "critical", x.opened_s),
            ):
                self._forget(item.notice.id)
                self.dropped += 1


def _group_key(item: TrackedNotice) -> str:
    """Items with the same key always share a notification."""
    if item.occasion == "reminder":
        return ""
    return f"asset {item.notice.asset}" if item.notice.asset else f"incident {item.notice.id}"


def _category_of(group: Iterable[TrackedNotice]) -> _Category:
    worst = min(group, key=lambda item: item.notice.severity != "critical")
    return worst.occasion, worst.notice.severity


def _urgency(batch: NoticeBatch) -> tuple[bool, bool, float]:
    """A sort key: reminders last, and critical before warning.

    Equals go in the order of events, so that the last notification received is the latest news.
    """
    first = batch.items[0]
    return batch.occasion == "reminder", first.notice.severity != "critical", -batch.late_s
