"""The latest status of each gateway, and how old it is. No I/O, and time is an argument.

Memory: MAX_GATEWAYS statuses, of MAX_TOTAL_BYTES together.
"""

from collections.abc import Iterable, Iterator, Sequence
from datetime import timedelta
from math import inf

import msgspec
from msgspec import Struct
from msgspec.structs import astuple

from agent.fleet.views import GatewayState, GatewayView
from agent.model.clocks import GatewayTime
from agent.model.events import utc
from agent.model.status import StatusMessage
from agent.model.text import count, duration, natural
from agent.mqtt.topics import agent_topic, gateway_name, site_and_agent

MAX_GATEWAYS = 10_000
MAX_TOTAL_BYTES = 32_000_000
HOURLY_STALE_S = 3600 + 600.0
"""The age at which a status is overdue if it does not say how often it comes. Metered gateways and
old versions do not say, and send one at least hourly."""
WRONG_CLOCK_S = 600.0
"""A gateway whose clock is further off than this is listed with a problem."""
MAX_ONLINE_S = 100 * 365 * 86_400.0
"""A status that claims a longer connection than this is not believed."""


class _Latest(Struct, frozen=True):
    """A gateway's latest status message."""

    payload: bytes
    status: StatusMessage
    sent_s: float | None
    """When the message was published, on this computer's monotonic clock. None if unknown."""
    clock_error_s: float
    """How far the gateway's clock is ahead of this computer's, or 0 if that is unknown."""
    last_online: StatusMessage | None
    """The same as `status`, unless that is a last will."""


class Roster:
    """The gateways by name. Only one thread may change it, but any thread may call `views`."""

    def __init__(
        self, status_template: str, expected: Sequence[str] = (), remembered: Iterable[str] = ()
    ) -> None:
        """`expected` gateways are always listed. `remembered` ones were heard in an earlier run,
        and are listed until their status is deleted."""
        self._template = status_template
        self._expected = frozenset(expected)
        self._gateways: dict[str, _Latest | None] = dict.fromkeys([*expected, *remembered])
        """Each listed gateway's latest status by its name, or None if it has no status."""
        self._names = {self.topic(name): name for name in self._gateways}
        """Each gateway's name, by its status topic."""
        self._bytes = 0
        self._unreadable: dict[str, None] = {}
        """The latest topics whose message is no status of the gateway that the topic names."""
        self._left_out = 0

    def __iter__(self) -> Iterator[str]:
        return iter(list(self._gateways))

    def __contains__(self, name: object) -> bool:
        return name in self._gateways

    def topic(self, name: str) -> str:
        return agent_topic(self._template, *site_and_agent(name))

    def update(
        self,
        topic: str,
        payload: bytes,
        now: GatewayTime,
        *,
        retained: bool,
        age_s: float | None = None,
    ) -> StatusMessage | None:
        """Store a message from a status topic. An empty message deletes the gateway's status.

        `age_s` is how long the broker has retained the message. Returns the status, or None if the
        message is no status of the topic's gateway or there is no room for it.
        """
        self._unreadable.pop(topic, None)
        if not payload:
            self._forget(topic)
            return None
        if (status := self._decode(topic, payload)) is None:
            self._unreadable = dict.fromkeys([*self._unreadable, topic][-100:])
            return None
        name = gateway_name(status.site, status.agent)
        before = self._gateways.get(name)
        if retained and before and before.payload == payload and age_s is None:
            return status
        growth = len(payload) - (len(before.payload) if before else 0)
        is_full = name not in self._gateways and len(self._gateways) >= MAX_GATEWAYS
        if is_full or self._bytes + growth > MAX_TOTAL_BYTES:
            self._left_out += 1
            return None
        self._bytes += growth
        self._names[topic] = name
        self._gateways[name] = _latest(payload, status, before, age_s if retained else 0.0, now)
        return status

    def state(self, name: str, now_s: float) -> GatewayState:
        return _state(self._gateways[name], now_s)

    def sent_s(self, name: str) -> float:
        """When the gateway's latest status was published, or minus infinity if unknown."""
        latest = self._gateways[name]
        return -inf if latest is None or latest.sent_s is None else latest.sent_s

    def stale_s(self, name: str) -> float:
        """The age at which the gateway's status is overdue."""
        return _stale_s(self._gateways[name])

    def view(self, name: str, now: GatewayTime) -> GatewayView:
        return _view(name, self._gateways[name], now)

    def views(self, now: GatewayTime) -> list[GatewayView]:
        """Every gateway, the worst first."""
        views = [_view(name, latest, now) for name, latest in self._gateways.copy().items()]
        return sorted(views, key=_rank)

    def problems(self) -> Iterator[str]:
        if topics := list(self._unreadable):
            more = f" and {count(len(topics) - 1, 'more topic')}" if len(topics) > 1 else ""
            yield (
                f"the message on {topics[-1]}{more} is no status of the gateway that the topic "
                "names; check that `topics.status` is as on the gateways"
            )
        if self._left_out:
            yield (
                f"{count(self._left_out, 'status message')} left out, past the limit of "
                f"{MAX_GATEWAYS:,} gateways or {MAX_TOTAL_BYTES // 10**6} MB"
            )

    def _decode(self, topic: str, payload: bytes) -> StatusMessage | None:
        try:
            status = msgspec.json.decode(payload, type=StatusMessage)
        except (ValueError, RecursionError):
            return None
        # An ACL confines a gateway to its own topic, so this keeps it from speaking for another.
        is_its_own = topic == agent_topic(self._template, status.site, status.agent)
        return status if is_its_own and _is_plausible(status) else None

    def _forget(self, topic: str) -> None:
        if (name := self._names.get(topic)) is None:
            return
        if latest := self._gateways.get(name):
            self._bytes -= len(latest.payload)
        self._gateways[name] = None
        if name not in self._expected:
            del self._gateways[name], self._names[topic]


def _is_plausible(status: StatusMessage) -> bool:
    """Whether a status's time and numbers are in a range that can be shown without overflow."""
    counts = astuple(status.counts) if status.counts else ()
    numbers = [each for each in (*counts, status.every_s) if isinstance(each, int)]
    return (
        all(0 <= number < 2**63 for number in numbers)
        and 0 <= (status.online_s or 0) < MAX_ONLINE_S
        and (status.time is None or 1900 < status.time.year < 9000)
    )


def _latest(
    payload: bytes,
    status: StatusMessage,
    before: _Latest | None,
    age_s: float | None,
    now: GatewayTime,
) -> _Latest:
    """Date a new status. The gateway's own clock is believed only if `age_s` is unknown."""
    by_its_clock_s = None if status.time is None else now.utc_s - status.time.timestamp()
    error_s = 0.0 if age_s is None or by_its_clock_s is None else age_s - by_its_clock_s
    if age_s is None and by_its_clock_s is not None:
        age_s = max(by_its_clock_s, 0)
    sent_s = None if age_s is None else now.mono_s - age_s
    earlier = before.last_online if before else None
    last_online = status if status.state == "online" else earlier
    return _Latest(payload, status, sent_s, error_s, last_online)


def _state(latest: _Latest | None, now_s: float) -> GatewayState:
    if latest is None:
        return "missing"
    if latest.status.state == "offline":
        return "offline"
    is_fresh = latest.sent_s is not None and now_s - latest.sent_s <= _stale_s(latest)
    return "online" if is_fresh else "stale"


def _stale_s(latest: _Latest | None) -> float:
    every_s = latest and latest.last_online and latest.last_online.every_s
    return 3 * every_s if every_s else HOURLY_STALE_S


def _view(name: str, latest: _Latest | None, now: GatewayTime) -> GatewayView:
    if latest is None:
        return GatewayView(name=name, state="missing")
    state, last, since = _state(latest, now.mono_s), latest.last_online, None
    if latest.sent_s is not None:
        since = utc(now.utc_s) - timedelta(seconds=now.mono_s - latest.sent_s)
    if since and state == "online":
        online_s = latest.status.online_s
        since = None if online_s is msgspec.UNSET else since - timedelta(seconds=online_s)
    return GatewayView(
        name=name,
        state=state,
        since=since,
        version=latest.status.version,
        counts=last.counts if last else None,
        incidents=(last and last.incidents) or [],
        problems=list(_problems(latest)),
        message=latest.payload,
    )


def _problems(latest: _Latest) -> Iterator[str]:
    if counts := latest.last_online and latest.last_online.counts:
        if not counts.local_connected:
            yield "it cannot reach its local broker, so no sensor is heard"
        elif not counts.devices:
            yield "it knows no device yet"
        yield from counts.problems
    if abs(error_s := latest.clock_error_s) > WRONG_CLOCK_S:
        yield f"its clock is {duration(abs(error_s))} {'ahead' if error_s > 0 else 'behind'}"


def _rank(view: GatewayView) -> tuple[bool, bool, bool, int, str]:
    is_up = view.state == "online"
    return is_up, not view.is_critical, not view.problems, -view.open_incidents, natural(view.name)
