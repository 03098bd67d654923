"""Reads the name of a time zone, and turns a zone's local time into UTC."""

import re
from collections.abc import Hashable
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from functools import lru_cache
from zoneinfo import ZoneInfo, available_timezones

from agent.model.clocks import DAY_S

_OFFSET = r"(?:(?:UTC|GMT|Z) ?)?([-+−]) ?(\d\d??):?(\d\d)?(?![\d/.-])"
_LABEL = r"\( ?(?:UTC|GMT) ?(?:[-+]\d\d:\d\d)?\) [A-Z][a-z]\D+"
"""How Windows shows a zone: `(UTC+01:00) Amsterdam, Berlin`. The offset is that of winter."""
ZONE = rf"{_LABEL}|{_OFFSET}|[A-Z]\w+(?:/[A-Z][-+\w]+)+|UTC|(?:Z|[A-Z]{{1,3}}T|MES?Z|MSK)\b"
"""A pattern for a label, an offset, a name such as Europe/Berlin, or an abbreviation."""
_ZONE_IN_HEADER = re.compile(rf"(?<![A-Z])(?!- ?\d\d?\b(?!:))(?:{ZONE})(?! ?[-+−]\d)")
"""A hyphen and a number, as in the name "Time-1", are no offset."""

# Abbreviations, by their hours east of UTC. Those that stand for several offsets, such as CST and
# IST, are left out.
_HOURS = {
    name: hours
    for hours, names in {
        -8: "PST", -7: "PDT MST", -6: "MDT", -5: "CDT EST", -4: "EDT", 0: "Z UTC GMT WET",
        1: "WEST BST CET MEZ", 2: "CEST MESZ EET SAST", 3: "EEST MSK", 8: "SGT HKT AWST",
        9: "JST KST", 10: "AEST", 11: "AEDT", 12: "NZST", 13: "NZDT",
    }.items()
    for name in names.split()
}  # fmt: skip
# A pair such as CET/CEST follows summer time. These are the zones, by the pair's name for summer.
_BY_SUMMER = {
    "PDT": "America/Los_Angeles", "MDT": "America/Denver", "CDT": "America/Chicago",
    "EDT": "America/New_York", "BST": "Europe/London", "WEST": "Europe/Lisbon",
    "CEST": "Europe/Berlin", "MESZ": "Europe/Berlin", "EEST": "Europe/Athens",
    "AEDT": "Australia/Sydney", "NZDT": "Pacific/Auckland",
}  # fmt: skip


def parse_zone(text: str) -> tzinfo | None:
    """A zone from a name such as Europe/Berlin, or from an offset such as +02:00."""
    try:
        if offset := re.fullmatch(f"{_OFFSET}|UTC|GMT", text.upper()):
            east = timedelta(hours=int(offset[2] or 0), minutes=int(offset[3] or 0))
            return timezone(east if offset[1] == "+" else -east)
        return ZoneInfo(text)
    except (KeyError, ValueError, OSError):
        return None


@lru_cache(maxsize=256)
def zone_named(text: str) -> tzinfo | None:
    """Like `parse_zone`, but also for CET, for a pair such as CET/CEST, and for a label."""
    if re.fullmatch(_LABEL, text):
        offset, _, places = text[1:].partition(")")
        winter = parse_zone(offset.strip())
        return winter and _zone_of_places(places, winter)
    if text.upper() in _HOURS:
        return timezone(timedelta(hours=_HOURS[text.upper()]), text)
    return parse_zone(next((_BY_SUMMER[x] for x in text.split("/") if x in _BY_SUMMER), text))


def _zone_of_places(places: str, winter: tzinfo) -> tzinfo:
    """The zone of the longest name among the places that has this offset in winter, if any has."""
    from babel.core import get_global

    zones = {each.rpartition("/")[2].replace("_", " "): each for each in available_timezones()}
    for name, each in get_global("windows_zone_mapping").items():
        zones[name.removesuffix(" Standard Time")] = each
    for name in sorted(filter(places.__contains__, sorted(zones)), key=len, reverse=True):
        if zone := parse_zone(zones[name]):
            offsets = (datetime(2024, month, 1, tzinfo=zone).utcoffset() for month in (1, 7))
            if min(each or timedelta() for each in offsets) == winter.utcoffset(None):
                return zone
    return winter


def zone_in_header(header: str, site_zone: tzinfo | None) -> tzinfo | None:
    """The zone in a column's name, as in "Date/time UTC" or "Date Time, GMT+02:00".

    People write CET in summer too. So an abbreviation stands for the site's zone, with its summer
    time, if that has the same name or offset in winter or in summer.
    """
    header = re.sub(r"(?i)(?<!Etc/)(?:utc|gmt|zulu)(?!/BST)", " UTC ", header)
    for found in _ZONE_IN_HEADER.finditer(" ".join(header.split())):
        name, zone = found[0], zone_named(found[0])
        if site_zone and name.isalpha() and name not in ("UTC", "Z"):
            for season in (datetime(2024, month, 1, tzinfo=site_zone) for month in (1, 7)):
                if season.tzname() == name or (zone and zone.utcoffset(None) == season.utcoffset()):
                    return site_zone
        if zone:
            return zone
    return None


class LocalTime:
    """Turns local time into UTC. It keeps the last time and the last step of each series.

    When summer time ends, an hour comes twice. A row in that hour gets the occurrence that carries
    its series on in the direction that it was going, so files with the newest row first work too.
    """

    def __init__(self) -> None:
        self._last: dict[Hashable, tuple[float, float]] = {}

    def utc_s(self, wall_s: float, zone: tzinfo, series: Hashable) -> float:
        if (offset_s := _offset_all_day_s(wall_s // DAY_S, zone)) is not None:
            early_s = late_s = wall_s - offset_s
        else:
            wall = datetime.fromtimestamp(wall_s, UTC).replace(tzinfo=zone)
            early_s, late_s = wall.timestamp(), wall.replace(fold=1).timestamp()
        last_s, step_s = self._last.get(series, (early_s, 0.0))
        time_s = early_s
        if late_s > early_s:
            backwards = step_s < 0 or (step_s == 0 and last_s > late_s)
            near_s, far_s = (late_s, early_s) if backwards else (early_s, late_s)
            passed = near_s > last_s if backwards else near_s < last_s
            # A row with the same time as the last is a duplicate, unless the series' step is as
            # long as the clocks went back, as in an hourly log.
            if passed or (near_s == last_s and abs(step_s) >= late_s - early_s):
                near_s = far_s
            time_s = near_s
        self._last[series] = time_s, time_s - last_s or step_s
        return time_s


@lru_cache(maxsize=64)
def _offset_all_day_s(day: float, zone: tzinfo) -> float | None:
    """The zone's offset from UTC on a day since 1970, or None if its clocks change around then."""
    before, after = (datetime.fromtimestamp((day + x) * DAY_S, zone).utcoffset() for x in (-1, 2))
    return before.total_seconds() if before is not None and before == after else None
