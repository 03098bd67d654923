"""When a shift of a field's mean began and ended: the CUSUM estimates of a change point.

A chart knows these only roughly, since it pools neighbouring hours and averages over its span. Here
each period is compared with its own expected value. It speaks for the shift if it lies over half
of the shift's size from that.
"""

import numpy as np
from msgspec import Struct

from agent.detect.baseline.cusum import Chart, Finding
from agent.detect.baseline.parameters import FEATURES
from agent.model.arrays import Floats
from agent.model.clocks import HOUR_S

_MOST_AGAINST = 96
"""No more normal quarters of an hour than this count against a shift, so that one which shows only
in working hours outlasts a weekend."""


def hours_shifted(residuals: Floats, finding: Finding) -> int:
    """For how many of the last hours the finding has held. A residual may be NaN."""
    gains = np.nan_to_num(finding.side * residuals - finding.size / 2)
    return int(np.append(0, gains[::-1].cumsum()).argmax())


class ShiftEnd(Struct):
    """The end of a shift, as far as the quarters of an hour so far can tell."""

    time_s: float = 0.0
    shift: float = 0.0
    """How far the mean had moved when it first signalled. It is negative for a fall."""
    against: float = 0.0
    """The evidence since `time_s` that the shift is over, in normal quarters."""

    def add(self, residual: float, end_s: float, chart: Chart) -> None:
        """Take the next quarter's distance from its expected value, which may be NaN."""
        finding = chart.latest
        if finding.side * self.shift <= 0:
            self.shift, self.against = finding.side * finding.size, 0.0
        # A shift that has shrunk has still lasted into the span of the latest abnormal value. One
        # that is abnormal only by the narrower allowance of a signal may be chance.
        if finding.excess > FEATURES[finding.feature].allowance:
            self.time_s = max(self.time_s, finding.end_s - chart.span_h * HOUR_S)
            if finding.end_s == end_s and chart.span_h <= 1:
                self.against = 0.0
        if residual == residual and self.shift:
            gain = 2 * residual / self.shift - 1
            self.against = min(max(self.against - gain, 0.0), _MOST_AGAINST)
            if not self.against:
                self.time_s = end_s
