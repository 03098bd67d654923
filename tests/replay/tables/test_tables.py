import csv
import io
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agent.model.errors import AgentError, UsageError

HEADER = ["time", "device", "Temperatur °C", "pressure"]
ROWS = [
    [f"2024-03-14 09:{n:02}:00", ["Kühlzelle; Nord", "pump, 2"][n % 2], n / 4 - 3, 1013.5 + n]
    for n in range(12)
]
EXPECTED = [
    (device, time, dict(zip(HEADER[2:], rest, strict=True))) for time, device, *rest in ROWS
]


@settings(max_examples=250)
@given(
    separator=st.sampled_from(",;\t|"),
    decimal=st.sampled_from(".,"),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "cp1252"]),
    newline=st.sampled_from(["\n", "\r\n", "\r"]),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    above=st.sampled_from([[], [["Cold store"], []], [["Exported", "2024-04-01", "", ""]]]),
    between=st.sampled_from([[], [[]], [[""] * 4], [HEADER]]),
    below=st.sampled_from([[], [["Total", "", "12", "13"]], [[], ["End of report"]]]),
    margin=st.sampled_from([[], [""]]),
    columns=st.permutations(range(4)),
    rows=st.permutations(ROWS),
)
def test_every_way_of_saving_gives_the_same_readings(
    read,
    separator,
    decimal,
    encoding,
    newline,
    quoting,
    above,
    between,
    below,
    margin,
    columns,
    rows,
):
    text = io.StringIO()
    writer = csv.writer(text, delimiter=separator, lineterminator=newline, quoting=quoting)
    writer.writerows(above)
    for row in [HEADER, *rows[:6], *between, *rows[6:], *below]:
        cells = [row[column] for column in columns] if len(row) == 4 else row
        writer.writerow(margin + [str(cell).replace(".", decimal) for cell in cells] + margin)
    assert read(text.getvalue().encode(encoding)).rows == EXPECTED


CELLS = [*HEADER, "", "1", "1,234", "1.5", "-", "nan", "1e999", '"', "\0", "12:00", "Date", "t"]
CELLS += ["2024-03-14", "01/02/03", "9999-12-31 23:59:59", "1710428645", "value", "field", "²"]
CELLS += ["year", "month", "day", "5 kW", "Time (h)", "id", "-1e300", "1900-01-01T00:00:00+23:00"]


@settings(max_examples=400)
@given(
    st.lists(st.lists(st.sampled_from(CELLS) | st.text(max_size=4), max_size=4), max_size=6),
    st.sampled_from(",; "),
)
def test_any_table_gives_readings_or_a_message(read, rows, separator):
    with suppress(AgentError):
        assert read("\n".join(separator.join(row) for row in rows)).rows


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["1.234,5", "987"], [1234.5, 987]),
        (["1,234.5", "1,235"], [1234.5, 1235]),
        (["1\u202f234,5", "1'234,5"], [1234.5, 1234.5]),
        (["1,5E-03", "−2"], [0.0015, -2]),
        (["(1.5)", "2.5-"], [-1.5, -2.5]),
        (["45 %", " 46.5% "], [45, 46.5]),
        (["20,125", "20,250"], [20.125, 20.25]),
        (["20.125", "20.250"], [20.125, 20.25]),
    ],
)
def test_spellings_of_numbers(read, cells, values):
    found = read("level;other\n" + "".join(f"{cell};7\n" for cell in cells))
    assert [each["level"] for each in found.values] == values


def test_a_mark_that_nothing_proves_is_named_in_the_summary(read):
    assert "--decimal" in read("a;b\n20.125;7\n20.250;7\n").account.used["Numbers"]


@pytest.mark.parametrize(
    ("content", "decimal"), [("a;b\n1.013;7\n987;7\n", "comma"), ('a,b\n"1,013",7\n', "point")]
)
def test_an_ambiguous_mark_names_the_option_that_settles_it(read, content, decimal):
    with pytest.raises(AgentError, match=r"line 2: '1.013' .* ambiguous.*--decimal"):
        read(content)
    assert read(content, decimal=decimal).values[0]["a"] == 1013


def test_a_column_that_looks_grouped_against_the_files_own_mark_is_refused(read):
    with pytest.raises(AgentError, match="ambiguous"):
        read("a;b\n987;0,5\n" + "1,013;0,5\n" * 10)


def test_the_whole_file_says_what_a_column_holds(read):
    found = read("a\tlate\n" + "1,013\t\n" * 1500 + "1,5\t7\n")
    assert (found.values[0], found.values[-1]) == ({"a": 1.013}, {"a": 1.5, "late": 7})


def test_blanks_are_no_values_and_errors_are_faults(read):
    found = read("a,b,note\n1,2,ok\n,3,ok\nn/a,4,\nNaN,5,door\n#DIV/0!,6,\nsee log,7,\n,,x\n9,8,\n")
    assert [values.get("a") for values in found.values] == [1, None, None, None, None, None, 9]
    assert found.faults == [(), (), (), ("a",), ("a",), (), ()]
    assert found.skipped == {"no numbers": 1}
    assert found.account.oddities["text in place of a number"].line == 7
    assert found.account.used["Not used"] == "note (text)"


def test_skipped_rows_are_counted_by_reason(read):
    found = read(
        "Title\ntime,a\n2024-03-14 09:00,1\n\n2024-03-14 25:00,2\n2024-03-14 09:02,3,x\n"
        "time,a\n2024-03-14 09:03,5\n2024-03-14 09:04,6\nTotal,17\n"
    )
    assert [values["a"] for values in found.values] == [1, 5, 6]
    assert {reason: tally.line for reason, tally in found.account.skipped.items()} == {
        "above the table": 1,
        "empty": 4,
        "a time that cannot be read": 5,
        "more cells than the header": 6,
        "the header again": 7,
        "no time": 10,
    }


def test_a_long_table_by_options(read):
    content = "when,where,what,much\n" + "".join(
        f"2024-03-14 09:0{n},hall,{field},{n}\n" for n in range(2) for field in "ab"
    )
    found = read(content, device_column="where", field_column="what")
    assert found.rows[1:] == [("hall", "2024-03-14 09:01:00", {"a": 1, "b": 1})]


def test_a_second_column_that_tells_series_apart_joins_the_name(read):
    content = "time,host,core,load\n" + "".join(
        f"2024-03-14 09:0{n},pi,{core},0.{n}\n" for n in range(3) for core in ("cpu0", "cpu1")
    )
    assert [device for device, _, _ in read(content).rows] == ["pi cpu0", "pi cpu1"] * 3


def test_ignoring_by_name_and_by_pattern(read):
    content = "a,Label,raw_1,raw_2\n5,0,1,2\n"
    assert read(content, ignore=["label", "raw_*"]).values == [{"a": 5}]
    with pytest.raises(UsageError, match="did you mean 'Label'"):
        read(content, ignore=["Labl"])


def test_a_spreadsheet_may_save_all_its_empty_columns(read):
    assert read("a,b\n5,2\n".replace("\n", "," * 16382 + "\n")).values == [{"a": 5, "b": 2}]


def test_columns_of_one_name_stay_apart(read):
    assert read("a,a\n5,2\n").values == [{"a": 5, "a (column 2)": 2}]


def test_the_encoding_is_seen_where_the_first_accent_is(read):
    content = "device,a\n" + f"{'x' * 100},5\n" * 3000 + "Kühlzelle,7\n"
    assert "Kühlzelle" in {device for device, _, _ in read(content.encode("cp1252")).rows}


def test_what_a_power_cut_leaves_in_a_log(read):
    found = read("a,b\n5,1\n" + "\0" * 4096 + "7,2\n4,3\n")
    assert [values["a"] for values in found.values] == [5, 7, 4]


def test_another_encoding_by_name(read):
    content = "Температура;Ток\n5,5;2\n".encode("cp1251")
    assert read(content, encoding="cp1251").values == [{"Температура": 5.5, "Ток": 2}]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("\ufeff\n", "empty"),
        ("time,a\n", "no rows"),
        (b"PK\x03\x04rest", "save it as CSV"),
        (b"\x1f\x8b\x08", "zcat"),
        ('a,b\n5,1\n"7,2\n4,3\n9,4\n', "line 3: a quote"),
        ("a,b\n5 °C,1\n41 °F,2\n", "line 3: .*another unit"),
        ("".join(f"time,f{n}\n2024-03-13,1\n" for n in range(101)), "too many different tables"),
        (",".join(f"f{n}" for n in range(129)) + "\n" + "5," * 128 + "5\n", "may have 128"),
        ("a," + "b" * 129 + "\n5,7\n", "over 128 characters"),
        ("entity_id,2024-03-14,2024-03-15\nmeter,5,7\n", "line 1: .*transpose"),
        ("5," * 60_000, "line 1: .*over 100,000 characters"),
        ("5," * 1001, "line 1: .*over 1,000 columns"),
        ("it ran for 12 hours and then 3 more\n" * 5, "no rows of numbers"),
    ],
    ids=range(13),
)
def test_a_refusal_names_its_cause(read, content, message):
    with pytest.raises(AgentError, match=message):
        read(content)


def minutes(header, rows):
    """Each row starts with its minute."""
    return f"{header}\n" + "".join(f"2024-03-14 09:{row}\n" for row in rows)


def test_a_title_does_not_make_two_columns_one(read):
    assert read("My log\nx,y\n7,5\n2,7\n4,4\n").values[0] == {"x": 7, "y": 5}
    assert read("Log, hall 2\nx\n7,5\n2,7\n4,4\n").values[0] == {"x": 7.5}


@pytest.mark.parametrize("text", [",0,1\n0,7,5\n1,3,4\n", "0,1\n7.0,5.0\n3.0,4.0\n"])
def test_columns_that_pandas_numbered_have_a_header(read, text):
    assert read(text).values == [{"0": 7, "1": 5}, {"0": 3, "1": 4}]


@pytest.mark.parametrize(
    ("name", "numbers", "measured"),
    [
        ("temperature", range(20, 35), True),
        ("index", [3, 5, 2, 3, 6, 4, 5, 2], True),
        ("index", [3, 5, 9, 10], False),
        ("Logger 7", range(1, 15), False),
        ("Logger 7", range(15, 0, -1), False),
    ],
)
def test_row_numbers_are_told_from_measurements(read, name, numbers, measured):
    values = read(f"{name},h\n" + "".join(f"{n},0.5\n" for n in numbers)).values
    assert (name in values[0]) == measured


def test_states_that_are_times_leave_the_numbers_among_them(read):
    rows = [f"0{n},sun.dawn,2024-03-1{n}T05:00:00+00:00" for n in range(5)]
    found = read(minutes("last_changed,entity_id,state", [*rows, "07,sensor.t,4.5"]))
    assert found.rows == [("sensor.t", "2024-03-14 09:07:00", {"state": 4.5})]


def test_a_state_beside_measurements_makes_no_long_table(read):
    found = read(minutes("time,device,type,state,t", ["00,a,pump,1,4.5", "01,a,pump,0,4.6"]))
    assert found.values[0] == {"state": 1, "t": 4.5}


def test_each_series_in_one_column_has_its_own_unit(read):
    rows = ["00,a,21.5 °C", "00,b,45%", "00,c,1.2 kW", "01,a,21.6 °C"]
    found = read(minutes("time,series,value", rows))
    assert [values["value"] for values in found.values] == [21.5, 45, 1.2, 21.6]
    with pytest.raises(AgentError, match=r"line 6: '70 °F'.*'21.5 °C' on line 2"):
        read(minutes("time,series,value", [*rows, "02,a,70 °F"]))


@pytest.mark.parametrize(
    ("header", "rows_a_minute", "devices"),
    [
        ("time,pump,t", 2, {"1", "2"}),
        ("time,sensor,value", 1, {"1", "2"}),
        ("time,Machine Name,t", 1, {"1", "2"}),
        ("time,pump,t", 1, {"log"}),
        ("time,Millis,t", 2, {"log"}),
    ],
)
def test_devices_may_be_numbered(read, header, rows_a_minute, devices):
    rows = [f"{n // rows_a_minute:02},{n % 2 + 1},4.{n}" for n in range(10)]
    assert {device for device, _, _ in read(minutes(header, rows)).rows} == devices


def test_whole_measurements_at_shared_times_are_no_devices(read):
    rows = [f"{n // 2:02},{40 + n * 3 % 7},4.{n}" for n in range(40)]
    assert read(minutes("time,h,t", rows)).rows[0][::2] == ("log", {"h": 40, "t": 4})


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('"time,t"\n"2024-03-14 09:00,4.5"\n"2024-03-14 09:01,4.6"\n', "whole row is one cell"),
        ("time,t\n1.71041E+12,4.5\n1.71041E+12,4.6\n", "a spreadsheet has rounded it"),
    ],
)
def test_what_a_spreadsheet_did_to_a_file_is_named(read, text, cause):
    with pytest.raises(AgentError, match=cause):
        read(text)
