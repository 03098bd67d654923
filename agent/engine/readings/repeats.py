"""The same values said twice count once: a radio's burst, a resent batch, a bridge's cache."""

from array import array
from collections.abc import Sequence
from math import inf
from zlib import crc32

from msgspec import msgpack
from msgspec.structs import replace

from agent.engine.readings.batch import SLACK_S, stated_time
from agent.engine.readings.pace import alike
from agent.model.readings import MAX_FIELDS, Decoded, Reading

REMEMBERED = 256
"""Readings and whole batches. A longer batch is still known if it comes again unchanged."""


class Repeats:
    """Memory: two readings of at most 2 × MAX_FIELDS values, and 2 × REMEMBERED checksums."""

    def __init__(self, seen: bytes = b"") -> None:
        self._said = Reading("", {})
        self._said_s = -inf
        self._last_timed: Reading | None = None
        """The last reading that had a time, unless it was a repeat."""
        self._dropped = (-inf, -inf)
        """The stated time and the arrival of the last repeat."""
        self._seen = array("I", seen)
        self._newest_s = inf if seen else -inf

    def stored(self) -> bytes:
        return self._seen[-REMEMBERED:].tobytes()

    def knows_batch(self, batch: Sequence[Reading]) -> bool:
        return _checksum(batch) in self._seen

    def note_batch(self, batch: Sequence[Reading]) -> None:
        self._note(_checksum(batch))

    def news(self, reading: Reading, mono_s: float, message: Decoded) -> Reading | None:
        """What is left of a reading without what has been said before, if anything."""
        said, stated_s, within_s = self._said, stated_time(reading), message.repeat_s
        if stated_s is not None:
            checksum = _checksum((reading,))
            if stated_s > self._newest_s:
                self._newest_s = stated_s
            elif checksum in self._seen and not (
                self._changes_back(reading, message) or self._keeps_pace(stated_s, mono_s)
            ):
                self._last_timed, self._dropped = None, (stated_s, mono_s)
                return None
            elif self._newest_s == inf and len(self._seen) == 2 * REMEMBERED - 1:
                self._newest_s = stated_s  # the stored checksums have all been replaced
            self._note(checksum)
            self._last_timed = reading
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

    def _changes_back(self, reading: Reading, message: Decoded) -> bool:
        """Whether a value has returned while a coarse or stopped clock shows the same time."""
        last = self._last_timed
        if last is None or len(message.readings) > 1 or stated_time(last) != stated_time(reading):
            return False
        before, now = last.values | last.states, reading.values | reading.states
        return any(before.get(name, value) != value for name, value in now.items())

    def _keeps_pace(self, stated_s: float, mono_s: float) -> bool:
        """Whether the sender's clock is running through an hour again, as when summer time ends.

        Readings that are sent again come faster than they were taken.
        """
        passed_s = mono_s - self._dropped[1]
        return passed_s > SLACK_S / 2 and alike(stated_s - self._dropped[0], passed_s)

    def _note(self, checksum: int) -> None:
        self._seen.append(checksum)
        if len(self._seen) >= 2 * REMEMBERED:
            del self._seen[:REMEMBERED]


def _content(reading: Reading) -> tuple[object, ...]:
    return reading.values, reading.states, reading.faults


def _checksum(readings: Sequence[Reading]) -> int:
    return crc32(msgpack.encode([(stated_time(each), *_content(each)) for each in readings]))
