"""A running daemon, as a command sees it through the control socket."""

import os
import socket
import unicodedata
from difflib import get_close_matches
from pathlib import Path

import msgspec

from agent.control.server import HUNG, SOCKET_NAME, Request, Show, socket_address
from agent.model.errors import AgentError, ConfigError
from agent.model.status import Status
from agent.site_file import SERVICE_SITE_FILE, SERVICE_STATE_DIR, load_site, state_dir

TIMEOUT_S = 20.0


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
            self._folder, self._may_mean_service = SERVICE_STATE_DIR, False
        else:
            self._folder = state_dir(site)
            # The same site file means one folder to the service and another to an ordinary user.
            self._may_mean_service = site.state_dir is None and self._folder != SERVICE_STATE_DIR

    def ask(self, request: Request) -> Status:
        """Have the daemon carry out a request, and give its status afterwards."""
        line = self._exchange(msgspec.json.encode(request) + b"\n")
        if not line.endswith(b"\n"):
            raise AgentError("stare-agent hung up before it had answered. Try again.")
        try:
            reply: Status | str = msgspec.json.decode(line, type=Status | str)
        except msgspec.DecodeError:
            raise AgentError("The running stare-agent is another version. Restart it.") from None
        if isinstance(reply, str):
            raise AgentError(reply)
        return reply

    def find(self, typed: str) -> str:
        """The device's name as the daemon spells it: a keyboard may compose ü in another way."""
        names = [device.device for device in self.ask(Show()).devices]
        if typed in names:
            return typed
        for name in names:
            if unicodedata.normalize("NFC", name) == unicodedata.normalize("NFC", typed):
                return name
        folded = {name.casefold(): name for name in names}
        guesses = get_close_matches(typed.casefold(), folded, n=1)
        fix = f"Did you mean {folded[guesses[0]]!r}?" if guesses else "`status` lists the devices."
        raise AgentError(f"No device is called {typed!r}. {fix}")

    def _exchange(self, request: bytes) -> bytes:
        path = self._folder / SOCKET_NAME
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
            raise AgentError(f"{self._folder} is another user's. Run this with sudo.") from None
        except (TimeoutError, BlockingIOError):
            raise AgentError(HUNG) from None
        except ConnectionError:
            return b""

    def _not_running(self) -> str:
        if self._may_mean_service and os.path.lexists(SERVICE_STATE_DIR):
            return (
                f"stare-agent is not running as this user: nothing listens in {self._folder}.\n"
                "To reach the service, run this with sudo."
            )
        return (
            f"stare-agent is not running: nothing listens in {self._folder}.\n"
            "Start it with `sudo systemctl start stare-agent`, or with `stare-agent run`."
        )
