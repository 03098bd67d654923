"""One field's pipeline: each reading, then each local hour, then each local day."""

from datetime import datetime, tzinfo
from math import inf, nan
from typing import NamedTuple

from agent.detect.baseline import cycles, days, extremes, readings, routine, schedule, stuck, wear
from agent.detect.baseline.charts import DAY_S, HOUR_S, SPAN
from agent.model.stored.baseline import Alarm, Cycle, Field, Hour, Repeats

_OUTAGE_INTERVALS = 10
_OFTEN = 0.05
"""Of the time that it is off. Rain and door openings are rarer than a machine's runs."""
_CLIP_MARGINS = 3
"""A glitch counts in an hour's mean as if it were this many margins outside the usual range."""


class Settings(NamedTuple):
    calibration: int
    """Readings."""
    scale: float
    """Multiplies every margin."""
    zone: tzinfo


def new(value: float, time_s: float, is_state: bool) -> Field:
    middle = 0.5 if is_state else value
    cycle = Cycle(middle, middle, time_s, two_level=is_state)
    return Field(None if is_state else readings.new(), Repeats(), cycle, Hour(), days.new(), time_s)


class FieldMonitor:
    __slots__ = ("_schedule", "_settings", "level", "state", "suspect", "usual_cycles")

    def __init__(self, state: Field, settings: Settings) -> None:
        self.state = state
        self.level = (
            state.readings.medians[-1] if state.readings and state.readings.medians else inf
        )
        """The median of its last values."""
        self.suspect = bool(state.readings and stuck.is_suspect(state, state.readings))
        """Whether it is stuck, or may be on its way there."""
        self._settings = settings
        self._plan()

    def observe(self, value: float, time_s: float, disturbed: bool) -> None:
        """`disturbed` is that another field has just alarmed, so this one may be affected too."""
        field = self.state
        gap_s, field.time_s = time_s - field.time_s, time_s
        if not 0 <= gap_s <= _OUTAGE_INTERVALS * field.interval_s:
            gap_s = self._outage(gap_s)
        field.interval_s += (gap_s - field.interval_s) * 0.05
        field.age_s += gap_s
        field.count += 1
        field.hour.seconds += gap_s
        if field.cycle.on:
            field.hour.on_seconds += gap_s
        if not field.hour_end_s - HOUR_S <= time_s < field.hour_end_s:
            self._close_hour()
        if own := field.readings:
            self.suspect = stuck.observe(field, own, value)
            if field.repeats.stuck:
                return
            self.level = readings.observe(field, own, value, disturbed)
            if not field.alarm:
                readings.count(field, own, self._settings.calibration, self._settings.scale)
                if not own.level.low <= value <= own.level.high:
                    value = extremes.clip(own.level, value, _CLIP_MARGINS)
        hour = field.hour
        hour.count += 1
        hour.total += value
        if value < hour.low:
            hour.low = value
        if value > hour.high:
            hour.high = value
        cycles.observe(field, value)

    @property
    def rests_at_zero(self) -> bool:
        typical = days.typical_range(self.state.days)
        return not self.state.readings or (typical is not None and days.rests_at_zero(typical))

    @property
    def is_running(self) -> bool:
        """Whether it is the power, flow or speed of a machine that is on, and often is."""
        cycle = self.state.cycle
        if self.usual_cycles and "starts" in self.usual_cycles.most:
            return False  # a thermostat's pauses are part of its running
        return cycle.on and cycle.on_weight > _OFTEN * cycle.off_weight and self.rests_at_zero

    @property
    def is_usual(self) -> bool:
        """Whether it may serve as a predictor: it is healthy, and nothing is extrapolated."""
        own = self.state.readings
        return (
            not self.state.alarm
            and own is not None
            and own.level.low <= self.level <= own.level.high
        )

    def fits_the_hour(self) -> bool:
        """Whether its latest values would be usual as the mean of this hour."""
        field = self.state
        if not self._schedule or field.cycle.two_level or self.level == inf:
            return True
        hour = int(self._local_s(field.time_s) // HOUR_S % 24)
        return schedule.allows(field, self._schedule, hour, self.level, self._settings.scale)

    def band(self) -> tuple[float, float] | None:
        """Where its values usually are, once it is calibrated."""
        own = self.state.readings
        return (own.level.low, own.level.high) if own and own.level.high < inf else None

    def raise_alarm(self, since_s: float, alarm: Alarm) -> None:
        field = self.state
        field.alarm = alarm
        if field.readings:
            readings.discard_block(field.readings)
        day, hour = divmod(int(self._local_s(since_s) // HOUR_S), 24)
        days.forget_since(field.days, day, hour)
        field.days.today[days.DAY :] = nan

    def end_alarm(self) -> None:
        """The hours and the day so far hold the fault, and must not be judged again."""
        field = self.state
        field.charts, field.hour, field.alarm = {}, Hour(), None
        field.days.last_hours = []
        field.days.today[:] = nan

    def _outage(self, gap_s: float) -> float:
        """Returns the part of the gap that counts as observed."""
        field = self.state
        counted_s = min(max(gap_s, 0), _OUTAGE_INTERVALS * field.interval_s or HOUR_S)
        if field.count < 3 and gap_s > 0:
            field.interval_s = counted_s
        cycles.skip(field.cycle, gap_s - counted_s)
        field.repeats.since_s += gap_s - counted_s
        if field.readings and gap_s - counted_s > 60:
            readings.interrupt(field.readings)
        return counted_s

    def _local_s(self, time_s: float) -> float:
        offset = datetime.fromtimestamp(time_s, self._settings.zone).utcoffset()
        return time_s + (offset.total_seconds() if offset else 0)

    def _step(self) -> float:
        own = self.state.readings
        if own is None or own.level.blocks is None:
            return 0.01 if own is None else 1e-30
        # A mean shows less than one step of a value that dithers.
        return readings.resolution(self.state, own) * max(0.1, 1 - 4 * own.moving_share)

    def _plan(self) -> None:
        calibrated = self.state.count >= self._settings.calibration
        self._schedule = schedule.plan(self.state, self._step()) if calibrated else None
        self.usual_cycles = cycles.plan(self.state, self._step())
        if self.usual_cycles and not calibrated:
            self.usual_cycles.most.clear()

    def _close_hour(self) -> None:
        field, table = self.state, self.state.days
        end_s, count = field.hour_end_s, field.hour.count
        local_s = self._local_s(field.time_s)
        field.hour_end_s = field.time_s - local_s % HOUR_S + HOUR_S
        # Half an hour's readings say little about a field that cycles.
        whole = count > 0.6 * table.usual_count and not self.suspect
        level = field.charts.get("level")
        if field.alarm and field.readings and not (level and end_s - level.since_s > 4 * HOUR_S):
            # The chart of single readings has this hour. Means would only draw out its end.
            usual, hour = field.readings.level, field.hour
            whole &= usual.low - usual.below < hour.low and hour.high < usual.high + usual.above
        if count:
            table.usual_count += 0.2 * (count - table.usual_count)
        if whole:
            self._judge_hour(int(self._local_s(end_s - 1) // HOUR_S % 24), end_s)
        if not whole or abs(field.hour_end_s - end_s - HOUR_S) > 1:
            table.last_hours = []
        field.hour = Hour()
        if local_s // DAY_S != table.day:
            self._close_day(end_s)
            table.day = int(local_s // DAY_S)
            self._plan()

    def _judge_hour(self, hour_of_day: int, end_s: float) -> None:
        field, scale = self.state, self._settings.scale
        hour, table = field.hour, field.days
        mean = hour.total / hour.count
        if not field.readings and hour.seconds:
            mean = hour.on_seconds / hour.seconds
        table.last_hours = [*table.last_hours[1 - SPAN :], mean]
        duty = hour.on_seconds / hour.seconds if hour.seconds else 0.0
        table.last_duties = [*table.last_duties[1 - SPAN :], duty]
        table.today[hour_of_day] = mean
        table.seconds += hour.seconds
        table.on_seconds += hour.on_seconds
        if not table.today[days.LOW] <= hour.low:
            table.today[days.LOW] = hour.low
        days.raise_to(table, days.HIGH, hour.high)
        if self._schedule:
            schedule.judge(field, self._schedule, hour_of_day, end_s, scale)
        cycles.close_hour(field, self.usual_cycles, not field.alarm, scale)
        if field.readings and not field.alarm:
            cycles.cluster(field.cycle, field.readings.finest_step)
            field.cycle.two_level &= field.age_s > 3 * HOUR_S

    def _close_day(self, end_s: float) -> None:
        field, table = self.state, self.state.days
        today = table.today
        if not (today[:24] != today[:24]).any() and table.seconds:
            if field.cycle.two_level:
                today[days.DUTY] = table.on_seconds / table.seconds
            if table.running_count >= readings.WINDOW:
                table.last_running = table.running_total / table.running_count
                if field.cycle.two_level:
                    today[days.RUNNING] = table.last_running
                if table.residual_count > table.running_count / 2:
                    today[days.RESIDUAL] = table.residual_total / table.residual_count
            if field.count >= self._settings.calibration:
                wear.judge(field, self._step(), end_s, self._settings.scale)
        days.close(table, keep=not field.alarm)
        routine.expire(field)
