"""Composed messages with invented values, in the shapes that each vendor's docs or source give."""

from functools import partial

import pytest

from agent.config.site import Site
from agent.config.sources import Source
from agent.engine.engine import Engine
from agent.ingest.decoder import Decoder
from agent.ingest.presets import NAMES
from agent.model.clocks import GatewayTime
from agent.model.readings import Decoded
from support.decoding import ARRIVAL_S, Listener, brief, decode, fields, message, read

ZIGBEE = {"Device": "0x1A2B", "Name": "d", "Temperature": 4, "Power": 1, "Endpoint": 1}
ZIGBEE |= {"LinkQuality": 80, "BatteryVoltage": 3}
TTN_TOPIC = "v3/app@ttn/devices/d/up"
CHIRPSTACK_TOPIC = "application/1/device/d/event/up"


def numbers(names):
    return dict.fromkeys(names.split(), 4)


def under(prefix, names):
    return " ".join(f"{prefix}.{name}" for name in names.split())


def uplink(names):
    return {"uplink_message": {"f_port": 2, "f_cnt": 9, "decoded_payload": numbers(names)}}


def notify(method="NotifyStatus", **components):
    named = {key.replace("_", ":"): value for key, value in components.items()}
    return {"src": "d", "method": method, "params": {"ts": 1.5} | named}


# Topic, payload, and the fields of device `d` or the reason for none.
TRAFFIC = {
    "zigbee2mqtt": [
        ("zigbee2mqtt/d", numbers("co2 voc pm25 illuminance battery"), "co2 voc pm25 illuminance"),
        (
            "zigbee2mqtt/d",
            numbers("local_temperature occupied_heating_setpoint local_temperature_calibration")
            | numbers("away_preset_temperature max_temperature pi_heating_demand"),
            "local_temperature pi_heating_demand",
        ),
        (
            "zigbee2mqtt/d",
            numbers("power_l1 current_phase_b ac_frequency produced_energy power_outage_count"),
            "power_l1 current_phase_b ac_frequency",
        ),
        ("zigbee2mqtt/d", {"voltage": 3005, "humidity": 4, "device": {"power": 1}}, "humidity"),
        ("zigbee2mqtt/d", {"brightness": 9, "color_temp": 9, "color": {"x": 1}}, "no_measurement"),
        ("zigbee2mqtt/d", {"power": None, "linkquality": 9}, "no_measurement"),
        ("zigbee2mqtt/d", {"temperature": None, "linkquality": 9}, "not_finite"),
        ("zigbee2mqtt/d/temperature", "4", "filtered"),
        ("zigbee2mqtt/d/action", "single", "filtered"),
        ("zigbee2mqtt/d/l1/set/brightness", "4", "command"),
        ("zigbee2mqtt/hall/d/get", {"temperature": ""}, "command"),
        ("zigbee2mqtt/hall/d/availability", "online", "availability"),
        ("zigbee2mqtt/bridge/health", {"process": {"uptime_sec": 4}}, "housekeeping"),
    ],
    "tasmota": [
        (
            "tele/d/SENSOR",
            {"BME280": numbers("Temperature DewPoint"), "COUNTER": {"C1": 4}, "Switch1": "ON"},
            "BME280.Temperature BME280.DewPoint COUNTER.C1",
        ),
        (
            "tele/d/SENSOR",
            {"ENERGY": numbers("Total ExportActive TodaySumImport Frequency ReactivePower")},
            "ENERGY.Frequency ENERGY.ReactivePower",
        ),
        ("tele/d/SENSOR", {"ATC-1": numbers("Humidity Battery RSSI")}, "ATC-1.Humidity"),
        ("tele/d/SENSOR", {"Shutter1": numbers("Position Target")}, "no_measurement"),
        ("tele/zb/SENSOR", {"ZbReceived": {"d": {"Temperature": 4, "Endpoint": 1}}}, "Temperature"),
        ("tele/zb/1A2B/SENSOR", {"ZbReceived": {"0x1A2B": ZIGBEE}}, "Temperature"),
        ("tele/zb/SENSOR", {"ZbReceived": ZIGBEE}, "Temperature"),
        ("tele/zb/SENSOR", {"0x1A2B": ZIGBEE}, "Temperature"),
        ("tele/zb/SENSOR", ZIGBEE, "Temperature"),
        ("tele/zb/ZbReceived", {"0x1A2B": ZIGBEE}, "Temperature"),
        ("tele/zb/SENSOR", {"ZbInfo": {"0x1A2B": ZIGBEE}}, "no_measurement"),
        ("tele/gw/SENSOR", {"LwReceived": {"d": numbers("Node RSSI SNR Humidity")}}, "Humidity"),
        ("tele/d/INFO3", {"Info3": {"BootCount": 4}}, "housekeeping"),
        ("cmnd/d/TelePeriod", "60", "command"),
        ("stat/d/RESULT", {"Dimmer": 4}, "command"),
    ],
    "esphome": [
        ("d/sensor/batter_temperature/state", "4.0", "batter_temperature"),
        *(
            (f"d/sensor/{name}/state", "4", name)
            for name in (
                *("compost_heap_temperature", "battery_room_hydrogen", "energy_meter_power"),
                *("wine_filter_pressure", "wifi_plug_current", "signal_box_co2", "red_channel"),
            )
        ),
        *(
            (f"d/sensor/{name}/state", "4", "no_measurement")
            for name in ("d_wifi_signal_db", "heap_free", "battery_level", "total_daily_energy")
        ),
        ("d/sensor/t/state", "None", "not_finite"),
        ("d/sensor/ip_address/state", "192.0.2.4", "filtered"),
        ("d/number/target/state", "4", "filtered"),
        ("d/switch/relay/command", "ON", "command"),
        ("d/status", "offline", "availability"),
    ],
    "shelly": [
        ("shellies/d/emeter/1/voltage", "4", "emeter.1.voltage"),
        ("shellies/d/ext_temperature/0", "4", "ext_temperature.0"),
        ("shellies/d/ext_temperature/1", "999.00", "not_finite"),
        ("shellies/d/ext_temperatures", {"0": {"hwID": "28ff", "tC": 4}}, "filtered"),
        ("shellies/d/sensor/lux", "4", "lux"),
        ("shellies/d/status", {"tmp": {"value": 4}, "target_t": {"value": 9}}, "tmp.value"),
        *(
            (f"shellies/d/{name}", "4", "no_measurement")
            for name in ("temperature_f", "emeter/0/total", "sensor/battery")
        ),
        ("shellies/d/roller/0/command/pos", "4", "command"),
        ("shellies/d/online", "true", "availability"),
        (
            "d/status/em:0",
            numbers("id a_act_power a_pf a_freq total_current") | {"n_current": None},
            under("em:0", "a_act_power a_pf a_freq total_current"),
        ),
        ("d/status/emdata:0", numbers("total_act a_total_act_energy"), "no_measurement"),
        ("d/status/temperature:100", {"id": 100, "tC": None, "tF": None}, "not_finite"),
        ("d/status/sys", numbers("ram_free uptime"), "filtered"),
        ("shellies/d/events/rpc", notify(pm1_0=numbers("id aprtpower")), "pm1:0.aprtpower"),
        ("d/events/rpc", notify(cover_0=numbers("current_pos apower")), "cover:0.apower"),
        ("d/events/rpc", notify(switch_0={"aenergy": numbers("total")}), "no_measurement"),
        ("d/events/rpc", notify("NotifyEvent", events=[numbers("id ts")]), "filtered"),
        ("d/rpc", {"id": 1, "method": "Switch.Set"}, "command"),
    ],
    "rtl_433": [
        (
            "rtl_433/events",
            {"model": "d"} | numbers("wind_avg_m_s rain_mm uv battery_mV sequence_num setpoint_C"),
            "wind_avg_m_s uv",
        ),
        ("rtl_433/gw/events", {"model": "d"} | numbers("moisture boost ad_raw"), "moisture"),
        ("rtl_433/gw/events", {"model": "d"} | numbers("button code cmd"), "no_measurement"),
        ("rtl_433/gw/events", {"src": "SDR", "lvl": 4}, "filtered"),
        ("rtl_433/gw/devices/Nexus-TH/2/147/humidity", "4", "duplicate"),
        ("rtl_433/gw/states", {"frames": {"count": 4}}, "housekeeping"),
    ],
    "theengs": [
        ("home/gw/BTtoMQTT/d", numbers("tempc tempf moi fer lux batt"), "tempc moi fer lux"),
        ("home/gw/BTtoMQTT/d", numbers("pres accx mov seq tx volt tempc_max"), "pres accx"),
        ("home/gw/BTtoMQTT/d", {"type": "BATT"} | numbers("volt batt"), "volt"),
        ("home/gw/BTtoMQTT/d", {"type": "TIRE"} | numbers("tempc pres"), "filtered"),
        ("home/gw/BTtoMQTT/d", numbers("major minor txpower"), "no_measurement"),
        ("home/gw/SYStoMQTT", numbers("tempc uptime"), "housekeeping"),
        ("home/gw/commands/MQTTtoBT/config", numbers("interval"), "command"),
    ],
    "ruuvi": [("ruuvi/gw/gw_status", {"state": "online"}, "availability")],
    "sparkplug": [
        ("spBv1.0/STATE/scada", {"online": True}, "availability"),
        ("spBv1.0/g/DCMD/n/d", "x", "command"),
        ("spBv1.0/g/NDATA/n", {"metrics": []}, "not_sparkplug"),
    ],
    "ttn": [
        (TTN_TOPIC, uplink("temp_SOIL BatV Bat_status MOD Ext Interrupt_flag"), "temp_SOIL"),
        (TTN_TOPIC, uplink("supplyTemp supply_voltage target_temperature"), "supplyTemp"),
        (TTN_TOPIC, uplink("SUB_BAND FIRMWARE_VERSION SENSOR_MODEL TDC"), "no_measurement"),
        (TTN_TOPIC, {"uplink_message": {"f_cnt": 4}}, "filtered"),
        ("v3/app/devices/d/join", {"join_accept": {}}, "housekeeping"),
        ("v3/app/devices/d/down/push", {"downlinks": [{"f_port": 4}]}, "command"),
    ],
    "chirpstack": [
        (
            CHIRPSTACK_TOPIC,
            {"object": numbers("tvoc pir sn report_interval") | {"history": [numbers("tvoc")]}},
            "tvoc",
        ),
        (CHIRPSTACK_TOPIC, {"fPort": 2, "data": "AA==", "object": None}, "no_values"),
        (CHIRPSTACK_TOPIC, {"fPort": 0, "fCnt": 4}, "filtered"),
        ("application/1/device/d/event/location", {"location": numbers("x")}, "housekeeping"),
        ("application/1/device/d/command/down", {"fPort": 4}, "command"),
    ],
}
ALL_PRESETS = Decoder([Source(preset=name) for name in NAMES])


@pytest.mark.parametrize(
    ("preset", "topic", "payload", "expected"),
    [(name, *case) for name in NAMES for case in TRAFFIC[name]],
)
def test_vendor_messages_alone_and_beside_the_other_presets(preset, topic, payload, expected):
    outcome = decode({"preset": preset}, topic, payload)
    together = ALL_PRESETS.decode(message(topic, payload))
    if isinstance(outcome, Decoded):
        assert brief(outcome) == brief(together) == [("d", numbers(expected))]
    else:
        assert (outcome.reason, type(together)) == (expected, type(outcome))


@pytest.mark.parametrize(
    ("keys", "topic", "expected"),
    [
        ({}, "zigbee2mqtt/hall/d", [("hall/d", {"power": 1})]),
        ({"base": "home/z/"}, "home/z/d", [("d", {"power": 1})]),
        ({"base": "home/z"}, "home/z/d/set", "command"),
        ({"base": "home/z"}, "zigbee2mqtt/d", "no_source"),
        ({"topic": "z/{device}"}, "z/d", [("d", {"power": 1})]),
        ({"topic": "z/{device#}"}, "z/bridge/info", "housekeeping"),
        ({"keep": ["energy"]}, "zigbee2mqtt/d", [("d", {"power": 1, "energy": 2})]),
        ({"include": ["battery"]}, "zigbee2mqtt/d", [("d", {"battery": 3})]),
        ({"exclude": ["power"]}, "zigbee2mqtt/d", "no_measurement"),
        ({"rename": {"power": "w"}, "device": "z-{device}"}, "zigbee2mqtt/d", [("z-d", {"w": 1})]),
        ({"exclude_topics": ["zigbee2mqtt/d"]}, "zigbee2mqtt/d", "excluded_topic"),
    ],
)
def test_a_user_overrides_any_part(keys, topic, expected):
    payload = {"power": 1, "energy": 2, "battery": 3}
    assert read({"preset": "zigbee2mqtt"} | keys, topic, payload) == expected


def test_a_user_can_read_what_a_preset_passes_over():
    state = {"preset": "tasmota", "topic": "tele/{device}/STATE"}
    assert read(state, "tele/d/STATE", {"LoadAvg": 19}) == [("d", {"LoadAvg": 19})]
    tyres = {"preset": "rtl_433", "unless": {"type": "none"}}
    tyre = {"model": "d", "type": "TPMS", "pressure_kPa": 4}
    assert read(tyres, "rtl_433/gw/events", tyre) == [("d", {"pressure_kPa": 4})]


def test_a_limit_brings_back_what_the_preset_leaves_out_but_not_what_the_user_does():
    source = {"preset": "zigbee2mqtt", "exclude": ["energy"], "rename": {"battery": "cell"}}
    bridge = Listener(source, {"d": ["cell", "tamper", "energy"]})
    payload = {"power": 1, "energy": 2, "battery": 3, "tamper": False}
    for _ in range(2):
        assert fields(bridge.receive("zigbee2mqtt/d", payload)) == {
            "power": 1,
            "cell": 3,
            "tamper": 0,
        }
        assert fields(bridge.receive("zigbee2mqtt/other", payload)) == {"power": 1}
    for device, read_fields in (("d", ["power", "cell", "tamper"]), ("other", ["power"])):
        reads = partial(bridge.decoder.reads, f"zigbee2mqtt/{device}", device)
        assert [
            name for name in ("power", "cell", *list(payload)[1:]) if reads(name)
        ] == read_fields
    assert not bridge.decoder.reads("zigbee2mqtt/d", "other")
    assert not bridge.decoder.reads("tele/d/SENSOR", "d")


def test_tasmotas_state_is_read_only_for_a_limit_and_is_else_no_sign_of_life():
    plugs, state = Listener({"preset": "tasmota"}, {"d": ["POWER"]}), {"POWER": "ON", "Heap": 25}
    assert fields(plugs.receive("tele/d/STATE", state)) == {"POWER": True}
    assert plugs.receive("tele/other/STATE", state).alive is None
    assert plugs.receive("tele/other/SENSOR", {"Time": "2026-03-10T09:15:00"}).alive == "other"


def test_two_bridges_of_one_kind_are_two_sources():
    assert len(Decoder([Source(preset="tasmota"), Source(preset="tasmota", base="b")]).names) == 2


def esphome_round(value):
    yield 0, "d/sensor/t/state", value
    yield 9, "d/sensor/uptime/state", 1000 + value
    yield 23, "d/sensor/h/state", value


def shelly_round(value):
    for index, name in enumerate(["relay/0/power", "relay/0/energy", "temperature"]):
        yield index / 100, f"shellies/d/{name}", value


def shelly_gen2_round(value):
    climate = {"humidity_0": {"rh": value}, "temperature_0": {"tC": value}}
    yield 0, "d/events/rpc", notify("NotifyFullStatus", **climate)
    yield 0.05, "d/status/humidity:0", {"rh": value}
    yield 0.1, "d/status/temperature:0", {"tC": value}


def rtl_433_round(value):
    for burst in range(3):
        yield burst * 0.4, "rtl_433/gw/events", {"model": "d", "humidity": value, "rssi": burst}


def theengs_round(value):
    for advert in range(8):
        yield advert, f"home/gw{advert % 2}/BTtoMQTT/d", {"tempc": value, "rssi": advert}


@pytest.mark.parametrize(
    "one_round", [esphome_round, shelly_round, shelly_gen2_round, rtl_433_round, theengs_round]
)
def test_a_round_of_traffic_is_one_reading(one_round):
    site = Site(site="s", sources=[Source(preset=name) for name in NAMES])
    engine = Engine(site, run_id="r", now=GatewayTime(0, ARRIVAL_S))
    for minute in range(30):
        for after_s, topic, payload in one_round(minute * 7 % 5):
            engine.handle(message(topic, payload, after_s=60 * minute + after_s))
    engine.flush(GatewayTime(1800, ARRIVAL_S + 1800))
    assert [(device.device, device.readings) for device in engine.view().devices] == [("d", 30)]
