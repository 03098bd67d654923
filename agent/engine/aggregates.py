"""Each field's minimum, mean, maximum and count by quarter of an hour of the clock."""

from math import inf

from agent.model.aggregates import QUARTER_S, Aggregate


class Aggregates:
    """Memory: four numbers a field."""

    def __init__(self, device: str) -> None:
        self.device = device
        self.start_s = -inf
        """Of the unfinished quarter."""
        self._fields: dict[str, list[float]] = {}

    def covers(self, time_s: float) -> bool:
        return 0 <= time_s - self.start_s < QUARTER_S

    def add(self, values: dict[str, float], time_s: float) -> None:
        """`close` first, unless the unfinished quarter covers this time."""
        fields = self._fields
        if not fields:
            self.start_s = time_s // QUARTER_S * QUARTER_S
        for name, value in values.items():
            numbers = fields.get(name)
            if numbers is None:
                fields[name] = [value, value, value, 1]
                continue
            if value < numbers[0]:
                numbers[0] = value
            elif value > numbers[2]:
                numbers[2] = value
            numbers[3] += 1
            numbers[1] += value / numbers[3] - numbers[1] / numbers[3]

    def unfinished(self) -> list[Aggregate]:
        return [
            Aggregate(self.device, name, int(self.start_s), low, mean, high, int(count))
            for name, (low, mean, high, count) in self._fields.items()
        ]

    def close(self) -> list[Aggregate]:
        closed, self._fields, self.start_s = self.unfinished(), {}, -inf
        return closed
