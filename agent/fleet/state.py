"""The state file of `fleet --serve`, so that a restart neither loses nor resends a notification."""

import fcntl
import os
from pathlib import Path
from typing import Literal

import msgspec
from msgspec import Struct, field

from agent.fleet.views import KnownIncident
from agent.model.errors import AgentError
from agent.notify.types import Notice
from agent.status.wording import KINDS
from agent.system.log import log

FILE_NAME = "fleet.json"


class Outage(Struct, frozen=True):
    """A gateway, or the broker, that is down."""

    notice: Notice
    since_s: float | None
    """When it went down, in UTC seconds. None if that is not known."""


class _ReleasedIncident(Struct, frozen=True):
    """An open incident as release 0.2.0 stored it. That kept only those which it passed on."""

    notice: Notice
    gateway: str | None = None


class FleetState(Struct, kw_only=True):
    format: Literal[1] = 1
    identity: str = field(default_factory=lambda: os.urandom(6).hex())
    """Part of the client id, under which the broker keeps incidents while the office is away."""
    gateways: list[str] = []
    """The gateways heard that `sites` does not name, so that one which vanishes is missed."""
    outages: dict[str, Outage] = {}
    """The open outages, by gateway. The broker's own is under an empty name."""
    open_incidents: list[KnownIncident] = []
    unknown_incidents: dict[str, int] = {}
    """By gateway, how many further incidents its last status counted, if any."""
    relayed: set[str] = set()
    """The ids of the open incidents that have been passed to the notifier."""
    ended: list[str] = []
    """The ids of the latest incidents to end, which an old status must not open again."""
    self_notifying: list[str] = []
    """The gateways whose latest status says that they notify of every incident themselves."""
    notifier: dict[str, bytes] = {}
    """The notifier's own records, by key."""
    incidents: dict[str, dict[str, _ReleasedIncident]] = {}
    """What release 0.2.0 stored, by site and id. Reading the file moves it to `open_incidents`."""

    def __post_init__(self) -> None:
        for site, of_site in self.incidents.items():
            for key, stored in of_site.items():
                self.open_incidents.append(_upgraded(site, key, stored))
                self.relayed.add(stored.notice.id)
        self.incidents = {}


def _upgraded(site: str, key: str, stored: _ReleasedIncident) -> KnownIncident:
    notice, prefix = stored.notice, f"{site}: "
    device, name = (notice.device or "").removeprefix(f"{site}/"), notice.name.removeprefix(prefix)
    return KnownIncident(
        site=site,
        incident=key,
        gateway=stored.gateway,
        device=device,
        kind=next((kind for kind, what in KINDS.items() if what == notice.what), "anomaly"),
        severity=notice.severity,
        summary=notice.summary.removeprefix(prefix),
        label="" if name == device else name,
        asset=(notice.asset or "").removeprefix(prefix),
        acknowledged=notice.acknowledged,
        muted=notice.muted,
    )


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
        self.state = self._read()

    def save(self) -> None:
        """Write the state. A failure is not raised, but kept in `problem`."""
        draft = self._path.with_suffix(".new")
        try:
            with draft.open("wb") as file:
                file.write(msgspec.json.encode(self.state))
                file.flush()
                os.fsync(file.fileno())
            draft.replace(self._path)
        except OSError as error:
            self.problem = (
                f"cannot write {self._path} ({error.strerror}), so a restart may repeat "
                "notifications; free some space"
            )
        else:
            self.problem = None

    def close(self) -> None:
        self._lock.close()

    def _read(self) -> FleetState:
        try:
            return msgspec.json.decode(self._path.read_bytes(), type=FleetState)
        except FileNotFoundError:
            return FleetState()
        except ValueError as error:
            log.error("%s is damaged (%s); open faults are notified afresh", self._path, error)
            return FleetState()
