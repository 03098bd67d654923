"""What a decoder remembers of a bridge: its cached states, and which device owns a name."""

import pytest

from agent.ingest import saved_tables
from agent.ingest.cached_states import CACHE_COMES_WITHIN_S, SAVE_EVERY_S
from agent.model.readings import Decoded
from support.decoding import ARRIVAL_S, Listener

ZIGBEE, SENSOR, RESTART_S = {"preset": "zigbee2mqtt"}, "zigbee2mqtt/d", 5000
COLD, WARM = {"temperature": 4}, {"temperature": 9}
SHUT, OPEN, LEAK = {"contact": True}, {"contact": False}, {"water_leak": True}


def seen(state, after_s):
    return state | {"last_seen": ARRIVAL_S + after_s}


def restart(bridge):
    bridge.receive("zigbee2mqtt/bridge/state", {"state": "online"}, after_s=RESTART_S)


@pytest.mark.parametrize(
    ("before", "first", "is_cached"),
    [
        ([COLD | {"linkquality": 9}], COLD, True),
        ([COLD, WARM], COLD, True),
        ([{"battery": 9}], {"battery": 9}, True),
        ([OPEN, SHUT], SHUT, True),
        ([seen(WARM, 0)], seen(COLD, -600), True),
        ([], seen(COLD, 0), True),
        ([], COLD, False),
        ([COLD], WARM, False),
        ([OPEN, SHUT], OPEN, False),
        ([LEAK], LEAK, False),
        ([seen(COLD, 0)], seen(COLD, RESTART_S), False),
        ([seen(SHUT, 0)], seen(OPEN, 600), False),
    ],
)
def test_the_first_message_after_a_restart(before, first, is_cached):
    bridge = Listener(ZIGBEE)
    for state in before:
        bridge.receive(SENSOR, state)
    restart(bridge)
    outcome = bridge.receive(SENSOR, first, after_s=RESTART_S + 1)
    if is_cached:
        assert (outcome.reason, outcome.alive) == ("cached", None)
    else:
        assert isinstance(outcome, Decoded)


def test_the_cache_comes_once_and_soon():
    for times, cached in ([1, 2], [True, False]), ([CACHE_COMES_WITHIN_S + 1], [False]):
        bridge = Listener(ZIGBEE)
        bridge.receive(SENSOR, COLD)
        restart(bridge)
        outcomes = [bridge.receive(SENSOR, COLD, after_s=RESTART_S + each) for each in times]
        assert [not isinstance(each, Decoded) for each in outcomes] == cached


def test_a_dead_sensors_state_is_known_after_a_power_cut_and_a_busy_one_is_never_stored():
    bridge = Listener(ZIGBEE)
    bridge.receive(SENSOR, COLD)
    for after_s in range(0, int(3 * SAVE_EVERY_S), 60):
        bridge.receive("zigbee2mqtt/busy", {"temperature": after_s}, after_s=after_s)
    assert [list(entry) for entry in bridge.stored.values()] == [["d"]]
    bridge.restart()
    restart(bridge)
    assert bridge.receive(SENSOR, COLD, after_s=RESTART_S).reason == "cached"


def test_a_report_settles_but_an_alarm_does_not_wait():
    bridge = Listener(ZIGBEE)
    assert [bridge.receive(SENSOR, state).settle_s for state in (COLD, COLD | LEAK)] == [1, 0]


def name_of(server, eui, name):
    payload = {"deviceInfo": {"deviceName": name}, "object": COLD}
    return server.receive(f"application/1/device/{eui}/event/up", payload).readings[0].device


def test_chirpstack_devices_of_one_name_stay_apart_for_good():
    server = Listener({"preset": "chirpstack"}, {"probe": ["temperature"]})
    assert [name_of(server, eui, "probe") for eui in "aba"] == ["probe", "probe/b", "probe"]
    server.restart()
    assert [name_of(server, eui, "probe") for eui in "ba"] == ["probe/b", "probe"]
    (problem,) = server.decoder.problems()
    assert "probe/b, which has no limits" in problem
    assert name_of(server, "a", "spare") == "spare"
    assert [name_of(server, eui, "probe") for eui in "bc"] == ["probe/b", "probe"]
    assert name_of(server, "b", "freezer") == "freezer"
    assert server.decoder.problems() == []


def test_so_do_those_of_two_ttn_applications():
    server, uplink = Listener({"preset": "ttn"}), {"uplink_message": {"decoded_payload": COLD}}
    names = [server.receive(f"v3/{app}/devices/d/up", uplink).readings[0].device for app in "aba"]
    assert names == ["d", "d/b", "d"]
    assert server.decoder.reads("v3/b/devices/d/up", "d/b")


def test_what_is_remembered_is_bounded(monkeypatch):
    monkeypatch.setattr(saved_tables, "MAX_TABLES", 10)
    server = Listener({"preset": "chirpstack"})
    for number in range(30):
        name_of(server, number, f"probe {number}")
    assert len(server.stored) == 10
