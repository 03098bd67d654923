"""One `notify` entry at work: its try in progress, the pause after a failure, and its problem."""

import logging
from collections.abc import Mapping
from math import inf

from msgspec import Struct

from agent.model.status import NotifyStatus
from agent.notify.failures import SendOutcome
from agent.notify.policy import MAX_FOLLOWED, Policy
from agent.notify.sender import Sender
from agent.notify.types import Notice, NoticeBatch
from agent.notify.wording import notification
from agent.system.clock import Backoff
from agent.system.log import log, sparingly

FIRST_PAUSE_S, LONGEST_PAUSE_S = 2.0, 120.0
SLOW_S = 15.0
"""A try that takes longer shows in the status."""
PARTIAL_TRIES = 3
"""After these, one bad recipient no longer makes the others get the same notification again."""


class _Try(Struct, frozen=True):
    number: int
    batch: NoticeBatch
    title: str
    started_s: float
    dropped: int
    """The policy's count when the text was written."""


class Address:
    """It sends one notification at a time, so that an ending never overtakes its opening."""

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
            problems.append(f"over {MAX_FOLLOWED:,} incidents wait, so the oldest are given up")
        return "; ".join(problems) or None

    def status(self, now_s: float) -> NotifyStatus:
        policy = self.policy
        return NotifyStatus(
            self.name, policy.waiting(now_s), self._sent, policy.dropped, self.problem
        )

    def start_afresh(self) -> None:
        self._retry_s, self._must_check_url, self._failure = -inf, True, None
        self._backoff.reset()

    def send(
        self, sender: Sender, origin: str, still_open: Mapping[str, Notice], now_s: float
    ) -> None:
        if self._must_check_url:
            # So that a mistyped URL shows now, and not at the first incident.
            self._must_check_url = False
            self._url_check = sender.start(self.policy.entry, None, now_s)
        if batches := self.policy.batches(now_s, still_open):
            # A text that the service refuses must not block those behind it.
            batch, dropped = batches[self._refusals % len(batches)], self.policy.dropped
            text = notification(
                batch, origin, still_open.values(), dropped - self._dropped_and_told
            )
            number = sender.start(self.policy.entry, text, now_s)
            self._try = _Try(number, batch, text.title, now_s, dropped)

    def take(self, outcomes: Mapping[int, SendOutcome], now_s: float) -> None:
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
        self.policy.delivered(attempt.batch, now_s)
        self._sent, self._refusals, self._dropped_and_told = self._sent + 1, 0, attempt.dropped
        self._backoff.reset()
        log.info("notified %s: %s", self.name, attempt.title)

    def _fail(self, why: str) -> None:
        if why != self._failure:
            sparingly(logging.WARNING, "notify failed", f"cannot deliver to {self.name}: {why}")
        self._failure = why
