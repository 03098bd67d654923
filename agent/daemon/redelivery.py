"""Messages that the local broker delivers again, after a kill or a restart of either side.

One that was handled before the last commit is known by its receipt, and skipped. One that was
handled after it is judged again, and any alert that has already gone upstream gets the same id.
Memory: a table of 256 kB after a connection is resumed, and MAX_UNCOMMITTED_IDS ids.

The latest QoS 1 messages that were handled, each as its packet id and a CRC of its content.

They commit together with the events that those messages raised. The rows form a ring, and each
always fills one page, so that a commit changes only a page or two.
Memory: ROWS pages.
"""

import hashlib
import os
import struct
import zlib
from array import array
from collections.abc import Iterator

import msgspec
from msgspec.structs import replace

from agent.model.events import Alert, utc
from agent.mqtt.inbox import Arrival, Session
from agent.storage.store import Store

RESTORED_QUEUE_S = 10.0
"""A broker that crashed sends its saved queue again at once, and may not mark it as sent before."""
MAX_UNCOMMITTED_IDS = 1000

RECEIPT_ROWS = 48
RECEIPTS_A_ROW = 660
"""Together they stay below the 65,535 packet ids after which a broker starts again at 1."""

_RECEIPT = struct.Struct("<HI")
_SERIAL_BYTES = 8


class Redelivery:
    def __init__(self, store: Store, run_id: str) -> None:
        self.skipped = 0
        self.needs_commit = False
        """An alert since the last commit would not get the same id again, so it must wait."""
        self._store = store
        self._run_id = run_id
        self._receipts = Receipts(store)
        self._session: Session | None = None
        self._crc_by_packet_id: array[int] | None = None
        self._all_were_handled = False
        self._salt: str = store.note("alert salt") or _new_salt()
        self._in_last_runs_messages = True
        self._ids: set[str] = set()
        self._handling: Arrival | None = None

    def begin(self, arrival: Arrival) -> bool:
        """False for a message that was handled before. Otherwise call `end` once it is."""
        if arrival.session is not self._session:
            self._begin_session(arrival.session)
        if arrival.packet_id and self._crc_by_packet_id and self._was_handled(arrival):
            self.skipped += 1
            return False
        if self._in_last_runs_messages and arrival.packet_id and not arrival.duplicate:
            self._in_last_runs_messages = False
            self._salt, self.needs_commit = _new_salt(), True
        self._handling = arrival
        return True

    def end(self, arrival: Arrival) -> None:
        self._handling = None
        if arrival.packet_id:
            self._receipts.add(arrival.packet_id, _crc(arrival))

    def with_stable_id(self, alert: Alert) -> Alert:
        """The id depends on the message being handled, and on a salt that each commit changes."""
        arrival = self._handling
        if arrival is None or not arrival.packet_id:
            return alert
        # The engine's id holds after a kill if the reading has its own time or is in a saved model.
        if not alert.id.startswith(self._run_id) and alert.time != utc(arrival.stamp.utc_s):
            return alert
        content = msgspec.json.encode(
            [arrival.packet_id, alert.device, alert.detector, alert.values], order="sorted"
        )
        digest = hashlib.blake2b(content, digest_size=8).hexdigest()
        if digest in self._ids or len(self._ids) >= MAX_UNCOMMITTED_IDS:
            self.needs_commit = True
            return alert
        self._ids.add(digest)
        return replace(alert, id=f"{self._salt}-{digest}")

    def put(self) -> None:
        """Call this just before a commit."""
        self._receipts.put()
        # The salt stays while a message that the receipts do not cover may have raised an alert.
        if self._ids and not (self._in_last_runs_messages or self._handling):
            self._salt, self._ids = _new_salt(), set()
        self._store.put_note("alert salt", self._salt)
        self.needs_commit = False

    def _begin_session(self, session: Session) -> None:
        self._session, self._all_were_handled, self._crc_by_packet_id = session, True, None
        if not session.resumed:
            self._receipts.clear()
            return
        self._crc_by_packet_id = array("I", [0]) * (1 << 16)
        for packet_id, crc in self._receipts:
            self._crc_by_packet_id[packet_id] = crc

    def _was_handled(self, arrival: Arrival) -> bool:
        """A new message may have an old one's id and content, so only the first are compared."""
        table = self._crc_by_packet_id
        assert table is not None
        is_early = arrival.stamp.mono_s < arrival.session.began_s + RESTORED_QUEUE_S
        if not (arrival.duplicate or is_early):
            self._crc_by_packet_id = None
            return False
        is_known = table[arrival.packet_id] == _crc(arrival)
        table[arrival.packet_id] = 0
        if is_known and (arrival.duplicate or self._all_were_handled):
            return True
        self._all_were_handled = False
        # The broker may have saved this one while the agent was away.
        self.needs_commit = True
        return False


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
            self._rows.pop(self._serial - RECEIPT_ROWS, None)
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
            self._store.put("receipts", str(serial % RECEIPT_ROWS), value)
        self._changed.clear()


def _crc(arrival: Arrival) -> int:
    return zlib.crc32(arrival.payload, zlib.crc32(arrival.topic.encode())) or 1


def _new_salt() -> str:
    return os.urandom(8).hex()
