from datetime import UTC, datetime

import pytest

from agent.config.schedule import schedule, schedule_problems

MONDAY_S = datetime(2026, 3, 2, tzinfo=UTC).timestamp()


def hours(times):
    """The hours of the week at whose middle the schedule holds."""
    found = schedule(times, UTC)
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
        ([], "this list is empty"),
    ],
)
def test_a_mistake_is_named(times, cause):
    [(_, text)] = schedule_problems("during", times)
    assert cause in text


def test_nothing_changes_before_the_next_check():
    found = schedule(["mon-fri 06:37-14:02", "sun 23:50-00:10"], UTC)
    for minute in range(0, 7 * 1440, 7):
        time_s = MONDAY_S + 60 * minute + 5
        until_s = found.next_check_s(time_s)
        assert until_s > time_s
        assert {found.holds(s) for s in range(int(time_s), int(until_s), 50)} == {
            found.holds(time_s)
        }
