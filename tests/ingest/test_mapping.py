"""The keys of a `sources` entry, on JSON and bare numbers."""

from itertools import product

import pytest
from hypothesis import given
from hypothesis import strategies as st
from paho.mqtt.client import topic_matches_sub

from agent.config.site import Site, build
from agent.config.sources import Source
from agent.ingest.decoder import Decoder, own_filters
from agent.ingest.problems import source_problems
from agent.ingest.topics import compile_pattern, subscriptions
from agent.model.readings import Extent
from support.decoding import brief, decode, message, read

OBJECTS = {"topic": "s/{device}"}
NUMBERS = {"topic": "s/{device}/{field}"}


@pytest.mark.parametrize(
    ("payload", "values"),
    [
        ('{"a": {"b": 1, "c": [2, {"d": 3}]}}', {"a.b": 1, "a.c.0": 2, "a.c.1.d": 3}),
        ('{"t": "21.5", "note": "hot", "on": true, "serial": "00123"}', {"t": 21.5}),
        ("[1, 2]", {"0": 1, "1": 2}),
        ("21.5", {"value": 21.5}),
        (b'\xef\xbb\xbf{"t": 1}\r\n\0', {"t": 1}),
        (b'{"t": 1, "unit": "\xb0C"}', {"t": 1}),
        ('{"Ku\u0308hlung": 1}', {"Kühlung": 1}),
        ('{"a\\u001b[2J": 1}', {"a\\x1b[2J": 1}),
    ],
)
def test_json_gives_dotted_fields(payload, values):
    assert read(OBJECTS, "s/d", payload) == [("d", values)]


@pytest.mark.parametrize("payload", ["21.5", " +21.50\n", "021.5", '"21.5"', '{"value": 21.5}'])
def test_one_number_a_topic(payload):
    (reading,) = decode(NUMBERS, "s/d/t", payload).readings
    assert (reading.device, reading.values, reading.extent) == ("d", {"t": 21.5}, Extent.FIELD)


@pytest.mark.parametrize(
    ("source", "topic", "payload", "device"),
    [
        ({"topic": "s/{device#}/up"}, "s/hall/north/up", {}, "hall/north"),
        ({"topic": "s/pump-{device}"}, "s/pump-7", {}, "7"),
        ({"topic": "{a}/{b}", "device": "{b} in {a}"}, "hall/fan", {}, "fan in hall"),
        ({"topic": "s/+", "device": "{meta.id}"}, "s/gw", {"meta": {"id": 7}}, "7"),
        ({"topic": "s/+", "device": "{name|id}"}, "s/gw", {"name": "", "id": 0}, "0"),
        ({"topic": "s/+", "device": "{m}/{ch}/{id}"}, "s/gw", {"m": "x", "id": 3}, "x/3"),
        ({"topic": "s/+", "device": "{ids.1}"}, "s/gw", {"ids": ["a", "b"]}, "b"),
        ({"topic": "s/+"}, "s/gw", {"device_id": 12}, "12"),
        ({"topic": "s/+"}, "s/gw", {}, "s/gw"),
        (OBJECTS, "s/d", {"device": "other"}, "d"),
    ],
)
def test_the_device_is_named_and_its_name_is_no_field(source, topic, payload, device):
    assert read(source, topic, payload | {"t": 1}) == [(device, {"t": 1})]


def test_a_named_device_must_be_there():
    assert read({"topic": "s/+", "device": "{id}"}, "s/gw", {"t": 1}) == "no_device"


def test_a_path_leads_to_the_values():
    source = OBJECTS | {"values": "body.data"}
    assert read(source, "s/d", {"n": 9, "body": {"data": {"t": 1}}}) == [("d", {"t": 1})]
    assert read(source, "s/d", {"n": 9}) == "no_values"


def test_a_star_reads_each_key_as_a_device():
    payload = {"a": {"t": 1}, "2": {"t": 2}}
    assert read(OBJECTS | {"values": "*"}, "s/d", payload) == [("d/a", {"t": 1}), ("d/2", {"t": 2})]


def test_items_can_name_their_field():
    source = OBJECTS | {"field": "{name}"}
    payload = [{"name": "t", "value": 1}, {"name": "h", "value": 2}]
    assert read(source, "s/d", payload) == [("d", {"t": 1}), ("d", {"h": 2})]


@pytest.mark.parametrize(
    ("keys", "names"),
    [
        ({"include": ["temp*"]}, ["a.Temp", "b.temp2"]),
        ({"include": ["a"]}, ["a.Temp", "a.rssi"]),
        ({"exclude": ["rssi", "b.*"]}, ["a.Temp", "attempts"]),
        ({"include": ["a"], "exclude": ["rssi"], "rename": {"a.Temp": "inlet"}}, ["inlet"]),
    ],
)
def test_fields_are_chosen_and_renamed_the_same_way_every_time(keys, names):
    decoder = Decoder([build(OBJECTS | keys, Source)])
    nested = {"a": {"Temp": 1, "rssi": 2}, "b": {"temp2": 3}, "attempts": 4}
    flat = {"a.Temp": 1, "a.rssi": 2, "b.temp2": 3, "attempts": 4}
    for payload in (nested, flat, flat, nested):
        assert list(decoder.decode(message("s/d", payload)).readings[0].values) == names


def test_a_sensors_own_code_for_no_value_is_a_fault():
    decoder = Decoder([Source("s/{device}", invalid={"temp*": -127})])
    for _ in range(2):
        outcome = decoder.decode(message("s/d", {"temp1": -127, "temp2": 4, "power": -127}))
        (reading,) = outcome.readings
        assert (reading.values, reading.faults) == ({"temp2": 4, "power": -127}, ("temp1",))


def test_conditions_and_excluded_topics():
    source = OBJECTS | {"when": {"kind": "a|b*"}, "unless": {"test": "true"}}
    assert read(source, "s/d", {"kind": "big", "t": 1}) == [("d", {"t": 1})]
    assert read(source, "s/d", {"kind": "c", "t": 1}) == "filtered"
    assert read(source, "s/d", {"kind": "a", "test": True, "t": 1}) == "filtered"
    assert read(NUMBERS | {"exclude_topics": ["#/set"]}, "s/d/set", "1") == "excluded_topic"
    assert read(NUMBERS, "other/d/t", "1") == "no_source"


def test_the_first_source_that_fits_reads_a_message_once():
    decoder = Decoder([Source("s/{device}", format="object"), Source("s/{field}", device="x")])
    assert brief(decoder.decode(message("s/d", {"t": 1}))) == [("d", {"t": 1})]
    assert brief(decoder.decode(message("s/d", "1"))) == [("x", {"d": 1})]
    assert decoder.filters == ["s/+"]


def test_a_last_will_is_no_sign_of_life():
    assert decode(NUMBERS, "s/d/status", "online").alive == "d"
    for will in ("offline", "Offline", '{"state":"offline"}', '{"online": false}'):
        outcome = decode(NUMBERS, "s/d/status", will)
        assert (outcome.reason, outcome.alive) == ("availability", None)
    assert decode(NUMBERS, "s/d/online", "false").reason == "availability"


def test_no_agents_output_is_read():
    site = Site(site="a", sources=[Source("#")])
    decoder = Decoder(site.sources, own_filters(site))
    alert = {"schema": 1, "type": "alert", "site": "b", "score": 9}
    for topic, payload in [
        ("stare/a/alerts/d", {"score": 9}),
        ("stare/b/incidents/d", {"score": 9}),
        ("stare/a/status/north", {"devices": 9}),
        (f"{site.home_assistant.root}/x/config", {"qos": 1}),
        ("bridged/stare/b/alerts/d", alert),
    ]:
        assert decoder.decode(message(topic, payload)).reason == "own_output"
    assert brief(decoder.decode(message("stare/d", {"t": 1}))) == [("stare/d", {"t": 1})]


TOPICS = ["/".join(levels) for depth in range(1, 5) for levels in product("abc", repeat=depth)]
FILTERS = st.builds(
    lambda levels, end: "/".join(levels + end),
    st.lists(st.sampled_from("ab+"), min_size=1, max_size=3),
    st.sampled_from([[], ["#"]]),
)


@given(st.lists(FILTERS, min_size=1, max_size=4))
def test_patterns_match_as_filters_do_and_each_topic_is_subscribed_once(patterns):
    filters, regexes = subscriptions(patterns), [compile_pattern(each) for each in patterns]
    for topic in TOPICS:
        matches = [bool(regex.fullmatch(topic)) for regex in regexes]
        assert matches == [topic_matches_sub(each, topic) for each in patterns]
        assert any(matches) <= sum(topic_matches_sub(each, topic) for each in filters) <= 1


@pytest.mark.parametrize(
    ("source", "key", "advice"),
    [
        (Source(preset="zigbee2mqt"), "preset", "did you mean zigbee2mqtt"),
        (Source("s/{devise}"), "topic", "did you mean {device}"),
        (Source("s/a#"), "topic", "stand alone"),
        (Source("$share/g/s/+"), "topic", "shared subscription"),
        (Source("s/+", timezone="europe/berlin"), "timezone", "Europe/Berlin"),
        (Source("s/+", device="{id"), "device", "not a name"),
        (Source("s/+", rename={"a": "c", "b": "c"}), "rename", "same name"),
        (Source("s/+", preset="shelly"), "preset", "with base"),
    ],
)
def test_mistakes_name_the_key_and_the_fix(source, key, advice):
    ((found, text),) = source_problems(source)
    assert found == key
    assert advice in text
