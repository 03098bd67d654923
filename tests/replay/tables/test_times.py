from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from agent.model.errors import AgentError

BERLIN = ZoneInfo("Europe/Berlin")


def table(*times, header="time"):
    return f"{header}\tlevel\n" + "".join(f"{time}\t{n}.5\n" for n, time in enumerate(times))


@pytest.mark.parametrize(
    "written",
    [
        "2024-03-14T15:04:05",
        "2024-03-14T16:04:05+01:00",
        "2024-03-14T15:04:05.000000000Z",
        "2024-03-14 10:04:05 -0500",
        "2024-03-14 16:04:05 +0100 CET",
        "2024-03-14 15:04:05+00",
        "2024-03-14 16:04:05 CET",
        "2024-03-14 16:04:05 (UTC+1)",
        "2024-03-14T16:04:05+01:00[Europe/Berlin]",
        "2024-03-14_15-04-05",
        "2024/3/14 15:04:05",
        "2024年3月14日 15:04:05",
        "20240314T150405Z",
        "20240314150405",
        "14.03.2024 15:04:05",
        "14.03.24, 15:04:05 Uhr",
        "14/03/2024 15.04.05",
        "14-03-2024 15:04:05,000",
        "3/14/2024 3:04:05 PM",
        "3/14/24, 3:04:05\u202fp.m.",
        "14-Mar-24 15:04:05",
        "14MAR2024:15:04:05",
        "14. März 2024 15:04:05",
        "March 14th, 2024 at 3:04:05 pm",
        "Mar 14, 2024 @ 15:04:05.000",
        "Thu, 14 Mar 2024 15:04:05 GMT",
        "Thu Mar 14 15:04:05 UTC 2024",
        "Thu Mar 14 2024 16:04:05 GMT+0100 (Central European Standard Time)",
        "15:04:05 14/03/2024",
        "1710428645",
        "1710428645000",
        "1710428645000000000",
        "45365.627835648",
        "45365,62784",
    ],
)
def test_a_spelling_of_a_time(read, written):
    assert read(table(written, written)).times == ["2024-03-14 15:04:05"] * 2


def test_an_ambiguous_date_names_the_option_that_settles_it(read):
    content = table("01/02/2024 10:00", "01/02/2024 11:00")
    with pytest.raises(AgentError, match=r"line 2: .*01/02/2024.* ambiguous.*--date-order dmy"):
        read(content)
    assert read(content, date_order="dmy").times[0] == "2024-02-01 10:00:00"
    assert read(content, date_order="mdy").times[0] == "2024-01-02 10:00:00"


@pytest.mark.parametrize("form", ["%d/%m/%Y %H:%M", "%m/%d/%Y %H:%M", "%d.%m.%y %H:%M"])
def test_the_last_row_of_a_long_file_settles_the_order(read, form):
    times = [datetime(2024, 2, 1, tzinfo=UTC) + timedelta(minutes=10 * n) for n in range(1729)]
    assert times[-2].day == 12
    assert read(table(*(t.strftime(form) for t in times))).times == [f"{t:%F %T}" for t in times]


def test_dates_in_both_orders_are_refused(read):
    content = table("13/02/2024 10:00", "02/14/2024 10:00")
    with pytest.raises(AgentError, match=r"line 3: .*cannot have the day first"):
        read(content)
    found = read(content, date_order="dmy")
    assert (found.times, found.skipped) == (
        ["2024-02-13 10:00:00"],
        {"a time that cannot be read": 1},
    )


def test_the_order_never_applies_to_a_date_that_starts_with_its_year(read):
    assert read(table("2024/02/01 10:00"), date_order="dmy").times == ["2024-02-01 10:00:00"]


def test_of_several_time_columns_one_with_a_zone_wins(read):
    content = (
        "Local,Date,Time,ISO,level\n"
        "7/8/2022 4:00 PM,2022-07-08,16:00:00,2022-07-08T12:00:00Z,1\n"
        "7/8/2022 4:01 PM,2022-07-08,16:01:00,2022-07-08T12:01:00Z,3\n"
    )
    assert read(content).rows[1] == ("log", "2022-07-08 12:01:00", {"level": 3})
    assert read(content, time_column="date").times[1] == "2022-07-08 16:01:00"


def test_a_large_counter_is_no_time(read):
    found = read("time,up_time\n2024-03-14 09:00,300000000\n2024-03-14 09:01,300060000\n")
    assert found.rows[1] == ("log", "2024-03-14 09:01:00", {"up_time": 300060000})


def test_unix_time_under_a_name_run_together(read):
    assert read(table(1710428645, header="LINUXTIME")).times == ["2024-03-14 15:04:05"]


def test_daily_rows_may_have_two_time_columns(read):
    found = read("date,timestamp,level\n2024-03-14,1710374400,1\n2024-03-15,1710460800,3\n")
    assert found.rows[1] == ("log", "2024-03-15 00:00:00", {"level": 3})


@pytest.mark.parametrize("clock", ["15", "15.00", "1500", "15.00.00", "3:00 PM", "0,625", "15h00"])
def test_a_time_of_day_in_its_own_column(read, clock):
    found = read(f"Date;Time;level\n2024-03-14;{clock};1\n2024-03-15;{clock};3\n")
    assert found.rows[1] == ("log", "2024-03-15 15:00:00", {"level": 3})


def test_a_timezone_applies_only_to_times_without_one(read):
    found = read(table("2024-07-01 12:00:00", "2024-07-01T13:00:00Z"), timezone=BERLIN)
    assert found.times == ["2024-07-01 10:00:00", "2024-07-01 13:00:00"]


@pytest.mark.parametrize("step", [1, -1])
def test_the_hour_that_comes_twice(read, step):
    times = [datetime(2024, 10, 26, 23, tzinfo=UTC) + timedelta(minutes=20 * n) for n in range(12)]
    content = table(*(f"{time.astimezone(BERLIN):%F %T}" for time in times[::step]))
    assert read(content, timezone=BERLIN).times == [f"{time:%F %T}" for time in times]


def test_a_zone_with_several_meanings_is_refused(read):
    content = table("2024-01-14 09:00:00 CST")
    with pytest.raises(AgentError, match="--timezone"):
        read(content)
    assert read(content, timezone=ZoneInfo("America/Chicago")).times == ["2024-01-14 15:00:00"]


def test_newest_first_is_read_from_the_end_even_among_equal_times(read):
    found = read(table("2024-03-14 09:02", "2024-03-14 09:01", "2024-03-14 09:01"))
    assert [values["level"] for values in found.values] == [2.5, 1.5, 0.5]


def test_a_clock_with_no_date_runs_past_midnight(read):
    assert read(table("23:59:00", "00:01:00")).times[1] == "1970-01-02 00:01:00"


def test_time_since_a_start_takes_its_unit_from_the_header(read):
    assert read(table(0, 1500, header="Time (ms)")).times[1] == "1970-01-01 00:00:01.500000"


def test_with_no_time_column_each_device_has_its_own_steps(read):
    found = read("device,level\na,1\nb,2\na,3\n", interval_s=5)
    assert found.rows[2] == ("a", "1970-01-01 00:00:05", {"level": 3})
    assert "--interval" in found.account.used["Time"]


@pytest.mark.parametrize(
    "content",
    [
        table("14:33.0", "14:34.0"),
        table("1.71043E+12", "1.71043E+12", "1.71043E+12"),
        "Date;Time;level\n2024-03-14;9 o'clock;1\n2024-03-15;9 o'clock;2\n",
        "Date;Time;level\nweek 3;09:00;1\nweek 4;09:00;2\n",
    ],
)
def test_a_time_that_was_mangled_is_not_passed_over(read, content):
    with pytest.raises(AgentError, match=r"line 2: .* is not a time.*--ignore"):
        read(content)


def test_unix_times_under_a_name_that_only_hints_at_time(read):
    assert read("when_utc,t\n1710410400,4\n1710410460,5\n").times[0] == "2024-03-14 10:00:00"


def test_dates_that_cannot_be_read_are_refused_under_any_name(read):
    with pytest.raises(AgentError, match="in column '일시' is not a time"):
        read("일시,t\n2024-03-14 xy 3:00:00,4\n2024-03-14 xy 3:01:00,5\n")


def test_an_abbreviation_in_the_header_counts_unless_a_zone_is_named(read):
    text = "Time (CET),t\n2024-07-14 10:00,4\n"
    assert read(text).times == ["2024-07-14 09:00:00"]
    assert read(text, timezone=ZoneInfo("Europe/Berlin")).times == ["2024-07-14 08:00:00"]


def test_a_column_that_is_no_measurement_can_still_be_the_time(read):
    found = read("at,t\n2024-07-14 10:00,4\n", ignore=["at"], time_column="at")
    assert found.times == ["2024-07-14 10:00:00"]
    assert "Not used" not in found.account.used


def test_a_rising_t_is_the_time_only_from_zero(read):
    assert read("t,h\n20.1,4\n20.2,5\n20.4,4\n").values[0] == {"t": 20.1, "h": 4}
    assert read("t,h\n0,4\n5,5\n10,4\n").times[1] == "1970-01-01 00:00:05"


@pytest.mark.parametrize(
    ("header", "row"),
    [
        ("Date,Time,AM/PM,a", "2024-03-14,{hour}:30:00,{half},5"),
        ("Time,,a", "3/14/2024 {hour}:30,{half},5"),
        ("Date,Time,a,ampm", "2024-03-14,{hour}:30,5,{half}"),
        ("Date Time a", "3/14/2024 {hour}:30 {half} 5"),
        ("year,month,day,hour,minute,half,a", "2024,3,14,{hour},30,{half},5"),
    ],
)
def test_am_and_pm_in_a_column_of_their_own(read, header, row):
    rows = [row.format(hour=h % 12 or 12, half="AM" if h < 12 else "p.m.") for h in range(24)]
    assert read("\n".join([header, *rows])).rows == [
        ("log", f"2024-03-14 {hour:02}:30:00", {"a": 5}) for hour in range(24)
    ]


def test_a_row_that_lacks_its_am_or_pm_is_skipped(read):
    rows = (f"2024-03-14 0{n}:30,{half},5\n" for n, half in enumerate(["AM", "PM", "?", "x"], 1))
    found = read("time,half,a\n" + "".join(rows))
    assert found.times == ["2024-03-14 01:30:00", "2024-03-14 14:30:00"]
    assert found.skipped == {"a time that cannot be read": 2}


@pytest.mark.parametrize(
    "rows",
    [
        "time,shift,a\n2024-03-14 12:30,AM,5\n2024-03-14 13:30,PM,5",
        "time,shift,a\n1710419400,AM,5\n1710423000,PM,5",
        "year,month,day,hour,minute,shift,a\n2024,3,14,12,30,AM,5\n2024,3,14,13,30,PM,5",
    ],
)
def test_am_and_pm_beside_a_24_hour_clock_are_shifts(read, rows):
    found = read(rows)
    assert found.times == ["2024-03-14 12:30:00", "2024-03-14 13:30:00"]


@pytest.mark.parametrize(
    ("name", "winter", "summer"),
    [
        ("Time Zone", "CET", "CEST"),
        ("", "+01:00", "+0200"),
        ("Zone", "UTC+1", "GMT+02:00"),
        ("tz", "Europe/Berlin", "Europe/Berlin"),
        ("utc_offset", "1", "2"),
    ],
)
def test_a_zone_in_a_column_of_its_own(read, name, winter, summer):
    found = read(f"Date,Time,{name},a\n2024-03-14,10:00,{winter},5\n2024-07-14,11:00,{summer},5\n")
    assert found.rows == [("log", f"2024-0{month}-14 09:00:00", {"a": 5}) for month in (3, 7)]


@pytest.mark.parametrize(
    ("name", "zone"), [("timezone", "W. Europe Standard Time"), ("zone", "CST")]
)
def test_a_zone_column_that_cannot_be_read_asks_for_the_zone(read, name, zone):
    content = f"time,a,{name}\n2024-03-14 10:00,5,{zone}\n"
    with pytest.raises(AgentError, match=f"line 2: .*{zone}.*--timezone"):
        read(content)
    assert read(content, timezone=ZoneInfo("Europe/Berlin")).times == ["2024-03-14 09:00:00"]


def test_a_numbered_zone_is_no_time_zone(read):
    assert read("time,zone,a\n2024-03-14 10:00,2,5\n").times == ["2024-03-14 10:00:00"]


@pytest.mark.parametrize(("name", "hour"), [("Time", 8), ("Time (CET)", 8), ("Time (EST)", 15)])
def test_the_sites_zone_gives_way_to_another_in_the_header(read, name, hour):
    found = read(f"{name},a\n2024-07-14 10:00,5\n", timezone=ZoneInfo("Europe/Berlin"))
    assert found.times == [f"2024-07-14 {hour:02}:00:00"]
