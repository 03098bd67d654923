"""What presets' alarms, batteries, units and radio ids lead to. All messages are composed."""

import pytest

from agent.model.readings import Reading
from support.rig import Rig

ZIGBEE = [{"preset": "zigbee2mqtt"}]
TTN = [{"preset": "ttn"}]


def zigbee(rig, key, values, every_s=1800, **beside):
    for value in values:
        rig.wait(every_s)
        rig.publish("zigbee2mqtt/a", {key: value} | beside)


def uplinks(rig, key, values):
    for value in values:
        rig.wait(1800)
        decoded = {key: value, "t": rig.noisy()}
        rig.publish("v3/x/devices/a/up", {"uplink_message": {"decoded_payload": decoded}})


def said(rig):
    return [each.summary.split(", since")[0].split(", after")[0] for each in rig.incidents()]


def test_an_alarm_is_called_by_its_danger_and_a_self_test_does_not_end_it():
    rig = Rig(sources=ZIGBEE, devices={"*": {"mute_during": "mon-sun"}})
    zigbee(rig, "smoke_state", ["normal", "detecting", "alarm", "detecting", "none"], 60)
    zigbee(rig, "water_leak_zone_2", [True], 60)
    assert said(rig) == [
        "a: smoke",
        "a: the smoke alarm has cleared",
        "a: water leak (water_leak_zone_2)",
    ]
    assert (rig.incidents()[1].lasted_s, rig.incidents()[2].condition) == (120, "water leak")


def test_an_alarm_that_was_stored_as_a_number_becomes_an_alarm():
    rig = Rig(
        sources=[{"topic": "v3/x/devices/{device}/up", "values": "uplink_message.decoded_payload"}]
    )
    uplinks(rig, "leak", [0, 0])
    rig.reconfigure(sources=TTN)
    uplinks(rig, "leak", [1])
    assert said(rig) == ["a: water leak"]


def test_a_low_battery_is_one_warning_until_it_is_changed():
    rig = Rig(sources=ZIGBEE)
    zigbee(rig, "battery", [5] * 8, temperature=4)
    assert not rig.incidents(), "the device is not yet established"
    zigbee(rig, "battery", [4, 12, 35, 3] + ([40] * 30 + [5] * 18) * 2, temperature=4)
    rig.restart()
    zigbee(rig, "battery", [100], temperature=4)
    opened, resolved = rig.incidents("limit")
    assert (opened.severity, opened.fields[0].name) == ("warning", "battery")
    assert resolved.summary.startswith("a: the battery is no longer low")
    assert (opened.time - opened.since).total_seconds() >= 8 * 1800
    assert rig.devices()["a"].values == {"temperature": 4}
    assert not rig.engine.limits_in_force("a").limits


def test_a_low_battery_is_no_alarm_and_no_limit():
    rig = Rig(sources=ZIGBEE, devices={"a": {"silent_after": "2h"}})
    zigbee(rig, "battery_low", [True], temperature=4)
    rig.wait(7201)
    assert said(rig) == ["a: low battery", "a: has sent nothing"]
    assert rig.incidents()[1].severity == "warning"
    rig = Rig(sources=ZIGBEE, devices={"a": {}, "*": {"mute_during": "mon-sun"}})
    zigbee(rig, "battery", [3], temperature=4)
    assert (rig.incidents(), rig.engine.view().counts.withheld) == ([], 1)


@pytest.mark.parametrize(
    "edit",
    [
        {"sources": [{"preset": "zigbee2mqtt", "exclude": ["battery"]}], "devices": {"a": {}}},
        {"sources": ZIGBEE, "devices": {"a": {"limits": {"battery": {"min": 1}}}}},
    ],
)
def test_exclude_or_a_limit_ends_the_warning(edit):
    rig = Rig(sources=ZIGBEE, devices={"a": {}})
    zigbee(rig, "temperature", [4], battery=3)
    rig.reconfigure(**edit)
    zigbee(rig, "temperature", [5], battery=3)
    assert rig.story() == [("a", "open"), ("a", "reconfigured")]


def test_a_battery_on_a_topic_of_its_own_counts():
    rig = Rig(sources=[{"preset": "shelly"}], devices={"a": {}})
    rig.publish("shellies/a/sensor/temperature", 4)
    rig.publish("shellies/a/sensor/battery", 7)
    assert said(rig) == ["a: low battery (7%)"]


@pytest.mark.parametrize(
    ("key", "values", "told"),
    [
        ("battery", [3.6, 3, 2.9], []),
        ("battery", [45, 9], ["a: low battery (9%)"]),
        ("Volt", [3.0] * 3 + ["2.3(low battery)"] * 15, ["a: low battery"]),
    ],
)
def test_volts_are_not_taken_for_percent(key, values, told):
    rig = Rig(sources=TTN, devices={"a": {}})
    uplinks(rig, key, values)
    assert said(rig) == told


def tasmota(rig, value, unit):
    rig.wait(300)
    rig.publish("tele/a/SENSOR", {"DS": {"Temperature": value}, "TempUnit": unit})
    rig.wait(120)
    return rig.devices()["a"].values["DS.Temperature"]


@pytest.mark.parametrize("units", [{}, {"DS.Temperature": "°F"}])
def test_a_field_keeps_its_unit_when_tasmota_changes_it(units):
    settings = {"units": units, "limits": {"DS.Temperature": {"max": 46}}}
    rig = Rig(sources=[{"preset": "tasmota"}], devices={"a": settings})
    assert [tasmota(rig, -320, "F"), tasmota(rig, 39.2, "F")] == [-320, 39.2]
    rig.restart()
    assert [tasmota(rig, 4.5, "C"), tasmota(rig, 15, "C")] == [40.1, 59]
    assert rig.story() == [("a", "open")]
    assert len(rig.engine.view().problems) == (not units), "only a guessed unit is a problem"


@pytest.mark.parametrize(
    ("settings", "values"),
    [
        ({}, {"h": 1}),
        ({"units": {"temp": "°F"}}, {"h": 1, "temp": -400}),
        ({"units": {"temp": "0.1 °C"}}, {"h": 1, "temp": -400}),
        ({"valid": {"temp": {"min": -600}}}, {"h": 1, "temp": -400}),
    ],
)
def test_the_site_file_says_what_is_below_absolute_zero_in_a_table_too(settings, values):
    rig = Rig(devices={"a": settings})
    rig.engine.observe(Reading("a", {"h": 1, "temp": -400}), rig.now)
    rig.wait(120)
    assert rig.devices()["a"].values == values


@pytest.mark.parametrize(("glob", "read"), [("setpoint", True), ("set*", True), ("*", False)])
def test_context_brings_back_the_fields_that_it_names(glob, read):
    rig = Rig(sources=[{"preset": "tasmota"}], devices={"a": {"context": [glob]}})
    rig.publish("tele/a/SENSOR", {"setpoint": 4, "t": 5, "rssi": -60})
    rig.wait(120)
    assert rig.devices()["a"].values == {"t": 5} | ({"setpoint": 4} if read else {})


@pytest.mark.parametrize("pause_s", [0, 600, 1800])
def test_a_radio_whose_id_keeps_changing_leaves_no_trail_of_incidents(pause_s):
    rig = Rig(sources=[{"preset": "rtl_433"}])
    for radio_id in (7, 130, 22, 130, 91, 54, 200):
        rig.wait(pause_s)
        for _ in range(rig.random.randint(40, 70)):
            rig.wait(60)
            sent = {"model": "m", "channel": 1, "id": radio_id, "battery_ok": 0}
            rig.publish("rtl_433/events", sent | {"temperature_C": rig.noisy()})
    opened = [each for each in rig.incidents() if each.state == "open"]
    assert [each.device for each in opened if each.kind == "limit"] == ["m/1/7"]
    assert len(rig.engine.open_incidents()) <= 1
    if pause_s < 1800:
        assert len(opened) == 2
    rig.wait(3600)
    assert rig.story("silent")[-1] == ("m/1/200", "open")
