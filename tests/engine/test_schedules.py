"""Limits with days and times, averages and states, lists of limits, and `mute_during`."""

import random
from datetime import UTC, datetime

import pytest

from agent.engine.moving_average import PARTS, mean_of, with_part
from support.rig import Rig

MONDAY_S = datetime(2026, 3, 23, tzinfo=UTC).timestamp()
HOUR, DAY = 60, 1440


def site(timezone="UTC", **settings):
    rig = Rig(readings=100_000, timezone=timezone, devices={"unit": {"silent_after": 0} | settings})
    rig.utc_s = MONDAY_S
    return rig


def play(rig, field, value_at, minutes):
    for minute in minutes:
        rig.wait(MONDAY_S + 60 * minute - rig.utc_s)
        rig.send("unit", **{field: value_at(minute)})


def story(rig):
    """Each limit message as (its minute, "open" or how it ended)."""
    return [
        (round((each.time.timestamp() - MONDAY_S) / 60), each.resolution or each.state)
        for each in rig.incidents("limit")
    ]


def test_a_machine_that_does_not_start_is_reported_until_it_runs():
    rig = site(limits={"power": {"min": 500, "for": "20m", "during": "mon-fri 06:30-14:00"}})

    def power(minute):
        return 1500 if minute // DAY != 1 and 6 * HOUR <= minute % DAY < 14 * HOUR else 30

    play(rig, "power", power, range(0, 3 * DAY, 10))
    assert story(rig) == [(DAY + 410, "open"), (2 * DAY + 370, "recovered")]
    assert rig.incidents()[0].summary == (
        "unit: power is 30, below its limit of 500 for mon-fri 06:30-14:00, since 06:30 UTC"
    )


def test_a_state_that_was_sent_hours_ago_is_judged_when_its_time_comes():
    rig = site(limits={"door": {"must_be": False, "for": "5m", "during": "22:00-05:00"}})
    play(rig, "door", lambda minute: True, [18 * HOUR])
    rig.wait(6 * 3600)
    assert story(rig) == [(22 * HOUR + 5, "open")]
    assert "door is true, but must be false for 22:00-05:00" in rig.incidents()[0].summary


def test_an_average_counts_only_the_time_within_its_schedule():
    rig = site(limits={"flow": {"max": 20, "average": "1h", "during": "00:00-05:00"}})

    def flow(minute):
        return 200 if minute % DAY >= 6 * HOUR else 40 if 2 <= minute // DAY < 4 else 1

    play(rig, "flow", flow, range(0, 5 * DAY, 10))
    *nights, (resolved, how) = story(rig)
    assert nights == [(2 * DAY + 30, "open"), (3 * DAY + 60, "retired"), (3 * DAY + 60, "open")]
    assert how == "recovered"
    assert 4 * DAY < resolved < 4 * DAY + 2 * HOUR


@pytest.mark.parametrize(
    ("limit", "on", "off", "words"),
    [({"above": 50}, 120, 2, "was above 50 W 8"), ({}, "ON", "OFF", "was on 8")],
)
def test_a_duty_limit_opens_although_the_last_change_was_long_ago(limit, on, off, words):
    rig = site(limits={"power": limit | {"average": "6h", "max": 0.8}}, units={"power": "W"})
    play(rig, "power", lambda minute: off if minute % HOUR else on, range(0, 8 * HOUR + 1, 30))
    rig.wait(6 * 3600)
    [(minute, _)] = story(rig)
    assert minute == pytest.approx(8 * HOUR + 3.8 * HOUR, abs=15)
    assert words in rig.incidents()[0].summary
    assert "% of the last 6 h, above its limit of 80%" in rig.incidents()[0].summary


def test_a_limit_on_a_counters_rate_needs_no_calibration():
    rig = site(limits={"litres per hour": {"max": 20, "average": "1h"}}, units={"litres": "l"})
    play(rig, "litres", lambda minute: 500 + max(minute - 120, 0), range(0, 4 * HOUR, 5))
    assert story(rig) == [(145, "open")]
    assert "litres per hour averaged 25 l/h over 1 h" in rig.incidents()[0].summary
    assert rig.engine.view().problems == []


def test_each_of_a_fields_limits_has_its_own_incident_through_a_reordering():
    both = [{"max": 3000}, {"min": 500, "for": "20m", "during": "06:00-14:00"}]
    rig = site(limits={"power": both})
    play(rig, "power", lambda minute: 3400 if minute == 60 else 40, range(0, 7 * HOUR, 10))
    rig.reconfigure(
        readings=100_000, timezone="UTC", devices={"unit": {"limits": {"power": both[::-1]}}}
    )
    assert story(rig) == [(60, "open"), (70, "recovered"), (380, "open")]


def test_a_schedule_follows_the_local_clock_into_summer_time():
    rig = site("Europe/Berlin", limits={"power": {"min": 500, "during": "08:00-16:00"}})
    for day in (5, 6):  # the clocks change early on day 6
        play(rig, "power", lambda m: 900 * (m % DAY > 0), [day * DAY, day * DAY + 12 * HOUR])
    assert [minute for minute, how in story(rig) if how == "open"] == [5 * DAY + 420, 6 * DAY + 360]
    assert rig.incidents()[2].summary.endswith("since 08:00 CEST")


def test_mute_during_withholds_a_fault_until_it_ends():
    rig = site(mute_during=["mon 02:00-04:00", "tue 02:00-04:00"], limits={"t": {"max": -12}})

    def temperature(minute):
        return -4 if 150 <= minute < 190 or minute >= DAY + 3 * HOUR else -19

    play(rig, "t", temperature, range(0, DAY + 200, 10))
    view = rig.devices()["unit"]
    assert (view.state, len(view.withheld)) == ("muted", 1)
    rig.wait(2 * 3600)
    assert story(rig) == [(DAY + 4 * HOUR + 15, "open")]  # after waiting for a reading


def idle_days(days, timezone="UTC", site_keys=(), **settings):
    """The days on which an incident opens, if a machine stands from 08:00 to 12:00 UTC.

    Day 0 is Monday 23 March 2026. Day 11 is Good Friday, and day 14 Easter Monday.
    """
    devices = {"unit": {"silent_after": 0} | settings}
    rig = Rig(readings=100_000, timezone=timezone, devices=devices, **dict(site_keys))
    rig.utc_s = MONDAY_S
    for day in range(days):
        play(rig, "power", lambda minute: 0, [day * DAY + 8 * HOUR])
        play(rig, "power", lambda minute: 900, [day * DAY + 12 * HOUR])
    return [minute // DAY for minute, how in story(rig) if how == "open"]


def running(during):
    return {"power": {"min": 500, "for": "20m", "during": during}}


@pytest.mark.parametrize(
    ("timezone", "site_keys", "closed", "days"),
    [
        ("UTC", {}, None, [0, 1, 2, 3, 4, 7, 8, 9, 10, 11, 14]),
        ("Europe/Berlin", {}, None, [0, 1, 2, 3, 4, 7, 8, 9, 10]),
        ("Europe/Berlin", {"holidays": "none"}, None, [0, 1, 2, 3, 4, 7, 8, 9, 10, 11, 14]),
        ("UTC", {"holidays": "DE", "closed": "2026-03-24 to 2026-04-01"}, "2026-03-23", [10]),
    ],
)
def test_workdays_leave_out_weekends_holidays_and_the_closed_days_of_site_and_device(
    timezone, site_keys, closed, days
):
    limits = running("workdays 06:00-16:00")
    assert idle_days(15, timezone, site_keys, limits=limits, closed=closed) == days


def test_a_limit_holds_on_its_dates_and_on_a_closed_day_that_it_names():
    limits = running(["2026-03-24 to 2026-03-25 06:00-16:00", "2026-03-28"])
    assert idle_days(7, limits=limits, closed="2026-03-25") == [1, 2, 5]


@pytest.mark.parametrize(
    ("mute_during", "days"),
    [
        ("2026-03-24", [0, 2, 3, 4, 5, 6]),
        ("2026-03-24 to 2026-03-28 07:00-13:00", [0, 6]),
        ("workdays", [2, 5, 6]),
    ],
)
def test_mute_during_takes_dates_and_the_devices_own_workdays(mute_during, days):
    settings = {"limits": running("06:00-16:00"), "closed": "2026-03-25"}
    assert idle_days(7, mute_during=mute_during, **settings) == days


def test_a_reload_that_closes_today_stops_a_count_towards_an_incident():
    limits = running("workdays")
    rig = site(limits=limits)
    play(rig, "power", lambda minute: 0, [8 * HOUR, 8 * HOUR + 10])
    unit = {"silent_after": 0, "limits": limits, "closed": "2026-03-23"}
    rig.reconfigure(readings=100_000, timezone="UTC", devices={"unit": unit})
    rig.wait(86_400)
    assert story(rig) == [(DAY + 20, "open")]


@pytest.mark.parametrize("seed", range(5))
def test_the_moving_average_is_that_of_every_second(seed):
    chance, parts, seconds = random.Random(seed), [], []
    for _ in range(300):
        length_s, value = chance.choice([1, 7, 60, 900]), chance.uniform(0, 100)
        parts, seconds = (
            with_part(parts, length_s, value, 3600),
            [*seconds, *[value] * length_s][-3600:],
        )
        plain = sum(seconds) / 3600 if len(seconds) == 3600 else None
        assert mean_of(parts, 3600) == pytest.approx(plain, abs=100 / PARTS / 4)
        assert len(parts) <= 2 * PARTS + 1
