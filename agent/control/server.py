"""The socket in the state folder through which commands reach a running daemon.

A request is one line of JSON. So is its reply: the status afterwards, or a refusal's text.
File permissions are the only access control.
"""

import contextlib
import os
import socket
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Protocol

import msgspec
from msgspec import Meta, Struct

from agent.model.errors import AgentError
from agent.model.status import Status
from agent.system.socket_server import Server

SOCKET_NAME = "control.sock"
MAX_MUTE_S = 365 * 86_400
HUNG = "stare-agent is running but does not answer. See its log: journalctl -u stare-agent"
_MAX_ADDRESS_BYTES = 107


class Show(Struct, tag=True):
    pass


class Mute(Struct, tag=True):
    device: str
    duration_s: Annotated[float, Meta(ge=0, le=MAX_MUTE_S)]


class Relearn(Struct, tag=True):
    device: str


Request = Show | Mute | Relearn


class _Daemon(Protocol):
    def status(self) -> Status: ...
    def mute(self, device: str, duration_s: float) -> None: ...
    def relearn(self, device: str) -> None: ...


class ControlServer:
    """Serves from its own thread until closed. Raises OSError if it cannot listen.

    The caller holds the state folder's lock, so a socket found there is a dead daemon's.
    """

    def __init__(self, state_dir: Path, queries: _Daemon) -> None:
        self._queries = queries
        self._path = state_dir / SOCKET_NAME
        self._path.unlink(missing_ok=True)
        with socket.socket(socket.AF_UNIX) as listener, socket_address(self._path) as address:
            listener.bind(address)
            # Nobody can connect before `listen`, so the socket is never open to others.
            self._path.chmod(0o600)
            listener.listen()
            self._server = Server(listener.dup(), b"\n", self._answer, b'"Too long."\n')

    def close(self) -> None:
        self._server.close()
        with contextlib.suppress(OSError):
            self._path.unlink()

    def _answer(self, line: bytes) -> bytes:
        reply: Status | str
        try:
            match msgspec.json.decode(line, type=Request):
                case Mute(device, duration_s):
                    self._queries.mute(device, duration_s)
                case Relearn(device):
                    self._queries.relearn(device)
            reply = self._queries.status()
        except TimeoutError:
            reply = HUNG
        except (AgentError, ValueError) as error:
            reply = str(error)
        return msgspec.json.encode(reply) + b"\n"


@contextlib.contextmanager
def socket_address(path: Path) -> Iterator[str]:
    """A name for the socket that is short enough to be an address, however deep its folder is."""
    if len(os.fsencode(path)) <= _MAX_ADDRESS_BYTES:
        yield str(path)
        return
    folder = os.open(path.parent, os.O_RDONLY | os.O_DIRECTORY)
    try:
        yield f"/proc/self/fd/{folder}/{path.name}"
    finally:
        os.close(folder)
