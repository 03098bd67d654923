"""One field's pipeline: each reading, then each window of readings, then each hour and day."""

from math import inf

from agent.detect.baseline import charts, cycles, days, extremes, limits, readings, stuck
from agent.detect.baseline.charts import DAY_S, HOUR_S
from agent.detect.baseline.hours import Hours, Settings
from agent.detect.baseline.readings import WINDOW
from agent.model.stored.baseline import Alarm, Cycle, Field, Hour, Readings, Repeats

_OUTAGE_INTERVALS = 10
"""A gap of more usual intervals is an outage."""
_BRIEF_OUTAGE_S = 60
"""After a shorter one, as between two bursts of readings, the last values still count."""
_SAMPLE_S = 5
"""Hours and cycles need no more than one value in this time."""
_CLIP_MARGINS = 3
"""A glitch counts in an hour's mean as if it were this many margins outside the usual range."""
_OFTEN = 0.05
"""Of the time that it is off. Rain and open doors are rarer than a machine's runs."""


def new(value: float, time_s: float, is_state: bool) -> Field:
    middle = 0.5 if is_state else value
    cycle = Cycle(middle, middle, time_s, two_level=is_state)
    return Field(
        None if is_state else readings.new(), Repeats(), cycle, Hour(), days.new(), time_s, time_s
    )


class FieldMonitor:
    __slots__ = ("_calibration", "_scale", "hours", "level", "state", "suspect")

    def __init__(self, state: Field, settings: Settings) -> None:
        self.state = state
        self.hours = Hours(state, settings)
        self.level = state.readings.median if state.readings else inf
        """The median of its last values."""
        self.suspect = bool(state.readings and stuck.is_suspect(state, state.readings))
        """Whether it is stuck, or may be on its way there."""
        self._calibration, self._scale = settings.calibration, settings.scale

    def observe(self, value: float, time_s: float, disturbed: bool) -> None:
        """`disturbed` is that another field has just alarmed, so this one may be affected too."""
        field = self.state
        gap_s, field.time_s = time_s - field.time_s, time_s
        if 0 <= gap_s <= _OUTAGE_INTERVALS * field.interval_s:
            field.interval_s += (gap_s - field.interval_s) * 0.05
            if time_s >= field.hour_end_s:
                self._close_hours()
        else:
            self._outage(gap_s)
        field.count += 1
        if not (own := field.readings):
            self._sample(field, value)
            return
        repeats = field.repeats
        if value != repeats.value:
            if repeats.count or repeats.stuck:
                stuck.end_run(field, own)
                self.suspect = False
            repeats.value, repeats.since_s = value, time_s
            repeats.changes += 1
        else:
            repeats.count += 1
            if repeats.count > 3 or repeats.stuck:
                self.suspect = stuck.is_suspect(field, own)
                if repeats.stuck:
                    return
        learn = not (disturbed or field.alarm)
        self.level = readings.observe(field, own, value, learn)
        if not field.count % WINDOW or field.count <= self._calibration:
            self._count(field, own, learn)
        if time_s - field.sampled_s >= _SAMPLE_S or not field.hour.count:
            if not (own.level.low <= value <= own.level.high or field.alarm):
                value = extremes.clip(own.level, value, _CLIP_MARGINS)
            self._sample(field, value)

    @property
    def rests_at_zero(self) -> bool:
        field = self.state
        return not field.readings or days.rests_at_zero(days.typical_range(days.table(field.days)))

    @property
    def is_running(self) -> bool:
        """Whether it is the power, flow or speed of a machine that is on, and often is.

        A thermostat's pauses are part of its running, so a field that cycles does not count.
        """
        cycle = self.state.cycle
        often = cycle.on_weight > _OFTEN * cycle.off_weight
        return cycle.on and often and not self.hours.cycles_regularly and self.rests_at_zero

    @property
    def is_usual(self) -> bool:
        """Whether it may serve as a predictor: it is healthy, and nothing is extrapolated."""
        own = self.state.readings
        return bool(own and not self.state.alarm and own.level.low <= self.level <= own.level.high)

    def band(self, time_s: float) -> tuple[float, float] | None:
        """Where its values usually are, once it is calibrated: at this hour, once that is known."""
        own = self.state.readings
        if not own or own.level.high == inf:
            return None
        # The ranges are of medians and means. Single values lie about those by their noise.
        noise = 0.0 if self.state.cycle.two_level else own.mean_step
        low, high = own.level.low - noise, own.level.high + noise
        if own.level.low >= 0 > low:
            low = 0.0
        if (means := self.hours.band(time_s)) and not self.hours.cycles_regularly:
            room = 2 * own.mean_step
            if low <= means[0] <= means[1] <= high:
                return max(low, means[0] - room), min(high, means[1] + room)
        return low, high

    def raise_alarm(self, since_s: float, alarm: Alarm) -> None:
        self.state.alarm = alarm
        if self.state.readings:
            limits.discard_block(self.state.readings)
        self.hours.forget_since(since_s)

    def end_alarm(self) -> None:
        """The hours and the day so far hold the fault, and must not be judged again."""
        field = self.state
        field.charts, field.ended, field.hour, field.alarm = {}, [], Hour(), None
        charts.restart_means(field)

    def _count(self, field: Field, own: Readings, learn: bool) -> None:
        if not field.count % WINDOW:
            readings.close_window(field, own, learn)
        if not field.alarm:
            count = 1 if field.count <= self._calibration else WINDOW
            limits.count(field, own, count, self._calibration, self._scale)

    def _sample(self, field: Field, value: float) -> None:
        _add_time(field, field.time_s)
        hour = field.hour
        hour.count += 1
        hour.total += value
        if value < hour.low:
            hour.low = value
        if value > hour.high:
            hour.high = value
        cycles.observe(field, value)

    def _outage(self, gap_s: float) -> None:
        """The reading is far later than usual, or before the last. The gap is not counted."""
        field = self.state
        if field.interval_s:
            longest_s = _OUTAGE_INTERVALS * field.interval_s
            field.interval_s += (min(max(gap_s, 0), longest_s) - field.interval_s) * 0.05
        else:
            field.interval_s = min(max(gap_s, 0), DAY_S)
        cycles.skip(field.cycle, gap_s)
        field.repeats.since_s += gap_s
        field.sampled_s += gap_s
        if field.readings and abs(gap_s) > _BRIEF_OUTAGE_S and field.count > 1:
            readings.interrupt(field.readings)
        if not field.hour_end_s - HOUR_S <= field.time_s < field.hour_end_s:
            self.hours.close(field.time_s, self.suspect)

    def _close_hours(self) -> None:
        """A value holds through the hours that pass without a reading."""
        field = self.state
        while field.time_s >= (end_s := field.hour_end_s):
            _add_time(field, max(end_s, field.sampled_s))
            is_held = HOUR_S <= field.time_s - end_s < DAY_S
            self.hours.close(end_s if is_held else field.time_s, self.suspect)
            if is_held:
                last = field.repeats.value if field.readings else float(field.cycle.on)
                field.hour = Hour(1, last, last, last)


def _add_time(field: Field, until_s: float) -> None:
    seconds, field.sampled_s = until_s - field.sampled_s, until_s
    field.age_s += seconds
    field.hour.seconds += seconds
    if field.cycle.on:
        field.hour.on_seconds += seconds
