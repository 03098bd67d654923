"""Judges a field's month, day by day, by the limits that were in force at each time."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping
from datetime import date, tzinfo

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from agent.history.types import Series
from agent.model.aggregates import QUARTER_S
from agent.model.arrays import Floats
from agent.model.events import utc
from agent.model.text import count, duration, moment
from agent.status import wording
from agent.status.fields import FieldFacts
from agent.web.charts.curves import Span, lowest_and_highest
from agent.web.charts.gaps import history_gaps
from agent.web.charts.geometry import LimitPeriod
from agent.web.charts.incident_spans import IncidentSpan

_GAPS_NAMED = 3
"""A day's remarks give the times of up to this many gaps, and otherwise only their total."""
_MAX_PLACES = 12
"""The most decimal places of a figure."""


class DayRow(Struct):
    """A row of a field's table: one day, or the whole month if `day` is None."""

    day: date | None
    quarters: slice
    """Its part of the field's series."""
    readings: int
    outside: int
    outside_s: float
    """The readings and the time that were outside a limit which was in force then."""
    old_outside: int
    """The quarters of release 0.2.0 that have a reading outside the first limit on record."""
    incidents: list[IncidentSpan]
    """The field's incidents of the kind `limit`."""
    gaps: list[Span]

    @property
    def is_empty(self) -> bool:
        return bool(self.quarters.start == self.quarters.stop)

    @property
    def tone(self) -> wording.Tone:
        if any(each.severity == "critical" for each in self.incidents):
            return "bad"
        is_marked = self.incidents or self.outside or self.outside_s or self.old_outside
        return "warning" if is_marked else "good"

    @property
    def missing(self) -> str:
        return duration(sum(end_s - start_s for start_s, end_s in self.gaps))

    def excursions(self) -> str:
        found = []
        if self.outside_s >= 1:
            found.append(f"outside the limit for {duration(self.outside_s)}")
        elif self.outside or self.outside_s:
            found.append("briefly outside the limit")
        if self.old_outside:
            found.append(f"outside the later limit in {count(self.old_outside, 'quarter-hour')}")
        tones = Counter(each.tone for each in self.incidents)
        if tones["critical"]:
            found.append(count(tones["critical"], "limit incident"))
        if tones["warning"]:
            found.append(count(tones["warning"], "warning"))
        if tones["withheld"]:
            found.append(f"{count(tones['withheld'], 'fault')} under a mute")
        return ", ".join(found) + (", with no incident" if found and not self.incidents else "")

    def remarks(self, zone: tzinfo) -> str:
        found = [self.excursions()]
        if self.is_empty:
            found.append("no readings")
        elif len(self.gaps) > (_GAPS_NAMED if self.day else 0):
            found.append(f"{count(len(self.gaps), 'gap')}, {self.missing} in all")
        elif self.gaps:
            times = (
                f"{_time_of_day(a, zone)}–{_time_of_day(b, zone, '24:00')}" for a, b in self.gaps
            )
            found.append(f"no readings {', '.join(times)}")
        elif not self.readings:
            found.append("no change was reported")
        return "; ".join(filter(None, found))


class FieldMonth:
    """One field's month: its limits, its gaps, a row for each day, and what they come to."""

    def __init__(
        self,
        field: FieldFacts,
        series: Series,
        limits: list[LimitPeriod],
        incidents: list[IncidentSpan],
        days: Mapping[date, Span],
        shown: Span,
    ) -> None:
        """`limits` has the field's periods from the month's start on, later ones too."""
        self.field, self.series, self.incidents = field, series, incidents
        month = shown[0], days[max(days)][1]
        self.limits = [each for each in limits if each.start_s < month[1]]
        self.gaps = history_gaps(series, field.sent_on_change, shown)
        self._has_limit = bool(limits)
        first = limits[0].field if limits else replace(field, limits=[])
        plain = [each for each in first.limits if not (each.average_s or each.during)]
        self._first = replace(first, limits=[each for each in plain if each.above is None])
        """The first limits on record, as far as a quarter's extremes can be compared with them."""
        self._is_old = np.isnan(series.seconds)
        """Which quarters release 0.2.0 stored."""
        self._lows, self._highs = lowest_and_highest(series)
        self._places = _decimal_places(np.append(series.min, series.max))
        required = [each.must_be for each in first.limits]
        self.counted_state = True not in required
        """The state whose time the table gives: the one that the limit forbids, or else true."""

        columns = series.count, series.outside, series.outside_s, self._old_outside()
        counted = np.nan_to_num(np.array(columns))

        def row(day: date | None, start_s: float, end_s: float) -> DayRow:
            part = slice(*np.searchsorted(series.start_s, [start_s, end_s]).tolist())
            readings, outside, outside_s, old = counted[:, part].sum(axis=1).tolist()
            own = [each for each in incidents if touches(each[:2], start_s, end_s)]
            gaps = [
                (max(a, start_s), min(b, end_s)) for a, b in self.gaps if a < end_s and b > start_s
            ]
            return DayRow(day, part, int(readings), int(outside), outside_s, int(old), own, gaps)

        self.days = [row(day, *span) for day, span in days.items()]
        self.whole = row(None, *month)

    def figures(self, row: DayRow) -> list[str]:
        """The lowest, mean and highest value. For a state: how often, how long and what share."""
        series, part = self.series, row.quarters
        if row.is_empty or (self.field.is_state and self._is_old[part].any()):
            return ["–"] * 3
        # A reading that has yet to stand for any time has a little weight, in case it is alone.
        weights = np.nan_to_num(series.seconds[part], nan=QUARTER_S).clip(min=1e-6)
        if not self.field.is_state:
            mean = series.mean[part] @ (weights / weights.sum())
            values = self._lows[part].min(), mean, self._highs[part].max()
            return [f"{value:z.{self._places}f}" for value in values]
        times, time_s = series.starts[part].sum(), float(series.on_s[part].sum())
        all_s = float(series.seconds[part].sum())
        if not self.counted_state:
            changes = np.rint(series.movement[part] * series.count[part]).sum()
            times, time_s = max(changes - times, 0), round(all_s - time_s, 3)
        return [f"{times:,.0f}", duration(time_s), _share(time_s / all_s) if all_s else "–"]

    def rules(self, zone: tzinfo) -> Iterator[str]:
        """Each limit of the month, with its dates."""
        for start_s, end_s, field in self.limits:
            dates = f"since {moment(utc(start_s), zone)}"
            if end_s < math.inf:
                dates = wording.period(utc(start_s), utc(end_s), zone)
            yield f"{'; '.join(field.rules())} ({dates})"

    def finding(self, zone: tzinfo, has_all_incidents: bool) -> tuple[wording.Tone, str]:
        """The month in a few sentences. The tone is `good` only if nothing is left in doubt."""
        whole, sentences = self.whole, []
        doubts = [*self._doubts(zone)] + ["Not every incident was read."] * (not has_all_incidents)
        if whole.tone != "good":
            days = count(sum(day.tone != "good" for day in self.days) or 1, "day")
            sentences.append(f"On {days}: {whole.excursions()}.")
            severities = {limit.severity for each in self.limits for limit in each.field.limits}
            if len(severities) > 1:
                sentences.append("Time outside a warning limit counts as outside the limit.")
        elif self.limits and not (doubts or whole.is_empty):
            sentences.append("Every recorded reading was within the limit.")
        elif self.limits and not whole.is_empty:
            sentences.append("No excursion and no limit incident is on record.")
        if whole.is_empty:
            sentences.append("No readings were recorded.")
        elif whole.gaps:
            sentences.append(
                f"The record has {count(len(whole.gaps), 'gap')}, {whole.missing} in all."
            )
        elif not self._is_old.any():
            sentences.append("The record has no gaps.")
        in_doubt = whole.tone == "good" and (doubts or whole.gaps or whole.is_empty)
        return "warning" if in_doubt else whole.tone, " ".join(sentences + doubts)

    def _doubts(self, zone: tzinfo) -> Iterator[str]:
        """Why a month without an excursion on record may still have had one."""
        starts_s = self.series.start_s
        if self._is_old.any():
            until = moment(utc(int(starts_s[self._is_old][-1]) + QUARTER_S), zone)
            yield (
                f"Up to {until} an earlier release kept the record, without its limits and"
                " without how long each value stood."
            )
            if rules := "; ".join(self._first.rules()):
                yield f"Those readings are compared with the first limit on record ({rules})."
        unlimited = ~self._is_old
        for start_s, end_s, _ in self.limits:
            unlimited &= (starts_s + QUARTER_S <= start_s) | (starts_s >= end_s)
        if self._has_limit and unlimited.any():
            length = duration(self.series.seconds[unlimited].sum())
            yield f"For {length} of the record, no limit is known to have been in force."
        if any(limit.average_s for each in self.limits for limit in each.field.limits):
            yield "A limit on an average shows only by its incidents."

    def _old_outside(self) -> Floats:
        """1 for each quarter of release 0.2.0 with a reading outside the first limit on record."""
        outside = np.zeros(len(self._is_old), bool)
        for limit in self._first.limits:
            if (low := limit.bound(-1)) is not None:
                outside |= self.series.min < low
            if (high := limit.bound(1)) is not None:
                outside |= self.series.max > high
        return (outside & self._is_old).astype(float)


def touches(span: Span, start_s: float, end_s: float) -> bool:
    """Whether a span, which may have no length, lies at least partly between these times."""
    return span[0] < end_s and (span[1] > start_s or span[0] >= start_s)


def _share(share: float) -> str:
    """A share in per cent, which is never rounded to none or to all."""
    if share in (0, 1):
        return f"{share:.0%}"
    return "< 0.1%" if share < 0.001 else "> 99.9%" if share > 0.999 else f"{share:.1%}"


def _decimal_places(values: Floats) -> int:
    """The decimal places that the readings have, up to five digits in all, and at least one."""
    values = values[~np.isnan(values)]
    largest = float(np.abs(values).max(initial=0)) or 1
    most = min(max(4 - math.floor(math.log10(largest)), 1), _MAX_PLACES)
    exact = (n for n in range(1, most) if np.allclose(values, values.round(n), 1e-6, 0))
    return next(exact, most)


def _time_of_day(time_s: float, zone: tzinfo, midnight: str = "00:00") -> str:
    return f"{utc(time_s).astimezone(zone):%H:%M}".replace("00:00", midnight)
