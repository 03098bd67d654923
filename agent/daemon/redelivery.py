"""Messages that the local broker delivers again, after a kill or a restart of either side.

One that was handled before the last commit is known by its receipt, and skipped. One that was
handled after it is judged again, and any alert that has already gone upstream gets the same id.
Memory: a table of 256 kB after a connection is resumed, and MAX_UNCOMMITTED_IDS ids.
"""

import hashlib
import os
import zlib
from array import array

import msgspec
from msgspec.structs import replace

from agent.daemon.receipts import Receipts
from agent.model.events import Alert, utc
from agent.mqtt.inbox import Arrival, Session
from agent.storage.store import Store

RESTORED_QUEUE_S = 10.0
"""A broker that crashed sends its saved queue again at once, and may not mark it as sent before."""
MAX_UNCOMMITTED_IDS = 1000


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
        self._only_repeats = False
        self._salt: str = store.note("alert salt") or _new_salt()
        self._in_last_runs_messages = True
        self._ids: set[str] = set()
        self._handling: Arrival | None = None

    def begin(self, arrival: Arrival) -> bool:
        """False for a message that was handled before. Otherwise call `end` once it is."""
        if arrival.session is not self._session:
            self._follow(arrival.session)
        if arrival.packet_id and self._crc_by_packet_id and self._is_repeat(arrival):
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

    def with_repeatable_id(self, alert: Alert) -> Alert:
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

    def _follow(self, session: Session) -> None:
        self._session, self._only_repeats, self._crc_by_packet_id = session, True, None
        if not session.resumed:
            self._receipts.clear()
            return
        self._crc_by_packet_id = array("I", [0]) * (1 << 16)
        for packet_id, crc in self._receipts:
            self._crc_by_packet_id[packet_id] = crc

    def _is_repeat(self, arrival: Arrival) -> bool:
        """A new message may have an old one's id and content, so only the first are compared."""
        table = self._crc_by_packet_id
        assert table is not None
        is_early = arrival.stamp.mono_s < arrival.session.began_s + RESTORED_QUEUE_S
        if not (arrival.duplicate or is_early):
            self._crc_by_packet_id = None
            return False
        is_known = table[arrival.packet_id] == _crc(arrival)
        table[arrival.packet_id] = 0
        if is_known and (arrival.duplicate or self._only_repeats):
            return True
        self._only_repeats = False
        # The broker may have saved this one while the agent was away.
        self.needs_commit = True
        return False


def _crc(arrival: Arrival) -> int:
    return zlib.crc32(arrival.payload, zlib.crc32(arrival.topic.encode())) or 1


def _new_salt() -> str:
    return os.urandom(8).hex()
