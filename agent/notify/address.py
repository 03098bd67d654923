"""One `notify` entry at work: what its URL is, and each recipient's tries, pauses and problem."""

import logging
from collections.abc import Callable, Iterator, Mapping
from math import inf

from msgspec import Struct
from msgspec.structs import replace

from agent.config.calendar import Calendar
from agent.config.notify import Notify
from agent.model.clocks import HOUR_S, GatewayTime
from agent.model.status import NotifyStatus
from agent.notify.digest import DigestPolicy
from agent.notify.policy import MAX_TRACKED, Policy
from agent.notify.processes import ChildProcesses
from agent.notify.stored import StoredAddress
from agent.notify.types import Notice, NoticeBatch, Notification, SendOutcome, Service
from agent.system.clock import Backoff
from agent.system.log import log, sparingly

FIRST_PAUSE_S, LONGEST_PAUSE_S = 2.0, 120.0
"""The pause after a failed try doubles from the first of these to the second."""
FIRST_UNSURE_S, LONGEST_UNSURE_S = 600.0, 8 * HOUR_S
"""A text that may have arrived is tried again at once. After that, its pauses double between these,
so that a person does not get it without end."""
SLOW_S = 15.0
"""A try that takes longer than this shows as a problem in the status."""

Write = Callable[[Notify, NoticeBatch, int], Notification]
"""Words a batch for an entry. The number is how many incidents were given up since the last."""


class _Try(Struct, frozen=True):
    """A notification that the child process is sending, as the job of this `number`."""

    number: int
    batch: NoticeBatch
    title: str
    started_s: float
    dropped: int
    """`Policy.dropped` when the text was written, which is as far as the text reports drops."""


class Recipient:
    """It gets one notification at a time, so that an ending never overtakes its opening."""

    def __init__(self, policy: Policy) -> None:
        self.policy = policy
        self.sent = 0
        self._try: _Try | None = None
        self._backoff = Backoff(FIRST_PAUSE_S, LONGEST_PAUSE_S)
        self._unsure: Backoff | None = None
        self._retry_s = self._asked_s = -inf
        self._failure: str | None = None
        self._dropped_and_told = 0

    @property
    def due_s(self) -> float:
        return inf if self._try else max(self.policy.due_s, self._retry_s, self._asked_s)

    @property
    def problem(self) -> str | None:
        problems = [self._failure] if self._failure else []
        if self.policy.dropped > self._dropped_and_told:
            problems.append(f"over {MAX_TRACKED:,} incidents wait, so the oldest are given up")
        return "; ".join(problems) or None

    def reset(self) -> None:
        """Forget the last failure and its pause, but not a pause that the service asked for."""
        self._retry_s, self._failure, self._unsure = -inf, None, None
        self._backoff.reset()

    def send(
        self,
        children: ChildProcesses,
        place: int,
        write: Write,
        still_open: Mapping[str, Notice],
        now: GatewayTime,
    ) -> None:
        if batches := self.policy.batches(now, still_open):
            entry, dropped = self.policy.entry, self.policy.dropped
            text = write(entry, batches[0], dropped - self._dropped_and_told)
            number = children.start(entry, text, now.mono_s, place)
            self._try = _Try(number, batches[0], text.title, now.mono_s, dropped)

    def apply_outcomes(self, outcomes: Mapping[int, SendOutcome], name: str, now_s: float) -> None:
        if (attempt := self._try) is None:
            return
        if (outcome := outcomes.get(attempt.number)) is None:
            if self._failure is None and now_s - attempt.started_s > SLOW_S:
                self._fail(name, f"it has not answered in {SLOW_S:g} s")
            return
        self._try, self._asked_s = None, now_s + outcome.retry_after_s
        if outcome.result == "sent":
            if self._failure is not None:
                sparingly(logging.INFO, "notify recovered", f"{name} works again")
            self.reset()
            self.policy.mark_delivered(attempt.batch, now_s)
            self.sent, self._dropped_and_told = self.sent + 1, attempt.dropped
            log.info("notified %s: %s", name, attempt.title)
            return
        self._fail(name, outcome.why)
        if outcome.result == "failed":
            self._retry_s = now_s + self._backoff.pause_s()
        elif outcome.result == "refused" or self._unsure is None:
            # A text that the service refuses must not block those behind it.
            self._retry_s = now_s + FIRST_PAUSE_S
            self.policy.postpone(attempt.batch, now_s + self._backoff.pause_s())
        else:
            self.policy.postpone(attempt.batch, now_s + self._unsure.pause_s())
        if outcome.result == "unsure":
            self._unsure = self._unsure or Backoff(FIRST_UNSURE_S, LONGEST_UNSURE_S)

    def _fail(self, name: str, why: str) -> None:
        if why != self._failure:
            sparingly(logging.WARNING, "notify failed", f"cannot deliver to {name}: {why}")
        self._failure = why


class Address:
    """Nothing is sent before the child process has said how many recipients the URL has."""

    def __init__(
        self, entry: Notify, calendar: Calendar, default_after_s: float, stored: StoredAddress
    ) -> None:
        self.name, self.entry = "", entry
        self.service: Service | None = None
        self.recipients: list[Recipient] = []
        self.tap = stored.tap
        self._calendar, self._default_after_s = calendar, default_after_s
        self._backoff = Backoff(FIRST_PAUSE_S, LONGEST_PAUSE_S)
        self._check: int | None = None
        """The number of the job that asks whether Apprise can use the URL."""
        self._check_s = -inf
        self._url_problem: str | None = None
        self.add_recipient(stored)

    @property
    def policies(self) -> Iterator[Policy]:
        return (recipient.policy for recipient in self.recipients)

    @property
    def due_s(self) -> float:
        due_s = min(recipient.due_s for recipient in self.recipients)
        if self.service is not None:
            return due_s
        if self._check is not None:
            return inf
        # A URL is checked at once, so that a typo does not wait for the first incident.
        is_needed = self.entry.digest or self.entry.buttons or self.recipients[0].policy.tracked
        return self._check_s if is_needed or not self._url_problem else inf

    @property
    def problem(self) -> str | None:
        failing = (
            f"{self._which(n)}{x.problem}" for n, x in enumerate(self.recipients) if x.problem
        )
        return "; ".join(filter(None, [self._url_problem, next(failing, None)])) or None

    def status(self, now_s: float) -> NotifyStatus:
        """A notification counts as sent when every recipient has it."""
        return NotifyStatus(
            self.name,
            max(policy.waiting(now_s) for policy in self.policies),
            min(recipient.sent for recipient in self.recipients),
            max(policy.dropped for policy in self.policies),
            self.problem,
        )

    def stored(self, policy: Policy) -> StoredAddress:
        digested_s = policy.digested_s if isinstance(policy, DigestPolicy) else None
        return StoredAddress(digested_s, self.tap)

    def add_recipient(self, stored: StoredAddress) -> Policy:
        entry, calendar = self.entry, self._calendar
        policy = Policy(entry, calendar, self._default_after_s)
        if entry.digest is not None:
            policy = DigestPolicy(entry, calendar, stored.digested)
        self.recipients.append(Recipient(policy))
        return policy

    def reconfigure(self, name: str, entry: Notify, calendar: Calendar) -> None:
        self.name, self.entry, self._calendar, self._check_s = name, entry, calendar, -inf
        for recipient in self.recipients:
            recipient.policy.reconfigure(entry, calendar)
            recipient.reset()

    def send(
        self,
        children: ChildProcesses,
        write: Write,
        still_open: Mapping[str, Notice],
        now: GatewayTime,
    ) -> None:
        if self.service is None:
            self._check = children.start(self.entry, None, now.mono_s)
            return
        for place, recipient in enumerate(self.recipients):
            if recipient.due_s <= now.mono_s:
                recipient.send(children, place, write, still_open, now)

    def apply_outcomes(self, outcomes: Mapping[int, SendOutcome], now_s: float) -> None:
        """Act on the outcomes of this address's own jobs. `outcomes` has all, by job number."""
        if self._check is not None and (checked := outcomes.get(self._check)):
            self._check, self._check_s = None, now_s + self._backoff.pause_s()
            if checked.result == "sent":
                self._take_service(checked.service)
            elif checked.why != self._url_problem:
                log.error("cannot deliver to %s: %s", self.name, checked.why)
            self._url_problem = checked.why or None
        for place, recipient in enumerate(self.recipients):
            name = f"{self.name}, {self._which(place)}".rstrip(":, ")
            recipient.apply_outcomes(outcomes, name, now_s)

    def _take_service(self, service: Service) -> None:
        """Each further recipient begins where the first stands."""
        self.service, first = service, self.recipients[0].policy
        first.is_pager = service.is_pager
        while len(self.recipients) < service.recipients:
            policy = self.add_recipient(self.stored(first))
            policy.tracked = {key: replace(item) for key, item in first.tracked.items()}
            policy.changed = {"", *policy.tracked}
        del self.recipients[service.recipients :]

    def _which(self, place: int) -> str:
        total = len(self.recipients)
        return f"recipient {place + 1} of {total} in alphabetical order: " if total > 1 else ""
