"""The times at which no address would be told of a critical incident."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from itertools import islice

from agent.config.calendar import Calendar
from agent.config.notify import Notify
from agent.config.schedule import Schedule, schedule
from agent.model.clocks import DAY_S

AHEAD_S = 366 * DAY_S
"""A year is looked at, so that holidays and the end of a rota by dates are seen."""
GAPS_NAMED = 3


def warnings(entries: Sequence[Notify], calendar: Calendar, now_s: float) -> Iterator[str]:
    """A sentence for all devices, and one for each glob under `devices` that fares otherwise."""
    prompt = [entry for entry in entries if entry.digest is None]
    if entries and not prompt:
        yield "There are only digests, so nobody would hear of a critical incident at once."
    said = set()
    for glob in dict.fromkeys(sorted(glob for entry in prompt for glob in entry.devices)):
        hours = [schedule(entry.during, calendar) for entry in prompt if entry.covers(glob)]
        if all(hours):
            gaps = tuple(islice(_gaps(list(filter(None, hours)), now_s), GAPS_NAMED + 1))
            if gaps and gaps not in said:
                of = "" if glob == "*" else f" of {glob!r}"
                named = "; ".join(_worded(*gap, calendar, now_s) for gap in gaps[:GAPS_NAMED])
                more = "; and more" * (len(gaps) > GAPS_NAMED)
                yield (
                    f"Nobody would hear of a critical incident{of} at these times: {named}{more}. "
                    "Add an address for them, or widen a `during`."
                )
            said.add(gaps if glob == "*" else ())


def _gaps(schedules: list[Schedule], now_s: float) -> Iterator[tuple[float, float]]:
    time_s = now_s
    while time_s < now_s + AHEAD_S:
        if covering := [each for each in schedules if each.holds(time_s)]:
            time_s = max(each.next_change_s(time_s) for each in covering)
        else:
            start_s, time_s = time_s, min(each.next_change_s(time_s) for each in schedules)
            yield start_s, time_s


def _worded(start_s: float, end_s: float, calendar: Calendar, now_s: float) -> str:
    def moment(time_s: float) -> str:
        return f"{datetime.fromtimestamp(time_s, calendar.zone):%a %-d %b %H:%M}"

    start = "now" if start_s == now_s else moment(start_s)
    return f"from {start} on" if end_s > now_s + AHEAD_S else f"from {start} to {moment(end_s)}"
