"""The fields of one name in a group of like machines, and what they do together.

A member that is late, muted, silent or abnormal is left out. Each figure is worked out once for all
members, so a group costs in proportion to its size.
"""

from collections.abc import Iterator
from math import inf, isnan, nan
from statistics import median

import numpy as np

from agent.detect.baseline import reference
from agent.detect.baseline.cusum import Comparison, Finding
from agent.detect.baseline.experience import Experience
from agent.detect.baseline.features import measure
from agent.detect.baseline.hours import LEARNED, Hours
from agent.detect.baseline.parameters import BOTH_SIDES, MEAN, PEERS, PEERS_NOW, Parameters
from agent.detect.baseline.reference import Range
from agent.model.aggregates import QUARTER_S, Aggregate
from agent.model.arrays import Floats
from agent.model.clocks import DAY_S
from agent.model.readings import LEAST_PEERS

_DEVIATIONS = 3
"""The peers' range is their median, and this many median absolute deviations on each side."""
_SPREAD_QUARTERS = 96
"""Whether the peers move together is judged over about this many quarters of an hour."""
_QUARTER_SCALES = 4
"""A quarter's width gains this many times `scale_share`, since a cloud reaches each in turn."""
_NO_USUAL = np.full(48, nan)


class PeerGroup:
    """As a `Series`, it is the members' median. Memory: 28 kB for the day, and the members."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.members: dict[Hours, Experience] = {}
        self._closed_s = 0.0
        self._late: Hours | None = None
        """The member that was last waited for, and is likely to be still."""
        self._now = nan, nan
        """The median and the spread of the quarter that ends at `_closed_s`."""
        self._hours: dict[tuple[int, int], list[float]] = {}
        self._day_range: tuple[float, float] | None = None
        self._learned: tuple[int, Floats, Floats] | None = None
        self._spread, self._quarters = 0.0, 0

    def is_awaited(self, end_s: float) -> bool:
        if self._closed_s == end_s:
            return False
        if not (self._late in self.members and self._late and self._late.is_awaited(end_s)):
            self._late = next((each for each in self.members if each.is_awaited(end_s)), None)
        return self._late is not None

    def close(self, start_s: int, hour: int) -> None:
        """From now on, answer for the quarter that starts at this time, in this local hour."""
        if self._closed_s == start_s + QUARTER_S:
            return
        self._closed_s, self._hours, self._day_range = start_s + QUARTER_S, {}, None
        values = [
            each.quarters[start_s]
            for each in self.members
            if start_s in each.quarters and not each.is_masked(hour)
        ]
        self._now = _centre_and_spread(values, LEAST_PEERS - 1)
        if not isnan(self._now[1]):
            self._quarters = min(self._quarters + 1, _SPREAD_QUARTERS)
            self._spread += (self._now[1] - self._spread) / self._quarters

    def is_masked(self, hour: int) -> bool:
        return False

    def quarter(self, start_s: int) -> float:
        return self._now[0] if self._closed_s == start_s + QUARTER_S else nan

    def two_days(self, today: int, column: int) -> list[float]:
        if (today, column) not in self._hours:
            values = np.array([each.two_days(today, column) for each in self.members])
            masks = np.array([each.two_days_of_masks(today) for each in self.members])
            self._hours[today, column] = _median(np.where(masks == LEARNED, values, nan)).tolist()
        return self._hours[today, column]

    def learned(self, today: int) -> Floats:
        return self._past(today)[0]

    def residuals(self, own: Hours, hour: int) -> Floats:
        """A member's hourly means less the median's, over the PAST_DAYS and up to this hour."""
        today = hour // 24
        found: Floats = own.learned(today)[MEAN] - self.learned(today)[MEAN]
        found[-48:] = np.subtract(own.two_days(today, MEAN), self.two_days(today, MEAN))
        return found[: len(found) - 23 + hour % 24]

    def compare(
        self,
        own: Hours,
        quarter: Aggregate,
        hour: int,
        ends_hour: bool,
        floor: float,
        scale: float,
        p: Parameters,
    ) -> Iterator[Comparison]:
        """Compare a member with the others in the closed quarter, and in the day up to its end.

        `scale` is the size of the member's range, and `floor` the least that a width can be.
        """
        end_s, others = self._closed_s, len(self.members) - 1
        centre, spread = self._now
        if quarter.count and self._spread < p.together * scale and not isnan(centre):
            extra = (_QUARTER_SCALES - 1) * p.scale_share * scale
            usual = _range(centre, max(spread, self._spread), floor + extra, scale, p)
            expected = self._past(hour // 24)[1][hour % 24]
            for side in BOTH_SIDES:
                finding = Finding(PEERS_NOW.name, side, quarter.mean, usual, quarter.start_s, end_s)
                finding.basis, finding.predictor, finding.peers = "peers", self.name, others
                # If most members have failed, the median is what has left the usual.
                has_moved_more = side * (quarter.mean + centre - 2 * expected) > 0
                yield Comparison(PEERS_NOW, finding, has_moved_more, is_tight=True)
        if ends_hour and (hour + 1) % PEERS.every_h == 0:
            if self._day_range is None:
                means = [_day_mean(each, hour, masked=True) for each in self.members]
                self._day_range = _centre_and_spread([x for x in means if x == x], LEAST_PEERS)
            usual = _range(*self._day_range, floor, inf, p)
            value, unmasked = (_day_mean(own, hour, masked=each) for each in (True, False))
            for side in BOTH_SIDES:
                finding = Finding(PEERS.name, side, value, usual, end_s - DAY_S, end_s)
                finding.basis, finding.predictor, finding.peers = "peers", self.name, others
                yield Comparison(PEERS, finding, unmasked=unmasked)

    def _past(self, today: int) -> tuple[Floats, Floats]:
        """The median of the members' learned hours, and its own median at each hour of the day."""
        if self._learned is None or self._learned[0] != today:
            learned = _median(np.array([each.learned(today) for each in self.members]))
            self._learned = today, learned, reference.median(learned[MEAN].reshape(-1, 24).T)
        return self._learned[1:]


def _median(by_member: Floats) -> Floats:
    """The median over the first axis, or NaN where too few members have a value."""
    enough = np.isfinite(by_member).sum(axis=0) >= LEAST_PEERS - 1
    return np.where(enough, reference.median(np.moveaxis(by_member, 0, -1)), nan)


def _centre_and_spread(values: list[float], least: int) -> tuple[float, float]:
    if len(values) < least:
        return nan, nan
    centre = median(values)
    return centre, _DEVIATIONS * median(abs(value - centre) for value in values)


def _range(centre: float, spread: float, floor: float, scale: float, p: Parameters) -> Range:
    width = p.margin * (p.range_share * 2 * spread + floor)
    return Range(centre - spread, centre, centre + spread, width or nan, scale)


def _day_mean(hours: Hours, hour: int, *, masked: bool) -> float:
    today = hour // 24
    masks = hours.two_days_of_masks(today) if masked else None
    return measure(PEERS, hour % 24, hours.two_days(today, MEAN), masks, _NO_USUAL)
