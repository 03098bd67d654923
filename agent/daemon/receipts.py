"""The latest QoS 1 messages that were handled, each as its packet id and a CRC of its content.

They commit together with the events that those messages raised. The rows form a ring, and each
always fills one page, so that a commit changes only a page or two.
Memory: ROWS pages.
"""

import struct
from collections.abc import Iterator

from agent.storage.store import Store

ROWS = 48
RECEIPTS_A_ROW = 660
"""Together they stay below the 65,535 packet ids after which a broker starts again at 1."""

_RECEIPT = struct.Struct("<HI")
_SERIAL_BYTES = 8


class Receipts:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._rows: dict[int, bytearray] = {}
        """By serial number, the oldest first."""
        for value in sorted(value for _, value in store.values("receipts")):
            used = (each for each in _RECEIPT.iter_unpack(value[_SERIAL_BYTES:]) if each[0])
            row = bytearray().join(_RECEIPT.pack(*each) for each in used)
            self._rows[int.from_bytes(value[:_SERIAL_BYTES])] = row
        self._serial = max(self._rows, default=0)
        self._changed: set[int] = set()

    def __iter__(self) -> Iterator[tuple[int, int]]:
        """The oldest first."""
        for row in self._rows.values():
            yield from _RECEIPT.iter_unpack(bytes(row))

    def add(self, packet_id: int, crc: int) -> None:
        row = self._rows.get(self._serial)
        if row is None or len(row) == RECEIPTS_A_ROW * _RECEIPT.size:
            self._serial += 1
            self._rows.pop(self._serial - ROWS, None)
            row = self._rows[self._serial] = bytearray()
        row += _RECEIPT.pack(packet_id, crc)
        self._changed.add(self._serial)

    def clear(self) -> None:
        self._changed |= self._rows.keys()
        self._rows.clear()

    def put(self) -> None:
        """Call this just before a commit."""
        for serial in sorted(self._changed):
            value = None
            if (row := self._rows.get(serial)) is not None:
                padded = bytes(row).ljust(RECEIPTS_A_ROW * _RECEIPT.size, b"\0")
                value = serial.to_bytes(_SERIAL_BYTES) + padded
            self._store.put("receipts", str(serial % ROWS), value)
        self._changed.clear()
