"""Time zones by name, and the computer's own."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime, tzinfo
from difflib import get_close_matches
from functools import lru_cache
from pathlib import Path
from zoneinfo import ZoneInfo, available_timezones

from agent.config.section import Problem

_NO_SUCH_ZONE = (KeyError, ValueError, OSError)
"""What ZoneInfo raises for a name that it cannot load."""


@lru_cache(maxsize=16)
def zone_named(name: str | None) -> tzinfo:
    """The zone for a name like `Europe/Berlin` or `UTC+02:00`. None gives the computer's zone."""
    if name is not None and re.fullmatch(r"UTC[-+]\d\d:\d\d", name):
        return datetime.strptime(name, "UTC%z").tzinfo or UTC
    if name is not None:
        return ZoneInfo(name)
    with suppress(*_NO_SUCH_ZONE):
        return ZoneInfo(os.environ["TZ"].removeprefix(":"))
    with suppress(ValueError, OSError), Path("/etc/localtime").open("rb") as file:
        return ZoneInfo.from_file(file)
    return UTC


def own_zone_name() -> str:
    """The name of the computer's zone, as far as it has one."""
    linked = str(Path("/etc/localtime").resolve()).partition("/zoneinfo/")[2]
    return os.environ.get("TZ", "").removeprefix(":") or linked or "UTC"


def zone_problems(key: str, name: str | None) -> Iterator[Problem]:
    try:
        zone_named(name)
    except _NO_SUCH_ZONE:
        yield key, "this is no time zone; write one like Europe/Berlin, America/Chicago or UTC"


def check_database_zone(name: str) -> None:
    """Raises ValueError, with advice for the user, unless the tz database has this zone.

    A source's `timezone` must be such a zone. Unlike a site's, it cannot be a fixed offset.
    """
    try:
        ZoneInfo(name)
    except _NO_SUCH_ZONE:
        near = get_close_matches(name.title(), available_timezones(), n=1)
        fix = f"did you mean {near[0]}?" if near else "write one like Europe/Berlin or UTC"
        raise ValueError(f"there is no time zone {name!r}; {fix}") from None
