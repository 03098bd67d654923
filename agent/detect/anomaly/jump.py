"""A sudden step in a channel. It is a fault even where it lands within the usual range."""

from msgspec import Struct

from agent.detect.anomaly.signs import STEP, VALUE
from agent.model.arrays import Floats

_HOLD_READINGS, _LONGEST_HOLD_READINGS = 20, 600


class Jump(Struct):
    channel: int
    before: float
    size: float
    hold: int
    """For how many readings the jump alone keeps an incident open."""
    slope: float
    """How far the channel may move in a reading of its own accord."""
    stands: bool = True
    undone: bool = False
    """Whether it ended with a jump back."""

    @classmethod
    def of(cls, channel: int, before: float, after: float, score: float, slope: float) -> "Jump":
        hold = int(min(_HOLD_READINGS * score, _LONGEST_HOLD_READINGS))
        return cls(channel, before, after - before, hold, slope)

    def follow(self, earlier: Floats, signs: Floats, readings: int) -> None:
        """`earlier` are the values before the block of `signs`, which ends `readings` after it."""
        value = float(signs[-1, VALUE, self.channel])
        if signs[:, STEP, self.channel].max() > 0.6 * abs(self.size):
            self.undone |= (value - float(earlier[self.channel])) / self.size < -0.5
        left = (value - self.before) / self.size + self.slope * readings / abs(self.size)
        self.stands = self.stands and not self.undone and left > 0.5

    def is_undone_by(self, steps: Floats) -> bool:
        return bool(0.6 < -steps[self.channel] / self.size < 1.6)
