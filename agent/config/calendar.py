"""The days on which a site does not work as usual: weekends, holidays and `closed` dates."""

import re
from collections.abc import Iterator
from datetime import UTC, date, tzinfo
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING
from zoneinfo import TZPATH

from msgspec import Struct

from agent.config.section import Problem
from agent.config.zones import own_zone_name, zone_named

if TYPE_CHECKING:
    from holidays import HolidayBase

NO_HOLIDAYS = "none"
MAX_CLOSED = 200
_DATE = r"(\d{4})-(\d\d?)-(\d\d?)"
DATES = re.compile(rf"{_DATE}(?: *(?:to|-|–|\.\.) *{_DATE})?", re.IGNORECASE)
_SATURDAY = 5
_EXAMPLE = "write a date like 2026-12-24, or a range like `2026-12-23 to 2027-01-03`"

DatesText = str | list[str]
"""Dates as the user wrote them: one date or range, or several."""


class Calendar(Struct, frozen=True):
    """The clock and the days of a site, or of one of its devices."""

    zone: tzinfo = UTC
    country: str = NO_HOLIDAYS
    """The country or region whose weekend and holidays it has."""
    has_holidays: bool = False
    closed: tuple[tuple[date, date], ...] = ()

    @classmethod
    def of(
        cls, timezone: str | None, holidays: str | None, *closed: DatesText | None
    ) -> "Calendar":
        """The calendar that these keys of a site file describe."""
        has_holidays = (holidays or "").lower() != NO_HOLIDAYS
        country = (has_holidays and holidays) or country_of(timezone or own_zone_name())
        ranges = tuple(each for text in closed for each in date_ranges(text))
        return cls(zone_named(timezone), country or NO_HOLIDAYS, has_holidays, ranges)

    def is_closed(self, day: date) -> bool:
        return any(first <= day <= last for first, last in self.closed)

    def is_holiday(self, day: date) -> bool:
        # A calendar is empty, and so false, until it has been asked about a year.
        known = _known_holidays(self.country) if self.has_holidays else None
        return known is not None and day in known

    def is_workday(self, day: date) -> bool:
        if self.is_closed(day):
            return False
        if (known := _known_holidays(self.country)) is None:
            return day.weekday() < _SATURDAY
        return known.is_working_day(day) if self.has_holidays else not known.is_weekend(day)


def date_ranges(text: DatesText | None) -> list[tuple[date, date]]:
    """The first and the last day of each entry. Raises ValueError with a sentence for the user."""
    return [date_range(each) for each in ([text] if isinstance(text, str) else text or [])]


def closed_problems(text: DatesText | None) -> Iterator[Problem]:
    try:
        if len(date_ranges(text)) > MAX_CLOSED:
            yield "closed", f"there are over {MAX_CLOSED} entries here; leave out those of the past"
    except ValueError as error:
        yield "closed", str(error)


@lru_cache(maxsize=4)
def public_holidays(region: str) -> "HolidayBase | None":
    """The holidays of a country such as `DE`, or of a region such as `DE-SN`.

    Raises ValueError with a sentence for the user if there is no such calendar.
    """
    if region.lower() == NO_HOLIDAYS:
        return None
    # This takes some megabytes, which a site with no holidays is spared.
    import holidays

    country, _, part = region.replace("_", "-").partition("-")
    try:
        whole = holidays.country_holidays(country.upper())
    except NotImplementedError:
        advice = f"write a code like DE or US-AZ, or `{NO_HOLIDAYS}`"
        raise ValueError(f"there is no calendar for the country {country!r}; {advice}") from None
    names = [*whole.subdivisions, *whole.subdivisions_aliases]
    if part and not (part := next((n for n in names if n.lower() == part.lower()), "")):
        choice = ", ".join(f"{country.upper()}-{each}" for each in whole.subdivisions)
        raise ValueError(f"there is no such region; write {choice or country.upper()}")
    return holidays.country_holidays(country.upper(), subdiv=part) if part else whole


@lru_cache(maxsize=4)
def _known_holidays(region: str) -> "HolidayBase | None":
    """Like `public_holidays`, but None for a time zone's country that has no calendar."""
    try:
        return public_holidays(region)
    except ValueError:
        return None


def holidays_problems(region: str | None) -> Iterator[Problem]:
    try:
        public_holidays(region or NO_HOLIDAYS)
    except ValueError as error:
        yield "holidays", str(error)


@lru_cache(maxsize=4)
def country_of(zone_name: str) -> str | None:
    """The country of a time zone, by the system's tz database. UTC has none."""
    for table in (Path(folder, "zone.tab") for folder in TZPATH):
        rows = (
            [line.split("\t") for line in table.read_text().splitlines()] if table.exists() else []
        )
        # An older name, such as Asia/Calcutta, is a link to the name that the table has.
        target = Path(table.parent, zone_name).resolve()
        for name in (zone_name, "/".join(target.parts[len(table.parent.resolve().parts) :])):
            for row in rows:
                if row[2:3] == [name]:
                    return row[0]
    return None


def date_range(text: str) -> tuple[date, date]:
    if not (found := DATES.fullmatch(text.strip())):
        raise ValueError(f"{text[:40]!r} is no date; {_EXAMPLE}")
    numbers = [int(each) for each in found.groups() if each]
    try:
        first, last = date(*numbers[:3]), date(*numbers[-3:])
    except ValueError:
        raise ValueError(f"{text!r} has a day that does not exist; {_EXAMPLE}") from None
    if last < first:
        raise ValueError(f"{text!r} ends before it begins; check the years")
    return first, last
