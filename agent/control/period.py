"""`--since` and `--until`: an age such as 24h, a date, or a date with a time."""

from contextlib import suppress
from datetime import date, datetime, time, timedelta, tzinfo
from math import inf

from agent.config.section import Duration
from agent.model.errors import AgentError


def period(since: str, until: str | None, now_s: float, zone: tzinfo) -> tuple[float, float]:
    """The start and end in UTC seconds. A date as `until` includes that day. Raises AgentError."""
    start_s = parse_time(since, now_s, zone)
    end_s = inf if until is None else parse_time(until, now_s, zone, days_later=1)
    if end_s <= start_s:
        raise AgentError(f"--until {until} is not after --since {since}.")
    return start_s, end_s


def parse_time(text: str, now_s: float, zone: tzinfo, days_later: int = 0) -> float:
    """An age, a date, or a date with a time, as UTC seconds. Raises AgentError.

    A bare date means the midnight that begins it, plus `days_later`. A time without an offset is
    in `zone`.
    """
    with suppress(ValueError):
        return max(now_s - Duration.parse(text), 0)
    try:
        try:
            moment = datetime.combine(date.fromisoformat(text) + timedelta(days_later), time())
        except ValueError:
            moment = datetime.fromisoformat(text)
        return max(moment.replace(tzinfo=moment.tzinfo or zone).timestamp(), 0)
    except (ValueError, OverflowError):
        raise AgentError(
            f"{text!r} is no age and no date; write one like 24h, 30d, 2026-03-01 "
            "or '2026-03-01 06:00'"
        ) from None
