"""The same values said twice count once: a radio's burst, a resent batch, a bridge's cache."""

from array import array
from collections.abc import Sequence
from math import inf
from zlib import crc32

from msgspec import msgpack
from msgspec.structs import replace

from agent.engine.cadence import alike
from agent.engine.timing import SLACK_S, sensor_time_s
from agent.model.clocks import LONG_AGO, MonotonicSeconds
from agent.model.readings import MAX_FIELDS, Decoded, Reading

REMEMBERED = 256
"""At least this many checksums are kept. A whole batch has one too, so a batch of more readings
than this is still recognised if it comes again unchanged."""


class Duplicates:
    """Recognises one device's readings that have come before.

    Memory: two readings of at most 2 × MAX_FIELDS values, and 2 × REMEMBERED checksums.
    """

    def __init__(self, stored: bytes = b"") -> None:
        self._checksums = array("I", stored)
        """The checksums of recent batches, and of recent readings that stated a time."""
        self._newest_s = inf if stored else -inf
        """A reading that states a later time than this cannot be among the checksums."""
        self._last_timed: Reading | None = None
        """The last reading that stated a time, or None if that one was a duplicate."""
        self._dropped: tuple[float, MonotonicSeconds] = (-inf, LONG_AGO)
        """The stated time and the arrival of the last duplicate that a checksum showed."""
        self._burst = Reading("", {})
        """What the current burst of a radio's messages has said so far."""
        self._burst_s: MonotonicSeconds = LONG_AGO

    def stored(self) -> bytes:
        return self._checksums[-REMEMBERED:].tobytes()

    def has_batch(self, batch: Sequence[Reading]) -> bool:
        return _checksum(batch) in self._checksums

    def add_batch(self, batch: Sequence[Reading]) -> None:
        self._remember(_checksum(batch))

    def remove(self, reading: Reading, message: Decoded, now_s: MonotonicSeconds) -> Reading | None:
        """The reading without what has been said before, or None if nothing is left."""
        stated_s = sensor_time_s(reading)
        if stated_s is not None and self._is_resent(reading, stated_s, message, now_s):
            return None
        if not message.repeat_s:
            return reading
        said = self._burst
        if stated_s is None or (said_s := sensor_time_s(said)) is None:
            in_burst = now_s - self._burst_s < message.repeat_s
        else:
            in_burst = abs(stated_s - said_s) < message.repeat_s
        if in_burst and _content(reading) == _content(said):
            return None
        has_other_fields = reading.values.keys() != said.values.keys()
        if in_burst and has_other_fields and len(said.values) < MAX_FIELDS:
            # Some devices tell one change in two shapes of message.
            self._burst = replace(said, values=said.values | reading.values)
            values = {name: x for name, x in reading.values.items() if said.values.get(name) != x}
            is_news = values or reading.faults or reading.states or reading.texts
            return replace(reading, values=values) if is_news else None
        self._burst, self._burst_s = reading, now_s
        return reading

    def _is_resent(
        self, reading: Reading, stated_s: float, message: Decoded, now_s: MonotonicSeconds
    ) -> bool:
        """Whether the same values have already come with the same stated time."""
        checksum = _checksum((reading,))
        if stated_s > self._newest_s:
            self._newest_s = stated_s
        elif checksum in self._checksums and not (
            self._changes_back(reading, message) or self._keeps_pace(stated_s, now_s)
        ):
            self._last_timed, self._dropped = None, (stated_s, now_s)
            return True
        elif self._newest_s == inf and len(self._checksums) == 2 * REMEMBERED - 1:
            # The restored checksums, whose times are unknown, are about to be forgotten.
            self._newest_s = stated_s
        self._remember(checksum)
        self._last_timed = reading
        return False

    def _changes_back(self, reading: Reading, message: Decoded) -> bool:
        """Whether a value has returned while a coarse or stopped clock shows the same time."""
        last = self._last_timed
        if (
            last is None
            or len(message.readings) > 1
            or sensor_time_s(last) != sensor_time_s(reading)
        ):
            return False
        before, now = (
            last.values | last.states | last.texts,
            reading.values | reading.states | reading.texts,
        )
        before |= dict.fromkeys(last.faults, inf)
        now |= dict.fromkeys(reading.faults, inf)
        return any(before.get(name, value) != value for name, value in now.items())

    def _keeps_pace(self, stated_s: float, now_s: MonotonicSeconds) -> bool:
        """Whether the sensor's clock is running through an hour again, as when summer time ends.

        Such readings come as far apart as they state. Readings that are resent come faster.
        """
        dropped_stated_s, dropped_s = self._dropped
        passed_s = now_s - dropped_s
        return passed_s > SLACK_S / 2 and alike(stated_s - dropped_stated_s, passed_s)

    def _remember(self, checksum: int) -> None:
        self._checksums.append(checksum)
        if len(self._checksums) >= 2 * REMEMBERED:
            del self._checksums[:REMEMBERED]


def _content(reading: Reading) -> tuple[object, ...]:
    states = reading.states | reading.texts if reading.texts else reading.states
    return reading.values, states, reading.faults


def _checksum(readings: Sequence[Reading]) -> int:
    return crc32(msgpack.encode([(sensor_time_s(each), *_content(each)) for each in readings]))
