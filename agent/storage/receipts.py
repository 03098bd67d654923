"""The latest QoS 1 messages that were handled, each as its packet id and a CRC of its content.

They commit together with the events that those messages raised.
Memory: 8 bytes for each of ROWS * RECEIPTS_A_ROW.
"""

import struct
from collections import deque
from collections.abc import Iterator

from agent.storage.store import Store

ROWS = 128
RECEIPTS_A_ROW = 256
"""Together they stay below the 65,535 packet ids after which a broker starts again at 1."""

_RECEIPT = struct.Struct("<II")


class Receipts:
    def __init__(self, store: Store) -> None:
        self._store = store
        stored = sorted((int(name), bytearray(value)) for name, value in store.values("receipts"))
        self._rows = deque(stored or [(0, bytearray())])
        self._stored = {number for number, _ in stored}
        self._changed_from: int | None = None

    def __iter__(self) -> Iterator[tuple[int, int]]:
        """The oldest first."""
        for _, row in self._rows:
            yield from _RECEIPT.iter_unpack(bytes(row))

    def add(self, packet_id: int, crc: int) -> None:
        number, row = self._rows[-1]
        if len(row) >= RECEIPTS_A_ROW * _RECEIPT.size:
            number, row = number + 1, bytearray()
            self._rows.append((number, row))
            if len(self._rows) > ROWS:
                self._rows.popleft()
        row += _RECEIPT.pack(packet_id, crc)
        if self._changed_from is None:
            self._changed_from = number

    def clear(self) -> None:
        self._changed_from = self._rows[-1][0] + 1
        self._rows = deque([(self._changed_from, bytearray())])

    def put(self) -> None:
        """Call this just before a commit."""
        if self._changed_from is None:
            return
        kept = {number for number, row in self._rows if row}
        for number in self._stored - kept:
            self._store.put("receipts", str(number), None)
        for number, row in self._rows:
            if row and number >= self._changed_from:
                self._store.put("receipts", str(number), bytes(row))
        self._stored, self._changed_from = kept, None
