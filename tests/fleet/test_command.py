"""`fleet` and `fleet --serve` on a real broker."""

import json
import signal
import time

import pytest
from paho.mqtt.subscribeoptions import SubscribeOptions

from agent.config.delivery import Broker
from agent.fleet.broker import survey
from agent.mqtt.client import BulkClient
from agent.mqtt.connection import Login, connect
from agent.site_file.office import load_office
from agent.system.waker import Waker
from support.broker import free_port, wait_for
from support.machine import Systemd
from support.office import Office, brief, listings, status, will
from support.receivers import Webhook


@pytest.fixture
def office(stack, tmp_path, upstream):
    return lambda **keys: stack.enter_context(Office(tmp_path / "office", upstream, **keys))


def retain(cloud, *messages):
    topics = ("/".join(filter(None, ("stare", m["site"], "status", m["agent"]))) for m in messages)
    cloud.publish_all(zip(topics, messages, strict=True), retain=True)


def test_it_lists_every_gateway_worst_first(office, cloud):
    messages = [
        will("dead"),
        status("hung", age_s=7200),
        status("warm", incidents=[brief(1, "critical", summary="\x1b[2J[red]too warm")]),
        status("full", agent="hall-1", problems=["the disk is full"], queued=1234),
        status("old", released=True, open_incidents=2),
    ]
    retain(cloud, *messages)
    office = office(sites=["lost"])

    listed = office.run("fleet", "--json")
    messages[1] |= {"stale": True}
    assert json.loads(listed.stdout) == messages
    assert (listed.returncode, listed.stderr) == (0, "lost has no status\n")

    headline, _, _, _, *rows, _, note = office.run("fleet").stdout.splitlines()
    assert "unknown" in rows[0] and note.startswith("A last will has no time")
    assert headline == "3 gateways down, 3 open incidents, 1 gateway with a problem"
    assert [" ".join(row.split()[:2]) for row in rows] == [
        "dead offline",
        "hung overdue",
        "lost no",
        "warm online",
        "critical freezer-1,",
        "raised as:",
        "full/hall-1 online",
        "problem the",
        "old online",
        "2 open",
    ]
    assert rows[5].endswith("\\x1b[2J[red]too warm")
    assert rows[6].split()[-4:] == ["12", "0", "1,234", "0.1.0"]


def test_a_broker_that_is_down_is_no_empty_fleet(tmp_path):
    done = Office(tmp_path, {"port": free_port()}).run("fleet", "--json")
    assert (done.returncode, done.stdout) == (1, "")
    assert "connection refused" in done.stderr


def test_the_broker_tells_since_when_a_killed_gateway_is_offline(office, upstream, cloud):
    last_will = ("stare/a/status", json.dumps(will("a")).encode(), True)
    connect(Login(Broker(port=upstream.port), "a", last_will), Waker()).close()
    wait_for(lambda: cloud.payloads(state="offline"))
    died_s, settings = time.time(), load_office(office().file)
    wait_for(lambda: time.time() > died_s + 2)
    (gateway,) = survey(settings).gateways
    assert gateway.since.timestamp() == pytest.approx(died_s, abs=2)


def test_it_reads_more_statuses_than_mosquitto_would_queue(broker, tmp_path):
    plain = broker("default")
    with plain.client() as cloud:
        retain(cloud, *(will(f"site-{number}") for number in range(1500)))
    office = Office(tmp_path, {"port": plain.port, "protocol": "3.1.1"})
    assert len(survey(load_office(office.file)).gateways) == 1500


def test_named_sites_are_found_where_a_wildcard_gets_no_retained_message(
    office, cloud, monkeypatch
):
    """The broker is made to behave like AWS IoT, which also allows only 50 subscriptions."""
    plain, held, most = BulkClient.subscribe, set(), []

    def subscribe(client, topic, qos):
        most.append(len(held | {topic}))
        held.add(topic)
        return plain(
            client, topic, options=SubscribeOptions(qos, retainHandling=2 * ("+" in topic))
        )

    monkeypatch.setattr(BulkClient, "subscribe", subscribe)
    monkeypatch.setattr(BulkClient, "unsubscribe", lambda _client, topic: held.remove(topic))
    monkeypatch.setattr("agent.fleet.broker.QUIET_S", 0.01)
    names = [f"site-{number}" for number in range(70)]
    retain(cloud, *map(status, [*names, "not-named"]), status("a", agent="b"))
    warm = status("site-0", incidents=list(map(brief, range(30)))) | {"run": "r", "report": "f"}
    cloud.publish_all(listings(warm), retain=True)
    gateways = survey(load_office(office(sites=[*names, "a/b"]).file)).gateways
    assert len(gateways[0].incidents) == 30
    assert [(each.name, each.state) for each in gateways] == [
        (n, "online") for n in [names[0], "a/b", *names[1:]]
    ]
    assert max(most) <= 50


def test_a_site_file_stands_in_and_keeps_the_secrets_pattern(agent):
    office = load_office(agent(commands={"secret_file": "secrets/{site}"}).site_file)
    assert office.upstream.port
    assert office.commands.secret_file.endswith("agent/secrets/{site}")


def test_serve_notifies_each_thing_once_across_its_restart(office, cloud, stack):
    phone = stack.enter_context(Webhook())
    retain(cloud, will("north"), status("south"), will("gone"))
    office = office(notify=[{"url": phone.url, "after": 0, "devices": ["north", "south"]}]).serve()
    assert "Another `fleet --serve` runs" in office.run("fleet", "--serve").stderr
    assert office.run("fleet", "--forget", "gone").returncode == 0
    wait_for(lambda: "gone" not in office.get("/"))
    wait_for(lambda: phone.posts, office.log)
    assert office.stop() == 0

    # An incident opens and ends while the office is stopped, so only the broker's session has it.
    own = {"type": "incident", "id": "x", "site": "south", "time": "2026-05-29T02:16:40Z"}
    for state in ({"state": "open"}, {"state": "resolved", "resolution": "recovered"}):
        cloud.publish("stare/south/incidents/freezer-1", brief(1, fields=[]) | own | state)
    office.serve()
    wait_for(lambda: len(phone.posts) > 1, office.log)
    assert 'stare_gateway_up{site="north"} 0' in office.get("/metrics")
    retain(cloud, status("north"))
    wait_for(lambda: len(phone.posts) == 4, office.log)
    assert sorted(phone.titles) == [
        "CRITICAL north, gateway offline",
        "RECOVERED north, was: gateway offline",
        "RECOVERED south: freezer-1, was: limit broken",
        "WARNING south: freezer-1, limit broken",
    ]
    assert [each["site"] for each in json.loads(office.get("/api/fleet"))] == ["north", "south"]


def test_serve_tells_systemd_and_reloads_and_shows_a_broker_outage(office, upstream, stack):
    systemd = stack.enter_context(Systemd())
    running = office().serve(**systemd.env)
    wait_for(lambda: "READY=1" in systemd.heard and systemd.pings > 1)

    running.file.write_text(json.dumps(json.loads(running.file.read_text()) | {"sites": ["new"]}))
    running.process.send_signal(signal.SIGHUP)
    wait_for(lambda: running.log().count("connected to") == 2, running.log)
    assert 'site="new",state="missing"' in running.get("/metrics")

    upstream.stop()
    wait_for(lambda: "stare_fleet_broker_up 0" in running.get("/metrics"))
    assert running.stop() == 0
