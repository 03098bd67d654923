"""Reads the taps on ntfy's buttons, from the topic to which the buttons post.

The gateway only subscribes, so it needs no open port. ntfy keeps a topic's messages for some hours,
and sends those after the last that was read. Memory: MAX_WAITING taps.
"""

import os
import queue
import ssl
import threading
from collections.abc import Callable
from http.client import HTTPException
from typing import NamedTuple
from urllib.error import HTTPError
from urllib.parse import urlencode
from urllib.request import Request, urlopen

import msgspec
from msgspec import Struct

from agent.notify.types import AnswerTopic
from agent.system.clock import Backoff

MAX_WAITING = 100
MAX_LINE_BYTES = 16_384
SILENT_S = 120.0
"""ntfy sends a keepalive every 45 seconds, so a link that is silent for this long is dead."""
FIRST_PAUSE_S, LONGEST_PAUSE_S = 2.0, 120.0


class Place(NamedTuple):
    """A message in the topic, by the server's time and its id."""

    time_s: int
    id: str


class _Event(Struct):
    event: str
    id: str = ""
    time: int = 0
    message: str = ""


class TapReader:
    """It reads on a thread of its own until it is closed."""

    def __init__(self, topic: AnswerTopic, after: Place | None, wake: Callable[[], None]) -> None:
        self.topic = topic
        self.problem: str | None = None
        self._after, self._wake = after, wake
        self._waiting: queue.Queue[tuple[Place, str]] = queue.Queue(MAX_WAITING)
        self._closed = threading.Event()
        threading.Thread(target=self._run, name="ntfy", daemon=True).start()

    def pop(self) -> list[tuple[Place, str]]:
        """The messages that have come, each with its text."""
        return [self._waiting.get() for _ in range(self._waiting.qsize())]

    def close(self) -> None:
        """The thread ends at its next message or keepalive."""
        self._closed.set()
        self.pop()

    def _run(self) -> None:
        backoff = Backoff(FIRST_PAUSE_S, LONGEST_PAUSE_S)
        while not self._closed.is_set():
            try:
                self._read(backoff)
            except HTTPError as error:
                fix = "; let the URL's login read the topic whose name ends in -answers"
                self.problem = f"it answers HTTP {error.code}" + fix * (error.code in (401, 403))
            except (OSError, HTTPException, ValueError):
                # The error's own text may hold the topic, which is a secret.
                self.problem = "the server cannot be reached, or is no ntfy"
            self._closed.wait(backoff.pause_s())

    def _read(self, backoff: Backoff) -> None:
        after = self._after or Place(0, "all")
        request = Request(f"{self.topic.url}/json?{urlencode({'since': after.id})}")
        if self.topic.authorization:
            request.add_unredirected_header("Authorization", self.topic.authorization)
        context = _tls(self.topic.verify) if request.type == "https" else None
        with urlopen(request, timeout=SILENT_S, context=context) as stream:
            while (line := stream.readline(MAX_LINE_BYTES)) and not self._closed.is_set():
                if not (line.startswith(b"{") and line.endswith(b"\n")):
                    # This is a part of a message that is too long to be a tap.
                    continue
                event, self.problem = msgspec.json.decode(line, type=_Event), None
                if event.event == "keepalive":
                    backoff.reset()
                # If ntfy no longer has the message that was last read, it sends all that it has.
                elif event.event == "message" and event.time >= after.time_s:
                    self._after = Place(event.time, event.id)
                    self._waiting.put((self._after, event.message))
                    self._wake()


def _tls(verify: bool) -> ssl.SSLContext:
    """It trusts what Apprise does when that sends to the same server."""
    context = ssl.create_default_context(cafile=os.environ.get("REQUESTS_CA_BUNDLE"))
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    if not verify:
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    return context
