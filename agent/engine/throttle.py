"""Keeps one device's alerts within `max_per_minute`, and counts the rest in a digest."""

from collections.abc import Callable

from msgspec import Struct

from agent.engine.output import Output
from agent.model.clocks import MINUTE_S, GatewayTime, MonotonicSeconds, UtcSeconds
from agent.model.events import Alert, Digest, utc

_STORED_TIMES = 100

Weight = tuple[bool, float]
"""Ranks the alerts of a digest: whether it is a Mahalanobis alert, and then its size. The two
detectors' scores share no scale, so a Mahalanobis alert always outranks a STARE alert."""


class PendingDigest(Struct):
    """Alerts that have been counted and not yet sent. It is stored as it is."""

    id: str
    """Chosen at the start, so that a digest which is restored after it was sent keeps its id."""
    due_s: MonotonicSeconds
    count: int
    first_s: UtcSeconds
    last_s: UtcSeconds
    worst: Alert
    weight: Weight


class Throttle:
    """Sends one device's alerts up to a rate, and keeps the digest of the others.

    Memory: the times of up to `per_minute` alerts, and one digest.
    """

    def __init__(
        self, output: Output, sent: list[GatewayTime], digest: PendingDigest | None, shift_s: float
    ) -> None:
        """`shift_s` moves the restored monotonic times on to the monotonic clock of this run."""
        self.per_minute = 0
        self.digest_every_s: float = MINUTE_S
        self.digest = digest
        self._sent = [GatewayTime(at.mono_s + shift_s, at.utc_s) for at in sent]
        self._output = output
        if digest:
            digest.due_s += shift_s

    def stored_times(self) -> list[GatewayTime]:
        return self._sent[-_STORED_TIMES:]

    def offer(
        self, make: Callable[[], Alert], weight: Weight, time_s: UtcSeconds, now: GatewayTime
    ) -> None:
        """Send an alert, or count it in the digest. It is built only if someone will see it.

        `now.utc_s` is the time of the device's latest reading. A minute has passed when either
        clock says so, so that a buffered batch gives the alerts that it would have given live.
        """
        sent, digest, output = self._sent, self.digest, self._output
        while sent and max(now.mono_s - sent[0].mono_s, now.utc_s - sent[0].utc_s) >= MINUTE_S:
            del sent[0]
        if len(sent) < self.per_minute:
            sent.append(now)
            output.events.append(make())
            return
        output.counts.folded += 1
        if digest is None:
            due_s = now.mono_s + self.digest_every_s
            self.digest = PendingDigest(output.new_id(), due_s, 1, time_s, time_s, make(), weight)
            return
        digest.count += 1
        digest.first_s = min(digest.first_s, time_s)
        digest.last_s = max(digest.last_s, time_s)
        if weight > digest.weight:
            digest.worst, digest.weight = make(), weight

    def send_digest(self, time_s: UtcSeconds) -> None:
        pending, self.digest = self.digest, None
        if pending:
            digest = Digest(
                id=pending.id,
                site=self._output.site,
                device=pending.worst.device,
                time=utc(time_s),
                count=pending.count,
                first=utc(pending.first_s),
                last=utc(pending.last_s),
                worst=pending.worst,
            )
            self._output.events.append(digest)
