import gzip
import signal
import struct

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agent.ingest.sparkplug import REBIRTH_EVERY_S
from agent.model.readings import Decoded, Ignored, Rejected
from support.broker import Mosquitto, wait_for
from support.daemon import Agent
from support.decoding import ARRIVAL_S, Listener, brief, fields
from support.sparkplug import field, metric, payload, session

NBIRTH, NDATA, NDEATH = (f"spBv1.0/plant/{kind}/edge" for kind in ("NBIRTH", "NDATA", "NDEATH"))
DBIRTH, DDATA, DDEATH = (
    f"spBv1.0/plant/{kind}/edge/tank" for kind in ("DBIRTH", "DDATA", "DDEATH")
)
REBIRTH = metric("Node Control/Rebirth", "Boolean", False)
TANK = payload(metric("Level", "Float", 71.3, alias=0), metric("Offset", "Int16", -5, alias=1))
LEVEL = payload(metric(0, "Float", 70.1, typed=False))


@pytest.fixture
def host():
    listener = Listener({"preset": "sparkplug"})
    assert listener.receive(NBIRTH, payload(session(7), REBIRTH)).alive == "plant/edge"
    assert brief(listener.receive(DBIRTH, TANK)) == [
        ("plant/edge/tank", {"Level": 71.3, "Offset": -5})
    ]
    return listener


@pytest.mark.parametrize(
    ("kind", "value"),
    [
        *((f"Int{bits}", -(2 ** (bits - 1))) for bits in (8, 16, 32, 64)),
        *((f"Int{bits}", number) for bits in (8, 16, 32, 64) for number in (-1, 0, 127)),
        *((f"UInt{bits}", 2 ** (bits - 1)) for bits in (8, 16, 32, 64)),
        *(("Float", 21.3), ("Float", 16_777_216), ("Double", -1e-9)),
        *(("Boolean", True), ("Boolean", False)),
    ],
)
def test_every_type_by_name_and_then_by_alias_alone(host, kind, value):
    birth = host.receive(DBIRTH, payload(metric("x", kind, value, alias=3)))
    data = host.receive(DDATA, payload(metric(3, kind, value, typed=False)))
    assert fields(birth) == fields(data) == {"x": value}
    assert bool(data.readings[0].states) == (kind == "Boolean")
    assert data.by_exception


def test_a_negative_number_need_not_have_its_sign_extended(host):
    assert fields(host.receive(DDATA, payload(field(2, 1) + field(10, 0xFFFB)))) == {"Offset": -5}


def test_templates_arrays_and_what_is_no_measurement(host):
    birth = payload(
        metric("Motor", "Template", [metric("Rpm", "Int32", -3)], alias=1),
        metric("a", "Int16Array", struct.pack("<2h", -1, 2)),
        metric("b", "BooleanArray", bytes([2, 0, 0, 0, 0b0100_0000])),
        metric("Wave", "FloatArray", bytes(4 * 5000)),
        metric("Recipe", "String", "rye"),
        metric("Serviced", "DateTime", 1_700_000_000_000),
        metric("Properties/Version", "Int32", 2),
    )
    expected = {"Motor/Rpm": -3, "a.0": -1, "a.1": 2, "b.0": False, "b.1": True}
    assert fields(host.receive(DBIRTH, birth)) == expected
    data = payload(metric(1, "Template", [metric("Rpm", "Int32", -4, typed=False)], typed=False))
    assert fields(host.receive(DDATA, data)) == {"Motor/Rpm": -4}


@pytest.mark.parametrize(
    ("value", "quality", "read"),
    [(1, 192, 1), (1, 0, "fault"), (1, 500, "fault"), (None, None, "fault")],
)
def test_quality_and_null(host, value, quality, read):
    data = payload(metric(0, "Float", value, quality=quality))
    assert fields(host.receive(DDATA, data)) == {"Level": read}


def test_historical_values_keep_their_times_and_are_marked(host):
    data = payload(
        metric(0, "Float", 3),
        metric(0, "Float", 2, time_s=ARRIVAL_S - 60, historical=True),
        metric(1, "Int16", 1, time_s=ARRIVAL_S - 120, historical=True),
        time_s=ARRIVAL_S,
    )
    assert [
        (r.values, ARRIVAL_S - r.time_s, r.historical) for r in host.receive(DDATA, data).readings
    ] == [
        ({"Offset": 1}, 120, True),
        ({"Level": 2}, 60, True),
        ({"Level": 3}, 0, False),
    ]


def test_a_birth_is_dated_when_it_was_sent(host):
    birth = payload(metric("x", "Float", 1, time_s=ARRIVAL_S - 9000), time_s=ARRIVAL_S)
    assert host.receive(DBIRTH, birth).readings[0].time_s == ARRIVAL_S


def test_a_compressed_payload(host):
    packed = field(4, "SPBV1.0_COMPRESSED") + field(5, gzip.compress(LEVEL))
    assert fields(host.receive(DDATA, packed)) == {"Level": 70.1}
    bomb = field(4, "SPBV1.0_COMPRESSED") + field(5, gzip.compress(bytes(1 << 22)))
    assert host.receive(DDATA, bomb).reason == "too_large"


def test_aliases_and_a_nodes_devices_survive_a_restart(host):
    host.restart()
    assert fields(host.receive(DDATA, LEVEL)) == {"Level": 70.1}
    assert host.requests() == [] and "is in doubt" in host.decoder.problems()[0]
    assert host.receive(NDEATH, payload(session(7))).dead == ("plant/edge", "plant/edge/tank")


def test_deaths(host):
    assert host.receive(DDEATH, payload()).dead == ("plant/edge/tank",)
    assert host.receive(NDEATH, payload(session(6))).dead == ()
    assert fields(host.receive(DDATA, LEVEL)) == {"Level": 70.1}
    host.restart()  # the node may have been born again meanwhile
    assert host.receive(NDEATH, payload(session(6))).dead == ()
    assert host.receive(NDEATH, payload(session(9))).dead == ("plant/edge", "plant/edge/tank")


@pytest.mark.parametrize(
    ("before", "data"),
    [
        ([], payload(metric(9, "Float", 1))),
        ([], payload(metric(0, "Boolean", True))),
        ([], payload(metric("New", "Int16", -1, typed=False))),
        ([(NBIRTH, payload(session(8)))], LEVEL),
        ([(NDEATH, payload(session(7)))], LEVEL),
        ([(DBIRTH, payload(*(metric(name, "Float", 1, alias=0) for name in "ab")))], LEVEL),
    ],
    ids=["new alias", "other type", "no type", "new session", "ended session", "shared alias"],
)
def test_what_no_birth_explains_is_a_problem_until_the_next(host, before, data):
    for each in before:
        host.receive(*each)
    assert host.receive(DDATA, data).reason == "unknown_alias"
    (problem,) = host.decoder.problems()
    assert "plant/edge/tank" in problem
    assert host.requests() == []
    host.receive(DBIRTH, TANK)
    assert host.decoder.problems() == []


def test_known_aliases_are_read_beside_an_unknown_one(host):
    data = payload(metric(9, "Float", 1), metric(0, "Float", 2))
    assert fields(host.receive(DDATA, data)) == {"Level": 2}
    assert host.decoder.problems()


def test_a_birth_is_asked_for_only_when_configured_and_not_often():
    host, asked = Listener({"preset": "sparkplug", "rebirth": True}), []
    for after_s in (0, 1, REBIRTH_EVERY_S):
        host.receive(DDATA, LEVEL, after_s=after_s)
        asked.append(host.requests(after_s))
    assert [len(each) for each in asked] == [1, 0, 1]
    command = metric("Node Control/Rebirth", "Boolean", True, time_s=ARRIVAL_S)
    expected = field(1, int(ARRIVAL_S * 1000)) + field(2, command)
    assert asked[0] == [("spBv1.0/plant/NCMD/edge", expected)]
    assert host.receive(*asked[0][0]).reason == "command"


def test_a_daemon_asks_for_births_when_the_broker_is_back(tmp_path):
    sources = [{"preset": "sparkplug", "rebirth": True}]
    with (
        Mosquitto(tmp_path / "broker") as broker,
        Agent(tmp_path, broker, sources=sources) as agent,
    ):
        with broker.client() as node:
            node.publish_all([(NBIRTH, payload(session(7))), (DBIRTH, TANK)])
            agent.until(lambda status: status["devices"] and not status["problems"])
        agent.process.send_signal(signal.SIGSTOP)
        broker.stop()
        broker.start()
        with broker.client("spBv1.0/+/NCMD/+") as node:
            agent.process.send_signal(signal.SIGCONT)
            wait_for(lambda: node.messages, agent.log)
            agent.until(lambda status: "is in doubt" in str(status["problems"]))
            node.publish_all([(NBIRTH, payload(session(8))), (DBIRTH, TANK)])
            agent.until(lambda status: not status["problems"])


def test_a_daemon_asks_for_a_birth_keeps_it_through_a_kill_and_reports_a_death(tmp_path):
    keys = {
        "sources": [{"preset": "sparkplug", "rebirth": True}],
        "devices": {"plant/edge/tank": {"limits": {"Level": {"min": 10}}}},
    }
    with (
        Mosquitto(tmp_path / "broker") as broker,
        broker.client("spBv1.0/+/NCMD/+", "stare/#") as node,
        Agent(tmp_path / "agent", broker, **keys) as agent,
    ):
        node.publish(DDATA, LEVEL)
        wait_for(lambda: any(b"Node Control/Rebirth" in each.payload for each in node.messages))
        agent.until(lambda status: "aliases are unknown" in str(status["problems"]))
        node.publish_all([(NBIRTH, payload(session(7))), (DBIRTH, TANK)])
        agent.until(lambda status: not status["problems"])
        # This incident commits together with the aliases, or after them.
        node.publish(DDEATH, payload(time_s=ARRIVAL_S))
        wait_for(lambda: node.payloads("stare/#", kind="silent", state="open"), agent.log)
        agent.kill()
        agent.configure(sources=[{"preset": "sparkplug"}])
        agent.start()
        node.publish(DDATA, payload(metric(0, "Float", 3, typed=False)))
        (incident,) = wait_for(lambda: node.payloads("stare/#", kind="limit"), agent.log)
        assert [(each["name"], each["value"]) for each in incident["fields"]] == [("Level", 3)]


@settings(max_examples=200)
@given(st.sampled_from([NBIRTH, NDATA, NDEATH, DBIRTH, DDATA]), st.integers(0, 40), st.binary())
def test_no_damage_makes_decoding_raise(topic, at, patch):
    outcome = DAMAGED.receive(topic, TANK[:at] + patch[:4] + TANK[at + len(patch[:4]) :])
    assert isinstance(outcome, Decoded | Ignored | Rejected)


DAMAGED = Listener({"preset": "sparkplug"})
