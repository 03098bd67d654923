"""SenML, InfluxDB line protocol, CSV and Ruuvi advertisements."""

import struct

import pytest

from support.decoding import ARRIVAL_S, decode, read

SENML = {"topic": "s/{device}", "format": "senml"}
INFLUX = {"topic": "s/+", "format": "influx"}


@pytest.mark.parametrize(
    ("pack", "values"),
    [
        ([{"bn": "urn:dev:mac:01:", "n": "t", "v": 1}, {"n": "h", "v": 2}], {"t": 1, "h": 2}),
        ([{"bn": "urn:x", "bu": "%RH", "v": 1}, {"u": "Cel", "v": 2}], {"%RH": 1, "Cel": 2}),
        ([{"n": "d:t", "v": 1}, {"bn": "d/h", "v": 2}], {"t": 1, "h": 2}),
        ([{"bv": 10, "bs": 100}, {"n": "t", "v": 1}, {"n": "e", "s": 2}], {"t": 11, "e": 102}),
        ([{"n": "t", "v": 1, "ut": 60, "own": 5}, {"n": "b", "vd": "AA"}], {"t": 1}),
        ([{"bn": "a:", "n": "t", "v": 1}, {"bn": "b:", "n": "t", "v": 2}], {"a.t": 1, "b.t": 2}),
    ],
)
def test_senml_records_of_one_instant_are_one_reading(pack, values):
    assert read(SENML, "s/d", pack) == [("d", values)]


def test_senml_base_names_are_devices_where_the_topic_names_none():
    pack = [{"bn": "a:", "n": "t", "v": 1}, {"bn": "b/", "n": "t", "v": 2}]
    assert read(SENML | {"topic": "s"}, "s", pack) == [("a", {"t": 1}), ("b", {"t": 2})]


def test_senml_small_times_are_relative_to_arrival():
    outcome = decode(SENML, "s/d", [{"n": "t", "v": 2}, {"n": "t", "t": -60, "v": 1}])
    found = [(reading.values["t"], reading.time_s) for reading in outcome.readings]
    assert found == [(1, ARRIVAL_S - 60), (2, ARRIVAL_S)]


@pytest.mark.parametrize(
    "pack", [{"v": 1}, [1], [{"n": 1, "v": 1}], [{"v": 1, "must_": 1}], [{"bver": 11, "v": 1}]]
)
def test_broken_senml(pack):
    assert read(SENML, "s/d", pack) == "not_senml"


@pytest.mark.parametrize(
    ("text", "readings"),
    [
        ("m a=1,b=-2i,c=3u,d=1e2,e=T", [("m", {"a": 1, "b": -2, "c": 3, "d": 100})]),
        (r'm\ 1,z=2,a=x\,y a\=b=1,s="q\" ,=1"', [("m 1/x,y/2", {"a=b": 1})]),
        ("# c\r\nm,device=a x=1\r\n\nm,device=b x=2\n", [("a", {"x": 1}), ("b", {"x": 2})]),
        ("t,device=a value=1 5\nh,device=a value=2 5", [("a", {"t": 1, "h": 2})]),
        ("m x=2 1773130500000\nm x=1 1773130400000", [("m", {"x": 1}), ("m", {"x": 2})]),
    ],
)
def test_line_protocol(text, readings):
    assert read(INFLUX, "s/gw", text) == readings


def test_tags_can_name_the_device_and_the_field():
    source = INFLUX | {"device": "{host}", "field": "{probe}"}
    assert read(source, "s/gw", "m,host=h,probe=top t=1") == [("h", {"top.t": 1})]


@pytest.mark.parametrize("text", ["m", "m a", "m a=", "m a=hot", 'm a="x', "m a=1 soon", '{"a":1}'])
def test_broken_line_protocol(text):
    assert read(INFLUX, "s/gw", text) == "not_influx"


CSV = {"topic": "s/{device}", "format": "csv", "columns": ["t", "h"]}


@pytest.mark.parametrize(
    "text",
    ["21.5,48", "\ufeff21.5, 48,\r\n", '"21.5","48"', "21,5;48", "21.5\t48", "T,H\n\n21.5,48\0"],
)
def test_csv_as_devices_write_it(text):
    assert read(CSV, "s/d", text) == [("d", {"t": 21.5, "h": 48})]


@pytest.mark.parametrize("text", ["21.5", "21,5,48", "1,2\n3"])
def test_csv_with_another_number_of_values_is_not_guessed_at(text):
    assert read(CSV, "s/d", text) == "not_csv"


def test_csv_lines_are_a_batch_and_columns_may_give_the_device_and_the_time():
    source = CSV | {"topic": "s", "columns": ["device", "time", "t", "h"]}
    outcome = decode(source, "s", "a,1773130500,2,\nb,1773130400,1,nan")
    assert [(r.device, r.time_s, r.values, r.faults) for r in outcome.readings] == [
        ("b", 1773130400, {"t": 1}, ("h",)),
        ("a", 1773130500, {"t": 2}, ("h",)),
    ]


def advertisement(data, maker="9904"):
    return {"ts": "1773130500", "data": f"020106{len(data) + 3:02X}FF{maker}{data.hex()}"}


CLIMATE = {"temperature": -18.35, "humidity": 64.5, "pressure": 1008.2}
RAW_CLIMATE = struct.pack(">hHH", -3670, 25800, 50820)
AXES = {"acceleration_x": -1, "acceleration_y": 0, "acceleration_z": 0.25}
RAW_AXES = struct.pack(">3h", -1000, 0, 250)
AIR = {"pm2_5": 11.2, "co2": 612, "voc": 101, "nox": 2}


@pytest.mark.parametrize(
    ("data", "expected"),
    [
        (bytes([3, 129, 0x80 | 18, 35]) + RAW_CLIMATE[4:] + RAW_AXES + bytes(2), AXES),
        (b"\x05" + RAW_CLIMATE + RAW_AXES + bytes(11), AXES),
        (b"\xc5" + RAW_CLIMATE + bytes(11), {}),
        (
            b"\x06" + RAW_CLIMATE + struct.pack(">2H3B2xB3x", 112, 612, 50, 1, 254, 0x40),
            AIR | {"lux": 65535},
        ),
        (
            b"\xe1"
            + RAW_CLIMATE
            + struct.pack(">5H2BxH6xB11x", 1, 112, 3, 4, 612, 50, 1, 50, 0x40),
            AIR | {"pm1": 0.1, "pm4": 0.3, "pm10": 0.4, "lux": 0.5},
        ),
    ],
    ids=["3", "5", "C5", "6", "E1"],
)
def test_ruuvi_data_formats(data, expected):
    (reading,) = decode({"preset": "ruuvi"}, "ruuvi/gw/tag", advertisement(data)).readings
    assert (reading.device, reading.time_s) == ("tag", 1773130500)
    assert reading.values == CLIMATE | expected


def test_what_ruuvi_does_not_measure_or_did_not_send():
    def heard(*parts):
        return read({"preset": "ruuvi"}, "ruuvi/gw/tag", advertisement(*parts))

    absent = b"\xc5" + RAW_CLIMATE[:2] + b"\xff" * 15
    assert heard(absent) == [("tag", {"temperature": -18.35})]
    assert heard(absent, "4C00") == "filtered"
    assert heard(absent[:9]) == heard(b"\x08" + bytes(23)) == "not_ruuvi"
