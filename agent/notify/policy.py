"""What one recipient is to be sent, and when. Time is an argument, and nothing here does I/O.

The policy keeps no queue of texts, only how far the recipient has been told of each notice. So a
long outage leaves no pile of reminders, and what is sent after it is true at that time.
Memory: at most MAX_TRACKED notices.
"""

from collections import defaultdict, deque
from collections.abc import Iterable, Mapping
from heapq import nsmallest
from math import inf

from agent.config.calendar import Calendar
from agent.config.notify import Notify
from agent.config.schedule import schedule
from agent.model.clocks import DAY_S, HOUR_S, GatewayTime
from agent.model.events import Resolution, Severity
from agent.notify.types import Notice, NoticeBatch, Occasion, TrackedNotice

MAX_TRACKED = 25_000
"""This is more than an office follows of gateways and their incidents together."""
GATHER_S = 1.0
"""An opening or an ending waits this long for others that may share its notification."""
THREAD_GATHER_S = 10.0
"""Replaces GATHER_S for an asset or an anomaly, since sensors do not report at the same instant."""
SLOW_FAULT_S, SLOW_GATHER_S = 1800.0, 600.0
"""An anomaly that took the first of these to find, or whose thread has been told, waits for the
second. Other devices that changed with it are then found too."""
TOGETHER_S = HOUR_S
"""Anomalies that began within this of each other are one thread, as at a change of shifts."""
HELD_ENDING_S = DAY_S
"""The end of a warning waits this long for the rest of its thread to end."""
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
    def __init__(self, entry: Notify, calendar: Calendar, default_after_s: float = 0.0) -> None:
        self.entry = entry
        self.is_pager = False
        """A paging service gets each thread by itself, since it can only end a whole page."""
        self.tracked: dict[str, TrackedNotice] = {}
        self.changed: set[str] = set()
        """The ids in `tracked` that were added, altered or removed. The caller clears it."""
        self.dropped = 0
        """How many openings and endings were dropped to keep within MAX_TRACKED."""
        self.due_s = -inf
        """`batches` is empty before this time."""
        self._default_after_s = default_after_s
        self._hours = schedule(entry.during, calendar)
        self._on_duty_s: float = -inf
        """When the recipient's hours began, or inf outside them."""
        self._threads: dict[str | None, list[TrackedNotice]] = {}
        """The notices of each thread, as of the last call of `batches`."""
        self._sent: defaultdict[_Category, deque[tuple[float, set[str]]]] = defaultdict(
            lambda: deque(maxlen=16)
        )
        """The latest notifications of each category: when each was sent, and its device names."""

    def wants(self, notice: Notice) -> bool:
        if self.entry.severity == "critical" and notice.severity != "critical":
            return False
        return notice.device is None or any(
            map(self.entry.covers, (notice.device, *notice.aliases))
        )

    def track(self, item: TrackedNotice) -> None:
        """Start to track a notice, if the entry wants it.

        A recipient who was told of an opening is told of its end, whatever the entry now wants.
        """
        if item.notice.id in self.tracked:
            return
        if item.told_s is not None or self.wants(item.notice):
            self.tracked[item.notice.id] = item
            self._mark_changed(item)
            self._make_room()

    def assume_told(self, notice: Notice, opened_s: float, now_s: float) -> None:
        """Track a notice whose record is lost, if the recipient would have been told by now."""
        item = TrackedNotice(notice, opened_s, told_s=now_s)
        if self.wants(notice) and opened_s + self._after_s(item) <= now_s:
            self.track(item)

    def end(self, notice_id: str, summary: str, resolution: Resolution, now: GatewayTime) -> None:
        """Mark a notice as ended. If it was never due, the recipient hears nothing of it."""
        item = self.tracked.get(notice_id)
        if item is None or item.has_ended:
            return
        if item.told_s is None and not self._was_due(item, now):
            self._forget(notice_id)
            return
        item.ended_s, item.resolution, item.ending_summary = now.mono_s, resolution, summary
        self._mark_changed(item)

    def reconfigure(self, entry: Notify, calendar: Calendar) -> None:
        self.entry, self._hours, self.due_s = entry, schedule(entry.during, calendar), -inf
        for item in list(self.tracked.values()):
            item.postponed_s = -inf
            if item.told_s is None and not self.wants(item.notice):
                self._forget(item.notice.id)

    def batches(self, now: GatewayTime, still_open: Mapping[str, Notice]) -> list[NoticeBatch]:
        """The notifications that are due, the most urgent first. They stay due until delivered."""
        now_s, self.due_s = now.mono_s, inf
        self._refresh(still_open)
        self._follow_hours(now)
        self._join_threads()
        ready: defaultdict[tuple[Occasion, str | None], list[TrackedNotice]] = defaultdict(list)
        for item in self.tracked.values():
            if self._is_withheld_by_a_mute(item):
                self.due_s = min(self.due_s, max(self._due_s(item), now_s + MUTED_RECHECK_S))
            elif max(self._earliest_s(item), item.postponed_s) <= now_s:
                ready[item.occasion, self._group_key(item)].append(item)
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
                item.told_s, item.postponed_s = now_s, -inf
                self.changed.add(item.notice.id)

    def postpone(self, batch: NoticeBatch, until_s: float) -> None:
        """Leave these notices alone until this time. Others go on being sent."""
        self.due_s = -inf
        for item in batch.items:
            item.postponed_s = until_s

    def waiting(self, now_s: float) -> int:
        """How many openings and endings are ready to be sent."""
        return sum(
            item.occasion != "reminder"
            and self._earliest_s(item) <= now_s
            and not self._is_withheld_by_a_mute(item)
            for item in self.tracked.values()
        )

    # Threads

    def _join_threads(self) -> None:
        """Give each new notice the thread of an open one that it belongs with, or its own."""
        threads: defaultdict[str | None, list[TrackedNotice]] = defaultdict(list)
        leads: defaultdict[object, list[TrackedNotice]] = defaultdict(list)
        for item in sorted(self.tracked.values(), key=lambda x: (x.thread is None, x.opened_s)):
            notice = item.notice
            keys: list[object] = [notice.asset] * bool(notice.asset)
            keys += [("anomaly", notice.gateway)] * (notice.kind == "anomaly")
            if item.thread is None:
                candidates = (each for key in keys for each in reversed(leads[key][-MAX_SEPARATE:]))
                self._join(item, next((x for x in candidates if _may_join(item, x)), None))
            threads[item.thread].append(item)
            for key in keys if not (item.has_ended or notice.acknowledged) else ():
                leads[key].append(item)
        for members in threads.values():
            members.sort(key=lambda x: (x.occasion == "ending", x.told_s is None))
        self._threads = threads

    def _join(self, item: TrackedNotice, mate: TrackedNotice | None) -> None:
        item.thread = mate.thread if mate else item.notice.id
        self.changed.add(item.notice.id)
        is_of_its_asset = mate and item.notice.asset and item.notice.asset == mate.notice.asset
        if mate and is_of_its_asset and item.notice.severity == "warning" and self._remind_s(item):
            # Someone has been called to that asset, so the thread's next message is soon enough.
            item.told_s = mate.told_s

    def _first_of_thread(self, item: TrackedNotice) -> TrackedNotice:
        """A member that has not ended, and if possible one that has been told, if there is any."""
        return self._threads.get(item.thread, [item])[0]

    def _group_key(self, item: TrackedNotice) -> str | None:
        """Items with the same key always share a notification."""
        has_waited = self._earliest_s(item) == self._on_duty_s
        is_shared = not self.is_pager and (item.occasion == "reminder" or has_waited)
        return None if is_shared else item.thread

    # Batches

    def _due_batches(
        self, category: _Category, groups: list[list[TrackedNotice]], now_s: float
    ) -> list[NoticeBatch]:
        """The batches that are due from one category's groups. This also lowers `due_s`."""
        may_fold = not self.is_pager and category[0] != "reminder"
        gap_ends_s = self._gap_ends_s(category, groups, now_s) if may_fold else -inf
        dues_s = [max(min(map(self._due_s, group)), gap_ends_s) for group in groups]
        self.due_s = min(self.due_s, *dues_s)
        if min(dues_s) > now_s:
            return []
        if may_fold and (len(groups) > MAX_SEPARATE or gap_ends_s > -inf):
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
        own = {item.notice.id for item in items}
        companions = [
            each
            for thread in dict.fromkeys(item.thread for item in items)
            for each in self._threads[thread]
            if each.occasion == "reminder" and each.notice.id not in own
        ]
        late_s = now_s - min(map(self._earliest_s, items))
        return NoticeBatch(items[0].occasion, items, now_s, late_s, companions)

    # When each notice is due

    def _follow_hours(self, now: GatewayTime) -> None:
        if self._hours and self.tracked:
            self.due_s = now.mono_s + (self._hours.next_check_s(now.utc_s) - now.utc_s)
        if self._hours and not self._hours.holds(now.utc_s):
            self._on_duty_s = inf
        elif self._on_duty_s == inf:
            self._on_duty_s = now.mono_s

    def _earliest_s(self, item: TrackedNotice) -> float:
        """The time from which the item may join a notification that another item makes due.

        A reminder may do so when it is half due. The time is inf if nothing is to be sent.
        """
        if item.told_s is None:
            after_s = self._after_s(item)
            is_needless = after_s > 0 and item.notice.acknowledged and not item.has_ended
            time_s = inf if is_needless else item.opened_s + after_s
        elif item.ended_s is not None:
            is_last = self._first_of_thread(item).occasion == "ending"
            if self.is_pager:
                # The end of a page wakes nobody, and stops it from going on to other people.
                return item.ended_s if is_last else inf
            is_held = not is_last and item.notice.severity == "warning"
            time_s = item.ended_s + HELD_ENDING_S * is_held
        elif item.notice.acknowledged or not self._remind_s(item) or not self.wants(item.notice):
            return inf
        else:
            time_s = item.told_s + self._remind_s(item) / 2
        return max(time_s, self._on_duty_s)

    def _due_s(self, item: TrackedNotice) -> float:
        """The time at which the item causes a notification by itself."""
        earliest_s = max(self._earliest_s(item), item.postponed_s)
        if item.told_s is not None and not item.has_ended:
            return max(earliest_s, item.told_s + self._remind_s(item))
        return max(earliest_s, self._earliest_s(item) + self._gather_s(item))

    def _gather_s(self, item: TrackedNotice) -> float:
        notice = item.notice
        if notice.kind == "anomaly" and item.told_s is None:
            is_later = self._first_of_thread(item).told_s is not None
            is_slow = is_later or notice.unnoticed_s >= SLOW_FAULT_S
            has_waited = self._earliest_s(item) > item.opened_s
            return SLOW_GATHER_S if is_slow and not has_waited else THREAD_GATHER_S
        return THREAD_GATHER_S if notice.asset else GATHER_S

    def _was_due(self, item: TrackedNotice, now: GatewayTime) -> bool:
        """Whether an opening that is still untold was only kept back by a failure or a storm."""
        notice, after_s = item.notice, self._after_s(item)
        due_s = item.opened_s + after_s
        if after_s > 0 and (notice.acknowledged or notice.muted or now.mono_s < due_s):
            return False
        if self._hours and not self._hours.holds(due_s + now.utc_offset_s):
            return self._hours.next_change_s(due_s + now.utc_offset_s) < now.utc_s
        return notice.kind != "problem"

    def _is_withheld_by_a_mute(self, item: TrackedNotice) -> bool:
        """A mute holds back reminders, and openings that have had to wait.

        Other openings need no check: the engine withholds an incident that begins during a mute.
        """
        if not item.notice.muted or item.has_ended:
            return False
        is_delayed = item.notice.kind == "problem" or self._earliest_s(item) > item.opened_s
        return item.told_s is not None or is_delayed

    def _after_s(self, item: TrackedNotice) -> float:
        if self.entry.after is not None:
            return self.entry.after
        return 0.0 if item.notice.immediate else self._default_after_s

    def _remind_s(self, item: TrackedNotice) -> float:
        """The time between its reminders, or 0 for none. A problem cannot be acknowledged."""
        every_s = self.entry.remind_s(item.notice.severity)
        return max(every_s, DAY_S) if every_s and item.notice.kind == "problem" else every_s

    # The table

    def _refresh(self, still_open: Mapping[str, Notice]) -> None:
        for item in self.tracked.values():
            if not item.has_ended:
                item.notice = still_open.get(item.notice.id, item.notice)

    def _mark_changed(self, item: TrackedNotice) -> None:
        self.changed.add(item.notice.id)
        time_s = item.opened_s if item.ended_s is None else item.ended_s
        self.due_s = min(self.due_s, time_s + GATHER_S)

    def _forget(self, notice_id: str) -> None:
        """What is left of its thread may have waited for this notice, so all is looked at again."""
        self.tracked.pop(notice_id, None)
        self.changed.add(notice_id)
        self.due_s = -inf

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


def _may_join(item: TrackedNotice, mate: TrackedNotice) -> bool:
    """Whether a new notice belongs to the thread of an open one, of its asset or an anomaly.

    A critical incident does not join a warning that has been told, since it must page afresh.
    """
    new, old = item.notice, mate.notice
    if mate.told_s is not None and (new.severity, old.severity) == ("critical", "warning"):
        return False
    return (
        bool(new.asset and new.asset == old.asset) or abs(new.since_s - old.since_s) <= TOGETHER_S
    )


def _category_of(group: Iterable[TrackedNotice]) -> _Category:
    worst = min(group, key=lambda item: item.notice.severity != "critical")
    return worst.occasion, worst.notice.severity


def _urgency(batch: NoticeBatch) -> tuple[bool, bool, float]:
    """A sort key: reminders last, and critical before warning.

    Equals go in the order of events, so that the last notification received is the latest news.
    """
    first = batch.items[0]
    return batch.occasion == "reminder", first.notice.severity != "critical", -batch.late_s
