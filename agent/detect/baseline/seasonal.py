"""One field's references for one day, which are estimated as the day begins.

Every slot has an *own* reference: the same hour of like days, given a context field where that
helps. It may also have a *related* one, given another field of the machine or the peers' median.
"""

from collections.abc import Container, Iterator
from math import inf, isnan, nan
from typing import Any, NamedTuple

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from agent.detect.baseline import reference
from agent.detect.baseline.cusum import Basis, Comparison, Finding
from agent.detect.baseline.features import POOLED, LikeDays, measure, slots_of
from agent.detect.baseline.hours import LEARNED, MUTED, PAST_DAYS, Hours, Series
from agent.detect.baseline.like_days import CLOSED, HOLIDAY, like_kinds
from agent.detect.baseline.parameters import HIGHEST, LOWEST, MEAN, MOVEMENT, Feature, Parameters
from agent.detect.baseline.reference import Range
from agent.model.aggregates import QUARTER_S, Aggregate
from agent.model.arrays import Bools, Floats, Ints
from agent.model.clocks import HOUR_S

_LOW, _CENTRE, _HIGH, _WIDTH, _SCALE, _SLOPE, _X_LOW, _X_CENTRE, _X_HIGH = range(9)
"""The columns of a table of references. The last three are the predictor's own usual range. A table
with no predictor ends before _SLOPE."""
_FIRST_WEEKDAY = 3
"""The weekday of day 0, 1 January 1970."""
_LEAST_WIDTH = 1e-37
"""Single precision holds no smaller width. A slot with none is not compared."""
_QUARTILE = 0.25
"""A mean is usual at an hour if it lies between that hour's quartiles over all days."""
_REGRESSION_DAYS = 2
"""A regression's residuals count as this many fewer days, for what it has fitted to them."""


class Predictor(NamedTuple):
    name: str
    series: Series
    peers: int = 0
    """If the series is the median of a group of peers, the number of its other members."""
    is_steadier: bool = False
    """It is less noisy than the field that it predicts, as a drive is than a vibration."""


class Day(Struct, frozen=True):
    """A day, and what the site knows about it."""

    number: int
    kinds: Ints
    """The kinds of the PAST_DAYS before it, and its own."""
    context: Predictor | None = None
    related: Predictor | None = None


class _Regression(NamedTuple):
    predictor: Predictor
    usual: Floats
    """By column, the predictor's usual value in each hour of yesterday and today."""
    table: Floats


class Seasonal:
    """Memory: 4 kB, and 6 kB for each predictor that helps."""

    def __init__(self, hours: Hours, day: Day, resolution: float | None, p: Parameters) -> None:
        """`resolution` is None for a state, whose range is 1 even if it has never changed."""
        self.day = day.number
        self._kind = {CLOSED: "a closed day", HOLIDAY: "a holiday"}.get(day.kinds[-1], "")
        self.scale = 0.0
        """The size of the range of the field's hourly means."""
        self._ends = nan, nan
        """The lowest and the highest mean that is usual at any hour of the day."""
        self._hours, self._p, self._slots = hours, p, slots_of(p.seasonal)
        self._plain: Floats | None = None
        self._context: _Regression | None = None
        self._related: _Regression | None = None
        with np.errstate(all="ignore"):
            self._estimate(day, resolution)

    @property
    def predictors(self) -> list[Series]:
        return [each.predictor.series for each in (self._context, self._related) if each]

    def knows(self, name: str) -> bool:
        """Whether the feature of this name has a reference today."""
        widths = () if self._plain is None else self._plain[self._slots.named(name), _WIDTH]
        return bool(np.isfinite(widths).any())

    def band(self, hour: int, start_s: int) -> tuple[float, float] | None:
        """The usual range of the readings in a quarter of an hour of today."""
        if self._plain is None:
            return None
        low, high = self._both_ends(hour, None, start_s)
        return (low, high) if low <= high else None

    def would_show(self, finding: Finding, hour: int) -> bool:
        """Whether the finding's value would be abnormal in this hour of today."""
        table = self._context.table if self._context else self._plain
        return table is not None and any(
            self._range(table, slot, nan).excess(finding.value, finding.side) > each.allowance
            for each, slot in self._slots.by_hour[hour]
            if each.name == finding.feature and finding.side in each.sides
        )

    def residuals(self, hour: int) -> Floats:
        """Each hour's mean less its own median, from yesterday up to this hour of today."""
        means = np.array(self._hours.two_days(self.day, MEAN))
        found: Floats = means - self._usual[MEAN, :48] if self._plain is not None else means * nan
        return found[: 25 + hour]

    def expected(self, hour: int, start_s: int, basis: Basis) -> float:
        """The expected mean of a quarter of an hour of today, on this basis. It may be NaN."""
        if self._plain is None:
            return nan
        if (by := self._related if basis == "related" else self._context) is None:
            return float(self._usual[MEAN, 24 + hour])
        slot = next(slot for feature, slot in self._slots.by_hour[hour] if feature.span_h >= 1)
        return self._range(by.table, slot, by.predictor.series.quarter(start_s)).centre

    def compare(
        self,
        quarter: Aggregate,
        hour: int,
        ends_hour: bool,
        is_muted: bool,
        charted: Container[str],
    ) -> Iterator[Comparison]:
        """Compare each feature that ends with this quarter, which lies in this hour of today.

        The longer spans leave out the hours of a mute, unless that goes on. A usual value may be
        left out, unless its feature is `charted`.
        """
        if self._plain is None:
            return
        masks = self._hours.two_days_of_masks(self.day) if ends_hour else None
        if masks and is_muted:
            masks = [LEARNED if mask == MUTED else mask for mask in masks]
        has_predictor = self._context or self._related
        for feature, slot in self._slots.by_hour[hour]:
            unmasked = nan
            if feature.span_h < 1:
                value = self._of_quarter(feature, quarter)
            elif masks:
                values = self._hours.two_days(self.day, feature.column)
                usual, own_masks = (
                    self._usual[feature.column],
                    masks if feature.span_h > 1 else None,
                )
                value = measure(feature, hour, values, own_masks, usual)
                if own_masks and min(own_masks) < feature.span_h and MUTED not in own_masks:
                    unmasked = measure(feature, hour, values, None, usual)
            else:
                return
            low, _, high = self._plain[slot, :_WIDTH].tolist()
            is_usual = low <= value <= high and isnan(unmasked)
            if has_predictor or feature.name in charted or not is_usual:
                for each in self._compare_slot(feature, slot, value, quarter, hour, masks):
                    each.unmasked = unmasked
                    yield each

    def _of_quarter(self, feature: Feature, quarter: Aggregate) -> float:
        """The reading that is nearest to the usual range, so that one spike is no fault.

        A predictor is known by its mean, so against one the mean is taken. A quarter with no
        reading of its own has no value, since one reading of an hourly meter would count as four.
        """
        if not quarter.count:
            return nan
        if self._context or self._related:
            return quarter.mean
        return quarter.min if feature.column == HIGHEST else quarter.max

    def _compare_slot(
        self,
        feature: Feature,
        slot: int,
        value: float,
        quarter: Aggregate,
        hour: int,
        masks: list[float] | None,
    ) -> Iterator[Comparison]:
        assert self._plain is not None
        p, context, related = self._p, self._context, self._related
        end_s = quarter.start_s + QUARTER_S
        # A mean of many hours crosses its edge when about half of them have been abnormal.
        is_long_mean = feature.span_h > 1 and feature.reduce == "mean"
        start_s = end_s - feature.span_h * HOUR_S * (0.5 if is_long_mean else 1)
        tight_width = p.tight * self._plain[slot, _WIDTH] if feature.span_h <= 1 else 0

        def predictor_value(regression: _Regression | None) -> float:
            if regression is None or not abs(regression.table[slot, _SLOPE]) > 0:
                return nan
            series = regression.predictor.series
            if series.is_masked(24 * self.day + hour):
                return nan
            if feature.span_h < 1:
                return series.quarter(quarter.start_s)
            values, usual = series.two_days(self.day, feature.column), regression.usual
            own_masks = masks if feature.span_h > 1 else None
            return measure(feature, hour, values, own_masks, usual[feature.column])

        def comparison(side: int, usual: Range, basis: Basis, by: _Regression | None) -> Comparison:
            finding = Finding(
                feature.name, 1 if side > 0 else -1, value, usual, start_s, end_s, basis
            )
            found = Comparison(feature, finding, is_tight=bool(by) and usual.width < tight_width)
            finding.day = self._kind
            finding.is_mistimed = finding.excess > 0 and self._is_mistimed(found)
            if by:
                finding.predictor, finding.peers = by.predictor.name, by.predictor.peers
            if feature.span_h < 1:
                found.reached = quarter.max if side > 0 else quarter.min
                if finding.excess > 0:
                    low, high = self._both_ends(hour, by, quarter.start_s)
                    ends = (low, usual.high) if side > 0 else (usual.low, high)
                    finding.quoted = quarter.mean, *ends
            return found

        context_x, x = predictor_value(context), predictor_value(related)
        own = self._range(context.table if context else self._plain, slot, context_x)
        context = None if isnan(context_x) else context
        for side in feature.sides:
            by_itself = comparison(side, own, "context" if context else "own", context)
            if related and _has_seen(related, slot, x):
                beside = comparison(side, self._range(related.table, slot, x), "related", related)
                # Of two fields that disagree, the one that has left its own range is to blame.
                predicted = related.table[slot, _SLOPE] * (x - related.table[slot, _X_CENTRE])
                has_moved_more = side * (value - own.centre + predicted) > 0
                beside.is_to_blame = own.excess(value, side) > p.blame_excess and has_moved_more
                beside.may_share_blame = related.predictor.is_steadier
                if related.predictor.peers and not context:
                    by_itself.is_to_blame = beside.finding.excess > feature.allowance
                yield beside
            yield by_itself

    def _is_mistimed(self, comparison: Comparison) -> bool:
        """Whether the field has a timetable, by which it goes about as far as this at times."""
        feature, finding = comparison.feature, comparison.finding
        if comparison.is_shortfall or not (feature.span_h < 24 and feature.is_of_level):
            return False
        end, usual = self._ends[int(finding.side > 0)], finding.usual
        is_near = finding.side * (finding.value - end) <= usual.width
        return is_near and usual.excess(end, finding.side) > feature.allowance

    def _both_ends(self, hour: int, by: _Regression | None, start_s: int) -> tuple[float, float]:
        """The range of a quarter's readings, from the slots of the lowest and the highest."""
        assert self._plain is not None
        by = by or self._context
        x = by.predictor.series.quarter(start_s) if by else nan
        if by and isnan(x):
            # The predictor has yet to close this quarter.
            x = by.predictor.series.quarter(start_s - QUARTER_S)
        table, low, high = by.table if by else self._plain, nan, nan
        for slot in self._slots.of_quarters[hour]:
            usual = self._range(table, slot, x)
            # NaN fails every comparison, so a slot with no reference gives way to the other.
            low = usual.low if isnan(low) or usual.low < low else low
            high = usual.high if isnan(high) or usual.high > high else high
        return low, high

    def _range(self, table: Floats, slot: int, x: float) -> Range:
        """A slot's range for this value of its predictor. For NaN, that for any usual value."""
        row = table[slot].tolist()
        if len(row) == _SLOPE or not row[_SLOPE]:
            return Range(*row[:_SLOPE])
        low, centre, high, width, scale, slope, x_low, x_centre, x_high = row
        if isnan(x):
            least, most = sorted((slope * x_low, slope * x_high))
            width += self._p.range_share * (most - least)
            return Range(low + least, centre + slope * x_centre, high + most, width, scale)
        shift = slope * x
        width += self._p.extrapolation * abs(slope) * max(x - x_high, x_low - x, 0)
        return Range(low + shift, centre + shift, high + shift, width, scale)

    # Estimation

    def _estimate(self, day: Day, resolution: float | None) -> None:
        p, slots, learned = self._p, self._slots, self._hours.learned(day.number)
        means = learned[MEAN, : 24 * PAST_DAYS].reshape(PAST_DAYS, 24)
        weekday = (day.number + _FIRST_WEEKDAY) % 7
        like = like_kinds(means, day.kinds[:-1], weekday, p)
        is_unseen = not like[day.kinds[-1]].any()
        if is_unseen:
            like[:, :HOLIDAY] = True
        like_today = like[day.kinds[-1], day.kinds[1:-1]] & np.isfinite(means[1:]).any(axis=1)
        # No past day tells what to expect of a span that reaches into a holiday or a new weekday.
        is_comparable = not is_unseen and day.kinds[-2] != HOLIDAY
        like_yesterday = like[day.kinds[-2], day.kinds[:-2]] & is_comparable
        if not like_today.any():
            return

        low, _, high = reference.quantiles(learned[[MEAN, MOVEMENT]], p.tail)
        lows, _, highs = reference.quantiles(means.T, _QUARTILE)
        self._ends = float(np.fmin.reduce(lows)), float(np.fmax.reduce(highs))
        self.scale = 1.0 if resolution is None else float(high[0] - low[0])
        is_movement = slots.columns == MOVEMENT
        scales = np.where(is_movement, np.fmax(high[1], resolution is None), self.scale)
        is_day_mean = slots.named("day") | slots.named("wear")
        shares = np.where(is_day_mean, p.day_scale_share, p.scale_share)
        shares[is_movement] = p.movement_share
        floors = shares * scales + p.resolutions * (resolution or 0)
        own = LikeDays(learned, like_today, like_yesterday)
        samples = own.samples(slots, own.missing)
        plain = self._table(samples, None, scales, floors)
        if is_unseen and self._has_timetable(plain):
            # A field with a timetable may have another on a weekday that has not been seen yet.
            return
        self._plain, self._usual = plain, own.usual.astype(np.float32)

        def regress(predictor: Predictor, base: Floats, share: float) -> tuple[_Regression, Bools]:
            """The regression, and the slots of the features whose ranges it narrows enough."""
            theirs = LikeDays(predictor.series.learned(day.number), like_today, like_yesterday)
            table = self._table(samples, theirs.samples(slots, own.missing), scales, floors)
            both = np.isfinite(table[:, _WIDTH] + base[:, _WIDTH])
            ranges, widths = (
                [slots.sum_by_feature(np.where(both, each, nan)) for each in pair]
                for pair in (
                    [t[:, _HIGH] - t[:, _LOW] for t in (table, base)],
                    [t[:, _WIDTH] for t in (table, base)],
                )
            )
            helps = both & (ranges[0] < share * ranges[1]) & (widths[0] < widths[1])
            return _Regression(predictor, theirs.usual.astype(np.float32), table), helps

        if day.context:
            context, helps = regress(day.context, plain, p.helps)
            context.table[~helps] = 0
            context.table[~helps, :_SLOPE] = plain[~helps]
            self._context = context if helps.any() else None
        if day.related:
            base = self._context.table if self._context else plain
            related, helps = regress(day.related, base, p.helps if day.related.peers else p.follows)
            related.table[~helps] = nan
            self._related = related if helps.any() else None

    def _table(self, samples: Floats, x: Floats | None, scales: Floats, floors: Floats) -> Floats:
        """Each slot's reference, given the predictor `x` if there is one."""
        p, slots = self._p, self._slots
        columns = _SLOPE if x is None else _X_HIGH + 1
        table: NDArray[Any] = np.empty((len(samples), columns), np.float32)
        if x is not None:
            table[:, _SLOPE] = reference.slopes(samples, x)
            samples = samples - table[:, _SLOPE, None] * x
        days = np.isfinite(samples).sum(axis=1) / len(POOLED)
        whole_day = np.where(days >= p.robust_days, len(POOLED), 0)
        low, centre, high = reference.quantiles(samples, p.tail, whole_day)
        if x is not None:
            table[:, _X_LOW:] = reference.quantiles(x, p.tail, whole_day).T

        ranges = high - low
        widths = p.range_share * np.fmax(ranges, p.typical_share * slots.median_by_feature(ranges))
        if (is_quarter := slots.named("quarter")).any():
            lowest, highest = (centre[is_quarter & (slots.columns == c)] for c in (LOWEST, HIGHEST))
            widths[is_quarter] += np.tile(p.swing_share * np.abs(highest - lowest), 2)

        day_range = np.fmax.reduce(ranges[slots.named("day")], initial=nan)
        between_days = np.fmin(widths, p.day_ranges * day_range)
        between_days = np.where(slots.columns == MOVEMENT, widths, between_days)
        variances = reference.variances(samples[:, 1 :: len(POOLED)], low, high)
        share = reference.independent_share(*map(slots.sum_by_feature, variances))
        freedom = days - 1 - (0 if x is None else _REGRESSION_DAYS)
        freedom = np.where(freedom > 0.5, freedom, nan)
        widths += between_days * p.few_days / np.maximum(freedom * share, p.least_independent)
        widths += floors * (1 + p.few_days / np.maximum(freedom, p.least_independent))
        widths *= p.margin

        table[:, :_SLOPE] = np.array(
            [low, centre, high, np.where(widths > _LEAST_WIDTH, widths, nan), scales]
        ).T
        return table

    def _has_timetable(self, table: Floats) -> bool:
        """Whether the hours of the day differ by more than the same hour does from day to day."""
        hourly = table[self._slots.named("hour")]
        centres, ranges = hourly[:, _CENTRE], hourly[:, _HIGH] - hourly[:, _LOW]
        swing = np.fmax.reduce(centres, initial=nan) - np.fmin.reduce(centres, initial=nan)
        return not swing <= reference.median(np.concatenate((ranges, [nan])))


def _has_seen(related: _Regression, slot: int, x: float) -> bool:
    """Whether the relation is known at this value of the other field.

    A line through a running machine's values says nothing of a stopped one. The peers' median is
    the same quantity as the field, so its line holds at any value.
    """
    low, _, high = related.table[slot, _X_LOW:].tolist()
    margin = inf if related.predictor.peers else (high - low) / 2
    return bool(low - margin <= x <= high + margin)
