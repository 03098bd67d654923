"""Files of several tables, and tables that are lined up with spaces."""

import pytest

from agent.model.errors import UsageError


def influx_table(field, values, **tags):
    more = len(tags)
    rows = (
        f",,0,2024-03-14T{n // 60:02}:{n % 60:02}:00Z,{value},{field},{','.join(tags.values())}\n"
        for n, value in enumerate(values)
    )
    return (
        f"#group,false,false,false,false,true{',true' * more}\n"
        f"#datatype,string,long,dateTime:RFC3339,double,string{',string' * more}\n"
        f"#default,_result,,,,{',' * more}\n"
        f",result,table,_time,_value,_field,{','.join(tags)}\n{''.join(rows)}\n"
    )


@pytest.mark.parametrize("counts", [(1, 2, 3), (3, 1200, 2), (1200, 2, 1200)])
def test_every_table_of_an_influxdb_export_is_read(read, counts):
    found = read(
        influx_table("t", [4.5] * counts[0], host="freezer")
        + influx_table("p", [3] * counts[1], line="north", sensor_id="pump")
        + influx_table("mode", ["eco"], area="a", host="pump", line="north")
        + influx_table("door", ["true"] * counts[2], host="freezer")
    )
    rows = [(row[0], row[2], states) for row, states in zip(found.rows, found.states, strict=True)]
    assert rows[:2] == [("freezer", {"t": 4.5}, {"door": True}), ("pump", {"p": 3}, {})]
    assert sum(len(values) + len(states) for _, values, states in rows) == sum(counts)
    assert "more cells than the header" not in found.skipped


def test_a_tag_tells_apart_even_two_series_among_many(read):
    tables = [influx_table("t", [4.5] * 3, host=host, line="north") for host in "abcdef"]
    found = read("".join(tables) + influx_table("t", [9] * 3, host="a", line="south"))
    assert [row[0] for row in found.rows[:3]] == ["a north", "a south", "b north"]


RESTARTED = (
    "time,a,b\n2024-03-14 09:00,1,2\ntime,b,c,a\n2024-03-14 09:01,4,5,3\n"
    "time,a,b\n2024-03-14 09:02,6,7\n"
)


def test_a_logger_that_restarts_with_other_columns_is_read_by_name(read):
    assert read(RESTARTED).values == [{"a": 1, "b": 2}, {"a": 3, "b": 4, "c": 5}, {"a": 6, "b": 7}]


def test_an_option_may_name_a_column_that_only_one_table_has(read):
    assert read(RESTARTED, ignore=["c"]).values[1] == {"a": 3, "b": 4}
    assert [row[0] for row in read(RESTARTED, device_column="c").rows] == ["log", "5", "log"]
    with pytest.raises(UsageError, match="no column 'z'"):
        read(RESTARTED, ignore=["z"])


def test_settings_units_and_signatures_are_no_tables(read):
    found = read(
        "Serial,Created,Interval\n1234,2024-03-01 10:00,60\n\nTime,a,b\nTime,°C,%\n"
        + "".join(f"2024-03-14 09:0{n},4.5,50\n" for n in range(9))
        + "Date,Signature\n"
    )
    assert found.values == [{"a": 4.5, "b": 50}] * 9


@pytest.mark.parametrize(
    "header",
    [
        "Date        Time      Supply Temp   Return Temp   Flow",
        "Timestamp             Supply Temp   Return Temp   Flow",
        "Date       Time       Supply Temp Return Temp     Flow",
    ],
)
@pytest.mark.parametrize("side", "<>")
def test_names_and_cells_belong_to_the_column_that_they_stand_in(read, header, side):
    rows = [(60.5, 40.5, 3.5), (61.5, "", 4.5), (102.5, 42.5, 5.5), ("", 43.5, 6.5), (64, 44, 7)]
    text = "".join(
        f"2024-03-14  09:0{n}:00  {a:{side}11}   {b:{side}9}     {c:{side}4}\n"
        for n, (a, b, c) in enumerate(rows)
    )
    names = "Supply Temp", "Return Temp", "Flow"
    assert read(f"{header}\n{text}").values == [
        {name: value for name, value in zip(names, row, strict=True) if value} for row in rows
    ]


def test_an_aligned_cell_may_have_two_words(read):
    rows = (f"09:0{n}  {room:12}6{n}.5 °C\n" for n in range(3) for room in ("Cold room", "Hall"))
    found = read("Time   Room        Supply Temp\n" + "".join(rows))
    assert found.rows[0][::2] == ("Cold room", {"Supply Temp": 60.5})


def test_words_that_line_up_by_chance_are_split_at_spaces(read):
    found = read("date time temperature rh\n2024-03-14 09:00 4.5 50\n2024-03-14 09:01 4.6 51\n")
    assert found.values[0] == {"temperature": 4.5, "rh": 50}


def test_lines_are_counted_past_cells_that_hold_line_breaks(read):
    rows = [f'2024-03-14 09:00:{n:02},{n}.5,"two\nlines"\n' for n in range(40)]
    found = read("time,a,note\n" + "".join(rows) + "Total,5,\n")
    assert found.account.skipped["no time"].line == 82
