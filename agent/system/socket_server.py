"""A socket server that no client can stall or bloat: one thread, one request a connection.

It holds at most MAX_CLIENTS requests of MAX_REQUEST_BYTES, and MAX_UNSENT_BYTES of replies besides
the newest. Past either bound the oldest client goes, so idle ones cannot lock a new one out.
"""

import contextlib
import logging
import selectors
import socket
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass

from agent.system.log import sparingly, type_and_place

MAX_CLIENTS = 32
MAX_REQUEST_BYTES = 16_384
MAX_UNSENT_BYTES = 2_000_000
TIMEOUT_S = 30.0
"""The time allowed for a whole exchange, so that a client gains nothing by sending slowly."""
LATE_REPLY_S = 60.0
"""A reply that another thread makes may take this much longer."""

CORE_SHARE = 0.2
"""Answering takes the interpreter lock from detection, so it gets this much of a core at most."""
BURST_S = 2.0
"""The CPU time that a quiet server may spend at once."""


@dataclass
class _Client:
    deadline_s: float
    request: bytes = b""
    unsent: memoryview | None = None
    awaited: Future[bytes] | None = None


class Server:
    def __init__(
        self,
        listener: socket.socket,
        answer: Callable[[bytes], bytes | Future[bytes] | None],
        too_long: bytes,
    ) -> None:
        """`listener` is a listening socket. `answer` is given all that a client has sent so far.

        It returns None until that is a whole request, and a Future for a reply that takes long.
        `too_long` is the reply to a request that has not ended within MAX_REQUEST_BYTES.
        """
        self.dropped = 0
        """How many clients were cut off: for being slow, for a long request, or to make room."""
        self._listener = listener
        self._answer = answer
        self._too_long = too_long
        self._clients: dict[socket.socket, _Client] = {}
        self._closing = threading.Event()
        self._wake_reader, self._wake_writer = socket.socketpair()
        self._selector = selectors.DefaultSelector()
        listener.setblocking(False)
        self._selector.register(listener, selectors.EVENT_READ)
        self._selector.register(self._wake_reader, selectors.EVENT_READ)
        self._thread = threading.Thread(target=self._serve, name="server", daemon=True)

    def start(self) -> None:
        """Begin to answer. Clients may already wait, so all that `answer` uses must be in place."""
        self._thread.start()

    def close(self) -> None:
        self._closing.set()
        self._wake_writer.close()
        # The thread may be waiting for an answer from the caller, so it is not waited for long.
        self._thread.join(0.5)
        self._listener.close()

    def _serve(self) -> None:
        idle_until_s = 0.0
        while not self._closing.is_set():
            started_cpu_s = time.thread_time()
            self._turn()
            now_s = time.monotonic()
            idle_until_s = max(idle_until_s, now_s - BURST_S / CORE_SHARE)
            idle_until_s += (time.thread_time() - started_cpu_s) / CORE_SHARE
            self._closing.wait(idle_until_s - now_s)
        self._selector.close()
        for connection in (*self._clients, self._wake_reader):
            connection.close()

    def _turn(self) -> None:
        due_s = min((client.deadline_s for client in self._clients.values()), default=None)
        events = self._selector.select(due_s and due_s - time.monotonic())
        ready = {key.fileobj for key, _ in events}
        # One client a turn, oldest first, so that CORE_SHARE is enforced after each.
        connection = next((each for each in self._clients if each in ready), None)
        if connection is not None:
            self._serve_client(connection, self._clients[connection])
        elif self._wake_reader in ready:
            self._take_late_replies()
        elif self._listener in ready:
            self._accept()
        self._drop_late_and_excess()

    def _accept(self) -> None:
        try:
            connection, _ = self._listener.accept()
        except OSError:
            # Out of descriptors, the listener stays ready, and trying again at once would spin.
            self._closing.wait(0.1)
            return
        connection.setblocking(False)
        self._clients[connection] = _Client(time.monotonic() + TIMEOUT_S)
        self._selector.register(connection, selectors.EVENT_READ)

    def _serve_client(self, connection: socket.socket, client: _Client) -> None:
        try:
            if client.awaited and client.awaited.done():
                client.unsent, client.awaited = memoryview(client.awaited.result()), None
            if client.awaited:
                # A client that waits has nothing more to say, unless it has gone.
                if not connection.recv(MAX_REQUEST_BYTES):
                    self._hang_up(connection)
            elif client.unsent is None:
                self._receive(connection, client)
            else:
                client.unsent = client.unsent[connection.send(client.unsent) :]
                if not client.unsent:
                    self._hang_up(connection)
        except OSError:
            self._hang_up(connection)
        except Exception as error:
            text = f"a request could not be answered: {type_and_place(error)}"
            sparingly(logging.ERROR, "request", text)
            self._hang_up(connection)

    def _receive(self, connection: socket.socket, client: _Client) -> None:
        received = connection.recv(MAX_REQUEST_BYTES - len(client.request))
        client.request += received
        reply = self._answer(client.request)
        if isinstance(reply, Future):
            client.awaited, client.deadline_s = reply, client.deadline_s + LATE_REPLY_S
            reply.add_done_callback(self._wake)
        elif reply is not None:
            client.unsent = memoryview(reply)
            self._selector.modify(connection, selectors.EVENT_WRITE)
        elif len(client.request) == MAX_REQUEST_BYTES:
            connection.send(self._too_long)
            self._drop(connection)
        elif not received:
            self._hang_up(connection)

    def _wake(self, _reply: Future[bytes]) -> None:
        with contextlib.suppress(OSError):
            self._wake_writer.send(b".")

    def _take_late_replies(self) -> None:
        self._wake_reader.recv(MAX_CLIENTS)
        for connection, client in self._clients.items():
            if client.awaited and client.awaited.done():
                self._selector.modify(connection, selectors.EVENT_WRITE)

    def _drop_late_and_excess(self) -> None:
        now_s = time.monotonic()
        for connection, client in list(self._clients.items()):
            if client.deadline_s <= now_s or len(self._clients) > MAX_CLIENTS:
                self._drop(connection)
        held = [(each, client.unsent) for each, client in self._clients.items() if client.unsent]
        held_bytes = 0
        for connection, unsent in reversed(held[:-1]):
            # A view keeps all of its reply in memory, however little is left to send.
            held_bytes += memoryview(unsent.obj).nbytes
            if held_bytes > MAX_UNSENT_BYTES:
                self._drop(connection)

    def _drop(self, connection: socket.socket) -> None:
        self.dropped += 1
        self._hang_up(connection)

    def _hang_up(self, connection: socket.socket) -> None:
        del self._clients[connection]
        self._selector.unregister(connection)
        with contextlib.suppress(OSError):
            connection.close()
