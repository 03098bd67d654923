"""Fields that follow others: each is judged by its residual from the one or two that predict it.

A broken relation shows in every regression that includes the faulty field, and most in its own
(Hawkins's regression adjustment).
"""

from collections.abc import Mapping
from math import inf

from agent.detect.baseline import charts, days, extremes, readings, regression
from agent.detect.baseline.charts import DAY_S
from agent.detect.baseline.field import FieldMonitor
from agent.detect.baseline.findings import Finding
from agent.detect.baseline.state import Extremes, FieldState, Readings, RelationsState

_FIRST_FIT = 200
"""Readings, or half of calibration. The other half shows how large the residuals usually are."""
_MOST_BETWEEN_FITS = 4096
"""Readings. Until then it is a quarter of those so far."""
_MEMORY_S = 28 * DAY_S
"""Of the covariances."""
_ALL_LOADS_S = 7 * DAY_S
"""Any two fields that switch on together are in line, until a week has shown other loads."""
_FIXED_AFTER_S = 14 * DAY_S
"""From this age a regression stays as it is, or it would follow slow wear."""
_LIKE_LOAD = 0.25
"""Widths of a field's usual range, between two predictions."""
_CLEAR_CHANGE = 0.05
"""Widths of a day's range. The field whose own range has changed this much more is to blame."""


def _judge(field: FieldState, own: Readings, residual: float, predicted: float) -> bool:
    """Returns whether the residual is unusual."""
    usual, chart = own.relation, field.charts.get("relation")
    if chart and chart.alarm:
        # A fault may show only under some loads, so a recovery counts only under a like one.
        unlike = abs(predicted - chart.predicted) > _LIKE_LOAD * (own.level.high - own.level.low)
        recent = field.time_s - chart.abnormal_s < 3 * (chart.abnormal_s - chart.since_s)
        if unlike and recent and usual.low - usual.below < residual < usual.high + usual.above:
            return True
    if chart or not usual.low <= residual <= usual.high:
        readings.judge(field, "relation", usual, residual, 2)
        if chart := field.charts.get("relation"):
            if chart.value == residual:
                chart.predicted = predicted
            return True
    if not field.alarm and not usual.block_low <= residual <= usual.block_high:
        extremes.note(usual, residual)
    return False


def _switches_off(field: FieldState) -> bool:
    return bool(field.readings and days.rests_at_zero(extremes.typical(field.readings.level, 0.8)))


class Relations:
    def __init__(
        self, saved: RelationsState | None, fields: dict[str, FieldMonitor], calibration: int
    ) -> None:
        first_fit = min(calibration // 2, _FIRST_FIT)
        self.saved = saved or RelationsState(regression.new([]), first_fit)
        self._fields = fields

    def predictors(self, name: str) -> tuple[str, ...]:
        own = self.saved.regressions.get(name)
        return tuple(own.slopes) if own else ()

    def coupled(self, name: str) -> set[str]:
        return regression.coupled(self.saved.moments, name)

    def observe(self, values: Mapping[str, float]) -> bool:
        """After each field has seen its value. Returns whether a residual is unusual."""
        saved, fields, unusual = self.saved, self._fields, False
        for name, own in saved.regressions.items():
            monitor = fields[name]
            state, level = monitor.state, monitor.level
            residual = level - own.intercept
            if name not in values or monitor.suspect or residual == inf or not state.readings:
                continue
            for other, slope in own.slopes.items():
                predictor = fields[other]
                if other not in values or predictor.suspect or (x := predictor.level) == inf:
                    break
                if not (state.alarm or predictor.is_usual):
                    break
                residual -= slope * x
            else:
                unusual |= _judge(state, state.readings, residual, level - residual)
                if values[name] > state.cycle.on_above:
                    state.days.residual_total += residual
                    state.days.residual_count += 1
        saved.count += 1
        if saved.count <= _FIRST_FIT:
            self._learn(values, 1)
        elif not saved.count % (every := 8 if saved.count < _MOST_BETWEEN_FITS else 32):
            self._learn(values, every)
        return unusual

    def blame(self, findings: list[Finding]) -> list[Finding]:
        """Without the fields that only disagree with a predictor which is itself more to blame."""
        excused = [f for f in findings if any(self._is_worse(p, f) for p in f.predictors)]
        for finding in excused:
            del self._fields[finding.name].state.charts[finding.statistic]
        return [finding for finding in findings if finding not in excused]

    def drop(self, name: str) -> None:
        saved = self.saved
        regression.drop(saved.moments, name)
        for other, own in list(saved.regressions.items()):
            if name == other or name in own.slopes:
                self._forget(other)

    def _is_worse(self, name: str, finding: Finding) -> bool:
        rival, own = self._fields[name].state, self._fields[finding.name].state
        if rival.alarm:
            return True
        worst = max((chart.excess for chart in rival.charts.values()), default=0.0)
        if worst and (len(finding.predictors) == 1 or finding.statistic == "day_relation"):
            # Such residuals cannot say which is at fault, but a change in its own range may.
            more = days.range_change(rival.days) - days.range_change(own.days)
            if abs(more) > _CLEAR_CHANGE:
                return more > 0
        return (worst, name) > (finding.excess, finding.name)

    def _learn(self, values: Mapping[str, float], weight: int) -> None:
        saved, fields = self.saved, self._fields
        if len(values) > len(saved.moments.names):
            for name in [name for name in saved.moments.names if name not in values]:
                self.drop(name)
            saved.moments = regression.new(list(values))
            saved.fit_at = max(saved.fit_at, saved.count + min(saved.count, _FIRST_FIT) - 1)
        row = []
        for name in saved.moments.names:
            monitor = fields[name]
            if name not in values or monitor.state.alarm or monitor.suspect or monitor.level == inf:
                return
            row.append(monitor.level)
        regression.add(saved.moments, row, weight)
        if saved.count >= saved.fit_at:
            self._fit()

    def _fit(self) -> None:
        saved, fields = self.saved, self._fields
        readings_between = min(saved.count // 4, _MOST_BETWEEN_FITS)
        saved.fit_at = saved.count + readings_between
        span_s = readings_between * fields[saved.moments.names[0]].state.interval_s
        regression.fade(saved.moments, max(0.5, 1 - span_s / _MEMORY_S))
        fitted = regression.fit(saved.moments, saved.regressions)
        for name in saved.regressions.keys() - fitted.keys():
            self._forget(name)
        for name, own in fitted.items():
            age_s = fields[name].state.age_s
            early = age_s < _ALL_LOADS_S and _switches_off(fields[name].state)
            if age_s < _FIXED_AFTER_S if name in saved.regressions else not early:
                saved.regressions[name] = own

    def _forget(self, name: str) -> None:
        del self.saved.regressions[name]
        state = self._fields[name].state
        if state.readings:
            state.readings.relation = Extremes()
        dropped = [state.charts.pop(each, None) for each in ("relation", "day_relation")]
        if state.alarm and any(chart and chart.alarm for chart in dropped):
            state.alarm.unjudged = not charts.in_alarm(state)
        days.forget_column(state.days, days.RESIDUAL)
