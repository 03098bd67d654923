"""What stands beside a number in a cell, and cells that are on or off."""

import pytest

from agent.model.errors import AgentError


def column(cells, header="time,x"):
    return f"{header}\n" + "".join(f"2024-03-14 09:{n:02},{x}\n" for n, x in enumerate(cells))


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["950", "1.48 K", "1.1 K", "0"], [950, 1480, 1100, 0]),
        (["980 K", "1.02 Mil"], [980e3, 1.02e6]),
        (["-950", "-1.5k", "2M"], [-950, -1500, 2e6]),
        (["950 rpm", "1.48K rpm"], [950, 1480]),
        (["950 VAr", "1.2 kVAr"], [950, 1200]),
        (["1.2 MW", "950 kW"], [1.2e6, 950e3]),
        (["998 mbar", "1.01 bar"], [0.998, 1.01]),
        (["1000 KiB", "1.5 MiB"], [1_024_000, 1_572_864]),
        (["950 ms", "1.2 s", "2.5 mins"], [0.95, 1.2, 150]),
        (["850 µg/m³", "1.2 mg/m³"], [850e-6, 1.2e-3]),
        (["77.4 K", "91.5 K"], [77.4, 91.5]),
        (["1.2 kW", "3", "1.4 kW"], [1.2, 3, 1.4]),
        (["5", "7 errors", "6"], [5, 6]),
    ],
)
def test_multiples_are_read_in_their_common_unit(read, cells, values):
    assert [each["x"] for each in read(column(cells)).values] == values


@pytest.mark.parametrize(
    "unit", ["%H", " cfm", "gpm", " m/sec²", " fl oz", " inH2O", "°", " dB(A)", " μSv/h", " W-Min"]
)
def test_any_unit_that_a_column_keeps_to_is_one(read, unit):
    for header, before in (("time,x", ""), ("time,t,x", "4.5,")):
        found = read(column([f"{before}{value}{unit}" for value in (44, 45, 82)], header))
        assert [each["x"] for each in found.values] == [44, 45, 82]


def test_the_summary_says_what_k_was_taken_for(read):
    used = read(column(["77.4 K,950", "91.5 K,1.2 K"], "time,shield,speed")).account.used
    assert used["Fields"] == "shield (K), speed"


def test_one_series_does_not_rescale_another(read):
    rows = ["a,77.4 K", "b,950", "b,1.2 K", "c,1.2 kW", "d,5 W"]
    found = read(column(rows, "time,metric,value"))
    assert found.values == [{"a": 77.4}, {"b": 950}, {"b": 1200}, {"c": 1.2}, {"d": 5}]


def test_units_that_do_not_convert_are_refused(read):
    with pytest.raises(AgentError, match=r"line 4: '5 V'.*'950 W' on line 2"):
        read(column(["950 W,1", "1.2 kW,1", "5 V,1"], "time,x,y"))


@pytest.mark.parametrize(
    "labels", [["1st floor", "2nd floor"], ["1 North", "2 North"], ["1a", "2b"]]
)
@pytest.mark.parametrize("name", ["room", "where"])
def test_labels_that_start_with_a_number_still_name_devices(read, name, labels):
    rows = [f"2024-03-14 09:0{n},{label},4.{n}\n" for n in range(4) for label in labels]
    found = read(f"time,{name},t\n" + "".join(rows))
    assert [(device, list(values)) for device, _, values in found.rows[:2]] == [
        (label, ["t"]) for label in labels
    ]


def test_a_column_that_turns_to_text_for_good_keeps_its_numbers(read):
    found = read(column(["4.5,1", "4.6,1", *["no probe,1"] * 7], "time,x,y"))
    assert [each.get("x") for each in found.values] == [4.5, 4.6, *[None] * 7]


@pytest.mark.parametrize(
    "words", [("ON", "OFF"), ("TRUE", "false"), ("Open", "Closed"), ("on", "0")]
)
def test_a_column_of_states(read, words):
    on, off = words
    cells = [on, off, "", "unavailable", on]
    found = read(column([f"4.5,{cell}" for cell in cells], "time,t,door"))
    assert found.states == [{"door": True}, {"door": False}, {}, {}, {"door": True}]
    assert found.values == [{"t": 4.5}] * 5
    assert found.account.used["Fields"] == "t, door (a state)"
    assert read(column(cells)).states == [{"x": True}, {"x": False}, {"x": True}]


def test_a_word_among_numbers_or_modes_is_no_state(read):
    found = read(column(["4.5,heat", "off,off", "4.6,cool"], "time,t,mode"))
    assert (found.states, found.values) == ([{}, {}], [{"t": 4.5}, {"t": 4.6}])


def test_each_series_in_one_column_is_numbers_or_states(read):
    rows = ["door,on", "t,4.5", "hvac,heat", "hvac,off", "hvac,cool", "door,off"]
    found = read(column(rows, "last_changed,entity_id,state"))
    assert [device for device, _, _ in found.rows] == ["door", "t", "door"]
    assert found.states == [{"state": True}, {}, {"state": False}]
    assert found.account.unchecked_devices == {"having no numbers or states": {"hvac"}}


def test_a_long_table_joins_states_and_values(read):
    found = read("time,field,value,ok\n2024-03-14 09:00,door,true,on\n2024-03-14 09:00,t,4.5,on\n")
    assert (found.values, found.states) == ([{"t": 4.5}], [{"door": True}])


def test_a_column_called_state_that_holds_only_words_is_text(read):
    found = read(column(["pump,running,4.5", "pump,idle,4.6"], "time,device,state,t"))
    assert (found.account.used["Not used"], found.account.oddities) == ("state (text)", {})
