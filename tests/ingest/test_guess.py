"""The sources that `inspect` suggests."""

import pytest

from agent.config.site import Site
from agent.config.sources import Source
from agent.ingest.decoder import Decoder
from agent.ingest.guess import guess_sources
from agent.ingest.inspection import suggested_site
from agent.site_file import parse_site
from support.decoding import ARRIVAL_S, brief, message

CLIMATE = {"temperature": 4, "linkquality": 80}


@pytest.mark.parametrize(
    ("heard", "source"),
    [
        ([("zigbee2mqtt/bridge/state", "online")], Source(preset="zigbee2mqtt")),
        ([("a/z/up/d", CLIMATE), ("a/z/d", CLIMATE)], Source(preset="zigbee2mqtt", base="a/z")),
        ([("tele/d/LWT", "Online"), ("stat/d/RESULT", {"Dimmer": 4})], Source(preset="tasmota")),
        ([("d/tele/LWT", "Online")], Source("{device#}/tele/SENSOR", preset="tasmota")),
        ([("d/sensor/t/state", "4"), ("d/number/n/state", "4")], Source(preset="esphome")),
        ([("esp/d/sensor/t/state", "4")], Source(preset="esphome", base="esp")),
        ([("d/status/switch:0", {}), ("d/status/sys", {"ram_free": 4})], Source(preset="shelly")),
        ([("hall/d/status/switch:0", {})], Source(preset="shelly", base="hall")),
        ([("radio/events", {"model": "m"})], Source(preset="rtl_433", base="radio")),
        ([("spBv1.0/g/NDATA/n", b"\x08\x01")], Source(preset="sparkplug")),
        ([("ruuvi/gw/tag", {"gw_mac": "gw"})], Source(preset="ruuvi")),
        ([("a/C0:11:22/tag", {"gw_mac": "gw", "data": "00"})], Source(preset="ruuvi", base="a")),
        ([("ble/gw/BTtoMQTT/d", {"tempc": 4})], Source(preset="theengs", base="ble")),
        (
            [("eu/application/1/device/d/event/up", {})],
            Source(preset="chirpstack", base="eu/application"),
        ),
    ],
)
def test_vendors_are_known_under_any_base(heard, source):
    assert guess_sources(message(*each, retained=True) for each in heard) == [source]


@pytest.mark.parametrize(
    ("heard", "later", "expected"),
    [
        ([("s/a", {"t": 1})], ("s/b", {"t": 1}), [("b", {"t": 1})]),
        ([("s/a/t", "1")], ("s/b/h", "1"), [("b", {"h": 1})]),
        ([("/s/a/t", {"value": 1})], ("/s/b/h", {"value": 1}), [("b", {"h": 1})]),
        ([("cellar/t", "1")], ("cellar/h", "1"), [("cellar", {"h": 1})]),
        ([("sensors/a", "1")], ("sensors/b", "1"), [("b", {"value": 1})]),
        ([("boiler/state", {"t": 1})], ("boiler/state", {"t": 1}), [("boiler", {"t": 1})]),
        ([("p/l1/a/telemetry", {"t": 1})], ("p/l2/b/telemetry", {"t": 1}), [("l2/b", {"t": 1})]),
        ([("g/1", {"device": "a", "t": 1})], ("g/1", {"device": "b", "t": 1}), [("b", {"t": 1})]),
        ([("s/a", [{"n": "t", "v": 1}])], ("s/b", [{"n": "h", "v": 1}]), [("b", {"h": 1})]),
        ([("s/a", "m t=1")], ("s/b", "m t=1"), [("b", {"t": 1})]),
        ([("s/a", {"r": [{"ts": 1, "t": 1}]})], ("s/a", {"r": [{"t": 1}]}), [("a", {"t": 1})]),
        (
            [("s/a", {"t": 1, "rssi": 2, "at": ARRIVAL_S})],
            ("s/b", {"t": 1, "rssi": 2, "at": ARRIVAL_S}),
            [("b", {"t": 1})],
        ),
        ([("s/a/door", "OPEN")], ("s/b/t", "1"), [("b", {"t": 1})]),
        ([("s/a", "1.5,2")], ("s/b", "1,2"), [("b", {"column1": 1, "column2": 2})]),
        (
            [("s/a", {"metrics": [{"name": "t", "timestamp": 1, "value": 1}]})],
            ("s/b", {"metrics": [{"name": "h", "value": 2}]}),
            [("b", {"h": 2})],
        ),
        (
            [("s/a", [{"tag": "t", "value": 1}])],
            ("s/b", [{"tag": "h", "value": 2}]),
            [("b", {"h": 2})],
        ),
        ([("humidity/hall", "1")], ("humidity/attic", "1"), [("attic", {"humidity": 1})]),
        (
            [("g/data", {"id": n % 2, "t": 1}) for n in range(4)],
            ("g/data", {"id": 7, "t": 1}),
            [("g/7", {"t": 1})],
        ),
        (
            [("g/data", {"id": n, "t": 1}) for n in range(4)],
            ("g/data", {"id": 7, "t": 1}),
            [("g", {"t": 1})],
        ),
        (
            [("s/a", {"sensor": name, "value": 1}) for name in "th"],
            ("s/b", {"sensor": "t", "value": 1}),
            [("b/t", {"value": 1})],
        ),
        ([("s/a/t", "1"), ("s/a/set", "1")], ("s/b/set", "1"), "excluded_topic"),
        ([("s/a/t", "1"), ("s/a/mode", "heat")], ("s/b/mode", "cool"), "filtered"),
        ([("s/a", {"t": 1}), ("s/b", '{"t')], ("s/b", '{"t'), "not_json"),
        ([("s/a/t", "1"), ("s/a/b", {"t": 1})], ("s/b/t", "1"), [("b", {"t": 1})]),
        ([("s/a/t", "1"), ("s/a/b", {"t": 1})], ("s/a/b", {"t": 1}), [("a/b", {"t": 1})]),
        (
            [("yes: #1/x", {"t": 1}), ("22:00/x", {"t\n": 1})],
            ("22:00/b", "1"),
            [("b", {"value": 1})],
        ),
    ],
)
def test_the_printed_file_reads_like_messages_that_were_not_heard(heard, later, expected):
    messages = [message(*each) for each in heard]
    site = Site(site="0123", sources=guess_sources(messages))
    text = suggested_site(site, map(Decoder(site.sources).decode, messages))
    loaded = parse_site(text.encode(), "printed")
    assert loaded == site
    assert brief(Decoder(loaded.sources).decode(message(*later))) == expected


def test_chatter_suggests_nothing():
    heard = [
        ("$SYS/broker/uptime", "4"),
        ("stare/a/status", {"devices": 4}),
        ("homeassistant/sensor/d/config", {"expire_after": 4}),
        ("camera/d", b"\xff\xd8"),
        ("door/d", "online"),
        ("phone/d", {"battery": 4}),
    ]
    assert guess_sources(message(*each) for each in heard) == []
