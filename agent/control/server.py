"""The socket in the state folder through which commands reach a running daemon.

A request is one line of JSON, and so is its reply. File permissions are the only access control.
"""

import contextlib
import os
import socket
from collections.abc import Callable, Iterator
from pathlib import Path

import msgspec
from msgspec import Struct

from agent.control.local_requests import Reply, Request
from agent.control.requests import Refusal
from agent.system.socket_server import Server

SOCKET_NAME = "control.sock"
HUNG = "stare-agent is running but does not answer. See its log: journalctl -u stare-agent"
_MAX_ADDRESS_BYTES = 107


class ControlServer:
    """Serves from its own thread until closed. Raises OSError if it cannot listen.

    The caller holds the state folder's lock, so a socket found there is a dead daemon's.
    """

    def __init__(self, state_dir: Path, carry_out: Callable[[Request], Reply]) -> None:
        """`carry_out` raises TimeoutError if the main loop does not answer."""
        self._carry_out = carry_out
        self._path = state_dir / SOCKET_NAME
        self._path.unlink(missing_ok=True)
        with socket.socket(socket.AF_UNIX) as listener, socket_address(self._path) as address:
            listener.bind(address)
            # Nobody can connect before `listen`, so the socket is never open to others.
            self._path.chmod(0o600)
            listener.listen()
            too_long = _line(Refusal("The request is too long."))
            self._server = Server(listener.dup(), self._answer, too_long)
        self._server.start()

    def close(self) -> None:
        self._server.close()
        with contextlib.suppress(OSError):
            self._path.unlink()

    def _answer(self, received: bytes) -> bytes | None:
        line, ended, _ = received.partition(b"\n")
        if not ended:
            return None
        try:
            request = msgspec.json.decode(line, type=Request)
        except ValueError as error:
            return _line(Refusal(f"The running stare-agent does not take this request: {error}"))
        try:
            return _line(self._carry_out(request))
        except TimeoutError:
            return _line(Refusal(HUNG))


def _line(reply: Struct) -> bytes:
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
