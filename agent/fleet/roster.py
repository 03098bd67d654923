"""The gateways by name, and the state of each. No I/O, and time is an argument.

Memory: MAX_GATEWAYS names of MAX_RUNS runs each, whose messages take MAX_TOTAL_BYTES together.
"""

from collections.abc import Iterable, Iterator, Sequence
from datetime import timedelta
from math import inf

import msgspec
from msgspec.structs import astuple

from agent.config.delivery import report_topic
from agent.fleet.runs import HOURLY_STALE_S, Arrival, Run, Runs, with_report, with_status
from agent.fleet.views import GatewayState, GatewayView, known_incident
from agent.model.clocks import GatewayTime
from agent.model.events import utc
from agent.model.status import StatusMessage
from agent.model.text import count, duration
from agent.mqtt.topics import agent_topic, gateway_name, site_and_agent
from agent.upstream.report import unpack

MAX_GATEWAYS = 10_000
MAX_RUNS = 100
MAX_TOTAL_BYTES = 32_000_000
WRONG_CLOCK_S = 600.0
"""A gateway whose clock is further off than this is listed with a problem."""
MAX_ONLINE_S = 100 * 365 * 86_400.0
"""A status that claims a longer connection than this is not believed."""


class Roster:
    """Only one thread may change it, but any thread may call `view` and `names_at`."""

    def __init__(
        self, status_template: str, expected: Sequence[str] = (), remembered: Iterable[str] = ()
    ) -> None:
        """`expected` gateways are always listed. `remembered` ones were heard in an earlier run,
        and are listed until their status is deleted."""
        self._template = status_template
        self._expected = frozenset(expected)
        self._gateways: dict[str, Runs | None] = {}
        """What each listed gateway has sent, by its name, or None if it has no status."""
        self._names: dict[str, str] = {}
        """Each gateway's name, by its status topic."""
        self._sites: dict[str, list[str]] = {}
        """The names of each site's gateways."""
        self._bytes = 0
        self._unreadable: dict[str, None] = {}
        """The latest topics whose message is not from the gateway that the topic names."""
        self._left_out = 0
        for name in (*expected, *remembered):
            self._list(name)

    def __iter__(self) -> Iterator[str]:
        return iter(list(self._gateways))

    def __contains__(self, name: object) -> bool:
        return name in self._gateways

    def topic(self, name: str) -> str:
        return agent_topic(self._template, *site_and_agent(name))

    def names_at(self, site: str) -> list[str]:
        return self._sites.get(site, [])

    def runs(self, name: str) -> Runs | None:
        return self._gateways.get(name)

    def take_status(self, topic: str, payload: bytes, arrival: Arrival) -> StatusMessage | None:
        """Store a message from a status topic. An empty message deletes the gateway's status.

        Returns None if the message is no status of the topic's gateway, or there is no room for it.
        """
        self._unreadable.pop(topic, None)
        if not payload:
            self._forget(topic)
            return None
        status = decode_status(payload)
        if status is None or not self._is_its_own(status, topic):
            self._note_unreadable(topic)
            return None
        name = gateway_name(status.site, status.agent)
        is_stored = self._store(name, with_status(self.runs(name), payload, status, arrival))
        return status if is_stored else None

    def take_report(self, topic: str, payload: bytes, arrival: Arrival) -> StatusMessage | None:
        """Store a report, and return its status. That of a gateway with no status is ignored."""
        self._unreadable.pop(topic, None)
        if not payload:
            return None
        try:
            report = unpack(payload)
        except ValueError:
            self._note_unreadable(topic)
            return None
        status = report.status
        name = gateway_name(status.site, status.agent)
        is_report = status.run and topic == report_topic(self.topic(name), status.report or "")
        if not (is_report and _is_plausible(status)):
            self._note_unreadable(topic)
            return None
        if (runs := self.runs(name)) is None:
            return None
        kept = status.counts, report.withheld, report.devices, report.doubt
        runs = with_report(runs, report, len(msgspec.json.encode(kept)), arrival)
        return status if self._store(name, runs) else None

    def state(self, name: str, now_s: float) -> GatewayState:
        return _state(self.runs(name), now_s)

    def sent_s(self, name: str) -> float:
        """When the gateway's latest status or last will was published, or minus infinity."""
        if (runs := self.runs(name)) is None:
            return -inf
        return runs.head.sent_s if runs.head.ended_s is None else runs.head.ended_s

    def stale_s(self, name: str, now_s: float) -> float:
        """The age at which the gateway's status is overdue."""
        runs = self.runs(name)
        return runs.last_known(now_s).stale_s if runs else HOURLY_STALE_S

    def devices(self, name: str) -> list[str]:
        """The gateway's devices. The list is empty if no report has named them."""
        runs = self.runs(name)
        reports = (run.report for run in (runs.head, *runs.others)) if runs else ()
        return [device for report in reports if report for device in report.devices]

    def view(self, name: str, now: GatewayTime) -> GatewayView:
        """The gateway, without its open incidents."""
        if (runs := self.runs(name)) is None:
            return GatewayView(name=name, state="missing")
        state, run = _state(runs, now.mono_s), runs.current(now.mono_s)
        last, since_s = runs.last_known(now.mono_s), run.sent_s
        if run.ended_s is not None:
            since_s = run.ended_s
        elif state == "online" and run.status:
            online_s = run.status.online_s
            since_s = -inf if online_s is msgspec.UNSET else since_s - online_s
        since = None
        if since_s > -inf:
            since = utc(now.utc_s) - timedelta(seconds=now.mono_s - since_s)
        status, report, gateways = last.status, last.report, runs.count_gateways(now.mono_s)
        counts, site = status.counts if status else None, site_and_agent(name)[0]
        withheld = report.withheld[: counts.withheld or 0] if report and counts else []
        online_message = last.payload or (msgspec.json.encode(status) if status else b"")
        seen_here = list(_problems_seen_here(last, gateways))
        return GatewayView(
            name=name,
            state=state,
            since=since,
            version=runs.version,
            counts=counts,
            withheld=[known_incident(site, brief) for brief in withheld],
            devices=report.devices if report else [],
            doubt=report.doubt if report else "",
            problems=[*seen_here, *_reported_problems(last)],
            problems_seen_here=seen_here,
            takes_answers=bool(status and status.run),
            is_shared=gateways > 1,
            may_be_polled=bool(status and status.every_s and status.run),
            message=runs.payload if run is runs.head else online_message,
            online_message=online_message,
        )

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
                f"{MAX_GATEWAYS:,} gateways, {MAX_RUNS} of one name, or "
                f"{MAX_TOTAL_BYTES // 10**6} MB"
            )

    def _is_its_own(self, status: StatusMessage, topic: str) -> bool:
        """An ACL confines a gateway to its own topic, so this keeps it from speaking for others."""
        return topic == agent_topic(self._template, status.site, status.agent)

    def _note_unreadable(self, topic: str) -> None:
        self._unreadable = dict.fromkeys([*self._unreadable, topic][-100:])

    def _store(self, name: str, runs: Runs) -> bool:
        """Returns False, and counts that, if there is no room."""
        before = self.runs(name)
        growth = runs.size_bytes - (before.size_bytes if before else 0)
        is_full = name not in self._gateways and len(self._gateways) >= MAX_GATEWAYS
        if is_full or len(runs.others) >= MAX_RUNS or self._bytes + growth > MAX_TOTAL_BYTES:
            self._left_out += 1
            return False
        self._list(name)
        self._bytes += growth
        self._gateways[name] = runs
        return True

    def _list(self, name: str) -> None:
        if name not in self._gateways:
            site = site_and_agent(name)[0]
            self._sites[site] = sorted([*self.names_at(site), name])
            self._gateways[name], self._names[self.topic(name)] = None, name

    def _forget(self, topic: str) -> None:
        if (name := self._names.get(topic)) is None:
            return
        if runs := self.runs(name):
            self._bytes -= runs.size_bytes
        self._gateways[name] = None
        if name not in self._expected:
            del self._gateways[name], self._names[topic]
            site = site_and_agent(name)[0]
            if others := [each for each in self._sites.pop(site) if each != name]:
                self._sites[site] = others


def decode_status(payload: bytes) -> StatusMessage | None:
    try:
        status = msgspec.json.decode(payload, type=StatusMessage)
    except (ValueError, RecursionError):
        return None
    return status if _is_plausible(status) else None


def _is_plausible(status: StatusMessage) -> bool:
    """Whether a status's time and numbers can be shown without overflow, and its ids are words."""
    counts = astuple(status.counts) if status.counts else ()
    numbers = [each for each in (*counts, status.every_s) if isinstance(each, int)]
    return (
        all(0 <= number < 2**63 for number in numbers)
        and 0 <= (status.online_s or 0) < MAX_ONLINE_S
        and (status.time is None or 1900 < status.time.year < 9000)
        and all(each.isalnum() and len(each) <= 64 for each in (status.run, status.report) if each)
    )


def _state(runs: Runs | None, now_s: float) -> GatewayState:
    if runs is None:
        return "missing"
    run = runs.current(now_s)
    return "online" if run.is_up(now_s) else "stale" if run.ended_s is None else "offline"


def _problems_seen_here(run: Run, gateways: int) -> Iterator[str]:
    if gateways > 1:
        yield (
            f"{gateways} gateways have the same name, so their statuses replace each other, and "
            "the death of one goes unreported; give each its own `site` or `agent` in its site file"
        )
    if abs(error_s := run.clock_error_s) > WRONG_CLOCK_S:
        yield f"its clock is {duration(abs(error_s))} {'ahead' if error_s > 0 else 'behind'}"


def _reported_problems(run: Run) -> Iterator[str]:
    if counts := run.status and run.status.counts:
        if not counts.local_connected:
            yield "it cannot reach its local broker, so no sensor is heard"
        elif not counts.devices:
            yield "it knows no device yet"
        yield from counts.problems
