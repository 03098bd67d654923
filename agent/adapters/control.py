"""Both ends of the socket in the state folder, through which commands reach a running daemon.

A request is one line of JSON, and so is its reply. File permissions are the only access control.
"""

import contextlib
import os
import socket
from collections.abc import Iterator
from pathlib import Path

import msgspec
from msgspec import Struct

from agent.adapters.desk import Desk
from agent.adapters.server import Server
from agent.model.errors import AgentError
from agent.model.status import Status

SOCKET_NAME = "control.sock"
_MAX_ADDRESS_BYTES = 103  # Linux has room for 108 with the closing NUL, and macOS for 104
_TIMEOUT_S = 20
_HUNG = "stare-agent is running but does not answer. See its log: journalctl -u stare-agent"


class Show(Struct, tag=True):
    pass


class Mute(Struct, tag=True):
    device: str
    duration_s: float


class Relearn(Struct, tag=True):
    device: str


Request = Show | Mute | Relearn


class NotRunningError(AgentError):
    pass


class ControlServer:
    """Serves from its own thread until closed. Raises OSError if it cannot listen.

    The caller holds the state folder's lock, so a socket found there is a dead daemon's.
    """

    def __init__(self, state_dir: Path, desk: Desk) -> None:
        self._desk = desk
        self._path = state_dir / SOCKET_NAME
        self._path.unlink(missing_ok=True)
        with socket.socket(socket.AF_UNIX) as listener, _address(self._path) as address:
            listener.bind(address)
            # Nobody can connect before `listen`, so the socket is never open to others.
            self._path.chmod(0o600)
            listener.listen()
            self._server = Server(listener.dup(), b"\n", self._answer)

    def close(self) -> None:
        self._server.close()
        with contextlib.suppress(OSError):
            self._path.unlink()

    def _answer(self, line: bytes) -> bytes:
        reply: Status | str
        try:
            match msgspec.json.decode(line, type=Request):
                case Mute(device, duration_s):
                    self._desk.mute(device, duration_s)
                case Relearn(device):
                    self._desk.relearn(device)
            reply = self._desk.status()
        except TimeoutError:
            reply = _HUNG
        except (AgentError, ValueError) as error:
            reply = str(error)
        return msgspec.json.encode(reply) + b"\n"


def ask(state_dir: Path, request: Request) -> Status:
    """Have the daemon carry out a request, and give its status. Raises AgentError."""
    try:
        with socket.socket(socket.AF_UNIX) as link, _address(state_dir / SOCKET_NAME) as address:
            link.settimeout(_TIMEOUT_S)
            link.connect(address)
            link.sendall(msgspec.json.encode(request) + b"\n")
            with link.makefile("rb") as stream:
                line = stream.readline()
    except (FileNotFoundError, NotADirectoryError, ConnectionRefusedError):
        raise NotRunningError(
            f"stare-agent is not running: nothing listens in {state_dir}.\n"
            "Start it with `sudo systemctl start stare-agent`, or with `stare-agent run`."
        ) from None
    except PermissionError:
        raise AgentError(f"{state_dir} belongs to the service. Run this with sudo.") from None
    except (TimeoutError, BlockingIOError):
        raise AgentError(_HUNG) from None
    except ConnectionError:
        line = b""
    if not line.endswith(b"\n"):
        raise AgentError("stare-agent hung up before it had answered. Try again.")
    try:
        reply: Status | str = msgspec.json.decode(line, type=Status | str)
    except msgspec.DecodeError:
        raise AgentError("The running stare-agent is another version. Restart it.") from None
    if isinstance(reply, str):
        raise AgentError(reply)
    return reply


@contextlib.contextmanager
def _address(path: Path) -> Iterator[str]:
    """A name for the socket that is short enough to be an address, however deep its folder is."""
    if len(os.fsencode(path)) <= _MAX_ADDRESS_BYTES:
        yield str(path)
        return
    folder = os.open(path.parent, os.O_RDONLY | os.O_DIRECTORY)
    try:
        yield f"/proc/self/fd/{folder}/{path.name}"
    finally:
        os.close(folder)
