"""Tells from packet ids that a broker has left out messages.

MQTT does not prescribe how a broker numbers the QoS 1 messages of a session. Mosquitto counts up,
and also uses a number for each message that it then does not send. That happens in two ways:

- The session's queue is full, and the message is dropped.
- The socket is full, and `max_queued_messages` packets wait for it. The message then counts as sent
  and unacknowledged. The next connection gets it as a redelivery, after all the newer ones.
"""

ID_COUNT = 65_535
"""Packet ids run from 1 to this, and then begin again."""
IN_A_ROW = 10
"""A broker is taken to count up once this many of its ids have each followed the one before."""


def distance(earlier: int, later: int) -> int:
    """How many steps lead from one packet id to another."""
    return (later - earlier) % ID_COUNT


def is_behind(packet_id: int, latest: int) -> bool:
    """Whether a packet id is more likely to have come before `latest` than after it."""
    return distance(packet_id, latest) < ID_COUNT // 2


def ids_before(packet_id: int, count: int) -> list[int]:
    """The `count` packet ids that come just before this one, in order."""
    return [(packet_id - back - 1) % ID_COUNT + 1 for back in range(count, 0, -1)]


class PacketIds:
    """Follows the packet ids of one connection."""

    def __init__(self) -> None:
        self.latest = 0
        self._in_a_row = 0
        self._reuses_ids = False

    def skipped_before(self, packet_id: int, *, redelivered: bool = False) -> int:
        """Take the next message's id. Returns how many messages the broker left out before it."""
        skipped = distance(self.latest, packet_id) - 1
        if not skipped:
            self.latest = packet_id
            self._in_a_row += 1
            return 0
        if redelivered and self.latest and is_behind(packet_id, self.latest):
            # Some brokers repeat a message on the same connection if its PUBACK is slow.
            return 0
        self.latest = packet_id
        # A broker that takes the lowest free id returns to 1 at its first break in the sequence.
        self._reuses_ids |= packet_id == 1
        if self._reuses_ids or self._in_a_row < IN_A_ROW:
            self._in_a_row = 0
            return 0
        return max(skipped, 0)
