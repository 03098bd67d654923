from datetime import date

import pytest

from agent.config.calendar import country_of, date_ranges, public_holidays
from agent.model.errors import AgentError
from agent.site_file import parse_site

HEAD = "site: a\nsources: [{topic: 's/{device}'}]\n"


def site(text):
    return parse_site((HEAD + text).encode(), "site.yaml")


@pytest.mark.parametrize(
    ("text", "region"),
    [
        ("timezone: Europe/Berlin", "DE"),
        ("timezone: UTC", "none"),
        ("timezone: UTC+02:00", "none"),
        ("holidays: NO", "NO"),
        ("timezone: Europe/Berlin\nholidays: none", "none"),
    ],
)
def test_the_holidays_are_those_of_the_time_zone_unless_they_are_named(text, region):
    calendar = site(text).calendar()
    assert (calendar.country if calendar.has_holidays else "none") == region


def test_a_region_has_holidays_that_its_country_lacks():
    repentance = date(2026, 11, 18)
    assert repentance in public_holidays("de-sn") and repentance not in public_holidays("DE")
    assert country_of("America/Phoenix") == "US"


def test_dates_need_no_quotes():
    found = site("closed: [2026-12-24, 2026-12-27 to 2027-01-03]").closed
    assert date_ranges(found) == [(date(2026, 12, 24),) * 2, (date(2026, 12, 27), date(2027, 1, 3))]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("holidays: XX", "no calendar for the country"),
        ("holidays: DE-ZZ", "DE-SN"),
        ("closed: 24.12.2026", "is no date"),
        ("closed: 2026-02-30", "does not exist"),
        ("devices: {a: {closed: 2026-12-23 to 2026-01-03}}", "ends before it begins"),
    ],
)
def test_a_mistake_is_named(text, message):
    with pytest.raises(AgentError, match=message):
        site(text)
