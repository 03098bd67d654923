"""A running daemon, as a command sees it through the control socket."""

import os
import socket
from pathlib import Path
from typing import TypeVar

import msgspec

from agent.control.local_requests import Reply, Request
from agent.control.requests import OTHER_VERSION, expected_reply
from agent.control.server import HUNG, SOCKET_NAME, socket_address
from agent.model.errors import AgentError, ConfigError
from agent.site_file import SERVICE_SITE_FILE, SERVICE_STATE_DIR, load_site, state_dir

TIMEOUT_S = 20.0

_Reply = TypeVar("_Reply")


class DaemonClient:
    """The daemon that runs on a site file. Every method raises AgentError."""

    def __init__(self, site_file: Path) -> None:
        try:
            site = load_site(site_file)
        except ConfigError:
            # After a refused reload the service runs on its old file, and must stay within reach.
            if site_file != SERVICE_SITE_FILE or not os.path.lexists(
                SERVICE_STATE_DIR / SOCKET_NAME
            ):
                raise
            self.folder, self._may_mean_service = SERVICE_STATE_DIR, False
        else:
            self.folder = state_dir(site)
            # The same site file means one folder to the service and another to an ordinary user.
            self._may_mean_service = site.state_dir is None and self.folder != SERVICE_STATE_DIR

    def ask(self, request: Request, expected: type[_Reply]) -> _Reply:
        line = self._exchange(msgspec.json.encode(request) + b"\n")
        if not line.endswith(b"\n"):
            raise AgentError("stare-agent hung up before it had answered. Try again.")
        try:
            return expected_reply(msgspec.json.decode(line, type=Reply), expected)
        except msgspec.DecodeError:
            raise AgentError(OTHER_VERSION) from None

    def close(self) -> None:
        """There is nothing to close: each request has a connection of its own."""

    def _exchange(self, request: bytes) -> bytes:
        path = self.folder / SOCKET_NAME
        try:
            with socket.socket(socket.AF_UNIX) as link, socket_address(path) as address:
                link.settimeout(TIMEOUT_S)
                link.connect(address)
                link.sendall(request)
                with link.makefile("rb") as stream:
                    return stream.readline()
        except (FileNotFoundError, NotADirectoryError, ConnectionRefusedError):
            raise AgentError(self._not_running()) from None
        except PermissionError:
            raise AgentError(f"{self.folder} is another user's. Run this with sudo.") from None
        except (TimeoutError, BlockingIOError):
            raise AgentError(HUNG) from None
        except ConnectionError:
            return b""

    def _not_running(self) -> str:
        if self._may_mean_service and os.path.lexists(SERVICE_STATE_DIR):
            return (
                f"stare-agent is not running as this user: nothing listens in {self.folder}.\n"
                "To reach the service, run this with sudo."
            )
        return (
            f"stare-agent is not running: nothing listens in {self.folder}.\n"
            "Start it with `sudo systemctl start stare-agent`, or with `stare-agent run`."
        )
