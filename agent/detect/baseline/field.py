"""One field's pipeline: each reading, then each window of readings, then each hour and day."""

from math import inf

from agent.detect.baseline import charts, cycles, days, extremes, limits, readings, stuck
from agent.detect.baseline.charts import DAY_S, HOUR_S
from agent.detect.baseline.hours import Hours, Settings
from agent.detect.baseline.readings import WINDOW
from agent.detect.baseline.state import Alarm, Cycle, EqualRun, FieldState, Hour

_OUTAGE_INTERVALS = 10
"""A gap of more usual intervals is an outage."""
_BRIEF_OUTAGE_S = 60
"""After a shorter one, as between two bursts of readings, the last values still count."""
_FAST_S = 2
"""Of a field that reports more often, hours and cycles take one value in each window."""
_CLIP_MARGINS = 3
"""A glitch counts in an hour's mean as if it were this many margins outside the usual range."""
_OFTEN = 0.05
"""Of the time that it is off. Rain and open doors are rarer than a machine's runs."""


def new(value: float, time_s: float, is_state: bool) -> FieldState:
    middle = 0.5 if is_state else value
    cycle = Cycle(middle, middle, time_s, two_level=is_state)
    own = None if is_state else readings.new()
    return FieldState(own, EqualRun(), cycle, Hour(), days.new(), time_s, time_s, time_s)


class FieldMonitor:
    __slots__ = ("_calibration", "_scale", "hours", "state", "suspect")

    def __init__(self, state: FieldState, settings: Settings) -> None:
        self.state = state
        self.hours = Hours(state, settings)
        self.suspect = bool(state.readings and stuck.is_suspect(state, state.readings))
        """Whether it is stuck, or may be on its way there."""
        self._calibration, self._scale = settings.calibration, settings.scale

    def observe(self, value: float, time_s: float, disturbed: bool) -> None:
        """`disturbed` is that another field has just alarmed, so this one may be affected too."""
        field = self.state
        gap_s, field.time_s = time_s - field.time_s, time_s
        if not 0 <= gap_s <= field.longest_gap_s:
            self._outage(gap_s)
        elif time_s >= field.hour_end_s:
            self._close_hours()
        count = field.count = field.count + 1
        own, repeats, learn = field.readings, field.repeats, field.alarm is None
        if own is not None:
            if value != repeats.value:
                if repeats.count:
                    stuck.end_run(field, own)
                    self.suspect = False
                repeats.value = value
            elif stuck.repeat(field, own, gap_s):
                self.suspect = True
                if repeats.stuck:
                    return
            readings.observe(field, own, value, learn and not disturbed)
        if not count % WINDOW or count <= self._calibration:
            self._count(field, learn and not disturbed)
        elif field.interval_s < _FAST_S and own:
            return
        if own and learn and not own.level.low <= value <= own.level.high:
            value = extremes.clip(own.level, value, _CLIP_MARGINS)
        cycles.observe(field, value)

    @property
    def level(self) -> float:
        """The median of its last values. Infinite if there are too few."""
        return self.state.readings.median if self.state.readings else inf

    @property
    def is_running(self) -> bool:
        """Whether it is the power, flow or speed of a machine that is on, and often is.

        A thermostat's pauses are part of its running, so a field that cycles does not count.
        """
        cycle = self.state.cycle
        often = cycle.on_weight > _OFTEN * cycle.off_weight
        return cycle.on and often and not self.hours.cycles_regularly and self.hours.rests_at_zero

    @property
    def is_usual(self) -> bool:
        """Whether it may serve as a predictor: it is healthy, and nothing is extrapolated."""
        own = self.state.readings
        return bool(own and not self.state.alarm and own.level.low <= own.median <= own.level.high)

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

    def _count(self, field: FieldState, learn: bool) -> None:
        own = field.readings
        if not field.count % WINDOW:
            cycles.add_time(field, field.time_s)
            interval_s, field.window_s = (field.time_s - field.window_s) / WINDOW, field.time_s
            field.interval_s += (max(interval_s, 0) - field.interval_s) / 3
            field.longest_gap_s = _OUTAGE_INTERVALS * field.interval_s
            if own:
                readings.close_window(field, own, learn)
        if own and not field.alarm:
            count = 1 if field.count <= self._calibration else WINDOW
            limits.count(field, own, count, self._calibration, self._scale)

    def _outage(self, gap_s: float) -> None:
        """The reading is far later than usual, or before the last. The gap is not counted."""
        field = self.state
        # If the field has only become slower, a few such gaps teach that.
        counted_s = min(max(gap_s, 0), field.longest_gap_s or DAY_S)
        field.interval_s += (counted_s - field.interval_s) / (20 if field.interval_s else 1)
        field.longest_gap_s = _OUTAGE_INTERVALS * field.interval_s
        field.window_s += gap_s - field.interval_s
        cycles.add_time(field, field.time_s - gap_s)
        for chart in field.charts.values():
            chart.grown_s += gap_s
        cycles.skip(field.cycle, gap_s)
        field.repeats.since_s += gap_s
        field.counted_s = field.time_s
        if field.readings and abs(gap_s) > _BRIEF_OUTAGE_S and field.count > 1:
            readings.interrupt(field.readings)
        if not field.hour_end_s - HOUR_S <= field.time_s < field.hour_end_s:
            self.hours.close(field.time_s, self.suspect)

    def _close_hours(self) -> None:
        """A value holds through the hours that pass without a reading."""
        field = self.state
        while field.time_s >= (end_s := field.hour_end_s):
            cycles.add_time(field, max(end_s, field.counted_s))
            is_held = HOUR_S <= field.time_s - end_s < DAY_S
            self.hours.close(end_s if is_held else field.time_s, self.suspect)
            if is_held:
                last = field.repeats.value if field.readings else float(field.cycle.on)
                field.hour = Hour(1, last, last, last)
