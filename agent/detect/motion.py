"""Follows each field's repeats, swings and modes.

Memory: three small structs a field.
"""

from msgspec import Struct

from agent.detect.cycle import Cycle
from agent.detect.modes import Modes
from agent.detect.stuck import Repeats


class Motion(Struct):
    repeats: list[Repeats] = []
    cycles: list[Cycle] = []
    modes: list[Modes] = []
    readings: int = 0

    def rearrange(self, columns: list[int]) -> None:
        self.repeats = [Repeats() if c < 0 else self.repeats[c] for c in columns]
        self.cycles = [Cycle() if c < 0 else self.cycles[c] for c in columns]
        self.modes = [Modes.of(0, 0) if c < 0 else self.modes[c] for c in columns]

    def follow(
        self, columns: list[list[float]], times: list[float], caution: float
    ) -> tuple[list[int], int | None]:
        """The columns that repeat unusually, and one that has left its cycle or its modes."""
        stride, time_s = len(times), times[-1]
        self.readings += stride
        repeating, halted = [], None
        for column, values in enumerate(columns):
            repeats, cycle, last = self.repeats[column], self.cycles[column], values[-1]
            if last != last:
                cycle.began += stride
                cycle.due += stride
                continue
            repeats.follow(values, times)
            if repeats.count > repeats.longest and repeats.unusual:
                repeating.append(column)
                continue
            cycle.follow(last, self.readings, stride, time_s, caution)
            if self.modes[column].follow(last, stride, caution) or (
                self.readings > cycle.due and cycle.halted(self.readings, stride)
            ):
                halted = column
        return repeating, halted

    def fit(self, heights: list[float], lowest: list[float], highest: list[float]) -> None:
        """`heights` are the moves that count as a swing."""
        for column, height in enumerate(heights):
            if not self.cycles[column].fits(height):
                self.cycles[column] = Cycle(height)
            if not self.modes[column].fits(modes := Modes.of(lowest[column], highest[column])):
                self.modes[column] = modes

    def forget(self) -> None:
        """The cycles and modes from before an adoption no longer apply."""
        self.cycles = [Cycle() for _ in self.cycles]
        self.modes = [Modes.of(0, 0) for _ in self.modes]

    def resume(self) -> None:
        """After an incident, a cycle gets the time to start again."""
        for cycle in self.cycles:
            cycle.due = max(cycle.due, self.readings + 2 * cycle.longest)
