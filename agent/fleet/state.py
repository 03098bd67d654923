"""The state file of `fleet --serve`, so that a restart neither loses nor resends a notification."""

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
    """A gateway, or the broker, that is down."""

    notice: Notice
    since_s: float | None
    """When it went down, in UTC seconds. None if that is not known."""


class Relayed(Struct, frozen=True):
    """A gateway's open incident, for which the office has opened a notice."""

    notice: Notice
    gateway: str | None = None
    """The gateway whose status lists the incident. It is None until a status tells, because an
    incident message names only the site, not the agent."""


class FleetState(Struct, kw_only=True):
    format: Literal[1] = 1
    identity: str = field(default_factory=lambda: os.urandom(6).hex())
    """Part of the client id, under which the broker keeps incidents while the office is away."""
    gateways: list[str] = []
    """The gateways heard that `sites` does not name, so that one which vanishes is missed."""
    outages: dict[str, Outage] = {}
    """The open outages, by gateway. The broker's own is under an empty name."""
    incidents: dict[str, dict[str, Relayed]] = {}
    """The open incidents, by site and by the incident's id."""
    ended: list[str] = []
    """The notice ids of the latest incidents to end, which an old status must not open again."""
    self_notifying: list[str] = []
    """The gateways whose latest status says that they notify of every incident themselves."""
    notifier: dict[str, bytes] = {}
    """The notifier's own records, by key."""


class StateFile:
    """Reads and saves a FleetState, and holds the folder's lock until it is closed.

    Creating one raises AgentError if another process has the lock, or OSError.
    """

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
        """Write the state if it has changed. A failure is not raised, but kept in `problem`."""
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
