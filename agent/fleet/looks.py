"""A *look* at a gateway: its whole status and its latest history, asked for by remote command.

A gateway is asked only because someone opened its page. Memory: MAX_GATEWAYS pairs of looks.
"""

import logging
import threading
import time
from contextlib import closing
from dataclasses import dataclass, field
from math import inf

from msgspec import Struct

from agent.config.office import Office
from agent.control.remote.client import RemoteClient
from agent.control.requests import HistoryReply, ListHistory, ShowStatus, StatusReply
from agent.model.errors import AgentError
from agent.model.status import Status
from agent.system.log import sparingly

MAX_GATEWAYS = 8
"""The most gateways that are being asked at once, and whose last looks are kept."""
HISTORY_DAYS = 30
WAIT_S = 4.0
"""How long a page waits for a gateway. A later answer is kept for the next visit."""
FAILURE_S = 60.0
"""A gateway that gave no answer is not asked again for this long."""
OLDEST_S = 300.0
"""While a gateway is asked again, its earlier look is shown if it is no older than this."""


class Look(Struct, frozen=True, kw_only=True):
    taken_s: float = -inf
    """When the answer came, or was given up, on the monotonic clock."""
    status: Status | None = None
    history: HistoryReply | None = None
    problem: str = ""
    """Why the status or the history is missing."""

    @property
    def age_s(self) -> float:
        return time.monotonic() - self.taken_s


@dataclass
class _Slot:
    look: Look = field(default_factory=Look)
    asked_s: float = -inf
    thread: threading.Thread | None = None

    @property
    def is_asking(self) -> bool:
        return self.thread is not None and self.thread.is_alive()


class Looks:
    """Any thread may use it."""

    def __init__(self, office: Office) -> None:
        self._office = office
        self._slots: dict[str, _Slot] = {}
        self._lock = threading.Lock()
        self._refused = 0

    def latest(self, name: str, fresh_s: float) -> Look:
        """The gateway's latest look. It is asked again if that is older than `fresh_s`."""
        with self._lock:
            if (slot := self._slot(name)) is None:
                self._refused += 1
                text = f"{MAX_GATEWAYS} other gateways are being asked. Try again in a moment."
                sparingly(logging.WARNING, "looks", f"{self._refused} pages refused: {text}")
                return Look(problem=text)
            is_old = slot.look.age_s > (FAILURE_S if slot.look.problem else fresh_s)
            if is_old and not slot.is_asking:
                slot.asked_s = time.monotonic()
                slot.thread = threading.Thread(target=self._ask, args=[name, slot], daemon=True)
                slot.thread.start()
        if slot.thread is not None:
            slot.thread.join(max(slot.asked_s + WAIT_S - time.monotonic(), 0))
        if (look := slot.look).age_s <= OLDEST_S:
            return look
        return Look(problem="It is being asked, and has not answered yet. Reload in a moment.")

    def _slot(self, name: str) -> _Slot | None:
        """The gateway's slot, which may take the place of an idle one. None if all are busy."""
        if name not in self._slots and len(self._slots) >= MAX_GATEWAYS:
            idle = [key for key, slot in self._slots.items() if not slot.is_asking]
            if not idle:
                return None
            del self._slots[min(idle, key=lambda key: self._slots[key].asked_s)]
        return self._slots.setdefault(name, _Slot())

    def _ask(self, name: str, slot: _Slot) -> None:
        status, history, problem = None, None, ""
        try:
            with closing(RemoteClient(self._office, name)) as client:
                status = client.ask(ShowStatus(), StatusReply).status
                history = client.ask(ListHistory(since=f"{HISTORY_DAYS}d"), HistoryReply)
        except AgentError as error:
            problem = " ".join(str(error).splitlines())
        slot.look = Look(taken_s=time.monotonic(), status=status, history=history, problem=problem)
