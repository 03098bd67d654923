"""The same values said twice count once: a radio's burst, a redelivery, an event and its status."""

from math import inf

from msgspec.structs import replace

from agent.model.readings import MAX_FIELDS, Reading


class Repeats:
    """Memory: one reading, of at most 2 × MAX_FIELDS values. It is not stored."""

    def __init__(self) -> None:
        self._said = Reading("", {})
        self._said_s = -inf

    def news(self, reading: Reading, mono_s: float, within_s: float) -> Reading | None:
        """What is left of a reading without what has just been said, if anything."""
        said = self._said
        if reading.time_s is None or said.time_s is None:
            same_time, burst = False, mono_s - self._said_s < within_s
        else:
            same_time = reading.time_s == said.time_s
            burst = abs(reading.time_s - said.time_s) < within_s
        if (same_time or burst) and (reading.values, reading.faults) == (said.values, said.faults):
            return None
        if burst and reading.values.keys() != said.values.keys() and len(said.values) < MAX_FIELDS:
            # Some devices tell one change in two shapes of message.
            self._said = replace(said, values=said.values | reading.values)
            values = {name: x for name, x in reading.values.items() if said.values.get(name) != x}
            return replace(reading, values=values) if values or reading.faults else None
        self._said, self._said_s = reading, mono_s
        return reading
