"""Hands notifications to a child process, and collects the outcomes. Only `try_each` blocks.

One child serves all addresses, and is ended as soon as it has nothing to send. A child in which a
job has timed out gets no more jobs, so a second one may run beside it for a while.
"""

import itertools
import socket
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence

import msgspec

from agent.config.credentials import CredentialError, notify_url
from agent.config.notify import Notify
from agent.notify.types import Job, Notification, SendOutcome

POLL_S = 0.1
TIMEOUT_S = 180.0
"""How long a job may take, with the child's start. Apprise's socket timeouts are shorter."""


class ChildProcesses:
    def __init__(self) -> None:
        self._numbers = itertools.count()
        self._children: list[_Child] = []
        self._failed_at_once: list[tuple[int, SendOutcome]] = []

    @property
    def is_busy(self) -> bool:
        return bool(self._children or self._failed_at_once)

    def start(
        self,
        entry: Notify,
        notification: Notification | None,
        now_s: float,
        recipient: int | None = None,
    ) -> int:
        """Start a job. Returns the number under which `collect` gives its outcome."""
        number = next(self._numbers)
        try:
            job = Job(number, notify_url(entry), notification, recipient)
            if not self._children or not self._children[-1].accepts_jobs:
                self._children.append(_Child())
            self._children[-1].add(job, now_s + TIMEOUT_S)
        except CredentialError as error:
            self._failed_at_once.append((number, SendOutcome("failed", str(error))))
        except OSError as error:
            why = f"the process that sends cannot be started ({error.strerror})"
            self._failed_at_once.append((number, SendOutcome("failed", why)))
        return number

    def collect(self, now_s: float) -> dict[int, SendOutcome]:
        outcomes, self._failed_at_once = dict(self._failed_at_once), []
        for child in self._children:
            outcomes.update(child.collect(now_s))
        return outcomes

    def end_idle(self) -> None:
        for child in [child for child in self._children if not child.deadlines_s]:
            self._children.remove(child)
            child.end()

    def close(self) -> None:
        while self._children:
            self._children.pop().end()


def try_each(jobs: Sequence[tuple[Notify, Notification | None]]) -> list[SendOutcome]:
    """Try each job once, all at the same time, and wait for the outcomes."""
    children, outcomes = ChildProcesses(), dict[int, SendOutcome]()
    try:
        numbers = [children.start(*job, time.monotonic()) for job in jobs]
        while len(outcomes) < len(numbers):
            time.sleep(POLL_S)
            outcomes |= children.collect(time.monotonic())
    finally:
        children.close()
    return [outcomes[number] for number in numbers]


class _Child:
    def __init__(self) -> None:
        self.deadlines_s: dict[int, float] = {}
        """The deadline of each job that has no outcome yet, by job number."""
        self.accepts_jobs = True
        self._unsent = self._received = b""
        self._socket, theirs = socket.socketpair()
        self._socket.setblocking(False)
        with theirs:
            # The child's output is discarded, because a traceback could hold a URL.
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", f"{__package__}.child"],
                stdin=theirs.fileno(),
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
            )

    def add(self, job: Job, deadline_s: float) -> None:
        self.deadlines_s[job.number] = deadline_s
        self._unsent += msgspec.json.encode(job) + b"\n"

    def collect(self, now_s: float) -> Iterator[tuple[int, SendOutcome]]:
        is_alive = self._exchange()
        *lines, self._received = self._received.split(b"\n")
        for line in lines:
            number, outcome = msgspec.json.decode(line, type=tuple[int, SendOutcome])
            if self.deadlines_s.pop(number, None) is not None:
                yield number, outcome
        why = f"it gave no answer in {TIMEOUT_S:g} s"
        if not is_alive:
            self.accepts_jobs = False
            why = "the process that sends ended early; check the free memory, and the installation"
        for number, deadline_s in list(self.deadlines_s.items()):
            if now_s >= deadline_s or not is_alive:
                # Only the end of the process frees a thread that hangs.
                self.accepts_jobs = False
                del self.deadlines_s[number]
                yield number, SendOutcome("unsure" if is_alive else "failed", why)

    def end(self) -> None:
        self._socket.close()
        self._process.kill()
        self._process.wait()

    def _exchange(self) -> bool:
        """Read and write what the socket allows without blocking. False if the child has gone."""
        try:
            try:
                while chunk := self._socket.recv(65_536):
                    self._received += chunk
                return False
            except BlockingIOError:
                if self._unsent:
                    self._unsent = self._unsent[self._socket.send(self._unsent) :]
        except OSError as error:
            return isinstance(error, BlockingIOError)
        return True
