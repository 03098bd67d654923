"""When a reading happened. This is the only place that weighs a sender's clock against ours.

Each reading gets two times. *Device time* measures durations: a buffered batch passes in it as it
would have live, and a step of either clock is left out. It goes back only where a device sends a
batch after live readings. *UTC* is what is shown, and what schedules follow.
"""

from math import inf

from msgspec import Struct
from msgspec.structs import replace

from agent.engine.readings.batch import SLACK_S, Batch, stated_time
from agent.model.readings import MAX_FIELDS, GatewayTime, Reading

JITTER_S = 2.0
"""How much the way to the gateway may differ from one message to the next."""
BURST_SHARE = 0.25
"""Messages that come this much faster than their readings were taken are a backlog."""
MAX_DELAY_S = 30 * 86_400.0
"""Readings that come one by one as they are taken are not this old: their clock is wrong."""
BACKLOG_S = 600.0
"""A reading older than the newest is taken for a backlog's for this long, or for three steps.
After that, the sender's clock has been set back."""


class ReadingClock(Struct):
    """Where a device's last reading lies. Each `arrival_s` is on the gateway's monotonic clock."""

    device_s: float
    utc_s: float
    arrival_s: float
    stated_s: float | None = None
    """The last time that the sender stated. The next two are of the reading that first did so."""
    stated_device_s: float = 0.0
    stated_arrival_s: float = 0.0
    newest_s: float | None = None
    """The latest time that it has stated."""
    newest_arrival_s: float = 0.0
    step_s: float = 0.0
    """The usual time between its readings."""
    error_s: float | None = None
    """How far its clock is ahead of ours."""
    wrong: bool = False
    """Its clock was right and has stepped, or is far behind."""
    batches: int = 0
    """The uploads of buffered readings since the last timed one that came live. One is a backlog
    after an outage, and more are a logger's."""
    late: bool = False
    """The reading is older than a value that one of its fields has had."""
    buffered: bool = False
    """The reading came with others, sooner after the last than it was taken."""
    live: bool = True
    """The reading was sent by itself, as it was taken."""
    jumped: bool = False
    """UTC has moved by more or less than the time that has passed."""

    field_times_s: dict[str, float] = {}
    """The latest time stated for each field, since fields that come apart may have their own."""
    other_fields_s: float | None = None
    """The same for those that are not in there, as after a restart."""

    @classmethod
    def starting(cls, now: GatewayTime) -> "ReadingClock":
        return cls(0.0, now.utc_s, now.mono_s)

    def shift(self, by_s: float) -> None:
        """After it was restored, to the monotonic clock of this run."""
        self.arrival_s += by_s
        self.stated_arrival_s += by_s
        self.newest_arrival_s += by_s
        self.other_fields_s = self.newest_s

    @property
    def in_backlog(self) -> bool:
        """The reading is one of the past, and says nothing of the values now."""
        return self.late and self.buffered

    def at(self, now: GatewayTime) -> GatewayTime:
        """A moment after the last reading, in device time and UTC."""
        return GatewayTime(self.device_s + (now.mono_s - self.arrival_s), now.utc_s)

    def due_s(self, device_s: float) -> float:
        """When the gateway's monotonic clock will reach this device time."""
        return self.arrival_s + (device_s - self.device_s)

    def place(
        self, reading: Reading, arrival: GatewayTime, batch: Batch | None = None
    ) -> GatewayTime:
        """The reading's device time and UTC."""
        stated_s = stated_time(reading)
        if stated_s is None:
            return self.place_at(arrival, arrival.utc_s)
        if batch and stated_s > batch.last_s:
            reading, stated_s = replace(reading, time_s=None), batch.last_s
        if stated_s == self.stated_s:
            return self._place_again(reading, stated_s, arrival)
        first, gap_s = self.stated_s is None, arrival.mono_s - self.stated_arrival_s
        rest_s = batch.last_s - stated_s if batch else 0.0

        # How long after the last reading was it taken, and how did it come?
        soon = not first and gap_s < (BURST_SHARE * self.step_s or JITTER_S / 2)
        behind_s = 0.0 if self.newest_s is None else self.newest_s - stated_s
        superseded = behind_s > 0 and self._is_superseded(reading, stated_s)
        # Another field's clock may be a little behind, without its reading being a backlog's.
        soon = (soon and (superseded or not 0 < behind_s < SLACK_S)) or reading.historical
        max_step_s = batch.max_step_s if batch else inf
        step_s = self._step_s(reading, stated_s, arrival, soon, max_step_s)
        burst = soon and (step_s is None or step_s > 2 * gap_s or reading.historical)
        delayed = step_s is not None and step_s < gap_s - SLACK_S
        self.live = not (burst or delayed or batch)
        self.batches = 0 if self.live else self.batches + (burst and not self.buffered)
        if batch and batch.span_s < SLACK_S:
            self.batches = 0  # the last few scans, sent together
        elif batch and first:
            self.batches = 1  # what begins with a batch is a logger, and has no backlog

        # Where the sender's clock has stepped, ours measures the time up to the end of the batch.
        device_s = self.stated_device_s + (max(gap_s - rest_s, 0.0) if step_s is None else step_s)
        if first:
            device_s = self.at(arrival).mono_s
        elif self.live:
            device_s = max(device_s, self.device_s)  # readings with no time may have moved it on

        # Its UTC is what it states, or else that less the error of its clock.
        ahead_s = stated_s + rest_s - arrival.utc_s
        believed = self._believes(reading, ahead_s, step_s, burst or batch is not None)
        catches_up = burst or (delayed and not batch)
        if self.error_s is None or not catches_up or ahead_s > self.error_s:
            self.error_s = ahead_s
        utc_s = reading.time_s if believed and reading.time_s else stated_s - self.error_s

        self._move(device_s, utc_s, arrival)
        self._note_order(reading, stated_s, arrival, superseded)
        self.buffered = burst
        self.stated_s, self.stated_device_s = stated_s, device_s
        self.stated_arrival_s = arrival.mono_s
        return GatewayTime(device_s, utc_s)

    def place_at(self, arrival: GatewayTime, utc_s: float) -> GatewayTime:
        """For a reading that happened as it arrived."""
        self._move(self.device_s + (arrival.mono_s - self.arrival_s), utc_s, arrival)
        self.late, self.buffered, self.live = False, False, True
        return GatewayTime(self.device_s, utc_s)

    def _place_again(self, reading: Reading, stated_s: float, arrival: GatewayTime) -> GatewayTime:
        """The last time again: another part of that reading, or a coarse or stopped clock."""
        was, waited_s = (self.late, self.buffered, self.live), arrival.mono_s - self.arrival_s
        when = self.place_at(arrival, self.utc_s + (waited_s if waited_s > JITTER_S else 0))
        if waited_s <= JITTER_S:
            self.late, self.buffered, self.live = was
        if not self.late:
            self._note_fields(reading, stated_s)
        return when

    def _move(self, device_s: float, utc_s: float, arrival: GatewayTime) -> None:
        passed_s = device_s - self.device_s
        self.jumped = abs(utc_s - self.utc_s - passed_s) > JITTER_S + passed_s / 10
        self.device_s, self.utc_s, self.arrival_s = device_s, utc_s, arrival.mono_s

    def _step_s(
        self, reading: Reading, stated_s: float, arrival: GatewayTime, soon: bool, max_step_s: float
    ) -> float | None:
        """The time since the last reading by the sender's clock, or None if that has stepped."""
        if self.stated_s is None or self.newest_s is None:
            return None
        # After a reading from the past, the next may go on from the newest instead.
        step_s = stated_s - (self.newest_s if stated_s > self.newest_s else self.stated_s)
        if not 0 < step_s <= max_step_s:
            return None
        usual_s, gap_s = self.step_s, arrival.mono_s - self.stated_arrival_s
        present_s = max(self.error_s or 0.0, -inf if reading.time_s is None else 0.0)
        # A backlog catches up with the present, and goes no further.
        catches_up = soon and (not usual_s or stated_s - arrival.utc_s <= present_s + SLACK_S)
        if not (step_s <= gap_s + JITTER_S or step_s <= 2 * usual_s or catches_up):
            return None
        self.step_s = usual_s + (min(step_s, 4 * usual_s) - usual_s) / 8 if usual_s else step_s
        return step_s

    def _believes(
        self, reading: Reading, ahead_s: float, step_s: float | None, buffered: bool
    ) -> bool:
        """Whether the reading's time is taken as it stands. None comes from after its arrival."""
        if reading.time_s is None:
            return False
        has_stepped = step_s is None and self.error_s is not None and abs(self.error_s) <= SLACK_S
        far_behind = self.live and ahead_s < -MAX_DELAY_S and (step_s or 0.0) > JITTER_S
        if abs(ahead_s) <= SLACK_S or buffered:
            self.wrong = False
        elif has_stepped or far_behind:
            self.wrong = True
        goes_on = buffered and step_s is not None and self.utc_s == self.stated_s
        return goes_on or (ahead_s <= SLACK_S and not self.wrong)

    def _is_superseded(self, reading: Reading, stated_s: float) -> bool:
        other_s = self.other_fields_s or -inf
        names = (*reading.values, *reading.states, *reading.faults)
        return any(self.field_times_s.get(name, other_s) > stated_s for name in names)

    def _note_order(
        self, reading: Reading, stated_s: float, arrival: GatewayTime, superseded: bool
    ) -> None:
        older = self.newest_s is not None and stated_s < self.newest_s
        if older and not reading.historical:
            waited_s = arrival.mono_s - self.newest_arrival_s
            if waited_s >= max(BACKLOG_S, 3 * self.step_s):  # the sender's clock was set back
                older, self.field_times_s, self.other_fields_s = False, {}, None
        if not older:
            self.newest_s, self.newest_arrival_s = stated_s, arrival.mono_s
        self.late = older and superseded
        if not self.late:
            self._note_fields(reading, stated_s)

    def _note_fields(self, reading: Reading, stated_s: float) -> None:
        if len(self.field_times_s) > 2 * MAX_FIELDS:
            self.field_times_s, self.other_fields_s = {}, self.newest_s
        times_s = self.field_times_s
        for name in reading.values:
            times_s[name] = stated_s
        for name in reading.states:
            times_s[name] = stated_s
