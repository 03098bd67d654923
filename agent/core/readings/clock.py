"""When a reading happened. This is the only place that weighs a sender's clock against ours.

Each reading gets two times. *Device time* measures durations: a buffered batch passes in it as it
would have live, and a step of either clock is left out. It goes back only where a device sends a
batch after live readings. *UTC* is what is shown, and what schedules follow.
"""

from math import inf

from msgspec import Struct

from agent.model.readings import Reading, Stamp

SLACK_S = 60.0
"""How far a sender's clock may be from ours and still be right."""
JITTER_S = 2.0
"""How much the way to the gateway may differ from one message to the next."""
BURST_SHARE = 0.25
"""Messages that come this much faster than their readings were taken are a backlog."""
BACKLOG_S = 600.0
"""A reading older than the newest is taken for a backlog's for this long, or for three steps.
After that, the sender's clock has been set back."""
UNSET_CLOCK_S = 1_072_915_200
"""2004. An earlier time comes from a clock that was never set, or is an uptime in some unit."""


class ReadingClock(Struct):
    """Memory: a dozen numbers. `*_arrival_s` are on the gateway's monotonic clock."""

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
    """Its clock was right, and has stepped."""
    batches: int = 0
    """The uploads of buffered readings since the last timed one that came live."""
    late: bool = False
    """The reading is older than one that came before it."""
    buffered: bool = False
    """The reading came with others, sooner after the last than it was taken."""
    live: bool = True
    """The reading was sent by itself, as it was taken."""
    jumped: bool = False
    """UTC has moved by more or less than the time that has passed."""

    @classmethod
    def starting(cls, now: Stamp) -> "ReadingClock":
        return cls(0.0, now.utc_s, now.mono_s)

    def shift(self, by_s: float) -> None:
        self.arrival_s += by_s
        self.stated_arrival_s += by_s
        self.newest_arrival_s += by_s

    @property
    def in_backlog(self) -> bool:
        """The reading is one of the past, and says nothing of the values now."""
        return self.late and self.buffered

    def at(self, now: Stamp) -> Stamp:
        """A moment after the last reading, in device time and UTC."""
        return Stamp(self.device_s + (now.mono_s - self.arrival_s), now.utc_s)

    def due_s(self, device_s: float) -> float:
        """When the gateway's monotonic clock will reach this device time."""
        return self.arrival_s + (device_s - self.device_s)

    def place(self, reading: Reading, arrival: Stamp, last_s: float | None = None) -> Stamp:
        """The reading's device time and UTC. `last_s` is the latest time in its batch, if any."""
        stated_s = stated_time(reading)
        if stated_s is None:
            return self.place_at(arrival, arrival.utc_s)
        if stated_s == self.stated_s:
            # A coarse clock, a stopped one, or another part of the same reading.
            was, waited_s = (self.late, self.buffered, self.live), arrival.mono_s - self.arrival_s
            when = self.place_at(arrival, self.utc_s + (waited_s if waited_s > JITTER_S else 0))
            if waited_s <= JITTER_S:
                self.late, self.buffered, self.live = was
            return when
        gap_s = arrival.mono_s - self.stated_arrival_s
        ahead_s = (stated_s if last_s is None else last_s) - arrival.utc_s
        soon = self.stated_s is not None and gap_s < (BURST_SHARE * self.step_s or JITTER_S / 2)
        soon = soon or reading.historical
        step_s = self._step_s(stated_s, gap_s, soon, stated_s - arrival.utc_s, reading)
        burst = soon and (step_s is None or step_s > 2 * gap_s or reading.historical)
        delayed = step_s is not None and step_s < gap_s - SLACK_S
        live = self.live = not (burst or delayed or last_s is not None)
        self.batches = 0 if live else self.batches + (burst and not self.buffered)

        # Its readings with no time have moved device time on, and a buffered one lies before them.
        device_s = self.stated_device_s + (gap_s if step_s is None else step_s)
        if self.stated_s is None:
            device_s = self.at(arrival).mono_s
        elif live:
            device_s = max(device_s, self.device_s)

        believed = self._believes(reading, ahead_s, step_s, burst or last_s is not None)
        catches_up = burst or (delayed and last_s is None)
        if self.error_s is None or not catches_up or ahead_s > self.error_s:
            self.error_s = ahead_s
        utc_s = reading.time_s if believed and reading.time_s else stated_s - self.error_s

        self._move(device_s, utc_s, arrival)
        self._note_order(stated_s, arrival, reading.historical)
        self.buffered = burst
        self.stated_s, self.stated_device_s = stated_s, device_s
        self.stated_arrival_s = arrival.mono_s
        return Stamp(device_s, utc_s)

    def place_at(self, arrival: Stamp, utc_s: float) -> Stamp:
        """For a reading that happened as it arrived."""
        self._move(self.device_s + (arrival.mono_s - self.arrival_s), utc_s, arrival)
        self.late, self.buffered, self.live = False, False, True
        return Stamp(self.device_s, utc_s)

    def _move(self, device_s: float, utc_s: float, arrival: Stamp) -> None:
        passed_s = device_s - self.device_s
        self.jumped = abs(utc_s - self.utc_s - passed_s) > JITTER_S + passed_s / 10
        self.device_s, self.utc_s, self.arrival_s = device_s, utc_s, arrival.mono_s

    def _step_s(
        self, stated_s: float, gap_s: float, soon: bool, ahead_s: float, reading: Reading
    ) -> float | None:
        """The time since the last reading by the sender's clock, or None if that has stepped."""
        if self.stated_s is None or self.newest_s is None:
            return None
        # After a reading from the past, the next may go on from the newest instead.
        step_s = stated_s - (self.newest_s if stated_s > self.newest_s else self.stated_s)
        if step_s <= 0:
            return None
        usual_s = self.step_s
        present_s = max(self.error_s or 0.0, -inf if reading.time_s is None else 0.0)
        # A backlog catches up with the present, and goes no further.
        catches_up = soon and (not usual_s or ahead_s <= present_s + SLACK_S)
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
        if abs(ahead_s) <= SLACK_S or buffered:
            self.wrong = False
        elif step_s is None and self.error_s is not None and abs(self.error_s) <= SLACK_S:
            self.wrong = True
        goes_on = buffered and step_s is not None and self.utc_s == self.stated_s
        return goes_on or (ahead_s <= SLACK_S and not self.wrong)

    def _note_order(self, stated_s: float, arrival: Stamp, historical: bool) -> None:
        recent = arrival.mono_s - self.newest_arrival_s < max(BACKLOG_S, 3 * self.step_s)
        self.late = (
            self.newest_s is not None and stated_s < self.newest_s and (recent or historical)
        )
        if not self.late:
            self.newest_s, self.newest_arrival_s = stated_s, arrival.mono_s


def stated_time(reading: Reading) -> float | None:
    """What the sender's clock said, in UTC where its zone is known."""
    return reading.clock_s if reading.time_s is None else reading.time_s


def end_of_batch(batch: list[Reading], waited_s: float | None) -> float | None:
    """The latest time in one device's readings from one message, if they span a usable time.

    `waited_s` is the time since its last message.
    """
    first_s, last_s = stated_time(batch[0]), stated_time(batch[-1])
    if first_s is None or last_s is None or first_s == last_s:
        return None
    # An unset clock may count milliseconds, and is believed only if it fits the time that passed.
    fits = last_s - first_s <= (86_400 if waited_s is None else waited_s + SLACK_S)
    return last_s if last_s >= UNSET_CLOCK_S or fits else None
