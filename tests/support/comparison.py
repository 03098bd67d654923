"""How the record of a `random_day.Day` differs from `truth`, beyond what the manual allows."""

import json
from collections import Counter
from math import inf

from agent.history.types import Selection
from support import truth
from support.random_day import HOUR_S, SILENT_AFTER_S, START_S

LOST_BY_A_KILL_S = 2700
"""A quarter that began this long before a kill may lack readings that broke no limit."""
FRESH_S = 300
"""After a longer stop, or a kill, a number is not known until it is sent again."""


def differences(day):
    """A sentence for each. `day.counts` also gets how much was compared."""
    comparisons = [Comparison(day, sensor) for sensor in day.sensors]
    return [
        f"seed {day.seed}, {each.sensor.name}: {text}"
        for each in comparisons
        for text in (*each.of_incidents(), *each.of_quarters())
    ]


class Comparison:
    def __init__(self, day, sensor):
        self.day, self.sensor, gateway = day, sensor, day.gateway
        self.is_logger = sensor.name == "logger"
        # A reading with no time of its own can only be known from when it arrived.
        self.readings = [
            (time_s if sensor.states_time else gateway.handled[number] + number * 1e-6, value)
            for number, time_s, value in sensor.sent
        ]
        self.end_s = self.readings[-1][0] + 1e-3 if self.is_logger else gateway.true_s
        self.series = gateway.recorder.series(sensor.name, "t", START_S - 3 * HOUR_S, inf)
        payloads = (gateway.outbox.get(key).payload for key in gateway.outbox.all_keys())
        self.messages = Counter(json.loads(payload)["id"] for payload in payloads)

    def of_incidents(self):
        # Time in which the agent is stopped does not count towards `for`, nor up to 5 minutes
        # before a kill. Where that decides what the incidents are, there is nothing to compare.
        faults, *others = map(self._faults, (0, -60, 900))
        outlines = [[(f.since, f.until, f.ending) for f in each] for each in (faults, *others)]
        if outlines[1:] != outlines[:1] * 2:
            self.day.counts["sensors too close to call"] += 1
            return
        page = self.day.gateway.recorder.incidents(Selection(device=self.sensor.name, limit=200))
        entries = [each for each in page.entries if each.kind == "limit"]
        entries.sort(
            key=lambda each: [int(n) for n in each.incident.removeprefix("run").split("-")]
        )
        if len(entries) != len(faults):
            yield f"{len(entries)} incidents for {len(faults)} faults"
            return
        for fault, entry in zip(faults, entries, strict=True):
            self.day.counts["incidents"] += 1
            for text in (*self._of_figures(fault, entry), *self._of_handling(fault, entry)):
                yield f"the fault at {fault.since - START_S:.0f} s: {text}"

    def of_quarters(self):
        day, series = self.day, self.series
        columns = series.count, series.min, series.max, series.outside, series.seconds
        rows = zip(*(c.tolist() for c in (*columns, series.mean, series.outside_s)), strict=True)
        stored = dict(zip(series.start_s.tolist(), rows, strict=True))
        unknown = [] if self.is_logger else [self._unknown(*span) for span in day.stopped]
        bounds, shown = self.sensor.bounds, day.shown
        true = truth.quarters(self.readings, bounds, SILENT_AFTER_S, self.end_s, unknown, shown)
        steps = [sorted((shown(t - 1e-3), shown(t))) for t, _ in day.errors[1:]]
        for start_s in sorted(stored.keys() | true.keys()):
            is_near_a_step = any(a - 1800 < start_s < b + 1800 for a, b in steps)
            if self._is_dated_truly(start_s) and not is_near_a_step:
                row, quarter = stored.get(start_s, (0,) * 7), true.get(start_s, truth.Quarter())
                if not self._agrees(start_s, row, quarter):
                    yield f"the quarter at {start_s - START_S} s is {row}, not {quarter}"

    def _faults(self, slack_s):
        hold_s = self.sensor.hold_s and self.sensor.hold_s + slack_s
        return truth.faults(self.readings, self.sensor.bounds, hold_s, self.end_s)

    def _is_dated_truly(self, time_s):
        """Once the gateway's clock is wrong, which of two clocks dates a reading is left open."""
        first_step_s = min((t for t, _ in self.day.errors[1:]), default=inf)
        return not self.sensor.states_time or time_s <= first_step_s - 2 * HOUR_S

    def _of_figures(self, fault, entry):
        day, has_ended = self.day, fault.ending in ("recovered", "retired")
        if entry.resolution != fault.ending:
            yield f"it is {entry.resolution}, not {fault.ending}"
            return
        # A kill may lose a rise of the peak by under 1% of its distance from the bound.
        slack = 0.01 * abs(fault.peak - 5)
        if abs(entry.peak - fault.peak) > slack:
            yield f"its peak is {entry.peak}, not {fault.peak}"
        columns = self.series.min, self.series.mean, self.series.max
        if not any((abs(column - fault.peak) <= slack).any() for column in columns):
            yield "its peak is in no quarter-hour"
        if has_ended and abs(entry.lasted_s - (fault.until - fault.since)) > 1:
            yield f"it lasted {entry.lasted_s} s, not {fault.until - fault.since:.1f}"
        if not self._is_dated_truly(fault.until or inf):
            return
        # If the clock was set before the incident was sent, `since` may be by the new time.
        sent_s = inf if entry.muted else fault.opened + 900
        errors = [truth.at(fault.since, day.errors)]
        errors += [error_s for time_s, error_s in day.errors if fault.since < time_s < sent_s]
        if min(abs(entry.since.timestamp() - fault.since - error_s) for error_s in errors) > 1:
            yield f"its since is {entry.since.timestamp() - day.shown(fault.since):.0f} s off"
        if has_ended:
            # A clock that was set back cannot put the end before the beginning.
            until_s = max(
                min(day.shown(fault.until), entry.resolved.timestamp()), entry.since.timestamp()
            )
            if abs(entry.until.timestamp() - until_s) > 1:
                yield f"its until is {entry.until.timestamp() - until_s:.0f} s off"

    def _of_handling(self, fault, entry):
        sent = self.messages[entry.incident], self.messages[f"{entry.incident}-end"]
        if sent != (not entry.withheld, bool(entry.resolved) and not entry.withheld):
            yield f"it has {sent} messages, and withheld is {entry.withheld}"
        late_s = HOUR_S if self.is_logger else 900
        mutes = [(a - late_s, b) for a, b in self.sensor.mutes]
        if entry.muted and not any(a <= fault.opened <= b for a, b in mutes):
            yield "it is said to have begun during a mute"
        lasts_s = fault.until or (self.end_s if fault.ending is None else fault.opened)
        if entry.withheld and not any(a <= lasts_s - 1 <= b for a, b in mutes):
            yield "it outlasted its mute, and was never sent"
        notes = [text for incident, text in self.day.notes if incident == entry.incident]
        if [note.text for note in entry.notes] != notes or entry.acknowledged != bool(notes):
            yield f"its notes are {entry.notes}, not {notes}"

    def _unknown(self, stop_s, start_s):
        if start_s - stop_s > FRESH_S or stop_s in self.day.kills:
            next_s = min((t for t, _ in self.readings if t > stop_s + 0.01), default=self.end_s)
            return stop_s, max(start_s, next_s)
        return stop_s, start_s

    def _agrees(self, start_s, row, true):
        count, low, high, outside, seconds, mean, outside_s = row
        day, shown = self.day, self.day.shown
        lost_s = LOST_BY_A_KILL_S + HOUR_S * self.is_logger
        killed = [self._unknown(*span) for span in day.stopped if span[0] in day.kills]
        if any(shown(a) - lost_s < start_s < shown(b) for a, b in killed):
            day.counts["quarters near a kill"] += 1
            return count <= len(true.values) and (not count or {low, high} <= {*true.values})
        day.counts["quarters"] += 1
        if (count, outside) != (len(true.values), true.outside):
            return False
        if count and (low, high) != (min(true.values), max(true.values)):
            return False
        if self.sensor.name == "timed" and any(
            shown(a) - 1200 < start_s < shown(b) + 300 for a, b in day.stopped
        ):
            # The broker's queue tells of some of the time in which the agent was stopped.
            return seconds > true.seconds - 1
        gaps = (
            seconds - true.seconds,
            outside_s - true.outside_s,
            (mean * seconds - true.total) / 10,
        )
        return max(map(abs, gaps)) < 1
