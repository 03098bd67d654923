"""States, alarms, and values that are missing."""

import pytest

from support.decoding import Listener, decode, fields

OBJECTS = {"topic": "s/{device}"}
FIELDS = {"topic": "s/{device}/{field}"}
GOVEE = {"model": "Govee-Water", "id": 7}


@pytest.mark.parametrize(
    ("word", "state"),
    [
        *((word, True) for word in ("true", "ON", "Open")),
        *((word, False) for word in ("false", "off", "CLOSED")),
    ],
)
def test_a_state_in_every_format(word, state):
    for source, topic, payload in [
        (FIELDS, "s/d/x", word),
        (FIELDS, "s/d/x", {"value": word}),
        (FIELDS | {"format": "number"}, "s/d/x", word),
        (OBJECTS, "s/d", {"x": word}),
        (OBJECTS, "s/d", {"x": state}),
        (OBJECTS | {"states": ["x"]}, "s/d", {"x": int(state)}),
        (OBJECTS | {"format": "csv", "columns": ["x"]}, "s/d", word),
        (OBJECTS | {"format": "senml"}, "s/d", [{"n": "x", "vb": state}]),
        (OBJECTS | {"format": "senml"}, "s/d", [{"n": "x", "vs": word}]),
        (OBJECTS | {"format": "influx"}, "s/d", f"m x={'tf'[not state]}"),
    ]:
        (reading,) = decode(source, topic, payload).readings
        assert (reading.values, reading.states, reading.alarms) == ({}, {"x": state}, {})


def uplink(**decoded):
    return "v3/a/devices/d/up", {"uplink_message": {"decoded_payload": decoded}}


def zigbee_bridge(**values):
    return "tele/b/SENSOR", {"ZbReceived": {"d": values}}


@pytest.mark.parametrize(
    ("preset", "topic", "payload", "states", "alarms"),
    [
        ("zigbee2mqtt", "zigbee2mqtt/d", {"contact": True, "battery_low": True}, "contact", ""),
        ("zigbee2mqtt", "zigbee2mqtt/d", {"state": "ON", "power_on_behavior": "on"}, "state", ""),
        (
            "zigbee2mqtt",
            "zigbee2mqtt/d",
            {"water_leak": True, "water_leak_buzzer": "ON"},
            "",
            "water_leak",
        ),
        (
            "zigbee2mqtt",
            "zigbee2mqtt/d",
            {"gas": True, "carbon_monoxide": "ON"},
            "",
            "gas carbon_monoxide",
        ),
        ("tasmota", "tele/d/SENSOR", {"Switch1": "ON", "TempUnit": "C"}, "Switch1", ""),
        ("tasmota", *zigbee_bridge(Contact=1, Water=1, Endpoint=1), "Contact", "Water"),
        ("esphome", "d/binary_sensor/sink_leak/state", "ON", "", "sink_leak"),
        ("esphome", "d/binary_sensor/smoke_house_door/state", "ON", "smoke_house_door", ""),
        ("esphome", "d/switch/flood/state", "ON", "flood", ""),
        ("shelly", "shellies/d/sensor/flood", "true", "", "flood"),
        ("shelly", "shellies/d/sensor/gas", "heavy", "", "gas"),
        ("shelly", "shellies/d/sensor/state", "open", "state", ""),
        ("shelly", "shellies/d/input/0", "1", "input.0", ""),
        ("shelly", "d/status/smoke:0", {"id": 0, "alarm": True, "mute": True}, "", "smoke:0.alarm"),
        ("rtl_433", "rtl_433/events", {"model": "m", "leak_detected": 1}, "", "leak_detected"),
        ("rtl_433", "rtl_433/events", {"model": "Bresser-Leakage", "alarm": 1}, "", "alarm"),
        ("rtl_433", "rtl_433/events", {"model": "m", "alarm": 1, "reed_open": 1}, "reed_open", ""),
        ("rtl_433", "rtl_433/events", GOVEE | {"event": "Water Leak"}, "", "detect_wet"),
        ("tasmota", *zigbee_bridge(Fire=1, CO=1, Endpoint=1), "", "Fire CO"),
        ("theengs", "home/g/BTtoMQTT/d", {"open": True, "track": True}, "open", ""),
        (
            "ttn",
            *uplink(WATER_LEAK_STATUS=1, DOOR_OPEN_STATUS=1),
            "DOOR_OPEN_STATUS",
            "WATER_LEAK_STATUS",
        ),
        (
            "ttn",
            *uplink(leakage_status="leak", leakage_alarm_config={"enable": True}),
            "",
            "leakage_status",
        ),
        ("ttn", *uplink(gas=12, smoke=1, RO1_status="ON", battery_low=True), "RO1_status", ""),
    ],
)
def test_the_states_and_alarms_of_presets(preset, topic, payload, states, alarms):
    (reading,) = decode({"preset": preset}, topic, payload).readings
    assert reading.states == dict.fromkeys(f"{states} {alarms}".split(), True)
    assert list(reading.alarms) == alarms.split()


@pytest.mark.parametrize(
    "payload", ["unknown", "Unavailable", "E2: open probe", "[]", {"value": []}]
)
def test_no_value_on_a_field_topic_is_a_fault_but_need_not_be_a_number(payload):
    (reading,) = decode(FIELDS, "s/d/t", payload).faulty.readings
    assert (reading.faults, reading.not_finite) == (("t",), ())


@pytest.mark.parametrize("missing", ["E2: open probe", "", []])
def test_text_in_an_object_is_a_fault_only_where_a_number_was_or_a_limit_is(missing):
    sensor = Listener(OBJECTS, {"d": ["limited"]})
    sensor.receive("s/d", {"t": 4})
    outcome = sensor.receive("s/d", dict.fromkeys(["t", "note", "limited"], missing) | {"h": 1})
    assert fields(outcome) == {"t": "fault", "limited": "fault", "h": 1}


def test_draginos_code_for_no_probe():
    (reading,) = decode({"preset": "ttn"}, *uplink(TempC_DS=327.67, Distance=327.67)).readings
    assert (reading.values, reading.faults) == ({"Distance": 327.67}, ("TempC_DS",))
    assert reading.not_finite == ()


@pytest.mark.parametrize(
    ("event", "found"),
    [("Button Press", {"detect_wet": False}), ("Battery Report", "no_measurement")],
)
def test_only_its_button_ends_a_govee_leak(event, found):
    outcome = decode({"preset": "rtl_433"}, "rtl_433/pi/events", GOVEE | {"event": event})
    assert fields(outcome) == found
