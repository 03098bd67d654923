"""Tells every `notify` entry of what opens and ends, and retries what fails.

The notifier has no thread and no database. Its caller calls `turn` by `due_s`, and stores what
`pop_changes` returns.
"""

import logging
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from math import inf

from msgspec import UNSET, Struct
from msgspec.structs import replace

from agent.config.notify import Notify
from agent.model.clocks import GatewayTime
from agent.model.events import Incident, Resolution
from agent.model.status import NotifyStatus
from agent.notify import stored
from agent.notify.policy import MAX_TRACKED, Policy
from agent.notify.processes import POLL_S, ChildProcesses
from agent.notify.types import Notice, NoticeBatch, SendOutcome, TrackedNotice
from agent.notify.wording import ending_summary, incident_notice, notification
from agent.system.clock import Backoff
from agent.system.log import log, sparingly

# The pause after a failed try doubles from the first of these to the second.
FIRST_PAUSE_S, LONGEST_PAUSE_S = 2.0, 120.0
SLOW_S = 15.0
"""A try that takes longer than this shows as a problem in the status."""
PARTIAL_TRIES = 3
"""After this many tries that reach only some recipients, a notification counts as delivered.
Otherwise one bad recipient would make the others get it again and again."""


class Notifier:
    def __init__(
        self,
        entries: list[Notify],
        origin: str,
        current: Callable[[], Iterable[Notice]],
        now: GatewayTime,
        saved: Iterable[tuple[str, bytes]],
        default_after_s: float = 0.0,
    ) -> None:
        """`origin`, such as the site's name, begins each title.

        `current` gives all the notices that are open now. Acknowledgements, mutes and values are
        read from it whenever something is due. `saved` holds what `pop_changes` gave in earlier
        runs. `default_after_s` is the `after` of an entry that sets none.
        """
        self._current = current
        self._default_after_s = default_after_s
        self._children = ChildProcesses()
        self._addresses: dict[str, _Address] = {}
        self._changes: dict[str, bytes | None] = {}
        self._poll_s = inf
        self._set_addresses(entries, origin, self._restore(saved, now))

    @property
    def due_s(self) -> float:
        if self._must_reconcile:
            return 0.0
        return min([self._poll_s, *(address.due_s for address in self._addresses.values())])

    def add(self, incident: Incident, now: GatewayTime) -> None:
        """Pass in one of the engine's incident messages, whether it opens or resolves."""
        if incident.resolution is UNSET:
            self.opened(incident_notice(incident), now)
        else:
            self.ended(incident.incident, ending_summary(incident), now, incident.resolution)

    def opened(self, notice: Notice, now: GatewayTime) -> None:
        for address in self._addresses.values():
            address.policy.track(TrackedNotice(notice, now.mono_s))

    def assume_told(self, opened: Incident, now: GatewayTime) -> None:
        """Pass in the `open` message of an incident that was never stored, so its end is told."""
        opened_s = now.mono_s - max(now.utc_s - opened.time.timestamp(), 0)
        for address in self._addresses.values():
            address.policy.assume_told(incident_notice(opened), opened_s, now.mono_s)

    def ended(
        self, notice_id: str, summary: str, now: GatewayTime, resolution: Resolution = "recovered"
    ) -> None:
        for address in self._addresses.values():
            address.policy.end(notice_id, summary, resolution, now.mono_s)

    def turn(self, now: GatewayTime) -> None:
        """Collect the outcomes of tries, and start those that are due.

        Every opening and ending so far must have been passed in first, so that the notifier agrees
        with `current`.
        """
        now_s, children, addresses = now.mono_s, self._children, self._addresses.values()
        if now_s < self.due_s:
            return
        if self._must_reconcile:
            self._reconcile(now)
        outcomes = children.collect(now_s)
        for address in addresses:
            address.apply_outcomes(outcomes, now_s)
        if due := [address for address in addresses if address.due_s <= now_s]:
            still_open = {notice.id: notice for notice in self._current()}
            for address in due:
                address.send(children, self._origin, still_open, now_s)
        children.end_idle()
        self._poll_s = now_s + POLL_S if children.is_busy else inf

    def reconfigure(self, entries: list[Notify], origin: str) -> None:
        before = {key: list(x.policy.tracked.values()) for key, x in self._addresses.items()}
        self._set_addresses(entries, origin, before)

    def pop_changes(self, now: GatewayTime) -> list[tuple[str, bytes | None]]:
        """The records that have changed since the last call, by key. A None value deletes one."""
        changes, self._changes = self._changes, {}
        for key, address in self._addresses.items():
            policy = address.policy
            while policy.changed:
                item = policy.tracked.get(notice_id := policy.changed.pop())
                changes[f"{key}/{notice_id}"] = stored.pack(item, now) if item else None
        return list(changes.items())

    def problems(self) -> list[str]:
        return [
            f"cannot deliver to {address.name}: {problem}"
            for address in self._addresses.values()
            if (problem := address.problem)
        ]

    def status(self) -> list[NotifyStatus]:
        return [address.status(time.monotonic()) for address in self._addresses.values()]

    def close(self) -> None:
        """End the child processes. A try in progress is made again at the next start."""
        now_s = time.monotonic()
        outcomes = self._children.collect(now_s)
        for address in self._addresses.values():
            address.apply_outcomes(outcomes, now_s)
        self._children.close()

    def _restore(
        self, saved: Iterable[tuple[str, bytes]], now: GatewayTime
    ) -> dict[str, list[TrackedNotice]]:
        found: defaultdict[str, list[TrackedNotice]] = defaultdict(list)
        for row_key, packed in saved:
            key, _, notice_id = row_key.partition("/")
            try:
                found[key] += [stored.unpack(notice_id, packed, now)] if notice_id else []
            except ValueError:
                log.error("a stored notification is damaged, and was left out")
                self._changes[row_key] = None
        return dict(found)

    def _set_addresses(
        self, entries: list[Notify], origin: str, before: dict[str, list[TrackedNotice]]
    ) -> None:
        """Make an address for each entry. `before` has what each tracked until now, by its key."""
        self._origin, self._must_reconcile = origin, bool(entries)
        keys, running = stored.address_keys(entries), self._addresses
        orphans = [x for key in before if key not in keys for x in self._remove(key, before[key])]
        self._addresses = {}
        for index, (key, entry) in enumerate(zip(keys, entries, strict=True)):
            address = running.get(key) or self._new_address(key, entry, before, orphans)
            address.name = entry.name(index)
            address.policy.reconfigure(entry)
            address.reset()
            self._addresses[key] = address
        waiting = {item.notice.id for item in orphans if item.occasion != "reminder"}
        if lost := waiting.difference(*(x.policy.tracked for x in self._addresses.values())):
            log.warning("%d incidents go untold, as their notify entry was removed", len(lost))

    def _new_address(
        self,
        key: str,
        entry: Notify,
        before: dict[str, list[TrackedNotice]],
        orphans: list[TrackedNotice],
    ) -> "_Address":
        policy = Policy(entry, self._default_after_s)
        if key in before:
            policy.tracked = {item.notice.id: item for item in before[key]}
        else:
            self._changes[key] = b"{}"
            # A URL that was corrected is a new address. It takes over what waited for the old one.
            for item in orphans:
                if policy.wants(item.notice):
                    policy.track(replace(item, told_s=item.told_s if item.has_ended else None))
        return _Address("", policy)

    def _remove(self, key: str, items: list[TrackedNotice]) -> list[TrackedNotice]:
        """Delete the records of an address that is no longer configured. Returns `items`."""
        unsaved = self._addresses[key].policy.changed if key in self._addresses else set()
        ids = unsaved.union(item.notice.id for item in items)
        self._changes |= dict.fromkeys([key, *(f"{key}/{notice_id}" for notice_id in ids)])
        return items

    def _reconcile(self, now: GatewayTime) -> None:
        """Tell a new address of what is already open, and end notices that `current` lacks."""
        self._must_reconcile = False
        still_open = {notice.id: notice for notice in self._current()}
        for notice in still_open.values():
            self.opened(notice, now)
        tracked = [x for each in self._addresses.values() for x in each.policy.tracked.values()]
        for notice in (item.notice for item in tracked if item.notice.id not in still_open):
            summary = f"{notice.name}: this is no longer followed, and how it ended is not known"
            self.ended(notice.id, summary, now, "retired")


class _Try(Struct, frozen=True):
    """A notification that the child process is sending, as the job of this `number`."""

    number: int
    batch: NoticeBatch
    title: str
    started_s: float
    dropped: int
    """`Policy.dropped` when the text was written, which is as far as the text reports drops."""


class _Address:
    """One `notify` entry at work: its try in progress, the pause after a failure, and its problem.

    It sends one notification at a time, so that an ending never overtakes its opening.
    """

    def __init__(self, name: str, policy: Policy) -> None:
        self.name = name
        self.policy = policy
        self._try: _Try | None = None
        self._backoff = Backoff(FIRST_PAUSE_S, LONGEST_PAUSE_S)
        self._retry_s = -inf
        self._must_check_url = True
        self._url_check: int | None = None
        """The number of the job that asks whether Apprise can use the URL."""
        self._url_problem: str | None = None
        self._failure: str | None = None
        self._refusals = self._partial_tries = self._sent = self._dropped_and_told = 0

    @property
    def due_s(self) -> float:
        return inf if self._try else max(self.policy.due_s, self._retry_s)

    @property
    def problem(self) -> str | None:
        failure = self._failure or self._url_problem
        problems = [failure] if failure else []
        if self.policy.dropped > self._dropped_and_told:
            problems.append(f"over {MAX_TRACKED:,} incidents wait, so the oldest are given up")
        return "; ".join(problems) or None

    def status(self, now_s: float) -> NotifyStatus:
        policy = self.policy
        return NotifyStatus(
            self.name, policy.waiting(now_s), self._sent, policy.dropped, self.problem
        )

    def reset(self) -> None:
        """Forget the last failure and its pause, and check the URL again at the next `send`."""
        self._retry_s, self._must_check_url, self._failure = -inf, True, None
        self._backoff.reset()

    def send(
        self, children: ChildProcesses, origin: str, still_open: Mapping[str, Notice], now_s: float
    ) -> None:
        if self._must_check_url:
            # The URL is checked at once, so that a typo does not wait for the first incident.
            self._must_check_url = False
            self._url_check = children.start(self.policy.entry, None, now_s)
        if batches := self.policy.batches(now_s, still_open):
            # A text that the service refuses must not block those behind it.
            batch, dropped = batches[self._refusals % len(batches)], self.policy.dropped
            text = notification(
                batch, origin, still_open.values(), dropped - self._dropped_and_told
            )
            number = children.start(self.policy.entry, text, now_s)
            self._try = _Try(number, batch, text.title, now_s, dropped)

    def apply_outcomes(self, outcomes: Mapping[int, SendOutcome], now_s: float) -> None:
        """Act on the outcomes of this address's own jobs. `outcomes` has all, by job number."""
        if self._url_check is not None and self._url_check in outcomes:
            self._url_problem = outcomes[self._url_check].why or None
            if self._url_problem is not None:
                log.error("cannot deliver to %s: %s", self.name, self._url_problem)
        if (attempt := self._try) is None:
            return
        if (outcome := outcomes.get(attempt.number)) is None:
            if self._failure is None and now_s - attempt.started_s > SLOW_S:
                self._fail(f"it has not answered in {SLOW_S:g} s")
            return
        self._try = None
        if outcome.result == "sent":
            if self._failure is not None:
                sparingly(logging.INFO, "notify recovered", f"{self.name} works again")
            self._failure, self._url_problem, self._partial_tries = None, None, 0
        else:
            self._fail(outcome.why)
            self._refusals += outcome.result == "refused"
            self._partial_tries += outcome.result == "partly sent"
            if outcome.result != "partly sent" or self._partial_tries < PARTIAL_TRIES:
                self._retry_s = now_s + self._backoff.pause_s()
                return
        self.policy.mark_delivered(attempt.batch, now_s)
        self._sent, self._refusals, self._dropped_and_told = self._sent + 1, 0, attempt.dropped
        self._backoff.reset()
        log.info("notified %s: %s", self.name, attempt.title)

    def _fail(self, why: str) -> None:
        if why != self._failure:
            sparingly(logging.WARNING, "notify failed", f"cannot deliver to {self.name}: {why}")
        self._failure = why
