"""The daemon's status, gathered from its parts."""

import logging
import time
from collections.abc import Callable, Sequence
from copy import deepcopy
from math import inf

from agent import VERSION
from agent.daemon.intake import Intake
from agent.engine.engine import Engine
from agent.model.events import utc
from agent.model.status import (
    CommandCounts,
    InboxStatus,
    LinkStatus,
    NotifyStatus,
    OutboxStatus,
    Status,
)
from agent.mqtt.link import Link
from agent.storage.store import Store
from agent.system.clock import now
from agent.system.log import log, sparingly
from agent.system.part import Part
from agent.upstream.publisher import Refusals
from agent.upstream.send_queue import SendQueue

CPU_SHARE = 0.05
"""The share of the main thread's time that building the status may take. A status is reused for
long enough to stay within this share, but for a second at most."""
ENGINE_PROBLEMS_S = 120.0
"""The engine's problems cost a whole status to find, so they may be this old in a notification."""


class Health:
    def __init__(
        self,
        engine: Engine,
        store: Store,
        intake: Intake,
        upstream: Link,
        send_queue: SendQueue,
        refusals: Refusals,
    ) -> None:
        self.parts: Sequence[Part] = ()
        self.notify: Callable[[], list[NotifyStatus]] = list
        self.commands: Callable[[], CommandCounts | None] = lambda: None
        self.answers = CommandCounts()
        """The daemon sets these four later, since the parts need Health first."""
        self._engine = engine
        self._store = store
        self._intake = intake
        self._upstream = upstream
        self._send_queue = send_queue
        self._refusals = refusals
        self._started_s = time.monotonic()
        self._faults: dict[str, str] = {}
        self._engine_problems: list[str] = []
        self._status: Status | None = None
        self._stale_s = self._viewed_s = -inf

    def set_fault(self, part: str, text: str | None) -> None:
        """Log a fault, and show it until it is set to None."""
        self.forget_status()
        if text is None:
            self._faults.pop(part, None)
        else:
            self._faults[part] = text
            log.error("%s", text)

    def change_marker(self) -> object:
        """A value that changes when a link or a fault does, and is cheap enough for every turn."""
        local = self._intake.link
        return (
            local.connection is None,
            local.problem,
            self._refusals.problem,
            len(self._problems()),
        )

    def own_problems(self) -> list[str]:
        """What people are to be told of. The local broker's failure is an incident already."""
        if time.monotonic() >= self._viewed_s + ENGINE_PROBLEMS_S:
            self.recent_status()
        site, problem = self._send_queue.site, self._upstream.problem or self._refusals.problem
        upstream = (
            [f"Upstream broker {site.upstream.address}: {problem}"]
            if site.upstream and problem
            else []
        )
        return self._problems() + self._engine_problems + upstream

    def forget_status(self) -> None:
        self._status = None

    def recent_status(self) -> Status:
        """The status, which may be cached and up to a second old."""
        if self._status is None or time.monotonic() >= self._stale_s:
            began_s = time.thread_time()
            self._status = self.status()
            self._stale_s = time.monotonic() + min((time.thread_time() - began_s) / CPU_SHARE, 1)
        return self._status

    def status(self) -> Status:
        view, stamp, intake, upstream = self._engine.view(), now(), self._intake, self._upstream
        site, outbox, refusals = self._send_queue.site, self._send_queue.outbox, self._refusals
        for problem in set(view.problems).difference(self._engine_problems):
            sparingly(logging.WARNING, "engine", problem)
        self._engine_problems, self._viewed_s = view.problems, stamp.mono_s
        upstream_address = (site.upstream or site.local).address
        takes_answers = site.http.url or any(entry.buttons for entry in site.notify)
        return Status(
            site=site.site,
            agent=site.agent,
            version=VERSION,
            timezone=site.timezone,
            time=utc(stamp.utc_s),
            uptime_s=stamp.mono_s - self._started_s,
            local=_link_status(site.local.address, intake.link, intake.link_problem()),
            upstream=_link_status(upstream_address, upstream, upstream.problem or refusals.problem),
            inbox=InboxStatus(intake.backlog, intake.inbox.dropped, intake.redelivery.skipped),
            outbox=OutboxStatus(
                queued=outbox.queued,
                queued_bytes=outbox.queued_bytes,
                delivered=self._send_queue.delivered,
                dropped=outbox.dropped,
                refused=refusals.count,
            ),
            problems=self._problems() + view.problems,
            counts=view.counts,
            incidents=view.incidents,
            devices=view.devices,
            notify=self.notify(),
            commands=self.commands(),
            answers=deepcopy(self.answers) if takes_answers else None,
        )

    def _problems(self) -> list[str]:
        problems = [*self._store.problems(), *self._intake.problems(), *self._faults.values()]
        problems += [problem for part in self.parts for problem in part.problems()]
        if self._send_queue.outbox.is_overflowing:
            problems.append(self._send_queue.outbox.overflow_problem)
        return problems


def _link_status(address: str, link: Link, problem: str | None) -> LinkStatus:
    return LinkStatus(address, link.connection is not None, problem, link.connects)
