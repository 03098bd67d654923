"""When a reading happened. This is the only place that weighs a sensor's clock against ours.

Each reading gets two times. *Device time* measures durations: a buffered batch passes in it as it
would have live, and a step of either clock is left out. It also runs on through a backlog of
older readings, and while the agent is stopped. *UTC* is what is shown, and what schedules follow.

A *stated* time is what the sensor's own clock said, and a *step* is the difference of two of them.
"""

from collections.abc import Mapping
from itertools import pairwise
from math import inf

from msgspec import Struct, field

from agent.engine.cadence import Cadence, common_gap_s
from agent.engine.field import Field
from agent.engine.sample import Sample
from agent.model.clocks import (
    DAY_S,
    LONG_AGO,
    DeviceSeconds,
    DeviceTime,
    GatewayTime,
    MonotonicSeconds,
    UtcSeconds,
)
from agent.model.readings import UNSET_CLOCK_S, Reading

SLACK_S = 60.0
"""How far a sensor's clock may be from ours and still be right."""
JITTER_S = 2.0
"""How much the travel time to the gateway may differ from one message to the next."""
BURST_SHARE = 0.25
"""A message that follows the previous one within this share of the usual step is in a burst."""
MAX_DELAY_S = 30 * DAY_S
"""A live reading that claims to be older than this comes from a wrong clock."""
BACKLOG_S = 600.0
"""Readings that are older than the newest count as a backlog for this long, or for three steps if
that is longer. If they go on after that, the sensor's clock has been set back."""
MISSED_STEPS = 3.5
"""In a steady batch, a step this many times the usual is a step of the clock or a hole in the
log."""


def has_stepped(earlier: DeviceTime, later: DeviceTime) -> bool:
    """Whether UTC has moved by more or less than the time that has passed between these."""
    passed_s = later.device_s - earlier.device_s
    return abs(later.utc_s - earlier.utc_s - passed_s) > JITTER_S + passed_s / 10


class Batch(Struct, gc=False):
    """What the stated times of one device's readings in one message say together."""

    last_s: float
    """The latest stated time, leaving out a single stray one that is far ahead."""
    span_s: float
    max_step_s: float
    """A longer step between two of the readings is not counted as time that has passed."""


def sensor_time_s(reading: Reading) -> float | None:
    """What the sensor's clock said, in UTC where its zone is known."""
    return reading.clock_s if reading.time_s is None else reading.time_s


def batch_of(readings: list[Reading], waited_s: float | None) -> Batch | None:
    """Describe these readings as a batch, or return None if they span no usable time.

    `waited_s` is the time since the device's previous message, if it has had one.
    """
    first_s, last_s = sensor_time_s(readings[0]), sensor_time_s(readings[-1])
    if first_s is None or last_s is None or first_s == last_s:
        return None
    # An unset clock may count milliseconds, and is believed only if it fits the time that passed.
    fits = last_s - first_s <= (DAY_S if waited_s is None else waited_s + SLACK_S)
    if last_s < UNSET_CLOCK_S and not fits:
        return None
    times_s = sorted({time_s for time_s in map(sensor_time_s, readings) if time_s is not None})
    step_s = common_gap_s([later - earlier for earlier, later in pairwise(times_s)])
    if step_s is None:
        return Batch(last_s, last_s - first_s, inf)
    max_step_s = max(MISSED_STEPS * step_s, SLACK_S)
    if waited_s and last_s - times_s[-2] > max(max_step_s, waited_s):
        last_s = times_s[-2] + step_s
    return Batch(last_s, last_s - first_s, max_step_s)


class Delivery(Struct, frozen=True, gc=False):
    """How a reading reached the gateway. `Sample` explains the attributes."""

    is_live: bool
    is_buffered: bool
    is_late: bool


_LIVE = Delivery(is_live=True, is_buffered=False, is_late=False)


class StatedAt(Struct, frozen=True, gc=False):
    """A time that the sensor stated, and the first reading that stated it."""

    stated_s: float
    device_s: DeviceSeconds
    arrival_s: MonotonicSeconds


class DeviceClock(Struct, gc=False):
    """Dates one device's readings. It is stored as it is."""

    time: DeviceTime
    """When the previous reading happened."""
    arrival_s: MonotonicSeconds
    """When the previous reading arrived."""
    last: StatedAt | None = None
    """The time that the sensor stated most recently."""
    newest: StatedAt | None = None
    """The greatest time that the sensor has stated. During a backlog it is later than `last`."""
    steps: Cadence = field(default_factory=Cadence)
    error_s: float | None = None
    """How far the sensor's clock is ahead of ours."""
    is_wrong: bool = False
    """The sensor's clock was right and has stepped, or is far behind."""
    uploads: int = 0
    """The bursts of buffered readings since the last live reading that stated a time. One is a
    backlog after an outage, and more show that the device is a logger."""
    previous: Delivery = _LIVE
    """How the previous reading was delivered."""
    lag_s: float = 0.0
    """How long before its arrival the newest reading is dated."""
    resumed_s: DeviceSeconds = LONG_AGO
    """When the agent last started."""

    @classmethod
    def starting(cls, now: GatewayTime) -> "DeviceClock":
        return cls(DeviceTime(DeviceSeconds(0), now.utc_s), now.mono_s)

    def resume(self, saved: GatewayTime, now: GatewayTime) -> float:
        """Go on after a start. Device time has run on for as long as the agent was stopped.

        Returns that time. Only UTC can tell it, and a clock that went back counts as none.
        """
        stopped_s = max(now.utc_s - saved.utc_s, 0.0)
        by_s = now.mono_s - saved.mono_s - stopped_s
        self.arrival_s += by_s
        self.last, self.newest = (
            each and StatedAt(each.stated_s, each.device_s, each.arrival_s + by_s)
            for each in (self.last, self.newest)
        )
        self.resumed_s = self.at(now).device_s
        return stopped_s

    @property
    def values_stand(self) -> bool:
        """Whether the previous reading's values hold until the next. `Sample.stands` explains."""
        return self.previous.is_live or self.uploads <= 1

    def at(self, now: GatewayTime) -> DeviceTime:
        """The device's time at a moment after its previous reading."""
        return DeviceTime(self.time.device_s + (now.mono_s - self.arrival_s), now.utc_s)

    def dated_at(self, now: GatewayTime) -> DeviceTime:
        """Like `at`, but with the UTC that a reading would get now from a slow sensor's clock."""
        return DeviceTime(self.at(now).device_s, now.utc_s - self.lag_s)

    def was_set_between(self, earlier: DeviceTime, later: DeviceTime) -> bool:
        """Whether the gateway's clock gave both times in this run, and was set between them."""
        if self.last or earlier.device_s < self.resumed_s:
            return False
        return abs(later.utc_s - earlier.utc_s - (later.device_s - earlier.device_s)) > JITTER_S

    def monotonic_s(self, device_s: DeviceSeconds) -> MonotonicSeconds:
        """When this device time will be reached, unless a reading comes first."""
        return self.arrival_s + (device_s - self.time.device_s)

    def date(
        self,
        reading: Reading,
        arrival: GatewayTime,
        batch: Batch | None,
        fields: Mapping[str, Field],
    ) -> Sample:
        """`fields` tells which of the reading's fields have already had a newer value."""
        stated_s, claimed_s = sensor_time_s(reading), reading.time_s
        if stated_s is not None and batch and stated_s > batch.last_s:
            stated_s, claimed_s = batch.last_s, None
        if stated_s is None:
            time, delivery = self.at(arrival), _LIVE
        elif self.last and stated_s == self.last.stated_s:
            time, delivery = self._date_again(arrival)
        else:
            outdated = self._is_outdated(reading, stated_s, fields)
            time, delivery = self._date_new(reading, stated_s, claimed_s, arrival, batch, outdated)
        stepped = has_stepped(self.time, time)
        if not delivery.is_late:
            self.lag_s = arrival.utc_s - time.utc_s
        self.time, self.arrival_s, self.previous = time, arrival.mono_s, delivery
        values = reading.values
        if reading.states:
            values = values | {name: float(state) for name, state in reading.states.items()}
        return Sample(
            reading,
            time,
            values,
            reading.faults,
            stated_s,
            has_own_time=time.utc_s == reading.time_s,
            is_live=delivery.is_live,
            is_buffered=delivery.is_buffered,
            is_late=delivery.is_late,
            is_backlog=delivery.is_buffered and delivery.is_late,
            stands=self.values_stand,
            after_clock_step=stepped,
        )

    def _date_again(self, arrival: GatewayTime) -> tuple[DeviceTime, Delivery]:
        """Date a reading that states the same time as the previous one.

        If it follows at once, it is another part of that reading. Otherwise the sensor's clock is
        coarse or has stopped, and ours measures the time between them.
        """
        waited_s, device_s = arrival.mono_s - self.arrival_s, self.at(arrival).device_s
        if waited_s <= JITTER_S:
            return DeviceTime(device_s, self.time.utc_s), self.previous
        return DeviceTime(device_s, self.time.utc_s + waited_s), _LIVE

    def _date_new(
        self,
        reading: Reading,
        stated_s: float,
        claimed_s: float | None,
        arrival: GatewayTime,
        batch: Batch | None,
        outdated: bool,
    ) -> tuple[DeviceTime, Delivery]:
        """Date a reading that states a new time. `claimed_s` is that time if it may be true UTC."""
        last, usual_s = self.last, self.steps.mean_s()
        gap_s = arrival.mono_s - last.arrival_s if last else 0.0
        rest_of_batch_s = batch.last_s - stated_s if batch else 0.0

        # How long after the previous reading was this one taken, and how was it delivered?
        soon = last is not None and gap_s < (BURST_SHARE * usual_s or JITTER_S / 2)
        behind_s = self.newest.stated_s - stated_s if self.newest else 0.0
        # Another field's clock may be a little behind, without its reading being a backlog's.
        soon = (soon and (outdated or not 0 < behind_s < SLACK_S)) or reading.historical
        step_s = self._step_s(stated_s, batch.max_step_s if batch else inf)
        # A step is time that has passed if our clock agrees, if it is of the usual length, or if
        # a backlog takes it to catch up with the present. Otherwise the sensor's clock jumped.
        present_s = arrival.utc_s + max(self.error_s or 0.0, -inf if claimed_s is None else 0.0)
        is_catching_up = soon and (not usual_s or stated_s <= present_s + SLACK_S)
        if step_s and (step_s <= max(gap_s + JITTER_S, 2 * usual_s) or is_catching_up):
            # An outage is one long step, and must not make the usual step much longer.
            self.steps.add(min(step_s, 4 * usual_s or inf))
        else:
            step_s = None
        burst = soon and (step_s is None or step_s > 2 * gap_s or reading.historical)
        delayed = step_s is not None and step_s < gap_s - SLACK_S
        live = not (burst or delayed or batch)
        self._count_uploads(live, burst, batch)

        # Where the sensor's clock has stepped, ours measures the time up to the end of the batch.
        if last is None:
            device_s = self.at(arrival).device_s
        else:
            device_s = last.device_s + (step_s or max(gap_s - rest_of_batch_s, 0.0))
        if live:
            # Readings that state no time may have moved device time on since `last`.
            device_s = max(device_s, self.time.device_s)

        # The reading's UTC is what it states, or else that less the error of the sensor's clock.
        ahead_s = stated_s + rest_of_batch_s - arrival.utc_s
        believed = claimed_s and self._believes(ahead_s, step_s, live, burst or batch is not None)
        catches_up = burst or (delayed and not batch)
        if self.error_s is None or not catches_up or ahead_s > self.error_s:
            self.error_s = ahead_s
        utc_s = UtcSeconds(stated_s if believed else stated_s - self.error_s)

        self.last = StatedAt(stated_s, device_s, arrival.mono_s)
        if not self._is_before_newest(self.last, reading.historical):
            self.newest, outdated = self.last, False
        return DeviceTime(device_s, utc_s), Delivery(live, burst, outdated)

    def _step_s(self, stated_s: float, max_step_s: float) -> float | None:
        """The step since the previous reading, or None if it goes back or is too long."""
        if self.last is None or self.newest is None:
            return None
        # After a reading from the past, the next may go on from the newest instead.
        before = self.newest if stated_s > self.newest.stated_s else self.last
        step_s = stated_s - before.stated_s
        return step_s if 0 < step_s <= max_step_s else None

    def _count_uploads(self, live: bool, burst: bool, batch: Batch | None) -> None:
        if live or (batch and batch.span_s < SLACK_S):
            # A batch of under a minute is a PLC's last few scans, and no logger's upload.
            self.uploads = 0
        elif batch and self.last is None:
            # A device that begins with a batch is a logger: it can have no backlog yet.
            self.uploads = 1
        elif burst and not self.previous.is_buffered:
            self.uploads += 1

    def _believes(self, ahead_s: float, step_s: float | None, live: bool, buffered: bool) -> bool:
        """Whether to take the stated time as UTC. No reading is from well after its arrival."""
        has_stepped = step_s is None and self.error_s is not None and abs(self.error_s) <= SLACK_S
        far_behind = live and ahead_s < -MAX_DELAY_S and (step_s or 0.0) > JITTER_S
        if abs(ahead_s) <= SLACK_S or buffered:
            self.is_wrong = False
        elif has_stepped or far_behind:
            self.is_wrong = True
        believed_last = self.last is not None and self.time.utc_s == self.last.stated_s
        goes_on = buffered and step_s is not None and believed_last
        return goes_on or (ahead_s <= SLACK_S and not self.is_wrong)

    def _is_outdated(self, reading: Reading, stated_s: float, fields: Mapping[str, Field]) -> bool:
        """Whether one of the reading's fields has had a value with a later stated time.

        A field's time that is later than `newest` is from before the clock was set back.
        """
        if self.newest is None or stated_s >= (newest_s := self.newest.stated_s):
            return False
        known = (fields[name] for name in reading.names if name in fields)
        return any(stated_s < field.stated_s <= newest_s for field in known)

    def _is_before_newest(self, time: StatedAt, historical: bool) -> bool:
        """Whether this time is in the past, as opposed to new or from a clock that was set back."""
        if self.newest is None or time.stated_s >= self.newest.stated_s:
            return False
        waited_s = time.arrival_s - self.newest.arrival_s
        return historical or waited_s < max(BACKLOG_S, 3 * self.steps.mean_s())
