"""What loggers and utilities write: split numbers, dates in any order, periods and day periods."""

from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
from babel import Locale
from babel.dates import format_datetime

from agent.model.errors import AgentError
from agent.replay.tables.date_names import LANGUAGES, month_number

START = datetime(2026, 3, 2, tzinfo=UTC)
BERLIN = ZoneInfo("Europe/Berlin")


def every(minutes, count, start=START):
    return [start + timedelta(minutes=minutes * n) for n in range(count)]


def table(header, form, times, step=timedelta(hours=1)):
    """In `form`, {0} is the row's time, {1} the end of its period, and {2} its number."""
    rows = (form.format(time, time + step, n) for n, time in enumerate(times))
    return "\n".join([header, *rows] if header else rows) + "\n"


def written(times):
    return [f"{time:%F %T}" for time in times]


# Unquoted commas


@pytest.mark.parametrize(
    ("header", "row", "values"),
    [
        ("#,Time,T,RH,Host,End", "{2},{0:%F %T},4,5,60,25,,", {"T": 4.5, "RH": 60.25}),
        ("Time,T,RH,,", "{0:%F %T},4,5,60,25", {"T": 4.5, "RH": 60.25}),
        ("#,Time,T", "{2},{0:%F %T},-4,5", {"T": -4.5}),
        ("Time,T,Note", "{0:%F %T},-0,5,", {"T": -0.5}),
        ("Date,Time,T", "{0:%F,%T},4,5", {"T": 4.5}),
        ("Aika,T", "{0:%F %T},4,5 °C", {"T": 4.5}),
        ("Time,T,Door,RH", "{0:%F %T},4,05,shut,60,5", {"T": 4.05, "RH": 60.5}),
    ],
)
def test_unquoted_decimal_commas_are_named_and_the_option_reads_them(read, header, row, values):
    content = table(header, row, every(60, 30))
    with pytest.raises(AgentError, match=r"line 2: .*unquoted comma.*--decimal comma"):
        read(content)
    assert read(content, decimal="comma").values == [values] * 30


@pytest.mark.parametrize("decimal", [None, "comma"])
@pytest.mark.parametrize("odd", ["4,60,5,", "1,234.5,7.5,", "1,234.5,7.5"])
def test_one_split_number_far_down_is_enough(read, odd, decimal):
    content = table("time,a,b,note", "{0:%F %T},4,60,", every(1, 1500))
    if odd.count(",") < 3:
        content = table("time,a,b", "{0:%F %T},4,60", every(1, 1500))
    with pytest.raises(AgentError, match=r"line 1502: .*export with semicolons"):
        read(f"{content}2026-04-01 00:00:00,{odd}\n", decimal=decimal)


def test_trailing_commas_are_harmless_beside_a_decimal_point_or_by_option(read):
    times = every(60, 3)
    assert read(table("t,a,b,c", "{0:%F %T},4,60,1.5,", times)).values[0]["b"] == 60
    whole = table("time,a,b", "{0:%F %T},4,60,", times)
    assert read(whole, decimal="point").values[0] == {"a": 4, "b": 60}


# The order of dates


@pytest.mark.parametrize(
    "form",
    [
        *(
            mark.join(order) + " %H:%M"
            for mark in "./-"
            for order in (("%m", "%d", "%Y"), ("%d", "%m", "%y"))
        ),
        "%m.%d.%y %I:%M:%S %p",
        "%y.%m.%d %H:%M",
        "%y/%m/%d,%H:%M",
        "%H:%M %m/%d/%Y",
        "%a %m/%d/%Y %H:%M",
    ],
)
@pytest.mark.parametrize("step", [1, -1])
def test_the_order_is_the_one_that_makes_time_run_evenly(read, form, step):
    times = every(240, 13)
    header = "date,time,a" if "," in form else "time,a"
    assert read(table(header, f"{{0:{form}}},4.5", times[::step])).times == written(times)


def test_a_gap_or_a_reset_clock_does_not_hide_the_order(read):
    times = [START.replace(2000, 1, 1), *every(360, 8), *every(360, 8, START.replace(day=9))]
    assert read(table("time,a", "{0:%m.%d.%Y %H:%M},4.5", times)).times == written(times)


def test_the_first_of_each_month_for_two_years_is_monthly(read):
    times = [START.replace(2024 + n // 12, 1 + n % 12, 1) for n in range(24)]
    assert read(table("date,a", "{0:%d/%m/%Y},4.5", times)).times == written(times)


@pytest.mark.parametrize("form", ["%m.%d.%Y", "%d/%m/%Y 08:00"])
def test_a_few_days_or_as_many_months_stay_ambiguous(read, form):
    with pytest.raises(AgentError, match="--date-order dmy or --date-order mdy"):
        read(table("date,a", f"{{0:{form}}},4.5", every(1440, 6)))


@pytest.mark.parametrize("cell", ["03.02.2026 10:00", "03/02/26 10:00"])
def test_a_header_may_spell_out_the_order(read, cell):
    assert read(f"Date (MM/DD/YYYY),a\n{cell},4.5\n").times == ["2026-03-02 10:00:00"]


def test_one_day_with_dots_has_the_day_first(read):
    assert read("time,a\n02.03.26 10:00,4.5\n").times == ["2026-03-02 10:00:00"]


# Zones


@pytest.mark.parametrize(
    ("name", "hour"),
    [
        *((name, 12) for name in ("Date/time UTC", "Date/Time (utc)", "TimestampUTC", "utc_time")),
        *((name, 10) for name in ("Date/Time GMT +02:00", "Date/Time (Europe/Berlin)")),
        *((name, 10) for name in ("MTU (CET/CEST)", "Time (+02:00)", "Zeit (MESZ/MEZ)")),
        ("Time (GMT/BST)", 11),
        ("Date-Time (CST/CDT)", 17),
        ("Time (UTC−05:00)", 17),
        ("Time (EST)", 17),
        ("Time (Etc/GMT+5)", 17),
        ("Time (UTC+01:00) Amsterdam, Berlin, Bern, Rome, Stockholm, Vienna", 10),
        ("Time (GMT) Dublin, Edinburgh, Lisbon, London", 11),
        ("Time (UTC-05:00) Eastern Time (US & Canada)", 16),
        ("Time (UTC-06:00) Central America", 18),
        ("Time (UTC-07:00) Arizona", 19),
        ("Time (UTC+01:00) West Central Africa", 11),
        ("Time (UTC+02:00) Start", 10),
        ("Time\ta\nUTC", 12),
        *((name, 3) for name in ("Date/Time", "Time-1", "START", "Time (local)")),
    ],
)
def test_a_zone_in_the_header_prevails_over_the_option(read, name, hour):
    found = read(f"{name}\ta\n2026-07-14 12:00\t5\n", timezone=ZoneInfo("Asia/Tokyo"))
    assert found.times == [f"2026-07-14 {hour:02}:00:00"]


@pytest.mark.parametrize("header", ["time\ta", "time\ttime zone\ta"])
def test_a_windows_label_beside_the_time_follows_summer_time(read, header):
    label = "(UTC+01:00) Brussels, Copenhagen, Madrid, Paris"
    between = "\t" if "zone" in header else " "
    rows = "".join(f"2026-{month}-14 12:00{between}{label}\t5\n" for month in ("01", "07"))
    assert read(f"{header}\n{rows}").times == ["2026-01-14 11:00:00", "2026-07-14 10:00:00"]


# Periods


@pytest.mark.parametrize(
    ("header", "row"),
    [
        ("period", "{0:%F %R} to {1:%F %R}"),
        ("period", "{0:%Y/%m/%d %T}\xa0to\xa0{1:%Y/%m/%d %T}"),
        ("MTU (UTC)", "{0:%d.%m.%Y %R} - {1:%d.%m.%Y %R}"),
        ("MTU", "{0:%d/%m/%Y %T} (GMT) - {1:%d/%m/%Y %T} (GMT)"),
        ("Zeitraum", "{0:%d.%m.%Y %R} bis {1:%R} Uhr"),
        ("period", "{0:%F %R}-{1:%R}"),
        ("period", "{0:%F %T}-{1:%T}"),
        ("period", "{0:%d.%m.%Y %R}-{1:%d.%m.%Y %R}"),
        ("period", "{0:%F %R}–{1:%R}"),
        ("interval", "{0:%FT%TZ}/{1:%FT%TZ}"),
        ("period", "{0:%b %d, %Y %I:%M %p} - {1:%b %d, %Y %I:%M %p}"),
        ("Date;Time", "{0:%F};{0:%R} - {1:%R}"),
        ("Date;Interval", "{0:%F};{0:%R}-{1:%R}"),
        ("Date;Time", "{0:%F};{0:%I:%M %p} to {1:%I:%M %p}"),
        ("Date;Hours", "{0:%F};{0:%H} - {1:%H}"),
        ("von;bis", "{0:%d.%m.%Y %R};{1:%d.%m.%Y %R}"),
        ("DATE;START TIME;END TIME", "{0:%F};{0:%R};{1:%R}"),
        ("Start Date;Start Time;End Date;End Time", "{0:%F;%R};{1:%F;%R}"),
        ("TIMESTAMP_START;TIMESTAMP_END", "{0:%Y%m%d%H%M};{1:%Y%m%d%H%M}"),
    ],
)
def test_a_period_is_read_at_its_start(read, header, row):
    times = every(60, 50)
    found = read(table(f"{header};a", f"{row};4.5", times))
    assert found.rows == [("log", time, {"a": 4.5}) for time in written(times)]


@pytest.mark.parametrize(
    "row",
    [
        "{0:%F} to {1:%F}",
        "{0:%d.%m.%y} - {1:%d.%m.%y}",
        "{0:%F}/{1:%F}",
        "{0:%d %b %Y} – {1:%d %b %Y}",
    ],
)
def test_a_period_of_days(read, row):
    times = every(1440, 40)
    assert read(table("period;a", f"{row};4.5", times, timedelta(1))).times == written(times)


@pytest.mark.parametrize(
    "form", ["%F %R-00:00", "%d.%m.%Y - %R", "%d.%m.%Y - %H.%M.%S", "%R - %d.%m.%Y"]
)
def test_a_hyphen_within_one_time_is_no_period(read, form):
    times = every(60, 50)
    assert read(table("time;a", f"{{0:{form}}};4.5", times)).times == written(times)


def test_a_start_and_an_end_in_unix_time(read):
    found = read("start,end,a\n1772409600,1772413200,4\n1772413200,1772416800,5\n")
    assert found.rows[0] == ("log", "2026-03-02 00:00:00", {"a": 4})


def test_periods_run_through_the_end_of_summer_time(read):
    times = every(60, 8, datetime(2026, 10, 24, 22, tzinfo=UTC))
    local = [time.astimezone(BERLIN) for time in times]
    content = table("MTU (CET/CEST),a", "{0:%d.%m.%Y %R} - {1:%d.%m.%Y %R},4.5", local)
    assert read(content).times == written(times)


# Other languages


@pytest.mark.parametrize("language", LANGUAGES)
def test_a_languages_months_and_day_periods(read, language):
    locale = Locale.parse(language)
    for name_of in (
        context[width] for context in locale.months.values() for width in ("wide", "abbreviated")
    ):
        assert all(month_number(name, language) == number for number, name in name_of.items())
    times = every(360, 5)
    for form in ("y-MM-dd h:mm:ss a", "y-MM-dd';'a h:mm", "y-MM-dd';'h:mm';'a"):
        rows = (f"{format_datetime(time, form, locale=locale)};4.5\n" for time in times)
        header = "date;time;half;".rsplit(";", 3 - form.count(";"))[0]
        assert read(f"{header};a\n{''.join(rows)}").times == written(times)


@pytest.mark.parametrize(
    "cell",
    [
        "03/14/26 下午03时04分00秒",
        "2026年3月14日 下午3:04",
        "2026. 3. 14. 오후 3:04:00",
        "14.03.2026 3:04 nachm.",
        "14/03/2026 03:04:00 p. m.",
        "14.3.2026 klo 15.04",
        "sábado, 14 de marzo de 2026, 15:04",
        "mar. 14 mars 2026 à 15h04",
        "14 марта 2026 г., 15:04",
        "2026. márc. 14. 15:04",
        "14. Mrz 26 15:04",
        "3:04 PM Mar 14, 2026",
        "2026/3/14 15:4:0",
        "14. ožujka 2026. 15:04",
    ],
)
def test_a_time_in_another_language(read, cell):
    assert read(f"time\ta\n{cell}\t4.5\n").times == ["2026-03-14 15:04:00"]


@pytest.mark.parametrize("language", ["hr", "pl", "cs", "fr", "es"])
@pytest.mark.parametrize("form", ["d. MMM y HH:mm", "EEE d MMMM y HH:mm"])
def test_the_months_of_a_year_show_their_language(read, language, form):
    times = every(1440, 200, START.replace(month=6))
    rows = "".join(f"{format_datetime(time, form, locale=language)};4.5\n" for time in times)
    assert read(f"time;a\n{rows}").times == written(times)


def test_one_month_whose_name_has_two_meanings_needs_its_language(read):
    content = "time;a\n14. listopada 2026 10:00;4.5\n"
    with pytest.raises(AgentError, match=r"line 2: .*--language pl or --language hr"):
        read(content)
    assert read(content, language="hr").times == ["2026-10-14 10:00:00"]
    assert read(content, language="pl").times == ["2026-11-14 10:00:00"]


def test_a_weekday_that_is_a_month_elsewhere_leaves_no_doubt(read):
    assert read("time;a\nmar. 14 avril 2026 10:00;4.5\n").times == ["2026-04-14 10:00:00"]


@pytest.mark.parametrize(
    ("header", "row"),
    [
        ("time,a", "{0:%m/%d/%Y %-I %p},4.5"),
        ("time,a", '"{0:%b %-d, %Y %-I%P}",4.5'),
        ("date,hour,a", "{0:%F,%-I %p},4.5"),
        ("time,a", "{0:%F %-I %p} - {1:%-I %p},4.5"),
    ],
)
def test_a_whole_hour_needs_no_minutes(read, header, row):
    times = every(60, 50, START.replace(day=14))
    assert read(table(header, row, times)).times == written(times)


@pytest.mark.parametrize("separator", "\t|;")
def test_a_point_among_whole_numbers_may_group_thousands(read, separator):
    content = "time,hPa\n2026-03-02 10:00,998\n2026-03-02 11:00,1.008\n".replace(",", separator)
    with pytest.raises(AgentError, match=r"line 3: '1\.008'.*--decimal"):
        read(content)
    assert read(content, decimal="comma").values == [{"hPa": 998}, {"hPa": 1008}]


def test_an_unknown_word_beside_a_time_of_day_is_not_passed_over(read):
    with pytest.raises(
        AgentError, match=r"share a date in column 'Datum'.*no column has a time of day"
    ):
        read("Datum,Čas,a\n2026-03-14,3:00 xy,4.5\n2026-03-14,4:00 xy,4.5\n")


@pytest.mark.parametrize("cell", ["DE", "Poland", "Factory", "-2.75", "+100"])
def test_a_place_or_a_number_is_no_day_period_and_no_zone(read, cell):
    assert read(f"time,x,a\n2026-03-14 12:30,{cell},4.5\n").times == ["2026-03-14 12:30:00"]


# Numbers that are no measurements


@pytest.mark.parametrize(
    ("header", "row", "minutes"),
    [
        ("", "{0:%Y%m%d}", 1440),
        ("Jour", "{0:%Y%m%d}", 1440),
        ("", "{0:%Y%m%d%H%M}", 15),
        ("", "{0:%Y%m%d%H%M%S}", 15),
        ("", "{0:%Y%m%d,%R}", 15),
        ("Station,MESS_DATUM,a", "44,{0:%Y%m%d%H}", 60),
        ("YYYYMMDD,HH,a", "{0:%Y%m%d},{0.hour}", 60),
        ("Date,Time,a", "{0:%Y%m%d},{0.hour}{0:%M}", 15),
        ("Date,Hour,Minute,a", "{0:%F},{0.hour},{0.minute}", 15),
        ("Year,Month,Day,Time,a", "{0:%Y,%b,%d,%R}", 15),
    ],
)
def test_digits_that_are_a_date_are_the_time(read, header, row, minutes):
    times = every(minutes, 100)
    found = read(table(header.replace("Jour", "Jour,a"), f"{row},4.5", times))
    assert found.times == written(times)
    assert list(found.values[0].values()) == [4.5]


def test_a_meter_that_passes_a_date_is_no_time(read):
    found = read("energy,a\n" + "".join(f"{20260302 + 7 * n},4.5\n" for n in range(30)))
    assert found.values[0] == {"energy": 20260302, "a": 4.5}


def test_a_date_of_digits_that_cannot_be_read_is_refused(read):
    with pytest.raises(AgentError, match="'260302' in column 'Date' is not a time"):
        read(table("Date,a", "{0:%y%m%d},4.5", every(1440, 9)))


@pytest.mark.parametrize(
    "name", ["RECNBR", "RecNum", "Record No.", "#", "Scan", "Lfd. Nr.", "N°", "序号", "Sample #"]
)
def test_a_record_number_may_start_anywhere_skip_and_start_again(read, name):
    numbers = [*range(900, 920), *range(925, 940), *range(15)]
    rows = (f"{time:%F %T},{n},4.5\n" for time, n in zip(every(15, 50), numbers, strict=True))
    assert read(f"time,{name},a\n{''.join(rows)}").values == [{"a": 4.5}] * 50


def test_a_count_by_ones_is_a_record_number_before_the_time_and_a_measurement_after_it(read):
    found = read(table("Cold store,time,pulses,a", "5{2},{0:%F %T},{2},4.5", every(15, 9)))
    assert found.values[0] == {"pulses": 0, "a": 4.5}


def test_campbells_header_wins_over_its_longer_title(read):
    rows = table("", '"{0:%F %T}",50{2},4,"NAN"', every(60, 5))
    found = read(
        f'"TOA5","S","CR1000","1","x"\n"TIMESTAMP","RECORD","A","B"\n"TS","RN","","V"\n{rows}'
    )
    assert found.values[0] == {"A": 4}


def test_energy_received_is_no_time_of_day(read):
    found = read(table("Date,Delivered,Received", "{0:%F},4.5,0.{2}", every(1440, 9)))
    assert found.rows[1] == ("log", "2026-03-03 00:00:00", {"Delivered": 4.5, "Received": 0.1})


def test_a_period_may_cross_noon_or_midnight(read):
    periods = "11:30 - 12:00 PM", "12:00 - 12:30 PM", "12:30 - 1:00 PM", "11:30 - 12:00 AM"
    found = read("time,t\n" + "".join(f"2024-03-14 {each},1\n" for each in periods))
    assert [time[11:16] for time in found.times] == ["11:30", "12:00", "12:30", "23:30"]
