"""Reads from the history all the incidents or limits of a range of time, page by page."""

from collections.abc import Callable, Iterable
from math import inf
from typing import TypeVar

from msgspec.structs import replace

from agent.history.types import MAX_PAGE, Page, PastIncident, PastLimits, Selection
from agent.model.views import DeviceView
from agent.status.fields import limit_facts
from agent.web.charts.geometry import LimitPeriod
from agent.web.queries import DaemonQueries

MAX_ENTRIES = 5000
"""The most entries of one kind that are read for a device and a range of time."""

_T = TypeVar("_T")


def read_all(ask: Callable[[Selection], Page[_T]], selection: Selection) -> Page[_T]:
    """The newest MAX_ENTRIES of a selection, oldest first."""
    entries: list[_T] = []
    for offset in range(0, MAX_ENTRIES, MAX_PAGE):
        page = ask(replace(selection, offset=offset, limit=MAX_PAGE, open_first=False))
        entries += page.entries
        if offset + MAX_PAGE >= page.total:
            break
    return Page(entries[::-1], page.total)


def limit_periods(past: Iterable[PastLimits], field: str) -> list[LimitPeriod]:
    """When a field had which limits. `past` is its device's, oldest first."""
    periods: list[LimitPeriod] = []
    for each in past:
        facts = limit_facts(each.in_force, field)
        start_s, end_s = each.since.timestamp(), each.until.timestamp() if each.until else inf
        last = periods[-1] if periods else None
        if last and last.end_s >= start_s and set(last.field.limits) == set(facts.limits):
            start_s = periods.pop().start_s
        if facts.limits:
            periods.append(LimitPeriod(start_s, end_s, facts))
    return periods


def withheld_now(queries: DaemonQueries, device: DeviceView) -> list[PastIncident]:
    """The faults that a device's mute is holding back."""
    if not device.withheld:
        return []
    still_open = queries.incidents(Selection(device=device.device, start_s=inf, limit=MAX_PAGE))
    return [each for each in still_open.entries if each.withheld]
