"""The limit on one device's alerts, and the digest that counts the rest."""

from collections.abc import Callable
from math import inf

import msgspec
from msgspec import Struct

from agent.engine.event_buffer import EventBuffer
from agent.engine.stored.device import StoredDigest
from agent.model.events import Alert, Digest, utc
from agent.model.readings import GatewayTime

MINUTE_S = 60.0
_STORED_STAMPS = 100


class _Folded(Struct):
    id: str
    """Given at the start, so that a digest that is restored after it was sent keeps its id."""
    count: int
    first_s: float
    last_s: float
    worst: Alert
    weight: tuple[bool, float]


class AlertRateLimit:
    """Memory: the last minute's alerts, at most `per_minute` stamps, and one digest."""

    def __init__(self, buffer: EventBuffer) -> None:
        self.per_minute = 0
        self.digest_s = MINUTE_S
        self.due_s = inf
        """When the digest is sent."""
        self._buffer = buffer
        self._sent: list[GatewayTime] = []
        self._folded: _Folded | None = None

    def restore(
        self, sent: list[tuple[float, float]], digest: StoredDigest | None, shift_s: float
    ) -> None:
        self._sent = [GatewayTime(mono_s + shift_s, utc_s) for mono_s, utc_s in sent]
        if digest:
            worst = msgspec.json.decode(digest.worst, type=Alert)
            weight = worst.detector == "mahalanobis", worst.score / (worst.threshold or 1)
            times = digest.first_s, digest.last_s
            self._folded = _Folded(digest.id, digest.count, *times, worst, weight)
            self.due_s = digest.due_s + shift_s

    def stored_sent(self) -> list[tuple[float, float]]:
        return [(at.mono_s, at.utc_s) for at in self._sent[-_STORED_STAMPS:]]

    def stored_digest(self) -> StoredDigest | None:
        if folded := self._folded:
            times = folded.first_s, folded.last_s, self.due_s
            return StoredDigest(folded.id, folded.count, *times, msgspec.json.encode(folded.worst))
        return None

    def offer(
        self, make: Callable[[], Alert], weight: tuple[bool, float], time_s: float, now: GatewayTime
    ) -> None:
        """Send or fold an alert. It is made only if someone will see it: blame takes time.

        `now.utc_s` is the time of the device's latest reading. A minute has passed when either
        clock says so, so that a buffered batch gives the alerts that it would have given live.
        """
        sent = self._sent
        while sent and max(now.mono_s - sent[0].mono_s, now.utc_s - sent[0].utc_s) >= MINUTE_S:
            del sent[0]
        if len(sent) < self.per_minute:
            sent.append(now)
            self._buffer.events.append(make())
            return
        self._buffer.counts.folded += 1
        folded = self._folded
        if folded is None:
            self.due_s = now.mono_s + self.digest_s
            self._folded = _Folded(self._buffer.new_id(), 1, time_s, time_s, make(), weight)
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
                site=self._buffer.site,
                device=folded.worst.device,
                time=utc(time_s),
                count=folded.count,
                first=utc(folded.first_s),
                last=utc(folded.last_s),
                worst=folded.worst,
            )
            self._buffer.events.append(digest)
