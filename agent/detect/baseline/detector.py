"""One device's readings in; which of its fields are abnormal or stuck, and no longer so, out."""

from collections.abc import Mapping
from datetime import UTC, tzinfo
from math import inf
from typing import Literal, NamedTuple

from agent.detect.baseline import charts, field, routine, stuck
from agent.detect.baseline.charts import DAY_S, HOUR_S, RULES
from agent.detect.baseline.field import FieldMonitor
from agent.detect.baseline.findings import Finding, explain
from agent.detect.baseline.hours import Settings
from agent.detect.baseline.relations import Relations
from agent.detect.baseline.state import Alarm, Baseline, Cusum, FieldState

SCALES = {"low": 1.6, "normal": 1.0, "high": 0.65}
"""What each `sensitivity` multiplies the margins by."""
_LARGEST = 1e30
"""Values are cut to this size, which single precision holds."""
_SAME_FAULT_S = HOUR_S
"""A field that turns abnormal this soon after another has the same fault."""
_DISTURBED_S = 6 * HOUR_S
"""For this long into an anomaly, or a twentieth of the age, the other fields learn nothing."""
_LONGEST_IDLE_S = 4 * DAY_S
"""A long weekend. An anomaly waits no longer than this for its machine to run again."""


class Change(NamedTuple):
    kind: Literal["anomaly", "stuck"]
    state: Literal["abnormal", "recovered", "adopted", "retired"]
    names: tuple[str, ...]
    """Of fields with one fault. Those that were abnormal already come last."""
    time_s: float = 0.0
    """About when the fault began or, for an anomaly that has recovered, when it last showed."""
    findings: tuple[Finding, ...] = ()


def _is_fresh(state: FieldState) -> bool:
    open_s = state.time_s - state.alarm.opened_s if state.alarm else _DISTURBED_S
    return open_s < min(_DISTURBED_S, state.age_s / 20)


class Detector:
    """Memory: about 8 kB a field, and the square of their number for the relations."""

    def __init__(
        self,
        calibration_readings: int = 400,
        sensitivity: str = "normal",
        zone: tzinfo = UTC,
        saved: Baseline | None = None,
    ) -> None:
        saved = saved or Baseline()
        self._settings = Settings(calibration_readings, SCALES[sensitivity], zone)
        self.fields = {name: FieldMonitor(f, self._settings) for name, f in saved.fields.items()}
        self._relations = Relations(saved.relations, self.fields, calibration_readings)
        self._watchful = True
        """Whether a field is in alarm, or has a chart that may lead to one."""

    @property
    def has_relations(self) -> bool:
        return bool(self._relations.saved.regressions)

    def state(self) -> Baseline:
        fields = {name: monitor.state for name, monitor in self.fields.items()}
        return Baseline(fields, self._relations.saved)

    def observe(
        self, values: Mapping[str, float], states: Mapping[str, float], time_s: float
    ) -> list[Change]:
        """`states` are 0 or 1."""
        fields, watchful = self.fields, self._watchful
        disturbed = watchful and any(_is_fresh(monitor.state) for monitor in fields.values())
        changes: list[Change] = []
        for name, value in ({**values, **states} if states else values).items():
            if not -_LARGEST < value < _LARGEST:
                value = _LARGEST if value > 0 else -_LARGEST
            monitor = fields.get(name) or self._add(name, value, time_s, name in states)
            if monitor.suspect:
                was_stuck = monitor.state.repeats.stuck
                monitor.observe(value, time_s, disturbed)
                changes += self._follow_stuck(name, monitor, was_stuck)
            else:
                monitor.observe(value, time_s, disturbed)
            if monitor.state.charts:
                watchful = True
        if len(values) > 1 and self._relations.observe(values):
            watchful = True
        if watchful:
            changes += self._raise_alarms(time_s) + self._end_alarms(time_s)
            self._watchful = any(monitor.state.alarm for monitor in fields.values())
        return changes

    def accept(self, name: str) -> None:
        """An operator has called what this field does normal."""
        if monitor := self.fields.get(name):
            stuck.accept(monitor.state)
            monitor.suspect = False
            if monitor.state.alarm:
                routine.adopt(monitor.state, acknowledged=True)
                monitor.end_alarm()

    def resume_anomaly(self, name: str, quoted: Cusum, time_s: float) -> None:
        """Go on with an incident that this baseline does not know, until `quoted` is back."""
        monitor = self.fields.get(name) or self._add(name, quoted.value, time_s, is_state=False)
        if not monitor.state.alarm:
            if monitor.state.readings:
                monitor.state.charts["quoted"] = quoted
            monitor.raise_alarm(quoted.since_s, Alarm(quoted.since_s))

    def resume_stuck(self, name: str, value: float, time_s: float) -> None:
        monitor = self.fields.get(name) or self._add(name, value, time_s, is_state=False)
        repeats, monitor.suspect = monitor.state.repeats, True
        repeats.value, repeats.stuck, repeats.count = value, True, max(repeats.count, 4)

    def drop(self, name: str) -> None:
        if name in self.fields:
            self._relations.drop(name)
            del self.fields[name]

    def _add(self, name: str, value: float, time_s: float, is_state: bool) -> FieldMonitor:
        self.fields[name] = FieldMonitor(field.new(value, time_s, is_state), self._settings)
        return self.fields[name]

    def _follow_stuck(self, name: str, monitor: FieldMonitor, was_stuck: bool) -> list[Change]:
        state = monitor.state
        if was_stuck:
            return [] if state.repeats.stuck else [Change("stuck", "recovered", (name,))]
        # One fault is one incident: a value that has frozen far out is an anomaly already.
        own = state.readings if monitor.suspect else None
        if state.alarm or not own or not stuck.is_stuck(state, own, self._settings.scale):
            return []
        state.repeats.stuck, state.charts = True, {}
        return [Change("stuck", "abnormal", (name,), state.repeats.since_s)]

    def _raise_alarms(self, time_s: float) -> list[Change]:
        findings = [
            explain(name, monitor, self._relations.predictors(name))
            for name, monitor in self.fields.items()
            if not monitor.state.alarm and charts.in_alarm(monitor.state)
        ]
        if not findings:
            return []
        findings = self._relations.blame(findings)
        findings.sort(key=lambda finding: (bool(finding.predictors), -finding.excess))
        by_fault: dict[str | None, list[Finding]] = {}
        for finding in findings:
            by_fault.setdefault(self._earlier_field(finding), []).append(finding)
        changes = []
        for earlier, group in by_fault.items():
            alarm = self.fields[earlier].state.alarm if earlier else None
            for finding in group:
                own = Alarm(alarm.opened_s if alarm else time_s, self._running(finding))
                own.is_wear = finding.statistic.startswith("day_")
                self.fields[finding.name].raise_alarm(finding.since_s, own)
            names = (*(finding.name for finding in group), *filter(None, [earlier]))
            changes.append(Change("anomaly", "abnormal", names, group[0].since_s, tuple(group)))
        return changes

    def _earlier_field(self, finding: Finding) -> str | None:
        """One in alarm for the same fault: it began at the same time, or has spread from there."""
        coupled = set() if finding.abrupt else self._relations.coupled(finding.name)
        gross = finding.excess >= charts.GROSS and not finding.statistic.startswith("day_")
        for name, monitor in self.fields.items():
            if not (alarm := monitor.state.alarm):
                continue
            # Slow wear does not spread to another field all at once.
            apart = gross and alarm.is_wear
            if finding.since_s <= alarm.opened_s + _SAME_FAULT_S or (name in coupled and not apart):
                return name
        return None

    def _running(self, finding: Finding) -> list[str]:
        """The fields that show a machine to be running, if a fault may show only while it does."""
        if RULES[finding.statistic].knows_the_hour and (
            finding.switches_off or finding.statistic != "hour"
        ):
            return []
        coupled = self._relations.coupled(finding.name) | {finding.name}
        return [name for name, each in self.fields.items() if name in coupled and each.is_running]

    def _end_alarms(self, time_s: float) -> list[Change]:
        changes = []
        for name, monitor in self.fields.items():
            state = monitor.state
            if not (alarm := state.alarm):
                continue
            cycles = [self.fields[n].state.cycle for n in alarm.running if n in self.fields]
            alarm.idle = bool(cycles) and all(
                not cycle.on and time_s - cycle.switched_s < _LONGEST_IDLE_S for cycle in cycles
            )
            if holding := charts.holding(state):
                alarm.charted_s = time_s
                alarm.abnormal_s = max(alarm.abnormal_s, *(c.abnormal_s for c in holding.values()))
                if alarm.idle or not routine.has_settled(state):
                    continue
                routine.adopt(state, acknowledged=False)
                changes.append(Change("anomaly", "adopted", (name,)))
            elif self._is_over(monitor, alarm):
                routine.recover(state)
                if state.readings:
                    state.readings.before_jump = inf
                how: Literal["retired", "recovered"] = "retired" if alarm.unjudged else "recovered"
                changes.append(Change("anomaly", how, (name,), alarm.abnormal_s))
            else:
                continue
            monitor.end_alarm()
        return changes

    def _is_over(self, monitor: FieldMonitor, alarm: Alarm) -> bool:
        """Not while an hourly chart of this field, or of another, may yet alarm for the fault."""
        state = monitor.state
        quiet_s = state.time_s - alarm.charted_s
        if quiet_s < 2 * HOUR_S and not monitor.hours.allows(monitor.level):
            return False
        if quiet_s < DAY_S and "hours" in state.charts:
            return False
        pending = (m.state.charts.get("hour") for m in self.fields.values() if not m.state.alarm)
        return not any(
            c and c.cusum and abs(c.since_s - alarm.opened_s) <= 3 * HOUR_S for c in pending
        )
