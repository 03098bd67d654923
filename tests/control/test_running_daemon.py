"""What an operator sees and does, with the real daemon and a real Mosquitto."""

import gzip
import json
import socket
import subprocess
from contextlib import ExitStack
from pathlib import Path
from urllib.request import urlopen

import jsonschema
import pytest
import yaml
from playwright.sync_api import expect

from agent.site_file.schemas import schema
from support.broker import Mosquitto, program, wait_for
from support.command import run
from support.daemon import Agent, healthy
from support.plant import GERMAN, SCRIPT

SITE = {
    "sources": [{"topic": "sensors/{level}", "device": "{name}"}],
    "detect": {"calibration": {"readings": 50}},
    "devices": {"*": {"limits": {"temperature": {"max": 50}}}},
}
HOT = [{"temperature": 99, "humidity": 40}]


@pytest.fixture
def broker(tmp_path):
    with Mosquitto(tmp_path / "broker") as broker:
        yield broker


@pytest.fixture
def client(broker):
    with broker.client("stare/#", "homeassistant/#") as client:
        yield client


def feed(agent, client, name, readings):
    agent.feed(client, "any", [reading | {"name": name} for reading in readings])


def test_one_incident_shows_everywhere(tmp_path, broker, client, page):
    with Agent(tmp_path / "agent", broker, **SITE, home_assistant={"discovery": True}) as agent:
        feed(agent, client, SCRIPT, healthy(10))
        feed(agent, client, GERMAN, healthy(200) + HOT)
        (incident,) = wait_for(lambda: client.payloads("stare/test/incidents/#", kind="limit"))

        page.goto(agent.url)
        expect(page.locator("tbody th")).to_have_text([GERMAN, SCRIPT])
        expect(page.locator("#incidents")).to_contain_text("above its limit of 50")
        page.goto(f"{agent.url}/history")
        expect(page.locator("body")).to_contain_text("above its limit of 50")
        assert incident["incident"] in urlopen(f"{agent.url}/api/history").read().decode()
        assert incident["summary"] in run("history", "--config", agent.site_file).stdout

        result = run("status", "--config", agent.site_file, "--json")
        assert result.returncode == 0
        for status in (json.loads(result.stdout), json.load(urlopen(f"{agent.url}/api/status"))):
            jsonschema.validate(status, schema("api-status"))
            assert incident["incident"] in [each["incident"] for each in status["incidents"]]

        metrics = urlopen(f"{agent.url}/metrics").read()
        subprocess.run([program("promtool"), "check", "metrics"], input=metrics, check=True)
        assert b'stare_open_incidents{kind="limit"} 1.0' in metrics

        def headline():
            return client.payloads("stare/test/status")[-1]["counts"]

        wait_for(lambda: headline()["open_incidents"])
        assert (headline()["devices"], headline()["readings"]) == (2, 211)

        wait_for(lambda: client.payloads("homeassistant/#", state="ON"))
        agent.stop()

    # A Home Assistant that starts late has only what is retained.
    with broker.client("#") as late:
        configs = wait_for(
            lambda: late.payloads("homeassistant/+/+/+/config")[2:] and late.payloads()
        )
        config = next(each for each in configs if each.get("device", {}).get("name") == GERMAN)
        (state,) = wait_for(lambda: late.payloads(config["state_topic"]))
        (status,) = wait_for(lambda: late.payloads(config["availability_topic"]))
    assert incident["summary"] in state["attributes"]["summary"]
    assert status["state"] == "offline"
    validator = jsonschema.Draft202012Validator(schema("message"))
    for message in client.payloads("stare/#"):
        validator.validate(message)


def test_with_http_off_a_mute_survives_a_kill_and_expires(tmp_path, broker, client):
    with Agent(tmp_path / "agent", broker, **SITE, http={"listen": "off"}) as agent:

        def command(*words):
            return run(*words, "--config", agent.site_file)

        feed(agent, client, GERMAN, healthy(60))
        assert "is muted until" in command("mute", GERMAN, "--for", "2h").stdout
        agent.kill()
        assert command("status").stderr.startswith("stare-agent is not running")

        agent.start()
        feed(agent, client, GERMAN, HOT)
        assert "muted, 1 h 5" in command("status").stdout
        assert not client.payloads("stare/test/incidents/#")

        command("mute", GERMAN, "--for", "1s")
        wait_for(lambda: client.payloads("stare/test/incidents/#", kind="limit"))

        assert command("relearn", GERMAN).returncode == 0
        assert agent.status()["devices"][0]["calibration"] == 0


def test_stalled_http_clients_do_not_stall_detection(tmp_path, broker, client):
    with Agent(tmp_path / "agent", broker, **SITE) as agent, ExitStack() as stack:
        address = ("127.0.0.1", int(agent.url.rpartition(":")[2]))
        for request in [b"", b"GET / HT", b"GET / HTTP/1.1\r\nHost: localhost\r\n\r\n"] * 20:
            stack.enter_context(socket.create_connection(address)).sendall(request)

        feed(agent, client, GERMAN, HOT)
        wait_for(lambda: client.payloads("stare/test/incidents/#", kind="limit"))
        assert urlopen(f"{agent.url}/healthz").status == 200
        assert "GET" not in agent.log()


def test_an_upgraded_gateways_history_and_a_backup_of_it_have_what_was_open(
    tmp_path, broker, client
):
    released = Path(__file__).parents[1] / "upgrade/format_1"
    keys = yaml.safe_load((released / "site.yaml").read_bytes())
    was_open = json.loads((released / "expected.json").read_bytes())["open"].keys()
    agent, spare = (Agent(tmp_path / name, broker, **keys) for name in ("agent", "spare"))
    for each in (agent, spare):
        each.state_dir.mkdir()
    old_state = gzip.decompress((released / "state.db.gz").read_bytes())
    (agent.state_dir / "state.db").write_bytes(old_state)

    with agent:
        agent.feed(client, "new", healthy(5))
        done = run("backup", spare.state_dir / "state.db", "--config", agent.site_file)
        assert done.returncode == 0, done.stderr
    with spare:
        listed = json.loads(run("history", "--json", "--config", spare.site_file).stdout)
        rows = run("export", "new", "--config", spare.site_file).stdout.splitlines()
    assert was_open and {each["incident"] for each in listed} >= was_open
    assert sum(int(row.split(",")[-1]) for row in rows if ",humidity," in row) == 5
