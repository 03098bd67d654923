"""Time zones by name, and the computer's own."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime, tzinfo
from functools import lru_cache
from pathlib import Path
from zoneinfo import ZoneInfo

from agent.config.section import Problem


@lru_cache(maxsize=16)
def zone_named(name: str | None) -> tzinfo:
    """None is the computer's zone."""
    if name is not None and re.fullmatch(r"UTC[-+]\d\d:\d\d", name):
        return datetime.strptime(name, "UTC%z").tzinfo or UTC
    if name is not None:
        return ZoneInfo(name)
    with suppress(KeyError, ValueError, OSError):
        return ZoneInfo(os.environ["TZ"].removeprefix(":"))
    with suppress(ValueError, OSError), Path("/etc/localtime").open("rb") as file:
        return ZoneInfo.from_file(file)
    return UTC


def zone_problems(key: str, name: str | None) -> Iterator[Problem]:
    try:
        zone_named(name)
    except (KeyError, ValueError, OSError):
        yield key, "this is no time zone; write one like Europe/Berlin, America/Chicago or UTC"
