"""A broken message gets a named reason, and nothing makes decoding raise."""

import json
import math
import re
from pathlib import Path
from typing import get_args

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agent.config.sources import Source
from agent.ingest.decoder import Decoder
from agent.ingest.guess import guess_sources
from agent.ingest.inspection import Transcript, json_line
from agent.ingest.presets import NAMES
from agent.ingest.problems import source_problems
from agent.ingest.reasons import IgnoredReason, RejectedReason
from agent.ingest.sizes import MAX_BATCH, MAX_DEPTH, MAX_PAYLOAD_BYTES, MAX_TOPIC_CHARS, MAX_VALUES
from agent.model.readings import MAX_FIELDS, MAX_NAME_CHARS, Decoded, Ignored, Rejected
from support.decoding import ARRIVAL_S, Listener, brief, decode, fields, message, read

OBJECTS = {"topic": "s/{device}"}
CASES = list(map(json.loads, Path(__file__).with_name("payloads.jsonl").read_text().splitlines()))


@pytest.mark.parametrize(
    ("payload", "reason"),
    [
        ('{"t": 1', "not_json"),
        ('{"t": 1}{"t": 2}', "not_json"),
        (b"\xff\xd8\xff\xe0", "not_json"),
        ("hello", "not_json"),
        *((f'{{"t": {text}}}', "not_finite") for text in ("NaN", "-inf", "1e999", "null", '"nan"')),
        pytest.param('{"t": ' + "9" * 400 + "}", "not_finite", id="400 digits"),
        pytest.param('{"t": ' + "9" * 5000 + "}", "not_finite", id="5000 digits"),
        pytest.param("[" * 100_000, "too_deep", id="brackets"),
    ],
)
def test_named_reasons(payload, reason):
    outcome = decode(OBJECTS, "s/d", payload)
    assert (type(outcome), outcome.reason) == (Rejected, reason)


def test_text_on_a_numbers_topic():
    assert read({"topic": "s/{device}/{field}"}, "s/d/t", "21,5") == "not_a_number"


@pytest.mark.parametrize("bad", ["NaN", "nan", "null", "1e999", "1" + "0" * 305])
def test_one_bad_field_leaves_the_others(bad):
    decoder = Decoder([Source("s/{device}")])
    decoder.decode(message("s/d", {"t": 1, "h": 2}))
    (reading,) = decoder.decode(message("s/d", f'{{"t": {bad}, "h": 2}}')).readings
    assert (reading.values, reading.faults) == ({"h": 2}, ("t",))


AT_SIZE = {
    "too_large": (MAX_PAYLOAD_BYTES, lambda n: ("s/d/x", '{"t":1}'.ljust(n))),
    "topic_too_long": (MAX_TOPIC_CHARS, lambda n: ("s/d/".ljust(n, "x"), "1")),
    "too_deep": (MAX_DEPTH, lambda n: ("s/d/x", '{"a":' * n + "1" + "}" * n)),
    "batch_too_long": (MAX_BATCH, lambda n: ("s/d/x", [{"t": 1}] * n)),
    "too_many_fields": (MAX_FIELDS, lambda n: ("s/d/x", dict.fromkeys(range(n), 1))),
    "too_many_fields values": (MAX_VALUES, lambda n: ("s/d/x", [1] + [True] * (n - 1))),
    "name_too_long": (MAX_NAME_CHARS, lambda n: ("s/d/x", {"t" * n: 1})),
    "name_too_long device": (MAX_NAME_CHARS, lambda n: (f"s/{'d' * n}/x", "1")),
}


@pytest.mark.parametrize("case", AT_SIZE)
def test_each_maximum_admits_its_size_and_refuses_one_more(case):
    maximum, make = AT_SIZE[case]
    source = {"topic": "s/{device}/+"}
    assert isinstance(decode(source, *make(maximum)), Decoded)
    assert read(source, *make(maximum + 1)) == case.split()[0]


def test_a_wide_message_is_read_for_its_states_its_tags_or_a_limit():
    wide = {f"r{number}": 1 for number in range(MAX_FIELDS + 1)}
    assert fields(Listener(OBJECTS, {"d": ["r128"]}).receive("s/d", wide)) == wide
    for payload in (dict.fromkeys(wide, True), [{"name": name, "value": 1} for name in wide]):
        assert fields(decode(OBJECTS, "s/d", payload)) == wide


@pytest.mark.parametrize(
    ("keys", "payload"),
    [
        ({}, "hunter2"),
        ({}, '{"a": hunter2}'),
        ({}, {"hunter2": None}),
        ({}, {"hunter2" * 20: 1}),
        ({"field": "t"}, "hunter2"),
        ({"format": "influx"}, "hunter2"),
        ({"format": "influx"}, "m a=hunter2"),
        ({"format": "senml"}, [{"hunter2_": 1}]),
        ({"format": "csv", "columns": ["a", "b"]}, "hunter2"),
        ({"preset": "ruuvi"}, {"data": "hunter2"}),
    ],
)
def test_a_rejection_does_not_quote_the_payload(keys, payload):
    outcome = decode(OBJECTS | keys, "s/d", payload)
    assert isinstance(outcome, Rejected)
    assert "hunter2" not in outcome.detail


def test_an_excluded_array_may_be_long():
    payload = {"wave": [1] * 20_000, "rms": 2}
    assert read(OBJECTS | {"exclude": ["wave"]}, "s/d", payload) == [("d", {"rms": 2})]


def test_the_manual_has_every_reason_and_maximum():
    manual = (Path(__file__).parents[2] / "docs/sources.md").read_text()
    names = [*get_args(IgnoredReason), *get_args(RejectedReason)]
    assert [name for name in names if not re.search(rf"^\|[^|]*`{name}`", manual, re.M)] == []
    for case, (maximum, _) in AT_SIZE.items():
        assert re.search(rf"\| `{case.split()[0]}` \|.*\b{maximum:,}\b", manual), case


SOURCES = [
    *(Source(preset=name) for name in NAMES),
    Source("senml/{device}", format="senml"),
    Source("telegraf/+", format="influx"),
    Source("c/{device}", format="csv", columns=["name", "time", "value"]),
    Source("sensors/{device}", timezone="Europe/Berlin"),
    Source("n/{device}/{field#}"),
    Source("p/#", device="{id}/{a.0}", field="{n}", values="*", time="a.0|t"),
]
DECODER = Decoder(SOURCES)
ANY_TEXT = st.text(st.characters(), max_size=12)
ODD_KEYS = {"a", "s", "bver", "value", "*", "q", "quality", "status", "address", "properties"}
KEYS = ANY_TEXT | st.sampled_from(
    sorted({key for case in CASES for key in re.findall(r'"(\w+)":', case["payload"])} | ODD_KEYS)
)
TEXTS = st.sampled_from(["0001-01-01T00:00:00+14:00", "9999-12-31T23:59:59", "nan", "1e999", "*"])
DOCUMENTS = st.recursive(
    st.none() | st.booleans() | st.floats() | st.integers() | st.just(10**400) | ANY_TEXT | TEXTS,
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(KEYS, inner, max_size=5),
    max_leaves=10,
)
TOPICS = st.sampled_from(
    [*sorted({case["topic"] for case in CASES}), "n/d/a/b", "p/x", "c/d", "ruuvi/d"]
)


@st.composite
def damaged_cases(draw):
    """A real message, with one of its values replaced or some of its bytes."""
    case = draw(st.sampled_from(CASES))
    payload = case["payload"].encode()
    values = [found.span() for found in re.finditer(rb'(?<=:)("[^"]*"|[-\w.]+)(?=[,}])', payload)]
    if values and draw(st.booleans()):
        (start, end), patch = draw(st.sampled_from(values)), json.dumps(draw(DOCUMENTS)).encode()
    else:
        start = draw(st.integers(0, len(payload)))
        end, patch = start + draw(st.integers(0, 5)), draw(st.binary(max_size=4))
    return message(case["topic"], payload[:start] + patch + payload[end:])


MESSAGES = damaged_cases() | st.builds(
    message,
    TOPICS
    | ANY_TEXT
    | st.builds("{}/{}".format, st.sampled_from(["zigbee2mqtt", "n/d"]), ANY_TEXT),
    st.binary(max_size=40) | DOCUMENTS.map(json.dumps),
)


@settings(max_examples=1000)
@given(MESSAGES)
def test_no_topic_and_payload_makes_decoding_raise(sent):
    outcome = DECODER.decode(sent)
    if isinstance(outcome, Decoded):
        assert any(reading.values or reading.states for reading in outcome.readings)
        for reading in outcome.readings:
            assert all(type(v) is float and math.isfinite(v) for v in reading.values.values())
            for name in (reading.device, *reading.values, *reading.states):
                assert 0 < len(name.encode().decode()) <= MAX_NAME_CHARS
            assert reading.time_s is None or 1e9 < reading.time_s < 2e9
    else:
        reasons = IgnoredReason if isinstance(outcome, Ignored) else RejectedReason
        assert outcome.reason in get_args(reasons)
    # The second decoding takes the fast path, since the names are known by then.
    assert brief(DECODER.decode(sent)) == brief(outcome)
    assert len(json.loads(json_line(sent.topic, outcome, ARRIVAL_S))) >= 2
    assert "\x1b" not in Transcript().add(sent.topic, outcome).encode().decode()


@settings(max_examples=60)
@given(st.lists(MESSAGES, max_size=5))
def test_whatever_is_heard_the_guessed_sources_are_valid(heard):
    for source in guess_sources(heard):
        assert [*source.problems(), *source_problems(source)] == []
