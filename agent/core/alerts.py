"""The limit on one device's alerts, and the digest that counts the rest."""

from collections.abc import Callable
from math import inf

from msgspec import Struct

from agent.core.event_buffer import EventBuffer
from agent.model.events import Alert, Digest, utc
from agent.model.readings import Stamp

MINUTE_S = 60.0


class Folded(Struct):
    id: str
    """Given at the start, so that a digest that is restored after it was sent keeps its id."""
    count: int
    first_s: float
    last_s: float
    worst: Alert
    weight: tuple[bool, float]


class AlertsState(Struct):
    sent: list[Stamp] = []
    folded: Folded | None = None
    due_s: float = inf


class AlertGate:
    """Memory: the last minute's alerts, at most `per_minute` stamps, and one digest."""

    def __init__(
        self,
        per_minute: int,
        digest_s: float,
        outlet: EventBuffer,
        state: AlertsState,
        shift_s: float,
    ) -> None:
        self._per_minute = per_minute
        self._digest_s = digest_s
        self._outlet = outlet
        self._sent = [Stamp(at.mono_s + shift_s, at.utc_s) for at in state.sent]
        self._folded = state.folded
        self.due_s = state.due_s + shift_s
        """When the digest is sent."""

    def state(self) -> AlertsState:
        return AlertsState(list(self._sent), self._folded, self.due_s)

    def offer(
        self, make: Callable[[], Alert], weight: tuple[bool, float], time_s: float, now: Stamp
    ) -> None:
        """Send or fold an alert. It is made only if someone will see it: blame takes time.

        `now.utc_s` is the time of the device's latest reading. A minute has passed when either
        clock says so, so that a buffered batch gives the alerts that it would have given live.
        """
        sent = self._sent
        while sent and max(now.mono_s - sent[0].mono_s, now.utc_s - sent[0].utc_s) >= MINUTE_S:
            del sent[0]
        if len(sent) < self._per_minute:
            sent.append(now)
            self._outlet.events.append(make())
            return
        self._outlet.counts.folded += 1
        folded = self._folded
        if folded is None:
            self.due_s = now.mono_s + self._digest_s
            self._folded = Folded(self._outlet.new_id(), 1, time_s, time_s, make(), weight)
            return
        folded.count += 1
        folded.first_s = min(folded.first_s, time_s)
        folded.last_s = max(folded.last_s, time_s)
        if weight > folded.weight:
            folded.worst, folded.weight = make(), weight

    def send_digest(self, time_s: float) -> None:
        folded, self._folded, self.due_s = self._folded, None, inf
        if folded:
            digest = Digest(
                id=folded.id,
                site=self._outlet.site,
                device=folded.worst.device,
                time=utc(time_s),
                count=folded.count,
                first=utc(folded.first_s),
                last=utc(folded.last_s),
                worst=folded.worst,
            )
            self._outlet.events.append(digest)
