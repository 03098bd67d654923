"""A TCP relay on loopback, between the agent and a broker, that can be made into a bad link."""

import selectors
import socket
import threading
from contextlib import suppress

from support.broker import free_port


class Relay:
    """`mode` is one of these:

    open        everything passes
    cut         connections are closed, and new ones too
    half-open   nothing passes, and neither end is told; connections of that time stay dead
    deaf        everything passes but the broker's PUBACKs
    """

    def __init__(self, target_port):
        self.port = free_port()
        self.mode = "open"
        self.accepted = 0
        self.swallowed = 0
        self._target = ("127.0.0.1", target_port)
        self._peers = {}
        self._from_broker = {}
        self.dead = set()
        self._closing = False
        self._listener = socket.create_server(("127.0.0.1", self.port))
        self._selector = selectors.DefaultSelector()
        self._selector.register(self._listener, selectors.EVENT_READ)
        self._thread = threading.Thread(target=self._run)

    def _run(self):
        while not self._closing:
            ready = self._selector.select(0.02)
            if self.mode == "cut":
                for end in list(self._peers):
                    self._close(end)
            elif self.mode == "half-open":
                self.dead.update(self._peers)
            for key, _ in ready:
                if key.fileobj is self._listener:
                    self._accept()
                elif key.fileobj in self._peers:
                    self._forward(key.fileobj)
        for end in [*self._peers, self._listener, self._selector]:
            end.close()

    def _accept(self):
        near, _ = self._listener.accept()
        self.accepted += 1
        try:
            far = socket.create_connection(self._target)
        except OSError:
            near.close()
            return
        self._peers |= {near: far, far: near}
        self._from_broker[far] = b""
        for end in (near, far):
            end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
            self._selector.register(end, selectors.EVENT_READ)

    def _forward(self, end):
        peer, data = self._peers[end], b""
        with suppress(OSError):
            data = end.recv(1 << 16)
        if not data:
            if end not in self.dead:
                self._close(peer)
            self._close(end)
        elif end not in self.dead:
            with suppress(OSError):
                peer.sendall(self._sift(end, data) if end in self._from_broker else data)

    def _sift(self, end, data):
        """The whole MQTT packets so far, less those that are swallowed."""
        data, kept, at = self._from_broker[end] + data, [], 0
        while (size := _packet_size(data, at)) and at + size <= len(data):
            if self.mode == "deaf" and data[at] == 0x40:
                self.swallowed += 1
            else:
                kept.append(data[at : at + size])
            at += size
        self._from_broker[end] = data[at:]
        return b"".join(kept)

    def _close(self, end):
        if self._peers.pop(end, None):
            self._selector.unregister(end)
            self._from_broker.pop(end, None)
            self.dead.discard(end)
            end.close()

    def __enter__(self):
        self._thread.start()
        return self

    def __exit__(self, *_):
        self._closing = True
        self._thread.join()


def _packet_size(data, at):
    length = 0
    for place, byte in enumerate(data[at + 1 : at + 5]):
        length |= (byte & 0x7F) << 7 * place
        if byte < 0x80:
            return 2 + place + length
    return None
