"""The installed command, on captures and on a real broker."""

import json
import signal
import subprocess
from contextlib import contextmanager
from datetime import datetime
from itertools import groupby
from pathlib import Path

import pytest

from agent.config.sources import Source
from agent.replay.capture import MAX_LINE_BYTES, read_capture
from agent.site_file import parse_site
from support import sparkplug
from support.broker import Client, Mosquitto, free_port, is_listening, program, wait_for
from support.command import COMMAND, run

PAYLOADS = Path(__file__).with_name("payloads.jsonl")
CASES = [json.loads(line) for line in PAYLOADS.read_text().splitlines()]
ARRIVAL = "2026-03-10T08:15:30Z"
SENSORS = {"topic": "sensors/{device}"}


def site_file(folder, *sources, **keys):
    path = folder / "site.yaml"
    path.write_text(json.dumps({"site": "s", "sources": sources, **keys}))
    return path


def lines(result):
    assert result.returncode == 0, result.stderr
    return [json.loads(line) for line in result.stdout.splitlines()]


def verdict(line):
    if "readings" not in line:
        return line.keys() & {"ignored", "rejected"}
    return [
        (each["device"], each["values"], datetime.fromisoformat(each.get("time", ARRIVAL)))
        for each in line["readings"]
    ]


def capture_line(topic, payload):
    return json.dumps({"tst": ARRIVAL, "topic": topic, "retain": 0, "payload": payload}) + "\n"


@pytest.mark.parametrize(
    "cases",
    [list(cases) for _, cases in groupby(CASES, lambda case: case["source"])],
    ids=lambda cases: cases[0]["name"].partition("-")[0],
)
def test_every_composed_case(tmp_path, cases):
    capture = tmp_path / "cases.jsonl"
    capture.write_text("".join(f"{json.dumps(case)}\n" for case in cases))
    config = site_file(tmp_path, cases[0]["source"])
    printed = lines(run("inspect", "--config", config, "--capture", capture, "--jsonl"))
    for case, line in zip(cases, printed, strict=True):
        assert (line["topic"], verdict(line)) == (case["topic"], verdict(case["expect"]))
        assert all("time" in reading for reading in line.get("readings", []))


def test_the_site_file_for_a_capture_reads_all_of_it(tmp_path):
    config = tmp_path / "site.yaml"
    config.write_text(run("inspect", "--capture", PAYLOADS).stdout)
    assert "#   chiller_2: humidity, pressure, temperature\n" in config.read_text()
    for options in (["--config", config], []):
        printed = lines(run("inspect", "--capture", PAYLOADS, "--jsonl", *options))
        assert list(map(verdict, printed)) == [verdict(case["expect"]) for case in CASES]


def test_the_readable_form_shows_a_topic_again_only_when_it_is_read_differently(tmp_path):
    config = site_file(tmp_path, SENSORS | {"exclude": ["rssi"]})
    sent = ['{"t": 1, "rssi": 2}', '{"t": 2}', "{", "{"]
    capture = "".join(capture_line("sensors/a", each) for each in sent) + capture_line("\x1b", "1")
    assert run("inspect", "--config", config, "--capture", "-", input=capture).stdout == (
        "sensors/a\n"
        "  device a: t=1\n"
        "  left out: rssi\n"
        "sensors/a\n"
        "  REJECTED (not_json): not valid JSON: expecting property name enclosed in double quotes"
        " at the end\n"
        "  payload: {\n"
        "\\x1b\n"
        "  ignored (no_source): no entry under sources has this topic\n"
        "\n"
        "5 messages: 2 read, from 1 device\n"
        "  1 ignored: 1 no source\n"
        "  2 rejected: 2 not JSON\n"
    )


def test_states_deaths_problems_and_what_a_limit_brings_back(tmp_path):
    devices = {"sink": {"limits": {"battery": {"min": 10}}}}
    config = site_file(
        tmp_path, {"preset": "zigbee2mqtt"}, {"preset": "sparkplug"}, devices=devices
    )
    capture = capture_line("zigbee2mqtt/sink", {"water_leak": False, "battery": 9, "tamper": False})
    for kind, device in (("DDATA", "pump"), ("DDEATH", "tank")):
        data = sparkplug.payload(sparkplug.metric(0, "Float", 0)).hex()
        line = {"tst": ARRIVAL, "topic": f"spBv1.0/g/{kind}/n/{device}", "payload_hex": data}
        capture += json.dumps(line) + "\n"
    text = run("inspect", "--config", config, "--capture", "-", input=capture).stdout
    assert (
        "  device sink: battery=9, water_leak=false (alarm when true: water leak)\n"
        "  left out: tamper" in text
    )
    assert "  silent at once: g/n/tank\n" in text
    assert "Sparkplug data from g/n/pump is not being checked" in text


def test_a_limit_on_a_long_tag_is_read_as_the_daemon_reads_it(tmp_path):
    tag = "Plant.Line1." * 20 + "Mode"
    devices = {"plc": {"limits": {tag: {"must_not_be": "FAULT"}}}}
    config = site_file(tmp_path, SENSORS, devices=devices)
    capture = capture_line("sensors/plc", {"values": [{"id": tag, "v": "FAULT", "q": True}]})
    assert "FAULT" in run("inspect", "--config", config, "--capture", "-", input=capture).stdout


def test_a_replay_calls_a_leak_by_its_name(tmp_path):
    config = site_file(tmp_path, {"preset": "zigbee2mqtt"})
    capture = capture_line("zigbee2mqtt/sink", {"water_leak": True})
    text = run("replay", "--config", config, "-", input=capture).stdout
    assert "UTC  water leak (critical), still open" in text


def test_a_damaged_capture_still_gives_a_line_for_each_message(tmp_path):
    good = capture_line("sensors/a", {"t": 1})
    capture = f"\ufeff{good}\r\n{good[:30]}\n{capture_line('sensors/b', 'x' * MAX_LINE_BYTES * 2)}"
    options = ["--config", site_file(tmp_path, SENSORS), "--capture", "-", "--jsonl"]
    printed = lines(run("inspect", *options, input=capture + good))
    assert [(line["topic"], line.get("rejected")) for line in printed] == [
        ("sensors/a", None),
        (None, "bad_capture_line"),
        ("sensors/b", "too_large"),
        ("sensors/a", None),
    ]


def test_the_z_in_a_captures_time_is_spurious():
    line = b'{"tst": "2026-03-10T17:15:30.000000Z+0900", "topic": "t", "payload": "1"}'
    assert next(read_capture([line])).stamp.utc_s == datetime.fromisoformat(ARRIVAL).timestamp()


@pytest.mark.parametrize(
    ("options", "status", "advice"),
    [
        (["--capture", "missing.jsonl"], 1, "No such file"),
        (["--capture", __file__], 1, "mosquitto_sub -t '#' -F %j"),
        (["--capture", PAYLOADS, "--for", "1s"], 2, "leave it out"),
        (["--capture", PAYLOADS, "--config", "missing.yaml"], 78, "no such file"),
    ],
)
def test_mistakes_are_named(options, status, advice):
    result = run("inspect", *options)
    assert (result.returncode, result.stdout) == (status, "")
    assert advice in result.stderr
    assert "Traceback" not in result.stderr


@pytest.fixture
def broker(tmp_path):
    with Mosquitto(tmp_path / "broker", users={"reader": "secret"}) as started:
        yield started


@contextmanager
def running(command, output):
    with output.open("wb") as file, subprocess.Popen(map(str, command), stdout=file) as process:
        try:
            yield process
        finally:
            process.kill()


def test_live_until_ctrl_c_beside_a_real_capture(tmp_path, broker):
    config = site_file(tmp_path, SENSORS, local={"port": broker.port})
    live, capture = tmp_path / "live", tmp_path / "capture.jsonl"
    record = [program("mosquitto_sub"), "-h", "127.0.0.1", "-p", broker.port, "-t", "#", "-F", "%j"]
    sent = [("sensors/Kühl", '{"t": 1, "s": "°\\""}'), ("sensors/b", b"\xff"), ("sensors/b", "")]
    with broker.client() as client:
        client.publish("sensors/old", {"t": 1}, retain=True)
        with (
            running([COMMAND, "inspect", "--config", config, "--jsonl"], live) as inspect,
            running(record, capture),
        ):
            wait_for(lambda: live.read_bytes() and capture.read_bytes(), "the retained message")
            client.publish_all([*sent, ("other", "1")])
            wait_for(lambda: b"other" in live.read_bytes() and b"other" in capture.read_bytes())
            inspect.send_signal(signal.SIGINT)
            assert inspect.wait(30) == 0
    heard = [json.loads(line) for line in live.read_text().splitlines()]
    replayed = lines(run("inspect", "--config", config, "--capture", capture, "--jsonl"))
    for printed in (heard, replayed):
        reasons = [line.get("ignored") or line.get("rejected") for line in printed]
        assert reasons == ["retained", None, "not_json", "empty", "no_source"]
        assert verdict(printed[1])[0][:2] == ("Kühl", {"t": 1})


def test_with_no_site_file_it_listens_and_prints_one(tmp_path, broker):
    (tmp_path / "password").write_text("secret\n")
    login = ["--port", broker.guarded_port, "--username", "reader", "--password-file", "password"]
    assert "heard nothing" in run("inspect", *login, "--for", "0", cwd=tmp_path).stderr
    with broker.client() as client:
        client.publish_all([("tele/plug/LWT", "Online"), ("sensors/a", {"t": 1})], retain=True)
    result = run("inspect", *login, "--for", "1s", cwd=tmp_path)
    site = parse_site(result.stdout.encode(), "printed")
    assert site.sources == [Source(preset="tasmota"), Source(**SENSORS)]
    assert (site.local.port, site.local.username) == (broker.guarded_port, "reader")
    assert "secret" not in result.stdout


def test_a_broker_that_is_down_is_named():
    port = free_port()
    result = run("inspect", "--port", port)
    assert (result.returncode, result.stdout) == (1, "")
    assert result.stderr.splitlines()[-1].startswith(f"127.0.0.1:{port}: ")


def test_a_broker_that_refuses_everything_is_asked_for_the_sources_alone(tmp_path):
    port, live = free_port(), tmp_path / "live"
    (tmp_path / "nats.conf").write_text(
        f"server_name: test\nlisten: 127.0.0.1:{free_port()}\n"
        f'jetstream {{ store_dir: "{tmp_path}" }}\nmqtt {{ listen: 127.0.0.1:{port} }}\n'
        "authorization { users: [{user: u, password: p, permissions: {subscribe: "
        '["sensors.*", "$MQTT.sub.>"]}}] }\nno_auth_user: u\n'
    )
    config = site_file(tmp_path, SENSORS, local={"port": port})
    with running([program("nats-server"), "-c", tmp_path / "nats.conf"], tmp_path / "log"):
        wait_for(lambda: is_listening(port), "nats-server")
        assert "cannot subscribe to #" in run("inspect", "--port", port, "--for", "0").stderr
        with Client(port) as client, running([COMMAND, "inspect", "--config", config], live):
            wait_for(lambda: client.publish("sensors/a", "1") or "device a" in live.read_text())
