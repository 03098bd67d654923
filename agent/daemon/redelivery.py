"""Messages that the local broker delivers again, after a kill or a restart of either side.

Each QoS 1 message that is handled leaves a receipt: its packet id and a CRC of its content. A
message that was handled before the last commit is known by its receipt, and skipped. One that was
handled after that commit is handled again, and an alert that it has already sent upstream gets the
same id as before, so that the receiver can drop the copy.

A redelivery may also be a message that the broker held back, as mqtt/packet_ids.py explains. Newer
ones have been handled since, so it is skipped too.

Memory: RECEIPT_ROWS pages of receipts, a table of 256 kB after a connection is resumed, and
MAX_UNCOMMITTED_IDS ids.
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
from agent.mqtt.packet_ids import ID_COUNT, PacketIds, distance, ids_before, is_behind
from agent.storage.store import Store

RESTORED_QUEUE_S = 10.0
"""For this long after a connection is resumed, even a message without the DUP flag may be a
redelivery. A broker that crashed sends its saved queue again at once, and may not set the flag."""
MAX_UNCOMMITTED_IDS = 1000
MAX_OLD_SESSION_STEP = 1000
"""Releases up to 0.2.0 left held-back messages in the broker's session, which may be older than
all receipts. In such a session, a redelivery is taken as new only if its packet id is at most this
far ahead of the last one handled. Mosquitto holds back nothing until that many others wait."""

RECEIPT_ROWS = 48
RECEIPTS_A_ROW = 660
"""As many as fill a page of the state file. All rows together must hold fewer receipts than the
65,535 packet ids after which a broker starts again at 1."""

_RECEIPT = struct.Struct("<HI")
_SERIAL_BYTES = 8
_LEFT_OUT = 1
"""Stands in place of a CRC for a packet id that the broker skipped."""


class Redelivery:
    def __init__(self, store: Store, run_id: str) -> None:
        self.skipped = 0
        self.overtaken = 0
        """How many held-back messages came after newer ones, and were skipped."""
        self.needs_commit = False
        """True if an alert since the last commit might get another id after a kill. Alerts must
        then be committed before they are sent."""
        self._store = store
        self._run_id = run_id
        self._receipts = Receipts(store)
        self._session: Session | None = None
        self._crc_by_packet_id: array[int] | None = None
        self._all_were_handled = False
        self._latest_id = 0
        self._is_old_session = not store.note("session checked")
        self._salt: str = store.note("alert salt") or _new_salt()
        self._in_last_runs_messages = True
        self._ids: set[str] = set()
        self._handling: Arrival | None = None

    def begin(self, arrival: Arrival) -> bool:
        """Returns False for a message to skip. Otherwise handle it, and then call `end`."""
        if arrival.session is not self._session:
            self._begin_session(arrival.session)
        if arrival.packet_id and self._crc_by_packet_id:
            if arrival.redelivered and self._is_overtaken(arrival):
                self.overtaken += 1
                return False
            if self._was_handled(arrival):
                self.skipped += 1
                return False
            self._latest_id = arrival.packet_id
        if self._in_last_runs_messages and arrival.packet_id and not arrival.redelivered:
            self._in_last_runs_messages = False
            self._salt, self.needs_commit = _new_salt(), True
            self._is_old_session = False
            self._store.put_note("session checked", True)
        self._handling = arrival
        return True

    def end(self, arrival: Arrival) -> None:
        self._handling = None
        if arrival.packet_id:
            self._receipts.add(arrival.packet_id, _crc(arrival))

    def with_stable_id(self, alert: Alert) -> Alert:
        """The alert, with an id that it would get again if its message were redelivered.

        The id is a stored random salt, followed by a hash of the packet id and the alert's content.
        Commits change the salt, so that a later message that looks the same gets another id.
        """
        arrival = self._handling
        if arrival is None or not arrival.packet_id:
            return alert
        # The engine's own id already survives a kill if the reading states its time, or is part of
        # a saved model.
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
        """Put the receipts and the salt in the store. Call this just before a commit."""
        self._receipts.put()
        # A message without a receipt would be handled again after a kill, and its alerts would need
        # the same salt. So the salt is kept while a message is half handled, and while the broker
        # may still be redelivering the messages of the last run.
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
        packet_ids = PacketIds()
        for packet_id, crc in self._receipts:
            # A longer step forward is really a step back, by a broker that restored an older queue.
            if 0 < (skipped := packet_ids.skipped_before(packet_id)) < ID_COUNT // 2:
                for each in ids_before(packet_id, skipped):
                    self._crc_by_packet_id[each] = _LEFT_OUT
            self._crc_by_packet_id[packet_id] = crc
        self._latest_id = packet_ids.latest

    def _is_overtaken(self, arrival: Arrival) -> bool:
        """Whether this redelivery was never handled, although newer messages were."""
        assert self._crc_by_packet_id is not None
        crc = self._crc_by_packet_id[arrival.packet_id]
        if self._is_old_session:
            step = distance(self._latest_id, arrival.packet_id)
            return step > MAX_OLD_SESSION_STEP and crc != _crc(arrival)
        return crc == _LEFT_OUT and is_behind(arrival.packet_id, self._latest_id)

    def _was_handled(self, arrival: Arrival) -> bool:
        """Whether this is a redelivery of a message that has a receipt.

        A new message may have an old one's packet id and content. So receipts are compared only at
        the start of a resumed connection, which is when a broker redelivers.
        """
        table = self._crc_by_packet_id
        assert table is not None
        is_early = arrival.stamp.mono_s < arrival.session.began_s + RESTORED_QUEUE_S
        if not (arrival.redelivered or is_early):
            self._crc_by_packet_id = None
            return False
        is_known = table[arrival.packet_id] == _crc(arrival)
        table[arrival.packet_id] = 0
        if is_known and (arrival.redelivered or self._all_were_handled):
            return True
        self._all_were_handled = False
        # The broker may have saved this message while the agent was away, and would then send it
        # again after a crash, without the DUP flag.
        self.needs_commit = True
        return False


class Receipts:
    """The receipts of the latest QoS 1 messages. They commit with those messages' events.

    The rows form a ring, and each always fills one page, so a commit changes only a page or two.
    """

    def __init__(self, store: Store) -> None:
        self._store = store
        self._rows: dict[int, bytearray] = {}
        """Each row's packed receipts, by the row's serial number, oldest first."""
        for value in sorted(value for _, value in store.values("receipts")):
            used = (each for each in _RECEIPT.iter_unpack(value[_SERIAL_BYTES:]) if each[0])
            row = bytearray().join(_RECEIPT.pack(*each) for each in used)
            self._rows[int.from_bytes(value[:_SERIAL_BYTES])] = row
        self._serial = max(self._rows, default=0)
        self._changed: set[int] = set()

    def __iter__(self) -> Iterator[tuple[int, int]]:
        """Each receipt's packet id and CRC, oldest first."""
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
        """Put the rows that have changed in the store."""
        for serial in sorted(self._changed):
            value = None
            if (row := self._rows.get(serial)) is not None:
                padded = bytes(row).ljust(RECEIPTS_A_ROW * _RECEIPT.size, b"\0")
                value = serial.to_bytes(_SERIAL_BYTES) + padded
            self._store.put("receipts", str(serial % RECEIPT_ROWS), value)
        self._changed.clear()


def _crc(arrival: Arrival) -> int:
    """The CRC of the topic and the payload. It is never _LEFT_OUT, nor 0 for no receipt."""
    return max(zlib.crc32(arrival.payload, zlib.crc32(arrival.topic.encode())), 2)


def _new_salt() -> str:
    return os.urandom(8).hex()
