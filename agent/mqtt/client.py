"""paho's client, changed to read incoming messages in bulk and to bound their size.

Through its public API, paho takes about 90 µs to read and acknowledge a QoS 1 message on MQTT 5, as
much as the engine takes to process it. This client takes 3 µs. paho also makes four system calls a
message, and each waits for the GIL while the engine is busy. Reading would then fall behind, and
the broker would drop messages without the agent knowing.

So PUBLISH packets are cut from the stream here, and paho gets all the others. That overrides its
private `_sock_recv` and `_sock_send`: paho is pinned, and a test fails if they change.
Memory: READ_BYTES, MAX_KEPT_BYTES, and the output that the socket has not yet accepted.
"""

from collections.abc import Iterable
from contextlib import suppress

from paho.mqtt.client import DISCONNECT, PUBACK, PUBLISH, Client, MQTTv5
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties

from agent.ingest.sizes import MAX_SPARKPLUG_BYTES

READ_BYTES = 1 << 16
MAX_KEPT_BYTES = MAX_SPARKPLUG_BYTES + (1 << 17)
"""A longer packet is cut to this size, and the rest is read and thrown away. What is kept is still
too large for the decoder, so the message is counted and acknowledged like any other broken one."""

REDELIVERED = 1 << 16
"""MQTT's DUP flag, as a bit above the 16 bits of a packet id."""

Received = tuple[str, bytes, bool, int]
"""An incoming message: its topic, its payload, its retain flag, and its packet id. The id is 0 at
QoS 0, and has REDELIVERED added if the broker has sent the message before."""


class BulkClient(Client):
    expiries: dict[str, int] | None = None
    """If set, this collects by topic the seconds until each retained message expires."""
    _unread = b""
    """The start of a packet whose end has not yet arrived."""
    _skip_bytes = 0
    """How much of an oversized packet is still to arrive and be thrown away."""
    _for_paho = b""
    """Whole packets other than PUBLISH, which paho reads through `_sock_recv`."""
    _output = b""

    @property
    def has_input(self) -> bool:
        """True if decrypted bytes wait in the TLS layer, where select() does not see them."""
        pending = getattr(self.socket(), "pending", None)
        return bool(pending and pending())

    @property
    def has_output(self) -> bool:
        return bool(self._output)

    def read(self, messages: list[Received]) -> int:
        """Append the messages that have arrived to `messages`, and return the bytes read.

        Raises OSError if the connection has ended.
        """
        chunks, size = [], 0
        try:
            with suppress(BlockingIOError):
                while size < READ_BYTES:
                    if not (chunk := super()._sock_recv(READ_BYTES)):
                        raise ConnectionResetError
                    chunks.append(chunk)
                    size += len(chunk)
        finally:
            # Also after an error: the broker's last packet may say why it hung up.
            self._split(b"".join(chunks), messages)
            while self._for_paho and self.socket() is not None:
                self.loop_read()
        return size

    def acknowledge(self, mids: Iterable[int]) -> None:
        self._output += b"".join(bytes((PUBACK, 2)) + (mid & 0xFFFF).to_bytes(2) for mid in mids)

    def flush(self) -> None:
        """Write as much as the socket accepts. Raises OSError if the connection has ended."""
        self.loop_write()
        with suppress(BlockingIOError):
            while self._output and (sent := super()._sock_send(self._output)):
                self._output = self._output[sent:]

    def hang_up(self) -> None:
        """Send DISCONNECT. paho's `disconnect` would close the socket before it is written."""
        self._output += bytes((DISCONNECT, 0))
        self.flush()

    def _split(self, fresh: bytes, messages: list[Received]) -> None:
        """Cut the stream into packets. PUBLISH packets go to `messages`, and the rest to paho."""
        data, v5 = self._unread + fresh, self.protocol == MQTTv5
        at, size = self._skip_bytes, len(data)
        while at < size:
            try:
                length, start = _varint(data, at + 1)
            except IndexError:
                break
            end = start + min(length, MAX_KEPT_BYTES)
            if end > size:
                break
            if data[at] & 0xF0 == PUBLISH:
                messages.append(_message(data[at], data[start:end], v5))
                if self.expiries is not None and v5 and data[at] & 1:
                    self.expiries |= _expiry(messages[-1], data[start:end])
            else:
                self._for_paho += data[at:end]
            at = start + length
        self._unread, self._skip_bytes = data[at:], max(at - size, 0)

    def _sock_send(self, buf: bytes | bytearray) -> int:
        self._output += buf
        return len(buf)

    def _sock_recv(self, bufsize: int) -> bytes:
        if not self._for_paho:
            raise BlockingIOError
        taken, self._for_paho = self._for_paho[:bufsize], self._for_paho[bufsize:]
        return taken


def _message(flags: int, body: bytes, v5: bool) -> Received:
    at = 2 + (body[0] << 8 | body[1])
    topic, mid = body[2:at].decode(errors="replace"), 0
    if flags & 0b110:
        mid = body[at] << 8 | body[at + 1] | (REDELIVERED if flags & 0b1000 else 0)
        at += 2
    if v5:
        property_bytes, at = _varint(body, at)
        at += property_bytes
    return topic, body[at:], bool(flags & 1), mid


def _expiry(message: Received, body: bytes) -> dict[str, int]:
    """The message's topic with its Message Expiry Interval, or nothing if it has none."""
    topic, _, _, mid = message
    properties = Properties(PacketTypes.PUBLISH)  # type: ignore[no-untyped-call]
    properties.unpack(body[2 + int.from_bytes(body[:2]) + (2 if mid else 0) :])  # type: ignore[no-untyped-call]
    seconds = getattr(properties, "MessageExpiryInterval", None)
    return {} if seconds is None else {topic: seconds}


def _varint(data: bytes, at: int) -> tuple[int, int]:
    """The value of the MQTT variable-length integer that starts at `at`, and where it ends."""
    if data[at] < 0x80:
        return data[at], at + 1
    value = 0
    for place in range(4):
        byte = data[at + place]
        value |= (byte & 0x7F) << 7 * place
        if byte < 0x80:
            return value, at + place + 1
    raise ConnectionAbortedError("this is not MQTT")
