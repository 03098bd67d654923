"""Lets any thread, or a signal, end another thread's wait."""

import select
import socket
from contextlib import suppress


class Waker:
    def __init__(self) -> None:
        self._reader, self.writer = socket.socketpair()
        self._reader.setblocking(False)
        self.writer.setblocking(False)

    def wake(self) -> None:
        with suppress(BlockingIOError):
            self.writer.send(b"!")

    def wait(self, timeout_s: float, read: int | None = None, write: int | None = None) -> bool:
        """Wait for a wake, or for a descriptor to be ready. Returns whether `read` is ready."""
        readers = [self._reader.fileno()] + ([] if read is None else [read])
        ready, _, _ = select.select(
            readers, [] if write is None else [write], [], max(timeout_s, 0)
        )
        if readers[0] in ready:
            self._reader.recv(4096)
        return read in ready
