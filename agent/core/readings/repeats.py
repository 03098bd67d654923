"""The same values said twice count once: a radio's burst, a resent batch, a bridge's cache."""

from array import array
from collections.abc import Sequence
from math import inf
from zlib import crc32

from msgspec import msgpack
from msgspec.structs import replace

from agent.core.readings.clock import stated_time
from agent.model.readings import MAX_FIELDS, Reading

REMEMBERED = 256
"""Readings and whole batches. A longer batch is still known if it comes again unchanged."""


class Repeats:
    """Memory: one reading of at most 2 × MAX_FIELDS values, and 2 × REMEMBERED checksums."""

    def __init__(self, seen: bytes = b"") -> None:
        self._said = Reading("", {})
        self._said_s = -inf
        self._seen = array("I", seen)
        self._newest_s = inf if seen else -inf

    def stored(self) -> bytes:
        return self._seen[-REMEMBERED:].tobytes()

    def knows_batch(self, batch: Sequence[Reading]) -> bool:
        return _checksum(batch) in self._seen

    def note_batch(self, batch: Sequence[Reading]) -> None:
        self._note(_checksum(batch))

    def news(self, reading: Reading, mono_s: float, within_s: float) -> Reading | None:
        """What is left of a reading without what has been said before, if anything."""
        said, stated_s = self._said, stated_time(reading)
        if stated_s is not None:
            checksum = _checksum((reading,))
            if stated_s > self._newest_s:
                self._newest_s = stated_s
            elif checksum in self._seen:
                return None
            elif self._newest_s == inf and len(self._seen) == 2 * REMEMBERED - 1:
                self._newest_s = stated_s  # the stored checksums have all been replaced
            self._note(checksum)
        if not within_s:
            return reading
        if stated_s is None or (said_s := stated_time(said)) is None:
            burst = mono_s - self._said_s < within_s
        else:
            burst = abs(stated_s - said_s) < within_s
        if burst and _content(reading) == _content(said):
            return None
        if burst and reading.values.keys() != said.values.keys() and len(said.values) < MAX_FIELDS:
            # Some devices tell one change in two shapes of message.
            self._said = replace(said, values=said.values | reading.values)
            values = {name: x for name, x in reading.values.items() if said.values.get(name) != x}
            is_news = values or reading.faults or reading.states
            return replace(reading, values=values) if is_news else None
        self._said, self._said_s = reading, mono_s
        return reading

    def _note(self, checksum: int) -> None:
        self._seen.append(checksum)
        if len(self._seen) >= 2 * REMEMBERED:
            del self._seen[:REMEMBERED]


def _content(reading: Reading) -> tuple[object, ...]:
    return reading.values, reading.states, reading.faults


def _checksum(readings: Sequence[Reading]) -> int:
    return crc32(msgpack.encode([(stated_time(each), *_content(each)) for each in readings]))
