"""Error codes, names and decoded messages. All are composed, and the results model-labelled."""

import pytest

from support.decoding import decode, fields, read


@pytest.mark.parametrize(
    ("name", "value", "is_fault"),
    [
        ("Temp_Channel2", -327.67, True),
        ("Vorlauftemperatur", -999, True),
        ("ext_temperature.0", -999, True),
        ("dew_point", -273.2, True),
        ("temperature_F", -320, False),
        ("temperature_F", -460, True),
        ("temperature", -273.15, False),
        ("temperature_raw", -999, False),
        ("TempControl.position", -999, False),
        ("attempts", -999, False),
        ("power", -999, False),
    ],
)
def test_a_temperature_below_absolute_zero_is_a_fault(name, value, is_fault):
    outcome = decode({"topic": "s/{device}"}, "s/d", {name: value, "h": 1})
    assert fields(outcome) == {name: "fault" if is_fault else value, "h": 1}


@pytest.mark.parametrize(
    "name",
    [
        *("supply_level", "mains_supply_voltage", "ext_voltage", "ext_t", "energy_w"),
        *("pressure_signal", "signal_voltage", "ups_battery_voltage", "sf6", "motion_count"),
        "calibration_room_temperature",
    ],
)
def test_a_measurement_that_resembles_housekeeping_is_read(name):
    uplink = {"uplink_message": {"decoded_payload": {name: 4, "supply_voltage": 3, "Bat_mV": 1}}}
    assert read({"preset": "ttn"}, "v3/a/devices/d/up", uplink) == [("d", {name: 4})]


@pytest.mark.parametrize(
    ("model", "key"), [("IDM", "ERTSerialNumber"), ("SCMplus", "EndpointID"), ("emonTx", "node")]
)
def test_a_meter_with_no_id_goes_by_its_own_number(model, key):
    payload = {"model": model, key: 17, "consumption": 4}
    assert read({"preset": "rtl_433"}, "rtl_433/events", payload) == [
        (f"{model}/17", {"consumption": 4})
    ]


def test_ruuvis_decoded_values_are_named_and_scaled_as_its_raw_ones():
    tag = {"dataFormat": 5, "temperature": -21.5, "humidity": None, "pressure": 100_900}
    tag |= {"accelX": 0.012, "movementCounter": 7, "voltage": 2.2, "txPower": 4, "id": "AA"}
    air = {"dataFormat": 225, "PM2.5": 3.5, "PM10.0": 4, "CO2": 612, "NOx": 1, "luminosity": 90}
    cold, warm, room = (
        decode({"preset": "ruuvi"}, "ruuvi/g/d", each)
        for each in (tag, tag | {"temperature": 5}, air)
    )
    values = {"temperature": -21.5, "pressure": 1009, "acceleration_x": 0.012}
    assert fields(cold) == values | {"humidity": "fault"}
    assert [each.readings[0].battery.is_low for each in (cold, warm)] == [False, True]
    assert fields(room) == {"pm2_5": 3.5, "pm10": 4, "co2": 612, "nox": 1, "lux": 90}
