from datetime import UTC, datetime
from math import inf

import pytest

from agent.config.calendar import Calendar
from agent.config.schedule import schedule, schedule_problems

MONDAY_S = datetime(2026, 3, 2, tzinfo=UTC).timestamp()


def hours(times):
    """The hours of the week at whose middle the schedule holds."""
    found = schedule(times, Calendar())
    return [hour for hour in range(168) if found.holds(MONDAY_S + 3600 * hour + 1800)]


@pytest.mark.parametrize(
    ("times", "expected"),
    [
        ("tue 02:00-04:00", [26, 27]),
        ("Tuesday  2:00 – 4:00", [26, 27]),
        ("sun 23:00-01:00", [0, 167]),
        ("sat,sun", list(range(120, 168))),
        ("sun - mon", [*range(24), *range(144, 168)]),
        ("23:00-24:00", list(range(23, 168, 24))),
        (["mon 00:00-01:00", "wed, fri 00:00-01:00"], [0, 48, 96]),
        ("2026-03-04", list(range(48, 72))),
        ("2026-03-03 to 2026-03-04 23:00-01:00", [47, 48, 71, 72]),
        ("2026-3-2, 2026-03-08 - 2026-03-20 10:00-11:00", [10, 154]),
        ("Workdays, sat 10:00-11:00", list(range(10, 131, 24))),
    ],
)
def test_days_and_times_are_read_as_people_write_them(times, expected):
    assert hours(times) == expected


@pytest.mark.parametrize(
    ("times", "cause"),
    [
        ("mo-fr", "'mo' is neither a day"),
        ("08:00", "'08:00' is neither a day"),
        ("25:00-26:00", "25:00 is no time of day"),
        ("08:00-08:00", "has no length"),
        ("2026-02-30", "a day that does not exist"),
        ("04.03.2026", "is neither a day, a date"),
        ("mon 2026-03-01 to 2026-03-31", "could mean both, or either"),
        ([], "this list is empty"),
    ],
)
def test_a_mistake_is_named(times, cause):
    [(_, text)] = schedule_problems("during", times)
    assert cause in text


def test_nothing_changes_before_the_next_check():
    found = schedule(["mon-fri 06:37-14:02", "sun 23:50-00:10"], Calendar())
    for minute in range(0, 7 * 1440, 7):
        time_s = MONDAY_S + 60 * minute + 5
        until_s = found.next_check_s(time_s)
        assert until_s > time_s
        assert {found.holds(s) for s in range(int(time_s), int(until_s), 50)} == {
            found.holds(time_s)
        }


@pytest.mark.parametrize(
    ("timezone", "holidays", "days_off"),
    [
        ("Europe/Berlin", None, [1, 3, 4, 5, 6]),
        ("Europe/Berlin", "none", [1, 4, 5]),
        ("Asia/Riyadh", "none", [1, 3, 4]),
        ("UTC", None, [1, 4, 5]),
    ],
)
def test_workdays_are_those_of_the_country_less_the_closed_ones(timezone, holidays, days_off):
    """Good Friday is 3 April 2026."""
    calendar = Calendar.of(timezone, holidays, "2026-04-01")
    noons = {day: datetime(2026, 4, day, 12, tzinfo=calendar.zone) for day in range(1, 8)}
    found = schedule("workdays", calendar)
    assert [day for day, noon in noons.items() if not found.holds(noon.timestamp())] == days_off


@pytest.mark.parametrize("start", ["2026-03-28", "2026-10-24"])
def test_the_next_change_is_found_through_a_change_of_the_clocks(start):
    found = schedule(["sun 01:30-02:30", "sat 22:00-01:00"], Calendar.of("Europe/Berlin", None))
    first_s = int(datetime.fromisoformat(f"{start}T12:00Z").timestamp())
    times_s = range(first_s, first_s + 8 * 86400, 900)
    for place, time_s in enumerate(times_s[:96]):
        change_s = next(s for s in times_s[place:] if found.holds(s) != found.holds(time_s))
        assert found.next_change_s(time_s) == change_s


def test_a_period_that_never_ends_is_endless():
    assert schedule("mon-sun", Calendar()).end_s(MONDAY_S) == inf
    assert schedule("2020-01-01", Calendar()).next_change_s(MONDAY_S) == inf
