"""Follows each field's repeats and swings.

Memory: two small structs a field.
"""

from msgspec import Struct

from agent.detect.cycle import Cycle
from agent.detect.stuck import Repeats

_MOVES_NOTED = 400


class Motion(Struct):
    repeats: list[Repeats] = []
    cycles: list[Cycle] = []
    readings: int = 0

    def rearrange(self, columns: list[int]) -> None:
        self.repeats = [Repeats() if c < 0 else self.repeats[c] for c in columns]
        self.cycles = [Cycle() if c < 0 else self.cycles[c] for c in columns]

    def follow(
        self, values: list[float], time_s: float, caution: float
    ) -> tuple[list[int], list[int], int | None]:
        """The columns that repeat unusually, those that were stuck and moved, and a halted one.

        This loop runs for every field of every reading, so its common paths call nothing.
        """
        reading = self.readings = self.readings + 1
        repeating, freed, halted, column = [], [], None, -1
        for value, repeats, cycle in zip(values, self.repeats, self.cycles, strict=True):
            column += 1  # noqa: SIM113
            if value == repeats.value:
                if not repeats.count:
                    repeats.since_s = time_s
                repeats.count += 1
                if repeats.count > repeats.longest and repeats.unusual:
                    repeating.append(column)
                    continue
            elif value != value:
                cycle.due += 1
                continue
            else:
                if repeats.count:
                    freed += [column] * repeats.stuck
                    repeats.end_run()
                if repeats.moves < _MOVES_NOTED or not repeats.low <= value <= repeats.high:
                    repeats.note_move(value)
                repeats.value = value
                onwards = (value - cycle.extreme) * cycle.direction
                if onwards > 0:
                    cycle.extreme = value
                elif onwards < -cycle.height:
                    cycle.extreme, cycle.direction = value, -cycle.direction
                    if cycle.direction > 0:
                        cycle.begin_period(reading, time_s, caution)
            if reading > cycle.due:
                halted = column
        return repeating, freed, halted

    def set_heights(self, spreads: list[float]) -> None:
        """`spreads` are the fields' mean distances from their means."""
        for column, spread in enumerate(spreads):
            if not self.cycles[column].fits(height := 1.3 * spread):
                self.cycles[column] = Cycle(height, self.repeats[column].value)

    def forget_halted(self) -> None:
        for column, cycle in enumerate(self.cycles):
            if self.readings > cycle.due:
                self.cycles[column] = Cycle(cycle.height, cycle.extreme)
