"""Tag lists are read by name."""

from itertools import permutations
from uuid import UUID

import pytest

from support.decoding import ARRIVAL_S, Listener, brief, decode, fields, read

PLC = {"topic": "s/{device}"}
NOW_MS = int(ARRIVAL_S * 1000)
SHAPES = {
    "kepware": lambda tags: {
        "timestamp": NOW_MS,
        "values": [{"id": n, "v": v, "q": True, "t": NOW_MS - len(n)} for n, v in tags],
    },
    "sparkplug": lambda tags: {
        "seq": 4,
        "metrics": [{"name": n, "alias": len(n), "dataType": 9, "value": v} for n, v in tags],
    },
    "siemens": lambda tags: {"seq": 4, "vals": [{"id": n, "qc": 3, "val": v} for n, v in tags]},
    "advantech": lambda tags: {"d": [{"tag": n, "value": v} for n, v in tags]},
    "bare": lambda tags: [{"TagName": n, "Value": v, "Quality": "Good"} for n, v in tags],
    "nested": lambda tags: {"payload": {"tags": [{"address": n, "value": v} for n, v in tags]}},
}


@pytest.mark.parametrize("shape", SHAPES)
def test_any_order_and_any_subset_keeps_the_names(shape):
    plc, tags = Listener(PLC), {"Line1.Outlet": 6.5, "40001": 1450, "Run": True}
    for sent in (each for size in (1, 2, 3) for each in permutations(tags.items(), size)):
        outcome = plc.receive("s/d", SHAPES[shape](sent))
        assert (len(outcome.readings), fields(outcome)) == (1, dict(sent))
        assert outcome.by_exception


@pytest.mark.parametrize(
    ("key", "good", "bad"),
    [
        ("q", [True, 1, 192, "192", "good", None], [False, 0, 24, 64]),
        ("quality", ["GOOD", "OK", 216], ["Bad_NotConnected", "uncertain", "Stale", 500]),
        ("qc", [2, 3], [0, 1]),
        ("StatusCode", [0, "Good"], [0x80340000, 0x40000000, "BadTimeout"]),
        ("properties", [{"Quality": {"value": 192}}], [{"Quality": {"value": 0}}]),
    ],
)
def test_bad_quality_is_a_fault(key, good, bad):
    for quality in good + bad:
        outcome = decode(PLC, "s/d", [{"name": "a", "value": 5, key: quality}])
        assert fields(outcome) == {"a": "fault" if quality in bad else 5}, quality


def test_a_gateway_whose_good_is_zero():
    tags = [{"name": "a", "value": 5, "q": 0}, {"name": "b", "value": 5, "q": 1}]
    assert fields(decode(PLC | {"good_quality": "0"}, "s/d", tags)) == {"a": 5, "b": "fault"}


@pytest.mark.parametrize(
    ("payload", "expected"),
    [
        ({"in": [{"id": 1, "v": 5}], "out": [{"id": 1, "v": 6}]}, {"in.1": 5, "out.1": 6}),
        ([{"slave": n, "addr": 30, "value": n} for n in (1, 2)], {"1.30": 1, "2.30": 2}),
        (
            [{"name": "a", "value": None}, {"name": "b", "isNull": True}],
            dict.fromkeys("ab", "fault"),
        ),
        ([{"name": "a", "v": 230, "i": 5, "size": 2}], {"a": 230, "a.i": 5}),
        ([{"name": "m", "value": {"metrics": [{"name": "rpm", "value": 3}]}}], {"m.rpm": 3}),
        ({"rpm": 3, "tags": [{"name": "a", "value": "4.5"}]}, {"rpm": 3, "a": 4.5}),
        ({"p": [{"id": "b", "t": 2}, {"id": "a", "t": 1}]}, {"p.a.t": 1, "p.b.t": 2}),
        ({"a": {"value": 0, "quality": "Bad"}, "b": 1}, {"a.value": "fault", "b": 1}),
    ],
)
def test_names(payload, expected):
    assert fields(decode(PLC, "s/d", payload)) == expected


def test_one_name_at_two_addresses_stays_two_fields():
    plc = Listener(PLC)
    first, second = ({"name": "t", "address": n, "value": n} for n in (1, 2))
    assert fields(plc.receive("s/d", [first])) == {"t": 1}
    assert fields(plc.receive("s/d", [first, second])) == {"t.1": 1, "t.2": 2}
    plc.restart()
    assert fields(plc.receive("s/d", [second])) == {"t.2": 2}


def test_several_updates_of_a_tag_are_several_readings():
    sent = [("a", 3, 0), ("a", 1, 2000), ("b", 2, 2000)]
    tags = [{"id": name, "v": value, "t": NOW_MS - ago} for name, value, ago in sent]
    outcome = decode(PLC, "s/d", {"timestamp": NOW_MS, "values": tags})
    found = [(reading.values, ARRIVAL_S - reading.time_s) for reading in outcome.readings]
    assert found == [({"a": 1, "b": 2}, 2), ({"a": 3}, 0)]


def test_items_that_name_their_devices_or_are_numbered_are_still_a_batch():
    records = [{"id": n, "ts": ARRIVAL_S - 60 + n, "value": n} for n in (7, 8)]
    assert read(PLC | {"exclude": ["id"]}, "s/d", records) == [("d", {"value": n}) for n in (7, 8)]
    assert read(PLC | {"exclude": ["id"]}, "s/d", records[:1]) == [("d", {"value": 7})]
    uuids = [record | {"id": str(UUID(int=record["id"]))} for record in records]
    assert read(PLC, "s/d", uuids) == [("d", {"value": n}) for n in (7, 8)]
    by_id = {"topic": "s", "device": "{id}"}
    assert read(by_id, "s", records) == [(str(n), {"value": n}) for n in (7, 8)]
    tags = [{"device": name, "name": "t", "value": 1} for name in "ab"]
    assert read({"topic": "s"}, "s", tags) == [("a", {"t": 1}), ("b", {"t": 1})]


def test_the_keys_of_a_source_apply_to_tags():
    source = PLC | {"values": "d", "unless": {"tag": "x"}, "exclude": ["y"], "rename": {"z": "t"}}
    assert brief(decode(source, "s/d", SHAPES["advantech"]([(n, 1) for n in "xyz"]))) == [
        ("d", {"t": 1})
    ]
