"""Presets' alarms and batteries. The messages are composed, and the results model-labelled."""

import pytest

from agent.model.readings import Battery
from support.decoding import decode, fields


def zigbee(values):
    return decode({"preset": "zigbee2mqtt"}, "zigbee2mqtt/d", values)


def ttn(values):
    uplink = {"uplink_message": {"decoded_payload": values}}
    return decode({"preset": "ttn"}, "v3/a/devices/d/up", uplink)


def radio(values):
    return decode({"preset": "rtl_433"}, "rtl_433/events", {"model": "m", "id": 1} | values)


def alarms(outcome):
    readings = getattr(outcome, "readings", [])
    return {name: (of, r.states[name]) for r in readings for name, of in r.alarms.items()}


LEAK, CO = "water leak", "carbon monoxide"


@pytest.mark.parametrize(
    ("read", "key", "condition", "calm", "raised", "beside"),
    [
        (zigbee, "smoke_state", "smoke", "none", "alarm", {}),
        (zigbee, "smoke_sensor_state", "smoke", "normal", "alarm", {}),
        (zigbee, "co_state", CO, "normal", "alarm", {}),
        (zigbee, "gas_sensor_state", "gas", "normal", "alarm", {"gas": 0.2}),
        (zigbee, "input_10_leak_detect_16", LEAK, "Dry", "Leak", {}),
        (zigbee, "water_leakage_state", LEAK, "water_leakage_no", "water_leakage_yes", {}),
        (zigbee, "valve_abnormal_state", LEAK, "fail_safe", "water_leakage,fail_safe", {}),
        (zigbee, "alarm_status", LEAK, "normal", "alarm", {"mode": "leakage"}),
        (zigbee, "alarm_1", LEAK, False, True, {"device": {"model": "ZB-WS01"}}),
        (zigbee, "smoke", "smoke", False, True, {"smoke_state": "alarm"}),
        (ttn, "WaterLeak_2", LEAK, "NoLeak", "Leak", {}),
        (ttn, "FireAlarm", "smoke", "No Alarm", "Alarm", {"HighTempAlarm": "Alarm"}),
        (ttn, "LPGAlarm", "gas", "noalarm", "alarm", {}),
        (ttn, "ExternalWaterLeak1SenorState", LEAK, 0, 1, {"ExternalWaterLeakSenor1": 1}),
        (ttn, "Status", LEAK, "OFF", "ON", {"Device": "R718WAA", "Temp": 20}),
        (ttn, "water", LEAK, "normal", "leak", {}),
        (ttn, "Leak", LEAK, "0", "1", {}),
        (ttn, "leak", LEAK, "N", "Y", {}),
        (
            ttn,
            "smokeAlarm",
            "smoke",
            "Smoke Alarm non-activated",
            "Local smoke Alarm activated",
            {},
        ),
        (radio, "water", LEAK, 0, 1, {"model": "Acurite-00275rm"}),
    ],
)
def test_an_alarm_is_calm_or_raised(read, key, condition, calm, raised, beside):
    assert alarms(read({key: calm} | beside)) == {key: (condition, False)}
    assert alarms(read({key: raised} | beside)) == {key: (condition, True)}


@pytest.mark.parametrize(
    ("read", "values"),
    [
        (zigbee, {"alarm_1": True}),
        (zigbee, {"alarm_status": "alarm", "sensitivity": 3}),
        (zigbee, {"alarm_status": "alarm", "mode": "shortage", "alarm_ringtone": "ring1"}),
        (zigbee, {"smoke_alarm_silenced": True, "force_smoke_alarm": "ON", "gas": 812.5}),
        (ttn, {"Device": "R718WAA", "Cmd": "ConfigReportRsp", "Status": "Success"}),
        (ttn, {"water": True, "state": "abnormal", "status": 1, "flood": {"value": 40}}),
        (ttn, {"history": [{"leakage_status": "leak"}], "alarm_config": {"smoke": True}}),
        (radio, {"water": "ON", "alarm": 1}),
    ],
)
def test_the_same_names_are_no_alarm_elsewhere(read, values):
    assert alarms(read(values)) == {}


@pytest.mark.parametrize("word", ["detecting", "self_test", "Silenced", "warming up", "prealarm"])
def test_some_words_say_nothing_of_the_danger(word):
    (reading,) = zigbee({"smoke_state": word, "temperature": 4}).readings
    assert (reading.states, reading.faults, reading.undecided) == ({}, (), ("smoke_state",))


def test_any_other_word_is_a_fault_of_the_detector():
    assert fields(zigbee({"smoke_state": "sensor fault"})) == {"smoke_state": "fault"}


@pytest.mark.parametrize(
    ("name", "condition"),
    [("boiler_gas_leak", "gas"), ("sink_leak", LEAK), ("hall_co_alarm", CO), ("eco_alarm", None)],
)
def test_an_owners_name_says_which_danger_it_is(name, condition):
    outcome = decode({"preset": "esphome"}, f"d/binary_sensor/{name}/state", "ON")
    assert outcome.readings[0].alarms.get(name) == condition


@pytest.mark.parametrize(
    ("read", "values", "battery"),
    [
        (zigbee, {"battery_low": True, "battery": 60}, Battery("battery", 60, is_low=True)),
        (zigbee, {"battery_state": "low"}, Battery("battery_state", is_low=True)),
        (zigbee, {"battery_state": "middle"}, Battery("battery_state")),
        (zigbee, {"battery_state": "charging", "battery": None}, None),
        (radio, {"battery_ok": 0}, Battery("battery_ok", is_low=True)),
        (radio, {"battery_ok": 1}, Battery("battery_ok")),
        (radio, {"battery_ok": 0.25}, Battery("battery_ok", 25)),
        (ttn, {"Volt": "2.3(low battery)"}, Battery("Volt", is_low=True)),
        (ttn, {"Volt": 3.0}, Battery("Volt")),
        (ttn, {"battery": 3.6}, Battery("battery", 3.6, may_be_volts=True)),
        (ttn, {"battery": 3600}, None),
    ],
)
def test_a_battery_is_read_but_is_no_field(read, values, battery):
    outcome = read(values | {"humidity": 50})
    assert (outcome.readings[0].battery, fields(outcome)) == (battery, {"humidity": 50})
