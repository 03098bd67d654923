"""A field's summaries by local hour and day, and the slower baselines that judge them."""

from datetime import datetime, tzinfo
from math import inf, nan
from typing import NamedTuple

from agent.detect.baseline import charts, cycles, days, limits, readings, routine, schedule, wear
from agent.detect.baseline.charts import DAY_S, HOUR_S, SPAN
from agent.detect.baseline.state import FieldState, Hour

_WHOLE_S = 0.6 * HOUR_S
"""Less of an hour says little about a field that cycles."""
_BRIEF_S = 4 * HOUR_S
"""A shorter stay outside the limits is left to the chart of single readings."""


class Settings(NamedTuple):
    calibration: int
    """Readings."""
    scale: float
    """Multiplies every margin."""
    zone: tzinfo


class Hours:
    __slots__ = ("_field", "_schedule", "_settings", "usual_cycles")

    def __init__(self, field: FieldState, settings: Settings) -> None:
        self._field, self._settings = field, settings
        self._plan()

    @property
    def cycles_regularly(self) -> bool:
        return self.usual_cycles is not None and "starts" in self.usual_cycles.most

    @property
    def rests_at_zero(self) -> bool:
        field = self._field
        return not field.readings or days.rests_at_zero(days.typical_range(days.table(field.days)))

    def close(self, next_s: float, suspect: bool) -> None:
        """`next_s` is a time in the hour that comes next. A suspect field may be stuck."""
        field, table = self._field, self._field.days
        end_s, local_s = field.hour_end_s, self._local_s(next_s)
        field.hour_end_s = next_s - local_s % HOUR_S + HOUR_S
        whole = field.hour.count and field.hour.seconds > _WHOLE_S and not suspect
        if whole and not self._is_brief_excursion(end_s):
            self._judge_hour(end_s)
        else:
            table.last_hours = []
        if abs(field.hour_end_s - end_s - HOUR_S) > 1:
            table.last_hours = []
        field.hour = Hour()
        if local_s // DAY_S != table.day:
            self._close_day(end_s)
            table.day = int(local_s // DAY_S)
            self._plan()

    def forget_since(self, since_s: float) -> None:
        days.forget_since(self._field.days, *divmod(int(self._local_s(since_s) // HOUR_S), 24))

    def band(self, time_s: float) -> tuple[float, float] | None:
        """The usual range of this hour's mean."""
        if not self._schedule:
            return None
        low, high, _ = self._schedule.table[self._hour_of(time_s), 0].tolist()
        return (low, high) if low <= high else None

    def allows(self, level: float) -> bool:
        """Whether this level would be usual as the mean of the current hour."""
        field, scale = self._field, self._settings.scale
        if not self._schedule or field.cycle.two_level or level == inf:
            return True
        return schedule.allows(field, self._schedule, self._hour_of(field.time_s), level, scale)

    def _local_s(self, time_s: float) -> float:
        offset = datetime.fromtimestamp(time_s, self._settings.zone).utcoffset()
        return time_s + (offset.total_seconds() if offset else 0)

    def _hour_of(self, time_s: float) -> int:
        return int(self._local_s(time_s) // HOUR_S % 24)

    def _step(self) -> float:
        """The least change in a mean that the sensor can show: less than a step, if it dithers."""
        own = self._field.readings
        if own is None:
            return 0.01
        return limits.resolution(self._field, own) * max(0.1, 1 - 4 * own.moving_share)

    def _plan(self) -> None:
        field, step = self._field, self._step()
        rows, calibrated = days.table(field.days), field.count >= self._settings.calibration
        self.usual_cycles, self._schedule = cycles.plan(field, rows, step), None
        if calibrated:
            self._schedule = schedule.plan(rows, field.days.day, step, self.cycles_regularly)
        elif self.usual_cycles:
            self.usual_cycles.most.clear()

    def _is_brief_excursion(self, end_s: float) -> bool:
        field, chart = self._field, self._field.charts.get("level")
        if not field.alarm or not field.readings or (chart and end_s - chart.since_s > _BRIEF_S):
            return False
        usual, hour = field.readings.level, field.hour
        return hour.low <= usual.low - usual.below or hour.high >= usual.high + usual.above

    def _judge_hour(self, end_s: float) -> None:
        field, scale, hour_of_day = self._field, self._settings.scale, self._hour_of(end_s - 1)
        hour, table, today = field.hour, field.days, field.days.today
        duty = hour.on_seconds / hour.seconds
        today[hour_of_day] = mean = hour.total / hour.count if field.readings else duty
        table.last_hours = [*table.last_hours[1 - SPAN :], mean]
        charts.note_reach(field, "hour", mean)
        if len(table.last_hours) == SPAN:
            charts.note_reach(field, "hours", sum(table.last_hours) / SPAN)
        table.last_duties = table.last_duties[1 - SPAN :] + bytes([round(100 * duty)])
        table.seconds += hour.seconds
        table.on_seconds += hour.on_seconds
        low, high = today[days.LOW : days.HIGH + 1].tolist()
        today[days.LOW], today[days.HIGH] = min(hour.low, low), max(hour.high, high)
        if self._schedule:
            schedule.judge(field, self._schedule, hour_of_day, end_s, scale)
        cycles.close_hour(field, self.usual_cycles, scale)

    def _close_day(self, end_s: float) -> None:
        field, table = self._field, self._field.days
        today, two_level = table.today, field.cycle.two_level
        if len(days.known(today[:24].astype(float))) == 24:
            # A value that flickers between a sensor's coarse steps has two levels, but no duty.
            if two_level and (self.cycles_regularly or self.rests_at_zero):
                today[days.DUTY] = table.on_seconds / table.seconds
            if table.running_count >= readings.WINDOW:
                table.last_running = table.running_total / table.running_count
                today[days.RUNNING] = table.last_running if two_level else nan
            if table.residual_count >= readings.WINDOW:
                today[days.RESIDUAL] = table.residual_total / table.residual_count
            if field.count >= self._settings.calibration:
                wear.judge(field, self._step(), end_s, self._settings.scale)
        days.close(table, keep=not field.alarm)
        routine.expire(field)
