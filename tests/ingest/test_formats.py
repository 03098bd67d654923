"""SenML and InfluxDB line protocol."""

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
    assert found == [(1, ARRIVAL_S - 60), (2, None)]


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
