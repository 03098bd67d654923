"""The one file of `fleet --serve`, so that a restart neither repeats nor loses a notification."""

import fcntl
import os
from pathlib import Path
from typing import Literal

import msgspec
from msgspec import Struct, field

from agent.model.errors import AgentError
from agent.notify.types import Notice
from agent.system.log import log

FILE_NAME = "fleet.json"


class Outage(Struct, frozen=True):
    notice: Notice
    since_s: float | None
    """UTC seconds. None if it was already so when we first looked."""


class Relayed(Struct, frozen=True):
    notice: Notice
    gateway: str | None = None
    """The one whose status lists it. An incident message names only the site, not the agent."""


class FleetState(Struct, kw_only=True):
    format: Literal[1] = 1
    identity: str = field(default_factory=lambda: os.urandom(6).hex())
    """Part of the client id, under which the broker keeps incidents while we are away."""
    gateways: list[str] = []
    """Every gateway that has been heard, so that one which vanishes is missed."""
    outages: dict[str, Outage] = {}
    """By gateway. The broker's own is under an empty name."""
    incidents: dict[str, dict[str, Relayed]] = {}
    """The open ones, by site and by incident."""
    ended: list[str] = []
    """The latest incidents that have ended, which an old status must not open again."""
    self_notifying: list[str] = []
    """The gateways whose latest status says that they notify of every incident themselves."""
    notifier: dict[str, bytes] = {}


class StateFile:
    """Holds the folder's lock until it is closed. Raises AgentError or OSError at the start."""

    def __init__(self, folder: Path) -> None:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._path = folder / FILE_NAME
        self._lock = (folder / "fleet.lock").open("wb")
        try:
            fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            self._lock.close()
            raise AgentError(
                f"Another `fleet --serve` runs on {folder}. Stop it, or set another state_dir."
            ) from None
        self.problem: str | None = None
        self._saved = b""
        self.state = self._read()

    def save(self) -> None:
        """Writes only if something changed. A failure is kept in `problem`."""
        if (packed := msgspec.json.encode(self.state)) == self._saved:
            return
        draft = self._path.with_suffix(".new")
        try:
            with draft.open("wb") as file:
                file.write(packed)
                file.flush()
                os.fsync(file.fileno())
            draft.replace(self._path)
        except OSError as error:
            self.problem = (
                f"cannot write {self._path} ({error.strerror}), so a restart may repeat "
                "notifications; free some space"
            )
        else:
            self._saved, self.problem = packed, None

    def close(self) -> None:
        self._lock.close()

    def _read(self) -> FleetState:
        try:
            self._saved = self._path.read_bytes()
            return msgspec.json.decode(self._saved, type=FleetState)
        except FileNotFoundError:
            return FleetState()
        except ValueError as error:
            log.error("%s is damaged (%s); open faults are notified afresh", self._path, error)
            return FleetState()
