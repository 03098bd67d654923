"""Fields that are true or false."""

import pytest

from support.rig import Rig

ZIGBEE = [{"preset": "zigbee2mqtt"}]


def test_a_device_with_only_states_is_ok_and_can_go_silent():
    rig = Rig()
    for minute in range(40):
        rig.wait(60)
        rig.send("door", open=minute % 7 == 0)
    view = rig.devices()["door"]
    assert (view.state, view.states, view.values) == ("ok", {"open": False}, {})
    rig.wait(600)
    assert rig.story("silent") == [("door", "open")]


def test_an_alarm_opens_with_no_configuration_and_outlasts_a_restart():
    rig = Rig(sources=ZIGBEE)
    rig.publish("zigbee2mqtt/sink", {"water_leak": True})
    rig.restart(killed=True)
    [opened] = rig.incidents()
    assert (opened.kind, opened.severity) == ("limit", "critical")
    rig.wait(60)
    rig.publish("zigbee2mqtt/sink", {"water_leak": False})
    assert rig.story() == [("sink", "open"), ("sink", "recovered")]


def test_states_reach_no_alert_and_leave_the_readings_numbered():
    rig = Rig(alerts={"max_per_minute": 1000})
    for minute in range(150):
        rig.wait(60)
        rig.publish("f/a/temperature", 30 if minute == 140 else rig.noisy())
        if minute % 9 == 0:
            rig.wait(45)
            rig.publish("f/a/door", minute % 2 == 0)
    rows = {row.seq: row for row in rig.rows}
    assert any(list(row.values) == ["door"] for row in rows.values())
    spikes = [alert for alert in rig.alerts() if alert.values == {"temperature": 30}]
    assert [rows[alert.seq].values["temperature"] for alert in spikes] == [30, 30]


def test_a_word_in_place_of_a_number_is_a_fault_and_no_value():
    rig = Rig(devices={"a": {"limits": {"temperature": {"min": 10}}}})
    rig.feed("a", times=3)
    for _ in range(10):
        rig.wait(60)
        rig.send("a", temperature="OPEN")
    assert [each.kind for each in rig.incidents()] == ["sensor_fault"]


def test_one_report_in_three_messages_is_one_reading_but_a_backlog_is_not():
    rig, state = Rig(sources=ZIGBEE), {"temperature": 4.0, "humidity": 70.0, "pressure": 1000.0}
    for _ in range(10):
        rig.wait(600)
        for field in state:
            state[field] += 1
            rig.wait(0.05)
            rig.publish("zigbee2mqtt/a", state)
    rig.wait(600)
    assert 10 <= len(rig.rows) <= 11
    assert rig.rows[-1].values.items() >= state.items()
    assert rig.rows[-1].values["pressure per hour"] == pytest.approx(6, rel=0.01)
    del rig.rows[:]
    for step in range(20):
        rig.publish("zigbee2mqtt/a", state | {"temperature": step + 0.5})
    rig.wait(600)
    assert len(rig.rows) == 20


@pytest.mark.parametrize(("later", "story"), [({}, [("a", "open")]), ({"mode": "heat"}, [])])
def test_a_state_that_vanishes_is_missed_but_not_one_that_turns_to_other_text(later, story):
    rig = Rig(readings=400)
    for minute in range(60):
        rig.wait(60)
        rig.send("a", temperature=rig.noisy(), **({"mode": "off"} if minute < 30 else later))
    assert rig.story("sensor_fault") == story
