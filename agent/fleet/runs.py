"""What has been heard under one gateway's name. No I/O, and time is an argument.

A *run* is one agent from its start to its stop. Runs usually follow each other: after a restart, a
reinstall or a restored backup. *Twins* are runs that were heard at the same time, which shows that
two gateways share the name. All times are on this computer's monotonic clock.
"""

from math import inf
from typing import NamedTuple

from msgspec import UNSET, Struct
from msgspec.structs import replace

from agent.model.clocks import GatewayTime
from agent.model.status import StatusMessage
from agent.upstream.report import Report

HOURLY_STALE_S = 3600 + 600.0
"""The age at which a status is overdue if it does not say how often it comes. Metered gateways and
old versions do not say, and send one at least hourly."""
GONE_S = 5.0
"""A run that has been down for this long has been replaced by any other run of its name. Two that
share a client id evict each other, and the evicted one is back sooner than this."""
TWIN_GONE_S = 3600.0
"""The same for a twin, which may well be another gateway that is only restarting."""
EVICTED_S = 45.0
"""The longest that a twin stays away when the two keep evicting each other."""
AGE_ERROR_S = 3.0
"""How wrong the age of a retained message may be."""


class Arrival(NamedTuple):
    now: GatewayTime
    retained: bool = False
    age_s: float | None = None
    """How long the broker has retained the message, if it tells that."""

    @property
    def sent_s(self) -> float | None:
        """When the message was published, if that is known without the gateway's clock."""
        age_s = self.age_s if self.retained else 0.0
        return None if age_s is None else self.now.mono_s - age_s


class Run(Struct, frozen=True, kw_only=True):
    key: str
    """The `run` of its statuses. For a release that sends none, it is made up and begins with #."""
    folder: str | None = None
    """The `report` of its statuses, which all runs on one state folder share."""
    status: StatusMessage | None = None
    """Its latest online status, without the incidents. None if only its last will was heard."""
    payload: bytes = b""
    """That status as it was received. It is empty if the status came within a report."""
    sent_s: float = -inf
    began_s: float = inf
    """The earliest time at which it is known to have been online."""
    clock_error_s: float = 0.0
    """How far its clock is ahead of this computer's, or 0 if that is unknown."""
    is_live: bool = False
    """Whether the office has been listening since its status, so its last will cannot be missed."""
    ended_s: float | None = None
    """When it went offline, or minus infinity if that is unknown. None if it has not."""
    report: Report | None = None
    """Its latest report, without the incidents."""
    report_bytes: int = 0
    awaited_reports: int = 0
    """How many statuses in a row have announced a report that has not come."""

    @property
    def stale_s(self) -> float:
        """The age at which its status is overdue."""
        return 3 * self.status.every_s if self.status and self.status.every_s else HOURLY_STALE_S

    @property
    def down_s(self) -> float:
        """When it went offline, or when it is overdue."""
        return self.sent_s + self.stale_s if self.ended_s is None else self.ended_s

    def is_up(self, now_s: float) -> bool:
        return self.ended_s is None and now_s <= self.down_s

    def is_twin_of(self, other: "Run") -> bool:
        return self.key != other.key and self.sent_s > other.began_s and other.sent_s > self.began_s

    def shares_folder(self, other: "Run") -> bool:
        return self.folder is not None and self.folder == other.folder


class Runs(Struct, frozen=True):
    """The runs of one name. It never changes, so any thread may read it."""

    head: Run
    """The run that the latest message on the status topic is from."""
    others: tuple[Run, ...]
    payload: bytes
    """That message, as it was received."""
    version: str

    @property
    def size_bytes(self) -> int:
        return sum(len(run.payload) + run.report_bytes for run in (self.head, *self.others))

    def find(self, key: object) -> Run | None:
        return next((run for run in (self.head, *self.others) if run.key == key), None)

    def current(self, now_s: float) -> Run:
        """The run that gives the name its state. A twin's last will does not take the name down."""
        head = self.head
        heard = [head, *(run for run in self.others if run.is_live or run.is_twin_of(head))]
        return next((run for run in heard if run.is_up(now_s)), head)

    def last_known(self, now_s: float) -> Run:
        """The current run or, if that died before its first status, the one before it."""
        run = self.current(now_s)
        return next((x for x in (run, *self.others) if x.status and _is_same(x, run)), run)

    def rivals(self, run: Run, now_s: float) -> list[Run]:
        """The other runs that `run` has not replaced, so that it may not speak for them."""
        return [
            other
            for other in (self.head, *self.others)
            if other.key != run.key
            and now_s < other.down_s + (TWIN_GONE_S if other.is_twin_of(run) else GONE_S)
        ]

    def count_gateways(self, now_s: float) -> int:
        """How many gateways are known to use the name now."""
        run = self.current(now_s)
        return 1 + sum(
            other.is_twin_of(run) and now_s < other.down_s + EVICTED_S * other.shares_folder(run)
            for other in (self.head, *self.others)
            if run.is_up(now_s)
        )


def with_status(runs: Runs | None, payload: bytes, status: StatusMessage, arrival: Arrival) -> Runs:
    """`runs` after a message on the status topic."""
    now_s, known = arrival.now.mono_s, [runs.head, *runs.others] if runs else []
    if arrival.retained:
        known = [replace(run, is_live=False) for run in known]
    head = _sender(known, status, now_s)
    others = [run for run in known if run.key != head.key]
    head = replace(head, folder=status.report or head.folder)
    if runs and arrival.sent_s is None and payload == runs.payload:
        # The message was dated when it first came.
        return Runs(head, tuple(others), payload, status.version)
    if status.state == "offline":
        ended_s = -inf if arrival.sent_s is None else arrival.sent_s
        head = replace(head, ended_s=ended_s)
        # A last will without a `run` may be from any run that has none.
        others = [_ended(x, ended_s) if _is_old(x) and _is_old(head) else x for x in others]
        return Runs(head, tuple(others), payload, status.version)
    head = replace(
        _dated(head, status, arrival),
        payload=payload,
        is_live=not arrival.retained,
        ended_s=None,
        awaited_reports=head.awaited_reports + 1 if status.report else 0,
    )
    # Runs on one state folder share a client id, so only one can be connected.
    others = [_ended(run, now_s) if run.shares_folder(head) else run for run in others]
    runs = Runs(head, tuple(others), payload, status.version)
    return replace(runs, others=tuple(runs.rivals(head, now_s)))


def with_report(runs: Runs, report: Report, size_bytes: int, arrival: Arrival) -> Runs:
    """`runs` after a report. It gives a run the status that a last will or a twin has replaced."""
    status = report.status
    run = runs.find(status.run) or Run(key=status.run or "", folder=status.report or None)
    if _time_s(status) > _time_s(run.status):
        run = replace(_dated(run, status, arrival), payload=b"")
    kept = replace(report, status=replace(status, incidents=UNSET))
    run = replace(run, report=kept, report_bytes=size_bytes, awaited_reports=0)
    if run.key == runs.head.key:
        return replace(runs, head=run)
    return replace(runs, others=(*(each for each in runs.others if each.key != run.key), run))


def _sender(known: list[Run], status: StatusMessage, now_s: float) -> Run:
    """The run that a status is from, which may be a new one."""
    if status.run:
        return next((run for run in known if run.key == status.run), Run(key=status.run))
    # Release 0.2.0 names no run. Within one connection its totals only grow, and its start stays.
    old, (online_s, readings) = list(filter(_is_old, known)), _totals(status)
    if status.state == "online":
        old = [x for x in old if _totals(x.status)[0] <= online_s]
        old = [x for x in old if _totals(x.status)[1] <= readings]
        old.sort(key=lambda x: abs(now_s - online_s - x.sent_s + _totals(x.status)[0]))
    return old[0] if old else Run(key=f"#{now_s:.3f} {online_s} {readings}")


def _totals(status: StatusMessage | None) -> tuple[int, int]:
    """How long the connection has lasted, and how many readings there have been."""
    if status is None:
        return 0, 0
    return status.online_s or 0, status.counts.readings if status.counts else 0


def _time_s(status: StatusMessage | None) -> float:
    return status.time.timestamp() if status and status.time else -inf


def _dated(run: Run, status: StatusMessage, arrival: Arrival) -> Run:
    """The run with an online status. Its own clock is believed only if nothing else dates that."""
    now, sent_s, began_s, error_s = arrival.now, arrival.sent_s, run.began_s, 0.0
    own_s = _time_s(status) - now.utc_offset_s
    if sent_s is None:
        sent_s = min(own_s, now.mono_s)
    else:
        earlier_s = (status.online_s or 0) - AGE_ERROR_S if arrival.retained else 0
        began_s = min(began_s, sent_s - earlier_s)
        error_s = own_s - sent_s if status.time else 0.0
    status = replace(status, incidents=UNSET)
    return replace(run, status=status, sent_s=sent_s, began_s=began_s, clock_error_s=error_s)


def _ended(run: Run, ended_s: float) -> Run:
    return run if run.ended_s is not None else replace(run, ended_s=ended_s)


def _is_old(run: Run) -> bool:
    return run.key.startswith("#")


def _is_same(run: Run, other: Run) -> bool:
    return run.key == other.key or run.shares_folder(other)
